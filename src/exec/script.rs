//! An approximate parse of a shell command, to name the program behind an exit 126 or 127.

/// Shell keywords, and programs that run their arguments as a command.
const PREFIXES: [&str; 14] = [
    "!", "{", "do", "elif", "else", "env", "exec", "if", "nice", "nohup", "then", "timeout",
    "until", "while",
];
/// Builtins after which `PATH` may differ from this process's.
const PATH_CHANGING_BUILTINS: [&str; 3] = [".", "export", "source"];

/// The literal words of `script` in command position, except for the functions that it defines.
pub fn list_programs(script: &str) -> Vec<String> {
    let (mut programs, mut functions, mut is_in_case) = (Vec::new(), Vec::new(), false);
    let mut has_changed_directory = false;
    for (command, separator) in split_commands(script) {
        let words: Vec<String> = shlex::Shlex::new(command).collect();
        // A number is the duration of `timeout`.
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c.is_ascii_digit())
        };
        let Some(word) = words.iter().find(|word| !is_prefix(word)) else { continue };
        if PATH_CHANGING_BUILTINS.contains(&word.as_str()) || words[0].starts_with("PATH=") {
            break;
        }
        is_in_case |= word == "case";
        has_changed_directory |= word == "cd";
        let is_relative_path = word.contains('/') && !word.starts_with(['/', '~']);
        match separator {
            '(' => functions.push(word.clone()),
            // A pattern.
            ')' if is_in_case => {}
            _ if has_changed_directory && is_relative_path => {}
            _ => programs.extend(expand_literal(word)),
        }
    }
    programs.retain(|program| !functions.contains(program));
    programs
}

/// `None` for an option, or a word whose value only the shell knows.
fn expand_literal(word: &str) -> Option<String> {
    if word.starts_with('-') || word.contains(['$', '`', '*', '?', '<', '>']) {
        return None;
    }
    match word.strip_prefix("~/") {
        Some(rest) => Some(std::env::home_dir()?.join(rest).to_str()?.to_owned()),
        None => (!word.starts_with('~')).then(|| word.to_owned()),
    }
}

/// Each simple command, and the unquoted character that ends it.
fn split_commands(script: &str) -> Vec<(&str, char)> {
    let (mut commands, mut start, mut quote, mut previous) = (Vec::new(), 0, None, ' ');
    for (index, character) in script.char_indices() {
        match (quote, character) {
            _ if previous == '\\' && quote != Some('\'') => {}
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '&') if matches!(previous, '<' | '>') => {}
            (None, ';' | '&' | '|' | '\n' | '(' | ')') => {
                commands.push((&script[start..index], character));
                start = index + 1;
            }
            _ => {}
        }
        previous = character;
    }
    commands.push((&script[start..], '\n'));
    commands
}
