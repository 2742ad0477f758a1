//! Warnings about JSON that its format allows, but that its author is unlikely to have meant.

use super::json_keys::{BODY, CoreMembers, TIME, TYPE};
use super::problem::{Code, Problem, ProblemCollector, quote};
use super::rules::Field;
use crate::message::json::{Member, Members};
use crate::message::{Kind, Timestamp};

/// Validates each field with the member that contains it, and warns of misspelled keys among the
/// other `members`, which are at the top level or under `parent_key`.
pub(super) fn check_fields<'m, 'a: 'm>(
    fields: impl Iterator<Item = (&'static Field, Option<&'m Member<'a>>)> + Clone,
    members: &Members,
    parent_key: Option<&str>,
    opening_brace: &str,
    problems: &mut ProblemCollector,
) {
    let mut present_count = 0;
    for (field, member) in fields.clone() {
        field.check_member(member, parent_key, opening_brace, problems);
        present_count += usize::from(member.is_some());
    }
    if present_count < members.len() {
        check_similar_keys(fields, members, parent_key, problems);
    }
}

/// Warns of each of `members` that is no field, and whose key resembles that of an absent one.
pub(super) fn check_similar_keys<'m, 'a: 'm>(
    fields: impl Iterator<Item = (&'static Field, Option<&'m Member<'a>>)>,
    members: &Members,
    parent_key: Option<&str>,
    problems: &mut ProblemCollector,
) {
    let (present, absent): (Vec<_>, Vec<_>) = fields.partition(|(_, member)| member.is_some());
    let is_unknown = |member: &&Member| {
        present.iter().flat_map(|(_, known)| known).all(|known| known.key != member.key)
    };
    for Member { key, quoted_key, .. } in members.iter().filter(is_unknown) {
        if let Some(name) = find_similar(key, absent.iter().map(|(field, _)| field.name)) {
            let message = format!("the key {} is unknown, and similar to `{name}`", quote(key));
            let problem = Problem::new(Code::SimilarKey, message, format!("write \"{name}\""));
            let problem = problem.into_warning().with_member_pointer(parent_key, key);
            problems.add(quoted_key.text(), problem);
        }
    }
}

/// Returns the one of `names` that `text` is most likely a typo of, ignoring case.
///
/// Two edits turn many short words into others, and `session` into `version`. So a short name allows
/// fewer, and two require the same first letter.
pub(super) fn find_similar<'n>(
    text: &str,
    names: impl Iterator<Item = &'n str>,
) -> Option<&'n str> {
    let count_edits = |name: &'n str| {
        let (text, lowercase_name) = (text.to_lowercase(), name.to_lowercase());
        let has_same_initial = text.chars().next() == lowercase_name.chars().next();
        let max_edits = (name.len().saturating_sub(1) / 2).min(1 + usize::from(has_same_initial));
        let edit_count = strsim::osa_distance(&text, &lowercase_name);
        (edit_count <= max_edits).then_some((edit_count, name))
    };
    let candidates = names.filter(|name| name.len().abs_diff(text.len()) <= 2);
    candidates.filter_map(count_edits).min().map(|(_, name)| name)
}

/// Warns of an expiry or a task's deadline that is earlier than the message.
pub(super) fn check_time_order(
    core: &CoreMembers,
    members: &Members,
    problems: &mut ProblemCollector,
) {
    let mut check = |member: Option<&Member>, parent_key, parse: fn(&str) -> Option<Timestamp>| {
        let (Member { key, value, .. }, timestamp) = member.zip(core[TIME])?;
        let (end, start) = (parse(&value.as_str()?)?, timestamp.value.as_str()?.parse().ok()?);
        (end < start).then(|| {
            let message = format!("`{key}` is {end}, before the message's time of {start}");
            let problem = Problem::new(Code::TimeOrder, message, "correct one of the two times");
            problems.add(value.text(), problem.into_warning().with_member_pointer(parent_key, key));
        })
    };
    check(members.find("expires_at"), None, |text| text.parse().ok());
    let kind = core[TYPE].and_then(|member| member.value.as_str()?.parse().ok());
    if let (Some(Kind::TaskAssignment), Some(body)) = (kind, core[BODY])
        && let Some(content) = body.value.members()
    {
        let parse_deadline = |text: &str| Timestamp::parse_range_end(text).ok();
        check(content.find("deadline"), Some(&body.key), parse_deadline);
    }
}
