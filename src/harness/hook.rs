//! Computes the response to one hook event.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentpost::internal::HookSession;
use agentpost::post::{AgentState, Post};
use anyhow::Result;
use serde_json::{Value, json};

use super::codex;
use super::defaults::HarnessDefaults;
use super::edit::EditConflicts;
use super::event::Event;
use super::process::{get_harness_process_id, is_headless_claude, watch_harness};
use super::profile::{DenialSchema, EventKind, Harness, MAX_IDLE_TIME, ResponseSchema, WakeMethod};
use super::templates::{POLL_TOOL_NOTE, Templates, render_state};
use crate::app::context::Context;
use crate::app::environment::require_own_environment;

/// The time after a turn in which no prompt is submitted. The `Stop` hook, which runs concurrently,
/// may block the stop, and a headless run is about to exit.
const PROMPT_WAKE_DELAY: Duration = Duration::from_secs(2);

/// The result of a `--wake` hook.
pub enum WakeOutput {
    /// The text for stderr, which the exit code makes the harness read.
    Notification(String),
    Response(Value),
}

/// One invocation of a hook.
pub struct HookInvocation<'a> {
    pub harness: Harness,
    pub event: Event,
    pub defaults: &'a HarnessDefaults,
    pub context: &'a Context,
}

impl HookInvocation<'_> {
    /// Returns the response for the harness, or `None` if there is nothing to report.
    pub fn respond(&self) -> Result<Option<Value>> {
        let profile = self.harness.profile();
        let Some(kind) = profile.classify_event(self.event.name()) else { return Ok(None) };
        if matches!(kind, EventKind::Start | EventKind::StartOrClear)
            && self.context.agent.is_none()
            && let Err(error) = require_own_environment()
        {
            // Harnesses do not show the stderr of a hook that exits 0.
            let warning = format!("agentpost is disabled: {error}; {}", error.hint);
            return Ok(Some(json!({ "systemMessage": warning })));
        }
        let Some((post, templates)) = self.resolve_agent()? else { return Ok(None) };
        let response = self.respond_as_agent(&post, &templates, kind);
        if let Some(is_in_turn) = self.event.is_in_turn(kind)
            && !self.event.is_from_subagent()
        {
            let is_blocked_stop = kind == EventKind::Stop && matches!(response, Ok(Some(_)));
            post.record_hook(&templates.agent, is_in_turn || is_blocked_stop);
        }
        response
    }

    fn respond_as_agent(
        &self,
        post: &Post,
        templates: &Templates,
        kind: EventKind,
    ) -> Result<Option<Value>> {
        let profile = self.harness.profile();
        if kind == EventKind::BeforeEdit {
            return self.check_edit(post, templates);
        }
        // A subagent would consume its parent's announcements.
        if self.event.is_from_subagent() {
            return Ok(None);
        }
        let mut session =
            post.open_session(&templates.agent, &templates.queues, self.event.session_id())?;
        if self.event.is_user_prompt(kind) {
            session.record_user_prompt();
        }
        if kind == EventKind::NotificationFailure {
            session.discard_notification()?;
        }
        if self.event.resets_context(kind) {
            session.reset()?;
        }
        if self.event.accepts_context(kind) {
            if profile.wake_method.is_some_and(WakeMethod::submits_prompt) {
                session.cancel_wait(&self.list_owner_ids())?;
            }
            return Ok(
                self.build_context_response(&self.collect_context(post, templates, session)?)
            );
        }
        if kind == EventKind::Stop {
            if self.event.can_block_stop() {
                let notification = templates.render_notification(&session.block_stop()?);
                return Ok(notification.map(|text| self.build_block_response(text)));
            }
            session.allow_stop()?;
        }
        Ok(None)
    }

    /// The greeting, the warnings about an edit, the new messages and the briefing, in that order.
    fn collect_context(
        &self,
        post: &Post,
        templates: &Templates,
        mut session: HookSession,
    ) -> Result<String> {
        let profile = self.harness.profile();
        let must_greet = templates.is_default_name && session.mark_greeted()?;
        let mut text = if must_greet { templates.render_greeting() } else { String::new() };
        // Neither an error nor a timeout in these may lose messages that count as announced.
        if self.event.name() == profile.edit_warning_event
            && let Ok(conflicts) = self.find_edit_conflicts(post, templates)
        {
            text += &self.collect_edit_warnings(post, templates, &conflicts);
        }
        let briefing = match session.set_briefing_due(false)? {
            true => post.collect_briefing(&templates.agent).map_or_default(|it| render_state(&it)),
            false => String::new(),
        };

        let max_bytes = profile.max_context_bytes.saturating_sub(text.len());
        text += &templates.render_announcement(&session.announce()?, max_bytes);
        if text.len() + briefing.len() <= profile.max_context_bytes {
            text += &briefing;
        } else if !briefing.is_empty() {
            // The messages must be returned even if the next hook cannot add the briefing.
            _ = session.set_briefing_due(true);
        }
        Ok(text)
    }

    /// Never allows the edit explicitly, since that would skip the harness's permission prompt.
    fn check_edit(&self, post: &Post, templates: &Templates) -> Result<Option<Value>> {
        let conflicts = self.find_edit_conflicts(post, templates)?;
        if !conflicts.same_worktree.is_empty() {
            let reason = templates.render_denial(&conflicts.same_worktree);
            return Ok(Some(self.build_denial_response(reason.trim_end())));
        }
        if self.event.name() != self.harness.profile().edit_warning_event {
            return Ok(None);
        }
        Ok(self.build_context_response(&self.collect_edit_warnings(post, templates, &conflicts)))
    }

    fn find_edit_conflicts(&self, post: &Post, templates: &Templates) -> Result<EditConflicts> {
        let paths = self.event.list_edited_paths(self.harness.profile());
        EditConflicts::find(post, &templates.agent, &self.list_directories(), &paths)
    }

    fn collect_edit_warnings(
        &self,
        post: &Post,
        templates: &Templates,
        conflicts: &EditConflicts,
    ) -> String {
        // An expiry is reported once, so a subagent must not consume it.
        let expired = match conflicts.paths.is_empty() || self.event.is_from_subagent() {
            true => Vec::new(),
            false => post
                .take_expired_reservations(&templates.agent, &conflicts.paths)
                .unwrap_or_default(),
        };
        templates.render_edit_warnings(&conflicts.other_worktrees, &expired)
    }

    /// Waits for new messages, and wakes the agent or returns the output that does.
    pub fn wait_and_wake(&self) -> Result<Option<WakeOutput>> {
        let profile = self.harness.profile();
        let is_stop = profile.classify_event(self.event.name()) == Some(EventKind::Stop);
        let can_wait =
            is_stop && !self.event.is_from_subagent() && !is_headless_claude(self.harness);
        let Some(method) = profile.wake_method.filter(|_| can_wait) else { return Ok(None) };
        let is_running = watch_harness(get_harness_process_id(self.harness));
        let Some((post, templates)) = self.resolve_agent()? else { return Ok(None) };
        let mut session =
            post.open_session(&templates.agent, &templates.queues, self.event.session_id())?;
        let delay = if method.submits_prompt() { PROMPT_WAKE_DELAY } else { Duration::ZERO };
        let period = Instant::now() + delay..Instant::now() + MAX_IDLE_TIME;
        let presence = post.hold_presence(&templates.agent, AgentState::Idle);
        let news = session.wait(&self.list_owner_ids(), period, is_running)?;
        drop(presence);
        let Some(notification) = templates.render_notification(&news) else { return Ok(None) };
        // Without a new record, the agent would be offline from now until its next hook.
        post.record_hook(&templates.agent, true);
        Ok(Some(match method {
            WakeMethod::ExitCode => WakeOutput::Notification(notification),
            WakeMethod::Plugin => WakeOutput::Response(self.build_block_response(notification)),
            WakeMethod::CodexQueue => {
                let result = codex::queue_prompt(self.event.session_id(), &notification);
                let Err(error) = result else { return Ok(None) };
                post.record_hook(&templates.agent, false);
                session.discard_notification()?;
                let warning = format!("agentpost cannot wake {}: {error:#}", templates.agent);
                WakeOutput::Response(json!({ "systemMessage": warning }))
            }
        }))
    }

    /// A session has one waiter. So has a harness process, whose session id `/clear` changes.
    fn list_owner_ids(&self) -> Vec<String> {
        let process = get_harness_process_id(self.harness).map(|id| format!("pid {id}"));
        process.into_iter().chain([self.event.session_id().to_owned()]).collect()
    }

    /// The project directory, and then the working directories.
    fn list_directories(&self) -> Vec<PathBuf> {
        let project = self.harness.profile().project_directory();
        let mut directories =
            Vec::from_iter(project.into_iter().chain(self.event.working_directories()));
        directories.dedup();
        directories
    }

    /// Returns `None` if the event is not from a named agent, as in a user's own session.
    fn resolve_agent(&self) -> Result<Option<(Post, Templates)>> {
        if !self.event.is_from(self.harness) {
            return Ok(None);
        }
        let profile = self.harness.profile();
        let mut directories = self.list_directories().into_iter().peekable();
        let (mut defaults, mut options) = (self.defaults.clone(), self.context.clone());
        if let Some(directory) = directories.peek().filter(|_| options.agent.is_none()) {
            defaults.adopt_server_options(&mut options, profile, directory);
        }
        let context = defaults.apply(&options, directories);
        let Some(agent) = context.find_agent()? else { return Ok(None) };
        let is_default_name = defaults.uses_default_name(&options);
        let templates =
            Templates::new(agent, defaults.queues, options.root.as_deref(), is_default_name);
        Ok(Some((context.open_post()?, templates)))
    }

    fn build_denial_response(&self, reason: &str) -> Value {
        match self.harness.profile().denial_schema {
            DenialSchema::Nested => json!({ "hookSpecificOutput": {
                "hookEventName": self.event.name(),
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }}),
            DenialSchema::TopLevel => {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            }
            DenialSchema::Decision => json!({ "decision": "deny", "reason": reason }),
        }
    }

    /// Returns `None` if `text` is empty.
    fn build_context_response(&self, text: &str) -> Option<Value> {
        let text = text.trim_end();
        (!text.is_empty()).then(|| match self.harness.profile().response_schema {
            ResponseSchema::Nested => json!({ "hookSpecificOutput": {
                "hookEventName": self.event.name(),
                "additionalContext": text,
            }}),
            ResponseSchema::TopLevel => json!({ "additionalContext": text }),
            ResponseSchema::SnakeCase => json!({ "additional_context": text }),
        })
    }

    fn build_block_response(&self, mut notification: String) -> Value {
        if is_headless_claude(self.harness) {
            notification += POLL_TOOL_NOTE;
        }
        match self.harness.profile().response_schema {
            ResponseSchema::Nested | ResponseSchema::TopLevel => {
                json!({ "decision": "block", "reason": notification })
            }
            ResponseSchema::SnakeCase => json!({ "followup_message": notification }),
        }
    }
}
