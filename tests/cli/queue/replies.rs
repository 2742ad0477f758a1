//! `reply`, `send --wait` and `--ack`.

use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::support::{EMPTY, create_env, poll_single, send_assignment, spawn_line};
use crate::support::{TestEnv, envelope, merge_fields, set_modified, wait_until};

fn wait_for_request(env: &TestEnv, agent: &str) -> String {
    wait_until("the request arrives", || !env.poll(agent).is_empty());
    poll_single(env, agent)["id"].as_str().unwrap().to_owned()
}

#[test]
fn reply_inherits_topic_thread_and_task_but_not_priority() {
    let env = create_env();
    let id = send_assignment(&env, "--topic BUILD --priority urgent");
    env.run_line(&format!("reply --as bob {id} 'Which branch?'")).assert_ok();
    let request_id = wait_for_request(&env, "ann");
    env.run_line(&format!("reply --as ann {request_id} main --archive")).assert_ok();
    let reply = env.poll("bob").remove(1);
    assert_eq!(reply["in_reply_to"], request_id);
    assert_eq!(reply["thread_id"], id);
    assert_eq!(reply["topic"], "BUILD");
    assert_eq!(reply["content"]["task_id"], "T-1");
    assert_eq!(reply["priority"], "normal");
    assert_eq!(env.poll_texts("ann"), EMPTY);
}

#[test]
fn send_wait_consumes_only_its_reply() {
    for format in ["envelope", "mailbox"] {
        let env = create_env();
        let requester = spawn_line(
            &env,
            &format!("send --as ann --to bob --format {format} --ack --wait Port?"),
        );
        let id = wait_for_request(&env, "bob");
        env.send("bob", "ann", "unrelated");
        env.run_line(&format!("archive --as bob {id}")).assert_ok();
        env.run_line(&format!("reply --as bob {id} 'Use 8080'")).assert_ok();
        requester.wait().assert_ok().assert_stdout_has("Use 8080");
        assert_eq!(env.poll("ann").len(), 2);
        assert_eq!(env.list_names("ann/archive").len(), 1);
    }
}

#[test]
fn send_wait_exits_1_on_error_reply() {
    let env = create_env();
    let requester = spawn_line(&env, "send --as ann --to bob --wait Port?");
    let id = wait_for_request(&env, "bob");
    env.run_line(&format!("archive --as bob {id} --fail --reason 'No idea'")).assert_ok();
    requester.wait().assert_exit(1).assert_stdout_has("No idea");
}

#[test]
fn send_wait_timeout_prints_resume_command() {
    let env = create_env();
    let run = env.run_line("send --as ann --to bob --wait --timeout 0 Port?").assert_exit(4);
    let resume = run.stderr.lines().next().unwrap().split_once("agentpost poll").unwrap().1;
    env.run_line(&format!("reply --as bob {} 'Use 8080'", run.stdout.trim())).assert_ok();
    env.run_line(&format!("poll {resume}")).assert_ok().assert_stdout_has("Use 8080");
}

#[test]
fn repeated_send_wait_returns_same_reply() {
    let env = create_env();
    let send_request = "send --as ann --to bob --key port --wait --timeout 0 Port?";
    env.run_line(send_request).assert_exit(4);
    env.run_line("poll --as bob --reply --exec 'echo Use 8080'").assert_ok();
    for _ in 0..2 {
        env.run_line(send_request).assert_ok().assert_stdout_has("Use 8080");
    }
}

#[test]
fn send_wait_waits_for_every_recipient() {
    let env = create_env();
    let requester = spawn_line(&env, "send --as ann --to all --wait Ready?");
    for agent in ["bob", "cy"] {
        env.run_line(&format!("poll --as {agent} --wait --reply --exec 'echo {agent} is'"))
            .assert_ok();
    }
    requester.wait().assert_ok().assert_stdout_has("bob is").assert_stdout_has("cy is");
}

#[test]
fn every_archive_method_sends_one_ack() {
    for method in ["poll --archive", "poll --exec true", "archive ID ID"] {
        let env = create_env();
        let id = send_assignment(&env, "--ack");
        env.run_line(&format!("{} --as bob", method.replace("ID", &id))).assert_ok();
        let ack = poll_single(&env, "ann");
        assert_eq!(ack["type"], "ack");
        assert_eq!(ack["in_reply_to"], id);
    }
}

