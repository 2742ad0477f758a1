//! Seeded random sequences of task operations, compared with an in-memory model after each step.

use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::fixture::{Fixture, HOUR, options_to};
use crate::message::Status;
use crate::post::{BlockerState, CancelStatus, Error, RetryOptions, SendOptions};
use crate::store::Root;

/// Shorter than the hour by which the clock advances, as a lease is.
const DELAY: Duration = Duration::from_mins(30);

#[derive(Clone, Debug)]
enum Operation {
    Assign { dependencies: Vec<Index>, is_delayed: bool },
    Replace(Index),
    Claim,
    Done(Index),
    Fail(Index),
    Cancel(Index),
    Retry { index: Index, is_delayed: bool, force: bool },
    AdvanceClock,
    PackHistory,
    DeleteHistory,
    CopyRoot,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Delayed,
    /// Offered once its dependencies are completed.
    Unclaimed,
    Claimed,
    LeaseExpired,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Debug)]
struct ModelTask {
    message_id: String,
    dependencies: Vec<String>,
    phase: Phase,
    /// The handle of the worker's claim, until the worker releases or fails it.
    claim_handle: Option<String>,
    has_late_result: bool,
}

impl ModelTask {
    fn get_status(&self) -> Status {
        match self.phase {
            Phase::Delayed | Phase::Unclaimed | Phase::LeaseExpired => Status::Pending,
            Phase::Claimed => Status::InProgress,
            Phase::Completed => Status::Completed,
            Phase::Failed => Status::Failed,
            Phase::Cancelled => Status::Cancelled,
        }
    }

    fn is_claimed(&self) -> bool {
        matches!(self.phase, Phase::Claimed | Phase::LeaseExpired)
    }
}

struct Simulation {
    fixture: Fixture,
    tasks: BTreeMap<String, ModelTask>,
    assigned_count: usize,
}

impl Simulation {
    fn new() -> Self {
        let mut fixture = Fixture::with_queue();
        // Attempts are not modelled.
        fixture.write("config.toml", "max_attempts = 1000");
        fixture.post.context.root = Root::open(fixture.root()).unwrap();
        Self { fixture, tasks: BTreeMap::new(), assigned_count: 0 }
    }

    fn apply(&mut self, operation: Operation) -> Option<()> {
        let fixture = self.fixture.clone();
        match operation {
            Operation::Assign { dependencies, is_delayed } => {
                let dependencies: BTreeSet<String> = dependencies
                    .into_iter()
                    .filter_map(|it| self.select_id(it, |_| true))
                    .collect();
                self.assigned_count += 1;
                let task_id = format!("T-{:03}", self.assigned_count);
                let options = match is_delayed {
                    true => fixture.build_delayed_options(DELAY),
                    false => options_to("bob"),
                };
                self.assign(task_id, dependencies.into_iter().collect(), &options);
            }
            Operation::Replace(index) => {
                let task_id = self.select_id(index, |_| true)?;
                let old = self.tasks.remove(&task_id)?;
                let options = SendOptions { replaces: Some(old.message_id), ..options_to("bob") };
                self.assign(task_id, old.dependencies, &options);
            }
            Operation::Claim => {
                let (expected, claimed) = (self.list_offered_ids(), fixture.claim_task());
                assert_eq!(claimed.is_none(), expected.is_empty());
                let task_id = claimed.as_ref()?.mail.message.task_id()?.into_owned();
                assert!(expected.contains(&task_id), "{task_id} is not in {expected:?}");
                let task = self.tasks.get_mut(&task_id)?;
                assert_eq!(claimed.as_ref()?.mail.message.id(), task.message_id);
                (task.phase, task.claim_handle) = (Phase::Claimed, Some(claimed?.handle()));
            }
            Operation::Done(index) => {
                let task = self.select_task(index, |task| task.claim_handle.is_some())?;
                let result = fixture.finish_task(task.claim_handle.as_ref()?);
                if task.phase == Phase::Cancelled {
                    assert_matches!(result, Err(Error::Cancelled(_)));
                    task.has_late_result = true;
                } else {
                    result.unwrap();
                    task.phase = Phase::Completed;
                }
            }
            Operation::Fail(index) => {
                let task = self.select_task(index, ModelTask::is_claimed)?;
                fixture.fail_task(&task.claim_handle.take()?);
                task.phase = Phase::Failed;
            }
            Operation::Cancel(index) => {
                let task_id = self.select_id(index, |_| true)?;
                let task = self.tasks.get_mut(&task_id)?;
                let (expected, phase) = match task.phase {
                    Phase::Completed => (CancelStatus::AlreadyProcessed, Phase::Completed),
                    Phase::Cancelled => (CancelStatus::AlreadyCancelled, Phase::Cancelled),
                    _ if task.is_claimed() => (CancelStatus::Revoked, Phase::Cancelled),
                    _ => (CancelStatus::Withdrawn, Phase::Cancelled),
                };
                assert_eq!(fixture.cancel_task(&task_id).unwrap(), expected);
                task.phase = phase;
            }
            Operation::Retry { index, is_delayed, force } => {
                let task =
                    self.select_task(index, |it| it.is_claimed() || it.phase == Phase::Failed)?;
                let (agent, handle) = match task.claim_handle.take() {
                    Some(handle) if !force => ("cy", handle),
                    _ => ("ann", task.message_id.clone()),
                };
                let options = RetryOptions { delay: is_delayed.then_some(DELAY), force };
                fixture.retry_task(agent, &handle, options).unwrap();
                task.phase = if is_delayed { Phase::Delayed } else { Phase::Unclaimed };
            }
            Operation::AdvanceClock => {
                fixture.advance_clock(HOUR);
                self.expire_deadlines();
            }
            Operation::PackHistory => {
                fixture.archive_replies();
                fixture.pack_history();
            }
            Operation::DeleteHistory => {
                fixture.archive_replies();
                fixture.delete_history();
                self.expire_deadlines();
                let mut retained_ids = BTreeSet::new();
                for (task_id, task) in &self.tasks {
                    if !matches!(task.phase, Phase::Completed | Phase::Cancelled) {
                        retained_ids.extend(task.dependencies.iter().chain([task_id]).cloned());
                    }
                }
                self.tasks.retain(|task_id, _| retained_ids.contains(task_id));
            }
            Operation::CopyRoot => self.fixture = fixture.copy_root(),
        }
        Some(())
    }

