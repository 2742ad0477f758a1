//! Draws one frame: the tab bar, the current tab and the help line. Only visible rows are laid out.

mod messages;
mod tables;
mod widgets;

use agentpost::message::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use strum::VariantArray;

use super::app::{App, Tab};
use super::keys;
use crate::output::escape::escape;
use crate::output::pluralize;

pub fn draw_frame(frame: &mut Frame, app: &mut App, now: Timestamp) {
    let constraints = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
    let [top, middle, bottom] = Layout::vertical(constraints).areas(frame.area());
    draw_tab_bar(frame, top, app);
    match app.tab {
        Tab::Messages => messages::draw_messages_tab(frame, middle, app, now),
        Tab::Tasks => tables::draw_tasks(frame, middle, app, now),
        Tab::Status => tables::draw_status(frame, middle, app, now),
    }
    draw_help_line(frame, bottom, app);
    if !app.color {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

fn draw_tab_bar(frame: &mut Frame, area: Rect, app: &App) {
    let mut line = Line::from(" agentpost  ".bold());
    for (number, tab) in (1..).zip(Tab::VARIANTS) {
        let name = format!(" {number} {tab} ");
        line.push_span(if *tab == app.tab { name.cyan().reversed() } else { name.into() });
    }
    if let count @ 1.. = app.problem_count() {
        line.push_span(format!(" {}", pluralize(count, "problem")).yellow().bold());
    }
    frame.render_widget(line, area);
}

fn draw_help_line(frame: &mut Frame, area: Rect, app: &App) {
    let mut line = Line::default();
    if let Some(search_input) = &app.search_input {
        line.push_span(format!("/{}", escape(search_input)));
        let end = u16::try_from(line.width()).unwrap_or(u16::MAX);
        frame.set_cursor_position((end.min(area.right().saturating_sub(1)), area.y));
        line.push_span("   ");
    }
    for (key, action) in keys::list_bindings(app) {
        line.extend([key.cyan().bold(), format!(" {action}  ").dim()]);
    }
    frame.render_widget(line, area);
}
