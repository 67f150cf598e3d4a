//! Parses the bracketed remark of a heading, as in `库存(万)` or `Start time (UTC)`.
//!
//! A remark on a count, time or duration column must consist of known terms, because an unknown one may change what
//! the values mean.

use chrono::FixedOffset;

use super::import_headings::{Column, split_remark};
use crate::domain::time::StoredTime;
use crate::domain::{TimeZone, time_parser};
use crate::error::Result;

const MAX_REMARK_BYTES: usize = 300;
const SECONDS_PER_HOUR: i32 = 3600;

/// How a remark changes the values of its column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Modifier {
    /// The zone of times that have no offset.
    Zone(TimeZone),
    /// The factor of counts.
    Scale(i64),
    /// The unit of bare numbers, as a suffix that `parse_duration` accepts.
    DurationUnit(&'static str),
}

/// The remark has an unknown term, or two terms that conflict.
#[derive(Debug, PartialEq)]
pub(super) struct InvalidRemark;

// `|` separates the terms of a list. A space in a term matches any separators, or none.
const GENERAL_TERMS: &str = "required|mandatory|optional|not required|in|unit|format|e.g.|eg|like|example|or|-|必填|必填项|\
    必须|必需|选填|选填项|可选|非必填|可不填|可留空|可为空|单位|格式|例如|示例|例|如|或|请填写|填写";
const COUNT_TERMS: &str = "units|pcs|pc|piece|pieces|item|items|qty|quantity|count|number|integer|whole number|total|\
    件|个|份|张|台|双|套|只|瓶|盒|本|件数|个数|数量|数字|整数|正整数";
const BUYER_LIMIT_TERMS: &str = "per buyer|per customer|per person|per user|buyer|customer|person|user|each|max|\
    default 1|每人|每用户|人|最多|默认 1";
const NO_LIMIT_TERMS: &str = "0 no limit|0 for no limit|0 means no limit|0 unlimited|0 for unlimited|0 none|0 for none|\
    0 不限|0 不限购|0 不限制|0 为不限|0 为不限购|0 为不限制|0 表示不限|0 表示不限购|0 表示不限制";
const DURATION_TERMS: &str = "duration|number|integer|hh:mm:ss|h:mm:ss|时:分:秒|数字|整数";
const TIME_TERMS: &str = "date|time|datetime|local|time zone|iso|iso 8601|rfc 3339|yyyy|yy|mmm|mm|dd|hh|hh24|mi|ss|y|m|d|h|\
    s|yyyymmdd|ddthh|am|pm|24 h|24 hour|24-hour|.|年|月|日|时|分|秒|日期|时间|时区|本地|当地|24 小时制|精确到";
const CHINA_ZONE_TERMS: &str = "beijing|china|china standard time|北京|中国|中国标准时间|东八区";
const SCALE_TERMS: [(&str, i64); 7] = [
    ("百|hundred|hundreds", 100),
    ("千|k|thousand|thousands", 1000),
    ("万|萬|w", 10_000),
    ("十万", 100_000),
    ("百万|million|millions", 1_000_000),
    ("千万", 10_000_000),
    ("亿", 100_000_000),
];
const DURATION_UNIT_TERMS: [(&str, &str); 6] = [
    ("ms|msec|millis|millisecond|milliseconds|毫秒", "ms"),
    ("s|sec|secs|second|seconds|秒|秒钟", "s"),
    ("m|min|mins|minute|minutes|分|分钟", "m"),
    ("h|hr|hrs|hour|hours|时|小时", "h"),
    ("d|day|days|天", "d"),
    ("w|week|weeks|周", "w"),
];

/// A term at the start of a text.
struct Term<'a> {
    modifier: Option<Modifier>,
    remainder: &'a str,
}

/// Converts the full-width characters of a Chinese keyboard to ASCII.
pub(super) fn convert_full_width(text: &str) -> String {
    let convert_character = |character: char| match character {
        '！'..='～' => char::from_u32(u32::from(character) - u32::from('！') + u32::from('!')).unwrap_or(character),
        _ => character,
    };
    text.chars().map(convert_character).collect()
}

fn trim_separators(text: &str) -> &str {
    text.trim_start_matches(|character: char| character.is_whitespace() || "()[]【】,、。;:/*=".contains(character))
}

