//! Closes a campaign permanently: stops claims, drains the journal, reconciles, and then returns the unsold units.

use async_trait::async_trait;

use super::AuditIntent;
use super::repair::{DiagnosisSnapshot, Repairer};
use crate::audit::StepResult;
use crate::domain::finding::Diagnosis;
use crate::domain::{CampaignId, FindingKind, LedgerTotals, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, native as message};
use crate::native::{CampaignRow, CampaignStatus, NativeShop, NativeWriter};
use crate::shop::{ExecutionReport, Operation, Preview, Proposal, ShopReader, WriteContext};
use crate::state::AuditOutcome;

const ACTION: &str = "close";
/// Findings that prevent a close: each makes the unsold unit count unreliable and needs manual action.
const BLOCKING_FINDINGS: [FindingKind; 4] =
    [FindingKind::LedgerDrift, FindingKind::DeadLetter, FindingKind::StrandedClaim, FindingKind::CounterUnreadable];

pub async fn propose(shop: &NativeShop, id: CampaignId) -> Result<Proposal> {
    let store = shop.store();
    let row = store.read_campaign(&id).await?;
    let mut preview = Preview::new(message::close_title(&id));
    if row.status == CampaignStatus::Closed {
        return Ok(Proposal::not_needed(preview, ACTION, Some(&id), message::already_closed()));
    }
    let description = row.definition.item.as_ref().map_or_else(message::will_close, message::will_close_into);
    preview.add_change(
        &id,
        description,
        Some((i18n::op::remaining_is(row.remaining), i18n::op::remaining_is(Units::ZERO))),
    );
    preview.notes.push(message::close_note());
    Ok(Proposal::new(preview, CloseOperation { shop: shop.clone(), id }))
}

fn build_step_result(before: &CampaignRow, after: &CampaignRow) -> StepResult {
    if before.status == CampaignStatus::Closed {
        return StepResult::new(AuditOutcome::NotNeeded, message::already_closed());
    }
    let unsold = i18n::format_units(before.remaining);
    let detail = after
        .definition
        .item
        .as_ref()
        .map_or_else(|| message::closed(&unsold), |item| message::closed_into(&unsold, item));
    StepResult::done(detail, i18n::op::remaining_is(before.remaining), i18n::op::remaining_is(after.remaining))
}

/// Runs the close, and appends its repair steps and its final diagnosis to `report`.
async fn drain_and_close(
    writer: NativeWriter,
    id: &CampaignId,
    repairer: &mut Repairer<'_>,
    report: &mut ExecutionReport,
) -> Result<StepResult> {
    let [_, closing_row] = writer.stop_claims(id).await?;
    writer.push_settings(&closing_row).await.map_err(super::build_ledger_only_error)?;
    writer.drain_journal(id).await?;
    report.steps.extend(repairer.settle_undecided_claims().await?);
    report.steps.extend(repairer.apply_automatic_repairs().await?);
    if !report.steps.is_empty() {
        repairer.reconcile_again().await;
    }
    let DiagnosisSnapshot { diagnosis, claims, .. } = repairer.get_or_reconcile().await?;
    if claims.as_ref().is_none_or(|claims| !claims.unclassified.is_empty()) {
        return Err(Error::refused(message::still_queued(id)));
    }
    let blocking_findings =
        i18n::format_list(BLOCKING_FINDINGS.into_iter().filter(|kind| diagnosis.get_finding(*kind).is_some()));
    if !blocking_findings.is_empty() {
        return Err(Error::refused(message::cannot_close(id, blocking_findings)));
    }
    let [before, after] = writer.close_campaign(id).await?;
    // Errors are ignored: the ledger depends on neither write, and workers also push settings.
    writer.push_settings(&after).await.unwrap_or_default();
    writer.set_journal_expiry(&after).await.unwrap_or_default();
    let ledger = diagnosis.ledger.map(|ledger| LedgerTotals {
        remaining: Some(Units::ZERO),
        returned: after.returned,
        ..ledger
    });
    report.diagnoses.push(Diagnosis { ledger, ..diagnosis.clone() });
    Ok(build_step_result(&before, &after))
}

/// Closes campaign `id` as one audited write. Each repair that it needs is logged as a separate step.
pub async fn close_campaign(context: WriteContext<'_, NativeShop>, id: &CampaignId) -> Result<ExecutionReport> {
    let campaign = context.shop.find_campaign(id).await?;
    let before = i18n::op::remaining_is(i18n::format_or_unknown(campaign.definition.remaining));
    let intent = AuditIntent { action: ACTION, campaign: Some(id), before, description: message::will_close() };
    let mut repairer = Repairer::new(context, &campaign);
    let mut report = ExecutionReport::default();
    let step = context.write(intent, |writer| drain_and_close(writer, id, &mut repairer, &mut report)).await?;
    report.steps.push(step);
    Ok(report)
}

/// Closes a campaign.
struct CloseOperation {
    shop: NativeShop,
    id: CampaignId,
}

#[async_trait]
impl Operation for CloseOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        close_campaign(context, &self.id).await
    }
}
