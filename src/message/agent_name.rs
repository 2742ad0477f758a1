//! Agent names. A name is also a directory name, so this validation prevents path traversal.

use std::fmt;
use std::str::FromStr;

use icu_normalizer::DecomposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 64;
const BROADCAST_NAMES: [&str; 3] = ["all", "all_agents", "broadcast"];

/// The name of an agent or a group: 1 to 64 letters, digits, `-` and `_`.
///
/// Names that differ only by case are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct AgentName(String);

/// The error of parsing an [`AgentName`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{0:?} is not an agent name: use 1 to 64 letters, digits, - and _, starting with a letter or digit"
)]
pub struct InvalidName(String);

impl AgentName {
    /// The name as it was written, without a leading `@`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `text` equals this name, ignoring case and a leading `@`.
    pub fn matches(&self, text: &str) -> bool {
        self.0.eq_ignore_ascii_case(strip_at_prefix(text))
    }

    /// Whether this is `all`, `all_agents` or `broadcast`.
    pub fn is_broadcast(&self) -> bool {
        is_broadcast_name(&self.0)
    }

    /// Converts free text to a valid name: `Captain Agent-4` becomes `Captain-Agent-4`, and `Zoë` `Zoe`.
    pub(crate) fn sanitize(text: &str) -> Option<Self> {
        let is_accent = |c| ('\u{300}'..='\u{36f}').contains(&c);
        let text = DecomposingNormalizerBorrowed::new_nfkd().normalize(text).replace(is_accent, "");
        let words = text.split(|c| !is_name_char(c)).filter(|word| !word.is_empty());
        let joined = words.collect::<Vec<_>>().join("-");
        let name = joined.trim_start_matches(['-', '_']);
        name[..name.len().min(MAX_NAME_CHARS)].parse().ok()
    }

    /// Whether the edit distance is so small that one name is probably a typo of the other.
    pub(crate) fn is_similar_to(&self, other: &Self) -> bool {
        let (a, b) = (self.normalize(), other.normalize());
        strsim::damerau_levenshtein(&a, &b) <= 1 + a.len().min(b.len()) / 6
    }

    /// Removes separators and lowercases: `Agent-3` becomes `agent3`.
    pub fn normalize(&self) -> String {
        self.0.replace(['-', '_'], "").to_ascii_lowercase()
    }

    pub(crate) fn unknown() -> Self {
        Self(super::UNKNOWN_SENDER.to_owned())
    }

    pub(crate) fn is_valid(text: &str) -> bool {
        let name = strip_at_prefix(text);
        name.len() <= MAX_NAME_CHARS
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(is_name_char)
    }

    fn lowercase_bytes(&self) -> impl Iterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }
}

pub(crate) fn is_broadcast_name(text: &str) -> bool {
    BROADCAST_NAMES.iter().any(|name| name.eq_ignore_ascii_case(strip_at_prefix(text)))
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

pub(crate) fn strip_at_prefix(text: &str) -> &str {
    text.trim_prefix('@')
}

impl FromStr for AgentName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if Self::is_valid(text) {
            Ok(Self(strip_at_prefix(text).to_owned()))
        } else {
            Err(InvalidName(text.chars().take(2 * MAX_NAME_CHARS).collect()))
        }
    }
}

impl TryFrom<String> for AgentName {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl PartialEq for AgentName {
    fn eq(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }
}

impl Eq for AgentName {}

impl PartialOrd for AgentName {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for AgentName {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.lowercase_bytes().cmp(other.lowercase_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_like_names_are_rejected() {
        let long = "a".repeat(65);
        for text in ["", "@", "..", "../x", "a/b", "a\\b", "a\0", "a.b", "-a", "a b", "é", &long] {
            assert!(text.parse::<AgentName>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn equality_ignores_case_and_at_prefix() {
        assert_eq!("@Bob".parse::<AgentName>().unwrap(), "bob".parse().unwrap());
    }

    #[test]
    fn sanitize_converts_free_text() {
        assert_eq!(AgentName::sanitize("Captain Agent-4!").unwrap().as_str(), "Captain-Agent-4");
        assert_eq!(AgentName::sanitize("../"), None);
        for text in ["Chloé", "Chloe\u{301}", "Ｃｈｌｏｅ"] {
            assert_eq!(AgentName::sanitize(text).unwrap().as_str(), "Chloe");
        }
    }
}
