//! The error of a wait that an urgent message has ended.

use std::env;

use agentpost::message::AgentName;
use agentpost::post;

use crate::app::context::Context;
use crate::app::error::CommandError;
use crate::output::escape::{format_root_option, quote_path};

/// If `error` is an interruption, adds the commands that read the message and resume the wait.
pub fn add_resume_hint(
    error: anyhow::Error,
    context: &Context,
    agent: &AgentName,
    command: &str,
) -> anyhow::Error {
    let Some(interruption @ post::Error::Interrupted { .. }) = error.downcast_ref() else {
        return error;
    };
    let root = format_root_option(context.root.as_deref());
    let hint =
        format!("read it with `agentpost poll{root} --as {agent}`, then resume with: {command}");
    CommandError { hint, ..interruption.into() }.into()
}

/// The command line of this process, for a wait that is resumed by running it again.
pub fn format_own_command() -> String {
    let arguments = env::args_os().skip(1).map(|argument| quote_path(argument.as_ref()));
    ["agentpost".to_owned()].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}
