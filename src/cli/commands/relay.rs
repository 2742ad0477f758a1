//! `agentpost relay`

use anyhow::{Context as _, Result};

use crate::app::context::Context;
use crate::app::signals;
use crate::output::console::Console;
use crate::relay::{Relay, log};

#[derive(clap::Args, Debug)]
#[command(
    after_help = "It runs until it is stopped, with the settings under [relay] in config.toml:

  [relay]
  url = \"nats://127.0.0.1:4222\"
  remote = [\"carol\", \"dave\"]     # agents whose mailboxes are in other roots

Example:
  agentpost relay"
)]
pub struct Args {
    /// Log each batch of messages too
    #[arg(long)]
    verbose: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let relay = Relay::new(&context.open_post()?)?;
        log::init(self.verbose, console.json);
        let stop = relay.stop_callback();
        signals::on_termination(move |_| stop()).context("cannot listen for signals")?;
        relay.run()
    }
}
