//! Parses a tool's arguments, with errors that name the argument and the expected value. Serde's
//! errors name only Rust types, and have no path inside a flattened struct.

use std::fmt::Display;
use std::str::FromStr;

use agentpost::internal::truncate_chars;
use anyhow::Result;
use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::app::error::CommandError;

/// The limit that every integer argument accepts.
const MAX_INTEGER: u64 = u32::MAX as u64;

pub fn parse_arguments<T: DeserializeOwned>(
    mut arguments: JsonObject,
    schema: &JsonObject,
) -> Result<T> {
    // Gemini CLI adds this to every tool's schema for its own scheduler, and passes it on.
    arguments.shift_remove("wait_for_previous");
    for (name, value) in &mut arguments {
        if let Some(property) = schema.get("properties").and_then(|all| all.get(name)) {
            coerce_value(value, property);
        }
    }
    // Some models send every argument, with empty values for the unused ones.
    arguments.retain(|_, value| !value.is_null() && *value != "");
    let arguments = Value::Object(arguments);
    T::deserialize(&arguments).map_err(|error| {
        let fallback = || CommandError::usage(error.to_string(), "see the tool's input schema");
        diagnose_arguments(&arguments, schema).unwrap_or_else(fallback).into()
    })
}

/// Converts `value` to the type of its schema `property`, if the conversion is unambiguous.
fn coerce_value(value: &mut Value, property: &Value) {
    let parse_json = |text: &str| serde_json::from_str::<Value>(text).ok();
    let coerced = match (property["type"].as_str(), &mut *value) {
        (_, Value::String(text)) if text.is_empty() => None,
        (Some("boolean"), Value::String(text)) => {
            parse_json(&text.to_lowercase()).filter(Value::is_boolean)
        }
        (Some("integer"), Value::String(text)) => parse_json(text).filter(Value::is_number),
        (Some("integer"), Value::Number(number)) if number.is_f64() => {
            // An integral float is formatted without a fraction.
            number.as_f64().and_then(|float| float.to_string().parse::<u64>().ok()).map(Value::from)
        }
        // Not floats, whose source text is lost: the handle 123456e1 is not 1234560.
        (Some("string"), Value::Number(number)) if number.is_u64() => {
            Some(number.to_string().into())
        }
        (Some("array"), Value::Array(items)) => {
            items.iter_mut().for_each(|item| coerce_value(item, &property["items"]));
            None
        }
        (Some("array"), item @ (Value::String(_) | Value::Number(_))) => {
            let list = item.as_str().and_then(parse_json).filter(Value::is_array);
            Some(list.unwrap_or_else(|| vec![item.take()].into()))
        }
        _ => None,
    };
    if let Some(coerced) = coerced {
        *value = coerced;
        coerce_value(value, property);
    }
}

/// Returns the first mismatch between `arguments` and the input `schema` of their tool.
fn diagnose_arguments(arguments: &Value, schema: &JsonObject) -> Option<CommandError> {
    let properties = schema.get("properties")?.as_object()?;
    for (name, value) in arguments.as_object()? {
        let Some(property) = properties.get(name) else {
            return Some(unknown_argument_error(name, properties));
        };
        if let Some(expected) = describe_expected_value(value, property) {
            return Some(invalid_value_error(name, value, &expected));
        }
    }
    let mut required = schema.get("required")?.as_array()?.iter().filter_map(Value::as_str);
    let missing = required.find(|name| arguments.get(name).is_none())?;
    let description = properties.get(missing)?["description"].as_str()?;
    let hint = format!("add `{missing}`: {description}");
    Some(CommandError::usage(format!("`{missing}` is missing"), hint))
}

fn unknown_argument_error(name: &str, properties: &JsonObject) -> CommandError {
    let names: Vec<&str> = properties.keys().map(String::as_str).collect();
    let hint = if names.is_empty() {
        "this tool takes no arguments".to_owned()
    } else {
        format!("this tool takes {}", names.join(", "))
    };
    CommandError::usage(format!("unknown argument `{}`", truncate_chars(name, 60)), hint)
}

/// Returns `None` if `value` matches its schema `property`.
fn describe_expected_value(value: &Value, property: &Value) -> Option<String> {
    let (is_valid, expected) = match property["type"].as_str()? {
        "string" => (value.is_string(), "a string".to_owned()),
        "boolean" => (value.is_boolean(), "true or false, without quotes".to_owned()),
        "array" => {
            let is_valid = value.as_array().is_some_and(|items| items.iter().all(Value::is_string));
            (is_valid, "an array of strings".to_owned())
        }
        "integer" => {
            let minimum = property["minimum"].as_u64().unwrap_or_default();
            match value.as_u64() {
                Some(number) if number > MAX_INTEGER => (false, format!("at most {MAX_INTEGER}")),
                number => (number >= Some(minimum), format!("an integer of at least {minimum}")),
            }
        }
        _ => return None,
    };
    (!is_valid).then_some(expected)
}

pub fn invalid_value_error(argument: &str, value: &Value, expected: &str) -> CommandError {
    let message = format!("`{argument}` is {}", truncate_chars(&value.to_string(), 60));
    CommandError::usage(message, format!("expected {expected}"))
}

pub fn parse_argument<T: FromStr<Err: Display>>(
    argument: &str,
    text: &str,
) -> Result<T, CommandError> {
    text.trim().parse().map_err(|error| CommandError::usage(format!("`{argument}`: {error}"), ""))
}

/// Parses comma-separated values. An absent argument is an empty list.
pub fn parse_list_argument<T: FromStr<Err: Display>>(
    argument: &str,
    text: Option<&str>,
) -> Result<Vec<T>, CommandError> {
    text.iter()
        .flat_map(|text| text.split(','))
        .map(|item| parse_argument(argument, item))
        .collect()
}
