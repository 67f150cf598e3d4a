//! The Reconcile screen: the balance, findings, evidence and plan of the last reconcile.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::widgets::table::{Column, draw_table};
use super::widgets::{
    RenderContext, build_headed_line, build_line, build_span, format_list_status, format_time_since, join_with_dots,
    measure_wrapped_height,
};
use crate::audit::format_change;
use crate::domain::finding::Diagnosis;
use crate::domain::plan::{Action, Repair};
use crate::domain::{Units, Verdict};
use crate::i18n::{self, finding as finding_messages, label, screen as messages};
use crate::operations::reconcile::Reconciliation;
use crate::ui::rows::{self, FindingRow};
use crate::ui::{Model, Severity};

/// The screen height from which the plan has a panel of its own.
const MIN_HEIGHT_FOR_PLAN: u16 = 30;

pub fn draw(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let rows = rows::list_findings(model);
    let Some((reconciliation, selected_row)) = model.results.reconciliation.as_ref().zip(model.get_selected_row(&rows))
    else {
        return draw_placeholder(context, area);
    };
    let plan_height = if area.height >= MIN_HEIGHT_FOR_PLAN {
        (reconciliation.plan.repairs.len().min(1000) as u16).saturating_add(3).clamp(area.height / 4, area.height / 3)
    } else {
        0
    };
    let max_list_height = (area.height - plan_height).saturating_sub(12).max(5);
    let list_height = (rows.len().min(1000) as u16 + 3).max(area.height / 4).min(max_list_height);
    let evidence = build_evidence_lines(model, reconciliation, selected_row);
    // Evidence that does not fit takes rows from the list. A panel's border and padding take 4 columns and 2 rows.
    let evidence_height = measure_wrapped_height(&evidence, area.width.saturating_sub(4)).saturating_add(2);
    let list_height =
        list_height.min((area.height - plan_height).saturating_sub(4).saturating_sub(evidence_height).max(4));
    let [balance_area, list_area, evidence_area, plan_area] =
        Layout::vertical([Length(4), Length(list_height), Fill(1), Length(plan_height)]).areas(area);
    draw_balance(context, balance_area, reconciliation, selected_row.diagnosis);
    draw_findings(context, list_area, reconciliation, &rows);
    let inner_area = context.draw_panel(evidence_area, &messages::evidence(), Span::default());
    context.draw_paragraph(inner_area, evidence);
    if plan_height > 0 {
        draw_plan(context, plan_area, reconciliation);
    }
}

/// Explains why there is no row to show.
fn draw_placeholder(context: &mut RenderContext<'_>, area: Rect) {
    let model = context.model;
    let inner_area = context.draw_panel(area, &messages::reconcile(), Span::default());
    match model.results.reconciliation.as_ref().map(|reconciliation| &reconciliation.catalog_error) {
        Some(Some(error)) => {
            context.draw_paragraph(inner_area, vec![build_headed_line(Severity::Warning, &label::incomplete(), error)])
        }
        Some(None) => context.draw_empty_list(inner_area, finding_messages::no_campaigns()),
        None if model.job.is_some() => context.draw_message(inner_area, messages::reconciling()),
        None => context.draw_message(inner_area, messages::reconcile_empty()),
    }
}

fn get_verdict_severity(verdict: Verdict) -> Severity {
    match verdict {
        Verdict::Balanced => Severity::Success,
        Verdict::Incomplete => Severity::Warning,
        Verdict::Findings => Severity::Error,
    }
}

/// Returns the line `total = available + live`, with a term for the difference if the two sides differ.
/// `available_label` names the source of `available`. Returns `None` if `available` or the ledger is unknown.
fn build_equation(diagnosis: &Diagnosis, available_label: String, available: Option<Units>) -> Option<Line<'static>> {
    let ledger = diagnosis.ledger?;
    let available = available?;
    let difference = ledger.total().units() - available - ledger.live_units();
    let total = ledger.known_total.map_or_else(|| i18n::UNKNOWN.into(), |total| total.to_string());
    let terms = format!(
        "{} + {}",
        messages::part(available_label, available),
        messages::part(label::live(), ledger.live_units())
    );
    let difference_term = match difference.0.signum() {
        0 => String::new(),
        1 => format!(" + {}", messages::part(messages::unaccounted(), difference)),
        _ => format!(" - {}", messages::part(messages::surplus(), -difference)),
    };
    Some(Line::from(vec![
        build_span(messages::sums(total, terms), Severity::Normal),
        build_span(difference_term, Severity::Warning).bold(),
    ]))
}

fn draw_balance(context: &mut RenderContext<'_>, area: Rect, reconciliation: &Reconciliation, diagnosis: &Diagnosis) {
    let name = format!("{} {}", diagnosis.campaign, diagnosis.name.as_deref().unwrap_or(""));
    let age = format_time_since(reconciliation.completed_at, context.model.now);
    let title = join_with_dots([label::balance(), name.trim_end().into(), age]);
    let verdict = diagnosis.verdict();
    let note = build_span(label::verdict(verdict), get_verdict_severity(verdict)).bold();
    let inner_area = context.draw_panel(area, &title, note);
    let mut lines = Vec::new();
    lines.extend(build_equation(diagnosis, label::counter(), diagnosis.counter_units()));
    lines.extend(build_equation(diagnosis, label::remaining(), diagnosis.ledger.and_then(|ledger| ledger.remaining)));
    if lines.is_empty()
        && let Some(balance) = finding_messages::balance_of(diagnosis)
    {
        lines.push(build_line(balance, Severity::Normal));
    }
    context.draw_lines(inner_area, lines);
}

