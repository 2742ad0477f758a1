//! Delivery between two roots through a NATS server on loopback.

use std::net::TcpListener;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::{FEW_ROUNDS, SOME_ROUNDS, speedup_over_hcom};
use crate::bench::{Bench, sync_disks};
use crate::comparison::Comparison;
use crate::corpus::{LARGE, RECIPIENT, SENDER, SMALL, TestMessage};
use crate::process::Process;
use crate::table::{Measurement, Row, Target, Unit};
use crate::tools::{Agentpost, Hcom, Tool};

/// 2,000 messages a second.
const MAX_MICROSECONDS_PER_MESSAGE: f64 = 500.0;
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

pub fn wake(bench: &Bench) -> Result<Vec<Row>> {
    let Some(roots) = Roots::new(bench)? else { return Ok(Vec::new()) };
    let (_relays, hcom, message) =
        (roots.start_relays()?, bench.create_tools(0)?.hcom, TestMessage::numbered(0));
    let measure = || roots.remote.wait().time_to_wake(&roots.local.send(&message));
    // Warm-up: the relays are still connecting.
    measure()?;
    let mut comparison = Comparison::new(measure);
    if let Some(hcom) = &hcom {
        comparison =
            comparison.against(Hcom::NAME, || hcom.wait().time_to_wake(&hcom.send(&message)));
    }
    let timings = comparison.run(SOME_ROUNDS)?;
    Ok(vec![timings.medians("send to a waiter on another root").target(speedup_over_hcom(1.0))])
}

/// Measures from the start of the relays until every message is acknowledged.
pub fn backlog(bench: &Bench) -> Result<Vec<Row>> {
    let Some(roots) = Roots::new(bench)? else { return Ok(Vec::new()) };
    roots.local.send_batch(LARGE, RECIPIENT)?.output()?;
    sync_disks()?;
    let outbox = roots.local.root().join(SENDER).join("outbox");
    let start = Instant::now();
    let relays = roots.start_relays()?;
    wait_until(|| Ok(fs::read_dir(&outbox)?.next().is_none()))?;
    let per_message = start.elapsed().as_secs_f64() * 1e6 / LARGE as f64;
    roots.remote.ensure_pending(LARGE)?;

    let time = [Measurement { name: "agentpost", value: per_message }];
    let time = Row::new("relay 100k, for each message", Unit::Microseconds, time);
    let peaks = relays.iter().zip(["sending relay", "receiving relay"]);
    let peaks = peaks
        .filter_map(|(relay, name)| Some(Measurement { name, value: relay.peak_megabytes()? }));
    let peaks: Vec<_> = peaks.collect();
    let memory = (!peaks.is_empty())
        .then(|| Row::new("relay 100k, peak memory of the sending relay", Unit::Megabytes, peaks));
    Ok([time.target(Target::AtMost(MAX_MICROSECONDS_PER_MESSAGE))]
        .into_iter()
        .chain(memory)
        .collect())
}

/// The recipient acknowledges messages while its own outbox waits for a relay that is not running.
pub fn ack_behind_outbox(bench: &Bench) -> Result<Vec<Row>> {
    const ACK_COUNT: usize = 200;
    let create_root = |queued_count| {
        let agentpost = bench.create_root(0)?;
        fs::write(agentpost.root().join("config.toml"), "[relay]\nremote = ['offline']\n")?;
        let line = "{\"type\":\"text\",\"content\":{\"text\":\"queued\"}}\n";
        fs::write(agentpost.home.join("batch.jsonl"), line.repeat(queued_count))?;
        agentpost
            .run(&["send", "--as", RECIPIENT, "--to", "offline", "--file", "batch.jsonl"])
            .output()?;
        // The first poll reads every queued file.
        agentpost.check_empty().output().map(|_| agentpost)
    };
    let time_ack = |agentpost: &Agentpost| {
        agentpost.send_batch(ACK_COUNT, RECIPIENT)?.args(["--ack"]).output()?;
        let time = agentpost.archive_all(RECIPIENT, ACK_COUNT).time()?;
        agentpost.archive_all(SENDER, ACK_COUNT).output()?;
        Ok(time / ACK_COUNT as u32)
    };
    let (large, small) = (create_root(30 * SMALL)?, create_root(3 * SMALL)?);
    let timings =
        Comparison::new(|| time_ack(&large)).against("3k", || time_ack(&small)).run(FEW_ROUNDS)?;
    let row = timings.medians("an ack behind a relay outbox of 30k, for each of 200");
    Ok(vec![row.target(Target::Within("3k", 2.0))])
}

/// The sender's root, the recipient's, and the server between them.
struct Roots {
    local: Agentpost,
    remote: Agentpost,
    _server: Daemon,
}

impl Roots {
    fn new(bench: &Bench) -> Result<Option<Self>> {
        let Some(program) = &bench.nats_server else { return Ok(None) };
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let server = start_server(program, &bench.create_directory()?, port)?;
        let root_without = |remote: &str| {
            let agentpost = bench.create_root(0)?;
            fs::remove_dir_all(agentpost.root().join(remote))?;
            let config =
                format!("[relay]\nurl = 'nats://127.0.0.1:{port}'\nremote = ['{remote}']\n");
            fs::write(agentpost.root().join("config.toml"), config)?;
            anyhow::Ok(agentpost)
        };
        let (local, remote) = (root_without(RECIPIENT)?, root_without(SENDER)?);
        Ok(Some(Self { local, remote, _server: server }))
    }

    fn start_relays(&self) -> Result<[Daemon; 2]> {
        let start = |root: &Agentpost| root.run(&["relay"]).spawn().map(Daemon);
        Ok([start(&self.local)?, start(&self.remote)?])
    }
}

fn start_server(program: &Path, home: &Path, port: u16) -> Result<Daemon> {
    let args = ["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd", ".", "-l", "log"];
    let server = Daemon(Process::new(program, home).args(args).spawn()?);
    let log = || fs::read_to_string(home.join("log")).unwrap_or_default();
    wait_until(|| Ok(log().contains("Server is ready")))?;
    Ok(server)
}

fn wait_until(condition: impl Fn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        ensure!(
            start.elapsed() < STALL_TIMEOUT,
            "timed out after {STALL_TIMEOUT:?} waiting for the relay or its server"
        );
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// A process that runs until this is dropped.
pub(super) struct Daemon(pub Child);

impl Daemon {
    /// Available only on Linux.
    fn peak_megabytes(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let kilobytes = status.split("VmHWM:").nth(1)?.split_whitespace().next()?;
        Some(kilobytes.parse::<f64>().ok()? / 1024.0)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
