//! The records that `list --json` and `show --json` print, which include the location of a message.

use std::path::PathBuf;

use crate::format::{ExtractedMessage, Format, extract_json, map_fields};
use crate::message::{AgentName, Json, Message, Timestamp};
use crate::post::draft::DELIVERY_FIELD;
use crate::store::{DeadLetterReason, State, file_name};

/// The location of a message in the root that exported it.
pub(super) struct ExportedRecord {
    /// The agent whose mailbox held it.
    pub owner: String,
    /// The path of its file in that root.
    pub path: PathBuf,
    pub state: State,
    pub attempts: u32,
    pub worker: Option<AgentName>,
    pub due_time: Option<Timestamp>,
    /// Only `show` prints it.
    pub failure: Option<DeadLetterReason>,
    /// Whether that agent sent it, rather than received it.
    pub is_outgoing: bool,
}

impl ExportedRecord {
    /// Removes and parses the `delivery` field of `extracted`, if it describes a location in a root.
    pub fn remove_from(extracted: &mut ExtractedMessage) -> Option<Self> {
        let mut fields = extracted.message.fields().clone();
        let delivery = fields.get(DELIVERY_FIELD)?.as_object()?;
        let state: State = delivery.get_str("state")?.parse().ok()?;
        // The path ends in `<agent>/<state or history>/<file>`, on any system.
        let path = delivery.get_str("path")?;
        let mut components = path.rsplit(['/', '\\']);
        let due_time = file_name::parse_due_time(components.next()?);
        let owner: AgentName = components.nth(1)?.parse().ok()?;
        // The other fields are optional, so that an invalid one cannot requeue a processed message.
        let format = delivery.get_str("format").and_then(|name| name.parse().ok());
        let worker = delivery.get_str("worker").and_then(|name| name.parse().ok());
        let attempts = delivery.get("attempts").and_then(Json::as_f64).unwrap_or_default() as u32;
        let failure: Option<DeadLetterReason> =
            delivery.get("failure").and_then(|json| serde_json::from_str(json.text()).ok());

        fields.remove(DELIVERY_FIELD);
        let message = Message::from_fields(fields);
        let parse_as =
            |format| extract_json(map_fields(&message, format).to_json().as_str().into()).ok();
        // A record has the envelope's names, but only the mailbox format allows any id.
        let original = format.and_then(parse_as).filter(|original| original.is_valid);
        *extracted = ExtractedMessage {
            start: extracted.start,
            ..original.or_else(|| parse_as(Format::Envelope))?
        };

        let is_undelivered = match &failure {
            Some(failure) => failure.undelivered,
            None => owner.matches(&message.sender()) && !owner.matches(&message.recipient()),
        };
        Some(Self {
            owner: owner.to_string(),
            path: PathBuf::from(&*path),
            state,
            attempts,
            worker,
            due_time,
            failure,
            is_outgoing: state.is_outgoing() || state == State::Failed && is_undelivered,
        })
    }
}
