//! The files of `.relay/`: the relay's lock and state, and a spool and dedup log per remote sender.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::cache::record_log;
use super::error::{Result, ignore_not_found};
use super::fs::{self, Lock, TempFile};
use super::mailbox::{Mailbox, State};
use super::root::Root;
use crate::message::{AgentName, Timestamp};

// Each contains a dot, so that it cannot collide with the name of a spool.
const LOCK_FILE: &str = "relay.lock";
const STATE_FILE: &str = "link.json";
const TEMP_STATE_FILE: &str = "link.tmp";
const MAX_STATE_FILE_BYTES: usize = 64 * 1024;
const MAX_PAGE_BYTES: usize = 1 << 30;

/// Acquires the relay lock if it is free, and removes the state of the previous relay.
pub(crate) fn try_lock(root: &Root) -> Result<Option<Lock>> {
    root.create_relay_directory()?;
    let lock = Lock::try_acquire(root.filesystem(), &root.relay_directory().join(LOCK_FILE))?;
    if lock.is_some() {
        fs::remove(&root.relay_directory().join(STATE_FILE))?;
    }
    Ok(lock)
}

pub(crate) fn is_running(root: &Root) -> Result<bool> {
    Lock::is_held(&root.relay_directory().join(LOCK_FILE))
}

pub(crate) fn write_state(root: &Root, bytes: &[u8]) -> Result<()> {
    let [temp_path, path] =
        [TEMP_STATE_FILE, STATE_FILE].map(|name| root.relay_directory().join(name));
    fs::remove(&temp_path)?;
    TempFile::write(root.filesystem(), temp_path, bytes, None)?.replace(&path)
}

pub(crate) fn read_state(root: &Root) -> Option<Vec<u8>> {
    fs::read_input(&root.relay_directory().join(STATE_FILE), MAX_STATE_FILE_BYTES).ok()?.bytes
}

/// Durably creates the spool mailbox of `sender`, if it is missing.
pub(crate) fn create_spool(root: &Root, sender: &AgentName) -> Result<Mailbox> {
    let spool = root.spool_mailbox(sender);
    root.create_relay_directory()?;
    for directory in [spool.path(), &spool.directory(State::Outbox), &dedup_directory(&spool)] {
        spool.filesystem().create_directory(directory)?;
    }
    Ok(spool)
}

/// Writes a spool file in place, without a sync. An existing one is left from a crash and may be
/// incomplete, so it is replaced.
pub(crate) fn write_spool_file(
    spool: &Mailbox,
    path: &Path,
    bytes: &[u8],
    modified: Timestamp,
) -> Result<()> {
    let write = || spool.filesystem().write_new(path, bytes, Some(modified));
    match write() {
        Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => {
            fs::remove(path).and_then(|_| write())
        }
        result => result,
    }
}

pub(crate) fn dedup_directory(spool: &Mailbox) -> PathBuf {
    spool.path().join("accepted")
}

/// Syncs each page of a dedup log, and its directory.
pub(crate) fn sync_dedup_pages<'a>(pages: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    fs::sync_all(&pages.flat_map(|page| page.ancestors().take(2)).collect::<Vec<_>>())
}

/// One file of a dedup log: a set of 128-bit digests.
#[derive(Debug)]
pub(crate) struct DedupPage {
    path: PathBuf,
    records: HashSet<[u64; 2]>,
    /// The length of the padding that completes a last record truncated by a crash.
    missing_byte_count: usize,
}

impl DedupPage {
    pub fn load(path: &Path) -> Result<Self> {
        let contents = ignore_not_found(fs::read_input(path, MAX_PAGE_BYTES))?;
        let mut bytes = contents.and_then(|contents| contents.bytes).unwrap_or_default();
        let missing_byte_count = bytes.len().next_multiple_of(size_of::<u128>()) - bytes.len();
        bytes.resize(bytes.len() + missing_byte_count, 0);
        Ok(Self {
            path: path.to_owned(),
            records: record_log::decode(&bytes).collect(),
            missing_byte_count,
        })
    }

    pub fn digest_count(&self) -> usize {
        self.records.len()
    }

    pub fn contains(&self, digest: u128) -> bool {
        self.records.contains(&split_digest(digest))
    }

    /// Appends those of `digests` that are new, without a sync.
    pub fn append(&mut self, spool: &Mailbox, digests: &[u128]) -> Result<()> {
        let mut bytes = vec![0; std::mem::take(&mut self.missing_byte_count)];
        let records = digests.iter().copied().map(split_digest);
        bytes.extend(record_log::encode(records.filter(|record| self.records.insert(*record))));
        spool.filesystem().append(&self.path, &bytes).map(drop)
    }
}

fn split_digest(digest: u128) -> [u64; 2] {
    [digest as u64, (digest >> u64::BITS) as u64]
}
