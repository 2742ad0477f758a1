//! Writes OpenCode's plugin, which takes the role of the other harnesses' hook settings.

use serde_json::json;

use super::GENERATED_FILE_MARKER;
use super::entries::{Entries, HOOK_TIMEOUT_SECONDS};

const TEMPLATE: &str = include_str!("opencode-plugin.ts");
const SETTINGS_DECLARATION: &str = "declare const SETTINGS: Settings;";

/// Returns the plugin for `entries`, or an empty string for `None`. A `text` that the user has
/// written is returned unchanged.
pub fn edit_plugin(text: &str, entries: Option<&Entries>) -> String {
    if !text.is_empty() && !text.contains(GENERATED_FILE_MARKER) {
        return text.to_owned();
    }
    let Some(entries) = entries else { return String::new() };
    let settings = json!({
        "program": entries.program.as_str(),
        "options": entries.options(),
        "timeoutMs": HOOK_TIMEOUT_SECONDS * entries.harness.profile().timeout_units_per_second,
        "wake": entries.wake,
        "editTools": entries.harness.profile().edit_tools,
    });
    TEMPLATE.replace(SETTINGS_DECLARATION, &format!("const SETTINGS: Settings = {settings};"))
}
