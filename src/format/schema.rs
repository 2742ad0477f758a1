//! Generates JSON Schemas from the validator's field tables, so that both reject the same errors.

use serde_json::{Map, Value, json};
use strum::{VariantArray, VariantNames};

use super::custom_schema::Schemas;
use super::json_keys::BODY;
use super::rules::{Field, Rule};
use super::schema_bundle::flatten_bundle;
use super::spec::{Format, content_fields};
use crate::message::{Kind, MAX_ATTACHMENT_BYTES, MAX_ATTACHMENT_NAME_CHARS, Priority, Status};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// The schema of a whole message. `None` for a format that is not JSON.
pub fn message_schema(format: Format) -> Option<Value> {
    let mut schema =
        root_schema(&format!("{format} message"), object_schema(format.spec()?.fields()));
    if format == Format::Envelope {
        let by_type = Kind::VARIANTS.iter().map(|kind| {
            json!({
                "if": { "properties": { "type": { "const": kind.as_str() } }, "required": ["type"] },
                "then": { "properties": { "content": object_schema(content_fields(*kind).iter()) } },
            })
        });
        schema["allOf"] = by_type.collect();
    }
    Some(schema)
}

/// Adds the custom types of `schemas` to `schema`, which describes a message of `format`, and embeds
/// each document that they refer to.
pub fn add_custom_types(
    mut schema: Value,
    format: Format,
    schemas: &Schemas,
) -> Result<Value, String> {
    let body_key = format.spec().map_or_default(|spec| spec.core[BODY].name);
    let by_type = schemas.type_names().zip(schemas.type_uris()).map(|(name, uri)| {
        let pattern = format!("^{}$", ignore_case_pattern(name));
        json!({
            "if": {
                "properties": { "type": { "pattern": pattern }, body_key: { "type": "object" } },
                "required": ["type"],
            },
            "then": { "properties": { body_key: { "$ref": uri } } },
        })
    });
    let built_in = schema["allOf"].as_array().cloned().unwrap_or_default();
    let rules: Vec<Value> = built_in.into_iter().chain(by_type).collect();
    if !rules.is_empty() {
        schema["allOf"] = rules.into();
    }
    // Editors offer these as completions.
    let built_in_names = Kind::VARIANTS.iter().map(|kind| kind.as_str() as &str);
    schema["properties"]["type"]["examples"] = built_in_names.chain(schemas.type_names()).collect();
    schemas.bundle(&schema).map(flatten_bundle)
}

/// The schema of one type's `content`.
pub fn content_schema(kind: Kind) -> Value {
    root_schema(&format!("{kind} content"), object_schema(content_fields(kind).iter()))
}

fn root_schema(title: &str, schema: Value) -> Value {
    let mut root = json!({ "$schema": DIALECT, "title": format!("agentpost {title}") });
    for (key, value) in schema.as_object().into_iter().flatten() {
        root[key] = value.clone();
    }
    root
}

fn object_schema<'a>(fields: impl Iterator<Item = &'a Field>) -> Value {
    let (mut required, mut properties) = (Vec::new(), Map::new());
    for field in fields {
        let mut schema = value_schema(field.rule);
        if field.required {
            required.push(field.name);
        } else {
            schema["type"] = json!([schema["type"], "null"]);
        }
        properties.insert(field.name.to_owned(), schema);
    }
    json!({ "type": "object", "required": required, "properties": properties })
}

fn value_schema(rule: Rule) -> Value {
    let string_matching =
        |pattern: &str| json!({ "type": "string", "pattern": format!("^(?:{pattern})$") });
    match rule {
        Rule::Text | Rule::Topic | Rule::LenientPriority => json!({ "type": "string" }),
        Rule::NonEmptyText | Rule::Id | Rule::Version => {
            json!({ "type": "string", "minLength": 1 })
        }
        Rule::Uuid => string_matching("[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
        Rule::Time => string_matching(&time_pattern(true)),
        Rule::UtcTime => string_matching(&time_pattern(false)),
        Rule::Name | Rule::Sender => string_matching("@?[A-Za-z0-9][A-Za-z0-9_-]{0,63}"),
        Rule::Priority => string_matching(&priority_pattern()),
        Rule::Status => json!({ "type": "string", "enum": <Status as VariantNames>::VARIANTS }),
        Rule::Boolean => json!({ "type": "boolean" }),
        Rule::Number => json!({ "type": "number" }),
        Rule::Percent => json!({ "type": "number", "minimum": 0, "maximum": 100 }),
        Rule::TextList => json!({ "type": "array", "items": { "type": "string" } }),
        Rule::Attachments => {
            let name = json!({
                "type": "string",
                "pattern": r"^[^/\\\x00-\x1f\x7f]+$",
                "maxLength": MAX_ATTACHMENT_NAME_CHARS,
                "not": { "enum": [".", ".."] },
            });
            let size = json!({ "type": "integer", "minimum": 0, "maximum": MAX_ATTACHMENT_BYTES });
            let item = json!({
                "type": "object",
                "required": ["name", "size", "sha256"],
                "properties": { "name": name, "size": size, "sha256": string_matching("[0-9a-f]{64}") },
            });
            json!({ "type": "array", "items": item })
        }
        Rule::Object => json!({ "type": "object" }),
        Rule::TextOrObject => json!({ "type": ["string", "object"] }),
    }
}

/// Matches what `Timestamp` parses. The `date-time` format is stricter, and often not enforced.
fn time_pattern(allows_offset: bool) -> String {
    let any_year = "[0-9]{4}-?(?:(?:0[1-9]|1[0-2])-?(?:0[1-9]|1[0-9]|2[0-8])\
                    |(?:0[13-9]|1[0-2])-?(?:29|30)|(?:0[13578]|1[02])-?31)";
    let leap_day =
        "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)-?02-?29";
    let (minute, fraction) = ("(?:[01][0-9]|2[0-3]):?[0-5][0-9]", "(?:[.,][0-9]+)?");
    let utc = "(?:[Zz]|[+-]00(?::?00)?)?";
    let mut time = format!("(?:{minute}(?::?[0-5][0-9]{fraction})?|23:?59:?60{fraction}){utc}");
    if allows_offset {
        // A regex cannot apply the offset, so it allows second 60 in any minute.
        let offset = "(?:0[1-9]|1[0-9]|2[0-3])(?::?[0-5][0-9])?|00:?(?:0[1-9]|[1-5][0-9])";
        time += &format!("|{minute}(?::?(?:[0-5][0-9]|60){fraction})?[+-](?:{offset})");
    }
    format!("(?:{any_year}|{leap_day})(?:[Tt ](?:{time}))?")
}

/// Matches the priorities of both formats.
fn priority_pattern() -> String {
    let words = Priority::VARIANTS
        .iter()
        .flat_map(|p| [p.as_str().to_owned(), p.mailbox_name().to_lowercase()]);
    let mut patterns: Vec<String> = words.map(|word| ignore_case_pattern(&word)).collect();
    patterns.dedup();
    patterns.join("|")
}

/// Matches `word`. JSON Schema patterns have no case-insensitive flag.
fn ignore_case_pattern(word: &str) -> String {
    let to_pattern = |c: char| match c {
        'a'..='z' | 'A'..='Z' => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        _ if r"^$\.*+?()[]{}|".contains(c) => format!("\\{c}"),
        _ => c.into(),
    };
    word.chars().map(to_pattern).collect()
}
