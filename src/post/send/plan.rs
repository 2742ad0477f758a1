//! Turns drafts into one validated delivery for each recipient, without writing to disk.

use std::time::Duration;

use uuid::Uuid;

use super::deliver::{Delivery, DeliveryState};
use super::destination::{Destination, find_worker_for_reply};
use super::options::SendOptions;
use super::recipients::{RecipientResolver, ResolvedAddresses};
use crate::format::{Code, Problem};
use crate::message::{AgentName, Message, Object, Timestamp, id};
use crate::post::attachment::{check_unique_names, describe_files};
use crate::post::context::Context;
use crate::post::draft::{Draft, Headers};
use crate::post::error::{Result, join};
use crate::store::file_name;

/// The deliveries of one send.
pub(in crate::post) struct SendPlan<'a> {
    pub(super) resolver: RecipientResolver<'a>,
    pub deliveries: Vec<Delivery>,
    /// The validation warnings, one for each code.
    pub(super) warnings: Vec<Problem>,
    /// Whether any id is given or derived, so that an earlier send may have used it.
    pub(super) is_idempotent: bool,
}

impl<'a> SendPlan<'a> {
    /// Validates every draft. The first gets the timestamp `time`.
    pub fn new(
        context: &'a Context,
        drafts: &[Draft],
        options: &'a SendOptions,
        mut time: Timestamp,
    ) -> Result<Self> {
        check_unique_names(&options.attachments)?;
        let mut resolver = RecipientResolver::new(&context.root, options);
        let (mut deliveries, mut warnings) = (Vec::with_capacity(drafts.len()), Vec::new());
        for (index, draft) in drafts.iter().enumerate() {
            let addresses = resolver.resolve_addresses(&draft.message)?;
            let extra_fields = &build_extra_fields(options, time);
            let destination = Destination::choose(&draft.message, options.not_before, time);
            check_expiry(&draft.message, options, time)?;
            for mailbox in &addresses.recipients {
                let id = choose_id(draft, index, drafts.len(), options, &addresses, mailbox.name());
                let worker = find_worker_for_reply(context, mailbox, &draft.message)?;
                let mailbox = worker.as_ref().unwrap_or(mailbox);
                let (sender, recipient) = (addresses.sender.name(), mailbox.name());
                let headers = Headers { id: &id, time, sender, recipient, extra_fields };
                let format = options.format.or_else(|| context.root.resolve_format(recipient));
                let (text, problems) =
                    draft.render(context, &headers, format.unwrap_or(draft.format))?;
                add_warnings(&mut warnings, draft.warnings.iter().chain(&problems));
                deliveries.push(Delivery {
                    name: file_name::for_message(draft.message.timestamp().unwrap_or(time), &id),
                    id,
                    sender: addresses.sender.clone(),
                    recipient: mailbox.clone(),
                    destination,
                    task_id: draft.message.assigned_task_id().map(String::from),
                    modified: time,
                    state: DeliveryState::Unwritten(text),
                    is_duplicate: false,
                });
            }
            // Increasing timestamps preserve the order of the batch.
            time = time.saturating_add(Duration::from_micros(1));
        }
        let is_idempotent =
            options.key.is_some() || drafts.iter().any(|draft| !draft.message.id().is_empty());
        Ok(Self { resolver, deliveries, warnings, is_idempotent })
    }
}

/// Returns the id of the copy for `recipient` of draft number `index` of `count`.
///
/// The strings here are hash inputs: changing one breaks idempotency across an upgrade.
fn choose_id(
    draft: &Draft,
    index: usize,
    count: usize,
    options: &SendOptions,
    addresses: &ResolvedAddresses,
    recipient: &AgentName,
) -> String {
    let derive_id = |kind: &str, key: &str, position: &str| {
        let copy = format!("{position} to {} for {recipient}", join(&addresses.names, ","));
        derive_keyed_id(addresses.sender.name(), kind, key, &copy).to_string()
    };
    match (&*draft.message.id(), &options.key) {
        ("", None) => id::generate().to_string(),
        ("", Some(key)) => derive_id("key", key, &format!("{index} of {count}")),
        (draft_id, _) if addresses.is_fan_out => derive_id("id", draft_id, ""),
        (draft_id, _) => draft_id.to_owned(),
    }
}

/// Derives the id of one `copy` of a send. `kind` says whether `key` is an idempotency key or an id.
pub(in crate::post) fn derive_keyed_id(
    sender: &AgentName,
    kind: &str,
    key: &str,
    copy: &str,
) -> Uuid {
    id::derive_keyed(&[&sender.as_str().to_lowercase(), kind, key], &[&copy.to_lowercase()])
}

/// Rejects a message that would expire before it is offered.
fn check_expiry(message: &Message, options: &SendOptions, time: Timestamp) -> Result<(), Problem> {
    let Some(due) = options.not_before.or(message.not_before().ok().flatten()) else {
        return Ok(());
    };
    match options.ttl.map(|ttl| time.saturating_add(ttl)).or(message.expires_at()) {
        Some(expiry) if expiry <= due => {
            let [expiry, due] = [expiry, due].map(Timestamp::format_rfc3339);
            let message = format!("it expires at {expiry}, and is not offered before {due}");
            Err(Problem::new(
                Code::InvalidValue,
                message,
                "give a longer --ttl: it counts from now",
            ))
        }
        _ => Ok(()),
    }
}

fn build_extra_fields(options: &SendOptions, time: Timestamp) -> Object {
    let mut fields = Object::new();
    if let Some(ttl) = options.ttl {
        fields.push("expires_at", time.saturating_add(ttl).format_micros());
    }
    if let Some(not_before) = options.not_before {
        fields.push("not_before", not_before.format_micros());
    }
    if let Some(id) = &options.replaces {
        fields.push("replaces", id);
    }
    if !options.attachments.is_empty() {
        fields.push("attachments", describe_files(&options.attachments));
    }
    if options.ack {
        fields.push("ack_requested", true);
    }
    fields
}

fn add_warnings<'a>(warnings: &mut Vec<Problem>, problems: impl Iterator<Item = &'a Problem>) {
    // Typing `->` for `→` does not merit a warning on every send.
    for problem in problems.filter(|problem| problem.code != Code::Notation) {
        if !warnings.iter().any(|warning| warning.code == problem.code) {
            warnings.push(problem.clone());
        }
    }
}
