//! Data on stdout and diagnostics on stderr, each as text or as JSON Lines.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use agentpost::post::Warning;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::escape::escape;
use super::message::MAX_OUTPUT_BYTES;
use super::pipe;
use crate::app::error::{CommandError, ExitStatus, is_broken_pipe};

const BUFFER_SIZE: usize = 64 * 1024;
const PROGRESS_WIDTH: usize = 30;

pub struct Console {
    pub json: bool,
    /// Whether to color stdout.
    pub color: bool,
    pub is_terminal: bool,
    stdout: BufWriter<Stdout>,
    /// How many more bytes [`write_confirmed`](Self::write_confirmed) waits for.
    confirmation_budget: usize,
    /// The total passed to [`write_confirmed`](Self::write_confirmed).
    written_bytes: u64,
    status: ExitStatus,
}

impl Console {
    pub fn new(json: bool) -> Self {
        let color = !json && AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self {
            json,
            color,
            is_terminal: io::stdout().is_terminal(),
            stdout: create_writer(),
            confirmation_budget: MAX_OUTPUT_BYTES,
            written_bytes: 0,
            status: ExitStatus::Success,
        }
    }

    /// Writes text that is already safe for a terminal.
    pub fn write(&mut self, text: &str) -> Result<()> {
        self.write_bytes(text.as_bytes())
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.stdout.write_all(bytes).map_err(|error| self.discard_buffer(error))
    }

    /// Writes untrusted `bytes`: verbatim to a file or a pipe, and escaped to a terminal.
    pub fn write_untrusted(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.is_terminal {
            return self.write_bytes(bytes);
        }
        let text = String::from_utf8_lossy(bytes);
        text.lines().try_for_each(|line| self.write(&format!("{}\n", escape(line))))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.stdout.flush().map_err(|error| self.discard_buffer(error))
    }

    /// Writes `text`, and waits until the reader of a pipe has read it.
    ///
    /// It stops waiting after [`MAX_OUTPUT_BYTES`] bytes or a timeout, so that bulk output stays fast.
    pub fn write_confirmed(&mut self, text: &str) -> Result<()> {
        // Otherwise a reader that stops after the earlier output would read, and drop, `text` too.
        self.wait_for_reader()?;
        self.write(text)?;
        self.written_bytes += text.len() as u64;
        self.wait_for_reader()?;
        self.confirmation_budget = self.confirmation_budget.saturating_sub(text.len());
        Ok(())
    }

    /// Makes [`write_confirmed`](Self::write_confirmed) wait again, if the reader has caught up.
    pub fn reset_confirmation_budget(&mut self) {
        if pipe::count_unread_bytes() == 0 {
            self.confirmation_budget = MAX_OUTPUT_BYTES;
        }
    }

    fn wait_for_reader(&mut self) -> Result<()> {
        self.flush()?;
        if self.confirmation_budget > 0 && !pipe::wait_until_drained(self.written_bytes)? {
            self.confirmation_budget = 0;
        }
        Ok(())
    }

    /// Drops unwritten output after `error`: its message may be released, and must not appear
    /// later.
    fn discard_buffer(&mut self, error: io::Error) -> anyhow::Error {
        let (_, _unwritten) = std::mem::replace(&mut self.stdout, create_writer()).into_parts();
        anyhow::Error::from(error).context("cannot write the output")
    }

    /// Prints `value` as one line of JSON.
    pub fn print_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write(&(serde_json::to_string(value)? + "\n"))
    }

    /// Prints one result: `text` on a line, or `value` as JSON.
    pub fn print_record(&mut self, text: impl Display, value: &impl Serialize) -> Result<()> {
        if self.json {
            return self.print_json(value);
        }
        self.write(&format!("{}\n", escape(&text.to_string())))
    }

    /// Raises the command's exit status to at least `status`.
    pub fn raise_status(&mut self, status: ExitStatus) {
        self.status = self.status.max(status);
    }

    /// Overwrites the progress line, if stderr is a terminal.
    pub fn show_progress(&self, text: &str) {
        if !self.json && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "{text:PROGRESS_WIDTH$}\r");
        }
    }

    pub fn note(&mut self, code: &str, message: impl Display) {
        self.print_diagnostic("note", AnsiColor::Cyan, code, &message.to_string(), "");
    }

    pub fn warn(&mut self, code: &str, message: impl Display, hint: &str) {
        self.print_diagnostic("warning", AnsiColor::Yellow, code, &message.to_string(), hint);
    }

    /// Prints an error and raises the exit status, without ending the command.
    pub fn report_error(&mut self, error: impl Into<anyhow::Error>) {
        let CommandError { status, code, message, hint } = error.into().into();
        self.raise_status(status);
        self.print_diagnostic("error", AnsiColor::Red, &code, &message, &hint);
    }

    pub fn report_warnings(&mut self, warnings: Vec<Warning>) {
        for warning in warnings {
            match &warning {
                Warning::Error(error) => self.report_error(CommandError::from(error)),
                Warning::Incomplete(_) | Warning::MarkedAsQueue(_) => {
                    self.note(&warning.code(), &warning)
                }
                // In text, a hint for each of many unreadable files would obscure the messages.
                _ if !self.json => self.warn(&warning.code(), &warning, ""),
                _ => self.warn(&warning.code(), &warning, &warning.hint()),
            }
        }
    }

    pub fn report_filter_suggestions(&mut self, suggestions: Vec<String>) {
        suggestions.into_iter().for_each(|suggestion| self.note("doubtful-filter", suggestion));
    }

    fn print_diagnostic(
        &mut self,
        level: &str,
        color: AnsiColor,
        code: &str,
        message: &str,
        hint: &str,
    ) {
        // Flush first, so that the streams interleave in order. A failure recurs at the next write.
        let _ = self.stdout.flush();
        let text = if self.json {
            format!("{}\n", json!({ level: { "code": code, "message": message, "hint": hint } }))
        } else {
            let style = Style::new().bold().fg_color(Some(color.into()));
            let hint = (!hint.is_empty()).then(|| format!("  hint: {}\n", escape(hint)));
            format!("{style}{level}{style:#}: {}\n{}", escape(message), hint.unwrap_or_default())
        };
        // A failure to write to stderr cannot be reported.
        let _ = anstream::stderr().write_all(text.as_bytes());
    }

    pub fn finish(mut self, result: Result<()>) -> ExitStatus {
        let flushed = self.flush();
        for error in [result, flushed].into_iter().filter_map(Result::err) {
            if !is_broken_pipe(&error) {
                self.report_error(error);
            }
        }
        self.status
    }
}

fn create_writer() -> BufWriter<Stdout> {
    BufWriter::with_capacity(BUFFER_SIZE, io::stdout())
}
