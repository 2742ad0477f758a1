//! The location of a file: in a mailbox directory, in a pack, or outside any root.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use super::claim::{Claim, ClaimKind};
use super::dead_letter::{self, DeadLetterReason};
use super::error::{Error, Result};
use super::file_name;
use super::fs;
use super::mailbox::{MAX_FILE_BYTES, Mailbox, State};
use super::pack::{Frame, PackEntry, PackEntryRef};
use crate::message::{AgentName, Timestamp};

/// The location of a file.
#[derive(Clone, Debug)]
pub struct Location {
    pub(crate) state: State,
    pub(crate) name: String,
    container: Container,
}

#[derive(Clone, Debug)]
enum Container {
    Directory(Mailbox),
    /// Names can repeat within a pack, so an entry is identified by its index in the frame.
    Packed(Arc<Frame>, u32),
    External(Arc<Path>),
}

impl Location {
    pub(crate) fn new(mailbox: &Mailbox, state: State, name: impl Into<String>) -> Self {
        Self { state, name: name.into(), container: Container::Directory(mailbox.clone()) }
    }

    pub(crate) fn packed(frame: &Arc<Frame>, file: &PackEntryRef) -> Self {
        let container = Container::Packed(Arc::clone(frame), file.index);
        Self { state: frame.pack.state, name: file.name().as_ref().into(), container }
    }

    /// A file outside any root. It has no mailbox, and filters treat it as pending.
    pub(crate) fn external(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self {
            state: State::Inbox,
            name: name.as_ref().into(),
            container: Container::External(path.into()),
        }
    }

    /// The mailbox that contains the file. It fails for an external file.
    pub(crate) fn mailbox(&self) -> Result<&Mailbox> {
        match &self.container {
            Container::Directory(mailbox) => Ok(mailbox),
            Container::Packed(frame, _) => Ok(&frame.pack.mailbox),
            Container::External(path) => Err(Error::RootNotDiscovered(path.to_path_buf())),
        }
    }

    /// The owner of the mailbox, or `unknown` for an external file.
    pub fn agent(&self) -> &AgentName {
        static UNKNOWN: LazyLock<AgentName> = LazyLock::new(AgentName::unknown);
        self.mailbox().map_or_else(|_| &*UNKNOWN, Mailbox::name)
    }

    /// The state of its directory, or of the directory that it was packed from.
    pub fn state(&self) -> State {
        self.state
    }

    /// The state's name, or `file` outside any root.
    pub fn state_name(&self) -> &'static str {
        if matches!(self.container, Container::External(_)) { "file" } else { self.state.as_str() }
    }

    /// The path of the file, or of its pack.
    pub fn path(&self) -> PathBuf {
        match &self.container {
            Container::Directory(mailbox) => mailbox.file_path(self.state, &self.name),
            Container::Packed(frame, _) => frame.pack.path().to_owned(),
            Container::External(path) => path.to_path_buf(),
        }
    }

    /// The path of its pack, if it is packed.
    pub fn pack(&self) -> Option<&Path> {
        self.frame_position().map(|(frame, _)| frame.pack.path())
    }

    /// Reads the stored bytes. `None` if the file has moved or exceeds the size limit.
    pub fn read_bytes(&self) -> Result<Option<Vec<u8>>> {
        Ok(match &self.container {
            Container::Directory(mailbox) => {
                mailbox.read_file(self.state, &self.name)?.and_then(|file| file.bytes)
            }
            Container::Packed(..) => self.read_pack_entry()?.map(|entry| entry.bytes),
            Container::External(path) => fs::read_input(path, MAX_FILE_BYTES)?.bytes,
        })
    }

    /// `None` if the file is not packed, or its pack has been removed.
    pub(crate) fn read_pack_entry(&self) -> Result<Option<PackEntry>> {
        let Some((frame, index)) = self.frame_position() else { return Ok(None) };
        Ok(frame.read_entries()?.into_iter().nth(index))
    }

    /// The message's own file name, without any claim, worker or due time.
    pub fn file_name(&self) -> &str {
        self.parse_claim().map_or_else(|| file_name::strip_prefix(&self.name), |(_, name)| name)
    }

    /// The agent that has claimed it, or had when it ended. An agent that finishes a message of
    /// its own mailbox is not recorded.
    pub fn worker(&self) -> Option<AgentName> {
        match self.state {
            State::Claimed => {
                self.claim().filter(|it| it.kind != ClaimKind::Backoff).map(|it| it.owner)
            }
            State::Failed | State::Cancelled | State::Archive => {
                file_name::parse_worker(&self.name)
            }
            _ => None,
        }
    }

    /// The due time in its name, if it is deferred by time alone.
    pub fn due_time(&self) -> Option<Timestamp> {
        file_name::parse_due_time(&self.name).filter(|_| self.state == State::Deferred)
    }

    /// Its name in `archive/` or `failed/`, which records a worker other than the mailbox's owner.
    pub(crate) fn format_final_name(&self) -> String {
        match self.worker().filter(|worker| worker != self.agent()) {
            Some(worker) => file_name::add_worker_prefix(self.file_name(), &worker),
            None => self.file_name().to_owned(),
        }
    }

    /// Its claim, if it is in `claimed/`.
    pub fn claim(&self) -> Option<Claim> {
        self.parse_claim().map(|(claim, _)| claim)
    }

    /// Its claim, if that is active at `now`.
    pub(crate) fn active_claim(&self, now: Timestamp) -> Option<Claim> {
        let mailbox = self.mailbox().ok()?;
        self.claim().filter(|claim| claim.is_active(now, || mailbox.is_holder_running(claim.token)))
    }

    /// Whether its name records an outcome that is not yet finalized.
    pub(crate) fn is_finalizing(&self) -> bool {
        self.claim()
            .is_some_and(|claim| matches!(claim.kind, ClaimKind::Completing | ClaimKind::Failing))
    }

    /// Why the message failed, if it is in `failed/` and its reason file is readable.
    pub fn read_failure(&self) -> Option<DeadLetterReason> {
        self.try_read_failure().ok()?
    }

    /// Like [`read_failure`](Self::read_failure), but reports an I/O error.
    pub(crate) fn try_read_failure(&self) -> Result<Option<DeadLetterReason>> {
        if self.state != State::Failed {
            return Ok(None);
        }
        dead_letter::read_reason(&dead_letter::reason_path(self.mailbox()?, &self.name))
    }

    /// The number of attempts that its claim records.
    pub fn attempts(&self) -> u32 {
        self.claim().map_or(0, |claim| claim.attempts)
    }

    /// A key that is equal for the files of one directory, or of one frame of a pack.
    pub(crate) fn source_key(&self) -> impl Ord {
        let frame = self.frame_position().map(|(frame, _)| std::ptr::from_ref(frame));
        (frame, self.state, self.agent().as_str())
    }

    /// Its frame and its index there, if it is packed.
    pub(crate) fn frame_position(&self) -> Option<(&Frame, usize)> {
        match &self.container {
            Container::Packed(frame, index) => Some((frame, *index as usize)),
            Container::Directory(_) | Container::External(_) => None,
        }
    }

    fn parse_claim(&self) -> Option<(Claim, &str)> {
        (self.state == State::Claimed).then(|| Claim::parse(&self.name))?
    }
}
