//! Explicit maintenance of a mailbox: packing, and the only operation that deletes messages.

use std::collections::BTreeSet;
use std::time::Duration;

use super::compact::{
    Compactor, RETAINED_FILE_COUNT, STALE_FILE_AGE, UnpackedFile, remove_stale_files,
};
use super::context::Context;
use super::error::{Error, Result};
use super::finalize::finalize_claim_and_sync;
use super::scan::{Query, run_query};
use super::stored_message::{StoredMessage, UnreadableFile, decode_message, read_location};
use super::task::Retention;
use super::warning::Warning;
use crate::format::Code;
use crate::message::AgentName;
use crate::store::pack::{Pack, PackEntry};
use crate::store::{self, Location, LockKind, Mailbox, RESULT_SUFFIX, State, blobs, transition};

/// The options of `prune`.
#[derive(Clone, Copy, Debug)]
pub struct PruneOptions {
    /// The number of files to leave unpacked in each of `archive/` and `sent/`.
    pub keep: usize,
    /// Deletes messages that were archived, cancelled or sent longer ago than this, unless an open
    /// task needs them.
    pub delete_older_than: Option<Duration>,
    /// Counts files without changing any.
    pub dry_run: bool,
}

impl Default for PruneOptions {
    fn default() -> Self {
        Self { keep: RETAINED_FILE_COUNT, delete_older_than: None, dry_run: false }
    }
}

/// What `prune` did to one mailbox.
#[derive(Debug, Default)]
pub struct PruneReport {
    /// Files moved into `history/`.
    pub packed: usize,
    /// Files deleted, packed or not. After a crash, one message can count twice.
    pub deleted: usize,
    /// Temporary files removed.
    pub cleared: usize,
    /// The packs that could not be read, and were left unchanged.
    pub warnings: Vec<Warning>,
}

/// Packs old messages, deletes them if requested, and cleans up after crashes.
pub(crate) fn prune_mailbox(
    context: &Context,
    agent: &AgentName,
    options: &PruneOptions,
) -> Result<PruneReport> {
    let mailbox = context.root.mailbox(agent)?;
    if !options.dry_run {
        context.root.ensure_protected();
        finalize_claims(context, &mailbox)?;
    }
    let mut report = PruneReport {
        cleared: remove_stale_files(context, &mailbox, options.dry_run)?,
        ..PruneReport::default()
    };
    let _planning_lock = (options.delete_older_than.is_some() && !options.dry_run)
        .then(|| context.root.root_mailbox().lock(LockKind::Planning))
        .transpose()?;
    let retention = options
        .delete_older_than
        .map(|age| Retention::load(context, context.now().saturating_sub(age)))
        .transpose()?;
    // Cancelled files are deleted like the others, but never packed.
    for state in retention.iter().map(|_| State::Cancelled).chain([State::Archive, State::Sent]) {
        let compactor = Compactor { context, mailbox: &mailbox, state };
        let _lock = (!options.dry_run).then(|| mailbox.lock(compactor.lock_kind())).transpose()?;
        let mut files = compactor.list_unpacked_files()?;
        if let Some(retention) = &retention {
            delete_expired(&compactor, &mut files, retention, options.dry_run, &mut report)?;
        }
        report.packed += match options.dry_run {
            _ if state == State::Cancelled => 0,
            true => files.len().saturating_sub(options.keep),
            false => compactor.pack_oldest(&files, options.keep)?,
        };
    }
    Ok(report)
}

/// Deletes the idle blobs that no message names, and returns their count.
///
/// The scan finds every message that was published before it began. The writer of a later one has
/// pinned its blobs since `cutoff`.
pub(crate) fn prune_attachments(context: &Context, dry_run: bool) -> Result<usize> {
    let (root, cutoff) = (&context.root, context.now().saturating_sub(STALE_FILE_AGE));
    remove_stale_files(context, &root.root_mailbox(), dry_run)?;
    if !dry_run {
        blobs::remove_orphaned_pins(root, cutoff)?;
    }
    let mut hashes = blobs::list_idle(root, cutoff)?;
    if !hashes.is_empty() {
        let named_hashes = list_named_hashes(context)?;
        hashes.retain(|hash| !named_hashes.contains(hash));
    }
    let remove =
        |hash: &String| Ok(usize::from(dry_run || blobs::remove_if_idle(root, hash, cutoff)?));
    hashes.iter().map(remove).sum()
}

