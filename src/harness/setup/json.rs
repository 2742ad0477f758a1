//! Edits JSON settings through their syntax tree, which preserves all other text.

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Value, json};

use super::NAME;
use super::entries::{
    AGENT_VARIABLES, Entries, FOREIGN_SERVER_ERROR, is_our_hook, is_this_program,
};
use crate::harness::profile::{EnvironmentMode, HookSchema, Profile, ServerSchema};

const HOOKS: &str = "hooks";
/// OpenCode adds this key to a file that lacks it.
const SCHEMA: &str = "$schema";
const VERSION: &str = "version";

/// JSON with comments. Harnesses accept no other extension.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Installs the hooks of `entries` in `text`, or removes ours for `None`.
pub fn edit_hooks(text: &str, profile: &Profile, entries: Option<&Entries>) -> Result<String> {
    edit_json(text, |settings| {
        let Some(entries) = entries else { return remove_hooks(settings, profile.hook_schema) };
        if profile.hook_schema == HookSchema::Flat {
            set_if_absent(settings, VERSION, &json!(1))?;
        }
        let hooks = ensure_object(settings, HOOKS)?;
        for (event, kind) in profile.events {
            set_handlers(
                &ensure_array(&hooks, event)?,
                profile.hook_schema,
                entries.build_handlers(*kind),
                entries.build_matcher(*kind),
            );
        }
        Ok(())
    })
}

/// Adds the list items that `entries` needs to `text`, or removes ours for `None`.
pub fn edit_lists(
    text: &str,
    profile: &Profile,
    entries: Option<&Entries>,
    is_our_root: impl Fn(&str) -> bool,
) -> Result<String> {
    edit_json(text, |settings| {
        for (path, items) in profile.required_items {
            let expected = if entries.is_some() { items } else { &[][..] };
            set_items(settings, path, expected, &|item| items.contains(&item))?;
        }
        let root = entries.and_then(|entries| entries.external_root.as_deref());
        profile
            .sandbox_list
            .map_or(Ok(()), |path| set_items(settings, path, root.as_slice(), &is_our_root))
    })
}

/// Makes `expected` the only items of ours in the list at `path`, and removes what that empties.
fn set_items(
    parent: &CstObject,
    path: &[&str],
    expected: &[&str],
    is_ours: &dyn Fn(&str) -> bool,
) -> Result<()> {
    let Some((key, rest)) = path.split_first() else { return Ok(()) };
    if expected.is_empty() && find_property(parent, key)?.is_none() {
        return Ok(());
    }
    let before = parent.to_string();
    let node: CstNode = if rest.is_empty() {
        let (list, mut missing) = (ensure_array(parent, key)?, expected.to_vec());
        for element in list.elements() {
            let item = element.as_string_lit().and_then(|text| text.decoded_value().ok());
            let Some(item) = item else { continue };
            missing.retain(|other| *other != item);
            if is_ours(&item) && !expected.contains(&item.as_str()) {
                element.remove();
            }
        }
        missing.into_iter().for_each(|item| drop(list.append(item.into())));
        list.into()
    } else {
        let child = ensure_object(parent, key)?;
        set_items(&child, rest, expected, is_ours)?;
        child.into()
    };
    if parent.to_string() != before {
        remove_if_empty(node);
    }
    Ok(())
}

/// Our MCP server's entry in `text`.
pub fn parse_server(text: &str, schema: ServerSchema) -> Option<Value> {
    let settings: Value = jsonc_parser::parse_to_serde_value(text, &SYNTAX).ok()?;
    settings.get(get_servers_key(schema))?.get(NAME).cloned()
}

fn get_servers_key(schema: ServerSchema) -> &'static str {
    if schema == ServerSchema::CommandArray { "mcp" } else { "mcpServers" }
}

/// Installs the MCP server of `entries` in `text`, or removes ours for `None`. Keys that the user
/// added are kept.
pub fn edit_server(text: &str, schema: ServerSchema, entries: Option<&Entries>) -> Result<String> {
    edit_json(text, |settings| {
        let Some(entries) = entries else { return remove_server(settings, schema) };
        let server = ensure_object(&ensure_object(settings, get_servers_key(schema))?, NAME)?;
        ensure!(!is_foreign(&server), FOREIGN_SERVER_ERROR);
        if schema == ServerSchema::CommandArray {
            let command = [vec![entries.program.as_str().into()], entries.server_arguments()];
            set_property(&server, "type", &json!("local"))?;
            return set_property(&server, "command", &json!(command.concat()));
        }
        set_property(&server, "command", &json!(entries.program.as_str()))?;
        set_property(&server, "args", &json!(entries.server_arguments()))?;
        if entries.harness.profile().environment_mode == EnvironmentMode::Interpolated {
            let environment = ensure_object(&server, "env")?;
            for name in AGENT_VARIABLES {
                set_if_absent(&environment, name, &json!(format!("${{env:{name}}}")))?;
            }
        }
        Ok(())
    })
}

/// Returns the edited text, or an empty string if the edit leaves an empty object.
fn edit_json(text: &str, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let root = CstRootNode::parse(text, &SYNTAX)?;
    let settings = root.object_value_or_create().context("it is not a JSON object")?;
    let before = root.to_string();
    change(&settings)?;
    Ok(match root.to_string() {
        after if after == before => text.to_owned(),
        after if after.split_whitespace().collect::<String>() == "{}" => String::new(),
        after => after,
    })
}

