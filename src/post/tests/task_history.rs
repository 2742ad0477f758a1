//! Task lookups after `prune`, and with a missing or corrupt index.

use std::fs;

use super::fixture::{Fixture, NONE};
use crate::message::Status;
use crate::post::{RetryOptions, Task};

#[test]
fn prune_keeps_a_dependency_until_its_dependent_has_ended() {
    let fixture = Fixture::with_queue();
    fixture.finish_task(&fixture.assign_and_claim("T-1")).unwrap();
    let handle = fixture.assign_and_claim("T-2");
    fixture.assign("T-3", &["T-1", "T-2"]);
    fixture.archive_replies();
    fixture.pack_history();
    fixture.delete_history();
    fixture.finish_task(&handle).unwrap();
    assert_eq!(fixture.poll_task_ids(), ["T-3"]);

    fixture.finish_task(&fixture.claim_task().unwrap().handle()).unwrap();
    fixture.archive_replies();
    fixture.delete_history();
    for task_id in ["T-1", "T-2", "T-3"] {
        assert_eq!(fixture.post.read_task(task_id).unwrap(), []);
    }
    assert_eq!(fixture.poll_task_ids(), NONE);
}

#[test]
fn failed_task_can_be_retried_after_prune() {
    let fixture = Fixture::with_queue();
    fixture.finish_task(&fixture.assign_and_claim("T-1")).unwrap();
    let id = fixture.assign("T-2", &["T-1"]);
    fixture.fail_task(&fixture.claim_task().unwrap().handle());
    fixture.archive_replies();
    fixture.delete_history();
    fixture.retry_task("ann", &id, RetryOptions::default()).unwrap();
    assert_eq!(fixture.poll_task_ids(), ["T-2"]);
}

#[test]
fn missing_or_corrupt_index_changes_no_answer() {
    use Status::{Cancelled, Completed, Failed, InProgress, Pending};
    let fixture = Fixture::with_queue();
    fixture.finish_task(&fixture.assign_and_claim("T-0")).unwrap();
    fixture.archive_replies();
    fixture.pack_history();
    fixture.fail_task(&fixture.assign_and_claim("T-1"));
    fixture.assign_and_claim("T-2");
    fixture.assign("T-3", &["T-0"]);
    fixture.assign("T-4", &["T-0", "T-1"]);
    fixture.assign("T-5", &[]);
    fixture.cancel_task("T-5").unwrap();
    let read_answers = || {
        let offered = fixture.poll_task_ids();
        let read_task = |number| fixture.post.read_task(&format!("T-{number}")).unwrap();
        (offered, (0..6).flat_map(read_task).collect::<Vec<Task>>())
    };
    let expected = read_answers();
    assert_eq!(expected.0, ["T-3"]);
    let statuses = Vec::from_iter(expected.1.iter().map(|task| task.status));
    assert_eq!(statuses, [Completed, Failed, InProgress, Pending, Pending, Cancelled]);

    for name in ["tasks.index", "packs.index"] {
        let path = fixture.post.root().root_mailbox().work_path(name);
        let original = fs::read(&path).unwrap();
        let mut variants = vec![vec![0; original.len()], vec![0xff; 64], original.repeat(2)];
        // The step is coprime to the word size, so every byte of a word is covered.
        for offset in (0..original.len()).step_by(7) {
            let mut flipped = original.clone();
            flipped[offset] ^= 0x11;
            variants.extend([flipped, original[..offset].to_vec()]);
        }
        for bytes in variants {
            fs::write(&path, &bytes).unwrap();
            assert_eq!(read_answers(), expected, "{name} contains {bytes:?}");
        }
        fs::remove_file(&path).unwrap();
        assert_eq!(read_answers(), expected, "{name} is missing");
        assert!(path.exists(), "{name} was not rebuilt");
    }
}
