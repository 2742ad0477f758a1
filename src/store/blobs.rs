//! The bytes of attachments: one blob for each SHA-256, in `.attachments/`.
//!
//! A writer pins a blob before it publishes a message that names it. Pinning and removal hold one
//! lock, so a removal either sees the pin, or has finished before the writer looks for the blob.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};
use uuid::Uuid;

use super::error::{Error, Operation, Result};
use super::fs::{self, FileType, OpenFile, RenameResult, TempFile};
use super::mailbox::LockKind;
use super::root::{ATTACHMENT_DIRECTORY, Root};
use crate::message::{AgentName, Attachment, Timestamp, is_sha256};

const BUFFER_BYTES: usize = 1 << 20;
const PIN_SUFFIX: &str = ".pin";

/// The path of the blob of `attachment` in the root at `root_path`.
pub(crate) fn get_path(root_path: &Path, attachment: &Attachment) -> PathBuf {
    root_path.join(ATTACHMENT_DIRECTORY).join(attachment.sha256())
}

/// Returns the size and SHA-256 of a regular file, or `None` if it exceeds `max_bytes`.
pub(crate) fn hash_file(path: &Path, max_bytes: u64) -> Result<Option<(u64, String)>> {
    let file = OpenFile::open(path)?.ok_or_else(|| Error::not_found(path))?;
    if file.size > max_bytes {
        return Ok(None);
    }
    let mut hasher = Context::new(&SHA256);
    read_chunks(&file, file.size).try_for_each(|chunk| chunk.map(|it| hasher.update(&it)))?;
    let digits = hasher.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Some((file.size, digits)))
}

fn read_chunks(file: &OpenFile, size: u64) -> impl Iterator<Item = Result<Vec<u8>>> {
    let end = size.min(file.size) as usize;
    (0..end).step_by(BUFFER_BYTES).map(move |start| file.read(start..end.min(start + BUFFER_BYTES)))
}

/// Whether `path` is a regular file with the size of `attachment`.
pub(crate) fn has_size(path: &Path, attachment: &Attachment) -> Result<bool> {
    Ok(fs::stat(path)?.is_some_and(|it| it.kind == FileType::File && it.size == attachment.size()))
}

/// Whether `path` is a regular file with the bytes of `attachment`.
pub(crate) fn has_bytes(path: &Path, attachment: &Attachment) -> Result<bool> {
    Ok(has_size(path, attachment)?
        && hash_file(path, attachment.size())?.is_some_and(|it| it.1 == attachment.sha256()))
}

/// Copies the first `attachment.size()` bytes of `source`, so that a log may grow meanwhile.
/// Returns `None` if the copy does not have the hash of `attachment`.
fn copy_verified(
    root: &Root,
    source: &Path,
    temp_path: PathBuf,
    attachment: &Attachment,
) -> Result<Option<TempFile>> {
    let file = OpenFile::open(source)?.ok_or_else(|| Error::not_found(source))?;
    let copy = TempFile::write(root.filesystem(), temp_path, b"", None)?;
    for chunk in read_chunks(&file, attachment.size()) {
        root.filesystem().append(copy.as_ref(), &chunk?)?;
    }
    has_bytes(copy.as_ref(), attachment)?.then(|| copy.sync()).transpose()
}

/// Stores `source` as the blob of `attachment`, unless that is intact already. Returns false if
/// `source` has other bytes. The blob is durable after [`sync`].
pub(crate) fn insert(root: &Root, source: &Path, attachment: &Attachment) -> Result<bool> {
    let path = get_path(root.path(), attachment);
    if has_bytes(&path, attachment)? {
        return Ok(true);
    }
    let temp_path = root.root_mailbox().generate_temp_path();
    let Some(copy) = copy_verified(root, source, temp_path, attachment)? else { return Ok(false) };
    root.create_hidden_directory(ATTACHMENT_DIRECTORY)?;
    copy.replace(&path).map(|()| true)
}

/// Makes a blob durable, whichever process or program wrote it.
pub(crate) fn sync(root: &Root, attachment: &Attachment) -> Result<()> {
    let directory = root.path().join(ATTACHMENT_DIRECTORY);
    fs::sync_all(&[get_path(root.path(), attachment).as_path(), &directory, root.path()])
}

/// Records that the blob of `attachment`, which need not exist yet, is in use at `now`.
pub(crate) fn pin(root: &Root, attachment: &Attachment, now: Timestamp) -> Result<()> {
    let work = root.root_mailbox();
    let _lock = work.lock(LockKind::Attachments)?;
    let path = work.work_path(&format!("{}{PIN_SUFFIX}", attachment.sha256()));
    work.write_temp_file(b"", Some(now))?.replace(&path)
}

/// Lists the hashes of the blobs that were neither written nor pinned since `cutoff`.
pub(crate) fn list_idle(root: &Root, cutoff: Timestamp) -> Result<Vec<String>> {
    let mut hashes = Vec::new();
    for entry in fs::list_directory(&root.path().join(ATTACHMENT_DIRECTORY))? {
        if is_sha256(&entry.name) && is_idle(root, &entry.name, cutoff)? {
            hashes.push(entry.name);
        }
    }
    Ok(hashes)
}

