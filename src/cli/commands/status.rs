//! `agentpost status`

use agentpost::internal::StatusReport;
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::output::agents::render_agent_table;
use crate::output::briefing::{build_briefing_record, render_briefing};
use crate::output::console::Console;
use crate::output::health::FixFormatter;
use crate::output::pluralize;
use crate::output::relay;

#[derive(clap::Args, Debug)]
#[command(after_help = "It is read-only, and problems that it finds do not affect its exit code.

Examples:
  agentpost status
  agentpost status --as worker --mine")]
pub struct Args {
    /// Show only your own claims, tasks, questions and reservations, and who else is live
    #[arg(long)]
    mine: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        if self.mine {
            return print_briefing(context, console);
        }
        let post = context.open_post()?;
        let StatusReport { agents, issues, warnings } = post.collect_status()?;
        let formatter = FixFormatter::new(post.root().path(), context.root.is_some());
        if agents.is_empty() {
            console.note("empty", "there are no agents; `agentpost init NAME` creates one");
        }
        if console.json {
            agents.iter().try_for_each(|agent| console.print_json(agent))?;
            for issue in &issues {
                let record = json!({
                    "concern": <&str>::from(&issue.kind),
                    "agent": issue.agent,
                    "path": issue.path.to_string_lossy(),
                    "message": formatter.describe_issue(issue),
                    "fix": formatter.format_fix(issue),
                });
                console.print_json(&record)?;
            }
        } else {
            if !agents.is_empty() {
                console.write(&render_agent_table(&agents, post.now(), console.color))?;
            }
            console.write(&formatter.render_issues(&issues))?;
        }
        match post.read_relay_status()? {
            Some(status) if console.json => console.print_json(&status)?,
            status => {
                console.write(&relay::render_status(status.as_ref(), post.now(), &formatter))?
            }
        }
        console.report_warnings(warnings);
        Ok(())
    }
}

fn print_briefing(context: &Context, console: &mut Console) -> Result<()> {
    let (agent, post) = (context.require_agent()?, context.open_post()?);
    let (pending_count, briefing) = (post.count_pending(&agent)?, post.collect_briefing(&agent)?);
    if console.json {
        let mut record = build_briefing_record(&briefing);
        (record["agent"], record["pending"]) = (json!(agent), json!(pending_count));
        return console.print_json(&record);
    }
    console.write(&format!(
        "{agent}: {}\n{}",
        pluralize(pending_count, "pending message"),
        render_briefing(&briefing)
    ))
}
