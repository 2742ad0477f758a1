//! Moves the oldest files of `archive/` or `sent/` into packs.

use std::time::Duration;

use super::context::Context;
use super::error::Result;
use super::parallel::{PARALLEL_THRESHOLD, map_parallel};
use super::stored_message::decode_message;
use crate::message::{AgentName, Timestamp};
use crate::store::cache::arrivals::{Arrival, ArrivalLog};
use crate::store::pack::{PackEntry, TARGET_PACK_BYTES};
use crate::store::{
    self, ClaimToken, FileContents, FileType, HOLDER_SUFFIX, Location, Lock, LockKind,
    MAX_FILE_BYTES, Mailbox, ORIGINAL_SUFFIX, REASON_SUFFIX, RESULT_SUFFIX, State, file_name,
    transition,
};

/// The number of files that automatic packing leaves unpacked.
pub(crate) const RETAINED_FILE_COUNT: usize = 1000;
/// The file count of a directory at which automatic packing starts.
pub(crate) const PACKING_THRESHOLD: usize = 2 * RETAINED_FILE_COUNT;
/// The target file count of a pack. A pack always has fewer than twice as many.
pub(crate) const FILES_PER_PACK: usize = 1000;
/// Counting a directory costs a listing, so it is done once per this many arrivals.
const ARRIVALS_PER_CHECK: usize = 250;
/// No writer takes this long, so an older temporary file is left over from a crash.
pub(crate) const STALE_FILE_AGE: Duration = Duration::from_hours(1);

#[derive(Debug)]
pub(crate) struct UnpackedFile {
    pub name: String,
    pub arrival: Arrival,
    /// When `arrival` was looked up. A file with a later ctime may have arrived again.
    listed_at: Timestamp,
}

/// Packs one directory. A caller that changes files must hold the lock of [`Self::lock_kind`].
pub(crate) struct Compactor<'a> {
    pub context: &'a Context,
    pub mailbox: &'a Mailbox,
    pub state: State,
}

impl Compactor<'_> {
    /// An idempotent send searches `sent/` under the sending lock, so packing `sent/` takes it too.
    pub fn lock_kind(&self) -> LockKind {
        if self.state == State::Sent { LockKind::Sending } else { LockKind::Packing }
    }

    /// Lists the directory's files in arrival order.
    pub fn list_unpacked_files(&self) -> Result<Vec<UnpackedFile>, store::Error> {
        let Self { mailbox, state, .. } = *self;
        let mut entries = store::list_directory(&mailbox.directory(state))?;
        entries.retain(|entry| {
            let name = entry.name.trim_suffix(ORIGINAL_SUFFIX);
            entry.kind == FileType::File && mailbox.is_message_candidate(state, name, entry.kind)
        });
        let (listed_at, log) = (self.context.now(), ArrivalLog::load(mailbox, state));
        let results = map_parallel(entries, 8 * PARALLEL_THRESHOLD, |entry| {
            let name = entry.name;
            // A name such as `x.json` is reused, so its record could belong to an earlier file.
            let arrival = match log.get(&name).filter(|_| file_name::parse_id(&name).is_some()) {
                Some(arrival) => Some(arrival),
                None => store::stat(&mailbox.file_path(state, &name))?
                    .map(|stat| Arrival::new(&name, stat.changed, None)),
            };
            Ok(arrival.map(|arrival| UnpackedFile { name, arrival, listed_at }))
        });
        let mut files: Vec<UnpackedFile> = results
            .into_iter()
            .filter_map(Result::transpose)
            .collect::<Result<_, store::Error>>()?;
        files.sort_unstable_by(|a, b| (a.arrival.time, &a.name).cmp(&(b.arrival.time, &b.name)));
        Ok(files)
    }

    /// Packs all but the last `retained_count` of `files`, and returns the number of packed files.
    pub fn pack_oldest(
        &self,
        files: &[UnpackedFile],
        retained_count: usize,
    ) -> Result<usize, store::Error> {
        let (oldest, retained) = files.split_at(files.len().saturating_sub(retained_count));
        // Equal chunks, so that the last pack is not a small one.
        let chunk_size = oldest.len().div_ceil((oldest.len() / FILES_PER_PACK).max(1));
        let mut packed_count = 0;
        for mut remaining in oldest.chunks(chunk_size.max(1)).map(<[_]>::iter) {
            while remaining.len() > 0 {
                let names = self.pack_next(&mut remaining)?;
                transition::remove_files(self.mailbox, self.state, &names)?;
                packed_count += names.len();
            }
        }
        ArrivalLog::replace(self.mailbox, self.state, retained.iter().map(|file| file.arrival));
        Ok(packed_count)
    }

    /// Takes from `files` until a pack is full, and writes it. Returns the names of the packed files,
    /// which are unique and therefore safe to unlink.
    fn pack_next<'f>(
        &self,
        mut files: impl Iterator<Item = &'f UnpackedFile>,
    ) -> Result<Vec<String>, store::Error> {
        let Self { mailbox, state, .. } = *self;
        let (directory, mut byte_count) = (mailbox.open_directory(state)?, 0);
        let (mut names, mut entries) = (Vec::new(), Vec::new());
        while byte_count < TARGET_PACK_BYTES
            && let Some(file) = files.next()
        {
            // A file over the size limit stays unpacked.
            if let Some((FileContents { bytes: Some(bytes), modified }, changed)) =
                directory.read_with_ctime(&file.name, MAX_FILE_BYTES)?
            {
                byte_count += bytes.len();
                let name = file_name::strip_staging_suffix(&file.name).into_owned();
                let arrived = if changed > file.listed_at { changed } else { file.arrival.time };
                entries.push(PackEntry { name, bytes, modified, arrived });
                names.push(&file.name);
            }
        }
        // Before any rename, so that a reader that misses a file finds it in the pack.
        self.write_pack(&entries)?;
        let mut staged_names = Vec::new();
        for (name, entry) in names.into_iter().zip(entries) {
            let staged_name = transition::stage_file(mailbox, state, name, ClaimToken::random())?;
            let Some(staged_name) = staged_name else { continue };
            // Another file may have taken a reusable name since it was read.
            let matches_entry = |file: FileContents| {
                file.modified == entry.modified && file.bytes == Some(entry.bytes)
            };
            if staged_name == *name
                || directory.read(&staged_name, MAX_FILE_BYTES)?.is_some_and(matches_entry)
            {
                staged_names.push(staged_name);
            }
        }
        Ok(staged_names)
    }

    /// Writes a durable pack of `entries`, unless there are none.
    pub fn write_pack(&self, entries: &[PackEntry]) -> Result<(), store::Error> {
        let read_time = |entry: &PackEntry| {
            let location = Location::new(self.mailbox, self.state, entry.name.as_str());
            decode_message(self.context, location, Some(&entry.bytes), entry.modified)
                .map_or(entry.modified, |stored| stored.time)
        };
        let Some(latest_time) = entries.iter().map(read_time).max() else { return Ok(()) };
        transition::publish_pack(self.mailbox, self.state, entries, latest_time)
    }

    /// Automatic packing. Returns the number of packed files, or `None` if the lock is held.
    fn try_pack(&self, max_file_count: usize) -> Result<Option<usize>, store::Error> {
        let Some(_lock) = self.mailbox.try_lock(self.lock_kind())? else { return Ok(None) };
        let files = self.list_unpacked_files()?;
        let retained_count = files.len().saturating_sub(max_file_count).max(RETAINED_FILE_COUNT);
        let packed_count = self.pack_oldest(&files, retained_count)?;
        remove_stale_files(self.context, self.mailbox, false)?;
        Ok(Some(packed_count))
    }

    /// Packs in proportion to `arrival_count`, however many files another program has left. A failure
    /// loses no message and a later call retries, so it is only logged.
    pub fn pack_after_arrivals(&self, arrival_count: usize) {
        if let Err(error) = self.try_pack(arrival_count + 2 * FILES_PER_PACK) {
            let Self { context, mailbox, state } = *self;
            context.log_error(mailbox, "PACKING_ERROR", state.as_str(), &error.to_string());
        }
    }
}

