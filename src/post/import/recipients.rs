//! Reads a source file, and resolves the sender, recipients and state of each message.

use std::path::{Path, PathBuf};

use super::options::ImportOptions;
use super::record::ExportedRecord;
use super::source_layout::{SourceDirectoryKind, SourceLayout, describe_auxiliary_file};
use crate::format::{
    Code, DeadLetter, ExtractedMessage, InputKind, MAX_BATCH_BYTES, Problem, Reader, SourceText,
    extract_messages,
};
use crate::message::{AgentName, Timestamp};
use crate::post::error::{Error, Result};
use crate::store::{
    DeadLetterReason, ORIGINAL_SUFFIX, REASON_SUFFIX, Root, State, file_name, read_input,
};

/// A file, or part of one, that was not imported.
#[derive(Debug)]
pub struct SkippedInput {
    /// The file.
    pub path: PathBuf,
    /// The line of the message or the error.
    pub line: usize,
    /// Why it was skipped.
    pub reason: Error,
}

impl SkippedInput {
    fn new(path: &Path, line: usize, reason: impl Into<Error>) -> Self {
        Self { path: path.to_owned(), line, reason: reason.into() }
    }
}

/// A message with its destination.
pub(super) struct ResolvedMessage<'a> {
    pub path: &'a Path,
    /// Its path in the root that exported it, if it is a record.
    pub exported_path: Option<PathBuf>,
    pub extracted: ExtractedMessage,
    /// The mtime of its file.
    pub modified: Timestamp,
    /// The sender after renaming, if the message or its directory names one.
    pub sender: Option<AgentName>,
    pub recipients: Vec<AgentName>,
    pub state: State,
    /// Why it failed, if it goes into `failed/`.
    pub failure: Option<Box<DeadLetterReason>>,
    pub is_sender_copy: bool,
    /// Whether it is restored to its sender's mailbox, which `recipients` then names.
    pub is_outgoing: bool,
    /// How many attempts had begun, if it goes into `claimed/`.
    pub attempts: u32,
    /// The agent that had claimed it, before renaming.
    pub worker: Option<AgentName>,
    /// The due time in its file name. After `retry --delay`, no field has it.
    pub due_time: Option<Timestamp>,
}

impl ResolvedMessage<'_> {
    pub fn to_skipped(&self, reason: impl Into<Error>) -> SkippedInput {
        SkippedInput::new(self.path, self.extracted.start.line, reason)
    }

    /// Sets the destination to the mailbox and state that `record` names.
    fn apply_record(&mut self, record: ExportedRecord, root: &Root, options: &ImportOptions) {
        // Routing would give each copy a new id, which a second import could not recognize.
        let is_fan_out = record.state == State::Outbox
            && (self.recipients.len() > 1
                || self.recipients.iter().any(|name| root.is_group(name)));
        (self.is_sender_copy, self.exported_path) = (record.is_outgoing, Some(record.path));
        if record.is_outgoing && (is_fan_out || options.state.is_some()) {
            self.state = options.state.unwrap_or(State::Inbox);
            return;
        }
        self.recipients = Vec::from_iter(options.resolve_name(&record.owner));
        self.state = options.state.unwrap_or(record.state);
        (self.is_outgoing, self.attempts) = (record.is_outgoing, record.attempts);
        (self.worker, self.due_time) = (record.worker, record.due_time);
        if self.state == State::Failed {
            let mut failure = record.failure.unwrap_or_else(|| DeadLetterReason {
                reason: "it had failed before it was imported".to_owned(),
                attempts: record.attempts,
                ..DeadLetterReason::default()
            });
            failure.undelivered = record.is_outgoing;
            self.failure = Some(failure.into());
        }
    }
}

/// The result of reading one source file.
#[derive(Default)]
pub(super) struct FileMessages<'a> {
    pub messages: Vec<ResolvedMessage<'a>>,
    pub skipped: Vec<SkippedInput>,
    /// The directory that it is in, if that has an inbox but is not its recipient's.
    pub shared_directory: Option<PathBuf>,
}

