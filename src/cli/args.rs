//! Arguments that several commands share, and the parsers of their values.

use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use agentpost::format::Format;
use agentpost::message::{AgentName, Priority, Timestamp};
use agentpost::post::{Filter, Interruption, Search};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::app::duration::{parse_duration, parse_positive_duration};
use crate::app::error::{CommandError, ExitStatus};
use crate::output::describe_pending_count;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only messages from these agents
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    from: Vec<AgentName>,
    /// Only messages to these agents
    #[arg(long, value_name = "NAME", value_delimiter = ',', hide_short_help = true)]
    to: Vec<AgentName>,
    /// Only these types, in any case
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Only this topic
    #[arg(long)]
    topic: Option<String>,
    /// Only this priority or higher
    #[arg(long, value_name = "PRIORITY", value_parser = priority_parser(), ignore_case = true)]
    #[arg(hide_short_help = true)]
    min_priority: Option<Priority>,
    /// Only messages from this time on: ISO 8601, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time, hide_short_help = true)]
    since: Option<Timestamp>,
    /// Only messages up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = parse_end_time, hide_short_help = true)]
    until: Option<Timestamp>,
    /// Only messages about this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only replies to the message with this id
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub reply_to: Vec<String>,
    /// Only messages that contain this text, in any case
    #[arg(long, value_name = "TEXT")]
    #[arg(value_parser = |text: &str| Search::new(text), allow_hyphen_values = true)]
    search: Option<Search>,
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Self {
        Self {
            from: args.from,
            to: args.to,
            kinds: args.kinds,
            topic: args.topic,
            min_priority: args.min_priority,
            since: args.since,
            until: args.until,
            task: args.task,
            reply_to: args.reply_to,
            search: args.search,
            ..Self::default()
        }
    }
}

// For every command that waits. A doc comment here would become that command's description.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct RescanArgs {
    /// Rescan interval, in case a filesystem event is lost
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration, default_value = "5s")]
    #[arg(hide_short_help = true)]
    pub interval: Duration,
}

// The timeout of `--wait`. Not a doc comment, for the same reason.
#[derive(clap::Args, Clone, Copy, Debug)]
pub struct WaitArgs {
    /// Maximum wait: 0 checks once, `none` waits indefinitely [default: 90s]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout, requires = "waiting")]
    pub timeout: Option<Duration>,
    /// Keep waiting when an urgent message arrives for you, instead of exiting 6
    #[arg(long, requires = "waiting", hide_short_help = true)]
    no_interrupt: bool,
    #[command(flatten)]
    pub rescan: RescanArgs,
}

impl WaitArgs {
    /// The deadline of a wait that starts now, or `None` for no timeout.
    pub fn deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.timeout.unwrap_or(DEFAULT_TIMEOUT))
    }

    /// The deadline of `--follow`, which has no default timeout.
    pub fn follow_deadline(&self) -> Option<Instant> {
        self.timeout.and_then(|_| self.deadline())
    }

    pub fn build_interruption(&self, agent: &AgentName) -> Option<Interruption> {
        (!self.no_interrupt).then(|| agent.clone().into())
    }

    /// `pending_count` is the number of messages in the agent's inbox, if there is an agent.
    pub fn build_timeout_error(
        &self,
        waiting_for: &str,
        pending_count: Option<usize>,
        hint: impl Into<String>,
    ) -> CommandError {
        let time = humantime::format_duration(self.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let pending =
            pending_count.map_or_default(|count| format!("; {}", describe_pending_count(count)));
        let message = format!("waited {time} for {waiting_for}{pending}");
        CommandError::new(ExitStatus::TimedOut, "timeout", message, hint)
    }
}

pub fn parse_task_id(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|id| !id.is_empty()).ok_or("a task id cannot be empty")
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    if text.eq_ignore_ascii_case("none") { Ok(Duration::MAX) } else { parse_duration(text) }
}

pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let age =
        || parse_duration(text).map(|age| Timestamp::from(SystemTime::now()).saturating_sub(age));
    text.parse().or_else(|error| age().map_err(|_| format!("{error}, nor an age such as 2h")))
}

fn parse_end_time(text: &str) -> Result<Timestamp, String> {
    Timestamp::parse_range_end(text).or_else(|_| parse_time(text))
}

/// Parses a positive count, or `all`.
pub fn limit(text: &str) -> Result<usize, String> {
    let count = if text.eq_ignore_ascii_case("all") { Some(usize::MAX) } else { text.parse().ok() };
    count
        .filter(|count| *count > 0)
        .ok_or_else(|| "expected a positive integer or `all`".to_owned())
}

/// Accepts one of `choices`, which the help lists, and parses it as a `T`.
pub fn one_of<T, W>(choices: impl IntoIterator<Item = W>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
    W: Into<PossibleValue>,
{
    PossibleValuesParser::new(choices).try_map(|choice| choice.parse::<T>())
}

pub fn priority_parser() -> impl TypedValueParser<Value = Priority> {
    let choice = PossibleValue::new;
    one_of([
        choice("info"),
        choice("low"),
        choice("normal").alias("medium"),
        choice("high"),
        choice("urgent").alias("critical"),
    ])
}

pub fn format_parser() -> impl TypedValueParser<Value = Format> {
    one_of(["envelope", "mailbox", "arrow", "report"])
}
