//! Repositories, and the state that `status` and `reserve` report.

use serde_json::Value;

use crate::support::{RunOutput, TestEnv};

/// Runs `script` in a shell that stops at the first failure.
pub fn run_script(env: &TestEnv, script: &str) -> RunOutput {
    let mut shell = env.external_command("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{role}_NAME"), "x")
            .env(format!("GIT_{role}_EMAIL"), "x@example.com");
    }
    RunOutput::wait_for(shell.args(["-ec", script]).spawn().unwrap())
}

/// Creates a repository in which `src/a.rs` is committed, with a root for ann and bob.
pub fn create_repository() -> TestEnv {
    let env = TestEnv::empty();
    env.write("src/a.rs", "fn main() {}\n");
    run_script(&env, "git init -q; git add .; git commit -qm first; agentpost init ann bob")
        .assert_ok();
    env
}

/// Returns each reservation as `HOLDER PATH`.
#[track_caller]
pub fn list_reservations(env: &TestEnv) -> Vec<String> {
    let records = env.run_line("reserve --json").assert_ok().records();
    let format_record = |record: &Value| {
        format!("{} {}", record["holder"].as_str().unwrap(), record["path"].as_str().unwrap())
    };
    records.iter().map(format_record).collect()
}

/// Returns the record of `agent` in `status --json`, or null if there is none.
#[track_caller]
pub fn read_status(env: &TestEnv, agent: &str) -> Value {
    let records = env.run_line("status --json").assert_ok().records();
    records.into_iter().find(|record| record["agent"] == agent).unwrap_or_default()
}
