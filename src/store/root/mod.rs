//! A root: a directory of mailboxes.

mod format_detection;
mod protection;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};

use super::config::{CONFIG_FILE, Config};
use super::error::{Error, Operation, Result};
use super::fs::{self, FileType, Filesystem};
use super::git::GITIGNORE;
use super::git::stub::{GIT, has_stub};
use super::mailbox::{Mailbox, State, WORK_DIRECTORY};
use super::permissions::share_root;
use super::project::{find_project_file_of_root, load_settings};
use crate::format::Format;
use crate::message::{AgentName, Timestamp};

pub(crate) const DEFAULT_NAME: &str = ".agentpost";
const IGNORE_ALL: &[u8] = b"*\n";
/// Marks a root that was initialized in an existing directory, which gets no `.gitignore`.
const INITIALIZED_FILE: &str = ".initialized";
const RELAY_DIRECTORY: &str = ".relay";
pub(super) const ATTACHMENT_DIRECTORY: &str = ".attachments";
const MAX_SUGGESTION_COUNT: usize = 8;

/// Who can use a new root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Only its owner.
    #[default]
    Private,
    /// Its owner's group too.
    Shared,
}

/// A directory of mailboxes, with its configuration.
#[derive(Clone, Debug)]
pub struct Root {
    path: PathBuf,
    config: Arc<Config>,
    filesystem: Filesystem,
    /// The directory's mtime when it was opened.
    modified: Timestamp,
    protection_check: Arc<Once>,
    detected_format: Arc<OnceLock<Option<Format>>>,
}

