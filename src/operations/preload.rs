//! Creates counters: before a sale, or after Redis has lost one.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::action::PRELOAD;
use super::format_counter;
use crate::audit::{StepReport, StepResult, WritePermit};
use crate::domain::{Campaign, CounterState, LedgerTotals, Phase, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::runtime::progress::Progress;
use crate::shop::{
    Clearance, Evaluation, ExecutionReport, Operation, PreconditionEvaluator, Preview, Proposal, ResolvedCampaign,
    ShopBackend, WriteContext, WriteKind, kind,
};
use crate::state::AuditOutcome;

#[derive(Clone, Debug)]
struct PreloadTarget {
    campaign: ResolvedCampaign,
    /// The requested TTL. If `None`, the keys expire a fixed time after the campaign ends.
    ttl: Option<Duration>,
}

/// Returns the time until the keys of `campaign` should expire, or `None` if it has no end time.
pub fn compute_ttl(campaign: &Campaign) -> Option<Duration> {
    campaign.get_key_expiry().map(|expiry| expiry.duration_since(Timestamp::now()))
}

/// Returns the TTL that the keys of `campaign` get if the operator gives none.
pub fn compute_default_ttl(campaign: &ResolvedCampaign) -> Option<Duration> {
    compute_ttl(&campaign.definition)
}

fn is_counter_hash_field(campaign: &ResolvedCampaign) -> bool {
    campaign.keys.counter.as_ref().is_some_and(|counter| counter.field.is_some())
}

/// Returns the total that a preload may record. The stock row equals the total only before the first order.
pub fn find_total_to_record(ledger: &LedgerTotals) -> Option<Units> {
    ledger.remaining.filter(|_| ledger.known_total.is_none() && ledger.settled_units() == Units::ZERO)
}

/// Returns why a counter in `state` is not preloaded, or `None` if it can be.
fn find_skip_reason(campaign: &ResolvedCampaign, state: &CounterState) -> Option<StepResult> {
    let (outcome, detail) = match state {
        CounterState::Present(counter) => {
            (AuditOutcome::NotNeeded, message::already_loaded(i18n::format_units(counter.units())))
        }
        CounterState::NeedsTotal(raw) => (AuditOutcome::NotNeeded, message::already_loaded(raw)),
        CounterState::Unreadable(unreadable) => (AuditOutcome::Failed, i18n::finding::unreadable(unreadable)),
        _ if campaign.definition.get_phase(Timestamp::now()) == Phase::Ended => {
            (AuditOutcome::Refused, message::has_ended(campaign.id()))
        }
        CounterState::HashMissing => {
            (AuditOutcome::Refused, message::hash_missing(&campaign.keys.counter.as_ref()?.key))
        }
        CounterState::Missing => return None,
    };
    Some(StepResult::new(outcome, detail))
}

enum PreloadDecision {
    Load(LedgerTotals, Box<Evaluation>),
    Skip(StepResult),
}

async fn decide_preload(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
) -> Result<PreloadDecision> {
    if let Some(ending) = find_skip_reason(campaign, &shop.require_counter(campaign).await?.state) {
        return Ok(PreloadDecision::Skip(ending));
    }
    let evaluation = evaluator.evaluate(campaign, &[WriteKind::Raise], None).await?;
    let ledger =
        if evaluation.is_ledger_read { evaluation.ledger() } else { shop.ledger().sum_orders(campaign).await? };
    Ok(PreloadDecision::Load(ledger, Box::new(evaluation)))
}

/// Previews the preload of `campaigns`. `ttl` overrides their default TTL. Writes nothing.
pub async fn propose_preload(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaigns: Vec<ResolvedCampaign>,
    ttl: Option<Duration>,
    progress: &Progress,
) -> Result<Proposal> {
    let mut preview = Preview::new(message::preload_title(i18n::format_campaign_count(campaigns.len())));
    let mut skipped_steps = Vec::new();
    let mut targets = Vec::new();
    let mut requires_quiescence = false;
    progress.begin_stage(message::checking(), Some(campaigns.len()));
    let decide_campaign =
        |campaign| async move { decide_preload(shop, evaluator, &campaign).await.map(|decision| (campaign, decision)) };
    let mut decisions =
        stream::iter(campaigns).map(decide_campaign).buffered(shop.capabilities().max_concurrent_campaigns);
    while let Some((campaign, decision)) = decisions.try_next().await? {
        progress.advance(1);
        let (ledger, evaluation) = match decision {
            PreloadDecision::Load(ledger, evaluation) => (ledger, evaluation),
            PreloadDecision::Skip(ending) => {
                skipped_steps.push(ending.into_report(PRELOAD, Some(campaign.id())));
                continue;
            }
        };
        let stock = i18n::format_units(ledger.unsold_units());
        let description = match ttl.or(compute_default_ttl(&campaign)) {
            _ if is_counter_hash_field(&campaign) => message::will_load_field(stock),
            None => return Err(Error::invalid_input(message::needs_ttl(campaign.id()))),
            Some(ttl) if ttl.is_zero() || campaign.definition.ends_after(Timestamp::now() + ttl) => {
                return Err(Error::invalid_input(message::ttl_too_short(campaign.id(), i18n::format_duration(ttl))));
            }
            Some(ttl) => message::will_load(stock, i18n::format_duration(ttl)),
        };
        preview.add_change(
            campaign.id(),
            description,
            Some((format_counter(None), format_counter(Some(ledger.unsold_units())))),
        );
        if let Some(total) = find_total_to_record(&ledger) {
            preview.add_change(campaign.id(), message::will_record_total(total), None);
        } else if ledger.drift() != Units::ZERO {
            preview.notes.push(i18n::labelled(campaign.id(), i18n::finding::drift(&ledger)));
        }
        preview.preconditions.extend(evaluation.list_checks());
        requires_quiescence |= evaluation.needs_quiescence();
        targets.push(PreloadTarget { campaign, ttl });
    }
    if requires_quiescence {
        preview.notes.push(message::quiet_note(i18n::format_duration(shop.config().shop.quiescence_window)));
    }
    let operation = (!targets.is_empty()).then(|| Box::new(PreloadOperation { targets }) as Box<dyn Operation>);
    Ok(Proposal::from_parts(preview, skipped_steps, operation))
}

/// Creates the counters of several campaigns.
struct PreloadOperation {
    targets: Vec<PreloadTarget>,
}

#[async_trait]
impl Operation for PreloadOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        preload_campaigns(context, &self.targets).await.map(ExecutionReport::from)
    }
}

