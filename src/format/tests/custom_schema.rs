//! Custom content schemas.

use serde_json::{Value, json};

use super::{envelope, mailbox, problem_codes, with_fields};
use crate::format::{Code, Reader, Schemas};
use crate::message::MAX_DEPTH;

fn schemas(deploy: Value) -> Schemas {
    Schemas::new(vec![("deploy.schema".into(), deploy), ("count".into(), json!({ "minimum": 1 }))])
}

#[test]
fn schema_applies_to_both_formats_and_resolves_sibling_refs() {
    let schemas = schemas(json!({ "properties": { "hosts": { "$ref": "count.json" } } }));
    let read = |text: String| {
        Reader { schemas: Some(&schemas), ..Reader::default() }.read(text.as_str().into())
    };
    let valid =
        read(with_fields(envelope(), json!({ "type": "deploy", "content": { "hosts": 2 } })));
    assert_eq!(problem_codes(&valid), []);
    let invalid = read(with_fields(mailbox(), json!({ "type": "DEPLOY", "body": { "hosts": 0 } })));
    assert_eq!(problem_codes(&invalid), [Code::SchemaViolation]);
    assert_eq!(invalid.problems[0].pointer, "/body/hosts");
}

#[test]
fn external_ref_is_an_error() {
    let schemas = schemas(json!({ "$ref": "elsewhere/other.json" }));
    assert!(
        schemas.find_compile_error().unwrap().contains("only the files in the schema directory")
    );
}

/// The pointer and text of each problem of `content` under `schema`.
fn find_problems(schema: &Value, content: Value) -> Vec<(String, String)> {
    let schemas = schemas(schema.clone());
    let text = with_fields(envelope(), json!({ "type": "deploy", "content": content }));
    let reader = Reader { schemas: Some(&schemas), ..Reader::default() };
    let problems = reader.read(text.as_str().into()).problems;
    problems.into_iter().map(|problem| (problem.pointer, problem.message)).collect()
}

/// Levels below the message and its content.
const NESTING: usize = MAX_DEPTH - 2;

fn nest(leaf_op: Value) -> Value {
    (0..NESTING).fold(json!({ "op": leaf_op }), |arg, _| json!({ "op": "not", "arg": arg }))
}

#[test]
fn branching_recursive_schema_terminates_at_max_depth() {
    let node =
        |target: &str, op: Value| json!({ "properties": { "arg": { "$ref": target }, "op": op } });
    let [not, all] = ["not", "all"].map(|op| node("#", json!({ "const": op })));
    let any = node("#", json!({ "type": "string" }));
    let choose = |target| json!({ "anyOf": [node(target, json!({ "const": "all" })), node(target, json!({ "const": "not" }))] });
    let closed = json!({ "$ref": "#/$defs/any", "unevaluatedProperties": false });
    let leaf = format!("/content{}/op", "/arg".repeat(NESTING));
    for (schema, pointer) in [
        (json!({ "oneOf": [not, all] }), "/content"),
        (json!({ "anyOf": [all, not] }), "/content"),
        (json!({ "allOf": [any, any] }), &leaf),
        (json!({ "if": any, "then": any, "else": any }), &leaf),
        (json!({ "oneOf": [not, all], "unevaluatedProperties": false }), "/content"),
        (json!({ "anyOf": [any, not, all], "unevaluatedProperties": false }), "/content"),
        (json!({ "allOf": [closed, closed], "$defs": { "any": any } }), &leaf),
        (json!({ "if": any, "then": any, "else": any, "unevaluatedProperties": false }), &leaf),
        (json!({ "dependentSchemas": { "op": any, "arg": any } }), &leaf),
        (
            json!({ "$ref": "#/$defs/a", "$defs": { "a": choose("#/$defs/b"), "b": choose("#/$defs/a") } }),
            "/content",
        ),
    ] {
        assert_eq!(find_problems(&schema, nest("not".into())), [], "{schema}");
        let problems = find_problems(&schema, nest(7.into()));
        assert!(problems.iter().any(|problem| problem.0 == pointer), "{schema}: {problems:?}");
        assert!(!problems[0].1.contains("does not match its schema"), "{schema}");
    }
}

#[test]
fn recursive_schema_reports_each_problem_once() {
    let node = json!({ "properties": { "arg": { "$ref": "#" }, "op": { "type": "string" } } });
    let leaf = format!("/content{}/op", "/arg".repeat(NESTING));
    let expected = [(leaf, "7 is not of type \"string\"".to_owned())];
    assert_eq!(find_problems(&json!({ "allOf": [node, node] }), nest(7.into())), expected);
    assert_eq!(find_problems(&node, nest(7.into())), expected);
}

#[test]
fn long_invalid_array_reports_first_100_problems() {
    let schema = json!({ "properties": { "hosts": { "items": { "type": "string" } } } });
    let problems = find_problems(&schema, json!({ "hosts": vec![1; 20_000] }));
    let expected = (0..100).map(|index| format!("/content/hosts/{index}"));
    assert!(problems.into_iter().map(|problem| problem.0).eq(expected));
}
