//! `generate` and the help text.

use std::fs;

use super::fixture::run_bash;
use crate::support::TestEnv;

/// Returns the command names that `--help` lists.
fn list_commands(env: &TestEnv) -> Vec<String> {
    let help = env.run_line("--help").assert_ok().stdout;
    let listing = help.split_once("Messaging:").unwrap().1.split_once("Options:").unwrap().0;
    let entries = listing.lines().filter(|line| line.starts_with("  "));
    let names: Vec<_> =
        entries.map(|line| line.split_whitespace().next().unwrap().into()).collect();
    assert!(names.len() >= 19, "{help}");
    names
}

#[test]
fn command_help_has_example() {
    let env = TestEnv::empty();
    let nested = ["generate completions", "generate man"].map(String::from);
    for command in list_commands(&env).into_iter().chain(nested) {
        let help = env.run_line(&format!("{command} --help")).assert_ok().stdout;
        let example = help.split_once("\nExample").map_or("", |(_, example)| example);
        assert!(example.contains("agentpost ") && example.contains(&command), "{help}");
    }
}

#[test]
fn command_help_starts_with_listed_description() {
    let env = TestEnv::empty();
    let listing = env.run_line("--help").assert_ok().stdout;
    for command in list_commands(&env) {
        let help = env.run_line(&format!("{command} --help")).assert_ok().stdout;
        let entry = format!("  {command:9} {}\n", help.lines().next().unwrap());
        assert!(listing.contains(&entry), "{help}");
    }
}

/// Returns what bash offers for the last word of `line`.
fn complete_line(env: &TestEnv, line: &str) -> String {
    let script = format!(
        "source <(agentpost generate completions bash)
        COMP_WORDS=(agentpost {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _clap_complete_agentpost agentpost \"${{COMP_WORDS[-1]}}\"; echo -n ${{COMPREPLY[@]}}"
    );
    run_bash(env, &script).assert_ok().stdout
}

#[test]
fn generate_completes_commands_and_options() {
    let env = TestEnv::empty();
    assert_eq!(complete_line(&env, "ta"), "tasks");
    assert_eq!(complete_line(&env, "list --me"), "--mermaid");
    assert_eq!(complete_line(&env, "send --to w"), "");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let run = env.run(&["generate", "completions", shell]);
        run.assert_ok().assert_stdout_has("AGENTPOST_COMPLETE");
    }
}

#[test]
fn generate_completes_agents_handles_and_plain_task_ids() {
    let env = TestEnv::with_agents(&["lead", "w1", "w2"]);
    let id = "abcd1234-0000-4000-8000-000000000000";
    env.run_line(&format!("send --as lead --to w1 --id {id} --task T-1 work")).assert_ok();
    env.run(&["send", "--as", "lead", "--to", "w2", "--task", "T-$(id)", "work"]).assert_ok();
    assert_eq!(complete_line(&env, "send --to w"), "w1 w2");
    assert_eq!(complete_line(&env, "poll --as l"), "lead");
    assert_eq!(complete_line(&env, "archive --as w1 abcd"), id);
    assert_eq!(complete_line(&env, "archive --as w2 abcd1"), "");
    assert_eq!(complete_line(&env, "cancel T"), "T-1");
}

#[test]
fn generate_writes_man_page_per_command() {
    let env = TestEnv::empty();
    env.run_line("generate man").assert_ok().assert_stdout_has(".TH agentpost 1");
    env.run_line("generate man --into man/man1").assert_ok();
    for command in list_commands(&env) {
        let page = env.directory().join(format!("man/man1/agentpost-{command}.1"));
        assert!(fs::read_to_string(page).unwrap().contains("Example"), "{command}");
    }
}
