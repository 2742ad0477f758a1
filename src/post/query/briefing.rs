//! What one agent needs in order to resume its work. All of it is derived from the root.

use std::time::Duration;

use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::filter::Filter;
use crate::post::presence::{AgentState, Presence};
use crate::post::question::AnsweredIds;
use crate::post::reservation::list_reservations;
use crate::post::scan::{Query, run_query};
use crate::post::stored_message::StoredMessage;
use crate::post::task::{Task, TaskBoard};
use crate::store::{Reservation, State};

/// An older question was most likely answered in some other way.
const MAX_QUESTION_AGE: Duration = Duration::from_hours(3 * 24);

/// The state of one agent's work.
#[derive(Debug)]
pub struct Briefing {
    /// The messages that it has claimed.
    pub claims: Vec<StoredMessage>,
    /// The open tasks that it owns or has assigned, its own first.
    pub tasks: Vec<Task>,
    /// The recent questions to it that have no answer, newest first.
    pub received_questions: Vec<StoredMessage>,
    /// The same for those that it has asked.
    pub sent_questions: Vec<StoredMessage>,
    /// What it has reserved.
    pub reservations: Vec<Reservation>,
    /// The other agents that are not offline.
    pub live_agents: Vec<(AgentName, AgentState)>,
}

/// The answers that `agent`, or else anyone, has sent or received from `since` on.
pub(crate) fn find_answered(
    context: &Context,
    agent: Option<&AgentName>,
    since: Option<Timestamp>,
) -> Result<AnsweredIds> {
    let query = Query {
        agent: agent.cloned(),
        filter: Filter { since, ..Filter::default() },
        ..Query::default()
    };
    let hashes = run_query(context, &query, |stored| AnsweredIds::hash_answer(&stored.message))?;
    Ok(AnsweredIds::new(hashes.items.into_iter().flatten()))
}

pub(crate) fn collect_briefing(context: &Context, agent: &AgentName) -> Result<Briefing> {
    let read_own = |states, filter| {
        let query = Query { agent: Some(agent.clone()), states, filter };
        run_query(context, &query, |stored| stored).map(|result| result.items)
    };
    let mut claims = read_own(vec![State::Claimed], Filter::default())?;
    claims
        .retain(|it| it.location.active_claim(context.now()).is_some_and(|it| it.owner == *agent));

    let since = Some(context.now().saturating_sub(MAX_QUESTION_AGE));
    let unanswered = Some(find_answered(context, Some(agent), since)?);
    let questions = read_own(Vec::new(), Filter { since, unanswered, ..Filter::default() })?;
    let (sent_questions, received_questions) =
        questions.into_iter().rev().partition(|it| agent.matches(&it.message.sender()));

    let mut reservations = list_reservations(context)?;
    reservations.retain(|reservation| reservation.holder == *agent);
    let mailboxes = context.root.mailboxes()?;
    let others = mailboxes.iter().filter(|mailbox| mailbox.name() != agent);
    let states = others.filter_map(|mailbox| {
        Some((mailbox.name().clone(), Presence { context, mailbox }.read_state()?))
    });
    let live_agents = states.filter(|(_, state)| *state != AgentState::Offline).collect();
    let tasks = list_open_tasks(context, agent)?;
    Ok(Briefing { claims, tasks, received_questions, sent_questions, reservations, live_agents })
}

fn list_open_tasks(context: &Context, agent: &AgentName) -> Result<Vec<Task>> {
    let mut board = TaskBoard::new(context);
    let mut tasks = board.read_open_tasks()?;
    tasks.retain(|row| {
        agent.matches(&row.owner) || row.assigner.as_ref().is_some_and(|name| agent.matches(name))
    });
    tasks.sort_by_key(|task| (!agent.matches(&task.owner), task.updated));
    super::tasks::update_blockers(&mut board, &mut tasks).map(|()| tasks)
}
