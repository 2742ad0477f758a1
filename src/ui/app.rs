//! The state of the UI: loaded data and selection. This module does no drawing.

use agentpost::internal::{AgentStatus, ConnectionState, StatusReport};
use agentpost::message::{AgentName, Status};
use agentpost::post::{Post, Task, Warning};
use anyhow::Result;

use super::cursor::{Cursor, Pager};
use super::indexer::{Lookup, Row, Snapshot};
use super::preview::{Preview, PreviewKey, PreviewRequest};
use crate::output::escape::escape;
use crate::output::health::FixFormatter;
use crate::output::pluralize;
use crate::output::relay;

#[derive(Clone, Copy, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Tab {
    #[default]
    #[strum(to_string = "Mail")]
    Messages,
    Tasks,
    Status,
}

pub enum WorkerUpdate {
    Snapshot(Snapshot),
    Health(Health),
    Preview(Preview),
}

/// The data that `status` prints.
#[derive(Default)]
pub struct Health {
    pub agents: Vec<AgentStatus>,
    is_loaded: bool,
    problem_count: usize,
    report: String,
}

impl Health {
    pub fn collect(post: &Post, fix_formatter: &FixFormatter) -> Result<Self> {
        let StatusReport { agents, issues, warnings } = post.collect_status()?;
        let relay = post.read_relay_status()?;
        let is_relay_down =
            relay.as_ref().is_some_and(|relay| relay.connection != ConnectionState::Connected);
        let mut report = fix_formatter.render_issues(&issues)
            + &relay::render_status(relay.as_ref(), post.now(), fix_formatter);
        for warning in &warnings {
            report.extend(["\n", &escape(&warning.to_string()), "\n"]);
        }
        let error_count = warnings.iter().filter(|it| matches!(it, Warning::Error(_))).count();
        let problem_count = issues.len() + error_count + usize::from(is_relay_down);
        Ok(Self { agents, is_loaded: true, problem_count, report })
    }
}

#[derive(Default)]
pub struct App {
    pub color: bool,
    pub should_quit: bool,
    pub tab: Tab,
    /// The agent whose messages and tasks are shown, or `None` for all agents.
    pub agent: Option<AgentName>,
    pub lookup: Option<Lookup>,
    /// The search text while it is being typed.
    pub search_input: Option<String>,
    pub shows_thread: bool,

    pub snapshot: Snapshot,
    snapshot_count: usize,
    pub health: Health,
    pub preview: Option<Preview>,

    /// The rows and tasks that pass the filters, as indices into `snapshot`.
    pub rows: Vec<usize>,
    pub tasks: Vec<usize>,
    pub agent_cursor: Cursor,
    pub row_cursor: Cursor,
    pub task_cursor: Cursor,
    pub preview_pager: Pager,
    pub problem_pager: Pager,
    /// The number of list rows that were visible in the last frame.
    pub page_rows: usize,
}

impl App {
    pub fn new(agent: Option<AgentName>, color: bool) -> Self {
        Self { agent, color, ..Self::default() }
    }

    pub fn apply_update(&mut self, update: WorkerUpdate) {
        match update {
            WorkerUpdate::Snapshot(snapshot) => self.apply_snapshot(snapshot),
            WorkerUpdate::Health(health) => self.health = health,
            WorkerUpdate::Preview(preview) => {
                self.preview_pager.set_text(&preview.text);
                self.preview = Some(preview);
                return;
            }
        }
        let unreadable = self.snapshot.unreadable.iter().map(|line| format!("\n{line}\n"));
        let report = self.health.report.clone() + &unreadable.collect::<String>();
        self.problem_pager.set_text(report.trim_start());
    }

    /// A selection in the top row moves to the newest message, unless its preview is in use. Any
    /// other selection stays on its message.
    fn apply_snapshot(&mut self, snapshot: Snapshot) {
        let keeps_selection =
            self.row_cursor.index > 0 || self.shows_thread || self.preview_pager.is_scrolled();
        let selected = self.selected().map(|row| (row.key, row.fingerprint));
        let is_same_list = self.snapshot.lookup == snapshot.lookup;
        self.snapshot = snapshot;
        self.snapshot_count += 1;
        self.filter_rows();
        match selected.filter(|_| is_same_list && keeps_selection) {
            Some((key, fingerprint)) => {
                let rows = || self.rows.iter().map(|index| &self.snapshot.rows[*index]);
                let same_file = rows().position(|row| row.key == key);
                let index =
                    same_file.or_else(|| rows().position(|row| row.fingerprint == fingerprint));
                self.row_cursor.index = index.unwrap_or(self.row_cursor.index);
                self.row_cursor.step(0, self.rows.len());
            }
            None => self.move_row(isize::MIN),
        }
    }

