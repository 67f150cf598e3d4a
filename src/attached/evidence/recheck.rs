//! Rechecks the buyers whose holders and orders do not match. A mismatch is confirmed only if it is
//! unchanged after the in-flight claims have been processed.

use foldhash::HashMap;
use tokio::time::{Instant, sleep_until};

use super::EvidenceCollector;
use crate::attached::holders::HolderResult;
use crate::domain::buyer_table::ScanPass;
use crate::domain::counter::detect_serializer;
use crate::domain::evidence::CounterProbe;
use crate::domain::holder::{BuyerUnits, HolderSemantics, HolderWriteTime};
use crate::domain::{BuyerId, CounterState, Phase, Timestamp, UndecodableKey};
use crate::error::Result;
use crate::i18n;
use crate::shop::keys::HolderKeys;
use crate::shop::{CROSS_STORE_GRACE_PERIOD, OrderFilter, OrderRow, ShopReader};

const MAX_RECHECK_COUNT: usize = 3;
/// Maximum number of buyers in a SQL filter. Above it, one scan of all orders is cheaper.
const MAX_FILTER_BUYER_COUNT: usize = 1000;

#[derive(Default)]
pub struct RecheckResult {
    pub confirmed: Vec<(BuyerId, BuyerUnits)>,
    /// The number of buyers whose units kept changing, or whose claims may still be queued.
    pub undecided_count: usize,
}

struct BuyerMismatch {
    buyer: BuyerId,
    units: BuyerUnits,
    /// The number of consecutive rechecks that returned the same `units`.
    repeat_count: u8,
}

