//! One agent's directories.

mod attributes;
mod sample;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;

pub use attributes::AgentProfile;
pub(super) use sample::MAX_SAMPLES_PER_DIRECTORY;

use super::config::Config;
use super::error::Result;
use super::file_name::{self, ClaimToken, ORIGINAL_SUFFIX, PACK_SUFFIX, REASON_SUFFIX};
use super::fs::{self, Dir, Entry, FileContents, FileType, Filesystem, Lock, Stat, TempFile};
use crate::format::InputKind;
use crate::message::{AgentName, MAX_MESSAGE_BYTES, Timestamp};

/// UTF-16 needs up to twice the bytes of UTF-8, plus a byte-order mark.
pub(crate) const MAX_FILE_BYTES: usize = 2 * MAX_MESSAGE_BYTES + 2;
/// The hidden directory of temporary files, locks and caches.
pub(super) const WORK_DIRECTORY: &str = ".work";
pub(crate) const HOLDER_SUFFIX: &str = ".holder";
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_LOG_BYTES: u64 = 512 * 1024;

/// A message's state, which is its directory. Messages normally move forward in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum State {
    /// Written, not yet delivered.
    Outbox,
    /// Delivered, but waiting for its due time or its dependencies.
    Deferred,
    /// Delivered and waiting.
    Inbox,
    /// Claimed by a worker, or waiting for its next attempt.
    Claimed,
    /// Failed permanently.
    Failed,
    /// Withdrawn by its sender.
    Cancelled,
    /// Processed.
    Archive,
    /// The sender's copy.
    Sent,
}

impl State {
    /// The directory's name.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The states of a message that has not ended.
    pub(crate) const OPEN: [Self; 4] = [Self::Outbox, Self::Deferred, Self::Inbox, Self::Claimed];

    /// Whether the mailbox's own agent wrote the messages in this state.
    pub fn is_outgoing(self) -> bool {
        matches!(self, Self::Outbox | Self::Sent)
    }
}

/// What a lock of a mailbox guards.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LockKind {
    /// Idempotent sends, routing, and the packing of `sent/`.
    Sending,
    /// The packing of `archive/`.
    Packing,
    /// The state of hook sessions.
    Announcing,
    /// Sends with dependencies, and the deletion of messages that they could depend on.
    Planning,
    /// The pinning and the removal of attachments.
    Attachments,
    /// The reservations of the root.
    Reserving,
    /// One of the agent's processes is in this state. Each concurrent one has its own index.
    Presence(&'static str, usize),
    /// The claims of one running process.
    Liveness(ClaimToken),
}

/// The directories of one agent. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Mailbox(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    path: PathBuf,
    name: AgentName,
    filesystem: Filesystem,
    config: Arc<Config>,
}

impl Mailbox {
    pub(super) fn new(
        path: PathBuf,
        name: AgentName,
        filesystem: Filesystem,
        config: Arc<Config>,
    ) -> Self {
        Self(Arc::new(Inner { path, name, filesystem, config }))
    }

    /// The agent's name, in the case of its directory.
    pub fn name(&self) -> &AgentName {
        &self.0.name
    }

    /// The agent's directory.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The directory of `state`.
    pub fn directory(&self, state: State) -> PathBuf {
        self.path().join(state.as_str())
    }

    pub(crate) fn file_path(&self, state: State, name: &str) -> PathBuf {
        // One allocation, since a listing prints a path for each message.
        let mut path = PathBuf::with_capacity(self.path().as_os_str().len() + name.len() + 16);
        path.extend([self.path(), state.as_str().as_ref(), name.as_ref()]);
        path
    }

    /// Whether this is a placeholder for an agent of another root.
    pub(crate) fn is_remote(&self) -> bool {
        self.0.config.remote().contains(self.name())
    }

    pub(super) fn filesystem(&self) -> Filesystem {
        self.0.filesystem
    }

    pub(super) fn exists(&self) -> Result<bool> {
        let has_directory = |state| {
            Ok(fs::stat(&self.directory(state))?.is_some_and(|s| s.kind == FileType::Directory))
        };
        Ok(has_directory(State::Inbox)?
            || has_directory(State::Outbox)?
            || self.has_stored_messages())
    }

