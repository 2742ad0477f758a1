//! Loads a directory of `<type>.json` schemas.

use std::path::Path;

use serde_json::Value;
use walkdir::WalkDir;

use super::config::read_text;
use super::error::{Error, Result};
use super::file_name;
use super::fs::{self, FileType};
use crate::format::{NestedDocument, Schemas};

/// Reads the custom content schemas in `directory`. They can refer to the files in its subdirectories.
pub fn load_schemas(directory: &Path) -> Result<Schemas> {
    if !fs::stat(directory)?.is_some_and(|stat| stat.kind == FileType::Directory) {
        return Err(Error::Config {
            path: directory.to_owned(),
            reason: "no such schema directory".into(),
        });
    }
    let mut documents = Vec::new();
    for entry in fs::list_directory(directory)? {
        if file_name::is_temporary_or_hidden(&entry.name) {
            continue;
        }
        let Some(kind) = entry.name.strip_suffix(".json") else { continue };
        documents.push((kind.to_owned(), read_schema(&directory.join(&entry.name))?));
    }
    let directory = directory.to_owned();
    Ok(Schemas::with_nested(documents, move || load_nested_documents(&directory)))
}

fn read_schema(path: &Path) -> Result<Value> {
    Schemas::parse_document(&read_text(path)?).map_err(|problem| Error::Config {
        path: path.to_owned(),
        reason: format!("line {}: {problem}", problem.line),
    })
}

/// Reads the JSON files in the subdirectories of `directory`. A symlink must not lead out of it.
fn load_nested_documents(directory: &Path) -> Vec<NestedDocument> {
    let Ok(directory) = directory.canonicalize() else { return Vec::new() };
    let is_inside = |entry: &walkdir::DirEntry| {
        !entry.path_is_symlink()
            || entry.path().canonicalize().is_ok_and(|target| target.starts_with(&directory))
    };
    let read_document = |entry: walkdir::DirEntry| {
        let relative_path = entry.path().strip_prefix(&directory).ok()?.to_str()?;
        let name = relative_path.strip_suffix(".json").filter(|_| entry.depth() > 1)?;
        let schema = read_schema(entry.path()).map_err(|error| error.to_string());
        Some((name.replace(std::path::MAIN_SEPARATOR, "/"), schema))
    };
    let entries = WalkDir::new(&directory).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_inside).flatten().filter_map(read_document).collect()
}
