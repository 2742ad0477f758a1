//! What the fuzz targets share.

use std::fs;
use std::path::{Path, PathBuf};

use agentpost::format::{Format, InputKind, Problem, Reader};
use agentpost::message::{AgentName, Timestamp};
use agentpost::post::{ListOptions, Post, StoredMessage};
use agentpost::store::{Access, Root};
use tempfile::TempDir;

pub const FORMATS: [Format; 5] =
    [Format::Envelope, Format::Mailbox, Format::Arrow, Format::Report, Format::Legacy];

/// Each patch is an offset, the number of bytes to remove there, and the bytes to insert.
pub type Patches<'a> = Vec<(u16, u16, &'a [u8])>;

/// Patching valid bytes reaches deeper into a parser than generating them does.
pub fn apply_patches(original: &[u8], patches: &Patches) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for &(offset, removed_count, inserted) in patches {
        let start = usize::from(offset) % (bytes.len() + 1);
        // Zero overwrites in place, which keeps fixed-size records aligned.
        let count = if removed_count == 0 { inserted.len() } else { removed_count.into() };
        bytes.splice(start..bytes.len().min(start + count), inserted.iter().copied());
    }
    bytes
}

/// The last byte of `input` selects the reader's options, so that any message file is a seed.
pub fn split_reader(input: &[u8]) -> (Reader<'static>, &[u8]) {
    use InputKind::*;
    let (&selector, bytes) = input.split_last().unwrap_or((&0, input));
    let selector = usize::from(selector);
    let reader = Reader {
        input_kind: [Unknown, Json, JsonLines, JsonStream, AnyMessage][selector % 5],
        lines: selector / 5 % 2 == 1,
        format: selector.checked_sub(200).map(|index| FORMATS[index / 10 % 5]),
        schemas: None,
    };
    (reader, bytes)
}

pub fn assert_spans_in_bounds(text: &str, problems: &[Problem]) {
    for problem in problems {
        assert!(text.get(problem.span.clone()).is_some(), "{problem:?}");
    }
}

pub fn parse_name(name: &str) -> AgentName {
    name.parse().unwrap()
}

/// A temporary root with the mailboxes `ann` and `bob`, and a fixed clock.
pub struct TestRoot {
    pub post: Post,
    pub directory: TempDir,
}

impl TestRoot {
    pub fn create(config: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let root = Root::create(directory.path().join("root"), Access::Private).unwrap();
        for name in ["ann", "bob"] {
            root.create_mailbox(&parse_name(name)).unwrap();
        }
        write_file(&root.path().join("config.toml"), config.as_bytes());
        // Later than any file's mtime, so that no file counts as still being written.
        let post = Post::new(Root::open(root.path()).unwrap()).unwrap();
        Self { post: post.with_clock(|| Timestamp::from_unix(4_000_000_000, 0)), directory }
    }

    pub fn resolve_path(&self, relative_path: &str) -> PathBuf {
        self.post.root().path().join(relative_path)
    }

    pub fn list_messages(&self) -> Vec<StoredMessage> {
        self.post.list(&ListOptions::default()).unwrap().collect()
    }
}

pub fn write_file(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Returns the message of each of `stored` as JSON, sorted.
pub fn sort_messages(stored: impl IntoIterator<Item = StoredMessage>) -> Vec<String> {
    let mut texts: Vec<_> = stored.into_iter().map(|it| it.message.fields().to_json()).collect();
    texts.sort();
    texts
}
