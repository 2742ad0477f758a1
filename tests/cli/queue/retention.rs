//! Compaction and `prune`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::thread;

use super::support::{EMPTY, create_env, fill_inbox, poll_single};
use crate::support::{TestEnv, envelope};

/// Returns the path and text of each entry in `agent`'s packs, using only tar and zstd.
pub fn read_packs(env: &TestEnv, agent: &str) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for pack in env.list_names(&format!("{agent}/history")) {
        let pack = File::open(env.path(&format!("{agent}/history/{pack}"))).unwrap();
        for entry in tar::Archive::new(zstd::Decoder::new(pack).unwrap()).entries().unwrap() {
            let (mut entry, mut text) = (entry.unwrap(), String::new());
            entry.read_to_string(&mut text).unwrap();
            files.push((entry.path().unwrap().display().to_string(), text));
        }
    }
    files
}

#[test]
fn automatic_compaction_retains_last_1000_files() {
    let env = create_env();
    fill_inbox(&env, 2100);
    let run = env.run_line("poll --as bob --archive --limit all --json").assert_ok();
    for (agent, directory) in [("ann", "sent"), ("bob", "archive")] {
        assert_eq!(env.list_names(&format!("{agent}/{directory}")).len(), 1000);
        assert_eq!(read_packs(&env, agent).len(), 1100);
    }
    let first = run.records()[0]["id"].as_str().unwrap().to_owned();
    assert!(read_packs(&env, "bob")[0].0.contains(&first));
    env.run_line(&format!("archive --as bob {first}"))
        .assert_ok()
        .assert_stdout_has("already archived");
    env.run_line(&format!("retry --as bob {first}")).assert_ok();
    assert_eq!(poll_single(&env, "bob")["id"], first);
}

#[test]
fn concurrent_consumers_pack_each_message_once() {
    let env = create_env();
    fill_inbox(&env, 6000);
    let consume =
        || env.run_line("poll --as bob --archive --limit all --json").assert_ok().records().len();
    let consumed_count = thread::scope(|scope| {
        let other = scope.spawn(consume);
        consume() + other.join().unwrap()
    });
    let packed = read_packs(&env, "bob").into_iter().map(|(path, _)| path.replace("archive/", ""));
    let (unpacked, mut names) = (env.list_names("bob/archive"), packed.collect::<Vec<_>>());
    assert!(unpacked.len() >= 1000 && !names.is_empty());
    names.extend(unpacked);
    assert_eq!(
        (consumed_count, names.len(), BTreeSet::from_iter(&names).len()),
        (6000, 6000, 6000)
    );
}

#[test]
fn pack_preserves_names_and_bytes_in_arrival_order() {
    let env = create_env();
    let newer = format!("\u{feff}{:#}\r\n", envelope(9, "dated later, archived first"));
    env.write_root_file("bob/inbox/z.json", &newer);
    env.run_line("poll --as bob --archive").assert_ok();
    env.write_root_file("bob/inbox/a.json", envelope(1, "dated earlier").to_string());
    env.run_line("poll --as bob --archive").assert_ok();
    env.run_line("prune --as bob --keep 1").assert_ok().assert_stdout_has("1 packed, 0 deleted");
    assert_eq!(read_packs(&env, "bob"), [("archive/z.json".to_owned(), newer)]);
}

#[test]
fn prune_deletes_only_old_processed_messages() {
    let env = create_env();
    let failed = env.send("ann", "bob", "failed");
    env.run_line(&format!("archive --as bob {failed} --fail --reason no")).assert_ok();
    fill_inbox(&env, 3);
    env.run_line("poll --as bob --archive --limit 1").assert_ok();
    env.run_line("poll --as bob --claim").assert_ok();

    env.run_line("prune --delete-older-than 1h")
        .assert_ok()
        .assert_stdout_has("bob: 0 packed, 0 deleted");
    env.run_line("prune --delete-older-than 0 --dry-run")
        .assert_ok()
        .assert_stdout_has("ann: 0 would be packed, 4 would be deleted");
    assert_eq!(env.list_names("ann/sent").len(), 4);
    env.run_line("prune --delete-older-than 0").assert_ok();
    assert_eq!(env.list_names("ann/sent"), EMPTY);
    let count = |directory| env.list_names(&format!("bob/{directory}")).len();
    assert_eq!(["archive", "inbox", "claimed", "failed"].map(count), [0, 1, 1, 2]);
}

#[test]
fn deleting_work_directory_loses_no_messages() {
    let env = create_env();
    fill_inbox(&env, 3);
    env.run_line("poll --as bob --archive --limit 2").assert_ok();
    for agent in ["ann", "bob"] {
        fs::remove_dir_all(env.path(agent).join(".work")).unwrap();
    }
    env.run_line("prune --keep 0")
        .assert_ok()
        .assert_stdout_has("ann: 3 packed")
        .assert_stdout_has("bob: 2 packed");
    assert_eq!(env.poll_texts("bob"), ["2"]);
}

#[test]
fn long_consume_compacts_to_last_1000_files() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let log: String = (0..4200).map(|number| format!("@ann → @bob: job {number}\n")).collect();
    env.run_with_stdin(&["send", "--file", "-", "--lines"], log).assert_ok();
    assert_eq!(
        env.run_line("poll --as bob --archive --limit all").assert_ok().stdout.lines().count(),
        4200
    );
    assert_eq!(env.list_names("bob/archive").len(), 1000);
    let listed = env.run_line("list --as bob --state archive --json").assert_ok().records();
    assert_eq!(listed.len(), 4200);
    let is_packed =
        |record: &serde_json::Value| record["delivery"]["path"].as_str().unwrap().ends_with(".zst");
    assert_eq!(listed.iter().position(|record| !is_packed(record)), Some(3200));
}

#[test]
fn prune_keeps_corrupt_pack_and_continues() {
    let env = create_env();
    fill_inbox(&env, 2);
    let corrupt_pack = env.write_root_file("ann/history/archive-bad.tar.zst", "not a pack");
    let pruned = env.run_line("prune --as ann --delete-older-than 0").assert_exit(5);
    pruned.assert_stdout_has("0 packed, 2 deleted").assert_stderr_has("archive-bad.tar.zst");
    assert!(corrupt_pack.exists());
}
