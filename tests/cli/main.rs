//! Integration tests that run the `agentpost` binary in temporary directories.

#![cfg(unix)]

mod attachments;
mod background;
mod first_guesses;
mod format_1;
mod format_2;
mod formats;
mod harness;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod messaging;
mod plan;
mod query;
mod queue;
mod relay;
mod support;
mod team;
