//! The arrow format: `@FROM → @TO [TOPIC]!: text`.

use winnow::combinator::{alt, cut_err, delimited, not, opt, preceded, repeat, separated};
use winnow::token::{one_of, rest, take_till};
use winnow::{ModalResult, Parser};

use super::plain_text::describe;
use super::problem::{Code, Problem, ProblemCollector, first_char};
use super::report::{is_standard_tag, parse_body};
use super::rules::{Rule, is_conventional_topic, optional};
use super::text_syntax::{
    HeaderError, add_header_error, blanks, lines, normalize_newlines, notation_warning,
};
use crate::message::{Message, Priority, Timestamp, is_name_char, strip_at_prefix};

const TEMPLATE: &str = "@FROM → @TO [TOPIC]: text";
/// The characters that end a bracketed topic or time.
const BRACKET_TERMINATORS: [char; 3] = [']', '\r', '\n'];

/// The parts of an arrow message, as slices of its text.
struct Arrow<'a> {
    /// A list marker or timestamp before the sender, as in a shared log.
    prefix: &'a str,
    time: Option<Timestamp>,
    sender: &'a str,
    arrow: &'a str,
    recipients: Vec<&'a str>,
    topic: Option<&'a str>,
    flag: Option<(Priority, &'a str)>,
    body: &'a str,
}

fn parse<'a>(input: &mut &'a str) -> ModalResult<Arrow<'a>, HeaderError> {
    let time = delimited('[', take_till(..40, BRACKET_TERMINATORS).parse_to(), (']', blanks));
    let marker = opt((one_of(['-', '*']), ' ', blanks));
    let (time, prefix) = preceded(marker, opt(time)).with_taken().parse_next(input)?;
    let sender = name.context("the sender, as @NAME").parse_next(input)?;
    let arrow = arrow.context("→ after the sender").parse_next(input)?;
    let recipient = cut_err(name.context("the recipient, as @NAME"));
    let recipients = separated(1.., recipient, (blanks, ',', blanks)).parse_next(input)?;
    let closing = cut_err(']'.context("] after the topic"));
    let topic = opt(delimited((blanks, '['), take_till(0.., BRACKET_TERMINATORS), closing))
        .parse_next(input)?;
    let flag = opt(preceded(blanks, priority.with_taken())).parse_next(input)?;
    (blanks, ':'.context("a colon before the text"), opt(one_of([' ', '\u{a0}'])))
        .parse_next(input)?;
    let body = rest.parse_next(input)?;
    Ok(Arrow { prefix, time, sender, arrow, recipients, topic, flag, body })
}

fn arrow<'a>(input: &mut &'a str) -> ModalResult<&'a str, HeaderError> {
    delimited(blanks, alt(("→", "-->", "->", "=>", "⟶", "➔", "➜")), blanks).parse_next(input)
}

fn name<'a>(input: &mut &'a str) -> ModalResult<&'a str, HeaderError> {
    // A hyphen that begins `->` or the flag `-:` is not part of the name.
    let character = preceded(not(alt(("-->", "->", "-:"))), one_of(is_name_char));
    (opt('@'), repeat::<_, _, (), _, _>(1.., character)).take().parse_next(input)
}

fn priority(input: &mut &str) -> ModalResult<Priority, HeaderError> {
    alt((
        alt(("!", "↑↑")).value(Priority::Urgent),
        "↑".value(Priority::High),
        alt(("-", "↓")).value(Priority::Low),
    ))
    .parse_next(input)
}

/// Whether `line` is a header. Prose such as `input → output: text` has no `@`.
pub(super) fn is_header(line: &str) -> bool {
    parse.parse(line).is_ok_and(|arrow| arrow.names().any(|name| name.starts_with('@')))
}

/// Whether `line` of a log begins a message. A malformed header does too: otherwise it would be
/// delivered to the previous message's recipient as part of that body.
pub(super) fn begins_message(line: &str) -> bool {
    line.contains('@') && (is_header(line) || ('@', name, arrow, '@').parse_peek(line).is_ok())
}

/// Whether `text` is intended as an arrow message, even if it is malformed.
pub(super) fn is_candidate(text: &str) -> bool {
    text.starts_with('@') || parse.parse(text).is_ok()
}

