//! Delivers outbox files: those that other programs wrote, and those that a crash left.

mod batch;
mod remote_spool_cache;
mod split;
mod staged_name;

use std::cmp::Reverse;
use std::mem::take;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::format::SourceText;
use crate::message::{AgentName, Message, Priority, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::scan::{DirectoryScanner, FileStatus};
use crate::post::send::{find_remote_recipient, parse_recipients};
use crate::post::stored_message::{
    ReadResult, StoredMessage, get_debounce_deadline, read_in_directory,
};
use crate::post::warning::Warning;
use crate::store::{self, DirectoryWatcher, Entry, Location, Mailbox, State};
pub use batch::RoutedFile;
use batch::route_batch;
use remote_spool_cache::RemoteSpoolCache;
use split::read_drafts;
pub(super) use staged_name::OutboxStager;

/// The most files whose text is in memory, and whose syncs are shared, at a time.
const MAX_BATCH_COUNT: usize = 256;

/// Routes the outboxes of a root, one pass at a time.
#[derive(Debug)]
pub struct Router<'a> {
    context: &'a Context,
    dry_run: bool,
    /// If set, only messages for these agents are delivered.
    recipients: Option<&'a [AgentName]>,
    warnings: Vec<Warning>,
    /// The previous pass's warnings, which this one does not repeat.
    reported_warnings: HashSet<String>,
    /// When the first file that may still be being written counts as complete.
    debounce_deadline: Option<Timestamp>,
    watcher: DirectoryWatcher,
}

/// A file that is ready to be routed.
struct OutboxEntry {
    location: Location,
    priority: Priority,
    time: Timestamp,
    modified: Timestamp,
}

/// What a pass does with one outbox file.
enum RouteAction {
    Route(OutboxEntry),
    LeaveForRelay(Location),
    /// With a time, the file may be complete by then.
    Warn(Box<Warning>, Option<Timestamp>),
    Ignore,
}

pub(crate) fn create_router(context: &Context, dry_run: bool) -> Router<'_> {
    Router {
        context,
        dry_run,
        recipients: None,
        warnings: Vec::new(),
        reported_warnings: HashSet::default(),
        debounce_deadline: None,
        watcher: DirectoryWatcher::new(),
    }
}

/// Delivers what the outboxes contain for `agent`, as far as this user may.
pub(crate) fn route_for_agent(
    context: &Context,
    agent: &AgentName,
) -> Result<(Vec<Warning>, Option<Timestamp>)> {
    route_for_agents(context, std::slice::from_ref(agent))
}

/// Expands text files and group messages with a remote recipient into files that the relay sends.
pub(crate) fn route_for_remote_agents(context: &Context) -> Result<Vec<Warning>> {
    let (mut warnings, _) = route_for_agents(context, context.root.config().remote())?;
    warnings.retain(|warning| !matches!(warning, Warning::Incomplete(_)));
    Ok(warnings)
}

fn route_for_agents(
    context: &Context,
    agents: &[AgentName],
) -> Result<(Vec<Warning>, Option<Timestamp>)> {
    let mut router = Router { recipients: Some(agents), ..create_router(context, false) };
    let (_, mut warnings) = router.run_pass()?;
    warnings.retain(
        |warning| !matches!(warning, Warning::Error(Error::Store(error)) if error.is_permission_denied()),
    );
    Ok((warnings, router.debounce_deadline))
}

/// Whether a remote agent is among the recipients of an outbox file.
pub(crate) fn is_for_remote(context: &Context, stored: &StoredMessage) -> bool {
    is_for_any(context, context.root.config().remote(), stored)
}

/// Whether any message in the outbox file of `stored` is for one of `agents`.
fn is_for_any(context: &Context, agents: &[AgentName], stored: &StoredMessage) -> bool {
    let (config, sender) = (context.root.config(), Some(stored.location.agent()));
    let is_addressed = |message: &Message| {
        parse_recipients(&message.recipient()).flatten().any(|name| {
            config.expand_recipient(&name, sender, agents).any(|member| agents.contains(member))
        })
    };
    let has_addressed_part = || {
        let bytes = stored.location.read_bytes().ok().flatten().unwrap_or_default();
        let drafts = read_drafts(context, stored, &SourceText::decode(&bytes));
        drafts.iter().any(|draft| is_addressed(draft.message()))
    };
    is_addressed(&stored.message) || !stored.format.is_json() && has_addressed_part()
}

/// Reads `entries` one at a time, so that a large backlog is never in memory.
pub(crate) fn read_outbox(
    context: &Context,
    mailbox: &Mailbox,
    entries: Vec<Entry>,
) -> Result<impl Iterator<Item = ReadResult>, store::Error> {
    let directory =
        (!entries.is_empty()).then(|| mailbox.open_directory(State::Outbox)).transpose()?;
    Ok(entries.into_iter().filter_map(move |entry| {
        let location = Location::new(mailbox, State::Outbox, entry.name);
        read_in_directory(context, directory.as_ref()?, location, entry.kind)
    }))
}

pub(crate) fn watch_outboxes(context: &Context, watcher: &mut DirectoryWatcher) -> Result<()> {
    for mailbox in context.root.list_candidate_mailboxes()? {
        watcher.add(&mailbox.directory(State::Outbox));
    }
    watcher.add(context.root.path());
    Ok(())
}

