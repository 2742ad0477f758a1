//! The relay's wire format, and the delivery of what it decodes.

use agentpost_fuzz::*;
use async_nats::{HeaderMap, HeaderName, HeaderValue, Message};
use wire::InboundMessage;

// The library does not contain this module of the binary.
#[expect(dead_code)]
#[path = "../../../../src/relay/wire.rs"]
mod wire;

/// The subject, the headers and the payload, separated by `|`.
const PUBLICATIONS: [&str; 3] = [
    concat!(
        "agentpost.bob.cy.mail|Agentpost-Ticket:10-7c53\nAgentpost-Written:6000.000000001|",
        r#"{"type":"text","sender":"cy","recipient":"bob","content":{"text":"hello"}}"#
    ),
    concat!(
        "agentpost.bob.cy.mail|Agentpost-Ticket:10-7c53\nAgentpost-Written:6000.0\n",
        r#"Agentpost-Chunk:0 0 3|{"type":"text","sender":"cy","recipient":"bob","content":{"text":"a"},"#,
        r#""attachments":[{"name":"a.txt","size":3,"sha256":"#,
        r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}]}abc"#
    ),
    r#"agentpost.bob.cy.answers||[{"ticket":"10-7c53","refusal":"why","chunk":{"index":0,"offset":3}}]"#,
];

/// What is decoded survives encoding, and a message is delivered once if its ack says so.
pub fn check_wire_format(variant: usize, patches: &Patches) {
    let bytes = apply_patches(PUBLICATIONS[variant % PUBLICATIONS.len()].as_bytes(), patches);
    let Some(decoded) = parse_message(&bytes).as_ref().and_then(wire::decode) else { return };
    let wire::Publication { subject, message } = match &decoded {
        InboundMessage::Message(it) => wire::encode_message("s", it.clone(), uuid::Uuid::nil()),
        InboundMessage::Acks(route, acks) => wire::encode_acks("s", route, acks),
    };
    let encoded = message.outbound_message(subject);
    let encoded = create_message(&encoded.subject, encoded.headers, &encoded.payload);
    assert_eq!(format_decoded(&wire::decode(&encoded).unwrap()), format_decoded(&decoded));

    let InboundMessage::Message(message) = decoded else { return };
    let root = TestRoot::create("[relay]\nremote = ['cy']");
    let messages = [message];
    let receive = || root.post.create_inbound_spool().receive(&messages).0.remove(0).unwrap();
    let is_delivered = [receive(), receive()]
        .iter()
        .any(|ack| ack.rejection_reason.is_none() && ack.chunk_request.is_none());
    assert!(is_delivered || !patches.is_empty());
    assert_eq!(root.list_messages().len(), usize::from(is_delivered), "{messages:?}");
}

fn parse_message(bytes: &[u8]) -> Option<Message> {
    let mut parts = bytes.splitn(3, |byte| *byte == b'|');
    let (subject, mut headers) = (str::from_utf8(parts.next()?).ok()?, HeaderMap::new());
    for line in str::from_utf8(parts.next()?).ok()?.lines() {
        let (name, value) = line.split_once(':')?;
        headers.insert(name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?);
    }
    Some(create_message(subject, Some(headers), parts.next()?))
}

fn create_message(subject: &str, headers: Option<HeaderMap>, payload: &[u8]) -> Message {
    let (subject, payload) = (subject.into(), payload.to_vec().into());
    Message { subject, payload, headers, reply: None, status: None, description: None, length: 0 }
}

fn format_decoded(decoded: &InboundMessage) -> String {
    match decoded {
        InboundMessage::Message(message) => format!("{message:?}"),
        InboundMessage::Acks(route, acks) => format!("{route:?} {acks:?}"),
    }
}
