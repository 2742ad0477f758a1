//! Each operation recovers from a kill or a full disk at each of its filesystem calls.

use std::fs;
use std::io::ErrorKind;

use super::fixture::{
    Fixture, HOUR, LEASE, MOVE, NONE, external_json, keyed_options_to, options_to, parse_name,
};
use crate::post::{DeliveryStatus, Error, ImportOptions, Result, SendOptions, SendReport};
use crate::store::State::{Archive, Claimed, Failed, Inbox, Outbox, Sent};

/// Runs `operation` on a new root for each call that it makes and each way in which that can fail.
pub fn fail_each_call<S, R>(
    prepare: impl Fn(&Fixture) -> S,
    operation: impl Fn(&Fixture, &S) -> R,
    check: impl Fn(&Fixture, &S, R),
) {
    for is_killed in [true, false] {
        for failing_index in 0.. {
            let fixture = Fixture::new();
            let prepared = prepare(&fixture);
            let inject_error = move |index, _: &str| match is_killed {
                true => (index >= failing_index).then_some(ErrorKind::Other),
                false => (index == failing_index).then_some(ErrorKind::StorageFull),
            };
            let (result, calls) =
                fixture.trace_calls(inject_error, || operation(&fixture, &prepared));
            // Shown only if the check fails.
            println!(
                "killed: {is_killed}, at call {failing_index}: {:?}",
                calls.get(failing_index)
            );
            check(&fixture, &prepared, result);
            if calls.len() <= failing_index {
                assert!(failing_index > 3, "expected more than 3 intercepted calls");
                break;
            }
        }
    }
}

/// Counts the receipts for `agent` that have `status`.
fn count_receipts(result: &Result<SendReport>, agent: &str, status: DeliveryStatus) -> usize {
    let (Ok(SendReport { receipts, .. }) | Err(Error::PartialDelivery { receipts, .. })) = result
    else {
        return 0;
    };
    receipts
        .iter()
        .filter(|receipt| receipt.recipient.matches(agent) && receipt.status == status)
        .count()
}

fn check_send(texts: &[&str], options: &SendOptions, recipients: &[&str]) {
    let send = |fixture: &Fixture, (): &()| fixture.try_send(texts, options);
    fail_each_call(
        |_| (),
        send,
        |fixture, (), result| {
            let count = |agent, state| fixture.read_texts(agent, state).len();
            let queued = |agent| count_receipts(&result, agent, DeliveryStatus::Queued);
            let delivered = |agent| count_receipts(&result, agent, DeliveryStatus::Delivered);
            assert_eq!(count("ann", Outbox), recipients.iter().copied().map(queued).sum::<usize>());
            for agent in recipients {
                assert_eq!(count(agent, Inbox), delivered(agent));
                assert!(result.is_err() || delivered(agent) == texts.len());
            }
            fixture.recover();
            for agent in recipients {
                assert_eq!(count(agent, Inbox), delivered(agent) + queued(agent));
            }
            assert_eq!(count("ann", Sent), count("bob", Inbox) + count("cy", Inbox));
        },
    );
    let with_key = SendOptions { key: Some("once".to_owned()), ..options.clone() };
    let send = |fixture: &Fixture, (): &()| fixture.try_send(texts, &with_key);
    fail_each_call(
        |_| (),
        send,
        |fixture, (), _| {
            send(fixture, &()).unwrap();
            recipients.iter().for_each(|agent| assert_eq!(fixture.read_texts(agent, Inbox), texts));
            fixture.recover();
            assert_eq!(fixture.read_texts("ann", Sent).len(), texts.len() * recipients.len());
        },
    );
}

#[test]
fn send_reports_accurate_receipts_and_is_idempotent_with_a_key() {
    check_send(&["one"], &options_to("bob"), &["bob"]);
}

#[test]
fn batch_reports_accurate_receipts_and_is_idempotent_with_a_key() {
    check_send(&["a", "b", "c"], &options_to("bob"), &["bob"]);
}

#[test]
fn broadcast_reports_accurate_receipts_and_is_idempotent_with_a_key() {
    check_send(&["hello"], &options_to("all"), &["bob", "cy"]);
}

#[test]
fn interrupted_duplicate_send_delivers_once() {
    let send = |fixture: &Fixture, (): &()| fixture.try_send(&["one"], &keyed_options_to("bob"));
    let queue =
        |fixture: &Fixture| drop(fixture.kill_at((MOVE, "bob/inbox"), || send(fixture, &())));
    fail_each_call(queue, send, |fixture, (), _| {
        fixture.recover();
        assert_eq!(fixture.read_texts("bob", Inbox), ["one"]);
    });
}

