//! The mailboxes that an import writes to, and the messages that each already has.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use xxhash_rust::xxh3::Xxh3;

use super::options::ImportOptions;
use super::recipients::ResolvedMessage;
use crate::message::{AgentName, Message, Priority};
use crate::post::context::Context;
use crate::post::draft::DELIVERY_FIELD;
use crate::post::error::{Error, Result};
use crate::post::scan::{Query, run_query};
use crate::post::stored_message::StoredMessage;
use crate::store::{self, Mailbox, State};

/// Identifies a message across imports. An id is not enough, since source ids are not unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ContentHash(u128);

impl ContentHash {
    /// Excludes a timestamp taken from the file's mtime, which copying changes, and `delivery`.
    pub fn new(message: &Message, has_own_time: bool) -> Self {
        let mut hash = Xxh3::new();
        for (key, value) in message.fields().iter() {
            let is_included = match key {
                "timestamp" => has_own_time,
                "priority" => message.priority() != Priority::Normal,
                _ => key != DELIVERY_FIELD,
            };
            if is_included {
                for part in [key, "\0", value.text(), "\0"] {
                    hash.update(part.as_bytes());
                }
            }
        }
        Self(hash.digest128())
    }
}

struct IndexedMailbox {
    mailbox: Mailbox,
    hashes: HashSet<ContentHash>,
}

pub(super) struct DedupIndex<'a> {
    context: &'a Context,
    options: &'a ImportOptions,
    mailboxes: BTreeMap<AgentName, IndexedMailbox>,
}

impl<'a> DedupIndex<'a> {
    pub fn new(context: &'a Context, options: &'a ImportOptions) -> Self {
        Self { context, options, mailboxes: BTreeMap::new() }
    }

    /// Records that `mailbox` has a copy of `resolved` with `hash`. Returns false for a duplicate.
    pub fn insert(
        &mut self,
        resolved: &ResolvedMessage,
        mailbox: &Mailbox,
        hash: ContentHash,
    ) -> bool {
        let contains = |name: &AgentName, hash| {
            self.mailboxes.get(name).is_some_and(|indexed| indexed.hashes.contains(&hash))
        };
        let is_delivered = find_pending_recipient(resolved, self.options)
            .is_some_and(|name| contains(&name, hash));
        // The root that exported a record has its message as it was before any repair.
        let has_original = !resolved.extracted.is_valid
            && contains(mailbox.name(), ContentHash::new(&resolved.extracted.message, true));
        let indexed = self.mailboxes.get_mut(mailbox.name());
        !is_delivered && !has_original && indexed.is_some_and(|indexed| indexed.hashes.insert(hash))
    }

    /// Opens the mailboxes of the recipients of `resolved`, with groups expanded.
    pub fn open_destinations(&mut self, resolved: &ResolvedMessage) -> Result<Vec<Mailbox>> {
        let root = &self.context.root;
        if let Some(recipient) = find_pending_recipient(resolved, self.options)
            && !root.is_remote(&recipient)
            && (self.options.create || root.mailbox(&recipient).is_ok())
        {
            self.open_mailbox(&recipient)?;
        }
        let mut all_agents = Vec::new();
        if resolved.recipients.iter().any(AgentName::is_broadcast) {
            all_agents.extend(root.mailboxes()?.iter().map(Mailbox::name).cloned());
            // In a dry run, the mailboxes that would be created do not exist.
            all_agents.extend(self.mailboxes.keys().cloned());
        }
        let sender = resolved.sender.as_ref();
        let expand = |name| root.config().expand_recipient(name, sender, &all_agents);
        let names: BTreeSet<_> = resolved.recipients.iter().flat_map(expand).collect();
        if names.is_empty() {
            return Err(Error::EmptyGroup(resolved.extracted.message.recipient().into()));
        }
        names.iter().map(|name| self.open_mailbox(name)).collect()
    }

    /// Returns the mailbox of `name`. The first call creates it if necessary, and indexes it.
    pub fn open_mailbox(&mut self, name: &AgentName) -> Result<Mailbox> {
        if let Some(indexed) = self.mailboxes.get(name) {
            return Ok(indexed.mailbox.clone());
        }
        let (root, ImportOptions { create, dry_run, .. }) = (&self.context.root, self.options);
        let (mailbox, hashes) = match root.mailbox(name) {
            Err(store::Error::UnknownAgent { .. }) if *create && *dry_run => {
                (root.mailbox_unchecked(name.clone()), HashSet::default())
            }
            Err(store::Error::UnknownAgent { .. }) if *create => {
                (root.create_mailbox(name)?, HashSet::default())
            }
            result => (result?, self.read_content_hashes(name)?),
        };
        self.mailboxes.insert(name.clone(), IndexedMailbox { mailbox: mailbox.clone(), hashes });
        Ok(mailbox)
    }

    fn read_content_hashes(&self, name: &AgentName) -> Result<HashSet<ContentHash>> {
        let query = Query { agent: Some(name.clone()), ..Query::default() };
        // A stored message does not record where its timestamp came from.
        let compute_hashes = |stored: StoredMessage| {
            [false, true].map(|has_own_time| ContentHash::new(&stored.message, has_own_time))
        };
        Ok(run_query(self.context, &query, compute_hashes)?.items.into_iter().flatten().collect())
    }
}

/// Returns the recipient of `resolved` if it is restored to an outbox.
fn find_pending_recipient(
    resolved: &ResolvedMessage,
    options: &ImportOptions,
) -> Option<AgentName> {
    (resolved.state == State::Outbox)
        .then(|| options.resolve_name(&resolved.extracted.message.recipient()))?
}
