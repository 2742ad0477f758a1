//! The default agent name and root of a command that a harness starts.

use std::path::{Path, PathBuf};

use agentpost::internal::Worktree;
use agentpost::message::AgentName;
use agentpost::store::find_root;

use super::profile::Profile;
use super::setup::read_server_arguments;
use crate::app::context::Context;
use crate::app::environment::{
    AGENT_VARIABLE, ROOT_VARIABLE, read_agent_variable, require_own_environment,
};

// All agents in a directory share its settings files, so a name in them has the lowest precedence.
#[derive(clap::Args, Clone, Debug)]
pub struct HarnessDefaults {
    /// The agent name if neither --as nor $AGENTPOST_AGENT is set
    #[arg(long, value_name = "NAME")]
    default_as: Option<AgentName>,
    /// A queue that the agent serves
    #[arg(long = "queue", value_name = "NAME", value_delimiter = ',')]
    pub queues: Vec<AgentName>,
    /// Search for the root from this directory
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

impl HarnessDefaults {
    /// Fills in a missing name, and a missing root with the first one found from `directories`.
    pub fn apply(&self, context: &Context, directories: impl Iterator<Item = PathBuf>) -> Context {
        let mut context = context.clone();
        if self.uses_default_name(&context) {
            context.agent.clone_from(&self.default_as);
        }
        if context.root.is_none() && is_unset(ROOT_VARIABLE) {
            let mut directories = self.project.iter().cloned().chain(directories);
            context.root = directories
                .find_map(|directory| find_root(&std::path::absolute(directory).ok()?).ok());
        }
        context
    }

    /// Whether the agent's name is `default_as`, which its shell does not know.
    pub fn uses_default_name(&self, context: &Context) -> bool {
        self.default_as.is_some()
            && context.agent.is_none()
            && is_unset(AGENT_VARIABLE)
            && require_own_environment().is_ok()
    }

    /// Replaces a hook's default name and root with those of the MCP server that `directory` uses.
    /// The main checkout's hooks also run in worktrees and subdirectories that have their own.
    pub fn adopt_server_options(
        &mut self,
        context: &mut Context,
        profile: &Profile,
        directory: &Path,
    ) {
        let worktree = profile.shared_hooks.as_ref().and_then(|_| Worktree::find(directory));
        let Some(worktree) = worktree else { return };
        let main = worktree.main_checkout().unwrap_or(&worktree.top);
        let mut directories = directory.ancestors().take_while(|parent| *parent != main);
        if let Some(arguments) = directories.find_map(|it| read_server_arguments(it, profile)) {
            let get_value = |flag| arguments.iter().skip_while(|word| *word != flag).nth(1);
            let name = get_value("--as").or(get_value("--default-as"));
            self.default_as = name.and_then(|name| name.parse().ok());
            let queues = get_value("--queue").into_iter().flat_map(|names| names.split(','));
            self.queues = queues.flat_map(str::parse).collect();
            context.root = get_value("--root").map(PathBuf::from);
        } else if !directory.starts_with(main) {
            (self.default_as, self.queues) = (None, Vec::new());
        }
    }
}

/// False for a variable whose value is unknown, so that no default replaces it.
fn is_unset(name: &str) -> bool {
    matches!(read_agent_variable(name), Ok(None))
}
