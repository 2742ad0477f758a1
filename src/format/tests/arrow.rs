//! The arrow format, in standard and non-standard notation.

use proptest::prelude::*;

use super::strategies::{name, seeded_config};
use super::{convert_text, parse_message, problem_codes, read};
use crate::format::{Code, Format, Verdict};
use crate::message::{Kind, Priority};

proptest! {
    #![proptest_config(seeded_config(200))]

    #[test]
    fn arrow_round_trips_through_json_formats(
        from in name(),
        to in name(),
        topic in "[A-Z]{1,5}(-[A-Z0-9]{1,3})?",
        flag in "[!-]?",
        body in "[a-z😀][ -~→é\n]{0,40}[a-z.]",
    ) {
        let text = format!("@{from} → @{to} [{topic}]{flag}: {body}");
        prop_assert_eq!(problem_codes(&read(&text)), []);
        for json in [Format::Envelope, Format::Mailbox] {
            prop_assert_eq!(&convert_text(&convert_text(&text, json).text, Format::Arrow).text, &text);
        }
    }
}

#[test]
fn flags_map_to_priorities() {
    use Priority::{High, Low, Normal, Urgent};
    let flags = [("", Normal), ("!", Urgent), ("-", Low), ("↑", High), ("↑↑", Urgent), ("↓", Low)];
    for (flag, priority) in flags {
        for topic in ["", " [CI]"] {
            let arrow = parse_message(&format!("@ann → @bob-2{topic}{flag}: hi"));
            assert_eq!((arrow.priority(), &*arrow.recipient()), (priority, "bob-2"));
        }
    }
}

#[test]
fn common_notations_are_read_with_a_warning() {
    for text in ["@ann -> @bob: hi", "@ann->@bob: hi", "ann → @bob: hi", "- @ann → @bob: hi"] {
        let (result, arrow) = (read(text), parse_message(text));
        assert_eq!(
            (result.verdict(), problem_codes(&result)),
            (Verdict::Valid, vec![Code::Notation])
        );
        assert_eq!(
            [arrow.sender(), arrow.recipient(), arrow.text().unwrap()],
            ["ann", "bob", "hi"]
        );
    }
}

#[test]
fn log_line_sets_time_and_all_recipients() {
    let arrow = parse_message("[2026-05-04 14:35] @ann → @bob, @cy: [CI] hi");
    assert_eq!(arrow.timestamp().unwrap().to_string(), "2026-05-04T14:35:00Z");
    assert_eq!([arrow.recipient(), arrow.topic().unwrap()], ["bob,cy", "CI"]);
}

#[test]
fn a_body_keeps_blank_lines_and_quoted_headers() {
    let body = "first\n\n  @cy → @dee: quoted\nlast";
    assert_eq!(parse_message(&format!("@ann → @bob: {body}\n")).text().unwrap(), body);
}

#[test]
fn non_breaking_spaces_in_a_header_are_spaces() {
    assert_eq!(
        parse_message(&"@a → @b [CI]: hi".replace(' ', "\u{a0}")),
        parse_message("@a → @b [CI]: hi")
    );
}

#[test]
fn a_report_can_be_the_body() {
    let arrow = parse_message("@ann → @bob: [DONE] T-1 - Shipped\nDetails: notes.md");
    assert_eq!((arrow.known_kind(), arrow.topic()), (Some(Kind::Report), None));
    assert_eq!(arrow.task_id().unwrap(), "T-1");
}

#[test]
fn header_errors_report_column() {
    for (text, column, expected) in [
        ("@ann @bob: hi", 6, "expected → after the sender"),
        ("@ann → : hi", 8, "expected the recipient, as @NAME"),
        ("@ann → @bob [CI: hi", 20, "expected ] after the topic"),
        ("@ann → @bob hi", 13, "expected a colon before the text"),
        ("@ann → @bob:", 13, "there is no text"),
    ] {
        let problem = &read(text).problems[0];
        assert_eq!((problem.code, problem.column), (Code::InvalidArrow, column), "{text}");
        assert_eq!(problem.message, expected);
    }
}
