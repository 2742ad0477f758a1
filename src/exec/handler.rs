//! One run of the handler: its input, its environment and its result.
//!
//! Message text reaches it on stdin and in variables, never on its command line.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, ChildStdin, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use agentpost::internal::truncate_chars;
use agentpost::message::{AgentName, MAX_MESSAGE_BYTES};
use agentpost::post::{ClaimedMessage, Post};

use super::process_group::{self, Watchdog};
use super::stream::{MAX_TAIL_BYTES, Stream, join_tails};
use crate::app::environment::{AGENT_VARIABLE, ROOT_VARIABLE};
use crate::app::threads;

/// The exit code for invalid input, which a retry would not fix.
const EX_DATAERR: i32 = 65;
const MAX_VARIABLE_CHARS: usize = 1000;
const MAX_LAST_LINE_CHARS: usize = 500;

pub enum HandlerExit {
    Success,
    Failure(String),
    PermanentFailure(String),
}

pub struct HandlerResult {
    pub exit: HandlerExit,
    pub exit_code: Option<i32>,
    /// The captured stdout, truncated above the maximum message size.
    pub output: Vec<u8>,
    /// The end of its stdout and stderr.
    pub tail: Option<String>,
    /// Why its stdout could not be passed on.
    pub write_error: Option<io::Error>,
}

/// What was read from one output of a handler.
#[derive(Default)]
struct Forwarded {
    tail: Vec<u8>,
    write_error: Option<io::Error>,
}

impl HandlerResult {
    /// A failed attempt without an exit code.
    pub fn failure(reason: String) -> Self {
        let exit = HandlerExit::Failure(reason);
        Self { exit, exit_code: None, output: Vec::new(), tail: None, write_error: None }
    }
}

/// Starts `script` for `claimed`, and returns its process id. Calls `on_exit` when it exits.
///
/// After an error, the script has not run: all threads are reserved before the process is spawned.
pub fn start(
    script: &str,
    watchdog: &Watchdog,
    post: &Post,
    agent: &AgentName,
    claimed: &ClaimedMessage,
    captures_output: bool,
    on_exit: impl FnOnce(u32, HandlerResult) + Send + 'static,
) -> io::Result<u32> {
    let (stored, handle) = (&claimed.mail, claimed.handle());
    let message = &stored.message;
    let variables = [
        (AGENT_VARIABLE, agent.to_string()),
        ("AGENTPOST_QUEUE", stored.location.agent().to_string()),
        ("AGENTPOST_HANDLE", handle.clone()),
        ("AGENTPOST_ATTEMPT", stored.location.attempts().to_string()),
        ("AGENTPOST_ID", message.id().into()),
        ("AGENTPOST_SENDER", message.sender().into()),
        ("AGENTPOST_TYPE", message.kind().into()),
        ("AGENTPOST_PRIORITY", message.priority().to_string()),
        ("AGENTPOST_TOPIC", message.topic().unwrap_or_default().into()),
        ("AGENTPOST_TASK_ID", message.task_id().unwrap_or_default().into()),
    ];
    let mut command = process_group::build_handler(script);
    for (name, value) in variables {
        command.env(name, truncate_chars(&value, MAX_VARIABLE_CHARS).replace('\0', ""));
    }
    command.env(ROOT_VARIABLE, std::path::absolute(post.root().path())?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());

    let mut input = process_group::START_SIGNAL.to_owned();
    stored.write_record(&handle, &mut input);
    input.push('\n');
    // A handler need not read its input, so write errors are ignored.
    let stdin_writer =
        threads::reserve(move |mut stdin: ChildStdin| drop(stdin.write_all(input.as_bytes())))?;

    let (exit_reader, exit_writer) = io::pipe()?;
    let mut stdout = None;
    if !captures_output {
        let (writer, receiver) = start_forwarder(Stream::Stdout, exit_reader.try_clone()?)?;
        command.stdout(writer);
        stdout = Some(receiver);
    }
    let (stderr_writer, stderr) = start_forwarder(Stream::Stderr, exit_reader)?;
    command.stderr(stderr_writer);
    let waiter = threads::reserve(move |mut child: Child| {
        let result = wait_for_child(&mut child);
        drop(exit_writer);
        // The message is not finalized before its output has been written.
        let stdout = stdout.and_then(|receiver| receiver.recv().ok()).unwrap_or_default();
        let stderr = stderr.recv_timeout(process_group::STDERR_TIMEOUT).unwrap_or_default();
        let result = match result {
            Ok((status, output)) => HandlerResult {
                exit: classify_exit(status, &stderr.tail),
                exit_code: status.code(),
                tail: join_tails(
                    if captures_output { &output } else { &stdout.tail },
                    &stderr.tail,
                ),
                output,
                write_error: stdout.write_error,
            },
            Err(error) => HandlerResult::failure(format!("cannot wait for the handler: {error}")),
        };
        on_exit(child.id(), result);
    })?;

    let mut child = command.spawn()?;
    // It has the write ends of the pipes, which would otherwise never reach EOF.
    drop(command);
    let pid = child.id();
    watchdog.watch(Some(pid));
    if let Some(stdin) = child.stdin.take() {
        stdin_writer.start(stdin);
    }
    waiter.start(child);
    Ok(pid)
}

/// Starts a thread that passes on what is written to the returned pipe, and then sends its end.
fn start_forwarder(
    stream: Stream,
    exited: PipeReader,
) -> io::Result<(PipeWriter, Receiver<Forwarded>)> {
    let ((reader, writer), (sender, receiver)) = (io::pipe()?, channel());
    thread::Builder::new().spawn(move || {
        let mut forwarded = Forwarded::default();
        let open_pipe = process_group::read_output(stream, reader, &exited, |bytes| {
            forwarded.tail.extend(bytes);
            forwarded.tail.drain(..forwarded.tail.len().saturating_sub(MAX_TAIL_BYTES));
            // A handler carries on without stderr, but not without stdout.
            forwarded.write_error = stream.write(bytes).err().filter(|_| stream == Stream::Stdout);
            forwarded.write_error.is_none()
        });
        drop(exited);
        let _ = sender.send(forwarded);
        open_pipe.into_iter().for_each(|pipe| stream.forward(pipe));
    })?;
    Ok((writer, receiver))
}

fn wait_for_child(child: &mut Child) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut output = Vec::new();
    if let Some(mut stdout) = child.stdout.take() {
        stdout.by_ref().take(2 * MAX_MESSAGE_BYTES as u64).read_to_end(&mut output)?;
        io::copy(&mut stdout, &mut io::sink())?;
    }
    Ok((child.wait()?, output))
}

fn classify_exit(status: ExitStatus, stderr_tail: &[u8]) -> HandlerExit {
    let mut reason = match status.code() {
        Some(code) => format!("the handler exited with {code}"),
        None => format!("the handler was terminated by {status}"),
    };
    if let Some(line) = String::from_utf8_lossy(stderr_tail).trim_end().lines().last() {
        reason = format!("{reason}: {}", truncate_chars(line, MAX_LAST_LINE_CHARS));
    }
    match status.code() {
        Some(0) => HandlerExit::Success,
        Some(EX_DATAERR) => HandlerExit::PermanentFailure(reason),
        _ => HandlerExit::Failure(reason),
    }
}
