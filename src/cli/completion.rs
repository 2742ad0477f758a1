//! Answers a shell's completion requests, with the agents, handles and task ids of the root.

use std::collections::BTreeSet;
use std::{env, io};

use agentpost::post::{ListOptions, Post, Query};
use agentpost::store::State;
use anyhow::{Context as _, Result};
use clap::{Arg, Command};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};

use crate::app::context::Context;

/// The script sets it to the shell's name.
const SHELL_VARIABLE: &str = "AGENTPOST_COMPLETE";
const PROGRAM_NAME: &str = "agentpost";
const MAX_HANDLE_COUNT: usize = 200;

type CandidateSource = fn(&Context, &Post) -> Result<Vec<String>>;

/// Exits after it has answered, if this process is a completion request.
pub fn answer_request(build_command: fn() -> Command) {
    let build = || {
        // Arguments are added lazily, and the engine builds the command again.
        let mut command = build_command();
        command.build();
        add_sources(command)
    };
    CompleteEnv::with_factory(build).var(SHELL_VARIABLE).complete();
}

pub fn write_script(shell: Shell, output: &mut dyn io::Write) -> Result<()> {
    let shells = Shells::builtins();
    let completer = shells.completer(&shell.to_string()).context("the shell is not supported")?;
    let name = PROGRAM_NAME;
    Ok(completer.write_registration(SHELL_VARIABLE, name, name, name, output)?)
}

fn add_sources(command: Command) -> Command {
    let command_name = command.get_name().to_owned();
    let add_source = |arg: Arg| {
        let sources: &[CandidateSource] = match (&*command_name, arg.get_id().as_str()) {
            ("init", _) => return arg,
            ("cancel", "target") | ("done", "handle") => &[list_task_ids, list_handles],
            (_, "handle" | "handles" | "replaces" | "reply_to") => &[list_handles],
            ("tasks", "ids") | (_, "task" | "after") => &[list_task_ids],
            (_, "agent" | "name" | "to" | "from" | "queue") => &[list_agents],
            _ => return arg,
        };
        arg.add(ArgValueCandidates::new(|| list_candidates(sources).unwrap_or_default()))
    };
    command.mut_args(add_source).mut_subcommands(add_sources)
}

fn list_candidates(sources: &[CandidateSource]) -> Result<Vec<CompletionCandidate>> {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let find_option = |name| words.array_windows().find(|[it, _]| it == name).map(|[_, it]| it);
    let context = Context {
        root: find_option("--root").map(Into::into),
        agent: find_option("--as").and_then(|name| name.parse().ok()),
        ..Context::default()
    };
    let (post, mut values) = (context.open_post()?, BTreeSet::new());
    for list in sources {
        values.extend(list(&context, &post)?);
    }
    // A shell inserts a candidate without quotes, and a task id is another agent's text.
    let is_plain = |value: &String| {
        !value.starts_with('-')
            && value.chars().all(|it| it.is_alphanumeric() || "-_./".contains(it))
    };
    Ok(values.into_iter().filter(is_plain).map(CompletionCandidate::new).collect())
}

fn list_agents(_: &Context, post: &Post) -> Result<Vec<String>> {
    let mailboxes = post.root().mailboxes()?.into_iter().filter(|it| !it.is_retired());
    Ok(mailboxes.map(|mailbox| mailbox.name().to_string()).collect())
}

/// The newest messages that can still be acted on.
fn list_handles(context: &Context, post: &Post) -> Result<Vec<String>> {
    let states = vec![State::Inbox, State::Claimed, State::Deferred, State::Failed];
    let query = Query { agent: context.find_agent()?, states, ..Query::default() };
    let options = ListOptions { query, limit: Some(MAX_HANDLE_COUNT), ..ListOptions::default() };
    Ok(post.list(&options)?.map(|stored| stored.handle()).collect())
}

fn list_task_ids(_: &Context, post: &Post) -> Result<Vec<String>> {
    let (tasks, _) = post.watch_tasks(None).read_tasks()?;
    Ok(tasks.into_iter().map(|task| task.task_id).collect())
}
