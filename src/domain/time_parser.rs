//! Parses dates and times from user input and spreadsheets, in English and Chinese formats.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, TimeDelta};

use super::Timestamp;
use super::time::StoredTime;

/// The field that comes first in an ambiguous date such as 3/1/2027.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    Day,
    Month,
    Year,
}

const UNAMBIGUOUS_DATE_PATTERNS: [&str; 12] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%d %b %y",
    "%B %d %Y", "%d/%b/%Y", "%Y-%b-%d",
];
const TIME_PATTERNS: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%p %I:%M:%S", "%p %I:%M"];
/// Chinese day periods. A word comes before any word that is its prefix or suffix.
const DAY_PERIODS: [(&str, DayPeriod); 17] = [
    ("凌晨", DayPeriod::EarlyMorning),
    ("清晨", DayPeriod::Morning),
    ("早晨", DayPeriod::Morning),
    ("早上", DayPeriod::Morning),
    ("上午", DayPeriod::Morning),
    ("早", DayPeriod::Morning),
    ("中午", DayPeriod::Noon),
    ("正午", DayPeriod::Noon),
    ("下午", DayPeriod::Afternoon),
    ("傍晚", DayPeriod::Night),
    ("晚上", DayPeriod::Night),
    ("晚间", DayPeriod::Night),
    ("晚", DayPeriod::Night),
    ("夜里", DayPeriod::Night),
    ("深夜", DayPeriod::Night),
    ("半夜", DayPeriod::Night),
    ("午夜", DayPeriod::Night),
];
/// The accepted years. Any other value is a typo, or a field of a date in a different `DateOrder`.
const VALID_YEARS: std::ops::Range<i32> = 2000..2200;

impl DateOrder {
    pub const ALL: [Self; 3] = [Self::Day, Self::Month, Self::Year];

    fn get_patterns(self) -> &'static [&'static str] {
        match self {
            Self::Day => &["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"],
            Self::Month => &["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"],
            Self::Year => &["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"],
        }
    }
}

#[derive(Clone, Copy)]
enum DayPeriod {
    EarlyMorning,
    Morning,
    Noon,
    Afternoon,
    Night,
}

impl DayPeriod {
    /// Converts `hour` to hours since the start of the named day. Returns `None` if it is outside the period or
    /// ambiguous: 晚上1点 can be on either day, and 上午12点 is noon in speech but midnight on a 12-hour clock. Only
    /// software writes the latter with seconds.
    fn convert_hour(self, hour: u32, has_seconds: bool) -> Option<u32> {
        match (self, hour) {
            (Self::EarlyMorning, 12) => Some(0),
            (Self::Morning, 12) if has_seconds => Some(0),
            (Self::EarlyMorning, 0..=6) | (Self::Morning, 0..=11) | (Self::Noon, 11..=14) => Some(hour),
            (Self::Afternoon, 12..=23) | (Self::Night, 17..=24) => Some(hour),
            (Self::Noon, 1..=2) | (Self::Afternoon, 1..=11) | (Self::Night, 5..=12) => Some(hour + 12),
            _ => None,
        }
    }
}

fn replace_all(text: &str, replacements: &[(&str, &str)]) -> String {
    replacements.iter().fold(text.to_owned(), |text, (pattern, replacement)| text.replace(pattern, replacement))
}

