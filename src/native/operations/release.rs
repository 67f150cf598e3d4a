//! Releases orders in a pipeline: SQL releases one batch while Redis gives back the previous one.

use std::iter::repeat;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::AuditIntent;
use crate::audit::{StepReport, StepResult};
use crate::domain::order::select_newest_orders;
use crate::domain::{CampaignId, Order, OrderState, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::native::{Claim, ClaimBatch, NativeShop, NativeWriter, build_invalid_row_error};
use crate::operations::action::ROLLBACK;
use crate::operations::rollback::format_order_ids;
use crate::runtime::progress::Progress;
use crate::shop::{
    Clearance, ExecutionReport, Operation, ReleaseReason, ResolvedCampaign, ShopReader, WriteContext, kind,
};
use crate::state::{AffectedId, AuditOutcome};

const ORDERS_PER_TRANSACTION: usize = 4000;
const MAX_CONCURRENT_TRANSACTIONS: usize = 2;
const GIVE_BACK_CHANNEL_CAPACITY: usize = 4;

/// Releases each claim in `groups` that still has the state of its group. The first `withheld` units are not returned
/// to the stock row.
pub async fn release_claims(
    writer: &NativeWriter,
    id: &CampaignId,
    groups: [(OrderState, Vec<Claim>); 2],
    mut withheld: Units,
    progress: &Progress,
) -> Result<StepResult> {
    let is_invalid = |claim: &&Claim| {
        !ClaimBatch::is_encodable(claim.buyer.as_str()) || !ClaimBatch::is_encodable(claim.id.as_str())
    };
    if let Some(claim) = groups.iter().flat_map(|(_, claims)| claims).find(is_invalid) {
        return Err(build_invalid_row_error(claim.id.as_str()));
    }
    let live_units = writer.read_campaign(id).await?.live_units();
    let requested_count = groups.iter().map(|(_, claims)| claims.len()).sum();
    progress.begin_stage(message::releasing(id), Some(requested_count));
    let mut released_ids = Vec::new();
    let mut released_units = Units::ZERO;
    let mut given_back_units = Units::ZERO;
    let (outbox_sender, mut outbox_receiver) = mpsc::channel(GIVE_BACK_CHANNEL_CAPACITY);
    let release_future = async {
        // Moves the sender into this future, so that the channel closes when the future completes.
        let outbox_sender = outbox_sender;
        let batches =
            groups.iter().flat_map(|(state, claims)| claims.chunks(ORDERS_PER_TRANSACTION).zip(repeat(*state)));
        let batches: Vec<_> = batches.collect();
        // The units that a transaction withholds depend on the earlier ones, so withholding is sequential.
        for concurrent_batches in batches.chunks(if withheld.is_positive() { 1 } else { MAX_CONCURRENT_TRANSACTIONS }) {
            progress.ensure_not_cancelled()?;
            let releases: Vec<_> = concurrent_batches
                .iter()
                .map(|(batch, state)| writer.release_claims(id, batch.to_vec(), *state, withheld))
                .collect();
            let results = join_all(releases).await;
            for (released, entry) in results.iter().flatten() {
                let batch_units: Units = released.iter().map(|claim| claim.quantity).sum();
                released_ids.extend(released.iter().map(build_affected_id));
                released_units += batch_units;
                withheld = (withheld - batch_units).at_least_zero();
                // Sending fails only after a give-back error, which the receiving future returns.
                outbox_sender.send(entry.clone()).await.unwrap_or_default();
            }
            results.into_iter().try_for_each(|result| result.map(drop))?;
            progress.advance(concurrent_batches.iter().map(|(batch, _)| batch.len()).sum());
            if outbox_sender.is_closed() {
                break;
            }
        }
        Ok::<_, Error>(())
    };
    let give_back_future = async {
        while let Some(entry) = outbox_receiver.recv().await {
            let Some(entry) = entry else { continue };
            given_back_units += writer
                .process_give_back(&entry)
                .await
                .inspect_err(|_| outbox_receiver.close())
                .map_err(|error| Error::failed(i18n::native::still_owed(error)))?;
        }
        drop(outbox_receiver);
        Ok::<_, Error>(())
    };
    let (release_result, give_back_result) = tokio::join!(release_future, give_back_future);
    let released_count = released_ids.len();
    let mut detail = message::released(i18n::format_order_count(released_count), i18n::format_units(given_back_units));
    let result = match release_result.and(give_back_result) {
        Err(error) => Err(error.with_context(|cause| message::stopped_after(detail, cause))),
        Ok(()) if released_count == 0 => Ok(StepResult::new(AuditOutcome::NotNeeded, message::no_longer_needed())),
        Ok(()) => {
            if released_count < requested_count {
                detail = i18n::native::and_left(detail, i18n::format_order_count(requested_count - released_count));
            }
            Ok(StepResult::done(detail, message::live_is(live_units), message::live_is(live_units - released_units)))
        }
    };
    Ok(StepResult::from_write_result(result).with_affected_ids(released_ids))
}

pub fn build_affected_id(claim: &Claim) -> AffectedId {
    AffectedId { buyer: Some(claim.buyer.clone()), order: Some(claim.id.clone()) }
}

/// Returns the claims of the unpaid and of the confirmed `orders`.
pub fn group_claims_by_state(orders: &[Order]) -> [(OrderState, Vec<Claim>); 2] {
    [OrderState::Unpaid, OrderState::Confirmed].map(|state| {
        (state, orders.iter().filter(|order| order.state == state).filter_map(Claim::from_order).collect())
    })
}

/// Releases `orders` as one audited write. For an oversell, releases only the latest orders that cover it.
async fn roll_back_orders(
    context: WriteContext<'_, NativeShop>,
    clearance: &Clearance<kind::Release>,
    mut orders: Vec<Order>,
    reason: ReleaseReason,
) -> Result<StepReport> {
    let id = clearance.campaign().id();
    let row = context.shop.store().read_campaign(id).await?;
    let mut withheld = Units::ZERO;
    // Only a campaign with nothing remaining can be oversold.
    if reason == ReleaseReason::Excess || !row.remaining.is_positive() {
        withheld = context.shop.ledger().sum_orders(&context.shop.find_campaign(id).await?).await?.oversold_units();
    }
    if reason == ReleaseReason::Excess {
        orders = select_newest_orders(orders, withheld);
    }
    let units = orders.iter().map(|order| order.quantity).sum();
    let description = message::will_release(
        i18n::format_order_count(orders.len()),
        i18n::format_units(units),
        format_order_ids(orders.iter()),
    );
    let intent =
        AuditIntent { action: ROLLBACK, campaign: Some(id), before: message::live_is(row.live_units()), description };
    context
        .write_with_ids(intent, orders.iter().map(AffectedId::from).collect(), |writer| async move {
            release_claims(&writer, id, group_claims_by_state(&orders), withheld, context.progress).await
        })
        .await
}

/// Releases the orders that a rollback previewed.
pub struct ReleaseOperation {
    pub shop: NativeShop,
    pub campaign: ResolvedCampaign,
    pub orders: Vec<Order>,
    pub reason: ReleaseReason,
}

#[async_trait]
impl Operation for ReleaseOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        let clearance = context.authorize(&self.campaign).await?;
        roll_back_orders(context, &clearance, self.orders.clone(), self.reason).await.map(ExecutionReport::from)
    }
}
