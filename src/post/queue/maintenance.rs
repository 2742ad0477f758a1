//! Work that a scan of an inbox finds: failing expired or corrupt files, and finalizing outcomes.
//!
//! It runs after the live messages, and in bounded slices, so that it delays neither those nor a
//! timeout or a signal. The next scan finds what a slice leaves.

use std::time::{Duration, Instant};

use super::admission::Disposal;
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::finalize::archive_batch::ArchiveBatch;
use crate::post::finalize::{complete_message, fail_location, finalize_claim_and_sync};
use crate::post::stored_message::{UnreadableFile, read_location};
use crate::post::warning::{Warning, WarningLog};
use crate::store::dead_letter::EXPIRED_REASON;
use crate::store::{FailureCode, Location, State, transition};

pub(super) const MIN_SLICE_DURATION: Duration = Duration::from_millis(200);
/// A slice runs this many tasks however slow the disk is.
const MIN_TASK_COUNT: usize = 8;
/// How long after a lock timeout the work is tried again.
pub(super) const LOCK_RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum MaintenanceTask {
    /// A claim whose outcome is recorded in its name.
    Finalize(Location),
    FailExpired(Location),
    /// A message whose last allowed attempt was abandoned.
    FailAbandoned(Location),
    /// A file that has stayed corrupt for the debounce interval.
    FailCorrupt(Box<UnreadableFile>),
    /// A message that is not admitted.
    Discard(Location, Disposal),
}

/// Runs `tasks` until `slice_end`. If some remain, it returns how soon to scan for them again.
///
/// Unless `is_consumer`, it moves no corrupt file, and accepts a read-only root.
pub(super) fn run_maintenance_slice(
    context: &Context,
    tasks: Vec<MaintenanceTask>,
    slice_end: Instant,
    is_consumer: bool,
    warnings: &mut WarningLog,
) -> Option<Duration> {
    let is_allowed =
        |task: &MaintenanceTask| is_consumer || !matches!(task, MaintenanceTask::FailCorrupt(_));
    for (index, task) in tasks.into_iter().filter(is_allowed).enumerate() {
        if index >= MIN_TASK_COUNT && Instant::now() >= slice_end {
            return Some(Duration::ZERO);
        }
        context.root.ensure_protected();
        match run_task(&context.with_lock_timeout(MIN_SLICE_DURATION), task, warnings) {
            Ok(()) => {}
            Err(error) if error.is_lock_timeout() => return Some(LOCK_RETRY_DELAY),
            Err(Error::Store(error)) if error.is_permission_denied() && !is_consumer => break,
            Err(error) => warnings.push(error.into()),
        }
    }
    None
}

fn run_task(context: &Context, task: MaintenanceTask, warnings: &mut WarningLog) -> Result<()> {
    // A file is read again, in case a valid one has taken its name since the scan.
    let (location, code, reason) = match task {
        MaintenanceTask::Finalize(location) => return finalize_claim_and_sync(context, &location),
        MaintenanceTask::Discard(location, Disposal::Fail(code, reason)) => {
            (location, code, reason)
        }
        MaintenanceTask::Discard(location, Disposal::Archive) => {
            let Some(Ok(stored)) = read_location(context, location)? else { return Ok(()) };
            let mut batch = ArchiveBatch::default();
            complete_message(context, &stored.location, Some(&stored.message), &mut batch)?;
            return batch.close(context);
        }
        MaintenanceTask::Discard(location, Disposal::Withdraw) => {
            return Ok(transition::withdraw_file(&location).map(drop)?);
        }
        MaintenanceTask::Discard(location, Disposal::Forward(worker)) => {
            transition::move_file(&location.path(), &worker, State::Inbox, location.file_name())?;
            return Ok(transition::sync_directory(&worker, State::Inbox)?);
        }
        MaintenanceTask::FailExpired(location) => match read_location(context, location)? {
            Some(Ok(stored)) if stored.is_expired(context.now()) => {
                (stored.location, FailureCode::Expired, EXPIRED_REASON.to_owned())
            }
            _ => return Ok(()),
        },
        MaintenanceTask::FailAbandoned(location) => {
            let attempts = location.attempts();
            let reason = format!("its worker died or let the lease run out, in attempt {attempts}");
            (location, FailureCode::ProcessingError, reason)
        }
        MaintenanceTask::FailCorrupt(scanned) => match read_location(context, scanned.location)? {
            Some(Err(file)) if file.modified == scanned.modified => {
                let path = file.location.path();
                warnings.pending.retain(
                    |it| !matches!(it, Warning::Unreadable(other) if other.location.path() == path),
                );
                (file.location, FailureCode::InvalidMessage, file.problem.message)
            }
            _ => return Ok(()),
        },
    };
    dead_letter(context, &location, code, reason, None, warnings)
}

/// Moves the file at `location` to `failed/`, and reports that in `warnings`.
pub(super) fn dead_letter(
    context: &Context,
    location: &Location,
    code: FailureCode,
    reason: String,
    output: Option<&str>,
    warnings: &mut WarningLog,
) -> Result<()> {
    if let Some(path) = fail_location(context, location, code, &reason, output)? {
        let is_message = code != FailureCode::InvalidMessage;
        warnings.pending.push(Warning::DeadLettered { path, reason, is_message });
    }
    Ok(())
}