/// `source` is the deepest path that contains everything that is being imported.
pub(super) fn read_source_file<'a>(
    path: &'a Path,
    source: Option<&Path>,
    root: &Root,
    options: &ImportOptions,
) -> FileMessages<'a> {
    let mut file = FileMessages::default();
    let (bytes, modified) = match read_contents(path) {
        Ok(loaded) => loaded,
        Err(reason) => {
            return FileMessages { skipped: vec![SkippedInput::new(path, 1, reason)], ..file };
        }
    };
    let name_kind = InputKind::from_name(path, InputKind::AnyMessage);
    // Source files often have several values in one `.json` file, so that is not an error.
    let input_kind =
        if name_kind == InputKind::AnyMessage { name_kind } else { InputKind::JsonStream };
    let reader = Reader { input_kind, lines: options.lines, ..Reader::default() };
    let (layout, mut failure) = inspect_location(path);
    let mut text = SourceText::decode(&bytes);
    if layout.kind == SourceDirectoryKind::Failed
        && let Some(DeadLetter { reason, is_retried, original }) = DeadLetter::parse(&text.text)
    {
        if is_retried {
            let problem = Problem::new(Code::NotAMessage, "its message is back in the inbox", "");
            return FileMessages { skipped: vec![SkippedInput::new(path, 1, problem)], ..file };
        }
        (failure.reason, text.text) = (reason, original.to_owned().into());
    }
    // Importing it whole would give every message to the first recipient.
    if layout.kind == SourceDirectoryKind::Outbox
        && let Some(problem) = reader.find_second_header(&text)
    {
        file.skipped.push(SkippedInput::new(path, problem.line, problem));
        return file;
    }
    let results = extract_messages(&reader, &text, layout.kind == SourceDirectoryKind::Inbox);

    let is_list = match name_kind {
        InputKind::Json => text.text.trim_start().starts_with('['),
        other => other == InputKind::JsonLines,
    };
    let messages = results.iter().flatten().map(|extracted| &extracted.message);
    // In a tree of mailboxes, `--to` must not redirect every agent's messages.
    let is_only_mailbox = source
        .zip(layout.owner_directory.as_ref())
        .is_some_and(|(source, directory)| source.starts_with(directory));
    let explicit =
        options.to.as_ref().filter(|_| is_only_mailbox && layout.kind.belongs_to_recipient());
    let recipient_in_name = layout.find_recipient_in_name(path, is_list, messages.clone());
    let is_confirmed = |name: &&str| {
        messages.clone().any(|message| message.recipient().eq_ignore_ascii_case(name))
    };
    let recipient = recipient_in_name
        .filter(is_confirmed)
        .or(explicit.map(AgentName::as_str))
        .or(recipient_in_name);
    if recipient.is_some() && recipient != layout.owner_name() {
        file.shared_directory = layout.owner_directory.clone();
    }
    let owner = recipient.or(layout.owner_name());
    // For a message file in a mailbox, its directory is more recent than any exported record.
    let is_in_mailbox =
        !is_list && layout.owner_directory.is_some() && layout.kind != SourceDirectoryKind::Other;

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    for result in results {
        let mut extracted = match result {
            Ok(extracted) => extracted,
            Err(problem) => {
                file.skipped.push(SkippedInput::new(path, problem.line, problem));
                continue;
            }
        };
        let record = if is_in_mailbox { None } else { ExportedRecord::remove_from(&mut extracted) };
        let state =
            if extracted.is_processed { State::Archive } else { layout.kind.target_state() };
        let mut resolved = ResolvedMessage {
            path,
            exported_path: None,
            modified,
            sender: resolve_sender(&extracted, &layout, options),
            recipients: resolve_recipients(&extracted, &layout, owner, options).unwrap_or_default(),
            state: options.state.unwrap_or(state),
            failure: None,
            is_sender_copy: layout.kind.belongs_to_sender(),
            is_outgoing: false,
            attempts: 0,
            worker: file_name::parse_worker(&name),
            due_time: file_name::parse_due_time(&name),
            extracted,
        };
        if let Some(record) = record {
            resolved.apply_record(record, root, options);
        }
        if resolved.state == State::Failed {
            resolved.failure.get_or_insert_with(|| failure.clone().into());
        }
        if resolved.recipients.is_empty() {
            file.skipped.push(resolved.to_skipped(Error::NoRecipient));
        } else {
            file.messages.push(resolved);
        }
    }
    file
}