fn list_named_hashes(context: &Context) -> Result<BTreeSet<String>> {
    let get_attachments = |stored: StoredMessage| stored.message.attachments().unwrap_or_default();
    let mut attachments = Vec::new();
    // These come first, since the result of an interrupted `done` moves from here into an outbox.
    for mailbox in context.root.mailboxes()? {
        for entry in store::list_directory(&mailbox.work_directory())? {
            if entry.name.ends_with(RESULT_SUFFIX)
                && let Some(file) = mailbox.read_work_file(&entry.name)?
            {
                let location = Location::new(&mailbox, State::Outbox, "reply.json");
                let stored =
                    decode_message(context, location, file.bytes.as_deref(), file.modified);
                attachments.extend(stored.map(get_attachments));
            }
        }
    }
    let scan = run_query(context, &Query::default(), get_attachments)?;
    for warning in scan.warnings {
        match warning {
            Warning::Error(error) => return Err(error),
            Warning::Unreadable(file) if is_io_failure(&file) => {
                return Err(Error::Store(store::Error::Io {
                    operation: store::Operation::Read,
                    path: file.location.path(),
                    cause: std::io::Error::other(file.problem.message),
                }));
            }
            _ => {}
        }
    }
    let attachments = attachments.iter().chain(&scan.items).flatten();
    Ok(attachments.map(|attachment| attachment.sha256().to_owned()).collect())
}

/// Unlike a corrupt file or a symlink, such a file may be a message.
fn is_io_failure(file: &UnreadableFile) -> bool {
    let path = file.location.path();
    file.problem.code == Code::UnreadableFile && path.is_file() && !path.is_symlink()
}

/// Consumers do this too, but a mailbox may have no consumer.
fn finalize_claims(context: &Context, mailbox: &Mailbox) -> Result<()> {
    let claimed = mailbox.list(State::Claimed)?.into_iter();
    claimed
        .map(|entry| Location::new(mailbox, State::Claimed, entry.name))
        .filter(Location::is_finalizing)
        .try_for_each(|location| finalize_claim_and_sync(context, &location))
}

/// Deletes the files that `retention` does not keep, packed or not, and removes them from `files`.
fn delete_expired(
    compactor: &Compactor,
    files: &mut Vec<UnpackedFile>,
    retention: &Retention,
    dry_run: bool,
    PruneReport { deleted, warnings, .. }: &mut PruneReport,
) -> Result<(), store::Error> {
    let (Compactor { context, mailbox, state }, cutoff) = (compactor, retention.cutoff);
    let mut names = Vec::new();
    for file in std::mem::take(files) {
        let location = Location::new(mailbox, *state, file.name.as_str());
        match file.arrival.time >= cutoff
            || retention.is_needed(|| read_location(context, location))?
        {
            true => files.push(file),
            false => names.push(file.name),
        }
    }
    *deleted +=
        if dry_run { names.len() } else { transition::remove_files(mailbox, *state, &names)? };
    for pack in Pack::list(mailbox, *state)? {
        let Ok(files) = pack.read_entries().map_err(|error| warnings.push(error.into())) else {
            continue;
        };
        // A pack stores whole seconds, so round up in favor of retention.
        let is_retained = |file: &PackEntry| {
            let location = Location::new(mailbox, *state, file.name.as_str());
            let read =
                || Ok(Some(decode_message(context, location, Some(&file.bytes), file.modified)));
            file.arrived.saturating_add(Duration::from_secs(1)) > cutoff
                || retention.is_needed(read).unwrap_or(true)
        };
        let (retained, expired): (Vec<_>, Vec<_>) = files.into_iter().partition(is_retained);
        if !dry_run && !expired.is_empty() {
            compactor.write_pack(&retained)?;
            pack.remove()?;
        }
        *deleted += expired.len();
    }
    Ok(())
}
