//! Header fields in legacy text.

use super::read_inbox_file;
use crate::format::{Format, Verdict};
use crate::message::{Message, Priority};

#[track_caller]
fn parse_legacy(text: &str) -> Message {
    let result = read_inbox_file(text);
    assert_eq!((result.format, result.verdict()), (Some(Format::Legacy), Verdict::Flawed));
    result.message.unwrap()
}

#[test]
fn sender_is_parsed_from_each_header_style() {
    for header in [
        "From: ann",
        "**From**: ann (Build and Release)  ",
        "**FROM:** ann - Release manager",
        "- Sender: @ann",
        "**Issued by: ann**",
        "# [A2A] ann → bob",
        "@ann -> @bob: hello",
    ] {
        assert_eq!(
            parse_legacy(&format!("# Notes\r\n\r\n{header}\r\n\r\nText")).sender(),
            "ann",
            "{header}"
        );
    }
}

#[test]
fn arrow_after_heading_sets_priority_and_time() {
    let message = parse_legacy("# Notes\n[2026-05-04 10:00] @ann → @bob [CI]!: red again");
    assert_eq!((message.priority(), &*message.topic().unwrap()), (Priority::Urgent, "CI"));
    assert_eq!(message.timestamp().unwrap().to_string(), "2026-05-04T10:00:00Z");
    assert!(message.text().unwrap().starts_with("# Notes\n"));
}

#[test]
fn labels_set_priority_and_time() {
    for date in ["2026-05-04 08:00", "2026-05-04 10:00 +02:00", "2026-05-04 08:00 UTC (late)"] {
        let message = parse_legacy(&format!("**Priority:** 🚨 **CRITICAL - now**\nDate: {date}"));
        assert_eq!(message.priority(), Priority::Urgent);
        assert_eq!(message.timestamp().unwrap().to_string(), "2026-05-04T08:00:00Z", "{date}");
    }
}

#[test]
fn prose_and_quotations_do_not_set_sender() {
    assert_eq!(parse_legacy("Upgrade v1 → v2 today").sender(), "");
    assert_eq!(parse_legacy(&format!("{}From: ann", "line\n".repeat(20))).sender(), "");
}

#[test]
fn malformed_input_falls_back_to_legacy() {
    for text in ["@bob have a look", "{ not json", "[DONE]"] {
        assert_eq!(parse_legacy(text).text().unwrap(), text);
    }
}
