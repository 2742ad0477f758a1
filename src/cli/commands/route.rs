//! `agentpost route`

use agentpost::post::{DeliveryStatus, Receipt, RoutedFile, Warning};
use agentpost::store::Root;
use anyhow::Result;
use serde_json::json;

use crate::app::context::Context;
use crate::app::error::ExitStatus;
use crate::cli::args;
use crate::output::console::Console;

#[derive(clap::Args, Debug)]
#[command(after_help = "Example:
  echo '@lead → @worker: Run the tests' > .agentpost/lead/outbox/tests.txt
  agentpost route --follow")]
pub struct Args {
    /// Keep delivering as files appear
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    rescan: args::RescanArgs,
    /// Print what would be done, and change nothing
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
}

impl Args {
    pub fn run(self, context: &Context, console: &mut Console) -> Result<()> {
        let post = context.open_post()?;
        let mut router = post.create_router(self.dry_run);
        loop {
            let (routed, warnings) = router.run_pass()?;
            routed
                .iter()
                .try_for_each(|routed| self.print_receipts(post.root(), routed, console))?;
            console.flush()?;
            for warning in warnings {
                if matches!(warning, Warning::DeadLettered { is_message: true, .. }) {
                    console.raise_status(ExitStatus::Invalid);
                }
                match warning {
                    Warning::DeadLettered { path, reason, .. } if self.dry_run => {
                        let message = format!("would move {} to failed/: {reason}", path.display());
                        console.warn("would-fail", message, "");
                    }
                    other => console.report_warnings(vec![other]),
                }
            }
            if !self.follow {
                return Ok(());
            }
            router.wait(self.rescan.interval)?;
        }
    }

    fn print_receipts(&self, root: &Root, file: &RoutedFile, console: &mut Console) -> Result<()> {
        for receipt in &file.receipts {
            // A file that could not be delivered is still in its outbox.
            let status = if self.dry_run && root.is_remote(&receipt.recipient) {
                "would be queued".to_owned()
            } else if self.dry_run {
                "would be delivered".to_owned()
            } else {
                receipt.status.max(DeliveryStatus::Queued).to_string()
            };
            let (Receipt { id, sender, recipient, .. }, path) =
                (receipt, file.path.to_string_lossy());
            let record = json!({
                "id": id, "sender": sender, "recipient": recipient, "status": status, "path": path,
            });
            console
                .print_record(format_args!("{id} @{sender} → @{recipient} {status}"), &record)?;
        }
        Ok(())
    }
}
