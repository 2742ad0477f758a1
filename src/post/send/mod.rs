//! Sending: validate all drafts (`plan`), detect duplicates (`idempotency`), then `deliver`.

mod compose;
mod deliver;
mod destination;
mod idempotency;
mod options;
mod plan;
mod prepared_reply;
mod recipients;
mod task_checks;

use std::collections::BTreeMap;

pub use compose::{ComposeError, MessageBuilder};
pub(super) use deliver::{Delivery, DeliveryState, PublishedFiles, SentRecords, deliver_batch};
pub(super) use destination::{Destination, find_worker_for_reply, limit_due_time};
pub(super) use idempotency::{OnConflict, mark_duplicates};
pub use options::SendOptions;
pub(super) use plan::{SendPlan, derive_keyed_id};
pub(super) use prepared_reply::{render_reply, send_prepared_reply};
pub(super) use recipients::{find_mailbox, find_remote_recipient, parse_recipients};

use super::attachment::{retain_attachments, store_files};
use super::compact::record_arrivals;
use super::context::Context;
use super::draft::Draft;
use super::error::{Error, Result};
use super::receipt::{CancelResult, Receipt};
use crate::format::Problem;

use crate::store::{Lock, LockKind, State, transition};

/// The result of a send.
#[derive(Clone, Debug)]
pub struct SendReport {
    /// One for each message and recipient, in order.
    pub receipts: Vec<Receipt>,
    /// The validation warnings, one for each code.
    pub warnings: Vec<Problem>,
    /// What became of the message in [`SendOptions::replaces`].
    pub replaced: Option<CancelResult>,
}

/// Validates every draft, then delivers each to each of its recipients.
pub(super) fn send_drafts(
    context: &Context,
    drafts: &[Draft],
    options: &SendOptions,
    on_conflict: OnConflict,
) -> Result<SendReport> {
    let SendPlan { resolver, mut deliveries, mut warnings, is_idempotent } =
        SendPlan::new(context, drafts, options, context.now())?;
    if options.attachments.is_empty() {
        drafts.iter().try_for_each(|draft| retain_attachments(context, &draft.message))?;
    }
    if options.create {
        resolver.create_missing_mailboxes()?;
    }
    context.root.ensure_protected();
    store_files(context, &options.attachments)?;
    // It keeps two sends from forming a cycle together, and `prune` from deleting a dependency.
    let has_dependency = drafts.iter().any(|draft| !draft.message.depends_on().is_empty());
    let lock_plan =
        || context.root.root_mailbox().lock_with_timeout(LockKind::Planning, context.lock_timeout);
    let _planning_lock = has_dependency.then(lock_plan).transpose()?;
    let replaced_id = options.replaces.as_deref();
    warnings.extend(task_checks::check_assignments(context, drafts, &deliveries, replaced_id)?);

    let mut sent_records = SentRecords::default();
    let locks = if is_idempotent {
        lock_and_mark_duplicates(context, &mut deliveries, on_conflict)
    } else {
        Ok(Vec::new())
    };
    // The locks are released before `record_arrivals`, which may take them to compact.
    let result = locks.and_then(|_locks| {
        if !options.no_sync {
            transition::sync_existing(&idempotency::list_duplicate_paths(&deliveries)?)?;
        }
        Ok(deliver_batch(context, &mut deliveries, !options.no_sync, &mut sent_records)?)
    });
    record_arrivals(context, State::Sent, sent_records.0);
    let receipts = deliveries.iter().map(|delivery| delivery.to_receipt(&deliveries)).collect();
    match result {
        Ok(()) => Ok(SendReport { receipts, warnings, replaced: None }),
        Err(Error::Store(cause)) => Err(Error::PartialDelivery { receipts, cause }),
        Err(other) => Err(other),
    }
}

/// Locks each sender and marks its duplicates. The marks are valid while the locks are held.
fn lock_and_mark_duplicates(
    context: &Context,
    deliveries: &mut [Delivery],
    on_conflict: OnConflict,
) -> Result<Vec<Lock>> {
    // Locking in name order prevents a deadlock between two batches.
    let senders: BTreeMap<_, _> = deliveries
        .iter()
        .map(|delivery| (delivery.sender.name().clone(), delivery.sender.clone()))
        .collect();
    let mut locks = Vec::new();
    for sender in senders.values() {
        locks.push(sender.lock_with_timeout(LockKind::Sending, context.lock_timeout)?);
        mark_duplicates(context, sender, deliveries, on_conflict)?;
    }
    Ok(locks)
}
