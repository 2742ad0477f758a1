//! Timestamps, parsed from ISO 8601 and formatted in UTC.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, NaiveDate, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use winnow::Parser;
use winnow::ascii::digit1;
use winnow::combinator::{alt, opt, preceded};
use winnow::error::EmptyError;
use winnow::token::one_of;

const MIN_UNIX_SECONDS: i64 = -62_167_219_200;
const MAX_UNIX_SECONDS: i64 = 253_402_300_799;
const MAX_NANOS: u32 = 999_999_999;

/// An instant between the years 0 and 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(DateTime<Utc>);

/// The time zone designator of a parsed timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    Utc,
    Offset,
    /// Interpreted as UTC, so that the result does not depend on the machine.
    Missing,
}

/// The error of parsing a [`Timestamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    /// The text is not ISO 8601.
    #[error("not an ISO 8601 time such as 2027-01-02T10:05:00Z")]
    Syntax,
    /// A component is out of range, as in February 30.
    #[error("not a valid calendar date and time")]
    OutOfRange,
}

impl Timestamp {
    /// Creates a timestamp from Unix time, clamped to the years 0 to 9999.
    pub fn from_unix(seconds: i64, nanos: u32) -> Self {
        let seconds = seconds.clamp(MIN_UNIX_SECONDS, MAX_UNIX_SECONDS);
        Self(DateTime::from_timestamp(seconds, nanos.min(MAX_NANOS)).unwrap_or_default())
    }

    /// The Unix time, as seconds and nanoseconds.
    pub fn to_unix(self) -> (i64, u32) {
        (self.0.timestamp(), self.0.timestamp_subsec_nanos())
    }

    pub(crate) fn from_millis(millis: i64) -> Self {
        Self::from_unix(millis.div_euclid(1000), millis.rem_euclid(1000) as u32 * 1_000_000)
    }

    pub(crate) fn to_millis(self) -> i64 {
        self.0.timestamp_millis()
    }

    /// Interprets `number` as Unix seconds, or as milliseconds if its magnitude exceeds 1e11.
    pub(crate) fn from_epoch_number(number: f64) -> Self {
        let seconds = if number.abs() > 1e11 { number / 1e3 } else { number };
        let micros = (seconds * 1e6).round() as i64;
        Self::from_unix(micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) as u32 * 1000)
    }

    /// Adds `duration`, saturating at the end of the year 9999.
    #[must_use]
    pub fn saturating_add(self, duration: Duration) -> Self {
        let max = Self::from_unix(MAX_UNIX_SECONDS, MAX_NANOS);
        Self(self.0 + duration.min(max.duration_since(self)))
    }

    /// Subtracts `duration`, saturating at the start of the year 0.
    #[must_use]
    pub fn saturating_sub(self, duration: Duration) -> Self {
        let min = Self::from_unix(MIN_UNIX_SECONDS, 0);
        Self(self.0 - duration.min(self.duration_since(min)))
    }

    /// The time elapsed since `earlier`, or zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or_default()
    }

    /// Formats as `2027-01-02T10:05:00Z`.
    pub fn format_rfc3339(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    /// Formats as `2027-01-02T10:05:00.123456Z`, precise enough to order one sender's messages.
    pub(crate) fn format_micros(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::Micros, true)
    }

    /// Formats as `20270102100500`, for file names.
    pub(crate) fn format_compact(self) -> String {
        self.0.format("%Y%m%d%H%M%S").to_string()
    }

    /// Parses the inclusive end of a time range: a date without a time means the end of that day.
    pub fn parse_range_end(text: &str) -> Result<Self, InvalidTime> {
        const REST_OF_DAY: Duration = Duration::new(24 * 3600 - 1, MAX_NANOS);
        let is_date = text.len() <= "2027-01-02".len();
        text.parse().map(|time: Self| if is_date { time.saturating_add(REST_OF_DAY) } else { time })
    }

    pub(crate) fn parse_with_zone(mut text: &str) -> Result<(Self, Zone), InvalidTime> {
        let parsed = Self::parse_prefix(&mut text)?;
        if text.is_empty() { Ok(parsed) } else { Err(InvalidTime::Syntax) }
    }

    /// Consumes a timestamp in ISO 8601 extended or basic format from the start of `text`.
    ///
    /// No chrono parser accepts the basic format, a decimal comma and a missing zone together.
    pub(crate) fn parse_prefix(text: &mut &str) -> Result<(Self, Zone), InvalidTime> {
        let date = (digits(4), preceded(opt('-'), digits(2)), preceded(opt('-'), digits(2)));
        let time = preceded(one_of(['T', 't', ' ']), (time_of_day, opt(utc_offset)));
        let ((year, month, day), time) =
            (date, opt(time)).parse_next(text).map_err(|_| InvalidTime::Syntax)?;
        let ((hour, minute, second, nanos), offset) = time.unwrap_or_default();
        let is_leap_second = second == 60;
        let (second, nanos) = if is_leap_second { (59, MAX_NANOS) } else { (second, nanos) };
        let time = NaiveDate::from_ymd_opt(year as i32, month, day)
            .and_then(|date| date.and_hms_nano_opt(hour, minute, second, nanos))
            .map(|local| local.and_utc() - offset.unwrap_or_default())
            .filter(|time| (MIN_UNIX_SECONDS..=MAX_UNIX_SECONDS).contains(&time.timestamp()))
            // A leap second occurs only at the end of a UTC day.
            .filter(|time| !is_leap_second || (time.timestamp() + 1) % (24 * 3600) == 0)
            .ok_or(InvalidTime::OutOfRange)?;
        let zone = match offset {
            None => Zone::Missing,
            Some(offset) if offset.is_zero() => Zone::Utc,
            Some(_) => Zone::Offset,
        };
        Ok((Self(time), zone))
    }
}

