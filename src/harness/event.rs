//! The event that a harness passes to a hook on stdin.

use std::io::{self, BufRead};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::edit::parse_edited_paths;
use super::profile::{EventKind, Harness, Profile};
use super::templates::NOTIFICATION_MARKER;

const READ_TIMEOUT: Duration = Duration::from_secs(3);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The relevant fields of all harnesses. Each accepts any type, because harnesses change.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    hook_event_name: Value,
    session_id: Value,
    conversation_id: Value,
    cwd: Value,
    workspace_roots: Value,
    agent_id: Value,
    cursor_version: Value,
    stop_hook_active: Value,
    loop_count: Value,
    status: Value,
    trigger: Value,
    source: Value,
    /// Unparsed, like `tool_response`.
    prompt: Option<Box<RawValue>>,
    /// Copilot CLI starts a session only after its first prompt.
    initial_prompt: Option<IgnoredAny>,
    tool_name: Value,
    /// Unparsed, like `tool_response`.
    tool_input: Option<Box<RawValue>>,
    /// Unparsed, since it can be large and can contain unpaired surrogates.
    tool_response: Option<Box<RawValue>>,
}

impl Event {
    /// Reads one JSON value within `READ_TIMEOUT`, because a harness may never close stdin.
    pub fn from_stdin() -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let read = move || drop(sender.send(Self::parse(io::stdin().lock())));
        thread::Builder::new().spawn(read).context("cannot start a thread to read stdin")?;
        let event = receiver.recv_timeout(READ_TIMEOUT).ok();
        let event = event.with_context(|| format!("no event on stdin within {READ_TIMEOUT:?}"))?;
        event.context("stdin contains no hook event")
    }

    fn parse(mut input: impl BufRead) -> Result<Self> {
        if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        Ok(Self::deserialize(&mut serde_json::Deserializer::from_reader(input))?)
    }

    pub fn name(&self) -> &str {
        self.hook_event_name.as_str().unwrap_or_default()
    }

    pub fn session_id(&self) -> &str {
        self.conversation_id.as_str().or(self.session_id.as_str()).unwrap_or_default()
    }

    /// Whether the user has typed a prompt. A harness passes a wake or a blocked stop on as one too.
    pub fn is_user_prompt(&self, kind: EventKind) -> bool {
        // Gemini CLI repeats the prompt at the end of the turn.
        kind != EventKind::Stop && self.prompt.is_some() && !self.is_notification()
    }

    fn is_notification(&self) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| prompt.get().contains(NOTIFICATION_MARKER))
    }

    pub fn working_directories(&self) -> impl Iterator<Item = PathBuf> {
        let workspaces = self.workspace_roots.as_array().into_iter().flatten();
        workspaces.chain([&self.cwd]).filter_map(Value::as_str).map(PathBuf::from)
    }

    /// The paths that the event's tool changes. Empty unless it is an edit tool of `profile`.
    pub fn list_edited_paths(&self, profile: &Profile) -> Vec<PathBuf> {
        let is_edit = profile.edit_tools.iter().any(|name| self.tool_name == *name);
        let paths =
            self.tool_input.as_deref().filter(|_| is_edit).map_or_default(parse_edited_paths);
        let directory = self.cwd.as_str().filter(|it| !it.is_empty()).map(PathBuf::from);
        let directory = directory.or_else(|| self.working_directories().next()).unwrap_or_default();
        paths.iter().map(|path| directory.join(path)).collect()
    }

    pub fn is_from_subagent(&self) -> bool {
        self.agent_id.as_str().is_some_and(|id| !id.is_empty())
    }

    /// Whether the event is from `harness`. Cursor and Copilot CLI also run Claude Code's hooks.
    pub fn is_from(&self, harness: Harness) -> bool {
        // Copilot CLI sets this variable only for hooks, so a harness that it starts has none.
        let is_copilot = Harness::Copilot.profile().project_directory().is_some();
        (harness != Harness::Claude || !is_copilot)
            && (harness == Harness::Cursor || self.cursor_version.is_null())
    }

    /// Whether the agent is in a turn after this event, unless a stop is blocked. `None` for an
    /// event that occurs both during and between turns.
    pub fn is_in_turn(&self, kind: EventKind) -> Option<bool> {
        match kind {
            EventKind::Start | EventKind::StartOrClear => (self.source != "compact")
                .then(|| self.prompt.is_some() || self.initial_prompt.is_some()),
            EventKind::BeforeModel
            | EventKind::BeforeEdit
            | EventKind::ToolResult
            | EventKind::Prompt => Some(true),
            EventKind::Stop | EventKind::NotificationFailure => Some(false),
            EventKind::Compaction | EventKind::CompactionCheck => None,
        }
    }

    /// Whether the model's context may no longer contain the earlier announcements.
    pub fn resets_context(&self, kind: EventKind) -> bool {
        match kind {
            EventKind::Start | EventKind::StartOrClear | EventKind::Compaction => true,
            EventKind::CompactionCheck => self.trigger == "manual",
            EventKind::ToolResult => self.tool_name == "invoke_agent",
            EventKind::BeforeModel
            | EventKind::BeforeEdit
            | EventKind::Prompt
            | EventKind::Stop
            | EventKind::NotificationFailure => false,
        }
    }

    /// Whether the harness passes an announcement in the hook's response to the model.
    pub fn accepts_context(&self, kind: EventKind) -> bool {
        match kind {
            EventKind::Start | EventKind::BeforeModel => true,
            EventKind::StartOrClear => self.source != "clear",
            EventKind::ToolResult => !self.is_tool_error(),
            EventKind::Prompt => !self.is_notification(),
            EventKind::BeforeEdit
            | EventKind::Compaction
            | EventKind::CompactionCheck
            | EventKind::Stop
            | EventKind::NotificationFailure => false,
        }
    }

    fn is_tool_error(&self) -> bool {
        #[derive(Deserialize)]
        struct ToolResponse {
            error: Option<IgnoredAny>,
        }
        let response = self.tool_response.as_ref().map(|json| serde_json::from_str(json.get()));
        matches!(response, Some(Ok(ToolResponse { error: Some(_) })))
    }

    /// Whether the turn is ending normally, and a hook has not already extended it.
    pub fn can_block_stop(&self) -> bool {
        self.stop_hook_active != true
            && self.loop_count.as_u64().is_none_or(|count| count == 0)
            && self.status.as_str().is_none_or(|status| status == "completed")
    }
}