impl Root {
    /// Opens an existing directory, and loads its `config.toml` and its project's `agentpost.toml`.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let Some(stat) = fs::stat(&path)? else { return Err(Error::RootNotFound(path)) };
        if stat.kind != FileType::Directory {
            let cause = std::io::ErrorKind::NotADirectory.into();
            return Err(Error::Io { operation: Operation::UseAsRoot, path, cause });
        }
        let root = Self {
            config: load_settings(find_project_file_of_root(&path).as_deref(), Some(&path))?.into(),
            filesystem: Filesystem::from_stat(&stat),
            modified: stat.modified,
            ..Self::new_unchecked(path)
        };
        root.check_names()?;
        Ok(root)
    }

    /// Fails if the root has been moved or deleted since it was opened.
    pub fn check_exists(&self) -> Result<()> {
        fs::stat(&self.path)?.map(drop).ok_or_else(|| Error::RootNotFound(self.path.clone()))
    }

    /// A group or remote agent with the name of a mailbox would silently get that agent's messages.
    fn check_names(&self) -> Result<()> {
        let config_error = |reason| {
            let own_file = self.path.join(CONFIG_FILE);
            let project_file = find_project_file_of_root(&self.path).filter(|_| {
                Config::read(&own_file).is_ok_and(|it| it.groups.is_empty() && it.relay.is_none())
            });
            Err(Error::Config { path: project_file.unwrap_or(own_file), reason })
        };
        if let Some(name) = self.config.remote().iter().find(|name| self.is_group(name)) {
            return config_error(format!("{name} is listed as remote, but is a group"));
        }
        if self.config.groups.is_empty() && self.config.remote().is_empty() {
            return Ok(());
        }
        for mailbox in self.list_candidate_mailboxes()? {
            let name = mailbox.name();
            if self.config.groups.contains_key(name) && mailbox.exists()? {
                return config_error(format!("the group {name} has the name of a mailbox"));
            }
            if self.is_remote(name) && mailbox.exists()? {
                return config_error(format!("{name} is listed as remote, but has a mailbox here"));
            }
        }
        Ok(())
    }

    /// Opens a root, and creates it if it is missing. Git ignores a new root.
    ///
    /// [`Access::Shared`] also gives the group access to an existing root.
    pub fn create(path: impl Into<PathBuf>, access: Access) -> Result<Self> {
        let path = path.into();
        let filesystem =
            if access == Access::Shared { Filesystem::SHARED } else { Filesystem::PRIVATE };
        let is_new = filesystem.create_root(&path)?;
        if is_new {
            filesystem.write_new(&path.join(GITIGNORE), IGNORE_ALL, None)?;
        } else if access == Access::Shared {
            Self::open(&path)?.share_with_group()?;
        }
        let root = Self::open(path)?;
        if is_new {
            root.protect_from_git_clean();
        } else if !root.is_initialized() && !contains_mailboxes(&root.path) {
            // Without it the format is detected, which only costs time.
            let _ = root.filesystem.write_new(&root.path.join(INITIALIZED_FILE), b"", None);
        }
        Ok(root)
    }

    /// Shares the mailboxes and the configuration, but no other content of the directory.
    fn share_with_group(&self) -> Result<()> {
        let (mailboxes, schemas) = (self.mailboxes()?, self.schemas_directory());
        share_root(&self.path, |path| {
            [CONFIG_FILE, GITIGNORE, ATTACHMENT_DIRECTORY, RELAY_DIRECTORY, WORK_DIRECTORY]
                .iter()
                .any(|name| path.ends_with(name))
                || path.ends_with(GIT) && has_stub(&self.path)
                || mailboxes.iter().any(|mailbox| mailbox.path() == path)
                || schemas.as_ref().is_some_and(|schemas| schemas.starts_with(path))
        })
    }

    /// A root that need not exist, for a dry run.
    pub fn new_unchecked(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            config: Arc::default(),
            filesystem: Filesystem::PRIVATE,
            modified: Timestamp::default(),
            protection_check: Arc::new(Once::new()),
            detected_format: Arc::default(),
        }
    }

    /// The same root with another configuration.
    #[must_use]
    pub fn with_config(self, config: Config) -> Self {
        Self { config: config.into(), ..self }
    }

    /// The root's directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The root's configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The JSON format for messages to `agent`: the configured one, else the mailbox format if
    /// another program created the root and uses that format.
    pub(crate) fn resolve_format(&self, agent: &AgentName) -> Option<Format> {
        let detect =
            || (!self.is_initialized() && self.uses_mailbox_format()).then_some(Format::Mailbox);
        self.config.format_for(agent).or_else(|| *self.detected_format.get_or_init(detect))
    }

    fn is_initialized(&self) -> bool {
        self.has_generated_gitignore() || fs::exists(&self.path.join(INITIALIZED_FILE))
    }

    /// The size is enough: no other useful `.gitignore` is that short.
    fn has_generated_gitignore(&self) -> bool {
        let stat = fs::stat(&self.path.join(GITIGNORE));
        matches!(stat, Ok(Some(stat)) if stat.size == IGNORE_ALL.len() as u64)
    }

    /// The directory of custom content schemas, if one is configured.
    pub fn schemas_directory(&self) -> Option<PathBuf> {
        self.config.schemas.as_ref().map(|directory| self.path.join(directory))
    }

    /// Lists the mailboxes, sorted by name.
    pub fn mailboxes(&self) -> Result<Vec<Mailbox>> {
        let mut mailboxes = self.list_candidate_mailboxes()?;
        // An inaccessible one is kept, so that using it reports the error.
        mailboxes.retain(|mailbox| mailbox.exists().unwrap_or(true));
        mailboxes.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(mailboxes)
    }

    /// Lists every directory whose name is a valid agent name, without a `stat` of each.
    pub(crate) fn list_candidate_mailboxes(&self) -> Result<Vec<Mailbox>> {
        let mut entries = fs::list_directory(&self.path)?;
        // The parser accepts a leading `@`, but a mailbox directory has none.
        entries.retain(|entry| entry.kind != FileType::File && !entry.name.starts_with('@'));
        let names = entries.iter().filter_map(|entry| entry.name.parse().ok());
        Ok(names.map(|name| self.mailbox_unchecked(name)).collect())
    }

    /// Finds the mailbox of `name`, ignoring case.
    pub fn mailbox(&self, name: &AgentName) -> Result<Mailbox> {
        let exact = self.mailbox_unchecked(name.clone());
        if exact.exists()? {
            return Ok(exact);
        }
        let mailboxes = self.mailboxes()?;
        if let Some(mailbox) = mailboxes.iter().find(|mailbox| mailbox.name() == name) {
            return Ok(mailbox.clone());
        }
        if self.is_group(name) {
            return Err(Error::ReservedName(name.clone()));
        }
        if self.is_remote(name) {
            return Err(Error::RemoteAgent(name.clone()));
        }
        let known = mailboxes.iter().map(Mailbox::name).chain(self.config.groups.keys());
        let suggestions = suggest_names(name, known.chain(self.config.remote()));
        Err(Error::UnknownAgent { name: name.clone(), root: self.path.clone(), suggestions })
    }

    /// Finds or creates the mailbox of `name`, with its `inbox/`, `outbox/` and `archive/`.
    pub fn create_mailbox(&self, name: &AgentName) -> Result<Mailbox> {
        if self.is_group(name) {
            return Err(Error::ReservedName(name.clone()));
        }
        let mailbox = match self.mailbox(name) {
            Err(Error::UnknownAgent { .. }) => self.mailbox_unchecked(name.clone()),
            found => found?,
        };
        if self.filesystem.create_directory(mailbox.path())? {
            self.protect_directory(mailbox.path());
        }
        if mailbox.is_retired() {
            mailbox.set_retired(false)?;
        }
        for state in [State::Inbox, State::Outbox, State::Archive] {
            self.filesystem.create_directory(&mailbox.directory(state))?;
        }
        Ok(mailbox)
    }

    /// Whether `name` is a group or the broadcast address.
    pub fn is_group(&self, name: &AgentName) -> bool {
        name.is_broadcast() || self.config.groups.contains_key(name)
    }

    /// Whether the mailbox of `name` is in another root.
    pub fn is_remote(&self, name: &AgentName) -> bool {
        self.config.remote().contains(name)
    }

    /// The mailbox of `name`, or a placeholder for a remote agent.
    pub(crate) fn resolve_recipient(&self, name: &AgentName) -> Result<Mailbox> {
        match self.config.remote().iter().find(|remote| *remote == name) {
            Some(remote) => Ok(self.mailbox_unchecked(remote.clone())),
            None => self.open_active_mailbox(name),
        }
    }

    /// The mailbox of `name`, unless that is retired.
    pub(crate) fn open_active_mailbox(&self, name: &AgentName) -> Result<Mailbox> {
        let mailbox = self.mailbox(name)?;
        if mailbox.is_retired() { Err(Error::RetiredAgent(name.clone())) } else { Ok(mailbox) }
    }

    /// The hidden mailbox from which the messages of the remote agent `name` are delivered.
    pub(crate) fn spool_mailbox(&self, name: &AgentName) -> Mailbox {
        let path = self.relay_directory().join(name.as_str().to_ascii_lowercase());
        Mailbox::new(path, name.clone(), self.filesystem, Arc::clone(&self.config))
    }

    /// A placeholder whose `.work/` has the locks and caches that concern the whole root.
    pub(crate) fn root_mailbox(&self) -> Mailbox {
        let config = Arc::clone(&self.config);
        Mailbox::new(self.path.clone(), AgentName::unknown(), self.filesystem, config)
    }

    pub(super) fn relay_directory(&self) -> PathBuf {
        self.path.join(RELAY_DIRECTORY)
    }

    pub(super) fn create_relay_directory(&self) -> Result<()> {
        self.create_hidden_directory(RELAY_DIRECTORY)
    }

    /// Creates a hidden directory that, unlike `.work/`, must be durable.
    pub(super) fn create_hidden_directory(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if self.filesystem.create_directory(&path)? {
            self.protect_directory(&path);
            fs::sync(&self.path)?;
        }
        Ok(())
    }

    pub(super) fn filesystem(&self) -> Filesystem {
        self.filesystem
    }

    /// The mailbox that `name` would have, whether or not it exists.
    pub(crate) fn mailbox_unchecked(&self, name: AgentName) -> Mailbox {
        Mailbox::new(self.path.join(name.as_str()), name, self.filesystem, Arc::clone(&self.config))
    }
}

