//! `agentpost tasks`

use std::borrow::Cow;
use std::time::{Duration, Instant};

use agentpost::internal::{TaskSelection, TaskWatcher};
use agentpost::message::{AgentName, Status, Timestamp};
use agentpost::post::{AgentState, Task};
use anyhow::Result;
use strum::VariantNames;

use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::cli::args::{self, WaitArgs};

use crate::cli::interrupted::{add_resume_hint, format_own_command};
use crate::output::console::Console;
use crate::output::table::format_cell;
use crate::output::tasks::{MAX_NOTE_CHARS, abbreviate_list, print_tasks, render_flowchart};

#[derive(clap::Args, Debug)]
#[command(after_help = "With an identity and no ID, it shows the tasks that involve that agent.

Examples:
  agentpost tasks --status pending,in_progress
  agentpost tasks --mermaid
  agentpost tasks --since 1h --wait --timeout 10m")]
pub struct Args {
    /// Only these tasks. --wait also waits for an ID that is not known yet
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Show only these statuses
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = args::one_of::<Status, _>(Status::VARIANTS), ignore_case = true)]
    status: Vec<Status>,
    /// Consider only messages from this time on: ISO 8601, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = args::parse_time)]
    since: Option<Timestamp>,
    /// Show all agents' tasks, regardless of identity
    #[arg(long)]
    all: bool,
    /// Print the dependency graph as a Mermaid flowchart
    #[arg(long)]
    mermaid: bool,
    /// Return when every task has ended, with exit 1 unless all are completed
    #[arg(long, group = "waiting")]
    wait: bool,
    #[command(flatten)]
    bounds: WaitArgs,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        if self.mermaid && console.json {
            return Err(CommandError::usage(
                "--json and --mermaid are two output formats",
                "give one of them",
            )
            .into());
        }
        let (post, identity) = (context.open_post()?, context.find_agent()?);
        let agent = identity.as_ref().filter(|_| !self.all);
        if let Some(agent) = &agent {
            // A mistyped name must not be reported as an agent with no tasks.
            post.root().mailbox(agent)?;
        }
        let watcher = post.watch_tasks(self.since).with_selection(self.build_selection());
        let mut watcher =
            if console.json { watcher } else { watcher.with_max_text_chars(MAX_NOTE_CHARS) };
        // With --all, an identity need not have a mailbox.
        let waiter =
            identity.as_ref().filter(|name| self.wait && post.root().mailbox(name).is_ok());
        let _presence = waiter.map(|name| post.hold_presence(name, AgentState::Waiting));
        if let Some(interruption) = waiter.and_then(|name| self.bounds.build_interruption(name)) {
            watcher.enable_interruption(&interruption, self.bounds.rescan.interval)?;
        }
        let tasks = self.collect_tasks(watcher, agent, console).map_err(|error| match waiter {
            Some(name) => add_resume_hint(error, context, name, &format_own_command()),
            None => error,
        })?;
        self.print_tasks(&tasks, post.now(), console)?;
        if !self.wait {
            for id in self.find_unknown_ids(&tasks) {
                let message = format!("no message mentions the task {id}");
                let hint = "`agentpost tasks --all` lists them";
                console.report_error(CommandError::new(
                    ExitStatus::NotFound,
                    "unknown-task",
                    message,
                    hint,
                ));
            }
            return Ok(());
        }
        if self.describe_unfinished(&tasks).next().is_some() {
            let hint = "run it again, or give a longer --timeout";
            let unfinished = abbreviate_list(self.describe_unfinished(&tasks));
            let pending_count = waiter.and_then(|name| post.count_pending(name).ok());
            return Err(self.bounds.build_timeout_error(&unfinished, pending_count, hint).into());
        }
        if tasks.iter().any(|task| task.status != Status::Completed) {
            console.raise_status(ExitStatus::Invalid);
        }
        Ok(())
    }

    /// Returns the selected tasks: with `--wait`, once all have ended or the timeout has expired.
    fn collect_tasks(
        &self,
        mut watcher: TaskWatcher,
        agent: Option<&AgentName>,
        console: &mut Console,
    ) -> Result<Vec<Task>> {
        let deadline = self.bounds.deadline();
        loop {
            let (mut tasks, warnings) = watcher.read_tasks()?;
            console.report_warnings(warnings);
            tasks.retain(|task| self.is_selected(task, agent));
            let remaining =
                deadline.map_or(Duration::MAX, |time| time.duration_since(Instant::now()));
            if !self.wait
                || self.describe_unfinished(&tasks).next().is_none()
                || remaining.is_zero()
            {
                return Ok(tasks);
            }
            watcher.wait(remaining.min(self.bounds.rescan.interval))?;
        }
    }

    fn build_selection(&self) -> TaskSelection {
        let shows_ended = self.status.is_empty() || self.status.iter().any(|it| it.has_ended());
        match &self.ids[..] {
            // The exit status of a wait depends on the tasks that have ended.
            [] if shows_ended || self.wait => TaskSelection::All,
            [] => TaskSelection::Open,
            ids => TaskSelection::Ids(ids.to_vec()),
        }
    }

    fn is_selected(&self, task: &Task, agent: Option<&AgentName>) -> bool {
        match &self.ids[..] {
            [] => agent.is_none_or(|agent| task.involves(agent)),
            ids => ids.iter().any(|id| matches_id(id, task)),
        }
    }

    /// Describes each task that has not ended, including requested ids that are not known yet.
    fn describe_unfinished(&self, tasks: &[Task]) -> impl Iterator<Item = String> {
        let groups = tasks.chunk_by(|a, b| a.task_id == b.task_id);
        let known = groups.filter_map(|rows| rows.iter().find(|row| !row.status.has_ended()));
        let unknown =
            self.find_unknown_ids(tasks).map(|id| format!("{id} (no message mentions it)"));
        unknown.chain(known.map(|task| format_cell(&task.task_id)))
    }

    fn find_unknown_ids(&self, tasks: &[Task]) -> impl Iterator<Item = &String> {
        self.ids.iter().filter(|id| !tasks.iter().any(|task| matches_id(id, task)))
    }

    fn print_tasks(&self, tasks: &[Task], now: Timestamp, console: &mut Console) -> Result<()> {
        let is_shown = |task: &&Task| self.status.contains(&task.status);
        let shown: Cow<[Task]> = match self.status.is_empty() {
            true => tasks.into(),
            false => tasks.iter().filter(is_shown).cloned().collect(),
        };
        // For a task that was named and is not known, an error follows.
        if shown.is_empty() && self.find_unknown_ids(tasks).next().is_none() {
            console.note("empty", "no task matches");
        }
        if self.mermaid {
            console.write(&render_flowchart(&shown))
        } else {
            print_tasks(&shown, now, console)
        }
    }
}

fn matches_id(id: &str, task: &Task) -> bool {
    id.eq_ignore_ascii_case(&task.task_id)
}
