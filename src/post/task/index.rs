//! Finds the files about a task without reading the others.
//!
//! Every lookup lists the directories, so it sees what other programs have written. Only the
//! [`Fact`]s of each file are cached, since a file never changes.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use strum::VariantArray;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::fact::{Fact, TaskKey};
use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::scan::FileStatus;
use crate::post::stored_message::{StoredMessage, decode_pack_entry, read_location};
use crate::store::cache::word_map::WordMap;
use crate::store::move_log::CTIME_GRANULARITY;
use crate::store::pack::Pack;
use crate::store::{self, Error, FileType, Location, Mailbox, State, file_name};

const MIN_PARALLEL_PACK_COUNT: usize = 4;

/// Which files a [`Listing`] covers.
#[derive(Clone, Copy)]
pub(crate) enum ListingScope<'a> {
    /// Every directory and pack of the root.
    Root,
    /// The same without `deferred/`, which can be large.
    Reports,
    /// The messages that have not ended, in every mailbox.
    Open,
    Directories(&'a [(Mailbox, State)]),
}

#[derive(Clone, Debug)]
pub(crate) struct IndexedFile {
    pub location: Location,
    words: Arc<[u64]>,
}

impl IndexedFile {
    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.words.iter().copied().map(Fact::decode)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = TaskKey> {
        self.facts()
            .filter_map(|fact| if let Fact::DependsOn(key) = fact { Some(key) } else { None })
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.facts()
            .find_map(|fact| if let Fact::ExpiresAt(time) = fact { Some(time) } else { None })
    }
}

/// The tasks that a message reports as ended.
#[derive(Default)]
pub(crate) struct Endings {
    pub completed: HashSet<TaskKey>,
    /// Failed or cancelled.
    pub aborted: HashSet<TaskKey>,
    /// Changes whenever a message about one of those tasks arrives, moves or is deleted.
    pub digest: u64,
}

/// The files and packs of a scope at one time.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    directories: Vec<Arc<[IndexedFile]>>,
    /// The words of a pack are sorted.
    packs: Vec<(Pack, Arc<[u64]>)>,
    /// Whether it lacks part of a pack, or a file that is not in `failed/`.
    pub has_unreadable: bool,
}

