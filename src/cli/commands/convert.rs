//! `agentpost convert`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentpost::format::{
    Conversion, Defaults, Format, InputKind, MAX_BATCH_BYTES, Problem, Reader, Verdict, convert,
};
use agentpost::internal::{
    FileContents, Position, ValidatedMessage, map_in_batches, validate_bytes,
};
use agentpost::message::{AgentName, Timestamp};
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::app::input;
use crate::cli::{args, input_paths};
use crate::output::actions::warn_repaired;
use crate::output::console::Console;
use crate::output::pluralize;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "JSON output has one message per line. Conversion between the JSON formats is lossless.

Examples:
  agentpost convert message.json --into mailbox
  agentpost convert log.txt --lines --into envelope > log.jsonl"
)]
pub struct Args {
    /// Files, directories, or - for stdin
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The format to write
    #[arg(long, value_name = "FORMAT", value_parser = args::format_parser(), ignore_case = true)]
    into: Format,
    /// The format to read [default: detected for each message]
    #[arg(long, value_parser = args::format_parser(), ignore_case = true)]
    format: Option<Format>,
    /// Each header line of a text file starts a message
    #[arg(long)]
    lines: bool,
    /// The sender of a message that names none [default: your identity]
    #[arg(long, value_name = "NAME")]
    from: Option<AgentName>,
    /// The recipient of a message that names none
    #[arg(long, value_name = "NAME")]
    to: Option<AgentName>,
}

/// One message in its new format, once for each recipient.
struct ConvertedMessage {
    copies: Vec<Conversion>,
    was_flawed: bool,
    lacked_address: bool,
}

/// Totals for the warnings at the end of a run.
#[derive(Default)]
struct ConversionStats {
    repaired: usize,
    unaddressed: usize,
    lost_fields: BTreeSet<String>,
}

impl ConversionStats {
    fn report(self, into: Format, console: &mut Console) {
        warn_repaired(self.repaired, false, console);
        if self.unaddressed > 0 {
            let messages = pluralize(self.unaddressed, "message");
            let message = format!("wrote `unknown` for the sender or recipient of {messages}");
            console.warn("unaddressed", message, "pass --from and --to");
        }
        if !self.lost_fields.is_empty() {
            let fields = Vec::from_iter(self.lost_fields).join(", ");
            console.warn(
                "not-carried",
                format!("the {into} format cannot represent: {fields}"),
                "",
            );
        }
    }
}

impl Args {
    pub fn run(mut self, context: &Context, console: &mut Console) -> Result<()> {
        self.from = self.from.take().or(context.find_agent()?);
        let extensions = input_paths::extensions_for(self.format);
        let (has_stdin, matched) =
            input_paths::select_files(&self.paths, extensions, &[], console)?;
        let mut stats = ConversionStats::default();
        let paths = has_stdin.then(|| "-".into()).into_iter().chain(matched.files);
        let files = paths.map(|path| input::read(&path, MAX_BATCH_BYTES).map(|read| (path, read)));
        let size = |file: &Result<(_, FileContents)>| match file {
            Ok((_, FileContents { bytes: Some(bytes), .. })) => bytes.len(),
            _ => 0,
        };
        let convert = |(path, contents): (PathBuf, _)| self.convert_file(&path, &contents);
        for file in map_in_batches(files, size, |file| file.map(convert)) {
            match file {
                Ok(results) => self.print_file(results, &mut stats, console)?,
                Err(error) => console.report_error(error),
            }
        }
        stats.report(self.into, console);
        Ok(())
    }

    fn convert_file(
        &self,
        path: &Path,
        contents: &FileContents,
    ) -> Vec<Result<ConvertedMessage, CommandError>> {
        let input_kind = InputKind::from_name(path, InputKind::Unknown);
        let reader = Reader { format: self.format, lines: self.lines, input_kind, schemas: None };
        validate_bytes(&reader, contents.bytes.as_deref(), |validated| {
            self.convert_message(path, validated, contents.modified)
                .map_err(|problem| CommandError::from_problem(&input::display_name(path), &problem))
        })
    }

    fn print_file(
        &self,
        results: Vec<Result<ConvertedMessage, CommandError>>,
        stats: &mut ConversionStats,
        console: &mut Console,
    ) -> Result<()> {
        for result in results {
            match result {
                Ok(ConvertedMessage { copies, was_flawed, lacked_address }) => {
                    stats.repaired += usize::from(was_flawed);
                    stats.unaddressed += usize::from(lacked_address);
                    for Conversion { text, lost_fields } in copies {
                        stats.lost_fields.extend(lost_fields);
                        self.print_message(&text, console)?;
                    }
                }
                Err(error) => console.report_error(error),
            }
        }
        Ok(())
    }

    fn convert_message(
        &self,
        path: &Path,
        ValidatedMessage { span, mut parsed }: ValidatedMessage,
        time: Timestamp,
    ) -> Result<ConvertedMessage, Problem> {
        let was_flawed = parsed.verdict() == Verdict::Flawed;
        let Some((format, message)) = parsed.format.zip(parsed.message) else {
            return Err(parsed.problems.swap_remove(0));
        };
        let actual = message.recipient();
        let recipients: Vec<&str> =
            if format == Format::Arrow { actual.split(',').collect() } else { vec![&actual] };
        let Position { line, column } = span.start;
        // Identical messages without a timestamp get distinct ids from their files' names and
        // times.
        let origin = match message.timestamp() {
            Some(_) => String::new(),
            None => {
                let real_path = path.canonicalize().unwrap_or_default();
                format!("{} {time}", real_path.file_name().unwrap_or_default().display())
            }
        };
        let or_default = |actual: &str, default: &Option<AgentName>| match default {
            Some(default) if actual.is_empty() => default.to_string(),
            _ => actual.to_owned(),
        };
        let sender_name = or_default(&message.sender(), &self.from);
        let convert_copy = |recipient: &&str| {
            let recipient_name = or_default(recipient, &self.to);
            let seed = format!("{origin}:{line}:{column} {sender_name} {recipient_name}");
            let defaults =
                Defaults { seed, time, sender: self.from.clone(), recipient: self.to.clone() };
            let single =
                (recipients.len() > 1).then(|| message.clone().with("recipient", recipient));
            let locate = |problem: Problem| {
                let in_source = parsed
                    .problems
                    .iter()
                    .find(|it| it.code == problem.code && it.pointer == problem.pointer);
                in_source.cloned().unwrap_or(Problem { line, column, ..problem })
            };
            convert(span.text, format, single.as_ref().unwrap_or(&message), self.into, &defaults)
                .map_err(locate)
        };
        let lacks_sender = message.sender().is_empty() && self.from.is_none();
        let lacks_recipient = actual.is_empty() && self.to.is_none();
        let lacked_address = (lacks_sender || lacks_recipient) && self.into != Format::Report;
        let copies = recipients.iter().map(convert_copy).collect::<Result<_, _>>()?;
        Ok(ConvertedMessage { copies, was_flawed, lacked_address })
    }

    fn print_message(&self, text: &str, console: &mut Console) -> Result<()> {
        if console.json && !self.into.is_json() {
            return console.print_json(&json!({ "format": self.into, "text": text }));
        }
        // A broken pipe must not end in success while messages are unconverted.
        let result = console.write_untrusted(format!("{text}\n").as_bytes());
        result.inspect_err(|_| console.raise_status(ExitStatus::Io))
    }
}
