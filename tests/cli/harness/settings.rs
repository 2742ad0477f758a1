//! `setup` with existing user settings.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::setup::{read_json_file, read_project_files};
use crate::support::TestEnv;

const JSON: &str = r#"{
    // Kept.
    "z": 1.10,
    "big": 123456789012345678901234567890,
    "a": "caf\u00e9",
    "hooks": {
        "AfterTool": [
            { "matcher": "edit", "hooks": [{ "type": "command", "command": "lint" }] },
            { "hooks": [{ "type": "command", "command": "agentpost hook gemini && beep" }] }
        ]
    },
    "mcpServers": {
        "other": { "command": "other" } /* Kept too. */
    }
}
"#;

const TOML: &str = r#"# Kept.
model   = 'small'  # Kept too.
ratio = 1.10

[mcp_servers.other]
command = "other"

[tui]
big = 1_000
"#;

#[test]
fn setup_and_remove_preserve_user_settings_byte_for_byte() {
    let cases = [("gemini", ".gemini/settings.json", JSON), ("codex", ".codex/config.toml", TOML)];
    for (harness, name, text) in cases {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for text in [text, &windows, &text.replace("    ", "\t")] {
            let env = TestEnv::empty();
            let path = env.write(name, text);
            fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();

            env.run(&["setup", harness]).assert_ok().assert_stdout_has(&format!("{name} updated"));
            let merged = &read_project_files(&env)[name];
            let mut rest = merged.chars();
            assert!(text.chars().all(|kept| rest.any(|c| c == kept)), "{merged}");
            assert!(text != windows || !merged.replace("\r\n", "").contains('\n'));
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);

            env.run(&["setup", harness])
                .assert_ok()
                .assert_stdout_has(&format!("{name} unchanged"));
            env.run(&["setup", harness, "--remove"]).assert_ok();
            assert_eq!(read_project_files(&env)[name], text);
        }
    }
}

#[test]
fn setup_preserves_user_edits_to_its_entries() {
    let env = TestEnv::empty();
    env.run_line("setup codex").assert_ok();
    let hooks = read_project_files(&env)[".codex/hooks.json"].replace("10", "25");
    env.write(".codex/hooks.json", &hooks);
    env.write(".codex/config.toml", "mcp_servers = { agentpost = { env_vars = ['TZ'], x = 1 } }");
    env.run_line("setup codex").assert_ok().assert_stdout_has("hooks.json unchanged");

    let config: toml::Table = read_project_files(&env)[".codex/config.toml"].parse().unwrap();
    let expected = "env_vars = ['TZ', 'AGENTPOST_AGENT', 'AGENTPOST_ROOT']\n\
                  x = 1\ncommand = 'agentpost'\nargs = ['mcp']";
    assert_eq!(config["mcp_servers"]["agentpost"].as_table(), Some(&expected.parse().unwrap()));
}

#[test]
fn setup_rejects_invalid_settings_and_writes_nothing() {
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&str, &str, &[u8], &str); 9] = [
        ("claude", ".mcp.json", b"{\n\"a\": }", "line 2"),
        ("claude", ".mcp.json", b"{\"a\": 1,}", "line 1"),
        ("claude", ".mcp.json", b"[]", "not a JSON object"),
        ("claude", ".mcp.json", &utf16, "not UTF-8"),
        ("claude", ".claude/settings.json", b"{\"hooks\":[]}", "`hooks` is not an object"),
        ("cursor", ".cursor/hooks.json", b"{\"hooks\":{\"stop\":1}}", "`stop` is not an array"),
        ("gemini", ".gemini/settings.json", b"{\"hooks\":{},\"hooks\":{}}", "twice"),
        ("codex", ".codex/config.toml", b"a = 1\nb = ", "line 2"),
        ("codex", ".codex/config.toml", b"mcp_servers = 1", "not a table"),
    ];
    for (harness, name, bytes, reason) in cases {
        let env = TestEnv::empty();
        let (path, before) = (env.write(name, bytes), read_project_files(&env));
        env.run(&["setup", harness, "--create"])
            .assert_exit(1)
            .assert_stderr_has(name)
            .assert_stderr_has(reason);
        assert_eq!((fs::read(path).unwrap(), read_project_files(&env)), (bytes.to_vec(), before));
        assert!(!env.path("").exists());
    }
}

