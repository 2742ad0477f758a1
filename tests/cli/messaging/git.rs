//! Roots in real git repositories.

use std::fs;

use serde_json::json;

use crate::support::{RunOutput, TestEnv, envelope, list_tree, merge_fields};

/// Runs `script` in a shell that stops at the first failure, and returns its stdout.
#[track_caller]
fn run_script(env: &TestEnv, script: &str) -> String {
    RunOutput::wait_for(env.external_command("sh").args(["-ec", script]).spawn().unwrap())
        .assert_ok()
        .stdout
}

fn create_repository() -> TestEnv {
    let env = TestEnv::empty();
    run_script(&env, "git init -q; git config user.name x; git config user.email x@example.com");
    env
}

/// Creates a root as 0.1.0 did, with one message for bob.
fn create_unprotected_root(env: &TestEnv) {
    env.write_root_file(".gitignore", "*\n");
    env.write_root_file("bob/inbox/1.json", envelope(1, "old").to_string());
    fs::create_dir_all(env.path("ann/outbox")).unwrap();
}

/// Runs `git clean`, and asserts that git sees no change before or after it.
#[track_caller]
fn clean_worktree(env: &TestEnv) {
    let script = "git status --porcelain; git clean -qfdx; git add -A; git status --porcelain";
    assert_eq!(run_script(env, script), "");
}

const TRACK_CONFIG: &str = "mkdir -p .agentpost; echo 'max_attempts = 5' > .agentpost/config.toml
    git add -f .agentpost/config.toml; git commit -qm config";

#[test]
fn new_root_survives_git_clean() {
    for root in [".agentpost", "deep/a [b]*"] {
        let env = create_repository();
        env.write(".git/info/exclude", "no-final-newline");
        env.run(&["init", "ann", "bob", "--root", root]).assert_ok();
        env.write(&format!("{root}/config.toml"), "[groups]\ncrew = ['bob']");
        env.run(&["send", "--root", root, "--as=ann", "--to=bob", "first"]).assert_ok();
        clean_worktree(&env);
        env.run(&["send", "--root", root, "--as=ann", "--to=crew", "second"]).assert_ok();
        env.run(&["init", "--root", root]).assert_ok();
        assert_eq!(env.run(&["poll", "--root", root, "--as=bob", "--count"]).stdout, "2\n");
        assert_eq!(run_script(&env, "grep -c '' .git/info/exclude"), "2\n");
    }
}

#[test]
fn writing_commands_protect_existing_root() {
    for command in [
        "send --as ann --to ann hi",
        "archive --as bob 1.json",
        "poll --as bob --claim",
        "route",
        "prune --as bob",
        "import .git/2.json",
        "init",
    ] {
        let env = create_repository();
        create_unprotected_root(&env);
        env.write(".git/2.json", envelope(2, "imported").to_string());
        env.run_line(command).assert_ok();
        clean_worktree(&env);
        env.run_line("list --all").assert_ok().assert_stdout_has("old");
    }
}

#[test]
fn poll_that_routes_or_expires_a_message_protects_root() {
    let expired =
        merge_fields(envelope(2, "stale"), json!({ "expires_at": "2020-01-01T00:00:00Z" }));
    for (path, message) in
        [("ann/outbox/2.json", envelope(2, "new")), ("bob/inbox/2.json", expired)]
    {
        let env = create_repository();
        create_unprotected_root(&env);
        env.write_root_file(path, message.to_string());
        env.run_line("poll --as bob").assert_ok();
        clean_worktree(&env);
        env.run_line("list --all").assert_ok().assert_stdout_has("old");
    }
}

#[test]
fn read_only_commands_do_not_protect_root() {
    let env = create_repository();
    create_unprotected_root(&env);
    let mut expected = list_tree(env.directory());
    // A poll is its agent's activity.
    expected.extend(
        ["bob/.work", "bob/.work/activity.log"]
            .map(|it| env.directory().join(".agentpost").join(it)),
    );
    expected.sort();
    for command in ["poll --as bob", "list --all", "status", "route --dry-run"] {
        env.run_line(command).assert_ok();
    }
    assert_eq!(list_tree(env.directory()), expected);
}

