//! The Queues screen: the depth and rates of each queue, a backlog chart, and the dead letters.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::widgets::bars::TimeBucket;
use super::widgets::chart::{ChartSeries, draw_chart};
use super::widgets::table::{Column, Row, draw_table};
use super::widgets::{
    RenderContext, build_headed_line, build_span, describe_missing_queues, format_list_status, format_staleness,
    measure_wrapped_height, theme,
};
use crate::config::QueueRole;
use crate::i18n::{self, label, screen as messages};
use crate::monitor::{Freshness, QueueState};
use crate::queues::Message;
use crate::ui::{Severity, rows};

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let queues = &model.monitor.queues;
    if queues.is_empty() {
        let inner_area = context.draw_panel(area, &messages::queues(), Span::default());
        return context.draw_message(inner_area, describe_missing_queues(model));
    }
    let error_lines = build_error_lines(queues);
    let table_height = queues.len().min(100) as u16 + 1;
    let errors_height = measure_wrapped_height(&error_lines, area.width - 4).min(4);
    let [overview_area, lower_area] = Layout::vertical([Length(table_height + errors_height + 2), Fill(1)]).areas(area);
    let inner_area = context.draw_panel(overview_area, &messages::queues(), Span::default());
    let [table_area, errors_area] = Layout::vertical([Length(table_height), Fill(1)]).areas(inner_area);
    draw_queue_table(context, table_area);
    context.draw_paragraph(errors_area, error_lines);

    // `max_by_key` returns the last maximum, so `rev` makes the first queue win a tie.
    let deepest_queue = queues
        .iter()
        .rev()
        .filter(|queue| queue.config.role == QueueRole::Claims)
        .max_by_key(|queue| queue.depth.value.as_ref().map(|depth| depth.backlog()));
    let dead_letter_queue = model.get_dead_letter_queue();
    let dead_letters_height = match dead_letter_queue {
        None => 0,
        Some(_) if rows::list_dead_letters(model).is_empty() => 4,
        Some(_) if lower_area.height < 16 => lower_area.height,
        Some(_) => lower_area.height / 2,
    };
    let [chart_area, dead_letters_area] = Layout::vertical([Fill(1), Length(dead_letters_height)]).areas(lower_area);
    if let Some(queue) = deepest_queue
        && chart_area.height >= 6
    {
        draw_backlog_chart(context, chart_area, queue);
    }
    if let Some(queue) = dead_letter_queue {
        draw_dead_letters(context, dead_letters_area, queue);
    }
}

/// Returns one line per distinct error, headed by the names of the queues that have it.
fn build_error_lines(queues: &[QueueState]) -> Vec<Line<'static>> {
    let mut names_by_error: Vec<(&String, Vec<&String>)> = Vec::new();
    for queue in queues {
        let blocked_reason = queue.depth.value.as_ref().and_then(|depth| depth.blocked_reason.as_ref());
        let Some(error) = queue.depth.error.as_ref().or(blocked_reason) else { continue };
        match names_by_error.iter_mut().find(|(known_error, _)| *known_error == error) {
            Some((_, names)) => names.push(&queue.config.name),
            None => names_by_error.push((error, vec![&queue.config.name])),
        }
    }
    names_by_error
        .into_iter()
        .map(|(error, names)| build_headed_line(Severity::Error, &i18n::format_list(names), error))
        .collect()
}

fn draw_queue_table(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let mut columns = vec![Column::flexible(label::queue(), 10), Column::text(label::kind()).with_drop_priority(2)];
    columns.extend(QueueState::get_headings().map(|heading| Column::numeric(heading, 5)));
    columns.push(Column::text(label::state()).with_drop_priority(1));
    draw_table(context, area, &columns, &model.monitor.queues, None, |queue| {
        let freshness = queue.depth.get_freshness(model.now);
        let is_fresh = freshness == Freshness::Fresh;
        let metric_severity = if is_fresh { Severity::Normal } else { Severity::Muted };
        let status = format_staleness(&queue.depth, model.now).unwrap_or_else(|| freshness.label());
        let mut cells = vec![
            build_span(&queue.config.name, Severity::Normal),
            build_span(queue.config.kind.name(), Severity::Muted),
        ];
        cells.extend(queue.format_cells(model.now).map(|metric| build_span(metric, metric_severity)));
        cells.push(build_span(status, if is_fresh { Severity::Success } else { Severity::Error }));
        cells
    });
}

fn draw_backlog_chart(context: &mut RenderContext<'_>, area: Rect, queue: &QueueState) {
    let inner_area = context.draw_panel(area, &messages::backlog_chart(&queue.config.name), Span::default());
    let get_backlog = |bucket: TimeBucket| {
        queue
            .backlog
            .last_timestamp()
            .filter(|updated_at| bucket.start <= *updated_at)
            .and(queue.backlog.get_value_at(bucket.end))
    };
    let window = context.model.get_chart_window(&queue.backlog);
    let series = ChartSeries { get_value: &get_backlog, style: theme::ACCENT, is_dotted: false };
    draw_chart(context, inner_area, window, &[series], None);
}

fn draw_dead_letters(context: &mut RenderContext<'_>, area: Rect, queue: &QueueState) {
    let model = context.model;
    let dead_letters = rows::list_dead_letters(model);
    let selected_index = model.get_selected_index(dead_letters.len());
    let status = format_list_status(model, selected_index, dead_letters.len(), model.selection.dead_letters.len());
    let inner_area =
        context.draw_panel(area, &messages::letters_of(&queue.config.name), build_span(status, Severity::Muted));
    if dead_letters.is_empty() {
        let message = match queue.depth.value.as_ref().map(|depth| depth.backlog()) {
            None => queue.depth.get_freshness(model.now).label(),
            Some(0) => messages::letters_none(),
            Some(count) if queue.config.kind.is_in_redis() => {
                messages::letters_unlisted(i18n::format_message_count(count))
            }
            Some(count) => messages::letters_unlooked(i18n::format_message_count(count)),
        };
        return context.draw_empty_list(inner_area, message);
    }
    let columns = Message::get_column_headers().map(Column::text);
    draw_table(context, inner_area, &columns, &dead_letters, Some(selected_index), |message| Row {
        cells: message.format_cells().map(|cell| build_span(cell, Severity::Normal)).into(),
        is_marked: model.selection.dead_letters.contains(&message.id),
    });
}
