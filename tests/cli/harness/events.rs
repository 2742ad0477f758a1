//! The documented hook events and output schema of each harness.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{RunOutput, TestEnv, merge_fields};

pub struct Harness {
    pub name: &'static str,
    pub start: &'static str,
    pub work: &'static [&'static str],
    pub stop: &'static str,
}

pub const CLAUDE: Harness = Harness {
    name: "claude",
    start: "SessionStart",
    work: &["UserPromptSubmit", "PostToolUse", "PostToolUseFailure"],
    stop: "Stop",
};
pub const CODEX: Harness =
    Harness { name: "codex", work: &["UserPromptSubmit", "PostToolUse"], ..CLAUDE };
pub const GEMINI: Harness = Harness {
    name: "gemini",
    start: "SessionStart",
    work: &["BeforeAgent", "AfterTool"],
    stop: "AfterAgent",
};
pub const CURSOR: Harness =
    Harness { name: "cursor", start: "sessionStart", work: &["postToolUse"], stop: "stop" };
pub const COPILOT: Harness = Harness { name: "copilot", ..CLAUDE };
pub const OPENCODE: Harness = Harness { name: "opencode", ..CODEX };
pub const ALL: [Harness; 6] = [CLAUDE, CODEX, GEMINI, CURSOR, COPILOT, OPENCODE];

impl Harness {
    /// Builds the event `name` for the session "one".
    pub fn build_event(&self, env: &TestEnv, name: &str) -> Value {
        let directory = env.directory();
        let common = match self.name {
            "claude" => {
                json!({ "session_id": "one", "cwd": directory, "transcript_path": "/t.jsonl",
                "permission_mode": "default" })
            }
            "codex" => json!({ "session_id": "one", "cwd": directory, "transcript_path": null,
                "model": "m", "permission_mode": "default", "turn_id": "7" }),
            "gemini" => {
                json!({ "session_id": "one", "cwd": directory, "transcript_path": "/t.json",
                "timestamp": "2026-05-04T10:00:00Z" })
            }
            "copilot" => {
                json!({ "session_id": "one", "cwd": directory, "timestamp": "2026-05-04T10:00:00Z" })
            }
            "opencode" => json!({ "session_id": "one", "cwd": directory }),
            _ => json!({ "conversation_id": "one", "generation_id": "g", "model": "m",
                "cursor_version": "2.4.0", "workspace_roots": [directory], "user_email": null,
                "transcript_path": null }),
        };
        let event_fields = match name {
            "SessionStart" => json!({ "source": "startup" }),
            "UserPromptSubmit" | "BeforeAgent" => json!({ "prompt": "Go on" }),
            "PostToolUse" | "AfterTool" | "postToolUse" => json!({ "tool_name": "Bash",
                "tool_input": { "command": "ls" }, "tool_response": { "stdout": "src" } }),
            "Stop" => json!({ "stop_hook_active": false, "last_assistant_message": "Done" }),
            "AfterAgent" => {
                json!({ "stop_hook_active": false, "prompt": "Go on", "prompt_response": "Done" })
            }
            "stop" => json!({ "status": "completed", "loop_count": 0 }),
            "PreCompress" | "preCompact" => json!({ "trigger": "auto" }),
            _ => json!({}),
        };
        merge_fields(merge_fields(common, event_fields), json!({ "hook_event_name": name }))
    }

    /// Runs bob's hook, which must exit 0 and print one JSON value.
    pub fn run_hook(&self, env: &TestEnv, name: &str) -> Value {
        self.run_hook_with(env, name, json!({}))
    }

    pub fn run_hook_with(&self, env: &TestEnv, name: &str, fields: Value) -> Value {
        let event = merge_fields(self.build_event(env, name), fields).to_string();
        let run = env.run_with_stdin(&["hook", self.name, "--as", "bob"], event).assert_ok();
        assert_eq!(run.stderr, "");
        serde_json::from_str(&run.stdout).unwrap()
    }

    /// Returns the context that the event `name` adds, asserting the documented output schema.
    pub fn read_context(&self, env: &TestEnv, name: &str) -> String {
        self.read_context_with(env, name, json!({}))
    }

    pub fn read_context_with(&self, env: &TestEnv, name: &str, fields: Value) -> String {
        let output = self.run_hook_with(env, name, fields);
        let text = output.pointer("/hookSpecificOutput/additionalContext");
        let text = text.or(output.get("additional_context"));
        let Some(text) = text.or(output.get("additionalContext")) else {
            assert_eq!(output, json!({}));
            return String::new();
        };
        let expected = match self.name {
            "cursor" => json!({ "additional_context": text }),
            "copilot" | "opencode" => json!({ "additionalContext": text }),
            _ => {
                json!({ "hookSpecificOutput": { "hookEventName": name, "additionalContext": text } })
            }
        };
        assert_eq!(output, expected);
        text.as_str().unwrap().to_owned()
    }
}

/// Runs `command` with `event` on stdin.
pub fn run_with_event(command: &mut Command, event: &Value) -> RunOutput {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    // The write fails if the command exits without reading stdin.
    let _ = child.stdin.take().unwrap().write_all(event.to_string().as_bytes());
    RunOutput::wait_for(child)
}
