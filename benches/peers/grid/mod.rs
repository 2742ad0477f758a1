//! Time and memory of each command on other workloads than the jobs' small, valid messages.

mod commands;
mod roots;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};

use self::commands::Command;
use crate::bench::{Bench, sync_disks};
use crate::comparison::{median, milliseconds};
use crate::tools::Agentpost;

const ROUNDS: usize = 3;

/// Prints a Markdown table with a row for each command, and a column for each kind of root.
pub fn print(bench: &Bench) -> Result<()> {
    let gnu_time = bench.gnu_time.as_deref().context("the grid needs GNU time")?;
    let mut rows: Vec<_> = commands::ALL.iter().map(|(name, _)| format!("| {name} |")).collect();
    for (root, fill) in roots::ALL {
        let agentpost = bench.create_root(0)?;
        fill(&agentpost).with_context(|| format!("creating {root}"))?;
        sync_disks()?;
        for (row, (name, command)) in rows.iter_mut().zip(commands::ALL) {
            *row += &measure_cell(&agentpost, *command, gnu_time)
                .with_context(|| format!("{name}, {root}"))?;
        }
    }
    let header: Vec<_> = roots::ALL.iter().map(|(root, _)| *root).collect();
    let (rule, header) = ("--:|".repeat(header.len()), header.join(" | "));
    Ok(writeln!(io::stdout(), "| | {header} |\n|---|{rule}\n{}", rows.join("\n"))?)
}

/// Formats the median time in milliseconds and the maximum peak memory in megabytes.
fn measure_cell(agentpost: &Agentpost, command: Command, gnu_time: &Path) -> Result<String> {
    let cost = |round| command(agentpost, round)?.measure_cost(gnu_time);
    let costs = (0..ROUNDS).map(cost).collect::<Result<Vec<_>>>()?;
    let time = milliseconds(median(&costs.iter().map(|cost| cost.time).collect::<Vec<_>>()));
    let peak = costs.iter().map(|cost| cost.peak_megabytes).fold(0.0, f64::max);
    Ok(format!(" {time:.0} ({peak:.0}) |"))
}
