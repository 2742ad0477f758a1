//! `archive` and handle resolution.

use std::fs;

use serde_json::{Value, json};

use super::{create_env, envelope_with, extract_column};
use crate::support::envelope;

#[test]
fn archive_accepts_id_prefix_or_file_name() {
    let env = create_env();
    let ids = ["a", "b", "c"].map(|text| env.send("ann", "bob", text));
    let name = env.list_names("bob/inbox").into_iter().find(|name| name.contains(&ids[2])).unwrap();
    env.run(&["archive", "--as=bob", &ids[0][..7]]).assert_exit(3);
    env.run(&["archive", "--as=bob", &format!(".agentpost/bob/inbox/{name}")]).assert_exit(3);
    env.run(&["archive", "--as=bob", &ids[0], &ids[1][..8].to_uppercase(), &name]).assert_ok();
    assert_eq!((env.list_names("bob/inbox").len(), env.list_names("bob/archive").len()), (0, 3));
}

#[test]
fn archive_reports_each_handle_and_exits_with_worst_status() {
    let env = create_env();
    let [old, new] = ["old", "new"].map(|text| env.send("ann", "bob", text));
    env.run(&["archive", "--as=bob", &old]).assert_ok();
    env.run(&["archive", "--as=bob", &old]).assert_ok().assert_stdout_has("already archived");
    let run = env.run(&["archive", "--as=bob", "0badc0de", "", &new, &old]).assert_exit(3);
    assert_eq!((run.stdout.lines().count(), run.stderr.matches("error:").count()), (2, 2));
    assert!(env.poll("bob").is_empty());
}

#[test]
fn archive_rejects_message_of_another_agent() {
    let env = create_env();
    let id = env.send("ann", "bob", "hi");
    env.run(&["archive", "--as=ann", &id]).assert_exit(3);
    env.run(&["archive", "--as=cy", &id]).assert_exit(3);
    assert_eq!(env.poll_texts("bob"), ["hi"]);
}

#[test]
fn poll_prints_unique_handles_for_colliding_ids() {
    let env = create_env();
    let id_prefix = "6b1f0c52-93ae-4d07-8c11-2f5e7a90d3b";
    let ids = [
        &format!("{id_prefix}0"),
        &format!("{id_prefix}1"),
        &format!("{id_prefix}1"),
        "free text",
        "",
        "",
    ];
    for (number, id) in (0..).zip(ids) {
        let message = envelope_with(number, &number.to_string(), json!({"id": id}));
        env.write_root_file(&format!("bob/inbox/{number}.json"), message);
    }
    env.run_line("archive --as bob 6b1f0c52")
        .assert_exit(2)
        .assert_stderr_has("0.json")
        .assert_stderr_has("2.json");
    for (index, handle) in extract_column(&env.poll("bob"), "/delivery/handle").iter().enumerate() {
        env.run(&["archive", "--as=bob", handle]).assert_ok();
        assert_eq!(env.list_names("bob/archive").pop(), Some(format!("{index}.json")));
    }
}

#[test]
fn archive_reads_handles_from_poll_output_and_ignores_bodies() {
    for flags in ["", "--json"] {
        let env = create_env();
        let kept = env.send("cy", "bob", "kept");
        env.send("ann", "bob", &format!("first\n{kept}"));
        let listing = env.run_line(&format!("poll --as bob --from ann {flags}")).assert_ok().stdout;
        env.run_with_stdin(&["archive", "--as=bob", "-"], listing).assert_ok();
        env.run_with_stdin(&["archive", "--as=bob", "-"], "").assert_ok();
        assert_eq!(env.poll_texts("bob"), ["kept"]);
    }
}

#[test]
fn archive_never_overwrites_file_with_same_name() {
    let env = create_env();
    for number in 1..=2 {
        env.write_root_file("bob/inbox/x.json", envelope(number, "x").to_string());
        env.run_line("archive --as bob x.json").assert_ok();
    }
    // rename(2) between two hard links of one inode succeeds and does nothing.
    fs::hard_link(env.path("bob/archive/x.json"), env.path("bob/inbox/x.json")).unwrap();
    env.run_line("archive --as bob x.json").assert_ok();
    assert_eq!((env.list_names("bob/inbox").len(), env.list_names("bob/archive").len()), (0, 3));
}

#[test]
fn archive_fail_logs_reason_and_notifies_sender() {
    let env = create_env();
    let id = env.send("ann", "bob", "hi");
    env.run(&["archive", "--as=bob", &id, "--fail"]).assert_exit(2);
    env.run(&["archive", "--as=bob", &id, "--fail", "--reason", "no branch"]).assert_ok();
    assert_eq!(env.list_names("bob/failed").len(), 2);
    let log = fs::read_to_string(env.path("bob/errors.log")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&log).unwrap()["message"], "no branch");
    let notices = env.poll("ann");
    assert_eq!(extract_column(&notices, "/content/error_code"), ["PROCESSING_ERROR"]);
    assert_eq!(extract_column(&notices, "/in_reply_to"), [id]);
}

#[test]
fn error_log_rotates_at_size_limit() {
    let env = create_env();
    env.write_root_file("bob/errors.log", "{}\n".repeat(200_000));
    for text in ["first", "second"] {
        let id = env.send("ann", "bob", text);
        env.run(&["archive", "--as=bob", &id, "--fail", "--reason", text]).assert_ok();
    }
    assert_eq!(fs::read_to_string(env.path("bob/errors.log")).unwrap().lines().count(), 1);
    assert!(fs::read_to_string(env.path("bob/errors.log.1")).unwrap().contains("first"));
}

#[test]
fn archive_sends_ack_once() {
    let env = create_env();
    let id = env.run_line("send --as ann --to bob --ack hi").assert_ok().stdout;
    env.run(&["archive", "--as=bob", id.trim(), id.trim()]).assert_ok();
    assert_eq!(extract_column(&env.poll("ann"), "/type"), ["ack"]);
}
