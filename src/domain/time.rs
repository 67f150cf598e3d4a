//! Timestamps and time zones. Every timestamp is in UTC. Only this module and the time parser import chrono.

use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, FixedOffset, Local, Offset, SecondsFormat, SubsecRound, TimeDelta, TimeZone as _, Utc};
use serde::{Deserialize, Serialize};

/// A date without a time zone.
pub type NaiveDate = chrono::NaiveDate;
/// A date and time without a time zone.
pub type NaiveDateTime = chrono::NaiveDateTime;

/// An instant in UTC. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(DateTime<Utc>);

impl Timestamp {
    /// Returns the current time, truncated to milliseconds.
    pub fn now() -> Self {
        Self(Utc::now().trunc_subsecs(3))
    }

    /// Converts Unix milliseconds, saturating at the limits of the type.
    pub fn from_millis(millis: i64) -> Self {
        let limit = if millis < 0 { DateTime::<Utc>::MIN_UTC } else { DateTime::<Utc>::MAX_UTC };
        Self::checked_from_millis(millis).unwrap_or(Self(limit))
    }

    pub fn checked_from_millis(millis: i64) -> Option<Self> {
        DateTime::from_timestamp_millis(millis).map(Self)
    }

    pub fn to_naive_utc(self) -> NaiveDateTime {
        self.0.naive_utc()
    }

    /// Converts a Unix time in seconds or milliseconds. The unit is unambiguous for years from 1973 to 5138.
    pub fn from_epoch(number: i64) -> Self {
        Self::from_millis(if number.unsigned_abs() < 100_000_000_000 { number * 1000 } else { number })
    }

    pub fn as_millis(self) -> i64 {
        self.0.timestamp_millis()
    }

    /// Returns the time elapsed since `earlier`, or zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or(Duration::ZERO)
    }

    /// Returns the expiry time of a key whose `PTTL` is `millis` at this time, or `None` if `millis` is negative (the
    /// key has no TTL or does not exist).
    pub fn add_ttl(self, millis: i64) -> Option<Self> {
        u64::try_from(millis).ok().map(|millis| self + Duration::from_millis(millis))
    }

    pub fn to_rfc3339(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// Formats the local time in `zone` with the `strftime` codes in `pattern`.
    pub fn format(self, zone: TimeZone, pattern: &str) -> String {
        self.0.with_timezone(&zone.get_offset_at(self)).format(pattern).to_string()
    }
}

fn to_saturating_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.as_millis().saturating_add(to_saturating_millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.as_millis().saturating_sub(to_saturating_millis(duration)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeZone {
    /// The operating system's time zone.
    #[default]
    System,
    Fixed(FixedOffset),
    Named(chrono_tz::Tz),
}

impl TimeZone {
    pub const UTC: Self = Self::Named(chrono_tz::UTC);

    /// Returns the fixed zone that is `seconds` ahead of UTC.
    pub fn from_offset_seconds(seconds: i64) -> Option<Self> {
        FixedOffset::east_opt(seconds.try_into().ok()?).map(Self::Fixed)
    }

    fn get_offset_at(self, timestamp: Timestamp) -> FixedOffset {
        let utc = timestamp.0.naive_utc();
        match self {
            Self::System => Local.offset_from_utc_datetime(&utc),
            Self::Fixed(offset) => offset,
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix(),
        }
    }

    /// Returns this zone's UTC offset at `time`, for servers that do not support zone names.
    pub fn to_fixed_offset(self, time: Timestamp) -> Self {
        Self::Fixed(self.get_offset_at(time))
    }

    /// Formats the current UTC offset, such as `+08:00`.
    pub fn format_current_offset(self) -> String {
        self.get_offset_at(Timestamp::now()).to_string()
    }

    /// Converts a local time in this zone to a timestamp. A time that a daylight saving transition repeats or skips
    /// resolves to the later candidate, so that a deadline computed from it is never early.
    pub fn to_timestamp(self, naive: NaiveDateTime) -> Timestamp {
        let as_utc = Timestamp(naive.and_utc());
        let day = Duration::from_secs(86_400);
        let candidates = [as_utc - day, as_utc + day].map(|nearby_time| {
            let offset = self.get_offset_at(nearby_time);
            let shift = TimeDelta::seconds(offset.local_minus_utc().into());
            let timestamp = Timestamp::from_millis(as_utc.as_millis() - shift.num_milliseconds());
            // A candidate whose offset is in effect at that time ranks above one whose offset is not.
            (self.get_offset_at(timestamp) == offset, timestamp)
        });
        candidates[0].max(candidates[1]).1
    }
}

impl FromStr for TimeZone {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        let named = text.parse().map(Self::Named).map_err(drop);
        named.or_else(|()| text.parse().map(Self::Fixed).map_err(drop))
    }
}

/// A time as a store returned it, with or without a time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredTime {
    Absolute(Timestamp),
    Naive(NaiveDateTime),
}

impl StoredTime {
    /// Parses a Unix time, or an ISO 8601 date with an optional time and offset.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            return Some(Self::Absolute(Timestamp::from_epoch(number)));
        }
        let normalized = text.replacen('T', " ", 1);
        if let Ok(time) = DateTime::parse_from_str(&normalized, "%Y-%m-%d %H:%M:%S%.f%#z") {
            return Some(Self::Absolute(Timestamp::from_millis(time.timestamp_millis())));
        }
        ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"]
            .iter()
            .find_map(|pattern| NaiveDateTime::parse_from_str(&normalized, pattern).ok())
            .or_else(|| text.parse::<NaiveDate>().ok().map(NaiveDateTime::from))
            .map(Self::Naive)
    }

    /// Converts to a timestamp, reading a naive time in `zone`. Returns `None` for a naive time if `zone` is `None`.
    pub fn to_timestamp(self, zone: Option<TimeZone>) -> Option<Timestamp> {
        match self {
            Self::Absolute(timestamp) => Some(timestamp),
            Self::Naive(naive) => zone.map(|zone| zone.to_timestamp(naive)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_to_rfc3339(text: &str, zone: &str) -> String {
        StoredTime::parse(text).unwrap().to_timestamp(zone.parse().ok()).unwrap().to_rfc3339()
    }

    #[test]
    fn all_formats_parse_to_same_timestamp() {
        for text in [
            "2027-03-01 20:00:00",
            "2027-03-01T20:00",
            "2027-03-01T12:00:00Z",
            "2027-03-01 13:00:00.000+01",
            "1803902400",
            "1803902400000",
        ] {
            assert_eq!(parse_to_rfc3339(text, "+08:00"), "2027-03-01T12:00:00.000Z", "{text}");
        }
    }

    #[test]
    fn daylight_saving_transitions_resolve_to_later_timestamp() {
        assert_eq!(parse_to_rfc3339("2026-10-25 02:30", "Europe/Berlin"), "2026-10-25T01:30:00.000Z");
        assert_eq!(parse_to_rfc3339("2026-03-29 02:30", "Europe/Berlin"), "2026-03-29T01:30:00.000Z");
        assert_eq!(parse_to_rfc3339("2026-03-29 12:00", "Europe/Berlin"), "2026-03-29T10:00:00.000Z");
    }
}
