//! Describes a root's health issues, each with a shell command that fixes it.
//!
//! A fix contains no shell comment, since an interactive zsh would execute a pasted one.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::iter;
use std::path::{Path, PathBuf};

use agentpost::internal::{HealthIssue, HealthIssueKind};
use agentpost::message::AgentName;
use agentpost::store::State;

use super::escape::{escape, format_root_option, quote_path};
use super::table::format_cell;
use super::tasks::{abbreviate_list, format_blocker};

/// How many issues of one kind in one mailbox the text output lists.
const MAX_ISSUES_PER_KIND: usize = 3;

pub struct FixFormatter {
    root: PathBuf,
    /// The prefix of an `agentpost` command for this root.
    pub program: String,
}

impl FixFormatter {
    /// `is_explicit` is true if the root came from `--root`, which a fix must then repeat.
    pub fn new(root: &Path, is_explicit: bool) -> Self {
        let option = format_root_option(is_explicit.then_some(root));
        Self { root: root.to_owned(), program: format!("agentpost{option}") }
    }

    /// Renders the issues and their fixes, each after an empty line.
    pub fn render_issues(&self, issues: &[HealthIssue]) -> String {
        let (mut counts, mut text) = (BTreeMap::<_, usize>::new(), String::new());
        for issue in issues {
            let count = counts.entry((&issue.agent, <&str>::from(&issue.kind))).or_default();
            *count += 1;
            if *count <= MAX_ISSUES_PER_KIND {
                let (message, fix) = (self.describe_issue(issue), self.format_fix(issue));
                let _ = writeln!(text, "\n{}\n  fix: {fix}", escape(&message));
            }
        }
        for ((agent, kind), count) in counts {
            if let omitted_count @ 1.. = count.saturating_sub(MAX_ISSUES_PER_KIND) {
                let hint = "`status --json` lists them all";
                let _ =
                    writeln!(text, "\n{agent} has {omitted_count} more of the kind {kind}; {hint}");
            }
        }
        text
    }

    pub fn describe_issue(&self, HealthIssue { agent, path, kind }: &HealthIssue) -> String {
        let file = path.strip_prefix(&self.root).unwrap_or(path).display();
        match kind {
            HealthIssueKind::UnreadableFile { reason, .. } => {
                format!("{file}: {reason}; fix the file or rename it")
            }
            HealthIssueKind::ExpiredClaim { handle, owner } => {
                format!(
                    "{agent}: {owner} claimed {handle}, and its lease expired or its process exited"
                )
            }
            HealthIssueKind::PermissionDenied => {
                format!("{file} is not readable; its owner can change the permissions")
            }
            HealthIssueKind::NeedsImport(_) => {
                format!("{file} contains messages in a format that poll cannot read")
            }
            HealthIssueKind::UnsentBatch => {
                format!("{file} contains a list of messages, which only `send` accepts")
            }
            HealthIssueKind::Expired => format!("{file} has expired"),
            HealthIssueKind::BlockedTasks { blocker, task_id, count } => {
                let (task_id, blocker) = (format_cell(task_id), format_blocker(blocker));
                let subject = match count - 1 {
                    0 => format!("{task_id} waits"),
                    other_count => format!("{task_id} and {other_count} more wait"),
                };
                format!(
                    "{agent}: {subject} for {blocker}; complete or assign that, or cancel what waits"
                )
            }
            HealthIssueKind::DependencyCycle(ids) => {
                let ids = abbreviate_list(ids[1..].iter().map(|id| format_cell(id)));
                format!("{agent}: the dependencies of {ids} form a cycle; cancel or replace one")
            }
            HealthIssueKind::WakeBudgetSpent(end) => format!(
                "{agent} has spent its wake budget until {}; messages still arrive, and a prompt from you restores it",
                end.format_rfc3339()
            ),
            HealthIssueKind::Undelivered => format!("{file} is not being delivered"),
            HealthIssueKind::MisplacedMessage(_) => {
                format!("{file} is a message outside any inbox")
            }
            HealthIssueKind::SimilarName(similar_name) => {
                format!(
                    "{agent} is nearly the same name as {similar_name}; if it is a typo, merge them"
                )
            }
        }
    }

