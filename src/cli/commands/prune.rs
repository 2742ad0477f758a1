//! `agentpost prune`

use std::time::Duration;

use agentpost::post::{PruneOptions, PruneReport};
use anyhow::{Context as _, Result};
use serde_json::json;

use crate::app::context::Context;
use crate::app::duration::parse_duration;
use crate::output::console::Console;
use crate::output::pluralize;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "With an identity it prunes that mailbox; without one, or with --all, every mailbox.
It also deletes the attachments that no message names any more.

Examples:
  agentpost prune --keep 100
  agentpost prune --all --delete-older-than 90d --dry-run"
)]
pub struct Args {
    /// Number of files to leave unpacked in each archive/ and sent/
    #[arg(long, value_name = "N", default_value_t = PruneOptions::default().keep)]
    keep: usize,
    /// Delete messages archived or sent longer ago than this. Nothing else deletes messages
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delete_older_than: Option<Duration>,
    /// Prune every mailbox, regardless of identity
    #[arg(long)]
    all: bool,
    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let Self { keep, delete_older_than, all, dry_run } = self;
        let post = context.open_post()?;
        let agents = match context.find_agent()?.filter(|_| !all) {
            Some(agent) => vec![agent],
            None => post.root().mailboxes()?.iter().map(|mailbox| mailbox.name().clone()).collect(),
        };
        for agent in agents {
            match post.prune(&agent, &PruneOptions { keep, delete_older_than, dry_run }) {
                Ok(PruneReport { packed, deleted, cleared, warnings }) => {
                    let prefix = if dry_run { "would be " } else { "" };
                    console.print_record(
                        format_args!(
                            "{agent}: {packed} {prefix}packed, {deleted} {prefix}deleted, \
                             {cleared} temporary files {prefix}cleared"
                        ),
                        &json!({
                            "agent": agent, "packed": packed, "deleted": deleted, "cleared": cleared,
                        }),
                    )?;
                    console.report_warnings(warnings);
                }
                Err(error) => console.report_error(error),
            }
        }
        let count = post.prune_attachments(dry_run).context("cannot prune the attachments")?;
        if count > 0 {
            let prefix = if dry_run { "would be " } else { "" };
            let text = format!("{} {prefix}deleted", pluralize(count, "unused attachment"));
            console.print_record(text, &json!({ "attachments_deleted": count }))?;
        }
        if dry_run {
            console.note("dry-run", "this was a dry run; nothing has changed");
        }
        Ok(())
    }
}
