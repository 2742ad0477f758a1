//! The right command line for a common wrong guess. It is only a hint: no guess is an alias.

use agentpost::message::AgentName;
use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::output::escape::quote_path;

/// The guessed names of a command, what replaces one alone, and what replaces one before an operand.
const COMMANDS: [(&[&str], &str, &str); 9] = [
    (&["inbox", "recv", "receive", "fetch", "messages"], "poll", "poll --as"),
    (&["read", "get"], "poll", "show"),
    (&["check"], "poll", "validate"),
    (&["wait", "listen"], "poll --wait", "poll --wait --reply-to"),
    (&["who", "agents", "whoami"], "status", "status --as"),
    (&["claim"], "poll --queue QUEUE --claim", "poll --claim --queue"),
    (&["ack"], "archive HANDLE", "archive"),
    (&["complete", "finish"], "done HANDLE", "done"),
    (&["thread"], "list --thread HANDLE", "list --thread"),
];
const TEXT_OPTIONS: [&str; 4] = ["-m", "--message", "--text", "--body"];

/// `arguments` are those after the program's name, and `subcommand` is the one among them.
pub fn correct_command_line(
    error: &clap::Error,
    subcommand: Option<&Command>,
    mut arguments: Vec<String>,
) -> Option<String> {
    match (error.kind(), error.get(ContextKind::InvalidSubcommand), subcommand) {
        (ErrorKind::InvalidSubcommand, Some(ContextValue::String(name)), _) => {
            correct_subcommand(name, &mut arguments)?;
        }
        (ErrorKind::UnknownArgument, _, Some(subcommand)) => {
            arguments = correct_arguments(subcommand, &arguments).filter(|it| *it != arguments)?;
        }
        _ => return None,
    }
    let words = arguments.iter().map(|argument| quote_path(argument.as_ref()));
    Some(format!("agentpost {}", words.collect::<Vec<_>>().join(" ")))
}

fn correct_subcommand(name: &str, arguments: &mut Vec<String>) -> Option<()> {
    let (_, alone, with_operand) = COMMANDS.iter().find(|(names, ..)| names.contains(&name))?;
    let index = arguments.iter().rposition(|argument| argument == name)?;
    let has_operand = arguments.get(index + 1).is_some_and(|next| !next.starts_with('-'));
    let replacement = if has_operand { with_operand } else { alone };
    arguments.splice(index..=index, replacement.split(' ').map(str::to_owned));
    Some(())
}

fn correct_arguments(subcommand: &Command, arguments: &[String]) -> Option<Vec<String>> {
    let ParsedArguments { mut options, mut operands } = ParsedArguments::new(subcommand, arguments);
    let mut take_option = |names: &[&str]| {
        let index = options.iter().position(|(name, _)| names.contains(&name.as_str()))?;
        Some(options.remove(index).1)
    };
    let mut name = subcommand.get_name();
    let mut added_options: Vec<String> = Vec::new();
    match name {
        "archive" => {
            take_option(&["--all"])?;
            (name, added_options) =
                ("poll", ["--archive", "--limit", "all"].map(String::from).into());
        }
        "send" | "reply" | "done" => {
            let text = take_option(&TEXT_OPTIONS).flatten();
            let mut is_corrected = text.is_some();
            operands.extend(text);
            if name == "send"
                && let Some(handle) = take_option(&["--reply-to", "--in-reply-to"]).flatten()
            {
                take_option(&["--to"]);
                operands.insert(0, handle);
                (name, is_corrected) = ("reply", true);
            }
            let has_recipient = options.iter().any(|(option, _)| option == "--to");
            let is_name_list =
                |text: &str| text.split(',').all(|it| it.parse::<AgentName>().is_ok());
            if name == "send"
                && !has_recipient
                && let [first, _, ..] = &operands[..]
                && is_name_list(first)
            {
                added_options = vec!["--to".into(), operands.remove(0)];
                (operands, is_corrected) = (vec![operands.join(" ")], true);
            }
            is_corrected.then_some(())?;
        }
        _ => return None,
    }
    let options = options.into_iter().flat_map(|(name, value)| [name].into_iter().chain(value));
    let separator =
        operands.iter().any(|it| it.len() > 1 && it.starts_with('-')).then(|| "--".into());
    Some(
        [name.to_owned()]
            .into_iter()
            .chain(options)
            .chain(added_options)
            .chain(separator)
            .chain(operands)
            .collect(),
    )
}

struct ParsedArguments {
    options: Vec<(String, Option<String>)>,
    /// Without the name of the subcommand.
    operands: Vec<String>,
}

impl ParsedArguments {
    /// An option that `subcommand` does not define takes a value, unless another option follows it.
    fn new(subcommand: &Command, arguments: &[String]) -> Self {
        let is_flag = |name: &str| {
            let mut flags = subcommand.get_arguments().filter(|it| !it.get_action().takes_values());
            flags.any(|flag| flag.get_long() == name.strip_prefix("--"))
        };
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        let mut arguments = arguments.iter().cloned().peekable();
        while let Some(argument) = arguments.next() {
            match argument.split_once('=') {
                _ if argument == "--" => operands.extend(arguments.by_ref()),
                _ if !argument.starts_with('-') || argument == "-" => operands.push(argument),
                Some((name, value)) => options.push((name.to_owned(), Some(value.to_owned()))),
                None => {
                    let value =
                        arguments.next_if(|next| !is_flag(&argument) && !next.starts_with("--"));
                    options.push((argument, value));
                }
            }
        }
        Self { options, operands: operands.into_iter().skip(1).collect() }
    }
}