impl EvidenceCollector<'_> {
    /// Returns the buyers that mismatch in the first pass. Fails if a serializer has encoded a holder.
    fn list_initial_mismatches(
        &self,
        holding: HolderSemantics,
        holders: &HolderKeys,
        has_counter: bool,
    ) -> Result<Vec<BuyerMismatch>, UndecodableKey> {
        let mut mismatches = Vec::new();
        let is_mismatched = |units| {
            let difference = holding.compute_mismatch(units);
            // A missing counter explains the holders that were lost with it.
            if has_counter { !difference.is_empty() } else { difference.surplus().is_positive() }
        };
        for (buyer, units) in self.buyer_table.filter_buyers(is_mismatched) {
            if let Some(cause) = detect_serializer(buyer).filter(|_| !(units.live + units.released).is_positive()) {
                return Err(UndecodableKey { key: holders.prefix.clone(), cause });
            }
            mismatches.push(BuyerMismatch { buyer: BuyerId::from_bytes(buyer), units, repeat_count: 0 });
        }
        Ok(mismatches)
    }

    /// Returns the current units of each of `mismatches`. Reads orders before holders, the reverse of a claim's writes.
    async fn read_buyer_units(
        &self,
        holders: &HolderKeys,
        holding: HolderSemantics,
        mismatches: &[BuyerMismatch],
    ) -> HolderResult<Vec<BuyerUnits>> {
        let buyers: Vec<_> = mismatches.iter().map(|mismatch| mismatch.buyer.as_str().as_bytes()).collect();
        let indexes_by_buyer: HashMap<_, _> = buyers.iter().copied().zip(0..).collect();
        let filter = match self.buyer_type.filter(|_| mismatches.len() <= MAX_FILTER_BUYER_COUNT) {
            Some(id_type) => {
                OrderFilter::Buyers(mismatches.iter().map(|mismatch| mismatch.buyer.to_string()).collect(), id_type)
            }
            None => OrderFilter::All,
        };
        let mut buyer_units = vec![BuyerUnits::default(); mismatches.len()];
        let record_order = |order: &OrderRow<'_>| {
            if let Some(units) = indexes_by_buyer.get(order.buyer).map(|index: &usize| &mut buyer_units[*index]) {
                units.add_order(order.state, order.quantity);
            }
        };
        self.shop.ledger().scan_orders(self.campaign, &filter, record_order).await?;
        let peer_units = self.shop.read_peer_units(self.campaign, &filter).await?;
        let held = match self.shop.read_held_units(holders, &buyers).await? {
            Ok(held) => held,
            Err(unreadable) => return Ok(Err(unreadable)),
        };
        for ((units, held), buyer) in buyer_units.iter_mut().zip(held).zip(&buyers) {
            units.held = held.at_least_zero();
            if let Some(peer_units) = peer_units.get(*buyer) {
                units.held = holding.exclude_peer_units(*units, *peer_units);
            }
        }
        Ok(Ok(buyer_units))
    }

    /// Waits for the queues of every campaign that can own a holder.
    async fn wait_for_queued_claims(&self) -> bool {
        let campaigns: Vec<_> = self.campaign.list_with_peers().collect();
        for campaign in campaigns {
            if !self.shop.queues().wait_for_queued(campaign.id(), self.assumptions).await {
                return false;
            }
        }
        true
    }

    /// Reads the mismatched buyers up to `MAX_RECHECK_COUNT` more times, and records their units as the second pass.
    pub async fn recheck_mismatches(
        &mut self,
        counter: &CounterState,
        initial_probe: Option<CounterProbe>,
    ) -> HolderResult<RecheckResult> {
        let mut result = RecheckResult::default();
        let has_counter = counter.as_present().is_some();
        let needs_recheck =
            has_counter || counter.is_missing() && self.campaign.definition.get_phase(Timestamp::now()) == Phase::Open;
        let (Some(holding), Some(holders), true) =
            (self.shop.get_holder_semantics(self.campaign), &self.campaign.keys.holders, needs_recheck)
        else {
            return Ok(Ok(result));
        };
        let mut mismatches = match self.list_initial_mismatches(holding, holders, has_counter) {
            Ok(mismatches) => mismatches,
            Err(unreadable) => return Ok(Err(unreadable)),
        };
        let may_be_queued = |units| {
            holding.write_time == HolderWriteTime::Deducted && holding.compute_mismatch(units).surplus().is_positive()
        };
        let mut read_at = self.first_pass_at;
        for _ in 0..MAX_RECHECK_COUNT {
            if mismatches.is_empty() {
                break;
            }
            self.progress
                .begin_stage(i18n::op::rereading(i18n::format_buyer_count(mismatches.len()), self.campaign.id()), None);
            sleep_until(read_at + CROSS_STORE_GRACE_PERIOD).await;
            let is_drained =
                !mismatches.iter().any(|mismatch| may_be_queued(mismatch.units)) || self.wait_for_queued_claims().await;
            let buyer_units = match self.read_buyer_units(holders, holding, &mismatches).await? {
                Ok(buyer_units) => buyer_units,
                Err(unreadable) => return Ok(Err(unreadable)),
            };
            read_at = Instant::now();
            // While the counter changes, a buyer can get a give-back and claim again between two readings.
            let required_repeat_count = if self.read_probe().await? == initial_probe { 1 } else { 2 };

            for (mut mismatch, units) in std::mem::take(&mut mismatches).into_iter().zip(buyer_units) {
                self.buyer_table.set_units(ScanPass::Second, mismatch.buyer.as_str().as_bytes(), units);
                mismatch.repeat_count = if units == mismatch.units { mismatch.repeat_count + 1 } else { 0 };
                if holding.compute_mismatch(units).is_empty() {
                    continue;
                } else if !is_drained && may_be_queued(units) {
                    result.undecided_count += 1;
                } else if mismatch.repeat_count >= required_repeat_count {
                    result.confirmed.push((mismatch.buyer, units));
                } else {
                    mismatches.push(BuyerMismatch { units, ..mismatch });
                }
            }
        }
        result.undecided_count += mismatches.len();
        Ok(Ok(result))
    }
}
