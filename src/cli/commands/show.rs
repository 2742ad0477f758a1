//! `agentpost show`

use std::path::{Path, PathBuf};

use agentpost::internal::{Claim, ClaimKind, MessageDetails, extract_body};
use agentpost::message::Object;
use agentpost::post::{DeadLetterReason, Post, StoredMessage};
use anyhow::{Result, bail};
use serde_json::json;

use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::output::console::Console;
use crate::output::detail::{count_attempts, render_details};
use crate::output::escape::escape;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost show 3f2a9c1e
  agentpost show 3f2a9c1e --save downloads
  agentpost show 3f2a9c1e --raw > message.json")]
pub struct Args {
    /// An id, 8 or more of its characters, or a file name
    handle: String,
    /// Print only the stored bytes
    #[arg(long, group = "output")]
    raw: bool,
    /// Print only the exact text
    #[arg(long, group = "output")]
    body: bool,
    /// Verify the attachments, and copy them into this directory. It overwrites no file
    #[arg(long, value_name = "DIR", group = "output")]
    save: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let post = context.open_post()?;
        let details = post.show(context.find_agent()?.as_ref(), &self.handle)?;
        if self.raw {
            return print_raw(&details, console);
        }
        let stored = details.found.as_ref().map_err(|file| {
            CommandError::from_problem(&file.location.path().to_string_lossy(), &file.problem)
        })?;
        if let Some(directory) = &self.save {
            return save_attachments(&post, stored, directory, console);
        }
        if self.body {
            let body = extract_body(&stored.message);
            return match console.json {
                true => console.print_json(&json!({ "body": body })),
                false => console.write_untrusted(body.as_bytes()),
            };
        }
        let (failure, replies) = (details.failure.as_ref(), post.find_replies(stored)?);
        let text = match console.json {
            true => render_record(stored, failure, &replies),
            false => render_details(stored, failure, &replies, post.now(), console.color),
        };
        console.write(&text)
    }
}

fn save_attachments(
    post: &Post,
    stored: &StoredMessage,
    directory: &Path,
    console: &mut Console,
) -> Result<()> {
    let attachments = post.save_attachments(&stored.message, directory)?;
    if attachments.is_empty() {
        console.note("no-attachments", "the message has no attachments");
    }
    for attachment in attachments {
        let path = directory.join(attachment.name()).display().to_string();
        let mut record = json!(attachment);
        record["path"] = json!(path);
        console.print_record(escape(&path), &record)?;
    }
    Ok(())
}

fn print_raw(details: &MessageDetails, console: &mut Console) -> Result<()> {
    let Some(bytes) = details.location().read_bytes()? else {
        let message = "the file has moved, or is too large";
        bail!(CommandError::new(ExitStatus::Invalid, "unreadable-file", message, "try again"));
    };
    console.write_untrusted(&bytes)
}

fn render_record(
    stored: &StoredMessage,
    failure: Option<&DeadLetterReason>,
    replies: &[StoredMessage],
) -> String {
    let claim = stored.location.claim().map(|Claim { kind, owner, deadline, .. }| {
        let until = matches!(kind, ClaimKind::Lease | ClaimKind::Backoff).then_some(deadline);
        json!({ "hold": kind, "holder": owner, "until": until })
    });
    let extra_fields = Object::new()
        .with("agent", stored.location.agent().as_str())
        .with("attempts", json!(count_attempts(&stored.location, failure)))
        .with("claim", json!(claim))
        .with("worker", json!(stored.location.worker()))
        .with("failure", json!(failure))
        .with("replies", json!(replies.iter().map(StoredMessage::handle).collect::<Vec<_>>()));
    let mut text = String::new();
    stored.write_record_with(&stored.handle(), &extra_fields, &mut text);
    text + "\n"
}
