//! Releases an attached shop's orders in the ledger, then gives their units back. Each batch is recorded in the state
//! store before and after its transaction, so that a later run can recover it after a crash.

use async_trait::async_trait;
use foldhash::{HashMap, HashSet};

use super::give_back::{GiveBackResult, give_back};
use super::recovery::recover_interrupted_batches;
use crate::attached::AttachedShop;
use crate::attached::sql::release::{OrderRelease, ReleaseOutcome};
use crate::audit::{StepReport, StepResult, WritePermit};
use crate::domain::buyer_table::{BuyerTable, ScanPass};
use crate::domain::order::select_newest_orders;
use crate::domain::{BuyerId, LedgerTotals, Order, OrderId, OrderState, Units};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, op as message};
use crate::operations::action::ROLLBACK;
use crate::operations::counter_excess::{compute_excess, read_counter_excess, read_counter_units, read_queued_units};
use crate::operations::format_counter;
use crate::operations::rollback::format_order_ids;
use crate::shop::{
    Clearance, ExecutionReport, Operation, OrderFilter, ReleaseReason, ResolvedCampaign, ShopReader, WriteContext, kind,
};
use crate::state::{AffectedId, AuditOutcome, BatchStage, ReleaseBatch, ReleasedOrder};

const MAX_ATTEMPT_COUNT: usize = 5;

/// The previewed orders with their states, and the reason to release them. An order is released only if its state is
/// unchanged and `reason` still applies.
#[derive(Clone, Debug)]
pub struct OrderSelection {
    pub reason: ReleaseReason,
    pub orders: HashMap<OrderId, OrderState>,
}

/// The units that must not be returned to the counter or the stock row, because they exceed the total.
#[derive(Clone, Copy)]
struct WithheldUnits {
    from_counter: Units,
    from_ledger: Units,
}

/// The writes for one batch of orders.
struct BatchAllocation<'a> {
    rows: Vec<OrderRelease<'a>>,
    released: Vec<ReleasedOrder>,
    /// The units that are left to withhold after this batch.
    withheld: WithheldUnits,
}

/// Deducts up to `quantity` from `withheld`, and returns the part of `quantity` that is not withheld.
fn deduct_withheld_units(quantity: Units, withheld: &mut Units) -> Units {
    let withheld_units = (*withheld).clamp_to(quantity);
    *withheld -= withheld_units;
    quantity - withheld_units
}

/// The state of one release of a campaign's orders.
struct ReleaseRun<'a> {
    context: WriteContext<'a, AttachedShop>,
    campaign: &'a ResolvedCampaign,
    clearance: Clearance<kind::Release>,
    ledger: LedgerTotals,
    withheld: WithheldUnits,
    /// Each buyer's live units. Set only if holders do not count units, so that a holder must stay while any are live.
    buyer_table: Option<BuyerTable>,
    initial_counter: Option<Units>,
    current_counter: Option<Units>,
    released_ids: Vec<AffectedId>,
    released_units: Units,
    given_back_units: Units,
    /// The number of released orders whose give-back was skipped, because the counter was raised concurrently.
    skipped_give_back_count: usize,
    skipped_orders: Vec<Order>,
}

