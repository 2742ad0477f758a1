//! Resolves handles to files.
//!
//! A search goes through [`SEARCH_STEPS`], and stops for each handle at the first step with a match.
//! The steps follow the direction in which messages move, and a [`MoveTracker`] repeats them if a
//! file may have moved backward.

use std::collections::BTreeSet;

use foldhash::HashMap;
use strum::VariantArray;
use uuid::Uuid;

use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::handle::{MIN_PREFIX_LENGTH, could_be_fingerprint};
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::stored_message::{
    ReadResult, StoredMessage, decode_pack_entry, get_location, read_in_directory,
};
use crate::store::move_log::MoveTracker;
use crate::store::pack::Pack;
use crate::store::{self, Entry, Location, Mailbox, State, file_name};

const MAX_CANDIDATE_COUNT: usize = 10;

/// Each scope includes the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SearchScope {
    /// What the agent has received, and its claims in other mailboxes.
    Received,
    /// Also what it has sent.
    Own,
    /// The whole root.
    Root,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Agent,
    Others,
    /// Other mailboxes, but only the files that the agent has claimed.
    OthersClaimedByAgent,
}

#[derive(Clone, Copy)]
enum Source {
    Directories(&'static [State]),
    Packs(State),
}

/// The recipient's copy comes before the sender's, since it shows the message's state.
const SEARCH_STEPS: [(SearchScope, Owner, Source); 11] = {
    use {Owner::*, SearchScope::*, Source::*, State::*};
    [
        (Received, Agent, Directories(&[Deferred, Inbox, Claimed])),
        (Received, OthersClaimedByAgent, Directories(&[Claimed])),
        (Received, Agent, Directories(&[Failed, Cancelled, Archive])),
        (
            Root,
            Others,
            Directories(&[Outbox, Deferred, Inbox, Claimed, Failed, Cancelled, Archive]),
        ),
        (Own, Agent, Directories(&[Outbox])),
        (Received, Agent, Packs(Archive)),
        (Root, Others, Packs(Archive)),
        (Own, Agent, Directories(&[Sent])),
        (Root, Others, Directories(&[Sent])),
        (Own, Agent, Packs(Sent)),
        (Root, Others, Packs(Sent)),
    ]
};

/// A file that a handle matches.
struct Match {
    handle_index: usize,
    /// False if the handle is only a prefix of the id.
    is_exact: bool,
    file: ReadResult,
}

struct HandleSearch<'a> {
    context: &'a Context,
    agent: Option<&'a Mailbox>,
    handles: &'a [&'a str],
    scope: SearchScope,
    /// By the index of the handle.
    matches: Vec<Vec<Match>>,
    /// It hides no other pack, and is reported only if a handle is not found.
    first_pack_error: Option<store::Error>,
    visited_inodes: Vec<u64>,
}

pub(crate) fn resolve_handle(
    context: &Context,
    agent: Option<&Mailbox>,
    handle: &str,
    scope: SearchScope,
) -> Result<ReadResult> {
    resolve_handles(context, agent, &[handle], scope)?.remove(0)
}

/// The file that each handle identifies.
pub(crate) fn resolve_handles(
    context: &Context,
    agent: Option<&Mailbox>,
    handles: &[&str],
    scope: SearchScope,
) -> Result<Vec<Result<ReadResult>>> {
    let mut search = HandleSearch::new(context, agent, handles, scope);
    // A match in `sent/` alone may mean that the recipient's file was moving.
    let is_final = |matches: &Vec<Match>| {
        matches.iter().any(|found| get_location(&found.file).state != State::Sent)
    };
    search.run_pass(false)?;
    if !search.matches.iter().all(is_final) {
        let mailboxes = context.root.list_candidate_mailboxes()?;
        let mut tracker = MoveTracker::new(&mailboxes, State::VARIANTS, context.now());
        loop {
            search.matches.iter_mut().filter(|matches| !is_final(matches)).for_each(Vec::clear);
            search.run_pass(false)?;
            search.run_pass(true)?;
            if search.matches.iter().all(is_final)
                || !tracker.needs_another_pass(&search.visited_inodes)
            {
                break;
            }
        }
    }
    let conclude = |(handle, matches): (&&str, Vec<_>)| match &search.first_pack_error {
        Some(error) if matches.is_empty() => {
            Err(Error::CorruptPack { handle: (*handle).to_owned(), damage: error.to_string() })
        }
        _ => select_match(handle, matches),
    };
    Ok(handles.iter().zip(search.matches).map(conclude).collect())
}

