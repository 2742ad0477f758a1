//! Builds a message from a text, a type and content fields.

use crate::format::{
    Code, Format, Problem, Reader, Schemas, Verdict, content_field_type, parse_body,
    text_field_name,
};
use crate::message::{JsonKind, Kind, Message, Object, Priority};
use crate::post::draft::Draft;
use crate::post::stored_message::StoredMessage;

/// The parts of a new message, as the command line and the MCP server accept them.
#[derive(Clone, Debug, Default)]
pub struct MessageBuilder {
    /// The body. It is stored in the type's free-text field.
    pub text: Option<String>,
    /// The type. Without one, the text is a `report` if it is a valid one, else `text`.
    pub kind: Option<String>,
    /// The content's `task_id`. With it, the type defaults to `task_assignment`.
    pub task_id: Option<String>,
    /// The ids of the tasks that this assignment depends on.
    pub depends_on: Vec<String>,
    /// Content fields, in addition to those parsed from the text.
    pub content: Option<Object>,
    /// The requested format. With [`Format::Arrow`] the text is a whole message.
    pub format: Option<Format>,
    /// The id. Without one, sending generates it.
    pub id: Option<String>,
    /// A one-line summary.
    pub subject: Option<String>,
    /// The conversation's name.
    pub topic: Option<String>,
    /// The priority.
    pub priority: Option<Priority>,
}

/// Why a [`MessageBuilder`] cannot build a message. Each front end adds its own hint.
#[derive(Debug, thiserror::Error)]
pub enum ComposeError {
    /// It has no text, type or content.
    #[error("there is nothing to send")]
    Empty,
    /// It has content fields, but neither a type nor a text.
    #[error("the content has no type")]
    MissingType,
    /// The text and the content give this field different values.
    #[error("`{0}` is given twice, with different values")]
    DuplicateField(String),
    /// The format is [`Format::Arrow`], but there is a type or no text.
    #[error("an arrow message requires a text and no type")]
    InvalidArrow,
    /// It has dependencies, but is not an assignment.
    #[error("only a task assignment can depend on other tasks")]
    NotAnAssignment,
    /// The text is empty, or is not in the requested format.
    #[error("the text is invalid")]
    Invalid(Vec<Problem>),
}

impl MessageBuilder {
    /// Makes a bare text a new version of `replaced`, with its task and its other content fields.
    pub fn inherit_from(&mut self, replaced: &Message) {
        if self.kind.is_some() || self.task_id.is_some() || replaced.assigned_task_id().is_none() {
            return;
        }
        let mut content = replaced.content();
        self.text.iter().for_each(|_| content.remove("description"));
        self.depends_on.iter().take(1).for_each(|_| content.remove("depends_on"));
        self.content.iter().flat_map(Object::iter).for_each(|(key, value)| content.set(key, value));
        (self.kind, self.content) = (Some(Kind::TaskAssignment.to_string()), Some(content));
        self.priority =
            self.priority.or(Some(replaced.priority()).filter(|it| *it != Priority::Normal));
        self.topic = self.topic.take().or(replaced.topic().map(String::from));
    }

    /// Builds a draft, which replies to `original` if that is given.
    ///
    /// `ERROR` and `TASK_ASSIGNMENT` are also standard types of the mailbox format, where they take
    /// any body. The draft allows that for each recipient that gets this format.
    pub fn into_draft(self, original: Option<&StoredMessage>) -> Result<Draft, ComposeError> {
        let build_draft = |builder: Self| {
            builder.into_message().map(|message| match original {
                Some(original) => original.reply(message),
                None => Draft::from(message),
            })
        };
        let is_standard_type = matches!(self.kind.as_deref(), Some("ERROR" | "TASK_ASSIGNMENT"));
        let fallback =
            is_standard_type.then(|| Self { format: Some(Format::Mailbox), ..self.clone() });
        let mailbox_fallback =
            fallback.and_then(|fallback| build_draft(fallback).ok()).map(Box::new);
        let mut draft = build_draft(self)?;
        draft.mailbox_fallback = mailbox_fallback;
        Ok(draft)
    }

