//! One module for each command: its arguments and its `run`. No command imports another.

#![allow(clippy::duplicate_mod, reason = "disabled.rs replaces each command whose feature is off")]

pub mod agent;
pub mod archive;
pub mod cancel;
pub mod convert;
pub mod done;
pub mod generate;
pub mod hook;
pub mod import;
pub mod init;
pub mod list;
#[cfg_attr(not(feature = "mcp"), path = "disabled.rs")]
pub mod mcp;
pub mod poll;
pub mod prune;
#[cfg_attr(not(feature = "relay"), path = "disabled.rs")]
pub mod relay;
pub mod release;
pub mod renew;
pub mod reply;
pub mod reserve;
pub mod retry;
pub mod route;
pub mod schema;
pub mod send;
pub mod setup;
pub mod show;
pub mod status;
pub mod tasks;
#[cfg_attr(not(feature = "ui"), path = "disabled.rs")]
pub mod ui;
pub mod validate;
