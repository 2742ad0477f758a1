//! Queries on packed messages, corrupt packs and a read-only root.

use std::path::PathBuf;
use std::time::SystemTime;

use super::fixture::{create_team_fixture, run_bash};
use crate::support::{TestEnv, list_tree};

fn create_packed_fixture() -> TestEnv {
    let env = create_team_fixture();
    env.run_line("prune --all --keep 0").assert_ok();
    assert_eq!((env.list_names("bob/archive").len(), env.list_names("bob/history").len()), (0, 1));
    env
}

#[test]
fn compaction_does_not_change_query_output() {
    let env = create_team_fixture();
    let lines =
        ["list", "list --search parser", "list --thread 00000002", "tasks", "show 00000001 --raw"];
    let outputs = || lines.map(|line| env.run_line(line).assert_ok().stdout);
    let unpacked = outputs();
    env.run_line("prune --all --keep 0").assert_ok();
    assert_eq!(outputs(), unpacked);
    env.run_line("show 00000001")
        .assert_ok()
        .assert_stdout_has("archive of bob, packed")
        .assert_stdout_has("in_progress 40%");
}

#[track_caller]
fn assert_pack_error_is_isolated(pack: &[u8], reason: &str) {
    let env = create_packed_fixture();
    env.write_root_file("bob/history/archive-bad.tar.zst", pack);
    let listed = env
        .run_line("list --json")
        .assert_exit(5)
        .assert_stderr_has("archive-bad.tar.zst")
        .assert_stderr_has(reason);
    assert_eq!(listed.records().len(), 4);
    env.run_line("tasks")
        .assert_exit(5)
        .assert_stderr_has("archive-bad.tar.zst")
        .assert_stdout_has("T-1");
    env.run_line("show 00000001").assert_ok().assert_stdout_has("Port the parser");
    env.run_line("show 0badc0de")
        .assert_exit(5)
        .assert_stderr_has("archive-bad.tar.zst")
        .assert_stderr_has(reason);
}

#[test]
fn queries_report_corrupt_pack_and_continue() {
    assert_pack_error_is_isolated(b"not a pack", "cannot unpack");
    assert_pack_error_is_isolated(&zstd::bulk::compress(&[b'x'; 100], 1).unwrap(), "is truncated");
}

#[test]
fn queries_report_oversized_pack_and_continue() {
    let zeros = vec![0; 33 << 20];
    let with_size = zstd::bulk::compress(&zeros, 1).unwrap();
    assert_pack_error_is_isolated(&with_size, "more than the limit");
    // Frames without a content size that decompress to 33 GiB in total.
    let without_size = zstd::encode_all(&*zeros, 1).unwrap().repeat(1024);
    assert_pack_error_is_isolated(&without_size, "more than the limit");
}

#[test]
fn queries_write_nothing_and_work_on_read_only_root() {
    let env = create_packed_fixture();
    let times = || -> Vec<(PathBuf, SystemTime)> {
        let with_mtime =
            |path: PathBuf| (path.clone(), path.metadata().unwrap().modified().unwrap());
        list_tree(&env.path("")).into_iter().map(with_mtime).collect()
    };
    let lines = ["list", "show 00000001", "show 99999999", "status", "tasks"];
    let codes = || lines.map(|line| env.run_line(line).code.unwrap());
    let before = times();
    assert_eq!(codes(), [0, 0, 3, 0, 0]);
    assert_eq!(times(), before);

    run_bash(&env, "chmod -R a-w .agentpost").assert_ok();
    let read_only = codes();
    run_bash(&env, "chmod -R u+w .agentpost").assert_ok();
    assert_eq!(read_only, [0, 0, 3, 0, 0]);
}