fn digits<'a>(count: usize) -> impl Parser<&'a str, u32, EmptyError> {
    move |text: &mut &str| {
        let (digits, rest) = text.split_at_checked(count).ok_or(EmptyError)?;
        *text = rest;
        parse_decimal(digits.bytes()).ok_or(EmptyError)
    }
}

fn parse_decimal(mut digits: impl Iterator<Item = u8>) -> Option<u32> {
    digits.try_fold(0, |number, digit| Some(number * 10 + char::from(digit).to_digit(10)?))
}

/// Parses hour, minute, second and nanoseconds.
fn time_of_day(text: &mut &str) -> Result<(u32, u32, u32, u32), EmptyError> {
    let nanos = preceded(one_of(['.', ',']), digit1).verify_map(|fraction: &str| {
        parse_decimal(fraction.bytes().chain(std::iter::repeat(b'0')).take(9))
    });
    let (hour, minute) = (digits(2), preceded(opt(':'), digits(2))).parse_next(text)?;
    let seconds = opt((preceded(opt(':'), digits(2)), opt(nanos))).parse_next(text)?;
    let (second, nanos) = seconds.unwrap_or_default();
    Ok((hour, minute, second, nanos.unwrap_or(0)))
}

fn utc_offset(text: &mut &str) -> Result<TimeDelta, EmptyError> {
    let sign = alt(('+'.value(1), '-'.value(-1)));
    let hours = digits(2).verify(|hours| *hours < 24);
    let minutes = opt(preceded(opt(':'), digits(2).verify(|minutes| *minutes < 60)));
    let numeric = (sign, hours, minutes)
        .map(|(sign, hours, minutes)| sign * i64::from(hours * 60 + minutes.unwrap_or(0)));
    alt((one_of(['Z', 'z']).value(0), numeric)).map(TimeDelta::minutes).parse_next(text)
}

impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        Self::parse_with_zone(text).map(|(time, _)| time)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default().saturating_add(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + time.duration_since(Timestamp::default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_extended_and_basic_iso_8601() {
        for (text, expected) in [
            ("2027-01-02T10:00:00+02:00", "2027-01-02T08:00:00Z"),
            ("2027-01-02T10:00:00.1234567-0530", "2027-01-02T15:30:00.123456700Z"),
            ("2027-01-02T10:00:00,5Z", "2027-01-02T10:00:00.500Z"),
            ("2027-01-02T10:05Z", "2027-01-02T10:05:00Z"),
            ("2027-01-02 10:05:07", "2027-01-02T10:05:07Z"),
            ("20270102T100507+01", "2027-01-02T09:05:07Z"),
            ("2027-01-02", "2027-01-02T00:00:00Z"),
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn leap_second_is_valid_only_at_end_of_utc_day() {
        for text in ["1998-12-31T23:59:60Z", "1998-12-31T15:59:60.5-08:00", "19990101T052960+0530"]
        {
            let time = text.parse::<Timestamp>().unwrap();
            assert_eq!(time.to_string(), "1998-12-31T23:59:59.999999999Z");
        }
        for text in ["1998-12-31T22:59:60Z", "1998-12-31T23:58:60", "1998-12-31T23:59:60+01:00"] {
            assert_eq!(text.parse::<Timestamp>(), Err(InvalidTime::OutOfRange), "{text}");
        }
    }

    #[test]
    fn distinguishes_range_errors_from_syntax_errors() {
        assert_eq!("2027-02-30T10:00:00Z".parse::<Timestamp>(), Err(InvalidTime::OutOfRange));
        assert_eq!("{{now}}".parse::<Timestamp>(), Err(InvalidTime::Syntax));
    }

    #[test]
    fn arithmetic_saturates_at_years_0_and_9999() {
        assert_eq!(
            Timestamp::default().saturating_add(Duration::MAX).format_compact(),
            "99991231235959"
        );
        assert_eq!(
            Timestamp::default().saturating_sub(Duration::MAX).format_compact(),
            "00000101000000"
        );
    }
}
