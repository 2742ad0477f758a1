//! Checks messages as one set: their ids, replies, task statuses and dependencies.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::files::ValidatedMessage;
use crate::format::{
    Code, FieldPath, Format, PROVENANCE_KEY, ParseResult, Position, Problem, Reader,
    RelatedPosition, SourceSpan, derive_subject, locate_problem, quote,
};
use crate::message::{Json, JsonKind, Kind, Message, Object, Timestamp};
use crate::post::draft::DELIVERY_FIELD;
use crate::post::error::join;
use crate::post::parallel::{PARALLEL_THRESHOLD, join_parallel, map_parallel};
use crate::post::task::{find_cycle, find_late_statuses};
use crate::post::task_event::{IdHash, TaskChange, TaskEvent};

/// Finding each takes linear time.
const MAX_CYCLE_COUNT: usize = 100;
const MAX_NAMED_TASKS: usize = 10;
/// The fields that can differ between copies, or whose text can.
const UNCOMPARED_KEYS: [&str; 9] = [
    "id",
    "recipient",
    "version",
    PROVENANCE_KEY,
    DELIVERY_FIELD,
    "type",
    "sender",
    "timestamp",
    "priority",
];

const ID: FieldPath = ("id", None);
const TIMESTAMP: FieldPath = ("timestamp", None);
const IN_REPLY_TO: FieldPath = ("in_reply_to", None);
const TASK_ID: FieldPath = ("content", Some("task_id"));
const STATUS: FieldPath = ("content", Some("status"));
const DEPENDS_ON: FieldPath = ("content", Some("depends_on"));

/// A validated message that owns its text, so that it can be kept until the whole set is read.
#[derive(Debug)]
pub struct RetainedMessage {
    text: String,
    start: Position,
    format: Option<Format>,
    problems: Vec<Problem>,
    /// `None` if it is unreadable. The whole message would double the memory.
    keys: Option<MessageKeys>,
}

/// What links a message to others.
#[derive(Debug)]
struct MessageKeys {
    id: Option<IdHash>,
    original_id: Option<IdHash>,
    time: Option<Timestamp>,
    kind: Option<Kind>,
    is_automatic: bool,
    event: Option<Box<TaskEvent>>,
}

impl From<ValidatedMessage<'_>> for RetainedMessage {
    fn from(ValidatedMessage { span, parsed }: ValidatedMessage) -> Self {
        let hash = |id: Cow<str>| (!id.is_empty()).then(|| IdHash::of(&id));
        let keys = parsed.message.as_ref().map(|message| {
            let time = message.timestamp();
            MessageKeys {
                id: hash(message.id()),
                original_id: message.in_reply_to().and_then(hash),
                time,
                kind: message.known_kind(),
                is_automatic: message.is_automatic(),
                event: TaskEvent::parse(message, time.unwrap_or_default()).map(Box::new),
            }
        });
        let ParseResult { format, problems, .. } = parsed;
        Self { text: span.text.to_owned(), start: span.start, format, problems, keys }
    }
}

impl RetainedMessage {
    /// Returns its text and its problems. The message in the result has no fields.
    pub fn to_validated(&self) -> ValidatedMessage<'_> {
        let (format, problems) = (self.format, self.problems.clone());
        let message = self.keys.as_ref().map(|_| Message::default());
        ValidatedMessage { span: self.span(), parsed: ParseResult { format, message, problems } }
    }

    fn span(&self) -> SourceSpan<'_> {
        SourceSpan::new(&self.text, self.start)
    }

    fn reparse(&self) -> Message {
        Reader { format: self.format, ..Reader::default() }
            .read(self.span())
            .message
            .unwrap_or_default()
    }

    fn locate(&self, field: FieldPath, problem: Problem) -> Problem {
        locate_problem(self.span(), self.format, field, problem)
    }
}

/// A readable message of the set.
#[derive(Clone, Copy)]
struct Entry<'a> {
    /// The index of its file, and its index in that file.
    indexes: [usize; 2],
    retained: &'a RetainedMessage,
    keys: &'a MessageKeys,
}

/// A problem at a field of one message, and optionally a field of another.
struct Finding {
    at: ([usize; 2], FieldPath),
    related: Option<([usize; 2], FieldPath)>,
    problem: Problem,
}

impl Entry<'_> {
    fn report(self, field: FieldPath, code: Code, message: String, hint: &str) -> Finding {
        Finding {
            at: (self.indexes, field),
            related: None,
            problem: Problem::new(code, message, hint),
        }
    }
}

impl Finding {
    fn with_related(self, other: Entry, field: FieldPath) -> Self {
        Self { related: Some((other.indexes, field)), ..self }
    }
}

