//! `agentpost generate`

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::completion::write_script;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost generate completions bash > ~/.local/share/bash-completion/completions/agentpost
  agentpost generate man --into ~/.local/share/man/man1")]
pub struct Args {
    #[command(subcommand)]
    artifact: Artifact,
}

#[derive(clap::Subcommand, Debug)]
enum Artifact {
    /// Print a script that completes commands, options, agents, handles and task ids
    #[command(after_help = "Example:\n  source <(agentpost generate completions bash)")]
    Completions {
        /// The target shell
        shell: Shell,
    },
    /// Print the main manual page, or write one for each command
    #[command(after_help = "Example:\n  agentpost generate man | man -l -")]
    Man {
        /// The directory to write all pages into
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
}

impl Args {
    pub fn run(self, mut command: clap::Command, console: &mut Console) -> Result<()> {
        let mut bytes = Vec::new();
        command.build();
        match self.artifact {
            Artifact::Completions { shell } => write_script(shell, &mut bytes)?,
            Artifact::Man { into: None } => Man::new(command).render(&mut bytes)?,
            Artifact::Man { into: Some(directory) } => std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(command, &directory))
                .with_context(|| format!("cannot write the pages into {}", directory.display()))?,
        }
        console.write_bytes(&bytes)
    }
}
