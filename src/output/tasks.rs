//! The task board, as a table and as a Mermaid flowchart.

use std::fmt::Write;

use agentpost::message::Timestamp;
use agentpost::post::{Blocker, BlockerState, Task};
use anyhow::Result;
use foldhash::HashMap;

use super::console::Console;
use super::mermaid::escape_label;
use super::table::{MAX_CELL_CHARS, format_age, format_cell, format_or_dash, render_table};

/// One cell, plus enough to detect a line ending after it.
pub const MAX_NOTE_CHARS: usize = MAX_CELL_CHARS + "\r\n".len();
pub const TASK_HEADER: [&str; 7] = ["TASK", "OWNER", "STATUS", "DONE", "DUE", "UPDATED", "NOTE"];

/// Prints nothing if there are no `tasks`.
pub fn print_tasks(tasks: &[Task], now: Timestamp, console: &mut Console) -> Result<()> {
    if console.json || tasks.is_empty() {
        return tasks.iter().try_for_each(|task| console.print_json(task));
    }
    console.write(&render_task_table(tasks, now, console.color))
}

pub fn render_task_table(tasks: &[Task], now: Timestamp, color: bool) -> String {
    let rows = tasks.iter().map(|task| format_task_row(task, now));
    render_table(TASK_HEADER, &["TASK", "NOTE"], rows, color)
}

pub fn format_task_row(task: &Task, now: Timestamp) -> [String; 7] {
    let is_open = !task.status.has_ended();
    let due = task.deadline.filter(|_| is_open).map(|due| match task.is_overdue(now) {
        true => format!("OVERDUE {}", format_age(now.duration_since(due))),
        false => format!("in {}", format_age(due.duration_since(now))),
    });
    [
        task.task_id.clone(),
        task.owner.clone(),
        task.status.to_string(),
        format_or_dash(task.progress.map(|progress| format!("{progress}%"))),
        format_or_dash(due),
        format_age(now.duration_since(task.updated)),
        format_note(task),
    ]
}

fn format_note(task: &Task) -> String {
    if let Some(cause) = describe_deferral(task) {
        return cause;
    }
    match (&task.late_result, &task.blocker) {
        (Some(result), _) => format!("late result: {result}"),
        _ if task.archived_without_result => "archived without a result".to_owned(),
        (_, Some(blocker)) if !task.status.has_ended() => format!("blocked: {blocker}"),
        (_, blocker) => {
            format_or_dash(blocker.as_ref().or(task.details.as_ref()).or(task.description.as_ref()))
        }
    }
}

/// What `task` waits for, if it is deferred. A dependency that needs action comes first.
pub fn describe_deferral(task: &Task) -> Option<String> {
    let (open, stalled): (Vec<_>, Vec<_>) =
        task.waits_for.iter().partition(|it| it.state == BlockerState::Open);
    let blockers = stalled.into_iter().chain(open).map(format_blocker);
    let causes = blockers.chain(task.not_before.map(Timestamp::format_rfc3339));
    Some(abbreviate_list(causes)).filter(|it| !it.is_empty()).map(|it| format!("waits for {it}"))
}

pub fn format_blocker(Blocker { task_id, state }: &Blocker) -> String {
    match state {
        BlockerState::Open => format_cell(task_id),
        _ => format!("{} ({state})", format_cell(task_id)),
    }
}

/// `T-1, T-2, T-3 and 4 more`
pub fn abbreviate_list(mut items: impl Iterator<Item = String>) -> String {
    let first = items.by_ref().take(3).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// A node for each task, with an arrow from each of its dependencies. Nodes get aliases, since an
/// id can be any text.
pub fn render_flowchart(tasks: &[Task]) -> String {
    let (mut text, mut aliases) = ("flowchart LR\n".to_owned(), HashMap::default());
    let groups = tasks.chunk_by(|a, b| a.task_id == b.task_id);
    for (alias, rows) in groups.clone().enumerate() {
        aliases.insert(rows[0].task_id.to_lowercase(), alias);
        let states =
            rows.iter().map(|row| format!("<br>{} {}", escape_label(&row.owner), row.status));
        let _ = writeln!(
            text,
            "    t{alias}[\"{}{}\"]",
            escape_label(&rows[0].task_id),
            states.collect::<String>()
        );
    }
    for (alias, rows) in groups.enumerate() {
        for id in &rows[0].depends_on {
            let next_alias = aliases.len();
            let source = *aliases.entry(id.to_lowercase()).or_insert_with(|| {
                let is_unknown =
                    |it: &Blocker| it.task_id == *id && it.state == BlockerState::Unknown;
                let note =
                    if rows[0].waits_for.iter().any(is_unknown) { "<br>unknown" } else { "" };
                let _ = writeln!(text, "    t{next_alias}([\"{}{note}\"])", escape_label(id));
                next_alias
            });
            let _ = writeln!(text, "    t{source} --> t{alias}");
        }
    }
    text
}
