//! `agentpost poll`

use std::time::Duration;

use agentpost::message::AgentName;
use agentpost::post::{
    AgentState, ClaimDecision, Consumer, Filter, Inbox, Order, PollOptions, Post, StoredMessage,
    Tenure,
};
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::app::duration::parse_positive_duration;
use crate::app::error::ExitStatus;
use crate::app::stop_condition::StopCondition;
use crate::cli::args::{self, FilterArgs, WaitArgs};
use crate::cli::interrupted::{add_resume_hint, format_own_command};
use crate::exec::{self, ExecArgs};
use crate::output::console::Console;
use crate::output::message::{MAX_OUTPUT_BYTES, RenderOptions};

#[derive(clap::Args, Debug)]
#[command(
    after_help = "A plain poll consumes nothing. Without --limit, text and --archive stop at about 24,000 bytes.

Examples:
  agentpost poll --as worker
  agentpost poll --as worker --wait --archive
  agentpost poll --as worker --queue jobs --claim --lease 10m
  agentpost poll --as worker --exec ./handle.sh --jobs 4 --reply --follow"
)]
pub struct Args {
    /// Read this mailbox, while claiming and replying under your own name
    #[arg(long, value_name = "NAME")]
    queue: Option<AgentName>,
    /// At most this many messages, or `all`
    #[arg(long, value_name = "N", value_parser = args::limit)]
    limit: Option<usize>,
    /// Print only how many there are
    #[arg(long, conflicts_with_all = ["limit", "follow", "consuming"])]
    count: bool,
    /// Highest priority first, or by time alone
    #[arg(long, default_value = "priority")]
    #[arg(value_parser = args::one_of::<Order, _>(["priority", "time"]), hide_short_help = true)]
    order: Order,
    /// Return as soon as a message matches
    #[arg(long, group = "waiting")]
    wait: bool,
    /// Keep running, and print each message once
    #[arg(long, group = "waiting")]
    follow: bool,
    #[command(flatten)]
    bounds: WaitArgs,
    /// Archive each message once it is printed
    #[arg(long, group = "consuming", help_heading = "Consuming")]
    archive: bool,
    /// Claim one message, or --limit, until you archive, renew or retry it
    #[arg(long, group = "consuming", help_heading = "Consuming")]
    claim: bool,
    /// How long a claim lasts
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    #[arg(default_value = "15m", requires = "claim", help_heading = "Consuming")]
    lease: Duration,
    #[command(flatten)]
    exec: ExecArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        if self.queue.is_some() {
            // The worker claims and replies under its own name, so that must exist too.
            post.root().mailbox(&agent)?;
        }
        let filter = Filter::from(self.filter.clone());
        let filter = if self.wait { filter.for_wait() } else { filter };
        let interval = self.bounds.rescan.interval;
        let queue = self.queue.as_ref().filter(|queue| **queue != agent);
        let is_interruptible = self.wait && (queue.is_some() || !filter.reply_to.is_empty());
        let interruption = self.bounds.build_interruption(&agent).filter(|_| is_interruptible);
        let options =
            PollOptions { filter: filter.clone(), order: self.order, interval, interruption };
        let _presence =
            (self.wait || self.follow).then(|| post.hold_presence(&agent, AgentState::Waiting));
        let inbox = post.inbox(queue.unwrap_or(&agent), options)?;
        let message_count = self
            .read_inbox(&post, &agent, inbox, console)
            .map_err(|error| add_resume_hint(error, context, &agent, &format_own_command()))?;
        if message_count == 0 {
            console.report_filter_suggestions(filter.suggest_fixes(post.root()));
        }
        if self.wait && message_count == 0 {
            let hint = "run it again, or give a longer --timeout";
            return Err(self
                .bounds
                .build_timeout_error("a message", post.count_pending(&agent).ok(), hint)
                .into());
        }
        Ok(())
    }

    /// Returns the number of messages that were printed or processed.
    fn read_inbox(
        &self,
        post: &Post,
        agent: &AgentName,
        mut inbox: Inbox,
        console: &mut Console,
    ) -> Result<usize> {
        if self.queue.as_ref().is_some_and(|queue| queue != agent) {
            // A worker whose queue is never empty would otherwise never see an urgent message.
            inbox.check_interruption()?;
        }
        let (stop, page) = (self.build_stop_condition(), self.create_page(console));
        let tenure = if self.claim { Tenure::Lease(self.lease) } else { Tenure::Process };
        if self.count {
            print_count(inbox, stop, console)
        } else if self.exec.command.is_some() {
            let consumer = inbox.consume(agent, tenure)?.with_jobs_only().with_follow(self.follow);
            exec::run(post, agent, consumer, &self.exec, stop, console)
        } else if self.archive || self.claim {
            let consumer = inbox.consume(agent, tenure)?.with_follow(self.follow);
            consume_messages(consumer, self.archive, page, stop, console)
        } else {
            print_messages(inbox, page, stop, console)
        }
    }

    fn build_stop_condition(&self) -> StopCondition {
        let default_limit = if self.claim && !self.follow { 1 } else { usize::MAX };
        let bounds = &self.bounds;
        StopCondition {
            limit: self.limit.unwrap_or(default_limit),
            follow: self.follow,
            wait: self.wait,
            deadline: if self.follow { bounds.follow_deadline() } else { bounds.deadline() },
        }
    }

    fn create_page(&self, console: &Console) -> Page {
        let has_budget =
            self.limit.is_none() && !self.follow && !self.claim && (self.archive || !console.json);
        let max_bytes = if self.limit.is_none() { MAX_OUTPUT_BYTES } else { usize::MAX };
        Page {
            options: RenderOptions { json: console.json, color: console.color, max_bytes },
            remaining_bytes: has_budget.then_some(MAX_OUTPUT_BYTES),
            printed_count: 0,
            is_full: false,
            is_awaiting_reply: self.wait && !self.filter.reply_to.is_empty(),
        }
    }
}