#[test]
fn resumed_wait_exits_1_on_error_reply() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let id = env.send("ann", "bob", "question");
    env.run(&["archive", "--as", "bob", &id, "--fail", "--reason", "no idea"]).assert_ok();
    env.run_line(&format!("poll --as ann --reply-to {id} --wait --archive"))
        .assert_exit(1)
        .assert_stdout_has("no idea");
}

#[test]
fn exec_keeps_outcome_set_by_handler() {
    for (handler, code, status) in [
        ("agentpost archive $AGENTPOST_HANDLE --fail --reason No", 1, "failed"),
        ("agentpost archive $AGENTPOST_HANDLE --fail --reason No; exit 65", 1, "failed"),
        ("agentpost archive $AGENTPOST_HANDLE --fail --reason No; exit 1", 1, "failed"),
        ("agentpost retry $AGENTPOST_HANDLE", 0, "pending"),
        ("agentpost retry $AGENTPOST_HANDLE; exit 1", 0, "pending"),
        ("agentpost reply $AGENTPOST_HANDLE '[DONE] T-1 - Over' --archive; exit 1", 1, "completed"),
        ("agentpost archive $AGENTPOST_HANDLE; agentpost prune --keep 0", 0, "completed"),
    ] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.run_line("send --as ann --to bob --type task_assignment --set task_id=T-1 work")
            .assert_ok();
        env.run(&["poll", "--as", "bob", "--reply", "--limit", "1", "--exec", handler])
            .assert_exit(code);
        assert_eq!(
            env.run_line("tasks --json").assert_ok().records()[0]["status"],
            status,
            "{handler}"
        );
    }
}

#[test]
fn handler_outcome_ignores_file_with_same_name() {
    let task =
        json!({"type": "task_assignment", "content": {"task_id": "T-1", "description": "d"}});
    for (handler, code, status) in [
        ("agentpost archive $AGENTPOST_HANDLE --fail --reason No", 1, "failed"),
        (
            "agentpost archive $AGENTPOST_HANDLE; cp next.json $AGENTPOST_ROOT/bob/inbox/x.json",
            0,
            "completed",
        ),
    ] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.write_root_file("bob/archive/x.json", envelope(1, "Old").to_string());
        env.write_root_file(
            "bob/inbox/x.json",
            merge_fields(envelope(2, ""), task.clone()).to_string(),
        );
        env.write("next.json", envelope(3, "Next").to_string());
        env.run(&["poll", "--as", "bob", "--reply", "--limit", "1", "--exec", handler])
            .assert_exit(code);
        assert_eq!(
            env.run_line("tasks --json").assert_ok().records()[0]["status"],
            status,
            "{handler}"
        );
        assert_eq!(env.poll("ann").len(), 1, "{handler}");
    }
}

/// Writes two files with identical bytes and mtime into bob's mailbox.
fn write_identical_files(env: &TestEnv, stems: [&str; 2]) {
    for stem in stems {
        let path =
            env.write_root_file(&format!("bob/{stem}.json"), envelope(1, "Again").to_string());
        set_modified(&path, SystemTime::UNIX_EPOCH + Duration::from_hours(1));
    }
}

#[test]
fn claim_handle_ignores_identical_file() {
    for other in ["bob/inbox", "bob/failed", "jobs/inbox", "jobs/failed"] {
        let env = TestEnv::with_agents(&["ann", "bob", "jobs"]);
        let text = envelope(1, "Again").to_string();
        env.write_root_file("jobs/inbox/a.json", &text);
        let claimed =
            env.run_line("poll --as bob --queue jobs --claim --json").assert_ok().records();
        let handle = claimed[0]["delivery"]["handle"].as_str().unwrap();
        env.write_root_file(&format!("{other}/b.json"), &text);
        for command in ["renew {}", "archive {}", "archive {}", "reply {} Done"] {
            env.run_line(&format!("{} --as bob", command.replace("{}", handle))).assert_ok();
        }
        assert_eq!(
            [env.list_names("jobs/archive"), env.list_names(other)],
            [["by+bob+a.json"], ["b.json"]]
        );
    }
}

#[test]
fn active_claim_is_distinct_from_identical_file_in_backoff() {
    let env = create_env();
    write_identical_files(&env, ["inbox/a", "inbox/b"]);
    let handler = "mkdir once && exit 1; agentpost archive $AGENTPOST_HANDLE || exit 65";
    env.run(&["poll", "--as", "bob", "--exec", handler]).assert_ok();
    assert_eq!(env.list_names("bob/archive"), ["a.json", "b.json"]);
}

