//! `agentpost setup`

use std::path::{self, Path};

use agentpost::message::AgentName;
use agentpost::store::{Access, find_root_for_creation};
use anyhow::Result;
use serde_json::json;

use crate::app::context::{Context, current_directory};
use crate::app::environment::AGENT_VARIABLE;
use crate::app::error::CommandError;
use crate::harness::profile::Harness;
use crate::harness::setup::{self, EditStatus, Entries, Program};
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "It edits the harness's settings in this directory, and is idempotent.
An agent's name is its $AGENTPOST_AGENT, or else the one given here with --as.

Examples:
  agentpost setup claude --as lead --create
  agentpost setup codex && AGENTPOST_AGENT=worker-1 codex
  agentpost setup gemini --remove")]
pub struct Args {
    /// The harness to configure
    #[arg(value_enum, ignore_case = true)]
    harness: Harness,
    /// Let a new message wake an idle agent (claude, codex, opencode)
    #[arg(long)]
    wake: bool,
    /// Also announce the jobs in this queue
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    queue: Vec<AgentName>,
    /// Create the root, and the mailboxes that --as and --queue name
    #[arg(long)]
    create: bool,
    /// Remove what setup installed
    #[arg(long, conflicts_with_all = ["wake", "queue", "create"])]
    remove: bool,
    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let entries = if self.remove { None } else { Some(self.build_entries(context)?) };
        let project = current_directory()?;
        entries.iter().try_for_each(|entries| setup::validate_entries(&project, entries))?;
        let changes = setup::plan_edits(&project, self.harness, entries.as_ref())?;
        if self.create && !self.dry_run {
            let root = context.create_root(Access::Private)?;
            context.agent.iter().try_for_each(|agent| root.create_mailbox(agent).map(drop))?;
            self.queue.iter().try_for_each(|name| root.create_mailbox(name)?.mark_as_queue())?;
        }
        for change in &changes {
            if !self.dry_run {
                change.apply()?;
            }
            let (effect, path) = (change.status(), change.format_path(&project));
            let prefix =
                if self.dry_run && effect != EditStatus::Unchanged { "would be " } else { "" };
            let record = json!({ "path": path, "effect": effect, "dry_run": self.dry_run });
            console.print_record(format_args!("{path} {prefix}{effect}"), &record)?;
        }
        if entries.is_some() && !cfg!(feature = "mcp") {
            let message = "the settings name an MCP server, but this build has no `mcp` command";
            console.warn("no-mcp", message, "reinstall agentpost with `--features mcp`");
        }
        if let Some(entries) = entries.filter(|_| !self.dry_run) {
            for (message, hint) in setup::list_wake_problems(&project, &entries) {
                console.warn("cannot-wake", format!("--wake cannot work: {message}"), hint);
            }
            self.print_next_steps(&entries, context, console)?;
        }
        Ok(())
    }

    fn build_entries(&self, context: &Context) -> Result<Entries> {
        // A hook suppresses its errors, so an invalid name or root must be detected now.
        if !self.create
            && (context.agent.is_some() || context.root.is_some() || !self.queue.is_empty())
        {
            let root = context.open_root()?;
            context
                .agent
                .iter()
                .chain(&self.queue)
                .try_for_each(|agent| root.mailbox(agent).map(drop))?;
        }
        let project = current_directory()?;
        let root = context.root.as_deref().map(path::absolute).transpose()?;
        // A root that only the environment names may differ between agents.
        let shared_root = root.clone().or_else(|| find_root_for_creation(&project).ok());
        let external_root = shared_root.filter(|root| !root.starts_with(&project));
        Ok(Entries {
            harness: self.harness,
            program: Program::find(path_to_string(&std::env::current_exe()?)?),
            default_name: context.agent.clone(),
            root: root.as_deref().map(path_to_string).transpose()?,
            queues: self.queue.clone(),
            wake: self.wake,
            external_root: external_root.as_deref().map(path_to_string).transpose()?,
        })
    }

    fn print_next_steps(
        &self,
        entries: &Entries,
        context: &Context,
        console: &mut Console,
    ) -> Result<()> {
        if let Program::Absolute(path) = &entries.program {
            let message = format!("agentpost is not on PATH, so the settings name {path}");
            console.warn("not-on-path", message, "the skill's commands need it on PATH");
        }
        if context.open_root_if_exists()?.is_none() {
            console
                .note("no-root", "there are no mailboxes yet; `agentpost init NAME` creates one");
        }
        if entries.default_name.is_none() {
            console.note("no-identity", format!("start each agent with {AGENT_VARIABLE}=NAME"));
        }
        console.note("next", self.harness.profile().next_step);
        Ok(())
    }
}

fn path_to_string(path: &Path) -> Result<String, CommandError> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        let message = format!("{} is not UTF-8, so no settings file can name it", path.display());
        CommandError::usage(message, "rename it")
    })
}
