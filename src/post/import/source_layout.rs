//! Infers the owner and state of a source file's messages from its path.

use std::path::{Path, PathBuf};

use crate::message::{AgentName, Message};
use crate::store::{self, FileType, State};

/// The number of ancestors searched for an agent's directory, as in `bob/inbox/archive/2026/x.json`.
const MAX_DEPTH: usize = 5;

/// The part of an agent's directory that contains a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SourceDirectoryKind {
    Inbox,
    Deferred,
    Archive,
    Failed,
    Cancelled,
    /// Messages that failed in the outbox.
    Undelivered,
    Outbox,
    Sent,
    Other,
}

impl SourceDirectoryKind {
    pub fn belongs_to_sender(self) -> bool {
        matches!(self, Self::Undelivered | Self::Outbox | Self::Sent)
    }

    pub fn belongs_to_recipient(self) -> bool {
        !self.belongs_to_sender() && self != Self::Other
    }

    /// The state of its messages in the recipient's mailbox.
    pub fn target_state(self) -> State {
        match self {
            Self::Archive | Self::Sent => State::Archive,
            Self::Failed | Self::Undelivered => State::Failed,
            Self::Deferred => State::Deferred,
            Self::Cancelled => State::Cancelled,
            Self::Inbox | Self::Outbox | Self::Other => State::Inbox,
        }
    }

    fn from_directory_name(directory: &Path) -> Option<Self> {
        Some(match directory.file_name()?.to_str()?.to_lowercase().as_str() {
            "inbox" => Self::Inbox,
            "outbox" => Self::Outbox,
            "sent" => Self::Sent,
            "failed" | "dlq" => Self::Failed,
            "deferred" => Self::Deferred,
            "cancelled" => Self::Cancelled,
            "archive" | "archives" | "archived" | "processed" | "history" => Self::Archive,
            _ => return None,
        })
    }

    /// Some projects keep a whole inbox in `inbox.json`.
    fn from_file_name(file: &Path) -> Option<Self> {
        match file.file_stem()?.to_str()?.to_lowercase().as_str() {
            "inbox" | "mailbox" => Some(Self::Inbox),
            "outbox" => Some(Self::Outbox),
            _ => None,
        }
    }

    /// The effective kind of a directory of this kind inside `outer`.
    fn nested_in(self, outer: Self) -> Self {
        match (self, outer) {
            (Self::Archive, Self::Outbox | Self::Sent) | (Self::Outbox, Self::Archive) => {
                Self::Sent
            }
            (Self::Failed, Self::Outbox | Self::Sent) => Self::Undelivered,
            (Self::Inbox, Self::Archive) => Self::Archive,
            _ => self,
        }
    }
}

#[derive(Debug)]
pub(super) struct SourceLayout {
    /// The agent's directory that contains the file, or the file itself if it is a team inbox.
    pub owner_directory: Option<PathBuf>,
    pub kind: SourceDirectoryKind,
    /// Whether the file is directly in the directory of `kind`, unlike one in `inbox/bob/`.
    pub is_direct: bool,
}

impl SourceLayout {
    pub fn detect(file: &Path) -> Self {
        let file = canonicalize_parent(file);
        if is_team_inbox(&file) {
            let kind = SourceDirectoryKind::Inbox;
            return Self { owner_directory: Some(file), kind, is_direct: true };
        }
        let (mut kind, mut is_direct) = (SourceDirectoryKind::from_file_name(&file), true);
        // In a maildir, `cur` has the messages that were read.
        if file.parent().is_some_and(|directory| directory.ends_with("inbox/cur")) {
            kind = Some(SourceDirectoryKind::Archive);
        }
        let mut is_mailbox = kind.is_some();
        for directory in skip_partitions(&file).ancestors().take(MAX_DEPTH) {
            match (SourceDirectoryKind::from_directory_name(directory), kind) {
                (Some(outer), _) => {
                    is_mailbox |=
                        matches!(outer, SourceDirectoryKind::Inbox | SourceDirectoryKind::Outbox);
                    kind = Some(kind.map_or(outer, |inner| inner.nested_in(outer)));
                }
                // Any project can have a directory named `archive`; an agent also has an inbox.
                (None, Some(kind)) if is_mailbox || has_inbox(directory) => {
                    return Self { owner_directory: Some(directory.into()), kind, is_direct };
                }
                (None, Some(kind)) if is_direct => {
                    return Self { owner_directory: None, kind, is_direct };
                }
                (None, Some(_)) => break,
                (None, None) if has_inbox(directory) => {
                    let owner_directory = is_direct.then(|| directory.into());
                    return Self { owner_directory, kind: SourceDirectoryKind::Other, is_direct };
                }
                (None, None) => is_direct = false,
            }
        }
        Self { owner_directory: None, kind: SourceDirectoryKind::Other, is_direct }
    }

    pub fn owner_name(&self) -> Option<&str> {
        Some(self.owner_directory.as_ref()?.file_name()?.to_str()?.trim_suffix(".json"))
    }

