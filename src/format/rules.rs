//! The constraints on the value of a field, and the problem that each violation produces.

use strum::VariantNames;

use super::problem::{Code, Problem, ProblemCollector, quote};
use crate::message::json::Member;
use crate::message::{
    AgentName, Attachment, Json, JsonKind, Priority, Status, Timestamp, VERSION, Zone, id,
    is_broadcast_name,
};

/// A constraint on the value of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rule {
    Text,
    NonEmptyText,
    Uuid,
    /// Any non-empty string, with a warning unless it is a UUID.
    Id,
    Time,
    UtcTime,
    Name,
    /// A name, with a warning if it means every agent.
    Sender,
    /// Any non-empty string, with a warning unless it is a supported semantic version.
    Version,
    Topic,
    Priority,
    /// Any string, with a warning unless it is a standard priority.
    LenientPriority,
    Status,
    Boolean,
    Number,
    Percent,
    TextList,
    Attachments,
    Object,
    TextOrObject,
}

/// A field of a message or of its content. An optional field may be `null`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub name: &'static str,
    pub rule: Rule,
    pub required: bool,
}

pub(super) const fn required(name: &'static str, rule: Rule) -> Field {
    Field { name, rule, required: true }
}

pub(super) const fn optional(name: &'static str, rule: Rule) -> Field {
    Field { name, rule, required: false }
}

impl Field {
    /// Validates `member`, which contains this field at the top level or under `parent_key`.
    /// A missing field is reported at `opening_brace`.
    pub fn check_member(
        &self,
        member: Option<&Member>,
        parent_key: Option<&str>,
        opening_brace: &str,
        problems: &mut ProblemCollector,
    ) {
        let name = self.name;
        let mut add = |slice: &str, key: &str, problem: Problem| {
            problems.add(slice, problem.with_member_pointer(parent_key, key));
        };
        let Some(Member { key, quoted_key, value }) = member else {
            if self.required {
                let hint = format!("add \"{name}\": {}", self.rule.example());
                let problem =
                    Problem::new(Code::MissingField, format!("`{name}` is missing"), hint);
                add(opening_brace, name, problem);
            }
            return;
        };
        if key != name {
            let message = format!("`{name}` is written as `{key}`");
            let problem = Problem::new(Code::MisnamedField, message, format!("write \"{name}\""));
            add(quoted_key.text(), key, problem);
        }
        if let Some(problem) = self.check_value(*value) {
            add(value.text(), key, problem);
        }
    }

    /// Whether `value` is valid for this field, ignoring warnings.
    pub fn allows(&self, value: Json) -> bool {
        !self.check_value(value).is_some_and(|problem| problem.is_error())
    }

    pub fn check_value(&self, value: Json) -> Option<Problem> {
        let (name, rule, actual) = (self.name, self.rule, value.kind());
        let problem = |code, description: &str| {
            let hint = format!("write {}", rule.example());
            Some(Problem::new(code, format!("`{name}` {description}"), hint))
        };
        match (rule, actual) {
            (_, JsonKind::Null) if !self.required => None,
            (Rule::TextOrObject, JsonKind::Object) => None,
            _ if actual != rule.json_kind() => {
                problem(Code::WrongType, &format!("must be {}, not {actual}", rule.json_kind()))
            }
            (Rule::Percent, _) if !(0.0..=100.0).contains(&value.as_f64()?) => {
                problem(Code::InvalidValue, &format!("is {}, outside 0 to 100", value.text()))
            }
            (Rule::TextList, _)
                if value.as_array()?.iter().any(|element| element.kind() != JsonKind::String) =>
            {
                problem(Code::WrongType, "must contain only strings")
            }
            (Rule::Attachments, _) => {
                let error = Attachment::parse_list(value).err()?;
                problem(Code::InvalidValue, &format!("has an invalid element: {error}"))
            }
            (_, JsonKind::String) => match value.as_str() {
                Some(text) => self.check_text(&text),
                None => problem(Code::InvalidValue, "contains an unpaired UTF-16 surrogate"),
            },
            _ => None,
        }
    }

