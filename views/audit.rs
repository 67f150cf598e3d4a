//! The Audit screen: the timeline of operator actions and alerts.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::widgets::table::{Column, draw_table};
use super::widgets::{
    RenderContext, build_headed_line, build_line, build_span, format_list_status, format_staleness, join_with_dots,
};
use crate::audit::format_change;
use crate::domain::{AlertKind, CampaignId};
use crate::i18n::{self, format_or_dash, label, screen as messages};
use crate::state::{AuditEntry, AuditOutcome};
use crate::ui::{Severity, rows};

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let entries = rows::list_audit_entries(model);
    let selected_index = model.get_selected_index(entries.len());
    let details_height = if entries.is_empty() { 0 } else { 6 };
    let [list_area, details_area] = Layout::vertical([Fill(1), Length(details_height)]).areas(area);
    let note = join_with_dots([
        format_staleness(&model.results.timeline, model.now).unwrap_or_default(),
        format_list_status(model, selected_index, entries.len(), 0),
    ]);
    let inner_area = context.draw_panel(list_area, &messages::audit(), build_span(note, Severity::Muted));
    draw_timeline(context, inner_area, &entries, Some(selected_index));
    if let Some(entry) = entries.get(selected_index) {
        draw_entry_details(context, details_area, entry);
    }
}

/// Draws the latest entries as a panel of another screen. If `campaign_id` is set, omits other campaigns' entries.
pub fn draw_recent_events(context: &mut RenderContext<'_>, area: Rect, campaign_id: Option<&CampaignId>) {
    if area.height == 0 {
        return;
    }
    let mut entries = rows::list_timeline_entries(context.model);
    entries.retain(|entry| entry.applies_to_campaign(campaign_id));
    let inner_area = context.draw_panel(area, &messages::recent(), Span::default());
    draw_timeline(context, inner_area, &entries, None);
}

fn draw_timeline(context: &mut RenderContext<'_>, area: Rect, entries: &[&AuditEntry], selected_index: Option<usize>) {
    let model = context.model;
    if entries.is_empty() {
        return match &model.results.timeline.error {
            Some(error) => context.draw_paragraph(area, vec![build_line(error, Severity::Error)]),
            None if selected_index.is_none() => context.draw_message(area, messages::audit_empty()),
            None => context.draw_empty_list(area, messages::audit_empty()),
        };
    }
    let columns = [
        Column::text(label::time()),
        Column::text(messages::id()),
        Column::text(label::action()),
        Column::text(label::outcome()),
        Column::text(label::operator()).with_drop_priority(1),
        Column::flexible(label::detail(), 30),
    ];
    draw_table(context, area, &columns, entries, selected_index, |entry| {
        vec![
            build_span(i18n::format_recent_time(entry.created_at, model.now, model.time_zone()), Severity::Normal),
            build_span(format_or_dash(entry.campaign.as_ref()), Severity::Normal),
            build_span(i18n::translate_identifier(&entry.action), Severity::Normal),
            build_span(entry.outcome.label(), Severity::from(entry.outcome)),
            build_span(if entry.is_alert() { label::alert() } else { entry.operator.clone() }, Severity::Muted),
            build_span(format_or_dash(entry.detail.as_ref()), Severity::Normal),
        ]
    });
}

fn draw_entry_details(context: &mut RenderContext<'_>, area: Rect, entry: &AuditEntry) {
    let timestamp = i18n::format_zoned_date_time(entry.created_at, context.model.time_zone());
    let title =
        join_with_dots([i18n::translate_identifier(&entry.action), messages::by_at(&entry.operator, timestamp)]);
    let inner_area = context.draw_panel(area, &title, Span::default());
    let detail = entry.describe_detail().unwrap_or_default();
    let mut lines = vec![build_headed_line(entry.outcome.into(), &entry.outcome.label(), &detail)];
    if let Some(change) = format_change(&entry.before, &entry.after).or_else(|| entry.before.clone()) {
        lines.push(build_line(change, Severity::Normal));
    }
    if let Some(reason) = &entry.reason {
        lines.push(build_line(i18n::labelled(label::reason(), reason), Severity::Normal));
    }
    if entry.affected_count > 0 {
        lines.push(build_line(messages::affected_ids(i18n::format_number(entry.affected_count)), Severity::Muted));
    }
    if entry.outcome == AuditOutcome::Unknown {
        lines.push(build_line(messages::audit_unknown(), Severity::Warning));
    }
    // An alert name that this version does not know has no runbook section.
    if entry.is_alert()
        && let Ok(kind) = entry.action.parse::<AlertKind>()
    {
        lines.push(build_line(i18n::alert::runbook(kind.runbook_anchor()), Severity::Muted));
    }
    context.draw_paragraph(inner_area, lines);
}
