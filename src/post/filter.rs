//! The conditions that select messages in a poll or a listing.

use std::borrow::Cow;

use super::handle::{MIN_PREFIX_LENGTH, matches_id};
use super::question::AnsweredIds;
use super::search::{Prefilter, Search};
use super::stored_message::StoredMessage;
use super::task_event::is_ack;
use crate::message::{AgentName, Priority, Timestamp};
use crate::store::{self, Root};

/// Conditions that a message must all meet. Within one list, any entry is enough.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Senders.
    pub from: Vec<AgentName>,
    /// Recipients.
    pub to: Vec<AgentName>,
    /// Message types, compared case-insensitively.
    pub kinds: Vec<String>,
    /// The topic, compared case-insensitively.
    pub topic: Option<String>,
    /// The lowest priority.
    pub min_priority: Option<Priority>,
    /// The earliest time, inclusive.
    pub since: Option<Timestamp>,
    /// The latest time, inclusive.
    pub until: Option<Timestamp>,
    /// The task id.
    pub task: Option<String>,
    /// Ids, or id prefixes, that `in_reply_to` must match.
    pub reply_to: Vec<String>,
    /// Text that the message must contain.
    pub search: Option<Search>,
    /// Excludes an `ack`, and an `[ACK]` report that only confirms receipt.
    pub skip_acks: bool,
    /// Only questions that are not among these; see [`Post::find_answered`](super::Post::find_answered).
    pub unanswered: Option<AnsweredIds>,
}

impl Filter {
    /// Whether `stored` meets every condition.
    pub fn matches(&self, stored: &StoredMessage) -> bool {
        fn any<T>(expected: &[T], matches: impl Fn(&T) -> bool) -> bool {
            expected.is_empty() || expected.iter().any(matches)
        }
        let StoredMessage { message, location, time, .. } = stored;
        let is_recipient = |name: &AgentName| {
            name.matches(&message.recipient())
                || !location.state.is_outgoing() && name == location.agent()
        };
        let equals = |expected: &str, actual: Option<Cow<str>>| {
            actual.is_some_and(|actual| actual.eq_ignore_ascii_case(expected))
        };
        any(&self.from, |name| name.matches(&message.sender()))
            && any(&self.to, is_recipient)
            && any(&self.kinds, |kind| kind.eq_ignore_ascii_case(&message.kind()))
            && any(&self.reply_to, |id| {
                message.in_reply_to().is_some_and(|actual| matches_id(id, &actual))
            })
            && self.topic.as_ref().is_none_or(|topic| equals(topic, message.topic()))
            && self.task.as_ref().is_none_or(|task| equals(task, message.task_id()))
            && self.min_priority.is_none_or(|min| message.priority() >= min)
            && self.since.is_none_or(|since| *time >= since)
            && self.until.is_none_or(|until| *time <= until)
            && self.search.as_ref().is_none_or(|search| search.matches(message))
            && !(self.skip_acks && is_ack(message))
            && self.unanswered.as_ref().is_none_or(|answered| answered.is_open_question(stored))
    }

    /// This filter as a wait uses it: an ack does not end a wait for a reply, unless `kinds` is set.
    #[must_use]
    pub fn for_wait(self) -> Self {
        Self { skip_acks: !self.reply_to.is_empty() && self.kinds.is_empty(), ..self }
    }

    /// Whether every message matches.
    pub fn is_empty(&self) -> bool {
        let lists = [self.from.len(), self.to.len(), self.kinds.len(), self.reply_to.len()];
        let texts = [&self.topic, &self.task];
        lists == [0; 4]
            && texts == [&None; 2]
            && [self.since, self.until] == [None; 2]
            && self.min_priority.is_none()
            && self.search.is_none()
            && !self.skip_acks
            && self.unanswered.is_none()
    }

    /// Likely typos, for a caller that got no match. None is an error, since a sender needs no
    /// mailbox and an id can be any text.
    pub fn suggest_fixes(&self, root: &Root) -> Vec<String> {
        let check_name = |name: &AgentName| match root.resolve_recipient(name).err()? {
            store::Error::UnknownAgent { suggestions, .. } if !suggestions.is_empty() => {
                let similar: Vec<_> = suggestions.iter().map(AgentName::as_str).collect();
                Some(format!("{name} has no mailbox; did you mean {}?", similar.join(" or ")))
            }
            store::Error::ReservedName(_) => {
                Some(format!("{name} expands to several agents; a filter takes their own names"))
            }
            _ => None,
        };
        let short_ids = self.reply_to.iter().filter(|id| id.len() < MIN_PREFIX_LENGTH).map(|id| {
            format!("`{id}` is taken as a whole id; a prefix needs {MIN_PREFIX_LENGTH} characters")
        });
        self.from.iter().chain(&self.to).filter_map(check_name).chain(short_ids).collect()
    }

    pub(crate) fn build_prefilter(&self) -> Prefilter {
        let parent_id = self.reply_to.first().filter(|_| self.reply_to.len() == 1);
        let texts = self.topic.iter().chain(&self.task).chain(parent_id);
        Prefilter::new(self.search.iter().cloned().chain(texts.flat_map(|text| Search::new(text))))
    }
}