    pub fn check_text(&self, text: &str) -> Option<Problem> {
        let error = |code, description: &str| {
            let message = format!("`{}` is {}, {description}", self.name, quote(text));
            Some(Problem::new(code, message, format!("write {}", self.rule.example())))
        };
        let warning = |code, description| error(code, description).map(Problem::into_warning);
        match self.rule {
            Rule::NonEmptyText | Rule::Id | Rule::Version if text.is_empty() => {
                error(Code::InvalidValue, "which is empty")
            }
            Rule::Id if id::parse(text).is_none() => warning(Code::InvalidId, "not a UUID"),
            Rule::Uuid => match id::parse(text).map(|id| id.get_version_num()) {
                None => error(Code::InvalidId, "not a UUID"),
                Some(4) => None,
                Some(_) => warning(Code::InvalidId, "a UUID but not of version 4"),
            },
            Rule::Time | Rule::UtcTime => match Timestamp::parse_with_zone(text) {
                Err(reason) => error(Code::InvalidTime, &reason.to_string()),
                Ok((_, Zone::Missing)) => {
                    warning(Code::MissingZone, "with no zone; it is read as UTC")
                }
                Ok((_, Zone::Offset)) if self.rule == Rule::UtcTime => {
                    error(Code::InvalidTime, "not in UTC")
                }
                Ok(_) => None,
            },
            Rule::Version if text != VERSION => match semver::Version::parse(text) {
                Ok(version) if version.major == 1 => None,
                Ok(_) => warning(Code::UnknownVersion, "but the only known major version is 1"),
                Err(_) => warning(Code::UnknownVersion, "not a semantic version"),
            },
            Rule::Sender if is_broadcast_name(text) => {
                warning(Code::ReservedName, "which means every agent, so a reply goes to all")
            }
            Rule::Name | Rule::Sender if !AgentName::is_valid(text) => {
                error(Code::InvalidName, "not a name of 1 to 64 letters, digits, - and _")
            }
            Rule::Topic if !is_conventional_topic(text) => {
                warning(Code::TopicStyle, "not in CAPS-WITH-HYPHENS")
            }
            Rule::Priority if text.parse::<Priority>().is_err() => {
                error(Code::InvalidValue, "not a priority")
            }
            Rule::LenientPriority if text.parse::<Priority>().is_err() => {
                warning(Code::UnknownPriority, "not a standard priority; it is read as MEDIUM")
            }
            Rule::Status if !Status::VARIANTS.contains(&text) => {
                error(Code::InvalidValue, "not one of the five statuses")
            }
            _ => None,
        }
    }
}

/// Whether `topic` is in CAPS-WITH-HYPHENS.
pub(super) fn is_conventional_topic(topic: &str) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    let mut words = topic.as_bytes().split(|byte| *byte == b'-');
    words.all(|word| !word.is_empty() && word.iter().all(is_allowed))
}

impl Rule {
    pub fn json_kind(self) -> JsonKind {
        match self {
            Self::Boolean => JsonKind::Boolean,
            Self::Number | Self::Percent => JsonKind::Number,
            Self::TextList | Self::Attachments => JsonKind::Array,
            Self::Object => JsonKind::Object,
            _ => JsonKind::String,
        }
    }

    fn example(self) -> &'static str {
        match self {
            Self::Text | Self::NonEmptyText => "a string",
            Self::Uuid | Self::Id => "a random UUID, as `uuidgen` prints one",
            Self::Time | Self::UtcTime => "a time such as \"2027-01-02T10:05:00Z\"",
            Self::Version => "\"1.0.0\"",
            Self::Name | Self::Sender => "an agent's name, such as \"agent-1\"",
            Self::Topic => "a topic such as \"BUG-REPORT\"",
            Self::Priority => "\"info\", \"low\", \"normal\", \"high\" or \"urgent\"",
            Self::LenientPriority => "\"INFO\", \"LOW\", \"MEDIUM\", \"HIGH\" or \"CRITICAL\"",
            Self::Status => {
                "\"pending\", \"in_progress\", \"completed\", \"failed\" or \"cancelled\""
            }
            Self::Boolean => "true or false",
            Self::Number => "a number, without quotes",
            Self::Percent => "a number from 0 to 100, without quotes",
            Self::TextList => "an array of strings",
            Self::Attachments => "an array of objects with \"name\", \"size\" and \"sha256\"",
            Self::Object => "an object",
            Self::TextOrObject => "a string or an object",
        }
    }
}
