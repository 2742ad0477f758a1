//! The one priority scale that all four formats map onto.

use serde::Serialize;

/// The delivery priority. It parses from the names of either JSON format, case-insensitively.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Priority {
    /// Informational; needs no action.
    Info,
    /// Can wait for idle time.
    Low,
    /// The default.
    #[default]
    #[strum(to_string = "normal", serialize = "medium")]
    Normal,
    /// Delivered before normal messages.
    High,
    /// The sender is blocked.
    #[strum(to_string = "urgent", serialize = "critical")]
    Urgent,
}

impl Priority {
    /// The name in the envelope format.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The name in the mailbox format.
    pub(crate) fn mailbox_name(self) -> &'static str {
        match self {
            Self::Info => "INFO",
            Self::Low => "LOW",
            Self::Normal => "MEDIUM",
            Self::High => "HIGH",
            Self::Urgent => "CRITICAL",
        }
    }
}
