//! The tasks and status tabs, with the rows that `tasks` and `status` print.

use agentpost::message::{Status, Timestamp};
use agentpost::post::Task;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};

use super::widgets::{Grid, draw_pager, draw_pane, draw_placeholder};
use crate::output::agents::{AGENT_HEADER, format_agent_row, render_agent_details};
use crate::output::table::format_cell;
use crate::output::tasks::{TASK_HEADER, format_task_row};
use crate::ui::app::App;

/// The columns of unbounded width.
const NOTE_COLUMN: usize = 6;
const CLAIMED_COLUMN: usize = 6;

pub fn draw_tasks(frame: &mut Frame, area: Rect, app: &mut App, now: Timestamp) {
    let owner_suffix = app.agent.as_ref().map_or_default(|agent| format!(" of {agent}"));
    let inner = draw_pane(frame, area, &format!("Tasks{owner_suffix}: {}", app.tasks.len()));
    if app.tasks.is_empty() {
        return draw_placeholder(frame, inner, app.is_loading(), "No tasks.");
    }
    app.page_rows = inner.height.saturating_sub(1).into();
    let (range, selected) = app.task_cursor.viewport(app.page_rows, app.tasks.len());
    let tasks = app.tasks[range].iter().map(|index| &app.snapshot.tasks[*index]);
    let rows = tasks.map(|task| style_task_row(task, now)).collect();
    Grid { header: Some(TASK_HEADER), rows, selected, flex_column: NOTE_COLUMN }.draw(frame, inner);
}

fn style_task_row(task: &Task, now: Timestamp) -> [Span<'static>; 7] {
    let [id, owner, status, done, due, updated, note] = to_spans(format_task_row(task, now));
    let status = status.style(match task.status {
        Status::Completed => Style::new().green(),
        Status::Failed => Style::new().red(),
        Status::InProgress => Style::new().cyan(),
        _ => Style::new(),
    });
    let due = if task.is_overdue(now) { due.red().bold() } else { due };
    let note =
        if task.blocker.is_some() || task.archived_without_result || !task.waits_for.is_empty() {
            note.yellow()
        } else {
            note
        };
    [id, owner, status, done, due, updated, note]
}

pub fn draw_status(frame: &mut Frame, area: Rect, app: &mut App, now: Timestamp) {
    let count = app.health.agents.len();
    let height = count.saturating_add(3).min(usize::from(area.height) * 2 / 3) as u16;
    let [top, bottom] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);

    let more = if count + 3 > usize::from(height) { ", ←→ for the rest" } else { "" };
    let inner = draw_pane(frame, top, &format!("Agents: {count}{more}"));
    let index = app.agent_index().checked_sub(1);
    app.agent_cursor.index = index.unwrap_or_default();
    let (range, selected) = app.agent_cursor.viewport(inner.height.saturating_sub(1).into(), count);
    let selected = index.and(selected);
    let agents = app.health.agents[range].iter();
    let rows = agents.map(|agent| to_spans(format_agent_row(agent, now))).collect();
    Grid { header: Some(AGENT_HEADER), rows, selected, flex_column: CLAIMED_COLUMN }
        .draw(frame, inner);

    let bottom = draw_agent_details(frame, bottom, app);
    app.page_rows = bottom.height.saturating_sub(3).into();
    let title = app.describe_problems();
    draw_pager(frame, bottom, &title, &mut app.problem_pager, |line| match line.starts_with(' ') {
        true => Line::from(line),
        false => line.yellow().into(),
    });
}

/// Draws the profiles, claims and reservations of the selected agent, or else of all agents, and
/// returns the rest of `area`.
fn draw_agent_details(frame: &mut Frame, area: Rect, app: &App) -> Rect {
    let agents = match app.agent_index().checked_sub(1) {
        Some(index) => &app.health.agents[index..=index],
        None => &app.health.agents,
    };
    let details = render_agent_details(agents);
    let lines = textwrap::wrap(
        details.trim(),
        textwrap::Options::new(usize::from(area.width).saturating_sub(2).max(8)),
    );
    let height = (lines.len() + 2).min(usize::from(area.height) / 2);
    if details.is_empty() || height <= 2 {
        return area;
    }
    let [top, rest] =
        Layout::vertical([Constraint::Length(height as u16), Constraint::Fill(1)]).areas(area);
    let more = if lines.len() + 2 > height { ", ←→ for each agent" } else { "" };
    let inner = draw_pane(frame, top, &format!("Roles, claims and reservations{more}"));
    frame.render_widget(Text::from_iter(lines), inner);
    rest
}

fn to_spans<const N: usize>(row: [String; N]) -> [Span<'static>; N] {
    row.map(|text| format_cell(&text).into())
}
