//! The settings in `config.toml` and `agentpost.toml`. Every key is optional.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::error::{Error, Result, ignore_not_found};
use super::fs::{self, FileType};
use crate::format::{Code, Format, SourceText};
use crate::message::{AgentName, MAX_MESSAGE_BYTES};

pub(super) const CONFIG_FILE: &str = "config.toml";

/// The settings of a root.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Globs of file names that are not messages.
    pub(crate) ignore: Option<Globs>,
    /// The directory of custom content schemas, relative to the root.
    pub schemas: Option<PathBuf>,
    /// The number of attempts after which a message moves to `failed/`.
    pub max_attempts: Option<NonZeroU32>,
    /// How often an idle agent is woken in an hour without a user's prompt in between.
    pub max_wakes_per_hour: Option<u16>,
    /// The JSON format that messages are written in, for agents without a setting of their own.
    #[serde(deserialize_with = "deserialize_json_format")]
    pub format: Option<Format>,
    /// The members of each group.
    #[serde(deserialize_with = "deserialize_groups")]
    pub groups: BTreeMap<AgentName, Vec<AgentName>>,
    /// Per-agent settings.
    #[serde(deserialize_with = "deserialize_name_table")]
    pub agents: BTreeMap<AgentName, AgentConfig>,
    /// The settings of the relay to other roots.
    pub relay: Option<RelayConfig>,
    /// The defaults of `validate`.
    pub validate: ValidateConfig,
    /// The directory of the `agentpost.toml` that these settings include.
    #[serde(skip)]
    pub(crate) project_directory: Option<PathBuf>,
}

/// The `[validate]` table. Each key is the default of the option with its name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ValidateConfig {
    /// Whether warnings fail too.
    pub strict: Option<bool>,
    /// Whether the files of a directory are checked as one set.
    pub conversation: Option<bool>,
    /// The problems that are not reported.
    pub ignore: Option<Vec<Code>>,
    /// Globs of the paths to skip, which are relative to the project's directory.
    pub exclude: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Globs {
    pub patterns: Vec<String>,
    set: GlobSet,
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let globs: Result<Vec<Glob>, _> = patterns.iter().map(|it| Glob::new(it)).collect();
        Ok(Self { set: GlobSet::new(globs?)?, patterns })
    }
}

/// The `[relay]` table. Its paths are relative to the root, and it contains no secret itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RelayConfig {
    /// The URL of the NATS server, or a comma-separated list.
    pub url: Option<String>,
    /// The agents whose mailboxes are in other roots.
    pub remote: Vec<AgentName>,
    /// The name of the stream, which is also the first token of its subjects.
    pub stream: Option<AgentName>,
    /// The replica count of a new stream.
    pub replicas: Option<NonZeroU8>,
    /// The size limit of a new stream.
    pub max_bytes: Option<u64>,
    /// Permits a connection without TLS to a server that is not on this machine.
    pub allow_plaintext: bool,
    /// The CA certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client certificate.
    pub cert_file: Option<PathBuf>,
    /// The private key of the client certificate.
    pub key_file: Option<PathBuf>,
    /// The NATS user.
    pub user: Option<String>,
    /// The file with the user's password.
    pub password_file: Option<PathBuf>,
    /// The file with an authentication token.
    pub token_file: Option<PathBuf>,
    /// The file with an NKey seed.
    pub nkey_file: Option<PathBuf>,
    /// A NATS `.creds` file.
    pub creds_file: Option<PathBuf>,
}

/// The settings of one agent.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentConfig {
    /// The JSON format of messages to this agent.
    #[serde(deserialize_with = "deserialize_json_format")]
    pub format: Option<Format>,
    /// Whether it is a queue. A remote queue can be declared only here.
    pub queue: bool,
}

