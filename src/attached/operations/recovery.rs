//! Recovers the release batches that a crash interrupted.

use std::time::Duration;

use foldhash::HashSet;

use super::give_back::{GiveBackResult, give_back};
use crate::attached::AttachedShop;
use crate::audit::{StepReport, StepResult, WritePermit};
use crate::domain::Order;
use crate::error::Result;
use crate::i18n::{self, op as message};
use crate::operations::action::ROLLBACK;
use crate::operations::counter_excess::{read_counter_excess, read_counter_units};
use crate::operations::format_counter;
use crate::shop::{Clearance, OrderFilter, ResolvedCampaign, ShopReader, WriteContext, kind};
use crate::state::{AffectedId, AuditOutcome, BatchStage, ReleaseBatch};

/// The time allowed for another operator to finish a batch before it counts as interrupted. Recovering a batch that is
/// still running is safe.
const RECOVERY_DELAY: Duration = Duration::from_secs(1);

/// Recovers each batch of `campaign` that is unfinished both before and after `RECOVERY_DELAY`.
pub async fn recover_interrupted_batches(
    context: WriteContext<'_, AttachedShop>,
    campaign: &ResolvedCampaign,
) -> Result<Vec<StepReport>> {
    let state = context.shop.state();
    let unfinished_ids: HashSet<_> =
        state.list_unfinished_batches(campaign.id()).await?.into_iter().map(|logged| logged.batch.id).collect();
    if unfinished_ids.is_empty() {
        return Ok(Vec::new());
    }
    tokio::time::sleep(RECOVERY_DELAY).await;
    let clearance = context.authorize(campaign).await?;
    let mut steps = Vec::new();
    for crate::state::LoggedBatch { stage, batch } in state
        .list_unfinished_batches(campaign.id())
        .await?
        .into_iter()
        .filter(|logged| unfinished_ids.contains(&logged.batch.id))
    {
        let before = format_counter(read_counter_units(context.shop, campaign).await?);
        let intent = message::will_finish(i18n::format_order_count(batch.orders.len()));
        let ids = batch
            .orders
            .iter()
            .map(|released| AffectedId { buyer: Some(released.buyer.clone()), order: Some(released.order.clone()) });
        let ids = if stage == BatchStage::Begun { Vec::new() } else { ids.collect() };
        let permit = context
            .authorization
            .begin_audit_entry_with_ids(ROLLBACK, Some(campaign.id()), before.clone(), intent, ids)
            .await?;
        let result = match stage {
            BatchStage::Begun => resolve_in_doubt_batch(context.shop, campaign, &batch).await,
            _ => retry_give_back(context.shop, &permit, &clearance, batch, before).await,
        };
        steps.push(permit.finish_audit_entry(result).await);
    }
    Ok(steps)
}

/// Resolves a `batch` whose transaction may not have committed. If its orders are no longer live, either that
/// transaction or the shop released them. A give-back is due only in the first case, and the two cannot be
/// distinguished, so the outcome is a manual action.
async fn resolve_in_doubt_batch(
    shop: &AttachedShop,
    campaign: &ResolvedCampaign,
    batch: &ReleaseBatch,
) -> Result<StepResult> {
    let mut non_live_orders: HashSet<_> =
        batch.orders.iter().map(|released| (released.order.clone(), released.buyer.clone())).collect();
    let remove_live_order = |order: Order| {
        if let (Some(id), true) = (order.id, order.state.is_live()) {
            non_live_orders.remove(&(id, order.buyer));
        }
    };
    shop.ledger().read_orders(campaign, &OrderFilter::All, remove_live_order).await?;
    if non_live_orders.is_empty() {
        shop.state().delete_release_batch(batch).await?;
        return Ok(StepResult::new(AuditOutcome::NotNeeded, message::never_committed()));
    }
    shop.state().set_release_batch_stage(batch, BatchStage::Done).await?;
    let mut ids: Vec<_> = non_live_orders.into_iter().map(|(id, _)| id).collect();
    ids.sort();
    Ok(StepResult::new(
        AuditOutcome::ManualAction,
        message::not_given_unclear(i18n::format_truncated_list(ids.iter(), ids.len())),
    ))
}

/// Gives back the units of a committed `batch`, without raising the counter above the ledger's unsold units.
async fn retry_give_back(
    shop: &AttachedShop,
    permit: &WritePermit,
    clearance: &Clearance<kind::Release>,
    mut batch: ReleaseBatch,
    before: String,
) -> Result<StepResult> {
    // Someone may have reloaded the counter by hand since the crash.
    let mut headroom = -read_counter_excess(shop, clearance.campaign()).await?;
    for order in &mut batch.orders {
        order.counter_increment = order.counter_increment.clamp_to(headroom);
        headroom -= order.counter_increment;
    }
    Ok(match give_back(shop, permit, clearance, &batch).await? {
        Some(GiveBackResult { units, counter }) => {
            StepResult::done(message::finished(i18n::format_units(units)), before, format_counter(counter))
        }
        None => StepResult::new(
            AuditOutcome::ManualAction,
            message::not_given_raised(i18n::format_order_count(batch.orders.len())),
        ),
    })
}