impl Listing {
    pub fn files(&self) -> impl Iterator<Item = &IndexedFile> {
        self.directories.iter().flat_map(|files| files.iter())
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = Fact> {
        let packed =
            self.packs.iter().flat_map(|(_, words)| words.iter().copied().map(Fact::decode));
        self.files().flat_map(IndexedFile::facts).chain(packed)
    }

    /// The facts whose subject is one of `keys`, each with the state of its file.
    pub fn find_facts(&self, keys: &HashSet<TaskKey>) -> Vec<(Fact, State)> {
        let unpacked =
            self.files().flat_map(|file| file.facts().map(|it| (it, file.location.state)));
        let packed = self.packs.iter().flat_map(|(pack, words)| {
            find_words(words, keys).into_iter().map(|word| (Fact::decode(word), pack.state))
        });
        unpacked.filter(|(fact, _)| has_subject(*fact, keys)).chain(packed).collect()
    }

    /// A digest of the messages about each task. It is `None` unless all are packed, and so immutable.
    pub(super) fn digest_tasks(&self) -> HashMap<TaskKey, Option<u64>> {
        let mut digests = HashMap::<_, Option<u64>>::default();
        for (pack, words) in &self.packs {
            let seed = get_pack_key(pack);
            for word in words.iter() {
                let digest = digests.entry(TaskKey::from_word(*word)).or_insert(Some(0));
                *digest =
                    digest.map(|it| it.wrapping_add(xxh3_64_with_seed(&word.to_le_bytes(), seed)));
            }
        }
        let unpacked = self.files().flat_map(IndexedFile::facts).filter_map(Fact::subject);
        digests.extend(unpacked.map(|key| (key, None)));
        digests
    }

    /// Which of `keys` may have ended, as far as that is known without reading a file.
    pub fn find_endings(&self, keys: &HashSet<TaskKey>) -> Endings {
        let (facts, mut endings) = (self.find_facts(keys), Endings::default());
        for fact in &facts {
            match *fact {
                (Fact::Completes(key), _) => _ = endings.completed.insert(key),
                (Fact::Aborts(key), _) | (Fact::Assigns(key), State::Failed | State::Cancelled) => {
                    endings.aborted.insert(key);
                }
                _ => {}
            }
        }
        for (fact, state) in facts.into_iter().filter(|(_, state)| *state != State::Deferred) {
            if has_subject(fact, &endings.completed) || has_subject(fact, &endings.aborted) {
                let hash = xxh3_64_with_seed(&fact.encode(0).to_le_bytes(), state as u64);
                endings.digest = endings.digest.wrapping_add(hash);
            }
        }
        endings
    }

    /// Reads the selected files, and returns whether any has moved since it was listed.
    pub(super) fn read_files(
        &self,
        context: &Context,
        is_selected: impl Fn(&&IndexedFile) -> bool,
    ) -> Result<(Vec<StoredMessage>, bool), Error> {
        let read = |file: &IndexedFile| read_location(context, file.location.clone());
        let (mut messages, mut has_moved) = (Vec::new(), false);
        for file in
            map_parallel(self.files().filter(is_selected).collect(), PARALLEL_THRESHOLD, read)
        {
            has_moved |= file?.map(|file| messages.extend(file.ok())).is_none();
        }
        Ok((messages, has_moved))
    }

    /// Reads every copy of the messages about `keys`, and returns
    /// whether any has moved since it was listed.
    pub(super) fn read_messages(
        &self,
        context: &Context,
        keys: &HashSet<TaskKey>,
    ) -> Result<(Vec<StoredMessage>, bool), Error> {
        let (mut messages, mut has_moved) =
            self.read_files(context, |file| file.facts().any(|fact| has_subject(fact, keys)))?;
        let is_about_keys = |stored: &StoredMessage| {
            stored.message.task_id().is_some_and(|id| keys.contains(&TaskKey::of(&id)))
        };
        messages.retain(is_about_keys);
        let frames = self.packs.iter().filter_map(|(pack, words)| {
            let words = find_words(words, keys).into_iter();
            let frames: HashSet<u16> = words.map(Fact::decode_frame_index).collect();
            (!frames.is_empty()).then_some((pack, frames))
        });
        let read_pack = |(pack, frames): (&Pack, HashSet<u16>)| {
            let mut packed = Vec::new();
            let visit = |_, stored| packed.extend(Some(stored).filter(is_about_keys));
            read_frames(context, pack, |index| frames.contains(&index), visit)
                .map(|exists| exists.then_some(packed))
        };
        for packed in map_parallel(frames.collect(), MIN_PARALLEL_PACK_COUNT, read_pack) {
            has_moved |= packed?.map(|packed| messages.extend(packed)).is_none();
        }
        Ok((messages, has_moved))
    }
}

fn has_subject(fact: Fact, keys: &HashSet<TaskKey>) -> bool {
    fact.subject().is_some_and(|key| keys.contains(&key))
}

fn find_words(sorted_words: &[u64], keys: &HashSet<TaskKey>) -> Vec<u64> {
    const BINARY_SEARCH_COST: usize = 16;
    if keys.len() * BINARY_SEARCH_COST > sorted_words.len() {
        let words = sorted_words.iter().copied();
        return words.filter(|word| keys.contains(&TaskKey::from_word(*word))).collect();
    }
    let find = |key: &TaskKey| {
        let start = sorted_words.partition_point(|word| TaskKey::from_word(*word) < *key);
        let end = sorted_words.partition_point(|word| TaskKey::from_word(*word) <= *key);
        &sorted_words[start..end]
    };
    keys.iter().flat_map(find).copied().collect()
}

/// Visits each message of the selected frames. Returns false if the pack has been removed.
fn read_frames(
    context: &Context,
    pack: &Pack,
    is_selected: impl Fn(u16) -> bool,
    mut visit: impl FnMut(u16, StoredMessage),
) -> Result<bool, Error> {
    let Some(open_pack) = pack.open()? else { return Ok(false) };
    for (frame, index) in open_pack.frames().zip((0..=u16::MAX).cycle()) {
        if is_selected(index) {
            frame.for_each_entry(|frame, entry| {
                let is_message =
                    pack.mailbox.is_message_candidate(pack.state, &entry.name(), FileType::File);
                let file = is_message.then(|| decode_pack_entry(context, frame, &entry));
                file.into_iter().flatten().for_each(|stored| visit(index, stored));
            })?;
        }
    }
    Ok(true)
}

#[derive(Debug)]
pub(super) struct TaskIndex<'a> {
    context: &'a Context,
    /// Each is loaded on its first use.
    file_facts: Option<WordMap>,
    pack_facts: Option<WordMap>,
    /// The files of each directory whose ctime would show any change.
    snapshots: HashMap<PathBuf, (Timestamp, Arc<[IndexedFile]>)>,
}

