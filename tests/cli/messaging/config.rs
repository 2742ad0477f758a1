//! `config.toml`

use serde_json::json;

use super::{create_env, extract_column};
use crate::support::{TestEnv, create_fifo, envelope};

#[test]
fn send_to_group_excludes_sender() {
    let env = create_env();
    env.write_root_file("config.toml", "[groups]\ncrew = ['ann', 'Bob']\nsolo = ['ann']");
    let receipts = env.run_line("send --as ann --to CREW hi --json").assert_ok().records();
    assert_eq!(extract_column(&receipts, "/recipient"), ["bob"]);
    env.run_line("send --as ann --to solo hi")
        .assert_exit(3)
        .assert_stderr_has("nobody but the sender");
    env.run_line("init crew").assert_exit(2);
}

#[test]
fn send_format_precedence_is_flag_then_agent_then_input() {
    let env = create_env();
    env.write_root_file("config.toml", "[agents.bob]\nformat = 'mailbox'");
    env.write("m.json", envelope(1, "from a file").to_string());
    env.run_line("send --as ann --file m.json").assert_ok();
    env.run_line("send --as ann --to bob,cy plain").assert_ok();
    env.run_line("send --as ann --to bob --format envelope forced").assert_ok();
    assert_eq!(
        extract_column(&env.poll("bob"), "/delivery/format"),
        ["mailbox", "mailbox", "envelope"]
    );
    assert_eq!(env.poll_texts("bob"), ["from a file", "plain", "forced"]);
    assert_eq!(extract_column(&env.poll("cy"), "/delivery/format"), ["envelope"]);
}

#[test]
fn poll_and_route_skip_ignored_files() {
    let env = create_env();
    env.write_root_file("config.toml", "\u{feff}ignore = ['README*']\r\n");
    env.write_aged_root_file("bob/inbox/README.md", "About this directory");
    env.write_aged_root_file("ann/outbox/README.md", "About this directory");
    for line in ["poll --as bob", "route"] {
        let run = env.run_line(line).assert_ok();
        assert_eq!(run.stdout + &run.stderr, "");
    }
}

#[test]
fn send_enforces_custom_schemas() {
    let env = create_env();
    env.write_root_file("config.toml", "schemas = 'types'");
    env.write_root_file("types/review.json", r#"{"required": ["branch"]}"#);
    env.run_line("send --as ann --to bob --type review --set url=x")
        .assert_exit(1)
        .assert_stderr_has("branch");
    assert_eq!(
        env.run_line("send --as ann --to bob --type review --set branch=x").assert_ok().stderr,
        ""
    );
}

#[test]
fn send_set_uses_field_types_of_custom_schema() {
    let env = create_env();
    let limits = json!({"properties": {"days": {"type": "number"}, "tags": {"type": "array"}}});
    let schema = json!({"properties": {
        "score": {"type": "integer"}, "ok": {"type": ["boolean", "null"]}, "tag": {"type": "string"},
        "limits": limits, "open": true,
    }});
    env.write_root_file("config.toml", "schemas = 'types'");
    env.write_root_file("types/review.json", schema.to_string());
    let send = "send --as ann --to bob --type Review";
    let fields = "score=5 ok=true tag=7 limits.days=1.5 limits.tags=a limits.tags=b open=8";
    env.run_line(&format!("{send} --set {}", fields.replace(' ', " --set "))).assert_ok();
    let limits = json!({"days": 1.5, "tags": ["a", "b"]});
    let content = json!({"score": 5, "ok": true, "tag": "7", "limits": limits, "open": "8"});
    assert_eq!(env.poll("bob")[0]["content"], content);
    env.run_line(&format!("{send} --set score=high")).assert_exit(1).assert_stderr_has("integer");
}

#[test]
fn invalid_config_fails_commands_with_reason() {
    let env = create_env();
    for (config, reason) in [
        ("\nignor = []", "line 2: unknown field `ignor`"),
        ("ignore = ['[']", "line 1"),
        ("max_attempts = 0", "line 1"),
        ("schemas = 'nowhere'", "no such schema directory"),
        ("[agents.bob]\nformat = 'arrow'", "\"envelope\" or \"mailbox\""),
        ("[agents.bob]\n[agents.Bob]", "names ignore case"),
        ("[groups]\n'a b' = []", "not an agent name"),
        ("[groups]\nall = ['bob']", "always means everyone"),
        ("[groups]\nx = ['y']\ny = ['bob']", "lists the group y"),
        ("[groups]\nBob = ['cy']", "has the name of a mailbox"),
    ] {
        env.write_root_file("config.toml", config);
        env.run_line("send --as ann --to bob hi").assert_exit(2).assert_stderr_has(reason);
        env.run_line("poll --as cy --json").assert_exit(2).assert_stderr_has("invalid-config");
    }
}

#[test]
fn config_must_be_regular_file_or_symlink_to_one() {
    let env = create_env();
    let target = env.write("team.toml", "[groups]\ncrew = ['bob']");
    std::os::unix::fs::symlink(&target, env.path("config.toml")).unwrap();
    env.run_line("send --as ann --to crew hi").assert_ok();
    std::fs::remove_file(&target).unwrap();
    create_fifo(&target);
    env.run_line("poll --as bob").assert_exit(2).assert_stderr_has("config.toml: it is");
}

#[test]
fn ignore_patterns_do_not_match_sent_messages() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write_root_file("config.toml", r#"ignore = ["*.json"]"#);
    env.write_root_file("bob/inbox/state.json", envelope(1, "Ignored").to_string());
    env.send("ann", "bob", "Sent");
    env.run_line("poll --as bob --claim").assert_ok().assert_stdout_has("Sent");
    assert_eq!(env.run_line("list --state inbox,claimed --json").assert_ok().records().len(), 1);
}
