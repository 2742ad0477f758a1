//! `agentpost validate`

mod ci;
mod fix;
mod input_set;
mod output;
mod reporter;
mod summary;

use std::ffi::OsString;
use std::path::PathBuf;

use agentpost::format::{Code, Format, Reader};
use agentpost::internal::Config;
use anyhow::{Result, bail};
use strum::VariantArray;

use crate::app::context::Context;
use crate::app::error::{CommandError, ExitStatus};
use crate::app::input;
use crate::app::schemas::load_valid_schemas;
use crate::cli::{args, input_paths};
use crate::output::console::Console;
use fix::Fixer;
use input_set::Input;
use output::Output;
use reporter::{OutputFormat, Reporter};
use summary::Summary;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost validate message.json
  agentpost validate fixtures/ --strict --conversation --report github
  agentpost validate fixtures/ --fix
  agentpost validate fixtures/bad-ids --expect-invalid=invalid-id")]
pub struct Args {
    /// Files, directories (searched recursively for *.json and *.jsonl), or - for stdin
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Also check the files as one set: ids, replies, task statuses and dependencies
    #[arg(long)]
    conversation: bool,
    /// First make the repairs that cannot change a message's meaning
    #[arg(long, conflicts_with = "expect_invalid")]
    fix: bool,
    /// Only print those repairs as a diff, and exit 1 if there are any
    #[arg(long, conflicts_with_all = ["expect_invalid", "report"])]
    diff: bool,
    /// Neither report nor repair these problems
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code_parser(), hide_possible_values = true)]
    ignore: Vec<Code>,
    /// The required format. With a text format, directories are searched for *.txt
    #[arg(long, value_parser = args::format_parser(), ignore_case = true)]
    format: Option<Format>,
    /// Each header line of a text file starts a message
    #[arg(long)]
    lines: bool,
    /// Enforce the <type>.json schemas in this directory [default: the `schemas` setting]
    #[arg(long, value_name = "DIR")]
    schemas: Option<PathBuf>,
    /// Skip matching files and directories
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Pass only if every file fails, or has the problem CODE
    #[arg(long, value_name = "CODE", require_equals = true, value_parser = code_parser(), hide_possible_values = true)]
    expect_invalid: Option<Option<Code>>,
    /// Print a line for each problem, GitHub annotations or JUnit XML
    #[arg(long, value_enum)]
    report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Report {
    Short,
    Github,
    Junit,
}

fn code_parser() -> impl clap::builder::TypedValueParser<Value = Code> {
    args::one_of(Code::VARIANTS.iter().map(<&str>::from))
}

/// Removes the trailing arguments of a `validate` command line that can only be paths.
///
/// A shell glob can expand to thousands, and clap copies each several times.
pub fn split_off_paths(arguments: &mut Vec<OsString>) -> Vec<PathBuf> {
    let own_arguments = match &arguments[..] {
        [_, command, rest @ ..] if command == "validate" => rest,
        _ => &[],
    };
    let is_value = |it: &&OsString| it.as_encoded_bytes().first().is_some_and(|byte| *byte != b'-');
    // The first may be an option's value, and clap requires one path.
    let count = own_arguments.iter().rev().take_while(is_value).count().saturating_sub(2);
    arguments.drain(arguments.len() - count..).map(PathBuf::from).collect()
}

impl Args {
    pub fn with_paths(mut self, paths: Vec<PathBuf>) -> Self {
        self.paths.extend(paths);
        self
    }

