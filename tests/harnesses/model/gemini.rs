//! The Gemini API.

use serde_json::{Value, json};

use super::{Api, HttpResponse, Request, RequestKind, Response};

pub const API: Api = Api { classify_request, encode_response };

const STREAMING_METHOD: &str = ":streamGenerateContent";

fn classify_request(path: &str, _body: &Value) -> RequestKind {
    if path.ends_with(STREAMING_METHOD) {
        RequestKind::Conversation
    } else if path.ends_with(":generateContent") {
        RequestKind::Auxiliary("{}")
    } else {
        RequestKind::Unsupported
    }
}

fn encode_response(request: &Request, response: Response) -> HttpResponse {
    let part = match response {
        Response::Text(text) => json!({ "text": text }),
        Response::ToolCall(call) => {
            json!({ "functionCall": { "name": call.name, "args": call.arguments } })
        }
    };
    let content = json!({ "role": "model", "parts": [part] });
    let body = json!({ "candidates": [{ "content": content, "finishReason": "STOP" }] });
    if request.path.ends_with(STREAMING_METHOD) {
        HttpResponse::from_events(&[body])
    } else {
        HttpResponse::from_json(&body)
    }
}
