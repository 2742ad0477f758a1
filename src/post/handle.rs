//! Handles: the shortest text that identifies exactly one message.

use foldhash::HashSet;
use uuid::Uuid;

use crate::message::id;
use crate::store::{ClaimToken, file_name};

/// The length of the shortest prefix that is accepted as an id.
pub(crate) const MIN_PREFIX_LENGTH: usize = 8;
const FINGERPRINT_DIGITS: usize = 12;

/// Ordered from the shortest form to the most specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HandleKind {
    /// The first eight characters of an id that agentpost generated.
    Prefix,
    /// The whole of any other UUID, which may share a prefix with a later message.
    Id,
    /// For an id that is free text, or is not unique.
    Fingerprint,
}

impl HandleKind {
    pub fn select(id: &str, file_name: &str) -> Self {
        match (id::parse(id), file_name::parse_uuid(file_name)) {
            (Some(id), Some(named)) if id == named && id::is_generated(id) => Self::Prefix,
            (Some(id), Some(named)) if id == named => Self::Id,
            (Some(id), None) if !id::is_generated(id) && !file_name.contains('~') => Self::Id,
            _ => Self::Fingerprint,
        }
    }
}

pub(crate) fn format_fingerprint(fingerprint: u64) -> String {
    format!("{:012x}", fingerprint >> (64 - 4 * FINGERPRINT_DIGITS))
}

pub(crate) fn could_be_fingerprint(handle: &str) -> bool {
    handle.len() == FINGERPRINT_DIGITS && handle.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `handle` is `id`, or a prefix of it with at least [`MIN_PREFIX_LENGTH`] characters.
pub(crate) fn matches_id(handle: &str, id: &str) -> bool {
    let length = if handle.len() >= MIN_PREFIX_LENGTH { handle.len() } else { id.len() };
    id.get(..length).is_some_and(|prefix| prefix.eq_ignore_ascii_case(handle))
}

/// A handle that carries a claim: `<handle>:<token>`.
pub(crate) fn format_claim_handle(handle: &str, token: ClaimToken) -> String {
    format!("{handle}:{token}")
}

pub(crate) fn split_claim_handle(handle: &str) -> (&str, Option<ClaimToken>) {
    let parts =
        handle.rsplit_once(':').and_then(|(plain, token)| Some((plain, token.parse().ok()?)));
    parts.map_or((handle, None), |(plain, token)| (plain, Some(token)))
}

/// The sorted ids of one scan that share their first eight characters with another.
#[derive(Debug, Default)]
pub(crate) struct PrefixCollisions(Vec<Uuid>);

impl PrefixCollisions {
    pub fn new(mut ids: Vec<Uuid>) -> Self {
        let get_prefix = |id: &Uuid| id.as_fields().0;
        let mut prefixes = HashSet::with_capacity_and_hasher(ids.len(), <_>::default());
        let repeated: HashSet<u32> =
            ids.iter().map(get_prefix).filter(|prefix| !prefixes.insert(*prefix)).collect();
        ids.retain(|id| repeated.contains(&get_prefix(id)));
        ids.sort_unstable();
        ids.shrink_to_fit();
        Self(ids)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The shortest kind of handle that matches only the message with `id`.
    pub fn get_required_kind(&self, id: Uuid) -> HandleKind {
        let first = self.0.partition_point(|other| *other < id);
        match self.0[first..].iter().take(2).filter(|other| **other == id).count() {
            0 => HandleKind::Prefix,
            1 => HandleKind::Id,
            _ => HandleKind::Fingerprint,
        }
    }
}
