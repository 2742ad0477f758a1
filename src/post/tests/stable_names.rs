//! Pins every serialized name and every input of an id hash, so that no rename can change one.

use serde::Serialize;
use serde_json::{Value, json, to_value};
use strum::VariantArray;

use super::fixture::{Fixture, HOUR, external_json, keyed_options_to, options_to, parse_name};
use crate::format::{Code, Format, Verdict};
use crate::internal::HealthIssueKind;
use crate::message::{Content, Message, TaskAssignment, Timestamp};
use crate::post::remote::{ConnectionState, DeliveryAck, DeliveryId};
use crate::post::{ActionStatus, DeadLetterReason, DeliveryStatus, FailureCode, SendOptions};
use crate::store::{ClaimKind, State};

fn join_names<T: Serialize>(values: impl IntoIterator<Item = T>) -> String {
    let get_name = |value| to_value(value).unwrap().as_str().unwrap().to_owned();
    values.into_iter().map(get_name).collect::<Vec<_>>().join(" ")
}

fn join_keys(value: impl Serialize) -> String {
    let Value::Object(fields) = to_value(value).unwrap() else { panic!("expected an object") };
    join_names(fields.keys())
}

#[test]
fn variant_names_are_stable() {
    let kinds = [
        ClaimKind::Lease,
        ClaimKind::Process,
        ClaimKind::Backoff,
        ClaimKind::Completing,
        ClaimKind::Failing,
    ];
    let codes = [FailureCode::ProcessingError, FailureCode::InvalidMessage, FailureCode::Expired];
    let issues = [
        HealthIssueKind::UnreadableFile {
            state: State::Inbox,
            reason: String::new(),
            is_corrupt: true,
        },
        HealthIssueKind::PermissionDenied,
        HealthIssueKind::NeedsImport(None),
        HealthIssueKind::UnsentBatch,
        HealthIssueKind::ExpiredClaim { handle: String::new(), owner: parse_name("ann") },
        HealthIssueKind::Expired,
        HealthIssueKind::Undelivered,
        HealthIssueKind::MisplacedMessage(parse_name("ann")),
        HealthIssueKind::SimilarName(parse_name("ann")),
    ];
    let actual = [
        join_names(kinds),
        join_names(kinds.map(|kind| kind.to_string())),
        join_names(State::VARIANTS),
        join_names(State::VARIANTS.iter().map(|state| state.as_str())),
        join_names(codes),
        join_names(codes.map(|code| code.to_string())),
        join_names([
            Format::Envelope,
            Format::Mailbox,
            Format::Arrow,
            Format::Report,
            Format::Legacy,
        ]),
        join_names([Verdict::Valid, Verdict::Flawed, Verdict::Unreadable]),
        join_names(Code::VARIANTS),
        join_names([DeliveryStatus::NotSent, DeliveryStatus::Queued, DeliveryStatus::Delivered]),
        join_names(ActionStatus::VARIANTS),
        join_names(issues.iter().map(<&str>::from)),
    ];
    insta::assert_snapshot!("variant_names", actual.join("\n"));
}

#[test]
fn field_names_are_stable() {
    let fixture = Fixture::new();
    fixture.write("config.toml", "[relay]\nremote = ['zed']");
    let fixture = fixture.copy_root();
    let task =
        TaskAssignment { task_id: "T".into(), description: "d".into(), ..Default::default() };
    let report =
        fixture.post.send(&[Content::TaskAssignment(task).into()], &options_to("bob")).unwrap();
    fixture.try_send(&["remote"], &options_to("zed")).unwrap();
    let renewal =
        fixture.post.renew(&parse_name("bob"), &fixture.claim().unwrap().handle(), HOUR).unwrap();
    let relay = to_value(fixture.post.read_relay_status().unwrap().unwrap()).unwrap();
    let delivery_id = DeliveryId::new("x.json", b"{}", Timestamp::from_unix(6000, 0));
    let reason = || "why".to_owned();
    let connections = [
        ConnectionState::Stopped,
        ConnectionState::Disconnected { reason: reason() },
        ConnectionState::Connected,
    ];
    let actual = [
        join_keys(DeadLetterReason::default()),
        join_keys(&report.receipts[0]),
        join_keys(renewal),
        join_keys(&fixture.post.watch_tasks(None).read_tasks().unwrap().0[0]),
        join_keys(&fixture.post.collect_status().unwrap().agents[0]),
        join_keys(&relay),
        join_keys(&relay["waiting"]["zed"]),
        json!(connections).to_string(),
        json!(DeliveryAck { delivery_id, rejection_reason: Some(reason()), chunk_request: None })
            .to_string(),
    ];
    insta::assert_snapshot!("field_names", actual.join("\n"));
}

#[test]
fn derived_ids_are_stable() {
    let fixture = Fixture::new();
    let send = |message: Message, options: &SendOptions| {
        fixture.post.send(&[message.into()], options).unwrap().receipts.remove(0).id
    };
    let text = || Message::from(Content::Text { text: "hello".into() });
    let mut actual = vec![
        send(text(), &keyed_options_to("bob")),
        send(text().with("id", "00000001-51aa-4c07-8d3e-6b0f92e7a410"), &options_to("all")),
    ];
    std::fs::create_dir(fixture.root().join("cy/claimed")).unwrap();
    let acked = external_json(2, "cy", "acked").replacen('{', r#"{"ack_requested":true,"#, 1);
    fixture.write("cy/claimed/done.0000002a.0.1.cy.x.json", &acked);
    fixture.write("cy/outbox/x+staged-0000002a.txt", "@cy → @ann: routed");
    fixture.advance_clock(HOUR);
    fixture.route();
    fixture.post.poll(&parse_name("cy")).unwrap();
    actual.extend(
        fixture
            .post
            .poll(&parse_name("ann"))
            .unwrap()
            .iter()
            .map(|stored| stored.message.id().into()),
    );
    fixture.write("bob/inbox/y.txt", "From: ann\nno id");
    actual.push(fixture.post.show(None, "y.txt").unwrap().found.unwrap().handle());
    insta::assert_snapshot!("derived_ids", actual.join("\n"));
}
