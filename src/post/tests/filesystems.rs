//! The order of syncs, and filesystems with unsupported calls or transient errors.

use std::fs;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::fixture::{Fixture, MOVE, NONE, external_json, keyed_options_to, options_to};
use crate::store::State::{Archive, Failed, Inbox, Sent};

const LINK_AS_MOVE: &str = "move a file, with neither";

/// Fails every call that starts with one of `prefixes`.
fn fail_calls(
    prefixes: &'static [&str],
    kind: ErrorKind,
) -> impl Fn(usize, &str) -> Option<ErrorKind> + use<> {
    move |_, call| prefixes.iter().any(|prefix| call.starts_with(prefix)).then_some(kind)
}

fn count_calls(calls: &[String], prefix: &str) -> usize {
    calls.iter().filter(|call| call.starts_with(prefix)).count()
}

#[test]
fn send_syncs_the_file_before_publishing_and_the_inbox_after() {
    let fixture = Fixture::new();
    let (_, first_calls) = fixture.trace_calls(|_, _| None, || fixture.send("creates sent/"));
    assert_eq!(count_calls(&first_calls, "sync"), 3, "{first_calls:#?}");

    let (_, mut calls) = fixture.trace_calls(|_, _| None, || fixture.send("second"));
    calls.retain(|call| ["sync", "link", MOVE].iter().any(|action| call.starts_with(action)));
    let steps = [
        "sync ann/.work/",
        "move a file to ann/outbox/",
        "link ann/sent/",
        "move a file to bob/inbox/",
        "sync bob/inbox",
    ];
    assert_eq!(calls.len(), steps.len(), "{calls:#?}");
    assert!(calls.iter().zip(steps).all(|(call, step)| call.starts_with(step)), "{calls:#?}");
}

#[test]
#[cfg(target_os = "linux")]
fn large_batch_shares_its_syncs() {
    let fixture = Fixture::new();
    let (sent, calls) =
        fixture.trace_calls(|_, _| None, || fixture.try_send(&["same"; 100], &options_to("bob")));
    assert_eq!(sent.unwrap().receipts.len(), 100);
    assert_eq!(count_calls(&calls, "sync"), 3);
}

#[test]
fn pack_and_its_directory_are_synced_before_a_file_is_removed() {
    let fixture = Fixture::new();
    fixture.send("old");
    fixture.consume();
    let (_, calls) = fixture.trace_calls(|_, _| None, || fixture.prune(0, None).unwrap());
    let steps = [
        "sync bob/.work/",
        "move a file to bob/history/",
        "sync bob/history",
        "remove bob/archive/",
    ];
    let order = steps.map(|step| calls.iter().position(|call| call.starts_with(step)).unwrap());
    assert!(order.is_sorted(), "{calls:#?}");
}

#[test]
fn transient_error_is_retried() {
    let fixture = Fixture::new();
    let interrupt_alternate_calls = |index: usize, call: &str| {
        (index.is_multiple_of(2) && !call.starts_with("sync")).then_some(ErrorKind::Interrupted)
    };
    fixture.trace_calls(interrupt_alternate_calls, || fixture.send("retried"));
    assert_eq!(fixture.read_texts("bob", Inbox), ["retried"]);
}

#[test]
fn persistent_transient_error_stops_after_four_attempts() {
    let fixture = Fixture::new();
    let busy = fail_calls(&["move a file to bob"], ErrorKind::ResourceBusy);
    let (sent, calls) =
        fixture.trace_calls(busy, || fixture.try_send(&["queued"], &options_to("bob")));
    assert_eq!(sent.unwrap_err().code(), "queued");
    assert_eq!(count_calls(&calls, "move a file to bob"), 4);
    assert_eq!(count_calls(&calls, "sync ann/outbox"), 1);
}

#[test]
fn failed_sync_is_never_retried() {
    let fixture = Fixture::new();
    let failing = fail_calls(&["sync bob/inbox"], ErrorKind::TimedOut);
    let (sent, calls) =
        fixture.trace_calls(failing, || fixture.try_send(&["unsynced"], &options_to("bob")));
    assert_eq!(sent.unwrap_err().code(), "delivered-unsynced");
    assert_eq!(count_calls(&calls, "sync bob/inbox"), 1);
}

