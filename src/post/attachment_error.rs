//! The causes of a failure to send or save an attachment.

use crate::message::{InvalidAttachment, MAX_ATTACHMENT_BYTES};

/// Why an attachment cannot be sent or saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AttachmentError {
    /// The file exceeds [`MAX_ATTACHMENT_BYTES`].
    #[error("is larger than 64 MiB ({MAX_ATTACHMENT_BYTES} bytes)")]
    TooLarge,
    /// Its description is invalid.
    #[error("is invalid: {0}")]
    Invalid(InvalidAttachment),
    /// Two attachments of one message have this name.
    #[error("is given twice")]
    DuplicateName,
    /// The root has no bytes with its hash and size.
    #[error("is not in the root's .attachments/")]
    Missing,
    /// The bytes that were read do not have its hash.
    #[error("does not match its SHA-256")]
    Corrupt,
    /// Saving it would overwrite a file with other bytes.
    #[error("would overwrite an existing file")]
    TargetExists,
}

impl AttachmentError {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::TooLarge => "attachment-too-large",
            Self::Invalid(_) | Self::DuplicateName => "invalid-attachment",
            Self::Missing => "missing-attachment",
            Self::Corrupt => "corrupt-attachment",
            Self::TargetExists => "file-exists",
        }
    }

    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::TooLarge => "compress or split the file, or send its path",
            Self::Invalid(_) | Self::DuplicateName => "rename the file, and attach it again",
            Self::Missing | Self::Corrupt => {
                "its sender can store the file again with `agentpost send --attach FILE`"
            }
            Self::TargetExists => "name another directory: `agentpost show HANDLE --save DIR`",
        }
    }
}