/// Writes one pack of an agent's `sent/` if that is due, and returns whether another may be due.
pub(crate) fn compact_sent_batch(context: &Context, agent: &AgentName) -> Result<bool> {
    let (mailbox, state) = (&context.root.mailbox(agent)?, State::Sent);
    Ok(mailbox.list(state)?.len() >= PACKING_THRESHOLD
        && Compactor { context, mailbox, state }.try_pack(FILES_PER_PACK)? != Some(0))
}

/// Appends to the arrival logs of `state`, and packs each directory that has reached the threshold.
pub(crate) fn record_arrivals(
    context: &Context,
    state: State,
    mut arrivals: Vec<(Mailbox, Arrival)>,
) {
    arrivals.sort_by(|a, b| a.0.name().cmp(b.0.name()));
    for group in arrivals.chunk_by(|a, b| a.0 == b.0) {
        let mailbox = &group[0].0;
        let records: Vec<Arrival> = group.iter().map(|(_, arrival)| *arrival).collect();
        let Some(record_count) = ArrivalLog::append(mailbox, state, &records) else { continue };
        let previous_count = record_count.saturating_sub(records.len());
        // If the listing fails, packing fails too and logs the error.
        let is_directory_full = || {
            let entries = store::list_directory(&mailbox.directory(state));
            entries.ok().is_none_or(|entries| entries.len() >= PACKING_THRESHOLD)
        };
        // Packing also truncates a log whose files another program has removed.
        if record_count / ARRIVALS_PER_CHECK > previous_count / ARRIVALS_PER_CHECK
            && (record_count >= PACKING_THRESHOLD || is_directory_full())
        {
            Compactor { context, mailbox, state }.pack_after_arrivals(records.len());
        }
    }
}

/// Removes the files that crashed processes have left in `.work/`, and returns their count.
pub(crate) fn remove_stale_files(
    context: &Context,
    mailbox: &Mailbox,
    dry_run: bool,
) -> Result<usize, store::Error> {
    let (mut removed_count, claimed) = (0, mailbox.list(State::Claimed)?);
    for entry in store::list_directory(&mailbox.work_directory())? {
        let path = mailbox.work_path(&entry.name);
        let is_old = store::stat(&path)?
            .is_some_and(|stat| context.now().duration_since(stat.changed) > STALE_FILE_AGE);
        if !is_old {
            continue;
        }
        let is_orphaned = match entry.name.split_once('.') {
            Some((token, _))
                if [REASON_SUFFIX, RESULT_SUFFIX].iter().any(|it| entry.name.ends_with(it)) =>
            {
                !claimed.iter().any(|claim| claim.name.contains(token))
            }
            _ => {
                entry.name.ends_with(".tmp")
                    || entry.name.ends_with(HOLDER_SUFFIX) && !Lock::is_held(&path)?
            }
        };
        removed_count +=
            usize::from(is_orphaned && (dry_run || mailbox.remove_work_file(&entry.name)?));
    }
    Ok(removed_count)
}
