//! The summary of a large `deferred/` spares a poll its listing, and changes no answer.

use std::time::Duration;

use super::fixture::{Fixture, HOUR, NONE, options_to, parse_name};
use crate::message::{Content, Status, TaskAssignment, TaskStatus};
use crate::post::{Draft, SendOptions};

const FILE_COUNT: usize = 200;

fn poll_task_ids(fixture: &Fixture) -> Vec<String> {
    let messages = fixture.post.poll(&parse_name("bob")).unwrap();
    messages.iter().map(|stored| stored.message.task_id().unwrap_or_default().into()).collect()
}

/// Polls until the summary is written, and asserts that the next poll does not list `deferred/`.
fn assert_idle_poll_skips_listing(fixture: &Fixture) {
    fixture.advance_clock(Duration::from_secs(10));
    let expected = poll_task_ids(fixture);
    let (actual, calls) = fixture.trace_calls(|_, _| None, || poll_task_ids(fixture));
    assert_eq!(actual, expected);
    assert!(calls.contains(&"list bob/inbox".to_owned()), "{calls:#?}");
    assert!(!calls.contains(&"list bob/deferred".to_owned()), "{calls:#?}");
}

fn report_status(fixture: &Fixture, task_id: &str, status: Status) {
    let report = TaskStatus { task_id: task_id.into(), status, ..TaskStatus::default() };
    fixture.post.send(&[Content::TaskStatus(report).into()], &options_to("cy")).unwrap();
}

#[test]
fn due_time_ends_the_summary() {
    let fixture = Fixture::new();
    let not_before = Some(fixture.post.now().saturating_add(HOUR));
    fixture
        .try_send(&["later"; FILE_COUNT], &SendOptions { not_before, ..options_to("bob") })
        .unwrap();
    assert_idle_poll_skips_listing(&fixture);
    assert_eq!(poll_task_ids(&fixture), NONE);
    fixture.advance_clock(HOUR);
    assert_eq!(poll_task_ids(&fixture).len(), FILE_COUNT);
}

#[test]
fn report_on_a_dependency_ends_the_summary() {
    let fixture = Fixture::new();
    let build_draft = |index| {
        let (task_id, depends_on) = (format!("T-{index}"), Some(vec![format!("D-{index}")]));
        Draft::from(Content::TaskAssignment(TaskAssignment {
            task_id,
            depends_on,
            ..Default::default()
        }))
    };
    fixture
        .post
        .send(&Vec::from_iter((0..FILE_COUNT).map(build_draft)), &options_to("bob"))
        .unwrap();
    report_status(&fixture, "D-7", Status::InProgress);
    assert_idle_poll_skips_listing(&fixture);

    report_status(&fixture, "D-7", Status::Failed);
    assert_eq!(poll_task_ids(&fixture), NONE);
    assert_eq!(fixture.list_names("ann/inbox").len(), 1, "the failure is reported");
    assert_idle_poll_skips_listing(&fixture);

    report_status(&fixture, "D-7", Status::Completed);
    assert_eq!(poll_task_ids(&fixture), ["T-7"]);
}
