//! A minimal line-oriented MCP client.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::TestEnv;

pub struct Client {
    server: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Client {
    pub fn start_as(env: &TestEnv, agent: &str) -> Self {
        Self::start(&mut env.command(&["mcp", "--as", agent]))
    }

    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { server, output, last_id: 0 };
        let initialize_params = json!({ "protocolVersion": "2025-06-18", "capabilities": {},
            "clientInfo": { "name": "test", "version": "1" } });
        client.request("initialize", initialize_params);
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write(&mut self, line: &str) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Sends a request, and returns its id.
    pub fn send_request(&mut self, method: &str, params: impl Display) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(&format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ));
        id
    }

    /// `arguments` is JSON: a `Value`, or a string if the exact text matters.
    pub fn send_call(&mut self, tool: &str, arguments: impl Display) -> u64 {
        self.send_request("tools/call", format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#))
    }

    /// Reads the next message and asserts that it is the response to `id`.
    #[track_caller]
    pub fn read_response(&mut self, id: u64) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let response: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(response["id"], id, "{response}");
        response
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        self.read_response(id)
    }

    /// Calls `tool`, asserts success, and returns the result text.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: impl Display) -> String {
        self.call_tool(tool, arguments, false)
    }

    /// Calls `tool`, asserts a tool error, and returns the error text.
    #[track_caller]
    pub fn call_expecting_error(&mut self, tool: &str, arguments: impl Display) -> String {
        self.call_tool(tool, arguments, true)
    }

    #[track_caller]
    fn call_tool(&mut self, tool: &str, arguments: impl Display, is_error: bool) -> String {
        let id = self.send_call(tool, arguments);
        let result = &self.read_response(id)["result"];
        assert_eq!(result["isError"], is_error, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Closes stdin, asserts exit code 0, and returns the remaining stdout.
    pub fn close(mut self) -> String {
        assert!(self.server.wait().unwrap().success());
        std::io::read_to_string(self.output).unwrap()
    }
}

/// The handle of the first message in a result.
pub fn extract_first_handle(text: &str) -> &str {
    text.lines().find(|line| line.contains(" → ")).unwrap().split(' ').next().unwrap()
}
