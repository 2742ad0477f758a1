//! A stub is the smallest `.git` directory that git accepts as a repository.

use std::path::Path;

use crate::store::error::Result;
use crate::store::fs::{self, FileType, Filesystem, Stat, exists};

pub(in crate::store) const GIT: &str = ".git";
/// The file that identifies a stub. In the root's, the mtime is that of the last full check.
const MARKER: &str = "agentpost";
/// The content of [`MARKER`]. That of a root whose messages are tracked is empty.
pub(in crate::store) const MARKER_TEXT: &[u8] =
    b"This stub keeps `git clean -fdx` from deleting agentpost's messages.\n";

/// Whether the `.git` in `directory` is agentpost's.
pub(in crate::store) fn has_stub(directory: &Path) -> bool {
    stat_marker(directory).is_some() && !is_repository(directory)
}

/// `git init` writes a `config`, also into a stub.
pub(in crate::store) fn is_repository(directory: &Path) -> bool {
    let dot_git = directory.join(GIT);
    let is_link_file = || matches!(fs::stat(&dot_git), Ok(Some(s)) if s.kind == FileType::File);
    exists(&dot_git.join("config")) || is_link_file()
}

pub(in crate::store) fn create_stub(filesystem: Filesystem, directory: &Path) -> Result<()> {
    let stub = directory.join(GIT);
    for path in [&stub, &stub.join("objects"), &stub.join("refs")] {
        filesystem.create_directory(path)?;
    }
    let head = stub.join("HEAD");
    // An interrupted attempt can leave it empty.
    if fs::stat(&head)?.is_none_or(|stat| stat.size == 0) {
        fs::discard(&head);
        filesystem.write_new(&head, b"ref: refs/heads/main\n", None)?;
    }
    write_marker(filesystem, directory, MARKER_TEXT)
}

pub(in crate::store) fn write_marker(
    filesystem: Filesystem,
    directory: &Path,
    text: &[u8],
) -> Result<()> {
    let marker = directory.join(GIT).join(MARKER);
    fs::discard(&marker);
    filesystem.write_new(&marker, text, None)
}

pub(in crate::store) fn stat_marker(directory: &Path) -> Option<Stat> {
    fs::stat(&directory.join(GIT).join(MARKER)).ok()?
}
