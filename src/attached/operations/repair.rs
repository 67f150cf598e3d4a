//! Executes the repairs of one attached campaign. Each is revalidated against a current diagnosis first.

use super::preload::create_campaign_keys;
use crate::attached::AttachedShop;
use crate::attached::stock_change::{Adjustment, WriteResult, WriteStatus};
use crate::audit::{StepReport, StepResult, WritePermit};
use crate::domain::finding::{Diagnosis, FindingDetail};
use crate::domain::plan::{Action, Repair};
use crate::domain::plan_filter::PlanFilter;
use crate::domain::{Finding, FindingKind, IncompleteCheck, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::operations::apply::{build_repair_step, classify_repair, list_affected_ids};
use crate::operations::format_counter;
use crate::operations::key_expiry::extend_expiry;
use crate::operations::preload::compute_default_ttl;
use crate::operations::reconcile::{diagnose_campaign, record_ledger_role};
use crate::shop::{
    Clearance, Evaluation, FencingToken, PreconditionEvaluator, ResolvedCampaign, ShopReader, WriteContext, kind,
};
use crate::state::AuditOutcome;

const MAX_ATTEMPT_COUNT: usize = 4;

/// A diagnosis, with the fencing token and the counter as updated by this repairer's later writes.
struct DiagnosisSnapshot {
    diagnosis: Diagnosis,
    fence: FencingToken,
    counter: Option<Units>,
}

pub struct Repairer<'a> {
    context: WriteContext<'a, AttachedShop>,
    evaluator: &'a dyn PreconditionEvaluator,
    campaign: &'a ResolvedCampaign,
    evaluation: Result<Evaluation>,
    snapshot: Option<DiagnosisSnapshot>,
    raised_units: Units,
}

impl<'a> Repairer<'a> {
    pub fn new(
        context: WriteContext<'a, AttachedShop>,
        evaluator: &'a dyn PreconditionEvaluator,
        campaign: &'a ResolvedCampaign,
        evaluation: Result<Evaluation>,
    ) -> Self {
        Self { context, evaluator, campaign, evaluation, snapshot: None, raised_units: Units::ZERO }
    }

    /// Waits for quiescence once for all `repairers`, and discards their cached diagnoses.
    pub async fn wait_for_quiescence(evaluator: &dyn PreconditionEvaluator, mut repairers: Vec<&mut Self>) {
        // A failed evaluation is reported by the repairs that need it.
        let evaluations: Vec<_> =
            repairers.iter_mut().filter_map(|repairer| repairer.evaluation.as_mut().ok()).collect();
        let result = evaluator.observe(evaluations).await;
        for repairer in repairers {
            repairer.snapshot = None;
            if let Err(error) = &result {
                repairer.evaluation = Err(error.clone());
            }
        }
    }

    fn get_evaluation(&self) -> Result<&Evaluation> {
        self.evaluation.as_ref().map_err(Error::clone)
    }

    fn authorize<K: kind::Marker>(&self) -> Result<Clearance<K>> {
        self.get_evaluation()?.authorize()
    }

    /// Diagnoses the campaign. The fencing token is read first, so that a concurrent flashops write causes a retry.
    async fn read_snapshot(&self, is_raise: bool) -> Result<DiagnosisSnapshot> {
        let WriteContext { shop, authorization, progress } = self.context;
        let fence = shop.read_counter(self.campaign).await?.map(|reading| reading.fencing_token).unwrap_or_default();
        let diagnosis = diagnose_campaign(shop, self.campaign, authorization.assumptions(), progress).await?;
        let failed =
            diagnosis.incomplete_checks.iter().find(|unseen| matches!(unseen, IncompleteCheck::SourceFailed(_)));
        // A queue that cannot be read must not stop a lowering.
        if let Some(unseen) = failed.filter(|_| is_raise || diagnosis.counter.is_none()) {
            return Err(Error::failed(message::cannot_see(i18n::finding::unseen(unseen, self.campaign.id()))));
        }
        Ok(DiagnosisSnapshot { counter: diagnosis.counter_units(), diagnosis, fence })
    }

