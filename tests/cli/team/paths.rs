//! Every spelling of a path names one reservation.

use super::support::{create_repository, list_reservations, run_script};
use crate::support::TestEnv;

#[track_caller]
fn assert_reserved(env: &TestEnv, directory: &str, path: &str, is_reserved: bool) {
    run_script(env, &format!("cd {directory}; agentpost reserve --as bob --check '{path}'"))
        .assert_exit(is_reserved.into());
}

#[test]
fn special_characters_are_literal() {
    let env = create_repository();
    let paths = ["app/[id]/page.tsx", "my notes.md", "日本語/ملف.txt", "a\"b\\c", "{x,y}"];
    env.run(&[&["reserve", "--as", "ann"], &paths[..]].concat()).assert_ok();
    paths.iter().for_each(|path| assert_reserved(&env, ".", path, true));
    for path in ["app/i/page.tsx", "my", "日本", "a", "x"] {
        assert_reserved(&env, ".", path, false);
    }
}

#[test]
fn nfc_and_nfd_are_equal() {
    let env = create_repository();
    env.run_line("reserve --as ann caf\u{e9} \u{1112}\u{1161}\u{11ab}").assert_ok();
    assert_reserved(&env, ".", "cafe\u{301}/menu", true);
    assert_reserved(&env, ".", "\u{d55c}", true);
    assert_reserved(&env, ".", "cafe", false);
}

#[test]
fn prefix_matches_whole_components() {
    let env = create_repository();
    env.run_line("reserve --as ann src/").assert_ok();
    env.run_line("reserve --as bob src2/ src.rs sr lib/src").assert_ok();
    assert_reserved(&env, ".", "src/new/b.rs", true);
}

#[test]
fn parent_components_and_symlinks_are_resolved() {
    let env = create_repository();
    let script = "mkdir src/deep; ln -s src alias; ln -s src/deep deep; ln -s src/a.rs link
        ln -s loop loop; agentpost reserve --as ann ./missing/../src//a.rs";
    run_script(&env, script).assert_ok();
    assert_eq!(list_reservations(&env), ["ann src/a.rs"]);
    let absolute_path = env.directory().join("src/a.rs");
    for path in ["alias/a.rs", "deep/../a.rs", "link", absolute_path.to_str().unwrap()] {
        assert_reserved(&env, ".", path, true);
    }
    assert_reserved(&env, "src/deep", "../a.rs", true);
    assert_reserved(&env, ".", "a.rs", false);
    assert_reserved(&env, ".", "loop/a.rs", false);
}

#[test]
fn dangling_symlink_names_its_target() {
    let env = create_repository();
    run_script(&env, "ln -s ../new.rs src/link; agentpost reserve --as ann new.rs").assert_ok();
    assert_reserved(&env, ".", "src/link", true);
}

#[test]
fn invalid_path_is_an_error_and_reserves_nothing() {
    let env = create_repository();
    run_script(&env, "ln -s .. parent").assert_ok();
    for (path, expected) in [
        ("../x", "../x is outside"),
        ("parent/x", "parent/x is outside"),
        ("src/*.rs", "src/*.rs is a pattern"),
    ] {
        for command in ["reserve", "release", "reserve --check"] {
            env.run_line(&format!("{command} --as ann src '{path}'"))
                .assert_exit(2)
                .assert_stderr_has(expected);
        }
    }
    assert!(list_reservations(&env).is_empty());
}

#[test]
fn paths_of_a_subproject_are_relative_to_the_worktree() {
    let env = TestEnv::empty();
    let script = "git init -q; mkdir -p app/src; cd app; agentpost init ann bob --root .agentpost
        agentpost reserve --as ann src/a.rs";
    run_script(&env, script).assert_ok().assert_stdout_has("app/src/a.rs is reserved");
    assert_reserved(&env, "app/src", "a.rs", true);
    assert_reserved(&env, "app", "../src/a.rs", false);
}

#[test]
fn worktrees_share_reservations() {
    let env = TestEnv::empty();
    let script = "git init -q main; cd main; git commit -qm first --allow-empty
        agentpost init ann bob; git worktree add -q ../linked; git worktree add -q nested
        cd ../linked; agentpost reserve --as ann src";
    run_script(&env, script).assert_ok();
    run_script(&env, "cd main; agentpost reserve --as bob src/a.rs")
        .assert_exit(1)
        .assert_stderr_has("/linked until");
    assert_reserved(&env, "main", "nested/src/a.rs", true);
    assert_reserved(&env, "main/nested", "src/a.rs", true);
    assert_reserved(&env, "main", "../linked/src/a.rs", true);
}

#[test]
fn path_in_a_nested_repository_is_equal_from_both_sides() {
    for env in [create_repository(), TestEnv::with_agents(&["ann", "bob"])] {
        run_script(&env, "git init -q inner; agentpost reserve --as ann inner/a.rs").assert_ok();
        assert_reserved(&env, "inner", "a.rs", true);
        assert_reserved(&env, ".", "inner", true);
        assert_reserved(&env, ".", "a.rs", false);
    }
}
