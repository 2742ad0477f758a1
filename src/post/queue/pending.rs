//! Finds and orders the pending messages of a mailbox: `inbox/`, and claims that have ended.

use std::cmp::Ordering;
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use uuid::Uuid;

use super::cancel::CancelRequest;
use super::claim_scan::{ClaimScan, scan_claims};
use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::filter::Filter;
use crate::post::parallel::PARALLEL_THRESHOLD;
use crate::post::scan::{
    Comparator, DirectoryScanner, FileStatus, LazyMessage, MemoryBudget, ScannedFile,
};
use crate::store::cache::order::{OrderCache, OrderRecord, SortKey};
use crate::store::{self, Entry, Mailbox, State};

/// The order in which messages are delivered. In both, text files come after JSON files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Order {
    /// The highest priority first, and the oldest first within it.
    #[default]
    Priority,
    /// The oldest first.
    Time,
}

/// The files that a scan leaves out: each key, with the second at which its message expires.
pub(crate) type SkippedFiles = HashMap<u64, u32>;

#[derive(Debug)]
pub(super) struct PendingEntry {
    pub key: u64,
    pub sort_key: SortKey,
    is_text: bool,
    /// Whether it can be counted without being read.
    pub is_unconditional: bool,
}

#[derive(Default)]
pub(super) struct PendingScan {
    /// In no order. An unloaded message has not been checked against the filter.
    pub messages: Vec<(PendingEntry, LazyMessage)>,
    /// Those of the given skipped files that still exist, and the files that do not match.
    pub skipped: SkippedFiles,
    /// The files that are expired, incomplete or unreadable.
    pub unavailable: Vec<FileStatus>,
    pub skipped_ids: Vec<Uuid>,
    /// The ids of all other files, including the claimed ones.
    pub ids: Vec<Uuid>,
    pub claims: ClaimScan,
    /// What the files that were read ask to cancel.
    pub cancel_requests: Vec<CancelRequest>,
}

enum Outcome {
    Pending(PendingEntry, LazyMessage),
    Skipped { key: u64, expiry: u32 },
    Unavailable(Box<FileStatus>),
}

/// With `entries`, it ignores the other files of `inbox/`. `previous_claims` is for [`scan_claims`].
pub(super) fn scan_pending(
    context: &Context,
    mailbox: &Mailbox,
    filter: &Filter,
    skipped: &SkippedFiles,
    entries: Option<Vec<Entry>>,
    previous_claims: Option<ClaimScan>,
) -> Result<PendingScan, store::Error> {
    let (now, cache) = (context.now(), OnceLock::new());

    // A skipped file is read again when it expires, so that its sender is notified.
    let is_known = |key| skipped.get(&key).is_some_and(|it| i64::from(*it) > now.to_unix().0);
    let budget = MemoryBudget::default();
    let requests = Mutex::new(Vec::new());
    let evaluate = |ScannedFile { key, cache_key, id, status, .. }| {
        let new_record = match &status {
            FileStatus::Read(stored) if stored.message.cancels_another() => {
                let mut requests = requests.lock().unwrap_or_else(PoisonError::into_inner);
                requests.extend(CancelRequest::from_stored(stored, now));
                None
            }
            FileStatus::Read(stored) => stored.to_order_record(context).map(Box::new),
            _ => None,
        };
        let outcome =
            evaluate_file(key, status, new_record.as_deref(), filter, skipped, &budget, now);
        (cache_key, id, new_record, outcome)
    };
    // A partial scan would rewrite the cache without the other files.
    let scanner_cache = entries.is_none().then_some(&cache);
    let create_scanner = |state| {
        let scanner = DirectoryScanner::new(context, mailbox, state);
        DirectoryScanner { is_known: &is_known, cache: scanner_cache, ..scanner }
    };
    // In this order, so that a message that is claimed meanwhile is seen.
    let inbox_listing = match entries {
        Some(entries) => create_scanner(State::Inbox).list_entries(entries, evaluate),
        None => create_scanner(State::Inbox).list(evaluate)?,
    };
    let claims = scan_claims(context, mailbox, previous_claims, now)?;
    let mut scan = PendingScan { claims, ..PendingScan::default() };
    let mut files = inbox_listing.read_files()?;
    let unclaimed = std::mem::take(&mut scan.claims.unclaimed);
    files.extend(create_scanner(State::Claimed).scan(unclaimed, evaluate)?);

    scan.cancel_requests = requests.into_inner().unwrap_or_else(PoisonError::into_inner);
    if let Some(cache) = cache.get() {
        let records = files.iter().filter_map(|(key, _, new, _)| Some(((*key)?, new.as_deref())));
        update_cache(mailbox, cache, records);
    }
    scan.ids = scan.claims.active_ids.iter().flatten().copied().collect();
    let partition = |(_, id, _, outcome): (_, Option<Uuid>, _, _)| {
        let is_skipped = matches!(outcome, Outcome::Skipped { .. });
        if is_skipped { &mut scan.skipped_ids } else { &mut scan.ids }.extend(id);
        match outcome {
            Outcome::Pending(entry, message) => return Some((entry, message)),
            Outcome::Skipped { key, expiry } => drop(scan.skipped.insert(key, expiry)),
            Outcome::Unavailable(status) => scan.unavailable.push(*status),
        }
        None
    };
    scan.messages = files.into_iter().filter_map(partition).collect();
    Ok(scan)
}

