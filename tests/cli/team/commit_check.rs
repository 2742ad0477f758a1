//! `reserve --check --staged`.

use super::support::{create_repository, run_script};
use crate::support::{TestEnv, list_tree};

const CHECK: &str = "reserve --check --staged";
const INSTALL_HOOK: &str = "mkdir -p .git/hooks
    printf '#!/bin/sh\\nagentpost reserve --check --staged\\n' > .git/hooks/pre-commit
    chmod +x .git/hooks/pre-commit";

#[test]
fn staged_rename_is_checked_under_both_names() {
    let env = create_repository();
    run_script(&env, "git mv src/a.rs 'src/[b] cafe\u{301}.rs'").assert_ok();
    env.run_line(CHECK).assert_ok();
    for path in ["src/a.rs", "src/[b] caf\u{e9}.rs"] {
        env.run(&["reserve", "--as", "ann", path]).assert_ok();
        let script = format!("cd src; agentpost {CHECK} --as bob --json");
        assert_eq!(run_script(&env, &script).assert_exit(1).records()[0]["path"], path);
        env.run_line(&format!("{CHECK} --as ann")).assert_ok();
        env.run_line("release --as ann").assert_ok();
    }
}

#[test]
fn check_passes_without_a_root_and_creates_none() {
    let env = TestEnv::empty();
    env.run_line(CHECK).assert_ok();
    run_script(&env, "git init -q; touch a; git add a").assert_ok();
    let original_tree = list_tree(env.directory());
    assert_eq!(env.run_line(CHECK).assert_ok().stderr, "");
    env.run_line("reserve --check a").assert_ok();
    assert_eq!(list_tree(env.directory()), original_tree);
}

#[test]
fn check_outside_git_names_the_cause() {
    TestEnv::with_agents(&["ann"])
        .run_line(CHECK)
        .assert_exit(2)
        .assert_stderr_has("is not in a git worktree");
}

#[test]
fn unrelated_repository_is_not_blocked() {
    let env = TestEnv::empty();
    let script = format!(
        "agentpost init ann bob; export AGENTPOST_ROOT=$PWD/.agentpost AGENTPOST_AGENT=bob
        git init -q one; git init -q two; (cd one; agentpost reserve --as ann .)
        cd two; {INSTALL_HOOK}; touch a; git add a; git commit -qm first; echo committed
        cd ../one; {INSTALL_HOOK}; touch a; git add a; git commit -qm first"
    );
    run_script(&env, &script).assert_exit(1).assert_stdout_has("committed");
}

#[test]
fn pre_commit_hook_blocks_everyone_but_the_holder() {
    let env = create_repository();
    let script = format!(
        "{INSTALL_HOOK}; git worktree add -q linked; agentpost reserve --as ann src
        echo 1 >> src/a.rs; echo 2 >> linked/src/a.rs"
    );
    run_script(&env, &script).assert_ok();
    for command in ["git commit -qam x", "git commit -qm x src", "git -C linked commit -qam x"] {
        run_script(&env, &format!("AGENTPOST_AGENT=bob {command}"))
            .assert_exit(1)
            .assert_stderr_has("src is reserved by ann");
    }
    run_script(&env, "git commit -qam x").assert_exit(1).assert_stderr_has("AGENTPOST_AGENT");
    run_script(&env, "touch b; git add b; AGENTPOST_AGENT=bob git commit -qm x").assert_ok();
    run_script(&env, "AGENTPOST_AGENT=ann git commit -qam x").assert_ok();
}

#[test]
fn pre_commit_hook_finds_the_root_of_a_subproject() {
    let env = TestEnv::empty();
    let script = format!(
        "git init -q; {INSTALL_HOOK}; mkdir -p app/src; cd app; touch src/a.rs; git add src
        agentpost init ann bob --root .agentpost; agentpost reserve --as ann src
        AGENTPOST_AGENT=bob git commit -qm first"
    );
    run_script(&env, &script).assert_exit(1).assert_stderr_has("app/src is reserved by ann");
    run_script(&env, "AGENTPOST_AGENT=ann git commit -qm first").assert_ok();
}
