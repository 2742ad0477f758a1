//! The rows of the grid.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::roots::COMMON_WORD;
use crate::corpus::{RECIPIENT, TestMessage};
use crate::process::Process;
use crate::tools::{Agentpost, Tool};

/// Builds the process to time in the given round.
pub type Command = fn(&Agentpost, usize) -> Result<Process>;

/// The sends come first, so that every inbox has messages for the other commands.
pub const ALL: &[(&str, Command)] = &[
    ("`send`", |agentpost, round| Ok(agentpost.send(&TestMessage::numbered(round)))),
    ("`poll`", |agentpost, _| Ok(agentpost.poll(&[]).expect_min_lines(1))),
    ("`poll --json`", |agentpost, _| Ok(agentpost.poll(&["--json"]).expect_min_lines(1))),
    ("`hook`, on a stop", stop_hook),
    ("MCP `poll`", |agentpost, _| mcp_call(agentpost, "poll")),
    ("MCP `list`", |agentpost, _| mcp_call(agentpost, "list")),
    ("`poll --archive --limit 1`", |agentpost, _| Ok(agentpost.take_next())),
    ("`list`", |agentpost, _| Ok(list(agentpost, &[]).expect_min_lines(1))),
    ("`list --json`", |agentpost, _| Ok(list(agentpost, &["--json"]).expect_min_lines(1))),
    ("`list --limit 20`", |agentpost, _| {
        Ok(list(agentpost, &["--limit", "20"]).expect_min_lines(20))
    }),
    ("`list --search`, no match", |agentpost, _| {
        Ok(list(agentpost, &["--search", "zeppelin"]).expect_lines(0))
    }),
    ("`list --search`, 1 in 10", |agentpost, _| {
        Ok(list(agentpost, &["--search", COMMON_WORD]).expect_min_lines(1))
    }),
    ("`show`", show_newest),
    ("`status`", |agentpost, _| Ok(agentpost.run(&["status"]).expect_min_lines(1))),
    ("`tasks`", |agentpost, _| Ok(agentpost.run(&["tasks"]))),
];

fn list(agentpost: &Agentpost, args: &[&str]) -> Process {
    agentpost.run(&["list"]).args(args)
}

fn show_newest(agentpost: &Agentpost, _: usize) -> Result<Process> {
    let listed = list(agentpost, &["--limit", "1"]).output()?;
    let handle = listed.split(' ').next().context("no handle")?;
    Ok(agentpost.run(&["show", handle]).expect_min_lines(1))
}

/// Each round uses a new session, to which no message has been announced.
fn stop_hook(agentpost: &Agentpost, round: usize) -> Result<Process> {
    let hook = |session_id: String| {
        let event = json!({ "session_id": session_id, "hook_event_name": "Stop" });
        agentpost
            .run(&["hook", "claude", "--as", RECIPIENT])
            .stdin(event.to_string())
            .expect_lines(1)
    };
    ensure!(
        hook(format!("trial-{round}")).output()?.contains("block"),
        "the hook announced no messages"
    );
    Ok(hook(format!("timed-{round}")))
}

/// Builds a server process that handles one call and exits.
fn mcp_call(agentpost: &Agentpost, tool: &str) -> Result<Process> {
    let client = json!({ "name": "bench", "version": "1" });
    let initialize_params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let call = json!({ "name": tool, "arguments": {} });
    let lines = [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize_params }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call }),
    ];
    let input = lines.iter().map(|line: &Value| format!("{line}\n")).collect();
    let server = agentpost.run(&["mcp", "--as", RECIPIENT]).stdin(input).expect_lines(2);
    ensure!(server.output()?.contains(" → "), "the call returned no messages");
    Ok(server)
}