impl<'a> TaskIndex<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, file_facts: None, pack_facts: None, snapshots: HashMap::default() }
    }

    /// Lists in the order in which messages move, so that a file that moves forward is found.
    pub fn list(&mut self, scope: ListingScope) -> Result<Listing, Error> {
        let root = &self.context.root;
        let directories = match scope {
            ListingScope::Root => list_directories(self.context, State::VARIANTS)?,
            ListingScope::Reports => {
                let states = State::VARIANTS.iter().copied().filter(|it| *it != State::Deferred);
                list_directories(self.context, &states.collect::<Vec<_>>())?
            }
            ListingScope::Open => list_directories(self.context, &State::OPEN)?,
            ListingScope::Directories(directories) => directories.to_vec(),
        };
        let mut listing = Listing::default();
        for (mailbox, state) in &directories {
            let files =
                skip_denied(self.list_directory(mailbox, *state, &mut listing.has_unreadable))?;
            listing.has_unreadable |= files.is_none();
            listing.directories.extend(files);
        }
        if let Some(facts) = &mut self.file_facts {
            facts.save(|| list_file_keys(self.context));
        }
        if let ListingScope::Root | ListingScope::Reports = scope {
            let mut packs = Vec::new();
            for (mailbox, state) in &directories {
                if matches!(state, State::Archive | State::Sent)
                    && skip_denied(mailbox.has_history())? == Some(true)
                {
                    packs.extend(skip_denied(Pack::list(mailbox, *state))?.into_iter().flatten());
                }
            }
            if !packs.is_empty() {
                let load = || WordMap::load(root.root_mailbox(), "packs.index");
                let facts = self.pack_facts.get_or_insert_with(load);
                listing.packs =
                    index_packs(self.context, facts, packs, &mut listing.has_unreadable);
            }
        }
        Ok(listing)
    }

    fn list_directory(
        &mut self,
        mailbox: &Mailbox,
        state: State,
        has_unreadable: &mut bool,
    ) -> Result<Arc<[IndexedFile]>, Error> {
        let (context, path) = (self.context, mailbox.directory(state));
        let Some(ctime) = store::stat(&path)?.map(|stat| stat.changed) else {
            return Ok(Arc::default());
        };
        if let Some((_, files)) = self.snapshots.get(&path).filter(|(time, _)| *time == ctime) {
            return Ok(Arc::clone(files));
        }
        let mut is_stable = context.now().duration_since(ctime) > CTIME_GRANULARITY;
        let (mut files, mut unread) = (Vec::new(), Vec::new());
        for entry in mailbox.list(state)? {
            if entry.kind != FileType::File {
                (*has_unreadable, is_stable) = (true, false);
                continue;
            }
            let load = || WordMap::load(context.root.root_mailbox(), "tasks.index");
            let location = Location::new(mailbox, state, entry.name);
            let key = get_file_key(&location, entry.inode);
            match key.and_then(|key| self.file_facts.get_or_insert_with(load).get(key)) {
                Some(words) => files.push(IndexedFile { location, words: Arc::clone(words) }),
                None => unread.push((key, location)),
            }
        }
        let read = |(key, location): (Option<u64>, Location)| {
            let file = skip_denied(read_location(context, location.clone()))?.flatten();
            Ok::<_, Error>(match file.map(|file| FileStatus::classify(context, file)) {
                Some(FileStatus::Read(stored)) => {
                    let words = Fact::list(&stored).iter().map(|fact| fact.encode(0)).collect();
                    let is_final = stored.is_cacheable() && stored.format.is_json();
                    Ok((key.filter(|_| is_final), IndexedFile { location, words }))
                }
                status => Err(matches!(status, Some(FileStatus::Unreadable(..)))),
            })
        };
        for result in map_parallel(unread, PARALLEL_THRESHOLD, read) {
            let result = result?;
            *has_unreadable |= matches!(result, Err(true)) && state != State::Failed;
            let Ok((key, file)) = result else {
                // Its writer may complete it in place, which leaves the directory's ctime alone.
                is_stable = false;
                continue;
            };
            if let Some((key, facts)) = key.zip(self.file_facts.as_mut()) {
                facts.insert(key, Arc::clone(&file.words));
            }
            files.push(file);
        }
        let files = Arc::from(files);
        if is_stable {
            self.snapshots.insert(path, (ctime, Arc::clone(&files)));
        }
        Ok(files)
    }
}

