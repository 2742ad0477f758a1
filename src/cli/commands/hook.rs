//! `agentpost hook`
//!
//! Harnesses treat a nonzero exit code as a blocking error, which can erase a prompt or keep a turn from
//! ending. So on any error, this prints `{}` and exits 0.

use std::io::{self, Write};

use anyhow::Result;

use crate::app::context::Context;
use crate::app::error::CommandError;
use crate::harness::defaults::HarnessDefaults;
use crate::harness::event::Event;
use crate::harness::hook::{HookInvocation, WakeOutput};
use crate::harness::profile::Harness;
use crate::output::console::Console;

const EMPTY_RESPONSE: &str = "{}";
/// The exit code by which a background hook wakes Claude Code.
const WAKE_EXIT_CODE: i32 = 2;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "A harness runs this, with an event on stdin; `agentpost setup` installs it.
It consumes no messages, prints {} if there is no notification, and exits 0 on any error.

Example:
  echo '{\"hook_event_name\":\"SessionStart\"}' | agentpost hook claude --as worker"
)]
pub struct Args {
    /// The harness that sent the event
    #[arg(value_enum, ignore_case = true)]
    harness: Harness,
    /// Wait for a new message, then wake the idle agent
    #[arg(long)]
    wake: bool,
    #[command(flatten)]
    defaults: HarnessDefaults,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        std::panic::set_hook(Box::new(|panic| {
            print_line(io::stderr(), &panic.to_string());
            exit_with_response(EMPTY_RESPONSE, 0)
        }));
        if let Err(error) = self.respond(context) {
            let CommandError { code, message, hint, .. } = error.into();
            console.warn(&code, message, &hint);
        }
        exit_with_response(EMPTY_RESPONSE, 0)
    }

    /// Returns only if there is no response to print.
    fn respond(&self, context: &Context) -> Result<()> {
        let hook = HookInvocation {
            harness: self.harness,
            event: Event::from_stdin()?,
            defaults: &self.defaults,
            context,
        };
        if self.wake {
            match hook.wait_and_wake()? {
                Some(WakeOutput::Notification(text)) => {
                    print_line(io::stderr(), &text);
                    exit_with_response(EMPTY_RESPONSE, WAKE_EXIT_CODE);
                }
                Some(WakeOutput::Response(json)) => exit_with_response(&json.to_string(), 0),
                None => {}
            }
        } else if let Some(response) = hook.respond()? {
            exit_with_response(&response.to_string(), 0);
        }
        Ok(())
    }
}

/// Exits directly, so that not even a write error can change the exit code.
fn exit_with_response(response: &str, code: i32) -> ! {
    print_line(io::stdout(), response);
    std::process::exit(code)
}

fn print_line(mut stream: impl Write, line: &str) {
    // A failure to write to the harness cannot be reported.
    let _ = writeln!(stream, "{line}").and_then(|()| stream.flush());
}
