//! Pause and resume. A pause moves the counter's units to the `parked` key, and a resume moves them back exactly once.

use async_trait::async_trait;

use crate::attached::AttachedShop;
use crate::attached::stock_change::WriteStatus;
use crate::audit::{StepReport, StepResult};
use crate::domain::{Counter, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::operations::action::{PAUSE, RESUME};
use crate::shop::{
    ExecutionReport, Operation, PreconditionEvaluator, Preview, Proposal, ResolvedCampaign, ResumeSplit, ShopReader,
    WriteContext, WriteKind, kind,
};
use crate::state::AuditOutcome;

async fn read_present_counter(shop: &AttachedShop, campaign: &ResolvedCampaign) -> Result<Counter> {
    let reading = shop.require_counter(campaign).await?;
    reading.state.as_present().copied().ok_or_else(|| Error::failed(message::counter_gone(campaign.id())))
}

fn describe_counter(counter: &Counter) -> String {
    message::on_sale_and_parked(counter.on_sale, counter.parked.unwrap_or_default())
}

pub async fn propose_pause(shop: &AttachedShop, campaign: ResolvedCampaign) -> Result<Proposal> {
    let counter = read_present_counter(shop, &campaign).await?;
    let mut preview = Preview::new(message::pause_title(campaign.id()));
    if counter.parked.is_some() && !counter.on_sale.is_positive() {
        return Ok(Proposal::not_needed(preview, PAUSE, Some(campaign.id()), message::already_paused()));
    }
    let max_parked = counter.parked.and_then(|parked| Some(parked.max(campaign.definition.get_max_unsold()?)));
    let after = message::on_sale_and_parked(Units::ZERO, counter.units().clamp_to(max_parked.unwrap_or(Units::MAX)));
    preview.add_change(campaign.id(), message::will_pause(), Some((describe_counter(&counter), after)));
    preview.notes.push(message::pause_note());
    Ok(Proposal::new(preview, PauseOperation { shop: shop.clone(), campaign }))
}

fn describe_split(split: &ResumeSplit) -> String {
    message::on_sale_and_parked(split.on_sale_before + split.restored, split.retained)
}

pub async fn propose_resume(
    shop: &AttachedShop,
    evaluator: &dyn PreconditionEvaluator,
    campaign: ResolvedCampaign,
) -> Result<Proposal> {
    let counter = read_present_counter(shop, &campaign).await?;
    let mut preview = Preview::new(message::resume_title(campaign.id()));
    if counter.parked.is_none() {
        return Ok(Proposal::not_needed(preview, RESUME, Some(campaign.id()), message::not_paused()));
    }
    let evaluation = evaluator.evaluate(&campaign, &[WriteKind::Resume], None).await?;
    let split = evaluation.resume_split();
    preview.add_change(
        campaign.id(),
        message::will_resume(),
        split.map(|split| (describe_counter(&counter), describe_split(split))),
    );
    preview.preconditions = evaluation.list_checks();
    if let Some(ResumeSplit { discarded, retained, .. }) = split {
        preview.notes.extend(discarded.is_positive().then(|| message::will_withhold(i18n::format_units(*discarded))));
        preview.notes.extend(
            retained.is_positive().then(|| i18n::precondition::units_stay_parked(i18n::format_units(*retained))),
        );
    }
    Ok(Proposal::new(preview, ResumeOperation { shop: shop.clone(), campaign }))
}

async fn pause_campaign(
    context: WriteContext<'_, AttachedShop>,
    campaign: &ResolvedCampaign,
) -> Result<Vec<StepReport>> {
    let before = describe_counter(&read_present_counter(context.shop, campaign).await?);
    let permit = context
        .authorization
        .begin_audit_entry(PAUSE, Some(campaign.id()), before.clone(), message::will_pause())
        .await?;
    let result = context.shop.pause_counter(&permit, campaign).await.map(|write_result| match write_result.status {
        WriteStatus::Done => {
            let after = message::on_sale_and_parked(
                Units::ZERO,
                write_result.counter_after.unwrap_or_default().at_least_zero(),
            );
            StepResult::done(message::paused(), before, after)
        }
        WriteStatus::AlreadyApplied => StepResult::new(AuditOutcome::NotNeeded, message::already_paused()),
        WriteStatus::PreconditionFailed | WriteStatus::StaleToken => {
            StepResult::new(AuditOutcome::Failed, message::counter_gone(campaign.id()))
        }
    });
    Ok(vec![permit.finish_audit_entry(result).await])
}

async fn resume_campaign(
    context: WriteContext<'_, AttachedShop>,
    campaign: &ResolvedCampaign,
) -> Result<Vec<StepReport>> {
    let before = describe_counter(&read_present_counter(context.shop, campaign).await?);
    let clearance = context.authorize::<kind::Resume>(campaign).await?;
    let retained = clearance.split().map_or(Units::ZERO, |split| split.retained);
    let permit = context
        .authorization
        .begin_audit_entry(RESUME, Some(campaign.id()), before.clone(), message::will_resume())
        .await?;
    let resume_write = async {
        let write_result = context.shop.resume_counter(&permit, &clearance).await?;
        context.shop.clear_stale_sold_out_flags(&permit, &clearance.into_release()).await?;
        Ok(match write_result.status {
            WriteStatus::Done => {
                let on_sale = write_result.counter_after.unwrap_or_default() - retained;
                StepResult::done(message::resumed(), before, message::on_sale_and_parked(on_sale, retained))
            }
            WriteStatus::AlreadyApplied => StepResult::new(AuditOutcome::NotNeeded, message::not_paused()),
            WriteStatus::PreconditionFailed | WriteStatus::StaleToken => {
                StepResult::new(AuditOutcome::Refused, message::kept_changing())
            }
        })
    };
    let result = resume_write.await;
    let mut steps = vec![permit.finish_audit_entry(result).await];
    if retained.is_positive() && steps[0].outcome == AuditOutcome::Done {
        let remainder = StepResult::new(
            AuditOutcome::ManualAction,
            i18n::precondition::units_stay_parked(i18n::format_units(retained)),
        );
        steps.push(context.authorization.log_skipped_step(remainder.into_report(RESUME, Some(campaign.id()))).await);
    }
    Ok(steps)
}

/// Parks the counter's units.
pub struct PauseOperation {
    shop: AttachedShop,
    campaign: ResolvedCampaign,
}

#[async_trait]
impl Operation for PauseOperation {
    fn requires_state_store(&self) -> bool {
        false
    }

    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        pause_campaign(context, &self.campaign).await.map(ExecutionReport::from)
    }
}

/// Puts the parked units that fit back on sale.
pub struct ResumeOperation {
    shop: AttachedShop,
    campaign: ResolvedCampaign,
}

#[async_trait]
impl Operation for ResumeOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        context.log_refusal(RESUME, self.campaign.id(), resume_campaign(context, &self.campaign).await).await
    }
}
