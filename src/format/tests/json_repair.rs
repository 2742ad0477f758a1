//! Repair of common JSON syntax errors.

use serde_json::{Value, json};

use crate::format::json_repair::repair_json;

#[test]
fn repair_removes_wrappers_and_comments_outside_strings() {
    for text in [
        r#"{{ {"a": {"b": "{{x}} // y"}} }}"#,
        r#"{{ "a": {"b": "{{x}} // y"} }}"#,
        r#"{{"a": {{"b": "{{x}} // y"}}}}"#,
        "{\"a\": /* c */ {\"b\": \"{{x}} // y\",}, // d\r\n}",
        "```json\n{\"a\": {\"b\": \"{{x}} // y\"}}\n```\n",
    ] {
        let repaired: Value = serde_json::from_str(&repair_json(text).unwrap()).unwrap();
        assert_eq!(repaired, json!({ "a": { "b": "{{x}} // y" } }), "{text}");
    }
}

#[test]
fn truncated_json_is_not_repaired() {
    assert_eq!(repair_json(r#"{"a": "half"#), None);
}
