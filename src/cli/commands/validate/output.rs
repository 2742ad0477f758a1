//! Prints the results of `validate`, in file order.

use std::path::{Path, PathBuf};

use agentpost::format::{Code, Problem};
use agentpost::internal::ValidationEvent;
use agentpost::store;
use anyhow::Result;

use super::ci;
use super::reporter::{MessageResult, OutputFormat, Reporter};
use super::summary::Summary;
use crate::app::error::ExitStatus;
use crate::app::input;
use crate::output::console::Console;
use crate::output::escape::escape_ci_commands;

const MAX_NAMED_SKIPS: usize = 5;

pub struct Output<'a> {
    reporter: &'a Reporter<'a>,
    pub summary: Summary,
    junit: ci::Junit,
    empty_directories: Vec<PathBuf>,
    unmatched: Vec<PathBuf>,
    console: &'a mut Console,
}

impl<'a> Output<'a> {
    pub fn new(reporter: &'a Reporter, console: &'a mut Console) -> Self {
        let (summary, junit) = (Summary::new(reporter.expect_invalid), ci::Junit::default());
        Self {
            reporter,
            summary,
            junit,
            empty_directories: Vec::new(),
            unmatched: Vec::new(),
            console,
        }
    }

    /// Records `event`. If it is a file, returns that instead.
    pub fn add_event<'p, T>(
        &mut self,
        event: ValidationEvent<'p, T>,
    ) -> Result<Option<(&'p Path, Vec<T>)>> {
        match event {
            ValidationEvent::File(path, file) => return Ok(Some((path, file))),
            ValidationEvent::Skipped(count, unmatched) => {
                self.summary.skipped_files += count;
                self.unmatched.extend(unmatched);
            }
            ValidationEvent::EmptyDirectory(directory) => self.empty_directories.push(directory),
            ValidationEvent::PathError(error) => self.add_path_error(error)?,
        }
        Ok(None)
    }

    fn add_path_error(&mut self, error: store::Error) -> Result<()> {
        let path = match &error {
            store::Error::Io { path, .. } => input::display_name(path),
            _ => String::new(),
        };
        let error = input::convert_read_error(error);
        self.summary.unread_paths += 1;
        // A CI system shows the report, and usually not stderr.
        let problem = Problem::new(Code::UnreadableFile, error.to_string(), "check the path");
        match self.reporter.output_format {
            OutputFormat::Junit => self.junit.add(
                &path,
                false,
                &self.reporter.render(path.as_ref(), &"".into(), &problem),
            )?,
            OutputFormat::Github | OutputFormat::Short => {
                self.console.write(&self.reporter.render(path.as_ref(), &"".into(), &problem))?
            }
            OutputFormat::Text { .. } | OutputFormat::Json => {}
        }
        self.console.report_error(error);
        Ok(())
    }

    /// `results` has `None` for each part of the file whose problems are all ignored, and which is no message.
    pub fn add_file(&mut self, path: &Path, results: Vec<Option<MessageResult>>) -> Result<()> {
        let file: &mut Vec<_> = &mut results.into_iter().flatten().collect();
        if file.is_empty() {
            self.summary.skipped_files += 1;
            return Ok(());
        }
        let (status, text) = self.reporter.evaluate_file(path, file);
        let passes = status == ExitStatus::Success;
        self.summary.add(file, passes);
        self.console.raise_status(status);
        if self.reporter.output_format == OutputFormat::Junit {
            return Ok(self.junit.add(&input::display_name(path), passes, &text)?);
        }
        // A broken pipe must not end in success while files are unchecked.
        self.console.write(&text).inspect_err(|_| self.console.raise_status(ExitStatus::Io))
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.unmatched.is_empty() {
            self.unmatched.sort_unstable();
            let names =
                self.unmatched.iter().take(MAX_NAMED_SKIPS).map(|it| input::display_name(it));
            let mut list = Vec::from_iter(names).join(", ");
            if let Some(count @ 1..) = self.unmatched.len().checked_sub(MAX_NAMED_SKIPS) {
                list += &format!(" and {count} more");
            }
            let message = format!("not checked unless named: {}", escape_ci_commands(&list));
            self.console.note("skipped", message);
        }
        for directory in &self.empty_directories {
            let message = format!("there are no files to read in {}", directory.display());
            self.console.warn("no-files", message, "");
        }
        match self.reporter.output_format {
            OutputFormat::Text { .. } | OutputFormat::Github => {
                return self.console.write(&format!("{}\n", self.summary));
            }
            OutputFormat::Junit => self.console.write(&self.junit.finish()?)?,
            OutputFormat::Json | OutputFormat::Short => {}
        }
        self.console.note("summary", self.summary);
        Ok(())
    }
}
