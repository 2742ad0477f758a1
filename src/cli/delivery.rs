//! Sending and printing receipts, for `send` and `reply`.

use std::collections::BTreeSet;

use agentpost::internal::ConnectionState;
use agentpost::post::{
    CancelStatus, DeliveryStatus, Error, Post, Receipt, SendOptions, SendReport,
};
use anyhow::{Context as _, Result};

use crate::app::error::add_missing_field_hints;
use crate::output::actions::{describe_cancellation, describe_offline_recipients};
use crate::output::console::Console;

/// Prints the id of each stored message, and the warnings.
pub fn print_send_result(
    post: &Post,
    result: Result<SendReport, Error>,
    options: &SendOptions,
    console: &mut Console,
) -> Result<Vec<Receipt>> {
    let report = result.map_err(|error| {
        if let Error::PartialDelivery { receipts, .. } = &error {
            // The error that follows matters more than a failure to print these.
            let _ = print_receipts(receipts, console);
        }
        add_missing_field_hints(error, |field| format!("with --set {field}=VALUE"))
    })?;
    print_receipts(&report.receipts, console).context("the message was sent")?;
    report_queued_recipients(post, &report.receipts, console);
    describe_offline_recipients(post, &report.receipts)
        .into_iter()
        .for_each(|it| console.note("offline", it));
    for warning in &report.warnings {
        console.warn(&warning.code.to_string(), warning, &warning.hint);
    }
    let is_new = report.receipts.iter().any(|receipt| !receipt.is_duplicate);
    if let Some(time) = options.not_before.filter(|time| is_new && *time > post.now()) {
        console.note("deferred", format!("deferred until {}", time.format_rfc3339()));
    }
    match &report.replaced {
        Some(result) if result.status == CancelStatus::AlreadyProcessed => {
            console.warn(
                "already-processed",
                describe_cancellation(result),
                "the new message is sent all the same",
            );
        }
        Some(result) => console.note("replaced", describe_cancellation(result)),
        None => {}
    }
    Ok(report.receipts)
}

/// Reports the remote recipients, and whether a relay is running.
fn report_queued_recipients(post: &Post, receipts: &[Receipt], console: &mut Console) {
    let queued = receipts.iter().filter(|receipt| receipt.status == DeliveryStatus::Queued);
    let names: BTreeSet<&str> = queued.map(|receipt| receipt.recipient.as_str()).collect();
    if names.is_empty() {
        return;
    }
    let detail = match post.read_relay_connection() {
        Ok(ConnectionState::Stopped) => "it is forwarded once `agentpost relay` runs on this root",
        Ok(ConnectionState::Disconnected { .. }) => "it is forwarded once the relay is connected",
        Ok(ConnectionState::Connected | ConnectionState::Degraded { .. }) | Err(_) => {
            "the relay will forward it"
        }
    };
    console.note("queued", format!("queued for {}; {detail}", Vec::from_iter(names).join(", ")));
}

fn print_receipts(receipts: &[Receipt], console: &mut Console) -> Result<()> {
    for receipt in receipts {
        if console.json || receipt.status > DeliveryStatus::NotSent {
            console.print_record(&receipt.id, receipt)?;
        }
    }
    console.flush()
}
