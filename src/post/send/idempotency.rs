//! Detects messages that were sent before, so that a send is safe to repeat.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::deliver::{Delivery, DeliveryState};
use crate::format::{InputKind, SourceText};
use crate::message::{Json, Message, Timestamp, id};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::store::cache::sent_index::{IndexedPack, KeyHash, load_sent_index};
use crate::store::{self, Entry, FileContents, Mailbox, State, file_name};

/// What to do with a delivery whose id was, or may have been, used for other content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::post) enum OnConflict {
    Reject,
    /// For outbox files and notifications, which have no caller to receive the error.
    Send,
    /// `Send`, for an id that no process can have used before this time.
    SendNew(Timestamp),
}

/// For a longer period, listing the outbox is cheaper than trying each second's name.
const MAX_PROBED_SECONDS: i64 = 16;

/// A file of an earlier send.
struct PreviousSend {
    name: String,
    is_queued: bool,
    bytes: Vec<u8>,
}

/// The ids of one send.
struct RequestedIds {
    ids: HashSet<String>,
    /// The idempotency keys of `ids`, which must not have been used for other messages.
    keys: HashSet<[u8; 6]>,
    /// An id that an earlier send derived from one of `keys`, and that is not in `ids`.
    conflicting_id: Option<String>,
    /// Why a record that may contain one of these ids or keys cannot be read.
    corruption: Option<String>,
}

impl RequestedIds {
    fn new(ids: HashSet<String>, on_conflict: OnConflict) -> Self {
        let keys = match on_conflict {
            OnConflict::Reject => ids.iter().filter_map(|id| parse_key(id)).collect(),
            OnConflict::Send | OnConflict::SendNew(_) => HashSet::new(),
        };
        Self { ids, keys, conflicting_id: None, corruption: None }
    }

    /// Returns the id in the file name `name` if it is in `ids`, and records a conflicting one.
    fn match_file_name(&mut self, name: &str) -> Option<String> {
        let id = file_name::parse_id(name)?.to_ascii_lowercase();
        if self.ids.contains(&id) {
            return Some(id);
        }
        if parse_key(&id).is_some_and(|key| self.keys.contains(&key)) {
            self.conflicting_id = Some(id);
        }
        None
    }
}

fn parse_key(id: &str) -> Option<[u8; 6]> {
    id::key_hash(id::parse(id)?)
}

/// Sets each delivery of `sender` that was sent before to the state that it had reached.
///
/// The caller holds the sender's lock.
pub(in crate::post) fn mark_duplicates(
    context: &Context,
    sender: &Mailbox,
    deliveries: &mut [Delivery],
    on_conflict: OnConflict,
) -> Result<()> {
    let unwritten =
        deliveries.iter().filter(|delivery| get_unwritten_text(delivery, sender).is_some());
    let mut requested = RequestedIds::new(
        unwritten.map(|delivery| normalize_id(&delivery.id)).collect(),
        on_conflict,
    );
    if requested.ids.is_empty() {
        return Ok(());
    }
    let queued = list_queued_files(context, sender, &requested, on_conflict)?;
    let mut previous_sends = find_previous_sends(sender, queued, &mut requested)?;
    // Part of an earlier send can be repeated, but nothing can be added under its key.
    if let Some(conflicting_id) =
        requested.conflicting_id.filter(|_| previous_sends.len() < requested.ids.len())
    {
        return Err(Error::Conflict(conflicting_id));
    }
    let mut first_in_batch: HashMap<String, usize> = HashMap::new();
    for index in 0..deliveries.len() {
        let Some(text) = get_unwritten_text(&deliveries[index], sender) else { continue };
        let id = normalize_id(&deliveries[index].id);
        let is_same = |bytes: &[u8]| has_same_content(context, text, bytes);
        let is_duplicate = |first: &usize| {
            get_unwritten_text(&deliveries[*first], sender)
                .is_some_and(|text| is_same(text.as_bytes()))
        };
        let first = first_in_batch.get(&id).copied();
        let was_used = first.is_some() || previous_sends.contains_key(&id);
        let mut files = previous_sends.get_mut(&id).into_iter().flatten();

        if let Some(file) = files.find(|file| is_same(&file.bytes)) {
            let is_queued = take(&mut file.is_queued);
            let stage = if is_queued {
                DeliveryState::Queued(file.name.clone())
            } else {
                DeliveryState::Delivered
            };
            deliveries[index].name = file_name::strip_staging_suffix(&file.name).into_owned();
            mark_duplicate(&mut deliveries[index], stage);
        } else if let Some(first) = first.filter(is_duplicate) {
            mark_duplicate(&mut deliveries[index], DeliveryState::DuplicateOf(first));
        } else if let Some(reason) = requested.corruption.take()
            && on_conflict == OnConflict::Reject
        {
            return Err(Error::CorruptSentRecord(reason));
        } else if was_used && on_conflict == OnConflict::Reject {
            return Err(Error::Conflict(deliveries[index].id.clone()));
        } else {
            first_in_batch.entry(id).or_insert(index);
        }
    }
    Ok(())
}

