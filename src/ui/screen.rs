//! Enters raw mode and the alternate screen, and restores the terminal on every exit path.

use std::mem::ManuallyDrop;
use std::{io, panic, process};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{DefaultTerminal, Frame, Terminal};

/// The terminal is never dropped, because its destructor panics if the tty has been closed.
pub struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let default_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // A release build runs no destructors on panic, and no thread may draw after this.
            let _stdout_lock = io::stdout().lock();
            restore_terminal();
            default_hook(panic);
            process::abort();
        }));
        let screen = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?));
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}

/// Ignores errors, because there is nowhere to report them.
fn restore_terminal() {
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};
    use std::{env, thread};

    use super::Screen;

    const IS_CHILD: &str = "AGENTPOST_TEST_PANICS";

    /// The test runs itself again, on a terminal that util-linux's `script` provides.
    #[test]
    fn panic_on_any_thread_restores_terminal() {
        if env::var_os(IS_CHILD).is_some() {
            let _screen = Screen::enter().unwrap();
            return thread::spawn(|| panic!("on purpose")).join().unwrap();
        }
        let line = "ulimit -c 0; before=$(stty -g); \"$TESTS\" --nocapture panic_on_any_thread
            echo exit=$?; [ $before = $(stty -g) ]";
        let mut script = Command::new("script");
        script.args(["-qec", line, "/dev/null"]).env("SHELL", "/bin/sh").stdin(Stdio::null());
        script.env(IS_CHILD, "1").env("TESTS", env::current_exe().unwrap());
        let run = script.output().unwrap();

        let output = String::from_utf8_lossy(&run.stdout);
        let (_, restored) = output.split_once("\u{1b}[?1049l\u{1b}[?25h").unwrap();
        assert!(restored.contains("on purpose") && restored.contains("exit=134"), "{output:?}");
        assert!(run.status.success(), "the terminal's modes differ: {output:?}");
    }
}
