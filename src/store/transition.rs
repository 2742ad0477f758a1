//! The write protocols: the order of writes, syncs and renames that makes each state change
//! crash-safe. `docs/storage.md` describes them.
//!
//! A function that moves a file returns `None` if another process moved it first.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::claim::{Claim, ClaimKind};
use super::dead_letter::{self, DeadLetterReason};
use super::error::{Error, Operation, Result, ignore_not_found};
use super::file_name::{self, ClaimToken};
pub(crate) use super::fs::sync_existing;
use super::fs::{self, FileType, RenameResult, TempFile};
use super::location::Location;
use super::mailbox::{Mailbox, State};
use super::move_log::log_move;
use super::pack::{self, PackEntry};
use crate::message::Timestamp;

/// Paths that are each synced once, after all changes to them.
#[derive(Debug, Default)]
pub(crate) struct SyncBatch(BTreeSet<PathBuf>);

impl SyncBatch {
    pub fn add(&mut self, path: PathBuf) {
        self.0.insert(path);
    }

    pub fn sync(self) -> Result<()> {
        fs::sync_all(&Vec::from_iter(self.0))
    }
}

pub(crate) fn sync_directory(mailbox: &Mailbox, state: State) -> Result<()> {
    fs::sync(&mailbox.directory(state))
}

/// Syncs a file, unless it has moved or is packed, and its directory.
pub(crate) fn sync_published(location: &Location) -> Result<()> {
    fs::sync_existing(&[location.path(), location.mailbox()?.directory(location.state)])
}

pub(crate) fn sync_temp_files(files: &[TempFile]) -> Result<()> {
    fs::sync_all(files)
}

/// Syncs files that another program wrote, and gives them the root's permissions: under a strict
/// umask, a recipient that runs as another user could not read them.
pub(crate) fn sync_foreign_files(mailbox: &Mailbox, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let _ = mailbox.filesystem().set_permissions(path, FileType::File);
    }
    fs::sync_existing(paths)
}

/// Moves `source` into a directory, and returns its name there: `name`, with a suffix on collision.
pub(crate) fn move_file(
    source: &Path,
    mailbox: &Mailbox,
    state: State,
    name: &str,
) -> Result<Option<String>> {
    let mut candidate = name.to_owned();
    loop {
        match mailbox.filesystem().rename(source, &mailbox.file_path(state, &candidate))? {
            RenameResult::Renamed => return Ok(Some(candidate)),
            RenameResult::SourceMissing => return Ok(None),
            RenameResult::TargetExists => {
                candidate = file_name::add_collision_suffix(name, ClaimToken::random());
            }
        }
    }
}

/// Like [`move_file`], for a temporary file, which no other process may move.
pub(crate) fn publish_file(
    file: TempFile,
    mailbox: &Mailbox,
    state: State,
    name: &str,
) -> Result<String> {
    file.move_with(|path| {
        move_file(path, mailbox, state, name)?.ok_or_else(|| Error::not_found(path))
    })
}

/// Writes a pack. It is durable on return, and only then may its files be removed.
pub(crate) fn publish_pack(
    mailbox: &Mailbox,
    state: State,
    entries: &[PackEntry],
    latest_time: Timestamp,
) -> Result<()> {
    let (path, bytes) = pack::encode_pack(mailbox, state, entries, latest_time)?;
    if mailbox.write_temp_file(&bytes, None)?.sync()?.rename(&path)? != RenameResult::Renamed {
        let cause = io::Error::other("another process removed the temporary file or took the name");
        return Err(Error::Io { operation: Operation::Create, path, cause });
    }
    fs::sync(&mailbox.history_directory())
}

/// Links an outbox file into `sent/`, and returns its name there. `None` if it was already linked.
pub(crate) fn link_into_sent(
    sender: &Mailbox,
    outbox_name: &str,
    name: &str,
) -> Result<Option<String>> {
    let is_other_message = |sent_name: &str| -> Result<bool> {
        let read_bytes =
            |state, name| Ok(sender.read_file(state, name)?.and_then(|file| file.bytes));
        let bytes = read_bytes(State::Outbox, outbox_name)?;
        Ok(bytes.is_some() && bytes != read_bytes(State::Sent, sent_name)?)
    };
    let (source, mut candidate) = (sender.file_path(State::Outbox, outbox_name), name.to_owned());
    loop {
        let target = sender.file_path(State::Sent, &candidate);
        match sender.filesystem().link(&source, &target, || sender.generate_temp_path())? {
            RenameResult::Renamed => return Ok(Some(candidate)),
            RenameResult::TargetExists if is_other_message(&candidate)? => {
                candidate = file_name::add_collision_suffix(name, ClaimToken::random());
            }
            RenameResult::TargetExists | RenameResult::SourceMissing => return Ok(None),
        }
    }
}

