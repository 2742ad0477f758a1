//! `agentpost renew`

use std::time::Duration;

use anyhow::Result;

use crate::app::context::Context;
use crate::app::duration::parse_positive_duration;
use crate::output::actions::print_action_results;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Example:
  agentpost renew --as worker 3f2a9c1e:7c1e2a90 --lease 30m")]
pub struct Args {
    /// The handle that poll --claim printed
    handle: String,
    /// The new lease duration, from now
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration, default_value = "15m")]
    lease: Duration,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        print_action_results(vec![post.renew(&agent, &self.handle, self.lease)], console)
    }
}
