//! Selects the orders of a rollback, and previews it.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use super::action::ROLLBACK;
use super::counter_excess::{read_counter_excess, read_queued_units};
use super::format_counter;
use crate::audit::StepResult;
use crate::domain::order::select_newest_orders;
use crate::domain::precondition::Precondition;
use crate::domain::{LedgerTotals, Order, OrderId, OrderState, Units};
use crate::error::{Error, Result};
use crate::files::OrderList;
use crate::i18n::{self, op as message};
use crate::shop::expiry::describe_ambiguous_zone;
use crate::shop::{
    Evaluation, PreconditionEvaluator, Preview, Proposal, ReleaseReason, ResolvedCampaign, ShopBackend, WriteKind,
};
use crate::state::AuditOutcome;

/// The orders that a rollback releases.
#[derive(Clone, Debug, PartialEq)]
pub enum OrderSelection {
    Expired,
    Excess,
    Orders(Vec<OrderId>),
    File { path: PathBuf, encoding: Option<&'static encoding_rs::Encoding> },
}

struct SelectedOrders {
    orders: Vec<Order>,
    reason: ReleaseReason,
    evaluation: Evaluation,
    /// Reports the orders that are already released or are refused, or that no order was selected.
    notice: Option<StepResult>,
}

fn build_not_needed_notice(detail: String) -> StepResult {
    StepResult::new(AuditOutcome::NotNeeded, detail)
}

async fn select_expired_orders(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
) -> Result<SelectedOrders> {
    if campaign.definition.payment_timeout.is_none() {
        return Err(Error::invalid_input(if shop.capabilities().has_custom_mapping {
            message::no_deadline()
        } else {
            i18n::native::no_deadline()
        }));
    }
    let mut orders = Vec::new();
    let mut collect_unpaid = |order: Order| orders.extend((order.state == OrderState::Unpaid).then_some(order));
    let evaluation = evaluator.evaluate(campaign, &[WriteKind::Expire], Some(&mut collect_unpaid)).await?;
    let rule = evaluation.expiry_rule();
    let doubtful_count = orders.iter().filter(|order| rule.is_some_and(|rule| rule.is_doubtful(order))).count();
    orders.retain(|order| rule.is_some_and(|rule| rule.has_expired(order)));
    let notice = match rule.and_then(|rule| rule.alternative_zone).filter(|_| doubtful_count > 0) {
        Some(zone) => {
            let evidence = describe_ambiguous_zone(shop.config(), zone, doubtful_count);
            let detail = match orders.as_slice() {
                [] => i18n::precondition::refusal_failed(Precondition::OrderExpired, evidence),
                _ => evidence,
            };
            Some(StepResult::new(AuditOutcome::Refused, detail))
        }
        None => orders.is_empty().then(message::none_expired).map(build_not_needed_notice),
    };
    Ok(SelectedOrders { orders, reason: ReleaseReason::Expired, evaluation, notice })
}

async fn select_excess_orders(
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
) -> Result<SelectedOrders> {
    let mut live_orders = Vec::new();
    let mut collect_live = |order: Order| live_orders.extend(order.state.is_live().then_some(order));
    let evaluation = evaluator.evaluate(campaign, &[WriteKind::Release], Some(&mut collect_live)).await?;
    let orders = select_newest_orders(live_orders, evaluation.ledger().oversold_units());
    let notice = orders.is_empty().then(message::not_oversold).map(build_not_needed_notice);
    Ok(SelectedOrders { orders, reason: ReleaseReason::Excess, evaluation, notice })
}

async fn select_listed_orders(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaign: &ResolvedCampaign,
    mut list: OrderList,
) -> Result<SelectedOrders> {
    let mut matched_orders = Vec::new();
    let mut collect_listed = |order: Order| {
        matched_orders.extend(order.id.as_ref().is_some_and(|id| list.match_order_id(id)).then_some(order))
    };
    let evaluation = evaluator.evaluate(campaign, &[WriteKind::Release], Some(&mut collect_listed)).await?;
    let mut released_ids: Vec<_> =
        matched_orders.extract_if(.., |order| !order.state.is_live()).filter_map(|order| order.id).collect();
    if !list.is_fully_matched() {
        // If the shop deletes released orders, only the release log still has their ids.
        let logged_releases =
            shop.state().list_all_batches(campaign.id()).await?.into_iter().flat_map(|logged| logged.batch.orders);
        let live_ids: HashSet<_> = matched_orders.iter().filter_map(|order| order.id.as_ref()).collect();
        released_ids.extend(
            logged_releases.map(|entry| entry.order).filter(|id| !live_ids.contains(id) && list.match_order_id(id)),
        );
    }
    list.validate_matches(campaign.id())?;
    let mut unique_ids = HashSet::default();
    if let Some(id) = matched_orders.iter().filter_map(|order| order.id.as_ref()).find(|id| !unique_ids.insert(*id)) {
        return Err(Error::invalid_input(message::ambiguous_order(id)));
    }
    released_ids.sort();
    released_ids.dedup();
    let notice = (!released_ids.is_empty())
        .then(|| message::already_released(i18n::format_truncated_list(released_ids.iter(), released_ids.len())));
    Ok(SelectedOrders {
        orders: matched_orders,
        reason: ReleaseReason::Listed,
        evaluation,
        notice: notice.map(build_not_needed_notice),
    })
}

/// Formats the ids of `orders` as a truncated list.
pub fn format_order_ids<'a>(orders: impl ExactSizeIterator<Item = &'a Order>) -> String {
    let count = orders.len();
    i18n::format_truncated_list(orders.map(i18n::finding::order_name), count)
}

