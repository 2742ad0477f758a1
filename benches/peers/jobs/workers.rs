//! The CPU time of long-running workers. It is read from `/proc`, so these jobs need Linux.

use std::io::{BufRead, BufReader};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::relay::Daemon;
use crate::bench::Bench;
use crate::comparison::milliseconds;
use crate::corpus::{RECIPIENT, SMALL, TestMessage};
use crate::table::{Measurement, Row, Target, Unit};
use crate::tools::Tool;

/// A multiple of the rescan interval, and long enough for a team to reach its steady state.
const IDLE_DURATION: Duration = Duration::from_secs(10);
/// 5% of a core.
const MAX_IDLE_MILLISECONDS_PER_SECOND: f64 = 50.0;
/// The unit of the times in `/proc/<pid>/stat`.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub fn idle(bench: &Bench) -> Result<Vec<Row>> {
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    let measure = |worker_count: usize| {
        let agentpost = bench.create_root(0)?;
        let worker = agentpost.poll(&["--follow", "--exec", "exec sleep 120"]).with_path();
        let workers = (0..worker_count).map(|_| worker.spawn().map(Daemon));
        let workers = workers.collect::<Result<Vec<_>>>()?;
        agentpost.send_batch(worker_count / 2, RECIPIENT)?.output()?;
        let read_total = || workers.iter().map(read_thread_time).sum::<Result<Duration>>();
        thread::sleep(IDLE_DURATION);
        let start = read_total()?;
        thread::sleep(IDLE_DURATION);
        let time = read_total()?.saturating_sub(start);
        let claim_count = fs::read_dir(agentpost.directory("claimed"))?.count();
        ensure!(
            claim_count == worker_count / 2,
            "{claim_count} of {worker_count} workers are busy"
        );
        Ok(milliseconds(time) / IDLE_DURATION.as_secs_f64())
    };
    let (large, small) = (measure(200)?, measure(20)?);
    let create_row = |operation, target| {
        let measurements =
            [("200", large), ("20", small)].map(|(name, value)| Measurement { name, value });
        Row::new(operation, Unit::Milliseconds, measurements).target(target)
    };
    Ok(vec![
        create_row(
            "200 workers, half with a claim, idle CPU beside 20",
            Target::Within("20", 10.0),
        ),
        create_row(
            "the same, idle CPU per second",
            Target::AtMost(MAX_IDLE_MILLISECONDS_PER_SECOND),
        ),
    ])
}

/// Matching messages arrive one at a time, beside a backlog that does not match.
pub fn filtered(bench: &Bench) -> Result<Vec<Row>> {
    const MESSAGE_COUNT: u32 = 300;
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    let measure = |name, backlog_count| {
        let agentpost = bench.create_root(backlog_count)?;
        let message = TestMessage { topic: "SELECTED".to_owned(), ..TestMessage::numbered(0) };
        let worker =
            agentpost.poll(&["--follow", "--topic", &message.topic, "--exec", "echo done"]);
        let mut worker = Daemon(worker.with_path().spawn()?);
        let mut lines = BufReader::new(worker.0.stdout.take().context("no stdout")?).lines();
        let mut process_messages = |count| {
            for _ in 0..count {
                agentpost.send(&message).output()?;
                lines.next().context("the worker has exited")??;
            }
            read_process_time(&worker)
        };
        // The worker reads the backlog once, before its first messages.
        let start = process_messages(5)?;
        let time = (process_messages(MESSAGE_COUNT)? - start) / MESSAGE_COUNT;
        anyhow::Ok(Measurement { name, value: milliseconds(time) })
    };
    let measurements = [measure("20k", 20 * SMALL)?, measure("2k", 2 * SMALL)?];
    let operation = "a filtered `--exec --follow` beside 20k others, CPU per message";
    Ok(vec![
        Row::new(operation, Unit::Milliseconds, measurements).target(Target::Within("2k", 1.5)),
    ])
}

/// The exact CPU time of the threads that are still running.
fn read_thread_time(process: &Daemon) -> Result<Duration> {
    let mut nanoseconds = 0;
    for thread in fs::read_dir(format!("/proc/{}/task", process.0.id()))? {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += statistics.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanoseconds))
}

/// The CPU time of all threads that the process has had, in whole clock ticks.
fn read_process_time(process: &Daemon) -> Result<Duration> {
    let statistics = fs::read_to_string(format!("/proc/{}/stat", process.0.id()))?;
    // `utime` and `stime` are the 12th and 13th fields after the command's name.
    let fields = statistics.rsplit_once(") ").context("no command name")?.1.split(' ');
    Ok(CLOCK_TICK * fields.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}
