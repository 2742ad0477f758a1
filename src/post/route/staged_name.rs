//! Reproducible staged names for the outbox files of other programs.
//!
//! Generated ids and the relay's delivery ids derive from a file's staged name. A root that is
//! restored from a backup must choose the same name again, or the recipient gets a duplicate. A
//! second file with the same name and bytes must get another, or it is dropped as a duplicate.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::post::error::Result;
use crate::post::send::derive_keyed_id;
use crate::post::stored_message::StoredMessage;
use crate::store::cache::sent_index::{KeyHash, load_sent_index};
use crate::store::{ClaimToken, Mailbox, State, file_name, transition};

/// Chooses the staged names of one sender's files. The caller holds the sender's lock.
#[derive(Default)]
pub(in crate::post) struct OutboxStager {
    sent_counts: HashMap<KeyHash, u64>,
    /// The number of staged outbox files, by original name.
    staged_counts: HashMap<String, u64>,
}

impl OutboxStager {
    pub fn load(sender: &Mailbox) -> Result<Self> {
        let (mut stager, mut entries) = (Self::default(), sender.list(State::Outbox)?);
        for entry in entries.iter().filter(|entry| file_name::is_unique(&entry.name)) {
            let original_name = file_name::strip_staging_suffix(&entry.name).into_owned();
            *stager.staged_counts.entry(original_name).or_default() += 1;
        }
        entries.extend(sender.list(State::Sent)?);
        let unpacked = entries.iter().filter_map(|entry| KeyHash::from_file_name(&entry.name));
        let packed = load_sent_index(sender)?.into_iter().flat_map(|pack| pack.key_hashes);
        for hash in unpacked.chain(packed) {
            *stager.sent_counts.entry(hash).or_default() += 1;
        }
        Ok(stager)
    }

    /// Renames the file of `stored` and returns its staged name, or `None` if it no longer exists.
    pub fn stage_file(&self, stored: &StoredMessage) -> Result<Option<String>> {
        let (sender, name) = (stored.location.mailbox()?, stored.location.name.as_str());
        let id_hash = KeyHash::from_file_id(&file_name::sanitize_id(&stored.message.id()));
        let occurrence = self.sent_counts.get(&id_hash).unwrap_or(&0)
            + self.staged_counts.get(name).unwrap_or(&0);
        let derive_token = |occurrence: u64| {
            // Whole seconds, since many backup formats drop the fraction.
            let inputs = [stored.fingerprint, stored.modified.to_unix().0 as u64, occurrence];
            ClaimToken(xxh3_64(inputs.map(u64::to_le_bytes).as_flattened()) as u32)
        };
        let is_unused = |token: &ClaimToken| {
            let id = derive_keyed_id(
                sender.name(),
                "key",
                &file_name::add_staging_suffix(name, *token),
                "",
            );
            !self.sent_counts.contains_key(&KeyHash::from_uuid(id))
        };
        let token =
            (occurrence..).map(derive_token).find(is_unused).unwrap_or_else(ClaimToken::random);
        Ok(transition::stage_file(sender, State::Outbox, name, token)?)
    }
}
