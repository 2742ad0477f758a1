//! Reads files in parallel, and validates each message in them alone.

use std::path::{Path, PathBuf};

use crate::format::{
    Code, FieldPath, FixedText, InputKind, MAX_BATCH_BYTES, ParseResult, Problem, Reader,
    SourceSpan, SourceText, fix_bytes, locate_problem,
};
use crate::post::input_files::FileMatcher;
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::store::{self, State};

/// Limits the number of files whose results are in memory at once.
const MAX_CHUNK_FILES: usize = 4096;

/// One message of a file, with its validation result.
#[derive(Debug)]
pub struct ValidatedMessage<'a> {
    /// Its text and position in the file.
    pub span: SourceSpan<'a>,
    /// Its verdict and problems.
    pub parsed: ParseResult,
}

impl ValidatedMessage<'_> {
    /// Adds a problem about `field`, in source order.
    pub(super) fn add_problem(&mut self, field: FieldPath, problem: Problem) {
        self.parsed.problems.push(locate_problem(self.span, self.parsed.format, field, problem));
        self.parsed.problems.sort_by_key(|problem| problem.span.start);
    }
}

impl From<Problem> for ValidatedMessage<'_> {
    fn from(problem: Problem) -> Self {
        Self { span: "".into(), parsed: problem.into() }
    }
}

/// What [`validate_paths`] reports.
#[derive(Debug)]
pub enum ValidationEvent<'a, T> {
    /// A file, and the result for each of its messages.
    File(&'a Path, Vec<T>),
    /// A number of files that did not match, and those among them that no pattern excluded.
    Skipped(usize, Vec<PathBuf>),
    /// A directory argument without a matching file.
    EmptyDirectory(PathBuf),
    /// A path that does not exist or cannot be listed.
    PathError(store::Error),
}

/// Validates each message in `bytes` and returns the results of `map`, in order.
///
/// `bytes` is `None` if the input exceeded the size limit.
pub fn validate_bytes<T: Send>(
    reader: &Reader,
    bytes: Option<&[u8]>,
    map: impl Fn(ValidatedMessage) -> T + Sync + Send,
) -> Vec<T> {
    validate_messages(reader, bytes, || false, map)
}

/// Validates the files that `matcher` expands `paths` to, in parallel, and calls `report` in order.
///
/// Stops at the first error of `report`. A JSON file in an inbox or outbox must be one message.
pub fn validate_paths<T: Send, E>(
    reader: &Reader,
    matcher: &FileMatcher,
    paths: &[PathBuf],
    map: impl Fn(&Path, ValidatedMessage) -> T + Sync + Send,
    mut report: impl FnMut(ValidationEvent<T>) -> Result<(), E>,
) -> Result<(), E> {
    for chunk in paths.chunks(MAX_CHUNK_FILES) {
        // A path that can be read is a file, so only the others need a `stat` by `matcher`.
        let try_validate = |path: &Path| {
            let read = || store::read_input_bytes(path, MAX_BATCH_BYTES).ok();
            let bytes = matcher.accepts_file(path).then(read)??;
            Some(validate_file(reader, path, bytes.as_deref(), is_in_queue, &map))
        };
        let results = map_parallel(chunk.iter().collect(), PARALLEL_THRESHOLD, |path| {
            (path, try_validate(path))
        });
        let mut results = results.into_iter().peekable();
        while let Some((path, messages)) = results.next() {
            if let Some(messages) = messages {
                report(ValidationEvent::File(path, messages))?;
                continue;
            }
            let following = std::iter::from_fn(|| results.next_if(|(_, it)| it.is_none()));
            let matched = matcher.expand_paths([path].into_iter().chain(following.map(|it| it.0)));
            report(ValidationEvent::Skipped(matched.skipped_count, matched.unmatched))?;
            for directory in matched.empty_directories {
                report(ValidationEvent::EmptyDirectory(directory))?;
            }
            for error in matched.errors {
                report(ValidationEvent::PathError(error))?;
            }
            for files in matched.files.chunks(MAX_CHUNK_FILES) {
                let results = validate_files(reader, files, is_in_queue, &map);
                for (path, messages) in files.iter().zip(results) {
                    report(ValidationEvent::File(path, messages))?;
                }
            }
        }
    }
    Ok(())
}

/// Validates `paths` in parallel. A file that cannot be read counts as one unreadable message.
pub(in crate::post) fn validate_files<T: Send>(
    reader: &Reader,
    paths: &[PathBuf],
    is_single_message: fn(&Path) -> bool,
    map: impl Fn(&Path, ValidatedMessage) -> T + Sync + Send,
) -> Vec<Vec<T>> {
    map_parallel(paths.iter().collect(), PARALLEL_THRESHOLD, |path| {
        match store::read_input_bytes(path, MAX_BATCH_BYTES) {
            Ok(bytes) => validate_file(reader, path, bytes.as_deref(), is_single_message, &map),
            Err(error) => {
                let hint = "check that the file exists and is readable";
                vec![map(path, Problem::new(Code::UnreadableFile, error.to_string(), hint).into())]
            }
        }
    })
}

fn validate_file<T: Send>(
    reader: &Reader,
    path: &Path,
    bytes: Option<&[u8]>,
    is_single_message: fn(&Path) -> bool,
    map: impl Fn(&Path, ValidatedMessage) -> T + Sync + Send,
) -> Vec<T> {
    let reader = adapt_reader(reader, path);
    validate_messages(&reader, bytes, || is_single_message(path), |message| map(path, message))
}

/// Repairs `bytes`, the contents of the file `path`, except for the `ignored` kinds of problem.
/// Returns `None` if nothing changes.
pub fn fix_file(reader: &Reader, path: &Path, bytes: &[u8], ignored: &[Code]) -> Option<FixedText> {
    fix_bytes(&adapt_reader(reader, path), bytes, ignored)
}

/// Returns a reader that expects what the extension of `path` implies.
fn adapt_reader<'a>(reader: &Reader<'a>, path: &Path) -> Reader<'a> {
    let is_text = reader.format.is_some_and(|format| !format.is_json());
    let input_kind =
        if is_text { InputKind::Unknown } else { InputKind::from_name(path, reader.input_kind) };
    Reader { input_kind, ..*reader }
}

/// JSON input is not split into several messages if `is_single_message` returns true.
fn validate_messages<T: Send>(
    reader: &Reader,
    bytes: Option<&[u8]>,
    is_single_message: impl FnOnce() -> bool,
    map: impl Fn(ValidatedMessage) -> T + Sync + Send,
) -> Vec<T> {
    let Some(bytes) = bytes else {
        return vec![map(Problem::too_large("the input", MAX_BATCH_BYTES).into())];
    };
    let source = SourceText::decode(bytes);
    let mut spans = reader.split(&source);
    let is_split = spans.first().is_some_and(|first| first.text.len() < source.text.len());
    if is_split && reader.is_json(&source.text) && is_single_message() {
        spans = vec![source.as_span()];
    }
    map_parallel(spans, 4 * PARALLEL_THRESHOLD, |span| {
        map(ValidatedMessage { span, parsed: reader.read(span) })
    })
}

/// Whether `path` is directly in an inbox or outbox, where no consumer splits a JSON file.
fn is_in_queue(path: &Path) -> bool {
    let directory = Path::new(".").join(path.parent().unwrap_or(path));
    let is_queue = |directory: &Path| {
        [State::Inbox, State::Outbox].iter().any(|state| directory.ends_with(state.as_str()))
    };
    is_queue(&directory) || directory.canonicalize().is_ok_and(|canonical| is_queue(&canonical))
}
