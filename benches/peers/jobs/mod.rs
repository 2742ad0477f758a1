//! The benchmark jobs and their targets.

mod growth;
mod harness;
mod history;
mod library;
mod plan;
mod query;
mod receive;
mod relay;
mod send;
mod validate;
mod workers;

use anyhow::Result;

use crate::bench::Bench;
use crate::table::{Row, Target};
use crate::tools::Hcom;

/// In the order in which they run.
pub const ALL: &[Job] = &[
    Job::new("send-one", send::one),
    Job::new("send-parallel", send::parallel),
    Job::new("send-batch", send::batch),
    Job::new("empty", receive::empty),
    Job::new("hook", harness::silent_hook),
    Job::new("reservations", harness::check_reservations),
    Job::new("mcp-send", harness::mcp_send),
    Job::new("wake", receive::wake),
    Job::new("next", receive::next),
    Job::new("next-external", receive::next_external),
    Job::new("count", receive::count),
    Job::new("consume", receive::consume),
    Job::new("json-10k", receive::json_10k),
    Job::new("json-100k", receive::json_100k),
    Job::new("list-100k", query::list_100k),
    // Runs after the other users of `Bench::large_tools`, because it adds messages.
    Job::new("send-100k", send::into_100k),
    Job::new("thread-search", query::thread_and_search),
    Job::new("status", query::status),
    Job::new("plan", plan::run_plans),
    Job::new("deferred", plan::poll_deferred),
    Job::new("idle-workers", workers::idle),
    Job::new("filtered-worker", workers::filtered),
    Job::new("keyed-send", history::send_with_key),
    Job::new("history-1m", history::query_million).slow(),
    Job::new("library", library::calls),
    Job::new("validate-files", validate::files),
    Job::new("validate-conversation", validate::conversation),
    Job::new("validate-text", growth::validate_text),
    Job::new("convert", growth::convert),
    Job::new("import", growth::import),
    Job::new("relay-wake", relay::wake),
    Job::new("relay-100k", relay::backlog),
    Job::new("relay-ack", relay::ack_behind_outbox),
    Job::new("exec", growth::exec).slow(),
];

/// Rounds for a command that takes a few milliseconds, tens of them, and a second or more.
const MANY_ROUNDS: usize = 101;
const SOME_ROUNDS: usize = 15;
const FEW_ROUNDS: usize = 5;

/// The maximum ratio at which two measurements count as equal.
const NOISE_TOLERANCE: f64 = 1.25;

const fn speedup_over_hcom(factor: f64) -> Target {
    Target::Speedup(Hcom::NAME, factor)
}

type Measure = fn(&Bench) -> Result<Vec<Row>>;

pub struct Job {
    pub name: &'static str,
    pub measure: Measure,
    only_by_name: bool,
}

impl Job {
    const fn new(name: &'static str, measure: Measure) -> Self {
        Self { name, measure, only_by_name: false }
    }

    const fn slow(self) -> Self {
        Self { only_by_name: true, ..self }
    }

    pub fn is_selected_by(&self, filters: &[String]) -> bool {
        if filters.is_empty() {
            !self.only_by_name
        } else {
            filters.iter().any(|filter| self.name.contains(filter))
        }
    }
}
