//! Repairs a native campaign. Each repair names its claims and checks its own preconditions, so none requires
//! quiescence.

use super::AuditIntent;
use super::release::{group_claims_by_state, release_claims};
use crate::audit::{StepReport, StepResult};
use crate::domain::diagnose::diagnose;
use crate::domain::evidence::ClaimEvidence;
use crate::domain::finding::{Diagnosis, FindingDetail};
use crate::domain::plan::{Action, Plan, Repair};
use crate::domain::precondition::Assumptions;
use crate::domain::{self, Finding, IncompleteCheck, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, native as message};
use crate::native::{Claim, ClaimBatch, NativeShop, NativeWriter};
use crate::operations::apply::{build_repair_step, list_affected_ids};
use crate::operations::format_counter;
use crate::operations::key_expiry::extend_expiry;
use crate::operations::preload::compute_default_ttl;
use crate::shop::{CampaignRepairs, ExecutionReport, ResolvedCampaign, ShopReader, WriteContext, kind};
use crate::state::{AffectedId, AuditOutcome};

/// The result of one reconcile, with the evidence that repairs need.
pub struct DiagnosisSnapshot {
    pub diagnosis: Diagnosis,
    /// `None` if Redis could not be read.
    pub claims: Option<ClaimEvidence>,
    /// The version of the campaign's row at the reconcile.
    version: i64,
}

fn build_claim_batch(claims: &[domain::Claim]) -> ClaimBatch {
    claims.iter().filter_map(Claim::from_domain_claim).collect::<Vec<_>>().iter().collect()
}

/// Executes one campaign's repairs, each only as far as the latest reconcile confirms it.
pub struct Repairer<'a> {
    context: WriteContext<'a, NativeShop>,
    campaign: &'a ResolvedCampaign,
    cached: Option<DiagnosisSnapshot>,
}

impl<'a> Repairer<'a> {
    pub fn new(context: WriteContext<'a, NativeShop>, campaign: &'a ResolvedCampaign) -> Self {
        Self { context, campaign, cached: None }
    }

    /// Returns the cached diagnosis, or reconciles if there is none. Fails if Redis could not be read.
    pub async fn get_or_reconcile(&mut self) -> Result<&DiagnosisSnapshot> {
        let cached = match self.cached.take() {
            Some(cached) => cached,
            None => {
                let WriteContext { shop, progress, .. } = self.context;
                let evidence = progress
                    .run_until_cancelled(shop.collect_evidence(self.campaign, Assumptions::NONE, progress))
                    .await?;
                let diagnosis = diagnose(&evidence);
                DiagnosisSnapshot { diagnosis, claims: evidence.claim_evidence, version: evidence.settings_version }
            }
        };
        let cached = self.cached.insert(cached);
        let source_failure =
            cached.diagnosis.incomplete_checks.iter().find(|check| matches!(check, IncompleteCheck::SourceFailed(_)));
        match source_failure.filter(|_| cached.claims.is_none()) {
            Some(check) => Err(Error::failed(i18n::op::cannot_see(i18n::finding::unseen(check, self.campaign.id())))),
            None => Ok(cached),
        }
    }

    /// Discards the cached diagnosis and reconciles. An error is returned as a failed diagnosis.
    pub async fn reconcile_again(&mut self) -> Diagnosis {
        self.cached = None;
        let error_message = self.get_or_reconcile().await.err().map(|error| error.message).unwrap_or_default();
        match &self.cached {
            Some(cached) => cached.diagnosis.clone(),
            None => Diagnosis::from_error(self.campaign.id().clone(), error_message),
        }
    }

    /// Executes every repair that needs no operator decision. That includes muted findings, because a campaign cannot
    /// close until they are repaired.
    pub async fn apply_automatic_repairs(&mut self) -> Result<Vec<StepReport>> {
        let shop = self.context.shop;
        let diagnosis = self.get_or_reconcile().await?.diagnosis.clone();
        let plan = Plan::new(shop.addresses().clone(), &[diagnosis], shop.capabilities().repairs, Timestamp::now());
        let mut steps = Vec::new();
        for repair in plan.repairs {
            if !matches!(repair.action, Action::Manual | Action::SetRemaining) {
                steps.push(self.execute_repair(&repair).await);
            }
        }
        Ok(steps)
    }

