//! Advisory leases on the paths of a repository.

mod path;

use std::time::{Duration, Instant};

use foldhash::HashSet;
pub use path::RepositoryPath;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::{Code, Problem};
use crate::message::AgentName;
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::queue::{Interruption, UrgentWatch};
use crate::post::task::{TaskBoard, TaskKey};
use crate::store::cache::recent_set::RecentSet;
use crate::store::reservation::{read_reservations, write_reservations};
use crate::store::{DirectoryWatcher, LockKind, Reservation};

/// How long an expired reservation is remembered, so that its holder can be told.
const EXPIRY_RETENTION: Duration = Duration::from_hours(24);
/// The end of a lease or of a task causes no event in the file of reservations.
const RECHECK_INTERVAL: Duration = Duration::from_millis(500);
const MAX_REASON_BYTES: usize = 500;

/// The options of `reserve`.
#[derive(Clone, Debug)]
pub struct ReserveOptions {
    /// How long the reservations last.
    pub lease: Duration,
    /// Why, for whoever they block.
    pub reason: Option<String>,
    /// They also end when the holder finishes this task.
    pub task: Option<String>,
}

impl Default for ReserveOptions {
    fn default() -> Self {
        Self { lease: Duration::from_mins(30), reason: None, task: None }
    }
}

/// Reserves or renews all of `paths`, or none.
pub(crate) fn reserve_paths(
    context: &Context,
    agent: &AgentName,
    paths: &[RepositoryPath],
    options: &ReserveOptions,
) -> Result<Vec<Reservation>> {
    let holder = context.root.open_active_mailbox(agent)?.name().clone();
    if [&options.reason, &options.task].into_iter().flatten().any(|it| it.len() > MAX_REASON_BYTES)
    {
        return Err(Problem::too_large("the reason or task id", MAX_REASON_BYTES).into());
    }
    let mut board = TaskBoard::new(context);
    if let Some(task) = &options.task
        && has_finished(&mut board, task, agent)?
    {
        let message = format!("the task {task} has ended, so its reservations would end at once");
        return Err(Problem::new(Code::InvalidValue, message, "leave out --task").into());
    }
    update_reservations(context, |reservations| {
        let is_conflict =
            |it: &&Reservation| it.holder != holder && paths.iter().any(|path| path.overlaps(it));
        let conflicts = retain_active(
            context,
            &mut board,
            reservations.iter().filter(is_conflict).cloned().collect(),
        )?;
        if !conflicts.is_empty() {
            return Err(Error::Reserved(conflicts));
        }
        let (now, mut reserved) = (context.now(), Vec::<Reservation>::new());
        let mut seen = HashSet::default();
        for path in paths.iter().filter(|it| seen.insert((&it.path, &it.repository))) {
            let RepositoryPath { path, worktree, repository } = path.clone();
            let is_same = |it: &mut Reservation| {
                it.holder == holder && it.path == path && it.repository == repository
            };
            let previous = reservations.extract_if(.., is_same).collect::<Vec<_>>();
            // A renewal keeps what it does not change, and never shortens the lease.
            let previous = retain_active(context, &mut board, previous)?.pop();
            let (reason, task, until) =
                previous.map_or((None, None, now), |it| (it.reason, it.task, it.until));
            let (reason, task) = (options.reason.clone().or(reason), options.task.clone().or(task));
            let (holder, until) = (holder.clone(), until.max(now.saturating_add(options.lease)));
            reserved.push(Reservation { path, holder, reason, task, until, worktree, repository });
        }
        // One whose task has ended must not return if that is assigned again.
        reservations.retain(|it| it.until <= now || !is_conflict(&it));
        reservations.extend(reserved.iter().cloned());
        Ok(reserved)
    })
}

/// [`reserve_paths`], which waits until `deadline` while there is a conflict.
pub(crate) fn wait_and_reserve(
    context: &Context,
    agent: &AgentName,
    paths: &[RepositoryPath],
    options: &ReserveOptions,
    deadline: Option<Instant>,
    interruption: Option<&Interruption>,
) -> Result<Vec<Reservation>> {
    let mut urgent_watch =
        interruption.map(|it| UrgentWatch::open(context, it, 10 * RECHECK_INTERVAL)).transpose()?;
    let mut watcher = DirectoryWatcher::new();
    loop {
        let remaining = deadline.map_or(Duration::MAX, |time| time - Instant::now());
        match reserve_paths(context, agent, paths, options) {
            Err(Error::Reserved(_)) if !remaining.is_zero() => {}
            result => return result,
        }
        urgent_watch.as_mut().map(|watch| watch.check(|_| false)).transpose()?;
        watcher.add(&context.root.root_mailbox().work_directory());
        watcher.sleep(remaining.min(RECHECK_INTERVAL));
    }
}

