//! Parses bytes into a [`Message`] and its [`Problem`]s, and serializes messages, in four formats.
//! It does no I/O.
//!
//! ```
//! use agentpost::format::{Reader, Verdict};
//!
//! let result = Reader::default().read("@ann → @bob [BUILD]!: Blocked on the schema".into());
//! assert_eq!(result.verdict(), Verdict::Valid);
//! assert_eq!(result.message.unwrap().topic().unwrap(), "BUILD");
//! ```
//!
//! [`Message`]: crate::message::Message

pub(crate) mod arrow;
mod content;
mod convert;
mod custom_schema;
mod extract;
pub(crate) mod fix;
mod front_matter;
mod json;
mod json_error;
mod json_keys;
mod json_repair;
mod labels;
mod legacy;
mod lint;
mod locate;
mod mailbox;
mod metered;
pub(crate) mod plain_text;
pub(crate) mod problem;
mod reader;
pub(crate) mod report;
mod rules;
mod schema;
mod schema_bundle;
mod schema_documents;
mod source;
mod spec;
mod split;
#[cfg(test)]
mod tests;
mod text_syntax;
mod yaml;

pub use convert::{Conversion, Defaults, convert};
pub(crate) use convert::{PROVENANCE_KEY, convert_for_delivery, map_fields, map_key};
pub use custom_schema::Schemas;
pub(crate) use extract::{
    ExtractedMessage, extract_json, extract_messages, find_importable_messages,
};
pub(crate) use fix::{FixedText, fix_bytes};
pub(crate) use front_matter::DeadLetter;
pub(crate) use locate::{FieldPath, locate_problem};
pub(crate) use plain_text::derive_subject;
pub use plain_text::describe;
pub(crate) use plain_text::text_field_name;
pub use problem::{Code, Level, Problem, RelatedPosition};
pub(crate) use problem::{Position, quote, truncate_chars};
pub use reader::{ParseResult, Reader, Verdict};
pub(crate) use report::{parse_ack_state, parse_body};
pub use schema::{add_custom_types, content_schema, message_schema};
pub(crate) use schema_documents::NestedDocument;
pub(crate) use source::has_escaped_ascii;
pub use source::{InputKind, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES, SourceSpan, SourceText};
pub use spec::Format;
pub(crate) use spec::content_field_type;
