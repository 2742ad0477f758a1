//! HTTP/1.1 with one request for each connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::Value;

/// Returns the path without its query, and the body, or `None` if the client disconnects.
pub fn read_request(stream: &TcpStream) -> Option<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let path = lines.next()?.split([' ', '?']).nth(1)?.to_owned();
    let mut content_length = 0;
    for header in lines.take_while(|line| !line.is_empty()) {
        let (name, value) = header.split_once(':')?;
        match name.to_ascii_lowercase().as_str() {
            "content-length" => content_length = value.trim().parse().ok()?,
            "content-encoding" | "transfer-encoding" => panic!("unsupported header {header:?}"),
            _ => {}
        }
    }
    let mut body = vec![0; content_length];
    reader.read_exact(&mut body).ok()?;
    Some((path, body))
}

pub struct HttpResponse {
    status: &'static str,
    content_type: &'static str,
    pub body: String,
}

impl HttpResponse {
    pub fn from_json(value: &Value) -> Self {
        Self { status: "200 OK", content_type: "application/json", body: value.to_string() }
    }

    /// Encodes server-sent events. An event with a `type` field is named after it.
    pub fn from_events(events: &[Value]) -> Self {
        let encode_event = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let body = events.iter().map(encode_event).collect();
        Self { status: "200 OK", content_type: "text/event-stream", body }
    }

    pub fn not_found() -> Self {
        Self { status: "404 Not Found", content_type: "application/json", body: "{}".into() }
    }

    pub fn write_to(&self, mut stream: &TcpStream) {
        let Self { status, content_type, body } = self;
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{body}",
            body.len()
        );
        // A harness can cancel an auxiliary request.
        let _ =
            stream.write_all(response.as_bytes()).and_then(|()| stream.shutdown(Shutdown::Write));
    }
}
