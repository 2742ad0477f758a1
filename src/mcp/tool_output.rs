//! The text that a tool returns.

use std::fmt::Display;

use agentpost::post::Warning;
use rmcp::model::{CallToolResult, ContentBlock};

use crate::app::error::CommandError;
use crate::output::escape::escape_entities;
use crate::output::message::MAX_OUTPUT_BYTES;
use crate::output::quote::QuotedMessages;

/// The part of the output that quoted messages leave free for warnings and notes.
const RESERVED_BYTES: usize = 2000;
const MAX_LINE_BYTES: usize = 1000;
const TRUNCATION_NOTE: &str = "[truncated: the result is too long]\n";

/// Limited to `MAX_OUTPUT_BYTES`, which harnesses pass to the model without truncation.
#[derive(Default)]
pub struct ToolOutput {
    text: String,
    is_truncated: bool,
    is_error: bool,
}

impl ToolOutput {
    /// Returns an empty quote whose capacity fits the output.
    pub fn create_quote() -> QuotedMessages {
        QuotedMessages::new(MAX_OUTPUT_BYTES - RESERVED_BYTES, usize::MAX)
    }

    pub fn push_quote(&mut self, quote: &QuotedMessages) {
        self.push_text(&quote.text());
    }

    /// Escapes `line`, because it can contain text from other agents.
    pub fn push_line(&mut self, line: impl Display) {
        let line = line.to_string();
        let line = escape_entities(&line);
        let (kept, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
        self.push_text(&format!("{kept}{}\n", if rest.is_empty() { "" } else { "…" }));
    }

    pub fn push_warnings(&mut self, warnings: Vec<Warning>) {
        warnings.iter().for_each(|warning| self.push_line(format_args!("warning: {warning}")));
    }

    /// Appends the possible reasons why a filter matched nothing.
    pub fn push_suggestions(&mut self, suggestions: Vec<String>) {
        suggestions
            .iter()
            .for_each(|suggestion| self.push_line(format_args!("note: {suggestion}")));
    }

    /// Marks the result as an error. The tool can still append to it.
    pub fn push_error(&mut self, error: impl Into<anyhow::Error>) {
        let CommandError { code, message, hint, .. } = error.into().into();
        self.is_error = true;
        self.push_line(format_args!("error ({code}): {message}"));
        if !hint.is_empty() {
            self.push_line(format_args!("  hint: {hint}"));
        }
    }

    /// `text` must be escaped already.
    pub fn push_text(&mut self, text: &str) {
        self.is_truncated |=
            self.text.len() + text.len() + TRUNCATION_NOTE.len() > MAX_OUTPUT_BYTES;
        if !self.is_truncated {
            self.text.push_str(text);
        }
    }
}

impl From<ToolOutput> for CallToolResult {
    fn from(output: ToolOutput) -> Self {
        let text = output.text + if output.is_truncated { TRUNCATION_NOTE } else { "" };
        let content = vec![ContentBlock::text(text.trim_end())];
        if output.is_error { Self::error(content) } else { Self::success(content) }
    }
}
