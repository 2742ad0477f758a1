//! Parsers of duration arguments.

use std::time::Duration;

/// Parses `30s`, `5m`, `2h`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "expected a duration such as 30s, 5m or 2h".to_owned())
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        Duration::ZERO => Err("expected a duration greater than 0s".to_owned()),
        duration => Ok(duration),
    }
}
