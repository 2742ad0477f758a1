//! Repairs common JSON syntax errors. Only `import` does this: elsewhere a repair could accept a
//! file that is still being written.

use crate::message::Json;
use crate::message::json::bytes_outside_strings;

/// Removes a code fence, comments, trailing commas and doubled braces, if the result is JSON.
pub(super) fn repair_json(text: &str) -> Option<String> {
    let text = text.trim();
    let fenced = text.strip_circumfix("```", "```").and_then(|block| block.split_once('\n'));
    let mut text = fenced.map_or(text, |(_language, code)| code).to_owned();
    json_strip_comments::strip(&mut text).ok()?;
    let text = text.trim();
    let unwrapped = text.strip_circumfix("{{", "}}");
    let candidates = [
        Some(text.to_owned()),
        unwrapped.map(str::to_owned),
        unwrapped.map(|members| format!("{{{members}}}")),
        unwrapped.map(|_| unescape_braces(text)),
    ];
    candidates.into_iter().flatten().find(|candidate| Json::parse(candidate).is_ok())
}

/// Replaces `{{` with `{` and `}}` with `}` outside strings, as template expansion does.
fn unescape_braces(text: &str) -> String {
    let (mut out, mut start) = (String::new(), 0);
    for (offset, byte) in bytes_outside_strings(text) {
        if offset >= start
            && matches!(byte, b'{' | b'}')
            && text.as_bytes().get(offset + 1) == Some(&byte)
        {
            out.push_str(&text[start..=offset]);
            start = offset + 2;
        }
    }
    out + &text[start..]
}
