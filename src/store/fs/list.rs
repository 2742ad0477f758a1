//! Lists directories.

use std::fs::DirEntry;
use std::path::Path;
use std::sync::mpsc::channel;
use std::{io, panic, thread};

use super::{FileType, platform, run_syscall};
use crate::store::error::{Operation, Result, ignore_not_found};

/// A directory with fewer entries is not worth a second thread.
const BATCH_ENTRY_COUNT: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub kind: FileType,
    /// Zero where the platform has none.
    pub inode: u64,
}

impl Entry {
    /// Inode order is the fastest order in which to read files.
    pub fn sort_by_inode(entries: &mut [Self]) {
        entries.sort_unstable_by_key(|entry| entry.inode);
    }
}

/// Lists a directory in arbitrary order. A missing directory is empty.
pub(crate) fn list_directory(path: &Path) -> Result<Vec<Entry>> {
    let listed = run_syscall(Operation::List, path, || read_entries(path)?.collect());
    Ok(ignore_not_found(listed)?.unwrap_or_default())
}

/// Passes the entries of [`list_directory`] to `consume`, which for a large directory runs on
/// another thread while this one lists. If the listing is retried, `consume` is called again.
pub(crate) fn stream_directory<T: Send>(
    path: &Path,
    consume: impl Fn(&mut dyn Iterator<Item = Entry>) -> T + Sync,
) -> Result<T> {
    let consumed = run_syscall(Operation::List, path, || {
        let mut entries = read_entries(path)?;
        let mut batch: Vec<Entry> = take_batch(&mut entries)?;
        thread::scope(|scope| {
            let (sender, receiver) = channel::<Vec<Entry>>();
            let work = || consume(&mut receiver.into_iter().flatten());
            let spawn = || thread::Builder::new().spawn_scoped(scope, work).ok();
            let Some(consumer) = (batch.len() == BATCH_ENTRY_COUNT).then(spawn).flatten() else {
                batch.extend(entries.collect::<io::Result<Vec<_>>>()?);
                return Ok(consume(&mut batch.into_iter()));
            };
            while !batch.is_empty() && sender.send(batch).is_ok() {
                batch = take_batch(&mut entries)?;
            }
            drop(sender);
            Ok(consumer.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        })
    });
    Ok(ignore_not_found(consumed)?.unwrap_or_else(|| consume(&mut std::iter::empty())))
}

fn take_batch(entries: impl Iterator<Item = io::Result<Entry>>) -> io::Result<Vec<Entry>> {
    entries.take(BATCH_ENTRY_COUNT).collect()
}

fn read_entries(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Entry>>> {
    Ok(std::fs::read_dir(path)?
        .filter_map(|entry| entry.and_then(convert_entry).transpose())
        .fuse())
}

/// Returns `None` if the file has been removed.
fn convert_entry(entry: DirEntry) -> io::Result<Option<Entry>> {
    let kind = match entry.file_type() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        kind => kind?.into(),
    };
    let (name, kind) = match entry.file_name().into_string() {
        Ok(name) => (name, kind),
        Err(name) => (name.to_string_lossy().into_owned(), FileType::NonUtf8Name),
    };
    Ok(Some(Entry { name, kind, inode: platform::entry_inode(&entry) }))
}

/// The names of the regular files among the first `max_entries` entries. Errors are ignored.
pub(crate) fn list_first_files(path: &Path, max_entries: usize) -> Vec<String> {
    let entries = std::fs::read_dir(path).into_iter().flatten().take(max_entries).flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stream_directory_yields_each_entry_once() {
        let directory = tempfile::tempdir().unwrap();
        let mut expected = Vec::new();
        for count in [0, 1, BATCH_ENTRY_COUNT, 2 * BATCH_ENTRY_COUNT + 1] {
            for index in expected.len()..count {
                expected.push(format!("{index:05}"));
                std::fs::write(directory.path().join(&expected[index]), "").unwrap();
            }
            let mut names: Vec<String> =
                stream_directory(directory.path(), |all| all.map(|entry| entry.name).collect())
                    .unwrap();
            names.sort();
            assert_eq!(names, expected);
        }
    }
}
