//! The Live screen: the stock, rates, claim outcomes, queue and pools of the focused campaign.

use std::time::Duration;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::audit::draw_recent_events;
use super::widgets::bars::{
    TimeBucket, build_pool_bar, build_stock_bar, build_stock_legend, format_bar, format_sparkline, list_time_buckets,
};
use super::widgets::campaign::format_heading;
use super::widgets::chart::{ChartSeries, draw_chart};
use super::widgets::table::{Column, draw_table};
use super::widgets::{
    RenderContext, build_line, build_span, build_staleness_note, describe_missing_queues, format_stale_age,
    format_staleness, join_with_dots, theme,
};
use crate::config::QueueRole;
use crate::domain::{CounterState, Phase, Timestamp, Units};
use crate::i18n::{self, format_or_dash, format_or_unknown, screen as messages};
use crate::monitor::{CampaignState, QueueState, Reading, ServiceState, TimeSeries, is_accepted_outcome};
use crate::ui::Severity;

/// Samples arrive once per second, so a rate over a shorter interval would show their individual steps.
const MIN_RATE_INTERVAL: Duration = Duration::from_secs(2);
const BACKLOG_SPARKLINE_BUCKET: Duration = Duration::from_secs(2);

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let Some(state) = model.get_focused_campaign() else { return context.draw_no_campaigns(area) };
    let events_height = if area.height >= 30 { area.height / 5 } else { 0 };
    let [stock_area, middle_area, events_area] =
        Layout::vertical([Length(4), Fill(1), Length(events_height)]).areas(area);
    draw_stock(context, stock_area, state);
    draw_recent_events(context, events_area, Some(&state.campaign.id));

    let services = &model.monitor.services;
    let service = services.iter().find(|service| exports_outcomes(service)).or(services.first());
    let two_columns = Layout::horizontal([Fill(1), Length((area.width * 9 / 20).min(60))]);
    // On a tall screen, the chart takes the full height and the small panels are stacked beside it.
    let [chart_area, outcomes_area, queue_area, pools_area] = if area.height >= 22 {
        let [left, right] = two_columns.areas(middle_area);
        let outcomes_height = if service.is_some() { (right.height * 2 / 5).min(12) } else { 0 };
        let [outcomes_area, queue_area, pools_area] =
            Layout::vertical([Length(outcomes_height), Length(5), Fill(1)]).areas(right);
        [left, outcomes_area, queue_area, pools_area]
    } else {
        let [upper, lower] = Layout::vertical([Fill(1), Length(5)]).areas(middle_area);
        let [left, right] = two_columns.areas(upper);
        let [queue_area, pools_area] = two_columns.areas(lower);
        [if service.is_some() { left } else { upper }, right, queue_area, pools_area]
    };
    draw_rates(context, chart_area, state);
    if let Some(service) = service {
        draw_outcomes(context, outcomes_area, service);
    }
    draw_deepest_queue(context, queue_area, state);
    draw_pools(context, pools_area);
}

fn exports_outcomes(service: &ServiceState) -> bool {
    service.reading.value.as_ref().is_some_and(|reading| reading.has_outcomes())
}

/// Returns the error of a `reading` that has no value, or `pending_message` if it has not failed.
fn build_pending_line<T>(reading: &Reading<T>, pending_message: String) -> Line<'static> {
    match &reading.error {
        Some(error) => build_line(error, Severity::Error),
        None => build_line(pending_message, Severity::Muted),
    }
}

/// Returns the note of the stock panel: the most important warning, or else the estimated time to sell out.
fn build_stock_note(state: &CampaignState, now: Timestamp) -> Span<'static> {
    let oversold_units = state.ledger.value.map_or(Units::ZERO, |ledger| ledger.oversold_units());
    if let Some(staleness) = format_staleness(&state.counter, now).or_else(|| format_staleness(&state.ledger, now)) {
        build_span(staleness, Severity::Warning)
    } else if matches!(state.counter.value, Some(CounterState::Unreadable(_))) {
        build_span(state.format_available_units(), Severity::Error)
    } else if oversold_units.is_positive() {
        build_span(messages::oversold_by(oversold_units), Severity::Error)
    } else if state.is_pause_undone() {
        build_span(i18n::alert::pause_again(), Severity::Error)
    } else if let Some(parked_units) = state.get_counter().and_then(|counter| counter.parked) {
        build_span(messages::parked(parked_units), Severity::Warning)
    } else if state.is_counter_missing() && state.campaign.get_phase(now) != Phase::Ended {
        build_span(
            if state.was_loaded() { messages::counter_lost() } else { messages::not_loaded() },
            Severity::Warning,
        )
    } else if let Some(duration) = state.estimate_sell_out_time(now) {
        build_span(messages::sells_out_in(i18n::format_whole_seconds(duration)), Severity::Normal)
    } else {
        Span::default()
    }
}