    /// Returns the diagnosis for `repair`, or `None` if it is a raise and the campaign has changed since it was
    /// quiescent.
    async fn take_snapshot(&mut self, repair: &Repair) -> Result<Option<DiagnosisSnapshot>> {
        self.get_evaluation()?.require(classify_repair(repair))?;
        if let Some(snapshot) = self.snapshot.take() {
            return Ok(Some(snapshot));
        }
        let snapshot = self.read_snapshot(repair.requires_quiescence()).await?;
        if !repair.requires_quiescence() {
            return Ok(Some(snapshot));
        }
        let clearance = self.authorize::<kind::Raise>()?;
        let quiescent_snapshot = clearance.quiescent_snapshot();
        let is_unchanged = quiescent_snapshot.counter == snapshot.counter
            && quiescent_snapshot.fencing_token == snapshot.fence
            && Some(quiescent_snapshot.ledger) == snapshot.diagnosis.ledger;
        Ok(is_unchanged.then_some(snapshot))
    }

    /// Executes `repair`, with up to `MAX_ATTEMPT_COUNT` attempts if the campaign changes concurrently.
    pub async fn execute_repair(&mut self, repair: &Repair) -> StepReport {
        for _ in 0..MAX_ATTEMPT_COUNT {
            match self.attempt_repair(repair).await {
                Ok(Some(step)) => return step,
                Ok(None) if repair.requires_quiescence() => Self::wait_for_quiescence(self.evaluator, vec![self]).await,
                Ok(None) => {}
                Err(error) => {
                    return self.context.authorization.log_skipped_step(build_repair_step(repair, error.into())).await;
                }
            }
        }
        self.context
            .authorization
            .log_skipped_step(build_repair_step(
                repair,
                StepResult::new(AuditOutcome::Refused, message::kept_changing()),
            ))
            .await
    }

    /// Attempts `repair` once. Returns `None` if a concurrent change requires a new diagnosis.
    async fn attempt_repair(&mut self, repair: &Repair) -> Result<Option<StepReport>> {
        self.context.progress.ensure_not_cancelled()?;
        let Some(mut snapshot) = self.take_snapshot(repair).await? else { return Ok(None) };
        let Some(finding) = repair.revalidate(&snapshot.diagnosis, self.context.shop.capabilities().repairs) else {
            self.snapshot = Some(snapshot);
            return Ok(Some(build_repair_step(
                repair,
                StepResult::new(AuditOutcome::NotNeeded, message::no_longer_needed()),
            )));
        };
        let before = match (repair.action, snapshot.diagnosis.ledger.and_then(|ledger| ledger.remaining)) {
            (Action::SetRemaining, Some(remaining)) => message::remaining_is(remaining),
            _ => format_counter(snapshot.counter),
        };
        let intent = i18n::finding::repair(repair);
        let mut affected_ids = list_affected_ids(&finding);
        let permit = self
            .context
            .authorization
            .begin_audit_entry_with_ids(repair.action, Some(&repair.campaign), before, intent, affected_ids.clone())
            .await?;
        self.context
            .progress
            .begin_stage(message::repairing(&repair.campaign), Some(finding.claims.len()).filter(|claims| *claims > 0));
        let mut written_count = 0;
        let result = self.write_repair(&permit, repair, &finding, &mut snapshot, &mut written_count).await;
        let is_final = !matches!(result, Ok(None));
        if matches!(result, Ok(Some(_))) {
            self.snapshot = Some(snapshot);
        }
        let result = result.map(|step_result| {
            step_result.unwrap_or_else(|| StepResult::new(AuditOutcome::NotNeeded, message::overtaken()))
        });
        let mut step_result = StepResult::from_write_result(result);
        if written_count < affected_ids.len() {
            affected_ids.truncate(written_count);
            step_result = step_result.with_affected_ids(affected_ids);
        }
        let step = permit.finish_audit_entry(Ok(step_result)).await;
        Ok(is_final.then_some(step))
    }

