//! hcom, which stores messages in SQLite.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::Tool;
use crate::corpus::{LARGE, RECIPIENT, SENDER, TestMessage};
use crate::process::Process;

/// `listen` always consumes this many messages.
const PAGE_SIZE: usize = 50;

/// Replaces the one message that hcom itself wrote with a copy of it for each in `input.json`.
const PRELOAD: &str = "
    PRAGMA trusted_schema = ON;
    BEGIN;
    CREATE TEMP TABLE model AS SELECT * FROM events WHERE type = 'message';
    DELETE FROM events WHERE type = 'message';
    INSERT INTO events (timestamp, type, instance, data)
        SELECT timestamp, model.type, instance, json_set(data, '$.thread', value ->> 0, '$.text', value ->> 1)
        FROM model, json_each(CAST(readfile('input.json') AS TEXT));
    COMMIT;";

pub struct Hcom {
    binary: PathBuf,
    home: PathBuf,
}

impl Hcom {
    pub const NAME: &str = "hcom";

    pub fn new(
        binary: &Path,
        sqlite: &Path,
        home: PathBuf,
        messages: &[TestMessage],
    ) -> Result<Self> {
        // A recent flag file disables hcom's update check.
        let flags = home.join(".hcom/.tmp/flags");
        fs::create_dir_all(&flags)?;
        fs::write(flags.join("update_check"), "")?;

        let hcom = Self { binary: binary.into(), home };
        for agent in [SENDER, RECIPIENT] {
            hcom.run(&["start", "--as", agent]).output()?;
        }
        if let Some(template) = messages.first() {
            hcom.send(template).output()?;
            let pairs: Vec<_> =
                messages.iter().map(|message| [&message.topic, &message.body]).collect();
            fs::write(hcom.home.join("input.json"), serde_json::to_vec(&pairs)?)?;
            Process::new(sqlite, &hcom.home).args(["-bail", ".hcom/hcom.db", PRELOAD]).output()?;
        }
        Ok(hcom)
    }

    pub fn wait(&self) -> Process {
        self.run(&["listen", "--name", RECIPIENT, "--json", "--timeout", "30"]).expect_lines(1)
    }

    fn run(&self, args: &[&str]) -> Process {
        let run = Process::new(&self.binary, &self.home);
        run.env("HCOM_DIR", self.home.join(".hcom")).env("HCOM_RELAY_ENABLED", "0").args(args)
    }

    fn events(&self, args: &[&str]) -> Process {
        self.run(&["events", "--last", &LARGE.to_string()]).args(args)
    }

    /// Prints one line per agent.
    fn unread_counts(&self) -> Process {
        self.run(&["list", "--format", "{unread_count}"]).expect_lines(2)
    }
}

impl Tool for Hcom {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn send(&self, message: &TestMessage) -> Process {
        let to = format!("@{RECIPIENT}");
        self.run(&[
            "send",
            &to,
            "--name",
            SENDER,
            "--quiet",
            "--thread",
            &message.topic,
            "--",
            &message.body,
        ])
        .expect_lines(0)
    }

    fn check_empty(&self) -> Process {
        self.unread_counts()
    }

    fn take_next(&self) -> Process {
        self.wait().expect_lines(PAGE_SIZE)
    }

    fn print_all(&self, count: usize) -> Process {
        self.events(&["--type", "message", "--full"]).expect_lines(count)
    }

    fn consume_all(&self, count: usize) -> Result<Duration> {
        (0..count / PAGE_SIZE).map(|_| self.take_next().time()).sum()
    }

    fn thread(&self, topic: &str, count: usize) -> Process {
        self.events(&["--thread", topic]).expect_lines(count)
    }

    fn search(&self, word: &str, count: usize) -> Process {
        self.events(&["--sql", &format!("msg_text LIKE '%{word}%'")]).expect_lines(count)
    }

    fn count_pending(&self) -> Result<usize> {
        self.unread_counts().output()?.lines().map(|count| Ok(count.parse::<usize>()?)).sum()
    }
}
