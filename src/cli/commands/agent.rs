//! `agentpost agent`

use agentpost::message::AgentName;
use agentpost::post::AgentProfile;
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::output::agents::describe_profile;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost agent set --as worker --role 'Parser' --note 'Fixing escapes'
  agentpost agent remove worker")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand, Debug)]
enum Action {
    /// Set your role or note, which status shows. An empty text clears one
    #[command(group = clap::ArgGroup::new("fields").args(["role", "note"]).required(true).multiple(true))]
    Set {
        /// What you are for
        #[arg(long, value_name = "TEXT")]
        role: Option<String>,
        /// What you are doing
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Retire a mailbox that has no pending message. Its history stays readable
    Remove {
        /// The agent or queue
        name: AgentName,
    },
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        match self.action {
            Action::Set { role, note } => {
                let (agent, post) = context.open_as_agent()?;
                let profile = post.update_profile(&agent, AgentProfile { role, note })?;
                let record = json!({ "agent": agent, "role": profile.role, "note": profile.note });
                let description =
                    describe_profile(&profile).unwrap_or_else(|| "no role or note".into());
                console.print_record(format_args!("{agent}: {description}"), &record)
            }
            Action::Remove { name } => {
                context.open_post()?.remove_agent(&name)?;
                console.print_record(
                    format_args!("{name} removed"),
                    &json!({ "agent": name, "status": "removed" }),
                )
            }
        }
    }
}
