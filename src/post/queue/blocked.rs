//! Tells the senders of deferred tasks that a dependency has failed or was cancelled.

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::format::truncate_chars;
use crate::message::{Content, ErrorNotification, Message, Object};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::finalize::send_notification;
use crate::post::scan::load_messages;
use crate::post::send::OnConflict;
use crate::post::task::{BlockerState, IndexedFile, Task, TaskBoard, TaskKey};
use crate::store::Mailbox;
use crate::store::cache::recent_set::RecentSet;

const ERROR_CODE: &str = "DEPENDENCY_FAILED";
const MAX_ID_CHARS: usize = 200;

/// Sends one `error` for each sender of `dependents` and each of `keys` that blocks them.
pub(super) fn notify_blocked_senders(
    context: &Context,
    mailbox: &Mailbox,
    board: &mut TaskBoard,
    dependents: &[&IndexedFile],
    keys: HashSet<TaskKey>,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    board.load(keys)?;
    let blockers: HashMap<_, _> = board.loaded_tasks().filter_map(Notification::new).collect();
    let reported: HashSet<u64> = RecentSet::Blocked.load(mailbox).into_iter().collect();
    let (mut new_hashes, mut sent_keys) = (Vec::new(), HashSet::default());
    for file in dependents {
        for Notification { key, message } in file.dependencies().filter_map(|it| blockers.get(&it))
        {
            let hash = xxh3_64_with_seed(file.location.name.as_bytes(), xxh3_64(key.as_bytes()));
            if reported.contains(&hash) {
                continue;
            }
            for dependent in load_messages(context, [&file.location]) {
                let recipient = dependent.message.sender().to_lowercase();
                let key = format!("{key} {recipient}");
                if sent_keys.insert(key.clone()) {
                    let (sender, draft) =
                        (mailbox.name().clone(), message.clone().with("recipient", recipient));
                    send_notification(
                        context,
                        &file.location,
                        sender,
                        draft.into(),
                        key,
                        OnConflict::Reject,
                    )?;
                }
                new_hashes.push(hash);
            }
        }
    }
    if !new_hashes.is_empty() {
        RecentSet::Blocked.add(mailbox, new_hashes);
    }
    Ok(())
}

struct Notification {
    /// Differs for each assignment of the task, so that a second failure is reported too.
    key: String,
    message: Message,
}

impl Notification {
    /// `None` unless the task with these `rows` has failed or was cancelled.
    fn new(rows: &[Task]) -> Option<(TaskKey, Self)> {
        let outcome = match BlockerState::of(rows)? {
            BlockerState::Failed => "has failed",
            BlockerState::Cancelled => "was cancelled",
            _ => return None,
        };
        let Task { task_id, assignment, .. } = rows.first()?;
        let (id, fingerprint) =
            (truncate_chars(task_id, MAX_ID_CHARS), assignment.map_or(0, |it| it.fingerprint));
        let content = Content::Error(ErrorNotification {
            error_code: ERROR_CODE.to_owned(),
            message: format!(
                "{id} {outcome}, so the tasks that depend on it stay deferred; `agentpost tasks` lists them"
            ),
            // Not `task_id`, which would make this a report on that task.
            context: Some(Object::new().with("dependency", &id)),
        });
        let (key, message) = (
            format!("blocked {fingerprint} {outcome} {id}"),
            Message::from(content).with("automatic", true),
        );
        Some((TaskKey::of(task_id), Self { key, message }))
    }
}
