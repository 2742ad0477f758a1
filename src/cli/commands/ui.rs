//! `agentpost ui`

use anyhow::{Result, bail};

use crate::app::context::Context;
use crate::app::error::CommandError;
use crate::output::console::Console;
use crate::output::health::FixFormatter;
use crate::ui::{self, App};

#[derive(clap::Args, Debug)]
#[command(after_help = "It is read-only. With an identity, it starts at that agent's messages.

Example:
  agentpost ui")]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let hint = "`agentpost list --follow`, `status` and `tasks` print the same as text or JSON";
        if console.json {
            bail!(CommandError::usage("ui has no JSON output", hint));
        }
        if !console.is_terminal {
            bail!(CommandError::usage("ui needs a terminal, and stdout is not one", hint));
        }
        let post = context.open_post()?;
        let mailbox = context.find_agent()?.map(|agent| post.root().mailbox(&agent)).transpose()?;
        let agent = mailbox.map(|mailbox| mailbox.name().clone());
        let fix_formatter = FixFormatter::new(post.root().path(), context.root.is_some());
        ui::run(&post, App::new(agent, console.color), fix_formatter)
    }
}
