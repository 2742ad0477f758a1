//! The state of one tool call: its agent, and whether the client has cancelled it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use agentpost::internal::Waker;
use agentpost::message::AgentName;
use agentpost::post::Post;
use anyhow::Result;

use crate::app::context::Context;
use crate::app::environment::{AGENT_VARIABLE, require_own_environment};
use crate::app::error::{CommandError, ExitStatus};

pub struct Call {
    pub context: Context,
    is_cancelled: AtomicBool,
    waker: OnceLock<Waker>,
}

impl Call {
    pub fn new(context: Context) -> Self {
        Self { context, is_cancelled: AtomicBool::new(false), waker: OnceLock::new() }
    }

    pub fn require_agent(&self) -> Result<AgentName> {
        if let Some(agent) = self.context.find_agent()? {
            return Ok(agent);
        }
        require_own_environment()?;
        let hint = format!(
            "the user can restart the harness with {AGENT_VARIABLE}=NAME, \
             or run `agentpost setup HARNESS --as NAME`"
        );
        Err(CommandError::new(ExitStatus::Usage, "no-identity", "this agent has no name", hint)
            .into())
    }

    /// Opens the root for a tool by which the agent acts, and records that as its activity.
    pub fn open_as_agent(&self) -> Result<(AgentName, Post)> {
        self.require_agent().and_then(|_| self.context.open_as_agent())
    }

    /// Records that the client has cancelled or disconnected, and interrupts a wait.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        if let Some(waker) = self.waker.get() {
            waker.wake();
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }

    /// Sets what a cancellation wakes. Call it before checking [`is_cancelled`](Self::is_cancelled).
    pub fn set_waker(&self, waker: Waker) {
        self.waker.get_or_init(|| waker);
    }
}
