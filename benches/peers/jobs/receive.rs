//! Polling, waiting for and consuming messages.

use std::fs::{self, DirEntry};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{FEW_ROUNDS, MANY_ROUNDS, NOISE_TOLERANCE, SOME_ROUNDS, speedup_over_hcom};
use crate::bench::{Bench, sync_disks};
use crate::comparison::Comparison;
use crate::corpus::{LARGE, MEDIUM, SENDER, SMALL, TestMessage};
use crate::table::{Row, Target, Unit};
use crate::tools::{AgentMail, Hcom, Tool, ToolSet};

pub fn empty(bench: &Bench) -> Result<Vec<Row>> {
    let timings =
        bench.create_tools(0)?.compare(|tool| tool.check_empty().time()).run(MANY_ROUNDS)?;
    Ok(vec![timings.medians("check an empty inbox").target(speedup_over_hcom(2.3))])
}

pub fn wake(bench: &Bench) -> Result<Vec<Row>> {
    let ToolSet { agentpost, hcom, .. } = bench.create_tools(0)?;
    let message = TestMessage::numbered(0);
    let mut comparison =
        Comparison::new(|| agentpost.wait().time_to_wake(&agentpost.send(&message)));
    if let Some(hcom) = &hcom {
        comparison =
            comparison.against(Hcom::NAME, || hcom.wait().time_to_wake(&hcom.send(&message)));
    }
    let timings = comparison.run(SOME_ROUNDS)?;
    let operation = "send to a waiter's first output";
    Ok(vec![
        timings.medians(operation).target(speedup_over_hcom(2.2)),
        timings.first_samples(operation),
    ])
}

pub fn next(bench: &Bench) -> Result<Vec<Row>> {
    let timings =
        bench.create_tools(MEDIUM)?.compare(|tool| tool.take_next().time()).run(SOME_ROUNDS)?;
    let operation = "take the next of 10k";
    Ok(vec![
        timings.medians(operation).target(speedup_over_hcom(4.0)),
        timings.first_samples(operation),
    ])
}

pub fn next_external(bench: &Bench) -> Result<Vec<Row>> {
    let (standard, external) = (bench.create_root(MEDIUM)?, bench.create_root(MEDIUM)?);
    let inbox = external.directory("inbox");
    for (number, file) in fs::read_dir(&inbox)?.collect::<Vec<_>>().into_iter().enumerate() {
        fs::rename(file?.path(), inbox.join(format!("note_{number}.json")))?;
    }
    // Such a file is cached once it has been unchanged for two seconds.
    thread::sleep(Duration::from_secs(3));
    let comparison = Comparison::new(|| external.take_next().time());
    let timings =
        comparison.against("standard", || standard.take_next().time()).run(SOME_ROUNDS)?;
    let operation = "take the next of 10k with other names";
    Ok(vec![
        timings.medians(operation).target(Target::Within("standard", 3.0)),
        timings.first_samples(operation),
    ])
}

pub fn count(bench: &Bench) -> Result<Vec<Row>> {
    let agentpost = bench.create_root(3 * MEDIUM)?;
    agentpost.ensure_pending(3 * MEDIUM)?;
    let comparison = Comparison::new(|| agentpost.poll(&["--count"]).expect_lines(1).time());
    let timings = comparison.against("next", || agentpost.take_next().time()).run(SOME_ROUNDS)?;
    let row = timings.medians("`poll --count` of 30k, beside taking one");
    Ok(vec![row.target(Target::Within("next", NOISE_TOLERANCE))])
}

pub fn consume(bench: &Bench) -> Result<Vec<Row>> {
    // Each round consumes its messages, so it needs new mailboxes.
    let round = || {
        let tools = bench.create_tools(MEDIUM)?;
        let mut comparison =
            tools.compare(|tool| sync_disks().and_then(|()| tool.consume_all(MEDIUM)));
        if let Some(peer) = bench.create_agent_mail(MEDIUM)? {
            let consume = move || sync_disks().and_then(|()| peer.consume_all(MEDIUM));
            comparison = comparison.against(AgentMail::NAME, consume);
        }
        let timings = comparison.against("deleting alone", || time_unlinks(bench)).run(1)?;
        tools.ensure_pending(0)?;
        anyhow::Ok(timings)
    };
    let mut timings = round()?;
    for _ in 1..FEW_ROUNDS {
        timings.append(round()?);
    }
    Ok(vec![timings.medians("consume 10k, packing included").target(speedup_over_hcom(6.0))])
}

/// The lower bound for compaction: the time to unlink all but the 1000 retained files.
fn time_unlinks(bench: &Bench) -> Result<Duration> {
    const THREAD_COUNT: usize = 32;
    let agentpost = bench.create_root(MEDIUM)?;
    let inbox = fs::read_dir(agentpost.directory("inbox"))?.collect::<Result<Vec<_>, _>>()?;
    // The retained files are the newest 1000, which are also unpacked in the sender's `sent/`.
    let sent = agentpost.root().join(SENDER).join("sent");
    let is_packed = |file: &&DirEntry| !sent.join(file.file_name()).exists();
    let files: Vec<_> = inbox.iter().filter(is_packed).map(DirEntry::path).collect();
    ensure!(files.len() == MEDIUM - SMALL, "the sender has packed {} files", files.len());
    sync_disks()?;
    let start = Instant::now();
    let threads: Vec<_> = (files.chunks(files.len() / THREAD_COUNT).map(<[_]>::to_vec))
        .map(|chunk| thread::spawn(move || chunk.iter().try_for_each(fs::remove_file)))
        .collect();
    for thread in threads {
        thread.join().ok().context("a thread panicked")??;
    }
    Ok(start.elapsed())
}

pub fn json_10k(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.create_tools(MEDIUM)?;
    let operation = "poll 10k as JSON";
    let mut rows = print_times(&tools, operation, MEDIUM, SOME_ROUNDS)?;
    rows.extend(print_memory(bench, &tools, operation, MEDIUM)?);
    Ok(rows)
}

pub fn json_100k(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.large_tools()?;
    let operation = "poll 100k as JSON";
    let mut rows = print_times(tools, operation, LARGE, FEW_ROUNDS)?;
    rows.extend(
        print_memory(bench, tools, operation, LARGE)?.map(|row| row.target(speedup_over_hcom(4.0))),
    );
    Ok(rows)
}

fn print_times(tools: &ToolSet, operation: &str, count: usize, rounds: usize) -> Result<Vec<Row>> {
    let timings = tools.compare(|tool| tool.print_all(count).time()).run(rounds)?;
    Ok(vec![
        timings.medians(operation).target(speedup_over_hcom(2.5)),
        timings.first_samples(operation),
    ])
}

fn print_memory(
    bench: &Bench,
    tools: &ToolSet,
    operation: &str,
    count: usize,
) -> Result<Option<Row>> {
    let Some(gnu_time) = &bench.gnu_time else { return Ok(None) };
    let peak = |tool: &dyn Tool| Ok(tool.print_all(count).measure_cost(gnu_time)?.peak_megabytes);
    tools.measure_once(&format!("{operation}, peak memory"), Unit::Megabytes, peak).map(Some)
}
