//! The Campaigns screen: one row per campaign, with its stock, rate and most severe alert.

use std::time::Duration;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::audit::draw_recent_events;
use super::widgets::bars::{format_bar, format_sparkline, list_time_buckets};
use super::widgets::campaign::{format_counter_ttl, format_time_since_end};
use super::widgets::table::{Column, Row, draw_table};
use super::widgets::{RenderContext, build_span, format_list_status, format_staleness, join_with_dots, theme};
use crate::config::QueueRole;
use crate::domain::{AlertKind, Phase, Timestamp};
use crate::i18n::{self, format_or_dash, label, screen as messages};
use crate::monitor::CampaignState;
use crate::ui::{Model, Severity, SortOrder, rows};

const SPARKLINE_BUCKET: Duration = Duration::from_secs(3);
const MIN_RECENT_EVENTS_HEIGHT: u16 = 7;

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    if model.monitor.campaigns.is_empty() {
        return context.draw_no_campaigns(area);
    }
    let campaigns = rows::list_campaigns(model);
    let selected_index = model.find_focus_index(&campaigns).unwrap_or(0);
    // The height that the list does not need shows recent events.
    let unused_height = area.height.saturating_sub(model.monitor.campaigns.len().min(1000) as u16 + 4);
    let events_height = if unused_height >= MIN_RECENT_EVENTS_HEIGHT { unused_height } else { 0 };
    let [list_area, events_area] = Layout::vertical([Fill(1), Length(events_height)]).areas(area);
    draw_recent_events(context, events_area, None);

    let note = build_panel_note(model, selected_index, campaigns.len());
    let inner_area = context.draw_panel(list_area, &messages::campaigns(), note);
    if campaigns.is_empty() {
        return context.draw_empty_list(inner_area, String::new());
    }
    let bar_width = if list_area.width >= 130 { 16 } else { 6 };
    let columns = [
        Column::text(messages::id()),
        Column::flexible(label::name(), 16),
        Column::text(label::phase_heading()),
        Column::text(label::when()).with_drop_priority(1),
        Column::numeric(label::left(), 5),
        Column::text(String::new()).with_drop_priority(2),
        Column::numeric(label::total(), 5).with_drop_priority(6),
        Column::numeric(label::deducted_rate(), 0).with_drop_priority(5),
        Column::text(label::rate()).with_drop_priority(3),
        Column::numeric(label::backlog(), 0).with_drop_priority(4),
        Column::numeric(label::expiry(), 0).with_drop_priority(7),
        Column::text(label::alert()),
    ];
    let worst_alerts = rows::collect_worst_alerts(model);
    draw_table(context, inner_area, &columns, &campaigns, Some(selected_index), |state| {
        build_row(model, state, worst_alerts.get(&state.campaign.id).copied(), bar_width)
    });
}

/// Returns the age of stale data, the sort order and the list status.
fn build_panel_note(model: &Model, selected_index: usize, row_count: usize) -> Span<'static> {
    let sort_label = match model.navigation.sort_order {
        SortOrder::Urgency => messages::urgency(),
        SortOrder::Id => messages::id(),
        SortOrder::Time => label::time(),
        SortOrder::Rate => label::rate(),
    };
    let staleness = model
        .get_focused_campaign()
        .and_then(|state| format_staleness(&state.counter, model.now))
        .or_else(|| format_staleness(&model.monitor.catalog, model.now));
    let severity = if staleness.is_some() { Severity::Warning } else { Severity::Muted };
    let list_status = format_list_status(model, selected_index, row_count, model.selection.campaigns.len());
    build_span(join_with_dots([staleness.unwrap_or_default(), messages::sorted_by(sort_label), list_status]), severity)
}

fn build_row(model: &Model, state: &CampaignState, worst_alert: Option<AlertKind>, bar_width: usize) -> Row {
    let now = model.now;
    let id = &state.campaign.id;
    let phase = state.campaign.get_phase(now);
    let is_open = phase == Phase::Open;
    let row_severity = if phase == Phase::Ended { Severity::Muted } else { Severity::Normal };
    let status_severity = if state.is_pause_undone() {
        Severity::Error
    } else if state.is_paused() {
        Severity::Warning
    } else if is_open {
        Severity::Success
    } else {
        row_severity
    };
    let counter_severity = if state.counter.get_stale_age(now).is_some() { Severity::Muted } else { row_severity };
    let ttl_severity = match state.get_counter().map(|counter| counter.expires_at) {
        None => Severity::Muted,
        Some(Some(expires_at)) if state.campaign.ends_after(expires_at) => Severity::Error,
        Some(_) => Severity::Normal,
    };
    let stock_ratio =
        state.get_available_units().zip(state.get_total()).map(|(left, total)| left.0 as f64 / total.0.max(1) as f64);
    let rates: Vec<_> = list_time_buckets(now, SPARKLINE_BUCKET, bar_width)
        .map(|bucket| state.throughput.deducted.get_rate(bucket.start, bucket.end))
        .collect();
    let cells = vec![
        build_span(id.as_str(), row_severity),
        build_span(format_or_dash(state.campaign.name.as_ref()), row_severity),
        build_span(state.format_status(now), status_severity),
        build_span(format_or_dash(format_countdown(state, now)), row_severity),
        build_span(state.format_available_units(), counter_severity),
        build_span(stock_ratio.map(|ratio| format_bar(ratio, bar_width)).unwrap_or_default(), row_severity),
        build_span(i18n::format_or_unknown(state.get_total()), row_severity),
        build_span(
            format_or_dash(state.deducted_per_second(now).filter(|_| is_open).map(i18n::format_rate)),
            row_severity,
        ),
        build_span(if is_open { format_sparkline(&rates) } else { String::new() }, theme::ACCENT),
        build_span(
            format_or_dash(
                model.monitor.sum_backlog(id, QueueRole::Claims).filter(|_| is_open).map(i18n::format_number),
            ),
            row_severity,
        ),
        build_span(format_counter_ttl(state, now), ttl_severity),
        build_span(worst_alert.map(i18n::translate_identifier).unwrap_or_default(), Severity::Error),
    ];
    Row { cells, is_marked: model.selection.campaigns.contains(id) }
}

/// Formats the time until the campaign starts or ends, or since it ended.
fn format_countdown(state: &CampaignState, now: Timestamp) -> Option<String> {
    match state.campaign.get_phase(now) {
        Phase::Upcoming => state
            .campaign
            .starts_at
            .map(|start| messages::in_time(i18n::format_whole_seconds(start.duration_since(now)))),
        Phase::Open => {
            state.campaign.ends_at.map(|end| messages::time_left(i18n::format_whole_seconds(end.duration_since(now))))
        }
        Phase::Ended => format_time_since_end(state, now),
    }
}
