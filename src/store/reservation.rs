//! The reservations of a root: one JSON line each, in a file that is replaced under a lock.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::mailbox::MAX_FILE_BYTES;
use super::root::Root;
use crate::message::{AgentName, Timestamp};

const FILE_NAME: &str = "reservations.jsonl";

/// An advisory lease on a file, or on a directory and all that it contains.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    /// Relative to the top of the worktree, with `/` as the separator. The top itself is `.`.
    pub path: String,
    /// The agent that has it.
    pub holder: AgentName,
    /// Why.
    pub reason: Option<String>,
    /// The task with whose end it ends.
    pub task: Option<String>,
    /// When its lease ends.
    pub until: Timestamp,
    /// The top of the worktree in which it was made.
    pub worktree: PathBuf,
    /// The main worktree. Reservations of different repositories never conflict.
    pub repository: PathBuf,
}

impl fmt::Display for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { path, holder, until, worktree, .. } = self;
        write!(
            f,
            "{path} is reserved by {holder} in {} until {}",
            worktree.display(),
            until.format_rfc3339()
        )?;
        self.reason
            .as_ref()
            .or(self.task.as_ref())
            .map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

/// The reservations, expired ones too, whose path `is_relevant` accepts. Only those are fully parsed.
pub(crate) fn read_reservations(
    root: &Root,
    is_relevant: impl Fn(&str) -> bool,
) -> Result<Vec<Reservation>> {
    let mailbox = root.root_mailbox();
    let Some(file) = mailbox.read_work_file(FILE_NAME)? else { return Ok(Vec::new()) };
    let corrupt = |cause: &dyn fmt::Display| Error::Config {
        path: mailbox.work_path(FILE_NAME),
        reason: format!("{cause}; deleting the file ends every reservation"),
    };
    let text = String::from_utf8(file.bytes.ok_or_else(|| corrupt(&"it is too large"))?)
        .map_err(|it| corrupt(&it))?;
    let lines = text.lines().filter(|line| find_plain_path(line).is_none_or(&is_relevant));
    let reservations = lines.map(serde_json::from_str).collect::<Result<Vec<Reservation>, _>>();
    Ok(reservations
        .map_err(|it| corrupt(&it))?
        .into_iter()
        .filter(|it| is_relevant(&it.path))
        .collect())
}

/// The path at the start of a line, unless it has escapes.
fn find_plain_path(line: &str) -> Option<&str> {
    let (path, _) = line.strip_prefix(r#"{"path":""#)?.split_once('"')?;
    (!path.contains('\\')).then_some(path)
}

/// The caller holds the lock for reserving.
pub(crate) fn write_reservations(root: &Root, reservations: &[Reservation]) -> Result<()> {
    let mailbox = root.root_mailbox();
    let invalid = |reason| Error::Config { path: mailbox.work_path(FILE_NAME), reason };
    let lines = reservations.iter().map(|it| serde_json::to_string(it).map(|line| line + "\n"));
    let text = lines.collect::<Result<String, _>>().map_err(|error| invalid(error.to_string()))?;
    if text.len() > MAX_FILE_BYTES {
        return Err(invalid(format!(
            "it would exceed {MAX_FILE_BYTES} bytes; reserve directories instead of their files"
        )));
    }
    mailbox.replace_work_file(FILE_NAME, text.as_bytes())
}