/// Ends the reservations of `agent` that are at or below any of `paths`, or all of them for `None`.
pub(crate) fn release_paths(
    context: &Context,
    agent: &AgentName,
    paths: Option<&[RepositoryPath]>,
) -> Result<Vec<Reservation>> {
    context.root.mailbox(agent)?;
    let is_selected = |it: &mut Reservation| {
        it.holder == *agent && paths.is_none_or(|paths| paths.iter().any(|path| path.contains(it)))
    };
    let released =
        update_reservations(context, |all| Ok(all.extract_if(.., is_selected).collect()))?;
    retain_active(context, &mut TaskBoard::new(context), released)
}

pub(crate) fn list_reservations(context: &Context) -> Result<Vec<Reservation>> {
    let mut reservations = read_reservations(&context.root, |_| true)?;
    reservations.sort_by(|a, b| a.path.cmp(&b.path));
    retain_active(context, &mut TaskBoard::new(context), reservations)
}

/// The reservations on `paths` of everyone but `agent`.
pub(crate) fn find_conflicts(
    context: &Context,
    agent: Option<&AgentName>,
    paths: &[RepositoryPath],
) -> Result<Vec<Reservation>> {
    let mut reservations = read_overlapping(context, paths)?;
    reservations.retain(|it| Some(&it.holder) != agent);
    retain_active(context, &mut TaskBoard::new(context), reservations)
}

/// The expired reservations of `agent` on `paths` that no earlier call has returned.
pub(crate) fn take_expired(
    context: &Context,
    agent: &AgentName,
    paths: &[RepositoryPath],
) -> Result<Vec<Reservation>> {
    let mut expired = read_overlapping(context, paths)?;
    expired.retain(|it| it.holder == *agent);
    let active: Vec<_> = expired.extract_if(.., |it| it.until > context.now()).collect();
    let is_covered = |path: &RepositoryPath| active.iter().any(|it| path.overlaps(it));
    expired.retain(|it| paths.iter().any(|path| path.overlaps(it) && !is_covered(path)));
    if !expired.is_empty() {
        let hash =
            |it: &Reservation| xxh3_64_with_seed(it.path.as_bytes(), it.until.to_millis() as u64);
        let mailbox = context.root.mailbox(agent)?;
        let reported = RecentSet::Expiries.load(&mailbox);
        expired.retain(|it| !reported.contains(&hash(it)));
        RecentSet::Expiries.add(&mailbox, expired.iter().map(hash));
    }
    Ok(expired)
}

fn read_overlapping(context: &Context, paths: &[RepositoryPath]) -> Result<Vec<Reservation>> {
    let mut reservations =
        read_reservations(&context.root, |other| paths.iter().any(|it| it.overlaps_path(other)))?;
    reservations.retain(|it| paths.iter().any(|path| path.overlaps(it)));
    Ok(reservations)
}

/// Applies `change` under the lock. It writes nothing if that fails or changes nothing.
fn update_reservations<T>(
    context: &Context,
    change: impl FnOnce(&mut Vec<Reservation>) -> Result<T>,
) -> Result<T> {
    context.root.ensure_protected();
    let _lock = context.root.root_mailbox().lock(LockKind::Reserving)?;
    let original = read_reservations(&context.root, |_| true)?;
    let mut reservations = original.clone();
    let result = change(&mut reservations)?;
    if reservations != original {
        reservations.retain(|it| context.now().duration_since(it.until) < EXPIRY_RETENTION);
        write_reservations(&context.root, &reservations)?;
    }
    Ok(result)
}

fn retain_active(
    context: &Context,
    board: &mut TaskBoard,
    mut reservations: Vec<Reservation>,
) -> Result<Vec<Reservation>> {
    reservations.retain(|it| it.until > context.now());
    board.load(reservations.iter().filter_map(|it| it.task.as_deref()).map(TaskKey::of))?;
    let mut active = Vec::new();
    for reservation in reservations {
        match &reservation.task {
            Some(task) if has_finished(board, task, &reservation.holder)? => {}
            _ => active.push(reservation),
        }
    }
    Ok(active)
}

/// Whether `agent` has ended its own part of the task, or else everyone has ended theirs.
fn has_finished(board: &mut TaskBoard, task_id: &str, agent: &AgentName) -> Result<bool> {
    let rows = board.read_rows(task_id)?;
    let has_own_row = rows.iter().any(|row| agent.matches(&row.owner));
    let mut relevant = rows.iter().filter(|row| !has_own_row || agent.matches(&row.owner));
    Ok(!rows.is_empty() && relevant.all(|row| row.status.has_ended()))
}
