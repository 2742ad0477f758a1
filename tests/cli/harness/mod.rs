//! `hook`, `mcp`, `setup` and the skill.

mod briefing;
mod cli_parity;
pub mod client;
mod edits;
mod environment;
mod events;
mod hook;
mod hook_errors;
mod mcp;
mod plan;
mod presence;
mod prompt_waiter;
mod quoting;
mod served_queue;
mod settings;
mod setup;
mod skill;
mod waiter;
mod wake_budget;
mod worktrees;
