//! The command line: parsing, dispatch, and the code that several commands share.

mod args;
mod commands;
mod completion;
mod compose;
mod corrections;
mod delivery;
mod fields;
mod input_paths;
mod interrupted;
mod request_reply;
mod usage;

use clap::{FromArgMatches, Parser, Subcommand};

use crate::app::context::Context;
use crate::app::error::ExitStatus;
use crate::output::console::Console;
use commands::*;

/// A mailbox for software agents: plain files, atomic renames, no server.
#[derive(Parser)]
#[command(name = "agentpost", version, max_term_width = 100, disable_help_subcommand = true)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a run builds the arguments of its own command only.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Send a message, or a file of them
    Send(send::Args),
    /// Print, wait for or consume pending messages
    Poll(poll::Args),
    /// Mark messages as processed
    Archive(archive::Args),
    /// Validate message files
    Validate(validate::Args),
    /// Reply to a message
    Reply(reply::Args),
    /// Send the result of a task or message, and archive it
    Done(done::Args),
    /// Withdraw a task or message that you sent, or stop its worker
    Cancel(cancel::Args),
    /// Reserve files so that other agents leave them alone, or check that none has
    Reserve(reserve::Args),
    /// End your reservations
    Release(release::Args),
    /// Describe yourself, or remove an agent
    Agent(agent::Args),
    /// Create a root and mailboxes
    Init(init::Args),
    /// List messages in every state, or follow new ones
    List(list::Args),
    /// Print one message with its state and replies
    Show(show::Args),
    /// Show each agent's backlog, and any problems
    Status(status::Args),
    /// Show each task's owner and latest state
    Tasks(tasks::Args),
    /// Monitor messages, tasks and agents in the terminal
    Ui(ui::Args),
    /// Deliver the messages in outboxes, urgent ones first
    Route(route::Args),
    /// Move claimed, failed or archived messages back to the inbox
    Retry(retry::Args),
    /// Extend the lease on a claimed message
    Renew(renew::Args),
    /// Pack old messages into history/, or delete them
    Prune(prune::Args),
    /// Convert messages to another format
    Convert(convert::Args),
    /// Copy external messages into the root, repairing them
    Import(import::Args),
    /// Print a JSON Schema
    Schema(schema::Args),
    /// Serve the mailbox to an agent over MCP
    Mcp(mcp::Args),
    /// Notify an agent of new messages, as a hook of its harness
    Hook(hook::Args),
    /// Install the hooks, the MCP server and a skill for a harness
    Setup(setup::Args),
    /// Exchange messages with other machines through NATS JetStream
    Relay(relay::Args),
    /// Print shell completions, or write the manual pages
    Generate(generate::Args),
}

pub fn run() -> ExitStatus {
    completion::answer_request(usage::build_command);
    let mut arguments = std::env::args_os().collect();
    let paths = validate::split_off_paths(&mut arguments);
    let matches =
        usage::build_command().disable_help_subcommand(false).try_get_matches_from(arguments);
    let Cli { context, command } =
        match matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
            Ok(cli) => cli,
            Err(error) => return usage::report_parse_error(error),
        };
    match context.color {
        clap::ColorChoice::Auto => {}
        clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
    let mut console = Console::new(context.json);
    let (context, out) = (&context, &mut console);
    let result = match command {
        Command::Send(args) => args.run(context, out),
        Command::Poll(args) => args.run(context, out),
        Command::Archive(args) => args.run(context, out),
        Command::Validate(args) => args.with_paths(paths).run(context, out),
        Command::Reply(args) => args.run(context, out),
        Command::Done(args) => args.run(context, out),
        Command::Cancel(args) => args.run(context, out),
        Command::Reserve(args) => args.run(context, out),
        Command::Release(args) => args.run(context, out),
        Command::Agent(args) => args.run(context, out),
        Command::Init(args) => args.run(context, out),
        Command::List(args) => args.run(context, out),
        Command::Show(args) => args.run(context, out),
        Command::Status(args) => args.run(context, out),
        Command::Tasks(args) => args.run(context, out),
        Command::Ui(args) => args.run(context, out),
        Command::Route(args) => args.run(context, out),
        Command::Retry(args) => args.run(context, out),
        Command::Renew(args) => args.run(context, out),
        Command::Prune(args) => args.run(context, out),
        Command::Convert(args) => args.run(context, out),
        Command::Import(args) => args.run(context, out),
        Command::Schema(args) => args.run(context, out),
        Command::Mcp(args) => args.run(context, out),
        Command::Hook(args) => args.run(context, out),
        Command::Setup(args) => args.run(context, out),
        Command::Relay(args) => args.run(context, out),
        Command::Generate(args) => args.run(usage::build_command(), out),
    };
    match console.finish(result) {
        // Whichever call first finds the root missing, the cause is the same.
        ExitStatus::Io if context.has_lost_root() => ExitStatus::NotFound,
        status => status,
    }
}
