//! Decides whether a file passes, and renders its problems.

use std::path::{Path, PathBuf};

use agentpost::format::{Code, Format, Problem, SourceSpan, Verdict};
use agentpost::internal::ValidatedMessage;
use serde::Serialize;

use super::ci;
use crate::app::error::ExitStatus;
use crate::app::input::display_name;
use crate::output::diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    Text { color: bool },
    Json,
    Short,
    Github,
    Junit,
}

#[derive(Debug)]
pub struct Reporter<'a> {
    pub output_format: OutputFormat,
    pub strict: bool,
    pub expect_invalid: bool,
    /// The problem that each file must have.
    pub expected_code: Option<Code>,
    pub ignored: &'a [Code],
    /// Canonical.
    pub schemas_directory: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct MessageResult {
    line: usize,
    format: Option<Format>,
    pub verdict: Verdict,
    problems: Vec<Problem>,
    /// Its record or its problems, rendered.
    #[serde(skip)]
    text: String,
}

impl MessageResult {
    pub fn has_warnings(&self) -> bool {
        self.problems.iter().any(|problem| !problem.is_error())
    }

    fn has_problem(&self, code: Code) -> bool {
        self.problems.iter().any(|problem| problem.code == code)
    }

    fn render_record(&self, path: &Path) -> String {
        #[derive(Serialize)]
        struct Record<'a> {
            path: String,
            #[serde(flatten)]
            result: &'a MessageResult,
        }
        let record = serde_json::to_string(&Record { path: display_name(path), result: self });
        // A CI runner interprets `##[` anywhere in a line, so the bracket is written as an escape.
        record.unwrap_or_default().replace("##[", "##\\u005b") + "\n"
    }
}

impl Reporter<'_> {
    /// Returns `None` for input that is no message, if the reason is ignored.
    pub fn evaluate_message(
        &self,
        path: &Path,
        validated: ValidatedMessage,
    ) -> Option<MessageResult> {
        let ValidatedMessage { span, mut parsed } = validated;
        parsed.problems.retain(|problem| !self.is_ignored(path, problem.code));
        let (line, format, verdict) = (span.start.line, parsed.format, parsed.verdict());
        if verdict == Verdict::Unreadable && !parsed.problems.iter().any(Problem::is_error) {
            return None;
        }
        let mut result =
            MessageResult { line, format, verdict, problems: parsed.problems, text: String::new() };
        if self.output_format == OutputFormat::Json {
            result.text = result.render_record(path);
        } else if !self.expect_invalid || result.has_problem(Code::UnreadableFile) {
            result.text = result.problems.iter().map(|it| self.render(path, &span, it)).collect();
        }
        Some(result)
    }

    /// Below the schema directory, JSON that is not a message is a schema.
    fn is_ignored(&self, path: &Path, code: Code) -> bool {
        let contains_path =
            |it: &PathBuf| path.canonicalize().is_ok_and(|path| path.starts_with(it));
        self.ignored.contains(&code)
            || code == Code::NotAMessage
                && self.schemas_directory.as_ref().is_some_and(contains_path)
    }

    /// Returns the exit status and the output for one file, which has at least one message.
    pub fn evaluate_file(&self, path: &Path, file: &mut [MessageResult]) -> (ExitStatus, String) {
        let is_valid = file.iter().all(|message| {
            message.verdict == Verdict::Valid && !(self.strict && message.has_warnings())
        });
        let status = if file.iter().any(|message| message.has_problem(Code::UnreadableFile)) {
            ExitStatus::Io
        } else if let Some(problem) = self.find_unmet_expectation(file, is_valid) {
            let first = &mut file[0];
            first.text = self.render(path, &"".into(), &problem);
            first.problems.push(problem);
            if self.output_format == OutputFormat::Json {
                first.text = first.render_record(path);
            }
            ExitStatus::Invalid
        } else if is_valid || self.expect_invalid {
            ExitStatus::Success
        } else {
            ExitStatus::Invalid
        };
        (status, file.iter().map(|message| message.text.as_str()).collect())
    }

    fn find_unmet_expectation(&self, file: &[MessageResult], is_valid: bool) -> Option<Problem> {
        let first_problem = file.iter().flat_map(|message| &message.problems).next();
        match (self.expected_code, first_problem) {
            (Some(code), _) if file.iter().any(|message| message.has_problem(code)) => None,
            (Some(code), Some(actual)) => {
                let message =
                    format!("expected the problem {code}, but found {}: {actual}", actual.code);
                let problem =
                    Problem::new(Code::MissingProblem, message, "correct the file, or move it");
                Some(Problem { line: actual.line, column: actual.column, ..problem })
            }
            _ => (self.expect_invalid && is_valid).then(|| {
                let message = "the file is valid, and was expected not to be";
                Problem::new(Code::UnexpectedlyValid, message, "make it invalid, or move it")
            }),
        }
    }

    pub fn render(&self, path: &Path, span: &SourceSpan, problem: &Problem) -> String {
        let path = display_name(path);
        match self.output_format {
            OutputFormat::Github => ci::render_annotation(&path, problem, self.strict),
            OutputFormat::Short => diagnostic::render_short(&path, problem),
            other => diagnostic::render(
                &path,
                span,
                problem,
                other == OutputFormat::Text { color: true },
            ),
        }
    }
}
