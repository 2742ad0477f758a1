//! Runs a query once.

use super::dedup::dedup_and_sort;
use super::incremental::{IncrementalScanner, Query, ScanDelta};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::stored_message::StoredMessage;
use crate::post::warning::Warning;

/// What a query found.
#[derive(Debug)]
pub(crate) struct QueryResult<T> {
    /// An item for each message, oldest first.
    pub items: Vec<T>,
    /// The files and packs that could not be read.
    pub warnings: Vec<Warning>,
}

/// Maps each matching message once, on all cores.
pub(crate) fn run_query<T: Send>(
    context: &Context,
    query: &Query,
    map: impl Fn(StoredMessage) -> T + Sync,
) -> Result<QueryResult<T>> {
    let mut scanner = IncrementalScanner::new(context, query.clone());
    scanner.skips_sent_copies = true;
    let ScanDelta { mut added, warnings, .. } = scanner.scan(map)?;
    dedup_and_sort(&mut added);
    Ok(QueryResult { items: added.into_iter().map(|entry| entry.item).collect(), warnings })
}
