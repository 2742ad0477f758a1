//! `agentpost archive`

use anyhow::Result;

use crate::app::context::Context;
use crate::app::input;
use crate::output::actions::print_action_results;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost archive --as worker 3f2a9c1e 77c0d1b2
  agentpost poll --as worker --type ack | agentpost archive --as worker -
  agentpost archive --as worker 3f2a9c1e --fail --reason 'No such branch'")]
pub struct Args {
    /// Handles, or - to read them, or the output of poll, from stdin
    #[arg(value_name = "HANDLE", required = true)]
    handles: Vec<String>,
    /// Move the messages to failed/, and send their senders an error
    #[arg(long, requires = "reason")]
    fail: bool,
    /// The reason for the failure
    #[arg(long, value_name = "TEXT", requires = "fail")]
    reason: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        let handles = input::read_handles(self.handles)?;
        let handles: Vec<&str> = handles.iter().map(String::as_str).collect();
        let results = match &self.reason {
            Some(reason) => post.fail(&agent, &handles, reason)?,
            None => post.archive(&agent, &handles)?,
        };
        print_action_results(results, console)
    }
}