#[test]
fn messages_survive_git_clean_with_tracked_config() {
    let env = create_repository();
    run_script(&env, TRACK_CONFIG);
    env.run_line("init ann").assert_ok();
    env.run_line("send --create --as ann --to bob first").assert_ok();
    clean_worktree(&env);
    fs::create_dir_all(env.path("cy/inbox")).unwrap();
    env.send("ann", "cy", "second");
    clean_worktree(&env);
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["first"], ["second"]]);
    run_script(&env, "echo >> .agentpost/config.toml; git add .agentpost/config.toml");
}

#[test]
fn messages_survive_git_clean_without_an_effective_exclude() {
    for setup in [
        "rm -rf .git/info; touch .git/info",
        r"printf '*\n!*/\n' > .gitignore; git add -f .gitignore; git commit -qm ignore",
    ] {
        let env = create_repository();
        run_script(&env, setup);
        create_unprotected_root(&env);
        env.send("ann", "bob", "new");
        run_script(&env, "git add -A; git clean -qfdx");
        env.send("ann", "bob", "newer");
        assert_eq!(env.poll_texts("bob"), ["old", "new", "newer"]);
        assert_eq!(run_script(&env, "git add -A; git status --porcelain"), "");
    }
}

#[test]
fn tracked_root_stays_tracked() {
    for setup in [
        "git init -q; git add -A",
        "git init -q --object-format=sha256; git add -A",
        "git init -q; git add -A; git update-index --index-version 4",
        "git init -q; git add -A; git update-index --split-index",
    ] {
        let env = TestEnv::empty();
        env.write(".a-file-that-sorts-first", "");
        create_unprotected_root(&env);
        run_script(&env, &format!("rm .agentpost/.gitignore; {setup}"));
        env.run_line("send --create --as ann --to cy hi").assert_ok();
        assert_eq!(run_script(&env, "git add -A; git ls-files | grep -c json"), "3\n");
    }
}

#[test]
fn root_that_is_a_repository_is_not_modified() {
    let env = create_repository();
    create_unprotected_root(&env);
    run_script(&env, "git init -q .agentpost");
    env.run_line("send --create --as ann --to cy hi").assert_ok();
    let script = "cd .agentpost; git add -Af .; git ls-files | grep -c json";
    assert_eq!(run_script(&env, script), "3\n");
}

#[test]
fn root_discovery_skips_git_stub() {
    let env = create_repository();
    env.run_line("init ann --root mail").assert_ok();
    run_script(&env, "cd mail/ann/inbox; agentpost init bob");
    assert!(env.path("bob/inbox").exists());
}

#[test]
fn tracked_config_does_not_split_worktrees() {
    let env = create_repository();
    run_script(&env, &format!("{TRACK_CONFIG}; git worktree add -q linked"));
    run_script(&env, "cd linked; agentpost init ann; agentpost send --create '@ann -> @bob: hi'");
    assert_eq!(env.poll_texts("bob"), ["hi"]);
    assert_eq!(run_script(&env, "ls -A linked/.agentpost"), "config.toml\n");
    // A root already in use in the linked worktree takes precedence.
    env.write("linked/.agentpost/bob/inbox/1.json", envelope(1, "local").to_string());
    assert!(run_script(&env, "cd linked; agentpost poll --as bob").contains("local"));
}

#[test]
fn mailbox_is_detected_without_its_empty_directories() {
    let env = TestEnv::with_agents(&["ann", "archived", "claimed", "failed", "packed"]);
    env.send("ann", "all", "hi");
    run_script(
        &env,
        "agentpost poll --as archived --archive; agentpost poll --as claimed --claim
        agentpost poll --as packed --archive; agentpost prune --as packed --keep 0
        agentpost poll --as failed --exec 'exit 65' || rm .agentpost/ann/inbox/* .agentpost/failed/sent/*
        rm -rf .agentpost/*/.work; find .agentpost -type d -empty -delete",
    );
    let receipts = env.run_line("send --as ann --to all again --json").assert_ok().records();
    assert_eq!(
        super::extract_column(&receipts, "/recipient"),
        ["archived", "claimed", "failed", "packed"]
    );
}

#[test]
fn project_directories_are_not_mailboxes() {
    let env = TestEnv::empty();
    env.write("docs/archive/notes.md", "Old notes");
    env.write("docs/archive/example.json", envelope(1, "an example").to_string());
    env.write("db/archive/20260504000001_create_users.json", "{}");
    env.write("db/history/archive-2026.tar.zst", "");
    env.run_line("status").assert_exit(3).assert_stderr_has("no mailbox root");
}
