//! Agent harnesses: handles their hook events, and installs agentpost in their settings.

mod codex;
pub mod defaults;
mod edit;
pub mod event;
pub mod hook;
mod process;
pub mod profile;
pub mod setup;
mod templates;