fn normalize_separators(input: &str) -> String {
    let separators = [("年", "-"), ("月", "-"), ("日", " "), ("号", " "), ("：", ":"), (",", " ")];
    replace_all(input, &separators).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Parses one field of a time, in digits or in Chinese numerals.
fn parse_clock_field(text: &str) -> Option<u32> {
    let parse_digit = |digit: &str| match digit {
        "两" => Some(2),
        _ => (0..)
            .zip(["零", "一", "二", "三", "四", "五", "六", "七", "八", "九"])
            .find_map(|(value, name)| (name == digit).then_some(value)),
    };
    match text.split_once('十') {
        Some((tens, ones)) => {
            let tens = if tens.is_empty() { 1 } else { parse_digit(tens)? };
            let ones = if ones.is_empty() { 0 } else { parse_digit(ones)? };
            Some(tens * 10 + ones)
        }
        None if text.len() <= 2 && text.bytes().all(|byte| byte.is_ascii_digit()) => text.parse().ok(),
        None => parse_digit(text),
    }
}

/// Parses `24:00`, or a Chinese time such as `晚上8点半`, as an offset from the start of the day.
fn parse_clock_offset(text: &str) -> Option<TimeDelta> {
    let period = DAY_PERIODS
        .iter()
        .find_map(|(word, period)| Some((*period, text.strip_prefix(word).or_else(|| text.strip_suffix(word))?)));
    let units = [
        (" ", ""),
        ("时", "点"),
        ("点钟", "点"),
        ("点整", "点"),
        ("点半", "点30"),
        ("点一刻", "点15"),
        ("点三刻", "点45"),
        ("点", ":"),
        ("分", ":"),
        ("秒", ""),
    ];
    let clock = replace_all(period.map_or(text, |(_, clock)| clock), &units);
    let fields: Vec<_> = clock.trim_end_matches(':').split(':').map(parse_clock_field).collect::<Option<_>>()?;
    let (hour, minute, second) = match fields[..] {
        [hour] if text.contains(['点', '时']) => (hour, 0, 0),
        [hour, minute @ 0..60] => (hour, minute, 0),
        [hour, minute @ 0..60, second @ 0..60] => (hour, minute, second),
        _ => return None,
    };
    let hour = match period {
        Some((period, _)) => period.convert_hour(hour, fields.len() == 3)?,
        None if hour < 24 || (hour, minute, second) == (24, 0, 0) => hour,
        None => return None,
    };
    Some(TimeDelta::seconds((hour * 3600 + minute * 60 + second).into()))
}

/// Parses a time as an offset from the start of the day. Midnight at the end of the day is 24 hours.
fn parse_time_of_day(text: &str) -> Option<TimeDelta> {
    let text = text.trim_start_matches(['T', 't']).trim();
    if text.is_empty() {
        return Some(TimeDelta::zero());
    }
    let time = TIME_PATTERNS.iter().find_map(|pattern| NaiveTime::parse_from_str(text, pattern).ok());
    time.map(|time| time - NaiveTime::MIN).or_else(|| parse_clock_offset(text))
}

/// Parses a date with an optional time and offset. If `order` is `None`, only `UNAMBIGUOUS_DATE_PATTERNS` match,
/// so even 25/1/2027 is rejected. An offset is accepted only after a year-month-day date.
pub fn parse_date_time(input: &str, order: Option<DateOrder>) -> Option<StoredTime> {
    let text = normalize_separators(input);
    let normalized = text.replacen(['T', 't'], " ", 1);
    let zoned = ["%Y-%m-%d %H:%M:%S%.f %#z", "%Y-%m-%d %H:%M %#z"]
        .iter()
        .find_map(|pattern| DateTime::parse_from_str(&normalized, pattern).ok());
    if let Some(time) = zoned.filter(|time| VALID_YEARS.contains(&time.year())) {
        return Some(StoredTime::Absolute(Timestamp::from_millis(time.timestamp_millis())));
    }
    let parse_with_pattern = |pattern: &&str| {
        let (date, remainder) = NaiveDate::parse_and_remainder(&text, pattern).ok()?;
        let is_valid_date =
            VALID_YEARS.contains(&date.year()) && !remainder.starts_with(|next: char| next.is_ascii_digit());
        date.and_time(NaiveTime::MIN).checked_add_signed(parse_time_of_day(remainder).filter(|_| is_valid_date)?)
    };
    UNAMBIGUOUS_DATE_PATTERNS
        .iter()
        .chain(order.map_or(&[][..], DateOrder::get_patterns))
        .find_map(parse_with_pattern)
        .map(StoredTime::Naive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn day_periods_and_end_of_day_are_converted() {
        for (input, expected) in [
            ("晚上12点", "2028-01-01 00:00"),
            ("晚上12:00", "2028-01-01 00:00"),
            ("晚上十二点半", "2028-01-01 00:30"),
            ("午夜12点整", "2028-01-01 00:00"),
            ("24:00", "2028-01-01 00:00"),
            ("24:00:00", "2028-01-01 00:00"),
            ("24点", "2028-01-01 00:00"),
            ("凌晨12点", "2027-12-31 00:00"),
            ("凌晨0点30分", "2027-12-31 00:30"),
            ("凌晨两点", "2027-12-31 02:00"),
            ("零点", "2027-12-31 00:00"),
            ("早上8点一刻", "2027-12-31 08:15"),
            ("上午 12:00:00", "2027-12-31 00:00"),
            ("中午11点半", "2027-12-31 11:30"),
            ("中午12点", "2027-12-31 12:00"),
            ("中午1点", "2027-12-31 13:00"),
            ("下午12点", "2027-12-31 12:00"),
            ("9:30 下午", "2027-12-31 21:30"),
            ("傍晚6点", "2027-12-31 18:00"),
            ("晚8点", "2027-12-31 20:00"),
            ("晚上20：05", "2027-12-31 20:05"),
            ("20时5分9秒", "2027-12-31 20:05:09"),
        ] {
            assert_eq!(
                parse_date_time(&format!("2027年12月31日{input}"), None),
                Some(parse_date_time(expected, None).unwrap()),
                "{input}"
            );
        }
    }

    #[test]
    fn ambiguous_and_impossible_times_are_rejected() {
        for input in
            ["上午12点", "晚上1点", "晚上0点", "凌晨11点", "中午5点", "早上20点", "24:01", "25点", "8点60", "晚上", "8"]
        {
            assert_eq!(parse_date_time(&format!("2027-12-31 {input}"), None), None, "{input}");
        }
    }
}
