//! Sorts the files of `claimed/` by whether their claims have ended.

use std::time::Duration;

use foldhash::HashMap;
use uuid::Uuid;

use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::scan::load_messages;
use crate::post::stored_message::StoredMessage;
use crate::store::move_log::CTIME_GRANULARITY;
use crate::store::watch::HAS_CLOSE_EVENTS;
use crate::store::{self, ClaimKind, ClaimToken, Entry, Location, Mailbox, State, file_name};

/// The locks are probed again this long after an event, since a lock's closing is reported just
/// before its release. Without close events, they are probed this often.
const LIVENESS_CHECK_DELAY: Duration = Duration::from_millis(250);
/// An idle rescan probes this many locks, in rotation, so that the total for a team stays linear.
const IDLE_PROBE_COUNT: usize = 8;
/// Allows for a deadline that was written after `now` was read, or by another machine.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct ClaimScan {
    /// Files whose claim has ended, or that have none. They are pending.
    pub unclaimed: Vec<Entry>,
    /// Files that wait for another attempt.
    pub backoffs: Vec<Location>,
    /// The id of each of those, and of each file that a worker owns.
    pub active_ids: Vec<Option<Uuid>>,
    /// Files whose name records an outcome that nobody has finalized.
    pub unfinalized: Vec<Location>,
    /// The tokens of the running processes that own files, in an order of this process's own.
    pub holders: Vec<ClaimToken>,
    /// The earliest end of a lease or a backoff.
    next_deadline: Option<Timestamp>,
    /// Whether it followed a wait that no event ended.
    is_idle: bool,
    /// The directory's ctime, if the scan holds while that and the holders are unchanged.
    ctime: Option<Timestamp>,
}

impl ClaimScan {
    /// When a claim can end without a file event.
    pub fn get_next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let needs_probe = !(self.holders.is_empty() || self.is_idle && HAS_CLOSE_EVENTS);
        let probe_time = needs_probe.then(|| now.saturating_add(LIVENESS_CHECK_DELAY));
        self.next_deadline.into_iter().chain(probe_time).min()
    }

    fn probe_next_holders(&mut self, mailbox: &Mailbox) -> bool {
        let count = IDLE_PROBE_COUNT.min(self.holders.len());
        self.holders.rotate_left(count);
        self.holders[..count].iter().all(|token| mailbox.is_holder_running(*token))
    }
}

/// `previous` is the last scan, if there has been no event since.
pub(super) fn scan_claims(
    context: &Context,
    mailbox: &Mailbox,
    previous: Option<ClaimScan>,
    now: Timestamp,
) -> Result<ClaimScan, store::Error> {
    let mut scan = ClaimScan { is_idle: previous.is_some(), ..ClaimScan::default() };
    if let Some(mut previous) = previous.filter(|previous| !previous.active_ids.is_empty()) {
        let ctime = store::stat(&mailbox.directory(State::Claimed))?.map(|stat| stat.changed);
        scan.ctime = ctime.filter(|ctime| now.duration_since(*ctime) > CTIME_GRANULARITY);
        if scan.ctime.is_some_and(|ctime| previous.ctime == Some(ctime))
            && previous.next_deadline.is_none_or(|deadline| deadline > now)
            && previous.probe_next_holders(mailbox)
        {
            return Ok(previous);
        }
    }
    let mut liveness = HashMap::default();
    for entry in mailbox.list(State::Claimed)? {
        let location = Location::new(mailbox, State::Claimed, entry.name.as_str());
        let Some(claim) = location.claim() else {
            scan.unclaimed.push(entry);
            continue;
        };
        let remaining = claim.deadline.duration_since(now);
        let is_active = match claim.kind {
            ClaimKind::Completing | ClaimKind::Failing => {
                scan.unfinalized.push(location);
                continue;
            }
            ClaimKind::Process => *liveness
                .entry(claim.token)
                .or_insert_with(|| mailbox.is_holder_running(claim.token)),
            // The clock has been set back since the deadline was written.
            ClaimKind::Backoff if remaining > claim.compute_backoff() + CLOCK_TOLERANCE => false,
            ClaimKind::Lease | ClaimKind::Backoff => !remaining.is_zero(),
        };
        if !is_active {
            scan.unclaimed.push(entry);
            continue;
        }
        let deadline = (claim.kind != ClaimKind::Process).then_some(claim.deadline);
        scan.next_deadline = scan.next_deadline.into_iter().chain(deadline).min();
        scan.active_ids.push(read_id(context, &location));
        scan.backoffs.extend((claim.kind == ClaimKind::Backoff).then_some(location));
    }
    scan.holders = liveness
        .into_iter()
        .filter_map(|(token, is_running)| is_running.then_some(token))
        .collect();
    let is_stable =
        scan.unclaimed.is_empty() && scan.unfinalized.is_empty() && scan.backoffs.is_empty();
    Ok(ClaimScan { ctime: scan.ctime.filter(|_| is_stable), ..scan })
}

/// The id of a claimed message, from its file name if that has one.
fn read_id(context: &Context, location: &Location) -> Option<Uuid> {
    file_name::parse_uuid(location.file_name())
        .or_else(|| load_messages(context, [location]).first().and_then(StoredMessage::uuid))
}
