//! `agentpost mcp`

use agentpost::post::AgentState;
use anyhow::Result;

use crate::app::context::Context;
use crate::app::environment::{AGENT_VARIABLE, read_agent_variable};
use crate::harness::defaults::HarnessDefaults;
use crate::harness::profile::Harness;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "A harness runs this; `agentpost setup` installs it.
Its tools are named after the commands, from send to validate.

Example:
  claude mcp add agentpost -- agentpost mcp --as worker")]
pub struct Args {
    #[command(flatten)]
    defaults: HarnessDefaults,
}

impl Args {
    pub fn run(self, context: &Context, _: &mut Console) -> Result<()> {
        let project = Harness::Claude.profile().project_directory();
        let mut context = self.defaults.apply(context, project.into_iter());
        // The model cannot see why a server exited, so each tool reports an unknown name instead.
        if read_agent_variable(AGENT_VARIABLE).is_ok() {
            context.agent = context.find_agent()?;
        }
        let identity = context.agent.as_ref().zip(context.open_post().ok());
        let _presence =
            identity.and_then(|(agent, post)| post.hold_presence(agent, AgentState::Idle));
        crate::mcp::serve(context, self.defaults.queues)
    }
}