fn run_all_operations(fixture: &Fixture) {
    for _ in 0..2 {
        fixture.try_send(&["keyed"], &keyed_options_to("bob")).unwrap();
    }
    let failed_id = fixture.send("failing");
    fixture.send_with_ack("acked");
    fixture.write("ann/outbox/x.txt", "@ann → @bob: routed\n");
    fixture.fail(&failed_id).unwrap();
    fixture.retry("bob", &fixture.claim().unwrap().handle()).unwrap();
    fixture.recover();
    assert_eq!(fixture.consume().len(), 3);
    assert_eq!(fixture.prune(0, None).unwrap().packed, 5);
    assert_eq!(fixture.read_texts("bob", Archive), ["acked", "keyed", "routed"]);
    assert_eq!(fixture.read_texts("bob", Failed), ["failing"]);
    assert_eq!(fixture.read_texts("ann", Inbox), ["ack", "error"]);
    assert_eq!(fixture.read_texts("ann", Sent), ["acked", "failing", "keyed", "routed"]);
}

#[test]
fn operations_work_without_noreplace_rename() {
    let fixture = Fixture::new();
    fixture
        .trace_calls(fail_calls(&[MOVE], ErrorKind::Unsupported), || run_all_operations(&fixture));
}

#[test]
#[cfg(target_os = "linux")]
fn operations_work_without_hard_links() {
    let fixture = Fixture::new();
    let no_links = fail_calls(&["link", LINK_AS_MOVE], ErrorKind::PermissionDenied);
    fixture.trace_calls(no_links, || run_all_operations(&fixture));
}

#[test]
fn rename_reports_missing_link_and_noreplace_support() {
    let fixture = Fixture::new();
    let no_link_or_rename = fail_calls(&[MOVE, "link", LINK_AS_MOVE], ErrorKind::Unsupported);
    let error = fixture
        .trace_calls(no_link_or_rename, || fixture.try_send(&["no"], &options_to("bob")))
        .0
        .unwrap_err();
    assert_eq!(error.code(), "not-sent");
    assert!(error.to_string().contains("neither a no-replace rename nor a hard link"), "{error}");
    assert_eq!(fixture.list_names("ann/.work"), NONE);
}

#[test]
fn unlink_that_succeeds_but_reports_failure_loses_no_message() {
    let fixture = Fixture::new();
    let root = fixture.root().to_owned();
    let fail_after_unlink = move |_, call: &str| match call.strip_prefix("remove ") {
        Some(path) => fs::remove_file(root.join(path)).ok().map(|()| ErrorKind::Other),
        None => call.starts_with(MOVE).then_some(ErrorKind::Unsupported),
    };
    fixture.trace_calls(fail_after_unlink, || fixture.send("job"));
    assert_eq!(fixture.read_texts("bob", Inbox), ["job"]);
}

#[test]
fn kill_between_link_and_unlink_loses_no_message() {
    for failing_index in 0.. {
        let fixture = Fixture::new();
        fixture.send_with_ack("job");
        let inject_error = move |index, call: &str| match index >= failing_index {
            true => Some(ErrorKind::Other),
            false => call.starts_with(MOVE).then_some(ErrorKind::Unsupported),
        };
        let mut seen = Vec::new();
        let (_, calls) = fixture.trace_calls(inject_error, || fixture.consume_into(&mut seen));
        fixture.recover();
        seen.extend(fixture.consume());
        assert!(
            !seen.is_empty() && !fixture.read_texts("bob", Archive).is_empty(),
            "at call {failing_index}"
        );
        assert!(!fixture.read_texts("ann", Inbox).is_empty(), "no ack at call {failing_index}");
        if calls.len() <= failing_index {
            break;
        }
    }
}

#[test]
fn file_that_reuses_a_name_between_link_and_unlink_is_kept() {
    let fixture = Fixture::new();
    let path = fixture.write("bob/inbox/x.json", &external_json(1, "bob", "first"));
    fs::create_dir(fixture.root().join("bob/claimed")).unwrap();
    let is_written = AtomicBool::new(false);
    let rewrite = move |_, call: &str| {
        if call.starts_with("remove bob/inbox/") && !is_written.swap(true, SeqCst) {
            let _ = fs::remove_file(&path);
            fs::write(&path, external_json(2, "bob", "second")).unwrap();
        }
        call.starts_with(MOVE).then_some(ErrorKind::Unsupported)
    };
    fixture.trace_calls(rewrite, || fixture.consume());
    fixture.consume();
    assert_eq!(fixture.read_texts("bob", Archive), ["first", "second"]);
}

#[test]
fn large_batch_keeps_at_most_200_files_in_the_outbox() {
    let fixture = Fixture::new();
    let (_, calls) =
        fixture.trace_calls(|_, _| None, || fixture.try_send(&["same"; 450], &options_to("bob")));
    let mut outbox_count = 0;
    for call in &calls {
        outbox_count += usize::from(call.starts_with("move a file to ann/outbox/"));
        outbox_count -= usize::from(call.starts_with("move a file to bob/inbox/"));
        assert!(outbox_count <= 200);
    }
    assert_eq!(fixture.list_names("bob/inbox").len(), 450);
}
