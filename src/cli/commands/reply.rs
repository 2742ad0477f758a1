//! `agentpost reply`

use anyhow::{Context as _, Result};

use crate::app::compose::add_default_text;
use crate::app::context::Context;
use crate::cli::compose::{
    ContentArgs, DeliveryArgs, convert_compose_error, warn_of_malformed_report,
};
use crate::cli::delivery::print_send_result;
use crate::cli::request_reply;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:
  agentpost reply --as worker 3f2a9c1e 'All green' --archive
  agentpost reply --as worker 3f2a9c1e --type task_status --set status=in_progress --set progress=50")]
pub struct Args {
    /// The message to reply to. The reply keeps its topic, thread and task
    handle: String,
    /// Archive that message once the reply is sent
    #[arg(long)]
    archive: bool,
    #[command(flatten)]
    content: ContentArgs,
    #[command(flatten)]
    delivery: DeliveryArgs,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let (agent, post) = context.open_as_agent()?;
        let original = post.find_own(&agent, &self.handle)?;
        let options = self.delivery.options(Some(agent.clone()), post.now())?;
        let mut builder = self.content.into_builder(self.delivery.format, None, &post)?;
        add_default_text(&mut builder, &options);
        warn_of_malformed_report(&builder, console);
        let draft = builder.into_draft(Some(&original)).map_err(convert_compose_error)?;
        let archived_handle = self.archive.then_some(self.handle.as_str());
        let (sent, archived) = post.send_reply(&agent, draft, &options, archived_handle);
        let receipts = print_send_result(&post, sent, &options, console)?;
        archived.context("the reply was sent, but the message was not archived")?;
        if self.delivery.wait {
            request_reply::await_replies(
                &post,
                context,
                &receipts,
                Some(&original),
                self.delivery.bounds,
                console,
            )
        } else {
            Ok(())
        }
    }
}
