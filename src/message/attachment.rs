//! The description of an attached file. Its bytes are stored apart from the message.

use serde::Serialize;

use super::json::Json;

/// The maximum size of one attachment in bytes.
pub const MAX_ATTACHMENT_BYTES: u64 = 64 << 20;
pub(crate) const MAX_ATTACHMENT_NAME_CHARS: usize = 255;

/// One element of a message's `attachments` field. Its name and hash are safe to use as file names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Attachment {
    name: String,
    size: u64,
    sha256: String,
}

/// Why a value does not describe an attachment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAttachment {
    /// The field is not an array.
    #[error("`attachments` must be an array")]
    NotAnArray,
    /// The name is missing, or is not a plain file name.
    #[error(
        "`name` must be a file name of 1 to 255 characters, without /, \\ or a control character"
    )]
    Name,
    /// The size is missing or out of range.
    #[error("`size` must be an integer from 0 to {MAX_ATTACHMENT_BYTES}")]
    Size,
    /// The hash is missing or malformed.
    #[error("`sha256` must be 64 lowercase hexadecimal digits")]
    Hash,
}

impl Attachment {
    /// Validates the three values.
    pub fn new(name: &str, size: u64, sha256: &str) -> Result<Self, InvalidAttachment> {
        if matches!(name, "" | "." | "..")
            || name.chars().count() > MAX_ATTACHMENT_NAME_CHARS
            || name.contains(|c: char| c == '/' || c == '\\' || c.is_ascii_control())
        {
            Err(InvalidAttachment::Name)
        } else if size > MAX_ATTACHMENT_BYTES {
            Err(InvalidAttachment::Size)
        } else if !is_sha256(sha256) {
            Err(InvalidAttachment::Hash)
        } else {
            Ok(Self { name: name.to_owned(), size, sha256: sha256.to_owned() })
        }
    }

    pub(crate) fn parse_list(value: Json) -> Result<Vec<Self>, InvalidAttachment> {
        let parse = |element: Json| {
            let get_text = |key| element.get(key).and_then(Json::as_str).unwrap_or_default();
            let size = element.get("size").and_then(Json::as_f64);
            let size = size.filter(|size| *size >= 0.0 && size.fract() == 0.0);
            Self::new(&get_text("name"), size.map_or(u64::MAX, |it| it as u64), &get_text("sha256"))
        };
        value.as_array().ok_or(InvalidAttachment::NotAnArray)?.into_iter().map(parse).collect()
    }

    /// The file name, without a directory.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The SHA-256 of the bytes, in lowercase hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
