//! A reply that is rendered first and sent later, by whichever process finalizes its original.

use super::deliver::{Delivery, DeliveryState, SentRecords, deliver_batch};
use super::options::SendOptions;
use super::plan::SendPlan;
use super::recipients::find_mailbox;
use crate::post::compact::record_arrivals;
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::{Error, Result};
use crate::post::stored_message::decode_message;
use crate::store::{FileContents, Location, Mailbox, State, transition};

/// Validates `reply`, and returns the text to store.
pub(in crate::post) fn render_reply(
    context: &Context,
    reply: Draft,
    options: &SendOptions,
) -> Result<String> {
    let mut deliveries = SendPlan::new(context, &[reply], options, context.now())?.deliveries;
    match deliveries.pop().map(|delivery| delivery.state) {
        Some(DeliveryState::Unwritten(text)) if deliveries.is_empty() => Ok(text),
        _ => Err(Error::NoRecipient),
    }
}

/// Sends the file `name` in the `.work/` of `mailbox`, if it exists. The rename into the outbox
/// lets only one process do so.
pub(in crate::post) fn send_prepared_reply(
    context: &Context,
    mailbox: &Mailbox,
    name: &str,
) -> Result<()> {
    let Some(FileContents { bytes, modified }) = mailbox.read_work_file(name)? else {
        return Ok(());
    };
    let location = Location::new(mailbox, State::Outbox, "reply.json");
    let stored = decode_message(context, location, bytes.as_deref(), modified);
    let stored = stored.map_err(|unreadable| unreadable.problem)?;
    let sender =
        find_mailbox(context, &stored.message.sender())?.unwrap_or_else(|| mailbox.clone());
    let recipient = find_mailbox(context, &stored.message.recipient())?;
    let (source, name) = (mailbox.work_path(name), stored.delivery_name());
    let Some(queued_name) = transition::move_file(&source, &sender, State::Outbox, &name)? else {
        return Ok(());
    };
    // Routing reports a recipient that no longer exists.
    let Some(recipient) = recipient else { return Ok(()) };
    let delivery = Delivery::from_queued_file(context, &stored, &sender, recipient, queued_name);
    let mut sent_records = SentRecords::default();
    let result = deliver_batch(context, &mut [delivery], true, &mut sent_records);
    record_arrivals(context, State::Sent, sent_records.0);
    Ok(result?)
}