    /// The name of `file`, if that names the recipient of its `messages`, as it does where a team
    /// shares a directory: `team/inbox/alice.jsonl`.
    pub fn find_recipient_in_name<'a, 'm>(
        &self,
        file: &'a Path,
        is_list: bool,
        mut messages: impl Iterator<Item = &'m Message> + Clone,
    ) -> Option<&'a str> {
        let stem = file.file_stem()?.to_str()?;
        let name: AgentName = stem.parse().ok().filter(|_| self.kind.belongs_to_recipient())?;
        if messages.clone().any(|message| name.matches(&message.recipient())) {
            return (!name.is_broadcast()).then_some(stem);
        }
        // Without a recipient, accept only a list that is not attributed to one agent.
        let directory = self.owner_directory.as_ref().filter(|_| is_list && self.is_direct)?;
        let is_unaddressed = |message: &Message| {
            let recipient = AgentName::sanitize(&message.recipient());
            recipient.is_none_or(|recipient| recipient.is_broadcast())
        };
        let is_shared = may_be_agent_name(stem)
            && !messages.clone().all(|message| name.matches(&message.sender()))
            && messages.all(is_unaddressed)
            && !directory.join("outbox").is_dir();
        is_shared.then_some(stem)
    }
}

/// Whether `file` is the inbox of one member of a Claude Code team: `inboxes/NAME.json`.
pub(super) fn is_team_inbox(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "json")
        && file.parent().is_some_and(|directory| directory.ends_with("inboxes"))
}

/// Returns the directory of `file`, or the mailbox directory that it only subdivides, as in
/// `inbox/new` and `inbox/2027/01`.
fn skip_partitions(file: &Path) -> &Path {
    let directory = file.parent().unwrap_or(file);
    let is_number = |name: &str, length| name.len() == length && name.parse::<u16>().is_ok();
    for ancestor in directory.ancestors() {
        let (name, parent) = (ancestor.file_name().and_then(|it| it.to_str()), ancestor.parent());
        match name.zip(parent) {
            Some((name, _)) if is_number(name, 2) => {}
            Some((name, parent))
                if (is_number(name, 4) || name == "new" || name == "cur")
                    && SourceDirectoryKind::from_directory_name(parent).is_some() =>
            {
                return parent;
            }
            _ => break,
        }
    }
    directory
}

/// Describes `file` if it is one that amq or mcp_agent_mail keeps beside its messages.
pub(super) fn describe_auxiliary_file(file: &Path) -> Option<&'static str> {
    let directory = file.parent()?;
    let has_sibling = |directory: &Path, name| directory.with_file_name(name).is_dir();
    let is_receipts =
        |it: &Path| (it.ends_with("receipts") || it.ends_with("acks")) && has_sibling(it, "inbox");
    let is_attachments = |it: &Path| it.ends_with("attachments") && has_sibling(it, "agents");
    if directory.ends_with("tmp") && has_sibling(directory, "new") {
        Some("it is an incomplete delivery to a maildir")
    } else if directory.ancestors().take(2).any(is_receipts) {
        Some("it is a delivery receipt")
    } else if directory.ends_with("messages/threads") && has_sibling(directory.parent()?, "agents")
    {
        Some("it is a digest of the messages of a thread")
    } else {
        let is_attachment = directory.ancestors().take(3).any(is_attachments);
        is_attachment.then_some("it is an attachment of another tool, and is not copied")
    }
}

/// Whether `path` has the name of a directory or file in which an agent stores messages.
pub(super) fn has_mailbox_name(path: &Path) -> bool {
    SourceDirectoryKind::from_directory_name(path)
        .or_else(|| SourceDirectoryKind::from_file_name(path))
        .is_some()
}

/// Canonicalizes the parent of `file`, so that its ancestors have names even if it is `../x`.
pub(super) fn canonicalize_parent(file: &Path) -> PathBuf {
    let directory = Path::new(".").join(file.parent().unwrap_or(file));
    let canonical = directory.canonicalize().ok().zip(file.file_name());
    canonical.map_or_else(|| file.to_owned(), |(directory, name)| directory.join(name))
}

/// Whether a file's `stem` could name an agent, rather than its contents or a date.
fn may_be_agent_name(stem: &str) -> bool {
    const GENERIC_WORDS: [&str; 24] = [
        "all", "archive", "backlog", "backup", "batch", "data", "events", "export", "history",
        "inbox", "incoming", "log", "mail", "mailbox", "message", "messages", "msg", "msgs", "new",
        "old", "pending", "queue", "tasks", "unread",
    ];
    let mut words = stem.split(|c: char| !c.is_ascii_alphabetic());
    let is_generic =
        |word: &str| GENERIC_WORDS.iter().any(|generic| generic.eq_ignore_ascii_case(word));
    stem.starts_with(char::is_alphabetic) && !words.any(is_generic)
}

fn has_inbox(directory: &Path) -> bool {
    matches!(store::stat(&directory.join("inbox")), Ok(Some(stat)) if stat.kind == FileType::Directory)
}
