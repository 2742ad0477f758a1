//! Resolves the sender and recipients of a draft to mailboxes.

use std::collections::BTreeMap;

use super::options::SendOptions;
use crate::format::{Code, Problem};
use crate::message::{AgentName, InvalidName, Message};
use crate::post::context::Context;
use crate::post::error::{Error, Result, join};
use crate::post::stored_message::StoredMessage;
use crate::store::{self, Access, Mailbox, Root};

pub(super) struct ResolvedAddresses {
    pub sender: Mailbox,
    /// The agents and groups that were named, sorted so that their order cannot change a keyed id.
    pub names: Vec<AgentName>,
    pub recipients: Vec<Mailbox>,
    /// Whether `names` can expand to several agents, so that each copy needs its own id.
    pub is_fan_out: bool,
}

/// Resolves the names of one send.
pub(super) struct RecipientResolver<'a> {
    root: &'a Root,
    options: &'a SendOptions,
    /// The mailboxes of each name and sender, so that a batch looks them up once.
    cache: BTreeMap<(AgentName, AgentName), Vec<Mailbox>>,
}

impl<'a> RecipientResolver<'a> {
    pub fn new(root: &'a Root, options: &'a SendOptions) -> Self {
        Self { root, options, cache: BTreeMap::new() }
    }

    pub fn resolve_addresses(&mut self, message: &Message) -> Result<ResolvedAddresses> {
        let sender = self.resolve_sender(&message.sender())?;
        let names = self.choose_recipient_names(&message.recipient())?;
        let recipients = self.resolve_recipients(&names, sender.name())?;
        let is_fan_out = names.len() > 1 || names.iter().any(|name| self.root.is_group(name));
        Ok(ResolvedAddresses { sender, names, recipients, is_fan_out })
    }

    /// Creates the root and each resolved local mailbox, unless they exist.
    pub fn create_missing_mailboxes(&self) -> Result<(), store::Error> {
        Root::create(self.root.path(), Access::Private)?;
        for mailbox in self.cache.values().flatten().filter(|mailbox| !mailbox.is_remote()) {
            self.root.create_mailbox(mailbox.name())?;
        }
        Ok(())
    }

    fn resolve_sender(&mut self, field: &str) -> Result<Mailbox> {
        let name = match &self.options.from {
            Some(name) if field.is_empty() || name.matches(field) => name.clone(),
            Some(name) => return Err(mismatch_error("sender", field, name.to_string())),
            None if field.is_empty() => return Err(Error::NoSender),
            None => field.parse().map_err(invalid_name_error)?,
        };
        if self.root.is_group(&name) {
            return Err(store::Error::ReservedName(name).into());
        }
        if self.root.is_remote(&name) {
            return Err(store::Error::RemoteAgent(name).into());
        }
        self.find_mailboxes(&name, &name)?.first().cloned().ok_or(Error::NoSender)
    }

    /// Returns the names in `field` or in the options, which must agree if both have some.
    fn choose_recipient_names(&self, field: &str) -> Result<Vec<AgentName>> {
        let actual: Result<_, _> = parse_recipients(field).collect();
        let actual = sort_and_dedup(actual.map_err(invalid_name_error)?);
        let expected = sort_and_dedup(self.options.to.clone());
        if actual.is_empty() && expected.is_empty() {
            Err(Error::NoRecipient)
        } else if actual.is_empty() {
            Ok(expected)
        } else if expected.is_empty() || actual == expected {
            Ok(actual)
        } else {
            Err(mismatch_error("recipient", field, join(expected, ",")))
        }
    }

    fn resolve_recipients(
        &mut self,
        names: &[AgentName],
        sender: &AgentName,
    ) -> Result<Vec<Mailbox>> {
        let mut by_name = BTreeMap::new();
        for name in names {
            for mailbox in self.find_mailboxes(name, sender)? {
                by_name.insert(mailbox.name().clone(), mailbox.clone());
            }
        }
        if by_name.is_empty() {
            return Err(Error::EmptyGroup(join(names, ",")));
        }
        // Ids are printed in this order: that of `options.to`, with group members last.
        let to = &self.options.to;
        let mut recipients: Vec<Mailbox> = by_name.into_values().collect();
        recipients.sort_by_cached_key(|mailbox| {
            to.iter().position(|name| name == mailbox.name()).unwrap_or(to.len())
        });
        Ok(recipients)
    }

