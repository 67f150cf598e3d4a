//! The filtered and sorted rows of each screen's list. Views and key handlers both use them, so that the cursor
//! index refers to the same row in both.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::model::{Model, Screen, SortOrder};
use crate::domain::finding::Diagnosis;
use crate::domain::plan::{Action, Repair};
use crate::domain::{AlertKind, BuyerId, CampaignId, Finding, FindingKind, Order, OrderId, Phase, Units};
use crate::i18n::translate_identifier;
use crate::monitor::CampaignState;
use crate::queues::Message;
use crate::shop::Check;
use crate::state::AuditEntry;

/// The findings that the Rollback screen lists, in display order.
pub const ROLLBACK_FINDING_KINDS: [FindingKind; 3] =
    [FindingKind::Oversold, FindingKind::ExpiredOrder, FindingKind::NotGivenBack];

/// A row of the Reconcile screen.
#[derive(Clone, Copy)]
pub struct FindingRow<'a> {
    pub diagnosis: &'a Diagnosis,
    /// `None` for a campaign without findings.
    pub finding: Option<&'a Finding>,
}

/// A row of the Rollback screen: an order to release, or a claim to give back.
#[derive(Clone, Copy)]
pub struct RollbackRow<'a> {
    pub finding_kind: FindingKind,
    pub buyer: &'a BuyerId,
    pub units: Units,
    /// `None` for a claim.
    pub order: Option<&'a Order>,
}

impl<'a> RollbackRow<'a> {
    pub fn order_id(&self) -> Option<&'a OrderId> {
        self.order?.id.as_ref()
    }
}

/// A substring filter that ignores ASCII case. An empty pattern matches every row.
struct RowFilter<'a> {
    pattern: &'a [u8],
}

impl<'a> RowFilter<'a> {
    fn from_screen(model: &'a Model, screen: Screen) -> Self {
        Self { pattern: model.navigation.lists[screen as usize].filter.trim().as_bytes() }
    }

    fn is_empty(&self) -> bool {
        self.pattern.is_empty()
    }

    /// Whether any of `fields` contains the pattern. Does not allocate, because one key press can filter 100,000 rows.
    fn matches_any<'f>(&self, fields: impl IntoIterator<Item = &'f str>) -> bool {
        let contains_pattern = |field: &str| {
            field.as_bytes().windows(self.pattern.len()).any(|window| window.eq_ignore_ascii_case(self.pattern))
        };
        self.is_empty() || fields.into_iter().any(contains_pattern)
    }
}

/// Returns the most severe firing alert of each campaign that has one.
pub fn collect_worst_alerts(model: &Model) -> HashMap<&CampaignId, AlertKind> {
    let mut worst_alerts = HashMap::default();
    for alert in model.alerts.iter_firing() {
        if let Some(campaign_id) = &alert.campaign {
            worst_alerts.entry(campaign_id).or_insert(alert.kind);
        }
    }
    worst_alerts
}

pub fn list_campaigns(model: &Model) -> Vec<&CampaignState> {
    let filter = RowFilter::from_screen(model, Screen::Campaigns);
    let now = model.now;
    let matches_filter = |state: &&CampaignState| {
        filter.matches_any([state.campaign.id.as_str(), state.campaign.name.as_deref().unwrap_or("")])
            || filter.matches_any([&*state.format_status(now)])
    };
    let mut rows: Vec<_> = model.monitor.campaigns.iter().filter(matches_filter).collect();
    // Within a phase, the next campaign to end or start comes first. Among ended campaigns, the most recent does.
    let time_key = |state: &CampaignState| match state.campaign.get_phase(now) {
        Phase::Open => (Phase::Open, state.campaign.ends_at.map_or(i64::MAX, |end| end.as_millis())),
        Phase::Upcoming => (Phase::Upcoming, state.campaign.starts_at.unwrap_or_default().as_millis()),
        Phase::Ended => (Phase::Ended, -state.campaign.ends_at.unwrap_or_default().as_millis()),
    };
    match model.navigation.sort_order {
        SortOrder::Id => {}
        SortOrder::Time => rows.sort_by_cached_key(|state| time_key(state)),
        SortOrder::Rate => {
            rows.sort_by_cached_key(|state| Reverse(state.deducted_per_second(now).unwrap_or(0.0) as u64))
        }
        SortOrder::Urgency => {
            let worst_alerts = collect_worst_alerts(model);
            rows.sort_by_cached_key(|state| {
                let alert_rank = worst_alerts.get(&state.campaign.id).map_or(usize::MAX, |kind| *kind as usize);
                (alert_rank, time_key(state))
            });
        }
    }
    rows
}

/// Returns the checks of the last preflight or doctor run, most severe first.
pub fn list_checks(model: &Model) -> Vec<&Check> {
    let filter = RowFilter::from_screen(model, Screen::Setup);
    let checks = model.results.checks.iter().flat_map(|checks| &checks.checklist.0);
    let mut rows: Vec<_> = checks
        .filter(|check| filter.matches_any([&*check.format_title(), &check.detail, &check.level.label()]))
        .collect();
    rows.sort_by_key(|check| Reverse(check.level));
    rows
}