/// Strips `term` without regard to case, unless it ends inside an ASCII word.
fn strip_term<'a>(text: &'a str, term: &str) -> Option<&'a str> {
    let remainder = term.split(' ').try_fold(text, |text, word| {
        let (prefix, remainder) = trim_separators(text).split_at_checked(word.len())?;
        prefix.eq_ignore_ascii_case(word).then_some(remainder)
    })?;
    let is_letter = |character: char| character.is_ascii_alphabetic();
    (!term.ends_with(is_letter) || !remainder.starts_with(is_letter)).then_some(remainder)
}

fn create_fixed_zone(offset_seconds: i32) -> Option<Modifier> {
    FixedOffset::east_opt(offset_seconds).map(|offset| Modifier::Zone(TimeZone::Fixed(offset)))
}

/// Returns the term lists that `column` accepts, each with the modifier that its terms denote.
fn get_term_lists(column: Column) -> Vec<(&'static str, Option<Modifier>)> {
    let mut lists = vec![(GENERAL_TERMS, None)];
    match column {
        Column::Total => {
            lists.push((COUNT_TERMS, None));
            lists.extend(SCALE_TERMS.map(|(terms, factor)| (terms, Some(Modifier::Scale(factor)))));
        }
        Column::BuyerLimit => lists.extend([(COUNT_TERMS, None), (BUYER_LIMIT_TERMS, None), (NO_LIMIT_TERMS, None)]),
        Column::PayWithin => {
            lists.extend([(DURATION_TERMS, None), (NO_LIMIT_TERMS, None)]);
            lists.extend(DURATION_UNIT_TERMS.map(|(terms, unit)| (terms, Some(Modifier::DurationUnit(unit)))));
        }
        Column::Starts | Column::Ends => lists.extend([
            (TIME_TERMS, None),
            ("utc|gmt|z", create_fixed_zone(0)),
            (CHINA_ZONE_TERMS, create_fixed_zone(8 * SECONDS_PER_HOUR)),
        ]),
        Column::Id | Column::Name | Column::Item => {}
    }
    lists
}

/// Matches `UTC+8`, `GMT-05:00`, `+08:00` or `+0800`.
fn match_offset(text: &str) -> Option<Term<'_>> {
    let after_prefix = strip_term(text, "utc").or_else(|| strip_term(text, "gmt"));
    let (sign, unsigned) = match after_prefix.unwrap_or(text).trim_start().split_at_checked(1)? {
        ("+", unsigned) => (1, unsigned.trim_start()),
        ("-", unsigned) => (-1, unsigned.trim_start()),
        _ => return None,
    };
    let remainder = unsigned.trim_start_matches(|character: char| character.is_ascii_digit() || character == ':');
    let digits = &unsigned[..unsigned.len() - remainder.len()];
    let (hours, minutes) = match digits.split_once(':') {
        Some(fields) => fields,
        None if digits.len() == 4 => digits.split_at(2),
        // Without the prefix, `+1` may mean the next day.
        None => after_prefix.map(|_| (digits, "0"))?,
    };
    let hours = hours.parse::<i32>().ok().filter(|hours| *hours <= 14)?;
    let minutes = minutes.parse::<i32>().ok().filter(|minutes| *minutes < 60)?;
    Some(Term { modifier: Some(create_fixed_zone(sign * (hours * SECONDS_PER_HOUR + minutes * 60))?), remainder })
}

/// Matches an IANA name such as `Asia/Tokyo`. An abbreviation such as `EST` may or may not include daylight saving.
fn match_zone_name(text: &str) -> Option<Term<'_>> {
    let remainder =
        text.trim_start_matches(|character: char| character.is_ascii_alphanumeric() || "/_+-".contains(character));
    let name = Some(&text[..text.len() - remainder.len()]).filter(|name| name.contains('/'))?;
    Some(Term { modifier: Some(Modifier::Zone(TimeZone::Named(name.parse().ok()?))), remainder })
}

/// Matches an example value such as `2031-03-01 20:00`, up to any offset.
fn match_example_time(text: &str) -> Option<Term<'_>> {
    let (_, remainder) = (1..=text.len())
        .rev()
        .filter_map(|index| text.split_at_checked(index))
        .find(|(prefix, _)| matches!(time_parser::parse_date_time(prefix, None), Some(StoredTime::Naive(_))))?;
    Some(Term { modifier: None, remainder })
}

fn match_longest_term(text: &str, column: Column) -> Option<Term<'_>> {
    let mut matches = Vec::new();
    for (terms, modifier) in get_term_lists(column) {
        let remainders = terms.split('|').filter_map(|term| strip_term(text, term));
        matches.extend(remainders.map(|remainder| Term { modifier, remainder }));
    }
    if matches!(column, Column::Starts | Column::Ends) {
        matches.extend([match_offset(text), match_zone_name(text), match_example_time(text)].into_iter().flatten());
    }
    matches.into_iter().min_by_key(|term| term.remainder.len())
}