    /// Lists the messages of `state`, including entries that should be messages but are unreadable.
    pub(crate) fn list(&self, state: State) -> Result<Vec<Entry>> {
        self.stream(state, |entries| entries.collect())
    }

    /// [`list`](Self::list), in the manner of [`fs::stream_directory`].
    pub(crate) fn stream<T: Send>(
        &self,
        state: State,
        consume: impl Fn(&mut dyn Iterator<Item = Entry>) -> T + Sync,
    ) -> Result<T> {
        let is_candidate =
            |entry: &Entry| self.is_message_candidate(state, &entry.name, entry.kind);
        match fs::stream_directory(&self.directory(state), |all| {
            consume(&mut all.filter(is_candidate))
        }) {
            // The root can contain other things whose names are valid agent names.
            Err(error)
                if error.io_kind() == Some(ErrorKind::NotADirectory) && !self.exists()? =>
            {
                Ok(consume(&mut std::iter::empty()))
            }
            consumed => consumed,
        }
    }

    /// The part of [`list`](Self::list) that has one of `names`, without listing the directory.
    pub(crate) fn find_entries<'a>(
        &self,
        state: State,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<Entry>> {
        let (directory, mut entries) = (self.open_directory(state)?, Vec::new());
        for name in names {
            if let Some(Stat { kind, inode, .. }) = directory.stat(name)?
                && self.is_message_candidate(state, name, kind)
            {
                entries.push(Entry { name: name.clone(), kind, inode });
            }
        }
        Ok(entries)
    }

    pub(crate) fn is_message_candidate(&self, state: State, name: &str, kind: FileType) -> bool {
        let is_sidecar = match state {
            State::Failed => name.ends_with(REASON_SUFFIX) && !self.has_reason_file(name),
            State::Sent => name.ends_with(ORIGINAL_SUFFIX),
            _ => false,
        };
        let is_plain_directory = kind == FileType::Directory
            && InputKind::from_name(name, InputKind::AnyMessage) != InputKind::Json;
        // A broad glob such as `*.json` must not hide the files that agentpost has delivered.
        let is_ignored = self.0.config.ignores(name)
            && state != State::Claimed
            && file_name::parse_id(name).is_none();
        !(is_sidecar || is_plain_directory || file_name::is_temporary_or_hidden(name) || is_ignored)
    }

    /// A file in `failed/` that has a reason file is a message, whatever its suffix.
    pub(crate) fn has_reason_file(&self, name: &str) -> bool {
        fs::exists(&self.file_path(State::Failed, &file_name::add_reason_suffix(name)))
    }

    pub(crate) fn open_directory(&self, state: State) -> Result<Dir> {
        Dir::open(self.directory(state))
    }

    /// Returns `None` if the file is missing.
    pub(crate) fn read_file(&self, state: State, name: &str) -> Result<Option<FileContents>> {
        self.open_directory(state)?.read(name, MAX_FILE_BYTES)
    }

    pub(super) fn history_directory(&self) -> PathBuf {
        self.path().join("history")
    }

    pub(crate) fn has_history(&self) -> Result<bool> {
        Ok(fs::stat(&self.history_directory())?.is_some_and(|it| it.kind == FileType::Directory))
    }

    pub(super) fn list_pack_names(&self, state: State) -> Result<Vec<String>> {
        let entries = fs::list_directory(&self.history_directory())?.into_iter();
        let names = entries.filter(|entry| entry.kind == FileType::File).map(|entry| entry.name);
        Ok(names
            .filter(|name| name.starts_with(state.as_str()) && name.ends_with(PACK_SUFFIX))
            .collect())
    }

    /// The path of a file whose deletion loses no message.
    pub(crate) fn work_path(&self, name: &str) -> PathBuf {
        self.work_directory().join(name)
    }

    pub(crate) fn work_directory(&self) -> PathBuf {
        self.path().join(WORK_DIRECTORY)
    }

