//! `--wait` on `send` and `reply`.

use std::collections::BTreeSet;

use agentpost::message::{AgentName, Status};
use agentpost::post::{
    AgentState, Interruption, Post, Receipt, StoredMessage, Task, reports_failure,
};
use agentpost::store::State;
use anyhow::Result;

use super::args::WaitArgs;
use super::interrupted::add_resume_hint;
use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::output::console::Console;
use crate::output::describe_pending_count;
use crate::output::escape::{format_root_option, quote_word};
use crate::output::message::RenderOptions;
use crate::output::tasks::print_tasks;

/// Prints and archives the first reply to each message, and leaves all other messages alone. For an
/// assignment it prints the progress reports too. `original` is the message that was just answered.
pub fn await_replies(
    post: &Post,
    context: &Context,
    receipts: &[Receipt],
    original: Option<&StoredMessage>,
    bounds: WaitArgs,
    console: &mut Console,
) -> Result<()> {
    let Some(sender) = receipts.first().map(|receipt| &receipt.sender) else { return Ok(()) };
    if receipts.iter().any(|receipt| receipt.sender != *sender) {
        let message = "the messages were sent, but --wait needs a single sender";
        return Err(CommandError::usage(message, "poll as each of them").into());
    }
    let mut waiter = post.await_replies(sender, receipts);
    for reply in waiter.take_archived_replies()? {
        print_reply(&reply, console)?;
    }
    if waiter.unanswered_ids().is_empty() {
        return Ok(());
    }
    let command = format_resume_command(context, sender, receipts, waiter.unanswered_ids());
    console
        .note("waiting", format!("waiting for the reply; if interrupted, resume with: {command}"));
    let _presence = post.hold_presence(sender, AgentState::Waiting);
    let ignored_id = original.map(|original| original.message.id().into());
    let interruption =
        bounds.build_interruption(sender).map(|it| Interruption { ignored_id, ..it });
    let (deadline, interval) = (bounds.deadline(), bounds.rescan.interval);
    let result = waiter.wait(deadline, interval, interruption, |reply| print_reply(reply, console));
    print_ended_tasks(waiter.ended_tasks(), post, console)?;

    let command = format_resume_command(context, sender, receipts, waiter.unanswered_ids());
    if result.map_err(|error| add_resume_hint(error, context, sender, &command))? {
        // One of them may correct the answer.
        let is_original_pending = original.is_some_and(|it| it.location.state() == State::Inbox);
        if let count @ 1.. =
            post.count_pending(sender).unwrap_or(0).saturating_sub(is_original_pending.into())
        {
            console.note(
                "pending",
                format!("{}; `agentpost poll` prints your inbox", describe_pending_count(count)),
            );
        }
        return note_open_tasks(post, context, receipts, console);
    }
    let hint = format!("the message was sent; resume with: {command}");
    Err(bounds.build_timeout_error("a reply", post.count_pending(sender).ok(), hint).into())
}

fn print_ended_tasks(tasks: &[Task], post: &Post, console: &mut Console) -> Result<()> {
    if tasks.iter().any(|task| task.status != Status::Completed) {
        console.raise_status(ExitStatus::Invalid);
    }
    print_tasks(tasks, post.now(), console)
}

/// A question ends the wait for a task, but not the task.
fn note_open_tasks(
    post: &Post,
    context: &Context,
    receipts: &[Receipt],
    console: &mut Console,
) -> Result<()> {
    let task_ids =
        BTreeSet::from_iter(receipts.iter().filter_map(|receipt| receipt.task_id.as_ref()));
    for task_id in task_ids {
        if post.read_task(task_id)?.iter().any(|row| !row.status.has_ended()) {
            let (root, id) = (format_root_option(context.root.as_deref()), quote_word(task_id));
            console.note(
                "open-task",
                format!(
                    "{id} has not ended; wait for it with: agentpost tasks{root} --wait -- {id}"
                ),
            );
        }
    }
    Ok(())
}

fn print_reply(reply: &StoredMessage, console: &mut Console) -> Result<()> {
    let options = RenderOptions { json: console.json, color: console.color, max_bytes: usize::MAX };
    console.write_confirmed(&options.render(reply, None))?;
    if reports_failure(&reply.message) {
        console.raise_status(ExitStatus::Invalid);
    }
    Ok(())
}

fn format_resume_command(
    context: &Context,
    sender: &AgentName,
    receipts: &[Receipt],
    ids: &[String],
) -> String {
    let options = format!("{} --as {sender}", format_root_option(context.root.as_deref()));
    let unanswered = receipts.iter().filter(|receipt| ids.contains(&receipt.id));
    match unanswered
        .map(|it| it.task_id.as_deref().map(quote_word))
        .collect::<Option<BTreeSet<_>>>()
    {
        Some(task_ids) => {
            format!("agentpost tasks{options} --wait -- {}", Vec::from_iter(task_ids).join(" "))
        }
        None => format!(
            "agentpost poll{options} --reply-to {} --wait --archive",
            quote_word(&ids.join(","))
        ),
    }
}
