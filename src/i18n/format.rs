//! Formats numbers, durations, times and lists for display, and escapes untrusted text.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::language::Language;
use crate::domain::{TimeZone, Timestamp, Units};

/// The placeholder for an unknown value.
pub const UNKNOWN: &str = "?";

/// Returns whether `character` is a control character, a bidirectional override or a line separator.
fn is_terminal_control(character: char) -> bool {
    let reorders_text =
        matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}');
    character.is_control() || reorders_text
}

/// Replaces control characters with Rust escapes, so that text from a store cannot send commands to the terminal.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    replace_control_characters(text, |character| character.escape_default().to_string())
}

/// Replaces each control character of `text` with the result of `escape`.
pub fn replace_control_characters(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut output = String::new();
    for character in text.chars() {
        if is_terminal_control(character) {
            output.push_str(&escape(character));
        } else {
            output.push(character);
        }
    }
    output.into()
}

/// Formats `value`, or returns `-` if it is absent.
pub fn format_or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Returns the width of `text` in terminal cells.
pub fn display_width(text: &str) -> usize {
    text.width()
}

/// Truncates `text` to `max_width` terminal cells. Truncated text ends with `…`.
pub fn truncate_to_width(text: &str, max_width: usize) -> Cow<'_, str> {
    if text.width() <= max_width {
        return text.into();
    }
    let mut used_width = 0;
    let fits = |grapheme: &&str| {
        used_width += grapheme.width();
        used_width < max_width
    };
    text.graphemes(true).take_while(fits).chain((max_width > 0).then_some("…")).collect::<String>().into()
}

/// Formats `value`, or returns [`UNKNOWN`] if it is absent.
pub fn format_or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| UNKNOWN.into(), |value| value.to_string())
}

/// Formats `count` with thousands separators. A value outside the range of `i64` is displayed as `i64::MAX`.
pub fn format_number(count: impl TryInto<i64>) -> String {
    Units(count.try_into().unwrap_or(i64::MAX)).to_string()
}

/// Formats a rate, with one decimal if it is below 10 and has a significant fraction.
pub fn format_rate(per_second: f64) -> String {
    if per_second < 10.0 && per_second.fract() >= 0.05 {
        format!("{per_second:.1}")
    } else {
        format_number(per_second.round() as i64)
    }
}