pub async fn release_orders(
    context: WriteContext<'_, AttachedShop>,
    campaign: &ResolvedCampaign,
    selection: &OrderSelection,
) -> Result<Vec<StepReport>> {
    let mut steps = recover_interrupted_batches(context, campaign).await?;
    if selection.orders.is_empty() {
        return Ok(steps);
    }
    let (mut run, mut orders) =
        context.progress.run_until_cancelled(Box::pin(ReleaseRun::prepare(context, campaign, selection))).await?;
    if orders.is_empty() {
        steps.push(
            StepResult::new(AuditOutcome::NotNeeded, message::no_longer_needed())
                .into_report(ROLLBACK, Some(campaign.id())),
        );
        return Ok(steps);
    }
    let units: Units = orders.iter().map(|order| order.quantity).sum();
    let intent = message::will_release(
        i18n::format_order_count(orders.len()),
        i18n::format_units(units),
        format_order_ids(orders.iter()),
    );
    let before = run.describe_state(Units::ZERO, run.initial_counter);
    let ids = orders.iter().map(AffectedId::from).collect();
    let permit =
        context.authorization.begin_audit_entry_with_ids(ROLLBACK, Some(campaign.id()), before, intent, ids).await?;
    context.progress.begin_stage(message::releasing(campaign.id()), Some(orders.len()));
    // Every operator locks rows in the same order, so that concurrent transactions wait instead of deadlocking.
    orders.sort_by(|left, right| {
        (left.shard_index, left.state.is_paid(), &left.id).cmp(&(right.shard_index, right.state.is_paid(), &right.id))
    });
    let result = run.release_all(&permit, &orders).await;
    let (step_result, additional_results) = run.build_results(result);
    steps.push(permit.finish_audit_entry(Ok(step_result)).await);
    for additional_result in additional_results {
        steps.push(
            context.authorization.log_skipped_step(additional_result.into_report(ROLLBACK, Some(campaign.id()))).await,
        );
    }
    Ok(steps)
}

impl<'a> ReleaseRun<'a> {
    /// Reads the orders again, because the preview may be minutes old.
    async fn prepare(
        context: WriteContext<'a, AttachedShop>,
        campaign: &'a ResolvedCampaign,
        selection: &OrderSelection,
    ) -> Result<(Self, Vec<Order>)> {
        let shop = context.shop;
        let mut buyer_table = shop
            .get_holder_semantics(campaign)
            .filter(|semantics| !semantics.counts_units)
            .map(|_| BuyerTable::default());
        let mut orders = Vec::new();
        let mut record_buffer = buyer_table.as_ref().map(BuyerTable::create_buffer);
        let mut visit_order = |order: Order| {
            if let Some(record_buffer) = &mut record_buffer {
                record_buffer.add_order(order.buyer.as_str().as_bytes(), order.state, order.quantity);
            }
            let is_unchanged = order.id.as_ref().and_then(|id| selection.orders.get(id)) == Some(&order.state);
            if is_unchanged {
                orders.push(order);
            }
        };
        let before = read_counter_units(shop, campaign).await?;
        let evaluation = context
            .create_evaluator()
            .evaluate(campaign, &[selection.reason.get_write_kind()], Some(&mut visit_order))
            .await?;
        let clearance = match selection.reason {
            ReleaseReason::Expired => evaluation.authorize::<kind::Expire>()?.retain_expired(&mut orders),
            ReleaseReason::Excess | ReleaseReason::Listed => evaluation.authorize()?,
        };
        let ledger = clearance.ledger();
        let waiting_units = read_queued_units(shop, campaign).await;
        let after = read_counter_units(shop, campaign).await?;
        if let (Some(table), Some(mut record_buffer)) = (&mut buyer_table, record_buffer) {
            // A holder in a shared key also stays for the buyer's live orders in other campaigns.
            for (buyer, units) in shop.read_peer_units(campaign, &OrderFilter::All).await? {
                record_buffer.add_order(&buyer, OrderState::Confirmed, units.live);
            }
            table.merge_buffers(ScanPass::First, [record_buffer]);
        }
        let mut from_counter = compute_excess(before, &ledger, after) + waiting_units;
        if from_counter > ledger.oversold_units() && (before != after || waiting_units.is_positive()) {
            from_counter = from_counter.min(read_counter_excess(shop, campaign).await?).max(ledger.oversold_units());
        }
        if selection.reason == ReleaseReason::Excess {
            orders = select_newest_orders(orders, ledger.oversold_units());
        }
        let row_excess = ledger.remaining.map(|remaining| remaining + ledger.live_units() - ledger.total().units());
        let withheld = WithheldUnits {
            from_counter,
            from_ledger: row_excess.unwrap_or_default().clamp_to(ledger.oversold_units()),
        };
        Ok((
            Self {
                context,
                campaign,
                clearance,
                ledger,
                withheld,
                buyer_table,
                initial_counter: after,
                current_counter: after,
                released_ids: Vec::new(),
                released_units: Units::ZERO,
                given_back_units: Units::ZERO,
                skipped_give_back_count: 0,
                skipped_orders: Vec::new(),
            },
            orders,
        ))
    }

