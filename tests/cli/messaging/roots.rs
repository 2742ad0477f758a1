//! `init`, root discovery, and the resolution of identities and agent names.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::create_env;
use crate::support::{RunOutput, TestEnv, envelope, list_tree};

fn read_mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn run_in_directory(env: &TestEnv, directory: &str, args: &[&str]) -> RunOutput {
    let directory = env.directory().join(directory);
    fs::create_dir_all(&directory).unwrap();
    RunOutput::wait_for(env.command(args).current_dir(directory).spawn().unwrap())
}

fn run_with_variable(env: &TestEnv, variable: &str, value: &str, args: &[&str]) -> RunOutput {
    RunOutput::wait_for(env.command(args).env(variable, value).spawn().unwrap())
}

#[test]
fn init_creates_private_gitignored_root_and_prints_path() {
    let env = TestEnv::empty();
    let run = env.run_line("init ann @bob").assert_ok();
    assert_eq!(Path::new(run.stdout.trim()), env.path("").canonicalize().unwrap());
    assert_eq!(env.list_names(""), [".gitignore", "ann", "bob"]);
    assert_eq!(env.list_names("bob"), ["archive", "inbox", "outbox"]);
    assert_eq!(fs::read_to_string(env.path(".gitignore")).unwrap(), "*\n");
    assert_eq!(read_mode(&env.path("")), 0o700);
}

#[test]
fn repeated_init_preserves_messages_and_name_case() {
    let env = create_env();
    env.send("ann", "BOB", "kept");
    assert_eq!(
        env.run_line("init Bob dee --json").assert_ok().records()[0]["agents"],
        json!(["bob", "dee"])
    );
    assert_eq!(env.list_names(""), [".gitignore", "ann", "bob", "cy", "dee"]);
    assert_eq!(env.poll_texts("@Bob"), ["kept"]);
}

#[test]
fn broadcast_name_is_rejected_as_agent() {
    let env = create_env();
    env.run_line("init broadcast dee").assert_exit(2).assert_stderr_has("is a group");
    assert_eq!(env.list_names(""), [".gitignore", "ann", "bob", "cy", "dee"]);
    env.run_line("poll --as all").assert_exit(2).assert_stderr_has("is a group");
    env.run_line("send --as all --to bob hi").assert_exit(2).assert_stderr_has("is a group");
}

#[test]
fn init_shared_changes_only_mailbox_permissions() {
    let env = create_env();
    env.send("ann", "bob", "hi");
    let script = env.write_root_file("tools/run.sh", "");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    env.run_line("init --shared").assert_ok();
    for path in list_tree(&env.path("bob")) {
        assert_eq!(read_mode(&path), if path.is_dir() { 0o770 } else { 0o660 }, "{path:?}");
    }
    assert_eq!(read_mode(&script), 0o700);
}

#[test]
fn root_precedence_is_flag_then_variable_then_discovery() {
    let env = TestEnv::with_agents(&["near"]);
    env.run_line("init --root flag flagged").assert_ok();
    run_with_variable(&env, "AGENTPOST_ROOT", "variable", &["init", "varied"]).assert_ok();
    run_with_variable(&env, "AGENTPOST_ROOT", "variable", &["poll", "--as", "varied"]).assert_ok();
    run_with_variable(&env, "AGENTPOST_ROOT", "variable", &["poll", "--as", "near"]).assert_exit(3);
    run_with_variable(&env, "AGENTPOST_ROOT", "variable", &["poll", "--as=flagged", "--root=flag"])
        .assert_ok();
    run_with_variable(&env, "AGENTPOST_ROOT", "", &["poll", "--as", "near"]).assert_ok();
    run_in_directory(&env, "deep/down", &["poll", "--as", "near"]).assert_ok();
}

#[test]
fn worktrees_share_one_root() {
    let env = TestEnv::empty();
    env.write("main/.git/worktrees/side/commondir", "../..\n");
    env.write("side/.git", "gitdir: ../main/.git/worktrees/side\n");
    run_in_directory(&env, "side/src", &["init", "ann"])
        .assert_ok()
        .assert_stdout_has("main/.agentpost\n");
    run_in_directory(&env, "side", &["send", "@ann -> @ann: found"]).assert_ok();
    run_in_directory(&env, "main/src", &["poll", "--as", "ann"])
        .assert_ok()
        .assert_stdout_has("found");
}

#[test]
fn plain_directory_of_mailboxes_is_a_root() {
    let env = TestEnv::empty();
    fs::create_dir_all(env.directory().join("bob/inbox")).unwrap();
    let name = "20260504000001_00000001-7d1c-4b52-9a60-3e8f5c2d1b00.json";
    let text = format!("{:#}\n", envelope(1, "by hand"));
    env.write(&format!("ann/outbox/{name}"), &text);
    assert_eq!(env.poll_texts("bob"), ["by hand"]);
    assert_eq!(fs::read_to_string(env.directory().join("bob/inbox").join(name)).unwrap(), text);
    assert!(!env.path("").exists());
}

