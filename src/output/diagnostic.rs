//! Renders a problem in compiler style: position, source line and hint.

use agentpost::format::{Problem, SourceSpan};
use agentpost::internal::truncate_chars;
use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use super::escape::escape_ci_commands;

/// The length of the excerpt on each side of the problem's span.
const MAX_CONTEXT_CHARS: usize = 48;

/// Renders `problem`, which was found in the span `source` of the file `path`.
pub fn render(path: &str, source: &SourceSpan, problem: &Problem, color: bool) -> String {
    let level = if problem.is_error() { Level::ERROR } else { Level::WARNING };
    let origin =
        Origin::path(escape_ci_commands(path)).line(problem.line).char_column(problem.column);
    let mut group = level
        .primary_title(escape_ci_commands(&problem.message))
        .id(problem.code.to_string())
        .element(origin);
    if !problem.span.is_empty() || problem.span.start > 0 {
        let [before, marked, after] =
            split_excerpt(source.text, problem).map(|part| escape_ci_commands(&part));
        let annotation = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
        let line = [before, marked, after].concat().replace("##[", "#_[");
        group =
            group.element(Snippet::source(line).line_start(problem.line).annotation(annotation));
    }
    let renderer = if color { Renderer::styled() } else { Renderer::plain() };
    let text =
        renderer.render(&[group.element(Level::HELP.message(escape_ci_commands(&problem.hint)))]);
    // The excerpt has no path, since its columns are not the file's, but the renderer still prints
    // an empty heading for it.
    let is_heading = |line: &&str| anstream::adapter::strip_str(line).to_string().trim() == ":::";
    let lines = text.lines().filter(|line| !is_heading(line));
    lines.flat_map(|line| [line, "\n"]).chain(["\n"]).collect()
}

/// Renders `problem` on one line, as editors parse it.
pub fn render_short(path: &str, problem: &Problem) -> String {
    let Problem { line, column, code, message, hint, .. } = problem;
    // A CI runner interprets a line that starts with `::`.
    let prefix = if path.trim_start().starts_with("::") { "./" } else { "" };
    escape_ci_commands(&format!("{prefix}{path}:{line}:{column}: {code} {message}; {hint}")) + "\n"
}

/// Splits the problem's line into the text before, within and after its span.
fn split_excerpt(text: &str, problem: &Problem) -> [String; 3] {
    let (before, rest) = text.split_at(problem.span.start);
    let (marked, after) = rest.split_at(problem.span.len());
    let after = if marked.contains('\n') { "" } else { after };
    let before = take_line(before.chars().rev()).chars().rev().collect();
    [before, take_line(marked.chars()), take_line(after.chars())]
}

fn take_line(chars: impl Iterator<Item = char>) -> String {
    let line = chars.take(4 * MAX_CONTEXT_CHARS).take_while(|c| !['\r', '\n'].contains(c));
    truncate_chars(&line.collect::<String>(), MAX_CONTEXT_CHARS)
}
