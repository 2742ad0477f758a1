//! A message as `poll` prints it: a handle, the time, then the arrow form.

use std::borrow::Cow;
use std::collections::BTreeSet;

use agentpost::format::describe;
use agentpost::internal::{format_arrow_header, format_field, short_id, truncate_chars};
use agentpost::message::{Attachment, Message, Priority};
use agentpost::post::StoredMessage;
use anstyle::{AnsiColor, Style};

use super::escape::{escape, escape_entities};
use super::{pluralize, styled};

/// Agent harnesses truncate longer output, possibly in the middle of a message.
pub const MAX_OUTPUT_BYTES: usize = 24_000;
const MAX_ONELINE_CHARS: usize = 100;
const INDENT: &str = "    ";
/// Fields that the first line or the content already shows, or that only programs need.
const OMITTED_FIELDS: [&str; 18] = [
    "type",
    "id",
    "timestamp",
    "sender",
    "recipient",
    "content",
    "version",
    "priority",
    "topic",
    "subject",
    "in_reply_to",
    "thread_id",
    "ack_requested",
    "automatic",
    "cancels",
    "record_only",
    "converted_from",
    "delivery",
];

#[derive(Clone, Copy, Debug)]
pub struct RenderOptions {
    pub json: bool,
    pub color: bool,
    /// The approximate maximum size of one message as text.
    pub max_bytes: usize,
}

impl RenderOptions {
    /// Renders `stored` with a final newline, and `note` at the end of the first line.
    pub fn render(&self, stored: &StoredMessage, note: Option<&str>) -> String {
        self.render_with_handle(stored, &stored.handle(), note)
    }

    /// Like [`render`](Self::render), for a handle that includes a claim token.
    pub fn render_with_handle(
        &self,
        stored: &StoredMessage,
        handle: &str,
        note: Option<&str>,
    ) -> String {
        if !self.json {
            return self.render_text(stored, handle, note, false);
        }
        let mut out = String::with_capacity(1024);
        stored.write_record(handle, &mut out);
        out + "\n"
    }

    /// With `is_exact`, the escapes are reversible and no white space is dropped.
    fn render_text(
        &self,
        stored: &StoredMessage,
        handle: &str,
        note: Option<&str>,
        is_exact: bool,
    ) -> String {
        let (message, mut out) = (&stored.message, String::with_capacity(1024));
        let escape: fn(&str) -> Cow<str> = if is_exact { escape_entities } else { escape };
        let dim = styled(self.color, Style::new().dimmed());
        let emphasis = match message.priority() {
            Priority::Urgent => AnsiColor::Red.on_default().bold(),
            _ => Style::new().bold(),
        };
        let (emphasis, header) =
            (styled(self.color, emphasis), truncate_chars(&format_arrow_header(message), 400));
        let time = stored.time.format_rfc3339();
        out += &format!("{dim}{handle} {time}{dim:#} {emphasis}{}{emphasis:#} ", escape(&header));

        let description = describe(message);
        let custom_fields = format_custom_fields(message);
        let body = if is_exact { &description } else { description.trim_end() };
        let lines = [body].into_iter().chain(custom_fields.iter().map(String::as_str));
        let mut lines = (lines.flat_map(|text| text.split('\n')))
            .map(|line| escape(if is_exact { line } else { line.trim_suffix('\r') }));
        let mut is_complete =
            push_within(&mut out, &lines.next().unwrap_or_default(), self.max_bytes);
        let notes = collect_notes(stored, note);
        if !notes.is_empty() {
            out += &format!(" {dim}({}){dim:#}", escape(&notes.join("; ")));
        }
        while let Some(line) = lines.next().filter(|_| is_complete) {
            out.extend(["\n", INDENT]);
            is_complete = push_within(&mut out, &line, self.max_bytes);
        }
        if !is_complete {
            let marker = format!("[truncated; `agentpost show {handle}` prints the full message]");
            out += &format!("\n{INDENT}{dim}{marker}{dim:#}");
        }
        out + "\n"
    }
}

/// Renders `stored` on one line, with the start of its text and its state.
pub fn render_oneline(stored: &StoredMessage, color: bool) -> String {
    let (message, dim) = (&stored.message, styled(color, Style::new().dimmed()));
    let description = describe(message);
    let words = description.split_whitespace().take(MAX_ONELINE_CHARS).collect::<Vec<_>>();
    let text = truncate_chars(&words.join(" "), MAX_ONELINE_CHARS);
    let line =
        format!("{} {text}", truncate_chars(&format_arrow_header(message), MAX_ONELINE_CHARS));
    let (handle, time, state) =
        (stored.handle(), stored.time.format_rfc3339(), stored.location.state_name());
    format!("{dim}{handle} {time}{dim:#} {} {dim}({state}){dim:#}\n", escape(&line))
}

/// Renders `stored` for a language model, which can recover its text exactly.
pub fn render_quoted(
    stored: &StoredMessage,
    handle: &str,
    note: Option<&str>,
    max_bytes: usize,
) -> String {
    RenderOptions { json: false, color: false, max_bytes }.render_text(stored, handle, note, true)
}

/// Formats a line for each attachment, and for each field that is not omitted.
fn format_custom_fields(message: &Message) -> Vec<String> {
    let mut lines = Vec::new();
    for (key, value) in message.fields().iter().filter(|(key, _)| !OMITTED_FIELDS.contains(key)) {
        match (key == "attachments").then(|| message.attachments()) {
            Some(Ok(attachments)) => lines.extend(attachments.iter().map(describe_attachment)),
            _ => lines.push(format_field(key, value)),
        }
    }
    lines
}

pub fn describe_attachment(attachment: &Attachment) -> String {
    format!("attachment: {} ({})", attachment.name(), pluralize(attachment.size() as usize, "byte"))
}

/// Appends `line`, truncated to keep `out` within `max_bytes`. Returns whether all of it fit.
fn push_within(out: &mut String, line: &str, max_bytes: usize) -> bool {
    let remaining_bytes = max_bytes.saturating_sub(out.len());
    out.push_str(&line[..line.floor_char_boundary(remaining_bytes)]);
    line.len() <= remaining_bytes && remaining_bytes > 0
}

/// Lists the properties that the arrow format cannot express.
fn collect_notes(stored: &StoredMessage, extra: Option<&str>) -> Vec<String> {
    let (message, mut notes) = (&stored.message, Vec::new());
    notes.extend(
        message.in_reply_to().map(|id| format!("re {}", truncate_chars(short_id(&id), 80))),
    );
    if matches!(message.priority(), Priority::High | Priority::Info) {
        notes.push(format!("priority {}", message.priority()));
    }
    let attempts = stored.location.attempts();
    notes.extend((attempts > 1).then(|| format!("attempt {attempts}")));
    let errors = stored.problems.iter().filter(|problem| problem.is_error());
    let codes = Vec::from_iter(errors.map(|error| error.code.to_string()).collect::<BTreeSet<_>>());
    notes.extend((!codes.is_empty()).then(|| format!("flawed: {}", codes.join(", "))));
    notes.extend(extra.map(str::to_owned));
    notes
}
