//! Deterministic test messages, identical for every tool.

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const SENDER: &str = "alice";
pub const RECIPIENT: &str = "bob";

pub const SMALL: usize = 1_000;
pub const MEDIUM: usize = 10_000;
pub const LARGE: usize = 100_000;

/// One message in this many has [`RARE_TOPIC`], and another has [`RARE_WORD`].
pub const RARE_PERIOD: usize = 100;
pub const RARE_TOPIC: &str = "WORK-07";
pub const RARE_WORD: &str = "deadlock";

const BODY_BYTES: usize = 96;
const WORDS: &str = "the a after before and but with in on build test parser schema branch review cache index query \
    migration release timeout config worker endpoint fixture failed passed merged blocked fixed renamed retried \
    needs looks please check update remove slow flaky ready missing staging src/lib.rs api/users.py v2.4.1";

pub struct TestMessage {
    pub topic: String,
    pub body: String,
}

impl TestMessage {
    pub fn numbered(number: usize) -> Self {
        let words: Vec<_> = WORDS.split_whitespace().collect();
        let mut body = format!("Step {number}:");
        if number % RARE_PERIOD == RARE_PERIOD / 2 {
            body = format!("{body} {RARE_WORD}");
        }
        while body.len() < BODY_BYTES {
            let hash = xxh3_64_with_seed(body.as_bytes(), number as u64) as usize;
            body.push(' ');
            body.push_str(words[hash % words.len()]);
        }
        Self { topic: format!("WORK-{:02}", number % RARE_PERIOD), body }
    }
}

pub fn generate_messages(count: usize) -> Vec<TestMessage> {
    (0..count).map(TestMessage::numbered).collect()
}

/// Formats the first `count` messages in the arrow format, one per line.
pub fn format_arrow_log(count: usize, recipient: &str) -> String {
    generate_messages(count)
        .iter()
        .map(|TestMessage { topic, body }| format!("@{SENDER} → @{recipient} [{topic}]: {body}\n"))
        .collect()
}
