//! The latency of library calls, compared with the equivalent commands.

use std::time::{Duration, Instant};

use agentpost::message::{AgentName, Content, Message};
use agentpost::post::{ListOptions, PollOptions, Post, Search, SendOptions, Tenure};
use agentpost::store::Root;
use anyhow::{Result, ensure};

use super::send::send;
use super::{MANY_ROUNDS, NOISE_TOLERANCE, SOME_ROUNDS};
use crate::bench::Bench;
use crate::comparison::Comparison;
use crate::corpus::{MEDIUM, RARE_PERIOD, RARE_WORD, RECIPIENT, SENDER, TestMessage};
use crate::table::{Row, Target};
use crate::tools::{Agentpost, Tool};

const COMMAND: &str = "command";

pub fn calls(bench: &Bench) -> Result<Vec<Row>> {
    let (agentpost, recipient) = (bench.create_root(MEDIUM)?, RECIPIENT.parse()?);
    let post = open(&agentpost)?;
    let poll = Comparison::new(|| time(MEDIUM, || Ok(post.poll(&recipient)?.len())))
        .against(COMMAND, || agentpost.print_all(MEDIUM).time())
        .run(SOME_ROUNDS)?;
    let next = Comparison::new(|| time(1, || take_next(&post, &recipient)))
        .against(COMMAND, || agentpost.take_next().time())
        .run(SOME_ROUNDS)?;

    let agentpost = bench.create_root(MEDIUM)?;
    agentpost.consume_all(MEDIUM)?;
    let (post, matches, mut options) =
        (open(&agentpost)?, MEDIUM / RARE_PERIOD, ListOptions::default());
    options.query.filter.search = Some(Search::new(RARE_WORD)?);
    let search = Comparison::new(|| time(matches, || Ok(post.list(&options)?.count())))
        .against(COMMAND, || agentpost.search(RARE_WORD, matches).time())
        .run(SOME_ROUNDS)?;
    let sends = Comparison::new(|| time(1, || send_one(&post, &recipient)))
        .against(COMMAND, || send(&agentpost))
        .run(MANY_ROUNDS)?;

    let rows = [
        sends.medians("library: durable send"),
        next.medians("library: take the next of 10k"),
        poll.medians("library: poll 10k"),
        search.medians("library: a search in 10k processed"),
    ];
    Ok(rows.map(|row| row.target(Target::Within(COMMAND, NOISE_TOLERANCE))).into())
}

fn open(agentpost: &Agentpost) -> Result<Post> {
    Ok(Post::new(Root::open(agentpost.root())?)?)
}

/// Times a call that must handle `expected` messages.
fn time(expected: usize, call: impl FnOnce() -> Result<usize>) -> Result<Duration> {
    let start = Instant::now();
    let count = call()?;
    let time = start.elapsed();
    ensure!(count == expected, "expected {expected} messages, got {count}");
    Ok(time)
}

fn send_one(post: &Post, recipient: &AgentName) -> Result<usize> {
    let TestMessage { topic, body } = TestMessage::numbered(0);
    let message = Message::from(Content::Text { text: body }).with("topic", topic.as_str());
    let (from, to) = (Some(SENDER.parse()?), vec![recipient.clone()]);
    Ok(post
        .send(&[message.into()], &SendOptions { from, to, ..Default::default() })?
        .receipts
        .len())
}

fn take_next(post: &Post, recipient: &AgentName) -> Result<usize> {
    let mut consumer =
        post.inbox(recipient, PollOptions::default())?.consume(recipient, Tenure::Process)?;
    let Some(taken) = consumer.take()? else { return Ok(0) };
    let is_archived = consumer.complete(&taken)?;
    consumer.flush()?;
    Ok(is_archived.into())
}
