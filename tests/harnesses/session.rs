//! A headless run of a harness, which the test advances one model request at a time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::isolation::LOG_DIRECTORY;
use crate::model::{Request, Response, ToolCall};
use crate::process::wait_for;
use crate::project::Project;

static SESSION_COUNT: AtomicUsize = AtomicUsize::new(0);

pub struct Session<'a> {
    project: &'a Project,
    process: Child,
    output_path: PathBuf,
    /// The latest request. The harness is blocked until it gets a response.
    pub request: Request,
}

impl<'a> Session<'a> {
    /// Like `start`, with edits approved.
    #[track_caller]
    pub fn start_with_edits(project: &'a Project, directory: &str) -> Self {
        let mut command = project.build_headless_command(directory);
        Self::spawn(project, command.args(project.adapter.allow_edit_arguments))
    }

    /// Starts the harness in `directory`, and waits for its first request.
    #[track_caller]
    pub fn start(project: &'a Project, directory: &str) -> Self {
        Self::spawn(project, &mut project.build_headless_command(directory))
    }

    #[track_caller]
    pub fn spawn(project: &'a Project, command: &mut Command) -> Self {
        let index = SESSION_COUNT.fetch_add(1, Ordering::Relaxed);
        let output_path = PathBuf::from(format!("{LOG_DIRECTORY}/output-{index}.txt"));
        let output = File::create(&output_path).unwrap();
        let process = command.stdout(output.try_clone().unwrap()).stderr(output).spawn();
        let mut process = process.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let request = wait_for_request(project, &mut process, &output_path);
        Self { project, process, output_path, request }
    }

    /// Responds to the latest request, and returns the next one.
    #[track_caller]
    pub fn respond(&mut self, response: Response) -> &Request {
        self.request.respond(response);
        self.request = wait_for_request(self.project, &mut self.process, &self.output_path);
        &self.request
    }

    #[track_caller]
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> &Request {
        self.respond(Response::ToolCall(ToolCall::new(name, arguments)))
    }

    #[track_caller]
    pub fn run_shell(&mut self, command: &str) -> &Request {
        self.respond(Response::ToolCall((self.project.adapter.build_shell_call)(command)))
    }

    #[track_caller]
    pub fn write_file(&mut self, path: &str, line: &str) -> &Request {
        self.respond(Response::ToolCall((self.project.adapter.build_write_call)(path, line)))
    }

    #[track_caller]
    pub fn replace_line(&mut self, path: &str, old_line: &str, new_line: &str) -> &Request {
        for call in (self.project.adapter.build_replace_calls)(path, old_line, new_line) {
            self.respond(Response::ToolCall(call));
        }
        &self.request
    }

    #[track_caller]
    pub fn call_mcp_tool(&mut self, name: &str, arguments: Value) -> &Request {
        self.respond(Response::ToolCall((self.project.adapter.build_mcp_call)(name, arguments)))
    }

    /// Ends the turn, and asserts that the harness exits 0 without another request.
    #[track_caller]
    pub fn finish(mut self) {
        self.request.respond(Response::Text("finished"));
        let status = wait_for("the harness to exit", || {
            if let Some(request) = self.project.model.take_request() {
                panic!("unexpected request {} after the end of the turn", request.index);
            }
            self.process.try_wait().unwrap()
        });
        let output = fs::read_to_string(&self.output_path).unwrap();
        assert!(status.success(), "the harness ended with {status}:\n{output}");
    }
}

#[track_caller]
fn wait_for_request(project: &Project, process: &mut Child, output_path: &Path) -> Request {
    let result = wait_for("a model request", || {
        project.model.take_request().map(Ok).or_else(|| process.try_wait().unwrap().map(Err))
    });
    match result {
        Ok(request) => request,
        Err(status) => {
            let output = fs::read_to_string(output_path).unwrap();
            panic!("expected a model request, but the harness ended with {status}:\n{output}")
        }
    }
}
