//! Moves attachments into and out of a root, and checks that a message's attachments are there.

use std::path::{Path, PathBuf};

use super::attachment_error::AttachmentError;
use super::context::Context;
use super::error::Result;
use crate::message::{Attachment, MAX_ATTACHMENT_BYTES, Message};
use crate::store::{self, Operation, blobs};

/// A file to attach, with its size and hash.
#[derive(Clone, Debug)]
pub struct AttachmentFile {
    path: PathBuf,
    attachment: Attachment,
}

impl AttachmentFile {
    /// Hashes the regular file at `path`, whose last component is the name of the attachment.
    ///
    /// A send reads the file again, and fails if anything but an append has changed it.
    pub fn open(path: &Path) -> Result<Self> {
        let to_error = |cause: AttachmentError| cause.with_name(path.display());
        let real_path = path.canonicalize().map_err(|cause| store::Error::Io {
            operation: Operation::Read,
            path: path.to_owned(),
            cause,
        })?;
        let digest = blobs::hash_file(&real_path, MAX_ATTACHMENT_BYTES)?;
        let (size, sha256) = digest.ok_or_else(|| to_error(AttachmentError::TooLarge))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let attachment = Attachment::new(&name, size, &sha256);
        let attachment = attachment.map_err(|cause| to_error(AttachmentError::Invalid(cause)))?;
        Ok(Self { path: real_path, attachment })
    }

    /// What the message says about the file.
    pub fn attachment(&self) -> &Attachment {
        &self.attachment
    }
}

/// The value of the `attachments` field for `files`.
pub(super) fn describe_files(files: &[AttachmentFile]) -> serde_json::Value {
    serde_json::json!(Vec::from_iter(files.iter().map(AttachmentFile::attachment)))
}

pub(super) fn check_unique_names(files: &[AttachmentFile]) -> Result<()> {
    let mut names = std::collections::BTreeSet::new();
    let duplicate = files.iter().map(|it| it.attachment.name()).find(|name| !names.insert(*name));
    duplicate.map_or(Ok(()), |name| Err(AttachmentError::DuplicateName.with_name(name)))
}

/// Stores `files` durably, for a message that is about to be published.
pub(super) fn store_files(context: &Context, files: &[AttachmentFile]) -> Result<()> {
    files.iter().try_for_each(|file| store_file(context, &file.path, &file.attachment))
}

fn store_file(context: &Context, source: &Path, attachment: &Attachment) -> Result<()> {
    blobs::pin(&context.root, attachment, context.now())?;
    if !blobs::insert(&context.root, source, attachment)? {
        return Err(AttachmentError::Corrupt.with_name(source.display()));
    }
    Ok(blobs::sync(&context.root, attachment)?)
}

/// Fails unless the root has every attachment of `message`. It writes nothing.
///
/// An invalid `attachments` field is a flaw like any other, and names no attachment.
pub(super) fn check_attachments(context: &Context, message: &Message) -> Result<()> {
    for attachment in message.attachments().unwrap_or_default() {
        if !blobs::has_size(&blobs::get_path(context.root.path(), &attachment), &attachment)? {
            return Err(AttachmentError::Missing.with_name(attachment.name()));
        }
    }
    Ok(())
}

/// Verifies and syncs the attachments of `message`, which is about to be published, and keeps a
/// concurrent `prune` from deleting them.
pub(super) fn retain_attachments(context: &Context, message: &Message) -> Result<()> {
    check_attachments(context, message)?;
    for attachment in message.attachments().unwrap_or_default() {
        blobs::pin(&context.root, &attachment, context.now())?;
        verify_blob(&blobs::get_path(context.root.path(), &attachment), &attachment)?;
        blobs::sync(&context.root, &attachment)?;
    }
    Ok(())
}

fn verify_blob(path: &Path, attachment: &Attachment) -> Result<()> {
    match store::stat(path)? {
        None => Err(AttachmentError::Missing.with_name(attachment.name())),
        Some(_) if blobs::has_bytes(path, attachment)? => Ok(()),
        Some(_) => Err(AttachmentError::Corrupt.with_name(attachment.name())),
    }
}

/// Copies the attachments of `message` from the root that contains the file `source`.
pub(super) fn import_attachments(
    context: &Context,
    message: &Message,
    source: &Path,
    dry_run: bool,
) -> Result<()> {
    for attachment in message.attachments().unwrap_or_default() {
        let source = std::path::absolute(source).unwrap_or_default();
        let mut paths = source.ancestors().map(|root| blobs::get_path(root, &attachment));
        let path = paths.find(|path| blobs::has_size(path, &attachment).unwrap_or(false));
        let path = path.unwrap_or_else(|| blobs::get_path(context.root.path(), &attachment));
        verify_blob(&path, &attachment)?;
        if !dry_run {
            store_file(context, &path, &attachment)?;
        }
    }
    Ok(())
}

pub(super) fn save_attachments(
    context: &Context,
    message: &Message,
    directory: &Path,
) -> Result<Vec<Attachment>> {
    let attachments = message.attachments();
    let attachments =
        attachments.map_err(|cause| AttachmentError::Invalid(cause).with_name("list"))?;
    let mut unsaved = Vec::new();
    for attachment in &attachments {
        let target = directory.join(attachment.name());
        if target.symlink_metadata().is_err() {
            verify_blob(&blobs::get_path(context.root.path(), attachment), attachment)?;
            unsaved.push(attachment);
        } else if target.is_symlink() || !blobs::has_bytes(&target, attachment)? {
            return Err(AttachmentError::TargetExists.with_name(target.display()));
        }
    }
    if !unsaved.is_empty() {
        blobs::extract(&context.root, &unsaved, directory)?;
    }
    Ok(attachments)
}