impl Config {
    /// Reads one file. If it is missing, every setting has its default.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let Some(text) = ignore_not_found(read_text(path))? else { return Ok(Self::default()) };
        toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(0, |span| text[..span.start].matches('\n').count());
            let reason = format!("line {}: {}", line + 1, error.message());
            Error::Config { path: path.to_owned(), reason }
        })
    }

    /// Takes each key that `self` lacks from `defaults`, except for `[relay]`.
    pub(super) fn with_defaults(self, defaults: Self) -> Result<Self, String> {
        let (validate, validate_defaults) = (self.validate, defaults.validate);
        let mut agents = defaults.agents;
        for (name, own) in self.agents {
            let merged = agents.entry(name).or_default();
            *merged = AgentConfig {
                format: own.format.or(merged.format),
                queue: own.queue || merged.queue,
            };
        }
        let config = Self {
            ignore: self.ignore.or(defaults.ignore),
            schemas: self.schemas.or(defaults.schemas),
            max_attempts: self.max_attempts.or(defaults.max_attempts),
            max_wakes_per_hour: self.max_wakes_per_hour.or(defaults.max_wakes_per_hour),
            format: self.format.or(defaults.format),
            groups: defaults.groups.into_iter().chain(self.groups).collect(),
            agents,
            project_directory: defaults.project_directory,
            relay: self.relay,
            validate: ValidateConfig {
                strict: validate.strict.or(validate_defaults.strict),
                conversation: validate.conversation.or(validate_defaults.conversation),
                ignore: validate.ignore.or(validate_defaults.ignore),
                exclude: validate.exclude.or(validate_defaults.exclude),
            },
        };
        check_groups(&config.groups).map(|()| config)
    }

    /// The agents whose mailboxes are in other roots.
    pub fn remote(&self) -> &[AgentName] {
        self.relay.as_ref().map_or(&[], |relay| &relay.remote)
    }

    /// Returns the agents that receive a message from `sender` to `name`.
    ///
    /// A group expands to its members and a broadcast to `all_agents`, both without `sender`.
    pub(crate) fn expand_recipient<'a>(
        &'a self,
        name: &'a AgentName,
        sender: Option<&'a AgentName>,
        all_agents: &'a [AgentName],
    ) -> impl Iterator<Item = &'a AgentName> {
        let members = match self.groups.get(name) {
            Some(members) => members,
            None if name.is_broadcast() => all_agents,
            None => std::slice::from_ref(name),
        };
        members.iter().filter(move |&member| member == name || Some(member) != sender)
    }

    pub(crate) fn format_for(&self, agent: &AgentName) -> Option<Format> {
        self.agents.get(agent).and_then(|agent| agent.format).or(self.format)
    }

    pub(crate) fn max_attempts(&self) -> u32 {
        self.max_attempts.map_or(3, NonZeroU32::get)
    }

    pub(crate) fn max_wakes_per_hour(&self) -> u16 {
        self.max_wakes_per_hour.unwrap_or(20)
    }

    pub(crate) fn ignores(&self, name: &str) -> bool {
        self.ignore.as_ref().is_some_and(|globs| globs.set.is_match(name))
    }
}

/// Reads a configuration file, which must be a regular file.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let config_error = |reason| Error::Config { path: path.to_owned(), reason };
    // Opening a pipe would block.
    if let Some(stat) = fs::stat(path)?.filter(|stat| stat.kind != FileType::File) {
        return Err(config_error(format!("it is {}", stat.kind)));
    }
    let bytes = fs::read_input(path, MAX_MESSAGE_BYTES)?.bytes;
    let bytes = bytes.ok_or_else(|| {
        config_error(format!("it exceeds the limit of {MAX_MESSAGE_BYTES} bytes"))
    })?;
    Ok(SourceText::decode(&bytes).text.into_owned())
}

/// TOML keys are case-sensitive and agent names are not, so `Bob` could overwrite `bob`.
fn deserialize_name_table<'de, D, T>(deserializer: D) -> Result<BTreeMap<AgentName, T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let mut table = BTreeMap::new();
    for (key, value) in BTreeMap::<String, T>::deserialize(deserializer)? {
        if table.insert(key.parse().map_err(D::Error::custom)?, value).is_some() {
            return Err(D::Error::custom(format!("{key} is defined twice: names ignore case")));
        }
    }
    Ok(table)
}

fn deserialize_groups<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<AgentName, Vec<AgentName>>, D::Error> {
    let groups = deserialize_name_table(deserializer)?;
    check_groups(&groups).map(|()| groups).map_err(D::Error::custom)
}

fn check_groups(groups: &BTreeMap<AgentName, Vec<AgentName>>) -> Result<(), String> {
    let is_group = |name: &&AgentName| name.is_broadcast() || groups.contains_key(name);
    for (name, members) in groups {
        if name.is_broadcast() {
            return Err(format!("{name} always means everyone; rename the group"));
        }
        if let Some(inner) = members.iter().find(is_group) {
            return Err(format!(
                "the group {name} lists the group {inner}; list its agents instead"
            ));
        }
    }
    Ok(())
}

fn deserialize_json_format<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Format>, D::Error> {
    match String::deserialize(deserializer)?.parse::<Format>() {
        Ok(format) if format.is_json() => Ok(Some(format)),
        _ => Err(D::Error::custom("an inbox's format is \"envelope\" or \"mailbox\"")),
    }
}
