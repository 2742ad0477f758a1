//! Recognizes the format of a JSON object and its core fields, under standard keys or aliases.

use super::spec::{ENVELOPE, Format, MAILBOX, Spec};
use crate::message::JsonKind;
use crate::message::json::{Member, Members};

// Indexes into `Spec::core`.
pub(super) const TYPE: usize = 0;
pub(super) const ID: usize = 1;
pub(super) const TIME: usize = 2;
pub(super) const SENDER: usize = 3;
pub(super) const BODY: usize = 5;

/// The accepted keys of each core field, in order of precedence.
const KEY_ALIASES: [&[&str]; 6] = [
    &["type", "message_type", "event_type"],
    &["id", "message_id", "msg_id"],
    &[
        "timestamp",
        "timestamp_utc",
        "created_at",
        "ts",
        "time",
        "timestamp_dispatched",
        "timestamp_utc_iso",
    ],
    &["sender", "sender_agent_id", "from", "sender_id", "from_agent", "sender_agent"],
    &[
        "recipient",
        "recipient_agent_id",
        "to",
        "recipient_id",
        "to_agent",
        "target_agent",
        "target",
    ],
    &["content", "body", "payload", "message", "message_content", "text"],
];

/// State files use these keys too, so they count as a sender only if there is also a type.
const AMBIGUOUS_SENDER_KEYS: [&str; 3] = ["agent", "source", "source_id"];

/// The member that contains each core field.
pub(super) type CoreMembers<'m, 'a> = [Option<&'m Member<'a>>; 6];

/// Returns the fields of `format`, or else of the format that `members` resemble.
pub(super) fn select_spec(format: Option<Format>, members: &[Member]) -> &'static Spec {
    format.and_then(Format::spec).unwrap_or_else(|| detect_spec(members))
}

/// Scores the keys: a positive weight indicates the mailbox format, a negative one the envelope.
fn detect_spec(members: &[Member]) -> &'static Spec {
    let weight = |member: &Member| match &*member.key {
        "body" => 2,
        "message_id" | "timestamp_utc" | "sender_agent_id" | "recipient_agent_id" | "subject" => 1,
        "id" | "timestamp" | "sender" | "recipient" | "version" => -1,
        "content" => -2,
        _ => 0,
    };
    if members.iter().map(weight).sum::<i32>() > 0 { &MAILBOX } else { &ENVELOPE }
}

pub(super) fn find_core<'m, 'a>(spec: &Spec, members: &'m Members<'a>) -> CoreMembers<'m, 'a> {
    let find_alias = |names: &[&str]| {
        names.iter().find_map(|name| members.iter().find(|m| m.key.eq_ignore_ascii_case(name)))
    };
    let mut core: CoreMembers = std::array::from_fn(|index| {
        members.find(spec.core[index].name).or_else(|| find_alias(KEY_ALIASES[index]))
    });
    if core[SENDER].is_none() && core[TYPE].is_some() {
        core[SENDER] = find_alias(&AMBIGUOUS_SENDER_KEYS);
    }
    core
}

/// A message has a sender and another field, or a body and another field that is not a time.
pub(super) fn is_message(core: &CoreMembers, members: &Members) -> bool {
    let field_count =
        core.iter().flatten().count() + usize::from(members.find("subject").is_some());
    let time_count = usize::from(core[TIME].is_some());
    core[SENDER].is_some() && field_count > 1
        || core[BODY].is_some() && field_count > 1 + time_count
}

/// Whether `members` are an entry of a Claude Code team inbox, which has its own keys.
pub(super) fn is_team_message(members: &Members) -> bool {
    let has_key = |key| members.find(key).is_some();
    members.find("read").is_some_and(|member| member.value.kind() == JsonKind::Boolean)
        && has_key("from")
        && (has_key("text") || has_key("timestamp"))
}

/// Counts the members whose key is an alias of the core field at `index`, and has no other use.
pub(super) fn count_aliases(index: usize, members: &Members) -> usize {
    let is_alias = |member: &&Member| {
        KEY_ALIASES[index].iter().any(|alias| member.key.eq_ignore_ascii_case(alias))
    };
    members.iter().filter(is_alias).count()
}
