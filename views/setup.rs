//! The Setup screen: the focused campaign's settings, and the result of preflight or doctor.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Span;

use super::widgets::campaign::{format_counter_ttl, format_heading};
use super::widgets::table::{Column, draw_table};
use super::widgets::{
    RenderContext, build_headed_line, build_line, build_span, format_list_status, format_staleness, format_time_since,
    join_with_dots, measure_wrapped_height,
};
use crate::domain::Timestamp;
use crate::i18n::{self, format_or_dash, label, screen as messages};
use crate::monitor::CampaignState;
use crate::ui::{CheckReport, Severity, rows};

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let checks_area = model.get_focused_campaign().map_or(area, |state| draw_summary(context, area, state));
    match &model.results.checks {
        Some(report) => draw_checklist(context, checks_area, report),
        None if model.get_focused_campaign().is_none() => context.draw_no_campaigns(checks_area),
        None => {
            let inner_area = context.draw_panel(checks_area, &messages::preflight(), Span::default());
            context.draw_message(inner_area, messages::setup_empty());
        }
    }
}

/// Draws the campaign's settings at the top of `area`, and returns the area below them.
fn draw_summary(context: &mut RenderContext<'_>, area: Rect, state: &CampaignState) -> Rect {
    let model = context.model;
    let campaign = &state.campaign;
    let format_time = |timestamp: Option<Timestamp>| {
        timestamp.map_or_else(i18n::check::no_time, |timestamp| i18n::format_date_time(timestamp, model.time_zone()))
    };
    let buyer_limit = campaign.buyer_limit.map_or_else(label::none, |limit| limit.to_string());
    let stock =
        messages::stock(i18n::format_or_unknown(campaign.total), format_or_dash(campaign.remaining), buyer_limit);
    let mut lines = vec![
        build_line(messages::window(format_time(campaign.starts_at), format_time(campaign.ends_at)), Severity::Normal),
        build_line(stock, Severity::Normal),
    ];
    if model.monitor.config.shop.counter.is_some() {
        let counter = messages::counter_expires(state.format_available_units(), format_counter_ttl(state, model.now));
        lines.push(build_line(
            join_with_dots([counter, format_staleness(&state.counter, model.now).unwrap_or_default()]),
            if state.get_available_units().is_some() { Severity::Normal } else { Severity::Warning },
        ));
    }
    if let Some(step) = model.results.preload_steps.iter().find(|step| step.campaign.as_ref() == Some(&campaign.id)) {
        lines.push(build_headed_line(step.outcome.into(), &step.outcome.label(), &step.detail));
    }
    let [summary_area, remaining_area] = Layout::vertical([Length(lines.len() as u16 + 2), Fill(1)]).areas(area);
    let note = match model.selection.campaigns.len() {
        0 => Span::default(),
        marked_count => build_span(messages::targets(marked_count), Severity::Warning),
    };
    let inner_area = context.draw_panel(summary_area, &format_heading(state, model.now), note);
    context.draw_lines(inner_area, lines);
    remaining_area
}

fn draw_checklist(context: &mut RenderContext<'_>, area: Rect, report: &CheckReport) {
    let model = context.model;
    let worst_level = report.checklist.get_max_level();
    let (name, conclusion) = match &report.campaigns {
        Some(ids) => (
            messages::preflight_of(i18n::format_truncated_list(ids.iter(), ids.len())),
            worst_level.format_preflight_verdict(),
        ),
        None => (messages::doctor(), worst_level.format_health_summary()),
    };
    let checks = rows::list_checks(model);
    let selected_index = model.get_selected_index(checks.len());
    let status = format_list_status(model, selected_index, checks.len(), 0);
    let title = join_with_dots([name, format_time_since(report.completed_at, model.now), status]);
    let inner_area = context.draw_panel(area, &title, build_span(conclusion, Severity::from(worst_level)).bold());
    let Some(selected_check) = checks.get(selected_index) else {
        return context.draw_empty_list(inner_area, String::new());
    };
    let detail =
        vec![build_headed_line(selected_check.level.into(), &selected_check.format_title(), &selected_check.detail)];
    let detail_height =
        measure_wrapped_height(&detail, inner_area.width).min(inner_area.height.saturating_sub(3)).max(3);
    let [list_area, detail_area] = Layout::vertical([Fill(1), Length(detail_height)]).areas(inner_area);
    let columns = [Column::text(String::new()), Column::text(String::new()), Column::flexible(String::new(), 20)];
    draw_table(context, list_area, &columns, &checks, Some(selected_index), |check| {
        vec![
            build_span(check.level.label(), Severity::from(check.level)),
            build_span(check.format_title(), Severity::Normal),
            build_span(&check.detail, Severity::Normal),
        ]
    });

    context.draw_paragraph(detail_area, detail);
}
