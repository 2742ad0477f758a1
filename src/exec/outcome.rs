//! Finalizes a message by its handler's result, and replies to the sender.

use std::io;
use std::time::{Duration, Instant};

use agentpost::format::SourceText;
use agentpost::internal::{ClaimState, OwnReport};
use agentpost::message::Status;
use agentpost::post::{
    ClaimedMessage, Draft, Error, ErrorKind, FailureCode, SendOptions, StoredMessage,
};
use anyhow::Result;

use super::handler::{HandlerExit, HandlerResult};
use super::{Pool, process_group};
use crate::app::error::{CommandError, ExitStatus};
use crate::app::threads;

/// The delay before a follower reclaims a message that its handler released.
const RELEASE_DELAY: Duration = Duration::from_secs(1);
/// The shell's exit codes for a program that is not executable, and for one that is not found.
const CANNOT_EXECUTE_CODES: [i32; 2] = [126, 127];
/// The exit codes of dash and bash after a failed `fork`. Programs use them too.
const FORK_FAILURE_CODES: [i32; 2] = [2, 254];
/// The threads and processes that a handler frees on exit, plus a margin for its children.
const MIN_FREE_TASK_COUNT: usize = 8;

impl Pool<'_, '_> {
    pub(super) fn finalize(
        &mut self,
        claimed: &ClaimedMessage,
        mut result: HandlerResult,
    ) -> Result<()> {
        if result.exit_code.is_some_and(|code| FORK_FAILURE_CODES.contains(&code))
            && let Err(error) = probe_task_limit()
        {
            return self.release_and_back_off(claimed, error);
        }
        self.resume_at = None;
        if let Some(error) = self.find_fatal_error(&mut result) {
            self.consumer.release(claimed)?;
            return Err(error);
        }
        // A reply must not contradict a state that the handler has set itself.
        match (self.consumer.read_claim_state(claimed)?, &result.exit) {
            (
                ClaimState::Active | ClaimState::Archived | ClaimState::Cancelled,
                HandlerExit::Success,
            ) => self.complete(claimed, &SourceText::decode(&result.output).text),
            (ClaimState::Cancelled, _) => {
                self.accept_cancellation(&claimed.mail);
                Ok(())
            }
            (ClaimState::Active, HandlerExit::Failure(reason))
                if !self.consumer.is_last_attempt(claimed) =>
            {
                self.retry_later(claimed, reason)
            }
            (
                ClaimState::Active,
                HandlerExit::Failure(reason) | HandlerExit::PermanentFailure(reason),
            ) => self.fail(claimed, reason, result.tail.as_deref()),
            (state, exit) => {
                self.accept_claim_state(&claimed.mail, state, exit);
                Ok(())
            }
        }
    }

    /// Records that the handler has itself released or finalized `stored`.
    fn accept_claim_state(
        &mut self,
        stored: &StoredMessage,
        state: ClaimState,
        exit: &HandlerExit,
    ) {
        if let HandlerExit::Failure(reason) | HandlerExit::PermanentFailure(reason) = exit {
            let message = format!("{}: {reason}, after its claim had ended", stored.handle());
            self.console.warn("attempt-failed", message, "");
        }
        if state == ClaimState::Released {
            self.retrying.insert(stored.fingerprint);
            self.released.insert(stored.fingerprint, Instant::now() + RELEASE_DELAY);
        } else {
            self.finalized_count += 1;
            self.console.raise_status(ExitStatus::Invalid);
        }
    }

    pub(super) fn accept_cancellation(&mut self, stored: &StoredMessage) {
        self.finalized_count += 1;
        self.console.note("cancelled", format!("{} was cancelled by its sender", stored.handle()));
    }

