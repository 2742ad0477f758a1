//! Scroll positions in lists and texts.

use std::ops::Range;

/// The selected row and the first visible row of a list.
#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    top: usize,
}

impl Cursor {
    pub fn step(&mut self, steps: isize, row_count: usize) {
        self.index = self.index.saturating_add_signed(steps).min(row_count.saturating_sub(1));
    }

    /// Scrolls the selected row into view. Returns the visible rows, and its index among them.
    pub fn viewport(&mut self, height: usize, row_count: usize) -> (Range<usize>, Option<usize>) {
        self.step(0, row_count);
        let min_top = self.index.saturating_sub(height.saturating_sub(1));
        self.top = self.top.clamp(min_top, self.index).min(row_count.saturating_sub(height));
        (self.top..row_count.min(self.top + height), self.index.checked_sub(self.top))
    }
}

/// A scrollable text. It is rewrapped only when its width changes.
#[derive(Default)]
pub struct Pager {
    text: String,
    lines: Vec<String>,
    width: usize,
    height: usize,
    top: usize,
}

impl Pager {
    pub fn set_text(&mut self, text: &str) {
        (self.text, self.width) = (text.replace('\t', "    "), 0);
    }

    pub fn scroll(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines);
    }

    pub fn scroll_pages(&mut self, pages: isize) {
        self.scroll(pages * self.height.saturating_sub(1).max(1).cast_signed());
    }

    pub fn is_scrolled(&self) -> bool {
        self.top > 0
    }

    pub fn rewind(&mut self) {
        self.top = 0;
    }

    /// Returns the visible lines, and the number of lines below them.
    pub fn viewport(&mut self, width: usize, height: usize) -> (&[String], usize) {
        if self.width != width {
            // As in `poll`, continuation lines are indented, so that a body cannot forge a header
            // line.
            let options = textwrap::Options::new(width.max(8)).subsequent_indent("    ");
            let lines = self.text.lines().flat_map(|line| textwrap::wrap(line, &options));
            self.lines = lines.map(String::from).collect();
        }
        (self.width, self.height) = (width, height);
        self.top = self.top.min(self.lines.len().saturating_sub(height));
        let end = self.lines.len().min(self.top + height);
        (&self.lines[self.top..end], self.lines.len() - end)
    }
}
