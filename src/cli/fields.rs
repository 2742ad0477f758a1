//! Builds a message's content from `--content` and `--set`.

use agentpost::format::{Code, Problem};
use agentpost::message::{Json, JsonKind, MAX_DEPTH, Object};
use agentpost::post;
use anyhow::Result;
use serde_json::Value;

use crate::app::error::CommandError;

/// Parses `json`, then applies each of `assignments` with the type that `field_type` gives its key.
pub fn build_content(
    json: Option<&str>,
    assignments: &[String],
    field_type: impl Fn(&str) -> Option<JsonKind>,
) -> Result<Object> {
    let parsed = json.map(Object::parse).transpose();
    let mut content =
        parsed.map_err(|error| invalid_json_error("--content", &error))?.unwrap_or_default();
    for assignment in assignments {
        let (key, value) = split_assignment(assignment)?;
        let (key, json) = match key.strip_suffix(':') {
            Some(key) => (key, value.to_owned()),
            None => (key, coerce_to_json(value, field_type(key), get_nested(&content, key))),
        };
        let json = Json::parse(&json)
            .map_err(|error| invalid_json_error(&format!("--set {key}"), &error))?;
        set_nested(&mut content, key, json);
    }
    Ok(content)
}

fn split_assignment(assignment: &str) -> Result<(&str, &str), CommandError> {
    let is_key = |key: &str| !["", ":"].contains(&key) && key.split('.').count() <= MAX_DEPTH;
    assignment.split_once('=').filter(|(key, _)| is_key(key)).ok_or_else(|| {
        CommandError::usage(
            format!("--set {assignment:?} has no valid key"),
            "use KEY=VALUE or KEY:=JSON",
        )
    })
}

/// Encodes `value` as JSON of the `expected` type. A mismatch stays a string, which the validator
/// then reports. For an array, comma-separated items are appended to `previous`.
fn coerce_to_json(value: &str, expected: Option<JsonKind>, previous: Option<Json>) -> String {
    match (expected, Json::parse(value).ok().map(Json::kind)) {
        (Some(expected), Some(actual)) if expected == actual && actual != JsonKind::String => {
            value.to_owned()
        }
        (Some(JsonKind::Array), _) => {
            let mut items: Vec<Value> = previous
                .and_then(|list| serde_json::from_str(list.text()).ok())
                .unwrap_or_default();
            items.extend(value.split(',').map(|item| item.trim().into()));
            Value::from(items).to_string()
        }
        _ => Value::from(value).to_string(),
    }
}

fn get_nested<'a>(object: &'a Object, path: &str) -> Option<Json<'a>> {
    let mut keys = path.split('.');
    let outermost = object.get(keys.next()?)?;
    keys.try_fold(outermost, Json::get)
}

fn set_nested(object: &mut Object, path: &str, value: Json) {
    match path.split_once('.') {
        None => object.set(path, value),
        Some((key, rest)) => {
            let mut inner = object.get(key).and_then(Json::as_object).unwrap_or_default();
            set_nested(&mut inner, rest, value);
            object.set(key, inner);
        }
    }
}

fn invalid_json_error(flag: &str, error: &serde_json::Error) -> post::Error {
    let hint = "write JSON, inside single quotes for the shell";
    Problem::new(Code::InvalidJson, format!("{flag}: {error}"), hint).into()
}
