//! Validates and previews a plan, and passes its repairs to the shop backend.

use async_trait::async_trait;

use crate::audit::{StepReport, StepResult};
use crate::domain::plan::{Action, Plan, Repair, StoreAddresses};
use crate::domain::plan_filter::PlanFilter;
use crate::domain::{Finding, Timestamp};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::shop::{
    CampaignRepairs, ExecutionReport, Operation, PreconditionEvaluator, Preview, Proposal, ShopBackend, WriteContext,
    WriteKind,
};
use crate::state::{AffectedId, AuditOutcome};

fn format_addresses(stores: &StoreAddresses) -> String {
    i18n::format_list(
        [Some(&stores.database), stores.redis.as_ref(), stores.counter_key.as_ref()].into_iter().flatten(),
    )
}

/// Fails if `plan` was created for other stores than those of `shop`, or has expired.
fn validate_plan(shop: &dyn ShopBackend, plan: &Plan) -> Result<()> {
    if plan.stores != *shop.addresses() {
        Err(Error::refused(message::plan_for_other_stores(
            format_addresses(&plan.stores),
            format_addresses(shop.addresses()),
        )))
    } else if plan.expires_at < Timestamp::now() {
        Err(Error::refused(message::plan_expired(i18n::format_zoned_date_time(
            plan.expires_at,
            shop.config().get_time_zone(),
        ))))
    } else {
        Ok(())
    }
}

/// Builds the audit step of `repair`. The step of a manual repair is named after its finding.
pub fn build_repair_step(repair: &Repair, ending: StepResult) -> StepReport {
    let action = if repair.action == Action::Manual { repair.finding.to_string() } else { repair.action.to_string() };
    ending.into_report(action, Some(&repair.campaign))
}

/// Requires `plan.repairs` to be sorted by campaign.
fn group_by_campaign(plan: &Plan) -> impl Iterator<Item = &[Repair]> {
    plan.repairs.chunk_by(|left, right| left.campaign == right.campaign)
}

/// Previews the repairs of `plan` that match `filter`. Writes nothing.
pub async fn propose_apply(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    mut plan: Plan,
    filter: PlanFilter,
) -> Result<Proposal> {
    validate_plan(shop, &plan)?;
    if !filter.campaigns.is_empty() {
        // A mistyped id is an error, not an empty selection.
        shop.find_campaigns(&filter.campaigns).await?;
    }
    plan.repairs.sort_by(|left, right| (&left.campaign, left.action).cmp(&(&right.campaign, right.action)));
    let skipped_count = filter.apply_to(&mut plan);
    let manual_repairs = plan.repairs.extract_if(.., |repair| repair.action == Action::Manual);
    let mut skipped_steps: Vec<_> = manual_repairs
        .map(|repair| {
            build_repair_step(&repair, StepResult::new(AuditOutcome::ManualAction, i18n::finding::repair(&repair)))
        })
        .collect();
    let campaigns = shop.find_campaigns(&plan.list_campaign_ids()).await?;
    let mut preview = Preview::new(message::apply_title(i18n::format_repair_count(plan.repairs.len())));
    for repair in &plan.repairs {
        preview.add_change(&repair.campaign, i18n::finding::repair(repair), i18n::finding::before_and_after(repair));
    }
    let groups: Vec<_> = group_by_campaign(&plan).collect();
    for (campaign, repairs) in campaigns.iter().zip(groups) {
        let write_kinds: Vec<_> = repairs.iter().map(classify_repair).collect();
        preview.preconditions.extend(evaluator.evaluate(campaign, &write_kinds, None).await?.list_checks());
    }
    if skipped_count > 0 {
        let note = message::repairs_left_out(i18n::format_repair_count(skipped_count));
        if plan.repairs.is_empty() {
            skipped_steps.push(StepResult::new(AuditOutcome::NotNeeded, note.clone()).into_report("apply", None));
        }
        preview.notes.push(note);
    }
    if shop.capabilities().requires_quiescence && plan.repairs.iter().any(Repair::requires_quiescence) {
        preview.notes.push(message::quiet_note(i18n::format_duration(shop.config().shop.quiescence_window)));
    }
    let campaigns_without_total = campaigns.iter().filter(|campaign| campaign.definition.total.is_none());
    preview.notes.extend(campaigns_without_total.map(|campaign| message::assumed_total(campaign.id())));
    let operation = (!plan.repairs.is_empty()).then(|| Box::new(ApplyOperation { plan, filter }) as Box<dyn Operation>);
    Ok(Proposal::from_parts(preview, skipped_steps, operation))
}

/// Executes a plan's repairs.
pub struct ApplyOperation {
    plan: Plan,
    filter: PlanFilter,
}

#[async_trait]
impl Operation for ApplyOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        // The plan may have expired while its preview was on screen.
        validate_plan(context.shop, &self.plan)?;
        let campaigns = context.shop.find_campaigns(&self.plan.list_campaign_ids()).await?;
        let groups = campaigns.iter().zip(group_by_campaign(&self.plan));
        let groups = groups.map(|(campaign, repairs)| CampaignRepairs { campaign, repairs }).collect();
        context.shop.apply_repairs(context, groups, &self.filter).await
    }
}

/// Returns the kind of write whose preconditions `repair` must meet.
pub fn classify_repair(repair: &Repair) -> WriteKind {
    match repair.action {
        _ if repair.requires_quiescence() => WriteKind::Raise,
        Action::Release => WriteKind::Expire,
        Action::SetRemaining | Action::ClearSoldOut | Action::Settle => WriteKind::Release,
        _ => WriteKind::Lower,
    }
}

pub fn list_affected_ids(finding: &Finding) -> Vec<AffectedId> {
    finding.claims.iter().map(AffectedId::from).chain(finding.orders.iter().map(AffectedId::from)).collect()
}