/// Adds the problems of the set to the messages of `files`.
pub fn check_conversation(files: &mut [(PathBuf, Vec<RetainedMessage>)]) {
    let mut entries = Vec::new();
    for (file_index, (_, messages)) in files.iter().enumerate() {
        for (index, retained) in messages.iter().enumerate() {
            if let Some(keys) = &retained.keys {
                entries.push(Entry { indexes: [file_index, index], retained, keys });
            }
        }
    }
    let (mut findings, task_findings) = join_parallel(
        || Vec::from_iter(check_ids(&entries).into_iter().chain(check_cycles(&entries))),
        || check_tasks(&entries),
    );
    findings.extend(task_findings);
    // Many findings can relate to one large message.
    let mut positions = HashMap::default();
    for (related, finding) in findings.iter().filter_map(|it| Some((it.related?, it))) {
        let ([file_index, index], field) = related;
        positions.entry(related).or_insert_with(|| {
            let (path, messages) = &files[file_index];
            let Problem { line, column, .. } =
                messages[index].locate(field, finding.problem.clone());
            RelatedPosition { path: path.display().to_string(), line, column }
        });
    }
    let locate = |Finding { at: ([file_index, index], field), related, mut problem }| {
        if let Some(position @ RelatedPosition { path, line, column }) =
            related.map(|it| &positions[&it])
        {
            problem.message += &format!(" at {path}:{line}:{column}");
            problem.related = Some(position.clone().into());
        }
        (file_index, index, files[file_index].1[index].locate(field, problem))
    };
    for (file_index, index, problem) in map_parallel(findings, PARALLEL_THRESHOLD, locate) {
        let problems = &mut files[file_index].1[index].problems;
        problems
            .insert(problems.partition_point(|it| it.span.start <= problem.span.start), problem);
    }
}

fn check_ids(entries: &[Entry]) -> Vec<Finding> {
    let (mut by_id, mut identities) = (HashMap::default(), HashMap::default());
    let mut findings = Vec::new();
    for entry in entries {
        let Some(id) = entry.keys.id else { continue };
        let first: &mut Entry = by_id.entry(id).or_insert(*entry);
        if first.indexes != entry.indexes
            && first.retained.text != entry.retained.text
            && hash_identity(&entry.retained.reparse())
                != *identities.entry(id).or_insert_with(|| hash_identity(&first.retained.reparse()))
        {
            let message = format!(
                "the id {} is also that of a different message",
                quote(&entry.retained.reparse().id())
            );
            let finding = entry.report(ID, Code::DuplicateId, message, "give one of them a new id");
            findings.push(finding.with_related(*first, ID));
        }
    }
    for reply in entries {
        let Some(original_id) = reply.keys.original_id else { continue };
        match by_id.get(&original_id).filter(|_| reply.keys.id != Some(original_id)) {
            None => {
                let id = quote(&reply.retained.reparse().in_reply_to().unwrap_or_default());
                let message = format!("no other message has the id {id}");
                let hint = "correct `in_reply_to`, or add the original to the files";
                findings.push(reply.report(IN_REPLY_TO, Code::MissingOriginal, message, hint));
            }
            Some(original) if is_earlier(reply.keys.time, original.keys.time) => {
                let message = "the reply is earlier than its original".into();
                let hint = "correct one of the two times";
                let finding = reply.report(TIMESTAMP, Code::ReplyBeforeOriginal, message, hint);
                findings.push(finding.with_related(*original, TIMESTAMP));
            }
            Some(_) => {}
        }
    }
    findings
}

/// Returns a hash that is equal for messages that differ only in recipient, format and key order.
fn hash_identity(message: &Message) -> u128 {
    let derived_subject = derive_subject(message);
    let is_significant = |(key, value): &(&str, Json)| match *key {
        "subject" => value.to_plain() != derived_subject,
        _ => !UNCOMPARED_KEYS.contains(key) && value.kind() != JsonKind::Null,
    };
    let fields = message.fields().iter().filter(is_significant).collect::<Object>().to_json();
    let mut value = serde_json::from_str(&fields).unwrap_or(Value::String(fields));
    value.sort_all_objects();
    let (kind, sender) = (message.kind().to_lowercase(), message.sender().to_lowercase());
    xxh3_128(
        format!("{:?} {value}", (kind, sender, message.timestamp(), message.priority())).as_bytes(),
    )
}

/// A time in whole seconds can follow a more precise one of the same second.
fn is_earlier(time: Option<Timestamp>, other: Option<Timestamp>) -> bool {
    time.zip(other).is_some_and(|(time, other)| match time.to_unix() {
        (_, 0) => other.duration_since(time) >= Duration::from_secs(1),
        _ => time < other,
    })
}

type TaskMessages<'a> = Vec<(Entry<'a>, &'a TaskEvent)>;

