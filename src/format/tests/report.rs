//! The report format, in standard and non-standard notation.

use proptest::prelude::*;

use super::strategies::seeded_config;
use super::{convert_text, parse_message, problem_codes, read};
use crate::format::{Code, Defaults, Format, Verdict, convert};
use crate::message::{Content, Report};

fn parse_report(text: &str) -> Report {
    match parse_message(text).typed_content() {
        Some(Content::Report(report)) => report,
        other => panic!("{text:?} gave {other:?}"),
    }
}

proptest! {
    #![proptest_config(seeded_config(200))]

    #[test]
    fn report_round_trips_through_other_formats(
        tag in "STATUS|DONE|FAILED|BLOCKED|REQUEST|CLARIFY|RESOURCE",
        identifier in "[a-zA-Z][a-z0-9#-]{0,8}",
        summary in "[a-zé][ -~]{0,40}[a-z?]",
        details in "(\n(Details|Waiting on|Other): [ -~]{0,20}[a-z](\n\n- item)?){0,3}",
    ) {
        let text = format!("[{tag}] {identifier} - {summary}{details}");
        prop_assert_eq!(problem_codes(&read(&text)), []);
        prop_assert_eq!(parse_report(&text).summary, summary);
        for other in [Format::Envelope, Format::Mailbox, Format::Arrow] {
            prop_assert_eq!(&convert_text(&convert_text(&text, other).text, Format::Report).text, &text);
        }
    }
}

#[test]
fn ack_summary_must_start_with_state() {
    for state in ["RECEIVED", "QUEUED", "REJECTED", "NOTED", "rejected: no time"] {
        assert_eq!(problem_codes(&read(&format!("[ACK] T-1 - {state}"))), []);
    }
    assert_eq!(read("[ACK] T-1 - thanks").verdict(), Verdict::Flawed);
}

#[test]
fn detail_value_ends_at_blank_line_or_heading() {
    let text =
        "[BLOCKED] T-1 - No key\nwaiting ON: ops\n- and legal\n\nprose\n**Owner:** cy\n# End";
    let fields = parse_report(text).fields.unwrap().to_json();
    assert_eq!(fields, r#"{"Waiting on":"ops\n- and legal","Owner":"cy"}"#);
    assert_eq!(parse_report(text).text.unwrap(), text);
}

#[test]
fn non_standard_headers_parse_with_problems() {
    for (text, identifier, problems) in [
        ("[done] Task #42 - Shipped", "Task #42", &[][..]),
        ("[DONE]\u{a0}T-1\u{a0}-\u{a0}Shipped", "T-1", &[]),
        ("[DONE] T-1: Shipped", "T-1", &[Code::Notation]),
        ("[DONE] T-1 — Shipped", "T-1", &[Code::Notation]),
        ("[DONE] T-1 Shipped", "T-1", &[Code::InvalidReport]),
        ("[SIGNED OFF] T-1 - Shipped", "T-1", &[Code::UnknownTag]),
    ] {
        assert_eq!(problem_codes(&read(text)), problems, "{text}");
        assert_eq!(
            [parse_report(text).identifier, parse_report(text).summary],
            [identifier, "Shipped"]
        );
    }
}

#[test]
fn summary_of_50_characters_warns() {
    let problems = |length| problem_codes(&read(&format!("[DONE] T-1 - {}", "é".repeat(length))));
    assert_eq!((problems(49), problems(50)), (vec![], vec![Code::LongSummary]));
}

#[test]
fn converted_report_is_detected_without_a_required_format() {
    let text = "[Deploy] T-1 - Shipped";
    let message = super::read_as(Format::Report, text).message.unwrap();
    let converted = convert(text, Format::Report, &message, Format::Report, &Defaults::default());
    assert_eq!(read(&converted.unwrap().text).format, Some(Format::Report));
}
