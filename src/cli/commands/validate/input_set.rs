//! Reads the inputs of `validate`, and passes their results to the output.

use std::path::{Path, PathBuf};

use agentpost::format::{MAX_BATCH_BYTES, Reader};
use agentpost::internal::{
    Config, FileMatcher, RetainedMessage, ValidatedMessage, check_conversation, check_location,
    map_in_batches, validate_bytes, validate_paths,
};
use anyhow::Result;

use super::output::Output;
use super::reporter::Reporter;
use crate::app::input;

pub struct Input<'a> {
    pub reader: Reader<'a>,
    pub matcher: FileMatcher,
    pub config: &'a Config,
    pub stdin: Option<PathBuf>,
    pub paths: &'a [PathBuf],
}

impl Input<'_> {
    pub fn validate_each(&self, reporter: &Reporter, output: &mut Output) -> Result<()> {
        let evaluate = |path: &Path, it: ValidatedMessage| reporter.evaluate_message(path, it);
        self.read_files(output, evaluate, |output, path, file| output.add_file(path, file))
    }

    pub fn validate_as_set(&self, reporter: &Reporter, output: &mut Output) -> Result<()> {
        let mut files = Vec::new();
        let retain = |_: &Path, validated: ValidatedMessage| RetainedMessage::from(validated);
        self.read_files(output, retain, |_, path, messages| {
            files.push((path.to_owned(), messages));
            Ok(())
        })?;
        check_conversation(&mut files);
        // The process is about to exit, and freeing each message is slow.
        let results = map_in_batches(
            files.leak().iter(),
            |_| 0,
            |(path, messages)| {
                let evaluate =
                    |it: &RetainedMessage| reporter.evaluate_message(path, it.to_validated());
                (path, messages.iter().map(evaluate).collect())
            },
        );
        results.into_iter().try_for_each(|(path, file)| output.add_file(path, file))
    }

    /// Calls `map` on each message in parallel, and `add_file` with each file's results in order.
    fn read_files<T: Send>(
        &self,
        output: &mut Output,
        map: impl Fn(&Path, ValidatedMessage) -> T + Sync + Send,
        mut add_file: impl FnMut(&mut Output, &Path, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let Self { reader, matcher, config, stdin, paths } = self;
        if let Some(path) = stdin {
            let bytes = input::read(path, MAX_BATCH_BYTES)?.bytes;
            add_file(output, path, validate_bytes(reader, bytes.as_deref(), |it| map(path, it)))?;
        }
        let check_and_map = |path: &Path, mut validated: ValidatedMessage| {
            check_location(&mut validated, path, config);
            map(path, validated)
        };
        validate_paths(reader, matcher, paths, check_and_map, |event| {
            match output.add_event(event)? {
                Some((path, results)) => add_file(output, path, results),
                None => Ok(()),
            }
        })
    }
}
