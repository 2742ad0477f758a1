//! The Anthropic Messages API.

use serde_json::{Value, json};

use super::{Api, HttpResponse, Request, RequestKind, Response};

pub const API: Api = Api { classify_request, encode_response };

fn classify_request(path: &str, body: &Value) -> RequestKind {
    match path {
        "/v1/messages" if body["tools"][0].is_object() => RequestKind::Conversation,
        "/v1/messages" => RequestKind::Auxiliary("auxiliary response"),
        _ => RequestKind::Unsupported,
    }
}

fn encode_response(request: &Request, response: Response) -> HttpResponse {
    let (block, delta, stop_reason) = match response {
        Response::Text(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Response::ToolCall(call) => (
            json!({ "type": "tool_use", "id": format!("toolu_{}", request.index), "name": call.name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() }),
            "tool_use",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    HttpResponse::from_events(&[
        json!({ "type": "message_start", "message": {
            "id": format!("msg_{}", request.index),
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": [],
            "usage": usage,
        }}),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}