    /// Executes `repair`. An error before its write is logged and returned as a step.
    async fn execute_repair(&mut self, repair: &Repair) -> StepReport {
        match self.try_execute_repair(repair).await {
            Ok(step) => step,
            Err(error) => self.context.authorization.log_skipped_step(build_repair_step(repair, error.into())).await,
        }
    }

    async fn try_execute_repair(&mut self, repair: &Repair) -> Result<StepReport> {
        let context = self.context;
        let campaign = self.campaign;
        context.progress.ensure_not_cancelled()?;
        let cached = self.get_or_reconcile().await?;
        let Some(finding) = repair.revalidate(&cached.diagnosis, context.shop.capabilities().repairs) else {
            return Ok(build_repair_step(
                repair,
                StepResult::new(AuditOutcome::NotNeeded, i18n::op::no_longer_needed()),
            ));
        };
        let before = format_counter(cached.diagnosis.counter_units());
        let permit = context
            .authorization
            .begin_audit_entry_with_ids(
                repair.action,
                Some(campaign.id()),
                before,
                i18n::finding::repair(repair),
                list_affected_ids(&finding),
            )
            .await?;
        context.progress.begin_stage(i18n::op::repairing(campaign.id()), None);
        let result = match &finding.detail {
            FindingDetail::Expiries(keys) => extend_expiry(context.shop, &permit, campaign, keys).await,
            _ => {
                write_repair(context, context.shop.store().create_writer(&permit), campaign, repair, &finding, cached)
                    .await
            }
        };
        let has_miscount = cached.claims.as_ref().is_some_and(|evidence| evidence.held_sum_drift != Units::ZERO);
        if has_miscount || matches!(repair.action, Action::Rebuild | Action::LowerCounter | Action::RaiseCounter) {
            self.cached = None;
        }
        Ok(permit.finish_audit_entry(result).await)
    }

    /// Before a close, settles from their holders the claims that may still be in RabbitMQ.
    pub async fn settle_undecided_claims(&mut self) -> Result<Option<StepReport>> {
        let context = self.context;
        let id = self.campaign.id();
        let mut claims = self
            .get_or_reconcile()
            .await?
            .claims
            .as_ref()
            .map(|evidence| evidence.unclassified.clone())
            .unwrap_or_default();
        // A malformed claim has no id, and can never be settled.
        claims.retain(|claim| claim.id.is_some());
        if claims.is_empty() {
            return Ok(None);
        }
        let action = Action::Settle.to_string();
        let buyers = i18n::format_buyer_count(claims.len());
        let intent = AuditIntent {
            action: &action,
            campaign: Some(id),
            before: "-".into(),
            description: i18n::finding::do_settle(&buyers),
        };
        let ids = claims.iter().map(AffectedId::from).collect();
        let settle_claims = |writer: NativeWriter| async move {
            writer
                .settle_or_dead_letter(id, &[build_claim_batch(&claims)])
                .await
                .map(|_| StepResult::new(AuditOutcome::Done, message::settled(buyers)))
        };
        context.write_with_ids(intent, ids, settle_claims).await.map(Some)
    }
}

/// Pushes the total to Redis and corrects its sum of held units. Returns the resulting change of the counter.
async fn correct_counter(
    writer: &NativeWriter,
    campaign: &ResolvedCampaign,
    evidence: &ClaimEvidence,
) -> Result<Units> {
    let id = campaign.id();
    let snapshot = writer.read_snapshot(id).await?;
    let mut row = writer.read_campaign(id).await?;
    // The total was edited manually, or the ledger was restored from a backup.
    if snapshot.total != row.definition.total && snapshot.version >= row.version {
        [_, row] = writer.advance_version_past(id, snapshot.version).await?;
    }
    let total_change =
        if writer.push_settings(&row).await? { row.definition.total - snapshot.total } else { Units::ZERO };
    let adjustment = writer.recount_holders(id, &evidence.fencing_token, evidence.held_sum_drift).await?;
    Ok(total_change + adjustment.ok_or_else(|| Error::refused(i18n::op::kept_changing()))?)
}

