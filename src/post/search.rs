//! Text search in messages, and a prefilter that rejects a file before it is parsed.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use memchr::memmem::{self, Finder};
use regex::bytes::{Regex, RegexBuilder};

use super::draft::DELIVERY_FIELD;
use crate::format::{PROVENANCE_KEY, has_escaped_ascii};
use crate::message::json::find_string_end;
use crate::message::{Json, Message};
use crate::store::pack::OpenFrame;

const NFC: ComposingNormalizerBorrowed = ComposingNormalizerBorrowed::new_nfc();

/// Every character whose NFC is ASCII: that ASCII in lower case, then its UTF-8 and its JSON escape.
const ASCII_EQUIVALENTS: [(u8, [&str; 2]); 3] = [
    (b'k', ["\u{212a}", "\\u212a"]),
    (b';', ["\u{37e}", "\\u037e"]),
    (b'`', ["\u{1fef}", "\\u1fef"]),
];

/// A case-insensitive search for literal text in a message's values. Both are compared in NFC.
#[derive(Clone, Debug)]
pub struct Search {
    pattern: Pattern,
    /// Whether JSON has to escape some of it, so that a file would not contain it as it is.
    is_escaped: bool,
}

#[derive(Clone, Debug)]
enum Pattern {
    /// In lower case. Building a regex takes as long as searching a thousand messages.
    Ascii(Box<Finder<'static>>),
    Unicode(Regex),
}

impl Search {
    /// Fails only if `text` is far too long.
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        let text = &*NFC.normalize(text);
        let pattern = if text.is_ascii() {
            Pattern::Ascii(Finder::new(&text.to_ascii_lowercase()).into_owned().into())
        } else {
            Pattern::Unicode(
                RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?,
            )
        };
        let is_escaped = text.contains(|c: char| c.is_control() || "\"\\\u{fffd}".contains(c));
        Ok(Self { pattern, is_escaped })
    }

    fn matches_bytes(&self, bytes: &[u8]) -> bool {
        match &self.pattern {
            Pattern::Ascii(finder) => finder.find(&bytes.to_ascii_lowercase()).is_some(),
            Pattern::Unicode(regex) => regex.is_match(bytes),
        }
    }

    fn matches_text(&self, text: &str) -> bool {
        let is_normalized = text.is_ascii();
        self.matches_bytes(if is_normalized { text.into() } else { NFC.normalize(text) }.as_bytes())
    }

    pub(crate) fn matches(&self, message: &Message) -> bool {
        const UNSEARCHED_FIELDS: [&str; 18] = [
            "type",
            "priority",
            "id",
            "timestamp",
            "version",
            "sender",
            "recipient",
            "in_reply_to",
            "thread_id",
            "expires_at",
            "not_before",
            "cancels",
            "replaces",
            "record_only",
            "ack_requested",
            "automatic",
            PROVENANCE_KEY,
            DELIVERY_FIELD,
        ];
        let mut searchable_fields =
            message.fields().iter().filter(|(key, _)| !UNSEARCHED_FIELDS.contains(key));
        searchable_fields
            .any(|(_, value)| iterate_scalars(value).any(|text| self.matches_text(&text)))
    }
}

/// The strings, decoded, and the numbers in a compact JSON value, at any depth. Keys are left out.
fn iterate_scalars(value: Json<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let mut rest = value.text();
    let is_punctuation = |c: char| "{}[],:".contains(c);
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(is_punctuation);
            let end = match rest.as_bytes().first()? {
                b'"' => find_string_end(rest.as_bytes(), 0)?,
                _ => rest.find(is_punctuation).unwrap_or(rest.len()),
            };
            let scalar;
            (scalar, rest) = rest.split_at(end);
            if !rest.starts_with(':') {
                return Some(Json::parse(scalar).ok()?.to_plain());
            }
        }
    })
}

/// A test of a file's bytes that every matching message passes, far cheaper than parsing them.
#[derive(Debug, Default)]
pub(crate) struct Prefilter {
    search: Option<Search>,
    /// A matching file contains one of these, ignoring case. Empty unless the pattern is ASCII.
    spellings: Vec<Vec<u8>>,
}

impl Prefilter {
    /// Uses one of `texts`, all of which a matching message contains.
    pub fn new(mut texts: impl Iterator<Item = Search>) -> Self {
        let search = texts.find(|search| !search.is_escaped);
        let spellings = match search.as_ref().map(|search| &search.pattern) {
            Some(Pattern::Ascii(finder)) => list_spellings(finder.needle()),
            _ => Vec::new(),
        };
        Self { search, spellings }
    }

    pub fn may_match_bytes(&self, bytes: &[u8]) -> bool {
        let Some(search) = &self.search else { return true };
        match &search.pattern {
            Pattern::Ascii(finder) => {
                let lowercase = bytes.to_ascii_lowercase();
                let used =
                    ASCII_EQUIVALENTS.iter().filter(|(ascii, _)| finder.needle().contains(ascii));
                let mut spellings =
                    used.flat_map(|(_, spellings)| spellings).map(|text| text.as_bytes());
                // Most files lack even the first byte, which is faster to search for.
                let contains = |spelling: &[u8]| {
                    memchr::memchr(spelling[0], bytes).is_some()
                        && memmem::find(&lowercase, spelling).is_some()
                };
                finder.find(&lowercase).is_some()
                    || has_escaped_ascii(bytes)
                    || spellings.any(contains)
            }
            Pattern::Unicode(regex) => {
                regex.is_match(bytes)
                    || has_escaped_ascii(bytes)
                    || memmem::find(bytes, b"\\u").is_some()
                    || !str::from_utf8(bytes).is_ok_and(|text| NFC.is_normalized(text))
            }
        }
    }