fn draw_stock(context: &mut RenderContext<'_>, area: Rect, state: &CampaignState) {
    let now = context.model.now;
    let inner_area = context.draw_panel(area, &format_heading(state, now), build_stock_note(state, now));
    let Some(stock) = state.compute_breakdown() else {
        return context.draw_paragraph(inner_area, vec![build_pending_line(&state.ledger, messages::adding_up())]);
    };
    let total_label = if state.campaign.total.is_some() {
        messages::of_total(stock.total)
    } else {
        messages::of_assumed(stock.total)
    };
    let width = usize::from(inner_area.width);
    context
        .draw_lines(inner_area, vec![build_stock_bar(&stock, width), build_stock_legend(&stock, &total_label, width)]);
}

/// Returns the per-second rate of `series` in `bucket`, or `None` if the bucket starts after the last sample.
fn compute_rate(series: &TimeSeries, bucket: TimeBucket) -> Option<f64> {
    series.last_timestamp().filter(|updated_at| bucket.start < *updated_at)?;
    series.get_rate(bucket.start.min(bucket.end - MIN_RATE_INTERVAL), bucket.end)
}

fn draw_rates(context: &mut RenderContext<'_>, area: Rect, state: &CampaignState) {
    let model = context.model;
    let throughput = &state.throughput;
    let deducted_rate = format_or_unknown(state.deducted_per_second(model.now).map(i18n::format_rate));
    let settled_rate = format_or_unknown(state.settled_per_second(model.now).map(i18n::format_rate));
    let legend = if area.width > 64 { build_span(messages::chart_key(), Severity::Muted) } else { Span::default() };
    let inner_area = context.draw_panel(area, &messages::rates(deducted_rate, settled_rate), legend);
    let all_series = [
        ChartSeries {
            get_value: &|bucket| compute_rate(&throughput.settled, bucket),
            style: Severity::Success.into(),
            is_dotted: true,
        },
        ChartSeries {
            get_value: &|bucket| compute_rate(&throughput.deducted, bucket),
            style: theme::ACCENT,
            is_dotted: false,
        },
    ];
    draw_chart(
        context,
        inner_area,
        model.get_chart_window(&throughput.deducted),
        &all_series,
        Some(&state.campaign.id),
    );
}

/// Draws the distribution of claim outcomes that `service` reports, with its latency, error rate and CPU usage.
fn draw_outcomes(context: &mut RenderContext<'_>, area: Rect, service: &ServiceState) {
    let now = context.model.now;
    let Some(traffic) = service.get_traffic(now) else {
        let note = build_span(service.reading.get_freshness(now).label(), Severity::Warning);
        let inner_area = context.draw_panel(area, &messages::outcomes(), note);
        return context.draw_message(inner_area, service.reading.error.clone().unwrap_or_default());
    };
    let accepted_outcomes = &service.config.accepted;
    let note = match traffic.get_success_ratio(accepted_outcomes) {
        Some(ratio) => build_span(messages::success(i18n::format_percent(ratio)), Severity::Normal),
        None => Span::default(),
    };
    let inner_area = context.draw_panel(area, &messages::outcomes(), note);
    let [table_area, summary_area] = Layout::vertical([Fill(1), Length(2)]).areas(inner_area);
    let total_count: f64 = traffic.outcomes.iter().map(|(_, count)| count).sum();
    let bar_width = usize::from(inner_area.width).saturating_sub(21);
    let columns = [
        Column::flexible(String::new(), 13),
        Column::flexible(String::new(), bar_width),
        Column::numeric(String::new(), 4),
    ];
    draw_table(context, table_area, &columns, &traffic.outcomes, None, |(name, count)| {
        let severity = if is_accepted_outcome(name, accepted_outcomes) { Severity::Success } else { Severity::Warning };
        vec![
            build_span(i18n::translate_identifier(name).replace('_', " "), Severity::Normal),
            build_span(format_bar(count / total_count, bar_width), severity),
            build_span(i18n::format_percent(count / total_count), Severity::Normal),
        ]
    });
    if traffic.outcomes.is_empty() {
        let message = if exports_outcomes(service) {
            messages::no_claims()
        } else {
            messages::no_outcomes(&service.config.outcomes)
        };
        context.draw_paragraph(table_area, vec![build_line(message, Severity::Muted)]);
    }
    let latency = match traffic.p50.zip(traffic.p99) {
        Some((p50, p99)) => messages::response(i18n::format_duration(p50), i18n::format_duration(p99)),
        None => messages::response_mean(format_or_dash(traffic.mean.map(i18n::format_duration))),
    };
    let error_rate = format_or_dash(traffic.error_ratio.map(i18n::format_percent));
    let cpu_usage = format_or_dash(traffic.cpu_utilization.map(i18n::format_percent));
    let load = messages::errors_and_cpu(error_rate, cpu_usage);
    context.draw_lines(summary_area, vec![build_line(latency, Severity::Normal), build_line(load, Severity::Normal)]);
}

