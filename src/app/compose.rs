//! The defaults of a new message that the command line and the MCP server share.

use std::path::PathBuf;

use agentpost::format::{Code, Problem, Reader};
use agentpost::internal::MessageBuilder;
use agentpost::message::{Kind, Timestamp};
use agentpost::post::{AttachmentFile, Error, Post, SendOptions};

use super::duration::parse_positive_duration;

/// Turns an assignment's `deadline` into a time, if it is a duration such as `2h`.
pub fn resolve_deadline(builder: &mut MessageBuilder, now: Timestamp) {
    let kind = builder.kind.as_deref().map(str::parse);
    let is_assignment = kind.map_or(builder.task_id.is_some(), |it| it == Ok(Kind::TaskAssignment));
    if let Some(content) = builder.content.as_mut().filter(|_| is_assignment)
        // A bare number is more likely a date or a count of hours than one of seconds.
        && let Some(text) = content.get_str("deadline").filter(|it| it.ends_with(char::is_alphabetic))
        && let Ok(duration) = parse_positive_duration(&text)
    {
        content.set("deadline", now.saturating_add(duration).format_rfc3339());
    }
}

/// Returns a warning if the text starts like a report but is sent as plain text, which the task
/// board ignores.
pub fn check_report_syntax(builder: &MessageBuilder) -> Option<Problem> {
    let text = builder.text.as_deref().filter(|text| text.starts_with('['))?;
    if builder.kind.is_some()
        || builder.task_id.is_some()
        || builder.format.is_some_and(|it| !it.is_json())
    {
        return None;
    }
    let problems = Reader::default().read(text.into()).problems;
    let mut problem = problems.into_iter().find(|it| it.code == Code::InvalidReport)?;
    problem.message = format!("it is sent as plain text, not as a report: {}", problem.message);
    problem.hint = "a report starts with `[TAG] identifier - summary`".to_owned();
    Some(problem)
}

/// Takes what the sender has left out from the message that `options` replaces, if any.
pub fn inherit_from_replaced(
    post: &Post,
    builder: &mut MessageBuilder,
    options: &mut SendOptions,
) -> Result<(), Error> {
    let Some(handle) = &options.replaces else { return Ok(()) };
    let replaced = post.find_sent(options.from.as_ref().ok_or(Error::NoSender)?, handle)?.message;
    if options.to.is_empty() {
        options.to.extend(replaced.recipient().parse().ok());
    }
    // A correction must not start earlier than the original would have.
    options.not_before = options.not_before.or(replaced.not_before().ok().flatten());
    builder.inherit_from(&replaced);
    resolve_deadline(builder, post.now());
    Ok(())
}

pub fn open_attachments(paths: &[PathBuf]) -> Result<Vec<AttachmentFile>, Error> {
    paths.iter().map(|path| AttachmentFile::open(path)).collect()
}

/// Gives a message that has only attachments a text.
pub fn add_default_text(builder: &mut MessageBuilder, options: &SendOptions) {
    let is_empty = builder.text.is_none() && builder.kind.is_none() && builder.content.is_none();
    if is_empty && !options.attachments.is_empty() {
        builder.text = Some("See the attachments".to_owned());
    }
}