/// The text of `delivery`, if it is from `sender` and not yet stored.
fn get_unwritten_text<'a>(delivery: &'a Delivery, sender: &Mailbox) -> Option<&'a str> {
    match &delivery.state {
        DeliveryState::Unwritten(text) if delivery.sender == *sender => Some(text),
        _ => None,
    }
}

fn mark_duplicate(delivery: &mut Delivery, state: DeliveryState) {
    delivery.state = state;
    delivery.is_duplicate = true;
}

/// The outbox files that can have one of the `requested` ids. A relay's outbox can be large.
fn list_queued_files(
    context: &Context,
    sender: &Mailbox,
    requested: &RequestedIds,
    on_conflict: OnConflict,
) -> Result<Vec<Entry>, store::Error> {
    let OnConflict::SendNew(since) = on_conflict else { return sender.list(State::Outbox) };
    let (start, end) = (since.to_unix().0, context.now().to_unix().0);
    if !(0..MAX_PROBED_SECONDS).contains(&(end - start)) {
        return sender.list(State::Outbox);
    }
    let times = (start..=end).map(|second| Timestamp::from_unix(second, 0));
    let names =
        times.flat_map(|time| requested.ids.iter().map(move |id| file_name::for_message(time, id)));
    sender.find_entries(State::Outbox, &Vec::from_iter(names))
}

/// Returns the files of `sender` that have one of the `requested` ids, by id.
fn find_previous_sends(
    sender: &Mailbox,
    mut queued: Vec<Entry>,
    requested: &mut RequestedIds,
) -> Result<HashMap<String, Vec<PreviousSend>>> {
    let mut previous_sends: HashMap<String, Vec<PreviousSend>> = HashMap::new();
    // In this order: a file that is being delivered enters sent/ before it leaves outbox/.
    for state in [State::Outbox, State::Sent] {
        let entries =
            if state == State::Outbox { take(&mut queued) } else { sender.list(state)? };
        for Entry { name, .. } in entries {
            let Some(id) = requested.match_file_name(&name) else { continue };
            let Some(FileContents { bytes, .. }) = sender.read_file(state, &name)? else {
                continue;
            };
            let bytes = bytes.unwrap_or_default();
            // A power loss after `--no-sync` can leave the file empty or truncated.
            if Json::parse(&SourceText::decode(&bytes).text).is_err() {
                let path = sender.file_path(state, &name);
                requested.corruption = Some(format!("{} is not valid JSON", path.display()));
            }
            let is_queued = state == State::Outbox;
            previous_sends.entry(id).or_default().push(PreviousSend { name, is_queued, bytes });
        }
    }
    find_packed_sends(sender, requested, &mut previous_sends)?;
    Ok(previous_sends)
}