fn check_route(file: &str, text: &str, recipients: &[&str]) {
    let prepare = |fixture: &Fixture| {
        fixture.write(&format!("ann/outbox/{file}"), text);
        fixture.advance_clock(HOUR);
    };
    fail_each_call(
        prepare,
        |fixture, ()| fixture.post.create_router(false).run_pass(),
        |fixture, (), result| {
            let routed = result.map_or_default(|(routed, _)| routed);
            for receipt in routed.iter().flat_map(|file| &file.receipts) {
                let is_in_inbox = !fixture.read_texts(receipt.recipient.as_str(), Inbox).is_empty();
                assert_eq!(is_in_inbox, receipt.status == DeliveryStatus::Delivered);
            }
            fixture.recover();
            recipients
                .iter()
                .for_each(|agent| assert_eq!(fixture.read_texts(agent, Inbox), ["hello"]));
            let read =
                |name| fs::read_to_string(fixture.root().join("ann/sent").join(name)).unwrap();
            assert!(fixture.list_names("ann/sent").iter().any(|name| read(name.clone()) == text));
        },
    );
}

#[test]
fn routing_external_json_delivers_once() {
    check_route("x.json", &external_json(1, "bob", "hello"), &["bob"]);
}

#[test]
fn routing_text_delivers_once_and_keeps_the_original() {
    check_route("x.txt", "@ann → @bob: hello\n", &["bob"]);
}

#[test]
fn routing_a_broadcast_delivers_once_to_each_agent() {
    check_route("x.json", &external_json(1, "ALL", "hello"), &["bob", "cy"]);
    check_route("x.txt", "@ann → @ALL: hello\n", &["bob", "cy"]);
}

#[test]
fn routing_to_an_unknown_agent_fails_with_one_notification() {
    let prepare = |fixture: &Fixture| {
        drop(fixture.write("ann/outbox/x.json", &external_json(1, "zed", "lost")))
    };
    fail_each_call(
        prepare,
        |fixture, ()| drop(fixture.post.create_router(false).run_pass()),
        |fixture, (), ()| {
            fixture.recover();
            assert_eq!(fixture.read_texts("ann", Failed), ["lost"]);
            assert_eq!(fixture.read_texts("ann", Inbox), ["error"]);
        },
    );
}

#[test]
fn claim_succeeds_or_leaves_the_message_pending() {
    let claim = |fixture: &Fixture, _: &String| fixture.open_consumer("bob", LEASE)?.take();
    fail_each_call(
        |fixture| fixture.send("job"),
        claim,
        |fixture, _, result| {
            if let Ok(Some(_)) = result {
                assert_eq!(fixture.consume(), NONE);
            }
            fixture.recover();
            assert_eq!(fixture.consume(), ["job"]);
        },
    );
}

#[test]
fn consuming_loses_no_message_and_acks_once() {
    let prepare = |fixture: &Fixture| {
        fixture.send_with_ack("a");
        fixture.write("bob/inbox/x.json", &external_json(1, "bob", "b"));
    };
    let consume = |fixture: &Fixture, (): &()| {
        let mut seen = Vec::new();
        let _ = fixture.consume_into(&mut seen);
        seen
    };
    fail_each_call(prepare, consume, |fixture, (), mut seen| {
        seen.extend(fixture.consume());
        assert!(seen.len() <= 3, "only the claimed message may be redelivered: {seen:?}");
        seen.sort();
        seen.dedup();
        assert_eq!(seen, ["a", "b"]);
        fixture.recover();
        assert_eq!(fixture.read_texts("bob", Archive), ["a", "b"]);
        assert_eq!(fixture.read_texts("ann", Inbox), ["ack"]);
    });
}

fn send_and_claim(fixture: &Fixture) -> String {
    fixture.send_with_ack("job");
    fixture.claim().unwrap().handle()
}

#[test]
fn archiving_a_claim_is_idempotent_and_acks_once() {
    fail_each_call(
        send_and_claim,
        |fixture, handle| fixture.archive(handle),
        |fixture, handle, result| {
            if result.is_err() {
                fixture.archive(handle).unwrap();
            }
            assert_eq!(fixture.read_texts("bob", Archive), ["job"]);
            fixture.recover();
            assert_eq!(fixture.read_texts("ann", Inbox), ["ack"]);
        },
    );
}

#[test]
fn failing_sends_one_error_with_its_reason_and_no_ack() {
    let prepare = |fixture: &Fixture| fixture.send_with_ack("job");
    fail_each_call(
        prepare,
        |fixture, id| fixture.fail(id),
        |fixture, id, result| {
            if result.is_err() {
                fixture.fail(id).unwrap();
            }
            let failed = fixture.post.find_own(&parse_name("bob"), id).unwrap();
            assert_eq!(failed.location.read_failure().unwrap().reason, "no such branch");
            fixture.recover();
            assert_eq!(fixture.read_texts("ann", Inbox), ["error"]);
            let notification = fixture.read_messages("ann", Inbox)[0].fields().to_json();
            assert!(notification.contains("no such branch"), "{notification}");
        },
    );
}

