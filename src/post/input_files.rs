//! Expansion of path arguments to files.

use std::path::{self, Path, PathBuf};

use globset::{Glob, GlobSet};
use walkdir::{DirEntry, WalkDir};

use crate::store::config::Config;
use crate::store::root::DEFAULT_NAME;
use crate::store::{self, FileType, Operation, State, file_name};

/// Matches each file argument, and the files in each directory argument, recursively.
#[derive(Clone, Debug)]
pub struct FileMatcher {
    extensions: &'static [&'static str],
    exclude: GlobSet,
    skipped_directory: Option<PathBuf>,
    config: Config,
    /// The globs of the settings.
    project_exclude: GlobSet,
}

/// The result of [`FileMatcher::expand_paths`].
#[derive(Debug, Default)]
pub struct MatchedFiles {
    /// The files to read, sorted by path within each directory argument.
    pub files: Vec<PathBuf>,
    /// The number of files that did not match.
    pub skipped_count: usize,
    /// Those of them that no pattern excluded, and each hidden root in a directory.
    pub unmatched: Vec<PathBuf>,
    /// The directories named `inbox` or `outbox`, including empty ones.
    pub mailbox_directories: Vec<PathBuf>,
    /// The directory arguments without a matching file.
    pub empty_directories: Vec<PathBuf>,
    /// The paths that do not exist or cannot be listed.
    pub errors: Vec<store::Error>,
}

