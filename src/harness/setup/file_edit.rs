//! Edits a user's file in memory, and replaces it atomically.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::app::error::{CommandError, ExitStatus};
use crate::app::replace::replace_file;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EditStatus {
    Created,
    Updated,
    Removed,
    Unchanged,
}

/// A file's current and planned contents. An empty `after` means that the file is removed.
#[derive(Debug)]
pub struct FileEdit {
    /// The path relative to the project.
    name: &'static str,
    path: PathBuf,
    before: Option<String>,
    after: String,
}

impl FileEdit {
    pub fn open(project: &Path, name: &'static str) -> Result<Self> {
        let path = project.join(name);
        let before = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => None,
            Ok(metadata) if !metadata.is_file() => {
                return Err(invalid_settings_error(name, "it is not a regular file"));
            }
            _ => {
                let bytes = fs::read(&path).with_context(|| format!("cannot read {name}"))?;
                let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
                Some(text.ok_or_else(|| invalid_settings_error(name, "it is not UTF-8"))?)
            }
        };
        Ok(Self { name, path, after: before.clone().unwrap_or_default(), before })
    }

    /// Applies `edit` to the text, and preserves its byte order mark and line endings.
    pub fn modify(mut self, edit: impl FnOnce(&str) -> Result<String>) -> Result<Self> {
        let byte_order_mark =
            if self.after.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
        let text = &self.after[byte_order_mark.len()..];
        let is_crlf =
            text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
        let text = if is_crlf { text.replace("\r\n", "\n") } else { text.to_owned() };
        let edited = edit(&text)
            .map_err(|error| invalid_settings_error(self.name, &format!("{error:#}")))?;
        if edited != text {
            let edited = if is_crlf { edited.replace('\n', "\r\n") } else { edited };
            self.after =
                if edited.is_empty() { edited } else { format!("{byte_order_mark}{edited}") };
        }
        let is_read_only = fs::metadata(&self.path).is_ok_and(|it| it.permissions().readonly());
        if is_read_only && self.status() != EditStatus::Unchanged {
            return Err(invalid_settings_error(self.name, "it is read-only"));
        }
        Ok(self)
    }

    pub fn status(&self) -> EditStatus {
        match &self.before {
            before if before.as_deref().unwrap_or_default() == self.after => EditStatus::Unchanged,
            None => EditStatus::Created,
            Some(_) if self.after.is_empty() && !self.path.is_symlink() => EditStatus::Removed,
            Some(_) => EditStatus::Updated,
        }
    }

    /// Returns the path, relative to `project` if it is inside it.
    pub fn format_path(&self, project: &Path) -> String {
        let is_inside = self.path == project.join(self.name);
        if is_inside { self.name.to_owned() } else { self.path.display().to_string() }
    }

    pub fn apply(&self) -> Result<()> {
        match self.status() {
            EditStatus::Unchanged => Ok(()),
            EditStatus::Removed => self.remove(),
            EditStatus::Created | EditStatus::Updated => self.write(),
        }
        .with_context(|| format!("cannot write {}", self.name))
    }

    fn write(&self) -> io::Result<()> {
        let is_empty_json = self.after.is_empty() && self.name.ends_with(".json");
        replace_file(&self.path, if is_empty_json { "{}\n" } else { &self.after }.as_bytes())
    }

    /// Removes the file, and the directories inside the project that become empty.
    fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        let mut directories = self.path.ancestors().skip(1).take(self.name.matches('/').count());
        let _ = directories.try_for_each(fs::remove_dir);
        Ok(())
    }
}

fn invalid_settings_error(name: &str, reason: &str) -> anyhow::Error {
    let message = format!("cannot edit {name}: {reason}");
    let hint = "no file was changed; correct this one, and run `setup` again";
    CommandError::new(ExitStatus::Invalid, "invalid-settings", message, hint).into()
}