/// A corrupt pack contributes the frames before its damage, and is read again each time.
fn index_packs(
    context: &Context,
    facts: &mut WordMap,
    packs: Vec<Pack>,
    has_unreadable: &mut bool,
) -> Vec<(Pack, Arc<[u64]>)> {
    let (mut indexed, mut unread) = (Vec::new(), Vec::new());
    for pack in packs {
        match facts.get(get_pack_key(&pack)) {
            Some(words) => indexed.push((pack, Arc::clone(words))),
            None => unread.push(pack),
        }
    }
    let read = |pack: Pack| {
        let mut words = Vec::new();
        let result = read_frames(
            context,
            &pack,
            |_| true,
            |index, stored| {
                let facts = Fact::list(&stored).into_iter().filter(|fact| fact.subject().is_some());
                words.extend(facts.map(|fact| fact.encode(index)));
            },
        );
        words.sort_unstable();
        (pack, Arc::<[u64]>::from(words), matches!(result, Ok(true)))
    };
    for (pack, words, is_complete) in map_parallel(unread, 2, read) {
        *has_unreadable |= !is_complete;
        if is_complete {
            facts.insert(get_pack_key(&pack), Arc::clone(&words));
        }
        indexed.push((pack, words));
    }
    facts.save(|| indexed.iter().map(|(pack, _)| get_pack_key(pack)).collect());
    indexed
}

fn list_directories(context: &Context, states: &[State]) -> Result<Vec<(Mailbox, State)>, Error> {
    let mailboxes = context.root.list_candidate_mailboxes()?;
    Ok(states.iter().flat_map(|state| mailboxes.iter().map(|it| (it.clone(), *state))).collect())
}

fn list_file_keys(context: &Context) -> Vec<u64> {
    let mut keys = Vec::new();
    for (mailbox, state) in list_directories(context, State::VARIANTS).unwrap_or_default() {
        for entry in mailbox.list(state).unwrap_or_default() {
            keys.extend(get_file_key(&Location::new(&mailbox, state, entry.name), entry.inode));
        }
    }
    keys
}

/// Equal in every state, and for the sender's copy. `None` for a name that can be reused.
fn get_file_key(location: &Location, inode: u64) -> Option<u64> {
    file_name::parse_uuid(location.file_name()).map(|id| xxh3_64_with_seed(id.as_bytes(), inode))
}

fn get_pack_key(pack: &Pack) -> u64 {
    let name = pack.path().file_name().unwrap_or_default().as_encoded_bytes();
    xxh3_64_with_seed(name, xxh3_64(pack.mailbox.name().as_str().as_bytes()))
}

/// What this user may not read is no part of their view of the root.
fn skip_denied<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_permission_denied() => Ok(None),
        result => result.map(Some),
    }
}
