//! Validating JSON files, compared with a generic validator using the envelope schema.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{FEW_ROUNDS, MANY_ROUNDS, SOME_ROUNDS};
use crate::bench::Bench;
use crate::comparison::{Comparison, Timings};
use crate::corpus::{LARGE, MEDIUM};
use crate::process::Process;
use crate::table::{Row, Target};

const PEER: &str = "jsonschema-cli";

pub fn files(bench: &Bench) -> Result<Vec<Row>> {
    Ok(vec![
        time_validation(bench, 1, MANY_ROUNDS)?
            .medians("validate 1 file")
            .target(Target::Speedup(PEER, 2.0)),
        time_validation(bench, MEDIUM, SOME_ROUNDS)?
            .medians("validate 10k files")
            .target(Target::Speedup(PEER, 2.3)),
    ])
}

/// Each task has an assignment that depends on the previous task, two statuses and a text reply.
pub fn conversation(bench: &Bench) -> Result<Vec<Row>> {
    let agentpost = bench.create_root(0)?;
    let directory = agentpost.home.join("fixtures");
    fs::create_dir(&directory)?;
    let format_id = |number: usize| format!("{number:08x}-7d1c-4b52-9a60-3e8f5c2d1b00");
    for number in 0..LARGE {
        let (task, step) = (number / 4, number % 4);
        let task_id = format!("T-{task}");
        let depends_on = Vec::from_iter(task.checked_sub(1).map(|task| format!("T-{task}")));
        let (kind, content) = match step {
            0 => (
                "task_assignment",
                json!({ "task_id": task_id, "description": "Fix the build", "depends_on": depends_on }),
            ),
            1 => ("task_status", json!({ "task_id": task_id, "status": "in_progress" })),
            2 => ("task_status", json!({ "task_id": task_id, "status": "completed" })),
            _ => ("text", json!({ "text": "The cause was a typo in the linker's arguments" })),
        };
        let [sender, recipient] = if step == 0 { ["lead", "worker"] } else { ["worker", "lead"] };
        let message = json!({
            "type": kind, "id": format_id(number), "timestamp": format!("2027-01-02T10:00:0{step}Z"),
            "sender": sender, "recipient": recipient, "version": "1.0.0", "content": content,
            "in_reply_to": (step > 0).then(|| format_id(number - step)),
        });
        fs::write(directory.join(format!("{number}.json")), format!("{message:#}"))?;
    }
    let plain = agentpost.run(&["validate", "fixtures", "--strict"]).expect_lines(1);
    let as_set = plain.clone().args(["--conversation"]);
    let timings =
        Comparison::new(|| as_set.time()).against("plain", || plain.time()).run(FEW_ROUNDS)?;
    Ok(vec![
        timings
            .medians("`validate --conversation` of 100k files")
            .target(Target::Within("plain", 2.0)),
    ])
}

fn time_validation(bench: &Bench, count: usize, rounds: usize) -> Result<Timings> {
    let agentpost = bench.create_root(count)?;
    fs::write(
        agentpost.home.join("schema.json"),
        agentpost.run(&["schema", "envelope"]).output()?,
    )?;
    // Short names, so that they all fit on one command line.
    let mut files = Vec::new();
    for (number, message) in fs::read_dir(agentpost.directory("inbox"))?.enumerate() {
        let file = format!("{number}.json");
        fs::copy(message?.path(), agentpost.home.join(&file))?;
        files.push(file);
    }
    ensure!(files.len() == count, "expected {count} files in the inbox, found {}", files.len());

    // The timed commands print nothing for valid files, so each tool is first checked verbosely.
    let validate = agentpost.run(&["validate"]).args(&files);
    validate.clone().args(["--json"]).expect_lines(count).output()?;
    let mut comparison = Comparison::new(|| validate.time());
    if let Some(jsonschema) = &bench.jsonschema {
        let peer = Process::new(jsonschema, &agentpost.home)
            .args(["validate", "schema.json", "-i"])
            .args(&files);
        peer.clone().expect_lines(count).output()?;
        let quiet = peer.args(["--errors-only"]).expect_lines(0);
        comparison = comparison.against(PEER, move || quiet.time());
    }
    comparison.run(rounds)
}
