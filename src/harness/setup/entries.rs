//! The entries that `setup` writes, independent of the settings syntax.

use std::path::Path;
use std::{env, iter};

use agentpost::message::AgentName;
use serde_json::{Value, json};

use super::NAME;
use crate::app::environment::{AGENT_VARIABLE, ROOT_VARIABLE};
use crate::harness::profile::{
    EnvironmentMode, EventKind, ExitGuard, Harness, MAX_IDLE_TIME, WakeMethod,
};
use crate::output::escape::quote_word;

pub const HOOK_TIMEOUT_SECONDS: u64 = 10;
/// Valid in both bash and PowerShell, since committed settings run on any system.
const EXIT_GUARD: &str = "; exit 0";
/// The variables that an MCP server needs from its agent's environment.
pub const AGENT_VARIABLES: [&str; 2] = [AGENT_VARIABLE, ROOT_VARIABLE];

/// How the settings name this program.
#[derive(Clone, Debug)]
pub enum Program {
    /// By name only, so that committed settings work on other machines.
    OnPath,
    Absolute(String),
}

impl Program {
    pub fn find(own_path: String) -> Self {
        let file = format!("{NAME}{}", env::consts::EXE_SUFFIX);
        let directories = env::var_os("PATH").unwrap_or_default();
        let is_on_path =
            env::split_paths(&directories).any(|directory| directory.join(&file).is_file());
        if is_on_path { Self::OnPath } else { Self::Absolute(own_path) }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::OnPath => NAME,
            Self::Absolute(path) => path,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entries {
    pub harness: Harness,
    pub program: Program,
    pub default_name: Option<AgentName>,
    pub queues: Vec<AgentName>,
    pub root: Option<String>,
    pub wake: bool,
    /// The root, if it is outside the project, where a sandbox could not write it.
    pub external_root: Option<String>,
}

impl Entries {
    pub fn build_handlers(&self, kind: EventKind) -> Vec<Value> {
        let units_per_second = self.harness.profile().timeout_units_per_second;
        let command =
            self.format_command(kind, cfg!(windows) && self.harness.profile().uses_powershell);
        let mut handlers = vec![
            json!({ "type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS * units_per_second }),
        ];
        if self.wake && kind == EventKind::Stop {
            let is_exit_code = self.harness.profile().wake_method == Some(WakeMethod::ExitCode);
            let background_key = if is_exit_code { "asyncRewake" } else { "async" };
            handlers.push(json!({
                "type": "command",
                "command": format!("{command} --wake"),
                "timeout": (MAX_IDLE_TIME.as_secs() + HOOK_TIMEOUT_SECONDS) * units_per_second,
                background_key: true,
            }));
        }
        handlers
    }

    /// The regular expression for the tools whose calls cause the event, unless all of them do.
    pub fn build_matcher(&self, kind: EventKind) -> Option<String> {
        let tools = self.harness.profile().edit_tools;
        (kind == EventKind::BeforeEdit).then(|| format!("^({})$", tools.join("|")))
    }

    fn format_command(&self, kind: EventKind, is_powershell: bool) -> String {
        let quote = if is_powershell { quote_for_powershell } else { quote_word };
        let words = [self.program.as_str().into(), "hook".into(), self.harness.to_string()];
        let words: Vec<_> = words.into_iter().chain(self.options()).map(|w| quote(&w)).collect();
        // PowerShell reads a quoted first word as a string, not as a program.
        let call_operator = if is_powershell && words[0].starts_with('\'') { "& " } else { "" };
        let guard = match (self.harness.profile().exit_guard, kind) {
            (ExitGuard::Always, _) | (ExitGuard::BeforeEdit, EventKind::BeforeEdit) => EXIT_GUARD,
            _ => "",
        };
        format!("{call_operator}{}{guard}", words.join(" "))
    }

    pub fn server_arguments(&self) -> Vec<String> {
        let mut arguments = [vec!["mcp".to_owned()], self.options()].concat();
        if self.harness.profile().environment_mode == EnvironmentMode::Interpolated {
            arguments.extend(["--project".into(), "${workspaceFolder}".into()]);
        }
        arguments
    }

    pub fn options(&self) -> Vec<String> {
        let name = self.default_name.iter().map(|name| ["--default-as".into(), name.to_string()]);
        let root = self.root.iter().map(|root| ["--root".into(), root.clone()]);
        let queues = Vec::from_iter(self.queues.iter().map(AgentName::as_str)).join(",");
        let queues = (!queues.is_empty()).then(|| ["--queue".into(), queues]);
        name.chain(queues).chain(root).flatten().collect()
    }
}

fn quote_for_powershell(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    if is_plain {
        return word.to_owned();
    }
    // PowerShell also ends a string at a typographic single quote.
    let is_quote = |c| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    let escaped = word.chars().flat_map(|c| iter::repeat_n(c, 1 + usize::from(is_quote(c))));
    format!("'{}'", String::from_iter(escaped))
}

/// Whether `setup` could have written `command`, with any program path and options. A compound
/// command is the user's own.
pub fn is_our_hook(command: &str) -> bool {
    let command = command.strip_suffix(EXIT_GUARD).unwrap_or(command);
    let words = shlex::split(command.trim_start_matches("& ")).unwrap_or_default();
    let [program, subcommand, rest @ ..] = words.as_slice() else { return false };
    let is_compound =
        rest.iter().any(|word| ["&&", "||", "|"].contains(&word.as_str()) || word.ends_with(';'));
    is_this_program(program) && subcommand == "hook" && !is_compound
}

/// Such an entry is never overwritten.
pub const FOREIGN_SERVER_ERROR: &str =
    "it has an MCP server named agentpost that runs another program";

/// Whether `program` is agentpost, by any path.
pub fn is_this_program(program: &str) -> bool {
    let program = Path::new(program);
    program.file_stem().is_some_and(|stem| stem == NAME)
        || env::current_exe().is_ok_and(|path| path == program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powershell_command_is_quoted_and_recognized() {
        let entries = Entries {
            harness: Harness::Gemini,
            program: Program::Absolute("C:/Program Files/agentpost.exe".into()),
            default_name: "007".parse().ok(),
            root: Some(r"C:\it's $mail".into()),
            queues: Vec::new(),
            wake: false,
            external_root: None,
        };
        let expected = r"& 'C:/Program Files/agentpost.exe' hook gemini --default-as '007' --root 'C:\it''s $mail'; exit 0";
        assert_eq!(entries.format_command(EventKind::Start, true), expected);
        assert!(is_our_hook(expected));
    }
}
