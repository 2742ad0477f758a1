//! Extracts the messages from a file for import, accepting more layouts than [`Reader`] does.

use foldhash::HashSet;

use super::json_keys::is_team_message;
use super::json_repair::repair_json;
use super::problem::{Code, Position, Problem};
use super::reader::{Reader, Verdict};
use super::source::{InputKind, SourceSpan, SourceText};
use super::spec::Format;
use super::split::split_array;
use crate::message::json::Members;
use crate::message::{Json, JsonKind, Message, Object};

/// A message with its source text.
#[derive(Debug)]
pub(crate) struct ExtractedMessage {
    pub text: String,
    pub start: Position,
    pub format: Format,
    pub message: Message,
    pub is_valid: bool,
    /// The owner of the single-file mailbox that contained it.
    pub owner: Option<String>,
    /// Whether that mailbox lists it as processed, or it is marked as read.
    pub is_processed: bool,
}

type ExtractResult = Result<ExtractedMessage, Problem>;

/// Extracts each message of `source`, after repairing its JSON if it has a syntax error.
pub(crate) fn extract_messages(
    reader: &Reader,
    source: &SourceText,
    is_in_inbox: bool,
) -> Vec<ExtractResult> {
    let results = extract_unrepaired(reader, source, is_in_inbox);
    let may_be_malformed_json = |result: &ExtractResult| match result {
        Ok(extracted) => extracted.format == Format::Legacy,
        Err(problem) => problem.code == Code::InvalidJson,
    };
    if !results.iter().any(may_be_malformed_json) {
        return results;
    }
    let Some(text) = repair_json(&source.text) else { return results };
    let repaired =
        extract_unrepaired(reader, &SourceText { text: text.into(), ..*source }, is_in_inbox);
    // A text file that is one code block of unrelated JSON is still a legacy message.
    let is_legacy =
        reader.input_kind == InputKind::AnyMessage && repaired.iter().all(Result::is_err);
    if is_legacy { results } else { repaired }
}

/// Returns the messages that an import would extract from a JSON file.
pub(crate) fn find_importable_messages(source: &SourceText) -> impl Iterator<Item = Message> {
    let reader = Reader { input_kind: InputKind::JsonStream, ..Reader::default() };
    extract_messages(&reader, source, false)
        .into_iter()
        .flatten()
        .map(|extracted| extracted.message)
}

/// Extracts `span` as exactly one JSON message.
pub(crate) fn extract_json(span: SourceSpan) -> ExtractResult {
    extract_span(&Reader { input_kind: InputKind::Json, ..Reader::default() }, span)
}

fn extract_unrepaired(
    reader: &Reader,
    source: &SourceText,
    is_in_inbox: bool,
) -> Vec<ExtractResult> {
    let results: Vec<_> =
        reader.split(source).into_iter().map(|span| extract_span(reader, span)).collect();
    // A single value that is not a message may be a single-file mailbox or a bare task.
    if let [Err(_)] = results[..]
        && let Ok(document) = Json::parse(&source.text)
    {
        if let Some(messages) = extract_mailbox(source, document) {
            return messages;
        }
        if is_in_inbox && let Some(task) = extract_task(document, Position::START) {
            return vec![task];
        }
    }
    results
}

fn extract_span(reader: &Reader, span: SourceSpan) -> ExtractResult {
    if let Some((text, is_processed)) = adapt_team_message(span.text) {
        let extracted = extract_span(reader, SourceSpan::new(&text, span.start))?;
        return Ok(ExtractedMessage { is_processed, ..extracted });
    }
    let mut result = reader.read(span);
    let is_valid = result.verdict() == Verdict::Valid;
    // Read as free text, a message with an invalid front matter would lose its sender and time.
    let is_in_front_matter =
        |it: &mut Problem| matches!(it.code, Code::InvalidJson | Code::DuplicateKey);
    if let Some(problem) = result.problems.extract_if(.., is_in_front_matter).next() {
        return Err(problem);
    }
    let Some((format, message)) = result.format.zip(result.message) else {
        return Err(result.problems.swap_remove(0));
    };
    let (text, start) = (span.text.to_owned(), span.start);
    Ok(ExtractedMessage {
        text,
        start,
        format,
        message,
        is_valid,
        owner: None,
        is_processed: false,
    })
}

/// Converts an entry of a Claude Code team inbox, and returns its `read` flag separately: the flag
/// changes, and the message must still be recognized as a duplicate.
fn adapt_team_message(text: &str) -> Option<(String, bool)> {
    let entry = text.contains("\"read\"").then(|| Members::parse(text))??;
    let entry = Some(entry).filter(|it| is_team_message(it) && it.find_duplicate().is_none())?;
    let is_read = entry.find("read")?.value.text() == "true";
    let has_subject = entry.find("subject").is_some();
    let members = entry.iter().filter(|member| member.key != "read").map(|it| match &*it.key {
        "summary" if !has_subject => ("subject", it.value),
        key => (key, it.value),
    });
    Some((members.collect::<Object>().to_json(), is_read))
}

/// Extracts the messages of `{"agent": …, "messages": […]}`. Returns `None` for any other shape.
fn extract_mailbox(source: &SourceText, document: Json) -> Option<Vec<ExtractResult>> {
    let find_first = |keys: &[&str]| keys.iter().find_map(|key| document.get(key));
    let array = find_first(&["messages", "incoming"]).filter(|v| v.kind() == JsonKind::Array)?;
    let spans = source.to_spans(split_array(array.text()));
    if spans.is_empty() {
        return Some(vec![Err(Problem::new(Code::Empty, "its list of messages is empty", ""))]);
    }
    let owner = find_first(&["agent", "agent_id", "owner", "assigned_agent_id"]);
    let owner = owner.and_then(Json::as_str).map(String::from);
    let processed =
        find_first(&["processed_message_ids", "processed_ids"]).and_then(Json::as_array);
    let processed: HashSet<_> = processed.into_iter().flatten().map(Json::to_plain).collect();

    let extract_element = |span: SourceSpan| {
        let as_task = || extract_task(Json::parse(span.text).ok()?, span.start);
        let extracted = extract_json(span).or_else(|problem| as_task().unwrap_or(Err(problem)))?;
        let is_processed = extracted.is_processed || processed.contains(&extracted.message.id());
        Ok(ExtractedMessage { owner: owner.clone(), is_processed, ..extracted })
    };
    Some(spans.into_iter().map(extract_element).collect())
}

/// Wraps a bare task object in a `task_assignment` message.
fn extract_task(task: Json, start: Position) -> Option<ExtractResult> {
    let task = task.as_object().filter(|task| task.get_str("task_id").is_some())?;
    let description =
        ["description", "name", "title", "action"].iter().find_map(|key| task.get_str(key))?;
    let mut content = task.clone().with("description", &*description);
    let mut message = Object::new().with("type", "task_assignment");
    // A string such as HIGH is the message's priority; a task's priority is a number.
    if let Some(priority) = task.get_str("priority") {
        message.set("priority", &*priority);
        content.remove("priority");
    }
    for (task_key, message_key) in [("created_by", "sender"), ("created_at", "timestamp")] {
        if let Some(value) = task.get(task_key) {
            message.set(message_key, value);
        }
    }
    let text = message.with("content", content).to_json();
    Some(
        extract_json(text.as_str().into()).map(|extracted| ExtractedMessage { start, ..extracted }),
    )
}
