//! The mail tab: agents and messages, above the selected message or its thread.

use std::iter;

use agentpost::internal::AgentStatus;
use agentpost::message::Timestamp;
use agentpost::store::State;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::widgets::{Grid, draw_pager, draw_pane, draw_placeholder};
use crate::output::table::format_cell;
use crate::ui::app::App;
use crate::ui::indexer::{Lookup, Summary};

const EVERYONE: &str = "everyone";
/// A narrower list shows only the time of a message from today, and only the date of any other.
const MIN_FULL_TIMESTAMP_WIDTH: u16 = 90;

pub fn draw_messages_tab(frame: &mut Frame, area: Rect, app: &mut App, now: Timestamp) {
    let names = app.health.agents.iter().map(|row| row.agent.as_str().len());
    let max_name_width = names.fold(EVERYONE.len(), usize::max) as u16;
    let agents_width = Constraint::Length((max_name_width + 7).min(area.width / 4));
    let [top, bottom] = Layout::vertical([Constraint::Fill(6), Constraint::Fill(5)]).areas(area);
    let [left, right] = Layout::horizontal([agents_width, Constraint::Fill(1)]).areas(top);
    draw_agents(frame, left, app);
    draw_messages(frame, right, app, now);
    draw_preview(frame, bottom, app);
}

fn draw_agents(frame: &mut Frame, area: Rect, app: &mut App) {
    let inner = draw_pane(frame, area, "Agents");
    app.agent_cursor.index = app.agent_index();
    let (range, selected) =
        app.agent_cursor.viewport(inner.height.into(), app.health.agents.len() + 1);
    let everyone = iter::once([EVERYONE.italic(), Span::default()]);
    let rows = everyone.chain(app.health.agents.iter().map(style_agent_row));
    let rows = rows.skip(range.start).take(range.len()).collect();
    Grid { header: None, rows, selected, flex_column: 0 }.draw(frame, inner);
}

fn style_agent_row(row: &AgentStatus) -> [Span<'_>; 2] {
    let waiting = match (row.waiting, row.urgent) {
        (0, _) => Span::default(),
        (waiting, 0) => waiting.to_string().yellow(),
        (waiting, _) => format!("{waiting}!").red().bold(),
    };
    [row.agent.as_str().into(), waiting]
}

fn draw_messages(frame: &mut Frame, area: Rect, app: &mut App, now: Timestamp) {
    let mut title = match &app.lookup {
        None => "Messages".to_owned(),
        Some(Lookup::Text(text)) => format!("Messages with \"{}\"", format_cell(text)),
        Some(Lookup::Task(id)) => format!("Messages about {}", format_cell(id)),
    };
    if app.is_loading() || app.rows.is_empty() {
        let inner = draw_pane(frame, area, &title);
        return draw_placeholder(frame, inner, app.is_loading(), "No messages match.");
    }
    title += &format!(" {}/{}", app.row_cursor.index + 1, app.rows.len());
    let inner = draw_pane(frame, area, &title);
    app.page_rows = inner.height.into();
    let (range, selected) = app.row_cursor.viewport(app.page_rows, app.rows.len());
    let summaries = app.rows[range].iter().map(|index| &app.snapshot.rows[*index].item);
    let is_wide = inner.width >= MIN_FULL_TIMESTAMP_WIDTH;
    let rows = summaries.map(|summary| style_message_row(summary, is_wide, now)).collect();
    Grid { header: None, rows, selected, flex_column: 3 }.draw(frame, inner);
}

fn style_message_row(summary: &Summary, is_wide: bool, now: Timestamp) -> [Span<'_>; 4] {
    let timestamp = summary.time.format_rfc3339();
    let (date, time) = timestamp.trim_end_matches('Z').split_once('T').unwrap_or_default();
    let time = match now.format_rfc3339().starts_with(date) {
        _ if is_wide => format!("{date} {time}"),
        true => time.to_owned(),
        false => date.to_owned(),
    };
    let style = match summary.location.state() {
        State::Inbox | State::Outbox => Style::new().yellow(),
        State::Claimed => Style::new().cyan(),
        State::Failed => Style::new().red(),
        State::Deferred => Style::new().blue(),
        State::Cancelled | State::Archive | State::Sent => Style::new().dim(),
    };
    let subject = match summary.is_urgent {
        true => format!("! {}", summary.subject).red().bold(),
        false => Span::raw(&*summary.subject),
    };
    let route = format!("{} → {}", summary.sender, summary.recipient);
    [time.dim(), Span::styled(summary.location.state_name(), style), route.into(), subject]
}

fn draw_preview(frame: &mut Frame, area: Rect, app: &mut App) {
    let request = app.preview_request().filter(|_| !app.is_loading());
    let Some((request, preview)) = request.zip(app.preview.as_ref()) else {
        draw_pane(frame, area, "Message");
        return;
    };
    // The previous text stays until the next is loaded, to avoid flicker.
    let title = if preview.key == request.key { &preview.title } else { "Loading…" };
    draw_pager(frame, area, title, &mut app.preview_pager, style_preview_line);
}

/// An unindented line starts with a message's handle and time, or with a field name.
fn style_preview_line(line: &str) -> Line<'_> {
    if line.starts_with(' ') {
        return line.into();
    }
    let is_field = line.split(' ').next().is_some_and(|word| word.ends_with(':'));
    match line.find(" @").filter(|_| !is_field).map(|index| line.split_at(index)) {
        Some((timestamp, rest)) => Line::from(vec![timestamp.cyan(), rest.bold()]),
        None => line.dim().into(),
    }
}
