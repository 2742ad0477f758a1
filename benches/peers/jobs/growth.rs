//! How time and memory grow from 1k to 100k messages.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{FEW_ROUNDS, NOISE_TOLERANCE};
use crate::bench::{Bench, sync_disks};
use crate::comparison::{median, milliseconds};
use crate::corpus::{LARGE, RECIPIENT, SMALL};
use crate::process::Process;
use crate::table::{Measurement, Row, Target, Unit};
use crate::tools::{Agentpost, Tool};

pub fn convert(bench: &Bench) -> Result<Vec<Row>> {
    let command = |agentpost: &Agentpost, count| {
        agentpost.run(&["convert", "--lines", "--into", "envelope"]).expect_lines(count)
    };
    Growth { bench, name: "convert", command, delivers: false }.rows()
}

pub fn validate_text(bench: &Bench) -> Result<Vec<Row>> {
    let command = |agentpost: &Agentpost, count| {
        agentpost.run(&["validate", "--lines", "--json"]).expect_lines(count)
    };
    Growth { bench, name: "validate text", command, delivers: false }.rows()
}

pub fn import(bench: &Bench) -> Result<Vec<Row>> {
    let command = |agentpost: &Agentpost, _| agentpost.run(&["import", "--lines"]);
    Growth { bench, name: "import", command, delivers: true }.rows()
}

pub fn exec(bench: &Bench) -> Result<Vec<Row>> {
    let per_message = |name, count| {
        let agentpost = bench.create_root(count)?;
        sync_disks()?;
        let time = agentpost.poll(&["--exec", "true"]).with_path().time()?;
        agentpost.ensure_pending(0)?;
        ensure!(!agentpost.has_files_in("failed"), "the handler failed");
        anyhow::Ok(Measurement { name, value: milliseconds(time) * 1000.0 / count as f64 })
    };
    let measurements = [per_message("100k", LARGE)?, per_message("1k", SMALL)?];
    let row = Row::new("`--exec true` over 100k, per message", Unit::Microseconds, measurements);
    Ok(vec![row.target(Target::Within("1k", NOISE_TOLERANCE))])
}

/// A command that reads a text log, whose name is added as its last argument.
struct Growth<'a> {
    bench: &'a Bench,
    name: &'static str,
    command: fn(&Agentpost, usize) -> Process,
    /// Whether the command must deliver the messages to the inbox.
    delivers: bool,
}

struct Sample {
    time: Duration,
    peak_megabytes: Option<f64>,
}

impl Growth<'_> {
    fn rows(&self) -> Result<Vec<Row>> {
        let small = (0..FEW_ROUNDS).map(|_| self.sample(SMALL)).collect::<Result<Vec<_>>>()?;
        let small_time = median(&small.iter().map(|sample| sample.time).collect::<Vec<_>>());
        let large = self.sample(LARGE)?;

        let mut rows = vec![self.row(
            "time",
            Unit::Milliseconds,
            milliseconds(small_time),
            milliseconds(large.time),
        )];
        if let Some((small, large)) = small[0].peak_megabytes.zip(large.peak_megabytes) {
            rows.push(self.row("peak memory", Unit::Megabytes, small, large));
        }
        Ok(rows)
    }

    fn row(&self, metric: &str, unit: Unit, small: f64, large: f64) -> Row {
        let measurements =
            [Measurement { name: "100k", value: large }, Measurement { name: "1k", value: small }];
        let input_growth = (LARGE / SMALL) as f64;
        Row::new(&format!("{} 100k, {metric}", self.name), unit, measurements)
            .target(Target::Within("1k", input_growth))
    }

    fn sample(&self, count: usize) -> Result<Sample> {
        let agentpost = self.bench.create_root(0)?;
        let run = (self.command)(&agentpost, count).args([agentpost.write_log(count, RECIPIENT)?]);
        sync_disks()?;
        let sample = match &self.bench.gnu_time {
            Some(gnu_time) => {
                let cost = run.measure_cost(gnu_time)?;
                Sample { time: cost.time, peak_megabytes: Some(cost.peak_megabytes) }
            }
            None => Sample { time: run.time()?, peak_megabytes: None },
        };
        agentpost.ensure_pending(if self.delivers { count } else { 0 })?;
        Ok(sample)
    }
}
