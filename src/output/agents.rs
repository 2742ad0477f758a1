//! The table of agents.

use agentpost::internal::AgentStatus;
use agentpost::message::Timestamp;
use agentpost::post::AgentProfile;

use super::table::{format_age, format_cell, format_or_dash, render_table};
use super::tasks::abbreviate_list;

pub const AGENT_HEADER: [&str; 10] = [
    "AGENT",
    "STATE",
    "WAITING",
    "URGENT",
    "OLDEST",
    "DEFERRED",
    "CLAIMED",
    "FAILED",
    "UNDELIVERED",
    "SEEN",
];

/// The table, and then a line for each agent that has a profile or holds anything.
pub fn render_agent_table(agents: &[AgentStatus], now: Timestamp, color: bool) -> String {
    let rows = agents.iter().map(|agent| format_agent_row(agent, now));
    render_table(AGENT_HEADER, &["AGENT", "CLAIMED"], rows, color) + &render_agent_details(agents)
}

/// Starts with an empty line, unless it is empty.
pub fn render_agent_details(agents: &[AgentStatus]) -> String {
    let render_line = |agent: &AgentStatus| {
        let describe_list = |label, items: &[String]| {
            (!items.is_empty()).then(|| {
                format!("{label} {}", abbreviate_list(items.iter().map(|it| format_cell(it))))
            })
        };
        let parts = [
            describe_profile(&agent.profile),
            describe_list("claimed", &agent.claims),
            describe_list("reserved", &agent.reservations),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("{}: {}\n", agent.agent, parts.join("; ")))
    };
    let lines: String = agents.iter().filter_map(render_line).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

pub fn describe_profile(AgentProfile { role, note }: &AgentProfile) -> Option<String> {
    let parts: Vec<String> =
        [role, note].into_iter().flatten().map(|text| format_cell(text)).collect();
    (!parts.is_empty()).then(|| parts.join(" - "))
}

pub fn format_agent_row(agent: &AgentStatus, now: Timestamp) -> [String; 10] {
    let count = |count: usize| format_or_dash((count > 0).then_some(count));
    let format_elapsed = |time: Option<Timestamp>| {
        format_or_dash(time.map(|time| format_age(now.duration_since(time))))
    };
    let claims: Vec<String> =
        agent.claimed.iter().map(|(owner, count)| format!("{count} by {owner}")).collect();
    [
        agent.agent.to_string(),
        agent.state.map_or_else(|| "queue".to_owned(), |state| state.to_string()),
        count(agent.waiting),
        count(agent.urgent),
        format_elapsed(agent.oldest),
        count(agent.deferred),
        format_or_dash((!claims.is_empty()).then(|| claims.join(", "))),
        count(agent.failed),
        count(agent.undelivered),
        format_elapsed(agent.last_seen),
    ]
}
