//! The values of header labels in free text, such as `From:` and `Date:`.

use crate::message::{Priority, Timestamp, strip_at_prefix};

/// Returns the field that the lowercase `key` sets, and its value.
pub(super) fn parse_header_field(key: &str, value: &str) -> Option<(&'static str, String)> {
    Some(match key {
        "from" | "sender" | "issued by" | "submitted by" | "sent by" => {
            ("sender", parse_name(value)?)
        }
        "to" | "recipient" => ("recipient", parse_name(value)?),
        "subject" if !value.is_empty() => ("subject", value.to_owned()),
        "priority" | "priority level" => {
            let word = value.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())?;
            ("priority", word.parse::<Priority>().ok()?.to_string())
        }
        "date" | "timestamp" | "time" | "sent" => ("timestamp", parse_time(value)?.0.to_string()),
        _ => return None,
    })
}

/// Parses a time, and returns the text after it. A space may precede the offset: `10:00 +02:00`.
///
/// Returns `None` if that text is a part of the time, as in `9:05`, `10:05 PM` or `10:05 GMT+2`.
pub(super) fn parse_time(value: &str) -> Option<(Timestamp, &str)> {
    let mut rest = value;
    let (time, _) = Timestamp::parse_prefix(&mut rest).ok()?;
    let (clock, rest) = (&value[..value.len() - rest.len()], rest.trim_start());
    let rest = rest.trim_prefix("UTC").trim_prefix("GMT");
    let word = rest.split_whitespace().next().unwrap_or_default();
    if word.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()) {
        let time = [clock, word].concat().parse().ok().filter(|_| word.starts_with(['+', '-']))?;
        return Some((time, rest.trim_start().trim_prefix(word)));
    }
    (!["am", "pm"].contains(&&*word.to_lowercase().replace('.', ""))).then_some((time, rest))
}

/// Parses a name, ignoring a trailing role or email address.
pub(super) fn parse_name(value: &str) -> Option<String> {
    let terminators = ["(", " - ", " – ", " <", ":", " [", "*", " //"];
    let end = terminators.iter().filter_map(|text| value.find(text)).min().unwrap_or(value.len());
    let trimmed = strip_at_prefix(value[..end].trim());
    (1..=64).contains(&trimmed.len()).then(|| trimmed.to_owned())
}