    /// Builds the message, without a sender or recipient.
    pub fn into_message(mut self) -> Result<Message, ComposeError> {
        self.add_task_fields()?;
        let mut message = self.build_from_text()?;
        if let Some(fields) = self.content {
            let content = merge_content(fields, &message.content())?;
            if self.kind.is_none() && content.get("text").is_none() {
                return Err(ComposeError::MissingType);
            }
            message.set("content", content);
        }
        for (key, value) in [("id", self.id), ("subject", self.subject), ("topic", self.topic)] {
            if let Some(value) = value {
                message.set(key, value);
            }
        }
        if let Some(priority) = self.priority {
            message.set("priority", priority.as_str());
        }
        Ok(message)
    }

    /// Returns the JSON type that a spec or one of `schemas` requires for the content field `key`.
    ///
    /// Dots in `key` separate nested fields.
    pub fn field_type(&self, key: &str, schemas: Option<&Schemas>) -> Option<JsonKind> {
        let builtin = self.builtin_kind().and_then(|kind| content_field_type(kind, key));
        builtin.or_else(|| schemas?.field_type(self.kind.as_ref()?, key.split('.')))
    }

    fn add_task_fields(&mut self) -> Result<(), ComposeError> {
        let mut fields = Object::new();
        if let Some(task_id) = &self.task_id {
            self.kind.get_or_insert_with(|| Kind::TaskAssignment.to_string());
            fields.set("task_id", task_id);
        }
        if !self.depends_on.is_empty() {
            if self.builtin_kind() != Some(Kind::TaskAssignment) {
                return Err(ComposeError::NotAnAssignment);
            }
            fields.set("depends_on", serde_json::Value::from(self.depends_on.clone()));
        }
        if !fields.is_empty() {
            self.content = Some(merge_content(fields, &self.content.take().unwrap_or_default())?);
        }
        Ok(())
    }

    /// The built-in type that `kind` names, ignoring case. An uppercase type of the mailbox format
    /// is not one, since it requires no fields.
    fn builtin_kind(&self) -> Option<Kind> {
        let Some(name) = self.kind.as_deref() else {
            return self.task_id.as_ref().map(|_| Kind::TaskAssignment);
        };
        if self.format == Some(Format::Mailbox) && !name.contains(char::is_lowercase) {
            return None;
        }
        name.parse().ok()
    }

    /// Builds a message from only the text and the type.
    fn build_from_text(&mut self) -> Result<Message, ComposeError> {
        let text = self.text.take();
        if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            let problem =
                Problem::new(Code::Empty, "the text is empty", "provide a non-empty text");
            return Err(ComposeError::Invalid(vec![problem]));
        }
        let builtin = self.builtin_kind();
        let kind = builtin.map(Kind::as_str).or(self.kind.as_deref());
        let is_arrow = self.format == Some(Format::Arrow);
        let is_report = self.format == Some(Format::Report) || builtin == Some(Kind::Report);
        match (text, kind) {
            (None, None) if self.content.is_none() => Err(ComposeError::Empty),
            (Some(text), None) if is_arrow => parse_text(&text, Format::Arrow),
            (Some(text), _) if is_report => parse_text(&text, Format::Report),
            _ if is_arrow => Err(ComposeError::InvalidArrow),
            (Some(text), None) => Ok(parse_body(&text).into()),
            (Some(text), Some(kind)) => {
                Ok(Message::new(kind, &Object::new().with(text_field_name(builtin), text)))
            }
            (None, kind) => Ok(Message::new(kind.unwrap_or("text"), &Object::new())),
        }
    }
}

fn parse_text(text: &str, format: Format) -> Result<Message, ComposeError> {
    let parsed = Reader { format: Some(format), ..Reader::default() }.read(text.into());
    match parsed.verdict() {
        Verdict::Valid => Ok(parsed.message.unwrap_or_default()),
        _ => Err(ComposeError::Invalid(parsed.problems)),
    }
}

fn merge_content(mut content: Object, from_text: &Object) -> Result<Object, ComposeError> {
    for (key, value) in from_text.iter() {
        if content.get(key).is_some_and(|existing| existing != value) {
            return Err(ComposeError::DuplicateField(key.to_owned()));
        }
        content.set(key, value);
    }
    Ok(content)
}