/// Returns the layout around `path`, and the failure reason of a file in `failed/`.
fn inspect_location(path: &Path) -> (SourceLayout, DeadLetterReason) {
    let mut layout = SourceLayout::detect(path);
    if layout.kind.target_state() != State::Failed {
        return (layout, DeadLetterReason::default());
    }
    let failure = DeadLetterReason::read_for_import(path);
    if failure.undelivered {
        layout.kind = SourceDirectoryKind::Undelivered;
    }
    // It goes to its recipient, so a retry no longer belongs in an outbox.
    (layout, DeadLetterReason { undelivered: false, ..failure })
}

/// Returns why `path` is skipped without being read, if it is.
fn find_skip_reason(path: &Path) -> Option<Problem> {
    let name = path.file_name()?.to_string_lossy();
    let is_in =
        |state: State| path.parent().is_some_and(|directory| directory.ends_with(state.as_str()));
    let (code, message) = if file_name::is_temporary_or_hidden(&name) {
        (Code::NotAMessage, "hidden, temporary and lock files are not messages")
    } else if is_in(State::Sent) && name.ends_with(ORIGINAL_SUFFIX) {
        (Code::NotAMessage, "it is the original of a routed message in the same directory")
    } else if is_in(State::Failed) && name.ends_with(REASON_SUFFIX) {
        (Code::NotAMessage, "it is the reason file of a failed message")
    } else if name.ends_with(file_name::PACK_SUFFIX) {
        (Code::UnreadableFile, "it is a pack; run `tar --zstd -xf` on it in its agent's directory")
    } else {
        (Code::NotAMessage, describe_auxiliary_file(path)?)
    };
    Some(Problem::new(code, message, ""))
}

fn read_contents(path: &Path) -> Result<(Vec<u8>, Timestamp), Error> {
    if let Some(problem) = find_skip_reason(path) {
        return Err(problem.into());
    }
    let contents = read_input(path, MAX_BATCH_BYTES)?;
    let bytes = contents.bytes.ok_or_else(|| Problem::too_large("the file", MAX_BATCH_BYTES))?;
    Ok((bytes, contents.modified))
}

fn resolve_sender(
    extracted: &ExtractedMessage,
    layout: &SourceLayout,
    options: &ImportOptions,
) -> Option<AgentName> {
    let owner = layout.owner_name().filter(|_| layout.kind.belongs_to_sender());
    options.resolve_name(&extracted.message.sender()).or_else(|| options.resolve_name(owner?))
}

fn resolve_recipients(
    extracted: &ExtractedMessage,
    layout: &SourceLayout,
    owner: Option<&str>,
    options: &ImportOptions,
) -> Option<Vec<AgentName>> {
    let addressed = options.resolve_names(&extracted.message.recipient());
    let owner = owner.and_then(|owner| options.resolve_names(owner));
    let file_owner = extracted.owner.as_deref().and_then(|name| options.resolve_names(name));
    let recipients = if layout.kind.belongs_to_sender() {
        addressed
    } else if !layout.kind.belongs_to_recipient() {
        // An agent's directory also has notes, so only a file with a sender counts as a message.
        file_owner.or(addressed).or(owner.filter(|_| !extracted.message.sender().is_empty()))
    } else if layout.is_direct {
        // The inbox that a message reached takes precedence over its recipient field.
        file_owner.or(owner).or(addressed)
    } else {
        file_owner.or(addressed).or(owner)
    };
    recipients.or_else(|| Some(vec![options.to.clone()?]))
}