/// The message with `id` that `mailbox` has received. It relies on file names, so that a missing id
/// does not cost a read of every file.
pub(crate) fn find_received(
    context: &Context,
    mailbox: &Mailbox,
    id: &str,
) -> Result<Option<StoredMessage>> {
    let handles = [id];
    let mut search = HandleSearch::new(context, Some(mailbox), &handles, SearchScope::Received);
    let mut tracker =
        MoveTracker::new(std::slice::from_ref(mailbox), State::VARIANTS, context.now());
    loop {
        search.run_pass(false)?;
        if !search.matches[0].is_empty() || !tracker.needs_another_pass(&search.visited_inodes) {
            return Ok(select_match(id, search.matches.remove(0)).ok().and_then(Result::ok));
        }
    }
}

impl<'a> HandleSearch<'a> {
    fn new(
        context: &'a Context,
        agent: Option<&'a Mailbox>,
        handles: &'a [&'a str],
        scope: SearchScope,
    ) -> Self {
        let matches = handles.iter().map(|_| Vec::new()).collect();
        let (first_pack_error, visited_inodes) = (None, Vec::new());
        Self { context, agent, handles, scope, matches, first_pack_error, visited_inodes }
    }

    /// Searches for the handles that have no match yet. Unless `reads_all`, it reads only the files
    /// whose name could match.
    fn run_pass(&mut self, reads_all: bool) -> Result<()> {
        let scope = self.scope;
        for (_, owner, source) in SEARCH_STEPS.into_iter().filter(|step| step.0 <= scope) {
            let unresolved = self.handles.iter().copied().enumerate().filter(|(index, handle)| {
                // A file's name says nothing of its fingerprint.
                let is_findable =
                    !handle.is_empty() && (reads_all || !could_be_fingerprint(handle));
                is_findable && self.matches[*index].is_empty()
            });
            let handle_set = HandleSet::new(unresolved, reads_all);
            if handle_set.indices_by_text.is_empty() {
                break;
            }
            for mailbox in self.list_mailboxes(owner)? {
                let result = match source {
                    Source::Directories(states) => (states.iter()).try_for_each(|state| {
                        self.search_directory(&mailbox, *state, owner, &handle_set)
                    }),
                    Source::Packs(state) => self.search_packs(&mailbox, state, &handle_set),
                };
                match result {
                    Err(error) if error.is_permission_denied() && owner != Owner::Agent => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }

    fn list_mailboxes(&self, owner: Owner) -> Result<Vec<Mailbox>> {
        if owner == Owner::Agent || owner == Owner::OthersClaimedByAgent && self.agent.is_none() {
            return Ok(self.agent.into_iter().cloned().collect());
        }
        let mut mailboxes = self.context.root.list_candidate_mailboxes()?;
        mailboxes.retain(|mailbox| Some(mailbox) != self.agent);
        Ok(mailboxes)
    }

    fn search_directory(
        &mut self,
        mailbox: &Mailbox,
        state: State,
        owner: Owner,
        handle_set: &HandleSet,
    ) -> Result<(), store::Error> {
        let required_owner = self.agent.filter(|_| owner == Owner::OthersClaimedByAgent);
        let (mut candidates, mut inodes) = (Vec::new(), Vec::new());
        for Entry { name, kind, inode } in mailbox.list(state)? {
            let location = Location::new(mailbox, state, name);
            let has_owner =
                |agent: &Mailbox| location.claim().is_some_and(|it| it.owner == *agent.name());
            if required_owner.is_none_or(has_owner) && handle_set.could_match(location.file_name())
            {
                candidates.push((location, kind, inode));
            } else {
                inodes.push(inode);
            }
        }
        if !candidates.is_empty() {
            let (context, directory) = (self.context, mailbox.open_directory(state)?);
            let results =
                map_parallel(candidates, PARALLEL_THRESHOLD, |(location, kind, inode)| {
                    let file = read_in_directory(context, &directory, location, kind)?;
                    Some((inode, handle_set.find_matches(&file)))
                });
            for (inode, matches) in results.into_iter().flatten() {
                inodes.push(inode);
                self.add_matches(matches);
            }
        }
        self.visited_inodes.extend(inodes.into_iter().filter(|_| state != State::Sent));
        Ok(())
    }

    fn search_packs(
        &mut self,
        mailbox: &Mailbox,
        state: State,
        handle_set: &HandleSet,
    ) -> Result<(), store::Error> {
        let context = self.context;
        let could_match = |id: Uuid| {
            handle_set.reads_all
                || handle_set.uuid_prefixes.binary_search(&id.as_fields().0).is_ok()
                    && handle_set
                        .matches_id(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
        };
        let results = map_parallel(Pack::list(mailbox, state)?, 2, |pack| {
            let (mut matches, mut errors) = (Vec::new(), Vec::new());
            let open_pack = pack.open().map_err(|error| errors.push(error)).ok().flatten();
            let frames = open_pack.iter().flat_map(|open_pack| open_pack.frames());
            for frame in frames.filter(|frame| frame.may_contain_id(could_match)) {
                let result = frame.for_each_entry(|frame, entry| {
                    if handle_set.could_match(&entry.name()) {
                        matches.extend(
                            handle_set.find_matches(&decode_pack_entry(context, frame, &entry)),
                        );
                    }
                });
                errors.extend(result.err());
            }
            (matches, errors.into_iter().next())
        });
        for (matches, error) in results {
            self.add_matches(matches);
            self.first_pack_error = self.first_pack_error.take().or(error);
        }
        Ok(())
    }

    fn add_matches(&mut self, matches: Vec<Match>) {
        matches.into_iter().for_each(|found| self.matches[found.handle_index].push(found));
    }
}

/// Whether `handle` is the id, an id prefix, the file name or the fingerprint of `file`.
pub(crate) fn matches_handle(handle: &str, file: &ReadResult) -> bool {
    !HandleSet::new([(0, handle)].into_iter(), true).find_matches(file).is_empty()
}

/// Matches many handles against a file in constant time.
struct HandleSet {
    /// The indices of each lower-case handle in the request.
    indices_by_text: HashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
    /// The sorted first fields of the UUIDs that can match, which rule out most ids unformatted.
    uuid_prefixes: Vec<u32>,
    reads_all: bool,
}

impl HandleSet {
    fn new<'a>(handles: impl Iterator<Item = (usize, &'a str)>, reads_all: bool) -> Self {
        let mut indices_by_text: HashMap<String, Vec<usize>> = HashMap::default();
        for (index, handle) in handles {
            indices_by_text.entry(handle.to_lowercase()).or_default().push(index);
        }
        let lengths = indices_by_text.keys().map(String::len);
        let prefix_lengths = lengths.filter(|length| *length >= MIN_PREFIX_LENGTH).collect();
        let parse_prefix =
            |text: &String| u32::from_str_radix(text.get(..MIN_PREFIX_LENGTH)?, 16).ok();
        let mut uuid_prefixes: Vec<u32> = indices_by_text.keys().filter_map(parse_prefix).collect();
        uuid_prefixes.sort_unstable();
        Self { indices_by_text, prefix_lengths, uuid_prefixes, reads_all }
    }

    fn get_exact(&self, text: &str) -> &[usize] {
        self.indices_by_text.get(text).map_or(&[], Vec::as_slice)
    }

    fn get_prefixes<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a usize> {
        let prefixes = self.prefix_lengths.range(..id.len()).filter_map(|length| id.get(..*length));
        prefixes.flat_map(|prefix| self.get_exact(prefix))
    }

    fn matches_id(&self, id: &str) -> bool {
        !self.get_exact(id).is_empty() || self.get_prefixes(id).next().is_some()
    }

    fn could_match(&self, file_name: &str) -> bool {
        let name = file_name.to_lowercase();
        self.reads_all
            || file_name::parse_id(&name).is_none_or(|id| self.matches_id(id))
            || !self.get_exact(&name).is_empty()
    }

    fn find_matches(&self, file: &ReadResult) -> Vec<Match> {
        let (location, stored) = (get_location(file), file.as_ref().ok());
        let id = stored.map_or_default(|stored| stored.message.id().to_lowercase());
        let mut texts = vec![location.file_name().to_lowercase(), location.name.to_lowercase()];
        texts.extend(stored.map(StoredMessage::fingerprint_text));
        let exact = texts.iter().chain([&id]).flat_map(|text| self.get_exact(text));
        let matches: BTreeSet<(usize, bool)> = (exact.map(|index| (*index, true)))
            .chain(self.get_prefixes(&id).map(|index| (*index, false)))
            .collect();
        let build = |(handle_index, is_exact)| Match { handle_index, is_exact, file: file.clone() };
        matches.into_iter().map(build).collect()
    }
}

/// The one message among a handle's matches. Copies of one message count as one.
fn select_match(handle: &str, matches: Vec<Match>) -> Result<ReadResult> {
    let has_exact = matches.iter().any(|found| found.is_exact);
    let best = matches.into_iter().filter(|found| found.is_exact == has_exact);
    let mut files: Vec<ReadResult> = best.map(|found| found.file).collect();
    // The outbox is read first, but a file seen both there and in an inbox has been delivered.
    files.sort_by_key(|file| {
        (
            file.as_ref().ok().map(|stored| stored.fingerprint),
            get_location(file).state.is_outgoing(),
        )
    });
    files.dedup_by(|a, b| matches!((a, b), (Ok(a), Ok(b)) if a.fingerprint == b.fingerprint));
    if files.len() > 1 {
        let describe = |file: &ReadResult| {
            let fingerprint = file.as_ref().map_or_default(StoredMessage::fingerprint_text);
            format!("{fingerprint} ({})", get_location(file).path().display())
        };
        let candidates = files.iter().take(MAX_CANDIDATE_COUNT).map(describe).collect();
        return Err(Error::AmbiguousHandle { handle: handle.to_owned(), candidates });
    }
    files.pop().ok_or_else(|| Error::UnknownHandle(handle.to_owned()))
}
