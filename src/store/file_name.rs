//! File names: `YYYYMMDDHHMMSS_<id>.json`, their prefixes and suffixes, and pack names.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use uuid::Uuid;

use crate::message::{AgentName, Timestamp, id, is_name_char};

/// The suffix of the sidecar file that says why a message in `failed/` failed.
pub(crate) const REASON_SUFFIX: &str = ".reason";
/// The suffix, in `sent/`, of an outbox file that was rewritten for delivery.
pub(crate) const ORIGINAL_SUFFIX: &str = ".orig";
/// The suffix, in `.work/`, of the reply that a `done` claim has yet to send.
pub(crate) const RESULT_SUFFIX: &str = ".result";
pub(crate) const PACK_SUFFIX: &str = ".tar.zst";
const PACK_TIME_DIGITS: usize = 20;
/// Leaves space, within 255 bytes, for a claim prefix and a collision suffix.
const MAX_STEM_BYTES: usize = 120;
/// Includes the dot. A longer extension counts as part of the stem.
const MAX_EXTENSION_BYTES: usize = 10;
const COLLISION_MARKER: &str = "~";
/// Marks a file that is being routed or packed. It contains a word, so that a user's
/// `report+20270102.json` does not match.
const STAGING_MARKER: &str = "+staged-";
/// Leaves space only for the staging suffix, so that a pack keeps almost every name complete.
const MAX_UNSTAGED_BYTES: usize = 255 - STAGING_MARKER.len() - 8;

/// Starts the name of a finished file with its worker: `by+<worker>+<name>`.
const WORKER_PREFIX: &str = "by+";
/// Starts the name of a deferred file with its due time: `until+<Unix ms>+<name>`.
const DUE_PREFIX: &str = "until+";

/// A random 32-bit value that identifies a claim or makes a file name unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClaimToken(pub(crate) u32);

impl ClaimToken {
    pub(crate) fn random() -> Self {
        Self(Uuid::new_v4().as_fields().0)
    }
}

impl fmt::Display for ClaimToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for ClaimToken {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        if text.len() != 8 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(());
        }
        u32::from_str_radix(text, 16).map(Self).map_err(drop)
    }
}

pub(crate) fn for_message(time: Timestamp, id: &str) -> String {
    format!("{}_{}.json", time.format_compact(), sanitize_id(id))
}

/// A process has one `token` for all its claims, so the name includes the message's `fingerprint`.
pub(crate) fn for_result(token: ClaimToken, fingerprint: u64) -> String {
    format!("{token}.{fingerprint:016x}{RESULT_SUFFIX}")
}

/// Returns `id` if it is safe in a file name, and otherwise an id derived from it.
pub(crate) fn sanitize_id(id: &str) -> Cow<'_, str> {
    if (1..=64).contains(&id.len()) && id.chars().all(is_name_char) {
        id.into()
    } else {
        id::derive(&[id]).to_string().into()
    }
}

/// The id in a message file's name, without any staging or collision suffix.
pub(crate) fn parse_id(name: &str) -> Option<&str> {
    let id = parse_suffixed_id(name)?;
    let id = strip_marker(id, STAGING_MARKER).unwrap_or(id);
    Some(strip_marker(id, COLLISION_MARKER).unwrap_or(id))
}

/// The 14 digits of the time in a message file's name, and its id.
pub(crate) fn parse_time_and_id(name: &str) -> Option<(&str, &str)> {
    let id = parse_id(name)?;
    Some((strip_prefix(name).split_once('_')?.0, id))
}

fn parse_suffixed_id(name: &str) -> Option<&str> {
    let (digits, rest) = strip_prefix(name).strip_suffix(".json")?.split_at_checked(14)?;
    rest.strip_prefix('_').filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The UUID of a name that is exactly `YYYYMMDDHHMMSS_<uuid>.json`.
pub(crate) fn parse_uuid(name: &str) -> Option<Uuid> {
    id::parse(parse_suffixed_id(name)?)
}

/// Whether `name` is the standard name of a message whose id agentpost generated.
pub(crate) fn is_generated(name: &str) -> bool {
    parse_uuid(name).is_some_and(id::is_generated)
}

/// Whether no other message can ever have this name.
pub(crate) fn is_unique(name: &str) -> bool {
    is_generated(name) || strip_marker(split_extension(name).0, STAGING_MARKER).is_some()
}

pub(crate) fn add_worker_prefix(name: &str, worker: &AgentName) -> String {
    format!("{WORKER_PREFIX}{worker}+{}", truncate(name))
}

pub(crate) fn parse_worker(name: &str) -> Option<AgentName> {
    split_prefix(name, WORKER_PREFIX)?.0.parse().ok()
}

/// Rounds `due` up, so that the file is never due before its message is.
pub(crate) fn add_due_prefix(name: &str, due: Timestamp) -> String {
    let millis = due.to_millis() + i64::from(Timestamp::from_millis(due.to_millis()) < due);
    format!("{DUE_PREFIX}{millis}+{}", truncate(name))
}

pub(crate) fn parse_due_time(name: &str) -> Option<Timestamp> {
    split_prefix(name, DUE_PREFIX)?.0.parse().ok().map(Timestamp::from_millis)
}

/// Returns `name` without its worker or its due time.
pub(super) fn strip_prefix(name: &str) -> &str {
    let parts = split_prefix(name, WORKER_PREFIX).or_else(|| split_prefix(name, DUE_PREFIX));
    parts.map_or(name, |(_, rest)| rest)
}

fn split_prefix<'a>(name: &'a str, prefix: &str) -> Option<(&'a str, &'a str)> {
    let parts = name.strip_prefix(prefix)?.split_once('+');
    parts.filter(|(_, rest)| !rest.is_empty() && !rest.starts_with('.'))
}

