//! A root with a lead, two workers and the queue `jobs`, and helpers that act in it.

use serde_json::Value;

use crate::background::BackgroundProcess;
use crate::queue::support::{claim_one, run_send};
use crate::support::TestEnv;

pub const FAR_FUTURE: &str = "2999-01-01T00:00:00Z";
pub const FAR_PAST: &str = "2001-01-01T00:00:00Z";
/// With this `--interval`, only a file event or a timer can end a wait before its timeout.
pub const NO_RESCAN: &str = "--interval 1h --timeout 50s";

pub fn create_env() -> TestEnv {
    TestEnv::with_agents(&["lead", "w1", "w2", "--queue", "jobs"])
}

/// Queues a task, and returns the message id. `arguments` is the task id and any further flags.
#[track_caller]
pub fn assign_task(env: &TestEnv, arguments: &str) -> String {
    run_send(env, &format!("send --as lead --to jobs --task {arguments} work"))
}

/// Claims the next job for `worker`, and returns the handle.
#[track_caller]
pub fn claim_job(env: &TestEnv, worker: &str) -> String {
    claim_one(env, &format!("--as {worker} --queue jobs"))
}

/// Claims and completes the next job as w1.
#[track_caller]
pub fn complete_job(env: &TestEnv) {
    env.run_line(&format!("done --as w1 {}", claim_job(env, "w1"))).assert_ok();
}

/// Runs `line` with `--json`, asserts exit code 0, and returns the records.
#[track_caller]
pub fn query_records(env: &TestEnv, line: &str) -> Vec<Value> {
    env.run_line(&format!("{line} --json")).assert_ok().records()
}

/// Returns the string at `pointer` in each of `records`, or an empty one.
pub fn extract_strings(records: &[Value], pointer: &str) -> Vec<String> {
    let get_string = |record: &Value| record.pointer(pointer)?.as_str().map(str::to_owned);
    records.iter().map(|record| get_string(record).unwrap_or_default()).collect()
}

/// Returns the task ids that a worker is offered in `jobs`.
#[track_caller]
pub fn list_offered(env: &TestEnv) -> Vec<String> {
    extract_strings(&query_records(env, "poll --as w2 --queue jobs"), "/content/task_id")
}

/// Returns each row of the board as `id owner status`.
#[track_caller]
pub fn read_board(env: &TestEnv) -> Vec<String> {
    let format_row = |row: &Value| {
        ["task_id", "owner", "status"].map(|key| row[key].as_str().unwrap()).join(" ")
    };
    query_records(env, "tasks").iter().map(format_row).collect()
}

/// Runs `line` with `--json`, and asserts its exit code and the code of its error.
#[track_caller]
pub fn assert_error(env: &TestEnv, line: &str, exit_code: i32, error_code: &str) {
    let run = env.run_line(&format!("{line} --json")).assert_exit(exit_code);
    let error: Value = serde_json::from_str(run.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(error["error"]["code"], error_code, "{line}\n{run}");
    assert_ne!(error["error"]["hint"], "", "{line}");
}

pub fn start_background(env: &TestEnv, line: &str) -> BackgroundProcess {
    BackgroundProcess::start(env.command_from_line(line))
}