fn draw_findings(
    context: &mut RenderContext<'_>,
    area: Rect,
    reconciliation: &Reconciliation,
    rows: &[FindingRow<'_>],
) {
    let model = context.model;
    let selected_index = model.get_selected_index(rows.len());
    let status = format_list_status(model, selected_index, rows.len(), 0);
    let inner_area = context.draw_panel(area, &label::findings(), build_span(status, Severity::Muted));
    let columns = [
        Column::text(label::campaign()),
        Column::text(label::finding()),
        Column::numeric(label::units(), 0),
        Column::flexible(label::repair(), 20),
    ];
    draw_table(context, inner_area, &columns, rows, Some(selected_index), |FindingRow { diagnosis, finding }| {
        let verdict = diagnosis.verdict();
        let name = finding.map_or_else(|| label::verdict(verdict), |finding| i18n::translate_identifier(finding.kind));
        let repair = finding.and_then(|finding| reconciliation.plan.find_repair(&diagnosis.campaign, finding.kind));
        vec![
            build_span(diagnosis.campaign.as_str(), Severity::Normal),
            build_span(name, get_verdict_severity(verdict)),
            build_span(finding.map(|finding| finding.units.to_string()).unwrap_or_default(), Severity::Normal),
            repair.map_or_else(Span::default, |repair| build_repair_checkbox(model, repair)),
        ]
    });
}

/// Describes `repair`, with a checkbox that shows whether `apply` includes it. A manual action has no checkbox.
fn build_repair_checkbox(model: &Model, repair: &Repair) -> Span<'static> {
    let description = finding_messages::repair(repair);
    match repair.action {
        Action::Manual => build_span(description, Severity::Normal),
        _ if model.selection.is_repair_skipped(repair) => build_span(format!("[ ] {description}"), Severity::Muted),
        _ => build_span(format!("[x] {description}"), Severity::Normal),
    }
}

/// Formats the values before and after `repair`, or returns an empty string if it has none.
fn format_repair_change(repair: &Repair) -> String {
    let (before, after) = finding_messages::before_and_after(repair).unzip();
    format_change(&before, &after).unwrap_or_default()
}

fn build_evidence_lines(model: &Model, reconciliation: &Reconciliation, row: FindingRow<'_>) -> Vec<Line<'static>> {
    let diagnosis = row.diagnosis;
    let mut lines = Vec::new();
    if let Some(finding) = row.finding {
        let evidence = finding_messages::evidence(finding, diagnosis, model.time_zone());
        lines.push(build_line(evidence, Severity::Normal).bold());
        lines.extend(finding_messages::affected(finding).into_iter().map(|ids| build_line(ids, Severity::Normal)));
        lines.push(build_line(finding_messages::likely_cause(finding_messages::cause(finding)), Severity::Normal));
        if let Some(repair) = reconciliation.plan.find_repair(&diagnosis.campaign, finding.kind) {
            let description = join_with_dots([finding_messages::planned(repair), format_repair_change(repair)]);
            lines.push(build_line(description, Severity::Success));
        }
    } else if diagnosis.incomplete_checks.is_empty() {
        lines.push(build_line(messages::all_agree(), Severity::Success));
    }
    for incomplete_check in &diagnosis.incomplete_checks {
        let reason = finding_messages::unseen(incomplete_check, &diagnosis.campaign);
        lines.push(build_line(finding_messages::not_seen(reason), Severity::Warning));
    }
    lines.extend(reconciliation.format_muted_findings().map(|muted| build_line(muted, Severity::Muted)));
    lines
}

fn draw_plan(context: &mut RenderContext<'_>, area: Rect, reconciliation: &Reconciliation) {
    let model = context.model;
    let plan = &reconciliation.plan;
    let inner_area = context.draw_panel(
        area,
        &label::plan(),
        build_span(i18n::format_repair_count(plan.count_writes()), Severity::Muted),
    );
    if plan.repairs.is_empty() {
        return context.draw_message(inner_area, messages::plan_empty());
    }
    let columns = [
        Column::text(label::campaign()),
        Column::flexible(label::repair(), 30),
        Column::text(label::change()),
        Column::text(String::new()).with_drop_priority(1),
    ];
    draw_table(context, inner_area, &columns, &plan.repairs, None, |repair| {
        let condition = match repair.action {
            Action::Manual => label::for_person(),
            _ if model.selection.is_repair_skipped(repair) => messages::left_out(),
            _ if repair.requires_quiescence() && model.monitor.config.requires_quiescence() => messages::needs_quiet(),
            _ => String::new(),
        };
        vec![
            build_span(repair.campaign.as_str(), Severity::Normal),
            build_span(finding_messages::repair(repair), Severity::Normal),
            build_span(format_repair_change(repair), Severity::Normal),
            build_span(condition, Severity::Warning),
        ]
    });
}
