//! Durable sends.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::{FEW_ROUNDS, MANY_ROUNDS, NOISE_TOLERANCE, speedup_over_hcom};
use crate::bench::{Bench, sync_disks};
use crate::comparison::Comparison;
use crate::corpus::{self, LARGE, RECIPIENT, SMALL, TestMessage};
use crate::table::{Row, Target, Unit};
use crate::tools::{Hcom, Tool};

const SENDER_COUNT: usize = 8;
const SENDS_PER_SENDER: usize = 50;

pub fn one(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.create_tools(0)?;
    let timings = tools.compare(send).run(MANY_ROUNDS)?;
    tools.ensure_pending(MANY_ROUNDS)?;
    let mut rows = vec![timings.medians("durable send").target(speedup_over_hcom(3.0))];
    if let Some(strace) = &bench.strace {
        let syncs = tools.measure_once("durable send, syncs", Unit::Count, |tool| {
            tool.send(&TestMessage::numbered(0)).count_syncs(strace)
        })?;
        rows.push(syncs.target(Target::AtMost(3.0)));
    }
    Ok(rows)
}

pub fn into_100k(bench: &Bench) -> Result<Vec<Row>> {
    let (full, empty) = (bench.large_tools()?, bench.create_root(0)?);
    let versus_peers = full.compare(send).run(MANY_ROUNDS)?;
    full.ensure_pending(LARGE + MANY_ROUNDS)?;
    let versus_empty = Comparison::new(|| send(&full.agentpost))
        .against("empty", || send(&empty))
        .run(MANY_ROUNDS)?;
    Ok(vec![
        versus_peers.medians("durable send into 100k").target(speedup_over_hcom(4.0)),
        versus_empty
            .medians("durable send into 100k, beside an empty inbox")
            .target(Target::Within("empty", NOISE_TOLERANCE)),
    ])
}

pub fn parallel(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.create_tools(0)?;
    let timings = tools.compare(send_in_parallel).run(FEW_ROUNDS)?;
    tools.ensure_pending(FEW_ROUNDS * SENDER_COUNT * SENDS_PER_SENDER)?;
    Ok(vec![
        timings
            .medians(&format!("{SENDER_COUNT} senders at once, {SENDS_PER_SENDER} messages each"))
            .target(speedup_over_hcom(4.0)),
    ])
}

pub fn batch(bench: &Bench) -> Result<Vec<Row>> {
    let mut comparison = Comparison::new(|| {
        let agentpost = bench.create_root(0)?;
        let batch = agentpost.send_batch(SMALL, RECIPIENT)?;
        sync_disks()?;
        let time = batch.time()?;
        agentpost.ensure_pending(SMALL)?;
        Ok(time)
    });
    if let Some(hcom) = bench.create_tools(0)?.hcom {
        comparison = comparison.against(Hcom::NAME, move || send_each(&hcom, SMALL));
    }
    Ok(vec![
        comparison
            .run(FEW_ROUNDS)?
            .medians("durable batch of 1000, beside 1000 sends")
            .target(speedup_over_hcom(50.0)),
    ])
}

pub fn send(tool: &dyn Tool) -> Result<Duration> {
    send_each(tool, 1)
}

fn send_each(tool: &dyn Tool, count: usize) -> Result<Duration> {
    corpus::generate_messages(count).iter().map(|message| tool.send(message).time()).sum()
}

fn send_in_parallel(tool: &dyn Tool) -> Result<Duration> {
    let start = Instant::now();
    thread::scope(|scope| {
        let senders: Vec<_> =
            (0..SENDER_COUNT).map(|_| scope.spawn(|| send_each(tool, SENDS_PER_SENDER))).collect();
        senders.into_iter().try_for_each(|sender| {
            sender.join().map_err(|_| anyhow!("a sender panicked"))?.map(drop)
        })
    })?;
    Ok(start.elapsed())
}
