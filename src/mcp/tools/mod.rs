//! The tools. Each is a struct whose fields are its arguments, and whose doc comments are the
//! descriptions in its schema.

mod actions;
mod query;
mod receive;
mod send;
mod team;

use anyhow::Result;
use rmcp::model::{self, CallToolResult, JsonObject, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments::parse_arguments;
use super::call::Call;
use super::tool_output::ToolOutput;

pub const TOOLS: [ToolEntry; 17] = [
    ToolEntry::of::<send::Send>(),
    ToolEntry::of::<receive::Poll>(),
    ToolEntry::of::<send::Reply>(),
    ToolEntry::of::<actions::Archive>(),
    ToolEntry::of::<actions::Done>(),
    ToolEntry::of::<actions::Cancel>(),
    ToolEntry::of::<actions::Retry>(),
    ToolEntry::of::<actions::Renew>(),
    ToolEntry::of::<query::Tasks>(),
    ToolEntry::of::<query::Show>(),
    ToolEntry::of::<actions::Save>(),
    ToolEntry::of::<query::List>(),
    ToolEntry::of::<query::Status>(),
    ToolEntry::of::<team::Reserve>(),
    ToolEntry::of::<team::Release>(),
    ToolEntry::of::<team::Agent>(),
    ToolEntry::of::<query::Validate>(),
];

pub trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const IS_READ_ONLY: bool = false;

    fn run(self, call: &Call, output: &mut ToolOutput) -> Result<()>;
}

/// A type-erased [`Tool`].
pub struct ToolEntry {
    pub name: &'static str,
    pub describe: fn() -> model::Tool,
    pub run: fn(JsonObject, &Call) -> CallToolResult,
}

impl ToolEntry {
    pub const fn of<T: Tool>() -> Self {
        Self { name: T::NAME, describe: describe_tool::<T>, run: run_tool::<T> }
    }
}

fn describe_tool<T: Tool>() -> model::Tool {
    let settings =
        SchemaSettings::draft2020_12().with_transform(RecursiveTransform(simplify_schema));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let schema = schema.ensure_object();
    let description = schema.shift_remove("description").unwrap_or_default();
    schema.retain(|key, _| !["$schema", "title"].contains(&key.as_str()));
    schema.entry("properties").or_insert_with(|| JsonObject::new().into());
    // Tools are writable by default, and `destructive` applies only to those.
    let hints = ToolAnnotations::new().open_world(false);
    let hints = if T::IS_READ_ONLY { hints.read_only(true) } else { hints.destructive(false) };
    let description = description.as_str().unwrap_or_default().replace('\n', " ");
    model::Tool::new(T::NAME, description, schema.clone()).with_annotations(hints)
}

/// Gives each argument a single type and no format, because some model APIs reject anything else.
fn simplify_schema(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(plain) = types.iter().find(|name| *name != "null").cloned()
    {
        schema.insert("type".into(), plain);
    }
    schema.remove("format");
    schema.remove("default");
}

/// Invalid arguments are a tool error, not a protocol error, so that the model sees it and retries.
fn run_tool<T: Tool>(arguments: JsonObject, call: &Call) -> CallToolResult {
    let mut output = ToolOutput::default();
    let tool = parse_arguments::<T>(arguments, &describe_tool::<T>().input_schema);
    if let Err(error) = tool.and_then(|tool| tool.run(call, &mut output)) {
        output.push_error(error);
    }
    output.into()
}