#[test]
fn retry_from_any_state_leaves_one_pending_message() {
    let transitions: [fn(&Fixture, &str); 4] = [
        |fixture, _| assert!(fixture.claim().is_some()),
        |fixture, id| assert!(fixture.fail(id).is_ok()),
        |fixture, id| assert!(fixture.archive(id).is_ok()),
        |fixture, id| assert!(fixture.archive(id).and_then(|_| fixture.prune(0, None)).is_ok()),
    ];
    for transition in transitions {
        let prepare = |fixture: &Fixture| {
            let id = fixture.send("job");
            transition(fixture, &id);
            id
        };
        fail_each_call(
            prepare,
            |fixture, id| fixture.retry("bob", id),
            |fixture, id, result| {
                if result.is_err() {
                    fixture.retry("bob", id).unwrap();
                }
                fixture.recover();
                assert_eq!(fixture.consume(), ["job"]);
            },
        );
    }
}

#[test]
fn retry_of_an_undelivered_message_returns_it_to_the_outbox() {
    let prepare = |fixture: &Fixture| {
        fixture.write("ann/outbox/x.json", &external_json(1, "zed", "late"));
        fixture.route();
        fixture.post.root().create_mailbox(&parse_name("zed")).unwrap();
    };
    fail_each_call(
        prepare,
        |fixture, ()| fixture.retry("ann", "x.json").is_ok(),
        |fixture, (), has_succeeded| {
            if !has_succeeded {
                fixture.post.retry_failed(&parse_name("ann"), Default::default()).unwrap();
            }
            fixture.recover();
            assert_eq!(fixture.read_texts("zed", Inbox), ["late"]);
        },
    );
}

#[test]
fn renewal_extends_the_lease_only_if_it_reports_success() {
    let renew = |fixture: &Fixture, handle: &String| {
        fixture.post.renew(&parse_name("bob"), handle, 9 * HOUR)
    };
    fail_each_call(send_and_claim, renew, |fixture, _, result| {
        fixture.recover();
        assert_eq!(fixture.read_texts("bob", Claimed), ["job"]);
        assert_eq!(fixture.claim().is_none(), result.is_ok());
    });
}

#[test]
fn packing_keeps_every_message() {
    let prepare = |fixture: &Fixture| {
        fixture.send("a");
        fixture.write("bob/inbox/x.json", &external_json(1, "bob", "b"));
        fixture.consume();
    };
    fail_each_call(
        prepare,
        |fixture, ()| fixture.prune(0, None),
        |fixture, (), _| {
            fixture.recover();
            fixture.prune(0, None).unwrap();
            assert_eq!(fixture.list_names("bob/archive"), NONE);
            let mut kept = fixture.read_texts("bob", Archive);
            kept.dedup();
            assert_eq!(kept, ["a", "b"]);
            assert!(
                fixture.post.find_own(&parse_name("bob"), "x.json").is_ok(),
                "the pack lost the file name"
            );
        },
    );
}

#[test]
fn deleting_old_messages_keeps_newer_ones_in_the_same_pack() {
    let prepare = |fixture: &Fixture| {
        for text in ["old", "new"] {
            fixture.advance_clock(100 * HOUR);
            fixture.send(text);
            fixture.consume();
        }
        fixture.prune(0, None).unwrap();
    };
    let delete = |fixture: &Fixture, (): &()| fixture.prune(0, Some(50 * HOUR));
    fail_each_call(prepare, delete, |fixture, (), result| {
        if result.is_err() {
            delete(fixture, &()).unwrap();
        }
        fixture.recover();
        let mut kept = fixture.read_texts("bob", Archive);
        kept.dedup();
        assert_eq!(kept, ["new"]);
    });
}

#[test]
fn interrupted_import_can_be_repeated() {
    let prepare = |fixture: &Fixture| {
        let path = fixture.temp_directory.path().join("old.jsonl");
        fs::write(&path, [external_json(1, "bob", "a"), external_json(2, "ALL", "b")].join("\n"))
            .unwrap();
        [path]
    };
    let import = |fixture: &Fixture, files: &[_; 1]| {
        let report = fixture.post.import(files, &ImportOptions::default(), |_| ());
        report.is_ok_and(|report| report.skipped.is_empty())
    };
    fail_each_call(prepare, import, |fixture, files, has_succeeded| {
        assert!(has_succeeded || import(fixture, files));
        fixture.recover();
        assert_eq!(fixture.read_texts("bob", Inbox), ["a", "b"]);
        assert_eq!(fixture.read_texts("cy", Inbox), ["b"]);
    });
}