impl FileMatcher {
    /// In a directory, matches non-hidden files with one of `extensions`, or with any if it is empty.
    ///
    /// Paths that match a pattern in `exclude` are skipped. Fails if a pattern is not a valid glob.
    pub fn new(
        extensions: &'static [&'static str],
        exclude: &[String],
    ) -> Result<Self, impl std::error::Error + Send + Sync + use<>> {
        Ok::<_, globset::Error>(Self {
            extensions,
            exclude: build_glob_set(exclude)?,
            project_exclude: GlobSet::empty(),
            skipped_directory: None,
            config: Config::default(),
        })
    }

    /// Skips the files that are directly in `directory`.
    pub fn skip_directory(&mut self, directory: &Path) {
        self.skipped_directory = path::absolute(directory).ok();
    }

    /// Skips what `config` excludes, and what it ignores in mailbox directories.
    pub fn apply_settings(
        &mut self,
        config: &Config,
    ) -> Result<(), impl std::error::Error + use<>> {
        self.config = config.clone();
        let patterns = config.validate.exclude.iter().flatten();
        build_glob_set(&Vec::from_iter(patterns.map(|it| it.trim_prefix('/').to_owned())))
            .map(|globs| self.project_exclude = globs)
    }

    /// Expands `paths` to the matching files.
    pub fn expand_paths<P: AsRef<Path>>(&self, paths: impl IntoIterator<Item = P>) -> MatchedFiles {
        let mut matched = MatchedFiles::default();
        for path in paths {
            let path = path.as_ref();
            match store::stat(path) {
                Ok(Some(stat)) if stat.kind == FileType::Directory => {
                    self.walk_directory(path, &mut matched)
                }
                Ok(Some(_)) if self.accepts_file(path) => matched.files.push(path.to_owned()),
                Ok(Some(_)) => matched.skipped_count += 1,
                Ok(None) => matched.errors.push(store::Error::not_found(path)),
                Err(error) => matched.errors.push(error),
            }
        }
        matched
    }

    /// Whether `file` is neither excluded, ignored nor in the skipped directory.
    pub(super) fn accepts_file(&self, file: &Path) -> bool {
        let is_parent = |directory: &PathBuf| {
            path::absolute(file).is_ok_and(|file| file.parent() == Some(directory))
        };
        !(self.is_excluded(file)
            || self.is_ignored(file)
            || self.skipped_directory.as_ref().is_some_and(is_parent))
    }

    fn is_ignored(&self, file: &Path) -> bool {
        let get_name = |path: &Path| Some(path.file_name()?.to_str()?.to_owned());
        self.config.ignore.is_some()
            && get_name(file).is_some_and(|name| {
                self.config.ignores(&name) && file_name::parse_id(&name).is_none()
            })
            && file.parent().and_then(get_name).is_some_and(|name| name.parse::<State>().is_ok())
    }

    fn walk_directory(&self, directory: &Path, matched: &mut MatchedFiles) {
        let mut hidden_roots = Vec::new();
        let is_visible = |entry: &DirEntry| {
            if entry.depth() > 0
                && entry.file_name() == DEFAULT_NAME
                && !self.is_excluded(entry.path())
            {
                hidden_roots.push(entry.path().to_owned());
            }
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let start = matched.files.len();
        for entry in WalkDir::new(directory).into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) if self.is_mailbox_directory(&entry) => {
                    matched.mailbox_directories.push(entry.into_path())
                }
                Ok(entry) if entry.depth() == 0 || entry.file_type().is_dir() => {}
                Ok(entry) if self.accepts_entry(&entry) => matched.files.push(entry.into_path()),
                Ok(entry) => {
                    matched.skipped_count += 1;
                    matched
                        .unmatched
                        .extend(self.accepts_file(entry.path()).then(|| entry.into_path()));
                }
                Err(error) => {
                    let (path, cause) =
                        (error.path().unwrap_or(directory).to_owned(), error.into());
                    matched.errors.push(store::Error::Io {
                        operation: Operation::List,
                        path,
                        cause,
                    });
                }
            }
        }
        matched.unmatched.extend(hidden_roots);
        if matched.files.len() == start && !self.is_excluded(directory) {
            matched.empty_directories.push(directory.to_owned());
        }
        matched.files[start..].sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    }

    fn is_mailbox_directory(&self, entry: &DirEntry) -> bool {
        let has_name = |state: State| entry.file_name() == state.as_str();
        entry.file_type().is_dir()
            && [State::Inbox, State::Outbox].into_iter().any(has_name)
            && !self.is_excluded(entry.path())
    }

    fn accepts_entry(&self, entry: &DirEntry) -> bool {
        let extension = entry.path().extension().unwrap_or_default();
        let has_extension = self.extensions.is_empty()
            || self.extensions.iter().any(|expected| extension.eq_ignore_ascii_case(expected));
        // A dangling symlink is accepted, so that it is reported.
        let is_file =
            || entry.file_type().is_file() || entry.path().is_file() || !entry.path().exists();
        has_extension && is_file() && self.accepts_file(entry.path())
    }

    fn is_excluded(&self, path: &Path) -> bool {
        // The result must not depend on the working directory.
        let is_excluded_by_settings = || {
            let project =
                self.config.project_directory.as_ref().and_then(|it| it.canonicalize().ok());
            let canonical = path.canonicalize().ok();
            let relative = canonical.as_ref().and_then(|it| it.strip_prefix(project?).ok());
            matches_any_part(&self.project_exclude, relative.unwrap_or(path))
        };
        matches_any_part(&self.exclude, path)
            || !self.project_exclude.is_empty() && is_excluded_by_settings()
    }
}

fn build_glob_set(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    let to_glob =
        |pattern: &String| Glob::new(pattern.trim_start_matches("./").trim_end_matches('/'));
    GlobSet::new(patterns.iter().map(to_glob).collect::<Result<Vec<_>, _>>()?)
}

/// Whether one of `globs` matches any suffix of `path` or of one of its ancestors.
fn matches_any_part(globs: &GlobSet, path: &Path) -> bool {
    let has_matching_suffix = |path: &Path| {
        let mut rest = path.components();
        while !globs.is_match(rest.as_path()) {
            if rest.next().is_none() {
                return false;
            }
        }
        true
    };
    !globs.is_empty() && path.ancestors().any(has_matching_suffix)
}
