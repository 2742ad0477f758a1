//! Round trips and properties of the formats.

mod arrow;
mod convert;
mod custom_schema;
mod fix;
mod front_matter;
mod json;
mod json_repair;
mod legacy;
mod lint;
mod report;
mod robustness;
mod schema;
mod source;
mod strategies;

use serde_json::{Value, json};

use super::{Code, Conversion, Defaults, Format, InputKind, ParseResult, Reader};
use crate::message::Message;

const FORMATS: [Format; 4] = [Format::Envelope, Format::Mailbox, Format::Arrow, Format::Report];

fn read(text: &str) -> ParseResult {
    Reader::default().read(text.into())
}

fn read_as(format: Format, text: &str) -> ParseResult {
    Reader { format: Some(format), ..Reader::default() }.read(text.into())
}

/// Reads `text` as an inbox file that is not named `*.json`.
fn read_inbox_file(text: &str) -> ParseResult {
    Reader { input_kind: InputKind::AnyMessage, ..Reader::default() }.read(text.into())
}

#[track_caller]
fn parse_message(text: &str) -> Message {
    read(text).message.unwrap()
}

fn problem_codes(result: &ParseResult) -> Vec<Code> {
    result.problems.iter().map(|problem| problem.code).collect()
}

#[track_caller]
fn convert_text(text: &str, into: Format) -> Conversion {
    let ParseResult { format, message, .. } = read(text);
    super::convert(text, format.unwrap(), &message.unwrap(), into, &Defaults::default()).unwrap()
}

fn envelope() -> Value {
    json!({
        "type": "text",
        "id": "0b1f6c1e-7d1c-4b52-9a60-3e8f5c2d1b00",
        "timestamp": "2026-05-04T09:30:00Z",
        "sender": "ann",
        "recipient": "bob",
        "content": { "text": "Lunch?" },
        "version": "1.0.0",
    })
}

fn mailbox() -> Value {
    json!({
        "message_id": "0b1f6c1e-7d1c-4b52-9a60-3e8f5c2d1b00",
        "sender_agent_id": "ann",
        "recipient_agent_id": "bob",
        "timestamp_utc": "2026-05-04T09:30:00Z",
        "subject": "Food",
        "type": "INFO",
        "body": "Lunch?",
    })
}

/// Serializes `message` with the fields in `changes` set.
fn with_fields(mut message: Value, changes: Value) -> String {
    message.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    message.to_string()
}