/// Returns the modifier in the remark of `title`, which heads `column`.
pub(super) fn parse_remark(title: &str, column: Column) -> Result<Option<Modifier>, InvalidRemark> {
    if matches!(column, Column::Id | Column::Name | Column::Item) {
        return Ok(None);
    }
    let remark = convert_full_width(split_remark(title).1);
    // `03.04.2031` is always parsed with the day first.
    if remark.len() > MAX_REMARK_BYTES || remark.to_lowercase().contains("mm.dd.y") {
        return Err(InvalidRemark);
    }
    let mut modifiers = Vec::new();
    let mut remainder = trim_separators(&remark);
    while !remainder.is_empty() {
        let term = match_longest_term(remainder, column).ok_or(InvalidRemark)?;
        modifiers.extend(term.modifier);
        remainder = trim_separators(term.remainder);
    }
    modifiers.dedup();
    match modifiers[..] {
        [] => Ok(None),
        [modifier] => Ok(Some(modifier)),
        _ => Err(InvalidRemark),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_title(title: &str) -> Result<Option<Modifier>, InvalidRemark> {
        parse_remark(title, Column::parse(title).unwrap())
    }

    #[test]
    fn modifiers_are_parsed() {
        let create_zone = |name: &str| Modifier::Zone(name.parse().unwrap());
        for (title, expected) in [
            ("库存(万)", Modifier::Scale(10_000)),
            ("库存（必填，单位：千件）", Modifier::Scale(1000)),
            ("库存【千万】", Modifier::Scale(10_000_000)),
            ("库存(件)万", Modifier::Scale(10_000)),
            ("Stock (required) [K units]", Modifier::Scale(1000)),
            ("Stock (in thousands)", Modifier::Scale(1000)),
            ("Start time (UTC)", create_zone("+00:00")),
            ("Start (YYYY-MM-DD HH:mm, utc+8)", create_zone("+08:00")),
            ("Start (GMT - 05:00)", create_zone("-05:00")),
            ("Start (+0530)", create_zone("+05:30")),
            ("Start (e.g. 2031-03-01 20:00 -05:00)", create_zone("-05:00")),
            ("End (America/New_York)", create_zone("America/New_York")),
            ("结束时间（北京时间，ＵＴＣ＋８）", create_zone("+08:00")),
            ("Pay within (optional, in minutes)", Modifier::DurationUnit("m")),
            ("Pay within (unit: seconds)", Modifier::DurationUnit("s")),
            ("支付时限【单位：小时】", Modifier::DurationUnit("h")),
        ] {
            assert_eq!(parse_title(title), Ok(Some(expected)), "{title}");
        }
    }

    #[test]
    fn descriptive_remarks_have_no_modifier() {
        for title in [
            "库存",
            "库存()",
            "库存（件）*",
            "Stock (units, required)",
            "限购(件/人，0表示不限)",
            "Limit (optional; 0 = no limit)",
            "Start (DD/MM/YYYY hh:mm AM/PM)",
            "Start (yyyy-MM-ddTHH:mm:ss)",
            "Start (local time)",
            "开始时间（必填，格式：yyyy年MM月dd日 HH:mm）",
            "开始时间（如 2031/3/1 20:00）",
            "Pay within (hh:mm:ss)",
            "Name (shown to buyers)",
        ] {
            assert_eq!(parse_title(title), Ok(None), "{title}");
        }
    }

    #[test]
    fn unknown_and_conflicting_terms_are_rejected() {
        for title in [
            "Stock (%)",
            "Stock (kg)",
            "Stock (kk)",
            "Stock (x12)",
            "Stock (per day)",
            "库存(箱)",
            "库存(千/万)",
            "限购(每天)",
            "限购(万)",
            "Limit (blank = no limit)",
            "Start (EST)",
            "Start (IST)",
            "Start (美东时间)",
            "Start (UTC, 北京时间)",
            "Start (UTC+99)",
            "Start (UTC+5.5)",
            "Start (MM.DD.YYYY)",
            "End (+1)",
            "Pay within (business days)",
            "Pay within (hours or minutes)",
        ] {
            assert_eq!(parse_title(title), Err(InvalidRemark), "{title}");
        }
    }
}
