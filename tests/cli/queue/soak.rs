//! Kills senders and all three kinds of consumer at random, and checks that no message is lost.
//!
//! `SOAK_MESSAGES` sets the size, `SOAK_SEED` the seed, and `SOAK_BINARY` another build to run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fs, thread};

use serde_json::Value;

use super::random_killer::{RandomKiller, build_command, read_setting};
use super::retention::read_packs;
use super::support::{EMPTY, build_batch, read_lines};
use crate::support::{TestEnv, wait_until};

const SENDERS: [&str; 2] = ["ann", "cy"];
const BATCH_SIZE: usize = 25;
const JOB_COUNT: usize = 2;
const CLAIM_LIMIT: usize = 5;

struct Soak {
    env: TestEnv,
    seed: u64,
    message_count: usize,
    next_batch: AtomicUsize,
    active_senders: AtomicUsize,
    kill_count: AtomicUsize,
    /// The total number of claims that interrupted consumers may have held.
    max_duplicates: AtomicUsize,
}

impl Soak {
    fn create_killer<'a>(&'a self, name: &'a str) -> RandomKiller<'a> {
        RandomKiller::new(&self.env, name, self.seed, &self.kill_count)
    }

    /// Retries each batch until its send succeeds.
    fn send(&self, sender: &str) {
        let mut killer = self.create_killer(sender);
        while let first = self.next_batch.fetch_add(BATCH_SIZE, SeqCst)
            && first < self.message_count
        {
            self.env.write(sender, build_batch(first..self.message_count.min(first + BATCH_SIZE)));
            let line = format!("send --as {sender} --to bob --key {first} --file {sender}");
            let mut exit_codes = (0..1000).map(|_| killer.run(&line, "ids"));
            assert!(exit_codes.any(|code| code == Some(0)), "batch {first} was never sent");
        }
    }

    fn consume(
        &self,
        name: &str,
        max_duplicates: usize,
        round: impl Fn(&mut RandomKiller) -> bool,
    ) {
        let mut killer = self.create_killer(name);
        // Bounded, so that a file that is stuck fails the test and does not hang it.
        let mut extra_rounds = 0..self.message_count;
        while self.active_senders.load(SeqCst) > 0
            || self.has_backlog() && extra_rounds.next().is_some()
        {
            if !round(&mut killer) {
                self.max_duplicates.fetch_add(max_duplicates, SeqCst);
            }
        }
    }

    fn has_backlog(&self) -> bool {
        fs::read_dir(self.env.path("bob/inbox")).unwrap().next().is_some()
    }

    /// Claims up to `CLAIM_LIMIT` messages and archives them. Returns whether both succeeded.
    fn claim_and_archive(&self, killer: &mut RandomKiller) -> bool {
        self.env.write("claims", "");
        let poll = format!("poll --as bob --claim --limit {CLAIM_LIMIT} --lease 1s --json");
        if killer.run(&poll, "claims") != Some(0) {
            return false;
        }
        let claims = read_lines(&self.env, "claims");
        self.env.write(&format!("seen/claim-{}", killer.run_count), claims.join("\n"));
        let handle = |record: Value| record["delivery"]["handle"].as_str().unwrap().to_owned();
        let handles: Vec<String> =
            claims.iter().filter_map(|line| parse_record(line)).map(handle).collect();
        handles.is_empty()
            || killer.run(&format!("archive --as bob {}", handles.join(" ")), "ids") == Some(0)
    }

    /// Consumes the remaining messages as their leases expire.
    fn drain(&self) {
        let poll = "poll --as bob --archive --limit all --json";
        let mut rounds = 0;
        wait_until("the queue is empty", || {
            rounds += 1;
            let output = build_command(&self.env, poll).output().unwrap().stdout;
            self.env.write(&format!("seen/drain-{rounds}"), output);
            ["bob/inbox", "bob/claimed"]
                .iter()
                .all(|directory| self.env.list_names(directory).is_empty())
        });
    }

