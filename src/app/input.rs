//! Reads an input argument: a file, or `-` for stdin.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use agentpost::format::{Code, MAX_BATCH_BYTES, Problem, SourceText};
use agentpost::internal::{FileContents, read_input, read_stream};
use agentpost::message::{Json, MAX_MESSAGE_BYTES, Timestamp};
use agentpost::post;
use agentpost::store::{self};
use anyhow::{Context, Result};

use super::error::{CommandError, ExitStatus};

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn display_name(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

pub fn read(path: &Path, max_bytes: usize) -> Result<FileContents> {
    if is_stdin(path) {
        let bytes = read_stream(io::stdin().lock(), max_bytes).context("cannot read stdin")?;
        return Ok(FileContents { bytes, modified: SystemTime::now().into() });
    }
    read_input(path, max_bytes).map_err(convert_read_error)
}

/// Reports a missing file or a directory as a user error instead of an I/O error.
pub fn convert_read_error(error: store::Error) -> anyhow::Error {
    match &error {
        store::Error::Io { path, cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
            let message = format!("no such file: {}", path.display());
            CommandError::new(ExitStatus::NotFound, "no-such-file", message, "check the path")
                .into()
        }
        store::Error::Io { path, cause, .. } if cause.kind() == io::ErrorKind::IsADirectory => {
            CommandError::usage(format!("{} is a directory", path.display()), "specify a file")
                .into()
        }
        _ => error.into(),
    }
}

/// Reads a file of messages.
pub fn read_batch(path: &Path) -> Result<Vec<u8>> {
    let too_large = || post::Error::from(Problem::too_large("the input", MAX_BATCH_BYTES));
    Ok(read(path, MAX_BATCH_BYTES)?.bytes.ok_or_else(too_large)?)
}

/// Reads a message body verbatim.
pub fn read_body(path: &Path) -> Result<String> {
    // UTF-16 takes up to twice the bytes.
    let bytes = read(path, 2 * MAX_MESSAGE_BYTES)?.bytes;
    let bytes = bytes
        .ok_or_else(|| post::Error::from(Problem::too_large("the text", MAX_MESSAGE_BYTES)))?;
    let source = SourceText::decode(&bytes);
    if source.has_invalid_utf8 || source.text.contains('\0') {
        let problem =
            Problem::new(Code::InvalidEncoding, "the text is not UTF-8", "save it as UTF-8");
        return Err(post::Error::from(problem).into());
    }
    Ok(source.text.into_owned())
}

/// Replaces each `-` in `arguments` with the handles on stdin, either bare or as `poll` prints
/// them.
pub fn read_handles(arguments: Vec<String>) -> Result<Vec<String>> {
    let mut handles = Vec::new();
    for argument in arguments {
        if argument == "-" {
            let message =
                format!("the list of handles is larger than the limit of {MAX_BATCH_BYTES} bytes");
            let bytes = read("-".as_ref(), MAX_BATCH_BYTES)?
                .bytes
                .ok_or_else(|| CommandError::usage(message, "split the list"))?;
            handles.extend(SourceText::decode(&bytes).text.lines().filter_map(parse_handle_line));
        } else {
            handles.push(argument);
        }
    }
    Ok(handles)
}

fn parse_handle_line(line: &str) -> Option<String> {
    // An indented line is part of a body, and must not be able to name a message.
    let line = Some(line.trim_end())
        .filter(|line| !line.is_empty() && !line.starts_with(char::is_whitespace))?;
    if let Some(handle) =
        Json::parse(line).ok().and_then(|record| record.get("delivery")?.get("handle")?.as_str())
    {
        return Some(handle.into_owned());
    }
    // A line of text output starts with a handle and a time. A bare file name may contain spaces.
    let mut words = line.split(' ');
    let first = words.next()?;
    let is_output = words.next().is_some_and(|word| word.parse::<Timestamp>().is_ok());
    Some(if is_output { first } else { line }.to_owned())
}
