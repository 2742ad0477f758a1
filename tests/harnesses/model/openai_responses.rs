//! The OpenAI Responses API.

use serde_json::{Value, json};

use super::{Api, HttpResponse, Request, RequestKind, Response};

pub const API: Api = Api { classify_request, encode_response };

fn classify_request(path: &str, body: &Value) -> RequestKind {
    match path {
        // Codex requests a thread's title as structured output.
        "/v1/responses" if body["text"]["format"].is_object() => RequestKind::Auxiliary("{}"),
        "/v1/responses" => RequestKind::Conversation,
        _ => RequestKind::Unsupported,
    }
}

fn encode_response(request: &Request, response: Response) -> HttpResponse {
    let index = request.index;
    let item = match response {
        Response::Text(text) => json!({
            "type": "message",
            "id": format!("msg_{index}"),
            "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        }),
        Response::ToolCall(call) if call.arguments.is_string() => json!({
            "type": "custom_tool_call",
            "call_id": format!("call_{index}"),
            "name": call.name,
            "input": call.arguments,
        }),
        Response::ToolCall(call) => json!({
            "type": "function_call",
            "call_id": format!("call_{index}"),
            "namespace": call.namespace,
            "name": call.name,
            "arguments": call.arguments.to_string(),
        }),
    };
    let response = json!({ "id": format!("resp_{index}") });
    HttpResponse::from_events(&[
        json!({ "type": "response.created", "response": response }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": response }),
    ])
}
