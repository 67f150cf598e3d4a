//! The Pools screen: the utilization of connection pools, services, the SQL server and Redis.

use std::time::Duration;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::widgets::bars::{build_pool_bar, format_bar};
use super::widgets::table::{Column, draw_table};
use super::widgets::{RenderContext, build_line, build_span, build_staleness_note, format_stale_age, join_with_dots};
use crate::domain::Timestamp;
use crate::i18n::{self, format_or_dash, format_or_unknown, label, screen as messages};
use crate::monitor::{Freshness, Pool, Reading};
use crate::stores::sql::Dialect;
use crate::stores::sql::server::Sessions;
use crate::ui::{Model, Severity};

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let monitor = &context.model.monitor;
    let pools = monitor.list_pools(context.model.now);
    let services_height = if monitor.services.is_empty() {
        0
    } else {
        (monitor.services.len() + 3).min(usize::from(area.height / 4).max(4)) as u16
    };
    let max_pools_height = usize::from(area.height.saturating_sub(services_height + 9)).max(5);
    let pools_height = (pools.len() + 3).min(max_pools_height) as u16;
    let [pools_area, services_area, stores_area] =
        Layout::vertical([Length(pools_height), Length(services_height), Fill(1)]).areas(area);
    draw_pools(context, pools_area, &pools);
    if services_height > 0 {
        draw_services(context, services_area);
    }

    let two_columns = Layout::horizontal([Fill(1), Fill(1)]);
    let has_sessions = monitor.dialect != Dialect::Sqlite;
    let [sql_area, redis_area, clients_area] = if stores_area.height >= 14 || !has_sessions {
        let upper_height = if has_sessions { 6 } else { stores_area.height };
        let [upper, lower] = Layout::vertical([Length(upper_height), Fill(1)]).areas(stores_area);
        let [left, right] = two_columns.areas(upper);
        [left, right, lower]
    } else {
        let [left, right] = two_columns.areas(stores_area);
        let [upper, lower] = Layout::vertical([Length(5), Fill(1)]).areas(left);
        [upper, lower, right]
    };
    draw_sql_server(context, sql_area);
    draw_redis(context, redis_area);
    if has_sessions {
        draw_sql_clients(context, clients_area);
    }
}

/// Explains why `reading` has no value. `describe_unsupported` supplies the text for an unsupported reading.
fn explain_missing_value<T>(
    reading: &Reading<T>,
    now: Timestamp,
    describe_unsupported: fn() -> String,
) -> Line<'static> {
    if let Some(error) = &reading.error {
        return build_line(error, Severity::Error);
    }
    match reading.get_freshness(now) {
        Freshness::Unsupported => build_line(describe_unsupported(), Severity::Muted),
        freshness => build_line(freshness.label(), Severity::Muted),
    }
}

fn explain_missing_sql_value<T>(reading: &Reading<T>, model: &Model) -> Line<'static> {
    let is_sqlite = model.monitor.dialect == Dialect::Sqlite;
    explain_missing_value(reading, model.now, if is_sqlite { messages::sqlite_has_none } else { messages::denied })
}

/// Draws `pools`, each with the age of its reading if that is stale.
fn draw_pools(context: &mut RenderContext<'_>, area: Rect, pools: &[(Pool, Option<Duration>)]) {
    let inner_area = context.draw_panel(area, &messages::pools(), Span::default());
    if pools.is_empty() {
        return context.draw_message(inner_area, messages::no_pools());
    }
    let bar_width = usize::from(inner_area.width / 4).min(36);
    let columns = [
        Column::flexible(label::pool(), 16),
        Column::text(String::new()).with_drop_priority(1),
        Column::numeric(label::used(), 6),
        Column::numeric(label::limit(), 6),
        Column::numeric(label::waiting(), 0),
        Column::text(String::new()),
    ];
    let needs_scrolling = pools.len() >= inner_area.height.into();
    let selected_index = needs_scrolling.then(|| context.model.get_selected_index(pools.len()));
    draw_table(context, inner_area, &columns, pools, selected_index, |(pool, stale_age)| {
        let waiting_severity = if pool.is_full() { Severity::Error } else { Severity::Normal };
        vec![
            build_span(&pool.name, Severity::Normal),
            build_pool_bar(pool, bar_width),
            build_span(i18n::format_number(pool.used), Severity::Normal),
            build_span(format_or_dash(pool.limit.map(i18n::format_number)), Severity::Normal),
            build_span(format_or_dash(pool.waiting.map(i18n::format_number)), waiting_severity),
            build_span(stale_age.map(format_stale_age).unwrap_or_default(), Severity::Warning),
        ]
    });
}

