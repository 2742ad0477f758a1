//! The read-only tools: `show`, `list`, `tasks`, `status` and `validate`.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use agentpost::format::Reader;
use agentpost::internal::{StatusReport, validate_bytes};
use agentpost::post::{Filter, ListOptions, Query, Search, StoredMessage};
use agentpost::store::State;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Tool;
use crate::app::error::CommandError;
use crate::app::schemas::load_valid_schemas;
use crate::mcp::arguments::{invalid_value_error, parse_list_argument};
use crate::mcp::call::Call;
use crate::mcp::tool_output::ToolOutput;
use crate::output::agents::render_agent_table;
use crate::output::briefing::render_briefing;
use crate::output::detail::collect_properties;
use crate::output::health::FixFormatter;
use crate::output::quote::quote_page;
use crate::output::tasks::{MAX_NOTE_CHARS, render_task_table};
use crate::output::{pluralize, relay};

const DEFAULT_LIMIT: usize = 20;
/// More messages than fit in a result.
const MAX_LIMIT: usize = 500;
/// Leaves room for the output of a failed handler.
const PAGE_BYTES: usize = 16_000;
const MAX_TASK_COUNT: usize = 100;

/// Read one whole message, with its state and replies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    handle: String,
    /// Default 1
    page: Option<NonZeroUsize>,
}

impl Tool for Show {
    const NAME: &str = "show";
    const IS_READ_ONLY: bool = true;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let post = call.context.open_post()?;
        let details = post.show(call.context.find_agent()?.as_ref(), &self.handle)?;
        let stored = details.found.as_ref().map_err(|file| {
            CommandError::from_problem(&file.location.path().to_string_lossy(), &file.problem)
        })?;
        let number = self.page.map_or(1, NonZeroUsize::get);
        let (page, page_count) = quote_page(stored, number - 1, PAGE_BYTES);
        let expected = format!("at most {page_count}");
        output.push_text(
            &page.ok_or_else(|| invalid_value_error("page", &number.into(), &expected))?,
        );
        if number < page_count {
            output.push_line(format_args!(
                "Page {number} of {page_count}; the next continues after its leading …"
            ));
            return Ok(());
        }
        let replies = post.find_replies(stored)?;
        if !replies.is_empty() {
            output.push_line(format_args!(
                "replies: {}",
                Vec::from_iter(replies.iter().map(StoredMessage::handle)).join(" ")
            ));
        }
        for (name, value) in collect_properties(stored, details.failure.as_ref(), post.now()) {
            output.push_line(format_args!("{name}: {value}"));
        }
        Ok(())
    }
}

/// List your latest messages, received and sent, archived too, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// A topic, or the handle of a message in it
    thread: Option<String>,
    /// Case-insensitive text
    search: Option<String>,
    from: Option<String>,
    task: Option<String>,
    /// inbox, deferred, claimed, failed, cancelled, archive, sent or outbox
    state: Option<String>,
    /// All agents' messages
    #[serde(default)]
    all: bool,
    /// Only questions without a reply
    #[serde(default)]
    unanswered: bool,
    /// Maximum count (default 20)
    limit: Option<NonZeroUsize>,
}

impl Tool for List {
    const NAME: &str = "list";
    const IS_READ_ONLY: bool = true;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let invalid_search = |error| CommandError::usage(format!("`search`: {error}"), "");
        let filter = Filter {
            from: parse_list_argument("from", self.from.as_deref())?,
            task: self.task,
            search: self.search.as_deref().map(Search::new).transpose().map_err(invalid_search)?,
            ..Filter::default()
        };
        let agent = if self.all { None } else { call.context.find_agent()? };
        let mut query = Query { agent, states: parse_states(self.state.as_deref())?, filter };
        let limit = Some(self.limit.map_or(DEFAULT_LIMIT, NonZeroUsize::get).min(MAX_LIMIT));
        let post = call.context.open_post()?;
        if self.unanswered {
            query.filter.unanswered = Some(
                post.find_answered(query.agent.as_ref().filter(|_| self.thread.is_none()), None)?,
            );
        }
        let options = ListOptions { query, files: Vec::new(), thread: self.thread, limit };
        let mut matches = post.list(&options)?;
        let messages: Vec<StoredMessage> = matches.by_ref().collect();

