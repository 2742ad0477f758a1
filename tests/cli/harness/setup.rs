//! `setup`: the installed files, and running the installed commands.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::client::Client;
use super::events::{ALL, CLAUDE, GEMINI, run_with_event};
use crate::support::{BINARY, RunOutput, TestEnv};

/// Maps the relative path of each project file outside the root to its text.
pub fn read_project_files(env: &TestEnv) -> BTreeMap<String, String> {
    let entries = walkdir::WalkDir::new(env.directory()).into_iter();
    let entries = entries.filter_entry(|entry| entry.file_name() != ".agentpost").flatten();
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(env.directory()).ok()?.to_str()?.to_owned();
        Some((name, fs::read_to_string(entry.path()).ok()?))
    };
    entries.filter_map(read).collect()
}

pub fn read_json_file(env: &TestEnv, name: &str) -> Value {
    serde_json::from_str(&read_project_files(env)[name]).unwrap()
}

#[test]
fn setup_is_idempotent_and_remove_reverts_it() {
    for harness in ALL.map(|harness| harness.name) {
        let env = TestEnv::with_agents(&["bob"]);
        let setup = |options: &str| env.run_line(&format!("setup {harness} {options}")).assert_ok();
        setup("--as bob --dry-run").assert_stdout_has("SKILL.md would be created");
        assert!(read_project_files(&env).is_empty());

        let (run, installed) = (setup("--as bob"), read_project_files(&env));
        let settings = installed.iter().filter(|(name, _)| !name.ends_with("SKILL.md"));
        // The rest of the plugin is a copy of its source file.
        let format_file = |(name, text): (&String, &String)| {
            let line = text.split_inclusive('\n').find(|line| line.starts_with("const SETTINGS"));
            format!("--- {name}\n{}", line.unwrap_or(text))
        };
        let settings: String = settings.map(format_file).collect();
        insta::assert_snapshot!(harness, format!("{run}{settings}"));

        assert!(setup("--as bob").stdout.lines().all(|line| line.ends_with(" unchanged")));
        setup("--remove --dry-run").assert_stdout_has("would be removed");
        assert_eq!(read_project_files(&env), installed);
        setup("--remove");
        assert_eq!(
            fs::read_dir(env.directory()).unwrap().count(),
            1,
            "{:?}",
            read_project_files(&env)
        );
        assert!(setup("--remove --json").records().iter().all(|r| r["effect"] == "unchanged"));
    }
}

#[test]
fn agents_share_settings_with_separate_identities() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.run_line("setup claude --as ann").assert_ok();
    env.send("ann", "bob", "For bob");
    let settings = read_json_file(&env, ".claude/settings.json");
    let hook = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let server = &read_json_file(&env, ".mcp.json")["mcpServers"]["agentpost"];
    let arguments: Vec<String> = serde_json::from_value(server["args"].clone()).unwrap();
    let event = env.write("event.json", CLAUDE.build_event(&env, "SessionStart").to_string());

    for (variable, name, expected) in [("", "ann", "name is ann"), ("bob", "bob", "For bob")] {
        let mut command = env.command(&hook.split(' ').skip(1).collect::<Vec<_>>());
        command.env("AGENTPOST_AGENT", variable).stdin(File::open(&event).unwrap());
        RunOutput::wait_for(command.spawn().unwrap()).assert_ok().assert_stdout_has(expected);

        let mut command = env.command(&[]);
        let mut client = Client::start(command.args(&arguments).env("AGENTPOST_AGENT", variable));
        assert!(client.call("status", json!({})).starts_with(&format!("You are {name}.")));
    }
}

#[test]
fn setup_uses_absolute_binary_and_quoted_root_when_not_on_path() {
    let env = TestEnv::empty();
    let mut setup = env.command(&["setup", "claude", "--as", "bob", "--create"]);
    setup.args(["--root", "it's $mail"]).env("PATH", "/nowhere");
    RunOutput::wait_for(setup.spawn().unwrap()).assert_ok().assert_stderr_has("not on PATH");
    let command = &read_json_file(&env, ".mcp.json")["mcpServers"]["agentpost"]["command"];
    assert_eq!(command.as_str(), fs::canonicalize(BINARY).unwrap().to_str());

    let settings = read_json_file(&env, ".claude/settings.json");
    let hook = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let event = env.write("event.json", CLAUDE.build_event(&env, "SessionStart").to_string());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", hook]).env_clear().current_dir("/").stdin(File::open(event).unwrap());
    RunOutput::wait_for(shell.stdout(Stdio::piped()).spawn().unwrap())
        .assert_ok()
        .assert_stdout_has("take `--as bob --root ");
}

#[test]
fn setup_replaces_earlier_options() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let stop = || read_json_file(&env, ".claude/settings.json")["hooks"]["Stop"].clone();
    env.run_line("setup claude --as ann --wake").assert_ok();
    assert_eq!(stop()[0]["hooks"][1]["command"], "agentpost hook claude --default-as ann --wake");
    assert_eq!(stop()[0]["hooks"][1]["asyncRewake"], true);

    env.run_line("setup claude").assert_ok().assert_stderr_has("AGENTPOST_AGENT=NAME");
    let handler = json!({ "type": "command", "command": "agentpost hook claude", "timeout": 10 });
    assert_eq!(stop(), json!([{ "hooks": [handler] }]));
    assert!(!read_project_files(&env)[".mcp.json"].contains("ann"));
}