    pub fn format_fix(&self, HealthIssue { agent, path, kind }: &HealthIssue) -> String {
        let (program, file) = (&self.program, quote_path(path));
        let fail = |reason| {
            let name = quote_path(path.file_name().unwrap_or_default().as_ref());
            format!("{program} archive --as {agent} --fail --reason {reason} -- {name}")
        };
        let rename_with_suffix =
            |suffix| format!("mv -n {file} {}", quote_path(&find_unused_path(path, suffix)));
        match kind {
            HealthIssueKind::Undelivered
            | HealthIssueKind::UnreadableFile { state: State::Outbox, is_corrupt: true, .. } => {
                format!("{program} route")
            }
            HealthIssueKind::UnreadableFile { is_corrupt: true, .. } => fail("unreadable"),
            HealthIssueKind::UnreadableFile { .. } => rename_with_suffix("tmp"),
            HealthIssueKind::PermissionDenied => format!("chmod ug+r {file}"),
            HealthIssueKind::NeedsImport(state) => {
                format!(
                    "{} && {}",
                    self.format_import_command(agent, &file, *state),
                    rename_with_suffix("tmp")
                )
            }
            HealthIssueKind::UnsentBatch => {
                format!(
                    "{program} send --as {agent} --file {file} && {}",
                    rename_with_suffix("tmp")
                )
            }
            HealthIssueKind::Expired => fail("expired"),
            // The latest messages show whether agents are answering each other in a loop.
            HealthIssueKind::WakeBudgetSpent(_) => {
                format!("{program} list --as {agent} --limit 20")
            }
            // Only the sender knows whether to run it or drop it.
            HealthIssueKind::BlockedTasks { .. } | HealthIssueKind::DependencyCycle(_) => {
                format!("{program} tasks --all --status pending,failed,cancelled")
            }
            HealthIssueKind::ExpiredClaim { handle, .. } => {
                format!("{program} retry --as {agent} {handle}")
            }
            HealthIssueKind::MisplacedMessage(recipient) => {
                format!(
                    "{}mv -n {file} {}",
                    self.format_init_prefix(recipient),
                    quote_path(&self.inbox_path(recipient))
                )
            }
            // `rmdir` fails if a message remains. A directory with a dot in its name is not a
            // mailbox.
            HealthIssueKind::SimilarName(similar_name) => format!(
                "{}{}find {from} -type f -exec mv -n {{}} {to} ';' && rmdir {from} && {}",
                self.format_init_prefix(agent),
                self.format_init_prefix(similar_name),
                rename_with_suffix("old"),
                from = quote_path(&self.inbox_path(agent)),
                to = quote_path(&self.inbox_path(similar_name)),
            ),
        }
    }

    /// Formats a command that imports `file`, which is in `agent`'s `state` directory, if any.
    fn format_import_command(&self, agent: &AgentName, file: &str, state: Option<State>) -> String {
        let program = &self.program;
        // `import` rejects files inside its own root, and infers the state from parent directories.
        let (directory, options) = match state {
            Some(State::Outbox) => (format!("{agent}/outbox"), String::new()),
            Some(_) => (format!("{agent}/inbox"), String::new()),
            None if agent.is_broadcast() => (String::new(), " --create".to_owned()),
            None => (String::new(), format!(" --create --to {agent}")),
        };
        format!(
            r#"(copy=$(mktemp -d) && trap 'rm -r "$copy"' EXIT && mkdir -p "$copy/{directory}" && cp -p {file} "$copy/{directory}" && {program} import "$copy"{options})"#
        )
    }

    fn inbox_path(&self, agent: &AgentName) -> PathBuf {
        self.root.join(agent.as_str()).join("inbox/")
    }

    /// Formats the `init` command that must run first if `agent` has no inbox.
    fn format_init_prefix(&self, agent: &AgentName) -> String {
        match self.inbox_path(agent).is_dir() {
            true => String::new(),
            false => format!("{} init {agent} && ", self.program),
        }
    }
}

/// Appends `suffix` to `path`, preceded by a number if that path exists.
fn find_unused_path(path: &Path, suffix: &str) -> PathBuf {
    let numbered = (2..).map(|number| format!("{number}.{suffix}"));
    let mut names = iter::once(suffix.to_owned())
        .chain(numbered)
        .map(|extension| path.with_added_extension(extension));
    names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default()
}
