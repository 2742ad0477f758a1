//! Skips the string literals of JSON text, which may be malformed.

/// Yields the offset and value of each byte of `text` that is outside a string literal.
pub(crate) fn bytes_outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let bytes = text.as_bytes();
    let mut offset = 0;
    std::iter::from_fn(move || {
        while *bytes.get(offset)? == b'"' {
            offset = find_string_end(bytes, offset)?;
        }
        offset += 1;
        Some((offset - 1, bytes[offset - 1]))
    })
}

/// Returns the offset just past the string literal whose opening quote is at `start`.
pub(crate) fn find_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut offset = start + 1;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset] == b'"' {
            return Some(offset + 1);
        }
        offset += 2;
    }
}
