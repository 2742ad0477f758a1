//! `agentpost reserve`

use std::path::PathBuf;
use std::time::Duration;

use agentpost::post::{AgentState, Error, Post, RepositoryPath, Reservation, ReserveOptions};
use agentpost::store::Root;
use anyhow::Result;

use crate::app::context::Context;
use crate::app::duration::parse_positive_duration;
use crate::app::environment::AGENT_VARIABLE;
use crate::app::error::CommandError;
use crate::app::paths::{StagedFiles, resolve_paths};
use crate::cli::args::{self, WaitArgs};
use crate::cli::interrupted::{add_resume_hint, format_own_command};
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "It reserves all the paths or none, and reserving again renews. Without a path it lists every reservation.

Examples:
  agentpost reserve --as worker src/parser.rs docs/ --reason 'New escapes'
  agentpost reserve --check --staged"
)]
pub struct Args {
    /// Files, or directories with all that they contain
    #[arg(value_name = "PATH", group = "subject")]
    paths: Vec<PathBuf>,
    /// How long the reservations last
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    #[arg(default_value = "30m", requires = "paths")]
    lease: Duration,
    /// Why, for whoever they block
    #[arg(long, value_name = "TEXT", requires = "paths")]
    reason: Option<String>,
    /// Also end them when you finish this task
    #[arg(long, value_name = "ID", value_parser = args::parse_task_id, requires = "paths")]
    task: Option<String>,
    /// Wait until the paths are free
    #[arg(long, group = "waiting", requires = "paths")]
    wait: bool,
    #[command(flatten)]
    bounds: WaitArgs,
    /// Reserve nothing, and exit 1 if another agent has reserved any of the paths
    #[arg(long, requires = "subject", conflicts_with_all = ["lease", "reason", "task", "wait"])]
    check: bool,
    /// Check the files that are staged for a commit
    #[arg(long, group = "subject", requires = "check")]
    staged: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        if self.check {
            return self.check_paths(context, console);
        }
        let reservations = match self.paths.is_empty() {
            true => context.open_post()?.list_reservations()?,
            false => self.reserve_paths(context)?,
        };
        if reservations.is_empty() {
            console.note("empty", "nothing is reserved");
        }
        reservations
            .iter()
            .try_for_each(|reservation| console.print_record(reservation, reservation))
    }

    fn reserve_paths(self, context: &Context) -> Result<Vec<Reservation>> {
        let (agent, post) = context.open_as_agent()?;
        let paths = resolve_paths(&post, &self.paths)?;
        let options = ReserveOptions { lease: self.lease, reason: self.reason, task: self.task };
        if !self.wait {
            return Ok(post.reserve(&agent, &paths, &options)?);
        }
        let _presence = post.hold_presence(&agent, AgentState::Waiting);
        let (deadline, interruption) =
            (self.bounds.deadline(), self.bounds.build_interruption(&agent));
        post.wait_and_reserve(&agent, &paths, &options, deadline, interruption.as_ref()).map_err(
            |error| match error {
                Error::Reserved(_) => {
                    let (waiting_for, pending_count) =
                        (format!("the paths: {error}"), post.count_pending(&agent).ok());
                    let hint = "ask the holder with `agentpost send`, or give a longer --timeout";
                    self.bounds.build_timeout_error(&waiting_for, pending_count, hint).into()
                }
                error => add_resume_hint(error.into(), context, &agent, &format_own_command()),
            },
        )
    }

    /// A commit hook runs this in every clone, so it passes where there is no root.
    fn check_paths(&self, context: &Context, console: &mut Console) -> Result<()> {
        let mut conflicts = Vec::new();
        for (post, paths) in self.resolve_checked_paths(context)? {
            conflicts.extend(post.find_conflicts(context.find_agent()?.as_ref(), &paths)?);
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        if console.json {
            conflicts.iter().try_for_each(|conflict| console.print_json(conflict))?;
        }
        let mut error = CommandError::from(&Error::Reserved(conflicts));
        if context.find_agent()?.is_none() {
            error.hint += &format!("; if you are the holder, set {AGENT_VARIABLE} to your name");
        }
        Err(error.into())
    }

    /// Each root to consult, with the paths to look for in it.
    fn resolve_checked_paths(&self, context: &Context) -> Result<Vec<(Post, Vec<RepositoryPath>)>> {
        let post = context.open_root_if_exists()?.map(Post::new).transpose()?;
        if !self.staged {
            let Some(post) = post else { return Ok(Vec::new()) };
            let paths = resolve_paths(&post, &self.paths)?;
            return Ok(vec![(post, paths)]);
        }
        let Some(staged) = StagedFiles::read()? else {
            let message = "the current directory is not in a git worktree";
            let error = CommandError::usage(message, "give paths instead of --staged");
            return post.map_or(Ok(Vec::new()), |_| Err(error.into()));
        };
        let posts = match post {
            Some(post) => vec![post],
            // Git runs a hook at the top of the worktree, above the root of a subproject.
            None => {
                let roots = staged.find_roots().into_iter();
                roots.map(|path| Ok(Post::new(Root::open(path)?)?)).collect::<Result<_>>()?
            }
        };
        let paths: Vec<_> = posts.iter().map(|post| staged.resolve_paths(post)).collect();
        Ok(posts.into_iter().zip(paths).collect())
    }
}