/// Gives a file a unique name that contains `token`, unless its name is already unique.
pub(crate) fn stage_file(
    mailbox: &Mailbox,
    state: State,
    name: &str,
    token: ClaimToken,
) -> Result<Option<String>> {
    if file_name::is_unique(name) {
        return Ok(Some(name.to_owned()));
    }
    let path = mailbox.file_path(state, name);
    // In any other directory, a file is staged only after it has been packed.
    if state == State::Outbox {
        log_move(mailbox, &path, state);
    }
    let staged_name = file_name::add_staging_suffix(name, token);
    match mailbox.filesystem().rename(&path, &mailbox.file_path(state, &staged_name))? {
        RenameResult::Renamed => Ok(Some(staged_name)),
        RenameResult::SourceMissing => Ok(None),
        RenameResult::TargetExists => stage_file(mailbox, state, name, ClaimToken::random()),
    }
}

/// Removes the files with these `names`, and returns how many of them existed.
pub(crate) fn remove_files(mailbox: &Mailbox, state: State, names: &[String]) -> Result<usize> {
    fs::remove_all(&names.iter().map(|name| mailbox.file_path(state, name)).collect::<Vec<_>>())
}

/// Renames a file into `claimed/` under `claim`, which replaces any earlier claim.
pub(crate) fn claim_file(location: &Location, claim: &Claim) -> Result<Option<Location>> {
    let (mailbox, source) = (location.mailbox()?, location.path());
    if location.state > State::Inbox {
        log_move(mailbox, &source, State::Claimed);
    }
    let name = claim.format_file_name(&file_name::strip_staging_suffix(location.file_name()));
    let claimed = Location::new(mailbox, State::Claimed, name);
    let is_renamed = location.state == claimed.state && location.name == claimed.name
        || mailbox.filesystem().rename(&source, &claimed.path())? == RenameResult::Renamed;
    Ok(is_renamed.then_some(claimed))
}

/// Makes a file pending again, without counting the attempt of `claim`.
pub(crate) fn release_claim(location: &Location, claim: &Claim) -> Result<()> {
    let (kind, deadline) = (ClaimKind::Backoff, Timestamp::default());
    match claim.attempts - 1 {
        0 => requeue_file(location, State::Inbox).map(drop),
        attempts => {
            claim_file(location, &Claim { kind, deadline, attempts, ..claim.clone() }).map(drop)
        }
    }
}

/// Moves a file back to `state`, and returns its name there. A pack is immutable, so a packed file is
/// copied; readers count the two as one.
pub(crate) fn requeue_file(location: &Location, state: State) -> Result<Option<String>> {
    move_backward(location, state, &file_name::strip_staging_suffix(location.file_name()))
}

fn move_backward(location: &Location, state: State, name: &str) -> Result<Option<String>> {
    let mailbox = location.mailbox()?;
    if location.pack().is_none() {
        log_move(mailbox, &location.path(), state);
        return move_file(&location.path(), mailbox, state, name);
    }
    let Some(entry) = location.read_pack_entry()? else { return Ok(None) };
    let file = mailbox.write_temp_file(&entry.bytes, Some(entry.modified))?.sync()?;
    publish_file(file, mailbox, state, name).map(Some)
}

/// Moves a file into `deferred/`. Without `due`, it waits for its dependencies.
pub(crate) fn defer_file(location: &Location, due: Option<Timestamp>) -> Result<Option<String>> {
    let name = file_name::strip_staging_suffix(location.file_name());
    let name = due.map_or_else(|| name.to_string(), |due| file_name::add_due_prefix(&name, due));
    move_backward(location, State::Deferred, &name)
}

/// Moves a deferred file into `inbox/`. It needs no sync: after a power loss it is released again.
pub(crate) fn release_file(location: &Location) -> Result<Option<String>> {
    move_file(&location.path(), location.mailbox()?, State::Inbox, location.file_name())
}

