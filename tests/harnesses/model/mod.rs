//! A model server on loopback. It records each request, and the test supplies each response.

pub mod anthropic;
pub mod gemini;
mod http;
pub mod openai_responses;

use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::{fs, thread};

use serde_json::Value;

use crate::isolation::LOG_DIRECTORY;
use http::HttpResponse;

/// Stands for `\ud83d` in requests and responses, since a Rust string cannot contain a surrogate.
pub const UNPAIRED_SURROGATE: &str = "UNPAIRED_SURROGATE";

/// The wire format of one vendor's API.
pub struct Api {
    /// Takes the URL's path, without its query, and the body.
    classify_request: fn(&str, &Value) -> RequestKind,
    encode_response: fn(&Request, Response) -> HttpResponse,
}

enum RequestKind {
    /// A step of the agent's conversation, which the test responds to.
    Conversation,
    /// A request of the harness's own, as for a title. The server responds with this text.
    Auxiliary(&'static str),
    /// Not a text generation. The server responds with 404.
    Unsupported,
}

pub enum Response {
    Text(&'static str),
    ToolCall(ToolCall),
}

pub struct ToolCall {
    /// Used only by the OpenAI Responses API.
    pub namespace: Option<&'static str>,
    pub name: String,
    /// A string is the input of a custom tool of the OpenAI Responses API.
    pub arguments: Value,
}

impl ToolCall {
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { namespace: None, name: name.into(), arguments }
    }
}

pub struct Request {
    /// Unique for the server. The body is recorded in `request-INDEX.json`.
    pub index: usize,
    pub body: Value,
    path: String,
    api: &'static Api,
    stream: TcpStream,
}

impl Request {
    pub fn respond(&self, response: Response) {
        let mut response = (self.api.encode_response)(self, response);
        response.body = response.body.replace(UNPAIRED_SURROGATE, r"\ud83d");
        response.write_to(&self.stream);
    }

    /// Counts `text` in all strings of the body, which includes the earlier conversation.
    pub fn count_occurrences(&self, text: &str) -> usize {
        count_in_strings(&self.body, text)
    }

    #[track_caller]
    pub fn assert_count(&self, text: &str, expected_count: usize) -> &Self {
        let count = self.count_occurrences(text);
        assert_eq!(count, expected_count, "occurrences of {text:?} in request {}", self.index);
        self
    }

    #[track_caller]
    pub fn assert_contains(&self, text: &str) -> &Self {
        assert!(self.count_occurrences(text) > 0, "{text:?} is not in request {}", self.index);
        self
    }
}

fn count_in_strings(value: &Value, text: &str) -> usize {
    match value {
        Value::String(string) => string.matches(text).count(),
        Value::Array(items) => items.iter().map(|item| count_in_strings(item, text)).sum(),
        Value::Object(fields) => fields.values().map(|field| count_in_strings(field, text)).sum(),
        _ => 0,
    }
}

pub struct ModelServer {
    pub base_url: String,
    requests: Receiver<Request>,
}

impl ModelServer {
    pub fn start(api: &'static Api) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base_url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || {
            for (index, stream) in listener.incoming().flatten().enumerate() {
                let sender = sender.clone();
                thread::spawn(move || serve_connection(api, index, stream, &sender));
            }
        });
        Self { base_url, requests }
    }

    /// Returns the oldest conversation request that has not been taken.
    pub fn take_request(&self) -> Option<Request> {
        self.requests.try_recv().ok()
    }
}

fn serve_connection(api: &'static Api, index: usize, stream: TcpStream, sender: &Sender<Request>) {
    let Some((path, body)) = http::read_request(&stream) else { return };
    let body = String::from_utf8_lossy(&body).replace(r"\ud83d", UNPAIRED_SURROGATE);
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let record = serde_json::json!({ "path": path, "body": body });
    fs::write(format!("{LOG_DIRECTORY}/request-{index}.json"), format!("{record:#}")).unwrap();
    let request = Request { index, body, path, api, stream };
    match (api.classify_request)(&request.path, &request.body) {
        RequestKind::Conversation => drop(sender.send(request)),
        RequestKind::Auxiliary(text) => request.respond(Response::Text(text)),
        RequestKind::Unsupported => HttpResponse::not_found().write_to(&request.stream),
    }
}
