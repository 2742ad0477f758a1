//! agentpost, through its command-line interface only.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Tool;
use crate::corpus::{self, MEDIUM, RECIPIENT, SENDER, TestMessage};
use crate::process::Process;

pub struct Agentpost {
    pub binary: PathBuf,
    pub home: PathBuf,
}

impl Agentpost {
    pub fn new(binary: &Path, home: PathBuf, pending: usize) -> Result<Self> {
        let tool = Self { binary: binary.into(), home };
        tool.run(&["init", SENDER, RECIPIENT]).output()?;
        if pending > 0 {
            tool.send_batch(pending, RECIPIENT)?.output()?;
        }
        Ok(tool)
    }

    /// Builds a command for this root, with no identity.
    pub fn run(&self, args: &[&str]) -> Process {
        Process::new(&self.binary, &self.home).env("AGENTPOST_ROOT", self.root()).args(args)
    }

    pub fn poll(&self, args: &[&str]) -> Process {
        self.run(&["poll", "--as", RECIPIENT]).args(args)
    }

    pub fn wait(&self) -> Process {
        self.poll(&["--wait", "--timeout", "30", "--archive", "--json"]).expect_lines(1)
    }

    pub fn send_batch(&self, count: usize, recipient: &str) -> Result<Process> {
        let log = self.write_log(count, recipient)?;
        Ok(self.run(&["send", "--as", SENDER, "--lines", "--file", log]).expect_lines(count))
    }

    pub fn archive_all(&self, agent: &str, count: usize) -> Process {
        self.run(&["poll", "--as", agent, "--archive", "--json", "--limit", "all"])
            .expect_lines(count)
    }

    /// Writes `count` arrow messages to a file, and returns its name.
    pub fn write_log(&self, count: usize, recipient: &str) -> Result<&'static str> {
        let name = "log.txt";
        fs::write(self.home.join(name), corpus::format_arrow_log(count, recipient))?;
        Ok(name)
    }

    /// Returns the path of a directory in the recipient's mailbox.
    pub fn directory(&self, name: &str) -> PathBuf {
        self.root().join(RECIPIENT).join(name)
    }

    pub fn has_files_in(&self, directory: &str) -> bool {
        fs::read_dir(self.directory(directory)).is_ok_and(|mut files| files.next().is_some())
    }

    pub fn root(&self) -> PathBuf {
        self.home.join("root")
    }
}

impl Tool for Agentpost {
    fn name(&self) -> &'static str {
        "agentpost"
    }

    fn send(&self, message: &TestMessage) -> Process {
        self.run(&[
            "send",
            "--as",
            SENDER,
            "--to",
            RECIPIENT,
            "--topic",
            &message.topic,
            &message.body,
        ])
        .expect_lines(1)
    }

    fn check_empty(&self) -> Process {
        self.poll(&["--json"]).expect_lines(0)
    }

    fn take_next(&self) -> Process {
        self.poll(&["--archive", "--json", "--limit", "1"]).expect_lines(1)
    }

    fn print_all(&self, count: usize) -> Process {
        self.poll(&["--json"]).expect_lines(count)
    }

    fn list_all(&self, count: usize) -> Process {
        self.run(&["list", "--json"]).expect_lines(count)
    }

    fn consume_all(&self, count: usize) -> Result<Duration> {
        let time = self.archive_all(RECIPIENT, count).time()?;
        let packed = self.has_files_in("history");
        ensure!(
            packed || count < MEDIUM,
            "consuming {count} messages packed none, so the time excludes compaction"
        );
        Ok(time)
    }

    fn thread(&self, topic: &str, count: usize) -> Process {
        self.run(&["list", "--thread", topic, "--json"]).expect_lines(count)
    }

    fn search(&self, word: &str, count: usize) -> Process {
        self.run(&["list", "--search", word, "--json"]).expect_lines(count)
    }

    fn count_pending(&self) -> Result<usize> {
        Ok(self.poll(&["--count"]).output()?.trim().parse()?)
    }
}
