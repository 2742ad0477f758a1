//! Reads stored files. Every message in a root is parsed by [`decode_message`].

use std::sync::Arc;
use std::time::Duration;

use super::{ReadResult, StoredMessage, UnreadableFile};
use crate::format::{Code, InputKind, ParseResult, Problem, SourceText};
use crate::message::{MAX_MESSAGE_BYTES, Timestamp};
use crate::post::context::Context;
use crate::store::pack::{Frame, PackEntryRef};
use crate::store::{self, Dir, FileContents, FileType, Location, MAX_FILE_BYTES};

/// How long a file that may be incomplete must stay unmodified before it counts as complete.
pub(crate) const DEBOUNCE_INTERVAL: Duration = Duration::from_secs(5);

/// Reads one file for a caller that must not guess after an I/O error. `None` if it has moved.
pub(crate) fn read_location(
    context: &Context,
    location: Location,
) -> Result<Option<ReadResult>, store::Error> {
    let contents = location.mailbox()?.read_file(location.state, &location.name)?;
    Ok(contents.map(|contents| decode_read_result(context, location, Ok(&contents))))
}

/// Reads one entry of a listing. `None` if it has moved. An I/O error makes it unreadable.
pub(crate) fn read_in_directory(
    context: &Context,
    directory: &Dir,
    location: Location,
    file_type: FileType,
) -> Option<ReadResult> {
    if file_type != FileType::File {
        return Some(Err(build_unreadable_file(location, format!("it is {file_type}"))));
    }
    let contents = directory.read(&location.name, MAX_FILE_BYTES).transpose()?;
    Some(decode_read_result(context, location, contents.as_ref()))
}

pub(crate) fn decode_read_result(
    context: &Context,
    location: Location,
    contents: Result<&FileContents, &store::Error>,
) -> ReadResult {
    match contents {
        Ok(FileContents { bytes, modified }) => {
            decode_message(context, location, bytes.as_deref(), *modified)
        }
        // The path is printed with the problem.
        Err(store::Error::Io { cause, path, .. }) if *path == location.path() => {
            Err(build_unreadable_file(location, cause.to_string()))
        }
        Err(error) => Err(build_unreadable_file(location, error.to_string())),
    }
}

pub(crate) fn decode_pack_entry(
    context: &Context,
    frame: &Arc<Frame>,
    entry: &PackEntryRef,
) -> ReadResult {
    decode_message(context, Location::packed(frame, entry), Some(entry.bytes), entry.modified())
}

/// `bytes` is `None` for a file that exceeds the size limit.
pub(crate) fn decode_message(
    context: &Context,
    location: Location,
    bytes: Option<&[u8]>,
    modified: Timestamp,
) -> ReadResult {
    let source = bytes.map(SourceText::decode);
    let parsed = parse_source(context, location.file_name(), source.as_ref());
    StoredMessage::new(location, parsed, bytes.unwrap_or_default(), modified)
}

/// `source` is `None` for a file that exceeds the size limit.
pub(crate) fn parse_source(
    context: &Context,
    file_name: &str,
    source: Option<&SourceText>,
) -> ParseResult {
    let input_kind = InputKind::from_name(file_name, InputKind::AnyMessage);
    match source {
        Some(source) => context.reader(input_kind).read(source.as_span()),
        None => Problem::too_large("the file", MAX_MESSAGE_BYTES).into(),
    }
}

/// When a file that may still be being written will count as complete. `None` if it already does.
///
/// Half of a text file can be a valid message, and half of a JSON file is a corrupt one.
pub(crate) fn get_debounce_deadline(
    context: &Context,
    file: Result<&StoredMessage, &UnreadableFile>,
) -> Option<Timestamp> {
    let modified = match file {
        Ok(stored) => stored.may_be_incomplete().then_some(stored.modified),
        Err(unreadable) => unreadable.modified.filter(|_| unreadable.is_corrupt()),
    }?;
    // A time far in the future is from another machine's clock, and must not be waited for.
    let now = context.now();
    (now.duration_since(modified).max(modified.duration_since(now)) < DEBOUNCE_INTERVAL)
        .then(|| modified.saturating_add(DEBOUNCE_INTERVAL))
}

fn build_unreadable_file(location: Location, reason: String) -> Box<UnreadableFile> {
    let hint = "a message must be a regular file that this user can read";
    let problem = Problem::new(Code::UnreadableFile, reason, hint);
    Box::new(UnreadableFile { location, problem, modified: None })
}