pub fn list_dead_letters(model: &Model) -> Vec<&Message> {
    let filter = RowFilter::from_screen(model, Screen::Queues);
    // `is_empty` avoids formatting the cells of every message when there is no filter.
    let matches_filter =
        |message: &&Message| filter.is_empty() || filter.matches_any(message.format_cells().iter().map(String::as_str));
    model.results.dead_letters.iter().flatten().filter(matches_filter).collect()
}

/// Returns the findings of the last reconcile, grouped by campaign, worst verdict first.
pub fn list_findings(model: &Model) -> Vec<FindingRow<'_>> {
    let filter = RowFilter::from_screen(model, Screen::Reconcile);
    let mut rows = Vec::new();
    for diagnosis in model.results.reconciliation.iter().flat_map(|result| &result.diagnoses) {
        let campaign_matches =
            filter.matches_any([diagnosis.campaign.as_str(), diagnosis.name.as_deref().unwrap_or("")]);
        for finding in &diagnosis.findings {
            if campaign_matches
                || filter.matches_any([&*finding.kind.to_string(), &translate_identifier(finding.kind)])
                || filter.matches_any(finding.buyers().map(BuyerId::as_str))
            {
                rows.push(FindingRow { diagnosis, finding: Some(finding) });
            }
        }
        if campaign_matches && diagnosis.findings.is_empty() {
            rows.push(FindingRow { diagnosis, finding: None });
        }
    }
    rows.sort_by_key(|row| Reverse(row.diagnosis.verdict()));
    rows
}

/// Returns the repair of the finding under the cursor, unless it needs a manual action.
pub(super) fn get_selected_repair(model: &Model) -> Option<&Repair> {
    let row = model.get_selected_row(&list_findings(model))?;
    let repair = model.results.reconciliation.as_ref()?.plan.find_repair(&row.diagnosis.campaign, row.finding?.kind)?;
    (repair.action != Action::Manual).then_some(repair)
}

/// Returns the orders and claims of the focused campaign that a rollback can act on.
pub fn list_rollback_rows(model: &Model) -> Vec<RollbackRow<'_>> {
    let Some(diagnosis) = model.get_focused_diagnosis() else { return Vec::new() };
    let filter = RowFilter::from_screen(model, Screen::Rollback);
    let mut rows = Vec::new();
    for finding_kind in ROLLBACK_FINDING_KINDS {
        let Some(finding) = diagnosis.get_finding(finding_kind) else { continue };
        let order_rows = finding.orders.iter().map(|order| RollbackRow {
            finding_kind,
            buyer: &order.buyer,
            units: order.quantity,
            order: Some(order),
        });
        let claim_rows = finding.claims.iter().map(|claim| RollbackRow {
            finding_kind,
            buyer: &claim.buyer,
            units: claim.units,
            order: None,
        });
        let kind_matches = filter.matches_any([&*finding_kind.to_string(), &translate_identifier(finding_kind)]);
        rows.extend(order_rows.chain(claim_rows).filter(|row| {
            kind_matches || filter.matches_any([row.buyer.as_str(), row.order_id().map_or("", |id| id.as_str())])
        }));
    }
    rows
}

pub(super) fn get_selected_rollback_row(model: &Model) -> Option<RollbackRow<'_>> {
    model.get_selected_row(&list_rollback_rows(model))
}

/// Returns the audit log entries and unrecorded alerts, unfiltered, newest first.
pub fn list_timeline_entries(model: &Model) -> Vec<&AuditEntry> {
    let results = &model.results;
    let mut entries: Vec<_> = results.timeline.value.iter().flatten().chain(&results.unrecorded_alerts).collect();
    entries.sort_by(|left, right| right.id.cmp(&left.id));
    entries
}

/// Returns the timeline entries that match the filter of the Audit screen.
pub fn list_audit_entries(model: &Model) -> Vec<&AuditEntry> {
    let filter = RowFilter::from_screen(model, Screen::Audit);
    let mut rows = list_timeline_entries(model);
    rows.retain(|entry| {
        let optional_fields =
            [entry.campaign.as_ref().map(CampaignId::as_str), entry.reason.as_deref(), entry.detail.as_deref()];
        filter.matches_any([
            &*entry.action,
            &translate_identifier(&entry.action),
            &entry.operator,
            &entry.outcome.label(),
        ]) || filter.matches_any(optional_fields.into_iter().flatten())
    });
    rows
}

/// Returns the number of rows in the list of the current screen.
pub(super) fn count_rows(model: &Model) -> usize {
    match model.screen {
        Screen::Campaigns | Screen::Live => list_campaigns(model).len(),
        Screen::Setup => list_checks(model).len(),
        Screen::Queues => list_dead_letters(model).len(),
        Screen::Pools => model.monitor.list_pools(model.now).len(),
        Screen::Reconcile => list_findings(model).len(),
        Screen::Rollback => list_rollback_rows(model).len(),
        Screen::Audit => list_audit_entries(model).len(),
    }
}
