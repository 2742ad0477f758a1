//! `poll --archive`, and how consumers handle corrupt and expired messages.

use std::fs::{self, File};

use super::support::{
    ChildGuard, EMPTY, create_env, fill_inbox, poll_single, read_lines, send_assignment, spawn_line,
};
use crate::support::{envelope, set_modified, wait_until};

#[test]
fn poll_archive_prints_in_order_and_archives() {
    let env = create_env();
    env.send("ann", "bob", "routine");
    env.run_line("send --as ann --to bob --priority urgent fire").assert_ok();
    fs::remove_dir(env.path("bob/archive")).unwrap();
    env.run_line("poll --as bob --archive --limit 1").assert_ok().assert_stdout_has("fire");
    env.run_line("poll --as bob --archive").assert_ok().assert_stdout_has("routine");
    assert_eq!(env.list_names("bob/archive").len(), 2);
    assert_eq!(env.run_line("poll --as bob --archive").assert_ok().stdout, "");
}

#[test]
fn messages_beyond_output_limit_stay_pending() {
    let env = create_env();
    fill_inbox(&env, 200);
    let run = env
        .run_line("poll --as bob --archive --json")
        .assert_ok()
        .assert_stderr_has("more waiting");
    assert!((23_000..24_100).contains(&run.stdout.len()), "about 24,000 bytes");
    assert_eq!(env.list_names("bob/archive").len(), run.records().len());
    assert_eq!(env.list_names("bob/inbox").len(), 200 - run.records().len());
}

#[test]
#[cfg(target_os = "linux")]
fn write_error_keeps_message_pending_without_counting_attempt() {
    let env = create_env();
    env.send("ann", "bob", "precious");
    for method in ["--archive", "--claim"].repeat(2) {
        let mut poll = env.command_from_line(&format!("poll --as bob {method}"));
        poll.stdout(File::options().write(true).open("/dev/full").unwrap());
        ChildGuard::start(poll).wait().assert_exit(5);
    }
    assert_eq!(poll_single(&env, "bob")["delivery"]["attempts"], 0);
}

#[test]
fn broken_pipe_keeps_message_pending() {
    let env = create_env();
    let mut poll = spawn_line(&env, "poll --as bob --archive --wait");
    drop(poll.child().stdout.take());
    env.send("ann", "bob", "unread");
    assert_eq!(poll.wait().stderr, "");
    assert_eq!(env.poll_texts("bob"), ["unread"]);
}

#[test]
fn killed_consumer_archives_only_written_messages() {
    let env = create_env();
    env.send("ann", "bob", "small");
    env.run_with_stdin(&["send", "--as", "ann", "--to", "bob", "-"], "x".repeat(900_000))
        .assert_ok();
    let poll = spawn_line(&env, "poll --as bob --archive --json --limit all");
    wait_until("the large message is claimed", || env.list_names("bob/inbox").is_empty());
    assert_eq!(env.poll_texts("bob"), EMPTY);
    drop(poll);
    assert_eq!(env.poll_texts("bob").concat().len(), 900_000);
    assert_eq!(env.list_names("bob/archive").len(), 1);
}

#[test]
fn consumer_dead_letters_only_debounced_corrupt_files() {
    let env = create_env();
    env.write_aged_root_file("bob/inbox/broken.json", "{\"type\":");
    env.write_aged_root_file("bob/inbox/state.json", "{\"cursor\":7}");
    File::create(env.path("bob/inbox/huge.json")).unwrap().set_len(1 << 33).unwrap();
    set_modified(&env.path("bob/inbox/huge.json"), std::time::UNIX_EPOCH);
    std::os::unix::fs::symlink("nowhere", env.path("bob/inbox/link.json")).unwrap();
    env.write_root_file("bob/inbox/good.json", envelope(1, "sound").to_string());

    env.run_line("poll --as bob").assert_ok();
    assert_eq!(env.list_names("bob/failed"), EMPTY);
    env.run_line("poll --as bob --archive")
        .assert_ok()
        .assert_stdout_has("sound")
        .assert_stderr_has("broken.json");
    assert_eq!(env.list_names("bob/inbox"), ["link.json", "state.json"]);
    assert_eq!(
        env.list_names("bob/failed"),
        ["broken.json", "broken.json.reason", "huge.json", "huge.json.reason"]
    );
    assert!(read_lines(&env, ".agentpost/bob/errors.log")[0].contains("INVALID_MESSAGE"));
}

