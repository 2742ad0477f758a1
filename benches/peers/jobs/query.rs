//! The read-only commands: `list` and `status`.

use anyhow::Result;

use super::send::send;
use super::{FEW_ROUNDS, SOME_ROUNDS, speedup_over_hcom};
use crate::bench::Bench;
use crate::comparison::Comparison;
use crate::corpus::{LARGE, MEDIUM, RARE_PERIOD, RARE_TOPIC, RARE_WORD, SMALL};
use crate::table::{Row, Target, Unit};
use crate::tools::Tool;

const AGENT_COUNT: usize = 20;

pub fn thread_and_search(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.create_tools(MEDIUM)?;
    // The peers store read and unread messages together, so only agentpost has to archive.
    tools.agentpost.consume_all(MEDIUM)?;
    let matches = MEDIUM / RARE_PERIOD;
    let thread = tools.compare(|tool| tool.thread(RARE_TOPIC, matches).time()).run(SOME_ROUNDS)?;
    let search = tools.compare(|tool| tool.search(RARE_WORD, matches).time()).run(SOME_ROUNDS)?;
    Ok(vec![
        thread.medians("one thread in 10k processed").target(speedup_over_hcom(2.0)),
        search.medians("a search in 10k processed").target(speedup_over_hcom(2.0)),
    ])
}

pub fn list_100k(bench: &Bench) -> Result<Vec<Row>> {
    let tools = bench.large_tools()?;
    let timings = tools.compare(|tool| tool.list_all(LARGE).time()).run(FEW_ROUNDS)?;
    let mut rows = vec![timings.medians("list 100k as JSON").target(speedup_over_hcom(2.5))];
    if let Some(gnu_time) = &bench.gnu_time {
        let peak =
            |tool: &dyn Tool| Ok(tool.list_all(LARGE).measure_cost(gnu_time)?.peak_megabytes);
        rows.push(
            tools
                .measure_once("list 100k as JSON, peak memory", Unit::Megabytes, peak)?
                .target(speedup_over_hcom(4.0)),
        );
    }
    Ok(rows)
}

pub fn status(bench: &Bench) -> Result<Vec<Row>> {
    let agentpost = bench.create_root(0)?;
    for agent in (0..AGENT_COUNT).map(|number| format!("worker-{number}")) {
        agentpost.run(&["init", &agent]).output()?;
        agentpost.send_batch(SMALL, &agent)?.output()?;
        agentpost.archive_all(&agent, SMALL).output()?;
    }
    let status = agentpost.run(&["status"]).expect_min_lines(AGENT_COUNT);
    let timings =
        Comparison::new(|| status.time()).against("send", || send(&agentpost)).run(SOME_ROUNDS)?;
    Ok(vec![
        timings
            .medians("status of 20 agents with 1000 archived each")
            .target(Target::Within("send", 10.0)),
    ])
}