pub(super) fn add_reason_suffix(name: &str) -> String {
    format!("{name}{REASON_SUFFIX}")
}

/// A time as the name of a pack has it: `YYYYMMDDHHMMSS`, then six digits of microseconds.
pub(super) fn format_pack_time(time: Timestamp) -> String {
    format!("{}{:06}", time.format_compact(), time.to_unix().1 / 1000)
}

/// The time in `<state>-<time>-<token>.tar.zst`. `None` for a pack that another program named.
pub(super) fn parse_pack_time(name: &str) -> Option<&str> {
    name.split('-').nth(1).filter(|time| time.len() == PACK_TIME_DIGITS)
}

pub(crate) fn add_collision_suffix(name: &str, token: ClaimToken) -> String {
    // The new name must not look like that of a reason file.
    let (stem, extension) =
        if name.ends_with(REASON_SUFFIX) { (name, "") } else { split_extension(name) };
    format!(
        "{}{COLLISION_MARKER}{token}{extension}",
        truncate_stem(strip_marker(stem, COLLISION_MARKER).unwrap_or(stem))
    )
}

pub(crate) fn add_staging_suffix(name: &str, token: ClaimToken) -> String {
    let (stem, extension) = split_extension(name);
    let stem = &stem[..stem.floor_char_boundary(MAX_UNSTAGED_BYTES - extension.len())];
    format!("{stem}{STAGING_MARKER}{token}{extension}")
}

pub(crate) fn strip_staging_suffix(name: &str) -> Cow<'_, str> {
    let (stem, extension) = split_extension(name);
    strip_marker(stem, STAGING_MARKER)
        .map_or(name.into(), |stem| format!("{stem}{extension}").into())
}

/// Truncates the stem of `name`, so that a prefix or a suffix can be added.
pub(crate) fn truncate(name: &str) -> String {
    let (stem, extension) = split_extension(name);
    [truncate_stem(stem), extension].concat()
}

/// Dotfiles and the temporary and lock files of other programs.
pub(crate) fn is_temporary_or_hidden(name: &str) -> bool {
    name.starts_with('.') || name.ends_with(".tmp") || name.ends_with(".lock")
}

fn truncate_stem(stem: &str) -> &str {
    &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)]
}

fn split_extension(name: &str) -> (&str, &str) {
    let dot = name.rfind('.').filter(|dot| name.len() - dot <= MAX_EXTENSION_BYTES);
    name.split_at(dot.unwrap_or(name.len()))
}

/// Returns `stem` without its trailing `marker` and token, or `None` if it has none.
fn strip_marker<'a>(stem: &'a str, marker: &str) -> Option<&'a str> {
    let (prefix, token) = stem.split_at_checked(stem.len().checked_sub(8)?)?;
    prefix
        .strip_suffix(marker)
        .filter(|stem| !stem.is_empty() && token.parse::<ClaimToken>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stage_name(name: &str) -> String {
        add_staging_suffix(name, ClaimToken::random())
    }

    #[test]
    fn unsafe_id_cannot_escape_directory() {
        for id in ["../x", "a/b", "a\\b", "", "{{uuid()}}"] {
            assert!(parse_uuid(&for_message(Timestamp::default(), id)).is_some(), "{id}");
        }
    }

    #[test]
    fn user_file_name_is_not_parsed_as_staged() {
        for name in ["report+20270102.json", "+staged-0badc0de.json"] {
            assert!(!is_unique(name) && is_unique(&stage_name(name)));
            assert_eq!(
                [strip_staging_suffix(name), strip_staging_suffix(&stage_name(name))],
                [name; 2]
            );
        }
    }

    #[test]
    fn longest_name_can_be_staged() {
        assert_eq!(stage_name(&format!("{}.json", "x".repeat(250))).len(), 255);
    }

    #[test]
    fn suffixes_preserve_id_and_extension() {
        let collided = add_collision_suffix("20270102100500_m-1.json", ClaimToken(7));
        assert_eq!(collided, "20270102100500_m-1~00000007.json");
        assert_eq!(parse_id(&stage_name(&collided)), Some("m-1"));
        assert_eq!(strip_staging_suffix(&stage_name(&collided)), collided);
    }
}
