//! The documents that a custom schema can refer to with `$ref`.
//!
//! A reference is only compared with the documents' names and ids, so it cannot reach another file
//! or the network.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, LazyLock};

use jsonschema::{Retrieve, Uri};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

/// The URI of the schema directory. It has a parent, so that `../x.json` does not resolve into it.
pub(super) const BASE_URI: &str = "agentpost:///custom-types/";

/// The path of a document in the schema directory without `.json`, and its contents or its error.
pub(crate) type NestedDocument = (String, Result<Value, String>);
type LoadNested = Box<dyn FnOnce() -> Vec<NestedDocument> + Send>;

#[derive(Clone)]
pub(super) struct Documents {
    /// Each type's name and schema.
    pub types: Arc<[(String, Value)]>,
    /// The documents in subdirectories. Most schemas need none of them.
    nested: Arc<LazyLock<Vec<NestedDocument>, LoadNested>>,
}

impl Documents {
    pub fn new(types: Vec<(String, Value)>, load_nested: LoadNested) -> Self {
        Self { types: types.into(), nested: Arc::new(LazyLock::new(load_nested)) }
    }
}

/// Returns the URI of the schema of the type `name`.
pub(super) fn format_type_uri(name: &str) -> String {
    let reserved = const { &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.') };
    format!("{BASE_URI}{}.json", utf8_percent_encode(name, reserved))
}

fn get_id(schema: &Value) -> Option<&str> {
    schema.get("$id")?.as_str()
}

impl Retrieve for Documents {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let path = percent_decode_str(uri.as_str()).decode_utf8_lossy();
        // A relative `$ref` resolves against its schema's `$id`, where that has one.
        let id_bases = self
            .types
            .iter()
            .filter_map(|(_, schema)| get_id(schema).and_then(|id| id.get(..=id.rfind('/')?)));
        let to_name = |base: &str| path.strip_circumfix(base, ".json");
        let names: Vec<&str> = id_bases.chain([BASE_URI]).filter_map(to_name).collect();
        let is_match = |name: &str, schema: Option<&Value>| {
            names.contains(&name) || schema.and_then(get_id) == Some(uri.as_str())
        };
        if let Some((_, schema)) = self.types.iter().find(|(name, it)| is_match(name, Some(it))) {
            return Ok(schema.clone());
        }
        match self.nested.iter().find(|(name, schema)| is_match(name, schema.as_ref().ok())) {
            Some((_, schema)) => Ok(schema.clone()?),
            None => Err("`$ref` reaches only the files in the schema directory and its \
                         subdirectories, never the network"
                .into()),
        }
    }
}

impl Default for Documents {
    fn default() -> Self {
        Self::new(Vec::new(), Box::new(Vec::new))
    }
}

impl fmt::Debug for Documents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.types.iter().map(|(name, _)| name)).finish()
    }
}