    /// False only if no file of `frame` would match.
    pub fn may_match_frame(&self, frame: &OpenFrame) -> bool {
        self.spellings.is_empty() || self.spellings.iter().any(|text| frame.may_contain_text(text))
    }
}

/// The other ways in which a file can spell the lower-case ASCII `byte`.
fn get_equivalents(byte: u8) -> &'static [&'static str] {
    let found = ASCII_EQUIVALENTS.iter().find(|(ascii, _)| *ascii == byte);
    found.map_or(&[], |(_, spellings)| spellings)
}

/// Every way in which a file can spell `text`, or a prefix of it if there are too many.
fn list_spellings(text: &[u8]) -> Vec<Vec<u8>> {
    const MAX_SPELLING_COUNT: usize = 27;
    let mut spellings = vec![Vec::new()];
    for byte in text {
        let equivalents = get_equivalents(*byte);
        if spellings.len() * (1 + equivalents.len()) > MAX_SPELLING_COUNT {
            break;
        }
        let append = |suffix: &&str| {
            Vec::from_iter(spellings.iter().map(|it| [it, suffix.as_bytes()].concat()))
        };
        let alternatives: Vec<Vec<u8>> = equivalents.iter().flat_map(append).collect();
        spellings.iter_mut().for_each(|spelling| spelling.push(*byte));
        spellings.extend(alternatives);
    }
    spellings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Content;

    /// Whether a search finds `text`. If it does, the file passes its prefilter however it is escaped.
    fn search_finds(query: &str, text: &str) -> bool {
        let search = Search::new(query).unwrap();
        let message = Message::from(Content::Text { text: text.to_owned() });
        let (is_found, file) = (search.matches(&message), message.fields().to_json());
        let prefilter = Prefilter::new([search].into_iter());
        let escapes = [
            ('\u{212a}', "\\u212A"),
            ('\u{301}', "\\u0301"),
            ('/', "\\/"),
            ('é', "\\u00e9"),
            ('A', "\\u0041"),
            ('.', "\\u002E"),
            ('A', "A"),
        ];
        let files = escapes.map(|(plain, escape)| file.replace(plain, escape));
        assert!(!is_found || files.iter().all(|file| prefilter.may_match_bytes(file.as_bytes())));
        is_found
    }

    #[test]
    fn text_is_found_in_any_case_and_any_script() {
        for (query, text) in [
            ("DeadLock", "a dEADlOCK é"),
            ("src/a.rs", "in SRC/a.rs"),
            ("CAFÉ", "un café"),
            ("ошибка", "ОШИБКА сборки"),
            ("\"a\"\nb", "said \"A\"\nB"),
        ] {
            assert!(search_finds(query, text), "{query}");
        }
    }

    #[test]
    fn canonically_equivalent_text_is_found_both_ways() {
        for (one, other) in [
            ("CAFÉ", "cafe\u{301}"),
            ("한글", "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}"),
            ("q\u{323}\u{307}", "q\u{307}\u{323}"),
            ("300 k", "300 \u{212a}"),
            ("why;", "why\u{37e}"),
        ] {
            assert!(search_finds(one, other) && search_finds(other, one), "{one}");
        }
        assert!(!search_finds("cafe", "café") && !search_finds("cafe", "cafe\u{301}"));
    }

    #[test]
    fn the_table_has_every_equivalent_of_ascii() {
        for text in ('\u{80}'..='\u{ffff}').map(String::from) {
            if let [byte] = NFC.normalize(&text).as_bytes() {
                assert_eq!(get_equivalents(byte.to_ascii_lowercase())[0], text);
            }
        }
    }

    #[test]
    fn spellings_cover_every_equivalent_up_to_the_limit() {
        let expected = ["ok!", "o\u{212a}!", "o\\u212a!"].map(str::as_bytes);
        assert_eq!(list_spellings(b"ok!"), expected);
        let spellings = list_spellings(b"k;`-k-");
        assert_eq!((spellings.len(), &*spellings[0]), (27, &b"k;`-"[..]));
    }

    #[test]
    fn bookkeeping_fields_do_not_match() {
        let message = Message::from(Content::Text { text: "hello".to_owned() });
        let search = Search::new("true").unwrap();
        for key in ["ack_requested", "automatic", "converted_from", "delivery"] {
            assert!(!search.matches(&message.clone().with(key, true)), "{key}");
        }
        assert!(search.matches(&message.with("approved", true)));
    }

    #[test]
    fn neither_patterns_nor_keys_match() {
        assert!(
            !search_finds("a.c", "abc")
                && !search_finds("é+", "éé")
                && !search_finds("text", "other")
        );
    }
}
