//! Validation of the messages in arbitrary files, without a root.

mod conversation;
mod files;
mod location;

pub use conversation::{RetainedMessage, check_conversation};
pub(super) use files::validate_files;
pub use files::{ValidatedMessage, ValidationEvent, fix_file, validate_bytes, validate_paths};
pub use location::check_location;
