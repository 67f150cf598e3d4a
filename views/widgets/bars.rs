//! Bars and sparklines. Segments differ in glyph as well as color, so that they are readable without color.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{build_span, theme};
use crate::domain::{Timestamp, Units};
use crate::i18n::{self, label};
use crate::monitor::{Pool, StockBreakdown};
use crate::ui::Severity;

/// The pool utilization at which a bar gets the warning style.
const POOL_WARNING_RATIO: f64 = 0.8;

/// Formats a bar of `width` cells that is filled to `ratio`. Any positive ratio fills at least one cell, and only a
/// ratio of 1 or more fills all of them.
pub fn format_bar(ratio: f64, width: usize) -> String {
    let filled_width = if ratio >= 1.0 {
        width
    } else if ratio > 0.0 {
        ((ratio * width as f64).round() as usize).max(1).min(width.saturating_sub(1))
    } else {
        0
    };
    "█".repeat(filled_width) + &"░".repeat(width - filled_width)
}

/// Formats one cell per value, scaled to the largest of `values`. `None` is a blank cell.
pub fn format_sparkline(values: &[Option<f64>]) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let max_value = values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let select_glyph = |value: f64| LEVELS[((value / max_value * 7.0).ceil() as usize).min(7)];
    values.iter().map(|value| value.map_or(' ', select_glyph)).collect()
}

/// The interval that one point of a chart or sparkline covers.
#[derive(Clone, Copy)]
pub struct TimeBucket {
    pub start: Timestamp,
    pub end: Timestamp,
}

/// Returns `count` consecutive buckets of `duration` each, oldest first. The last one ends at `now`.
pub fn list_time_buckets(now: Timestamp, duration: Duration, count: usize) -> impl Iterator<Item = TimeBucket> {
    (0..count as u32).rev().map(move |age| TimeBucket { start: now - duration * (age + 1), end: now - duration * age })
}

struct StockSegment {
    glyph: &'static str,
    label: String,
    /// `None` if unknown.
    units: Option<Units>,
    style: Style,
}

fn list_stock_segments(stock: &StockBreakdown) -> [StockSegment; 4] {
    let available_label = if stock.is_parked { label::parked() } else { label::left() };
    [
        StockSegment {
            glyph: "█",
            label: label::confirmed(),
            units: Some(stock.confirmed),
            style: Severity::Success.into(),
        },
        StockSegment {
            glyph: "▓", label: label::unpaid(), units: Some(stock.unpaid), style: Severity::Warning.into()
        },
        StockSegment { glyph: "▒", label: label::in_flight(), units: stock.in_flight, style: theme::ACCENT },
        StockSegment { glyph: "░", label: available_label, units: stock.available, style: Severity::Muted.into() },
    ]
}

/// Returns a stacked bar, at most `width` cells wide, of the confirmed, unpaid, in-flight and available units.
pub fn build_stock_bar(stock: &StockBreakdown, width: usize) -> Line<'static> {
    let segments = list_stock_segments(stock);
    let total_units =
        segments.iter().filter_map(|segment| segment.units).sum::<Units>().max(stock.total).max(Units::ONE);
    let mut cumulative_units = Units::ZERO;
    let mut start_column = 0;
    let mut spans = Vec::new();
    for segment in segments {
        cumulative_units += segment.units.unwrap_or(Units::ZERO);
        let end_column = (cumulative_units.0 as f64 / total_units.0 as f64 * width as f64).round() as usize;
        spans.push(build_span(segment.glyph.repeat(end_column.saturating_sub(start_column)), segment.style));
        start_column = end_column;
    }
    spans.into()
}

/// Returns the legend of the stock bar. To fit `max_width`, it narrows the gaps, omits `total_label`, or both.
pub fn build_stock_legend(stock: &StockBreakdown, total_label: &str, max_width: usize) -> Line<'static> {
    let build_legend = |gap: &str, suffix: &str| {
        let mut spans = Vec::new();
        for segment in list_stock_segments(stock) {
            let description = format!(" {} {}{gap}", segment.label, i18n::format_or_unknown(segment.units));
            spans.extend([build_span(segment.glyph, segment.style), build_span(description, Severity::Normal)]);
        }
        spans.push(build_span(suffix, Severity::Normal));
        Line::from(spans)
    };
    [("   ", total_label), (" ", total_label), ("   ", "")]
        .into_iter()
        .map(|(gap, suffix)| build_legend(gap, suffix))
        .find(|legend| legend.width() <= max_width)
        .unwrap_or_else(|| build_legend(" ", ""))
}

/// Returns the utilization bar of `pool`, or an empty span if its utilization is unknown.
pub fn build_pool_bar(pool: &Pool, width: usize) -> Span<'static> {
    let severity = match pool.get_utilization() {
        _ if pool.is_full() => Severity::Error,
        Some(POOL_WARNING_RATIO..) => Severity::Warning,
        _ => Severity::Success,
    };
    build_span(pool.get_utilization().map(|ratio| format_bar(ratio, width)).unwrap_or_default(), severity)
}
