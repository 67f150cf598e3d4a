//! A time series chart, with markers for alerts and operator actions on its time axis.

use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::symbols::Marker;
use ratatui::widgets::{Axis, Chart, Dataset, GraphType, Widget};

use super::bars::{TimeBucket, list_time_buckets};
use super::{RenderContext, build_line};
use crate::domain::CampaignId;
use crate::i18n::{self, screen as messages};
use crate::state::AuditOutcome;
use crate::ui::{Severity, rows};

const Y_LABEL_WIDTH: u16 = 6;
const TIME_AXIS_HEIGHT: u16 = 2;

pub struct ChartSeries<'a> {
    /// Returns the value for a time bucket, or `None` if there is no data.
    pub get_value: &'a dyn Fn(TimeBucket) -> Option<f64>,
    pub style: Style,
    /// Draws dots instead of a line, which distinguishes two series without color.
    pub is_dotted: bool,
}

/// Rounds `value` up to the next of 10, 20, 40, 60, 80, 100, 200 and so on, so that the middle label is an integer.
fn round_up_axis_bound(value: f64) -> f64 {
    let magnitude = 10f64.powf(value.max(10.0).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0, 10.0]
        .into_iter()
        .map(|factor| factor * magnitude)
        .find(|bound| *bound >= value.max(10.0))
        .unwrap_or(value)
}

/// Draws `all_series` over the last `window`, and marks the timeline entries that concern `campaign_id` or no
/// campaign. Draws nothing if `area` is too small.
pub fn draw_chart(
    context: &mut RenderContext<'_>,
    area: Rect,
    window: Duration,
    all_series: &[ChartSeries<'_>],
    campaign_id: Option<&CampaignId>,
) {
    if area.height < 4 || area.width < Y_LABEL_WIDTH + 20 {
        return;
    }
    let plot_area = Rect {
        x: area.x + Y_LABEL_WIDTH,
        width: area.width - Y_LABEL_WIDTH,
        height: area.height - TIME_AXIS_HEIGHT,
        ..area
    };
    // A Braille cell is two dots wide.
    let bucket_count = usize::from(plot_area.width) * 2;
    let sample_points = |series: &ChartSeries<'_>| -> Vec<_> {
        list_time_buckets(context.model.now, window / bucket_count as u32, bucket_count)
            .enumerate()
            .step_by(if series.is_dotted { 3 } else { 1 })
            .filter_map(|(index, bucket)| Some((index as f64, (series.get_value)(bucket)?.max(0.0))))
            .collect()
    };
    let all_points: Vec<_> = all_series.iter().map(sample_points).collect();
    let y_max = round_up_axis_bound(all_points.iter().flatten().map(|(_, y)| *y).fold(0.0, f64::max));
    let datasets = all_series.iter().zip(&all_points).map(|(series, points)| {
        let graph_type = if series.is_dotted { GraphType::Scatter } else { GraphType::Line };
        Dataset::default().marker(Marker::Braille).graph_type(graph_type).style(series.style).data(points)
    });
    Chart::new(datasets.collect())
        .x_axis(Axis::default().bounds([0.0, (bucket_count - 1) as f64]))
        .y_axis(Axis::default().bounds([0.0, y_max]))
        .render(plot_area, context.buffer);

    let last_row = plot_area.height - 1;
    let middle_label = (plot_area.height >= 5).then_some((last_row / 2, y_max / 2.0));
    for (row, value) in [(0, y_max), (last_row, 0.0)].into_iter().chain(middle_label) {
        context.buffer.set_string(
            area.x,
            area.y + row,
            format!("{:>5}", i18n::format_compact_number(value)),
            Severity::Muted,
        );
    }
    draw_time_axis(context, Rect { y: plot_area.bottom(), height: TIME_AXIS_HEIGHT, ..plot_area }, window, campaign_id);
}

fn draw_time_axis(context: &mut RenderContext<'_>, area: Rect, window: Duration, campaign_id: Option<&CampaignId>) {
    context.buffer.set_string(area.x, area.y, "─".repeat(area.width.into()), Severity::Muted);
    let mut has_markers = false;
    for entry in rows::list_timeline_entries(context.model).into_iter().rev() {
        let age_ratio = context.model.now.duration_since(entry.created_at).div_duration_f64(window);
        if age_ratio <= 1.0 && entry.outcome != AuditOutcome::Cleared && entry.applies_to_campaign(campaign_id) {
            let (marker, severity) = if entry.is_alert() { ("!", Severity::Error) } else { ("▲", Severity::Warning) };
            let column = area.right() - 1 - (age_ratio * f64::from(area.width - 1)) as u16;
            context.buffer.set_string(column, area.y, marker, Style::from(severity).not_dim().bold());
            has_markers = true;
        }
    }
    let label_area = Rect { y: area.y + 1, height: 1, ..area };
    let middle_label =
        if has_markers { messages::marks_key() } else { format!("-{}", i18n::format_whole_seconds(window / 2)) };
    build_line(format!("-{}", i18n::format_whole_seconds(window)), Severity::Muted).render(label_area, context.buffer);
    build_line(middle_label, Severity::Muted).centered().render(label_area, context.buffer);
    build_line(messages::now(), Severity::Muted).right_aligned().render(label_area, context.buffer);
}
