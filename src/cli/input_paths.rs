//! Expands `PATH` arguments to files.

use std::path::PathBuf;

use agentpost::format::Format;
use agentpost::internal::{FileMatcher, MatchedFiles};
use anyhow::Result;

use crate::app::error::{CommandError, ExitStatus};
use crate::app::input::{convert_read_error, is_stdin};
use crate::output::console::Console;

/// The extensions to read from a directory of messages in `format`.
pub fn extensions_for(format: Option<Format>) -> &'static [&'static str] {
    if format.is_none_or(Format::is_json) { &["json", "jsonl"] } else { &["txt"] }
}

pub fn build_matcher(
    extensions: &'static [&'static str],
    exclude: &[String],
) -> Result<FileMatcher> {
    FileMatcher::new(extensions, exclude)
        .map_err(|error| CommandError::usage(error.to_string(), "fix the --exclude pattern").into())
}

/// Returns whether `paths` includes stdin, and the files that the others match. Fails if there is
/// no input.
pub fn select_files(
    paths: &[PathBuf],
    extensions: &'static [&'static str],
    exclude: &[String],
    console: &mut Console,
) -> Result<(bool, MatchedFiles)> {
    let has_stdin = paths.iter().any(|path| is_stdin(path));
    let file_paths = paths.iter().filter(|path| !is_stdin(path));
    let mut matched = build_matcher(extensions, exclude)?.expand_paths(file_paths);
    if !has_stdin && matched.files.is_empty() && matched.errors.is_empty() {
        return Err(no_files_error(matched.skipped_count, extensions).into());
    }
    matched.errors.drain(..).for_each(|error| console.report_error(convert_read_error(error)));
    Ok((has_stdin, matched))
}

pub fn no_files_error(skipped: usize, extensions: &[&str]) -> CommandError {
    let message = format!("there are no files to read ({skipped} skipped)");
    let hint = if extensions.is_empty() {
        "check the path".to_owned()
    } else {
        format!(
            "only *.{} files are read from a directory, unless they are excluded",
            extensions.join(" and *.")
        )
    };
    CommandError::new(ExitStatus::NotFound, "no-files", message, hint)
}
