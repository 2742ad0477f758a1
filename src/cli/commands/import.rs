//! `agentpost import`

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentpost::format::{Code, Problem};
use agentpost::internal::{ImportOptions, ImportReport, MatchedFiles, SkippedInput};
use agentpost::message::AgentName;
use agentpost::post::{Error, Post};
use agentpost::store::{Access, State};
use anyhow::{Result, bail};
use serde_json::json;

use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::cli::{args, input_paths};
use crate::output::actions::warn_repaired;
use crate::output::console::Console;
use crate::output::pluralize;

#[derive(clap::Args, Debug)]
#[command(after_help = "The source is only read, and a second run adds nothing.

Example:
  agentpost import old/agent_mailboxes --create --map 'Agent3=Agent-3' --dry-run")]
pub struct Args {
    /// Files, or directories to search recursively
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The target state [default: from the message's --json record or its directory]
    #[arg(long, value_parser = args::one_of::<State, _>(["inbox", "archive"]))]
    state: Option<State>,
    /// Rename an agent
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_name_mapping)]
    map: Vec<(String, AgentName)>,
    /// The recipient for a single inbox, or if neither a message nor its directory names one
    #[arg(long, value_name = "NAME")]
    to: Option<AgentName>,
    /// Each header line of a text file starts a message
    #[arg(long)]
    lines: bool,
    /// Skip matching files and directories
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Create the root and any missing mailboxes
    #[arg(long)]
    create: bool,
    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_name_mapping(text: &str) -> Result<(String, AgentName)> {
    let (old, new) = text.rsplit_once('=').ok_or_else(|| anyhow::anyhow!("expected OLD=NEW"))?;
    Ok((old.to_owned(), new.parse()?))
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let Self { paths, state, map, to, lines, exclude, create, dry_run } = self;
        let (has_stdin, MatchedFiles { files, mailbox_directories, .. }) =
            input_paths::select_files(&paths, &[], &exclude, console)?;
        if has_stdin {
            bail!(CommandError::usage("import reads files, not stdin", "use `send --file -`",));
        }
        let root = match (create, dry_run) {
            (true, false) => context.create_root(Access::Private)?,
            (true, true) => context.open_or_plan_root()?,
            (false, _) => context.open_root()?,
        };
        let options =
            ImportOptions { state, map, to, paths, lines, create, mailbox_directories, dry_run };
        let mut processed_count = 0;
        let result = Post::new(root)?.import(&files, &options, |count| {
            processed_count += count;
            console
                .show_progress(&format!("{processed_count} of {}", pluralize(files.len(), "file")));
        });
        console.show_progress("");

        let ImportReport { added, repaired_count: repaired, duplicate_count: known, skipped: left } =
            result?;
        report_skipped(&left, console)?;
        warn_similar_names(&added.keys().collect::<Vec<_>>(), console);
        warn_repaired(repaired, dry_run, console);
        if !console.json {
            for (name, count) in &added {
                console.write(&format!("{name}: {}\n", pluralize(*count, "message")))?;
            }
        }
        let (total, files) = (added.values().sum(), files.len());
        let summary = format!(
            "{} {} from {}; {known} already there, {} left",
            if dry_run { "would import" } else { "imported" },
            pluralize(total, "message"),
            pluralize(files, "file"),
            left.len(),
        );
        let record = json!({
            "imported": total,
            "already_there": known,
            "left": left.len(),
            "files": files,
            "mailboxes": added,
            "dry_run": dry_run,
        });
        console.print_record(summary, &record)
    }
}

/// Two names that differ only by `-` and `_` are most likely one agent.
fn warn_similar_names(names: &[&AgentName], console: &mut Console) {
    let mut seen = BTreeMap::new();
    for name in names {
        if let Some(similar_name) = seen.insert(name.normalize(), name) {
            let hint = format!("if they are one agent, import with --map {name}={similar_name}");
            console.warn(
                "similar-names",
                format!("{similar_name} and {name} are two mailboxes"),
                &hint,
            );
        }
    }
}

/// Prints the skipped inputs. In text, consecutive ones with the same file and reason share a line.
fn report_skipped(skipped: &[SkippedInput], console: &mut Console) -> Result<()> {
    let skipped: Vec<_> =
        skipped.iter().map(|input| (input, describe_skip_reason(&input.reason))).collect();
    let is_text = !console.json;
    let groups = skipped.chunk_by(|(a, error_a), (b, error_b)| {
        is_text && a.path == b.path && error_a.message == error_b.message
    });
    for group in groups {
        let (SkippedInput { path, line, .. }, CommandError { status, code, message, .. }) =
            &group[0];
        let path = path.to_string_lossy();
        let times =
            if group.len() > 1 { format!(" ({} times)", group.len()) } else { String::new() };
        console.raise_status(*status);
        console.print_record(
            format_args!("left {path}:{line}: {message}{times}"),
            &json!({ "path": path, "line": line, "code": code, "reason": message }),
        )?;
    }
    Ok(())
}

fn describe_skip_reason(reason: &Error) -> CommandError {
    let error = CommandError::from(reason);
    match reason {
        Error::Invalid(problems) if problems.len() == 1 => {
            let Problem { code, message, .. } = &problems[0];
            // Real mailboxes contain state files and empty files, and skipping them loses no
            // message.
            let is_harmless = matches!(code, Code::NotAMessage | Code::Empty);
            let status = if is_harmless { ExitStatus::Success } else { ExitStatus::Invalid };
            CommandError::new(status, &code.to_string(), message, "")
        }
        Error::NoRecipient => {
            let message = "neither the message nor its directory names a recipient; use --to";
            CommandError::new(ExitStatus::Invalid, &error.code, message, "")
        }
        _ if error.status == ExitStatus::NotFound => {
            CommandError { message: format!("{}; use --map or --create", error.message), ..error }
        }
        _ => error,
    }
}
