//! Finds the file of each handle, checks that the agent may act on it, and runs the action.

use super::result::{ActionResult, ActionStatus};
use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::finalize::finalize_claim_and_sync;
use crate::post::handle::split_claim_handle;
use crate::post::queue::claim_lookup::{matches_claim, prefer_claimed_file};
use crate::post::scan::{SearchScope, resolve_handle, resolve_handles};
use crate::post::stored_message::{ReadResult, StoredMessage, get_location};
use crate::store::{self, FileType, Location, Mailbox, State};

/// How often a message is looked up again after another process has moved it.
const MAX_LOOKUP_ATTEMPTS: usize = 32;

/// Returns `None` if the file has moved, and must be looked up again.
pub(super) type Action<'a> = dyn FnMut(&str, &ReadResult) -> Result<Option<ActionStatus>> + 'a;

/// Which messages of other mailboxes an agent may act on. Each level includes the previous one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Authority {
    /// Those that it has claimed.
    Claimant,
    /// Those that it was the worker of.
    Worker,
    /// Those that it has sent, and that have failed.
    Sender,
    /// Those that it has sent, and that another agent has claimed.
    Forced,
}

pub(crate) fn find_own(
    context: &Context,
    agent: &AgentName,
    handle: &str,
) -> Result<StoredMessage> {
    let (mailbox, (plain_handle, token)) =
        (context.root.mailbox(agent)?, split_claim_handle(handle));
    let resolve = |scope| resolve_handle(context, Some(&mailbox), plain_handle, scope);
    let file = match token.map_or_else(|| resolve(SearchScope::Own), |_| resolve(SearchScope::Root))
    {
        Err(Error::UnknownHandle(_)) if token.is_none() => resolve(SearchScope::Root),
        file => file,
    };
    let file = prefer_claimed_file(context, handle, file, mailbox.name())?;
    check_ownership(handle, &file, &mailbox, Authority::Worker, context.now())?;
    file.map_err(|unreadable| unreadable.problem.into())
}

/// Finds each handle's file, checks any claim that the handle carries, and acts on the file.
pub(super) fn apply_action(
    context: &Context,
    agent: &AgentName,
    handles: &[&str],
    authority: Authority,
    action: &mut Action,
) -> Result<Vec<Result<ActionResult>>> {
    let mailbox = context.root.mailbox(agent)?;
    context.root.ensure_protected();
    // A claim may be on any queue, and its message may have moved on since.
    let get_scope = |handle| match has_token(handle) || authority > Authority::Claimant {
        true => SearchScope::Root,
        false => SearchScope::Received,
    };
    let mut apply = |handle: &str, file: Result<ReadResult>| {
        let file = prefer_claimed_file(context, handle, file, mailbox.name())?;
        if get_location(&file).is_finalizing() {
            // The recorded outcome takes precedence, and the action applies to its result.
            return finalize_claim_and_sync(context, get_location(&file)).map(|()| None);
        }
        check_ownership(handle, &file, &mailbox, authority, context.now())?;
        Ok(action(handle, &file)?.map(|status| ActionResult::new(handle, status)))
    };
    let mut results: Vec<Option<Result<ActionResult>>> = handles.iter().map(|_| None).collect();
    for _ in 0..MAX_LOOKUP_ATTEMPTS {
        for scope in [SearchScope::Received, SearchScope::Root] {
            let is_unresolved =
                |index: &usize| results[*index].is_none() && get_scope(handles[*index]) == scope;
            let indices: Vec<usize> = (0..handles.len()).filter(is_unresolved).collect();
            let plain_handles: Vec<&str> =
                indices.iter().map(|index| split_claim_handle(handles[*index]).0).collect();
            let files = resolve_handles(context, Some(&mailbox), &plain_handles, scope)?;
            for (index, file) in indices.into_iter().zip(files) {
                results[index] = apply(handles[index], file).transpose();
            }
        }
    }
    let conclude = |(result, handle): (Option<_>, &&str)| {
        result.unwrap_or_else(|| {
            Err(wrong_state_error(handle, "keeps being moved by other processes"))
        })
    };
    Ok(results.into_iter().zip(handles).map(conclude).collect())
}

pub(super) fn has_token(handle: &str) -> bool {
    split_claim_handle(handle).1.is_some()
}

/// Rejects a file that the agent may not move with this handle.
fn check_ownership(
    handle: &str,
    file: &ReadResult,
    mailbox: &Mailbox,
    authority: Authority,
    now: Timestamp,
) -> Result<()> {
    let (location, agent) = (get_location(file), mailbox.name());
    if let Some(token) = split_claim_handle(handle).1 {
        if !matches_claim(location, token, agent) {
            return Err(Error::ClaimLost(handle.to_owned()));
        }
    } else if !has_authority(file, agent, authority) {
        return Err(Error::UnknownHandle(handle.to_owned()));
    }
    let other_claim = location.active_claim(now).filter(|claim| claim.owner != *agent);
    if let Some(claim) = other_claim.filter(|_| authority != Authority::Forced) {
        return Err(Error::ClaimedByOther { handle: handle.to_owned(), worker: claim.owner });
    }
    let is_directory = || matches!(store::stat(&location.path()), Ok(Some(stat)) if stat.kind == FileType::Directory);
    match file {
        Err(unreadable) if unreadable.modified.is_none() && is_directory() => {
            Err(wrong_state_error(handle, "is a directory, not a message"))
        }
        _ => Ok(()),
    }
}

pub(super) fn has_authority(file: &ReadResult, agent: &AgentName, authority: Authority) -> bool {
    let location = get_location(file);
    let is_sender = file.as_ref().is_ok_and(|stored| agent.matches(&stored.message.sender()));
    location.agent() == agent
        || location.claim().map(|claim| claim.owner).or_else(|| location.worker()).as_ref()
            == Some(agent)
        || is_sender
            && authority >= Authority::Sender
            && matches!(location.state, State::Claimed | State::Failed)
}

/// Fails for a message that is not the agent's to finish or retry.
pub(super) fn check_received(handle: &str, location: &Location) -> Result<()> {
    match location.state {
        State::Cancelled => Err(Error::Cancelled(handle.to_owned())),
        State::Outbox | State::Sent => Err(Error::UnknownHandle(handle.to_owned())),
        _ => Ok(()),
    }
}

pub(super) fn wrong_state_error(handle: &str, reason: &str) -> Error {
    Error::WrongState { handle: handle.to_owned(), reason: reason.to_owned() }
}
