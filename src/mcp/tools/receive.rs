//! The tool `poll`.
//!
//! `poll` never archives, because a client can silently drop a result. A claim lost that way is
//! released when its lease expires.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use agentpost::message::AgentName;
use agentpost::post::{AgentState, Consumer, Error, Filter, Inbox, PollOptions, Tenure};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Tool;
use crate::mcp::arguments::{parse_argument, parse_list_argument};
use crate::mcp::call::Call;
use crate::mcp::tool_output::ToolOutput;
use crate::output::describe_pending_count;

/// Some harnesses time out a call after 60 seconds.
const MAX_WAIT_SECONDS: u64 = 50;
pub(super) const DEFAULT_LEASE_SECONDS: u32 = 15 * 60;
const CLAIM_REQUIRED_NOTE: &str =
    "A message in a queue must be claimed before you reply or archive: poll again with `claim`.";

/// Read your waiting messages, most urgent first. Each starts with its handle, and waits until you
/// archive it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// Wait if there are none (at most 50)
    #[serde(default)]
    wait_seconds: u64,
    /// Maximum count
    limit: Option<NonZeroUsize>,
    from: Option<String>,
    topic: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Only replies to this id
    reply_to: Option<String>,
    /// Read this shared mailbox instead
    queue: Option<String>,
    /// Lease one message, so that no other worker gets it
    #[serde(default)]
    claim: bool,
    /// Default 900
    lease_seconds: Option<NonZeroU32>,
}

impl Tool for Poll {
    const NAME: &str = "poll";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let queue =
            self.queue.as_deref().map(|queue| parse_argument("queue", queue)).transpose()?;
        let filter = self.build_filter()?;
        let queue = queue.filter(|queue| *queue != agent);
        let waits_for_other = self.wait_seconds > 0 && (queue.is_some() || self.reply_to.is_some());
        let interruption = waits_for_other.then(|| agent.clone().into());
        let options = PollOptions { filter: filter.clone(), interruption, ..Default::default() };
        let _presence =
            (self.wait_seconds > 0).then(|| post.hold_presence(&agent, AgentState::Waiting));
        let inbox = post.inbox(queue.as_ref().unwrap_or(&agent), options)?;
        let has_message = match self.read_inbox(inbox, &agent, queue.is_none(), call, output) {
            Err(error @ Error::Interrupted { .. }) => {
                output.push_line(format_args!(
                    "Nothing is claimed: {error}. Call `poll` without arguments to read it."
                ));
                return Ok(());
            }
            result => result?,
        };
        if !has_message {
            match self.timeout_seconds() {
                seconds @ 1.. if !call.is_cancelled() => {
                    output.push_line(format_args!("No messages after {seconds} s."));
                    if queue.is_some() || !filter.is_empty() {
                        output.push_line(describe_pending_count(post.count_pending(&agent)?) + ".");
                    }
                }
                _ => output.push_line("No messages."),
            }
            output.push_suggestions(filter.suggest_fixes(post.root()));
        }
        Ok(())
    }
}

impl Poll {
    /// Returns whether there was a message.
    fn read_inbox(
        &self,
        mut inbox: Inbox,
        agent: &AgentName,
        is_own: bool,
        call: &Call,
        output: &mut ToolOutput,
    ) -> Result<bool, Error> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout_seconds());
        call.set_waker(inbox.waker());
        if !is_own {
            inbox.check_interruption()?;
        }
        if !self.claim {
            return self.peek_messages(inbox, is_own, deadline, call, output);
        }
        let lease = self.lease_seconds.map_or(DEFAULT_LEASE_SECONDS, NonZeroU32::get);
        let tenure = Tenure::Lease(Duration::from_secs(lease.into()));
        claim_message(inbox.consume(agent, tenure)?, deadline, call, output)
    }

    fn timeout_seconds(&self) -> u64 {
        self.wait_seconds.min(MAX_WAIT_SECONDS)
    }

    fn build_filter(&self) -> Result<Filter> {
        let filter = Filter {
            from: parse_list_argument("from", self.from.as_deref())?,
            kinds: parse_list_argument("type", self.kind.as_deref())?,
            topic: self.topic.clone(),
            reply_to: parse_list_argument("reply_to", self.reply_to.as_deref())?,
            ..Filter::default()
        };
        Ok(if self.wait_seconds > 0 { filter.for_wait() } else { filter })
    }

    /// Returns whether there was a message.
    fn peek_messages(
        &self,
        mut inbox: Inbox,
        is_own: bool,
        deadline: Instant,
        call: &Call,
        output: &mut ToolOutput,
    ) -> Result<bool, Error> {
        let limit = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        let mut quote = ToolOutput::create_quote();
        let remaining_count = loop {
            let is_full = inbox
                .by_ref()
                .take(limit)
                .any(|message| !quote.add(&message, &message.handle(), None));
            if quote.count() > 0 || call.is_cancelled() || !inbox.wait(Some(deadline))? {
                break inbox.count_remaining() + usize::from(is_full);
            }
        };
        output.push_quote(&quote);
        match (quote.count(), remaining_count) {
            (0, 0) => {}
            (_, 0) if is_own => {}
            _ if is_own => {
                output.push_line(format_args!(
                    "{remaining_count} more waiting; archive these, and poll again."
                ));
            }
            (_, 0) => output.push_line(CLAIM_REQUIRED_NOTE),
            _ => output
                .push_line(format_args!("{remaining_count} more waiting. {CLAIM_REQUIRED_NOTE}")),
        }
        output.push_warnings(inbox.take_warnings());
        Ok(quote.count() + remaining_count > 0)
    }
}

/// Returns whether there was a message.
fn claim_message(
    mut consumer: Consumer,
    deadline: Instant,
    call: &Call,
    output: &mut ToolOutput,
) -> Result<bool, Error> {
    let claimed = loop {
        let claimed = consumer.take()?;
        if claimed.is_some() || call.is_cancelled() || !consumer.wait(Some(deadline))? {
            break claimed;
        }
    };
    match &claimed {
        Some(claimed) if call.is_cancelled() => {
            consumer.release(claimed)?;
            output.push_line("Nothing is claimed: the call was cancelled.");
        }
        Some(claimed) => {
            let mut quote = ToolOutput::create_quote();
            quote.add(&claimed.mail, &claimed.handle(), None);
            output.push_quote(&quote);
        }
        None => {}
    }
    output.push_warnings(consumer.inbox().take_warnings());
    Ok(claimed.is_some())
}
