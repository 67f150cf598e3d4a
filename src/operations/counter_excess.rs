//! Computes the units that a counter offers beyond the ledger's total. A release withholds that many from the counter.

use crate::domain::precondition::Assumptions;
use crate::domain::{CounterState, LedgerTotals, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::shop::{ResolvedCampaign, ShopBackend};

/// Returns the counter's units, or `None` if they are unknown. Fails if its value cannot be decoded.
pub async fn read_counter_units(shop: &dyn ShopBackend, campaign: &ResolvedCampaign) -> Result<Option<Units>> {
    match shop.read_counter(campaign).await?.map(|reading| reading.state) {
        Some(CounterState::Unreadable(unreadable)) => Err(Error::refused(i18n::finding::unreadable(&unreadable))),
        state => Ok(state.and_then(|state| state.units())),
    }
}

/// Returns the counter plus the live units, minus the total. `before` and `after` are the counter's readings around the
/// snapshot `ledger`. Claims lower the counter and give-backs raise it, so the lower reading does not overstate it. A
/// missing counter counts as 0.
pub fn compute_excess(before: Option<Units>, ledger: &LedgerTotals, after: Option<Units>) -> Units {
    before.min(after).unwrap_or_default().at_least_zero() + ledger.live_units() - ledger.total().units()
}

/// Returns the units of queued claims that are certainly the campaign's. Read it after the ledger, so that a claim
/// which settles in between is not counted twice.
pub async fn read_queued_units(shop: &dyn ShopBackend, campaign: &ResolvedCampaign) -> Units {
    if shop.capabilities().enforces_total || campaign.keys.counter.is_none() {
        return Units::ZERO;
    }
    shop.queues().read_in_flight_claims(campaign.id(), true, Assumptions::NONE).await.0.queued_units
}

/// Returns the counter plus the live and queued units, minus the total. The result may be negative.
pub async fn read_counter_excess(shop: &dyn ShopBackend, campaign: &ResolvedCampaign) -> Result<Units> {
    let before = read_counter_units(shop, campaign).await?;
    let ledger = shop.ledger().sum_orders(campaign).await?;
    let queued_units = read_queued_units(shop, campaign).await;
    Ok(compute_excess(before, &ledger, read_counter_units(shop, campaign).await?) + queued_units)
}
