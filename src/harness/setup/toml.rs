//! Edits Codex's `config.toml`, and preserves its comments and layout.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, TomlError, Value};

use super::NAME;
use super::entries::{AGENT_VARIABLES, Entries, FOREIGN_SERVER_ERROR, is_this_program};

const SERVERS: &str = "mcp_servers";
const FEATURES: &str = "features";
const DAEMON_KEY: &str = "daemon_auto_start";
/// Also marks the setting as ours, to be removed with the server.
const DAEMON_COMMENT: &str = " # agentpost: the daemon gives every session one AGENTPOST_AGENT";
const SANDBOX: &str = "sandbox_workspace_write";
const WRITABLE_ROOTS: &str = "writable_roots";

/// Installs the MCP server and settings of `entries` in `text`, or removes ours for `None`. Keys
/// that the user added are kept.
pub fn edit_server(
    text: &str,
    entries: Option<&Entries>,
    is_our_root: impl Fn(&str) -> bool,
) -> Result<String> {
    let mut document: DocumentMut =
        text.parse().map_err(|error| format_parse_error(text, &error))?;
    let before = document.to_string();
    match entries {
        Some(entries) => {
            add_server(&mut document, entries)?;
            disable_daemon(&mut document)?;
        }
        None => {
            remove_server(&mut document);
            let decor = document.get(FEATURES).and_then(|it| it.get(DAEMON_KEY)?.as_value());
            if decor.and_then(|value| value.decor().suffix()?.as_str()) == Some(DAEMON_COMMENT) {
                remove_key(&mut document, FEATURES, DAEMON_KEY);
            }
        }
    }
    let root = entries.and_then(|entries| entries.external_root.as_deref());
    set_writable_root(&mut document, root, is_our_root)?;
    let after = document.to_string();
    Ok(if after == before { text.to_owned() } else { after })
}

/// Our MCP server's entry in `text`.
pub fn parse_server(text: &str) -> Option<serde_json::Value> {
    toml::from_str::<serde_json::Value>(text).ok()?.get(SERVERS)?.get(NAME).cloned()
}

/// Whether `text` makes Codex start its shared daemon.
pub fn starts_daemon(text: &str) -> bool {
    let document = text.parse::<DocumentMut>().ok();
    document.is_some_and(|it| {
        it.get(FEATURES).and_then(|features| features.get(DAEMON_KEY)?.as_bool()) == Some(true)
    })
}

/// Keeps a value that the user has set.
fn disable_daemon(document: &mut DocumentMut) -> Result<()> {
    // An inline table cannot contain a comment.
    let is_inline = document.get(FEATURES).is_some_and(Item::is_inline_table);
    let value = Value::from(false).decorated(" ", if is_inline { " " } else { DAEMON_COMMENT });
    ensure_table(document.as_table_mut(), FEATURES)?.entry(DAEMON_KEY).or_insert(value.into());
    Ok(())
}

fn set_writable_root(
    document: &mut DocumentMut,
    root: Option<&str>,
    is_our_root: impl Fn(&str) -> bool,
) -> Result<()> {
    let has_list = has_writable_roots(document);
    if !has_list && (root.is_none() || has_user_writable_roots()) {
        return Ok(());
    }
    let roots = ensure_array(ensure_table(document.as_table_mut(), SANDBOX)?, WRITABLE_ROOTS)?;
    let was_empty = roots.is_empty();
    roots.retain(|item| item.as_str().is_none_or(|path| Some(path) == root || !is_our_root(path)));
    if let Some(root) = root.filter(|root| !roots.iter().any(|it| it.as_str() == Some(root))) {
        roots.push(root);
    }
    if roots.is_empty() && !was_empty {
        remove_key(document, SANDBOX, WRITABLE_ROOTS);
    }
    Ok(())
}

/// A list in the project would replace the user's own, not extend it.
fn has_user_writable_roots() -> bool {
    let default_home = || Some(env::home_dir()?.join(".codex"));
    let home = env::var_os("CODEX_HOME").map(PathBuf::from).or_else(default_home);
    let text = home.and_then(|home| fs::read_to_string(home.join("config.toml")).ok());
    text.and_then(|text| text.parse().ok()).as_ref().is_some_and(has_writable_roots)
}

fn has_writable_roots(document: &DocumentMut) -> bool {
    document.get(SANDBOX).is_some_and(|sandbox| sandbox.get(WRITABLE_ROOTS).is_some())
}

/// Removes `key`, and its table if that leaves it without keys or comments.
fn remove_key(document: &mut DocumentMut, table_name: &str, key: &str) {
    let Some(item) = document.get_mut(table_name) else { return };
    item.as_table_like_mut().and_then(|table| table.remove(key));
    if let Some(table) = item.as_table_mut().filter(|table| table.is_empty()) {
        let prefix = table.decor().prefix().and_then(|prefix| prefix.as_str());
        table.set_implicit(!prefix.unwrap_or_default().contains('#'));
    }
}

fn add_server(document: &mut DocumentMut, entries: &Entries) -> Result<()> {
    let server = ensure_table(ensure_table(document.as_table_mut(), SERVERS)?, NAME)?;
    ensure!(!is_foreign(server), FOREIGN_SERVER_ERROR);
    if server.get("command").and_then(Item::as_str) != Some(entries.program.as_str()) {
        server.insert("command", entries.program.as_str().into());
    }
    let (arguments, expected) = (ensure_array(server, "args")?, entries.server_arguments());
    if !arguments.iter().map(Value::as_str).eq(expected.iter().map(|word| Some(word.as_str()))) {
        arguments.clear();
        arguments.extend(expected);
    }
    let variables = ensure_array(server, "env_vars")?;
    for name in AGENT_VARIABLES {
        if !variables.iter().any(|listed| listed.as_str() == Some(name)) {
            variables.push(name);
        }
    }
    Ok(())
}

fn remove_server(document: &mut DocumentMut) {
    let servers = document.get_mut(SERVERS).and_then(Item::as_table_like_mut);
    let is_ours = |servers: &&mut dyn TableLike| {
        !servers.get(NAME).and_then(Item::as_table_like).is_some_and(is_foreign)
    };
    let removed = servers.filter(is_ours).and_then(|servers| servers.remove(NAME));
    // Removing a table also removes the comments above it, which are the user's.
    let prefix = removed.as_ref().and_then(|server| server.as_table()?.decor().prefix()?.as_str());
    if let Some(comments) = prefix.filter(|prefix| prefix.contains('#')) {
        let trailing = document.trailing().as_str().unwrap_or_default();
        document.set_trailing(format!("{comments}{trailing}"));
    }
}

fn is_foreign(server: &dyn TableLike) -> bool {
    server.get("command").and_then(Item::as_str).is_some_and(|program| !is_this_program(program))
}

fn ensure_table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut new = Table::new();
        new.set_implicit(true);
        parent.insert(key, new.into());
    }
    let table = parent.get_mut(key).and_then(Item::as_table_like_mut);
    table.with_context(|| format!("`{key}` is not a table"))
}

fn ensure_array<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut Array> {
    let item = parent.entry(key).or_insert(Array::new().into());
    item.as_array_mut().with_context(|| format!("`{key}` is not an array"))
}

fn format_parse_error(text: &str, error: &TomlError) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    anyhow!("{} on line {}", error.message(), before.matches('\n').count() + 1)
}
