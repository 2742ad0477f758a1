//! Rewrites request lines that the SDK would alter or fail to parse.

use agentpost::message::{JsonKind, Object};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;

/// Replaces each escape of an unpaired surrogate with that of U+FFFD. The SDK cannot parse one, and
/// would leave the request unanswered.
pub fn replace_lone_surrogates(line: &mut [u8]) {
    const REPLACEMENT: &[u8] = br"\ufffd";
    let parse_escape = |line: &[u8], index: usize| {
        let digits = line.get(index..index + REPLACEMENT.len())?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut index = 0;
    while let Some(offset) = line.get(index..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        index += offset;
        let end = index + REPLACEMENT.len();
        match (parse_escape(line, index), parse_escape(line, end)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => index = end,
            (Some(0xD800..=0xDFFF), _) => line[index..end].copy_from_slice(REPLACEMENT),
            _ => {}
        }
        // The escaped character may be a backslash itself.
        index += 2;
    }
}

/// Replaces an object in the `content` argument with a string of its JSON, which the tools also
/// accept. The SDK parses every number into 64 bits, which would turn `1.10` into `1.1`. Returns
/// `None` if `line` needs no change.
pub fn stringify_content(line: &[u8]) -> Option<String> {
    let line = str::from_utf8(line).ok()?.strip_suffix('\n')?;
    let request = Object::parse(line.trim_start_matches('\u{feff}')).ok()?;
    let params = request.get("params")?.as_object()?;
    let arguments = params.get("arguments")?;
    let content = arguments.get("content").filter(|content| content.kind() == JsonKind::Object)?;
    let arguments = arguments.as_object()?.with("content", content.text());
    let quoted = request.with("params", params.with("arguments", arguments)).to_json() + "\n";
    // If escaping exceeds the SDK's limit, keep the original so that the tool reports its size.
    (quoted.len() <= DEFAULT_MAX_LINE_LENGTH).then_some(quoted)
}
