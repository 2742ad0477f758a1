//! Fills the order cache at delivery, so that even a first poll reads only what it prints.

use crate::post::context::Context;
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::stored_message::{StoredMessage, read_in_directory};
use crate::store::cache::order::{self, OrderCache};
use crate::store::{self, Entry, Location, Mailbox, State};

/// Caches the sort keys of files that have just been delivered. A failure only costs time.
pub(crate) fn cache_sort_keys(context: &Context, mut delivered: Vec<(Mailbox, String)>) {
    delivered.sort_by(|a, b| a.0.name().cmp(b.0.name()));
    for files in delivered.chunk_by(|a, b| a.0 == b.0) {
        let mailbox = &files[0].0;
        let Ok(inbox) = mailbox.open_directory(State::Inbox) else { continue };
        // Read back, since the filesystem decides the inode and how fine the file's time is.
        let read = |(_, name): &(Mailbox, String)| {
            let location = Location::new(mailbox, State::Inbox, name);
            let store::Stat { kind, inode, .. } = store::stat(&location.path()).ok()??;
            let stored = read_in_directory(context, &inbox, location, kind)?
                .ok()
                .filter(StoredMessage::is_cacheable)?;
            let key = order::file_key(&Entry { name: name.clone(), kind, inode });
            Some((key, stored.to_order_record(context)?))
        };
        let records = map_parallel(files.iter().collect(), PARALLEL_THRESHOLD, read);
        OrderCache::add(mailbox, records.into_iter().flatten());
    }
}
