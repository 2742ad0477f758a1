//! `agentpost init`

use agentpost::message::AgentName;
use agentpost::store::Access;
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Prints the root's path. It is idempotent.

Example:
  agentpost init lead worker-1 worker-2 --queue jobs")]
pub struct Args {
    /// The agents to create mailboxes for
    #[arg(value_name = "NAME", value_delimiter = ',')]
    names: Vec<AgentName>,
    /// Create these mailboxes as queues: workers share them, and `all` omits them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    queue: Vec<AgentName>,
    /// Give your Unix group access to the root
    #[arg(long)]
    shared: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let root =
            context.create_root(if self.shared { Access::Shared } else { Access::Private })?;
        let (mut agents, mut queues) = (Vec::new(), Vec::new());
        for name in self.names.iter().filter(|name| !self.queue.contains(name)) {
            match root.create_mailbox(name) {
                Ok(mailbox) => agents.push(mailbox.name().clone()),
                Err(error) => console.report_error(error),
            }
        }
        for name in &self.queue {
            match root.create_mailbox(name).and_then(|it| it.mark_as_queue().map(|()| it)) {
                Ok(mailbox) => queues.push(mailbox.name().clone()),
                Err(error) => console.report_error(error),
            }
        }
        root.protect_from_git_clean();
        let path = root.path().to_string_lossy();
        console.print_record(&path, &json!({ "root": path, "agents": agents, "queues": queues }))
    }
}
