//! The latency of a hook and of an MCP call, compared with the equivalent command.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::MANY_ROUNDS;
use super::send::send;
use crate::bench::Bench;
use crate::comparison::Comparison;
use crate::corpus::{RECIPIENT, SENDER, SMALL, TestMessage};
use crate::process::Process;
use crate::table::{Row, Target};
use crate::tools::{Agentpost, Tool};

const MAX_OVERHEAD_RATIO: f64 = 1.3;

pub fn silent_hook(bench: &Bench) -> Result<Vec<Row>> {
    let agentpost = bench.create_root(0)?;
    let event = json!({
        "session_id": "bench",
        "hook_event_name": "PostToolUse",
        "tool_response": { "stdout": "a line of output\n".repeat(100) },
    });
    let hook = agentpost
        .run(&["hook", "claude", "--as", RECIPIENT])
        .stdin(event.to_string())
        .expect_lines(1);
    ensure!(hook.output()? == "{}\n", "the hook printed more than an empty object");
    let comparison =
        Comparison::new(|| hook.time()).against("poll", || agentpost.check_empty().time());
    let row =
        comparison.run(MANY_ROUNDS)?.medians("hook with nothing to say, beside an empty poll");
    Ok(vec![row.target(Target::Within("poll", MAX_OVERHEAD_RATIO))])
}

pub fn check_reservations(bench: &Bench) -> Result<Vec<Row>> {
    let (empty, full) = (bench.create_root(0)?, bench.create_root(0)?);
    let paths = (0..SMALL).map(|index| format!("src/module_{index}/file.rs"));
    full.run(&["reserve", "--as", SENDER]).args(paths).expect_lines(SMALL).output()?;
    let event = json!({
        "session_id": "bench",
        "hook_event_name": "PreToolUse",
        "tool_name": "Edit",
        "tool_input": { "file_path": "src/main.rs" },
    });
    let check = |it: &Agentpost| it.run(&["reserve", "--as", RECIPIENT, "--check", "src/main.rs"]);
    let hook =
        |it: &Agentpost| it.run(&["hook", "claude", "--as", RECIPIENT]).stdin(event.to_string());
    let compare = |(name, [with_none, with_many]): (&str, [Process; 2])| {
        let comparison = Comparison::new(|| with_many.time()).against("empty", || with_none.time());
        let row = comparison.run(MANY_ROUNDS)?.medians(&format!("{name} with 1000 reservations"));
        Ok(row.target(Target::Within("empty", 2.0)))
    };
    let roots = [&empty, &full];
    let operations = [("`reserve --check`", roots.map(check)), ("an edit hook", roots.map(hook))];
    operations.into_iter().map(compare).collect()
}

/// A harness starts the server once, so each sample is one call to a running server.
pub fn mcp_send(bench: &Bench) -> Result<Vec<Row>> {
    let agentpost = bench.create_root(0)?;
    let server = Server::start(&agentpost)?;
    let TestMessage { topic, body, .. } = TestMessage::numbered(0);
    let call =
        json!({ "name": "send", "arguments": { "to": RECIPIENT, "topic": topic, "text": body } });
    let comparison =
        Comparison::new(|| server.time("tools/call", &call)).against("send", || send(&agentpost));
    let row = comparison.run(MANY_ROUNDS)?.medians("durable send over MCP, beside the command");
    agentpost.ensure_pending(2 * MANY_ROUNDS)?;
    Ok(vec![row.target(Target::Within("send", MAX_OVERHEAD_RATIO))])
}

/// A running `agentpost mcp`, which ends when its stdin is dropped.
struct Server {
    process: RefCell<Child>,
    last_id: Cell<u64>,
}

impl Server {
    fn start(agentpost: &Agentpost) -> Result<Self> {
        let mut command = Command::new(&agentpost.binary);
        command.args(["mcp", "--as", SENDER, "--root"]).arg(agentpost.root()).env_clear();
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let server = Self { process: process.into(), last_id: Cell::new(0) };
        let client = json!({ "name": "bench", "version": "1" });
        let initialize_params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        server.time("initialize", &initialize_params)?;
        server.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(server)
    }

    /// Measures the time from a request to its response.
    fn time(&self, method: &str, params: &Value) -> Result<Duration> {
        let (start, id) = (Instant::now(), self.last_id.replace(self.last_id.get() + 1));
        self.write(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))?;
        let (mut process, mut response) = (self.process.borrow_mut(), String::new());
        BufReader::new(process.stdout.as_mut().context("no stdout")?).read_line(&mut response)?;
        ensure!(response.contains("\"result\""), "{method} returned {response:?}");
        Ok(start.elapsed())
    }

    fn write(&self, message: &Value) -> Result<()> {
        let mut process = self.process.borrow_mut();
        let stdin = process.stdin.as_mut().context("no stdin")?;
        Ok(stdin.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.get_mut().wait();
    }
}
