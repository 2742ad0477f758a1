//! Shared widgets: a titled pane, a table and a pager.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Row, Table, TableState};
use unicode_width::UnicodeWidthStr;

use crate::ui::cursor::Pager;

/// Does not apply to the flexible column.
const MAX_COLUMN_WIDTH: usize = 24;

/// Draws a titled border, and returns the area inside it.
pub fn draw_pane(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .title(format!(" {title} ").not_dim().bold());
    frame.render_widget(&block, area);
    block.inner(area)
}

/// Draws the text that an empty pane shows.
pub fn draw_placeholder(frame: &mut Frame, area: Rect, is_loading: bool, text: &str) {
    frame.render_widget(if is_loading { "Loading…" } else { text }.dim(), area);
}

/// A table of the visible rows, with columns sized to their contents.
pub struct Grid<'a, const N: usize> {
    pub header: Option<[&'a str; N]>,
    pub rows: Vec<[Span<'a>; N]>,
    pub selected: Option<usize>,
    /// The column that shrinks first. In a table without a header, it also takes the spare width.
    pub flex_column: usize,
}

impl<const N: usize> Grid<'_, N> {
    pub fn draw(self, frame: &mut Frame, area: Rect) {
        let width = |column: usize| {
            let title = self.header.map_or(0, |header| header[column].len());
            let max_width = self.rows.iter().map(|row| row[column].width()).fold(title, usize::max);
            match self.header {
                _ if column != self.flex_column => {
                    Constraint::Length(max_width.min(MAX_COLUMN_WIDTH) as u16)
                }
                Some(_) => Constraint::Max(max_width as u16),
                None => Constraint::Fill(1),
            }
        };
        let widths: [Constraint; N] = std::array::from_fn(width);
        let columns: [Rect; N] = Layout::horizontal(widths).spacing(1).areas(area);
        let fit = |(column, span): (usize, _)| {
            let width = usize::from(columns[column].width);
            // Ids and names often differ only at their ends.
            let tail = if column == self.flex_column { 0 } else { width / 2 };
            elide(span, width, tail)
        };
        let rows = self.rows.into_iter().map(|row| Row::new(row.into_iter().enumerate().map(fit)));
        let mut table = Table::new(rows, widths).row_highlight_style(Style::reset().reversed());
        if let Some(header) = self.header {
            table = table.header(Row::new(header).bold());
        }
        let mut state = TableState::new().with_selected(self.selected);
        frame.render_stateful_widget(table, area, &mut state);
    }
}

/// Shortens `span` to `width` columns, with an ellipsis before its last `tail` columns.
fn elide(span: Span, width: usize, tail: usize) -> Span {
    if span.width() <= width {
        return span;
    }
    let symbols: Vec<_> =
        span.styled_graphemes(Style::new()).map(|grapheme| grapheme.symbol).collect();
    let widths = symbols.iter().map(|symbol| symbol.width());
    let head = &symbols[..count_fitting(widths.clone(), width.saturating_sub(tail + 1))];
    let tail = &symbols[symbols.len() - count_fitting(widths.rev(), tail)..];
    Span::styled(format!("{}…{}", head.concat(), tail.concat()), span.style)
}

/// The number of leading `widths` whose sum is at most `max_width`.
fn count_fitting(widths: impl Iterator<Item = usize>, max_width: usize) -> usize {
    let subtract =
        |remaining: &mut usize, width| remaining.checked_sub(width).map(|n| *remaining = n);
    widths.scan(max_width, subtract).count()
}

/// Draws `pager` in its own pane, and applies `style` to each line.
pub fn draw_pager(
    frame: &mut Frame,
    area: Rect,
    title: &str,
    pager: &mut Pager,
    style: fn(&str) -> Line,
) {
    let inner = draw_pane(frame, area, title);
    let (lines, hidden_count) = pager.viewport(inner.width.into(), inner.height.into());
    frame.render_widget(lines.iter().map(|line| style(line)).collect::<Text>(), inner);
    if hidden_count > 0 {
        let border = Rect { y: inner.bottom(), height: 1, ..inner }.intersection(area);
        frame.render_widget(Line::from(format!(" ↓ {hidden_count} more ")).right_aligned(), border);
    }
}
