//! Finds messages that no poll reads, because they are outside every inbox.

use std::path::{Path, PathBuf};

use super::health::{HealthIssue, HealthIssueKind};
use crate::format::{InputKind, SourceText, find_importable_messages};
use crate::message::{AgentName, Message};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::store::{self, Dir, FileType, MAX_FILE_BYTES, Mailbox, State};

enum MisplacedFile {
    Single(Message),
    /// The messages of a file that only `import` reads.
    Importable(Vec<Message>),
}

/// Checks the files directly in the root, and directly in each of its directories.
pub(crate) fn find_misplaced_messages(
    context: &Context,
    mailboxes: &[Mailbox],
) -> Result<Vec<HealthIssue>> {
    let find_agent =
        |name: &str| mailboxes.iter().map(Mailbox::name).find(|agent| agent.matches(name)).cloned();
    let parse_agent = |name: &str| name.parse().ok().filter(|name| !context.root.is_group(name));
    let has_known_agent = |message: &Message| {
        find_agent(&message.sender()).or_else(|| find_agent(&message.recipient())).is_some()
    };
    let mut issues = Vec::new();
    // A root may contain other things too, so here only a message for one of its agents counts.
    for (path, file) in read_misplaced_files(context, context.root.path()) {
        if let MisplacedFile::Single(message) = file
            && let Some(agent) = find_agent(&message.recipient())
        {
            issues.push(HealthIssue {
                kind: HealthIssueKind::MisplacedMessage(agent.clone()),
                agent,
                path,
            });
        }
    }
    for directory in context.root.list_candidate_mailboxes()? {
        if context.root.schemas_directory().is_some_and(|schemas| schemas == directory.path()) {
            continue;
        }
        let owner = directory.name().as_str();
        let find_recipient = |message: &Message| {
            let recipient = message.recipient();
            // An agent's own message to a group is not for its own inbox.
            let fallback = (!directory.name().matches(&message.sender())).then_some(owner);
            find_agent(&recipient)
                .or_else(|| find_agent(fallback?))
                .or_else(|| parse_agent(&recipient))
                .or_else(|| parse_agent(fallback?))
        };
        for (path, file) in read_misplaced_files(context, directory.path()) {
            let recipient = match file {
                MisplacedFile::Single(message) => find_recipient(&message),
                MisplacedFile::Importable(messages) if messages.iter().any(has_known_agent) => None,
                // Unrelated data that resembles messages.
                MisplacedFile::Importable(_) => continue,
            };
            let kind = recipient
                .map_or(HealthIssueKind::NeedsImport(None), HealthIssueKind::MisplacedMessage);
            issues.push(HealthIssue { agent: directory.name().clone(), path, kind });
        }
    }
    Ok(issues)
}

fn read_misplaced_files(context: &Context, directory: &Path) -> Vec<(PathBuf, MisplacedFile)> {
    let any_mailbox = context.root.mailbox_unchecked(AgentName::unknown());
    let mut entries = store::list_directory(directory).unwrap_or_default();
    entries.retain(|entry| {
        entry.kind == FileType::File
            && !entry.name.starts_with("errors.log")
            && any_mailbox.is_message_candidate(State::Inbox, &entry.name, entry.kind)
    });
    let read = |store::Entry { name, .. }: &store::Entry| {
        let bytes = Dir::open(directory.to_owned()).ok()?.read(name, MAX_FILE_BYTES).ok()??.bytes?;
        let (input_kind, source) =
            (InputKind::from_name(name, InputKind::AnyMessage), SourceText::decode(&bytes));
        let file = match context.reader(input_kind).read(source.as_span()).message {
            Some(message) if message.sender().is_empty() => return None,
            Some(message) => MisplacedFile::Single(message),
            None if input_kind != InputKind::AnyMessage => {
                MisplacedFile::Importable(find_importable_messages(&source).collect())
            }
            None => return None,
        };
        Some((directory.join(name), file))
    };
    entries.iter().filter_map(read).collect()
}