pub(super) fn contains_mailboxes(path: &Path) -> bool {
    let root = Root::new_unchecked(path);
    root.list_candidate_mailboxes()
        .unwrap_or_default()
        .iter()
        .any(|mailbox| mailbox.exists().unwrap_or(false))
}

/// Whether `file` is in a mailbox of `explicit_root`, or of a root that agentpost has created or used.
pub fn is_in_live_mailbox(file: &Path, explicit_root: Option<&Path>) -> bool {
    let explicit_root = explicit_root.and_then(|root| root.canonicalize().ok());
    let is_live_mailbox = |directory: &Path| {
        let (parent, name) = directory.parent().zip(directory.file_name()?.to_str())?;
        let root = Root::new_unchecked(parent);
        let is_live = parent.ends_with(DEFAULT_NAME)
            || explicit_root.as_deref() == Some(parent)
            || root.is_initialized()
            || fs::exists(&directory.join(WORK_DIRECTORY));
        let is_mailbox = |name| root.mailbox_unchecked(name).exists().unwrap_or(true);
        Some(is_live && (name == RELAY_DIRECTORY || name.parse().is_ok_and(is_mailbox)))
    };
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    file.ancestors().skip(1).any(|directory| is_live_mailbox(directory) == Some(true))
}

/// Whether most directories in `path` are mailboxes, or agentpost has already used one.
pub(super) fn is_unambiguous_root(path: &Path) -> bool {
    let directories = Root::new_unchecked(path).list_candidate_mailboxes().unwrap_or_default();
    let mailboxes: Vec<_> =
        directories.iter().filter(|directory| directory.exists().unwrap_or(false)).collect();
    let is_in_use = |mailbox: &&Mailbox| fs::exists(&mailbox.work_directory());
    2 * mailboxes.len() > directories.len() || mailboxes.iter().any(is_in_use)
}

/// The known names that `name` may be a typo of. Those that differ only in punctuation win.
fn suggest_names<'a>(
    name: &AgentName,
    known: impl Iterator<Item = &'a AgentName>,
) -> Vec<AgentName> {
    let (equivalent, similar): (Vec<_>, Vec<_>) = known
        .filter(|known| known.is_similar_to(name))
        .partition(|known| known.normalize() == name.normalize());
    let best = if equivalent.is_empty() { similar } else { equivalent };
    best.into_iter().take(MAX_SUGGESTION_COUNT).cloned().collect()
}
