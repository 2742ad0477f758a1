//! Reads a bounded sample of a directory, to recognize mailboxes that agentpost did not create.

use strum::VariantArray;

use super::{Mailbox, State};
use crate::format::{InputKind, ParseResult, Reader, SourceText};
use crate::store::file_name;
use crate::store::fs::{self, FileType};

const MAX_ENTRIES_PER_DIRECTORY: usize = 64;
pub(in crate::store) const MAX_SAMPLES_PER_DIRECTORY: usize = 8;

impl Mailbox {
    /// Whether this agent has messages outside `inbox/` and `outbox/`, which git drops when empty.
    pub(super) fn has_stored_messages(&self) -> bool {
        let has_message = |state| {
            let is_own_message = |name: String| {
                let message = self.read_sample(state, &name).and_then(|parsed| parsed.message);
                message.is_some_and(|message| {
                    let owner =
                        if state == State::Sent { message.sender() } else { message.recipient() };
                    self.name().matches(&owner)
                })
            };
            self.list_sample(state).take(MAX_SAMPLES_PER_DIRECTORY).any(is_own_message)
        };
        let has_pack = |state: State| {
            let is_generated = |name: &String| file_name::parse_pack_time(name).is_some();
            self.list_pack_names(state).is_ok_and(|names| names.iter().any(is_generated))
        };
        State::VARIANTS.iter().copied().filter(|state| *state != State::Outbox).any(has_message)
            || [State::Archive, State::Sent].into_iter().any(has_pack)
    }

    pub(in crate::store) fn list_sample(&self, state: State) -> impl Iterator<Item = String> {
        let names = fs::list_first_files(&self.directory(state), MAX_ENTRIES_PER_DIRECTORY);
        names.into_iter().filter(move |name| self.is_message_candidate(state, name, FileType::File))
    }

    pub(in crate::store) fn read_sample(&self, state: State, name: &str) -> Option<ParseResult> {
        let bytes = self.read_file(state, name).ok()??.bytes?;
        let reader = Reader {
            input_kind: InputKind::from_name(name, InputKind::AnyMessage),
            ..Reader::default()
        };
        Some(reader.read(SourceText::decode(&bytes).as_span()))
    }
}
