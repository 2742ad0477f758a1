//! The options of an import, and the mapping of source names to agents.

use std::path::PathBuf;

use crate::message::AgentName;
use crate::store::State;

/// The options of an import.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// The state of every message. Otherwise its exported record or its directory decides.
    pub state: Option<State>,
    /// Source names, matched case-insensitively, and the agents that replace them.
    pub map: Vec<(String, AgentName)>,
    /// The recipient if neither a message nor its directory names one. It also replaces the
    /// directory's agent if all of `paths` are within that one agent's directory.
    pub to: Option<AgentName>,
    /// The files and directories that the files to import were selected from.
    pub paths: Vec<PathBuf>,
    /// Each header line of a text file starts a message.
    pub lines: bool,
    /// Creates missing mailboxes.
    pub create: bool,
    /// The source's inboxes and outboxes. With `create` their agents get mailboxes even if they
    /// have no messages, since a broadcast or a reply may be for them.
    pub mailbox_directories: Vec<PathBuf>,
    /// Counts without writing.
    pub dry_run: bool,
}

impl ImportOptions {
    /// Returns the agent that `map` gives for `source_name`.
    pub(super) fn find_renamed_agent(&self, source_name: &str) -> Option<&AgentName> {
        let sanitized = AgentName::sanitize(source_name);
        let matches = |old: &str| {
            old.eq_ignore_ascii_case(source_name.trim())
                || sanitized.as_ref().is_some_and(|name| name.matches(old))
        };
        self.map.iter().find(|(old, _)| matches(old)).map(|(_, new)| new)
    }

    /// Converts `source_name` to an agent name, through `map` or else by sanitizing it.
    pub(super) fn resolve_name(&self, source_name: &str) -> Option<AgentName> {
        let name = if is_broadcast_phrase(source_name) { "all" } else { source_name };
        self.find_renamed_agent(source_name).cloned().or_else(|| AgentName::sanitize(name))
    }

    /// Resolves a comma-separated list. Returns `None` instead of an empty one.
    pub(super) fn resolve_names(&self, list: &str) -> Option<Vec<AgentName>> {
        let names: Vec<_> = list.split(',').filter_map(|name| self.resolve_name(name)).collect();
        (!names.is_empty()).then_some(names)
    }
}

/// Matches `All Agents`, `ALL_ACTIVE_AGENTS` and similar names.
fn is_broadcast_phrase(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.next().is_some_and(|first| first.eq_ignore_ascii_case("all"))
        && words.any(|word| word.eq_ignore_ascii_case("agents"))
}
