//! Tests that need a pseudoterminal, provided by util-linux's `script`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::fixture::{assignment, create_team_fixture, write_message};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, wait_until};

const LEAVE_SCREEN: &str = "\u{1b}[?1049l";
const SHOW_CURSOR: &str = "\u{1b}[?25h";

fn start_on_terminal(env: &TestEnv, columns: usize, line: &str) -> BackgroundProcess {
    let mut script = env.external_command("script");
    script.args(["-qec", &format!("stty cols {columns} rows 24; {line}"), "/dev/null"]);
    script.env("TERM", "xterm").stdin(Stdio::piped());
    BackgroundProcess::start(script)
}

fn run_on_terminal(env: &TestEnv, columns: usize, line: &str) -> String {
    let mut run = start_on_terminal(env, columns, line);
    assert_eq!(run.wait_for_exit(), Some(0), "{}", run.output());
    run.output()
}

/// Starts `ui`, calls `stop`, and asserts the exit `code` and that the terminal is restored.
#[track_caller]
fn assert_ui_exits_with(code: u8, stop: impl FnOnce(&TestEnv, &mut BackgroundProcess)) -> String {
    let env = create_team_fixture();
    let line = "ulimit -c 0; stty -g > before; sh -c 'echo $$ > pid; exec agentpost ui'; echo exit=$?; stty -g > after";
    let mut ui = start_on_terminal(&env, 80, line);
    ui.wait_for_stdout("needle");
    stop(&env, &mut ui);
    ui.wait_for_exit();
    let read = |name| fs::read_to_string(env.directory().join(name)).unwrap();
    assert_eq!(read("before"), read("after"));
    let trailing_output = ui.output().split_once(LEAVE_SCREEN).unwrap().1.to_owned();
    assert!(trailing_output.contains(SHOW_CURSOR), "{trailing_output:?}");
    assert!(trailing_output.contains(&format!("exit={code}")), "{trailing_output:?}");
    trailing_output
}

fn send_keys(ui: &mut BackgroundProcess, keys: &str) {
    ui.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
}

#[test]
fn ui_shows_new_message_and_quits() {
    assert_ui_exits_with(0, |env, ui| {
        env.send("ann", "bob", "ЖЖЖ");
        ui.wait_for_stdout("ЖЖЖ");
        send_keys(ui, "q");
    });
    assert_ui_exits_with(0, |_, ui| send_keys(ui, "/half\u{3}"));
}

#[test]
fn ui_restores_terminal_on_signal() {
    for (signal, code) in [(Signal::TERM, 143), (Signal::HUP, 129), (Signal::QUIT, 131)] {
        assert_ui_exits_with(code, |env, _| {
            let pid = fs::read_to_string(env.directory().join("pid")).unwrap();
            kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), signal).unwrap();
        });
    }
}

#[test]
fn ui_does_not_crash_when_its_terminal_is_closed() {
    let env = create_team_fixture();
    let line = "ulimit -c 0; trap : HUP; sh -c 'echo $$ > pid; exec agentpost ui'; echo $? > code";
    let mut ui = start_on_terminal(&env, 80, line);
    ui.wait_for_stdout("needle");
    ui.kill();
    let read = |name| fs::read_to_string(env.directory().join(name)).unwrap_or_default();
    // The process may have exited already.
    let _ = kill_process(Pid::from_raw(read("pid").trim().parse().unwrap()).unwrap(), Signal::HUP);
    wait_until("ui exits", || read("code").ends_with('\n'));
    assert!(["129\n", "5\n"].contains(&read("code").as_str()), "{}", read("code"));
}

#[test]
fn ui_restores_terminal_before_reporting_error() {
    let trailing_output = assert_ui_exits_with(5, |env, _| {
        let root = env.directory().join(".agentpost");
        fs::rename(&root, env.directory().join("moved")).unwrap();
        fs::write(root, "not a directory").unwrap();
    });
    assert!(trailing_output.contains(".agentpost"), "{trailing_output:?}");
}

#[test]
fn ui_requires_terminal() {
    let run = create_team_fixture()
        .run_line("ui")
        .assert_exit(2)
        .assert_stderr_has("needs a terminal")
        .assert_stderr_has("list --follow");
    assert_eq!(run.stdout, "");
}

#[test]
fn table_with_wide_characters_fits_terminal() {
    let env = create_team_fixture();
    write_message(&env, "bob/inbox", 5, "ann", assignment("T-3", &"漢字 ".repeat(30)));
    let table = run_on_terminal(&env, 70, "NO_COLOR=1 agentpost tasks");
    assert_eq!(table.matches('漢').count(), 30, "{table}");
    assert!(table.lines().all(|line| textwrap::core::display_width(line) <= 70), "{table}");
}

#[test]
fn no_color_disables_color_and_raw_output_is_escaped() {
    let env = create_team_fixture();
    env.write_aged_root_file("bob/inbox/raw.txt", "\u{1b}[2Jwiped");
    let all = "agentpost list; agentpost status; agentpost tasks; agentpost show raw.txt --raw";
    assert!(run_on_terminal(&env, 80, all).contains("\u{1b}[1m"));
    let plain = run_on_terminal(&env, 80, &format!("export NO_COLOR=1; {all}"));
    assert!(plain.contains("wiped") && !plain.contains('\u{1b}'), "{plain:?}");
}

#[test]
fn import_prints_and_clears_progress_on_terminal() {
    let env = create_team_fixture();
    fs::write(env.directory().join("old.txt"), "@ann → @bob: from long ago").unwrap();
    let output = run_on_terminal(&env, 80, "agentpost import old.txt");
    let shown: Vec<_> = output.split('\r').map(str::trim).take(2).collect();
    assert_eq!(shown, ["1 of 1 file", ""]);
}
