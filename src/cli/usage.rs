//! Help output and usage errors.

use std::env;
use std::fmt::Write as _;
use std::io::{self, Write as _};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, CommandFactory, Subcommand};

use super::Cli;
use super::corrections::correct_command_line;
use crate::app::error::{CommandError, ExitStatus};
use crate::output::console::Console;

/// The first command of each group, and the group's heading.
const GROUP_HEADINGS: [(&str, &str); 3] =
    [("send", "Messaging"), ("list", "Inspection"), ("route", "Maintenance and integration")];

const AFTER_HELP: &str = "Exit codes:
  0 success   1 invalid or failed   2 usage   3 not found   4 timed out   5 I/O error or lock timeout
  6 a wait was interrupted by an urgent message

Example:
  agentpost init lead worker
  agentpost send --as lead --to worker 'Run the tests'
  agentpost poll --as worker --archive";

const QUOTING_HINT: &str =
    "TEXT is one argument: put it in quotes, and after -- if it starts with a dash";

/// Builds the clap definition, with the commands grouped in its help.
pub fn build_command() -> Command {
    let command = Cli::command();
    let (header, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut listing = String::new();
    for subcommand in command.get_subcommands() {
        let (name, about) = (subcommand.get_name(), subcommand.get_about().unwrap_or_default());
        if let Some((_, title)) = GROUP_HEADINGS.iter().find(|(first, _)| *first == name) {
            let _ = writeln!(listing, "\n{header}{title}:{header:#}");
        }
        let _ = writeln!(listing, "  {literal}{name:9}{literal:#} {about}");
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{listing}\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).after_help(AFTER_HELP)
}

/// Prints help or a usage error, and returns the exit status.
pub fn report_parse_error(mut error: clap::Error) -> ExitStatus {
    let subcommand = guess_subcommand();
    if matches!(subcommand.as_deref(), Some("send" | "reply" | "done" | "cancel"))
        && is_unexpected_positional(&error)
    {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![QUOTING_HINT.into()]));
    }
    let is_json = env::args_os().any(|argument| argument == "--json");
    if let Some(command_line) = find_correction(&error, subcommand.as_deref()) {
        let hint = format!("run: {command_line}");
        Console::new(is_json).report_error(CommandError { hint, ..to_command_error(&error) });
    } else if error.use_stderr() && is_json {
        Console::new(true).report_error(to_command_error(&error));
    } else {
        // A failure to print cannot be reported.
        let _ = error.print();
    }
    if !error.use_stderr() {
        return ExitStatus::Success;
    }
    if subcommand.as_deref() == Some("hook") {
        // A harness treats a hook's failure as a blocking error, so it gets the empty response.
        let _ = io::stdout().write_all(b"{}\n");
        return ExitStatus::Success;
    }
    ExitStatus::Usage
}

fn find_correction(error: &clap::Error, subcommand: Option<&str>) -> Option<String> {
    let arguments = env::args_os().skip(1).map(|argument| argument.into_string().ok());
    let mut command = Cli::command();
    error.use_stderr().then(|| command.build())?;
    correct_command_line(
        error,
        subcommand.and_then(|it| command.find_subcommand(it)),
        arguments.collect::<Option<_>>()?,
    )
}

/// Whether `error` is about a surplus positional argument, as opposed to a misspelled option.
fn is_unexpected_positional(error: &clap::Error) -> bool {
    let Some(ContextValue::String(argument)) = error.get(ContextKind::InvalidArg) else {
        return false;
    };
    let is_option =
        argument.starts_with('-') && argument.trim_matches('-').starts_with(char::is_alphabetic);
    error.kind() == ErrorKind::UnknownArgument && !is_option
}

/// Uses the first paragraph of clap's error as the message, and its first tip as the hint.
fn to_command_error(error: &clap::Error) -> CommandError {
    let text = error.to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let tip = text.lines().find_map(|line| line.strip_prefix("  tip: "));
    CommandError::usage(message, tip.unwrap_or("see --help"))
}

/// Finds the subcommand in arguments that failed to parse.
fn guess_subcommand() -> Option<String> {
    let arguments: Vec<String> =
        env::args_os().map(|argument| argument.to_string_lossy().into()).collect();
    let mut commands =
        arguments.array_windows().filter(|[_, argument]| super::Command::has_subcommand(argument));
    let is_option_value =
        |[previous, _]: &[String; 2]| ["--as", "--root"].contains(&previous.as_str());
    // In `--as $UNSET hook claude` the shell has dropped the value.
    let subcommand =
        commands.clone().find(|pair| !is_option_value(pair)).or_else(|| commands.next());
    subcommand.map(|[_, argument]| argument.clone())
}
