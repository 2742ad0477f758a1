//! Lets a test observe each filesystem call under its root, fail it, or run code before it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

type Hook = Arc<dyn Fn(&'static str, &Path) -> io::Result<()> + Send + Sync>;

static HOOKS: Mutex<Vec<(PathBuf, Hook)>> = Mutex::new(Vec::new());

/// Removes its hook when dropped.
pub struct HookGuard(PathBuf);

/// Calls `hook` with the operation and the path before each call under `root`.
pub fn intercept(
    root: &Path,
    hook: impl Fn(&'static str, &Path) -> io::Result<()> + Send + Sync + 'static,
) -> HookGuard {
    HOOKS.lock().unwrap().push((root.to_owned(), Arc::new(hook)));
    HookGuard(root.to_owned())
}

impl Drop for HookGuard {
    fn drop(&mut self) {
        HOOKS.lock().unwrap().retain(|(root, _)| *root != self.0);
    }
}

pub(super) fn run_hook(operation: &'static str, path: &Path) -> io::Result<()> {
    let hook = HOOKS.lock().unwrap().iter().find(|(root, _)| path.starts_with(root)).cloned();
    hook.map_or(Ok(()), |(_, hook)| hook(operation, path))
}
