//! agent-mail-cli, which stores messages in SQLite, and consumes any number in one transaction.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::corpus::TestMessage;
use crate::process::Process;

/// Replaces the one message that agent-mail itself wrote with a copy of it for each in `input.json`.
const PRELOAD: &str = "
    BEGIN;
    CREATE TEMP TABLE model AS SELECT * FROM messages;
    DELETE FROM messages;
    INSERT INTO messages (id, sender, recipient, subject, body, created)
        SELECT lower(hex(randomblob(16))), sender, recipient, value ->> 0, value ->> 1, created
        FROM model, json_each(CAST(readfile('input.json') AS TEXT));
    COMMIT;";

pub struct AgentMail {
    binary: PathBuf,
    home: PathBuf,
}

impl AgentMail {
    pub const NAME: &str = "agent-mail-cli";

    pub fn new(
        binary: &Path,
        sqlite: &Path,
        home: PathBuf,
        messages: &[TestMessage],
    ) -> Result<Self> {
        let tool = Self { binary: binary.into(), home };
        tool.run(&["send", "--from", "p:a", "--to", "p:b", "--subject", "model"]).output()?;
        let pairs: Vec<_> = messages.iter().map(|it| [&it.topic, &it.body]).collect();
        fs::write(tool.home.join("input.json"), serde_json::to_vec(&pairs)?)?;
        Process::new(sqlite, &tool.home).args(["-bail", "mail.db", PRELOAD]).output()?;
        Ok(tool)
    }

    pub fn consume_all(&self, count: usize) -> Result<Duration> {
        let read = self.run(&["read", "p:b", "--limit", &count.to_string()]);
        let count_pending = || {
            let output = read.clone().args(["--no-mark-read"]).output()?;
            serde_json::from_str::<Value>(&output)?["count"].as_u64().context("`count` is missing")
        };
        ensure!(count_pending()? == count as u64, "{} does not have {count} messages", Self::NAME);
        let time = read.clone().args(["--ack"]).time()?;
        ensure!(count_pending()? == 0, "{} still has pending messages", Self::NAME);
        Ok(time)
    }

    fn run(&self, args: &[&str]) -> Process {
        let process = Process::new(&self.binary, &self.home);
        process.env("AGENT_MAIL_DB", self.home.join("mail.db")).args(args)
    }
}
