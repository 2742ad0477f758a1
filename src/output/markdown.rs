//! A message as a section of a Markdown transcript.

use agentpost::format::describe;
use agentpost::internal::{format_arrow_header, short_id};
use agentpost::post::StoredMessage;

use super::escape::escape;
use super::message::describe_attachment;

/// The header and the body are code, so that no text of a message is read as markup.
pub fn render_section(stored: &StoredMessage) -> String {
    let message = &stored.message;
    let parent = message.in_reply_to().map_or_default(|id| format!(" (re {})", short_id(&id)));
    let header = format!(
        "{} {}{parent}",
        stored.handle(),
        format_arrow_header(message).trim_end_matches(':')
    );
    let attachments = message.attachments().unwrap_or_default();
    let lines: Vec<_> = (describe(message).trim_end().lines().map(str::to_owned))
        .chain(attachments.iter().map(describe_attachment))
        .map(|line| escape(&line).into_owned())
        .collect();
    let (header, body) = (escape(&header), lines.join("\n"));
    let (quote, fence) = (build_delimiter(&header, 1), build_delimiter(&body, 3));
    format!(
        "### {} {quote} {header} {quote}\n\n{fence}text\n{body}\n{fence}\n\n",
        stored.time.format_rfc3339()
    )
}

/// More backticks than any run in `text`.
fn build_delimiter(text: &str, min_length: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}
