//! The columns of the grid.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::json;

use crate::corpus::{LARGE, MEDIUM, RECIPIENT, SENDER, TestMessage};
use crate::tools::Agentpost;

/// Occurs in one message in ten.
pub const COMMON_WORD: &str = "regression";

const KB: usize = 1000;
/// Stays under the 1 MiB limit with escapes and the other fields included.
const LARGE_BODY_BYTES: usize = 950 * KB;

type Fill = fn(&Agentpost) -> Result<()>;

pub const ALL: &[(&str, Fill)] = &[
    ("10k of 1 KB", |agentpost| send(agentpost, 0..MEDIUM, KB, 1)),
    ("300 of 1 MB", |agentpost| {
        [0..100, 100..200, 200..300]
            .into_iter()
            .try_for_each(|numbers| send(agentpost, numbers, LARGE_BODY_BYTES, 1))
    }),
    ("10k flawed", |agentpost| write_external_files(agentpost, "json", build_flawed_message)),
    ("10k legacy", |agentpost| {
        write_external_files(agentpost, "txt", |number| build_body(number, 0))
    }),
    ("20k among 50 agents", |agentpost| send(agentpost, 0..2 * MEDIUM, 0, 50)),
    ("20k among 1000", |agentpost| send(agentpost, 0..2 * MEDIUM, 0, 1000)),
    ("1 million archived", archive_a_million),
];

/// Builds a body of about `bytes` bytes, at least one line, with escapes and non-ASCII text.
fn build_body(number: usize, bytes: usize) -> String {
    let word = if number.is_multiple_of(10) { COMMON_WORD } else { "Größe" };
    let line = format!("{}\t\"{word}\" 完了\n", TestMessage::numbered(number).body);
    line.repeat((bytes / line.len()).max(1))
}

/// Sends round-robin to `agents` recipients. A third of the messages are task assignments.
fn send(agentpost: &Agentpost, numbers: Range<usize>, bytes: usize, agents: usize) -> Result<()> {
    let line = |number: usize| {
        let recipient = match number % agents {
            0 => RECIPIENT.to_owned(),
            agent => format!("worker-{agent}"),
        };
        let (task, text) = (format!("T-{number}"), build_body(number, bytes));
        let (kind, content) = match number % 3 {
            0 => ("task_assignment", json!({ "task_id": task, "description": text })),
            _ => ("text", json!({ "text": text })),
        };
        format!("{}\n", json!({ "type": kind, "recipient": recipient, "content": content }))
    };
    let (name, count) = ("batch.jsonl", numbers.len());
    fs::write(agentpost.home.join(name), numbers.map(line).collect::<String>())?;
    agentpost
        .run(&["send", "--as", SENDER, "--create", "--file", name])
        .expect_lines(count)
        .output()
        .map(drop)
}

fn archive_a_million(agentpost: &Agentpost) -> Result<()> {
    for first in (0..10 * LARGE).step_by(LARGE) {
        send(agentpost, first..first + LARGE, 0, 1)?;
        agentpost.archive_all(RECIPIENT, LARGE).output()?;
    }
    Ok(())
}

fn build_flawed_message(number: usize) -> String {
    let (id, body) = (format!("note {number}"), build_body(number, 0));
    json!({ "id": id, "from": SENDER, "to": RECIPIENT, "timestamp": "now", "body": body })
        .to_string()
}

/// Writes files into the inbox as an external program would, older than the debounce interval.
fn write_external_files(
    agentpost: &Agentpost,
    extension: &str,
    text: fn(usize) -> String,
) -> Result<()> {
    let modified = SystemTime::now() - Duration::from_mins(1);
    for number in 0..MEDIUM {
        let mut file =
            File::create(agentpost.directory("inbox").join(format!("note_{number}.{extension}")))?;
        file.write_all(text(number).as_bytes())?;
        file.set_modified(modified)?;
    }
    Ok(())
}