    /// Returns the mailboxes that receive a message from `sender` to `name`.
    fn find_mailboxes(&mut self, name: &AgentName, sender: &AgentName) -> Result<&[Mailbox]> {
        let (root, key) = (self.root, (name.clone(), sender.clone()));
        if !self.cache.contains_key(&key) {
            let mut all_agents = Vec::new();
            if name.is_broadcast() {
                all_agents.extend(root.mailboxes()?.iter().map(Mailbox::name).cloned());
                all_agents.extend_from_slice(root.config().remote());
                all_agents.retain(|agent| !root.mailbox_unchecked(agent.clone()).is_queue());
            }
            let members = root.config().expand_recipient(name, Some(sender), &all_agents);
            let is_removed = |it: &AgentName| root.mailbox_unchecked(it.clone()).is_retired();
            let members = members.filter(|member| *member == name || !is_removed(member));
            let mailboxes = members.map(|member| {
                if name.is_broadcast() {
                    Ok(root.mailbox_unchecked(member.clone()))
                } else {
                    self.open_mailbox(member)
                }
            });
            self.cache.insert(key.clone(), mailboxes.collect::<Result<_, _>>()?);
        }
        Ok(&self.cache[&key])
    }

    fn open_mailbox(&self, name: &AgentName) -> Result<Mailbox, store::Error> {
        match self.root.resolve_recipient(name) {
            Err(store::Error::UnknownAgent { .. }) if self.options.create => {
                Ok(self.root.mailbox_unchecked(name.clone()))
            }
            result => result,
        }
    }
}

/// Parses a recipient field: comma-separated names or, in a flawed message, a JSON array.
pub(in crate::post) fn parse_recipients(
    field: &str,
) -> impl Iterator<Item = Result<AgentName, InvalidName>> {
    let array = field.strip_circumfix('[', ']');
    let names = array.unwrap_or(field).split(',').map(str::trim);
    let names = names.map(move |name| if array.is_some() { name.trim_matches('"') } else { name });
    names.filter(|name| !name.is_empty()).map(str::parse)
}

/// Returns the remote agent to which the outbox file of `stored` can be relayed unchanged, if any.
pub(in crate::post) fn find_remote_recipient<'a>(
    context: &'a Context,
    stored: &StoredMessage,
) -> Option<&'a AgentName> {
    let recipient = stored.message.recipient();
    let name = context.root.config().remote().iter().find(|name| name.matches(&recipient))?;
    let is_from_owner = stored.location.agent().matches(&stored.message.sender());
    (stored.format.is_json() && is_from_owner).then_some(name)
}

fn sort_and_dedup(mut names: Vec<AgentName>) -> Vec<AgentName> {
    names.sort();
    names.dedup();
    names
}

fn mismatch_error(role: &'static str, actual: &str, expected: String) -> Error {
    Error::AddressMismatch { role, actual: actual.to_owned(), expected }
}

fn invalid_name_error(error: InvalidName) -> Error {
    Problem::new(Code::InvalidName, error.to_string(), "correct the name").into()
}

/// The mailbox of the agent `name`, local or remote, or `None` if there is none. An I/O error is
/// returned, since a fallback to another sender would defeat that sender's idempotency keys.
pub(in crate::post) fn find_mailbox(context: &Context, name: &str) -> Result<Option<Mailbox>> {
    let Ok(name) = name.parse() else { return Ok(None) };
    match context.root.resolve_recipient(&name) {
        Err(error @ store::Error::Io { .. }) if !error.is_permission_denied() => Err(error.into()),
        mailbox => Ok(mailbox.ok()),
    }
}
