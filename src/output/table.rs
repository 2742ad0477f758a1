//! Table layout and cell formatting.

use std::time::Duration;

use agentpost::internal::truncate_chars;
use anstyle::Style;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};

use super::escape::escape;
use super::styled;

pub const MAX_CELL_CHARS: usize = 120;

/// Renders a borderless table. In a narrow terminal, only `wrapping_columns` wrap.
pub fn render_table<const N: usize>(
    header: [&str; N],
    wrapping_columns: &[&str],
    rows: impl Iterator<Item = [String; N]>,
    color: bool,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    table.add_rows(rows.map(|row| row.map(|text| format_cell(&text))));
    for (column, title) in table.column_iter_mut().zip(header) {
        column.set_padding((0, 1));
        if !wrapping_columns.contains(&title) {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    let (text, bold) = (table.trim_fmt(), styled(color, Style::new().bold()));
    let (header, body) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{bold}{header}{bold:#}\n{body}\n")
}

/// Returns the first line of `text`, truncated and escaped.
pub fn format_cell(text: &str) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default();
    escape(&truncate_chars(line, MAX_CELL_CHARS)).replace('\t', " ")
}

/// Formats `age` as `45s`, `12m`, `3h` or `20d`.
pub fn format_age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn format_or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
