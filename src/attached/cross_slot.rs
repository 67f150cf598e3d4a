//! Writes holders that are in another Redis Cluster slot than their counter, so that no single script can write both.
//! The counter is lowered before a holder is added, and raised after one is removed. A crash between the two
//! writes therefore leaves a unit unsold, and never oversells.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::Script;

use super::AttachedShop;
use super::stock_change::{ExpectedCounter, StockChange, WriteResult, WriteStatus, encode_optional_units, encode_ttl};
use crate::audit::WritePermit;
use crate::domain::{BuyerId, Claim, Timestamp, Units};
use crate::error::Result;
use crate::shop::keys::{HolderKeys, build_managed_key};
use crate::shop::{ResolvedCampaign, ShopReader};

static UPDATE_HOLDERS_SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("lua/apart_prelude.lua"),
        include_str!("lua/holding.lua"),
        include_str!("lua/apart.lua")
    ))
});

/// A change to one buyer's holder.
pub struct HolderUpdate<'a> {
    /// The idempotency key. If it is empty, the holder is raised to `units` instead of changed by `units`.
    pub marker: String,
    pub buyer: &'a BuyerId,
    pub units: Units,
    /// The units that the holder must have, or `None` for any. The fencing token guards only the counter's slot,
    /// so without this check a process that stalls between the two slots would repeat another's repair.
    pub expected_units: Option<Units>,
}

impl AttachedShop {
    /// Returns the holder keys of `campaign` if any of them can be in another slot than its counter.
    pub fn find_cross_slot_holders<'a>(&self, campaign: &'a ResolvedCampaign) -> Option<&'a HolderKeys> {
        let redis = self.redis()?;
        let counter = campaign.keys.counter.as_ref()?;
        let holders = campaign.keys.holders.as_ref()?;
        // Per-buyer keys share a slot only if a hash tag precedes the buyer id.
        let sample_keys = [b"a", b"b", b"c"].map(|buyer| {
            holders.get_shared_key().map_or_else(|| holders.build_buyer_key(buyer), |key| key.clone().into())
        });
        sample_keys.iter().any(|key| !redis.is_same_slot(counter.key.as_bytes(), key)).then_some(holders)
    }

    /// Applies `updates`, and returns the units of each one that was skipped because its holder had changed.
    /// Keys that it creates expire after `ttl`.
    pub async fn update_cross_slot_holders(
        &self,
        _permit: &WritePermit,
        holders: &HolderKeys,
        ttl: Option<Duration>,
        updates: &[HolderUpdate<'_>],
    ) -> Result<Vec<Units>> {
        let redis = self.require_redis()?;
        let mut calls = Vec::new();
        for batch in updates.chunks(if holders.get_shared_key().is_some() { Self::WRITE_BATCH_SIZE } else { 1 }) {
            let key = holders
                .get_shared_key()
                .cloned()
                .unwrap_or_else(|| [&holders.prefix, batch[0].buyer.as_str(), &holders.suffix].concat());
            let mut call = UPDATE_HOLDERS_SCRIPT.key(&key);
            call.key(build_managed_key(&key, "moved"))
                .arg(<&str>::from(holders.form))
                .arg(encode_ttl(ttl))
                .arg(holders.get_flag_marker());
            for HolderUpdate { marker, buyer, units, expected_units } in batch {
                call.arg(marker).arg(buyer.as_str()).arg(units.0).arg(encode_optional_units(*expected_units));
            }
            calls.push(async move { redis.run_script::<Vec<i64>>(&call).await });
        }
        Ok(try_join_all(calls).await?.into_iter().flatten().map(Units).collect())
    }

    /// Applies `change` in up to three scripts: lower the counter, update the holders, raise the counter.
    pub async fn apply_cross_slot_change(
        &self,
        permit: &WritePermit,
        campaign: &ResolvedCampaign,
        holders: &HolderKeys,
        change: StockChange<'_>,
    ) -> Result<WriteResult> {
        // A raise also writes the counter's slot first, to check the fencing token and exclude concurrent writers.
        let lowering = StockChange {
            counter_delta: change.counter_delta.min(Units::ZERO),
            lost: Units::ZERO,
            holders: &[],
            ..change
        };
        let first_result = self.apply_same_slot_change(permit, campaign, lowering).await?;
        if first_result.status != WriteStatus::Done {
            return Ok(first_result);
        }
        let updates = change.holders.iter().map(|Claim { buyer, units, .. }| HolderUpdate {
            marker: format!("{} {buyer}", first_result.fencing_token.as_str()),
            buyer,
            units: *units,
            // A holder that does not count units must exist to be removed.
            expected_units: change.held.get(buyer).copied().or((!units.is_positive()).then_some(Units::ONE)),
        });
        let updates: Vec<_> = updates.collect();
        let expiry = self.require_counter(campaign).await?.state.as_present().and_then(|counter| counter.expires_at);
        let skipped_units = self
            .update_cross_slot_holders(
                permit,
                holders,
                expiry.map(|expires_at| expires_at.duration_since(Timestamp::now())),
                &updates,
            )
            .await?;
        // A process that lowered a holder concurrently may give its units back too. If not, a reconcile finds them.
        let counter_delta = (change.counter_delta + skipped_units.iter().copied().sum()).clamp_to(change.counter_delta);
        let result = if counter_delta.is_positive() {
            let raise = StockChange {
                fence: &first_result.fencing_token,
                expected_counter: ExpectedCounter::Exactly(first_result.counter_after),
                counter_delta,
                lost: change.lost.min(counter_delta),
                holders: &[],
                ..change
            };
            self.apply_same_slot_change(permit, campaign, raise).await?
        } else {
            first_result
        };
        Ok(WriteResult { skipped_holder_count: skipped_units.len(), ..result })
    }
}
