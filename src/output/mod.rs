//! Rendering and printing, shared by the commands, the hooks, the MCP server and the UI.

pub mod actions;
pub mod agents;
pub mod briefing;
pub mod console;
pub mod detail;
pub mod diagnostic;
pub mod escape;
pub mod health;
pub mod markdown;
pub mod mermaid;
pub mod message;
pub mod pipe;
pub mod quote;
pub mod relay;
pub mod table;
pub mod tasks;

use anstyle::Style;

/// Returns `style`, or the plain style if `color` is false.
pub fn styled(color: bool, style: Style) -> Style {
    if color { style } else { Style::new() }
}

/// `1 file`, `2 files`.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What a wait for something else has left in the agent's inbox.
pub fn describe_pending_count(count: usize) -> String {
    let verb = if count == 1 { "is" } else { "are" };
    format!("{} {verb} pending in your inbox", pluralize(count, "other message"))
}