fn draw_services(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let inner_area = context.draw_panel(area, &messages::services(), Span::default());
    let metric_headings = [label::requests_rate(), label::errors(), label::mean(), "p99".into(), label::cpu()];
    let mut columns = vec![Column::text(label::service())];
    columns.extend(metric_headings.map(|heading| Column::numeric(heading, 5).with_drop_priority(1)));
    columns.push(Column::flexible(String::new(), 10));
    draw_table(context, inner_area, &columns, &model.monitor.services, None, |service| {
        // Without a reading, every metric is `None` and is shown as a dash.
        let traffic = service.get_traffic(model.now).unwrap_or_default();
        let metrics = [
            traffic.requests_per_second.map(i18n::format_rate),
            traffic.error_ratio.map(i18n::format_percent),
            traffic.mean.map(i18n::format_duration),
            traffic.p99.map(i18n::format_duration),
            traffic.cpu_utilization.map(i18n::format_percent),
        ];
        let error = service.reading.error.as_ref().map(|error| i18n::labelled(label::failed(), error));
        let mut cells = vec![build_span(&service.config.name, Severity::Normal)];
        cells.extend(metrics.map(|metric| build_span(format_or_dash(metric), Severity::Normal)));
        cells.push(build_span(error.unwrap_or_default(), Severity::Error));
        cells
    });
}

fn draw_sql_server(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let reading = &model.monitor.database_load;
    let inner_area = context.draw_panel(area, &messages::sql_server(), build_staleness_note(reading, model.now));
    let Some(load) = &reading.value else {
        return context.draw_paragraph(inner_area, vec![explain_missing_sql_value(reading, model)]);
    };
    let lock_line = build_line(
        join_with_dots([
            messages::lock_waits(format_or_unknown(load.lock_wait_count)),
            messages::deadlocks(format_or_unknown(load.deadlock_total)),
        ]),
        if load.lock_wait_count > Some(0) { Severity::Warning } else { Severity::Normal },
    );
    let blocker_line = model.monitor.sessions.value.as_ref().map_or_else(Line::default, build_blocker_line);
    context.draw_paragraph(inner_area, vec![lock_line, blocker_line]);
}

fn build_blocker_line(sessions: &Sessions) -> Line<'static> {
    if let Some(blocker) = &sessions.oldest_blocker {
        let age = format_or_unknown(blocker.age.map(i18n::format_whole_seconds));
        build_line(messages::blocker(&blocker.session, &blocker.user, age, blocker.waiter_count), Severity::Error)
    } else if let Some(error) = &sessions.blocker_error {
        build_line(&error.message, Severity::Muted)
    } else {
        build_line(messages::no_blocker(), Severity::Normal)
    }
}

fn draw_redis(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let reading = &model.monitor.redis_info;
    let inner_area = context.draw_panel(area, &messages::redis(), build_staleness_note(reading, model.now));
    let Some(info) = &reading.value else {
        let explanation = if model.monitor.config.redis.is_some() {
            explain_missing_value(reading, model.now, messages::denied)
        } else {
            build_line(messages::no_redis(), Severity::Muted)
        };
        return context.draw_paragraph(inner_area, vec![explanation]);
    };
    let used_memory = format_or_unknown(info.get_number("used_memory").map(i18n::format_megabytes));
    let max_memory =
        info.get_number("maxmemory").filter(|bytes| *bytes > 0).map_or_else(label::none, i18n::format_megabytes);
    let memory_bar = info.compute_memory_ratio().map(|ratio| format!(" {}", format_bar(ratio, 8))).unwrap_or_default();
    let evicted_count = info.get_number("evicted_keys");
    let operation_rate = format_or_unknown(info.get_number("instantaneous_ops_per_sec").map(i18n::format_number));
    let lines = vec![
        build_line(format!("{}{memory_bar}", messages::memory(used_memory, max_memory)), Severity::Normal),
        build_line(
            messages::evictions(
                format_or_unknown(evicted_count.map(i18n::format_number)),
                format_or_unknown(info.get_text("maxmemory_policy")),
            ),
            if evicted_count > Some(0) { Severity::Warning } else { Severity::Normal },
        ),
        build_line(messages::operations(operation_rate), Severity::Normal),
    ];
    context.draw_lines(inner_area, lines);
}

fn draw_sql_clients(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let reading = &model.monitor.sessions;
    let inner_area = context.draw_panel(area, &messages::sql_clients(), build_staleness_note(reading, model.now));
    let Some(sessions) = &reading.value else {
        return context.draw_paragraph(inner_area, vec![explain_missing_sql_value(reading, model)]);
    };
    let columns =
        [Column::flexible(label::user(), 8), Column::flexible(label::host(), 12), Column::numeric(label::open(), 0)];
    draw_table(context, inner_area, &columns, &sessions.clients, None, |clients| {
        let cells = [&clients.user, &clients.host, &i18n::format_number(clients.connections)];
        cells.map(|cell| build_span(cell, Severity::Normal)).to_vec()
    });
}