#[test]
fn handler_outcome_ignores_identical_file_archived_earlier() {
    let env = create_env();
    write_identical_files(&env, ["inbox/a", "inbox/b"]);
    let handler = "if mkdir once; then c=archive; else c=retry; fi; \
                   agentpost $c $AGENTPOST_HANDLE >&2; echo $c";
    env.run(&["poll", "--as", "bob", "--limit", "3", "--reply", "--exec", handler]).assert_ok();
    assert_eq!([env.poll_texts("ann"), env.poll_texts("bob")], [["archive"], ["Again"]]);
}

#[test]
fn handler_outcome_ignores_identical_file() {
    let handler = "agentpost archive $AGENTPOST_HANDLE >&2 && echo answer";
    for (directory, reply_count) in [("archive", 1), ("failed", 1), ("inbox", 2)] {
        for [other, own] in [["a", "b"], ["b", "a"]] {
            let env = create_env();
            write_identical_files(&env, [&format!("{directory}/{other}"), &format!("inbox/{own}")]);
            env.run(&["poll", "--as", "bob", "--reply", "--exec", handler]).assert_ok();
            assert_eq!(env.poll_texts("ann"), vec!["answer"; reply_count], "{directory}/{other}");
        }
    }
}

#[test]
fn handler_outcome_ignores_completion_by_another_worker() {
    let env = create_env();
    send_assignment(&env, "");
    let handler = "agentpost retry $AGENTPOST_HANDLE; \
                   agentpost poll --reply --exec 'echo done'; echo not now";
    env.run(&["poll", "--as", "bob", "--reply", "--exec", handler]).assert_ok();
    assert_eq!(poll_single(&env, "ann")["content"]["details"], "done");
}

#[test]
fn exec_tracks_message_after_id_collision_ends() {
    for (first_run, run_count, pending_count) in
        [("agentpost retry $AGENTPOST_HANDLE", 2, 1), ("exit 1", 3, 0)]
    {
        let env = create_env();
        env.write_root_file("bob/inbox/1.json", envelope(1, "One").to_string());
        env.write_root_file("bob/inbox/2.json", envelope(1, "Two").to_string());
        let handler = format!("echo run >>runs; if mkdir once; then {first_run}; fi");
        env.run(&["poll", "--as", "bob", "--limit", "2", "--exec", &handler]).assert_ok();
        let log = std::fs::read_to_string(env.directory().join("runs")).unwrap();
        assert_eq!(
            (log.lines().count(), env.poll("bob").len()),
            (run_count, pending_count),
            "{first_run}"
        );
    }
}

#[test]
fn released_message_is_rerun_only_with_follow() {
    let handler =
        "echo run >>runs; if mkdir once; then agentpost retry $AGENTPOST_HANDLE; sleep .3; fi";
    for (options, run_count, pending_count) in
        [("--wait", 1, 1), ("--jobs 2", 1, 1), ("--follow --limit 1", 2, 0)]
    {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.send("ann", "bob", "Later");
        let start = Instant::now();
        env.run_line(&format!("poll --as bob {options} --exec '{handler}'")).assert_ok();
        let log = std::fs::read_to_string(env.directory().join("runs")).unwrap();
        assert_eq!(
            (log.lines().count(), env.poll("bob").len()),
            (run_count, pending_count),
            "{options}"
        );
        assert!(
            run_count == 1 || start.elapsed() >= Duration::from_secs(1),
            "the rerun had no backoff"
        );
    }
}

#[test]
fn send_wait_exit_code_follows_report_tag() {
    for (report, code) in [
        ("[DONE] T-1 - Over", 0),
        ("[ACK] T-1 - NOTED", 0),
        ("[FAILED] T-1 - No key", 1),
        ("[ACK] T-1 - REJECTED", 1),
        ("[ACK] T-1 - RECEIVED", 4),
    ] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        let request_id = env.run_line("send --as ann --to bob --key k Question").assert_ok().stdout;
        env.run(&["reply", "--as", "bob", request_id.trim(), report]).assert_ok();
        env.run_line("send --as ann --to bob --key k Question --wait --timeout 0")
            .assert_exit(code);
    }
}

#[test]
fn reply_rejects_message_without_sender() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write_aged_root_file("bob/inbox/note.md", "Please look at the build.");
    env.run_line("reply --as bob note.md Done")
        .assert_exit(3)
        .assert_stderr_has("without a sender");
}
