//! Permissions, and roots that several Unix users share.
//!
//! The superuser bypasses permission checks, so under it each command runs with an unprivileged
//! uid. Otherwise every command runs as the current user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, RunOutput, TestEnv, envelope, list_tree};

const ANN: u32 = 61_001;
const BOB: u32 = 61_002;
const GROUP: u32 = 61_000;

struct MultiUserEnv {
    env: TestEnv,
    is_superuser: bool,
    umask: &'static str,
}

impl MultiUserEnv {
    fn new(umask: &'static str) -> Self {
        let env = TestEnv::empty();
        let is_superuser = fs::metadata(env.directory()).unwrap().uid() == 0;
        if is_superuser {
            chown(env.directory(), Some(ANN), Some(GROUP)).unwrap();
        }
        set_mode(env.directory(), 0o775);
        // Other users may lack access to the build directory. An in-process copy risks ETXTBSY,
        // because a child forked by another test can inherit the open file.
        let copy = env.directory().join("agentpost");
        if fs::hard_link(BINARY, &copy).is_err() {
            assert!(Command::new("cp").arg(BINARY).arg(&copy).status().unwrap().success());
        }
        Self { env, is_superuser, umask }
    }

    fn run(&self, user: u32, line: &str) -> RunOutput {
        let mut command = self.env.external_command("/bin/sh");
        command.arg("-c").arg(format!("umask {}; ./agentpost {line}", self.umask));
        if self.is_superuser {
            command.uid(user).gid(GROUP);
        }
        RunOutput::wait_for(command.spawn().unwrap())
    }
}

impl Drop for MultiUserEnv {
    /// Restores permissions so that an unprivileged user can delete the directory.
    fn drop(&mut self) {
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.env.path("")).status();
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn shared_root_works_for_two_users_under_any_umask() {
    for umask in ["022", "077"] {
        let users = MultiUserEnv::new(umask);
        users.run(ANN, "init --shared ann").assert_ok();
        users.run(BOB, "init --shared bob").assert_ok();
        users.run(ANN, "send --as ann --to bob --key k --ack ping").assert_ok();
        users.run(BOB, "send --as bob --to ann --key k pong").assert_ok();
        users.run(BOB, "poll --as bob --archive").assert_ok().assert_stdout_has("ping");
        users
            .run(ANN, "poll --as ann --archive")
            .assert_ok()
            .assert_stdout_has("pong")
            .assert_stdout_has("ack");
        for path in list_tree(&users.env.path("")) {
            let mode = fs::metadata(&path).unwrap().mode() & 0o777;
            assert_eq!(mode, if path.is_dir() { 0o770 } else { 0o660 }, "{path:?}");
        }
    }
}

#[test]
fn route_makes_external_file_readable_by_other_user() {
    for umask in ["022", "077"] {
        let users = MultiUserEnv::new(umask);
        let write = format!("echo '{}' > .agentpost/ann/outbox/m.json", envelope(1, "by hand"));
        users
            .run(ANN, &format!("init --shared ann bob && {write} && ./agentpost route"))
            .assert_ok();
        users.run(BOB, "poll --as bob --archive").assert_ok().assert_stdout_has("by hand");
    }
}

#[test]
fn private_root_is_accessible_only_to_owner() {
    let users = MultiUserEnv::new("000");
    users.run(ANN, "send --create --as ann --to bob secret").assert_ok();
    for path in list_tree(&users.env.path("")) {
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o077, 0, "{path:?}");
    }
    if users.is_superuser {
        users.run(BOB, "poll --as bob").assert_exit(3);
        users.run(BOB, "poll --as bob --root .agentpost").assert_exit(5);
    }
}

#[test]
fn poll_fails_on_unreadable_inbox() {
    let users = MultiUserEnv::new("022");
    users.run(ANN, "send --create --as ann --to bob hi").assert_ok();
    for directory in ["bob/inbox", "bob"] {
        set_mode(&users.env.path(directory), 0);
        for flags in ["", "--count", "--wait"] {
            let run = users
                .run(ANN, &format!("poll --as bob {flags}"))
                .assert_exit(5)
                .assert_stderr_has("denied");
            assert_eq!(run.stdout, "");
        }
        users.run(ANN, "poll --as ann").assert_ok();
    }
}

#[test]
fn send_queues_message_for_unwritable_inbox() {
    let users = MultiUserEnv::new("022");
    users.run(ANN, "init ann bob").assert_ok();
    set_mode(&users.env.path("bob/inbox"), 0o500);
    users.run(ANN, "send --as ann --to bob hi").assert_exit(5).assert_stderr_has("queued");
    users.run(ANN, "route").assert_exit(5).assert_stdout_has("queued");
    set_mode(&users.env.path("bob/inbox"), 0o700);
    assert_eq!(users.run(ANN, "poll --as bob --count").assert_ok().stdout, "1\n");
    assert_eq!(users.env.list_names("ann/sent").len(), 1);
}

#[test]
fn poll_succeeds_on_read_only_root() {
    let users = MultiUserEnv::new("022");
    users.run(ANN, "send --create --as ann --to bob hi").assert_ok();
    set_mode(
        &users.env.write_root_file("ann/outbox/m.json", envelope(1, "later").to_string()),
        0o444,
    );
    let before = list_tree(&users.env.path(""));
    before.iter().filter(|path| path.is_dir()).for_each(|path| set_mode(path, 0o500));
    assert_eq!(users.run(ANN, "poll --as bob").assert_ok().assert_stdout_has("hi").stderr, "");
    users.run(ANN, "send --as ann --to bob more").assert_exit(5).assert_stderr_has("not sent");
    assert_eq!(list_tree(&users.env.path("")), before);
}

#[test]
fn status_suggests_chmod_for_unreadable_message() {
    let users = MultiUserEnv::new("077");
    users.run(ANN, "init ann bob").assert_ok();
    users.run(ANN, "send --as ann --to bob Sound").assert_ok();
    let file = users.env.path("bob/inbox").join(users.env.list_names("bob/inbox").remove(0));
    set_mode(&file, 0o200);
    users
        .run(ANN, "status")
        .assert_ok()
        .assert_stdout_has("is not readable")
        .assert_stdout_has("fix: chmod ug+r ");
}
