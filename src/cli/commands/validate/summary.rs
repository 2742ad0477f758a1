//! The last line of `validate`.

use std::fmt;

use agentpost::format::Verdict;

use super::reporter::MessageResult;
use crate::output::pluralize;

#[derive(Debug, Default)]
pub struct Summary {
    expects_invalid: bool,
    pub files: usize,
    failed_files: usize,
    pub skipped_files: usize,
    pub unread_paths: usize,
    valid: usize,
    with_warnings: usize,
    flawed: usize,
    unreadable: usize,
}

impl Summary {
    pub fn new(expects_invalid: bool) -> Self {
        Self { expects_invalid, ..Self::default() }
    }

    pub fn add(&mut self, file: &[MessageResult], passes: bool) {
        self.files += 1;
        self.failed_files += usize::from(!passes);
        for result in file {
            match result.verdict {
                Verdict::Valid => self.valid += 1,
                Verdict::Flawed => self.flawed += 1,
                Verdict::Unreadable => self.unreadable += 1,
            }
            self.with_warnings +=
                usize::from(result.verdict == Verdict::Valid && result.has_warnings());
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { valid, flawed, unreadable, .. } = self;
        let result = if self.failed_files + self.unread_paths == 0 { "ok" } else { "failed" };
        let (messages, files) =
            (pluralize(valid + flawed + unreadable, "message"), pluralize(self.files, "file"));
        write!(f, "{result}: {messages} in {files}: {valid} valid")?;
        if self.with_warnings > 0 {
            write!(f, " ({} with warnings)", self.with_warnings)?;
        }
        write!(f, ", {flawed} flawed, {unreadable} unreadable")?;
        if self.expects_invalid {
            write!(
                f,
                "; {} failed as expected",
                pluralize(self.files - self.failed_files, "file")
            )?;
        }
        if self.skipped_files > 0 {
            write!(f, "; {} skipped", pluralize(self.skipped_files, "file"))?;
        }
        if self.unread_paths > 0 {
            write!(f, "; {} not read", pluralize(self.unread_paths, "path"))?;
        }
        Ok(())
    }
}