    /// Writes `repair`, or returns `None` after a concurrent change. Adds to `written_count` the number of claims of
    /// `finding` whose holders were written.
    async fn write_repair(
        &mut self,
        permit: &WritePermit,
        repair: &Repair,
        finding: &Finding,
        snapshot: &mut DiagnosisSnapshot,
        written_count: &mut usize,
    ) -> Result<Option<StepResult>> {
        let shop = self.context.shop;
        let campaign = self.campaign;
        match (repair.action, &finding.detail) {
            (Action::SetRemaining, _) => self.correct_stock_row(permit, repair).await,
            (Action::ExtendExpiry, FindingDetail::Expiries(keys)) => {
                extend_expiry(shop, permit, campaign, keys).await.map(Some)
            }
            (Action::ClearSoldOut, _) => {
                Ok(Some(match shop.clear_stale_sold_out_flags(permit, &self.authorize()?).await? {
                    0 if shop.read_sold_out_flags(campaign).await?.is_empty() => {
                        StepResult::new(AuditOutcome::NotNeeded, message::no_longer_needed())
                    }
                    0 => StepResult::new(AuditOutcome::Refused, i18n::precondition::counter_above_unsold()),
                    _ => StepResult::done(message::cleared(), message::flag_set(), message::flag_clear()),
                }))
            }
            (Action::Rebuild, _) => {
                let write_result = create_campaign_keys(
                    self.context,
                    permit,
                    &self.authorize()?,
                    &snapshot.fence,
                    compute_default_ttl(campaign),
                )
                .await?;
                let stock = write_result.counter_after.unwrap_or_default();
                let step_result = StepResult::done(
                    message::rebuilt(i18n::format_units(stock)),
                    format_counter(None),
                    format_counter(write_result.counter_after),
                );
                Ok(self.record_write(snapshot, write_result, stock).then_some(step_result))
            }
            _ => self.adjust_counter(permit, repair, finding, snapshot, written_count).await,
        }
    }

    /// Updates `snapshot` and `raised_units` from `write_result`. Returns false if the write was not applied.
    fn record_write(&mut self, snapshot: &mut DiagnosisSnapshot, write_result: WriteResult, change: Units) -> bool {
        if write_result.status == WriteStatus::Done {
            snapshot.fence = write_result.fencing_token;
            snapshot.counter = write_result.counter_after;
            self.raised_units += change.at_least_zero();
        }
        write_result.status == WriteStatus::Done
    }

    /// Adjusts the holders and the counter. One script updates both for each batch, so a crash between batches leaves
    /// them consistent.
    async fn adjust_counter(
        &mut self,
        permit: &WritePermit,
        repair: &Repair,
        finding: &Finding,
        snapshot: &mut DiagnosisSnapshot,
        written_count: &mut usize,
    ) -> Result<Option<StepResult>> {
        let shop = self.context.shop;
        let is_raise = repair.requires_quiescence();
        let mut remaining_units = if is_raise { finding.counter_change } else { -finding.counter_change };
        let mut before = None;
        let mut changed_units = Units::ZERO;
        let mut skipped_count = 0;
        // A finding without claims still needs one write, for the counter.
        let empty_batch = finding.claims.is_empty().then_some(&[][..]);
        for batch in finding.claims.chunks(AttachedShop::WRITE_BATCH_SIZE).chain(empty_batch) {
            self.context.progress.ensure_not_cancelled()?;
            let batch_units = batch.iter().map(|claim| claim.units).sum();
            let units = if batch.is_empty() { remaining_units } else { remaining_units.min(batch_units) };
            remaining_units -= units;
            let adjustment = Adjustment {
                fencing_token: &snapshot.fence,
                units,
                holders: batch,
                held_units: &snapshot.diagnosis.held_units,
            };
            let write_result = if is_raise {
                let is_loss = repair.action == Action::DropHolders;
                shop.raise_counter(permit, &self.authorize()?, adjustment, snapshot.counter, is_loss).await?
            } else {
                shop.lower_counter(permit, &self.authorize()?, adjustment).await?
            };
            let change = write_result
                .counter_after
                .zip(write_result.counter_before)
                .map(|(after, before)| after - before)
                .unwrap_or_default();
            before = before.or(write_result.counter_before);
            changed_units += change.abs();
            skipped_count += write_result.skipped_holder_count;
            if !self.record_write(snapshot, write_result, change) {
                return Ok(None);
            }
            for claim in batch {
                if let Some(held) = snapshot.diagnosis.held_units.get_mut(&claim.buyer) {
                    *held += if is_raise { -claim.units } else { claim.units };
                }
            }
            *written_count += batch.len();
            self.context.progress.advance(batch.len());
        }
        let units = i18n::format_units(changed_units);
        let buyers = i18n::format_buyer_count(finding.claims.len() - skipped_count);
        let detail = match repair.action {
            Action::LowerCounter => message::lowered(units),
            Action::Adopt => message::adopted(buyers),
            Action::RaiseCounter => message::raised(units),
            _ => message::dropped(buyers, units),
        };
        Ok(Some(StepResult::done(detail, format_counter(before), format_counter(snapshot.counter))))
    }

