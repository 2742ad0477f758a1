//! Waits for the replies to messages that were just sent, and leaves all other messages alone.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::consumer::{ClaimDecision, Tenure};
use super::inbox::{Inbox, Interruption, PollOptions};
use crate::message::AgentName;
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::filter::Filter;
use crate::post::receipt::Receipt;
use crate::post::scan::{Query, run_query};
use crate::post::stored_message::StoredMessage;
use crate::post::task::{Task, TaskKey, combine_statuses};
use crate::post::task_event::{IdHash, is_progress_report};
use crate::store::State;

/// Collects the first reply to each of some messages. An ack is not a reply.
///
/// An assignment is answered by the end of its task, or by any reply but a progress report.
#[derive(Debug)]
pub struct ReplyWaiter<'a> {
    context: &'a Context,
    sender: AgentName,
    unanswered_ids: Vec<String>,
    /// The task of each assignment, by its id.
    task_ids: HashMap<String, String>,
    ended_tasks: Vec<Task>,
    is_repeat: bool,
}

impl<'a> ReplyWaiter<'a> {
    pub(crate) fn new(context: &'a Context, sender: &AgentName, receipts: &[Receipt]) -> Self {
        Self {
            context,
            sender: sender.clone(),
            unanswered_ids: receipts.iter().map(|receipt| receipt.id.clone()).collect(),
            task_ids: receipts
                .iter()
                .filter_map(|it| Some((it.id.clone(), it.task_id.clone()?)))
                .collect(),
            ended_tasks: Vec::new(),
            is_repeat: receipts.iter().any(|receipt| receipt.is_duplicate),
        }
    }

    /// The ids of the messages that have no reply yet.
    pub fn unanswered_ids(&self) -> &[String] {
        &self.unanswered_ids
    }

    /// The tasks that have ended without a reply that says so.
    pub fn ended_tasks(&self) -> &[Task] {
        &self.ended_tasks
    }

    /// The replies that were archived before a repeated send. Call it before [`wait`](Self::wait).
    pub fn take_archived_replies(&mut self) -> Result<Vec<StoredMessage>> {
        if !self.is_repeat {
            return Ok(Vec::new());
        }
        let (agent, filter) = (Some(self.sender.clone()), self.build_filter());
        let query = Query { agent, states: vec![State::Archive], filter };
        let replies = run_query(self.context, &query, |reply| reply)?.items.into_iter();
        Ok(replies
            .filter(|reply| !reply.message.is_record_only() && self.mark_answered(reply))
            .collect())
    }

    /// Passes each reply to `handle`, and archives it if that succeeds. It rescans at `interval`,
    /// and returns whether every message was answered before `deadline`.
    pub fn wait<E: From<Error>>(
        &mut self,
        deadline: Option<Instant>,
        interval: Duration,
        interruption: Option<Interruption>,
        mut handle: impl FnMut(&StoredMessage) -> Result<(), E>,
    ) -> Result<bool, E> {
        let options = PollOptions {
            filter: self.build_filter(),
            interval,
            interruption,
            ..Default::default()
        };
        let mut inbox = Inbox::open(self.context, &self.sender, options)?;
        inbox.watches_root = !self.task_ids.is_empty();
        let mut consumer = inbox.consume(&self.sender, Tenure::Process)?;
        loop {
            let ended = self.find_ended_tasks(consumer.inbox())?;
            if !ended.is_empty() {
                // The reply that ended one may still be on its way.
                consumer.inbox().schedule_routing();
                consumer.refresh()?;
            }
            while let Some(claimed) = consumer.take_if(|reply| match self.find_request(reply) {
                Some(_) => ClaimDecision::Claim,
                None => ClaimDecision::Skip,
            })? {
                if let Err(error) = handle(&claimed.mail) {
                    consumer.release(&claimed)?;
                    return Err(error);
                }
                consumer.complete(&claimed)?;
                self.mark_answered(&claimed.mail);
            }
            consumer.flush()?;
            for (id, task) in ended {
                if self.unanswered_ids.extract_if(.., |other| *other == id).count() > 0 {
                    self.ended_tasks.push(task);
                }
            }
            if self.unanswered_ids.is_empty() || !consumer.wait(deadline)? {
                return Ok(self.unanswered_ids.is_empty());
            }
        }
    }

    /// The ended task of each unanswered assignment, with the id of that.
    fn find_ended_tasks(&self, inbox: &mut Inbox) -> Result<Vec<(String, Task)>> {
        let assignments =
            self.unanswered_ids.iter().filter_map(|id| Some((id, self.task_ids.get(id)?)));
        inbox.board.load(assignments.clone().map(|(_, task_id)| TaskKey::of(task_id)))?;
        let mut ended = Vec::new();
        for (id, task_id) in assignments {
            let rows = inbox.board.read_rows(task_id)?;
            let is_own = |row: &&Task| row.assignment.is_some_and(|it| it.id == IdHash::of(id));
            // A later assignment of the task takes the place of this one.
            let row = rows
                .iter()
                .find(is_own)
                .or_else(|| rows.iter().find(|it| Some(it.status) == combine_statuses(rows)));
            ended.extend(
                row.filter(|row| row.status.has_ended()).map(|row| (id.clone(), row.clone())),
            );
        }
        Ok(ended)
    }

    fn build_filter(&self) -> Filter {
        Filter { reply_to: self.unanswered_ids.clone(), ..Filter::default() }.for_wait()
    }

    /// The id of the unanswered message that `reply` answers.
    fn find_request(&self, reply: &StoredMessage) -> Option<String> {
        let parent_id = reply.message.in_reply_to()?;
        self.unanswered_ids.iter().find(|id| id.eq_ignore_ascii_case(&parent_id)).cloned()
    }

    /// Returns whether `reply` is the first to its message.
    fn mark_answered(&mut self, reply: &StoredMessage) -> bool {
        let Some(answered_id) = self.find_request(reply) else { return false };
        if self.task_ids.contains_key(&answered_id) && is_progress_report(reply) {
            return false;
        }
        self.unanswered_ids.retain(|id| !id.eq_ignore_ascii_case(&answered_id));
        true
    }
}