#[test]
fn setup_fills_empty_file_and_rejects_read_only_file() {
    for text in ["", "\n", "{}", "// Nothing yet.\n"] {
        let env = TestEnv::empty();
        let path = env.write(".mcp.json", text);
        env.run_line("setup claude").assert_ok();
        env.run_line("setup claude").assert_ok().assert_stdout_has(".mcp.json unchanged");
        fs::set_permissions(path, Permissions::from_mode(0o444)).unwrap();
        env.run_line("setup claude --remove").assert_exit(1).assert_stderr_has("read-only");
    }
}

#[test]
fn setup_preserves_symlink() {
    let env = TestEnv::empty();
    let link = env.directory().join(".mcp.json");
    symlink(env.write("dotfiles/mcp.json", "{}\n"), &link).unwrap();
    env.run_line("setup claude").assert_ok();
    assert!(read_json_file(&env, "dotfiles/mcp.json")["mcpServers"]["agentpost"].is_object());
    env.run_line("setup claude --remove").assert_ok();
    assert!(link.is_symlink());
    assert_eq!(read_project_files(&env)["dotfiles/mcp.json"], "{}\n");
}

#[test]
fn setup_upgrades_or_removes_unguarded_hook_and_keeps_user_script() {
    let (name, script) = (".gemini/settings.json", "agentpost hook gemini; beep");
    let settings = json!({ "hooks": { "AfterTool": [
        { "hooks": [{ "command": script }, { "command": "agentpost hook gemini --default-as bob" }] },
    ]}});
    for (line, expected) in [
        ("setup gemini", vec![script, "agentpost hook gemini; exit 0"]),
        ("setup gemini --remove", vec![script]),
    ] {
        let env = TestEnv::empty();
        env.write(name, settings.to_string());
        env.run_line(line).assert_ok();
        let groups = read_json_file(&env, name)["hooks"]["AfterTool"].take();
        let groups = groups.as_array().unwrap().iter();
        let handlers = groups.flat_map(|group| group["hooks"].as_array().unwrap());
        assert_eq!(handlers.map(|handler| &handler["command"]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn user_permissions_and_features_survive_setup_and_removal() {
    let permissions = "{\n  \"permissions\": {\n    \"allow\": [\"Read\"]\n  }\n}\n";
    for (harness, name, text) in [
        ("claude", ".claude/settings.json", permissions),
        ("codex", ".codex/config.toml", "[features]\nother = true\n"),
        ("codex", ".codex/config.toml", "[features]\ndaemon_auto_start = false\n"),
    ] {
        let env = TestEnv::empty();
        env.write(name, text);
        env.run(&["setup", harness]).assert_ok();
        env.run(&["setup", harness, "--remove"]).assert_ok();
        assert_eq!(read_project_files(&env)[name], text);
    }
}

#[test]
fn copilot_setup_does_not_hide_servers_in_fallback_file() {
    let (env, name) = (TestEnv::empty(), ".github/mcp.json");
    env.write(name, JSON);
    env.run_line("setup copilot").assert_ok().assert_stdout_has(".github/mcp.json updated");
    env.run_line("setup claude --as bob --create").assert_exit(2).assert_stderr_has(name);
    assert!(!read_project_files(&env).contains_key(".mcp.json"));
    env.run_line("setup copilot --remove").assert_ok();
    assert_eq!(read_project_files(&env)[name], JSON);
}

#[test]
fn opencode_removal_deletes_file_with_only_a_schema() {
    let (env, name) = (TestEnv::empty(), ".opencode/opencode.json");
    env.run_line("setup opencode").assert_ok();
    env.write(name, read_project_files(&env)[name].replacen('{', r#"{"$schema":"x","#, 1));
    env.run_line("setup opencode --remove").assert_ok().assert_stdout_has("opencode.json removed");
}
