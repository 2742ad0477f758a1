//! Signal handling for commands that must clean up before they exit.

use std::io;

use signal_hook::consts::{SIGINT, SIGTERM};

/// Calls `callback` on another thread for each SIGINT or SIGTERM.
#[cfg(unix)]
pub fn on_termination(callback: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    register(&[SIGINT, SIGTERM], callback)
}

/// Like [`on_termination`], plus SIGHUP and SIGQUIT. Not for commands that may run under `nohup`.
#[cfg(unix)]
pub fn on_termination_or_hangup(callback: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGQUIT};
    register(&[SIGINT, SIGTERM, SIGHUP, SIGQUIT], callback)
}

#[cfg(not(unix))]
pub use on_termination as on_termination_or_hangup;

#[cfg(unix)]
fn register(signals: &[i32], callback: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    use signal_hook::iterator::Signals;
    // The thread comes first: once registered, a signal never gets its default action back.
    let listener =
        super::threads::reserve(|mut signals: Signals| signals.forever().for_each(callback))?;
    listener.start(Signals::new(signals)?);
    Ok(())
}

/// Calls `callback` on another thread after the first SIGINT or SIGTERM.
#[cfg(not(unix))]
pub fn on_termination(callback: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    use std::sync::atomic::{AtomicBool, Ordering};
    let is_signaled = std::sync::Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signaled.clone())?;
    }
    let poll_flag = move || {
        while !is_signaled.load(Ordering::Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        callback(SIGINT);
    };
    std::thread::Builder::new().spawn(poll_flag).map(drop)
}

/// Runs the signal's default action, so that the parent process sees the signal as the cause of
/// exit.
pub fn reraise(signal: i32) {
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
