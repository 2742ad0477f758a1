use std::fs;

use super::*;
use crate::store::{Access, Root, transition};

fn create_sample_entries() -> Vec<PackEntry> {
    let file = |number: usize| {
        let time = Timestamp::from_unix(number as i64, 999_999_000 + number as u32);
        let name = match number % 3 {
            0 => format!("{}.txt", "long-".repeat(40)),
            _ => file_name::for_message(time, &Uuid::from_u128(number as u128).to_string()),
        };
        let bytes = format!("<{number}> ").repeat(number).into_bytes();
        PackEntry { name, bytes, modified: time, arrived: Timestamp::from_unix(1000, 0) }
    };
    (0..400).map(file).collect()
}

fn create_pack() -> (tempfile::TempDir, Pack) {
    let directory = tempfile::tempdir().unwrap();
    let root = Root::create(directory.path().join("root"), Access::Private).unwrap();
    let mailbox = root.create_mailbox(&"ann".parse().unwrap()).unwrap();
    transition::publish_pack(
        &mailbox,
        State::Sent,
        &create_sample_entries(),
        Timestamp::from_unix(399, 0),
    )
    .unwrap();
    (directory, Pack::list(&mailbox, State::Sent).unwrap().remove(0))
}

fn equals_sample_entries(read: &[PackEntry]) -> bool {
    let summary =
        |file: &PackEntry| (file.name.clone(), file.bytes.clone(), file.modified, file.arrived);
    read.iter().map(summary).eq(create_sample_entries().iter().map(summary))
}

fn list_frames(pack: &Pack) -> Vec<Frame> {
    let frame = |index_entry: &FrameIndexEntry| Frame {
        pack: pack.clone(),
        range: index_entry.range.clone(),
    };
    pack.open().unwrap().unwrap().index.frames.iter().map(frame).collect()
}

fn truncate_pack(pack: &Pack, size: usize) {
    fs::File::options().write(true).open(pack.path()).unwrap().set_len(size as u64).unwrap();
}

#[test]
fn each_frame_can_be_read_alone() {
    let (_directory, pack) = create_pack();
    assert!(list_frames(&pack).len() > 3);
    let read: Vec<_> =
        list_frames(&pack).iter().flat_map(|frame| frame.read_entries().unwrap()).collect();
    assert!(equals_sample_entries(&read));
}

#[test]
fn tar_crate_reads_pack_as_one_archive() {
    let (_directory, pack) = create_pack();
    let archive = zstd::decode_all(fs::File::open(pack.path()).unwrap()).unwrap();
    let mut archive = tar::Archive::new(&*archive);
    let paths = archive.entries().unwrap().map(|entry| entry.unwrap().path_bytes().to_vec());
    assert!(
        paths.eq(create_sample_entries()
            .iter()
            .map(|file| format!("sent/{}", file.name).into_bytes()))
    );
}

#[test]
fn index_excludes_times_and_texts() {
    let (_directory, pack) = create_pack();
    let open = pack.open().unwrap().unwrap();
    let is_older_than = |second| open.is_older_than(Timestamp::from_unix(second, 0));
    assert!(is_older_than(400) && !is_older_than(399));
    let matching_frames: Vec<_> =
        open.frames().filter(|frame| frame.may_contain_text(b"<250> <25")).collect();
    let mut is_found = false;
    matching_frames[0]
        .for_each_entry(|_, file| is_found |= file.bytes.starts_with(b"<250>"))
        .unwrap();
    assert!(is_found && matching_frames.len() == 1);
}

#[test]
fn entries_have_ids_with_or_without_index() {
    let (_directory, pack) = create_pack();
    for size in [
        fs::metadata(pack.path()).unwrap().len() as usize,
        list_frames(&pack).pop().unwrap().range.end,
    ] {
        truncate_pack(&pack, size);
        let mut ids = Vec::new();
        for frame in pack.open().unwrap().unwrap().frames() {
            frame.for_each_entry(|_, file| ids.push(file.id())).unwrap();
        }
        assert!(
            ids.into_iter()
                .eq(create_sample_entries().iter().map(|file| file_name::parse_uuid(&file.name)))
        );
    }
}

#[test]
fn corrupt_index_hides_no_entry() {
    let (_directory, pack) = create_pack();
    let (start, mut bytes) =
        (list_frames(&pack).pop().unwrap().range.end, fs::read(pack.path()).unwrap());
    bytes[start + 100..start + 3000].fill(0);
    fs::write(pack.path(), bytes).unwrap();
    assert!(pack.open().unwrap().unwrap().frames().all(|frame| frame.may_contain_text(b"<250>")));
    assert!(equals_sample_entries(&pack.read_entries().unwrap()));
}

#[test]
fn bytes_after_archive_are_ignored() {
    let (_directory, pack) = create_pack();
    let (start, valid) =
        (list_frames(&pack).pop().unwrap().range.end, fs::read(pack.path()).unwrap());
    let without_magic = [&valid[..start], b"none", &valid[start + 4..]].concat();
    for bytes in [&valid[..valid.len() - 1], &[&*valid, b"\n"].concat(), &without_magic] {
        fs::write(pack.path(), bytes).unwrap();
        assert!(equals_sample_entries(&pack.read_entries().unwrap()));
    }
}

/// Returns the number of readable entries and the number of corrupt frames.
fn count_entries_and_errors(pack: &Pack) -> (usize, usize) {
    let (open, mut files) = (pack.open().unwrap().unwrap(), 0);
    let error_count =
        open.frames().filter(|frame| frame.for_each_entry(|_, _| files += 1).is_err()).count();
    (files, error_count)
}

#[test]
fn corruption_affects_only_its_frame() {
    let (_directory, pack) = create_pack();
    let (second, valid) = (list_frames(&pack).remove(1), fs::read(pack.path()).unwrap());
    let others = create_sample_entries().len() - second.read_entries().unwrap().len();
    for offset in second.range.clone().take(12).chain([second.range.end - 1]) {
        let mut bytes = valid.clone();
        bytes[offset] ^= 0xff;
        fs::write(pack.path(), bytes).unwrap();
        assert_eq!(count_entries_and_errors(&pack), (others, 1), "byte {offset}");
    }
}

#[test]
fn corrupt_frames_do_not_exhaust_size_limit() {
    let (_directory, pack) = create_pack();
    let (open, last) = (pack.open().unwrap().unwrap(), list_frames(&pack).pop().unwrap());
    let mut file = fs::File::options().write(true).open(pack.path()).unwrap();
    io::Write::write_all(&mut file, &vec![0; last.range.start]).unwrap();
    let first = open.frames().next().unwrap();
    assert!((0..200).all(|_| first.for_each_entry(|_, _| {}).is_err()));
    open.frames().last().unwrap().for_each_entry(|_, _| {}).unwrap();
}

#[test]
fn truncation_within_frame_keeps_earlier_frames() {
    let (_directory, pack) = create_pack();
    let frames = list_frames(&pack);
    let before = frames[0].read_entries().unwrap().len() + frames[1].read_entries().unwrap().len();
    truncate_pack(&pack, frames[2].range.end - 5);
    assert_eq!(count_entries_and_errors(&pack), (before, 1));
}

#[test]
fn truncation_between_frames_is_detected() {
    let (_directory, pack) = create_pack();
    truncate_pack(&pack, list_frames(&pack)[1].range.end);
    assert!(pack.read_entries().unwrap_err().to_string().contains("is truncated"));
}
