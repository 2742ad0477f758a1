//! The relay's line in `status`.

use agentpost::internal::{ConnectionState, RelayStatus};
use agentpost::message::Timestamp;

use super::escape::escape;
use super::health::FixFormatter;
use super::table::format_age;

/// Renders the relay's status after an empty line, or nothing if the root has no relay.
pub fn render_status(
    status: Option<&RelayStatus>,
    now: Timestamp,
    formatter: &FixFormatter,
) -> String {
    let Some(RelayStatus { connection, remote, waiting }) = status else { return String::new() };
    let state = match connection {
        ConnectionState::Stopped => "not running".to_owned(),
        ConnectionState::Disconnected { reason } => format!("not connected ({})", escape(reason)),
        ConnectionState::Degraded { reason } => format!("degraded ({})", escape(reason)),
        ConnectionState::Connected => "connected".to_owned(),
    };
    let mut text = format!("\nrelay: {state}");
    for (agent, backlog) in waiting {
        let age = format_age(now.duration_since(backlog.oldest));
        text += &format!("; {} waiting for {agent}, oldest {age}", backlog.count);
    }
    let remote: Vec<&str> = remote.iter().map(|agent| agent.as_str()).collect();
    text += &format!("\n  remote agents: {}\n", remote.join(", "));
    if matches!(connection, ConnectionState::Stopped) {
        text += &format!("  fix: {} relay\n", escape(&formatter.program));
    }
    text
}