    fn filter_rows(&mut self) {
        let (agent, Snapshot { rows, matches, tasks, .. }) = (self.agent.as_ref(), &self.snapshot);
        self.rows = find_indices(rows, |row| {
            agent.is_none_or(|agent| row.item.involves(agent))
                && matches.as_ref().is_none_or(|matches| matches.contains(&row.fingerprint))
        });
        self.tasks = find_indices(tasks, |task| agent.is_none_or(|agent| task.involves(agent)));
    }

    pub fn selected(&self) -> Option<&Row> {
        self.snapshot.rows.get(*self.rows.get(self.row_cursor.index)?)
    }

    /// The request for the preview of the current selection.
    pub fn preview_request(&self) -> Option<PreviewRequest> {
        let selected = self.selected().filter(|_| self.tab == Tab::Messages)?.clone();
        let key = match self.shows_thread {
            true => PreviewKey::Thread { key: selected.key, snapshot: self.snapshot_count },
            false => PreviewKey::Message { key: selected.key },
        };
        Some(PreviewRequest { key, selected, rows: self.snapshot.rows.clone() })
    }

    pub fn is_loading(&self) -> bool {
        self.snapshot_count == 0 || self.snapshot.lookup != self.lookup
    }

    pub fn problem_count(&self) -> usize {
        self.health.problem_count + self.snapshot.unreadable.len()
    }

    /// The title of the problem pane. It reports no problems only once everything is loaded.
    pub fn describe_problems(&self) -> String {
        match self.describe_stalled_work() {
            Some(work) => format!("Problems: {work}"),
            None if self.problem_count() > 0 => "Problems".to_owned(),
            None if self.snapshot_count == 0 || !self.health.is_loaded => "Loading…".to_owned(),
            None => "No problems".to_owned(),
        }
    }

    /// Names the failed and blocked work, which is no problem of the root itself.
    fn describe_stalled_work(&self) -> Option<String> {
        let tasks = self.snapshot.tasks.iter();
        let is_blocked = |it: &&Task| {
            !it.status.has_ended() && (it.blocker.is_some() || it.archived_without_result)
        };
        let counts = [
            (self.health.agents.iter().map(|agent| agent.failed).sum(), "failed message"),
            (tasks.clone().filter(|task| task.status == Status::Failed).count(), "failed task"),
            (tasks.filter(is_blocked).count(), "blocked task"),
        ];
        let parts = counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| pluralize(count, noun));
        Some(parts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }

    /// The index of `agent` in the agent list, where 0 is the entry for all agents.
    pub fn agent_index(&self) -> usize {
        let is_selected = |row: &AgentStatus| Some(&row.agent) == self.agent.as_ref();
        self.health.agents.iter().position(is_selected).map_or(0, |index| index + 1)
    }

    pub fn move_agent(&mut self, steps: isize) {
        let agents = &self.health.agents;
        let index = self.agent_index().saturating_add_signed(steps).min(agents.len());
        self.agent = index.checked_sub(1).map(|index| agents[index].agent.clone());
        self.filter_rows();
        self.move_row(isize::MIN);
        self.task_cursor.index = 0;
    }

    /// Moves the cursor or pager of the current tab.
    pub fn move_by(&mut self, steps: isize) {
        match self.tab {
            Tab::Messages => self.move_row(steps),
            Tab::Tasks => self.task_cursor.step(steps, self.tasks.len()),
            Tab::Status => self.problem_pager.scroll(steps),
        }
    }

    fn move_row(&mut self, steps: isize) {
        self.row_cursor.step(steps, self.rows.len());
        self.preview_pager.rewind();
    }

    /// Toggles between a message and its thread, or shows the selected task's messages.
    pub fn open_selection(&mut self) {
        match self.tab {
            Tab::Messages => {
                self.shows_thread = !self.shows_thread;
                self.preview_pager.rewind();
            }
            Tab::Tasks => {
                if let Some(index) = self.tasks.get(self.task_cursor.index) {
                    let task = Lookup::Task(self.snapshot.tasks[*index].task_id.clone());
                    (self.tab, self.lookup) = (Tab::Messages, Some(task));
                }
            }
            Tab::Status => {}
        }
    }

    pub fn set_search(&mut self, text: &str) {
        // Pasted text can exceed the size limit of a compiled pattern.
        const MAX_SEARCH_CHARS: usize = 200;
        let text: String = text.chars().take(MAX_SEARCH_CHARS).collect();
        (self.tab, self.lookup) = (Tab::Messages, (!text.is_empty()).then_some(Lookup::Text(text)));
    }
}

fn find_indices<T>(items: &[T], predicate: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len()).filter(|index| predicate(&items[*index])).collect()
}
