//! Splits a JSON object into borrowed members.

use std::borrow::Cow;
use std::ops::Deref;

use super::scan::bytes_outside_strings;
use super::{Json, JsonKind};

/// Enough for a typical message, so that the vector is allocated once.
const INITIAL_CAPACITY: usize = 12;

/// A key and its value, borrowed from the source text so that a problem can report their spans.
#[derive(Debug)]
pub(crate) struct Member<'a> {
    pub key: Cow<'a, str>,
    pub quoted_key: Json<'a>,
    pub value: Json<'a>,
}

/// The members of an object in source order, including duplicate keys.
#[derive(Debug)]
pub(crate) struct Members<'a>(Vec<Member<'a>>);

impl<'a> Members<'a> {
    /// Returns `None` unless `text` is exactly one well-formed object.
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::split(Json::parse(text).ok()?)
    }

    /// Returns `None` unless `value` is an object. A [`Json`] is well-formed, so its punctuation is
    /// enough; deserializing raw members would validate each of them twice more.
    pub fn split(value: Json<'a>) -> Option<Self> {
        if value.kind() != JsonKind::Object {
            return None;
        }
        let (text, mut members) = (value.0, Vec::with_capacity(INITIAL_CAPACITY));
        let (mut depth, mut start, mut pending_key) = (0, 1, None);
        for (offset, byte) in bytes_outside_strings(text) {
            match byte {
                b':' | b',' | b'}' if depth == 1 => {
                    let value = Json(text[start..offset].trim_ascii());
                    start = offset + 1;
                    match pending_key.take() {
                        None => pending_key = Some(value),
                        Some(quoted_key) => {
                            members.push(Member { key: quoted_key.to_plain(), quoted_key, value });
                        }
                    }
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
        Some(Self(members))
    }

    /// Returns the last member named `key`, which is the one that most parsers keep.
    pub fn find(&self, key: &str) -> Option<&Member<'a>> {
        self.iter().rfind(|member| member.key == key)
    }

    /// Returns the first member that has the same key as an earlier one.
    pub fn find_duplicate(&self) -> Option<&Member<'a>> {
        // For a typical message, comparing the keys is faster than hashing them.
        if self.len() <= INITIAL_CAPACITY {
            let is_duplicate =
                |index: &usize| self[..*index].iter().any(|other| other.key == self[*index].key);
            return (0..self.len()).find(is_duplicate).map(|index| &self[index]);
        }
        let mut keys = foldhash::HashSet::with_capacity_and_hasher(self.len(), <_>::default());
        self.iter().find(|member| !keys.insert(&member.key))
    }
}

impl<'a> Deref for Members<'a> {
    type Target = [Member<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_source_text() {
        let text = " {\r\n\"a\\\"\\u00e9\" : [1, {\"}\": 2}] ,\"\":-1.10e3,\"é:\":\"\\\\\"\t} ";
        let expected = [
            ["a\"é", "\"a\\\"\\u00e9\"", "[1, {\"}\": 2}]"],
            ["", "\"\"", "-1.10e3"],
            ["é:", "\"é:\"", "\"\\\\\""],
        ];
        let members = Members::parse(text).unwrap();
        let actual = members.iter().map(|m| [&m.key, m.quoted_key.text(), m.value.text()]);
        assert_eq!(Vec::from_iter(actual), expected);
    }

    #[test]
    fn parse_accepts_unpaired_surrogates_and_huge_numbers() {
        for value in [r#""cut \ud83d""#, &"7".repeat(5000), "1e999"] {
            let text = format!(r#"{{"a":{value}}}"#);
            assert_eq!(Members::parse(&text).unwrap().find("a").unwrap().value.text(), value);
        }
    }

    #[test]
    fn parse_accepts_empty_objects_and_nested_values() {
        assert!(["{}", " { \n} "].iter().all(|text| Members::parse(text).unwrap().is_empty()));
        let members = Members::parse(r#"{"a":{"b":{},"c":[{},[]]},"d":{}}"#).unwrap();
        let values = members.iter().map(|member| member.value.text());
        assert_eq!(Vec::from_iter(values), [r#"{"b":{},"c":[{},[]]}"#, "{}"]);
    }

    #[test]
    fn parse_rejects_malformed_objects() {
        for text in ["", "[]", "{", "{}x", r#"{"a":1,}"#, r#"{"a":NaN}"#, r#"{"a":01}"#, "{'a':1}"]
        {
            assert!(Members::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn find_duplicate_compares_decoded_keys() {
        for key_count in [1, 16, 100] {
            let keys: String = (0..key_count).map(|index| format!(r#""k{index}":0,"#)).collect();
            let find_duplicate = |last_key: &str| {
                let text = format!(r#"{{{keys}"{last_key}":1}}"#);
                Members::parse(&text).unwrap().find_duplicate().map(|m| m.key.to_string())
            };
            assert_eq!(find_duplicate("kx"), None);
            assert_eq!(find_duplicate("\\u006b0"), Some("k0".into()));
        }
    }
}
