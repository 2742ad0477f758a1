//! Releases the deferred messages of a mailbox that have become ready.
//!
//! File names and the task index rule out most of them, so only likely candidates are read.

mod summary;

use foldhash::HashSet;

use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::queue::admission::{Admission, decide_admission};
use crate::post::queue::blocked::notify_blocked_senders;
use crate::post::queue::cancel::{apply_requests, read_requests};
use crate::post::queue::maintenance::MaintenanceTask;
use crate::post::stored_message::read_location;
use crate::post::task::{IndexedFile, TaskBoard, TaskKey};
use crate::post::warning::{Warning, WarningLog};
use crate::store::{self, Location, Mailbox, State, file_name, transition};
use summary::Summary;

/// What remains deferred.
#[derive(Debug, Default)]
pub(super) struct DeferredScan {
    /// The earliest time at which a message is due or expires.
    pub next_due: Option<Timestamp>,
    /// Whether a message waits for other tasks, which can end in any mailbox.
    pub has_dependents: bool,
    pub maintenance_tasks: Vec<MaintenanceTask>,
}

impl DeferredScan {
    /// Accounts for a message that is deferred until `due`, or else by its dependencies.
    pub fn add(&mut self, due: Option<Timestamp>) {
        self.has_dependents |= due.is_none();
        self.next_due = self.next_due.into_iter().chain(due).min();
    }
}

pub(super) fn release_deferred(
    context: &Context,
    mailbox: &Mailbox,
    board: &mut TaskBoard,
    warnings: &mut WarningLog,
) -> Result<DeferredScan> {
    let (mut scan, mut candidates, now) = (DeferredScan::default(), Vec::new(), context.now());
    let Some(ctime) = store::stat(&mailbox.directory(State::Deferred))?.map(|it| it.changed) else {
        return Ok(scan);
    };
    if let Some(summary) = Summary::load(mailbox, ctime)
        && summary.is_current(board, now)?
    {
        (scan.next_due, scan.has_dependents) = (summary.next_due, !summary.dependencies.is_empty());
        return Ok(scan);
    }

    let entries = mailbox.list(State::Deferred)?;
    let (file_count, mut dependent_count) = (entries.len(), 0);
    for entry in entries {
        match file_name::parse_due_time(&entry.name) {
            Some(due) if due <= now => {
                candidates.push(Location::new(mailbox, State::Deferred, entry.name))
            }
            Some(due) => scan.add(Some(due)),
            None => dependent_count += 1,
        }
    }
    let (mut summary, mut is_complete) = (Summary::default(), candidates.is_empty());
    if dependent_count > 0 {
        let listing = board.list_root()?;
        let dependents: Vec<_> =
            listing.files().filter(|file| is_dependent(file, mailbox)).collect();
        match apply_requests(context, board, &read_requests(context, dependents.iter().copied())) {
            Err(Error::Store(error)) if error.is_permission_denied() => is_complete = false,
            result => is_complete &= !result?,
        }
        summary.dependencies = dependents.iter().flat_map(|file| file.dependencies()).collect();
        let reports = listing.find_endings(&summary.dependencies);
        summary.digest = reports.digest;
        is_complete &= dependents.len() == dependent_count;
        if let Err(error) =
            notify_blocked_senders(context, mailbox, board, &dependents, reports.aborted)
        {
            is_complete = false;
            warnings.push(Warning::NotificationDeferred(error));
        }
        let unblocked = find_unblocked(dependents, &reports.completed, now, &mut scan);
        board.load(unblocked.iter().flat_map(|file| file.dependencies()))?;
        candidates.extend(unblocked.into_iter().map(|file| file.location.clone()));
    }
    for location in candidates {
        match release_if_ready(context, board, location, &mut scan) {
            // A reader of a read-only root leaves it to the mailbox's owner.
            Err(Error::Store(error)) if error.is_permission_denied() => is_complete = false,
            result => result?,
        }
    }
    if is_complete && scan.maintenance_tasks.is_empty() {
        Summary { next_due: scan.next_due, ..summary }.save(mailbox, ctime, now, file_count);
    }
    Ok(scan)
}

fn is_dependent(IndexedFile { location, .. }: &IndexedFile, mailbox: &Mailbox) -> bool {
    location.state == State::Deferred
        && location.agent() == mailbox.name()
        && location.due_time().is_none()
}

/// The files that have expired, or whose dependencies are all among `completed`.
fn find_unblocked<'a>(
    mut dependents: Vec<&'a IndexedFile>,
    completed: &HashSet<TaskKey>,
    now: Timestamp,
    scan: &mut DeferredScan,
) -> Vec<&'a IndexedFile> {
    dependents.retain(|file| {
        let expiry = file.expiry();
        scan.next_due = scan.next_due.into_iter().chain(expiry.filter(|it| *it > now)).min();
        let is_unblocked = expiry.is_some_and(|it| it <= now)
            || file.dependencies().all(|it| completed.contains(&it));
        scan.has_dependents |= !is_unblocked;
        is_unblocked
    });
    dependents
}

fn release_if_ready(
    context: &Context,
    board: &mut TaskBoard,
    location: Location,
    scan: &mut DeferredScan,
) -> Result<()> {
    let stored = match read_location(context, location)? {
        Some(Ok(stored)) => stored,
        // The scan of the inbox reports it.
        Some(Err(unreadable)) => {
            return Ok(transition::release_file(&unreadable.location).map(drop)?);
        }
        None => return Ok(()),
    };
    if stored.is_expired(context.now()) {
        scan.maintenance_tasks.push(MaintenanceTask::FailExpired(stored.location));
        return Ok(());
    }
    match decide_admission(context, board, &stored, false)? {
        Admission::Offer => _ = transition::release_file(&stored.location)?,
        Admission::Defer(due) => {
            scan.add(due);
            if due.is_some() || stored.location.due_time().is_some() {
                transition::defer_file(&stored.location, due)?;
            }
        }
        Admission::Discard(disposal) => {
            scan.maintenance_tasks.push(MaintenanceTask::Discard(stored.location, disposal));
        }
    }
    Ok(())
}
