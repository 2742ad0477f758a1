//! The tools that act on messages by handle: `archive`, `done`, `cancel`, `retry`, `renew` and `save`.

use std::num::NonZeroU32;
use std::time::Duration;

use agentpost::post::{self, ActionResult, CancelStatus, RetryOptions};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Tool;
use super::receive::DEFAULT_LEASE_SECONDS;
use crate::app::error::{CommandError, ExitStatus, add_task_id_hint};
use crate::mcp::call::Call;
use crate::mcp::project_path::{open_project_files, resolve_project_path};
use crate::mcp::tool_output::ToolOutput;
use crate::output::actions::{describe_action, describe_cancellation};

/// Mark messages as processed. For a task, use `done`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Archive {
    handles: Vec<String>,
    /// Fail them instead, and tell their senders
    fail_reason: Option<String>,
}

impl Tool for Archive {
    const NAME: &str = "archive";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let handles: Vec<&str> = self.handles.iter().map(String::as_str).collect();
        if handles.is_empty() {
            return Err(CommandError::usage("`handles` is empty", "`poll` prints handles").into());
        }
        let results = match self.fail_reason {
            Some(reason) => post.fail(&agent, &handles, &reason)?,
            None => post.archive(&agent, &handles)?,
        };
        push_results(results, output)
    }
}

/// Complete a task, or answer another message, and archive it. It is safe to repeat.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Done {
    handle: String,
    /// The result
    text: Option<String>,
    /// Paths of project files
    #[serde(default)]
    attach: Vec<String>,
}

impl Tool for Done {
    const NAME: &str = "done";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let files = open_project_files(&post, &self.attach)?;
        let result = post.done(&agent, &self.handle, self.text.as_deref(), &files);
        output.push_line(describe_action(&result.map_err(add_task_id_hint)?));
        Ok(())
    }
}

/// Withdraw a task or message that you sent, or stop its worker.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// A task id or a handle
    target: String,
    reason: Option<String>,
}

impl Tool for Cancel {
    const NAME: &str = "cancel";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        for result in post.cancel(&agent, &self.target, self.reason.as_deref())? {
            match result {
                Ok(result) if result.status == CancelStatus::AlreadyProcessed => {
                    let message = describe_cancellation(&result);
                    output.push_error(CommandError::new(
                        ExitStatus::Invalid,
                        "already-processed",
                        message,
                        "",
                    ));
                }
                Ok(result) => output.push_line(describe_cancellation(&result)),
                Err(error) => output.push_error(error),
            }
        }
        Ok(())
    }
}

/// Release a claim, or make a failed message pending again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    handle: String,
    /// Delay before it is offered
    delay_seconds: Option<NonZeroU32>,
    /// Release another agent's claim on your message
    #[serde(default)]
    force: bool,
}

impl Tool for Retry {
    const NAME: &str = "retry";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let delay = self.delay_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        let options = RetryOptions { delay, force: self.force };
        push_results(post.retry(&agent, &[&self.handle], options)?, output)
    }
}

/// Extend the lease on a claim. It fails if the task was cancelled.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Renew {
    /// The claim's handle
    handle: String,
    /// From now (default 900)
    lease_seconds: Option<NonZeroU32>,
}

impl Tool for Renew {
    const NAME: &str = "renew";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let seconds = self.lease_seconds.map_or(DEFAULT_LEASE_SECONDS, NonZeroU32::get);
        push_results(
            [post.renew(&agent, &self.handle, Duration::from_secs(seconds.into()))],
            output,
        )
    }
}

/// Save a message's attachments.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Save {
    handle: String,
    /// A path in the project
    directory: String,
}

impl Tool for Save {
    const NAME: &str = "save";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let post = call.context.open_post()?;
        let details = post.show(call.context.find_agent()?.as_ref(), &self.handle)?;
        let message = details.found.map_err(|file| post::Error::from(file.problem))?.message;
        let directory = resolve_project_path(&post, self.directory.as_ref())?;
        for attachment in message.attachments().unwrap_or_default() {
            resolve_project_path(&post, &directory.join(attachment.name()))?;
        }
        let attachments = post.save_attachments(&message, &directory)?;
        if attachments.is_empty() {
            output.push_line("The message has no attachments.");
        }
        for attachment in attachments {
            output.push_line(format_args!("saved {}", directory.join(attachment.name()).display()));
        }
        Ok(())
    }
}

fn push_results(
    results: impl IntoIterator<Item = post::Result<ActionResult>>,
    output: &mut ToolOutput,
) -> Result<()> {
    for result in results {
        match result {
            Ok(action) => output.push_line(describe_action(&action)),
            Err(error) => output.push_error(error),
        }
    }
    Ok(())
}
