//! Malformed names, files and streams.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;

use super::{create_env, envelope_with, extract_texts};
use crate::support::{RunOutput, create_fifo, envelope, list_tree, wait_until};

const PATHS: [&str; 5] = ["../x", "../../x", "a/b", "a\\b", ""];

#[test]
fn path_is_rejected_as_name_id_or_handle() {
    let env = create_env();
    env.write_root_file("bob/x", envelope(1, "not mail").to_string());
    // The first command of an agent creates the record of its activity.
    env.run_line("poll --as ann").assert_ok();
    env.run_line("poll --as bob").assert_ok();
    let before = list_tree(env.directory());
    for path in PATHS {
        env.run(&["init", path]).assert_exit(2);
        env.run(&["poll", "--as", path]).assert_exit(2);
        env.run(&["send", "--create", "--as=ann", "--to", path, "hi"]).assert_exit(2);
        env.run(&["archive", "--as=bob", path]).assert_exit(3);
        env.run(&["send", "--as=ann", "--to=bob", "--id", path, "hi"])
            .assert_exit(if path.is_empty() { 2 } else { 1 });
    }
    assert_eq!(list_tree(env.directory()), before);
}

#[test]
fn path_in_message_field_creates_no_file_outside_mailboxes() {
    let env = create_env();
    for (number, path) in (0..).zip(PATHS.into_iter().chain(["a\0b"])) {
        for key in ["id", "recipient"] {
            let message = envelope_with(number, key, json!({key: path}));
            env.run_with_stdin(&["send", "--create", "--file=-"], &message).assert_exit(1);
            env.write_root_file(&format!("ann/outbox/{key}{number}.json"), message);
        }
    }
    env.run_line("route").assert_exit(1);
    assert_eq!(env.poll_texts("bob"), ["id"; 6]);
    assert_eq!(env.list_names(""), [".gitignore", "ann", "bob", "cy"]);
    assert_eq!(env.list_names("bob"), [".work", "archive", "inbox", "outbox"]);
    assert_eq!(fs::read_dir(env.directory()).unwrap().count(), 1);
}

#[test]
fn poll_and_route_report_unreadable_files_and_continue() {
    for (directory, command) in [("bob/inbox", "poll --as bob"), ("ann/outbox", "route")] {
        let env = create_env();
        let file = |name: &str| format!("{directory}/{name}");
        env.write_root_file(&file("a.json"), envelope(1, "a").to_string());
        env.write_root_file(&file("z.json"), envelope(2, "z").to_string());
        env.write_root_file(&file("array.json"), "[1, 2]");
        env.write_root_file(&file("twice.json"), r#"{"sender":"ann","sender":"cy","body":"x"}"#);
        fs::create_dir(env.path(&file("directory.json"))).unwrap();
        create_fifo(&env.path(&file("pipe.json")));
        let outside = env.write("outside.json", envelope(3, "outside").to_string());
        symlink(outside, env.path(&file("link.json"))).unwrap();
        File::create(env.path(&file("huge.json"))).unwrap().set_len(10 << 30).unwrap();
        let ignored_names = [".DS_Store", "m.tmp", "m.lock", "old/m.json"];
        for name in ignored_names {
            env.write_aged_root_file(&file(name), envelope(4, "not mail").to_string());
        }
        let run = env.run_line(command).assert_ok();
        for name in ["array", "twice", "directory", "pipe", "link", "huge"] {
            assert!(run.stderr.contains(&format!("{name}.json")), "{name}: {run}");
        }
        assert_eq!(run.stderr.lines().count(), 6, "{run}");
        assert_eq!(extract_texts(&env.run_line("poll --as bob --json").assert_ok()), ["a", "z"]);
    }
}

#[test]
fn warning_escapes_control_characters_in_file_name() {
    let env = create_env();
    env.write_root_file("bob/inbox/a\u{1b}[2J\nb.json", "{");
    let run = env.run_line("poll --as bob").assert_ok().assert_stderr_has("[2J\\nb.json");
    assert!(!run.stderr.contains('\u{1b}'));
}

#[test]
fn files_and_symlinks_in_root_are_not_mailboxes() {
    let env = create_env();
    env.write_root_file("notes/outbox", "a file");
    env.write_root_file("README", "a file");
    symlink("README", env.path("alias")).unwrap();
    symlink("nowhere", env.path("dangling")).unwrap();
    assert_eq!(env.run_line("send --as ann --to all hi").assert_ok().stdout.lines().count(), 2);
    assert_eq!(env.run_line("poll --as bob").assert_ok().assert_stdout_has("hi").stderr, "");
    assert_eq!(env.run_line("route").assert_ok().stderr, "");
    env.run_line("archive --as bob 0badc0de").assert_exit(3);
}

#[test]
fn commands_read_stdin_only_on_request() {
    let env = create_env();
    for (line, code) in [
        ("init dee", 0),
        ("send --as ann --to bob hi", 0),
        ("send --as ann --to bob", 2),
        ("poll --as bob", 0),
        ("archive --as bob", 2),
        ("route", 0),
    ] {
        let mut child = env.command_from_line(line).stdin(Stdio::piped()).spawn().unwrap();
        let _open_pipe = child.stdin.take();
        wait_until(line, || child.try_wait().unwrap().is_some());
        RunOutput::wait_for(child).assert_exit(code);
    }
}

#[test]
fn archive_accepts_symlink_loop_and_rejects_directory() {
    let env = create_env();
    symlink("loop.json", env.path("bob/inbox/loop.json")).unwrap();
    fs::create_dir(env.path("bob/inbox/directory.json")).unwrap();
    env.run_line("archive --as bob loop.json").assert_ok();
    env.run_line("archive --as bob directory.json")
        .assert_exit(1)
        .assert_stderr_has("is a directory");
    assert_eq!(env.list_names("bob/inbox"), ["directory.json"]);
}