fn is_idle(root: &Root, sha256: &str, cutoff: Timestamp) -> Result<bool> {
    let blob = fs::stat(&root.path().join(ATTACHMENT_DIRECTORY).join(sha256))?;
    let pin = fs::stat(&root.root_mailbox().work_path(&format!("{sha256}{PIN_SUFFIX}")))?;
    Ok(blob.is_none_or(|it| it.changed < cutoff) && pin.is_none_or(|it| it.modified < cutoff))
}

/// Removes a blob and its pin, unless it was used since `cutoff`. Returns whether it did.
pub(crate) fn remove_if_idle(root: &Root, sha256: &str, cutoff: Timestamp) -> Result<bool> {
    let work = root.root_mailbox();
    let _lock = work.lock(LockKind::Attachments)?;
    if !is_idle(root, sha256, cutoff)? {
        return Ok(false);
    }
    work.remove_work_file(&format!("{sha256}{PIN_SUFFIX}"))?;
    fs::remove(&root.path().join(ATTACHMENT_DIRECTORY).join(sha256))
}

/// Removes the old pins of blobs that were never stored, as after a failed transfer.
pub(crate) fn remove_orphaned_pins(root: &Root, cutoff: Timestamp) -> Result<()> {
    for entry in fs::list_directory(&root.root_mailbox().work_directory())? {
        if let Some(sha256) = entry.name.strip_suffix(PIN_SUFFIX)
            && fs::stat(&root.path().join(ATTACHMENT_DIRECTORY).join(sha256))?.is_none()
        {
            remove_if_idle(root, sha256, cutoff)?;
        }
    }
    Ok(())
}

/// Copies the blobs of `attachments` into `directory` under their names: all, or after an error none.
pub(crate) fn extract(root: &Root, attachments: &[&Attachment], directory: &Path) -> Result<()> {
    let to_error = |path, kind: ErrorKind| Error::Io {
        operation: Operation::Create,
        path,
        cause: kind.into(),
    };
    root.filesystem().create_root(directory)?;
    let mut copies = Vec::new();
    for attachment in attachments {
        let (source, target) =
            (get_path(root.path(), attachment), directory.join(attachment.name()));
        // On Windows, a name such as `C:x` replaces the directory.
        if target.file_name() != Some(attachment.name().as_ref()) {
            return Err(to_error(target, ErrorKind::InvalidFilename));
        }
        let temp_path = directory.join(format!(".{}.tmp", Uuid::new_v4().simple()));
        let copy = copy_verified(root, &source, temp_path, attachment)?;
        copies
            .push((copy.ok_or_else(|| to_error(target.clone(), ErrorKind::InvalidData))?, target));
    }
    let mut created = Vec::new();
    let result = copies.into_iter().try_for_each(|(copy, target)| match copy.rename(&target)? {
        RenameResult::Renamed => {
            created.push(target);
            Ok(())
        }
        RenameResult::TargetExists => Err(to_error(target, ErrorKind::AlreadyExists)),
        RenameResult::SourceMissing => Err(to_error(target, ErrorKind::NotFound)),
    });
    result.inspect_err(|_| created.iter().for_each(|path| fs::discard(path)))
}

/// Reads up to `max_bytes` of a blob from `offset`. The result is empty if the blob is missing.
pub(crate) fn read_chunk(
    root: &Root,
    attachment: &Attachment,
    offset: u64,
    max_bytes: u64,
) -> Result<Vec<u8>> {
    let Some(file) = OpenFile::open(&get_path(root.path(), attachment))? else {
        return Ok(Vec::new());
    };
    let start = offset.min(file.size);
    file.read(start as usize..file.size.min(start + max_bytes) as usize)
}

/// The first bytes of a blob that is arriving from another root. They survive a restart.
pub(crate) struct PartialBlob<'a> {
    root: &'a Root,
    attachment: &'a Attachment,
    path: PathBuf,
    pub size: u64,
}

impl<'a> PartialBlob<'a> {
    /// Each `sender` has its own file, so that it cannot corrupt the transfer of another.
    pub fn open(root: &'a Root, sender: &AgentName, attachment: &'a Attachment) -> Result<Self> {
        let path = root.root_mailbox().work_path(&format!("{}.{sender}.tmp", attachment.sha256()));
        Ok(Self { root, attachment, size: fs::stat(&path)?.map_or(0, |stat| stat.size), path })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.size = self.root.filesystem().append(&self.path, bytes)?;
        Ok(())
    }

    /// Moves the file into `.attachments/`. Returns false, and removes it, if its hash is wrong.
    pub fn finish(mut self) -> Result<bool> {
        // An empty attachment has no chunk that would create the file.
        self.append(b"")?;
        if !has_bytes(&self.path, self.attachment)? {
            return fs::remove(&self.path).map(|_| false);
        }
        fs::sync(&self.path)?;
        self.root.create_hidden_directory(ATTACHMENT_DIRECTORY)?;
        fs::replace(&self.path, &get_path(self.root.path(), self.attachment)).map(|()| true)
    }
}
