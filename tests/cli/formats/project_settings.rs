//! The committed `agentpost.toml`.

use serde_json::json;

use super::envelope_with_field;
use crate::support::{RunOutput, TestEnv, envelope, merge_fields};

fn run_in(env: &TestEnv, directory: &str, line: &str) -> RunOutput {
    let mut command = env.command_from_line(line);
    RunOutput::wait_for(command.current_dir(env.directory().join(directory)).spawn().unwrap())
}

#[test]
fn validate_gives_same_result_with_and_without_root() {
    let env = TestEnv::empty();
    env.write("agentpost.toml", "schemas = 'types'\nignore = ['state.json']\n[validate]\nstrict = true\nignore = ['topic-style']\nexclude = ['old']\n");
    env.write("types/deploy.json", r#"{"required": ["host"]}"#);
    env.write("m/deploy.json", envelope_with_field("type", "deploy"));
    env.write("m/key.json", envelope_with_field("priorty", "low"));
    env.write("m/topic.json", envelope_with_field("topic", "lower"));
    env.write("m/team/bob/inbox/state.json", "{}");
    env.write("m/old/a.json", "{");
    let without_root = run_in(&env, "m", "validate . --report short").assert_exit(1);
    let codes = without_root.stdout.lines().map(|line| line.split(' ').nth(1).unwrap());
    assert_eq!(Vec::from_iter(codes), ["schema-violation", "similar-key"]);
    env.run_line("init ann bob").assert_ok();
    assert_eq!(run_in(&env, "m", "validate . --report short").stdout, without_root.stdout);
    env.run_line("send --as ann --to bob --type deploy --set port=1").assert_exit(1);
}

#[test]
fn root_overrides_each_key() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.write(
        "agentpost.toml",
        "format = 'mailbox'\n[groups]\na = ['bob']\nb = ['bob']\n[validate]\nstrict = true\n",
    );
    env.write_root_file("config.toml", "[groups]\nB = ['cy']\n[validate]\nstrict = false\n");
    env.send("ann", "a", "One");
    env.send("ann", "b", "Two");
    assert_eq!(
        (env.poll_texts("bob"), env.poll_texts("cy")),
        (vec!["One".into()], vec!["Two".into()])
    );
    assert!(env.read_single_file("bob/inbox").contains("message_id"));
    env.write("a.json", envelope_with_field("priorty", "low"));
    env.run_line("validate a.json").assert_ok();
}

#[test]
fn exclude_applies_from_any_directory_but_not_to_expected_failures() {
    let env = TestEnv::empty();
    env.write("agentpost.toml", "[validate]\nexclude = ['/fixtures/invalid']\n");
    env.write("fixtures/a.json", envelope(1, "").to_string());
    env.write("fixtures/invalid/a.json", "{");
    run_in(&env, ".", "validate fixtures").assert_ok();
    run_in(&env, "fixtures", "validate .").assert_ok();
    run_in(&env, "fixtures", "validate invalid --expect-invalid=invalid-json").assert_ok();
    run_in(&env, "fixtures", "validate invalid/a.json --expect-invalid=invalid-id").assert_exit(1);
    run_in(&env, "fixtures", "validate a.json --exclude a.json --expect-invalid").assert_exit(3);
}

#[test]
fn conversation_default_applies_only_to_directories() {
    let env = TestEnv::empty();
    env.write("agentpost.toml", "[validate]\nconversation = true\n");
    env.write("m/a.json", merge_fields(envelope(1, ""), json!({ "in_reply_to": "x" })).to_string());
    env.run_line("validate m").assert_exit(1);
    env.run_line("validate m/a.json").assert_ok();
}

#[test]
fn file_above_the_repository_does_not_apply() {
    let env = TestEnv::empty();
    env.write("agentpost.toml", "invalid");
    env.write("project/.git/HEAD", "ref: refs/heads/main\n");
    env.write("project/a.json", envelope(1, "").to_string());
    run_in(&env, "project", "init ann").assert_ok();
    run_in(&env, "project", "validate a.json").assert_ok();
}

#[test]
fn invalid_settings_name_the_file_and_the_cause() {
    for (text, cause) in [
        (
            "[relay]\nurl = 'nats://127.0.0.1'\nremote = ['cy']",
            "[relay] is read only from the root's",
        ),
        ("ignore = ['topic-style']", "move it below [validate]"),
        ("strict = true", "unknown field `strict`"),
        ("[validate]\nignore = ['topic_style']", "line 2: unknown variant `topic_style`"),
        ("[groups]\nbob = ['ann']", "the group bob has the name of a mailbox"),
    ] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.write("agentpost.toml", text);
        let run = env.run_line("send --as ann --to bob Hello").assert_exit(2);
        run.assert_stderr_has("agentpost.toml: ").assert_stderr_has(cause);
    }
}
