//! Checks new assignments against the tasks that the root already has.

use foldhash::{HashMap, HashSet};

use super::deliver::Delivery;
use crate::format::{Code, Problem};
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::{Result, join};
use crate::post::task::{Fact, ListingScope, TaskBoard, TaskKey, find_cycle};

/// Fails for a dependency that can never be satisfied, and returns warnings about likely mistakes.
///
/// `deliveries` are the copies of `drafts`.
pub(super) fn check_assignments(
    context: &Context,
    drafts: &[Draft],
    deliveries: &[Delivery],
    replaced_id: Option<&str>,
) -> Result<Vec<Problem>> {
    let mut dependencies: HashMap<String, Vec<String>> = HashMap::default();
    let mut repeated_id = None;
    for message in drafts.iter().map(Draft::message) {
        if let Some(task_id) = message.assigned_task_id()
            && dependencies.insert(task_id.to_lowercase(), message.depends_on()).is_some()
        {
            repeated_id = Some(task_id);
        }
    }
    if dependencies.is_empty() {
        return Ok(Vec::new());
    }
    let mut board = TaskBoard::new(context);
    let mut warnings = Vec::from_iter(match repeated_id {
        Some(task_id) => Some(build_duplicate_warning(&task_id, "HANDLE")),
        None => find_pending_duplicate(&mut board, drafts, deliveries, replaced_id)?,
    });
    if dependencies.values().any(|ids| !ids.is_empty()) {
        warnings.extend(check_known_dependencies(&mut board, &dependencies, deliveries)?);
        reject_cycle(&mut board, dependencies)?;
    }
    Ok(warnings)
}

fn find_pending_duplicate(
    board: &mut TaskBoard,
    drafts: &[Draft],
    deliveries: &[Delivery],
    replaced_id: Option<&str>,
) -> Result<Option<Problem>> {
    let task_ids = deliveries.iter().filter_map(|delivery| delivery.task_id.as_deref());
    let pending = board.read_messages(ListingScope::Open, &task_ids.map(TaskKey::of).collect())?;
    // A repeated send finds its own messages.
    let mut ignored_ids: HashSet<String> = deliveries.iter().map(|it| it.id.clone()).collect();
    ignored_ids.extend(drafts.iter().filter_map(|it| it.message().replaces()).map(String::from));
    ignored_ids.extend(replaced_id.map(String::from));
    let mut others = pending.iter().filter(|it| !ignored_ids.contains(&*it.message.id()));
    Ok(others.find_map(|it| {
        Some(build_duplicate_warning(&it.message.assigned_task_id()?, &it.handle()))
    }))
}

fn build_duplicate_warning(task_id: &str, handle: &str) -> Problem {
    let message = format!("another assignment of {task_id} is pending, so both will be offered");
    let hint = format!(
        "`agentpost cancel {handle}` withdraws it; `send --replaces {handle}` does both at once"
    );
    Problem::new(Code::DuplicateTask, message, hint).into_warning()
}

/// Warns of an unknown dependency, and fails for one that a remote recipient could not see.
fn check_known_dependencies(
    board: &mut TaskBoard,
    dependencies: &HashMap<String, Vec<String>>,
    deliveries: &[Delivery],
) -> Result<Option<Problem>> {
    let keys = dependencies.values().flatten().map(|id| TaskKey::of(id)).collect();
    // Whether each known task is assigned to an agent of this root.
    let mut is_local: HashMap<TaskKey, bool> = HashMap::default();
    for (fact, state) in board.list_root()?.find_facts(&keys) {
        if let Some(key) = fact.subject() {
            *is_local.entry(key).or_default() |= fact == Fact::Assigns(key) && !state.is_outgoing();
        }
    }
    let assignments =
        deliveries.iter().filter_map(|it| Some((it.task_id.as_ref()?, &it.recipient)));
    for (task_id, recipient) in assignments.clone() {
        *is_local.entry(TaskKey::of(task_id)).or_default() |= !recipient.is_remote();
    }
    let mut unknown_id = None;
    for (task_id, recipient) in assignments {
        for id in dependencies.get(&task_id.to_lowercase()).into_iter().flatten() {
            match is_local.get(&TaskKey::of(id)) {
                Some(true) if recipient.is_remote() => {
                    let recipient = recipient.name();
                    let message = format!(
                        "{task_id} depends on {id}, which the root of {recipient} cannot see"
                    );
                    let hint = format!(
                        "run `agentpost tasks {id} --wait`, then send it without that dependency"
                    );
                    return Err(Problem::new(Code::UnknownDependency, message, hint).into());
                }
                Some(_) => {}
                None => unknown_id = unknown_id.or(Some(id)),
            }
        }
    }
    Ok(unknown_id.map(|id| {
        let message = format!("no message mentions the dependency {id} yet");
        let hint =
            "the task stays deferred until that is completed; `agentpost tasks` lists the ids";
        Problem::new(Code::UnknownDependency, message, hint).into_warning()
    }))
}

fn reject_cycle(
    board: &mut TaskBoard,
    mut dependencies: HashMap<String, Vec<String>>,
) -> Result<()> {
    let new_ids: Vec<String> = dependencies.keys().cloned().collect();
    let new_keys: HashSet<TaskKey> = new_ids.iter().map(|id| TaskKey::of(id)).collect();
    let listing = board.list_root()?;
    // An existing task is on a new cycle only if one of them depends on a new task.
    if listing.files().flat_map(|file| file.dependencies()).any(|key| new_keys.contains(&key)) {
        let dependents = listing.files().filter(|file| file.dependencies().next().is_some());
        board.load(dependents.flat_map(|file| file.facts()).filter_map(Fact::subject))?;
        for row in board.loaded_tasks().flatten().filter(|row| !row.status.has_ended()) {
            dependencies
                .entry(row.task_id.to_lowercase())
                .or_insert_with(|| row.depends_on.clone());
        }
    }
    let Some(cycle) = find_cycle(&dependencies, &new_ids) else { return Ok(()) };
    let message = format!("the dependencies form a cycle: {}", join(cycle, " → "));
    Err(Problem::new(Code::DependencyCycle, message, "remove one of them from --after").into())
}
