//! `validate`, `convert`, `import`, `schema`, and the delivery of text formats.

mod conversation;
mod convert;
mod delivery;
mod fix;
mod import;
mod import_peers;
mod import_records;
mod project_settings;
mod reports;
mod schemas;
mod search;
mod validate;
mod validate_options;

use serde_json::Value;

use crate::support::envelope;

/// Returns a pretty-printed valid envelope with `key` set to `value`.
fn envelope_with_field(key: &str, value: impl Into<Value>) -> String {
    let mut message = envelope(1, "hello");
    message[key] = value.into();
    format!("{message:#}\n")
}
