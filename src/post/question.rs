//! Recognizes the questions that have no answer yet.

use std::sync::Arc;

use foldhash::HashSet;

use super::stored_message::StoredMessage;
use super::task_event::{IdHash, is_ack};
use crate::message::{Kind, Message};
use crate::store::State;

const QUESTION_TAGS: [&str; 3] = ["REQUEST", "CLARIFY", "BLOCKED"];
/// In Latin, Chinese or Japanese, and Arabic script.
const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];

/// The ids of the messages that have an answer.
#[derive(Clone, Debug, Default)]
pub struct AnsweredIds(Arc<HashSet<IdHash>>);

impl AnsweredIds {
    /// The id that `reply` answers or cancels. Its author may only be adding to their own message, so
    /// the hash includes the author of the original, who gets the reply.
    pub(crate) fn hash_answer(reply: &Message) -> Option<IdHash> {
        // The author's copy of a cancelled question stays in `sent/`, so its state does not tell.
        if let Some(cancelled_id) = reply.cancels() {
            return Some(hash_question(&cancelled_id, &reply.sender()));
        }
        let parent_id = reply.in_reply_to().filter(|_| !is_ack(reply))?;
        Some(hash_question(&parent_id, &reply.recipient()))
    }

    pub(crate) fn new(hashes: impl IntoIterator<Item = IdHash>) -> Self {
        Self(Arc::new(hashes.into_iter().collect()))
    }

    pub(crate) fn is_open_question(
        &self,
        StoredMessage { message, location, .. }: &StoredMessage,
    ) -> bool {
        location.state != State::Cancelled
            && is_question(message)
            && !self.0.contains(&hash_question(&message.id(), &message.sender()))
    }
}

fn hash_question(id: &str, author: &str) -> IdHash {
    IdHash::of(&format!("{id} {}", author.trim_start_matches('@')))
}

fn is_question(message: &Message) -> bool {
    let has_tag = |tag: &str| QUESTION_TAGS.iter().any(|it| it.eq_ignore_ascii_case(tag));
    // A mark inside a word, as in a URL, ends no sentence.
    let has_mark = |text: &str| {
        text.split_whitespace()
            .any(|word| word.trim_end_matches(['"', ')', '*', '!']).ends_with(QUESTION_MARKS))
            || text.contains(&QUESTION_MARKS[1..])
    };
    !message.is_automatic()
        && match message.known_kind() {
            Some(Kind::Report) => message.content().get_str("tag").is_some_and(|it| has_tag(&it)),
            Some(Kind::TaskAssignment) => false,
            _ => message.text().iter().chain(&message.subject()).any(|text| has_mark(text)),
        }
}