    /// Maps each message number to the number of times that it was delivered.
    fn delivery_counts(&self) -> BTreeMap<usize, usize> {
        let mut counts = BTreeMap::new();
        for file in fs::read_dir(self.env.directory().join("seen")).unwrap() {
            for record in
                fs::read_to_string(file.unwrap().path()).unwrap().lines().filter_map(parse_record)
            {
                *counts.entry(number(&record)).or_default() += 1;
            }
        }
        counts
    }

    /// Returns the sorted number of each distinct archived message, packed or not.
    fn read_archived_numbers(&self) -> Vec<usize> {
        let read = |name| fs::read_to_string(self.env.path("bob/archive").join(name)).unwrap();
        let unpacked = self.env.list_names("bob/archive").into_iter().map(read);
        let texts = unpacked.chain(read_packs(&self.env, "bob").into_iter().map(|(_, text)| text));
        let records =
            texts.map(|text| parse_record(&text).expect("an archived message is truncated"));
        let by_id: BTreeMap<_, _> = records.map(|r| (r["id"].to_string(), number(&r))).collect();
        let mut numbers: Vec<usize> = by_id.into_values().collect();
        numbers.sort_unstable();
        numbers
    }
}

/// Returns `None` for a line truncated by a kill.
fn parse_record(line: &str) -> Option<Value> {
    serde_json::from_str(line).ok()
}

fn number(record: &Value) -> usize {
    record["content"]["text"].as_str().unwrap().parse().unwrap()
}

#[test]
fn random_kills_lose_no_messages() {
    let soak = &Soak {
        env: TestEnv::with_agents(&["ann", "bob", "cy"]),
        seed: read_setting("SOAK_SEED", 1) as u64,
        message_count: read_setting("SOAK_MESSAGES", 1000),
        next_batch: 0.into(),
        active_senders: SENDERS.len().into(),
        kill_count: 0.into(),
        max_duplicates: 0.into(),
    };
    // Killed consumers must not cause a message to be dead-lettered.
    soak.env.write_root_file("config.toml", "max_attempts = 1000");
    soak.env.write("seen/none", "");
    let archive = |killer: &mut RandomKiller| {
        let output = format!("seen/archive-{}", killer.run_count);
        let limit = (soak.message_count / 200).max(20);
        killer.run(&format!("poll --as bob --archive --limit {limit} --json"), &output) == Some(0)
    };
    let exec = |killer: &mut RandomKiller| {
        let handler = format!("cat >> seen/exec-{}", killer.run_count);
        let poll = format!("poll --as bob --limit 10 --jobs {JOB_COUNT} --exec '{handler}'");
        killer.run(&poll, "ids") == Some(0)
    };
    thread::scope(|scope| {
        scope.spawn(|| soak.consume("archive", 1, archive));
        scope.spawn(|| soak.consume("exec", JOB_COUNT, exec));
        scope.spawn(|| soak.consume("claim", CLAIM_LIMIT, |killer| soak.claim_and_archive(killer)));
        for sender in SENDERS.map(|sender| scope.spawn(move || soak.send(sender))) {
            // A sender's panic must still let the consumers stop; the count below then fails.
            let _ = sender.join();
            soak.active_senders.fetch_sub(1, SeqCst);
        }
    });
    soak.drain();

    let (delivery_counts, max_duplicates) =
        (soak.delivery_counts(), soak.max_duplicates.load(SeqCst));
    let duplicates = delivery_counts.values().sum::<usize>() - delivery_counts.len();
    let kill_count = soak.kill_count.load(SeqCst);
    println!(
        "{} messages, {kill_count} kills, {duplicates} duplicates of {max_duplicates} allowed",
        delivery_counts.len()
    );
    assert!(kill_count > 0);
    assert!(
        delivery_counts.keys().copied().eq(0..soak.message_count),
        "a message was never delivered"
    );
    assert!(
        soak.read_archived_numbers().into_iter().eq(0..soak.message_count),
        "a message was lost or sent twice"
    );
    assert!(duplicates <= max_duplicates);
    assert_eq!(soak.env.list_names("bob/failed"), EMPTY);
    let mut errors = read_lines(&soak.env, "stderr");
    errors.retain(|line| line.starts_with("error") && !line.contains("no longer yours"));
    assert_eq!(errors, EMPTY);
}
