//! An interactive run of a harness, in tmux.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::isolation::build_command;
use crate::model::{Request, Response};
use crate::process::{run_command, wait_for, wait_until};
use crate::project::Project;

const KEY_REPEAT_INTERVAL: Duration = Duration::from_secs(2);

pub struct Terminal<'a> {
    project: &'a Project,
    pane_id: String,
}

impl<'a> Terminal<'a> {
    #[track_caller]
    pub fn spawn(project: &'a Project, command: &Command) -> Self {
        let mut tmux = build_command("tmux");
        tmux.args(["new-session", "-d", "-x", "200", "-y", "60", "-P", "-F", "#{pane_id}", "-c"]);
        tmux.arg(command.get_current_dir().unwrap()).args(["env", "-i", "TERM=xterm-256color"]);
        for (name, value) in command.get_envs() {
            tmux.arg(format!("{}={}", name.display(), value.unwrap().display()));
        }
        tmux.arg(command.get_program()).args(command.get_args());
        Self { project, pane_id: run_command(&mut tmux).trim_end().to_owned() }
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        wait_until(&format!("{text:?} on the screen"), || self.read_screen().contains(text));
    }

    /// Enters a prompt or a slash command, and returns the value of `poll_result` for its effect.
    #[track_caller]
    pub fn submit_line<T>(&self, line: &str, poll_result: impl FnMut() -> Option<T>) -> T {
        self.wait_for_text(self.project.adapter.ready_text);
        let count_occurrences = || self.read_screen().matches(line).count();
        let previous_count = count_occurrences();
        run_command(build_command("tmux").args(["set-buffer", line]));
        self.run_tmux("paste-buffer", &["-p"]);
        wait_until(&format!("the echo of {line:?}"), || count_occurrences() > previous_count);
        self.press_key("Enter", poll_result)
    }

    /// Repeats `key` until `poll_result` returns a value, so a surplus press must be harmless.
    /// Harnesses ignore keys directly after a paste or a new dialog.
    #[track_caller]
    pub fn press_key<T>(&self, key: &str, mut poll_result: impl FnMut() -> Option<T>) -> T {
        let mut next_press = Instant::now();
        wait_for(&format!("the effect of the key {key}"), || {
            let result = poll_result();
            if result.is_none() && Instant::now() >= next_press {
                self.run_tmux("send-keys", &[key]);
                next_press = Instant::now() + KEY_REPEAT_INTERVAL;
            }
            result
        })
    }

    /// Returns `Some` if `text` is not on the screen.
    pub fn poll_absence(&self, text: &str) -> Option<()> {
        (!self.read_screen().contains(text)).then_some(())
    }

    /// Enters `prompt`, and returns the request that contains it.
    #[track_caller]
    pub fn submit_prompt(&self, prompt: &str) -> Request {
        let request = self.submit_line(prompt, || self.project.model.take_request());
        request.assert_contains(prompt);
        request
    }

    /// Enters `prompt`, responds with `text`, and returns the request once `text` is displayed.
    #[track_caller]
    pub fn run_turn(&self, prompt: &str, text: &'static str) -> Request {
        let request = self.submit_prompt(prompt);
        request.respond(Response::Text(text));
        self.wait_for_text(text);
        request
    }

    /// Enters `/clear`, and waits until `displayed_text` is gone.
    #[track_caller]
    pub fn clear_conversation(&self, displayed_text: &str) {
        self.submit_line("/clear", || self.poll_absence(displayed_text));
    }

    #[track_caller]
    pub fn wait_for_request(&self) -> Request {
        wait_for("a model request", || self.project.model.take_request())
    }

    pub fn get_process_id(&self) -> i32 {
        self.run_tmux("display-message", &["-p", "#{pane_pid}"]).trim_end().parse().unwrap()
    }

    pub fn read_screen(&self) -> String {
        self.run_tmux("capture-pane", &["-p", "-J"])
    }

    fn run_tmux(&self, subcommand: &str, arguments: &[&str]) -> String {
        run_command(build_command("tmux").args([subcommand, "-t", &self.pane_id]).args(arguments))
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if thread::panicking()
            && let Ok(output) =
                build_command("tmux").args(["capture-pane", "-p", "-t", &self.pane_id]).output()
        {
            eprintln!("Screen:\n{}", String::from_utf8_lossy(&output.stdout).trim_end());
        }
    }
}