/// Formats `value` with the suffix `k` or `M`, in at most five terminal cells, for a chart axis.
pub fn format_compact_number(value: f64) -> String {
    let (scaled, suffix) = match value {
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    format!("{}{suffix}", format_rate(scaled))
}

pub fn format_percent(ratio: f64) -> String {
    format!("{:.0}%", ratio * 100.0)
}

pub fn format_megabytes(bytes: u64) -> String {
    format!("{} MB", format_rate(bytes as f64 / 1_048_576.0))
}

/// Formats `duration` with at most its two largest units, such as `2h 1m`.
pub fn format_duration(duration: Duration) -> String {
    let format_two_units = |major: u64, major_unit: &str, minor: u64, minor_unit: &str| {
        if minor == 0 { format!("{major}{major_unit}") } else { format!("{major}{major_unit} {minor}{minor_unit}") }
    };
    let seconds = duration.as_secs();
    match seconds {
        0 if duration.is_zero() => "0s".into(),
        0 => format!("{}ms", format_rate(duration.as_secs_f64() * 1000.0)),
        1..60 => format!("{seconds}s"),
        60..600 => format_two_units(seconds / 60, "m", seconds % 60, "s"),
        600..3600 => format!("{}m", seconds / 60),
        3600..86_400 => format_two_units(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => format_two_units(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
    }
}

/// Formats `elapsed` rounded down to whole seconds, for values that are redrawn continuously.
pub fn format_whole_seconds(elapsed: Duration) -> String {
    format_duration(Duration::from_secs(elapsed.as_secs()))
}

pub fn format_date_time(timestamp: Timestamp, zone: TimeZone) -> String {
    timestamp.format(zone, "%Y-%m-%d %H:%M:%S")
}

/// Formats the date and time with their UTC offset.
pub fn format_zoned_date_time(timestamp: Timestamp, zone: TimeZone) -> String {
    timestamp.format(zone, "%Y-%m-%d %H:%M:%S %:z")
}

/// Formats `timestamp` as a time of day, preceded by the date if that differs from the date of `now`.
pub fn format_recent_time(timestamp: Timestamp, now: Timestamp, zone: TimeZone) -> String {
    let is_today = timestamp.format(zone, "%F") == now.format(zone, "%F");
    timestamp.format(zone, if is_today { "%H:%M:%S" } else { "%m-%d %H:%M" })
}

/// Formats the time of day with its UTC offset.
pub fn format_time_of_day(timestamp: Timestamp, zone: TimeZone) -> String {
    timestamp.format(zone, "%H:%M:%S %:z")
}

/// Joins the first five of `items`, followed by the number omitted. `count` is the total number of items.
pub fn format_truncated_list(items: impl Iterator<Item = impl Display>, count: usize) -> String {
    const MAX_LISTED_ITEMS: usize = 5;
    let output = format_list(items.take(MAX_LISTED_ITEMS));
    if count > MAX_LISTED_ITEMS { super::and_more(output, format_number(count - MAX_LISTED_ITEMS)) } else { output }
}

/// Joins `items` with commas, and escapes their control characters.
pub fn format_list(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| escape_control_characters(&item.to_string()).into_owned())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Formats `count` followed by the noun for the current language: `singular` or `plural` in English, or `chinese`.
fn format_count(count: impl TryInto<i64>, singular: &str, plural: &str, chinese: &str) -> String {
    let count = count.try_into().unwrap_or(i64::MAX);
    let noun = match Language::current() {
        Language::Chinese => chinese,
        Language::English if count == 1 => singular,
        Language::English => plural,
    };
    format!("{} {noun}", Units(count))
}

pub fn format_unit_count(count: impl TryInto<i64>) -> String {
    format_count(count, "unit", "units", "件")
}

pub fn format_order_count(count: impl TryInto<i64>) -> String {
    format_count(count, "order", "orders", "个订单")
}

pub fn format_buyer_count(count: impl TryInto<i64>) -> String {
    format_count(count, "buyer", "buyers", "位买家")
}

pub fn format_campaign_count(count: impl TryInto<i64>) -> String {
    format_count(count, "campaign", "campaigns", "个活动")
}

pub fn format_message_count(count: impl TryInto<i64>) -> String {
    format_count(count, "message", "messages", "条消息")
}

pub fn format_consumer_count(count: impl TryInto<i64>) -> String {
    format_count(count, "consumer", "consumers", "个消费者")
}

pub fn format_finding_count(count: impl TryInto<i64>) -> String {
    format_count(count, "finding", "findings", "项差异")
}

pub fn format_repair_count(count: impl TryInto<i64>) -> String {
    format_count(count, "repair", "repairs", "项修复")
}

pub fn format_key_count(count: impl TryInto<i64>) -> String {
    format_count(count, "key", "keys", "个键")
}

pub fn format_units(amount: Units) -> String {
    format_unit_count(amount.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_replaces_control_characters() {
        assert_eq!(escape_control_characters("a\x1b[2J\n\u{9b}\u{202E}春"), r"a\u{1b}[2J\n\u{9b}\u{202e}春");
    }

    #[test]
    fn truncation_counts_terminal_cells() {
        assert_eq!(truncate_to_width("春季优惠券", 6), "春季…");
        assert_eq!(truncate_to_width("spring", 6), "spring");
        assert_eq!(truncate_to_width("spring", 0), "");
    }

    #[test]
    fn durations_and_numbers_use_compact_formats() {
        let output = [0, 400, 59_000, 61_000, 3_540_000, 7_260_000, 172_800_000]
            .map(|millis| format_duration(Duration::from_millis(millis)));
        assert_eq!(output, ["0s", "400ms", "59s", "1m 1s", "59m", "2h 1m", "2d"]);
        assert_eq!(format_number(-1_234_567), "-1,234,567");
        assert_eq!(format_compact_number(4812.0), "4.8k");
    }
}
