//! A message together with the file that stores it.

mod read;
mod record;
mod reply;

use std::borrow::Cow;
use std::fmt;

use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(crate) use read::{
    DEBOUNCE_INTERVAL, decode_message, decode_pack_entry, decode_read_result,
    get_debounce_deadline, parse_source, read_in_directory, read_location,
};

use super::context::Context;
use super::handle::{HandleKind, PrefixCollisions, format_fingerprint};
use crate::format::{Code, Format, InputKind, ParseResult, Problem};
use crate::message::{JsonKind, Message, Object, Timestamp, UNKNOWN_SENDER, VERSION, id};
use crate::store::cache::order::{OrderRecord, SortKey};
use crate::store::{FileVersion, Location, State, file_name};

/// A message in a root. Any required field that its file lacks has been filled in.
#[derive(Clone, Debug)]
pub struct StoredMessage {
    /// The message, under the envelope format's field names.
    pub message: Message,
    /// The format of the file.
    pub format: Format,
    /// The validation errors and warnings of the file.
    pub problems: Box<[Problem]>,
    /// Where the file is.
    pub location: Location,
    /// The message's timestamp, or else the file's modification time.
    pub time: Timestamp,
    /// The message's identity: a hash of its bytes and its recipient. It is the same for the
    /// sender's copy, and in any state. An id is no identity, since anyone can copy one.
    pub fingerprint: u64,
    pub(crate) modified: Timestamp,
    pub(crate) size: u32,
    pub(crate) handle_kind: HandleKind,
}

/// A file that contains no readable message.
#[derive(Clone, Debug)]
pub struct UnreadableFile {
    /// Where the file is.
    pub location: Location,
    /// Why it cannot be read.
    pub problem: Problem,
    /// `None` if the file could not be opened.
    pub(crate) modified: Option<Timestamp>,
}

pub(crate) type ReadResult = Result<StoredMessage, Box<UnreadableFile>>;

pub(crate) fn get_location(file: &ReadResult) -> &Location {
    file.as_ref().map_or_else(|unreadable| &unreadable.location, |stored| &stored.location)
}

/// The owner of the mailbox, or for outgoing messages the `recipient` field.
pub(crate) fn get_recipient<'a>(location: &'a Location, message: &'a Message) -> Cow<'a, str> {
    if location.state.is_outgoing() {
        message.recipient()
    } else {
        location.agent().as_str().into()
    }
}

/// Equal for all spellings of one name.
pub(crate) fn hash_agent_name(name: &str) -> u64 {
    xxh3_64(name.trim_start_matches('@').to_ascii_lowercase().as_bytes())
}

pub(crate) fn compute_fingerprint(bytes: &[u8], recipient: &str) -> u64 {
    xxh3_64_with_seed(bytes, hash_agent_name(recipient))
}

impl StoredMessage {
    pub(crate) fn new(
        location: Location,
        parsed: ParseResult,
        bytes: &[u8],
        modified: Timestamp,
    ) -> ReadResult {
        let ParseResult { format: Some(format), message: Some(message), problems } = parsed else {
            let fallback = || Problem::new(Code::NotAMessage, "this is not a message", "");
            let problem = parsed.problems.into_iter().next().unwrap_or_else(fallback);
            return Err(Box::new(UnreadableFile { location, problem, modified: Some(modified) }));
        };
        let mut stored = Self {
            fingerprint: compute_fingerprint(bytes, &get_recipient(&location, &message)),
            handle_kind: HandleKind::select(&message.id(), location.file_name()),
            time: message.timestamp().unwrap_or(modified),
            problems: problems.into(),
            message,
            format,
            location,
            modified,
            size: bytes.len() as u32,
        };
        if !stored.problems.is_empty() || !format.is_json() {
            stored.fill_required_fields();
        }
        Ok(stored)
    }

    fn fill_required_fields(&mut self) {
        let (fingerprint, has_text) = (self.fingerprint_text(), self.message.text().is_some());
        let recipient =
            if self.location.state.is_outgoing() { "" } else { self.location.agent().as_str() };
        let defaults = [
            ("type", if has_text { "text" } else { "message" }),
            ("id", &fingerprint),
            ("sender", UNKNOWN_SENDER),
            ("recipient", recipient),
            ("version", VERSION),
        ];
        for (key, default) in defaults {
            let value =
                self.message.fields().get(key).filter(|value| value.kind() != JsonKind::Null);
            let text =
                value.map(|value| value.to_plain().into_owned()).filter(|text| !text.is_empty());
            self.message.set(key, text.as_deref().unwrap_or(default));
        }
        if self.message.timestamp().is_none() {
            self.message.set("timestamp", self.time.to_string());
        }
        if self.message.fields().get("priority").is_some() {
            self.message.set("priority", self.message.priority().as_str());
        }
        self.message.set_if_missing("content", Object::new);
    }

