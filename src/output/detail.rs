//! The detail view of one message.

use std::fmt::Write;

use agentpost::internal::{Claim, ClaimKind};
use agentpost::message::Timestamp;
use agentpost::post::{DeadLetterReason, Location, StoredMessage};

use super::escape::escape;
use super::message::RenderOptions;

/// Renders the full message, its properties and its replies.
pub fn render_details(
    stored: &StoredMessage,
    failure: Option<&DeadLetterReason>,
    replies: &[StoredMessage],
    now: Timestamp,
    color: bool,
) -> String {
    let options = RenderOptions { json: false, color, max_bytes: usize::MAX };
    let mut text = options.render(stored, None) + "\n";
    for (name, value) in collect_properties(stored, failure, now) {
        let _ = writeln!(text, "{:9} {}", format!("{name}:"), escape(&value));
    }
    if !replies.is_empty() {
        text.push_str("\nreplies:\n");
    }
    for reply in replies {
        text += &options.render(reply, Some(reply.location.state_name()));
    }
    text
}

/// For a failed message, the attempt count is in the reason file instead of the file name.
pub fn count_attempts(location: &Location, failure: Option<&DeadLetterReason>) -> u32 {
    failure.map_or(location.attempts(), |failure| failure.attempts)
}

pub fn collect_properties(
    stored: &StoredMessage,
    failure: Option<&DeadLetterReason>,
    now: Timestamp,
) -> Vec<(&'static str, String)> {
    let (location, attempts) = (&stored.location, count_attempts(&stored.location, failure));
    let packed = if location.pack().is_some() { ", packed" } else { "" };
    let mut properties = vec![
        ("id", stored.message.id().into_owned()),
        ("state", format!("{} of {}{packed}", location.state_name(), location.agent())),
        ("file", format!("{} ({})", location.path().display(), stored.format)),
    ];
    properties.extend(location.claim().map(|claim| ("claim", describe_claim(&claim, now))));
    properties.extend((attempts > 0).then(|| ("attempts", attempts.to_string())));
    let worker = location.worker().filter(|_| location.claim().is_none());
    properties.extend(worker.map(|worker| ("worker", worker.to_string())));
    properties.extend(location.due_time().map(|due| ("due", due.format_rfc3339())));
    if let Some(DeadLetterReason { time, code, reason, output, .. }) = failure {
        properties.push(("failed", format!("{time} {code}: {reason}")));
        properties.extend(
            output.iter().flat_map(|it| it.lines()).map(|line| ("output", line.to_owned())),
        );
    }
    properties.extend(stored.message.ack_requested().then(|| ("ack", "requested".to_owned())));
    for problem in &stored.problems {
        let position = format!("{}:{}", problem.line, problem.column);
        properties.push((
            "problem",
            format!("{}[{}] at {position}: {problem}", problem.level, problem.code),
        ));
    }
    properties
}

fn describe_claim(Claim { kind, owner, deadline, .. }: &Claim, now: Timestamp) -> String {
    let until = deadline.format_rfc3339();
    match kind {
        ClaimKind::Lease if *deadline > now => format!("leased to {owner} until {until}"),
        ClaimKind::Lease => format!("the lease of {owner} expired at {until}"),
        ClaimKind::Process => format!("claimed by a process of {owner}"),
        ClaimKind::Backoff if *deadline > now => format!("the next attempt is not before {until}"),
        ClaimKind::Backoff => "ready for the next attempt".to_owned(),
        ClaimKind::Completing => "completed; the move to archive/ is pending".to_owned(),
        ClaimKind::Failing => "failed; the move to failed/ is pending".to_owned(),
    }
}