/// Durably moves a file into `cancelled/`, under the name of any worker that has claimed it.
pub(crate) fn withdraw_file(location: &Location) -> Result<Option<Location>> {
    let (mailbox, name) = (location.mailbox()?, location.file_name());
    let worker = location.worker().filter(|_| location.state == State::Claimed);
    let name = worker.map_or_else(|| name.to_owned(), |it| file_name::add_worker_prefix(name, &it));
    let Some(name) = move_file(&location.path(), mailbox, State::Cancelled, &name)? else {
        return Ok(None);
    };
    sync_directory(mailbox, State::Cancelled)?;
    discard_reason(location);
    Ok(Some(Location::new(mailbox, State::Cancelled, name)))
}

/// A rendered reply, which is sent if and only if its original is completed.
pub(crate) struct PendingResult<'a> {
    /// The fingerprint of the original.
    pub fingerprint: u64,
    pub text: &'a str,
}

/// Records in the file's name that it is to be acknowledged and archived. `result` is made durable
/// first, so that any process that finds the name can send it.
pub(crate) fn begin_completion(
    location: &Location,
    result: Option<PendingResult>,
) -> Result<Option<Location>> {
    let token = location.claim().map_or_else(ClaimToken::random, |claim| claim.token);
    if let Some(PendingResult { fingerprint, text }) = result {
        let mailbox = location.mailbox()?;
        // It is not removed if the rename fails, since a concurrent repeat has the same path.
        let file = mailbox.write_temp_file(text.as_bytes(), None)?.sync()?;
        file.replace(&mailbox.work_path(&file_name::for_result(token, fingerprint)))?;
    }
    record_outcome(location, ClaimKind::Completing, token)
}

/// Records in the file's name that it has failed. `reason` is made durable first, so that any process
/// that finds the name can finalize it.
pub(crate) fn begin_failure(
    location: &Location,
    reason: &DeadLetterReason,
) -> Result<Option<Location>> {
    let (mailbox, token) = (location.mailbox()?, ClaimToken::random());
    let path = dead_letter::pending_reason_path(mailbox, token);
    let reason_file =
        TempFile::write(mailbox.filesystem(), path, &reason.to_line(), None)?.sync()?;
    Ok(record_outcome(location, ClaimKind::Failing, token)?.inspect(|_| reason_file.keep()))
}

/// Durably moves a file from [`begin_failure`], after its reason, into `failed/`.
pub(crate) fn finish_failure(
    location: &Location,
    token: ClaimToken,
    name: &str,
) -> Result<Option<String>> {
    let mailbox = location.mailbox()?;
    let reason_path = dead_letter::pending_reason_path(mailbox, token);
    ignore_not_found(move_reason_file(&reason_path, mailbox, name))?;
    let name = move_file(&location.path(), mailbox, State::Failed, name)?;
    if name.is_some() {
        sync_directory(mailbox, State::Failed)?;
    }
    Ok(name)
}

/// Writes the reason of a message that is about to be published in `failed/`, and returns the name
/// that the message must get.
pub(crate) fn publish_reason(
    mailbox: &Mailbox,
    name: &str,
    reason: &DeadLetterReason,
) -> Result<String> {
    let name = dead_letter::find_free_name(mailbox, name, ClaimToken::random())?;
    let file = mailbox.write_temp_file(&reason.to_line(), None)?.sync()?;
    file.move_with(|path| move_reason_file(path, mailbox, &name))?;
    Ok(name)
}

/// Removes the reason of a file that has left `location`, if that is in `failed/`.
pub(crate) fn discard_reason(location: &Location) {
    let name = file_name::add_reason_suffix(&location.name);
    if location.state == State::Failed
        && let Ok(mailbox) = location.mailbox()
        && !mailbox.has_reason_file(&name)
    {
        fs::discard(&mailbox.file_path(State::Failed, &name));
    }
}

fn record_outcome(
    location: &Location,
    kind: ClaimKind,
    token: ClaimToken,
) -> Result<Option<Location>> {
    let owner = location.claim().map_or_else(|| location.agent().clone(), |claim| claim.owner);
    let (deadline, attempts) = (Timestamp::default(), location.attempts());
    claim_file(location, &Claim { kind, token, deadline, attempts, owner })
}

fn move_reason_file(source: &Path, mailbox: &Mailbox, message_name: &str) -> Result<()> {
    mailbox.filesystem().create_directory(&mailbox.directory(State::Failed))?;
    fs::replace(source, &dead_letter::reason_path(mailbox, message_name))
}