    pub(super) fn generate_temp_path(&self) -> PathBuf {
        self.work_path(&format!("{}.tmp", Uuid::new_v4().simple()))
    }

    pub(crate) fn write_temp_file(
        &self,
        bytes: &[u8],
        modified: Option<Timestamp>,
    ) -> Result<TempFile> {
        TempFile::write(self.filesystem(), self.generate_temp_path(), bytes, modified)
    }

    /// Returns `None` if the file is missing.
    pub(crate) fn read_work_file(&self, name: &str) -> Result<Option<FileContents>> {
        Dir::open(self.work_directory())?.read(name, MAX_FILE_BYTES)
    }

    /// Replaces a file in `.work/` that is no cache, so that a crash leaves it complete.
    pub(crate) fn replace_work_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write_temp_file(bytes, None)?.sync()?.replace(&self.work_path(name))
    }

    /// An unreadable cache is empty.
    pub(crate) fn read_cache(&self, name: &str) -> Vec<u8> {
        let contents = Dir::open(self.work_directory()).and_then(|work| work.read(name, 1 << 30));
        contents.ok().flatten().and_then(|contents| contents.bytes).unwrap_or_default()
    }

    /// Replaces a cache, and ignores errors.
    pub(crate) fn write_cache(&self, name: &str, bytes: &[u8]) {
        let _ =
            self.write_temp_file(bytes, None).and_then(|file| file.replace(&self.work_path(name)));
    }

    pub(crate) fn discard_cache(&self, name: &str) {
        fs::discard(&self.work_path(name));
    }

    /// Returns whether the file existed.
    pub(crate) fn remove_work_file(&self, name: &str) -> Result<bool> {
        fs::remove(&self.work_path(name))
    }

    pub(crate) fn discard_lock_file(&self, kind: LockKind) {
        fs::discard(&self.lock_path(kind));
    }

    pub(crate) fn lock(&self, kind: LockKind) -> Result<Lock> {
        self.lock_with_timeout(kind, LOCK_TIMEOUT)
    }

    pub(crate) fn lock_with_timeout(&self, kind: LockKind, timeout: Duration) -> Result<Lock> {
        Lock::acquire(self.filesystem(), &self.lock_path(kind), timeout)
    }

    pub(crate) fn try_lock(&self, kind: LockKind) -> Result<Option<Lock>> {
        Lock::try_acquire(self.filesystem(), &self.lock_path(kind))
    }

    /// Whether a process holds the liveness lock of `token`. One that cannot be probed counts as held.
    pub(crate) fn is_holder_running(&self, token: ClaimToken) -> bool {
        Lock::is_held(&self.lock_path(LockKind::Liveness(token))).unwrap_or(true)
    }

    pub(crate) fn lock_path(&self, kind: LockKind) -> PathBuf {
        match kind {
            LockKind::Sending => self.work_path("sending.lock"),
            LockKind::Announcing => self.work_path("announcing.lock"),
            LockKind::Planning => self.work_path("planning.lock"),
            LockKind::Attachments => self.work_path("attachments.lock"),
            LockKind::Reserving => self.work_path("reserving.lock"),
            LockKind::Presence(state, index) => self.work_path(&format!("{state}.{index}.lock")),
            LockKind::Packing => self.work_path("packing.lock"),
            LockKind::Liveness(token) => self.work_path(&format!("{token}{HOLDER_SUFFIX}")),
        }
    }

    /// Appends to `errors.log`, which is rotated to `errors.log.1` when it is full.
    ///
    /// The caller reports the error too, so a failure to write the log is ignored.
    pub(crate) fn log_error(&self, line: &impl Serialize) {
        let (log, mut bytes) =
            (self.path().join("errors.log"), serde_json::to_vec(line).unwrap_or_default());
        bytes.push(b'\n');
        if self.filesystem().append(&log, &bytes).is_ok_and(|size| size > MAX_ERROR_LOG_BYTES) {
            let _ = fs::replace(&log, &self.path().join("errors.log.1"));
        }
    }
}

impl PartialEq for Mailbox {
    fn eq(&self, other: &Self) -> bool {
        self.name().as_str() == other.name().as_str()
    }
}