/// Draws the campaign's claim queue with the largest backlog.
fn draw_deepest_queue(context: &mut RenderContext<'_>, area: Rect, state: &CampaignState) {
    let model = context.model;
    let campaign_id = &state.campaign.id;
    let claim_queues = model.monitor.filter_queues(campaign_id, QueueRole::Claims);
    let Some(queue) = claim_queues.max_by_key(|queue| queue.depth.value.as_ref().map(|depth| depth.backlog())) else {
        let inner_area = context.draw_panel(area, &messages::queue_panel(), Span::default());
        return context.draw_message(inner_area, describe_missing_queues(model));
    };
    let title = join_with_dots([messages::queue_panel(), queue.config.name.clone()]);
    let inner_area = context.draw_panel(area, &title, build_staleness_note(&queue.depth, model.now));
    let dead_letter_count = model.monitor.sum_backlog(campaign_id, QueueRole::DeadLetters);
    let sparkline_width = usize::from(inner_area.width).saturating_sub(28).min(30);
    context.draw_paragraph(inner_area, build_queue_lines(queue, dead_letter_count, model.now, sparkline_width));
}

fn build_queue_lines(
    queue: &QueueState,
    dead_letter_count: Option<u64>,
    now: Timestamp,
    sparkline_width: usize,
) -> Vec<Line<'static>> {
    let Some(depth) = &queue.depth.value else { return vec![build_pending_line(&queue.depth, i18n::label::pending())] };
    let [_, _, oldest_age, enqueue_rate, dequeue_rate, _, consumer_count] = queue.format_cells(now);
    let backlog_history: Vec<_> = list_time_buckets(now, BACKLOG_SPARKLINE_BUCKET, sparkline_width)
        .map(|bucket| queue.backlog.get_value_at(bucket.end))
        .collect();
    let trend = match queue.get_backlog_rate(now) {
        Some(1.0..) => build_span(messages::growing(), Severity::Warning),
        Some(..-1.0) => build_span(messages::shrinking(), Severity::Success),
        Some(_) => build_span(messages::steady(), Severity::Normal),
        None => Span::default(),
    };
    let dead_letters = match dead_letter_count {
        Some(count) => {
            let severity = if count > 0 { Severity::Error } else { Severity::Normal };
            build_span(messages::dead_letters(i18n::format_number(count)), severity)
        }
        None => Span::default(),
    };
    let rates = messages::in_and_out(enqueue_rate, dequeue_rate);
    vec![
        Line::from(vec![
            build_span(messages::backlog(i18n::format_number(depth.backlog())), Severity::Normal),
            build_span(format!(" {} ", format_sparkline(&backlog_history)), theme::ACCENT),
            trend,
        ]),
        build_line(format!("{rates}  {}", messages::oldest(oldest_age)), Severity::Normal),
        Line::from(vec![
            build_span(format!("{}  ", messages::consumers(consumer_count)), Severity::Normal),
            dead_letters,
        ]),
    ]
}

fn draw_pools(context: &mut RenderContext<'_>, area: Rect) {
    let mut pools = context.model.monitor.list_pools(context.model.now);
    let staleness = pools.iter().filter_map(|(_, stale_age)| *stale_age).max().map(format_stale_age);
    let note = build_span(staleness.unwrap_or_default(), Severity::Warning);
    let inner_area = context.draw_panel(area, &messages::pools(), note);
    if pools.is_empty() {
        return context.draw_message(inner_area, messages::no_pools());
    }
    // If some pools must be omitted, full pools come first, then the rest by descending utilization.
    if pools.len() > inner_area.height.into() {
        pools.sort_by(|(left, _), (right, _)| {
            let by_utilization =
                right.get_utilization().unwrap_or(0.0).total_cmp(&left.get_utilization().unwrap_or(0.0));
            right.is_full().cmp(&left.is_full()).then(by_utilization)
        });
    }
    let bar_width = usize::from(inner_area.width).saturating_sub(28).clamp(4, 20);
    let columns = [
        Column::flexible(String::new(), 12),
        Column::text(String::new()).with_drop_priority(1),
        Column::numeric(String::new(), 0),
        Column::text(String::new()),
    ];
    draw_table(context, inner_area, &columns, &pools, None, |(pool, _)| {
        let waiting = pool.waiting.filter(|count| *count > 0).map(|count| format!("+{count}"));
        vec![
            build_span(&pool.name, Severity::Normal),
            build_pool_bar(pool, bar_width),
            build_span(format!("{}/{}", pool.used, format_or_unknown(pool.limit)), Severity::Normal),
            build_span(waiting.unwrap_or_default(), Severity::Error),
        ]
    });
}
