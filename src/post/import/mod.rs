//! Copies existing messages into a root as valid ones. The source is never modified.
//!
//! `recipients` extracts a file's messages and addresses them, using its `source_layout` or an
//! exported `record`. `dedup` drops those that a mailbox already has, and `write` stores the rest.

mod dedup;
mod options;
mod recipients;
mod record;
mod source_layout;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use options::ImportOptions;
pub use recipients::SkippedInput;

use super::attachment::import_attachments;
use super::context::Context;
use super::error::{Error, Result};
use super::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::format::{Code, Problem};
use crate::message::AgentName;
use crate::store::{self, State};
use dedup::DedupIndex;
use recipients::{ResolvedMessage, read_source_file};
use source_layout::{SourceLayout, canonicalize_parent, has_mailbox_name, is_team_inbox};
use write::{PreparedMessage, write_messages};

const MAX_BATCH_FILES: usize = 2000;
/// Large, because each sync rewrites much of a large inbox's directory index.
const MAX_MESSAGES_PER_SYNC: usize = 16_000;

/// The result of an import.
#[derive(Debug, Default)]
pub struct ImportReport {
    /// The number of messages added to each mailbox.
    pub added: BTreeMap<AgentName, usize>,
    /// How many of those were flawed and had to be repaired.
    pub repaired_count: usize,
    /// The number of messages that were already present.
    pub duplicate_count: usize,
    /// The files, or parts of files, that were not imported, sorted by path.
    pub skipped: Vec<SkippedInput>,
}

/// Imports the messages in `files`, calling `on_progress` with the file count of each batch.
pub(super) fn import_files(
    context: &Context,
    files: &[PathBuf],
    options: &ImportOptions,
    mut on_progress: impl FnMut(usize),
) -> Result<ImportReport> {
    let root = &context.root;
    reject_files_in_root(root.path(), files)?;
    if !options.dry_run {
        root.ensure_protected();
    }
    let dedup_index = DedupIndex::new(context, options);
    let mut importer = Importer { context, options, dedup_index, report: ImportReport::default() };
    let (source, mut shared_directories) = (find_common_ancestor(&options.paths), BTreeSet::new());
    let (mut sender_copies, mut group_messages) = (Vec::new(), Vec::new());
    for batch in files.chunks(MAX_BATCH_FILES) {
        let read_file = |path| read_source_file(path, source.as_deref(), root, options);
        let paths = batch.iter().map(PathBuf::as_path).collect();
        let mut received = Vec::new();
        for file in map_parallel(paths, PARALLEL_THRESHOLD, read_file) {
            importer.report.skipped.extend(file.skipped);
            shared_directories.extend(file.shared_directory);
            for message in file.messages {
                if message.recipients.iter().any(|name| root.is_group(name)) {
                    group_messages.push(message);
                } else if message.is_sender_copy {
                    sender_copies.push(message);
                } else {
                    received.push(message);
                }
            }
        }
        importer.store_messages(&received)?;
        on_progress(batch.len());
    }
    if options.create {
        importer.create_source_mailboxes(files, &shared_directories)?;
    }
    // Sender copies follow the recipient's own, which shows whether the message was processed.
    // Group messages come when every mailbox exists, so that a second run expands `all` equally.
    for mut messages in [sender_copies, group_messages] {
        // Any other copy of a failed message is from a later attempt, and takes precedence.
        messages.sort_by_key(|message| message.state == State::Failed);
        importer.store_messages(&messages)?;
    }
    importer.report.skipped.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    Ok(importer.report)
}

struct Importer<'a> {
    context: &'a Context,
    options: &'a ImportOptions,
    dedup_index: DedupIndex<'a>,
    report: ImportReport,
}