fn set_handlers(
    list: &CstArray,
    hook_schema: HookSchema,
    expected: Vec<Value>,
    matcher: Option<String>,
) {
    // If the commands match, keep any timeout or matcher that the user has changed.
    let commands = find_our_handlers(list).into_iter().filter_map(|handler| read_command(&handler));
    if expected.iter().map(|handler| &handler["command"]).eq(&commands.collect::<Vec<_>>()) {
        return;
    }
    remove_handlers(list);
    let is_grouped = hook_schema == HookSchema::Grouped;
    for mut item in if is_grouped { vec![json!({ HOOKS: expected })] } else { expected } {
        if let Some(matcher) = &matcher {
            item["matcher"] = json!(matcher);
        }
        list.append(to_cst_value(&item));
    }
}

fn remove_hooks(settings: &CstObject, hook_schema: HookSchema) -> Result<()> {
    let Some(hooks) = find_property(settings, HOOKS)?.and_then(|hooks| hooks.object_value()) else {
        return Ok(());
    };
    let mut has_changed = false;
    for list in hooks.properties().iter().filter_map(CstObjectProp::array_value) {
        if remove_handlers(&list) {
            has_changed = true;
            remove_if_empty(list.into());
        }
    }
    if has_changed {
        remove_if_empty(hooks.into());
        if hook_schema == HookSchema::Flat && settings.properties().len() == 1 {
            settings.get(VERSION).into_iter().for_each(CstObjectProp::remove);
        }
    }
    Ok(())
}

fn remove_server(settings: &CstObject, schema: ServerSchema) -> Result<()> {
    if let Some(servers) =
        find_property(settings, get_servers_key(schema))?.and_then(|servers| servers.object_value())
        && let Some(server) = find_property(&servers, NAME)?
        && !server.object_value().is_some_and(|server| is_foreign(&server))
    {
        server.remove();
        remove_if_empty(servers.into());
        if schema == ServerSchema::CommandArray && settings.properties().len() == 1 {
            settings.get(SCHEMA).into_iter().for_each(CstObjectProp::remove);
        }
    }
    Ok(())
}

fn is_foreign(server: &CstObject) -> bool {
    let read_first_word =
        || server.array_value("command")?.elements().first()?.as_string_lit()?.decoded_value().ok();
    read_command(server).or_else(read_first_word).is_some_and(|program| !is_this_program(&program))
}

/// Our handlers in an event's list, directly or inside its matcher groups.
fn find_our_handlers(list: &CstArray) -> Vec<CstObject> {
    let find_in_item = |item: CstObject| match item.array_value(HOOKS) {
        Some(group) => find_our_handlers(&group),
        None => Vec::from_iter(is_our_handler(&item).then_some(item)),
    };
    list.elements().iter().filter_map(CstNode::as_object).flat_map(find_in_item).collect()
}

fn is_our_handler(handler: &CstObject) -> bool {
    read_command(handler).is_some_and(|command| is_our_hook(&command))
}

/// Removes our handlers and the matcher groups that this empties. Returns whether there were any.
fn remove_handlers(list: &CstArray) -> bool {
    let mut has_changed = false;
    for item in list.elements().iter().filter_map(CstNode::as_object) {
        let group = item.array_value(HOOKS);
        let has_ours = group.as_ref().map_or_else(|| is_our_handler(&item), remove_handlers);
        if has_ours && group.is_none_or(|group| group.elements().is_empty()) {
            item.remove();
        }
        has_changed |= has_ours;
    }
    has_changed
}

/// Removes the property of `value` if `value` has neither elements nor comments.
fn remove_if_empty(value: CstNode) {
    let is_empty = value.to_string().chars().all(|c| c.is_whitespace() || "[]{}".contains(c));
    if let Some(property) = value.parent().filter(|_| is_empty) {
        property.remove();
    }
}

fn read_command(handler: &CstObject) -> Option<String> {
    handler.get("command")?.value()?.as_string_lit()?.decoded_value().ok()
}

/// Rejects a duplicate key: a harness reads the last one, so editing the first would have no
/// effect.
fn find_property(object: &CstObject, key: &str) -> Result<Option<CstObjectProp>> {
    let mut found = object.properties();
    found.retain(|property| property.decoded_name().as_deref() == Some(key));
    ensure!(found.len() <= 1, "`{key}` occurs twice");
    Ok(found.pop())
}

fn ensure_object(parent: &CstObject, key: &str) -> Result<CstObject> {
    find_property(parent, key)?;
    parent.object_value_or_create(key).with_context(|| format!("`{key}` is not an object"))
}

fn ensure_array(parent: &CstObject, key: &str) -> Result<CstArray> {
    find_property(parent, key)?;
    parent.array_value_or_create(key).with_context(|| format!("`{key}` is not an array"))
}

fn set_if_absent(object: &CstObject, key: &str, value: &Value) -> Result<()> {
    if find_property(object, key)?.is_none() {
        object.append(key, to_cst_value(value));
    }
    Ok(())
}

fn set_property(object: &CstObject, key: &str, value: &Value) -> Result<()> {
    let read = |node: CstNode| jsonc_parser::parse_to_serde_value(&node.to_string(), &SYNTAX).ok();
    match find_property(object, key)? {
        Some(old) if old.value().and_then(read).as_ref() == Some(value) => {}
        Some(old) => old.set_value(to_cst_value(value)),
        None => drop(object.append(key, to_cst_value(value))),
    }
    Ok(())
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(k, v)| (k.clone(), to_cst_value(v))).collect(),
        ),
    }
}