/// Preloads the `targets` that need no quiet window first, then the others after one shared window.
async fn preload_campaigns(context: WriteContext<'_>, targets: &[PreloadTarget]) -> Result<Vec<StepReport>> {
    let evaluator = context.create_evaluator();
    let evaluations =
        targets.iter().map(|target| evaluator.evaluate(&target.campaign, &[WriteKind::Raise], None)).collect();
    let evaluations = run_concurrently(context, message::checking(), evaluations).await;
    let (mut waiting, ready): (Vec<_>, Vec<_>) = targets
        .iter()
        .zip(evaluations)
        .partition(|(_, evaluation)| evaluation.as_ref().is_ok_and(Evaluation::needs_quiescence));
    let ready_preloads =
        ready.into_iter().map(|(target, evaluation)| preload_campaign(context, target, evaluation)).collect();
    let mut steps = run_concurrently(context, message::loading(), ready_preloads).await;

    let observation_result =
        evaluator.observe(waiting.iter_mut().flat_map(|(_, evaluation)| evaluation).collect()).await;
    let quiescent_preloads = waiting
        .into_iter()
        .map(|(target, evaluation)| preload_campaign(context, target, observation_result.clone().and(evaluation)));
    steps.extend(run_concurrently(context, message::loading(), quiescent_preloads.collect()).await);
    Ok(steps)
}

/// Runs one future for each campaign, as the progress stage `stage_name`.
async fn run_concurrently<T>(
    context: WriteContext<'_>,
    stage_name: String,
    futures: Vec<impl Future<Output = T>>,
) -> Vec<T> {
    context.progress.begin_stage(stage_name, Some(futures.len()));
    stream::iter(futures)
        .buffered(context.shop.capabilities().max_concurrent_campaigns)
        .inspect(|_| context.progress.advance(1))
        .collect()
        .await
}

async fn preload_campaign(
    context: WriteContext<'_>,
    target: &PreloadTarget,
    evaluation: Result<Evaluation>,
) -> StepReport {
    let id = Some(target.campaign.id());
    let attempt = async {
        context.progress.ensure_not_cancelled()?;
        let clearance = evaluation?.authorize()?;
        let permit =
            context.authorization.begin_audit_entry(PRELOAD, id, format_counter(None), message::loading()).await?;
        let result = Box::pin(create_and_read_back(context, &permit, target, &clearance)).await;
        Ok::<_, Error>(permit.finish_audit_entry(result).await)
    };
    match Box::pin(attempt).await {
        Ok(step) => step,
        Err(error) => context.authorization.log_skipped_step(StepResult::from(error).into_report(PRELOAD, id)).await,
    }
}

/// Creates the keys of `target`, and reads the counter again to verify the write.
async fn create_and_read_back(
    context: WriteContext<'_>,
    permit: &WritePermit,
    target: &PreloadTarget,
    clearance: &Clearance<kind::Raise>,
) -> Result<StepResult> {
    let ttl = target.ttl.or(compute_default_ttl(&target.campaign));
    let created_units = context.shop.preload_campaign(context, permit, clearance, ttl).await?;
    let state = context.shop.require_counter(&target.campaign).await?.state;
    Ok(match created_units {
        Some(units) if !state.is_missing() => {
            let detail = match state.as_present().and_then(|counter| counter.expires_at) {
                Some(expiry) => message::loaded(
                    i18n::format_units(units),
                    i18n::format_duration(expiry.duration_since(Timestamp::now())),
                ),
                None => message::loaded_without_expiry(i18n::format_units(units)),
            };
            StepResult::done(detail, format_counter(None), format_counter(Some(units)))
        }
        Some(_) => StepResult::new(AuditOutcome::Failed, message::read_back_failed()),
        None => find_skip_reason(&target.campaign, &state)
            .unwrap_or_else(|| StepResult::new(AuditOutcome::Refused, message::kept_changing())),
    })
}
