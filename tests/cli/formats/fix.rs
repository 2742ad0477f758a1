//! `validate --fix` and `--diff`

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;

use crate::support::{TestEnv, envelope};

fn format_clean() -> String {
    format!("{:#}\n", envelope(1, "hello"))
}

fn format_damaged() -> String {
    format_clean().replace("\"sender\"", "\"from\"").replace("\"1.0.0\",", "\"1.0.0\", // latest")
}

#[test]
fn fix_replaces_symlink_target_and_keeps_its_mode() {
    let env = TestEnv::empty();
    let (path, link) =
        (env.write("real/a.json", format_damaged()), env.directory().join("link.json"));
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    let run = env.run_line("validate link.json --fix").assert_ok();
    run.assert_stderr_has("fixed link.json: invalid-json, misnamed-field")
        .assert_stdout_has("1 valid");
    assert_eq!(fs::read_to_string(&path).unwrap(), format_clean());
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink());
    assert_eq!(env.run_line("validate link.json --fix").assert_ok().stderr, "");
}

#[test]
fn fix_reports_remaining_problems() {
    let env = TestEnv::empty();
    env.write("a.json", format_damaged().replace("00000001-", ""));
    let run = env.run_line("validate a.json --fix --report short").assert_exit(1);
    assert!(
        run.stdout.starts_with("a.json:3:9: invalid-id ") && run.stdout.lines().count() == 1,
        "{run}"
    );
}

#[test]
fn diff_writes_nothing() {
    let env = TestEnv::empty();
    let path = env.write("m/a.json", format_damaged());
    env.write("m/b.json", format_clean());
    assert_snapshot!(env.run_line("validate m --diff"));
    let records = env.run_line("validate m --fix --diff --json").assert_exit(1).records();
    assert_eq!(records[0]["codes"], serde_json::json!(["invalid-json", "misnamed-field"]));
    assert_eq!(fs::read_to_string(path).unwrap(), format_damaged());
    assert_eq!(env.run_line("validate m/b.json --diff").assert_ok().stdout, "");
    env.run_line("validate gone.json --diff").assert_exit(3);
}

#[test]
fn fix_leaves_mailboxes_of_live_root_unchanged() {
    let env = TestEnv::with_agents(&["bob"]);
    env.run_line("init bob --root other").assert_ok();
    let live =
        [".agentpost/bob/inbox/a.json", "other/bob/archive/a.json", "plain/bob/inbox/a.json"];
    let paths = live.map(|name| env.write(name, format_damaged()));
    symlink(&paths[0], env.directory().join("link.json")).unwrap();
    let run = env.run_line("validate . .agentpost --fix --root plain").assert_exit(1);
    run.assert_stderr_has("not repairing 4 files");
    assert!(paths.iter().all(|path| fs::read_to_string(path).unwrap() == format_damaged()));
    // Without `--root`, it is only a directory of fixtures.
    env.run_line("validate plain --fix").assert_ok();
}

#[test]
fn fix_refuses_read_only_file_and_stdin() {
    let env = TestEnv::empty();
    let path = env.write("a.json", format_damaged());
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    env.run_line("validate a.json --fix").assert_exit(5).assert_stderr_has("read-only");
    assert_eq!(fs::read_to_string(path).unwrap(), format_damaged());
    env.run_line("validate - --fix").assert_exit(2);
}