fn find_packed_sends(
    sender: &Mailbox,
    requested: &mut RequestedIds,
    previous_sends: &mut HashMap<String, Vec<PreviousSend>>,
) -> Result<()> {
    let key_hashes: HashSet<KeyHash> =
        requested.ids.iter().map(|id| KeyHash::from_file_id(id)).collect();
    let is_requested = |id| key_hashes.contains(&KeyHash::from_uuid(id));
    for IndexedPack { pack, key_hashes: packed_hashes, mut error } in load_sent_index(sender)? {
        if packed_hashes.iter().any(|hash| key_hashes.contains(hash)) {
            let open_pack = pack.open().map_err(|cause| error = Some(cause)).ok().flatten();
            let frames = open_pack.iter().flat_map(|open_pack| open_pack.frames());
            for frame in frames.filter(|frame| frame.may_contain_id(is_requested)) {
                let result = frame.for_each_entry(|_, file| {
                    let Some(id) = requested.match_file_name(&file.name()) else { return };
                    let (name, bytes) = (file.name().into_owned(), file.bytes.to_vec());
                    let send = PreviousSend { name, is_queued: false, bytes };
                    previous_sends.entry(id).or_default().push(send);
                });
                error = result.err().or(error);
            }
        }
        if let Some(error) = error {
            requested.corruption = Some(error.to_string());
        }
    }
    Ok(())
}

/// Lists every path at which an unpacked file of a duplicate in `deliveries` can be.
///
/// The earlier send may have skipped its syncs, so a durable repeat syncs those that exist.
pub(super) fn list_duplicate_paths(deliveries: &[Delivery]) -> Result<Vec<PathBuf>> {
    let (mut paths, mut claims_by_recipient) = (Vec::new(), BTreeMap::new());
    for Delivery { sender, recipient, name, .. } in
        deliveries.iter().filter(|delivery| delivery.is_duplicate)
    {
        paths.extend([State::Outbox, State::Sent].map(|state| sender.file_path(state, name)));
        // The sender's record may be packed, or a copy where the filesystem has no hard links.
        let states = [State::Deferred, State::Inbox, State::Failed, State::Archive];
        paths.extend(states.map(|state| recipient.file_path(state, name)));
        if !claims_by_recipient.contains_key(recipient.name()) {
            claims_by_recipient.insert(recipient.name(), recipient.list(State::Claimed)?);
        }
        let claims = claims_by_recipient[recipient.name()].iter();
        let claims = claims.filter(|claim| claim.name.ends_with(name.as_str()));
        paths.extend(claims.map(|claim| recipient.file_path(State::Claimed, &claim.name)));
    }
    Ok(paths)
}

/// Normalizes `id` for comparison with the ids in file names.
fn normalize_id(id: &str) -> String {
    file_name::sanitize_id(id).to_ascii_lowercase()
}

/// Whether two messages are equal, ignoring the fields that depend on the time of sending.
fn has_same_content(context: &Context, text: &str, bytes: &[u8]) -> bool {
    fn collect_stable_fields(message: &Message) -> HashMap<&str, Json<'_>> {
        let variable_keys = ["timestamp", "expires_at", "not_before", "converted_from"];
        let is_default = |key, value: Json| key == "priority" && value.text() == r#""normal""#;
        message
            .fields()
            .iter()
            .filter(|(key, value)| !variable_keys.contains(key) && !is_default(*key, *value))
            .collect()
    }
    let read =
        |bytes| context.reader(InputKind::Json).read(SourceText::decode(bytes).as_span()).message;
    text.as_bytes() == bytes
        || read(text.as_bytes()).zip(read(bytes)).is_some_and(|(mut a, b)| {
            if let Some(deadline) =
                b.content().get("deadline").filter(|_| has_same_time_limit(&a, &b))
            {
                a.set("content", a.content().with("deadline", deadline));
            }
            collect_stable_fields(&a) == collect_stable_fields(&b)
        })
}

/// Whether each deadline is equally long after its message's time, as `deadline=2h` makes it.
fn has_same_time_limit(a: &Message, b: &Message) -> bool {
    const TOLERANCE: Duration = Duration::from_secs(2);
    let get_time_limit = |message: &Message| {
        let deadline: Timestamp = message.content().get_str("deadline")?.parse().ok()?;
        Some(deadline.duration_since(message.timestamp()?)).filter(|limit| !limit.is_zero())
    };
    get_time_limit(a).zip(get_time_limit(b)).is_some_and(|(a, b)| a.abs_diff(b) <= TOLERANCE)
}
