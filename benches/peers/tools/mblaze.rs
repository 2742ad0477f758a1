//! mblaze, the Maildir tools. They print text rather than JSON, and sync only when they deliver.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::Tool;
use crate::corpus::{RECIPIENT, SENDER, TestMessage};
use crate::process::Process;

pub struct Mblaze {
    mdeliver: PathBuf,
    home: PathBuf,
}

impl Mblaze {
    pub fn new(mdeliver: &Path, home: PathBuf, messages: &[TestMessage]) -> Result<Self> {
        let mblaze = Self { mdeliver: mdeliver.into(), home };
        mblaze.pipeline("mmkdir box && mkdir .mblaze && : > .mblaze/seq").output()?;
        for (number, message) in messages.iter().enumerate() {
            fs::write(
                mblaze.home.join(format!("box/cur/{number}.bench:2,")),
                format_email(message),
            )?;
        }
        Ok(mblaze)
    }

    fn pipeline(&self, script: &str) -> Process {
        Process::new("/bin/sh", &self.home).with_path().args(["-c", script])
    }

    fn unseen(&self) -> Process {
        Process::new(self.mdeliver.with_file_name("mlist"), &self.home).args(["-s", "box"])
    }
}

impl Tool for Mblaze {
    fn name(&self) -> &'static str {
        "mblaze"
    }

    fn send(&self, message: &TestMessage) -> Process {
        Process::new(&self.mdeliver, &self.home)
            .args(["-v", "box"])
            .stdin(format_email(message))
            .expect_lines(1)
    }

    fn check_empty(&self) -> Process {
        self.unseen().expect_lines(0)
    }

    fn take_next(&self) -> Process {
        self.pipeline("mlist -s ./box | sort | head -n 1 | mflag -S | mscan").expect_lines(1)
    }

    fn print_all(&self, count: usize) -> Process {
        self.pipeline("mlist ./box | mscan").expect_lines(count)
    }

    fn consume_all(&self, count: usize) -> Result<Duration> {
        self.pipeline("mlist -s ./box | mflag -S | mscan").expect_lines(count).time()
    }

    fn thread(&self, topic: &str, count: usize) -> Process {
        self.pipeline(&format!("mlist ./box | magrep subject:{topic} | mscan")).expect_lines(count)
    }

    fn search(&self, word: &str, count: usize) -> Process {
        self.pipeline(&format!("mlist ./box | magrep /:{word} | mscan")).expect_lines(count)
    }

    fn count_pending(&self) -> Result<usize> {
        Ok(self.unseen().output()?.lines().count())
    }
}

fn format_email(TestMessage { topic, body }: &TestMessage) -> String {
    format!(
        "From: {SENDER}\nTo: {RECIPIENT}\nDate: Mon, 1 Jan 2024 12:00:00 +0000\nSubject: {topic}\n\n{body}\n"
    )
}