#[test]
fn setup_with_invalid_name_or_option_changes_nothing() {
    let env = TestEnv::with_agents(&["bob"]);
    env.run_line("setup claude --as bbo").assert_exit(3).assert_stderr_has("bob");
    env.run_line("setup gemini --wake").assert_exit(2);
    env.run_line("setup copilot --wake").assert_exit(2).assert_stderr_has("remove --wake");
    env.run_line("setup claude --as new --create --dry-run").assert_ok();
    assert!(read_project_files(&env).is_empty() && !env.path("new").exists());
}

#[test]
fn setup_keeps_skill_that_is_shared_or_edited() {
    let (env, skill) = (TestEnv::empty(), ".agents/skills/agentpost/SKILL.md");
    for line in ["setup codex", "setup gemini", "setup codex --remove"] {
        env.run_line(line).assert_ok();
    }
    let own = read_project_files(&env)[skill].replace("rewrites this file", "");
    env.write(skill, &own);
    for line in ["setup gemini", "setup gemini --remove"] {
        env.run_line(line).assert_ok().assert_stdout_has("SKILL.md unchanged");
    }
    assert_eq!(read_project_files(&env), BTreeMap::from([(skill.to_owned(), own)]));
}

#[test]
fn setup_remove_keeps_symlinked_skill_of_other_harness() {
    let env = TestEnv::empty();
    env.run_line("setup codex").assert_ok();
    fs::create_dir(env.directory().join(".claude")).unwrap();
    symlink("../.agents/skills", env.directory().join(".claude/skills")).unwrap();
    for line in ["setup claude", "setup claude --remove"] {
        env.run_line(line).assert_ok().assert_stdout_has("SKILL.md unchanged");
    }
    env.run_line("setup codex --remove").assert_ok().assert_stdout_has("SKILL.md removed");
}

#[test]
fn setup_rejects_conflicting_server_entry() {
    let env = TestEnv::with_agents(&["bob"]);
    let json = r#"{"mcpServers":{"agentpost":{"command":"mine"}}}"#;
    let toml = "[mcp_servers.agentpost]\ncommand = 'mine'\n";
    let array = r#"{"mcp":{"agentpost":{"type":"local","command":["mine","mcp"]}}}"#;
    for (harness, file, text) in [
        ("claude", ".mcp.json", json),
        ("codex", ".codex/config.toml", toml),
        ("opencode", ".opencode/opencode.json", array),
    ] {
        let path = env.write(file, text);
        env.run(&["setup", harness, "--as", "bob"])
            .assert_exit(1)
            .assert_stderr_has("another program");
        env.run(&["setup", harness, "--remove"]).assert_ok();
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}

#[test]
fn gemini_hook_exits_0_where_agentpost_is_not_installed() {
    let env = TestEnv::with_agents(&["bob"]);
    env.run_line("setup gemini --as bob").assert_ok();
    let settings = read_json_file(&env, ".gemini/settings.json");
    let hook = settings["hooks"]["BeforeAgent"][0]["hooks"][0]["command"].as_str().unwrap();
    let (mut shell, event) =
        (env.external_command("/bin/sh"), GEMINI.build_event(&env, "SessionStart"));
    run_with_event(shell.args(["-c", hook]), &event).assert_ok().assert_stdout_has("name is bob");
    run_with_event(shell.env("PATH", "/nowhere"), &event)
        .assert_ok()
        .assert_stderr_has("not found");
}

#[test]
fn claude_and_copilot_share_one_server_entry() {
    for [first, second] in [["claude", "copilot"], ["copilot", "claude"]] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.run(&["setup", first, "--as", "bob"]).assert_ok();
        let installed = read_project_files(&env);
        env.run(&["setup", second, "--as", "ann"])
            .assert_exit(2)
            .assert_stderr_has("--default-as bob")
            .assert_stderr_has(&format!("setup {first} --remove"));
        env.run(&["setup", second, "--as", "bob"]).assert_ok();
        env.run(&["setup", second, "--remove"]).assert_ok();
        assert_eq!(read_project_files(&env), installed);
    }
}

#[test]
fn copilot_setup_rejects_subdirectory_of_checkout() {
    let env = TestEnv::with_agents(&["bob"]);
    assert!(env.external_command("git").arg("init").output().unwrap().status.success());
    let mut command = env.command_from_line("setup copilot");
    command.current_dir(env.write("src/file", "").parent().unwrap());
    RunOutput::wait_for(command.spawn().unwrap()).assert_exit(2).assert_stderr_has("at the top");
    env.run_line("setup copilot").assert_ok();
}

#[test]
fn opencode_plugin_has_the_options_unless_the_user_owns_it() {
    let (env, name) = (TestEnv::with_agents(&["bob"]), ".opencode/plugins/agentpost.ts");
    env.run_line("setup opencode --as bob --queue jobs --create --wake").assert_ok();
    let plugin = read_project_files(&env)[name].clone();
    let expected =
        r#""options":["--default-as","bob","--queue","jobs"],"timeoutMs":10000,"wake":true"#;
    assert!(plugin.contains(expected), "{plugin}");
    env.run_line("setup codex --remove").assert_ok().assert_stdout_has("SKILL.md unchanged");

    env.write(name, plugin.replace("rewrites this file", ""));
    for line in ["setup opencode", "setup opencode --remove"] {
        env.run_line(line).assert_ok().assert_stdout_has("agentpost.ts unchanged");
    }
}
