//! Result output that several commands share.

use std::collections::BTreeSet;

use agentpost::message::AgentName;
use agentpost::post::{
    self, ActionResult, AgentState, CancelResult, CancelStatus, DeliveryStatus, Post, Receipt,
};
use anyhow::Result;

use super::console::Console;
use super::pluralize;
use super::tasks::abbreviate_list;

pub fn print_action_results(
    results: Vec<post::Result<ActionResult>>,
    console: &mut Console,
) -> Result<()> {
    for result in results {
        match result {
            Ok(action) => console.print_record(describe_action(&action), &action)?,
            Err(error) => console.report_error(error),
        }
    }
    Ok(())
}

pub fn describe_action(ActionResult { handle, status, until }: &ActionResult) -> String {
    let until = until.map_or_default(|time| format!(" until {}", time.format_rfc3339()));
    format!("{handle} {status}{until}")
}

pub fn describe_cancellation(
    CancelResult { handle, recipient, worker, status }: &CancelResult,
) -> String {
    let worker = worker.as_ref().map_or(recipient.as_str(), AgentName::as_str);
    match status {
        CancelStatus::Withdrawn => format!("{handle} withdrawn from {recipient}"),
        CancelStatus::Revoked => {
            format!("{handle} cancelled while {worker} had it; {worker} is notified")
        }
        CancelStatus::Requested => {
            format!("{handle} may have been started; {worker} is sent the cancellation")
        }
        CancelStatus::AlreadyCancelled => format!("{handle} was already cancelled for {recipient}"),
        CancelStatus::AlreadyProcessed => {
            format!("{handle} was already processed by {worker}, and is unchanged")
        }
    }
}

/// Names the recipients that were once live, and are now offline.
pub fn describe_offline_recipients(post: &Post, receipts: &[Receipt]) -> Option<String> {
    let delivered = receipts.iter().filter(|receipt| receipt.status == DeliveryStatus::Delivered);
    let others = delivered.filter(|it| it.recipient != it.sender).map(|receipt| &receipt.recipient);
    let mut names = BTreeSet::from_iter(others);
    names.retain(|name| post.read_presence(name) == Some(AgentState::Offline));
    let verb = if names.len() == 1 { "is" } else { "are" };
    let list = abbreviate_list(names.iter().map(ToString::to_string));
    (!names.is_empty()).then(|| format!("{list} {verb} offline; the message waits in the inbox"))
}

pub fn warn_repaired(message_count: usize, dry_run: bool, console: &mut Console) {
    if message_count > 0 {
        let verb = if dry_run { "would repair" } else { "repaired" };
        let message = format!("{verb} {}", pluralize(message_count, "flawed message"));
        console.warn("repaired", message, "`agentpost validate` shows the problems");
    }
}