    fn complete(&mut self, claimed: &ClaimedMessage, output: &str) -> Result<()> {
        let output = Some(output.trim_end()).filter(|text| !text.is_empty());
        let reply = self.build_reply(claimed, output);
        match reply.and_then(|reply| self.complete_with_reply(claimed, reply)) {
            Ok(()) => {}
            // The sender has no mailbox, which a retry would not fix.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (handle, output) = (claimed.mail.handle(), output.unwrap_or_default());
                let warning = format!("no reply to {handle}: {error}; the output was: {output}");
                self.console.warn(error.code(), warning, "");
                self.consumer.complete(claimed)?;
            }
            Err(error) if error.kind() == ErrorKind::Io => {
                self.consumer.release(claimed)?;
                return Err(error.into());
            }
            Err(error) => {
                return self.fail(
                    claimed,
                    &format!("cannot send the handler's output: {error}"),
                    None,
                );
            }
        }
        self.finalized_count += 1;
        Ok(())
    }

    /// What reports the success of a handler, unless it has reported by itself.
    fn build_reply(
        &mut self,
        claimed: &ClaimedMessage,
        output: Option<&str>,
    ) -> Result<Option<Draft>, Error> {
        let (stored, root) = (&claimed.mail, self.post.root());
        Ok(match self.consumer.read_own_report(claimed)? {
            OwnReport::Outcome => None,
            _ if self.args.reply && !stored.message.is_automatic() => {
                stored.build_result(root, output, true)
            }
            OwnReport::Progress => {
                let warning = format!("the handler of {} reported only progress", stored.handle());
                self.console.warn("no-result", warning, "`agentpost done` completes its task");
                None
            }
            OwnReport::Missing => stored.build_status_record(root, Status::Completed, None),
        })
    }

    fn complete_with_reply(
        &mut self,
        claimed: &ClaimedMessage,
        reply: Option<Draft>,
    ) -> Result<(), Error> {
        let Some(reply) = reply else { return self.consumer.complete(claimed).map(drop) };
        let is_finished = self.consumer.read_claim_state(claimed)? == ClaimState::Active
            && self.consumer.complete_with_reply(claimed, reply.clone())?;
        if is_finished {
            return Ok(());
        }
        // The handler has archived the message, or it was cancelled and the result is late.
        let options = SendOptions { from: Some(self.agent.clone()), ..SendOptions::default() };
        match self.post.send(&[reply], &options) {
            Err(error) if error.is_stored() => Ok(()),
            result => result.map(drop),
        }
    }

    fn retry_later(&mut self, claimed: &ClaimedMessage, reason: &str) -> Result<()> {
        let delay = humantime::format_duration(self.consumer.retry_later(claimed, reason)?);
        let handle = claimed.mail.handle();
        self.console.warn("attempt-failed", format!("{handle}: {reason}; retrying in {delay}"), "");
        self.retrying.insert(claimed.mail.fingerprint);
        Ok(())
    }

    fn fail(&mut self, claimed: &ClaimedMessage, reason: &str, output: Option<&str>) -> Result<()> {
        self.finalized_count += 1;
        self.console.raise_status(ExitStatus::Invalid);
        Ok(self.consumer.fail(claimed, FailureCode::ProcessingError, reason, output)?)
    }

    /// Detects an error that would fail every handler, and therefore the whole queue.
    fn find_fatal_error(&self, result: &mut HandlerResult) -> Option<anyhow::Error> {
        if let Some(error) = result.write_error.take() {
            return Some(anyhow::Error::from(error).context("cannot write the output"));
        }
        result.exit_code.filter(|code| CANNOT_EXECUTE_CODES.contains(code))?;
        // A program that the message names must not block the queue.
        let program = process_group::find_missing_program(self.script)?;
        let message = format!("cannot execute {program}; the remaining messages are still pending");
        let hint = "check the command, and that its programs are executable";
        Some(CommandError::usage(message, hint).into())
    }
}

/// Fails if this process is at or near its limit of threads and processes.
fn probe_task_limit() -> io::Result<()> {
    let reserved = (0..MIN_FREE_TASK_COUNT).map(|_| threads::reserve(|()| {}));
    reserved.collect::<io::Result<Vec<_>>>().map(drop)
}
