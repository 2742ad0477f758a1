//! Messages as a Mermaid sequence diagram.

use std::fmt::Write;

use agentpost::format::describe;
use agentpost::internal::truncate_chars;
use agentpost::message::Priority;
use agentpost::post::StoredMessage;

use super::escape::escape;

const MAX_LABEL_CHARS: usize = 80;

/// Participants get aliases, since a name such as `end` or `note` is a keyword.
pub fn render_diagram(messages: impl Iterator<Item = StoredMessage>) -> String {
    let (mut participants, mut head, mut body) =
        (foldhash::HashMap::default(), "sequenceDiagram\n".to_owned(), String::new());
    for StoredMessage { message, .. } in messages {
        let [from, to] = [message.sender(), message.recipient()].map(|name| {
            let next = participants.len();
            *participants.entry(name.to_lowercase()).or_insert_with(|| {
                let _ = writeln!(head, "    participant p{next} as {}", escape_label(&name));
                next
            })
        });
        let arrow = if message.in_reply_to().is_some() { "-->>" } else { "->>" };
        let topic = message.topic().map_or_default(|topic| format!("[{topic}] "));
        let flag = if message.priority() == Priority::Urgent { "(urgent) " } else { "" };
        let text = describe(&message);
        let _ = writeln!(
            body,
            "    p{from}{arrow}p{to}: {}",
            escape_label(&format!(
                "{topic}{flag}{}",
                text.trim().lines().next().unwrap_or_default()
            ))
        );
    }
    head + &body
}

/// Writes each character that could be syntax, markup or a directive as an entity.
pub(super) fn escape_label(text: &str) -> String {
    let text = truncate_chars(&escape(text.trim()), MAX_LABEL_CHARS);
    let is_plain = |c: char| c.is_alphanumeric() || " .,_-?!…".contains(c);
    let label: String = text
        .chars()
        .map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
        .collect();
    if label.is_empty() { "#63;".to_owned() } else { label }
}
