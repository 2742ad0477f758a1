//! Converts a YAML front matter to JSON.

use saphyr_parser::{Event, Parser, ScalarStyle};

use super::text_syntax::{lines, parse_key_value};
use crate::message::ToJson;

/// Returns the JSON text of `yaml`, or `None` if it is invalid or has an alias.
///
/// People type `subject: Re: issue #12` and `from: @ann`, which YAML forbids or truncates. Such a value
/// is a string.
pub(super) fn convert_yaml_to_json(yaml: &str) -> Option<String> {
    let lines = Vec::from_iter(lines(yaml));
    let is_continuation = |line: &str| line.is_empty() || line.starts_with([' ', '\t', '-']);
    let entries = lines.chunk_by(|_, next| is_continuation(next));
    convert_events(&entries.map(|entry| quote_typed_value(entry) + "\n").collect::<String>())
}

/// Returns the text of one top-level entry, with its value quoted if it was not meant as YAML.
fn quote_typed_value(entry: &[&str]) -> String {
    let text = entry.join("\n");
    let Some((key, value)) = parse_key_value(entry[0]) else { return text };
    let is_free_text =
        key.eq_ignore_ascii_case("subject") && !value.starts_with(['"', '\'', '|', '>']);
    if !is_free_text && convert_events(&text).is_some_and(|json| json.starts_with('{')) {
        return text;
    }
    let parts = [value].into_iter().chain(entry[1..].iter().map(|line| line.trim()));
    format!("{key}: {}", serde_json::Value::from(Vec::from_iter(parts).join(" ").trim()))
}

/// Numbers become strings, so that `id: 007` and `subject: 1.10` keep their digits.
fn convert_events(yaml: &str) -> Option<String> {
    // For each open collection: whether it is a mapping, and the number of its nodes so far.
    let (mut json, mut open) = (String::new(), Vec::<(bool, usize)>::new());
    for event in Parser::new_from_str(yaml) {
        let (event, _) = event.ok()?;
        if let Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) = event
            && let Some((is_mapping, node_count)) = open.last_mut()
        {
            let is_value = *is_mapping && *node_count % 2 == 1;
            json.extend((*node_count > 0).then_some(if is_value { ':' } else { ',' }));
            *node_count += 1;
        }
        match event {
            Event::Scalar(text, style, ..) => match (&*text, style) {
                ("" | "~" | "null", ScalarStyle::Plain) => json.push_str("null"),
                ("true" | "True", ScalarStyle::Plain) => true.write_json(&mut json),
                ("false" | "False", ScalarStyle::Plain) => false.write_json(&mut json),
                (text, _) => text.write_json(&mut json),
            },
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                let is_mapping = matches!(event, Event::MappingStart(..));
                json.push(if is_mapping { '{' } else { '[' });
                open.push((is_mapping, 0));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                json.push(if open.pop()?.0 { '}' } else { ']' })
            }
            Event::Alias(_) => return None,
            _ => {}
        }
    }
    Some(json)
}
