//! Seeded random sequences of operations, compared with an in-memory model after each step.

use std::assert_matches;
use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::fixture::{AGENTS, Fixture, LEASE, parse_name, summarize};
use crate::message::Timestamp;
use crate::post::{Error, ListOptions, PruneOptions, Query, SendOptions, StoredMessage};
use crate::store::State;

type Agent = &'static str;

#[derive(Clone, Debug)]
enum Operation {
    Send { sender: Agent, recipient: Agent, key: Option<u8> },
    Repeat(Index),
    Claim(Agent),
    Retry(Index),
    Archive(Index),
    Fail(Index),
    Prune { agent: Agent, deletes: bool },
    CopyRoot,
}

#[derive(Debug)]
struct ModelMessage {
    /// Unique, unlike the id: a key gives the same id again once `prune` has deleted its message.
    text: String,
    sender: Agent,
    recipient: Agent,
    key: Option<u8>,
    /// The state of the recipient's file, until `prune` deletes it.
    state: Option<State>,
    has_sent_record: bool,
    /// When its claim was last released. A worker claims those messages last, in that order.
    released_at: Option<Timestamp>,
}

impl ModelMessage {
    /// The state that a listing of the mailbox of `agent`, or of the whole root, must give.
    fn get_listed_state(&self, agent: Option<Agent>) -> Option<State> {
        let is_listed = |owner| agent.is_none_or(|agent| agent == owner);
        let sent = (self.has_sent_record && is_listed(self.sender)).then_some(State::Sent);
        self.state.filter(|_| is_listed(self.recipient)).or(sent)
    }
}

struct Simulation {
    fixture: Fixture,
    messages: Vec<ModelMessage>,
    /// The handle of each message as the last listing printed it, by text.
    handles: BTreeMap<String, String>,
}

impl Simulation {
    fn apply(&mut self, operation: Operation) {
        self.fixture.advance_clock(Duration::from_secs(2));
        let post = self.fixture.post.clone();
        match operation {
            Operation::Send { sender, recipient, key } => self.send(sender, recipient, key),
            Operation::Repeat(index) => {
                let mut keyed = Vec::from_iter(&self.messages);
                keyed.retain(|message| message.key.is_some() && message.has_sent_record);
                if !keyed.is_empty() {
                    let ModelMessage { text, sender, recipient, key, .. } = index.get(&keyed);
                    let sent =
                        self.fixture.try_send(&[text], &build_options(sender, recipient, *key));
                    assert!(sent.unwrap().receipts[0].is_duplicate);
                }
            }
            Operation::Claim(agent) => {
                let claimed = self.fixture.open_consumer(agent, LEASE).unwrap().take().unwrap();
                let pending = (self.messages.iter_mut()).filter(|message| {
                    message.recipient == agent && message.state == Some(State::Inbox)
                });
                let expected = pending.min_by_key(|message| message.released_at);
                assert_eq!(
                    claimed.map(|claimed| get_text(&claimed.mail)).as_ref(),
                    expected.as_ref().map(|message| &message.text)
                );
                expected.into_iter().for_each(|message| message.state = Some(State::Claimed));
            }
            Operation::Retry(index) => self.move_message(index, State::Inbox),
            Operation::Archive(index) => self.move_message(index, State::Archive),
            Operation::Fail(index) => self.move_message(index, State::Failed),
            Operation::Prune { agent, deletes } => {
                let delete_older_than = deletes.then_some(Duration::ZERO);
                let options = PruneOptions { keep: 0, delete_older_than, dry_run: false };
                assert!(post.prune(&parse_name(agent), &options).unwrap().warnings.is_empty());
                for message in self.messages.iter_mut().filter(|_| deletes) {
                    message.has_sent_record &= message.sender != agent;
                    message
                        .state
                        .take_if(|state| message.recipient == agent && *state == State::Archive);
                }
            }
            Operation::CopyRoot => {
                self.fixture = self.fixture.copy_root();
                self.messages.iter_mut().for_each(|message| message.released_at = None);
            }
        }
    }

    fn send(&mut self, sender: Agent, recipient: Agent, key: Option<u8>) {
        let text = format!("message {}", self.messages.len());
        let result = self.fixture.try_send(&[&text], &build_options(sender, recipient, key));
        let has_key = |message: &ModelMessage| {
            key.is_some()
                && (message.sender, message.key) == (sender, key)
                && message.has_sent_record
        };
        if self.messages.iter().any(has_key) {
            return assert_matches!(result, Err(Error::Conflict(_)));
        }
        assert!(!result.unwrap().receipts[0].is_duplicate);
        let state = Some(State::Inbox);
        self.messages.push(ModelMessage {
            text,
            sender,
            recipient,
            key,
            state,
            has_sent_record: true,
            released_at: None,
        });
    }

