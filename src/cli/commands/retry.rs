//! `agentpost retry`

use std::time::Duration;

use agentpost::post::RetryOptions;
use anyhow::Result;

use crate::app::context::Context;
use crate::app::duration::parse_positive_duration;
use crate::app::input;
use crate::output::actions::print_action_results;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost retry --as worker 3f2a9c1e
  agentpost retry --as worker 3f2a9c1e:7c1e2a90 --delay 10m
  agentpost retry --as lead --all-failed")]
pub struct Args {
    /// Handles, or - to read them from stdin
    #[arg(value_name = "HANDLE", required_unless_present = "all_failed")]
    handles: Vec<String>,
    /// Retry every failed message that you received, sent or worked on
    #[arg(long, conflicts_with = "handles")]
    all_failed: bool,
    /// Offer them again only after this time has passed
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    delay: Option<Duration>,
    /// Release another agent's claim on a message that you sent, or on your queue
    #[arg(long, conflicts_with = "all_failed")]
    force: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        let handles = input::read_handles(self.handles)?;
        let options = RetryOptions { delay: self.delay, force: self.force };
        let results = match self.all_failed {
            true => post.retry_failed(&agent, options)?,
            false => post.retry(
                &agent,
                &handles.iter().map(String::as_str).collect::<Vec<_>>(),
                options,
            )?,
        };
        if results.is_empty() {
            console.note("empty", "there is nothing to retry");
        }
        print_action_results(results, console)
    }
}
