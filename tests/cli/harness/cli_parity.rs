//! The CLI and the MCP server build identical messages from the same input.

use agentpost::message::Object;
use serde_json::{Value, json};

use super::client::Client;
use crate::support::{RunOutput, TestEnv};

/// Archives the only message in bob's inbox and returns its text without id and timestamp.
fn take_stored_message(env: &TestEnv) -> String {
    let text = env.read_single_file("bob/inbox");
    env.run(&["archive", "--as", "bob", &env.list_names("bob/inbox")[0]]).assert_ok();
    let message = Object::parse(&text).unwrap();
    let without = |text: String, key| text.replace(&*message.get_str(key).unwrap(), "");
    ["id", "timestamp"].into_iter().fold(text, without)
}

/// Converts the arguments of the `send` tool to command-line arguments.
fn build_send_arguments(arguments: &Value) -> Vec<String> {
    let mut argv = vec!["send".to_owned(), "--as=ann".to_owned()];
    for (name, value) in arguments.as_object().unwrap() {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        argv.push(if name == "text" { value } else { format!("--{name}={value}") });
    }
    argv
}

fn send_with_cli(env: &TestEnv, arguments: &Value) -> RunOutput {
    env.run(&build_send_arguments(arguments).iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn cli_and_mcp_store_identical_bytes() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut ann = Client::start_as(&env, "ann");
    let numbers = r#"{"n":[123456789012345678901234567890,1.10]}"#;
    for (mut arguments, expected) in [
        (json!({ "text": "Hi\r\n", "subject": "S", "topic": "T" }), r#""text":"Hi\r\n""#),
        (json!({ "text": "Hi", "priority": "CRITICAL" }), r#""priority":"urgent""#),
        (json!({ "text": "[DONE] T-1 - Shipped" }), r#""type":"report""#),
        (json!({ "text": "[DONE] T-1 - Shipped", "type": "text" }), r#""type":"text""#),
        (json!({ "text": "[DONE] T-1 - Shipped", "content": { "pr": 7 } }), r#""tag":"DONE""#),
        (json!({ "text": "[ODD] T-1 - Hm\nNext: tea", "type": "Report" }), r#""Next":"tea""#),
        (json!({ "text": "No", "type": "ERROR", "content": { "error_code": "E" } }), "message"),
        (json!({ "content": { "text": "Hi" } }), r#""type":"text""#),
        (json!({ "type": "ack" }), r#""content":{}"#),
        (json!({ "type": "sums", "content": numbers }), numbers),
    ] {
        arguments["to"] = "bob".into();
        send_with_cli(&env, &arguments).assert_ok();
        let cli_message = take_stored_message(&env);
        assert!(cli_message.contains(expected), "{cli_message}");
        ann.call("send", arguments);
        assert_eq!(take_stored_message(&env), cli_message);
    }
}

#[test]
fn cli_and_mcp_reject_with_same_reason() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut ann = Client::start_as(&env, "ann");
    for mut arguments in [
        json!({}),
        json!({ "text": " " }),
        json!({ "text": "All done", "type": "report" }),
        json!({ "text": "Hi", "content": { "text": "Bye" } }),
        json!({ "content": { "step": 1 } }),
    ] {
        arguments["to"] = "bob".into();
        let error = ann.call_expecting_error("send", arguments.clone());
        let (_code, reason) = error.lines().next().unwrap().split_once("): ").unwrap();
        send_with_cli(&env, &arguments).assert_stderr_has(reason);
    }
    assert!(env.list_names("bob/inbox").is_empty());
}

/// JSON that a typical parser would reorder, round, normalize or reject.
const FORMAT_SENSITIVE_JSON: &str = concat!(
    r#"{"z":1.10,"a":[123456789012345678901234567890,0.12345678901234567,-0,1E5,1e999],"#,
    r#""content":{"y":2.50,"b":"caf\u00e9 \"1.10\" \\"}}"#
);

#[test]
fn mcp_preserves_number_text_and_key_order() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let (mut ann, mut bob) = (Client::start_as(&env, "ann"), Client::start_as(&env, "bob"));
    let question = env.send("bob", "ann", "How much?");
    for (tool, address) in
        [("send", r#""to":"bob""#), ("reply", &format!(r#""handle":"{question}""#))]
    {
        let content = FORMAT_SENSITIVE_JSON.replace(',', " ,\t");
        ann.call(tool, format!(r#"{{{address}, "content" : {content}, "type":"sums"}}"#));
        for reader in ["poll", "list"] {
            let listing = bob.call(reader, json!({}));
            assert!(
                listing.contains("z: 1.10\n    a: [123456789012345678901234567890,"),
                "{listing}"
            );
        }
        let message = take_stored_message(&env);
        assert!(message.contains(FORMAT_SENSITIVE_JSON), "{message}");
    }
}

#[test]
fn mcp_preserves_number_text_in_long_crlf_request() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut ann = Client::start_as(&env, "ann");
    let content = format!(r#"{{"n":[{}1.10]}}"#, "1.10,".repeat(50_000));
    let call = format!(
        r#"{{"arguments":{{"content":{content},"to":"bob","type":"sums"}},"name":"send"}}"#
    );
    ann.write(&format!(
        "\u{feff}{{\"params\":{call},\"method\":\"tools/call\",\"jsonrpc\":\"2.0\",\"id\":7}}\r"
    ));
    assert_eq!(ann.read_response(7)["result"]["isError"], false);
    assert!(take_stored_message(&env).contains(&content));
}

#[test]
fn mcp_rejects_oversized_content_and_keeps_session() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut ann = Client::start_as(&env, "ann");
    let sums = |n: String| format!(r#"{{"to":"bob","type":"sums","content":{{"n":{n}}}}}"#);
    let quotes = |count| sums(format!("\"{}\"", "\\\"".repeat(count)));
    assert!(
        ann.call_expecting_error("send", sums("[".repeat(200) + &"]".repeat(200)))
            .contains("64 levels")
    );
    // The line limit is 16 MiB. The first request exceeds it only if re-escaped; the second as is.
    assert!(ann.call_expecting_error("send", quotes(4 << 20)).contains("1048576 bytes"));
    let id = ann.send_call("send", quotes(8 << 20));
    assert_eq!(ann.read_response(id)["error"]["code"], -32600);
    assert_eq!(ann.call("list", json!({})), "No messages match.");
}
