//! Finds the deferred tasks that will never be offered unless somebody acts.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::health::{HealthIssue, HealthIssueKind};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::task::{Blocker, BlockerState, TaskBoard, TaskKey, find_cycle};
use crate::store::Location;

/// A deferred assignment with dependencies.
pub(super) struct Dependent {
    pub location: Location,
    pub task_id: String,
    pub depends_on: Vec<String>,
}

/// One issue for each blocking task, and one for the first cycle.
pub(super) fn find_blocked_tasks(
    context: &Context,
    dependents: &[Dependent],
) -> Result<Vec<HealthIssue>> {
    let build_issue = |Dependent { location, .. }: &Dependent, kind| HealthIssue {
        agent: location.agent().clone(),
        path: location.path(),
        kind,
    };
    let mut board = TaskBoard::new(context);
    board.load(dependents.iter().flat_map(|it| &it.depends_on).map(|id| TaskKey::of(id)))?;
    let mut blocked: BTreeMap<String, (Blocker, &Dependent, usize)> = BTreeMap::new();
    let mut open_dependencies: HashMap<String, Vec<String>> = HashMap::default();
    for dependent in dependents {
        for id in &dependent.depends_on {
            match BlockerState::of(board.read_rows(id)?) {
                None => {}
                Some(BlockerState::Open) => {
                    open_dependencies
                        .entry(dependent.task_id.to_lowercase())
                        .or_default()
                        .push(id.clone());
                }
                Some(state) => {
                    let blocker = Blocker { task_id: id.clone(), state };
                    blocked.entry(id.to_lowercase()).or_insert((blocker, dependent, 0)).2 += 1;
                }
            }
        }
    }
    let mut issues = Vec::from_iter(blocked.into_values().map(|(blocker, first, count)| {
        build_issue(
            first,
            HealthIssueKind::BlockedTasks { blocker, task_id: first.task_id.clone(), count },
        )
    }));
    let task_ids: Vec<String> = dependents.iter().map(|it| it.task_id.clone()).collect();
    if let Some(cycle) = find_cycle(&open_dependencies, &task_ids)
        && let Some(first) =
            dependents.iter().find(|it| it.task_id.to_lowercase() == cycle[0].to_lowercase())
    {
        issues.push(build_issue(
            first,
            HealthIssueKind::DependencyCycle(cycle.into_iter().cloned().collect()),
        ));
    }
    Ok(issues)
}