#[test]
fn missing_root_is_an_error_and_is_not_created() {
    let env = TestEnv::empty();
    for line in ["poll", "send --to bob hi", "route", "archive 12345678", "poll --root typo"] {
        env.run_line(&format!("{line} --as ann"))
            .assert_exit(3)
            .assert_stderr_has("agentpost init");
    }
    assert_eq!(list_tree(env.directory()).len(), 1);
}

#[test]
fn unknown_agent_gets_suggestions_and_is_not_created() {
    let env = create_env();
    let before = list_tree(env.directory());
    for line in ["send --as ann --to cy,bbo hi", "send --as bobb --to cy hi", "poll --as bobb"] {
        assert_eq!(
            env.run_line(line).assert_exit(3).assert_stderr_has("did you mean bob?").stdout,
            ""
        );
    }
    assert_eq!(list_tree(env.directory()), before);
}

#[test]
fn suggestion_prefers_name_differing_only_in_punctuation() {
    let env = TestEnv::with_agents(&["crew-1", "crew-2", "crew-3"]);
    env.run_line("poll --as Crew2").assert_exit(3).assert_stderr_has("did you mean crew-2?");
}

#[test]
fn identity_comes_only_from_flag_or_variable() {
    let env = TestEnv::with_agents(&["ann"]);
    env.run_line("poll").assert_exit(2).assert_stderr_has("AGENTPOST_AGENT");
    env.run_line("send --to ann hi").assert_exit(2).assert_stderr_has("AGENTPOST_AGENT");
    env.run_line("send --from ann --as bob --to ann hi")
        .assert_exit(2)
        .assert_stderr_has("different senders");
    run_with_variable(&env, "AGENTPOST_AGENT", "zed", &["send", "--from=ann", "--to=ann", "hi"])
        .assert_ok();
    run_with_variable(&env, "AGENTPOST_AGENT", "ann", &["poll"])
        .assert_ok()
        .assert_stdout_has("hi");
    run_with_variable(&env, "AGENTPOST_AGENT", "zed", &["poll", "--as", "ann"])
        .assert_ok()
        .assert_stdout_has("hi");
    run_with_variable(&env, "AGENTPOST_AGENT", "a/b", &["poll"])
        .assert_exit(2)
        .assert_stderr_has("AGENTPOST_AGENT");
}

#[test]
fn send_create_creates_root_only_for_valid_message() {
    let env = TestEnv::empty();
    env.run_line("send --create --as ann --to bob --type task_status hi").assert_exit(1);
    assert!(!env.path("").exists());
    env.run_line("send --create --as ann --to bob hi").assert_ok();
    assert_eq!(env.list_names(""), [".gitignore", "ann", "bob"]);
    assert_eq!(read_mode(&env.path("")), 0o700);
    assert_eq!(env.poll_texts("bob"), ["hi"]);
}

#[test]
fn missing_directories_are_created_on_demand() {
    let env = create_env();
    for directory in ["ann/outbox", "ann/archive", "bob/inbox", "bob/archive"] {
        fs::remove_dir(env.path(directory)).unwrap();
    }
    assert!(env.poll("bob").is_empty());
    env.run_line("route").assert_ok();
    let id = env.send("ann", "bob", "hi");
    env.run(&["archive", "--as", "bob", &id]).assert_ok();
    assert_eq!(env.list_names("bob/archive").len(), 1);
}

#[test]
fn init_rejects_file_as_root() {
    let env = TestEnv::empty();
    env.write("notes", "");
    env.run_line("init --root notes ann").assert_exit(5).assert_stderr_has("not a directory");
}

#[test]
fn init_rejects_ambiguous_project_directory() {
    let env = TestEnv::empty();
    env.write("src/main.py", "");
    env.write("templates/inbox/list.html", "");
    env.run_line("init ann bob").assert_exit(2).assert_stderr_has("--root .agentpost");
    assert!(!env.directory().join("ann").exists());
    env.run_line("init ann --root .agentpost").assert_ok();
    env.run_line("init bob").assert_ok();
    env.send("ann", "all", "Only for bob");
    assert_eq!(env.poll_texts("bob"), ["Only for bob"]);
    assert!(!env.directory().join("bob").exists());
}

#[test]
fn root_in_use_may_contain_other_directories() {
    let env = TestEnv::empty();
    for file in ["ann/inbox/.keep", "bob/inbox/.keep", "docs/a.md", "logs/a.log"] {
        env.write(file, "");
    }
    env.send("ann", "bob", "Here");
    env.run_line("init cy").assert_ok();
    assert_eq!(env.poll_texts("bob"), ["Here"]);
}

#[test]
fn empty_git_directory_is_not_a_repository() {
    let env = TestEnv::empty();
    let project = env.write("project/README", "").with_file_name("");
    std::fs::create_dir(env.directory().join(".git")).unwrap();
    assert!(env.command_from_line("init ann").current_dir(&project).status().unwrap().success());
    assert!(project.join(".agentpost/ann/inbox").is_dir());
    assert_eq!(env.directory().join(".git").read_dir().unwrap().count(), 0);
}
