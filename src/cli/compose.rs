//! The content and delivery flags of `send` and `reply`.

use std::path::PathBuf;
use std::time::Duration;

use agentpost::format::{Code, Format, Problem};
use agentpost::internal::{ComposeError, MessageBuilder};
use agentpost::message::{AgentName, Kind, Priority, Timestamp};
use agentpost::post::{self, Post, SendOptions};
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use super::{args, fields};
use crate::app::compose::{check_report_syntax, open_attachments, resolve_deadline};
use crate::app::duration::{parse_duration, parse_positive_duration};
use crate::app::error::CommandError;
use crate::app::input;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Content")]
#[group(id = "composed", multiple = true)]
pub struct ContentArgs {
    /// The text, or - to read it from stdin
    #[arg(help_heading = None)]
    text: Option<String>,
    /// Read the text from a file
    #[arg(long, value_name = "PATH", conflicts_with = "text")]
    body_file: Option<PathBuf>,
    /// task_assignment, task_status, error, text, report, ack, or a custom type
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Set a content field: KEY=VALUE, or KEY:=JSON. A dot in KEY nests
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The whole content, as a JSON object
    #[arg(long, value_name = "JSON", hide_short_help = true)]
    content: Option<String>,
    /// A one-line summary
    #[arg(long, hide_short_help = true)]
    subject: Option<String>,
    /// The conversation's name, in CAPS-WITH-HYPHENS
    #[arg(long)]
    topic: Option<String>,
    /// The message's priority [default: normal]
    #[arg(long, value_parser = args::priority_parser(), ignore_case = true)]
    priority: Option<Priority>,
    /// The message's id. Sending it again delivers nothing new
    #[arg(long, value_name = "UUID", conflicts_with = "key")]
    #[arg(value_parser = NonEmptyStringValueParser::new(), hide_short_help = true)]
    id: Option<String>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Delivery")]
pub struct DeliveryArgs {
    /// Attach a file of up to 64 MiB; repeat it for several
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// The JSON format to store, or the text format that the input is in
    #[arg(long, value_parser = args::format_parser(), ignore_case = true, hide_short_help = true)]
    pub format: Option<Format>,
    /// Idempotency key. Sending again with the same key delivers nothing new
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Expire the message if it is not claimed within this time
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    ttl: Option<Duration>,
    /// Offer the message only after this time has passed
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "at")]
    delay: Option<Duration>,
    /// Offer the message only from this ISO 8601 time on. Without a zone it is UTC
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Request an ack when the recipient archives the message
    #[arg(long)]
    ack: bool,
    /// Skip fsync: the message survives a crash, but may not survive a power loss
    #[arg(long, hide_short_help = true)]
    no_sync: bool,
    /// Wait for the reply, then print and archive it
    #[arg(long, group = "waiting")]
    pub wait: bool,
    #[command(flatten)]
    pub bounds: args::WaitArgs,
}

impl DeliveryArgs {
    pub fn options(&self, from: Option<AgentName>, now: Timestamp) -> Result<SendOptions> {
        let attachments = open_attachments(&self.attach)?;
        let Self { ttl, ack, no_sync, .. } = *self;
        let (format, key) = (self.format.filter(|format| format.is_json()), self.key.clone());
        let not_before = self.at.or(self.delay.map(|delay| now.saturating_add(delay)));
        Ok(SendOptions {
            from,
            format,
            key,
            ttl,
            not_before,
            attachments,
            ack,
            no_sync,
            ..SendOptions::default()
        })
    }
}

impl ContentArgs {
    /// With [`Format::Arrow`], the text is a complete message.
    pub fn into_builder(
        self,
        format: Option<Format>,
        task_id: Option<String>,
        post: &Post,
    ) -> Result<MessageBuilder> {
        let Self { text, body_file, kind, set, content, subject, topic, priority, id } = self;
        let text = match body_file {
            Some(path) => Some(input::read_body(&path)?),
            None if text.as_deref() == Some("-") => Some(input::read_body("-".as_ref())?),
            None => text,
        };
        let mut builder = MessageBuilder {
            text,
            kind,
            task_id,
            format,
            id,
            subject,
            topic,
            priority,
            ..Default::default()
        };
        if content.is_some() || !set.is_empty() {
            let field_type = |key: &str| builder.field_type(key, post.schemas());
            builder.content = Some(fields::build_content(content.as_deref(), &set, field_type)?);
        }
        reject_blocked_status(&builder)?;
        resolve_deadline(&mut builder, post.now());
        Ok(builder)
    }
}

/// The five statuses do not include `blocked`, and a plain text with that field would miss the board.
fn reject_blocked_status(builder: &MessageBuilder) -> Result<(), post::Error> {
    let status = builder.content.as_ref().and_then(|content| content.get_str("status"));
    let is_status_type = builder.kind.as_ref().is_none_or(|kind| kind == Kind::TaskStatus.as_str());
    if is_status_type && status.is_some_and(|status| status.eq_ignore_ascii_case("blocked")) {
        let hint = "run: agentpost reply HANDLE '[BLOCKED] TASK_ID - what it waits for'";
        return Err(
            Problem::new(Code::InvalidValue, "`blocked` is a report, and no status", hint).into()
        );
    }
    Ok(())
}

pub fn warn_of_malformed_report(builder: &MessageBuilder, console: &mut Console) {
    if let Some(problem) = check_report_syntax(builder) {
        console.warn(&problem.code.to_string(), &problem, &problem.hint);
    }
}

pub fn convert_compose_error(error: ComposeError) -> anyhow::Error {
    let hint = match error {
        ComposeError::Empty => "pass TEXT, or - to read it from stdin",
        ComposeError::MissingType => "add --type, or pass TEXT",
        ComposeError::DuplicateField(_) => "remove one of them",
        ComposeError::NotAnAssignment => "give it an id with --task ID",
        ComposeError::InvalidArrow => return post::Error::NoRecipient.into(),
        ComposeError::Invalid(problems) => {
            let problems = problems.into_iter().map(add_recipient_hint).collect();
            return post::Error::Invalid(problems).into();
        }
    };
    CommandError::usage(error.to_string(), hint).into()
}

/// Text that is not a valid arrow message is usually plain text with `--to` missing.
fn add_recipient_hint(mut problem: Problem) -> Problem {
    if problem.code == Code::InvalidArrow {
        problem.hint = format!("name the recipient with --to NAME, or {}", problem.hint);
    }
    problem
}
