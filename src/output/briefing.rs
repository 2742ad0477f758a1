//! An agent's briefing, as text of bounded size.

use agentpost::format::describe;
use agentpost::internal::truncate_chars;
use agentpost::post::{Briefing, StoredMessage, Task};
use serde_json::{Value, json};

use super::escape::escape_entities;
use super::tasks::describe_deferral;

/// With the line that counts the pending messages, the text stays under 2,000 bytes.
const MAX_BYTES: usize = 1900;
const MAX_ITEM_CHARS: usize = 100;
/// Small enough that every section has space for an item.
const MAX_ITEM_BYTES: usize = 240;
/// Enough for a section's count of omitted items.
const OMISSION_BYTES: usize = 24;

/// Each section that has anything, with as many items as fit. Empty if there is none.
pub fn render_briefing(briefing: &Briefing) -> String {
    let Briefing { claims, tasks, received_questions, sent_questions, reservations, live_agents } =
        briefing;
    let describe_all = |messages: &[StoredMessage],
                        describe_origin: fn(&StoredMessage) -> String| {
        Vec::from_iter(
            messages.iter().map(|it| format!("{}: {}", describe_origin(it), describe(&it.message))),
        )
    };
    let mut sections = vec![
        (
            "Your claims",
            describe_all(claims, |it| {
                format!("{} in {}", format_claim_handle(it), it.location.agent())
            }),
        ),
        ("Open tasks", tasks.iter().map(describe_task).collect()),
        (
            "Questions to you",
            describe_all(received_questions, |it| {
                format!("{} from {}", it.handle(), it.message.sender())
            }),
        ),
        (
            "Your unanswered questions",
            describe_all(sent_questions, |it| {
                format!("{} to {}", it.handle(), it.message.recipient())
            }),
        ),
        (
            "Your reservations",
            reservations
                .iter()
                .map(|it| format!("{} until {}", it.path, it.until.format_rfc3339()))
                .collect(),
        ),
        (
            "Live agents",
            live_agents.iter().map(|(agent, state)| format!("{agent} {state}")).collect(),
        ),
    ];
    sections.retain(|(_, items)| !items.is_empty());

    let mut text = String::new();
    for (index, (title, items)) in sections.iter().enumerate() {
        // What a section leaves unused goes to the later ones.
        let end = text.len() + (MAX_BYTES - text.len()) / (sections.len() - index) - OMISSION_BYTES;
        text += &format!("{title}:\n");
        let mut lines = items.iter().map(|item| format_item(item)).peekable();
        while let Some(line) = lines.next_if(|line| text.len() + line.len() <= end) {
            text += &line;
        }
        if let count @ 1.. = lines.len() {
            text += &format!("  and {count} more\n");
        }
    }
    text
}

/// The first line of `item`, escaped, in at most `MAX_ITEM_BYTES`.
fn format_item(item: &str) -> String {
    let line = item.lines().next().unwrap_or_default();
    let format_prefix = |count| format!("  {}\n", escape_entities(&truncate_chars(line, count)));
    let mut candidates = (1..=MAX_ITEM_CHARS).rev().map(format_prefix);
    candidates.find(|text| text.len() <= MAX_ITEM_BYTES).unwrap_or_default()
}

pub fn build_briefing_record(briefing: &Briefing) -> Value {
    let summarize = |messages: &[StoredMessage]| {
        Vec::from_iter(messages.iter().map(|it| {
            json!({
                "handle": format_claim_handle(it),
                "sender": it.message.sender(),
                "recipient": it.message.recipient(),
                "summary": truncate_chars(&describe(&it.message), MAX_ITEM_CHARS),
            })
        }))
    };
    let live_agents =
        briefing.live_agents.iter().map(|(agent, state)| json!({ "agent": agent, "state": state }));
    json!({
        "claims": summarize(&briefing.claims),
        "tasks": briefing.tasks,
        "received_questions": summarize(&briefing.received_questions),
        "sent_questions": summarize(&briefing.sent_questions),
        "reservations": briefing.reservations,
        "live_agents": live_agents.collect::<Vec<_>>(),
    })
}

/// A restarted agent needs the token to renew or finish its claim.
fn format_claim_handle(stored: &StoredMessage) -> String {
    let token = stored.location.claim().map_or_default(|claim| format!(":{}", claim.token));
    stored.handle() + &token
}

fn describe_task(task: &Task) -> String {
    let note = describe_deferral(task).or(task.blocker.clone()).or(task.description.clone());
    format!("{} {} at {}: {}", task.task_id, task.status, task.owner, note.unwrap_or_default())
}