        let mut quote = ToolOutput::create_quote();
        for message in messages.iter().rev() {
            if !quote.add(message, &message.handle(), Some(message.location.state_name())) {
                break;
            }
        }
        quote.reverse();
        output.push_quote(&quote);
        match messages.len() - quote.count() {
            0 if messages.is_empty() => {
                output.push_line("No messages match.");
                output.push_suggestions(options.query.filter.suggest_fixes(post.root()));
            }
            0 => {}
            omitted_count => output
                .push_line(format_args!("{omitted_count} older did not fit; narrow the search.")),
        }
        output.push_warnings(matches.take_warnings());
        Ok(())
    }
}

fn parse_states(text: Option<&str>) -> Result<Vec<State>, CommandError> {
    let expected = "inbox, deferred, claimed, failed, cancelled, archive, sent or outbox";
    parse_list_argument("state", text)
        .map_err(|_| invalid_value_error("state", &text.into(), expected))
}

/// Show each task's owner, status and blocker, open tasks first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tasks {
    /// Comma-separated task ids
    ids: Option<String>,
    /// All agents' tasks
    #[serde(default)]
    all: bool,
}

impl Tool for Tasks {
    const NAME: &str = "tasks";
    const IS_READ_ONLY: bool = true;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (post, mut tasks) = (call.context.open_post()?, Vec::new());
        let ids: Vec<String> = parse_list_argument("ids", self.ids.as_deref())?;
        for id in &ids {
            let rows = post.read_task(id)?;
            if rows.is_empty() {
                output.push_line(format_args!("No message mentions the task {id}."));
            }
            tasks.extend(rows);
        }
        if ids.is_empty() {
            let agent = call.context.find_agent()?.filter(|_| !self.all);
            let warnings;
            (tasks, warnings) =
                post.watch_tasks(None).with_max_text_chars(MAX_NOTE_CHARS).read_tasks()?;
            output.push_warnings(warnings);
            tasks.retain(|task| agent.as_ref().is_none_or(|agent| task.involves(agent)));
            tasks.sort_by_key(|task| task.status.has_ended().then_some(Reverse(task.updated)));
        }
        let (shown, omitted) = tasks.split_at(tasks.len().min(MAX_TASK_COUNT));
        match shown {
            [] if ids.is_empty() => output.push_line("No tasks."),
            [] => {}
            _ => render_task_table(shown, post.now(), false)
                .lines()
                .for_each(|it| output.push_line(it)),
        }
        if !omitted.is_empty() {
            output
                .push_line(format_args!("{} more did not fit; name them in `ids`.", omitted.len()));
        }
        Ok(())
    }
}

/// Show your name, each agent's backlog, and any problems.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Only your claims, tasks, questions and reservations
    #[serde(default)]
    mine: bool,
}

impl Tool for Status {
    const NAME: &str = "status";
    const IS_READ_ONLY: bool = true;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let post = call.context.open_post()?;
        if self.mine {
            let agent = call.require_agent()?;
            output.push_line(format_args!(
                "{agent}: {}",
                pluralize(post.count_pending(&agent)?, "pending message")
            ));
            output.push_text(&render_briefing(&post.collect_briefing(&agent)?));
            return Ok(());
        }
        let StatusReport { agents, issues, warnings } = post.collect_status()?;
        if let Some(agent) = &call.context.agent {
            output.push_line(format_args!("You are {agent}."));
        }
        let fix_formatter = FixFormatter::new(post.root().path(), call.context.root.is_some());
        let text = render_agent_table(&agents, post.now(), false)
            + &fix_formatter.render_issues(&issues)
            + &relay::render_status(post.read_relay_status()?.as_ref(), post.now(), &fix_formatter);
        text.lines().for_each(|line| output.push_line(line));
        output.push_warnings(warnings);
        Ok(())
    }
}

/// Validate complete messages without sending them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Validate {
    /// JSON, JSON Lines, an arrow message or a report
    text: String,
}

impl Tool for Validate {
    const NAME: &str = "validate";
    const IS_READ_ONLY: bool = true;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let schemas = call.context.load_settings()?.schemas;
        let schemas = schemas.as_deref().map(load_valid_schemas).transpose()?;
        let reader = Reader { schemas: schemas.as_ref(), ..Reader::default() };
        for parsed in validate_bytes(&reader, Some(self.text.as_bytes()), |message| message.parsed)
        {
            let format = parsed.format.map_or_default(|format| format!(" {format}"));
            output.push_line(format_args!("{}{format}", parsed.verdict()));
            for problem in &parsed.problems {
                let CommandError { code, message, hint, .. } =
                    CommandError::from_problem("text", problem);
                output.push_line(format_args!("  {} ({code}): {message}; {hint}", problem.level));
            }
        }
        Ok(())
    }
}
