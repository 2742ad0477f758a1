//! Spells a time as RFC 3339 does.

use crate::message::{Json, Timestamp, Zone};

/// The years 2001 to 2033, as Unix seconds and as milliseconds. A later one could be a date's digits.
const UNIX_TIME_RANGES: [std::ops::Range<f64>; 2] = [1e9..2e9, 1e12..2e12];

/// Returns the standard spelling of `value`, if that differs and is certain. Without a zone it is
/// not: the author may have meant local time.
pub(super) fn respell_time(value: Json, requires_utc: bool) -> Option<String> {
    if let Some(number) = value.as_f64() {
        let is_plausible = UNIX_TIME_RANGES.iter().any(|range| range.contains(&number));
        return is_plausible.then(|| Timestamp::from_epoch_number(number).to_string());
    }
    let original = value.as_str()?;
    let text = join_zone(&original.trim().to_ascii_uppercase());
    let standard = match Timestamp::parse_with_zone(&text).ok()? {
        (_, Zone::Missing) => return None,
        (time, Zone::Offset) if requires_utc => time.to_string(),
        _ => add_separators(&text)?,
    };
    (standard != original).then_some(standard)
}

/// Removes the space before a zone, and turns `UTC`, `GMT` and `+00:00Z` into one designator.
fn join_zone(text: &str) -> String {
    if let Some(time) = ["UTC", "GMT", " Z"].iter().find_map(|zone| text.strip_suffix(zone)) {
        return format!("{}Z", time.trim_end());
    }
    let text = text.strip_suffix('Z').filter(|time| time.ends_with("+00:00")).unwrap_or(text);
    text.replace(" +", "+").replace(" -", "-")
}

/// Rewrites a valid ISO 8601 time with a zone in the extended format. It works on the text, which
/// keeps the offset, a leap second and every digit of the fraction.
fn add_separators(text: &str) -> Option<String> {
    let (date, time) = text.split_once(['T', ' '])?;
    let (time, zone) = time.split_at(time.find(['Z', '+', '-'])?);
    let (clock, fraction) = time.split_at(time.find(['.', ',']).unwrap_or(time.len()));
    let (date, clock) = (date.replace('-', ""), format!("{:0<6}", clock.replace(':', "")));
    let zone = match format!("{:0<5}", zone.replace(':', "")) {
        _ if zone == "Z" => zone.to_owned(),
        offset => format!("{}:{}", &offset[..3], &offset[3..]),
    };
    let date = [&date[..4], &date[4..6], &date[6..]].join("-");
    let clock = [&clock[..2], &clock[2..4], &clock[4..]].join(":");
    Some(format!("{date}T{clock}{}{zone}", fraction.replace(',', ".")))
}