impl Importer<'_> {
    fn store_messages(&mut self, messages: &[ResolvedMessage]) -> Result<()> {
        for batch in messages.chunks(MAX_MESSAGES_PER_SYNC) {
            let copies = self.prepare_new_copies(batch)?;
            if !self.options.dry_run {
                write_messages(self.context, &copies, self.report.added.values().sum())?;
            }
            for copy in &copies {
                *self.report.added.entry(copy.mailbox.name().clone()).or_default() += 1;
                self.report.repaired_count += usize::from(copy.is_repaired);
            }
        }
        Ok(())
    }

    /// Returns a copy of each message for each destination mailbox that does not have it yet.
    fn prepare_new_copies(&mut self, messages: &[ResolvedMessage]) -> Result<Vec<PreparedMessage>> {
        let mut destinations = Vec::new();
        for message in messages {
            match self.dedup_index.open_destinations(message) {
                Ok(mailboxes) => destinations.extend(mailboxes.into_iter().map(|to| (message, to))),
                Err(error @ Error::Store(store::Error::Io { .. })) => return Err(error),
                Err(error) => self.report.skipped.push(message.to_skipped(error)),
            }
        }
        let (context, options) = (self.context, self.options);
        let copies = map_parallel(destinations, PARALLEL_THRESHOLD, |(message, mailbox)| {
            (message, PreparedMessage::new(message, mailbox, context, options))
        });
        let mut new_copies = Vec::new();
        for (message, copy) in copies {
            let source = message.exported_path.as_deref().unwrap_or(message.path);
            let copy = copy.map_err(Error::from).and_then(|copy| {
                import_attachments(context, &message.extracted.message, source, options.dry_run)?;
                Ok(copy)
            });
            match copy {
                Ok(copy) if self.dedup_index.insert(message, &copy.mailbox, copy.content_hash) => {
                    new_copies.push(copy)
                }
                Ok(_) => self.report.duplicate_count += 1,
                Err(error @ Error::Store(_)) => return Err(error),
                Err(error) => self.report.skipped.push(message.to_skipped(error)),
            }
        }
        Ok(new_copies)
    }

    /// Creates a mailbox for each agent of the source, including those without messages.
    fn create_source_mailboxes(
        &mut self,
        files: &[PathBuf],
        shared_directories: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let root = &self.context.root;
        let is_own_directory = |directory: &&PathBuf| {
            !canonicalize_parent(directory)
                .parent()
                .is_some_and(|it| shared_directories.contains(it))
        };
        let directories = filter_active_teams(&self.options.mailbox_directories, files);
        let in_directories = directories.filter(is_own_directory).map(|it| it.join("any"));
        for file in in_directories.chain(files.iter().filter(|it| is_team_inbox(it)).cloned()) {
            if let Some(owner) = SourceLayout::detect(&file).owner_name()
                && let Some(agent) = self.options.resolve_name(owner)
                && !root.is_group(&agent)
                && !root.is_remote(&agent)
            {
                self.dedup_index.open_mailbox(&agent)?;
            }
        }
        Ok(())
    }
}

/// Keeps the `mailbox_directories` of each team (a parent of agent directories) that has one of
/// `files` in a mailbox. That excludes, for example, a project's `templates/inbox`.
fn filter_active_teams<'a>(
    mailbox_directories: &'a [PathBuf],
    files: &'a [PathBuf],
) -> impl Iterator<Item = &'a PathBuf> {
    let agents: BTreeSet<&Path> =
        mailbox_directories.iter().filter_map(|directory| directory.parent()).collect();
    let is_agent_mailbox = |path: &&Path| {
        has_mailbox_name(path) && path.parent().is_some_and(|agent| agents.contains(agent))
    };
    let team_of = |mailbox: &'a Path| mailbox.parent()?.parent();
    let ancestors = files.iter().flat_map(|file| file.ancestors());
    let teams: BTreeSet<_> = ancestors.filter(is_agent_mailbox).map(team_of).collect();
    mailbox_directories.iter().filter(move |directory| teams.contains(&team_of(directory)))
}

/// Returns the deepest canonical path that contains all of `paths`.
fn find_common_ancestor(paths: &[PathBuf]) -> Option<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).reduce(|common, path| {
        common.iter().zip(&path).take_while(|(a, b)| a == b).map(|(name, _)| name).collect()
    })
}

/// Importing a root into itself would write to the source.
fn reject_files_in_root(root: &Path, files: &[PathBuf]) -> Result<()> {
    let Ok(root) = root.canonicalize() else { return Ok(()) };
    let mut one_per_directory = files.chunk_by(|a, b| a.parent() == b.parent()).map(|run| &run[0]);
    let Some(file) = one_per_directory.find(|file| canonicalize_parent(file).starts_with(&root))
    else {
        return Ok(());
    };
    let message = format!("{} is inside the root that it would be imported into", file.display());
    Err(Problem::new(Code::UnreadableFile, message, "name another root with --root").into())
}
