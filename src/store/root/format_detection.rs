//! Detects the JSON format of a root that another program created, from a bounded sample of files.

use super::Root;
use crate::format::{Format, InputKind, ParseResult};
use crate::store::file_name;
use crate::store::mailbox::{MAX_SAMPLES_PER_DIRECTORY, Mailbox, State};

const MAX_SAMPLED_MAILBOXES: usize = 256;
const MAX_SAMPLED_FILES: usize = 32;

impl Root {
    /// Whether most JSON messages of other programs are in the mailbox format; if there are none,
    /// whether all of agentpost's are.
    pub(super) fn uses_mailbox_format(&self) -> bool {
        let mailboxes = self.list_candidate_mailboxes().unwrap_or_default();
        let (mut foreign, mut generated) = (Vec::new(), Vec::new());
        let directories = [State::Inbox, State::Archive, State::Outbox, State::Sent]
            .into_iter()
            .flat_map(|state| {
                mailboxes.iter().take(MAX_SAMPLED_MAILBOXES).map(move |mailbox| (mailbox, state))
            });
        for (mailbox, state) in directories {
            let (generated_names, foreign_names): (Vec<_>, Vec<_>) = mailbox
                .list_sample(state)
                .filter(|name| InputKind::from_name(name, InputKind::AnyMessage) == InputKind::Json)
                .partition(|name| file_name::is_generated(name));
            for (sample, names) in
                [(&mut generated, generated_names), (&mut foreign, foreign_names)]
            {
                let count = MAX_SAMPLES_PER_DIRECTORY.min(MAX_SAMPLED_FILES - sample.len());
                sample.extend(names.into_iter().take(count).map(|name| (mailbox, state, name)));
            }
            if foreign.len() == MAX_SAMPLED_FILES {
                break;
            }
        }
        let count_formats = |sample: Vec<(&Mailbox, State, String)>| {
            let read_format = |(mailbox, state, name): (&Mailbox, State, String)| {
                let ParseResult { format, message, .. } = mailbox.read_sample(state, &name)?;
                // A configured format says nothing about the other agents.
                let configured = self.config().format_for(&message?.recipient().parse().ok()?);
                format.filter(|_| configured.is_none())
            };
            let formats: Vec<Format> = sample.into_iter().filter_map(read_format).collect();
            [Format::Mailbox, Format::Envelope]
                .map(|expected| formats.iter().filter(|format| **format == expected).count())
        };
        match count_formats(foreign) {
            [0, 0] => matches!(count_formats(generated), [(1..), 0]),
            [mailbox_count, envelope_count] => mailbox_count > envelope_count,
        }
    }
}
