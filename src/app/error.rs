//! Exit statuses, and the conversion of any error to a code, a message and a hint.

use std::io;

use agentpost::format::{Code, Problem};
use agentpost::post::{self, ErrorKind};
use agentpost::store;

/// A command's exit status. If a command processes several items, the highest applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    #[default]
    Success,
    Invalid,
    Usage,
    NotFound,
    TimedOut,
    Io,
    Interrupted,
}

impl From<ExitStatus> for std::process::ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}

/// An error as the user sees it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CommandError {
    pub status: ExitStatus,
    pub code: String,
    pub message: String,
    pub hint: String,
}

impl CommandError {
    pub fn new(
        status: ExitStatus,
        code: &str,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { status, code: code.to_owned(), message: message.into(), hint: hint.into() }
    }

    /// Reports `problem` at its position in the file `path`.
    pub fn from_problem(path: &str, problem: &Problem) -> Self {
        let message = format!("{path}:{}:{}: {problem}", problem.line, problem.column);
        Self::new(ExitStatus::Invalid, &problem.code.to_string(), message, &problem.hint)
    }

    pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ExitStatus::Usage, "usage", message, hint)
    }
}

impl From<&post::Error> for CommandError {
    fn from(error: &post::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => ExitStatus::Invalid,
            ErrorKind::Usage => ExitStatus::Usage,
            ErrorKind::NotFound => ExitStatus::NotFound,
            ErrorKind::Io => ExitStatus::Io,
            ErrorKind::Interrupted => ExitStatus::Interrupted,
        };
        Self::new(status, error.code(), error.to_string(), error.hint())
    }
}

impl From<anyhow::Error> for CommandError {
    fn from(error: anyhow::Error) -> Self {
        if let Some(post_error) = error.downcast_ref::<post::Error>() {
            return Self { message: format!("{error:#}"), ..post_error.into() };
        }
        let error = match error.downcast::<store::Error>() {
            Ok(error) => return (&post::Error::from(error)).into(),
            Err(other) => other,
        };
        error
            .downcast()
            .unwrap_or_else(|error| Self::new(ExitStatus::Io, "io", format!("{error:#}"), ""))
    }
}

/// Whether the reader of stdout has exited, as `head` does. That is not reported.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// `done` also accepts a task id, which the hint for an unknown handle does not cover.
pub fn add_task_id_hint(error: post::Error) -> CommandError {
    let mut converted = CommandError::from(&error);
    if matches!(error, post::Error::UnknownHandle(_)) {
        converted.hint = "give a handle that `poll` printed, or the id of a task that you have \
                          received or claimed; `agentpost tasks` shows its owner"
            .to_owned();
    }
    converted
}

/// Appends `describe_syntax(field)` to the hint of each missing content field.
pub fn add_missing_field_hints(
    mut error: post::Error,
    describe_syntax: fn(&str) -> String,
) -> post::Error {
    if let post::Error::Invalid(problems) = &mut error {
        for problem in problems.iter_mut().filter(|problem| problem.code == Code::MissingField) {
            if let Some(field) = problem.pointer.strip_prefix("/content/") {
                problem.hint = format!("{}, {}", problem.hint, describe_syntax(field));
            }
        }
    }
    error
}
