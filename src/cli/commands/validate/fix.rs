//! `validate --fix` and `--diff`.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use agentpost::format::{Code, MAX_BATCH_BYTES, Reader, SourceText};
use agentpost::internal::{
    FixedText, MatchedFiles, fix_file, is_in_live_mailbox, map_in_batches, read_input,
};
use anyhow::{Context, Result};
use serde_json::json;

use crate::app::error::ExitStatus;
use crate::app::input::{convert_read_error, display_name};
use crate::app::replace::replace_file;
use crate::cli::input_paths::no_files_error;
use crate::output::console::Console;
use crate::output::escape::escape_ci_commands;
use crate::output::pluralize;

/// After this time a diff is completed with larger hunks.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Fixer<'a> {
    pub reader: Reader<'a>,
    pub ignored: &'a [Code],
    pub explicit_root: Option<PathBuf>,
}

enum Outcome<T> {
    Unchanged,
    InLiveMailbox,
    Repaired(Vec<Code>, T),
}

impl Fixer<'_> {
    /// Replaces each of `files` that has a repair. The validation that follows reports a read error.
    pub fn fix_files(&self, files: &[PathBuf], console: &mut Console) {
        let write = |path: &Path, old: &[u8], new: &str| {
            check_replaceable(path, old).and_then(|()| replace_file(path, new.as_bytes()))
        };
        let mut live_count = 0;
        for (path, outcome) in self.repair_all(files, write) {
            let name = escape_ci_commands(&display_name(path));
            match outcome {
                Ok(Outcome::Repaired(codes, Ok(()))) => {
                    console.note("fixed", format!("fixed {name}: {}", join_codes(&codes)));
                }
                Ok(Outcome::Repaired(_, Err(error))) => {
                    console.report_error(
                        anyhow::Error::from(error).context(format!("cannot fix {name}")),
                    );
                }
                Ok(Outcome::InLiveMailbox) => live_count += 1,
                Ok(Outcome::Unchanged) | Err(_) => {}
            }
        }
        warn_of_live_files(live_count, console);
    }

    pub fn print_diffs(
        &self,
        matched: MatchedFiles,
        extensions: &[&str],
        console: &mut Console,
    ) -> Result<()> {
        if matched.files.is_empty()
            && matched.errors.is_empty()
            && !matched.empty_directories.is_empty()
        {
            return Err(no_files_error(matched.skipped_count, extensions).into());
        }
        matched.errors.into_iter().for_each(|it| console.report_error(convert_read_error(it)));
        let (mut changed_count, mut live_count) = (0, 0);
        for (path, outcome) in self.repair_all(&matched.files, format_diff) {
            match outcome {
                Ok(Outcome::Repaired(codes, diff)) => {
                    changed_count += 1;
                    console.raise_status(ExitStatus::Invalid);
                    print_diff(&display_name(path), &codes, &diff, console)?;
                }
                Ok(Outcome::InLiveMailbox) => live_count += 1,
                Ok(Outcome::Unchanged) => {}
                Err(error) => console.report_error(error),
            }
        }
        warn_of_live_files(live_count, console);
        let total = pluralize(matched.files.len(), "file");
        console.note("summary", format!("--fix would change {changed_count} of {total}"));
        Ok(())
    }

    /// Calls `apply` in parallel with the old bytes and the new text of each file that has a repair.
    fn repair_all<'p, T: Send>(
        &self,
        files: &'p [PathBuf],
        apply: impl Fn(&Path, &[u8], &str) -> T + Sync + Send,
    ) -> impl Iterator<Item = (&'p PathBuf, Result<Outcome<T>>)> {
        let repair = move |path: &Path| {
            // A pipe can be read only once.
            if !fs::metadata(path).with_context(|| display_name(path))?.is_file() {
                return Ok(Outcome::Unchanged);
            }
            let bytes = read_input(path, MAX_BATCH_BYTES)?.bytes.unwrap_or_default();
            Ok(match fix_file(&self.reader, path, &bytes, self.ignored) {
                None => Outcome::Unchanged,
                Some(_) if is_in_live_mailbox(path, self.explicit_root.as_deref()) => {
                    Outcome::InLiveMailbox
                }
                Some(FixedText { text, codes }) => {
                    Outcome::Repaired(codes, apply(path, &bytes, &text))
                }
            })
        };
        map_in_batches(files.iter(), |_| 0, move |path| (path, repair(path)))
    }
}

/// A rename would bypass a read-only mode, and lose an edit that was saved after `old` was read.
fn check_replaceable(path: &Path, old: &[u8]) -> io::Result<()> {
    if fs::metadata(path)?.permissions().readonly() {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"))
    } else if fs::read(path)? != old {
        Err(io::Error::other("it changed while it was being repaired"))
    } else {
        Ok(())
    }
}

fn format_diff(path: &Path, old: &[u8], new: &str) -> String {
    // `patch` must see a UTF-8 byte-order mark, which decoding removes.
    let old = str::from_utf8(old).map_or_else(|_| SourceText::decode(old).text, Into::into);
    let mut name = escape_ci_commands(&display_name(path));
    // `patch` ends a name at its first space, unless a tab follows it.
    name.extend(name.contains(' ').then_some('\t'));
    let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, new);
    diff.unified_diff().header(&name, &name).to_string()
}

fn print_diff(name: &str, codes: &[Code], diff: &str, console: &mut Console) -> Result<()> {
    if console.json {
        let record = json!({ "path": name, "codes": codes, "diff": diff }).to_string();
        return console.write(&(record.replace("##[", "##\\u005b") + "\n"));
    }
    if diff.is_empty() {
        console.note("fixable", format!("{} would be saved as UTF-8", escape_ci_commands(name)));
    }
    console.write_untrusted(diff.replace("##[", "##\\[").as_bytes())
}

fn join_codes(codes: &[Code]) -> String {
    Vec::from_iter(codes.iter().map(Code::to_string)).join(", ")
}

fn warn_of_live_files(count: usize, console: &mut Console) {
    if count > 0 {
        let message =
            format!("not repairing {} in the mailboxes of a live root", pluralize(count, "file"));
        console.warn("live-root", message, "a consumer may be moving them; repair a copy");
    }
}
