//! The global options: the root, the agent's identity and the output format.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use agentpost::internal::{Config, find_project_file, find_project_file_of_root, load_settings};
use agentpost::message::AgentName;
use agentpost::post::Post;
use agentpost::store::{self, Access, Root, find_root, find_root_for_creation};
use anyhow::{Context as _, Result};

use super::environment::{
    AGENT_VARIABLE, ROOT_VARIABLE, read_agent_variable, require_own_environment,
};
use super::error::{CommandError, ExitStatus};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Context {
    /// The root directory [default: $AGENTPOST_ROOT, else the nearest .agentpost/]
    #[arg(long, global = true, value_name = "DIR", display_order = 1000)]
    pub root: Option<PathBuf>,
    /// Your agent name [default: $AGENTPOST_AGENT]
    #[arg(long = "as", global = true, value_name = "NAME", display_order = 1001)]
    pub agent: Option<AgentName>,
    /// Print JSON Lines
    #[arg(long, global = true, display_order = 1002)]
    pub json: bool,
    /// When to use color
    #[arg(
        long,
        global = true,
        value_name = "WHEN",
        default_value = "auto",
        display_order = 1003,
        hide_short_help = true
    )]
    pub color: clap::ColorChoice,
    /// The first root that was opened.
    #[arg(skip)]
    pub opened_root: OnceLock<Root>,
}

impl Context {
    pub fn find_explicit_root(&self) -> Result<Option<PathBuf>> {
        if self.root.is_some() {
            return Ok(self.root.clone());
        }
        Ok(read_agent_variable(ROOT_VARIABLE)?.map(PathBuf::from))
    }

    pub fn open_root(&self) -> Result<Root> {
        let discover = || anyhow::Ok(find_root(&current_directory()?)?);
        let root = Root::open(self.find_explicit_root()?.map_or_else(discover, Ok)?)?;
        self.opened_root.get_or_init(|| root.clone());
        Ok(root)
    }

    /// Whether the root was moved or deleted after it was opened.
    pub fn has_lost_root(&self) -> bool {
        let result = self.opened_root.get().map(Root::check_exists);
        matches!(result, Some(Err(store::Error::RootNotFound(_))))
    }

    /// A missing root is an error only with `--root`: the variable may be set before `init` has
    /// run.
    pub fn open_root_if_exists(&self) -> Result<Option<Root>> {
        let is_absent = |error: &store::Error| match error {
            store::Error::RootNotFound(_) => self.root.is_none(),
            other => matches!(other, store::Error::RootNotDiscovered(_)),
        };
        match self.open_root() {
            Err(error) if error.downcast_ref().is_some_and(is_absent) => Ok(None),
            root => root.map(Some),
        }
    }

    /// The settings of a command that needs no root. Those of the project are taken from the working
    /// directory, so that each worktree is checked against its own. `schemas` is resolved.
    pub fn load_settings(&self) -> Result<Config> {
        let root = self.open_root_if_exists()?;
        let root = root.as_ref().map(Root::path);
        let project_file =
            find_project_file(&current_directory()?).or_else(|| find_project_file_of_root(root?));
        let mut config = load_settings(project_file.as_deref(), root)?;
        config.schemas = config.schemas.map(|path| root.unwrap_or(Path::new("")).join(path));
        Ok(config)
    }

    /// Opens the root, creating it if necessary.
    pub fn create_root(&self, access: Access) -> Result<Root> {
        Ok(Root::create(self.resolve_root_for_creation()?, access)?)
    }

    /// Returns the root that [`create_root`](Self::create_root) would, without creating it.
    pub fn open_or_plan_root(&self) -> Result<Root> {
        match Root::open(self.resolve_root_for_creation()?) {
            Err(store::Error::RootNotFound(path)) => Ok(Root::new_unchecked(path)),
            root => Ok(root?),
        }
    }

    fn resolve_root_for_creation(&self) -> Result<PathBuf> {
        let discover = || anyhow::Ok(find_root_for_creation(&current_directory()?)?);
        self.find_explicit_root()?.map_or_else(discover, Ok)
    }

    pub fn open_post(&self) -> Result<Post> {
        Ok(Post::new(self.open_root()?)?)
    }

    /// Opens the root for a command by which the agent acts, and records that as its activity.
    pub fn open_as_agent(&self) -> Result<(AgentName, Post)> {
        let (agent, post) = (self.require_agent()?, self.open_post()?);
        post.record_activity(&agent);
        Ok((agent, post))
    }

    /// The agent from `--as` or the environment. There is no default.
    pub fn find_agent(&self) -> Result<Option<AgentName>> {
        if self.agent.is_some() {
            return Ok(self.agent.clone());
        }
        let Some(name) = read_agent_variable(AGENT_VARIABLE)? else { return Ok(None) };
        let to_usage_error =
            |error| CommandError::usage(format!("{AGENT_VARIABLE}: {error}"), "fix the variable");
        Ok(Some(name.to_string_lossy().parse().map_err(to_usage_error)?))
    }

    pub fn require_agent(&self) -> Result<AgentName> {
        if let Some(agent) = self.find_agent()? {
            return Ok(agent);
        }
        require_own_environment()?;
        let hint = format!("add --as NAME, or set {AGENT_VARIABLE}");
        Err(CommandError::new(ExitStatus::Usage, "no-identity", "no identity is given", hint)
            .into())
    }
}

pub fn current_directory() -> Result<PathBuf> {
    env::current_dir().context("cannot determine the current directory")
}
