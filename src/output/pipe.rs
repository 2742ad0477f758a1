//! The state of the reader of stdout, where that is a pipe.

use std::io;
use std::time::{Duration, Instant};

/// A reader that has read nothing after this long is assumed to read only after this process exits.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// A reader that has read something is more likely busy with it, so it gets much longer.
const BUSY_READER_TIMEOUT: Duration = Duration::from_mins(10);
const MIN_DELAY: Duration = Duration::from_micros(20);
const MAX_DELAY: Duration = Duration::from_millis(10);

/// Waits until the pipe is empty. Returns false on timeout, and fails if the reader has closed it.
///
/// `written_bytes` is how much was ever written to it.
pub fn wait_until_drained(written_bytes: u64) -> io::Result<bool> {
    let (start, mut delay, mut is_closed) = (Instant::now(), MIN_DELAY, false);
    // Lets a reader on the same core run, which is faster than any sleep.
    std::thread::yield_now();
    while let unread_bytes @ 1.. = count_unread_bytes() {
        if is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let timeout = if unread_bytes < written_bytes { BUSY_READER_TIMEOUT } else { READ_TIMEOUT };
        if start.elapsed() > timeout {
            return Ok(false);
        }
        std::thread::sleep(delay);
        (delay, is_closed) = (MAX_DELAY.min(delay * 2), is_stdout_closed());
    }
    Ok(true)
}

/// Zero unless stdout is a pipe whose system reports this to the writer.
#[cfg(unix)]
pub fn count_unread_bytes() -> u64 {
    use rustix::fs::{FileType, fstat};
    static IS_PIPE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        fstat(io::stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo())
    });
    if *IS_PIPE { rustix::io::ioctl_fionread(io::stdout()).unwrap_or(0) } else { 0 }
}

/// Whether the reader has closed the pipe, as `head` does.
#[cfg(unix)]
fn is_stdout_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut polled, Some(&Timespec::default())).is_ok()
        && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

#[cfg(not(unix))]
pub fn count_unread_bytes() -> u64 {
    0
}

#[cfg(not(unix))]
fn is_stdout_closed() -> bool {
    false
}
