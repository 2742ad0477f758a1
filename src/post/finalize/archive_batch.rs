//! Archived files that are not yet synced or in the arrival log. One sync covers many of them.

use std::mem::take;

use crate::post::compact::{Compactor, FILES_PER_PACK, PACKING_THRESHOLD, record_arrivals};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::parallel::BackgroundTask;
use crate::store::cache::arrivals::Arrival;
use crate::store::transition::SyncBatch;
use crate::store::{Mailbox, State};

#[derive(Debug, Default)]
pub(crate) struct ArchiveBatch {
    arrivals: Vec<(Mailbox, Arrival)>,
    /// The number of files pushed since the last `close`.
    file_count: usize,
    /// The flush of the previous arrivals. Packing takes longer than consuming, so they overlap.
    running_flush: Option<BackgroundTask<Result<()>>>,
}

impl ArchiveBatch {
    pub fn push(&mut self, mailbox: &Mailbox, arrival: Arrival) {
        self.arrivals.push((mailbox.clone(), arrival));
        self.file_count += 1;
    }

    /// Bounds the memory of a long-running consumer, and the time for which it holds the packing lock.
    pub fn flush_if_full(&mut self, context: &Context) -> Result<()> {
        if self.arrivals.len() >= FILES_PER_PACK {
            self.join_flush()?;
            let (context, arrivals) = (context.clone(), take(&mut self.arrivals));
            self.running_flush = Some(BackgroundTask::spawn(move || flush(&context, arrivals)));
        }
        Ok(())
    }

    /// Flushes. After a large backlog it also packs the remainder, although that is below the threshold.
    pub fn close(&mut self, context: &Context) -> Result<()> {
        let is_large = take(&mut self.file_count) >= PACKING_THRESHOLD;
        let mailbox = self.arrivals.last().filter(|_| is_large).map(|(mailbox, _)| mailbox.clone());
        self.join_flush().and(flush(context, take(&mut self.arrivals)))?;
        if let Some(mailbox) = &mailbox {
            Compactor { context, mailbox, state: State::Archive }.pack_after_arrivals(0);
        }
        Ok(())
    }

    fn join_flush(&mut self) -> Result<()> {
        self.running_flush.take().map_or(Ok(()), BackgroundTask::join)
    }
}

/// Syncs each `archive/`, logs the arrivals, and packs if that is due.
fn flush(context: &Context, arrivals: Vec<(Mailbox, Arrival)>) -> Result<()> {
    let mut syncs = SyncBatch::default();
    arrivals.iter().for_each(|(mailbox, _)| syncs.add(mailbox.directory(State::Archive)));
    syncs.sync()?;
    record_arrivals(context, State::Archive, arrivals);
    Ok(())
}