/// Performs the write of `repair` for `finding`, which `cached` has confirmed.
async fn write_repair(
    context: WriteContext<'_, NativeShop>,
    writer: NativeWriter,
    campaign: &ResolvedCampaign,
    repair: &Repair,
    finding: &Finding,
    cached: &DiagnosisSnapshot,
) -> Result<StepResult> {
    let id = campaign.id();
    let ledger = cached.diagnosis.ledger.unwrap_or_default();
    let buyers = i18n::format_buyer_count(finding.claims.len());
    let build_conflict_error = || Error::refused(i18n::op::kept_changing());
    let empty_evidence = ClaimEvidence::default();
    let evidence = cached.claims.as_ref().unwrap_or(&empty_evidence);
    let read_counter_text =
        || async { Ok::<_, Error>(format_counter(writer.read_snapshot(id).await?.counter.units())) };
    let before = read_counter_text().await?;
    let detail = match repair.action {
        Action::Release => {
            return release_claims(
                &writer,
                id,
                group_claims_by_state(&finding.orders),
                ledger.oversold_units(),
                context.progress,
            )
            .await;
        }
        Action::SetRemaining => {
            let remaining = ledger.remaining.unwrap_or_default();
            let drift = repair.get_correctable_drift(&ledger);
            let step_result = StepResult::done(
                i18n::op::corrected(),
                i18n::op::remaining_is(remaining),
                i18n::op::remaining_is(remaining - drift),
            );
            return writer
                .correct_remaining(id, cached.version, -drift)
                .await?
                .then_some(step_result)
                .ok_or_else(build_conflict_error);
        }
        Action::Rebuild => match writer
            .preload_campaign(id, compute_default_ttl(campaign).unwrap_or_default(), context.progress)
            .await?
        {
            Some(units) => i18n::op::rebuilt(i18n::format_units(units)),
            None => return Ok(StepResult::new(AuditOutcome::NotNeeded, i18n::op::no_longer_needed())),
        },
        Action::LowerCounter => {
            i18n::op::lowered(i18n::format_units(correct_counter(&writer, campaign, evidence).await?.abs()))
        }
        Action::RaiseCounter => {
            i18n::op::raised(i18n::format_units(correct_counter(&writer, campaign, evidence).await?.abs()))
        }
        action => {
            let batch = build_claim_batch(&finding.claims);
            let detail = match action {
                Action::Adopt => writer
                    .adopt_orders(id, &batch)
                    .await?
                    .map(|_| i18n::op::adopted(buyers))
                    .ok_or_else(build_conflict_error)?,
                Action::Settle => match writer.settle_or_dead_letter(id, &[batch]).await?.first() {
                    Some(cause) => return Err(Error::failed(message::now_dead(cause))),
                    None => message::settled(buyers),
                },
                _ => i18n::op::dropped(buyers, i18n::format_units(writer.give_back(id, &batch).await?)),
            };
            if evidence.held_sum_drift != Units::ZERO && evidence.counter.as_present().is_some() {
                correct_counter(&writer, campaign, evidence).await?;
            }
            detail
        }
    };
    Ok(StepResult::done(detail, before, read_counter_text().await?))
}

/// Executes the repairs of each campaign in `groups`, and reconciles it again.
pub async fn apply_repairs(
    context: WriteContext<'_, NativeShop>,
    groups: Vec<CampaignRepairs<'_>>,
) -> Result<ExecutionReport> {
    let mut report = ExecutionReport::default();
    for CampaignRepairs { campaign, repairs } in groups {
        let clearance = context.authorize::<kind::Release>(campaign).await?;
        let mut repairer = Repairer::new(context, clearance.campaign());
        for repair in repairs {
            report.steps.push(repairer.execute_repair(repair).await);
        }
        if context.progress.ensure_not_cancelled().is_ok() {
            report.diagnoses.push(repairer.reconcile_again().await);
        }
    }
    Ok(report)
}
