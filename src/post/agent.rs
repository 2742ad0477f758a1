//! Describes and removes agents.

use super::context::Context;
use super::error::{Error, Result};
use super::reservation::release_paths;
use super::scan::{Query, run_query};
use crate::format::Problem;
use crate::message::AgentName;
use crate::store::{AgentProfile, State};

const MAX_PROFILE_FIELD_BYTES: usize = 1000;

/// Sets the fields that `changes` has, and clears those that are empty.
pub(crate) fn update_profile(
    context: &Context,
    agent: &AgentName,
    changes: AgentProfile,
) -> Result<AgentProfile> {
    let mailbox = context.root.open_active_mailbox(agent)?;
    let update = |name: &str, new: Option<String>, old: Option<String>| match new {
        Some(text) if text.len() > MAX_PROFILE_FIELD_BYTES => {
            Err(Problem::too_large(name, MAX_PROFILE_FIELD_BYTES))
        }
        new => Ok(new.or(old).filter(|text| !text.trim().is_empty())),
    };
    let AgentProfile { role, note } = mailbox.read_profile();
    let profile = AgentProfile {
        role: update("the role", changes.role, role)?,
        note: update("the note", changes.note, note)?,
    };
    context.root.ensure_protected();
    mailbox.write_profile(&profile)?;
    Ok(profile)
}

/// Retires a mailbox, and ends its reservations. Its history stays where it is.
pub(crate) fn remove_agent(context: &Context, agent: &AgentName) -> Result<()> {
    let mailbox = context.root.mailbox(agent)?;
    let query =
        Query { agent: Some(agent.clone()), states: State::OPEN.into(), ..Query::default() };
    let check_unused = || {
        let result = run_query(context, &query, drop)?;
        match result.items.len() + result.warnings.len() {
            0 => Ok(()),
            count => Err(Error::HasPendingMessages { agent: agent.clone(), count }),
        }
    };
    check_unused()?;
    mailbox.set_retired(true)?;
    // A message may have arrived since the first check.
    if let Err(error) = check_unused() {
        mailbox.set_retired(false)?;
        return Err(error);
    }
    release_paths(context, agent, None).map(drop)
}