/// Previews the release of the orders in `selection`, and the recovery of interrupted batches. Writes nothing.
pub async fn propose_rollback(
    shop: &dyn ShopBackend,
    evaluator: &dyn PreconditionEvaluator,
    campaign: ResolvedCampaign,
    selection: OrderSelection,
) -> Result<Proposal> {
    let SelectedOrders { mut orders, reason, evaluation, notice } = match selection {
        OrderSelection::Expired => select_expired_orders(shop, evaluator, &campaign).await?,
        OrderSelection::Excess => select_excess_orders(evaluator, &campaign).await?,
        OrderSelection::Orders(ids) => {
            select_listed_orders(shop, evaluator, &campaign, OrderList::from_ids(&ids)).await?
        }
        OrderSelection::File { path, encoding } => {
            select_listed_orders(shop, evaluator, &campaign, OrderList::from_file(&path, encoding)?).await?
        }
    };
    let build_step = |outcome, detail| StepResult::new(outcome, detail).into_report(ROLLBACK, Some(campaign.id()));
    let mut skipped_steps: Vec<_> =
        notice.map(|notice| notice.into_report(ROLLBACK, Some(campaign.id()))).into_iter().collect();
    let mut orders_by_missing_key = HashMap::<_, Vec<_>>::default();
    for order in std::mem::take(&mut orders) {
        match shop.find_unmapped_release(&order) {
            Some(config_key) => orders_by_missing_key.entry(config_key).or_default().push(order),
            None => orders.push(order),
        }
    }
    skipped_steps.extend(orders_by_missing_key.iter().map(|(key, orders)| {
        build_step(AuditOutcome::Refused, message::release_unmapped(key, format_order_ids(orders.iter())))
    }));

    let mut preview = Preview::new(message::rollback_title(campaign.id()));
    preview.preconditions = evaluation.list_checks();
    let interrupted_count: usize =
        shop.state().list_unfinished_batches(campaign.id()).await?.iter().map(|logged| logged.batch.orders.len()).sum();
    if interrupted_count > 0 {
        preview.add_change(campaign.id(), message::will_finish(i18n::format_order_count(interrupted_count)), None);
    }
    if !orders.is_empty() {
        let refused_steps = skipped_steps.iter().filter(|step| step.outcome == AuditOutcome::Refused);
        preview.notes.extend(refused_steps.map(|step| step.detail.clone()));
        add_release_to_preview(shop, &campaign, &orders, evaluation.ledger(), &mut preview).await?;
    } else if interrupted_count == 0 {
        return Ok(Proposal::from_parts(preview, skipped_steps, None));
    }
    Ok(Proposal::from_parts(preview, skipped_steps, Some(shop.prepare_release(campaign, orders, reason))))
}

async fn add_release_to_preview(
    shop: &dyn ShopBackend,
    campaign: &ResolvedCampaign,
    orders: &[Order],
    ledger: LedgerTotals,
    preview: &mut Preview,
) -> Result<()> {
    let units: Units = orders.iter().map(|order| order.quantity).sum();
    let change = match shop.read_counter(campaign).await? {
        None => (message::live_is(ledger.live_units()), message::live_is(ledger.live_units() - units)),
        Some(reading) => {
            let before = reading.state.units();
            let queued_units = read_queued_units(shop, campaign).await;
            let may_have_excess =
                before.is_some_and(|counter| counter + ledger.live_units() + queued_units > ledger.total().units());
            let withheld =
                if may_have_excess { read_counter_excess(shop, campaign).await?.clamp_to(units) } else { Units::ZERO };
            preview.notes.extend(withheld.is_positive().then(|| message::will_withhold(i18n::format_units(withheld))));
            let after = before.map(|counter| counter + units - withheld);
            (
                message::live_and_counter(ledger.live_units(), format_counter(before)),
                message::live_and_counter(ledger.live_units() - units, format_counter(after)),
            )
        }
    };
    preview.add_change(
        campaign.id(),
        message::will_release(
            i18n::format_order_count(orders.len()),
            i18n::format_units(units),
            format_order_ids(orders.iter()),
        ),
        Some(change),
    );
    let paid_count = orders.iter().filter(|order| order.state == OrderState::Confirmed).count();
    preview.notes.extend((paid_count > 0).then(|| message::will_release_paid(i18n::format_order_count(paid_count))));
    Ok(())
}
