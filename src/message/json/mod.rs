//! Raw JSON: values keep their source text, so key order and the digits of numbers are preserved.

mod members;
mod object;
mod scan;

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, IgnoredAny};
use serde_json::value::RawValue;

pub(crate) use members::{Member, Members};
pub use object::Object;
pub(crate) use scan::{bytes_outside_strings, find_string_end};

/// The source text of one well-formed JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Checks that `text` is one JSON value.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(text).map(|_| Self(text.trim_ascii()))
    }

    /// The source text.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// The decoded string. `None` for another type, or a string with an unpaired surrogate.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_circumfix('"', '"')?;
        if inner.contains('\\') {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inner))
        }
    }

    /// The number, if this is one.
    pub fn as_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// The members, if this is an object.
    pub fn as_object(self) -> Option<Object> {
        Some(self.members()?.iter().map(|member| (&member.key, member.value)).collect())
    }

    pub(crate) fn members(self) -> Option<Members<'a>> {
        Members::split(self)
    }

    /// The elements, if this is an array.
    pub fn as_array(self) -> Option<Vec<Json<'a>>> {
        serde_json::from_str(self.0).ok()
    }

    /// The value under `key`, if this is an object that has one.
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.members()?.find(key).map(|member| member.value)
    }

    /// The decoded string, or the source text of any other value.
    pub(crate) fn to_plain(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.0))
    }

    /// The type of the value.
    pub fn kind(self) -> JsonKind {
        match self.0.as_bytes().first() {
            Some(b'"') => JsonKind::String,
            Some(b'{') => JsonKind::Object,
            Some(b'[') => JsonKind::Array,
            Some(b't' | b'f') => JsonKind::Boolean,
            Some(b'n') => JsonKind::Null,
            _ => JsonKind::Number,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Json(raw.get()))
    }
}

/// The type of a JSON value. It displays with its article: "a string".
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[expect(missing_docs, reason = "the variants are the JSON type names")]
pub enum JsonKind {
    #[strum(to_string = "a string")]
    String,
    #[strum(to_string = "a number")]
    Number,
    #[strum(to_string = "an object")]
    Object,
    #[strum(to_string = "an array")]
    Array,
    #[strum(to_string = "a boolean")]
    Boolean,
    #[strum(to_string = "null")]
    Null,
}

/// A value that can be stored in an [`Object`].
pub trait ToJson {
    /// Appends the value as JSON on one line.
    fn write_json(&self, out: &mut String);
}

impl ToJson for Json<'_> {
    fn write_json(&self, out: &mut String) {
        let mut start = 0;
        if matches!(self.kind(), JsonKind::Object | JsonKind::Array) {
            for (offset, byte) in bytes_outside_strings(self.0) {
                if byte.is_ascii_whitespace() {
                    out.push_str(&self.0[start..offset]);
                    start = offset + 1;
                }
            }
        }
        out.push_str(&self.0[start..]);
    }
}

impl ToJson for str {
    fn write_json(&self, out: &mut String) {
        // Unlike `any`, `fold` is vectorized.
        if self.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\')) {
            serde_json::Value::from(self).write_json(out);
        } else {
            out.extend(["\"", self, "\""]);
        }
    }
}

impl ToJson for String {
    fn write_json(&self, out: &mut String) {
        self.as_str().write_json(out);
    }
}

impl ToJson for bool {
    fn write_json(&self, out: &mut String) {
        out.push_str(if *self { "true" } else { "false" });
    }
}

impl ToJson for serde_json::Value {
    fn write_json(&self, out: &mut String) {
        out.push_str(&self.to_string());
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    fn write_json(&self, out: &mut String) {
        T::write_json(self, out);
    }
}
