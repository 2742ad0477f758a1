//! `init`, `send`, `poll`, `archive` and `route`.

mod archive;
mod concurrency;
mod config;
mod git;
mod malformed_input;
mod output;
mod permissions;
mod poll;
mod roots;
mod route;
mod send;
mod send_file;
mod tree_format;
mod wait;

use std::process::Child;

use serde_json::Value;

use crate::support::{RunOutput, TestEnv, envelope, merge_fields};

/// Creates a root with the agents ann, bob and cy.
fn create_env() -> TestEnv {
    TestEnv::with_agents(&["ann", "bob", "cy"])
}

/// [`envelope`] with some fields replaced.
fn envelope_with(number: u32, text: &str, fields: Value) -> String {
    merge_fields(envelope(number, text), fields).to_string()
}

/// The string at `pointer` in each record.
fn extract_column(records: &[Value], pointer: &str) -> Vec<String> {
    records.iter().map(|r| r.pointer(pointer).unwrap().as_str().unwrap().to_owned()).collect()
}

/// The text of each message that a `--json` command printed.
fn extract_texts(run: &RunOutput) -> Vec<String> {
    extract_column(&run.records(), "/content/text")
}

fn spawn_line(env: &TestEnv, line: &str) -> Child {
    env.command_from_line(line).spawn().unwrap()
}