    pub fn run(mut self, context: &Context, console: &mut Console) -> Result<()> {
        if console.json && self.report.is_some() {
            let message = "--json and --report are mutually exclusive";
            bail!(CommandError::usage(message, "pass only one of them"));
        }
        let mut config = context.load_settings()?;
        self.apply_defaults(&mut config);
        let schemas = self.schemas.as_deref().map(load_valid_schemas).transpose()?;
        let reader = Reader {
            format: self.format,
            lines: self.lines,
            schemas: schemas.as_ref(),
            ..Reader::default()
        };
        let extensions = input_paths::extensions_for(self.format);
        let mut matcher = input_paths::build_matcher(extensions, &self.exclude)?;
        matcher.apply_settings(&config).map_err(|error| {
            CommandError::new(
                ExitStatus::Usage,
                "invalid-config",
                error.to_string(),
                "fix `exclude` under [validate]",
            )
        })?;
        if let Some(directory) = &self.schemas {
            matcher.skip_directory(directory);
        }
        let stdin = self.paths.extract_if(.., |path| input::is_stdin(path)).last();
        if self.fix || self.diff {
            if stdin.is_some() {
                bail!(CommandError::usage("--fix and --diff need files", "save stdin to a file"));
            }
            let explicit_root = context.find_explicit_root()?;
            let fixer = Fixer { reader, ignored: &self.ignore, explicit_root };
            let matched = matcher.expand_paths(&self.paths);
            if self.diff {
                return fixer.print_diffs(matched, extensions, console);
            }
            fixer.fix_files(&matched.files, console);
        }

        let reporter = self.build_reporter(console);
        let mut output = Output::new(&reporter, console);
        let input = Input { reader, matcher, config: &config, stdin, paths: &self.paths };
        match self.conversation {
            true => input.validate_as_set(&reporter, &mut output)?,
            false => input.validate_each(&reporter, &mut output)?,
        }
        // A pre-commit hook gets the changed files, which may all be schemas or excluded.
        let may_skip_all =
            || self.expect_invalid.is_none() && self.paths.iter().all(|path| path.is_file());
        match output.summary {
            Summary { files: 0, unread_paths: 0, skipped_files, .. } if !may_skip_all() => {
                Err(input_paths::no_files_error(skipped_files, extensions).into())
            }
            Summary { files: 0, unread_paths: 1.., .. } if self.report.is_none() => Ok(()),
            _ => output.finish(),
        }
    }

    fn apply_defaults(&mut self, config: &mut Config) {
        self.schemas = self.schemas.take().or_else(|| config.schemas.clone());
        if self.expect_invalid.is_some() {
            // The settings hide invalid fixtures from every other run.
            (config.validate.exclude, config.validate.ignore) = (None, None);
        }
        self.ignore.extend(config.validate.ignore.iter().flatten());
        self.strict |= config.validate.strict == Some(true);
        // Files that are named one by one, as by a pre-commit hook, are seldom the whole set.
        self.conversation |= config.validate.conversation == Some(true)
            && self.paths.iter().any(|path| path.is_dir());
    }

    fn build_reporter(&self, console: &Console) -> Reporter<'_> {
        let output_format = match self.report {
            Some(Report::Short) => OutputFormat::Short,
            Some(Report::Github) => OutputFormat::Github,
            Some(Report::Junit) => OutputFormat::Junit,
            None if console.json => OutputFormat::Json,
            None => OutputFormat::Text { color: console.color },
        };
        Reporter {
            output_format,
            strict: self.strict,
            expect_invalid: self.expect_invalid.is_some(),
            expected_code: self.expect_invalid.flatten(),
            ignored: &self.ignore,
            schemas_directory: self.schemas.as_ref().and_then(|it| it.canonicalize().ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_off_paths_leaves_options_and_their_values() {
        for (line, expected) in [
            ("agentpost validate a b c d", "c d"),
            ("agentpost validate a --exclude b c d", "d"),
            ("agentpost validate a b c --strict", ""),
            ("agentpost validate a b - c", ""),
            ("agentpost archive a b c", ""),
        ] {
            let mut arguments = line.split(' ').map(OsString::from).collect();
            let expected = Vec::from_iter(expected.split_whitespace().map(PathBuf::from));
            assert_eq!(split_off_paths(&mut arguments), expected, "{line}");
        }
    }
}
