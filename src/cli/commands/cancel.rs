//! `agentpost cancel`

use agentpost::post::CancelStatus;
use anyhow::Result;

use crate::app::context::Context;
use crate::app::error::ExitStatus;
use crate::output::actions::describe_cancellation;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "Prints the result for each recipient, and exits 1 if one had already processed it.

Examples:
  agentpost cancel --as lead T-2 'No longer needed'
  agentpost cancel --as lead 3f2a9c1e"
)]
pub struct Args {
    /// A task id, or the handle of one message
    #[arg(value_name = "TASK|HANDLE")]
    target: String,
    /// Why, for the worker and the board
    reason: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        for result in post.cancel(&agent, &self.target, self.reason.as_deref())? {
            match result {
                Ok(result) => {
                    console.print_record(describe_cancellation(&result), &result)?;
                    if result.status == CancelStatus::AlreadyProcessed {
                        console.raise_status(ExitStatus::Invalid);
                    }
                }
                Err(error) => console.report_error(error),
            }
        }
        Ok(())
    }
}
