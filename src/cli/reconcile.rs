//! The `reconcile` command, and the text and JSON forms of a diagnosis.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::ExitCode;
use super::args::ReconcileArgs;
use super::output::{Output, print_to_stderr};
use super::progress::run_with_progress;
use crate::audit::format_change;
use crate::domain::finding::{Diagnosis, FindingDetail};
use crate::domain::plan::Plan;
use crate::domain::{Finding, TimeZone, Verdict};
use crate::error::Result;
use crate::files;
use crate::i18n::{self, finding as message, label};
use crate::operations::reconcile::{Reconciliation, reconcile_campaigns};
use crate::operations::report::{ReportFormat, write_report};
use crate::shop::Shop;

fn build_finding_document(finding: &Finding, diagnosis: &Diagnosis, plan: Option<&Plan>, zone: TimeZone) -> Value {
    let mut seen_buyers = HashSet::new();
    json!({
        "campaign": diagnosis.campaign,
        "kind": finding.kind,
        "units": finding.units,
        "buyers": finding.buyers().filter(|buyer| seen_buyers.insert(*buyer)).collect::<Vec<_>>(),
        "orders": finding.order_ids().collect::<Vec<_>>(),
        "growing": if let FindingDetail::Leak { growing } = finding.detail { Some(growing) } else { None },
        "evidence": message::evidence(finding, diagnosis, zone),
        "cause": message::cause(finding),
        "repair": plan.and_then(|plan| plan.find_repair(&diagnosis.campaign, finding.kind)).map(|repair| repair.action),
    })
}

pub fn build_diagnoses_document(diagnoses: &[Diagnosis], plan: Option<&Plan>, zone: TimeZone) -> Value {
    let build_campaign_document = |diagnosis: &Diagnosis| {
        json!({
            "id": diagnosis.campaign,
            "verdict": diagnosis.verdict(),
            "unseen": diagnosis.incomplete_checks.iter().map(|check| message::unseen(check, &diagnosis.campaign)).collect::<Vec<_>>(),
            "total": diagnosis.ledger.and_then(|ledger| ledger.known_total),
            "counter": diagnosis.counter.as_ref().and_then(|counter| counter.raw()),
            "ledger_remaining": diagnosis.ledger.and_then(|ledger| ledger.remaining),
            "live_units": diagnosis.ledger.map(|ledger| ledger.live_units()),
        })
    };
    let findings = diagnoses.iter().flat_map(|diagnosis| {
        diagnosis.findings.iter().map(move |finding| build_finding_document(finding, diagnosis, plan, zone))
    });
    json!({
        "verdict": diagnoses.iter().map(Diagnosis::verdict).max().unwrap_or(Verdict::Balanced),
        "campaigns": diagnoses.iter().map(build_campaign_document).collect::<Vec<_>>(),
        "findings": findings.collect::<Vec<_>>(),
    })
}

pub fn format_diagnosis(diagnosis: &Diagnosis, plan: Option<&Plan>, zone: TimeZone) -> Vec<String> {
    let id = &diagnosis.campaign;
    let balance = message::balance_of(diagnosis).map(|balance| format!(" ({balance})")).unwrap_or_default();
    let mut lines = vec![format!("{}{balance}", message::campaign_verdict(id, label::verdict(diagnosis.verdict())))];
    for finding in &diagnosis.findings {
        lines.push(format!(
            "  {}",
            i18n::labelled(i18n::translate_identifier(finding.kind), message::evidence(finding, diagnosis, zone))
        ));
        let mut details = message::affected(finding);
        details.push(message::likely_cause(message::cause(finding)));
        if let Some(repair) = plan.and_then(|plan| plan.find_repair(id, finding.kind)) {
            let (before, after) = message::before_and_after(repair).unzip();
            let change = format_change(&before, &after).map(|change| format!(" ({change})")).unwrap_or_default();
            details.push(format!("{}{change}", message::planned(repair)));
        }
        lines.extend(details.iter().map(|detail| format!("    {detail}")));
    }
    lines.extend(
        diagnosis.incomplete_checks.iter().map(|check| format!("  {}", message::not_seen(message::unseen(check, id)))),
    );
    lines
}

pub fn build_result_document(result: &Reconciliation, zone: TimeZone) -> Value {
    let mut document = build_diagnoses_document(&result.diagnoses, Some(&result.plan), zone);
    document["verdict"] = json!(result.verdict());
    document["error"] = json!(result.catalog_error);
    document["muted"] = result
        .list_muted_findings()
        .iter()
        .map(|(campaign, kind)| json!({ "campaign": campaign, "kind": kind }))
        .collect();
    document
}

pub fn format_result(result: &Reconciliation, zone: TimeZone) -> Vec<String> {
    let mut lines: Vec<_> =
        result.diagnoses.iter().flat_map(|diagnosis| format_diagnosis(diagnosis, Some(&result.plan), zone)).collect();
    if result.diagnoses.is_empty() {
        lines.push(
            result
                .catalog_error
                .as_ref()
                .map_or_else(message::no_campaigns, |failure| i18n::labelled(label::incomplete(), failure)),
        );
    }
    lines.extend(result.format_muted_findings());
    lines
}

pub async fn run(
    shop: &Shop,
    ReconcileArgs { ids, all, out: plan_path, report: report_path }: ReconcileArgs,
    output: Output,
) -> Result<ExitCode> {
    // Validate the output paths before the scan, which can take minutes.
    report_path.as_deref().map(ReportFormat::from_path).transpose()?;
    plan_path.iter().chain(&report_path).try_for_each(|path| files::require_writable(path))?;
    let result =
        run_with_progress(async |progress| reconcile_campaigns(shop.as_ref(), (!all).then_some(&ids), progress).await)
            .await?;
    let zone = shop.config().get_time_zone();
    let mut notes = Vec::new();
    if let Some(path) = &plan_path {
        notes.push(files::write_plan(path, &result.plan)?);
    }
    if let Some(path) = &report_path {
        notes.push(write_report(path, &result, zone)?);
    }
    if plan_path.is_none() && result.plan.count_writes() > 0 {
        notes.push(i18n::op::apply_hint());
    }
    output.print_result(|| build_result_document(&result, zone), || format_result(&result, zone));
    output.print_diagnostics(&notes);
    if output.json
        && let Some(failure) = &result.catalog_error
    {
        print_to_stderr(failure);
    }
    Ok(result.verdict().into())
}
