//! The reader of git's index.

use agentpost::internal::Worktree;
use agentpost_fuzz::*;

const PATHS: [&str; 3] = ["README.md", "root/ann/inbox/a.json", "root/bob/inbox/b.json"];
const STAT_BYTES: usize = 40;

/// The reader returns single path components, and exactly the tracked ones of a valid index.
pub fn check_index(variant: usize, patches: &Patches) {
    let original = encode_index([2, 4][variant % 2], [20, 32][variant / 2 % 2]);
    let (index, directory) = (apply_patches(&original, patches), tempfile::tempdir().unwrap());
    write_file(&directory.path().join(".git/HEAD"), b"ref: refs/heads/main\n");
    write_file(&directory.path().join(".git/index"), &index);
    let names = Worktree::find(directory.path()).unwrap().list_tracked_names("root/");
    assert!(names.iter().all(|name| !name.contains(['/', '\0'])), "{names:?}");
    // Extensions and the checksum follow the entries.
    if index.starts_with(&original) {
        assert_eq!(Vec::from_iter(names), ["ann", "bob"]);
    }
}

fn encode_index(version: u32, hash_bytes: usize) -> Vec<u8> {
    let mut index = [*b"DIRC", version.to_be_bytes(), (PATHS.len() as u32).to_be_bytes()].concat();
    let mut previous_length = 0;
    for path in PATHS {
        let mut entry = vec![1; STAT_BYTES + hash_bytes];
        entry.extend((path.len() as u16).to_be_bytes());
        entry.extend((version == 4).then_some(previous_length));
        entry.extend(path.bytes().chain([0]));
        entry.resize(entry.len().next_multiple_of(if version == 4 { 1 } else { 8 }), 0);
        index.extend(entry);
        previous_length = path.len() as u8;
    }
    index
}
