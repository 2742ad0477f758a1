//! The tools for working beside other agents: `reserve`, `release` and `agent`.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use agentpost::post::{AgentProfile, ReserveOptions};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Tool;
use crate::app::paths::resolve_paths;
use crate::mcp::call::Call;
use crate::mcp::tool_output::ToolOutput;
use crate::output::agents::describe_profile;

/// Reserve files or directories before you edit them. Without paths, list all reservations.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// Default 1800
    lease_seconds: Option<NonZeroU32>,
    reason: Option<String>,
    /// Release them when this task ends
    task: Option<String>,
}

impl Tool for Reserve {
    const NAME: &str = "reserve";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let mut options =
            ReserveOptions { reason: self.reason, task: self.task, ..Default::default() };
        options.lease =
            self.lease_seconds.map_or(options.lease, |it| Duration::from_secs(it.get().into()));
        let reservations = match self.paths.is_empty() {
            true => post.list_reservations()?,
            false => post.reserve(&agent, &resolve_paths(&post, &self.paths)?, &options)?,
        };
        if reservations.is_empty() {
            output.push_line("Nothing is reserved.");
        }
        reservations.iter().for_each(|reservation| output.push_line(reservation));
        Ok(())
    }
}

/// End your reservations of these paths, or all of yours.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    #[serde(default)]
    paths: Vec<PathBuf>,
}

impl Tool for Release {
    const NAME: &str = "release";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let paths = resolve_paths(&post, &self.paths)?;
        let released = post.release(&agent, (!paths.is_empty()).then_some(&paths))?;
        if released.is_empty() {
            output.push_line("No reservation of yours matches.");
        }
        released.iter().for_each(|it| output.push_line(format_args!("{} released", it.path)));
        Ok(())
    }
}

/// Set your role or note, which `status` shows.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    role: Option<String>,
    note: Option<String>,
}

impl Tool for Agent {
    const NAME: &str = "agent";

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()> {
        let (agent, post) = call.open_as_agent()?;
        let profile =
            post.update_profile(&agent, AgentProfile { role: self.role, note: self.note })?;
        let description = describe_profile(&profile).unwrap_or_else(|| "no role or note".into());
        output.push_line(format_args!("{agent}: {description}"));
        Ok(())
    }
}