fn check_tasks(entries: &[Entry]) -> Vec<Finding> {
    let mut by_task: HashMap<String, TaskMessages> = HashMap::default();
    for entry in entries {
        if let Some(event) = &entry.keys.event {
            by_task.entry(event.task_id.to_lowercase()).or_default().push((*entry, event));
        }
    }
    let check_task = |messages: &TaskMessages| {
        let unknown = check_references(messages, &by_task);
        unknown.into_iter().chain(check_status_order(messages)).collect::<Vec<_>>()
    };
    let findings = map_parallel(by_task.values().collect(), PARALLEL_THRESHOLD, check_task);
    findings.into_iter().flatten().collect()
}

fn get_dependencies(event: &TaskEvent) -> Option<&[String]> {
    match &event.change {
        TaskChange::Assigned(assignment) => Some(&assignment.depends_on),
        _ => None,
    }
}

/// Finds the statuses and dependencies among one task's `messages` that name an unassigned task.
fn check_references(
    messages: &TaskMessages,
    by_task: &HashMap<String, TaskMessages>,
) -> Vec<Finding> {
    let has_assignment =
        |it: &TaskMessages| it.iter().any(|(_, it)| get_dependencies(it).is_some());
    let is_unknown = |id: &&String| !by_task.get(&id.to_lowercase()).is_some_and(has_assignment);
    let (is_assigned, mut findings) = (has_assignment(messages), Vec::new());
    let hint = "correct the task id, or add its assignment to the files";
    for (entry, event) in messages {
        // The identifier of a report need not be a task.
        if !is_assigned && entry.keys.kind == Some(Kind::TaskStatus) {
            let message = format!("no message assigns the task {}", quote(&event.task_id));
            findings.push(entry.report(TASK_ID, Code::UnknownTask, message, hint));
        }
        let dependencies = get_dependencies(event).unwrap_or_default();
        for id in dependencies.iter().filter(is_unknown).take(MAX_NAMED_TASKS) {
            let message = format!("no message assigns the dependency {}", quote(id));
            findings.push(entry.report(DEPENDS_ON, Code::UnknownDependency, message, hint));
        }
    }
    findings
}

fn check_status_order(messages: &TaskMessages) -> Vec<Finding> {
    // An agent's own `error` fails its task on the board, but the agent can recover from it.
    let is_own_error = |it: &MessageKeys| it.kind == Some(Kind::Error) && !it.is_automatic;
    let ordered =
        messages.iter().filter(|(it, _)| it.keys.time.is_some() && !is_own_error(it.keys));
    let late = find_late_statuses(ordered.map(|(_, event)| *event).collect());
    if late.is_empty() {
        return Vec::new();
    }
    let by_address: HashMap<_, _> =
        messages.iter().map(|(entry, event)| (std::ptr::from_ref(*event), *entry)).collect();
    let report = |events: [&TaskEvent; 2]| {
        let [entry, ending] = events.map(|event| by_address[&std::ptr::from_ref(event)]);
        let message = format!("the task {} had already ended", quote(&events[0].task_id));
        let hint = "correct the status or its time, or assign the task again before it";
        entry.report(STATUS, Code::StatusAfterEnd, message, hint).with_related(ending, STATUS)
    };
    late.into_iter().map(report).collect()
}

fn check_cycles(entries: &[Entry]) -> Vec<Finding> {
    // The latest assignment of a task replaces the earlier ones.
    let mut latest: HashMap<String, (Entry, &TaskEvent)> = HashMap::default();
    let mut start_ids = Vec::new();
    for (entry, event) in entries.iter().filter_map(|it| Some((*it, it.keys.event.as_deref()?))) {
        let Some(dependencies) = get_dependencies(event) else { continue };
        start_ids.extend((!dependencies.is_empty()).then(|| event.task_id.clone()));
        let current = latest.entry(event.task_id.to_lowercase()).or_insert((entry, event));
        if event.time > current.1.time {
            *current = (entry, event);
        }
    }
    let mut dependencies: HashMap<String, Vec<String>> = HashMap::default();
    for (key, (_, event)) in &latest {
        if let Some(ids) = get_dependencies(event).filter(|ids| !ids.is_empty()) {
            dependencies.insert(key.clone(), ids.to_vec());
        }
    }
    let mut findings = Vec::new();
    while findings.len() < MAX_CYCLE_COUNT
        && let Some(cycle) = find_cycle(&dependencies, &start_ids)
    {
        let [first, second] = [cycle[0], cycle[1]].map(|id| id.to_lowercase());
        let rest = if cycle.len() > MAX_NAMED_TASKS { " → …" } else { "" };
        let ids = join(cycle.into_iter().take(MAX_NAMED_TASKS), " → ");
        let message = format!("the dependencies form the cycle {ids}{rest}, which continues");
        let hint = "remove one of them from `depends_on`";
        let finding = latest[&first].0.report(DEPENDS_ON, Code::DependencyCycle, message, hint);
        findings.push(finding.with_related(latest[&second].0, DEPENDS_ON));
        dependencies.remove(&first);
    }
    findings
}
