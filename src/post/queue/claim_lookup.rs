//! Finds the file that a claim token belongs to.

use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::handle::split_claim_handle;
use crate::post::scan::{SearchScope, matches_handle, resolve_handle};
use crate::post::stored_message::{
    ReadResult, StoredMessage, get_location, hash_agent_name, read_location,
};
use crate::store::cache::arrivals::{Arrival, ArrivalLog};
use crate::store::{self, Claim, ClaimKind, ClaimToken, Location, Mailbox, State};

/// What has happened to a claimed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimState {
    /// It is still claimed.
    Active,
    /// It was archived under this claim, or no longer exists.
    Archived,
    /// It is in `failed/`.
    Failed,
    /// Its sender has cancelled it.
    Cancelled,
    /// It is pending again, or another consumer has claimed it since.
    Released,
}

pub(super) fn read_claim_state(
    context: &Context,
    stored: &StoredMessage,
    claim: &Claim,
    claimed_at: Timestamp,
) -> Result<ClaimState> {
    let mailbox = stored.location.mailbox()?;
    if !matches!(store::stat(&stored.location.path()), Ok(None)) {
        return Ok(ClaimState::Active);
    }
    // Only its arrival record distinguishes it from a file with the same bytes. A process has one
    // token for all its claims, so the time is compared too.
    let is_same =
        |file: &ReadResult| file.as_ref().is_ok_and(|it| it.fingerprint == stored.fingerprint);
    let archived = list_archived_under(mailbox, claim.token, Some(claimed_at));
    if find_first_match(context, archived, is_same)?.is_some() {
        return Ok(ClaimState::Archived);
    }
    // A name is resolved with less reading than a fingerprint, but other messages can have it too.
    let resolve =
        |handle: &str| resolve_handle(context, Some(mailbox), handle, SearchScope::Received);
    let by_name = resolve(stored.location.file_name()).ok().filter(is_same);
    let file = match by_name.map_or_else(|| resolve(&stored.fingerprint_text()), Ok) {
        Err(Error::UnknownHandle(_)) => return Ok(ClaimState::Archived),
        file => file?,
    };
    let location = get_location(&file);
    Ok(match location.state {
        State::Archive if matches_claim(location, claim.token, &claim.owner) => {
            ClaimState::Archived
        }
        State::Failed => ClaimState::Failed,
        State::Cancelled => ClaimState::Cancelled,
        _ => ClaimState::Released,
    })
}

/// Whether the file is claimed under `token`, or was archived under it as far as is known.
pub(super) fn matches_claim(location: &Location, token: ClaimToken, owner: &AgentName) -> bool {
    match location.claim() {
        Some(claim) => {
            claim.token == token && claim.kind != ClaimKind::Backoff && claim.owner == *owner
        }
        None if location.state == State::Archive => location
            .mailbox()
            .ok()
            .and_then(|mailbox| ArrivalLog::load(mailbox, State::Archive).get(&location.name))
            .is_none_or(|arrival| arrival.token == Some(token)),
        None => location.state == State::Cancelled && location.worker().as_ref() == Some(owner),
    }
}

/// Identifies the release of `stored` by `worker`.
pub(super) fn hash_release(stored: &StoredMessage, worker: &AgentName) -> u64 {
    stored.fingerprint ^ hash_agent_name(worker.as_str())
}

/// `resolved`, or else the file that `handle` matches among those under its token. Another message
/// can have the same id or the same bytes.
pub(super) fn prefer_claimed_file(
    context: &Context,
    handle: &str,
    resolved: Result<ReadResult>,
    owner: &AgentName,
) -> Result<ReadResult> {
    let (plain_handle, Some(token)) = split_claim_handle(handle) else { return resolved };
    match &resolved {
        Ok(file) if !matches_claim(get_location(file), token, owner) => {}
        Err(Error::AmbiguousHandle { .. }) => {}
        _ => return resolved,
    }
    let mailboxes = context.root.mailboxes()?;
    let claimed = mailboxes.iter().flat_map(|mailbox| {
        // A mailbox that this user cannot read contains no claim of theirs.
        let entries = mailbox.list(State::Claimed).unwrap_or_default().into_iter();
        entries.map(|entry| Location::new(mailbox, State::Claimed, entry.name))
    });
    let candidates = (claimed.filter(|location| matches_claim(location, token, owner)))
        .chain(mailboxes.iter().flat_map(|mailbox| list_archived_under(mailbox, token, None)));
    find_first_match(context, candidates, |file| matches_handle(plain_handle, file))?
        .map_or(resolved, Ok)
}

fn find_first_match(
    context: &Context,
    locations: impl IntoIterator<Item = Location>,
    matches: impl Fn(&ReadResult) -> bool,
) -> Result<Option<ReadResult>> {
    for location in locations {
        if let Some(file) = read_location(context, location)?.filter(&matches) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

/// The unpacked files that are known to have been archived under `token`, from `since` on.
fn list_archived_under(
    mailbox: &Mailbox,
    token: ClaimToken,
    since: Option<Timestamp>,
) -> Vec<Location> {
    let arrivals = ArrivalLog::load(mailbox, State::Archive);
    let matches = |arrival: Arrival| arrival.token == Some(token) && Some(arrival.time) >= since;
    let entries = mailbox.list(State::Archive).unwrap_or_default().into_iter();
    let entries = entries.filter(|entry| arrivals.get(&entry.name).is_some_and(matches));
    entries.map(|entry| Location::new(mailbox, State::Archive, entry.name)).collect()
}
