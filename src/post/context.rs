//! What every operation needs: the root, the schemas and the clock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::format::{InputKind, Reader, Schemas, truncate_chars};
use crate::message::{Object, Timestamp};
use crate::store::dead_letter::MAX_REASON_CHARS;
use crate::store::{Mailbox, Root};

#[derive(Clone)]
pub(crate) struct Context {
    pub root: Root,
    pub schemas: Option<Arc<Schemas>>,
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// How long a send or a routing pass waits for the sender's lock.
    pub lock_timeout: Duration,
}

impl Context {
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn with_lock_timeout(&self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self.clone() }
    }

    /// A reader that knows the root's content schemas.
    pub fn reader(&self, input_kind: InputKind) -> Reader<'_> {
        Reader { input_kind, schemas: self.schemas.as_deref(), ..Reader::default() }
    }

    pub fn log_error(&self, mailbox: &Mailbox, code: &str, file: &str, message: &str) {
        let line = Object::new()
            .with("time", self.now().format_rfc3339())
            .with("code", code)
            .with("file", file);
        mailbox.log_error(&line.with("message", truncate_chars(message, MAX_REASON_CHARS)));
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Context").field("root", &self.root).finish_non_exhaustive()
    }
}
