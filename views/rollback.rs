//! The Rollback screen: the focused campaign's orders to release and claims to give back.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;

use super::widgets::table::{Column, Row, draw_table};
use super::widgets::{
    RenderContext, build_line, build_span, campaign, format_list_status, format_time_since, join_with_dots,
};
use crate::domain::finding::Diagnosis;
use crate::domain::{FindingKind, IncompleteCheck, Units};
use crate::i18n::{self, format_or_dash, label, screen as messages};
use crate::ui::rows::{self, ROLLBACK_FINDING_KINDS, RollbackRow};
use crate::ui::{Model, Severity};

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let Some(state) = model.get_focused_campaign() else { return context.draw_no_campaigns(area) };
    let rows = rows::list_rollback_rows(model);
    let selected_index = model.get_selected_index(rows.len());
    let status = format_list_status(model, selected_index, rows.len(), model.selection.orders.len());
    let title = messages::rollback_of(campaign::format_name(state));
    let inner_area = context.draw_panel(area, &title, build_span(status, Severity::Muted));
    let Some((diagnosis, reconciliation)) = model.get_focused_diagnosis().zip(model.results.reconciliation.as_ref())
    else {
        let message = if model.job.is_some() { messages::reconciling() } else { messages::rollback_unread() };
        return context.draw_message(inner_area, message);
    };
    if diagnosis.ledger.is_none()
        && let Some(IncompleteCheck::SourceFailed(error)) = diagnosis.incomplete_checks.first()
    {
        let lines = vec![build_line(error, Severity::Error), build_line(messages::rollback_unread(), Severity::Normal)];
        return context.draw_paragraph(inner_area, lines);
    }

    let is_redis_unread = diagnosis.counter.is_none() && model.monitor.config.shop.counter.is_some();
    let summary = join_with_dots([
        format_unit_totals(diagnosis, is_redis_unread),
        format_time_since(reconciliation.completed_at, model.now),
    ]);
    let [summary_area, list_area] = Layout::vertical([Length(2), Fill(1)]).areas(inner_area);
    context.draw_lines(summary_area, vec![build_line(summary, Severity::Normal), build_warning_line(diagnosis)]);
    if rows.is_empty() {
        let message = if is_redis_unread { messages::rollback_unread() } else { messages::rollback_empty() };
        return context.draw_empty_list(list_area, message);
    }
    let columns = [
        Column::text(label::why()),
        Column::text(label::order()),
        Column::flexible(label::buyer(), 12),
        Column::numeric(label::units(), 0),
        Column::text(label::state()).with_drop_priority(2),
        Column::text(label::time()).with_drop_priority(1),
    ];
    draw_table(context, list_area, &columns, &rows, Some(selected_index), |row| build_row(model, row));
}

/// Formats the units that are expired, oversold and not given back. The last is unknown if `is_redis_unread`.
fn format_unit_totals(diagnosis: &Diagnosis, is_redis_unread: bool) -> String {
    let format_units =
        |kind| i18n::format_units(diagnosis.get_finding(kind).map_or(Units::ZERO, |finding| finding.units));
    let not_given_back = if is_redis_unread { i18n::UNKNOWN.into() } else { format_units(FindingKind::NotGivenBack) };
    messages::rollback_summary(
        format_units(FindingKind::ExpiredOrder),
        format_units(FindingKind::Oversold),
        not_given_back,
    )
}

/// Warns about findings that this screen does not list, or else about incomplete checks.
fn build_warning_line(diagnosis: &Diagnosis) -> Line<'static> {
    let other_count =
        diagnosis.findings.iter().filter(|finding| !ROLLBACK_FINDING_KINDS.contains(&finding.kind)).count();
    let warning = match other_count {
        0 if diagnosis.incomplete_checks.is_empty() => String::new(),
        0 => messages::rollback_incomplete(),
        _ => messages::rollback_others(i18n::format_finding_count(other_count)),
    };
    build_line(warning, Severity::Warning)
}

fn build_row(model: &Model, row: &RollbackRow<'_>) -> Row {
    let severity = if row.finding_kind == FindingKind::Oversold { Severity::Error } else { Severity::Warning };
    let age = row.order.and_then(|order| order.created_at).map(|created_at| format_time_since(created_at, model.now));
    let cells = vec![
        build_span(i18n::translate_identifier(row.finding_kind), severity),
        build_span(format_or_dash(row.order_id()), Severity::Normal),
        build_span(row.buyer.as_str(), Severity::Normal),
        build_span(row.units.to_string(), Severity::Normal),
        build_span(row.order.map_or_else(label::released, |order| label::order_state(order.state)), Severity::Normal),
        build_span(format_or_dash(age), Severity::Normal),
    ];
    Row { cells, is_marked: row.order_id().is_some_and(|id| model.selection.orders.contains(id)) }
}
