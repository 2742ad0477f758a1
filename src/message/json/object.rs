//! An ordered JSON object, the representation of a message.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error as _};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Json, ToJson};

/// A JSON object that preserves the order of its keys and the source text of its values.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object {
    /// Each decoded key followed by its value's JSON. One buffer avoids two allocations per member.
    buffer: String,
    /// The offsets in `buffer` of each member: start of key, start of value, end of value.
    offsets: Vec<[usize; 3]>,
}

impl Object {
    /// Creates an empty object.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_capacity(byte_count: usize, member_count: usize) -> Self {
        Self {
            buffer: String::with_capacity(byte_count),
            offsets: Vec::with_capacity(member_count),
        }
    }

    /// Parses the text of a JSON object.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let value = Json::parse(text)?;
        let members = value.members().ok_or_else(|| {
            serde::de::Error::custom(format!("expected an object, not {}", value.kind()))
        })?;
        if members.iter().any(|member| member.quoted_key.as_str().is_none()) {
            return Err(serde::de::Error::custom("a key contains an unpaired UTF-16 surrogate"));
        }
        Ok(members.iter().map(|member| (&member.key, member.value)).collect())
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Json<'_>)> {
        self.offsets
            .iter()
            .map(|&[key, value, end]| (&self.buffer[key..value], Json(&self.buffer[value..end])))
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// The approximate heap size in bytes.
    pub(crate) fn heap_size(&self) -> usize {
        self.buffer.len() + size_of_val(&*self.offsets)
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<Json<'_>> {
        let bytes = self.buffer.as_bytes();
        let &[_, value, end] =
            self.offsets.iter().find(|&&[start, end, _]| &bytes[start..end] == key.as_bytes())?;
        Some(Json(&self.buffer[value..end]))
    }

    /// The string under `key`.
    pub fn get_str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    /// Replaces the value under `key` in place, or appends a member.
    pub fn set(&mut self, key: &str, value: impl ToJson) {
        if self.get(key).is_none() {
            return self.push(key, value);
        }
        let mut updated = Self::with_capacity(self.buffer.len(), self.len());
        for (name, old_value) in self.iter() {
            updated.push(name, if name == key { &value as &dyn ToJson } else { &old_value });
        }
        *self = updated;
    }

    /// [`set`](Self::set), for building an object in one expression.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToJson) -> Self {
        self.set(key, value);
        self
    }

    /// Removes `key`, if it is present.
    pub fn remove(&mut self, key: &str) {
        if self.get(key).is_some() {
            *self = self.iter().filter(|(name, _)| *name != key).collect();
        }
    }

    /// Appends a member without checking for a duplicate `key`.
    pub(crate) fn push(&mut self, key: &str, value: impl ToJson) {
        let start = self.buffer.len();
        self.buffer.push_str(key);
        value.write_json(&mut self.buffer);
        self.offsets.push([start, start + key.len(), self.buffer.len()]);
    }

    /// Appends `"key":value,` to `out` for each member, so that the caller can add more.
    pub(crate) fn write_members(&self, out: &mut String) {
        for (key, value) in self.iter() {
            key.write_json(out);
            out.extend([":", value.0, ","]);
        }
    }

    /// The object as JSON on one line.
    pub fn to_json(&self) -> String {
        let mut out = String::with_capacity(self.heap_size());
        self.write_json(&mut out);
        out
    }
}

impl ToJson for Object {
    fn write_json(&self, out: &mut String) {
        out.push('{');
        self.write_members(out);
        if !self.is_empty() {
            out.pop();
        }
        out.push('}');
    }
}

impl<K: AsRef<str>, V: ToJson> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        let mut object = Self::new();
        for (key, value) in members {
            object.push(key.as_ref(), value);
        }
        object
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_json()).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::parse(raw.get()).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_order_and_digits_are_preserved() {
        let text = r#"{"z":1.10,"a":[123456789012345678901234567890,0.12345678901234567,1E5]}"#;
        let spaced = text.replace(',', " ,\r\n ");
        assert_eq!(Object::parse(&spaced).unwrap().to_json(), text);
    }

    #[test]
    fn every_ascii_character_is_escaped_like_serde_json() {
        for character in '\0'..='\x7f' {
            let text = format!("é{character} ");
            let expected = serde_json::json!({ &text: [&text] });
            let object = Object::new().with(&text, &expected[&text]);
            assert_eq!(object.to_json(), expected.to_string());
            assert_eq!(Object::parse(&format!("{expected:#}")).unwrap(), object);
        }
    }

    #[test]
    fn whitespace_inside_strings_is_preserved() {
        let object = Object::parse(r#"{"a": {"b c": "d \" \\" , "e": " "}}"#).unwrap();
        assert_eq!(object.to_json(), r#"{"a":{"b c":"d \" \\","e":" "}}"#);
    }

    #[test]
    fn unpaired_surrogate_is_rejected_in_keys_and_preserved_in_values() {
        assert!(Object::parse(r#"{"\ud800":1}"#).unwrap_err().to_string().contains("surrogate"));
        assert_eq!(Object::parse(r#"{"a":"\ud800"}"#).unwrap().to_json(), r#"{"a":"\ud800"}"#);
    }

    #[test]
    fn set_replaces_in_place_or_appends() {
        let mut object = Object::new().with("a", "1").with("b\"", true).with("a", "x\n");
        assert_eq!(object.to_json(), r#"{"a":"x\n","b\"":true}"#);
        object.remove("a");
        assert_eq!(object.to_json(), r#"{"b\"":true}"#);
    }
}
