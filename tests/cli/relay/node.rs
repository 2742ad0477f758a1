//! A root with a relay configuration.

use std::ops::Deref;

use serde_json::Value;

use super::server::Server;
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, wait_until};

pub struct Node(TestEnv);

impl Deref for Node {
    type Target = TestEnv;

    fn deref(&self) -> &TestEnv {
        &self.0
    }
}

impl Node {
    /// `settings` is appended to the `[relay]` table of `config.toml`.
    pub fn new(local: &[&str], remote: &[&str], settings: &str) -> Self {
        let env = TestEnv::with_agents(local);
        env.write_root_file("config.toml", format!("[relay]\nremote = {remote:?}\n{settings}\n"));
        Self(env)
    }

    /// Creates ann's root and bob's root.
    pub fn pair(settings: &str) -> (Self, Self) {
        (Self::new(&["ann"], &["bob"], settings), Self::new(&["bob"], &["ann"], settings))
    }

    pub fn start_relay(&self) -> BackgroundProcess {
        BackgroundProcess::start(self.command(&["relay"]))
    }

    pub fn start_connected_relay(&self) -> BackgroundProcess {
        let relay = self.start_relay();
        wait_until("the relay connects", || self.relay_status()["relay"] == "connected");
        relay
    }

    pub fn relay_status(&self) -> Value {
        let records = self.run_line("status --json").assert_ok().records();
        records.into_iter().find(|record| record.get("relay").is_some()).unwrap()
    }

    pub fn count_files(&self, directory: &str) -> usize {
        std::fs::read_dir(self.path(directory)).map_or(0, Iterator::count)
    }

    #[track_caller]
    pub fn wait_until_sent(&self, agent: &str) {
        wait_until("the outbox empties", || self.count_files(&format!("{agent}/outbox")) == 0);
    }

    /// Waits for one message, and archives it.
    #[track_caller]
    pub fn receive(&self, agent: &str) -> Value {
        let line = format!("poll --as {agent} --wait --timeout 60 --archive --limit 1 --json");
        self.run_line(&line).assert_ok().records().remove(0)
    }

    /// Sends the texts `0`, `1` and so on.
    pub fn send_numbered(&self, from: &str, to: &str, count: usize) {
        let lines: String =
            (0..count).map(|number| format!("@{from} → @{to}: {number}\n")).collect();
        self.run_with_stdin(&["send", "--lines", "--file", "-"], lines).assert_ok();
    }
}

/// Formats the `url` setting for `servers`.
pub fn format_url_setting<'a>(servers: impl IntoIterator<Item = &'a Server>) -> String {
    format!("url = {:?}", servers.into_iter().map(Server::url).collect::<Vec<_>>().join(","))
}
