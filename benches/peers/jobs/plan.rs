//! Plans of dependent tasks, and polls beside many deferred messages.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{FEW_ROUNDS, MANY_ROUNDS};
use crate::bench::{Bench, sync_disks};
use crate::comparison::Comparison;
use crate::corpus::{MEDIUM, RECIPIENT, SENDER, SMALL};
use crate::table::{Row, Target};
use crate::tools::{Agentpost, Tool};

/// The index of the task that the task with an index depends on.
type Shape = fn(usize) -> Option<usize>;

const INDEPENDENT: Shape = |_| None;
const CHAIN: Shape = |index| index.checked_sub(1);
const FAN: Shape = |index| (index > 0).then_some(0);

pub fn run_plans(bench: &Bench) -> Result<Vec<Row>> {
    let run = |shape| {
        let agentpost = create_plan(bench, SMALL, shape)?;
        sync_disks()?;
        let time = agentpost.poll(&["--exec", "true"]).with_path().time()?;
        agentpost
            .run(&["tasks", "--wait", "--timeout", "0", "--json"])
            .expect_lines(SMALL)
            .output()?;
        Ok(time / SMALL as u32)
    };
    let compare = |(name, shape)| {
        let comparison = Comparison::new(|| run(shape)).against("independent", || run(INDEPENDENT));
        let row = comparison.run(FEW_ROUNDS)?.medians(&format!("a {name} of 1000 tasks, for each"));
        Ok(row.target(Target::Within("independent", 3.0)))
    };
    [("chain", CHAIN), ("fan", FAN)].into_iter().map(compare).collect()
}

pub fn poll_deferred(bench: &Bench) -> Result<Vec<Row>> {
    let (empty, delayed) = (bench.create_root(0)?, bench.create_root(0)?);
    delayed.send_batch(MEDIUM, RECIPIENT)?.args(["--delay", "1d"]).output()?;
    let chain = create_plan(bench, MEDIUM + 1, CHAIN)?;
    chain.poll(&["--claim", "--lease", "1h"]).expect_lines(1).output()?;

    // A poll trusts its summary of `deferred/` once that has been unchanged for two seconds.
    thread::sleep(Duration::from_secs(3));

    let compare = |(cause, agentpost): (&str, &Agentpost)| {
        ensure!(
            fs::read_dir(agentpost.directory("deferred"))?.count() == MEDIUM,
            "too few are deferred"
        );
        let comparison = Comparison::new(|| agentpost.check_empty().time());
        let timings =
            comparison.against("empty", || empty.check_empty().time()).run(MANY_ROUNDS)?;
        let operation = format!("a poll with 10k deferred by {cause}");
        let row = timings.medians(&operation).target(Target::Within("empty", 5.0));
        Ok([row, timings.first_samples(&operation)])
    };
    let [by_time, by_dependencies] = [("time", &delayed), ("dependencies", &chain)].map(compare);
    Ok(by_time?.into_iter().chain(by_dependencies?).collect())
}

fn create_plan(bench: &Bench, task_count: usize, shape: Shape) -> Result<Agentpost> {
    let format_id = |index| format!("T-{index}");
    let format_line = |index| {
        let mut content = json!({ "task_id": format_id(index), "description": "Build one part" });
        if let Some(dependency) = shape(index) {
            content["depends_on"] = Value::from([format_id(dependency)]);
        }
        format!("{}\n", json!({ "type": "task_assignment", "content": content }))
    };
    let agentpost = bench.create_root(0)?;
    let path = agentpost.root().with_file_name("plan.jsonl");
    fs::write(&path, (0..task_count).map(format_line).collect::<String>())?;
    let send = agentpost.run(&["send", "--as", SENDER, "--to", RECIPIENT, "--file"]).args([path]);
    send.expect_lines(task_count).output().map(|_| agentpost)
}
