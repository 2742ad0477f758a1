//! Turns a bundle of JSON Schemas into one document whose references are all JSON Pointers.
//!
//! A bundle identifies each embedded document by `$id`, which editors such as VS Code do not resolve.

use foldhash::HashMap;
use jsonschema::uri;
use serde_json::{Map, Value};

use super::schema_documents::BASE_URI;

/// The keywords whose values are instances, not schemas.
const DATA_KEYWORDS: [&str; 4] = ["const", "default", "enum", "examples"];
/// The keywords whose values map arbitrary names to schemas.
const MAP_KEYWORDS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

pub(super) fn flatten_bundle(mut bundle: Value) -> Value {
    // Their keys are URIs, which would need escaping in a pointer.
    if let Some(Value::Object(documents)) = bundle.get_mut("$defs") {
        let numbered = std::mem::take(documents).into_values().zip(1..);
        *documents = numbered.map(|(schema, number)| (format!("custom{number}"), schema)).collect();
    }
    let mut pointers = HashMap::default();
    visit_schemas(&mut bundle, BASE_URI, "", &mut |schema, base, pointer| {
        pointers.entry(base.to_owned()).or_insert_with(|| pointer.to_owned());
        for keyword in ["$anchor", "$dynamicAnchor", "$id"] {
            if let Some(Value::String(anchor)) = schema.get(keyword) {
                pointers.insert(format!("{base}#{}", anchor.trim_prefix('#')), pointer.to_owned());
            }
        }
    });
    visit_schemas(&mut bundle, BASE_URI, "", &mut |schema, base, pointer| {
        for keyword in ["$ref", "$dynamicRef"] {
            if let Some(Value::String(reference)) = schema.get_mut(keyword)
                && let Some(target) = find_target(&pointers, base, reference)
            {
                *reference = format!("#{target}");
            }
        }
        if !pointer.is_empty() {
            schema.retain(|keyword, _| !["$id", "id", "$schema"].contains(&keyword.as_str()));
            upgrade_tuple(schema);
        }
    });
    bundle
}

/// Returns the pointer, from the root, of the schema that `reference` names.
fn find_target(pointers: &HashMap<String, String>, base: &str, reference: &str) -> Option<String> {
    let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let document = resolve_uri(base, document)?;
    match fragment.is_empty() || fragment.starts_with('/') {
        true => Some(format!("{}{fragment}", pointers.get(&document)?)),
        false => pointers.get(&format!("{document}#{fragment}")).cloned(),
    }
}

/// Returns the absolute URI of `reference`, without a fragment.
fn resolve_uri(base: &str, reference: &str) -> Option<String> {
    let resolved = uri::resolve_against(&uri::from_str(base).ok()?.borrow(), reference).ok()?;
    resolved.as_str().split('#').next().map(String::from)
}

/// Without its `$schema`, a document of an older draft must spell a tuple as draft 2020-12 does.
fn upgrade_tuple(schema: &mut Map<String, Value>) {
    if schema.get("items").is_some_and(Value::is_array) {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            let value = schema.shift_remove(old);
            schema.extend(value.map(|value| (new.to_owned(), value)));
        }
    }
}

/// Calls `visit` with each schema object in `value`, its base URI and its pointer.
fn visit_schemas(
    value: &mut Value,
    base: &str,
    pointer: &str,
    visit: &mut impl FnMut(&mut Map<String, Value>, &str, &str),
) {
    let append = |pointer: &str, key: &str| {
        format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
    };
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit_schemas(item, base, &format!("{pointer}/{index}"), visit);
            }
        }
        Value::Object(schema) => {
            let id = schema.get("$id").and_then(|id| resolve_uri(base, id.as_str()?));
            let base = id.as_deref().unwrap_or(base);
            visit(schema, base, pointer);
            for (keyword, child) in schema {
                let pointer = append(pointer, keyword);
                match child {
                    _ if DATA_KEYWORDS.contains(&keyword.as_str()) => {}
                    Value::Object(members) if MAP_KEYWORDS.contains(&keyword.as_str()) => {
                        for (name, member) in members {
                            visit_schemas(member, base, &append(&pointer, name), visit);
                        }
                    }
                    _ => visit_schemas(child, base, &pointer, visit),
                }
            }
        }
        _ => {}
    }
}
