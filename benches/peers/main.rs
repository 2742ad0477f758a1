//! Times whole `agentpost` processes against hcom, mblaze and jsonschema-cli, as a Markdown table.
//!
//! ```text
//! cargo bench                    every job but the slow ones
//! cargo bench -- send validate   the jobs whose names contain one of these words
//! cargo bench -- --list          the job names
//! cargo bench -- --grid          instead of the jobs: each command on other workloads
//! ```
//!
//! Peers are found on `PATH`. `AGENTPOST_BENCH_BINARY` names another build of agentpost to time.
//! To add a row, write a function in `jobs/` and name it in [`jobs::ALL`].

mod bench;
mod comparison;
mod corpus;
mod grid;
mod jobs;
mod process;
mod table;
mod tools;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::jobs::Job;

fn main() -> Result<ExitCode> {
    let (flags, filters): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    let has_flag = |name: &str| flags.iter().any(|flag| flag == name);
    // `cargo test --all-targets` starts this program too, but without the flag.
    if !has_flag("--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    if has_flag("--grid") {
        return grid::print(&Bench::new()?).map(|()| ExitCode::SUCCESS);
    }
    let names = jobs::ALL.iter().map(|job| job.name).collect::<Vec<_>>();
    if has_flag("--list") {
        writeln!(io::stdout(), "{}", names.join("\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    for filter in &filters {
        ensure!(
            names.iter().any(|name| name.contains(filter)),
            "no job matches `{filter}`; available jobs: {}",
            names.join(" ")
        );
    }
    run_jobs(jobs::ALL.iter().filter(|job| job.is_selected_by(&filters)))
}

/// Fails only if a job cannot be measured. A missed target is reported in the table.
fn run_jobs<'a>(jobs: impl Iterator<Item = &'a Job>) -> Result<ExitCode> {
    let bench = Bench::new()?;
    let mut out = io::stdout();
    let mut exit = ExitCode::SUCCESS;
    let mut failures = Vec::new();
    writeln!(out, "{}", table::HEADER)?;
    for job in jobs {
        match (job.measure)(&bench) {
            Ok(rows) => rows.iter().try_for_each(|row| writeln!(out, "{row}"))?,
            Err(error) => failures.push(error.context(job.name)),
        }
    }
    for failure in failures {
        eprintln!("error: {failure:#}");
        exit = ExitCode::FAILURE;
    }
    Ok(exit)
}
