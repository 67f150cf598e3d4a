//! Parsers for the scalar values of the config file, the command line and the console's forms.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::domain::{TimeZone, Timestamp, Units, time_parser};
use crate::i18n::{self, config as message};

/// Ten years. The limit keeps every sum of a timestamp and a duration in range.
const MAX_DURATION_SECONDS: u64 = 10 * 366 * 86_400;
/// How many terminal cells of an invalid time an error message quotes.
const MAX_QUOTED_WIDTH: usize = 40;

/// Parses a duration of at most ten years, such as `90s` or `15m`.
pub fn parse_duration(input: &str) -> Result<Duration, String> {
    match humantime::parse_duration(input) {
        Ok(duration) if duration.as_secs() <= MAX_DURATION_SECONDS => Ok(duration),
        _ => Err(message::bad_duration()),
    }
}

/// Parses RFC 3339, a local time in `zone` such as `2027-03-01 20:00`, `now`, or an offset from `now` such as `+10m`.
pub fn parse_time(input: &str, zone: TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let input = input.trim();
    // An invalid offset is reported as an invalid time, because that message lists every accepted format.
    let time = match input.split_at_checked(1) {
        _ if input.eq_ignore_ascii_case("now") => Some(now),
        Some(("+", offset)) => parse_duration(offset).ok().map(|offset| now + offset),
        Some(("-", offset)) => parse_duration(offset).ok().map(|offset| now - offset),
        _ => time_parser::parse_date_time(input, None).and_then(|time| time.to_timestamp(Some(zone))),
    };
    time.ok_or_else(|| message::bad_time(i18n::truncate_to_width(input, MAX_QUOTED_WIDTH)))
}

/// Parses a ratio from 0 to 1, written as `0.8` or `80%`.
pub fn parse_ratio(input: &str) -> Result<f64, String> {
    let ratio = match input.strip_suffix('%') {
        Some(percentage) => percentage.parse::<f64>().map(|percentage| percentage / 100.0),
        None => input.parse(),
    };
    match ratio {
        Ok(ratio) if (0.0..=1.0).contains(&ratio) => Ok(ratio),
        _ => Err(i18n::drill::bad_share()),
    }
}

/// Parses a number of units from 0 to `Units::MAX`. Commas are accepted only as thousands separators.
pub fn parse_units(input: &str) -> Result<Units, String> {
    let input = input.trim();
    let has_valid_separators = |total: Units| !input.contains(',') || total.to_string() == input;
    match input.replace(',', "").parse().map(Units) {
        Ok(total) if (Units::ZERO..=Units::MAX).contains(&total) && has_valid_separators(total) => Ok(total),
        _ => Err(message::bad_total(Units::MAX)),
    }
}

/// Deserializes a `Duration` or an `Option<Duration>` with [`parse_duration`].
pub(super) fn deserialize_duration<'de, D: Deserializer<'de>, T: From<Duration>>(
    deserializer: D,
) -> Result<T, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map(T::from).map_err(D::Error::custom)
}

pub(super) fn deserialize_time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeZone>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(|()| D::Error::custom(message::bad_zone()))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of them")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// Deserializes a list, or a single value as a list of one.
pub(super) fn deserialize_one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(value) => vec![value],
        OneOrMany::Many(values) => values,
    })
}
