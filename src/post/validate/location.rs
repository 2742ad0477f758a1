//! Checks a message against the name and the directory of its file.

use std::path::Path;

use super::files::ValidatedMessage;
use crate::format::{Code, FieldPath, Problem};
use crate::message::{AgentName, Message, id};
use crate::store::config::Config;
use crate::store::{State, file_name};

/// The last word in the name of a directory that has an `inbox/`, but belongs to no agent.
const GENERIC_WORDS: [&str; 16] = [
    "data",
    "docs",
    "example",
    "examples",
    "fixture",
    "fixtures",
    "invalid",
    "mail",
    "messages",
    "sample",
    "samples",
    "templates",
    "test",
    "testdata",
    "tests",
    "valid",
];

/// Adds a warning to `validated` for each way in which it disagrees with `path`.
pub fn check_location(validated: &mut ValidatedMessage, path: &Path, config: &Config) {
    let Some(message) = &validated.parsed.message else { return };
    let findings = [check_file_name(message, path), check_inbox(message, path, config)];
    for (field, problem) in findings.into_iter().flatten() {
        validated.add_problem(field, problem.into_warning());
    }
}

fn check_file_name(message: &Message, path: &Path) -> Option<(FieldPath, Problem)> {
    let (named_time, named_id) = file_name::parse_time_and_id(path.file_name()?.to_str()?)?;
    let (id, time) = (message.id(), message.timestamp()?);
    // A writer may use the digits of a time with an offset.
    let has_written_time = || {
        let text = message.fields().get_str("timestamp").unwrap_or_default();
        text.bytes().filter(u8::is_ascii_digit).take(named_time.len()).eq(named_time.bytes())
    };
    let (key, description) = if !file_name::sanitize_id(&id).eq_ignore_ascii_case(named_id) {
        // With any other suffix, it is not a standard name.
        id::parse(named_id).filter(|_| !id.is_empty())?;
        ("id", "id")
    } else if !has_written_time() && time.format_compact() != named_time {
        ("timestamp", "time")
    } else {
        return None;
    };
    let hint = format!("rename the file to {}", file_name::for_message(time, &id));
    let message = format!("the file's name has another {description} than the message");
    Some(((key, None), Problem::new(Code::FileNameMismatch, message, hint)))
}

fn check_inbox(message: &Message, path: &Path, config: &Config) -> Option<(FieldPath, Problem)> {
    let inbox = path.parent().filter(|directory| directory.ends_with(State::Inbox.as_str()))?;
    let (owner, recipients) = (inbox.parent()?.file_name()?.to_str()?, message.recipient());
    let owner: AgentName = owner.parse().ok()?;
    let excludes_owner = |name: &str| {
        name.parse().is_ok_and(|name: AgentName| {
            name != owner && !name.is_broadcast() && !config.groups.contains_key(&name)
        })
    };
    let is_generic = |word: &str| GENERIC_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word));
    if !recipients.split(',').all(excludes_owner)
        || owner.as_str().rsplit(['-', '_']).take(1).any(is_generic)
    {
        return None;
    }
    let message = format!("the message is for {recipients}, but is in the inbox of {owner}");
    let problem =
        Problem::new(Code::WrongInbox, message, "move the file, or correct the recipient");
    Some((("recipient", None), problem))
}
