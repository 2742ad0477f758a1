//! The `agentpost` command.

// The build with all features reports the code that no feature uses.
#![cfg_attr(not(all(feature = "mcp", feature = "relay", feature = "ui")), allow(dead_code))]

mod app;
mod cli;
mod exec;
mod harness;
#[cfg(feature = "mcp")]
mod mcp;
mod output;
#[cfg(feature = "relay")]
mod relay;
#[cfg(feature = "ui")]
mod ui;

fn main() -> std::process::ExitCode {
    cli::run().into()
}
