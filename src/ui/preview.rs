//! Loads the text of the selected message or its thread on demand.

use std::sync::Arc;

use agentpost::internal::Thread;
use agentpost::post::Post;

use super::indexer::Row;
use crate::output::detail::render_details;
use crate::output::message::{MAX_OUTPUT_BYTES, RenderOptions};
use crate::output::pluralize;

/// Bounds the load time, because a topic can have any number of messages.
const MAX_THREAD_MESSAGES: usize = 200;

/// Identifies a preview. It changes whenever the text may have changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PreviewKey {
    Message { key: u64 },
    Thread { key: u64, snapshot: usize },
}

pub struct PreviewRequest {
    pub key: PreviewKey,
    pub selected: Row,
    /// Every message of the root, newest first.
    pub rows: Arc<[Row]>,
}

pub struct Preview {
    pub key: PreviewKey,
    pub title: String,
    /// Escaped for a terminal.
    pub text: String,
}

impl PreviewRequest {
    pub fn load_preview(&self, post: &Post) -> Preview {
        match self.key {
            PreviewKey::Message { .. } => self.load_message(post),
            PreviewKey::Thread { .. } => self.load_thread(post),
        }
    }

    fn load_message(&self, post: &Post) -> Preview {
        let location = &self.selected.item.location;
        let text = match post.load_messages([location]).pop() {
            Some(message) => {
                render_details(&message, location.read_failure().as_ref(), &[], post.now(), false)
            }
            None => "The message has just been moved.".to_owned(),
        };
        Preview { key: self.key, title: "Message".to_owned(), text }
    }

    fn load_thread(&self, post: &Post) -> Preview {
        let rows = self.find_thread_rows();
        let locations = rows.iter().take(MAX_THREAD_MESSAGES).rev().map(|row| &row.item.location);
        let options = RenderOptions { json: false, color: false, max_bytes: MAX_OUTPUT_BYTES };
        let mut text = String::new();
        for message in post.load_messages(locations) {
            let state = message.location.state_name();
            text += &options.render(&message, Some(state));
        }
        let count = pluralize(rows.len(), "message");
        let title = match rows.len() > MAX_THREAD_MESSAGES {
            true => format!("Thread: the last {MAX_THREAD_MESSAGES} of {count}"),
            false => format!("Thread: {count}"),
        };
        Preview { key: self.key, title, text }
    }

    /// Returns the messages that share the selected one's topic or are linked to it by replies.
    fn find_thread_rows(&self) -> Vec<&Row> {
        let start = &self.selected.item;
        let mut thread = Thread::of(&start.thread_keys);
        thread.extend(self.rows.iter().map(|row| &row.item.thread_keys));
        let is_in_thread = |row: &&Row| {
            row.key == self.selected.key
                || thread.contains(&row.item.thread_keys)
                || start.topic.is_some() && row.item.topic == start.topic
        };
        self.rows.iter().filter(is_in_thread).collect()
    }
}
