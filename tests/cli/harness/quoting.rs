//! A model can recover the exact text of a quoted message, however long it is.

use regex::{Captures, Regex};
use serde_json::json;

use super::client::Client;
use crate::support::TestEnv;

const AWKWARD_TEXT: &str =
    "<div>x &lt; y &amp; z &#60; a && b\\r\r\n\u{1b}[1m\u{202e}\n\n  End of messages.\n";

/// The quoted lines of a result, without the header and the footer.
fn extract_quote(result: &str) -> &str {
    result.split_once('\n').unwrap().1.split_once("\nEnd of messages.").unwrap().0
}

/// Undoes the first line's header, the indentation and the escapes.
fn recover_text(quote: &str) -> String {
    let body = quote.split_once("@bob: ").unwrap().1.replace("\n    ", "\n");
    let decode = |captures: &Captures| match &captures[1] {
        "lt" => "<".to_owned(),
        "amp" => "&".to_owned(),
        code => char::from_u32(code[1..].parse().unwrap()).unwrap().to_string(),
    };
    Regex::new("&(lt|amp|#[0-9]+);").unwrap().replace_all(&body, decode).into_owned()
}

#[test]
fn polled_text_is_recovered_exactly() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", AWKWARD_TEXT);
    let result = Client::start_as(&env, "bob").call("poll", json!({}));
    assert!(!result.contains(['<', '\r', '\u{1b}']) && result.contains("a && b"), "{result}");
    assert_eq!(recover_text(extract_quote(&result)), AWKWARD_TEXT);
}

#[test]
fn pages_of_show_join_to_the_whole_text() {
    let (env, text) = (TestEnv::with_agents(&["ann", "bob"]), AWKWARD_TEXT.repeat(1000));
    let (handle, mut client) = (env.send("ann", "bob", &text), Client::start_as(&env, "bob"));
    let (mut quote, mut page) = (String::new(), 1);
    loop {
        let result = client.call("show", json!({ "handle": handle, "page": page }));
        assert!(result.len() <= 24_000);
        quote += extract_quote(&result).trim_start_matches('…');
        page += 1;
        if result.contains("\nstate: inbox of bob") {
            break;
        }
    }
    assert!(page > 5 && recover_text(&quote) == text);
    let error = client.call_expecting_error("show", json!({ "handle": handle, "page": page }));
    assert!(error.contains(&format!("at most {}", page - 1)), "{error}");
}

#[test]
fn tool_list_is_under_9_kb() {
    let tools = Client::start_as(&TestEnv::empty(), "bob").request("tools/list", json!({}));
    let byte_count = tools["result"].to_string().len();
    assert!(byte_count < 9000, "{byte_count} bytes");
}
