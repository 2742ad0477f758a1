//! The codec and the index of packs.

#![no_main]

use std::fs;
use std::time::Duration;

use agentpost::post::{ListOptions, PruneOptions, Search};
use agentpost_fuzz::*;
use xxhash_rust::xxh3::xxh3_64;

const PACK: &[u8] = include_bytes!(
    "../../../tests/fixtures/format-2/lead/history/sent-20270109053333026140-2e9a3d58.tar.zst"
);
const CHECKSUM_BYTES: usize = 8;

libfuzzer_sys::fuzz_target!(|input: (u8, &str, Patches)| {
    let (selector, query, patches) = input;
    match selector % 4 {
        0 => check_corrupt_pack(&apply_patches(PACK, &patches), query),
        // These two have valid checksums, so that the parsers behind the checksums see the patches.
        1 => {
            let archive = apply_patches(&zstd::decode_all(PACK).unwrap(), &patches);
            check_corrupt_pack(&zstd::bulk::compress(&archive, 1).unwrap(), query);
        }
        2 => {
            let checked = &PACK[..PACK.len() - CHECKSUM_BYTES];
            let index_size = u32::from_le_bytes(*checked.last_chunk().unwrap()) as usize;
            let (frames, index) = checked.split_at(PACK.len() - index_size);
            let index = apply_patches(index, &patches);
            check_corrupt_pack(&[frames, &index, &xxh3_64(&index).to_le_bytes()].concat(), query);
        }
        _ => check_round_trip(patches.iter().map(|patch| patch.2), query),
    }
});

/// A search finds only listed messages, and `prune` deletes none that is within the retention time.
fn check_corrupt_pack(pack: &[u8], query: &str) {
    let root = TestRoot::create("");
    write_file(&root.resolve_path("bob/history/archive-1.tar.zst"), pack);
    let listed = root.list_messages();
    assert!(pack != PACK || !listed.is_empty());
    for stored in &listed {
        assert!(stored.location.read_bytes().unwrap().is_some());
        let _ = root.post.show(None, &stored.handle());
    }
    let listed = sort_messages(listed);
    assert!(search_messages(&root, query).iter().all(|found| listed.contains(found)));
    let options = PruneOptions { delete_older_than: Some(Duration::MAX), ..Default::default() };
    let _ = root.post.prune(&parse_name("bob"), &options);
    assert_eq!(sort_messages(root.list_messages()), listed);
}

/// Packing changes neither the bytes of a file nor the result of a search.
fn check_round_trip<'a>(files: impl Iterator<Item = &'a [u8]>, query: &str) {
    let root = TestRoot::create("");
    for (index, bytes) in files.enumerate() {
        write_file(&root.resolve_path(&format!("bob/archive/{index}.txt")), bytes);
    }
    let read_state = || {
        let listed = root.list_messages().into_iter();
        let mut files: Vec<_> = listed.map(|it| it.location.read_bytes().unwrap()).collect();
        files.sort();
        (files, search_messages(&root, query))
    };
    let before = read_state();
    root.post.prune(&parse_name("bob"), &PruneOptions { keep: 0, ..Default::default() }).unwrap();
    let unpacked_count = fs::read_dir(root.resolve_path("bob/archive")).map_or(0, Iterator::count);
    assert_eq!((read_state(), unpacked_count), (before, 0));
}

fn search_messages(root: &TestRoot, query: &str) -> Vec<String> {
    let mut options = ListOptions::default();
    options.query.filter.search = Search::new(query).ok();
    sort_messages(root.post.list(&options).unwrap())
}