    /// A short name for this message, which `archive`, `reply` and `show` accept.
    pub fn handle(&self) -> String {
        let id = self.message.id();
        match (self.handle_kind, id.get(..id::SHORT_LENGTH)) {
            (HandleKind::Prefix, Some(prefix)) => prefix.to_owned(),
            (HandleKind::Fingerprint, _) => self.fingerprint_text(),
            _ => id.into_owned(),
        }
    }

    /// Whether the file violates its format's specification.
    pub fn is_flawed(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }

    /// Whether its `expires_at` has passed at `now`.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.message.expires_at().is_some_and(|expiry| expiry <= now)
    }

    pub(crate) fn fingerprint_text(&self) -> String {
        format_fingerprint(self.fingerprint)
    }

    pub(crate) fn uuid(&self) -> Option<Uuid> {
        id::parse(&self.message.id())
    }

    /// Lengthens the handle if another message would match it too.
    pub(crate) fn disambiguate_handle(&mut self, collisions: &PrefixCollisions) {
        if let Some(id) = (!collisions.is_empty()).then(|| self.uuid()).flatten() {
            self.handle_kind = self.handle_kind.max(collisions.get_required_kind(id));
        }
    }

    /// Whether a prefix of the file would parse too, so that its writer may not have finished.
    pub(crate) fn may_be_incomplete(&self) -> bool {
        let kind = InputKind::from_name(self.location.file_name(), InputKind::AnyMessage);
        !self.format.is_json() || kind == InputKind::JsonLines
    }

    /// Whether the file name contains the message's id, so that name and inode identify the contents.
    pub(crate) fn is_cacheable(&self) -> bool {
        file_name::parse_uuid(&self.location.name).is_some_and(|id| Some(id) == self.uuid())
    }

    /// Whether it is offered whatever the state of the root, so that it needs no admission.
    pub(crate) fn is_unconditional(&self, context: &Context) -> bool {
        let Self { message, location, .. } = self;
        let may_have_ended = location.state == State::Claimed || self.is_relayed(context);
        message.not_before() == Ok(None)
            && message.depends_on().is_empty()
            && !message.is_cancellation()
            && !message.attachments().is_ok_and(|attachments| !attachments.is_empty())
            && !(may_have_ended && message.assigned_task_id().is_some())
            && (message.in_reply_to().is_none() || file_name::is_generated(&location.name))
    }

    pub(crate) fn is_relayed(&self, context: &Context) -> bool {
        context.root.config().remote().iter().any(|name| name.matches(&self.message.sender()))
    }

    /// Whether it is delivered after all JSON files. Valid legacy text is not: it has a front matter,
    /// and so a time and a priority of its own.
    pub(crate) fn is_ordered_as_text(&self) -> bool {
        !self.format.is_json() && (self.format != Format::Legacy || self.is_flawed())
    }

    /// `None` for a cancellation, which every scan must read so that it precedes its target.
    pub(crate) fn to_order_record(&self, context: &Context) -> Option<OrderRecord> {
        (!self.message.cancels_another()).then(|| OrderRecord {
            sort_key: self.sort_key(),
            id: self.uuid(),
            is_text: self.is_ordered_as_text(),
            is_unconditional: self.is_unconditional(context),
        })
    }

    /// Its time, for ordering it after earlier messages. A timestamp in whole seconds is refined by
    /// the file's mtime, since it can follow a more precise one of the same second.
    pub(crate) fn precise_time(&self) -> Timestamp {
        let (seconds, nanos) = self.time.to_unix();
        match nanos == 0 && self.modified.duration_since(self.time).as_secs() < 2 {
            true => self.modified.clamp(self.time, Timestamp::from_unix(seconds, u32::MAX)),
            false => self.time,
        }
    }

    pub(crate) fn sort_key(&self) -> SortKey {
        let to_seconds = |time: Timestamp| time.to_unix().0.clamp(0, u32::MAX.into()) as u32;
        SortKey {
            priority: self.message.priority(),
            time: self.time,
            version: FileVersion { size: self.size, modified: self.modified },
            expiry: self.message.expires_at().map_or(u32::MAX, to_seconds),
            fingerprint: self.fingerprint,
        }
    }

    /// The name that an outbox file gets in the recipient's inbox.
    pub(crate) fn delivery_name(&self) -> String {
        let (id, own_name) =
            (self.message.id(), file_name::strip_staging_suffix(self.location.file_name()));
        // A writer that follows the specification expects the file to keep its name.
        if file_name::parse_id(&own_name) == Some(&id) {
            own_name.into_owned()
        } else {
            file_name::for_message(self.time, &id)
        }
    }
}

impl UnreadableFile {
    /// Whether the bytes are invalid. Only such a file is moved to `failed/`: an I/O error may be
    /// transient, and valid JSON that is not a message may be another program's state.
    pub(crate) fn is_corrupt(&self) -> bool {
        !matches!(self.problem.code, Code::UnreadableFile | Code::NotAMessage)
    }
}

impl fmt::Display for UnreadableFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.location.path().display())?;
        if self.problem.span != (0..0) {
            write!(f, ":{}:{}", self.problem.line, self.problem.column)?;
        }
        write!(f, ": {}", self.problem)
    }
}
