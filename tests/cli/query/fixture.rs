//! Message fixtures and snapshot helpers for the query commands.

use std::time::{Duration, SystemTime};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{RunOutput, TestEnv, envelope, merge_fields};

pub fn id(number: u32) -> String {
    envelope(number, "")["id"].as_str().unwrap().to_owned()
}

/// A timestamp between 3h and 4h ago, so that the printed age is `3h` even in a slow run.
pub fn time(number: u32) -> String {
    let time = SystemTime::now() - Duration::from_mins(230) + Duration::from_mins(number.into());
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Writes a message into `directory`, such as `bob/inbox`. `fields` override the defaults.
pub fn write_message(env: &TestEnv, directory: &str, number: u32, from: &str, fields: Value) {
    let mut message = envelope(number, "Hello");
    message["timestamp"] = time(number).into();
    message["sender"] = from.into();
    message["recipient"] = directory.split('/').next().into();
    env.write_aged_root_file(
        &format!("{directory}/{number}.json"),
        merge_fields(message, fields).to_string(),
    );
}

pub fn typed_content(kind: &str, content: Value) -> Value {
    json!({ "type": kind, "content": content })
}

pub fn assignment(task: &str, description: &str) -> Value {
    typed_content("task_assignment", json!({ "task_id": task, "description": description }))
}

/// Creates a root with two tasks assigned by ann: bob's is overdue, and cy's is unread.
pub fn create_team_fixture() -> TestEnv {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    let mut overdue = assignment("T-1", "Port the parser");
    overdue["content"]["deadline"] = time(10).into();
    let mut progress = typed_content(
        "task_status",
        json!({ "task_id": "T-1", "status": "in_progress", "progress": 40 }),
    );
    progress["in_reply_to"] = id(1).into();
    let urgent = json!({
        "content": { "text": "Disk \u{1b}[2Jfull\nthe needle is in line two" },
        "priority": "urgent",
        "topic": "OPS",
    });
    write_message(&env, "bob/archive", 1, "ann", overdue);
    write_message(&env, "ann/archive", 2, "bob", progress);
    write_message(&env, "cy/inbox", 3, "ann", assignment("翻訳-2", "日本語の手引き"));
    write_message(&env, "ann/inbox", 4, "cy", urgent);
    env
}

/// Runs each of `lines` and returns the output with timestamps, ages and paths masked.
pub fn record_transcript(env: &TestEnv, lines: &[&str]) -> String {
    let runs = lines.iter().map(|line| format!("$ agentpost {line}\n{}\n", env.run_line(line)));
    let directory = env.directory().canonicalize().unwrap();
    let mut text = runs.collect::<String>().replace(directory.to_str().unwrap(), ".");
    for (pattern, mask) in [
        ("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z", "<time>"),
        ("(?m) [0-9]+[sm]$", " <age>"),
        ("claimed/[^ \"]+", "claimed/<name>"),
    ] {
        text = Regex::new(pattern).unwrap().replace_all(&text, mask).into_owned();
    }
    text
}

/// Runs `line` with `bash -c`.
pub fn run_bash(env: &TestEnv, line: &str) -> RunOutput {
    RunOutput::wait_for(env.external_command("bash").args(["-c", line]).spawn().unwrap())
}
