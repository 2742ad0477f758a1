//! Compatibility with a root in format 2. If a test fails, fix the code, not the fixture.

use crate::plan::support::{
    assert_error, complete_job, extract_strings, list_offered, query_records, read_board,
};
use crate::support::TestEnv;

fn copy_fixture() -> TestEnv {
    TestEnv::from_fixture("format-2")
}

#[test]
fn list_and_show_read_state_and_worker_of_every_assignment() {
    let env = copy_fixture();
    let listed = query_records(&env, "list --type task_assignment");
    let summarize = |handle: &String| {
        let shown = query_records(&env, &format!("show {handle}"));
        let pointers = ["/content/task_id", "/delivery/state", "/delivery/worker"];
        pointers.map(|pointer| extract_strings(&shown, pointer).remove(0))
    };
    let expected = [
        ["PACKED", "archive", "w1"],
        ["ARCHIVED", "archive", "w2"],
        ["FAILED", "failed", "w1"],
        ["REVOKED", "cancelled", "w2"],
        ["FUTURE", "cancelled", ""],
        ["FUTURE", "deferred", ""],
        ["POSTPONED", "deferred", ""],
        ["BLOCKED", "deferred", ""],
        ["READY", "deferred", ""],
        ["DUE", "deferred", ""],
    ];
    let handles = extract_strings(&listed, "/delivery/handle");
    assert_eq!(handles.iter().map(summarize).collect::<Vec<_>>(), expected);
    let failed = query_records(&env, &format!("show {}", handles[2]));
    assert_eq!(failed[0]["delivery"]["failure"]["output"], "the output");
    assert_error(&env, &format!("retry --as jobs {}", handles[3]), 1, "cancelled");
}

#[test]
fn tasks_folds_every_message() {
    let expected = [
        "PACKED w1 completed",
        "ARCHIVED w2 completed",
        "FAILED w1 failed",
        "REVOKED w2 cancelled",
        "FUTURE jobs pending",
        "POSTPONED jobs pending",
        "BLOCKED jobs pending",
        "READY jobs pending",
        "DUE jobs pending",
    ];
    assert_eq!(read_board(&copy_fixture()), expected);
}

#[test]
fn poll_releases_only_ready_messages() {
    let env = copy_fixture();
    assert_eq!(list_offered(&env), ["READY", "DUE"]);
    env.run_line("retry --as lead --all-failed").assert_ok();
    complete_job(&env);
    assert_eq!(list_offered(&env), ["BLOCKED", "READY", "DUE"]);
}

#[test]
fn marker_file_and_config_declare_queues() {
    let env = copy_fixture();
    env.run_line("init reviews").assert_ok();
    let receipts = query_records(&env, "send --as lead --to all new");
    assert_eq!(extract_strings(&receipts, "/recipient"), ["w1", "w2"]);
}

#[test]
fn show_saves_an_attachment() {
    let env = copy_fixture();
    let listed = query_records(&env, "list --search build.log");
    let handle = extract_strings(&listed, "/delivery/handle").remove(0);
    env.run(&["show", &handle, "--save", "out"]).assert_ok();
    assert_eq!(std::fs::read(env.directory().join("out/build.log")).unwrap(), b"3 tests passed");
}
