//! The tools `send` and `reply`.

use std::num::NonZeroU32;
use std::time::Duration;

use agentpost::format::Problem;
use agentpost::internal::{ComposeError, MessageBuilder};
use agentpost::message::{Object, Priority, Timestamp};
use agentpost::post::{self, Post, SendOptions, SendReport};
use anyhow::{Context as _, Result};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Tool;
use crate::app::compose::{
    add_default_text, check_report_syntax, inherit_from_replaced, resolve_deadline,
};
use crate::app::duration::parse_duration;
use crate::app::error::{CommandError, add_missing_field_hints};
use crate::mcp::arguments::{invalid_value_error, parse_list_argument};
use crate::mcp::call::Call;
use crate::mcp::project_path::open_project_files;
use crate::mcp::tool_output::ToolOutput;
use crate::output::actions::{describe_action, describe_cancellation, describe_offline_recipients};

const PRIORITIES: [&str; 5] = ["info", "low", "normal", "high", "urgent"];

/// Send a message. For its reply, call `poll` with its id as `reply_to`, and `wait_seconds`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    /// Comma-separated agents, groups or `all`
    to: Option<String>,
    /// Assign a task with this id; `text` describes it
    task: Option<String>,
    /// Comma-separated task ids that must complete first
    after: Option<String>,
    /// A duration such as 10m, or an ISO 8601 time
    delay: Option<String>,
    /// The handle of your message that this supersedes
    replaces: Option<String>,
    #[serde(flatten)]
    message: MessageArgs,
}

/// Reply to a message's sender, keeping its topic and task.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    handle: String,
    #[serde(flatten)]
    message: MessageArgs,
    /// Then archive that message
    #[serde(default)]
    archive: bool,
}

#[derive(Deserialize, JsonSchema)]
struct MessageArgs {
    /// The reader has none of your context
    text: Option<String>,
    /// Paths of project files
    #[serde(default)]
    attach: Vec<String>,
    /// One line
    subject: Option<String>,
    /// In CAPS-WITH-HYPHENS
    topic: Option<String>,
    #[schemars(extend("enum" = PRIORITIES))]
    priority: Option<String>,
    /// text (default), task_status, error or custom
    #[serde(rename = "type")]
    kind: Option<String>,
    /// For task_status: task_id, status. For error: error_code
    #[schemars(with = "Option<JsonObject>")]
    content: Option<Value>,
    /// Idempotency key
    key: Option<String>,
    /// Time to live
    ttl_seconds: Option<NonZeroU32>,
    /// Request an ack on archiving
    #[serde(default)]
    ack: bool,
}

impl Tool for Send {
    const NAME: &str = "send";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (_, post) = call.open_as_agent()?;
        let mut options = SendOptions {
            to: parse_list_argument("to", self.to.as_deref())?,
            not_before: self.delay.map(|text| parse_due_time(&text, post.now())).transpose()?,
            replaces: self.replaces,
            ..self.message.build_options(call, &post)?
        };
        if options.to.is_empty() && options.replaces.is_none() {
            let hint = "add `to`: an agent, a group or `all`";
            return Err(CommandError::usage("`to` is missing", hint).into());
        }
        let depends_on = parse_list_argument("after", self.after.as_deref())?;
        let mut builder =
            MessageBuilder { task_id: self.task, depends_on, ..self.message.into_builder()? };
        resolve_deadline(&mut builder, post.now());
        inherit_from_replaced(&post, &mut builder, &mut options)?;
        add_default_text(&mut builder, &options);
        let warning = check_report_syntax(&builder);
        let draft = builder.into_draft(None).map_err(add_compose_hint)?;
        report_send_result(&post, post.send(&[draft], &options), warning, output)
    }
}

impl Tool for Reply {
    const NAME: &str = "reply";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let options = self.message.build_options(call, &post)?;
        let original = post.find_own(&agent, &self.handle)?;
        let mut builder = self.message.into_builder()?;
        add_default_text(&mut builder, &options);
        let warning = check_report_syntax(&builder);
        let draft = builder.into_draft(Some(&original)).map_err(add_compose_hint)?;
        let archived_handle = self.archive.then_some(self.handle.as_str());
        let (sent, archived) = post.send_reply(&agent, draft, &options, archived_handle);
        report_send_result(&post, sent, warning, output)?;
        if let Some(action) =
            archived.context("the reply was sent, but the message was not archived")?
        {
            output.push_line(describe_action(&action));
        }
        Ok(())
    }
}

impl MessageArgs {
    fn into_builder(self) -> Result<MessageBuilder> {
        Ok(MessageBuilder {
            text: self.text,
            kind: self.kind,
            content: self.content.as_ref().map(parse_content).transpose()?,
            subject: self.subject,
            topic: self.topic,
            priority: self.priority.as_deref().map(parse_priority).transpose()?,
            ..MessageBuilder::default()
        })
    }

    fn build_options(&self, call: &Call, post: &Post) -> Result<SendOptions> {
        Ok(SendOptions {
            from: Some(call.require_agent()?),
            key: self.key.clone(),
            ttl: self.ttl_seconds.map(|seconds| Duration::from_secs(seconds.get().into())),
            attachments: open_project_files(post, &self.attach)?,
            ack: self.ack,
            ..SendOptions::default()
        })
    }
}

fn parse_due_time(text: &str, now: Timestamp) -> Result<Timestamp, CommandError> {
    let invalid = |_| {
        invalid_value_error("delay", &text.into(), "a duration such as 10m, or an ISO 8601 time")
    };
    text.parse()
        .or_else(|_| parse_duration(text).map(|delay| now.saturating_add(delay)))
        .map_err(invalid)
}

fn parse_priority(text: &str) -> Result<Priority, CommandError> {
    let invalid = |_| {
        invalid_value_error("priority", &text.into(), &format!("one of {}", PRIORITIES.join(", ")))
    };
    text.parse().map_err(invalid)
}

/// Accepts an object, or a string of its JSON as [`raw_content`](crate::mcp::raw_content) produces.
fn parse_content(value: &Value) -> Result<Object, CommandError> {
    let json = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Object::parse(&json).map_err(|_| invalid_value_error("content", value, "an object"))
}

fn add_compose_hint(error: ComposeError) -> anyhow::Error {
    let hint = match error {
        ComposeError::Empty | ComposeError::InvalidArrow => "give `text`",
        ComposeError::MissingType => "give `type`, or `text`",
        ComposeError::NotAnAssignment => "give `task`",
        ComposeError::DuplicateField(_) => "drop one",
        ComposeError::Invalid(problems) => return post::Error::Invalid(problems).into(),
    };
    CommandError::usage(error.to_string(), hint).into()
}

fn report_send_result(
    post: &Post,
    result: post::Result<SendReport>,
    compose_warning: Option<Problem>,
    output: &mut ToolOutput,
) -> Result<()> {
    let report =
        result.map_err(|error| add_missing_field_hints(error, |_| "in `content`".to_owned()))?;
    for receipt in &report.receipts {
        let status =
            if post.root().is_remote(&receipt.recipient) { "queued for" } else { "sent to" };
        output.push_line(format_args!("{} {status} {}", receipt.id, receipt.recipient));
    }
    for warning in compose_warning.iter().chain(&report.warnings) {
        output.push_line(format_args!("warning: {warning}"));
    }
    describe_offline_recipients(post, &report.receipts)
        .into_iter()
        .for_each(|it| output.push_line(it));
    report.replaced.iter().for_each(|result| output.push_line(describe_cancellation(result)));
    Ok(())
}
