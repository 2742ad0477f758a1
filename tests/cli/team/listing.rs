//! `list --oneline`, `--unanswered` and `--markdown`, and `--color`.

use serde_json::json;

use crate::harness::client::Client;
use crate::support::{TestEnv, envelope, merge_fields};

const MARKUP: &str = "<img src=x> [link](x)\n```\n# Title\r\n~~~\n````\n\u{1b}[2J\r\u{202e}end";

/// Creates a root whose one message has markup in its text and its topic.
fn create_root_with_markup() -> TestEnv {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let message = merge_fields(envelope(1, MARKUP), json!({ "topic": "` <b>\u{1b}" }));
    env.write_aged_root_file("bob/inbox/1.json", message.to_string());
    env
}

#[track_caller]
fn list_questions(env: &TestEnv, options: &str) -> Vec<String> {
    let records =
        env.run_line(&format!("list --unanswered --json {options}")).assert_ok().records();
    records.iter().map(|record| record["content"]["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn oneline_prints_one_escaped_line_for_each_message() {
    let env = create_root_with_markup();
    let id = env.send("ann", "bob", &"long\n".repeat(500));
    let text = env.run_line("list --oneline").assert_ok().stdout;
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines.len(), 2, "{text}");
    assert!(!text.contains(['\u{1b}', '\r', '\u{202e}']), "{text:?}");
    assert!(
        lines[1].starts_with(&id[..8]) && lines[1].contains("@ann → @bob: long long"),
        "{text}"
    );
    assert!(lines[1].len() < 200, "{text}");
}

#[test]
fn markdown_keeps_message_text_inside_code() {
    let text =
        create_root_with_markup().run_line("list --markdown --color always").assert_ok().stdout;
    let expected = r"### 2026-05-04T00:00:01Z `` 00000001-7d1c-4b52-9a60-3e8f5c2d1b00 @ann → @bob [` <b>\u{1b}] ``

`````text
<img src=x> [link](x)
```
# Title
~~~
````
\u{1b}[2J\r\u{202e}end
`````

";
    assert_eq!(text, expected);
}

#[test]
fn markdown_names_attachments() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write("shot.png", "abc");
    env.run_line("send --as ann --to bob --attach shot.png Look").assert_ok();
    env.run_line("list --markdown")
        .assert_stdout_has("Look\nattachment: shot.png (3 bytes)\n```\n");
}

#[test]
fn output_formats_are_exclusive() {
    let env = TestEnv::with_agents(&["ann"]);
    for options in ["--oneline --json", "--markdown --json", "--oneline --markdown"] {
        assert_eq!(env.run_line(&format!("list {options}")).assert_exit(2).stdout, "");
    }
}

#[test]
fn question_is_unanswered_until_its_recipient_replies() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.send("ann", "bob", "See https://example.com/?q=1");
    let id = env.run_line("send --as ann --to bob --ack 'Which port?'").assert_ok().stdout;
    env.send("cy", "ann", "どれ？");
    env.run_line("poll --as bob --archive").assert_ok();
    env.run_line(&format!("reply --as ann {} 'For the proxy'", id.trim())).assert_ok();
    assert_eq!(list_questions(&env, ""), ["Which port?", "どれ？"]);
    assert_eq!(list_questions(&env, "--as bob"), ["Which port?"]);
    env.run_line(&format!("reply --as bob {} 8080", id.trim())).assert_ok();
    assert!(list_questions(&env, "--as bob").is_empty());
    assert_eq!(list_questions(&env, "--as ann"), ["どれ？"]);

    let mut client = Client::start_as(&env, "ann");
    let text = client.call("list", json!({ "unanswered": true }));
    assert!(text.contains("どれ？") && !text.contains("Which port?"), "{text}");
    client.close();
}

#[test]
fn each_recipient_answers_its_own_copy() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    let ids = env.send("ann", "bob,cy", "Ready?");
    env.run(&["reply", "--as", "bob", ids.lines().next().unwrap(), "Yes"]).assert_ok();
    env.run_line("list --unanswered --oneline").assert_stdout_has("@cy: Ready?");
    assert_eq!(list_questions(&env, "--as ann"), ["Ready?"]);
    env.run(&["cancel", "--as", "ann", ids.lines().last().unwrap()]).assert_ok();
    assert!(list_questions(&env, "--as ann").is_empty());
}

#[test]
fn color_option_overrides_the_environment() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "hello");
    let has_color = |line: &str, variable: &str| {
        let output = env.command_from_line(line).env(variable, "1").output().unwrap();
        [output.stdout, output.stderr].concat().contains(&0x1b)
    };
    for line in ["list", "list --oneline", "status", "show missing"] {
        assert!(has_color(&format!("{line} --color always"), "NO_COLOR"), "{line}");
        assert!(!has_color(&format!("--color never {line}"), "CLICOLOR_FORCE"), "{line}");
        assert!(!has_color(&format!("{line} --color auto"), "UNRELATED"), "{line}");
    }
    assert!(!has_color("list --json --color always", "CLICOLOR_FORCE"));
}
