//! `agentpost done`

use std::path::PathBuf;

use anyhow::Result;

use crate::app::compose::open_attachments;
use crate::app::context::Context;
use crate::app::error::add_task_id_hint;
use crate::app::input;
use crate::output::actions::describe_action;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "A task gets the status `completed`, and any other message a reply. It is safe to repeat.
If the task was cancelled, the result is still delivered, and the exit code is 1.

Example:
  agentpost done --as worker 3f2a9c1e:7c1e2a90 'Merged as 4f2a'"
)]
pub struct Args {
    /// The handle that poll printed, or the id of your task
    handle: String,
    /// The result, or - to read it from stdin
    text: Option<String>,
    /// Attach a file of up to 64 MiB; repeat it for several
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        let text = match self.text {
            Some(text) if text == "-" => Some(input::read_body(text.as_ref())?),
            text => text,
        };
        let files = open_attachments(&self.attach)?;
        let action =
            post.done(&agent, &self.handle, text.as_deref(), &files).map_err(add_task_id_hint)?;
        console.print_record(describe_action(&action), &action)
    }
}
