//! State shared by all jobs: the paths of external programs, and a temporary directory.

use std::cell::OnceCell;
use std::path::{self, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::corpus;
use crate::process::Process;
use crate::tools::{AgentMail, Agentpost, Hcom, Mblaze, ToolSet};

pub struct Bench {
    pub jsonschema: Option<PathBuf>,
    pub strace: Option<PathBuf>,
    pub gnu_time: Option<PathBuf>,
    pub nats_server: Option<PathBuf>,
    agentpost: PathBuf,
    agent_mail: Option<PathBuf>,
    hcom: Option<PathBuf>,
    sqlite: Option<PathBuf>,
    mdeliver: Option<PathBuf>,
    large_tools: OnceCell<ToolSet>,
    /// Removed only at the end, so that no job is timed while the disk deletes another's files.
    scratch: TempDir,
}

impl Bench {
    pub fn new() -> Result<Self> {
        let binary_override = env::var_os("AGENTPOST_BENCH_BINARY");
        let agentpost = path::absolute(
            binary_override.unwrap_or_else(|| env!("CARGO_BIN_EXE_agentpost").into()),
        )?;
        ensure!(agentpost.is_file(), "agentpost binary not found at {}", agentpost.display());
        // The system's temporary directory may be a tmpfs, where fsync is a no-op.
        let parent_directory = env!("CARGO_TARGET_TMPDIR");
        fs::create_dir_all(parent_directory)?;
        Ok(Self {
            agentpost,
            agent_mail: find_program("agent-mail", AgentMail::NAME, "pip install agent-mail-cli"),
            hcom: find_program("hcom", "hcom", "pip install hcom"),
            sqlite: find_program("sqlite3", "hcom", "apt install sqlite3"),
            mdeliver: find_program("mdeliver", "mblaze", "apt install mblaze"),
            jsonschema: find_program(
                "jsonschema-cli",
                "jsonschema-cli",
                "cargo install jsonschema-cli",
            ),
            strace: find_program("strace", "the sync count", "apt install strace"),
            gnu_time: find_program("time", "peak memory", "apt install time")
                .filter(|_| cfg!(target_os = "linux")),
            nats_server: find_program("nats-server", "the relay", "apt install nats-server"),
            large_tools: OnceCell::new(),
            scratch: TempDir::with_prefix_in("peers-", parent_directory)?,
        })
    }

    /// Creates an empty temporary directory.
    pub fn create_directory(&self) -> Result<PathBuf> {
        Ok(TempDir::with_prefix_in("job-", &self.scratch)
            .context("creating a temporary directory")?
            .keep())
    }

    /// Creates a root with `pending` messages in the recipient's inbox.
    pub fn create_root(&self, pending: usize) -> Result<Agentpost> {
        Agentpost::new(&self.agentpost, self.create_directory()?, pending)
    }

    /// Creates a mailbox for each tool, with the same `pending` messages.
    pub fn create_tools(&self, pending: usize) -> Result<ToolSet> {
        let messages = corpus::generate_messages(pending);
        let hcom = self.hcom.as_ref().zip(self.sqlite.as_ref());
        Ok(ToolSet {
            agentpost: self.create_root(pending)?,
            hcom: hcom
                .map(|(hcom, sqlite)| Hcom::new(hcom, sqlite, self.create_directory()?, &messages))
                .transpose()?,
            mblaze: self
                .mdeliver
                .as_ref()
                .map(|mdeliver| Mblaze::new(mdeliver, self.create_directory()?, &messages))
                .transpose()?,
        })
    }

    /// Creates a mailbox of agent-mail-cli with `pending` messages, if that is installed.
    pub fn create_agent_mail(&self, pending: usize) -> Result<Option<AgentMail>> {
        let programs = self.agent_mail.as_ref().zip(self.sqlite.as_ref());
        let Some((binary, sqlite)) = programs else { return Ok(None) };
        let messages = corpus::generate_messages(pending);
        AgentMail::new(binary, sqlite, self.create_directory()?, &messages).map(Some)
    }

    /// Mailboxes of [`corpus::LARGE`] messages, shared by all jobs because they are slow to fill.
    pub fn large_tools(&self) -> Result<&ToolSet> {
        if let Some(tools) = self.large_tools.get() {
            return Ok(tools);
        }
        let tools = self.create_tools(corpus::LARGE)?;
        Ok(self.large_tools.get_or_init(|| tools))
    }
}

/// Flushes dirty pages, so that a timed sync does not include writes from setup.
pub fn sync_disks() -> Result<()> {
    Process::new("sync", &env::current_dir()?).with_path().output().map(drop)
}

fn find_program(program: &str, needed_for: &str, install: &str) -> Option<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&search_path)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file());
    if found.is_none() {
        eprintln!(
            "note: `{program}` is not on PATH, so {needed_for} is skipped. Install it with `{install}`."
        );
    }
    path::absolute(found?).ok()
}