fn evaluate_file(
    key: u64,
    status: FileStatus,
    new_record: Option<&OrderRecord>,
    filter: &Filter,
    skipped: &SkippedFiles,
    budget: &MemoryBudget,
    now: Timestamp,
) -> Outcome {
    match status {
        FileStatus::Known => Outcome::Skipped { key, expiry: skipped[&key] },
        FileStatus::Cached(OrderRecord { sort_key, .. }, _)
            if filter.min_priority > Some(sort_key.priority) =>
        {
            Outcome::Skipped { key, expiry: sort_key.expiry }
        }
        FileStatus::Cached(OrderRecord { sort_key, is_text, is_unconditional, .. }, location) => {
            let message = LazyMessage::Unloaded(location, sort_key.version);
            Outcome::Pending(PendingEntry { key, sort_key, is_text, is_unconditional }, message)
        }
        FileStatus::Read(stored) if !stored.is_expired(now) => {
            let (sort_key, is_text) = (stored.sort_key(), stored.is_ordered_as_text());
            if skipped.contains_key(&key) || !filter.matches(&stored) {
                return Outcome::Skipped { key, expiry: sort_key.expiry };
            }
            let is_unconditional = new_record.is_some_and(|record| record.is_unconditional);
            Outcome::Pending(
                PendingEntry { key, sort_key, is_text, is_unconditional },
                budget.retain(stored),
            )
        }
        status => Outcome::Unavailable(status.into()),
    }
}

pub(super) fn get_comparator(order: Order) -> Comparator<PendingEntry> {
    match order {
        Order::Priority => {
            |a, b| compare_entries(a, b, b.0.sort_key.priority.cmp(&a.0.sort_key.priority))
        }
        Order::Time => |a, b| compare_entries(a, b, Ordering::Equal),
    }
}

fn compare_entries(
    (a, a_message): &(PendingEntry, LazyMessage),
    (b, b_message): &(PendingEntry, LazyMessage),
    by_priority: Ordering,
) -> Ordering {
    (a.is_text.cmp(&b.is_text).then(by_priority))
        .then_with(|| a.sort_key.time.cmp(&b.sort_key.time))
        .then_with(|| a.sort_key.version.modified.cmp(&b.sort_key.version.modified))
        .then_with(|| a_message.location().name.cmp(&b_message.location().name))
}

/// Rewrites the cache if it lacks many files, or is mostly about files that are gone.
///
/// `files` gives each file's key, with its record if it had to be read.
fn update_cache<'a>(
    mailbox: &Mailbox,
    cache: &OrderCache,
    files: impl Iterator<Item = (u64, Option<&'a OrderRecord>)> + Clone,
) {
    let missing_count = files.clone().filter(|(_, new)| new.is_some()).count();
    if missing_count >= PARALLEL_THRESHOLD / 2 || cache.len() > 2 * files.clone().count() {
        let records = files.filter_map(|(key, new)| Some((key, new.copied().or(cache.get(key))?)));
        OrderCache::save(mailbox, records);
    }
}