    fn assign(&mut self, task_id: String, dependencies: Vec<String>, options: &SendOptions) {
        let ids = Vec::from_iter(dependencies.iter().map(String::as_str));
        let mut report = self.fixture.try_assign(&task_id, &ids, options).unwrap();
        let task = ModelTask {
            message_id: report.receipts.remove(0).id,
            dependencies,
            phase: options.not_before.map_or(Phase::Unclaimed, |_| Phase::Delayed),
            claim_handle: None,
            has_late_result: false,
        };
        self.tasks.insert(task_id, task);
    }

    fn expire_deadlines(&mut self) {
        for task in self.tasks.values_mut() {
            task.phase = match task.phase {
                Phase::Delayed => Phase::Unclaimed,
                Phase::Claimed => Phase::LeaseExpired,
                phase => phase,
            };
        }
    }

    fn select_id(&self, index: Index, is_eligible: fn(&ModelTask) -> bool) -> Option<String> {
        let eligible = Vec::from_iter(self.tasks.iter().filter(|(_, task)| is_eligible(task)));
        (!eligible.is_empty()).then(|| index.get(&eligible).0.clone())
    }

    fn select_task(
        &mut self,
        index: Index,
        is_eligible: fn(&ModelTask) -> bool,
    ) -> Option<&mut ModelTask> {
        let task_id = self.select_id(index, is_eligible)?;
        self.tasks.get_mut(&task_id)
    }

    fn list_blockers(&self, task: &ModelTask) -> Vec<(String, BlockerState)> {
        let get_blocker = |task_id: &String| {
            let state = match self.tasks.get(task_id).map(|dependency| dependency.phase) {
                Some(Phase::Completed) => return None,
                Some(Phase::Failed) => BlockerState::Failed,
                Some(Phase::Cancelled) => BlockerState::Cancelled,
                Some(_) => BlockerState::Open,
                None => BlockerState::Unknown,
            };
            Some((task_id.clone(), state))
        };
        match task.phase {
            Phase::Delayed | Phase::Unclaimed => {
                task.dependencies.iter().filter_map(get_blocker).collect()
            }
            _ => Vec::new(),
        }
    }

    fn list_offered_ids(&self) -> Vec<String> {
        let is_offered = |task: &ModelTask| {
            matches!(task.phase, Phase::Unclaimed | Phase::LeaseExpired)
                && self.list_blockers(task).is_empty()
        };
        self.tasks.iter().filter(|(_, task)| is_offered(task)).map(|(id, _)| id.clone()).collect()
    }

    fn compare_with_model(&self) {
        assert_eq!(self.fixture.poll_task_ids(), self.list_offered_ids());
        let post = &self.fixture.post;
        let (mut board, warnings) = post.watch_tasks(None).read_tasks().unwrap();
        assert!(warnings.is_empty(), "{warnings:?}");
        board.sort_by(|a, b| a.task_id.cmp(&b.task_id));
        assert_eq!(
            Vec::from_iter(board.iter().map(|row| &row.task_id)),
            Vec::from_iter(self.tasks.keys())
        );
        for (row, task) in board.into_iter().zip(self.tasks.values()) {
            let blockers = row.waits_for.iter().map(|it| (it.task_id.clone(), it.state)).collect();
            assert_eq!(
                (row.status, blockers, row.not_before.is_some(), row.late_result.is_some()),
                (
                    task.get_status(),
                    self.list_blockers(task),
                    task.phase == Phase::Delayed,
                    task.has_late_result
                ),
                "{row:?}"
            );
            // This lookup uses the task index, and the board does not.
            assert_eq!(post.read_task(&row.task_id).unwrap(), [row]);
        }
    }
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    let (index, flag) = (any::<Index>, || prop::bool::weighted(0.3));
    prop_oneof![
        4 => (prop::collection::vec(index(), 0..3), flag())
            .prop_map(|(dependencies, is_delayed)| Operation::Assign { dependencies, is_delayed }),
        2 => index().prop_map(Operation::Replace),
        8 => Just(Operation::Claim),
        5 => index().prop_map(Operation::Done),
        2 => index().prop_map(Operation::Fail),
        2 => index().prop_map(Operation::Cancel),
        3 => (index(), flag(), flag())
            .prop_map(|(index, is_delayed, force)| Operation::Retry { index, is_delayed, force }),
        1 => Just(Operation::AdvanceClock),
        1 => Just(Operation::PackHistory),
        1 => Just(Operation::DeleteHistory),
        1 => Just(Operation::CopyRoot),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(20_270_109),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn offers_and_board_match_the_model(
        operations in prop::collection::vec(generate_operation(), 30..70),
    ) {
        let mut simulation = Simulation::new();
        for operation in operations {
            // `None` if no task is eligible for the operation.
            let _ = simulation.apply(operation);
            simulation.compare_with_model();
        }
    }
}
