//! Waits until a directory may have changed. An event only prompts a rescan.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashSet;
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::mailbox::{HOLDER_SUFFIX, WORK_DIRECTORY};

/// Whether a watch of `.work/` reports the closing of a liveness lock, and so its holder's death.
pub(crate) const HAS_CLOSE_EVENTS: bool = cfg!(target_os = "linux");
/// With more changes than this, a listing is cheaper than a `stat` of each.
pub(crate) const MAX_CHANGED_NAMES: usize = 128;

/// Ends a wait from another thread. A wake with no wait in progress ends the next one.
#[derive(Clone, Debug)]
pub struct Waker(SyncSender<()>);

impl Waker {
    /// Ends the wait.
    pub fn wake(&self) {
        // A full channel means that a wake-up is already pending.
        let _ = self.0.try_send(());
    }
}

#[derive(Debug)]
pub(crate) struct DirectoryWatcher {
    waker: Waker,
    /// The mutex lets a scanner that owns this watcher be shared between threads.
    receiver: Mutex<Receiver<()>>,
    watcher: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
    /// `None` if an event may be missing.
    changed_names: Arc<Mutex<Option<HashSet<String>>>>,
}

impl Default for DirectoryWatcher {
    fn default() -> Self {
        Self::new()
    }
}

impl DirectoryWatcher {
    pub fn new() -> Self {
        let (sender, receiver) = sync_channel(1);
        Self {
            waker: Waker(sender),
            receiver: receiver.into(),
            watcher: None,
            watched: Default::default(),
            changed_names: Arc::default(),
        }
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Watches `directory` if the system supports it; otherwise the caller's timeout still applies.
    ///
    /// A new watch counts as a change, since an event may have occurred just before it.
    pub fn add(&mut self, directory: &Path) {
        if self.watched.contains(directory) {
            return;
        }
        if self.watcher.is_none() {
            let (waker, changed_names) = (self.waker(), Arc::clone(&self.changed_names));
            let handle_event = move |event: notify::Result<Event>| {
                let event = event.ok().filter(|event| !event.need_rescan());
                if event.as_ref().is_none_or(is_relevant) {
                    if let Ok(mut names) = changed_names.lock() {
                        *names = names.take().and_then(|names| add_names(names, &event?));
                    }
                    waker.wake();
                }
            };
            let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
            let config = notify::Config::default().with_event_kinds(kinds);
            self.watcher = RecommendedWatcher::new(handle_event, config).ok();
        }
        if let Some(watcher) = &mut self.watcher
            && watcher.watch(directory, RecursiveMode::NonRecursive).is_ok()
        {
            self.watched.insert(directory.to_owned());
            let _ = self.changed_names.lock().map(|mut names| names.take());
            self.waker.wake();
        }
    }

    /// The names that events have reported since the last call, in any watched directory. `None`
    /// unless `directory` was watched throughout, and was not itself replaced.
    pub fn take_changed_names(&self, directory: &Path) -> Option<HashSet<String>> {
        self.watched.get(directory)?;
        let names = self.changed_names.lock().ok()?.replace(HashSet::default())?;
        (!names.contains(directory.file_name()?.to_str()?)).then_some(names)
    }

    /// Sleeps for at most `timeout`, and returns whether it was woken.
    pub fn sleep(&self, timeout: Duration) -> bool {
        self.receiver.lock().is_ok_and(|receiver| receiver.recv_timeout(timeout).is_ok())
    }
}

/// In `.work/` only the liveness locks matter, and elsewhere only modifications do.
fn is_relevant(event: &Event) -> bool {
    event.paths.iter().any(|path| match path.parent() {
        Some(parent) if parent.ends_with(WORK_DIRECTORY) => {
            path.to_string_lossy().ends_with(HOLDER_SUFFIX)
        }
        _ => !event.kind.is_access(),
    })
}

fn add_names(mut names: HashSet<String>, event: &Event) -> Option<HashSet<String>> {
    for path in &event.paths {
        names.insert(path.file_name()?.to_str()?.to_owned());
    }
    (names.len() <= MAX_CHANGED_NAMES).then_some(names)
}
