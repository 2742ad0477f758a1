//! Escaping of untrusted text for terminals, shells and CI logs.

use std::borrow::Cow;
use std::path::Path;

/// Escapes each character that could move the cursor, reorder the line or be invisible.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// Like [`escape`], for a language model, and reversibly. Harnesses delimit their own text with tags,
/// so `<` is escaped too. An `&` is escaped only where it would be read as the start of an escape.
pub fn escape_entities(text: &str) -> Cow<'_, str> {
    if !text.contains(|c| is_unsafe(c) || c == '<' || c == '&') {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 16);
    for (index, c) in text.char_indices() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '&' if starts_with_entity(&text[index..]) => escaped.push_str("&amp;"),
            _ if is_unsafe(c) => escaped.push_str(&format!("&#{};", u32::from(c))),
            _ => escaped.push(c),
        }
    }
    escaped.into()
}

/// Whether `escaped` has any escape of [`escape_entities`].
pub fn has_entity(escaped: &str) -> bool {
    escaped.match_indices('&').any(|(index, _)| starts_with_entity(&escaped[index..]))
}

fn starts_with_entity(text: &str) -> bool {
    ["&lt;", "&amp;", "&#"].iter().any(|entity| text.starts_with(entity))
}

/// Joiners are not escaped: emoji and several scripts need them.
fn is_unsafe(c: char) -> bool {
    c.is_control() && c != '\t'
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Like [`escape`], and also escapes `##[`, which a CI runner interprets anywhere in a line.
pub fn escape_ci_commands(text: &str) -> String {
    escape(text).replace("##[", "##\\[")
}

/// Quotes `text` as one shell word.
pub fn quote_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| "''".to_owned(), String::from)
}

/// Quotes `path` as one shell word that is also safe to print.
pub fn quote_path(path: &Path) -> String {
    match path.to_str() {
        Some(text) if escape(text) == text && !text.contains('\t') => quote_word(text),
        _ => format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii()),
    }
}

/// Formats ` --root DIR`, which a suggested command must repeat if the user passed it.
pub fn format_root_option(explicit_root: Option<&Path>) -> String {
    explicit_root.map_or_default(|root| format!(" --root {}", quote_path(root)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_exactly_the_unsafe_characters() {
        for c in '\0'..=char::MAX {
            let text = c.to_string();
            assert_eq!(escape(&text) != text, is_unsafe(c), "{c:?}");
        }
    }
}
