//! The two outputs of a handler, which are passed on to those of this process.

use std::io::{self, Read, Write};

/// How much of a failed handler's output is kept.
pub const MAX_TAIL_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn write(self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::Stderr => io::stderr().write_all(bytes),
        }
    }

    /// Reads `source` to EOF even if the stream is closed, so that the writer never gets SIGPIPE.
    pub fn forward(self, mut source: impl Read) {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            let _ = self.write(&buffer[..count]);
        }
    }
}

/// The ends of both outputs, in `MAX_TAIL_BYTES` together. Neither gets less than half if it needs it.
pub fn join_tails(stdout: &[u8], stderr: &[u8]) -> Option<String> {
    let take_tail = |bytes: &[u8], other: &[u8]| {
        let max_bytes = MAX_TAIL_BYTES - other.len().min(MAX_TAIL_BYTES / 2);
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(max_bytes)..])
            .trim_end()
            .to_owned()
    };
    let mut tails = vec![take_tail(stdout, stderr), take_tail(stderr, stdout)];
    tails.retain(|tail| !tail.is_empty());
    (!tails.is_empty()).then(|| tails.join("\n"))
}