    fn move_message(&mut self, index: Index, target: State) {
        let mut received = Vec::from_iter(&mut self.messages);
        received.retain(|message| message.state.is_some());
        if received.is_empty() {
            return;
        }
        let message = index.get_mut(&mut received);
        let (post, agent) = (&self.fixture.post, parse_name(message.recipient));
        let handles = [self.handles[&message.text].as_str()];
        let results = match target {
            State::Inbox => post.retry(&agent, &handles, Default::default()),
            State::Archive => post.archive(&agent, &handles),
            _ => post.fail(&agent, &handles, "failed by the test"),
        };
        let result = results.unwrap().remove(0);
        if (message.state, target) == (Some(State::Archive), State::Failed) {
            return assert_matches!(result, Err(Error::WrongState { .. }));
        }
        result.unwrap();
        if (message.state, target) == (Some(State::Claimed), State::Inbox) {
            message.released_at = Some(post.now());
        }
        message.state = Some(target);
    }

    fn list(&self, agent: Option<Agent>) -> Vec<StoredMessage> {
        let query = Query { agent: agent.map(parse_name), ..Query::default() };
        let mut messages =
            self.fixture.post.list(&ListOptions { query, ..Default::default() }).unwrap();
        let listed = messages.by_ref().filter(|stored| !stored.message.is_automatic()).collect();
        assert!(messages.take_warnings().is_empty());
        listed
    }

    fn compare_with_model(&mut self) {
        let text_and_state = |stored: &StoredMessage| (get_text(stored), stored.location.state());
        for agent in AGENTS.map(Some).into_iter().chain([None]) {
            let expected = (self.messages.iter()).filter_map(|message| {
                Some((message.text.clone(), message.get_listed_state(agent)?))
            });
            let listed = self.list(agent);
            assert_eq!(Vec::from_iter(listed.iter().map(text_and_state)), Vec::from_iter(expected));
            self.handles =
                listed.iter().map(|stored| (get_text(stored), stored.handle())).collect();
        }
        for message in &self.messages {
            let Some(state) = message.get_listed_state(None) else { continue };
            let shown = self.fixture.post.show(None, &self.handles[&message.text]).unwrap();
            assert_eq!(text_and_state(&shown.found.unwrap()), (message.text.clone(), state));
        }
        for agent in AGENTS {
            // Failure notifications are not modelled, and must not be claimed in a later step.
            let (notifications, polled): (Vec<_>, Vec<_>) =
                (self.fixture.post.poll(&parse_name(agent)).unwrap())
                    .into_iter()
                    .partition(|stored| stored.message.is_automatic());
            notifications.iter().for_each(|notification| {
                std::fs::remove_file(notification.location.path()).unwrap()
            });
            let expected = (self.messages.iter())
                .filter(|message| message.recipient == agent && message.state == Some(State::Inbox))
                .map(|message| message.text.clone());
            assert_eq!(Vec::from_iter(polled.iter().map(get_text)), Vec::from_iter(expected));
        }
    }
}

fn get_text(stored: &StoredMessage) -> String {
    summarize(&stored.message)
}

fn build_options(sender: Agent, recipient: Agent, key: Option<u8>) -> SendOptions {
    let key = key.map(|key| key.to_string());
    SendOptions {
        from: Some(parse_name(sender)),
        to: vec![parse_name(recipient)],
        key,
        ..Default::default()
    }
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    let agent = || prop::sample::select(&AGENTS[..]);
    let send = (agent(), agent(), prop::option::weighted(0.7, 0..2_u8));
    prop_oneof![
        6 => send.prop_map(|(sender, recipient, key)| Operation::Send { sender, recipient, key }),
        2 => any::<Index>().prop_map(Operation::Repeat),
        2 => agent().prop_map(Operation::Claim),
        2 => any::<Index>().prop_map(Operation::Retry),
        3 => any::<Index>().prop_map(Operation::Archive),
        1 => any::<Index>().prop_map(Operation::Fail),
        4 => (agent(), any::<bool>()).prop_map(|(agent, deletes)| Operation::Prune { agent, deletes }),
        1 => Just(Operation::CopyRoot),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(20_270_109),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn poll_list_and_show_match_the_model(
        operations in prop::collection::vec(generate_operation(), 30..70),
    ) {
        let mut simulation =
            Simulation { fixture: Fixture::new(), messages: Vec::new(), handles: BTreeMap::new() };
        for operation in operations {
            simulation.apply(operation);
            simulation.compare_with_model();
        }
    }
}
