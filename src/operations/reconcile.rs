//! Finds inconsistencies between the stores. Writes nothing.

use std::sync::OnceLock;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::domain::diagnose::diagnose;
use crate::domain::finding::Diagnosis;
use crate::domain::plan::Plan;
use crate::domain::precondition::{Assumptions, CheckStatus};
use crate::domain::{CampaignId, FindingKind, IncompleteCheck, Timestamp, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::shop::{CheckResult, PreconditionEvaluator, ResolvedCampaign, ShopBackend};

/// The result of a reconcile: one diagnosis for each campaign, and the plan that repairs them.
#[derive(Clone, Debug)]
pub struct Reconciliation {
    pub completed_at: Timestamp,
    pub diagnoses: Vec<Diagnosis>,
    /// The error message, if the list of campaigns could not be read.
    pub catalog_error: Option<String>,
    pub plan: Plan,
}

impl Reconciliation {
    pub fn list_muted_findings(&self) -> Vec<(&CampaignId, FindingKind)> {
        let diagnoses = self.diagnoses.iter();
        diagnoses
            .flat_map(|diagnosis| diagnosis.muted_findings.iter().map(|finding| (&diagnosis.campaign, finding.kind)))
            .collect()
    }

    pub fn format_muted_findings(&self) -> Option<String> {
        let muted = self.list_muted_findings();
        let labels = muted.iter().map(|(campaign, kind)| i18n::labelled(campaign, kind));
        (!muted.is_empty()).then(|| i18n::finding::muted(i18n::format_truncated_list(labels, muted.len())))
    }

    /// Returns the most severe verdict of all campaigns.
    pub fn verdict(&self) -> Verdict {
        let minimum_verdict = if self.catalog_error.is_some() { Verdict::Incomplete } else { Verdict::Balanced };
        self.diagnoses.iter().map(Diagnosis::verdict).fold(minimum_verdict, Verdict::max)
    }
}

pub async fn diagnose_campaign(
    shop: &dyn ShopBackend,
    campaign: &ResolvedCampaign,
    assumptions: Assumptions,
    progress: &Progress,
) -> Result<Diagnosis> {
    Ok(diagnose(&progress.run_until_cancelled(Box::pin(shop.collect_evidence(campaign, assumptions, progress))).await?))
}

/// Records in `diagnosis` that the database is, or may be, a replica.
pub async fn record_ledger_role(
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
    diagnosis: &mut Diagnosis,
) {
    if diagnosis.ledger.is_none() {
        return;
    }
    match evaluator.check_primary(campaign).await {
        Ok(CheckResult { status: CheckStatus::Holds | CheckStatus::Assumed, .. }) => {}
        // The findings stay in the plan, for an operator who knows that this server is the primary.
        Ok(CheckResult { status: CheckStatus::Unreadable, .. }) if diagnosis.findings.is_empty() => {}
        Ok(CheckResult { status: CheckStatus::Unreadable, evidence }) => {
            diagnosis.incomplete_checks.push(IncompleteCheck::Precondition(evidence))
        }
        Ok(CheckResult { status: CheckStatus::Failed, evidence }) => diagnosis.mark_ledger_stale(evidence),
        Err(error) => diagnosis.mark_ledger_stale(error.message),
    }
}

async fn diagnose_campaigns(
    shop: &dyn ShopBackend,
    ids: Option<&[CampaignId]>,
    progress: &Progress,
) -> Result<Vec<Diagnosis>> {
    let catalog = progress.run_until_cancelled(shop.read_catalog(ids)).await?;
    let campaigns = match ids {
        Some(ids) => catalog.select_campaigns(ids)?,
        None => catalog.campaigns,
    };
    // After one SQL timeout, the remaining campaigns fail with the same error instead of each timing out.
    let timeout_error = &OnceLock::<Error>::new();
    let totals_failure = &catalog.totals_error;
    let evaluator = shop.create_evaluator(Assumptions::NONE, progress);
    let evaluator = evaluator.as_ref();
    let diagnose_with_preconditions = |campaign: ResolvedCampaign| async move {
        let result = match timeout_error.get() {
            Some(error) => Err(error.clone()),
            None => diagnose_campaign(shop, &campaign, Assumptions::NONE, progress).await,
        };
        let mut diagnosis = match result {
            Err(error) if error.is_store_failure() => {
                if error.kind == ErrorKind::Unreachable {
                    timeout_error.get_or_init(|| error.clone());
                }
                Diagnosis::from_error(campaign.id().clone(), error.message)
            }
            other => other?,
        };
        record_ledger_role(evaluator, &campaign, &mut diagnosis).await;
        if let Some(ledger) = diagnosis.ledger.filter(|ledger| ledger.live_units().is_positive())
            && diagnosis.get_finding(FindingKind::CounterMissing).is_some()
        {
            match evaluator.find_misplaced_counter(&campaign, &ledger).await {
                Ok(evidence) => diagnosis.incomplete_checks.extend(evidence.map(IncompleteCheck::Precondition)),
                Err(error) => diagnosis.incomplete_checks.push(IncompleteCheck::SourceFailed(error.message)),
            }
        }
        let failure = totals_failure.as_ref().filter(|_| !campaign.ledger_has_total);
        diagnosis.incomplete_checks.extend(failure.map(|error| IncompleteCheck::SourceFailed(error.message.clone())));
        Ok(diagnosis)
    };
    stream::iter(campaigns)
        .map(diagnose_with_preconditions)
        .buffered(shop.capabilities().max_concurrent_campaigns)
        .try_collect()
        .await
}

/// Reconciles the campaigns with `ids`, or all if `ids` is `None`. A store outage makes the result incomplete and is
/// not returned as an error.
pub async fn reconcile_campaigns(
    shop: &dyn ShopBackend,
    ids: Option<&[CampaignId]>,
    progress: &Progress,
) -> Result<Reconciliation> {
    let (mut diagnoses, failure) = match diagnose_campaigns(shop, ids, progress).await {
        Err(error) if error.is_store_failure() => {
            let build_failed_diagnosis = |id: &CampaignId| Diagnosis::from_error(id.clone(), error.message.clone());
            (ids.unwrap_or_default().iter().map(build_failed_diagnosis).collect(), Some(error.message))
        }
        other => (other?, None),
    };
    for Diagnosis { findings, muted_findings, .. } in &mut diagnoses {
        muted_findings.extend(findings.extract_if(.., |finding| shop.config().alerts.is_muted(finding.kind)));
    }
    let at = Timestamp::now();
    Ok(Reconciliation {
        completed_at: at,
        plan: Plan::new(shop.addresses().clone(), &diagnoses, shop.capabilities().repairs, at),
        diagnoses,
        catalog_error: failure,
    })
}
