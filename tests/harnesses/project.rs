//! A git repository with mailboxes for `lead` and `worker`, and a harness that uses the model server.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::adapters::Adapter;
use crate::isolation::build_command;
use crate::model::ModelServer;
use crate::process::run_command;

pub const MAIN_CHECKOUT: &str = "/srv/project";
pub const SUBDIRECTORY: &str = "/srv/project/src";
pub const WORKTREE: &str = "/srv/worktree";
pub const ROOT: &str = "/srv/project/.agentpost";

pub struct Project {
    pub adapter: &'static Adapter,
    pub model: ModelServer,
}

impl Project {
    pub fn create(adapter: &'static Adapter) -> Self {
        let project = Self { adapter, model: ModelServer::start(adapter.api) };
        (adapter.write_user_settings)(&project.model.base_url);
        fs::create_dir_all(SUBDIRECTORY).unwrap();
        run_git("init --initial-branch main");
        project.run_agentpost(MAIN_CHECKOUT, "init lead worker");
        project
    }

    /// Commits all files, and checks them out in `WORKTREE`.
    pub fn add_worktree(&self) {
        run_git("add --all");
        run_git(
            "-c user.name=test -c user.email=test@example.invalid commit --allow-empty -m test",
        );
        run_git(&format!("worktree add {WORKTREE}"));
    }

    pub fn run_agentpost(&self, directory: &str, arguments: &str) -> String {
        let arguments = shlex::split(arguments).unwrap();
        run_command(build_command("agentpost").current_dir(directory).args(arguments))
    }

    pub fn run_setup(&self, directory: &str, options: &str) {
        self.run_agentpost(directory, &format!("setup {} {options}", self.adapter.name));
    }

    /// Sends `text` to `recipient` from the other agent.
    pub fn send_message(&self, recipient: &str, text: &str) {
        let sender = if recipient == "lead" { "worker" } else { "lead" };
        self.run_agentpost(MAIN_CHECKOUT, &format!("send --as {sender} --to {recipient} '{text}'"));
    }

    /// Returns each waiting message of `agent` as `SENDER: TEXT`, sorted.
    pub fn read_inbox(&self, agent: &str) -> Vec<String> {
        let mut command = build_command("agentpost");
        let output =
            command.args(["poll", "--json", "--root", ROOT, "--as", agent]).output().unwrap();
        let format_message = |line: &str| {
            let message = serde_json::from_str::<Value>(line).unwrap();
            let get_string =
                |pointer| message.pointer(pointer).and_then(Value::as_str).expect(line);
            format!("{}: {}", get_string("/sender"), get_string("/content/text"))
        };
        let mut messages: Vec<_> =
            str::from_utf8(&output.stdout).unwrap().lines().map(format_message).collect();
        messages.sort();
        messages
    }

    /// Returns the state that `status` shows for `agent`.
    pub fn read_state(&self, agent: &str) -> Value {
        let output = self.run_agentpost(MAIN_CHECKOUT, "status --json");
        let mut records = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.find(|record| record["agent"] == agent).expect(&output)["state"].take()
    }

    /// Builds the command that starts the harness interactively in `directory`.
    pub fn build_interactive_command(&self, directory: &str) -> Command {
        let mut command = build_command(self.adapter.name);
        command.current_dir(directory).envs(self.adapter.environment.iter().copied());
        command.envs(self.adapter.base_url_variable.map(|name| (name, &self.model.base_url)));
        command
    }

    /// Builds the command that runs one prompt in `directory`, and exits.
    pub fn build_headless_command(&self, directory: &str) -> Command {
        let mut command = self.build_interactive_command(directory);
        command.args(self.adapter.headless_arguments).args(self.adapter.allow_shell_arguments);
        command
    }
}

fn run_git(arguments: &str) {
    run_command(build_command("git").current_dir(MAIN_CHECKOUT).args(arguments.split(' ')));
}