#[test]
fn consumer_skips_partial_file() {
    let env = create_env();
    let complete = envelope(1, "at last").to_string();
    env.write_root_file("bob/inbox/x.json", &complete[..40]);
    assert_eq!(env.run_line("poll --as bob --archive").assert_ok().stdout, "");
    env.write_root_file("bob/inbox/x.json", &complete);
    env.run_line("poll --as bob --archive").assert_ok().assert_stdout_has("at last");
}

#[test]
fn corrupt_file_does_not_end_wait() {
    let env = create_env();
    env.write_aged_root_file("bob/inbox/x.json", "{");
    let run = env.run_line("poll --as bob --archive --wait --timeout 0.2").assert_exit(4);
    assert_eq!(run.stderr.matches("x.json").count(), 1, "{run}");
}

#[test]
fn expired_message_is_not_delivered_and_sender_is_notified() {
    let env = create_env();
    let id = send_assignment(&env, "--ttl 1ms");
    wait_until("the message expires", || env.poll("bob").is_empty());
    assert_eq!(env.run_line("poll --as bob --claim").assert_ok().stdout, "");
    let notification = poll_single(&env, "ann");
    assert_eq!(notification["content"]["error_code"], "EXPIRED");
    assert_eq!(notification["content"]["context"]["task_id"], "T-1");
    assert_eq!(notification["in_reply_to"], id);
    env.run_line(&format!("retry --as bob {id}")).assert_exit(1).assert_stderr_has("expired");
}

/// Reads `line_count` lines as `head` does, in large reads, and closes the pipe.
#[cfg(target_os = "linux")]
fn read_head(command: &mut ChildGuard, line_count: usize) {
    use std::io::{BufRead, BufReader};
    let reader = BufReader::new(command.child().stdout.take().unwrap());
    assert_eq!(reader.lines().take(line_count).count(), line_count);
}

#[test]
#[cfg(target_os = "linux")]
fn unread_messages_stay_pending() {
    for flags in ["", "--json", "--limit 20", "--limit all", "--follow"] {
        let env = create_env();
        fill_inbox(&env, 30);
        let mut poll = spawn_line(&env, &format!("poll --as bob --archive {flags}"));
        wait_until("the first message is claimed", || env.list_names("bob/inbox").len() < 30);
        read_head(&mut poll, 5);
        assert_eq!(poll.wait().assert_ok().stderr, "");
        assert_eq!(env.poll_texts("bob"), Vec::from_iter((5..30).map(|n| n.to_string())));
        assert_eq!(env.poll("bob")[0]["delivery"]["attempts"], 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn unread_reply_stays_pending() {
    let env = create_env();
    let mut send = spawn_line(&env, "send --as ann --to bob --wait question");
    env.run_line("poll --as bob --wait --reply --exec 'echo answer'").assert_ok();
    wait_until("the reply is claimed", || env.list_names("ann/inbox").is_empty());
    read_head(&mut send, 1);
    send.wait().assert_ok();
    assert_eq!(env.poll_texts("ann"), ["answer"]);
}

#[test]
#[cfg(target_os = "linux")]
fn slow_reader_that_stops_loses_no_message() {
    use std::io::{BufRead, BufReader};
    let env = create_env();
    fill_inbox(&env, 5);
    let mut poll = spawn_line(&env, "poll --as bob --archive --json");
    let mut reader = BufReader::new(poll.child().stdout.take().unwrap());
    reader.read_line(&mut String::new()).unwrap();
    // Longer than the timeout for a reader that has read nothing.
    std::thread::sleep(std::time::Duration::from_millis(3500));
    drop(reader);
    poll.wait().assert_ok();
    assert_eq!(env.poll_texts("bob"), ["1", "2", "3", "4"]);
}

#[test]
fn reader_that_waits_for_exit_gets_every_message() {
    let env = create_env();
    fill_inbox(&env, 30);
    let mut poll = spawn_line(&env, "poll --as bob --archive");
    wait_until("poll exits", || poll.child().try_wait().unwrap().is_some());
    assert_eq!(poll.wait().assert_ok().stdout.lines().count(), 30);
    assert_eq!(env.list_names("bob/archive").len(), 30);
}