impl Router<'_> {
    /// Delivers everything that is ready, urgent messages first.
    pub fn run_pass(&mut self) -> Result<(Vec<RoutedFile>, Vec<Warning>)> {
        self.debounce_deadline = None;
        let mut entries = self.scan_outboxes()?;
        // `poll` routes for one agent, and writes nothing unless there is something to deliver.
        if !self.dry_run && (self.recipients.is_none() || !entries.is_empty()) {
            self.context.root.ensure_protected();
        }
        entries.sort_by_cached_key(|file| {
            (Reverse(file.priority), file.location.agent().clone(), file.time, file.modified)
        });
        let groups = entries.chunk_by(|a, b| {
            a.priority == b.priority && a.location.agent().as_str() == b.location.agent().as_str()
        });
        let mut all_routed = Vec::new();
        for batch in groups.flat_map(|group| group.chunks(MAX_BATCH_COUNT)) {
            let files: Vec<&Location> = batch.iter().map(|file| &file.location).collect();
            let (routed, warnings) =
                route_batch(self.context, &files, self.dry_run, |file| self.defer_if_new(file));
            all_routed.extend(routed);
            self.warnings.extend(warnings);
        }
        Ok((all_routed, self.take_new_warnings()))
    }

    /// Sleeps until an outbox may have changed, or for `interval` at most.
    pub fn wait(&mut self, interval: Duration) -> Result<()> {
        let start = Instant::now();
        self.context.root.check_exists()?;
        watch_outboxes(self.context, &mut self.watcher)?;
        let debounce_delay =
            self.debounce_deadline.map_or(interval, |time| time.duration_since(self.context.now()));
        self.watcher.sleep(interval.min(debounce_delay).saturating_sub(start.elapsed()));
        Ok(())
    }

    /// The warnings of this pass that the previous one did not have.
    fn take_new_warnings(&mut self) -> Vec<Warning> {
        let mut warnings = take(&mut self.warnings);
        let reported_warnings = warnings.iter().map(Warning::to_string).collect();
        warnings.retain(|warning| !self.reported_warnings.contains(&warning.to_string()));
        self.reported_warnings = reported_warnings;
        warnings
    }

    /// The files that are ready in all outboxes. An unreadable outbox blocks no other.
    fn scan_outboxes(&mut self) -> Result<Vec<OutboxEntry>> {
        let listings = map_parallel(
            self.context.root.list_candidate_mailboxes()?,
            PARALLEL_THRESHOLD,
            |mailbox| (mailbox.list(State::Outbox), mailbox),
        );
        let mut all_ready = Vec::new();
        for (entries, mailbox) in listings {
            match entries.and_then(|entries| self.scan_outbox(&mailbox, entries)) {
                Ok(ready) => all_ready.extend(ready),
                Err(error) => self.warnings.push(error.into()),
            }
        }
        Ok(all_ready)
    }

    fn scan_outbox(
        &mut self,
        mailbox: &Mailbox,
        mut entries: Vec<Entry>,
    ) -> Result<Vec<OutboxEntry>, store::Error> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let (context, mut ready) = (self.context, Vec::new());
        let mut cache =
            RemoteSpoolCache::remove_cached(mailbox, context.root.config().remote(), &mut entries);
        let recipients = self.recipients;
        let scanner = DirectoryScanner::new(context, mailbox, State::Outbox);
        for action in
            scanner.scan(entries, |file| choose_action(context, recipients, file.status))?
        {
            match action {
                RouteAction::Route(entry) => ready.push(entry),
                RouteAction::LeaveForRelay(location) => cache.add(&location.name),
                RouteAction::Warn(warning, deadline) => self.defer(*warning, deadline),
                RouteAction::Ignore => {}
            }
        }
        if !self.dry_run {
            cache.save(mailbox);
        }
        Ok(ready)
    }

    /// Leaves a file for a later pass if it may still be being written, and returns whether it did.
    fn defer_if_new(&mut self, file: &ReadResult) -> bool {
        let deadline = get_debounce_deadline(self.context, file.as_ref().map_err(Box::as_ref));
        match file {
            _ if deadline.is_none() => return false,
            Ok(stored) => self.defer(Warning::Incomplete(stored.location.path()), deadline),
            Err(unreadable) => self.defer(Warning::Unreadable(unreadable.clone()), deadline),
        }
        true
    }

    fn defer(&mut self, warning: Warning, deadline: Option<Timestamp>) {
        self.debounce_deadline = self.debounce_deadline.into_iter().chain(deadline).min();
        self.warnings.push(warning);
    }
}

/// With `recipients`, files for other agents are ignored.
fn choose_action(
    context: &Context,
    recipients: Option<&[AgentName]>,
    status: FileStatus,
) -> RouteAction {
    let is_selected = |stored: &StoredMessage| {
        recipients.is_none_or(|agents| is_for_any(context, agents, stored))
    };
    match status {
        FileStatus::Read(stored) | FileStatus::Incomplete(stored, _)
            if find_remote_recipient(context, &stored).is_some() =>
        {
            RouteAction::LeaveForRelay(stored.location)
        }
        FileStatus::Read(stored) if is_selected(&stored) => {
            let StoredMessage { message, location, time, modified, .. } = stored;
            RouteAction::Route(OutboxEntry {
                location,
                priority: message.priority(),
                time,
                modified,
            })
        }
        FileStatus::Incomplete(stored, deadline) if is_selected(&stored) => {
            RouteAction::Warn(Warning::Incomplete(stored.location.path()).into(), Some(deadline))
        }
        // Routing moves it to `failed/`, after every valid message.
        FileStatus::Unreadable(file, None) if recipients.is_none() && file.is_corrupt() => {
            let (time, priority) = (Timestamp::default(), Priority::Info);
            RouteAction::Route(OutboxEntry {
                location: file.location,
                priority,
                time,
                modified: time,
            })
        }
        FileStatus::Unreadable(file, deadline) if recipients.is_none() => {
            RouteAction::Warn(Warning::Unreadable(file).into(), deadline)
        }
        _ => RouteAction::Ignore,
    }
}
