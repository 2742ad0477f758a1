//! `agentpost list`

use std::path::PathBuf;
use std::time::Duration;

use agentpost::internal::MatchedFiles;
use agentpost::post::{ListOptions, Post, Query, StoredMessage};
use agentpost::store::{Root, State};
use anyhow::Result;
use strum::VariantArray;

use crate::app::context::Context;
use crate::app::error::CommandError;
use crate::cli::args::{self, FilterArgs};
use crate::cli::input_paths;
use crate::output::console::Console;
use crate::output::escape::format_root_option;
use crate::output::message::{RenderOptions, render_oneline};
use crate::output::{markdown, mermaid};

#[derive(clap::Args, Debug)]
#[command(
    after_help = "With an identity it lists that agent's own mailbox, `sent` included. It changes nothing.

Examples:
  agentpost list --limit 20
  agentpost list --search timeout --since 2h
  agentpost list --thread BUILD --mermaid
  agentpost list --all --follow"
)]
pub struct Args {
    /// Files or directories to list, instead of the root
    #[arg(value_name = "PATH", conflicts_with_all = ["state", "follow"])]
    paths: Vec<PathBuf>,
    /// Every agent's messages, regardless of identity
    #[arg(long)]
    all: bool,
    /// Only these states
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = args::one_of::<State, _>(State::VARIANTS.iter().map(|state| state.as_str())))]
    state: Vec<State>,
    /// One whole thread: its topic, or the handle of any message in it
    #[arg(long, value_name = "TOPIC|HANDLE", conflicts_with = "topic")]
    thread: Option<String>,
    /// Only the newest N
    #[arg(long, value_name = "N", value_parser = args::limit)]
    limit: Option<usize>,
    /// Then keep running, and print each new message. --limit 1 skips the history
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    rescan: args::RescanArgs,
    /// Only the questions that have no reply
    #[arg(long, conflicts_with_all = ["paths", "follow"])]
    unanswered: bool,
    /// Print one line for each message
    #[arg(long, group = "layout")]
    oneline: bool,
    /// Print a Markdown transcript
    #[arg(long, group = "layout")]
    markdown: bool,
    /// Print a Mermaid sequence diagram
    #[arg(long, group = "layout", conflicts_with = "follow")]
    mermaid: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let layouts =
            [("oneline", self.oneline), ("markdown", self.markdown), ("mermaid", self.mermaid)];
        if let Some((flag, _)) = layouts.iter().find(|(_, is_given)| *is_given && console.json) {
            let message = format!("--json and --{flag} are two output formats");
            return Err(CommandError::usage(message, "give one of them").into());
        }
        reject_agent_name(&self.paths, context)?;
        let (post, files) = if self.paths.is_empty() {
            (context.open_post()?, Vec::new())
        } else {
            let (has_stdin, MatchedFiles { mut files, .. }) =
                input_paths::select_files(&self.paths, &[], &[], console)?;
            files.extend(has_stdin.then(|| "/dev/stdin".into()));
            if files.is_empty() {
                // An error was reported for each path.
                return Ok(());
            }
            (Post::new(Root::new_unchecked(""))?, files)
        };
        let mut query = Query {
            agent: context.find_agent()?.filter(|_| !self.all),
            states: self.state,
            filter: self.filter.into(),
        };
        if self.unanswered {
            let agent = query.agent.as_ref().filter(|_| self.thread.is_none());
            query.filter.unanswered = Some(post.find_answered(agent, query.filter.since)?);
        }
        let options = ListOptions { query, files, thread: self.thread, limit: self.limit };
        let count = if self.mermaid {
            print_diagram(&post, &options, console)?
        } else {
            let (json, color) = (console.json, console.color);
            let render = |stored: &StoredMessage| match (self.oneline, self.markdown) {
                (true, _) => render_oneline(stored, color),
                (_, true) => markdown::render_section(stored),
                _ => RenderOptions { json, color, max_bytes: usize::MAX }
                    .render(stored, Some(stored.location.state_name())),
            };
            print_messages(
                &post,
                &options,
                self.follow.then_some(self.rescan.interval),
                render,
                console,
            )?
        };
        if count == 0 {
            console.note("empty", describe_empty_result(&options));
            console.report_filter_suggestions(options.query.filter.suggest_fixes(post.root()));
        }
        Ok(())
    }
}

/// `list NAME` is a common guess for `list --as NAME`.
fn reject_agent_name(paths: &[PathBuf], context: &Context) -> Result<(), CommandError> {
    let [path] = paths else { return Ok(()) };
    let name = path.to_str().filter(|_| !path.exists()).and_then(|text| text.parse().ok());
    let Some(mailbox) = name.and_then(|name| context.open_root().ok()?.mailbox(&name).ok()) else {
        return Ok(());
    };
    let (name, root) = (mailbox.name(), format_root_option(context.root.as_deref()));
    Err(CommandError::usage(
        format!("{name} is an agent, and no file"),
        format!("run: agentpost list{root} --as {name}"),
    ))
}

fn describe_empty_result(ListOptions { query, files, thread, .. }: &ListOptions) -> String {
    match query.agent.as_ref().filter(|_| thread.is_none() && files.is_empty()) {
        Some(agent) => format!("no message of {agent} matches; --all lists everyone's"),
        None => "no message matches".to_owned(),
    }
}

/// Returns the number of messages. With `follow`, it rescans at that interval and never returns.
fn print_messages(
    post: &Post,
    options: &ListOptions,
    follow: Option<Duration>,
    render: impl Fn(&StoredMessage) -> String,
    console: &mut Console,
) -> Result<usize> {
    let (mut messages, mut count) = (post.list(options)?, 0);
    loop {
        for stored in &mut messages {
            console.write(&render(&stored))?;
            count += 1;
        }
        console.flush()?;
        console.report_warnings(messages.take_warnings());
        let Some(interval) = follow else { return Ok(count) };
        messages.follow(interval)?;
    }
}

fn print_diagram(post: &Post, options: &ListOptions, console: &mut Console) -> Result<usize> {
    let (mut messages, mut count) = (post.list(options)?, 0);
    console.write(&mermaid::render_diagram(messages.by_ref().inspect(|_| count += 1)))?;
    console.report_warnings(messages.take_warnings());
    Ok(count)
}