    /// Describes the live units after `released` units are released, and `counter` if the campaign has one.
    fn describe_state(&self, released: Units, counter: Option<Units>) -> String {
        let live = self.ledger.live_units() - released;
        if self.campaign.keys.counter.is_some() {
            message::live_and_counter(live, format_counter(counter))
        } else {
            message::live_is(live)
        }
    }

    async fn release_all(&mut self, permit: &WritePermit, orders: &[Order]) -> Result<()> {
        for group in orders.chunk_by(|left, right| (left.shard_index, left.state) == (right.shard_index, right.state)) {
            for batch in group.chunks(AttachedShop::WRITE_BATCH_SIZE) {
                self.context.progress.ensure_not_cancelled()?;
                self.release_batch(permit, batch).await?;
                self.context.progress.advance(batch.len());
            }
        }
        Ok(())
    }

    /// Computes the units that each of `orders` returns to the stock row and to Redis.
    fn allocate_units<'o>(&mut self, orders: &[&'o Order]) -> BatchAllocation<'o> {
        let mut withheld = self.withheld;
        let mut units_by_buyer = HashMap::<&BuyerId, Units>::default();
        let mut allocate_order = |order: &&'o Order| {
            let released_units = units_by_buyer.entry(&order.buyer).or_default();
            *released_units += order.quantity;
            let has_live_units = self.buyer_table.as_mut().is_some_and(|table| {
                table.get_units(ScanPass::First, order.buyer.as_str().as_bytes()).live > *released_units
            });
            let released = ReleasedOrder {
                order: order.id.clone()?,
                buyer: order.buyer.clone(),
                created_at: order.created_at,
                holder_decrement: if has_live_units { Units::ZERO } else { order.quantity },
                counter_increment: deduct_withheld_units(order.quantity, &mut withheld.from_counter),
            };
            Some((
                OrderRelease { order, restock_units: deduct_withheld_units(order.quantity, &mut withheld.from_ledger) },
                released,
            ))
        };
        let (rows, released) = orders.iter().filter_map(&mut allocate_order).unzip();
        BatchAllocation { rows, released, withheld }
    }

    async fn release_batch(&mut self, permit: &WritePermit, batch_orders: &[Order]) -> Result<()> {
        let shop = self.context.shop;
        let campaign = self.campaign;
        let mut orders: Vec<_> = batch_orders.iter().collect();
        for _ in 0..MAX_ATTEMPT_COUNT {
            if orders.is_empty() {
                return Ok(());
            }
            let BatchAllocation { rows, released, withheld } = self.allocate_units(&orders);
            let latest_raise = if campaign.keys.counter.is_some() {
                shop.read_latest_raise_token(permit, campaign).await?
            } else {
                String::new()
            };
            let batch = ReleaseBatch::new(latest_raise, released);
            shop.state().begin_release_batch(campaign.id(), &batch).await?;
            let outcome = shop.release_orders(permit, &self.clearance, &rows).await;
            if outcome == Ok(ReleaseOutcome::Released) {
                self.withheld = withheld;
                return self.complete_batch(permit, &orders, &batch).await;
            } else if !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable) {
                shop.state().delete_release_batch(&batch).await?;
            }
            if let ReleaseOutcome::RowCountMismatch(mismatch) = outcome? {
                return Err(Error::failed(mismatch));
            }
            let unchanged = shop.filter_releasable_orders(permit, &self.clearance, &orders).await?;
            let unchanged_ids: HashSet<_> = unchanged.iter().map(|order| &order.id).collect();
            self.skipped_orders
                .extend(orders.iter().filter(|order| !unchanged_ids.contains(&order.id)).map(|order| (*order).clone()));
            orders = unchanged;
        }
        Err(Error::refused(message::kept_changing()))
    }

    /// Updates the totals for a committed `batch`, and gives its units back.
    async fn complete_batch(&mut self, permit: &WritePermit, orders: &[&Order], batch: &ReleaseBatch) -> Result<()> {
        for order in orders {
            self.released_ids.push(AffectedId::from(*order));
            self.released_units += order.quantity;
            if let Some(table) = &mut self.buyer_table {
                let buyer = order.buyer.as_str().as_bytes();
                let mut buyer_units = table.get_units(ScanPass::First, buyer);
                buyer_units.live -= order.quantity;
                table.set_units(ScanPass::First, buyer, buyer_units);
            }
        }
        // The give-back runs even if this update fails: a later run could not tell that the transaction committed.
        let advance_result = self.context.shop.state().set_release_batch_stage(batch, BatchStage::Released).await;
        match give_back(self.context.shop, permit, &self.clearance, batch).await? {
            Some(GiveBackResult { units, counter }) => {
                self.given_back_units += units;
                self.current_counter = counter;
            }
            None => self.skipped_give_back_count += orders.len(),
        }
        advance_result
    }

    /// Returns the result of the release, and additional results for the orders that were skipped or not given back.
    fn build_results(self, result: Result<()>) -> (StepResult, Vec<StepResult>) {
        let orders = i18n::format_order_count(self.released_ids.len());
        let detail = match self.campaign.keys.counter {
            Some(_) => message::released(orders, i18n::format_units(self.given_back_units)),
            None => message::released_only(orders),
        };
        let mut additional_results = Vec::new();
        if !self.skipped_orders.is_empty() {
            additional_results.push(StepResult::new(
                AuditOutcome::NotNeeded,
                message::skipped(
                    i18n::format_order_count(self.skipped_orders.len()),
                    format_order_ids(self.skipped_orders.iter()),
                ),
            ));
        }
        if self.skipped_give_back_count > 0 {
            additional_results.push(StepResult::new(
                AuditOutcome::ManualAction,
                message::not_given_raised(i18n::format_order_count(self.skipped_give_back_count)),
            ));
        }
        let step_result = match result {
            Ok(()) if self.released_ids.is_empty() => {
                Ok(StepResult::new(AuditOutcome::NotNeeded, message::no_longer_needed()))
            }
            Ok(()) => Ok(StepResult::done(
                detail,
                self.describe_state(Units::ZERO, self.initial_counter),
                self.describe_state(self.released_units, self.current_counter),
            )),
            Err(error) => Err(error.with_context(|error| message::stopped_after(detail, error))),
        };
        (StepResult::from_write_result(step_result).with_affected_ids(self.released_ids), additional_results)
    }
}

/// Releases the orders that a rollback previewed.
pub struct ReleaseOperation {
    shop: AttachedShop,
    campaign: ResolvedCampaign,
    selection: OrderSelection,
}

#[async_trait]
impl Operation for ReleaseOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        context
            .log_refusal(ROLLBACK, self.campaign.id(), release_orders(context, &self.campaign, &self.selection).await)
            .await
    }
}

impl ReleaseOperation {
    pub fn new(shop: AttachedShop, campaign: ResolvedCampaign, orders: Vec<Order>, reason: ReleaseReason) -> Self {
        let orders = orders.into_iter().filter_map(|order| Some((order.id?, order.state))).collect();
        Self { shop, campaign, selection: OrderSelection { reason, orders } }
    }
}
