//! Threads that are reserved before any step that cannot be undone, since spawning one can fail.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::{io, thread};

/// A thread that waits for its input. It exits if this is dropped.
pub struct ReservedThread<T>(SyncSender<T>);

impl<T> ReservedThread<T> {
    pub fn start(self, input: T) {
        // The thread does not exit before it has received.
        let _ = self.0.send(input);
    }
}

pub fn reserve<T: Send + 'static>(
    work: impl FnOnce(T) + Send + 'static,
) -> io::Result<ReservedThread<T>> {
    let (sender, receiver) = sync_channel(1);
    thread::Builder::new().spawn(move || receiver.recv().map(work))?;
    Ok(ReservedThread(sender))
}
