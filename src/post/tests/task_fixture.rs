//! Task operations on a [`Fixture`]: ann assigns, bob is the queue, and cy is the worker.

use std::time::Duration;

use super::fixture::{AGENTS, Fixture, HOUR, LEASE, options_to, parse_name};
use crate::message::{Content, Status, TaskAssignment};
use crate::post::{
    ActionStatus, CancelStatus, ClaimedMessage, Consumer, PollOptions, PruneOptions, Result,
    RetryOptions, SendOptions, SendReport, Tenure,
};
use crate::store::State;

impl Fixture {
    pub fn with_queue() -> Self {
        let fixture = Self::new();
        fixture.mark_queue();
        fixture
    }

    pub fn mark_queue(&self) {
        self.mailbox("bob").mark_as_queue().unwrap();
    }

    pub fn try_assign(
        &self,
        task_id: &str,
        dependencies: &[&str],
        options: &SendOptions,
    ) -> Result<SendReport> {
        let content = Content::TaskAssignment(TaskAssignment {
            task_id: task_id.to_owned(),
            description: "Build".to_owned(),
            depends_on: (!dependencies.is_empty())
                .then(|| dependencies.iter().map(ToString::to_string).collect()),
            ..TaskAssignment::default()
        });
        self.post.send(&[content.into()], options)
    }

    /// Sends an assignment from ann to bob, and returns its message id.
    pub fn assign(&self, task_id: &str, dependencies: &[&str]) -> String {
        self.try_assign(task_id, dependencies, &options_to("bob")).unwrap().receipts.remove(0).id
    }

    /// The options of a send from ann to bob that is due after `delay`.
    pub fn build_delayed_options(&self, delay: Duration) -> SendOptions {
        SendOptions { not_before: Some(self.post.now().saturating_add(delay)), ..options_to("bob") }
    }

    pub fn open_worker(&self, tenure: Tenure) -> Result<Consumer<'_>> {
        let inbox = self.post.inbox(&parse_name("bob"), PollOptions::default())?;
        inbox.consume(&parse_name("cy"), tenure)
    }

    /// Leases the next of bob's messages to cy.
    pub fn claim_task(&self) -> Option<ClaimedMessage> {
        self.open_worker(LEASE).unwrap().take().unwrap()
    }

    /// Assigns `task_id`, which must be the only ready task, and returns the handle of cy's claim.
    pub fn assign_and_claim(&self, task_id: &str) -> String {
        self.assign(task_id, &[]);
        let claimed = self.claim_task().unwrap();
        assert_eq!(claimed.mail.message.task_id().unwrap(), task_id);
        claimed.handle()
    }

    pub fn finish_task(&self, handle: &str) -> Result<ActionStatus> {
        Ok(self.post.done(&parse_name("cy"), handle, Some("Merged"), &[])?.status)
    }

    pub fn fail_task(&self, handle: &str) {
        self.post.fail(&parse_name("cy"), &[handle], "no such branch").unwrap().remove(0).unwrap();
    }

    pub fn cancel_task(&self, target: &str) -> Result<CancelStatus> {
        let mut results = self.post.cancel(&parse_name("ann"), target, Some("obsolete"))?;
        assert_eq!(results.len(), 1, "{results:?}");
        Ok(results.remove(0)?.status)
    }

    /// Writes a `cancelled` status for T-1 from ann into bob's inbox, as another program would.
    pub fn write_cancellation(&self) {
        let message = serde_json::json!({
            "type": "task_status", "id": "00000001-51aa-4c07-8d3e-6b0f92e7a410", "version": "1.0.0",
            "timestamp": self.post.now().format_micros(), "sender": "ann", "recipient": "bob",
            "content": { "task_id": "T-1", "status": "cancelled" },
        });
        self.write("bob/inbox/cancel.json", &message.to_string());
    }

    pub fn retry_task(
        &self,
        agent: &str,
        handle: &str,
        options: RetryOptions,
    ) -> Result<ActionStatus> {
        Ok(self.post.retry(&parse_name(agent), &[handle], options)?.remove(0)?.status)
    }

    /// The status of a task that has one recipient.
    pub fn read_status(&self, task_id: &str) -> Status {
        let rows = self.post.read_task(task_id).unwrap();
        assert_eq!(rows.len(), 1, "{rows:?}");
        rows[0].status
    }

    /// The sorted task ids of the messages that bob offers.
    pub fn poll_task_ids(&self) -> Vec<String> {
        let messages = self.post.poll(&parse_name("bob")).unwrap();
        let mut task_ids: Vec<String> =
            messages.iter().map(|stored| stored.message.task_id().unwrap().into()).collect();
        task_ids.sort();
        task_ids
    }

    /// The sorted `status` of each `task_status` in a directory and its packs.
    pub fn read_reported_statuses(&self, agent: &str, state: State) -> Vec<String> {
        let messages = self.read_messages(agent, state);
        let mut statuses: Vec<String> = (messages.iter())
            .filter_map(|message| message.content().get_str("status").map(String::from))
            .collect();
        statuses.sort();
        statuses
    }

    /// Archives the pending messages of ann and cy, so that they can be packed and deleted.
    pub fn archive_replies(&self) {
        for agent in ["ann", "cy"] {
            let mut consumer = self.open_consumer(agent, Tenure::Process).unwrap();
            while let Some(claimed) = consumer.take().unwrap() {
                assert!(consumer.complete(&claimed).unwrap());
            }
        }
    }

    pub fn pack_history(&self) {
        self.prune_all_mailboxes(None);
    }

    /// Advances the clock by an hour, and deletes all that `prune` may delete.
    pub fn delete_history(&self) {
        self.advance_clock(HOUR);
        self.prune_all_mailboxes(Some(Duration::ZERO));
    }

    fn prune_all_mailboxes(&self, delete_older_than: Option<Duration>) {
        let options = PruneOptions { keep: 0, delete_older_than, dry_run: false };
        for agent in AGENTS {
            assert!(self.post.prune(&parse_name(agent), &options).unwrap().warnings.is_empty());
        }
    }
}
