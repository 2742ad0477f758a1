//! `agentpost release`

use std::path::PathBuf;

use anyhow::Result;

use crate::app::context::Context;
use crate::app::paths::resolve_paths;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Example:
  agentpost release --as worker src/parser.rs")]
pub struct Args {
    /// Only your reservations at or below these paths [default: all of yours]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        let paths = resolve_paths(&post, &self.paths)?;
        let released = post.release(&agent, (!paths.is_empty()).then_some(&paths))?;
        if released.is_empty() {
            console
                .note("empty", "no reservation of yours matches; `agentpost reserve` lists them");
        }
        released
            .iter()
            .try_for_each(|it| console.print_record(format_args!("{} released", it.path), it))
    }
}
