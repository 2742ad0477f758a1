//! Why a message failed, and the `.reason` file that records it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::file_name::{self, ClaimToken, REASON_SUFFIX};
use super::fs::{self, Dir};
use super::mailbox::{MAX_FILE_BYTES, Mailbox, State};
use crate::format::{SourceText, truncate_chars};

pub(crate) const MAX_REASON_CHARS: usize = 4000;

/// Why a message failed. Its sender gets this as the `error_code` of an `error`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum FailureCode {
    /// Its handler failed, or its recipient called `fail`.
    #[default]
    ProcessingError,
    /// It could not be read or delivered.
    InvalidMessage,
    /// It expired before it was claimed.
    Expired,
}

/// The contents of a failed message's `.reason` file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeadLetterReason {
    /// The kind of failure.
    pub code: FailureCode,
    /// A description of the failure.
    pub reason: String,
    /// The time of the failure, in RFC 3339 format.
    pub time: String,
    /// The number of attempts.
    pub attempts: u32,
    /// Whether it failed in the outbox, to which a retry returns it.
    pub undelivered: bool,
    /// The end of its handler's stdout and stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl DeadLetterReason {
    /// Reads the reason file of a message that is being imported. Another program's is plain text.
    pub(crate) fn read_for_import(message_path: &Path) -> Self {
        let mut path = message_path.as_os_str().to_owned();
        path.push(REASON_SUFFIX);
        let bytes =
            read_bytes(path.as_ref()).ok().flatten().filter(|bytes| !bytes.trim_ascii().is_empty());
        let bytes = bytes.unwrap_or_else(|| b"it had failed before it was imported".into());
        let parsed = serde_json::from_slice(&bytes).ok();
        parsed.filter(|parsed: &Self| !parsed.reason.is_empty()).unwrap_or_else(|| {
            let reason = truncate_chars(SourceText::decode(&bytes).text.trim(), MAX_REASON_CHARS);
            Self { reason, ..Self::default() }
        })
    }

    pub(super) fn to_line(&self) -> Vec<u8> {
        [serde_json::to_vec(self).unwrap_or_default(), vec![b'\n']].concat()
    }
}

/// The reason file of the message `name` in `failed/`.
pub(crate) fn reason_path(mailbox: &Mailbox, name: &str) -> PathBuf {
    mailbox.file_path(State::Failed, &file_name::add_reason_suffix(name))
}

/// The reason file of the failing claim `token`, until its message moves to `failed/`.
pub(crate) fn pending_reason_path(mailbox: &Mailbox, token: ClaimToken) -> PathBuf {
    mailbox.work_path(&file_name::add_reason_suffix(&token.to_string()))
}

pub(crate) fn read_reason(path: &Path) -> Result<Option<DeadLetterReason>> {
    Ok(read_bytes(path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Dir::open_parent(path)?.read(&name, MAX_FILE_BYTES)?.and_then(|file| file.bytes))
}

/// Returns `name`, with `token` as a suffix if `name` exists in `failed/`, looks like a reason file,
/// or would have a reason file that replaces something other than a reason file.
pub(crate) fn find_free_name(mailbox: &Mailbox, name: &str, token: ClaimToken) -> Result<String> {
    let is_reason = |bytes: Vec<u8>| {
        serde_json::from_slice(&bytes)
            .is_ok_and(|reason: DeadLetterReason| reason.to_line() == bytes)
    };
    let collides = name.ends_with(REASON_SUFFIX)
        || fs::stat(&mailbox.file_path(State::Failed, name))?.is_some()
        || (mailbox.read_file(State::Failed, &file_name::add_reason_suffix(name))?)
            .is_some_and(|file| !file.bytes.is_some_and(is_reason));
    Ok(if collides { file_name::add_collision_suffix(name, token) } else { name.to_owned() })
}

/// Separates the two fields in the `message` of an `error`. Stored messages contain it, so it is
/// part of the storage format.
const NOTIFICATION_SEPARATOR: &str = " failed: ";

pub(crate) fn format_notification_text(subject: &str, reason: &str) -> String {
    [subject, NOTIFICATION_SEPARATOR, reason].concat()
}

/// The reason in a text from [`format_notification_text`], or the whole of another program's text.
pub(crate) fn parse_notification_reason(text: &str) -> &str {
    text.split_once(NOTIFICATION_SEPARATOR).map_or(text, |(_, reason)| reason)
}

/// The reason text of [`FailureCode::Expired`].
pub(crate) const EXPIRED_REASON: &str = "it expired before it was processed";