    /// Corrects the stock row. Every order changes it, so it is read again immediately before the write.
    async fn correct_stock_row(&self, permit: &WritePermit, repair: &Repair) -> Result<Option<StepResult>> {
        let shop = self.context.shop;
        let ledger = shop.ledger().sum_orders(self.campaign).await?;
        let drift = repair.get_correctable_drift(&ledger);
        let Some(expected_remaining) = ledger.remaining.filter(|_| drift != Units::ZERO) else { return Ok(None) };
        let is_written = if drift.is_positive() {
            shop.lower_remaining(permit, &self.authorize()?, expected_remaining, drift).await?
        } else {
            shop.raise_remaining(permit, &self.authorize()?, expected_remaining, -drift).await?
        };
        let step_result = StepResult::done(
            message::corrected(),
            message::remaining_is(expected_remaining),
            message::remaining_is(expected_remaining - drift),
        );
        Ok(is_written.then_some(step_result))
    }

    async fn reconcile_again(&self) -> Diagnosis {
        let WriteContext { shop, authorization, progress } = self.context;
        let diagnosis = diagnose_campaign(shop, self.campaign, authorization.assumptions(), progress).await;
        let mut diagnosis =
            diagnosis.unwrap_or_else(|error| Diagnosis::from_error(self.campaign.id().clone(), error.message));
        record_ledger_role(self.evaluator, self.campaign, &mut diagnosis).await;
        diagnosis
    }

    /// Reconciles again, and repairs the two findings that a raise can leave: `counter_high`, from an undetected
    /// in-flight claim that has since become an order, and `stale_sold_out`.
    pub async fn verify_repairs(&mut self, filter: &PlanFilter) -> (Vec<StepReport>, Diagnosis) {
        let diagnosis = self.reconcile_again().await;
        let campaign_id = self.campaign.id();
        let may_reopen =
            self.authorize::<kind::Raise>().is_ok() && !filter.skips(campaign_id, FindingKind::StaleSoldOut);
        self.snapshot = None;
        let mut steps = Vec::new();
        for (finding, action, is_due) in [
            (FindingKind::CounterHigh, Action::LowerCounter, self.raised_units.is_positive()),
            (FindingKind::StaleSoldOut, Action::ClearSoldOut, may_reopen),
        ] {
            if is_due && diagnosis.get_finding(finding).is_some() {
                let repair = Repair {
                    campaign: campaign_id.clone(),
                    finding,
                    action,
                    units: self.raised_units,
                    before: None,
                    after: None,
                    buyers: Vec::new(),
                    orders: Vec::new(),
                    manual_reason: None,
                };
                steps.push(self.execute_repair(&repair).await);
            }
        }
        if steps.is_empty() { (steps, diagnosis) } else { (steps, self.reconcile_again().await) }
    }
}
