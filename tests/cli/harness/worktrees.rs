//! Harnesses that are started in a linked worktree or a subdirectory.

use std::fs;

use serde_json::json;

use super::events::{CLAUDE, CODEX};
use super::setup::{read_json_file, read_project_files};
use crate::support::{RunOutput, TestEnv, merge_fields};

/// A main checkout with a root, and a linked worktree of it.
pub fn create_checkouts() -> (TestEnv, TestEnv) {
    let (main, worktree) = (TestEnv::with_agents(&["ann", "bob"]), TestEnv::empty());
    main.write(".git/HEAD", "ref: refs/heads/main\n");
    let commondir = main.write(".git/worktrees/w/commondir", "../..\n");
    worktree.write(".git", format!("gitdir: {}\n", commondir.parent().unwrap().display()));
    (main, worktree)
}

#[test]
fn shared_hooks_use_the_name_of_the_worktree() {
    for (harness, file) in [(CODEX, ".codex/hooks.json"), (CLAUDE, ".claude/settings.local.json")] {
        let ((main, worktree), name) = (create_checkouts(), harness.name);
        let run_shared_hook = |checkout: &TestEnv| {
            let hooks = read_json_file(&main, file)["hooks"].take();
            let command = hooks["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
            let arguments: Vec<_> = command.split(' ').skip(1).collect();
            let event = harness.build_event(checkout, "SessionStart").to_string();
            checkout.run_with_stdin(&arguments, event).assert_ok().stdout
        };
        worktree.run(&["setup", name, "--as", "bob"]).assert_ok();
        assert!(run_shared_hook(&worktree).contains("name is bob"));
        assert_eq!(run_shared_hook(&main), "{}\n");

        main.run(&["setup", name, "--as", "ann"]).assert_ok();
        worktree.run(&["setup", name, "--as", "bob"]).assert_ok();
        assert!(run_shared_hook(&worktree).contains("name is bob"));
        for option in [None, Some("--remove")] {
            worktree.run(&[&["setup", name], option.as_slice()].concat()).assert_ok();
            assert_eq!(run_shared_hook(&worktree), "{}\n");
        }
        assert!(run_shared_hook(&main).contains("name is ann"));

        main.run(&["setup", name, "--remove"]).assert_ok();
        assert_eq!((read_project_files(&main).len(), read_project_files(&worktree).len()), (2, 1));
    }
}

#[test]
fn shared_hooks_use_the_name_of_the_nearest_server() {
    let (main, _worktree) = create_checkouts();
    let subdirectory = main.directory().join("sub");
    fs::create_dir(&subdirectory).unwrap();
    let event =
        merge_fields(CLAUDE.build_event(&main, "SessionStart"), json!({ "cwd": subdirectory }));
    let run_hook =
        || main.run_with_stdin(&["hook", "claude", "--default-as", "ann"], event.to_string());
    run_hook().assert_stdout_has("name is ann");
    RunOutput::wait_for(
        main.command_from_line("setup claude --as bob").current_dir(&subdirectory).spawn().unwrap(),
    )
    .assert_ok();
    run_hook().assert_stdout_has("name is bob");
}

#[test]
fn sandbox_may_write_a_root_outside_the_project() {
    let (main, worktree) = create_checkouts();
    let expected = json!([main.directory().join(".agentpost")]);
    worktree.run_line("setup claude").assert_ok();
    let settings = read_json_file(&worktree, ".claude/settings.json");
    assert_eq!(settings["sandbox"]["filesystem"]["allowWrite"], expected);

    let read_writable_roots = || {
        let mut setup = worktree.command_from_line("setup codex");
        RunOutput::wait_for(setup.env("CODEX_HOME", main.directory()).spawn().unwrap()).assert_ok();
        let config: serde_json::Value =
            toml::from_str(&read_project_files(&worktree)[".codex/config.toml"]).unwrap();
        config["sandbox_workspace_write"]["writable_roots"].clone()
    };
    let user_config = main.write("config.toml", "sandbox_workspace_write.writable_roots = ['/a']");
    assert_eq!(read_writable_roots(), json!(null));
    fs::remove_file(user_config).unwrap();
    assert_eq!(read_writable_roots(), expected);
}

#[test]
fn setup_ignores_empty_git_directory() {
    // A sandbox creates an empty `.git` in each writable directory.
    let env = TestEnv::empty();
    fs::create_dir(env.directory().join(".git")).unwrap();
    env.run_line("setup claude").assert_ok();
    assert!(!read_project_files(&env).contains_key(".claude/settings.local.json"));

    env.write(".git/HEAD", "ref: refs/heads/main\n");
    env.run_line("setup claude").assert_stdout_has("settings.local.json created");
}

#[test]
fn setup_does_not_write_into_bare_repository() {
    let (repository, worktree) = (TestEnv::empty(), TestEnv::empty());
    let commondir = repository.write("worktrees/w/commondir", "../..\n");
    worktree.write(".git", format!("gitdir: {}\n", commondir.parent().unwrap().display()));
    worktree.run_line("setup claude").assert_ok();
    assert_eq!(read_project_files(&repository).len(), 1);
}
