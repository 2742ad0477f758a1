//! Looks up one message, with its failure reason and its replies.

use crate::message::AgentName;
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::filter::Filter;
use crate::post::handle::{HandleKind, split_claim_handle};
use crate::post::scan::{Query, SearchScope, resolve_handle, run_query};
use crate::post::stored_message::{StoredMessage, UnreadableFile, get_location};
use crate::store::{DeadLetterReason, Location};

/// A file that a handle names.
#[derive(Debug)]
pub struct MessageDetails {
    /// The message, or what is wrong with the file.
    pub found: Result<StoredMessage, Box<UnreadableFile>>,
    /// Why it failed, if it did.
    pub failure: Option<DeadLetterReason>,
}

impl MessageDetails {
    /// Where the file is.
    pub fn location(&self) -> &Location {
        get_location(&self.found)
    }
}

pub(crate) fn show_message(
    context: &Context,
    agent: Option<&AgentName>,
    handle: &str,
) -> Result<MessageDetails> {
    let mailbox = agent.map(|agent| context.root.mailbox(agent)).transpose()?;
    let handle = split_claim_handle(handle).0;
    let mut found = resolve_handle(context, mailbox.as_ref(), handle, SearchScope::Root)?;
    // The caller may have needed the fingerprint to tell it from another message.
    if let Ok(stored) = &mut found
        && handle.eq_ignore_ascii_case(&stored.fingerprint_text())
    {
        stored.handle_kind = HandleKind::Fingerprint;
    }
    Ok(MessageDetails { failure: get_location(&found).read_failure(), found })
}

pub(crate) fn find_replies(
    context: &Context,
    stored: &StoredMessage,
) -> Result<Vec<StoredMessage>> {
    let id = stored.message.id();
    let query = Query {
        filter: Filter { reply_to: vec![id.to_string()], ..Filter::default() },
        ..Query::default()
    };
    let mut replies = run_query(context, &query, |reply| reply)?.items;
    // The filter also matches an id that merely starts with this one.
    replies.retain(|reply| {
        reply.message.in_reply_to().is_some_and(|parent_id| parent_id.len() == id.len())
    });
    Ok(replies)
}
