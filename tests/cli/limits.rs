//! Oversized input is rejected with the limit named, under a memory limit smaller than the input.

use std::fs::{self, File};
use std::path::Path;

use serde_json::json;

use crate::support::{BINARY, RunOutput, TestEnv, envelope, merge_fields};

/// 1 GiB of address space. The CPU time limit only keeps a failing test from hanging.
const ULIMITS: &str = "ulimit -v 1048576 && ulimit -t 60";
const MESSAGE_SIZE_ERROR: &str = "larger than the limit of 1048576 bytes";
const INPUT_SIZE_ERROR: &str = "larger than the limit of 134217728 bytes";
const DEPTH_ERROR: &str = "deeper than the limit of 64 levels";

const SEND_BODY: &str = "send --as ann --to bob --body-file";
/// Commands that read a message file, and their exit codes for a rejected file.
const READERS: [(&str, i32); 5] = [
    ("send --as ann --file", 1),
    ("validate", 1),
    ("convert --into mailbox", 1),
    ("import --to bob", 1),
    ("list", 0),
];

/// Runs `agentpost` with `/dev/zero` as stdin and asserts that its output contains `reason`.
#[track_caller]
fn assert_rejects(env: &TestEnv, arguments: &str, reason: &str) -> RunOutput {
    let mut shell = env.external_command("/bin/sh");
    shell.args(["-c", &format!("{ULIMITS} && exec \"$0\" {arguments} </dev/zero"), BINARY]);
    // glibc reserves an arena per thread, so address space use would depend on the core count.
    shell.env("MALLOC_ARENA_MAX", "1");
    let run = RunOutput::wait_for(shell.spawn().unwrap());
    assert!(run.to_string().contains(reason), "`{arguments}` does not print {reason:?}:\n{run}");
    run
}

/// Extends `path` to a sparse 16 GiB and preserves its mtime.
fn extend_sparse(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.set_len(16 << 30).unwrap();
    file.set_modified(modified).unwrap();
}

fn build_deep_json() -> String {
    format!(r#"{{"content":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))
}

fn create_env() -> TestEnv {
    TestEnv::with_agents(&["ann", "bob"])
}

#[test]
fn commands_reject_oversized_or_deeply_nested_file() {
    let env = create_env();
    extend_sparse(&env.write("huge.json", ""));
    env.write("deep.json", build_deep_json());
    assert_rejects(&env, &format!("{SEND_BODY} huge.json"), MESSAGE_SIZE_ERROR).assert_exit(1);
    for (reader, code) in READERS {
        assert_rejects(&env, &format!("{reader} huge.json"), INPUT_SIZE_ERROR).assert_exit(code);
        assert_rejects(&env, &format!("{reader} deep.json"), DEPTH_ERROR).assert_exit(code);
    }
    assert!(env.list_names("bob/inbox").is_empty());
}

#[test]
fn commands_reject_file_with_too_many_messages() {
    const MESSAGE_COUNT_ERROR: &str = "more than the limit of 250000 messages";
    let env = create_env();
    let array = format!("[{}{{}}]", "{},".repeat(2_000_000));
    env.write("objects.jsonl", "{}\n".repeat(2_000_000));
    env.write("broken.jsonl", "{x}\n".repeat(2_000_000));
    env.write("array.json", &array);
    env.write("mailbox.json", format!("{{\"messages\":{array}}}"));
    env.write("arrows.txt", "@ann → @bob: x\n".repeat(250_001));
    for (reader, code) in READERS {
        let lines = if reader == "list" { "" } else { "--lines" };
        for file in ["objects.jsonl", "broken.jsonl", "array.json", "arrows.txt"] {
            assert_rejects(&env, &format!("{reader} {file} {lines}"), MESSAGE_COUNT_ERROR)
                .assert_exit(code);
        }
    }
    assert_rejects(&env, "import --to bob mailbox.json", MESSAGE_COUNT_ERROR).assert_exit(1);
    assert!(env.list_names("bob/inbox").is_empty());
}

#[test]
fn validate_bounds_memory_for_recursive_schema() {
    let env = create_env();
    let branch = json!({ "properties": { "arg": { "$ref": "#" }, "op": { "type": "string" } } });
    env.write("types/query.json", json!({ "anyOf": [branch, branch] }).to_string());
    let nest = |arg, _| json!({ "arg": arg, "padding": vec![0; 8000] });
    let content = (0..60).fold(json!({ "op": 7 }), nest);
    let message = merge_fields(envelope(1, ""), json!({ "type": "query", "content": content }));
    env.write("query.json", message.to_string());
    assert_rejects(&env, "validate --schemas types query.json", "schema-violation").assert_exit(1);
}

#[test]
fn commands_reject_unbounded_stdin() {
    let env = create_env();
    assert_rejects(&env, &format!("{SEND_BODY} -"), MESSAGE_SIZE_ERROR).assert_exit(1);
    for (reader, code) in READERS {
        let stdin = if reader.starts_with("import") { "/dev/stdin" } else { "-" };
        assert_rejects(&env, &format!("{reader} {stdin}"), INPUT_SIZE_ERROR).assert_exit(code);
    }
    assert_rejects(&env, "archive --as bob -", INPUT_SIZE_ERROR).assert_exit(2);
}

#[test]
fn oversized_or_deeply_nested_message_does_not_hide_others() {
    let env = create_env();
    env.send("ann", "bob", "ordinary");
    extend_sparse(&env.write_aged_root_file("bob/inbox/huge.json", ""));
    env.write_aged_root_file("bob/inbox/deep.json", build_deep_json());
    for line in ["list", "poll --as bob", "poll --as bob --archive"] {
        assert_rejects(&env, line, MESSAGE_SIZE_ERROR)
            .assert_ok()
            .assert_stderr_has(DEPTH_ERROR)
            .assert_stdout_has("ordinary");
    }
    assert!(env.list_names("bob/inbox").is_empty());
}

#[test]
fn oversized_pack_does_not_hide_messages() {
    let env = create_env();
    env.send("ann", "bob", "ordinary");
    let pack = env.write_root_file("bob/history/archive-20260101000000-00000000.tar.zst", "");
    let assert_pack_rejected = || {
        assert_rejects(&env, "list", "the limit of 33554432 bytes")
            .assert_exit(5)
            .assert_stdout_has("ordinary");
        assert_eq!(env.poll_texts("bob"), ["ordinary"]);
    };
    extend_sparse(&pack);
    assert_pack_rejected();
    let frame_of_16_mib = zstd::encode_all(&*vec![0; 16 << 20], 1).unwrap();
    fs::write(&pack, frame_of_16_mib.repeat(1024)).unwrap();
    assert_pack_rejected();
}