pub(super) fn read(text: &str, problems: &mut ProblemCollector) -> Option<Message> {
    let parsed = parse.parse(text.trim_start());
    let arrow = parsed
        .map_err(|error| add_header_error(&error, Code::InvalidArrow, TEMPLATE, problems))
        .ok()?;
    arrow.check(problems);

    let body = normalize_newlines(arrow.body);
    let topic = arrow.topic.map(str::trim).filter(|topic| !topic.is_empty());
    let recipients: Vec<&str> = arrow.recipients.iter().map(|name| strip_at_prefix(name)).collect();
    let mut message = Message::from(parse_body(&body))
        .with("sender", strip_at_prefix(arrow.sender))
        .with("recipient", recipients.join(","));
    if let Some(time) = arrow.time {
        message.set("timestamp", time.to_string());
    }
    if let Some(topic) = topic.or_else(|| find_leading_topic(&body)) {
        message.set("topic", topic);
    }
    if let Some((priority, _)) = arrow.flag {
        message.set("priority", priority.as_str());
    }
    Some(message)
}

/// Finds a `[TOPIC]` at the start of `body`. It remains part of the text.
fn find_leading_topic(body: &str) -> Option<&str> {
    let (topic, after) = body.strip_prefix('[')?.split_once(']')?;
    (after.starts_with(' ') && is_conventional_topic(topic) && !is_standard_tag(topic))
        .then_some(topic)
}

impl Arrow<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.sender).chain(self.recipients.iter().copied())
    }

    fn check(&self, problems: &mut ProblemCollector) {
        if !self.prefix.is_empty() {
            let problem =
                notation_warning("the spec has nothing before the sender", "start with @FROM");
            problems.add(self.prefix, problem);
        }
        if self.arrow != "→" {
            problems.add(self.arrow, notation_warning("the spec's arrow is →", "write →"));
        }
        let recipient_fields = std::iter::repeat(optional("recipient", Rule::Name));
        let fields = [optional("sender", Rule::Sender)].into_iter().chain(recipient_fields);
        for (name, field) in self.names().zip(fields) {
            if let Some(problem) = field.check_text(name) {
                problems.add(name, problem);
            } else if !name.starts_with('@') {
                problems
                    .add(name, notation_warning("a name starts with @", &format!("write @{name}")));
            }
        }
        if let Some(second) = self.recipients.get(1) {
            problems.add(
                second,
                notation_warning("the spec has one recipient", "send to each, or to a group"),
            );
        }
        if let Some(topic) = self.topic
            && let Some(problem) = optional("topic", Rule::Topic).check_text(topic)
        {
            problems.add(topic, problem);
        }
        if let Some((_, flag)) = self.flag.filter(|(_, flag)| !["!", "-"].contains(flag)) {
            problems.add(
                flag,
                notation_warning("the spec's flags are ! and -", "write ! or -, or no flag"),
            );
        }
        if let Some(header) = lines(self.body).skip(1).find(|line| begins_message(line)) {
            let message = "this header is part of the text of the message before it";
            let hint =
                "add --lines to read a message for each header, or indent this one to quote it";
            problems.add(header, Problem::new(Code::NestedHeader, message, hint).into_warning());
        }
        if self.body.trim().is_empty() {
            let problem =
                Problem::new(Code::InvalidArrow, "there is no text", "write it after the colon");
            problems.add(first_char(self.body), problem);
        }
    }
}

/// Formats the header `@FROM → @TO [TOPIC]!:` of `message`.
pub fn format_arrow_header(message: &Message) -> String {
    let (sender, recipient) = (message.sender(), message.recipient());
    let mut header = format!("@{} → @{}", strip_at_prefix(&sender), strip_at_prefix(&recipient));
    if let Some(topic) = message.topic().filter(|topic| !topic.trim().is_empty()) {
        header.extend([" [", &topic.replace(BRACKET_TERMINATORS, " "), "]"]);
    }
    header.push_str(match message.priority() {
        Priority::Urgent => "!:",
        Priority::Low | Priority::Info => "-:",
        // A trailing hyphen in the name would parse as the low-priority flag.
        _ if header.ends_with('-') => " :",
        _ => ":",
    });
    header
}

pub(super) fn write(message: &Message) -> String {
    format!("{} {}", format_arrow_header(message), describe(message))
}
