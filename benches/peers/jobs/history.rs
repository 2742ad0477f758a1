//! How commands grow with the packed history.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::json;

use super::{MANY_ROUNDS, SOME_ROUNDS};
use crate::bench::Bench;
use crate::comparison::Comparison;
use crate::corpus::{LARGE, MEDIUM, RECIPIENT, SENDER, SMALL, TestMessage};
use crate::table::{Row, Target};
use crate::tools::{Agentpost, Tool};

/// One message in this many assigns a task, and the next one reports on it.
const TASK_PERIOD: usize = 10;
/// The first tasks stay in progress, and all others are completed.
const OPEN_TASK_COUNT: usize = 5;

pub fn send_with_key(bench: &Bench) -> Result<Vec<Row>> {
    let (large, small) = (bench.create_root(LARGE)?, bench.create_root(SMALL + SMALL / 2)?);
    let key = Cell::new(0);
    let send = |agentpost: &Agentpost| {
        key.update(|key| key + 1);
        agentpost.send(&TestMessage::numbered(0)).args(["--key", &key.get().to_string()]).time()
    };
    let timings =
        Comparison::new(|| send(&large)).against("1.5k", || send(&small)).run(MANY_ROUNDS)?;
    Ok(vec![timings.medians("a keyed send with 100k sent").target(Target::Within("1.5k", 2.0))])
}

pub fn query_million(bench: &Bench) -> Result<Vec<Row>> {
    let (large, small) = (History::new(bench, 10 * LARGE)?, History::new(bench, MEDIUM)?);
    let compare = |(command, line_count): (&str, usize)| {
        let run = |History { agentpost, handle }: &History| {
            let args = command.split(' ').map(|arg| if arg == "HANDLE" { handle } else { arg });
            agentpost.run(&["--json"]).args(args).expect_lines(line_count).time()
        };
        let timings =
            Comparison::new(|| run(&large)).against("10k", || run(&small)).run(SOME_ROUNDS)?;
        let operation = format!("`{command}` with a million archived");
        let row = timings.medians(&operation).target(Target::Within("10k", 10.0));
        Ok([row, timings.first_samples(&operation)])
    };
    let commands = [
        ("show HANDLE", 1),
        ("list --limit 20", 20),
        ("tasks T-500", 1),
        ("tasks --status pending,in_progress", OPEN_TASK_COUNT),
    ];
    Ok(commands
        .into_iter()
        .map(compare)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

struct History {
    agentpost: Agentpost,
    /// Identifies a packed message.
    handle: String,
}

impl History {
    fn new(bench: &Bench, message_count: usize) -> Result<Self> {
        let (agentpost, packed_count) = (bench.create_root(0)?, message_count - SMALL);
        let mut receipts = Vec::new();
        for first in (0..packed_count).step_by(LARGE) {
            receipts.push(archive_messages(&agentpost, first..packed_count.min(first + LARGE))?);
        }
        // A pack's index has its time to the second, so no pack may share one with the newest message.
        thread::sleep(Duration::from_secs(2));
        archive_messages(&agentpost, packed_count..message_count)?;
        let handle = receipts[0]["id"].as_str().context("the receipt has no id")?.to_owned();
        Ok(Self { agentpost, handle })
    }
}

/// Sends and archives messages, and returns the receipt of the first.
fn archive_messages(agentpost: &Agentpost, numbers: Range<usize>) -> Result<serde_json::Value> {
    let format_line = |number: usize| {
        let (task_index, text) = (number / TASK_PERIOD, TestMessage::numbered(number).body);
        let task_id = format!("T-{task_index}");
        let status = if task_index < OPEN_TASK_COUNT { "in_progress" } else { "completed" };
        let (kind, content) = match number % TASK_PERIOD {
            0 => ("task_assignment", json!({ "task_id": task_id, "description": text })),
            1 => ("task_status", json!({ "task_id": task_id, "status": status })),
            _ => ("text", json!({ "text": text })),
        };
        format!("{}\n", json!({ "type": kind, "content": content }))
    };
    let (name, count) = ("batch.jsonl", numbers.len());
    fs::write(agentpost.home.join(name), numbers.map(format_line).collect::<String>())?;
    let send =
        agentpost.run(&["send", "--json", "--as", SENDER, "--to", RECIPIENT, "--file", name]);
    let receipts = send.expect_lines(count).output()?;
    agentpost.archive_all(RECIPIENT, count).output()?;
    Ok(serde_json::from_str(receipts.lines().next().unwrap_or_default())?)
}
