//! `agentpost send`

use std::path::{Path, PathBuf};

use agentpost::format::{Format, InputKind, Problem, Reader, SourceText};
use agentpost::message::AgentName;
use agentpost::post::{Draft, Post, SendOptions};
use agentpost::store::load_schemas;
use anyhow::{Result, bail};

use crate::app::compose::{add_default_text, inherit_from_replaced};
use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::app::input;
use crate::cli::compose::{
    ContentArgs, DeliveryArgs, convert_compose_error, warn_of_malformed_report,
};
use crate::cli::delivery::print_send_result;
use crate::cli::{args, request_reply};
use crate::output::console::Console;

/// Further problems are omitted; `validate` lists them all.
const MAX_REPORTED_PROBLEMS: usize = 20;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost send --as lead --to worker 'Run the tests'
  agentpost send '@lead → @worker [BUILD]!: The build is broken'
  agentpost send --as lead --to worker --task T-1 'Fix the build'
  agentpost send --as lead --to jobs --task T-2 --after T-1 'Tag the release'
  agentpost send --as lead --file tasks.jsonl --key sprint-4")]
pub struct Args {
    /// Agents, groups or `all`. Without it, TEXT is one arrow message
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    to: Vec<AgentName>,
    /// Alias of --as
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    from: Option<AgentName>,
    /// Send complete messages from a file, or - for stdin: JSON, a JSON array, JSON Lines, or text
    #[arg(long, value_name = "PATH", conflicts_with_all = ["composed", "attach"])]
    file: Option<PathBuf>,
    /// Each header line of a text file starts a message
    #[arg(long, requires = "file", conflicts_with = "composed", hide_short_help = true)]
    lines: bool,
    /// Assign a task with this id; TEXT describes it
    #[arg(long, value_name = "ID", conflicts_with = "file", value_parser = args::parse_task_id)]
    task: Option<String>,
    /// Offer the task only once these tasks are completed
    #[arg(long, value_name = "ID", value_delimiter = ',', conflicts_with = "file", value_parser = args::parse_task_id)]
    after: Vec<String>,
    /// Then cancel this message of yours. Its recipient, task and due time are the defaults
    #[arg(long, value_name = "HANDLE")]
    replaces: Option<String>,
    /// Enforce the <type>.json schemas in this directory
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    schemas: Option<PathBuf>,
    /// Create the root and any missing mailboxes
    #[arg(long, hide_short_help = true)]
    create: bool,
    #[command(flatten)]
    content: ContentArgs,
    #[command(flatten)]
    delivery: DeliveryArgs,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let from = self.resolve_sender(context)?;
        let root = if self.create { context.open_or_plan_root()? } else { context.open_root()? };
        let mut post = Post::new(root)?;
        if let Some(directory) = &self.schemas {
            post = post.with_schemas(load_schemas(directory)?);
        }
        let text_format = self.delivery.format.filter(|format| !format.is_json());
        let options = self.delivery.options(from, post.now())?;
        let mut options =
            SendOptions { to: self.to, create: self.create, replaces: self.replaces, ..options };
        let drafts = if let Some(path) = &self.file {
            let reader = post.reader(InputKind::Unknown);
            read_drafts(Reader { format: text_format, lines: self.lines, ..reader }, path, console)?
        } else {
            // Without `--to`, only an arrow header can name the recipient.
            let is_arrow = options.to.is_empty() && options.replaces.is_none();
            let implied_format = if is_arrow { Some(Format::Arrow) } else { self.delivery.format };
            let mut builder =
                self.content.into_builder(text_format.or(implied_format), self.task, &post)?;
            builder.depends_on = self.after;
            if builder.kind.as_deref() == Some("task") && post.schemas().is_none() {
                let hint = "to assign one, run: agentpost send --to NAME --task ID TEXT";
                console.warn(
                    "not-a-task",
                    "the type `task` does not appear on the task board",
                    hint,
                );
            }
            inherit_from_replaced(&post, &mut builder, &mut options)?;
            add_default_text(&mut builder, &options);
            warn_of_malformed_report(&builder, console);
            vec![builder.into_draft(None).map_err(convert_compose_error)?]
        };

        let receipts = print_send_result(&post, post.send(&drafts, &options), &options, console)?;
        receipts.first().into_iter().for_each(|receipt| post.record_activity(&receipt.sender));
        if self.delivery.wait {
            request_reply::await_replies(
                &post,
                context,
                &receipts,
                None,
                self.delivery.bounds,
                console,
            )
        } else {
            Ok(())
        }
    }

    fn resolve_sender(&self, context: &Context) -> Result<Option<AgentName>> {
        match (&self.from, &context.agent) {
            (Some(from), Some(agent)) if from != agent => {
                let message = "--from and --as name different senders";
                Err(CommandError::usage(message, "pass only one of them").into())
            }
            (Some(from), _) => Ok(Some(from.clone())),
            (None, _) => context.find_agent(),
        }
    }
}

/// Reads every message in `path`. If any is invalid, reports its problems and fails.
fn read_drafts(reader: Reader, path: &Path, console: &mut Console) -> Result<Vec<Draft>> {
    let bytes = input::read_batch(path)?;
    let source = SourceText::decode(&bytes);
    if let Some(problem) = reader.find_second_header(&source) {
        bail!(CommandError::from_problem(&input::display_name(path), &problem));
    }
    let (mut drafts, mut invalid_count, mut problems) = (Vec::new(), 0, Vec::new());
    for span in reader.split(&source) {
        match Draft::read(&reader, span) {
            Ok(draft) => drafts.push(draft),
            Err(errors) => {
                invalid_count += 1;
                problems.extend(errors.into_iter().filter(Problem::is_error));
                problems.truncate(MAX_REPORTED_PROBLEMS);
            }
        }
    }
    for problem in &problems {
        console.report_error(CommandError::from_problem(&input::display_name(path), problem));
    }
    let message = match (invalid_count, invalid_count + drafts.len()) {
        (0, _) => return Ok(drafts),
        (1, 1) => "nothing was sent: the message is invalid".to_owned(),
        (1, total) => format!("nothing was sent: 1 of {total} messages is invalid"),
        (_, total) => format!("nothing was sent: {invalid_count} of {total} messages are invalid"),
    };
    let hint = "`agentpost validate` shows each problem";
    Err(CommandError::new(ExitStatus::Invalid, "invalid-message", message, hint).into())
}