/// The output of one poll, and how much more fits in it.
struct Page {
    options: RenderOptions,
    remaining_bytes: Option<usize>,
    printed_count: usize,
    is_full: bool,
    /// Whether this resumes a `send --wait`, and so has the same exit status.
    is_awaiting_reply: bool,
}

impl Page {
    /// Whether a message of this length fits. The first always does.
    fn has_room(&mut self, get_length: impl FnOnce() -> usize) -> bool {
        self.is_full = self.printed_count > 0
            && self.remaining_bytes.is_some_and(|bytes| get_length() > bytes);
        !self.is_full
    }

    fn record_printed(&mut self, stored: &StoredMessage, length: usize, console: &mut Console) {
        self.remaining_bytes = self.remaining_bytes.map(|bytes| bytes.saturating_sub(length));
        self.printed_count += 1;
        if self.is_awaiting_reply && agentpost::post::reports_failure(&stored.message) {
            console.raise_status(ExitStatus::Invalid);
        }
    }

    /// Reports what did not fit, and the warnings.
    fn finish(&self, inbox: &mut Inbox, console: &mut Console) -> Result<()> {
        if self.is_full {
            let count = inbox.count_remaining() + 1;
            let note =
                format!("{count} more waiting; --limit N or --limit all prints more at once");
            console.note("more", note);
        }
        console.flush()?;
        console.report_warnings(inbox.take_warnings());
        Ok(())
    }
}

fn print_count(mut inbox: Inbox, stop: StopCondition, console: &mut Console) -> Result<usize> {
    loop {
        let count = inbox.count_remaining();
        console.report_warnings(inbox.take_warnings());
        if !stop.should_wait(count) || !inbox.wait(stop.deadline)? {
            return console.print_record(count, &json!({ "count": count })).map(|()| count);
        }
    }
}

fn print_messages(
    mut inbox: Inbox,
    mut page: Page,
    stop: StopCondition,
    console: &mut Console,
) -> Result<usize> {
    loop {
        for stored in inbox.by_ref().take(stop.limit - page.printed_count) {
            let text = page.options.render(&stored, None);
            if !page.has_room(|| text.len()) {
                break;
            }
            console.write(&text)?;
            page.record_printed(&stored, text.len(), console);
        }
        page.finish(&mut inbox, console)?;
        if !stop.should_wait(page.printed_count) || !inbox.wait(stop.deadline)? {
            return Ok(page.printed_count);
        }
    }
}

/// Claims and prints messages, and with `archive` archives each once the reader of stdout has it.
fn consume_messages(
    mut consumer: Consumer,
    archive: bool,
    mut page: Page,
    stop: StopCondition,
    console: &mut Console,
) -> Result<usize> {
    let options = page.options;
    loop {
        console.reset_confirmation_budget();
        while page.printed_count < stop.limit {
            let decide = |stored: &StoredMessage| {
                let fits = page.has_room(|| options.render(stored, None).len());
                if fits { ClaimDecision::Claim } else { ClaimDecision::Stop }
            };
            let Some(claimed) = consumer.take_if(decide)? else { break };
            let handle = if archive { claimed.mail.handle() } else { claimed.handle() };
            let text = options.render_with_handle(&claimed.mail, &handle, None);
            let result = if archive {
                console.write_confirmed(&text)
            } else {
                console.write(&text).and_then(|()| console.flush())
            };
            if let Err(error) = result {
                consumer.release(&claimed)?;
                return Err(error);
            }
            if archive {
                consumer.complete(&claimed)?;
            }
            page.record_printed(&claimed.mail, text.len(), console);
        }
        consumer.flush()?;
        page.finish(consumer.inbox(), console)?;
        if !stop.should_wait(page.printed_count) || !consumer.wait(stop.deadline)? {
            return Ok(page.printed_count);
        }
    }
}
