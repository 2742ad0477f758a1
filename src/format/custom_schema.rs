//! Custom content types, each described by a JSON Schema.

use std::collections::HashSet;
use std::sync::OnceLock;

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::content::wrap_body;
use super::json_error;
use super::metered::{MeteredJson, map_errors};
use super::problem::{Code, Position, Problem, ProblemCollector, first_char, truncate_chars};
use super::schema_documents::{BASE_URI, Documents, NestedDocument, format_type_uri};
use crate::message::{Json, JsonKind};

const MAX_PROBLEM_COUNT: usize = 100;
const MAX_ERROR_CHARS: usize = 200;

/// The JSON Schemas of custom content types.
#[derive(Debug, Default)]
pub struct Schemas(Vec<Schema>);

#[derive(Debug)]
pub(super) struct Schema {
    documents: Documents,
    index: usize,
    /// Compiling costs more than a whole `send`, so it is deferred until first use.
    validator: OnceLock<Result<Validator<MeteredJson>, String>>,
}

impl Schemas {
    /// Takes each type's name and schema. A schema can refer to another as `<type>.json`.
    pub fn new(documents: Vec<(String, Value)>) -> Self {
        Self::with_nested(documents, Vec::new)
    }

    /// Like [`new`](Self::new). `load_nested` runs when a `$ref` first names another document.
    pub(crate) fn with_nested(
        types: Vec<(String, Value)>,
        load_nested: impl FnOnce() -> Vec<NestedDocument> + Send + 'static,
    ) -> Self {
        let documents = Documents::new(types, Box::new(load_nested));
        let schema =
            |index| Schema { documents: documents.clone(), index, validator: OnceLock::new() };
        Self((0..documents.types.len()).map(schema).collect())
    }

    /// Parses the text of one schema.
    pub(crate) fn parse_document(text: &str) -> Result<Value, Problem> {
        if let Err(error) = Json::parse(text) {
            let mut problems = ProblemCollector::new(text);
            json_error::add_syntax_error(text, &error, &mut problems);
            return Err(problems.into_sorted(Position::START).swap_remove(0));
        }
        serde_json::from_str(text).map_err(|error| {
            let message = "the JSON has an out-of-range number, an unpaired UTF-16 surrogate or too many levels";
            let problem = Problem::new(Code::InvalidJson, message, "correct the JSON here");
            Problem { line: error.line(), column: error.column(), ..problem }
        })
    }

    /// Compiles the schemas and returns the first error.
    pub fn find_compile_error(&self) -> Option<&str> {
        self.0.iter().find_map(|schema| schema.validator().as_ref().err()).map(String::as_str)
    }

    /// Returns the type that `kind` declares for the field at `path`, if it has one non-null type.
    pub(crate) fn field_type<'a>(
        &self,
        kind: &str,
        path: impl IntoIterator<Item = &'a str>,
    ) -> Option<JsonKind> {
        let schema = self.get(kind)?.document();
        let field = path.into_iter().try_fold(schema, |schema, key| schema["properties"].get(key));
        let name = match &field?["type"] {
            Value::Array(names) => match names.as_slice() {
                [name] => name,
                [null, name] | [name, null] if null == "null" => name,
                _ => return None,
            },
            name => name,
        };
        match name.as_str()? {
            "integer" | "number" => Some(JsonKind::Number),
            "boolean" => Some(JsonKind::Boolean),
            "array" => Some(JsonKind::Array),
            "object" => Some(JsonKind::Object),
            "string" => Some(JsonKind::String),
            _ => None,
        }
    }

    pub(super) fn get(&self, kind: &str) -> Option<&Schema> {
        self.0.iter().find(|schema| schema.type_name().eq_ignore_ascii_case(kind))
    }

    pub(super) fn type_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Schema::type_name)
    }

    /// The URI of each type's schema, in the order of [`type_names`](Self::type_names).
    pub(super) fn type_uris(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|schema| format_type_uri(schema.name()))
    }

    /// Embeds the documents that `schema` refers to.
    pub(super) fn bundle(&self, schema: &Value) -> Result<Value, String> {
        let documents = self.0.first().map_or_default(|schema| schema.documents.clone());
        let options = jsonschema::options_for::<MeteredJson>().with_retriever(documents);
        options.bundle(schema).map_err(|error| error.to_string())
    }
}

impl Schema {
    fn name(&self) -> &str {
        &self.documents.types[self.index].0
    }

    fn type_name(&self) -> &str {
        self.name().trim_end_matches(".schema")
    }

    fn document(&self) -> &Value {
        &self.documents.types[self.index].1
    }

    fn validator(&self) -> &Result<Validator<MeteredJson>, String> {
        self.validator.get_or_init(|| {
            jsonschema::options_for()
                .with_base_uri(BASE_URI)
                .with_retriever(self.documents.clone())
                .should_validate_formats(true)
                .build(self.document())
                .map_err(|error| format!("{}.json is not a usable schema: {error}", self.name()))
        })
    }

    /// Validates `body`, the value of the top-level `key`.
    pub fn check(&self, key: &str, body: Json, problems: &mut ProblemCollector) {
        let errors =
            self.find_errors(key, body).unwrap_or_else(|error| vec![(String::new(), error)]);
        // Branches that refer to the same schema each report its errors.
        let mut seen = HashSet::new();
        for (pointer, message) in errors.iter().filter(|error| seen.insert(*error)) {
            let hint = format!("see the schema {}.json", self.name());
            let message = truncate_chars(message, MAX_ERROR_CHARS);
            let problem = Problem::new(Code::SchemaViolation, message, hint);
            problems.add(
                resolve_pointer(body, pointer),
                problem.with_pointer(format!("/{key}{pointer}")),
            );
        }
    }

    /// Returns the pointer and message of each violation, or one error for the whole `body`.
    fn find_errors(&self, key: &str, body: Json) -> Result<Vec<(String, String)>, String> {
        let validator = self.validator().as_ref()?;
        let content = wrap_body(body).map_or_else(|| body.text().to_owned(), |body| body.to_json());
        let value = serde_json::from_str(&content).map_err(|error| error.to_string())?;
        let describe = |error: ValidationError| {
            (error.instance_path().to_string(), truncate_chars(&error.to_string(), MAX_ERROR_CHARS))
        };
        match map_errors(validator, &value, content.len(), MAX_PROBLEM_COUNT, describe) {
            Some(errors) if errors.is_empty() => Err(format!("`{key}` does not match its schema")),
            errors => Ok(errors.unwrap_or_default()),
        }
    }
}

/// Resolves `pointer` to the source text of a scalar, or the opening bracket of a container.
fn resolve_pointer<'a>(root: Json<'a>, pointer: &str) -> &'a str {
    let step = |value: Json<'a>, token: &str| match value.kind() {
        JsonKind::Array => value.as_array()?.get(token.parse::<usize>().ok()?).copied(),
        _ => value.get(&token.replace("~1", "/").replace("~0", "~")),
    };
    let value = pointer.split('/').skip(1).try_fold(root, step).unwrap_or(root);
    match value.kind() {
        JsonKind::Array | JsonKind::Object => first_char(value.text()),
        _ => value.text(),
    }
}
