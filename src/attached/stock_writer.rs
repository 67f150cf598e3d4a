//! All writes to an attached shop's Redis. Each one is a script that checks its preconditions and is safe to retry.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::AttachedShop;
use super::cross_slot::HolderUpdate;
use super::stock_change::{
    Adjustment, ExpectedCounter, StockChange, WriteResult, WriteStatus, encode_optional_units, encode_ttl,
};
use crate::audit::WritePermit;
use crate::domain::{BuyerId, Claim, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::shop::{Clearance, FencingToken, ResolvedCampaign, ShopReader, kind};
use crate::state::{ReleaseBatch, ReleasedOrder};

macro_rules! counter_scripts {
    ($($name:ident $file:literal;)*) => {$(
        static $name: LazyLock<Script> = LazyLock::new(|| Script::new(concat!(
            include_str!("lua/prelude.lua"), include_str!("lua/holding.lua"), include_str!("lua/counting.lua"), include_str!($file)
        )));
    )*};
}

counter_scripts! {
    CHANGE "lua/change.lua";
    LOAD "lua/load.lua";
    GIVE_BACK "lua/give_back.lua";
    LATEST_RAISE "lua/latest_raise.lua";
    PAUSE "lua/pause.lua";
    RESUME "lua/resume.lua";
}
static CLEAR_FLAG: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/clear_flag.lua")));

impl AttachedShop {
    /// Maximum number of holders or orders in one script call, which limits it to a few milliseconds.
    pub const WRITE_BATCH_SIZE: usize = 500;

    /// Returns a call of `script` with the keys and arguments that `prelude.lua` reads.
    /// With no `fence`, the script accepts any fencing token.
    fn prepare_script_call<'s, 'b>(
        &self,
        script: &'s Script,
        campaign: &ResolvedCampaign,
        fence: Option<&FencingToken>,
        buyers: impl Iterator<Item = &'b BuyerId>,
    ) -> Result<ScriptInvocation<'s>> {
        let counter = campaign.keys.counter.as_ref().ok_or_else(|| Error::invalid_input(i18n::op::no_counter()))?;
        let total = match (self.counts_sold(), campaign.definition.total) {
            (false, _) => String::new(),
            (true, Some(total)) => total.0.to_string(),
            (true, None) => return Err(Error::refused(i18n::op::needs_total(campaign.id()))),
        };
        let mut call = script.prepare_invoke();
        call.key(&counter.key)
            .key(counter.build_guard_key())
            .key(counter.build_parked_key())
            .key(counter.build_given_key());
        let holders = campaign.keys.holders.as_ref().filter(|_| self.find_cross_slot_holders(campaign).is_none());
        if let Some(holders) = holders {
            match holders.get_shared_key() {
                Some(key) => _ = call.key(key),
                None => buyers.for_each(|buyer| _ = call.key(holders.build_buyer_key(buyer.as_str().as_bytes()))),
            }
        }
        call.arg(counter.field.as_deref().unwrap_or_default()).arg(total).arg(self.stays_below_zero());
        call.arg(holders.map_or("", |holders| holders.form.into()));
        call.arg(fence.map_or("*", |fence| fence.as_str())).arg(Timestamp::now().as_millis() * 1000);
        call.arg(holders.map_or("", |holders| holders.get_flag_marker()));
        Ok(call)
    }

    async fn run_script(&self, _permit: &WritePermit, call: &ScriptInvocation<'_>) -> Result<WriteResult> {
        let (status, fence, before, after): (String, String, Option<i64>, Option<i64>) =
            self.require_redis()?.run_script(call).await?;
        let status = status.parse().map_err(|cause| Error::failed(i18n::internal(cause)))?;
        Ok(WriteResult {
            status,
            fencing_token: FencingToken::new(fence),
            counter_before: before.map(Units),
            counter_after: after.map(Units),
            skipped_holder_count: 0,
        })
    }

    /// Lowers the counter, and adds the holders.
    pub async fn lower_counter(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Lower>,
        adjustment: Adjustment<'_>,
    ) -> Result<WriteResult> {
        let Adjustment { fencing_token: fence, units, holders, held_units: held } = adjustment;
        let counter_delta = -units.at_least_zero();
        let change = StockChange {
            fence,
            expected_counter: ExpectedCounter::Any,
            counter_delta,
            lost: Units::ZERO,
            holders,
            held,
        };
        self.apply_change(permit, clearance.campaign(), change).await
    }

    /// Drops the holders, and raises the counter from `expected_counter`, at most to the units that are unsold.
    /// `is_loss` says that the units are those of claims that never became orders.
    pub async fn raise_counter(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        adjustment: Adjustment<'_>,
        expected_counter: Option<Units>,
        is_loss: bool,
    ) -> Result<WriteResult> {
        let Adjustment { fencing_token: fence, units, holders, held_units: held } = adjustment;
        let counter_delta = units.clamp_to(clearance.compute_headroom(expected_counter));
        let dropped: Vec<_> = holders.iter().map(|claim| Claim { units: -claim.units, ..claim.clone() }).collect();
        let lost = if is_loss { counter_delta } else { Units::ZERO };
        let change = StockChange {
            fence,
            expected_counter: ExpectedCounter::Exactly(expected_counter),
            counter_delta,
            lost,
            holders: &dropped,
            held,
        };
        self.apply_change(permit, clearance.campaign(), change).await
    }

    async fn apply_change(
        &self,
        permit: &WritePermit,
        campaign: &ResolvedCampaign,
        change: StockChange<'_>,
    ) -> Result<WriteResult> {
        match self.find_cross_slot_holders(campaign).filter(|_| !change.holders.is_empty()) {
            Some(holders) => self.apply_cross_slot_change(permit, campaign, holders, change).await,
            None => self.apply_same_slot_change(permit, campaign, change).await,
        }
    }

    /// Applies `change` atomically. Its holders must be in the counter's slot.
    pub async fn apply_same_slot_change(
        &self,
        permit: &WritePermit,
        campaign: &ResolvedCampaign,
        change: StockChange<'_>,
    ) -> Result<WriteResult> {
        let mut call = self.prepare_script_call(
            &CHANGE,
            campaign,
            Some(change.fence),
            change.holders.iter().map(|claim| &claim.buyer),
        )?;
        match change.expected_counter {
            ExpectedCounter::Any => call.arg("*"),
            ExpectedCounter::Exactly(units) => call.arg(encode_optional_units(units)),
        };
        call.arg(change.counter_delta.0).arg(change.lost.0);
        self.run_script(permit, append_claim_arguments(&mut call, change.holders)).await
    }

    /// Records `holders`, unless the counter exists.
    pub async fn load_holders(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        fence: &FencingToken,
        ttl: Option<Duration>,
        holders: &[Claim],
    ) -> Result<WriteResult> {
        self.run_load_script(permit, clearance.campaign(), fence, ttl, holders, None).await
    }

    /// Creates the counter with the units that are unsold, unless it exists.
    pub async fn create_counter(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        fence: &FencingToken,
        ttl: Option<Duration>,
    ) -> Result<WriteResult> {
        let mut campaign = clearance.campaign().clone();
        campaign.definition.total = Some(clearance.ledger().total().units());
        self.run_load_script(permit, &campaign, fence, ttl, &[], Some(clearance.ledger().unsold_units())).await
    }

    /// Records `holders` and, if `stock` is given, creates the counter with it. New keys expire after `ttl`.
    async fn run_load_script(
        &self,
        permit: &WritePermit,
        campaign: &ResolvedCampaign,
        fence: &FencingToken,
        ttl: Option<Duration>,
        holders: &[Claim],
        stock: Option<Units>,
    ) -> Result<WriteResult> {
        let mut call =
            self.prepare_script_call(&LOAD, campaign, Some(fence), holders.iter().map(|claim| &claim.buyer))?;
        call.arg(encode_ttl(ttl)).arg(encode_optional_units(stock));
        let Some(cross_slot_holders) = self.find_cross_slot_holders(campaign) else {
            return self.run_script(permit, append_claim_arguments(&mut call, holders)).await;
        };
        let result = self.run_script(permit, &call).await?;
        if result.status == WriteStatus::Done {
            let updates = holders.iter().map(|claim| HolderUpdate {
                marker: String::new(),
                buyer: &claim.buyer,
                units: claim.units,
                expected_units: None,
            });
            self.update_cross_slot_holders(permit, cross_slot_holders, ttl, &updates.collect::<Vec<_>>()).await?;
        }
        Ok(result)
    }

    /// Returns the token of the latest raise. A release batch records it first, so that `give_back` can detect a
    /// later raise.
    pub async fn read_latest_raise_token(&self, _permit: &WritePermit, campaign: &ResolvedCampaign) -> Result<String> {
        self.require_redis()?
            .run_script(&self.prepare_script_call(&LATEST_RAISE, campaign, None, [].into_iter())?)
            .await
    }

    /// Returns the units of the released orders in `batch` to the counter and lowers their holders, at most once
    /// per order.
    pub async fn give_back_units(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Release>,
        batch: &ReleaseBatch,
    ) -> Result<WriteResult> {
        let campaign = clearance.campaign();
        let mut call =
            self.prepare_script_call(&GIVE_BACK, campaign, None, batch.orders.iter().map(|order| &order.buyer))?;
        call.arg(&batch.last_raise_token);
        // The id alone may not be unique: shards may number separately, and a deleted row's id may be reused.
        let format_marker = |order: &ReleasedOrder| {
            format!("{} {} {}", order.order, order.buyer, order.created_at.unwrap_or_default().as_millis())
        };
        if let Some(holders) = self.find_cross_slot_holders(campaign)
            && self.read_latest_raise_token(permit, campaign).await? == batch.last_raise_token
        {
            let updates = batch.orders.iter().map(|order| HolderUpdate {
                marker: format_marker(order),
                buyer: &order.buyer,
                units: -order.holder_decrement,
                expected_units: None,
            });
            self.update_cross_slot_holders(permit, holders, None, &updates.collect::<Vec<_>>()).await?;
        }
        for order in &batch.orders {
            call.arg(format_marker(order))
                .arg(order.buyer.as_str())
                .arg(order.holder_decrement.0)
                .arg(order.counter_increment.0);
        }
        self.run_script(permit, &call).await
    }

    /// Moves the units on sale to the parked key.
    pub async fn pause_counter(&self, permit: &WritePermit, campaign: &ResolvedCampaign) -> Result<WriteResult> {
        let max_parked = campaign.definition.get_max_unsold();
        let mut call = self.prepare_script_call(&PAUSE, campaign, None, [].into_iter())?;
        self.run_script(permit, call.arg(encode_optional_units(max_parked))).await
    }

    /// Restores and discards parked units as `clearance` specifies.
    pub async fn resume_counter(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Resume>,
    ) -> Result<WriteResult> {
        let split =
            clearance.split().ok_or_else(|| Error::failed(i18n::internal(i18n::precondition::not_evaluated())))?;
        let mut call =
            self.prepare_script_call(&RESUME, clearance.campaign(), Some(&split.fencing_token), [].into_iter())?;
        call.arg(split.restored.0).arg(split.discarded.0);
        // The shop's own give-backs are harmless. A counter that it has reloaded grows by at least the restored units.
        call.arg((split.on_sale_before.at_least_zero() + split.restored - Units::ONE).0);
        self.run_script(permit, &call).await
    }

    /// Clears the sold-out flags if the units on sale are positive and at most the ledger's unsold units.
    /// Returns the number of cleared flags.
    pub async fn clear_stale_sold_out_flags(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Release>,
    ) -> Result<usize> {
        let campaign = clearance.campaign();
        if self.read_sold_out_flags(campaign).await?.is_empty() {
            return Ok(0);
        }
        let unsold = self.ledger().sum_orders(campaign).await?.unsold_units();
        let on_sale = match self.read_counter(campaign).await? {
            Some(reading) => reading.state.as_present().map_or(Units::ZERO, |counter| counter.on_sale),
            None => unsold,
        };
        if on_sale.is_positive() && on_sale <= unsold {
            self.clear_sold_out_flags(permit, campaign).await
        } else {
            Ok(0)
        }
    }

    async fn clear_sold_out_flags(&self, _permit: &WritePermit, campaign: &ResolvedCampaign) -> Result<usize> {
        let mut cleared_count = 0;
        for (key, flag) in campaign.keys.sold_out.iter().zip(&self.config().shop.sold_out) {
            cleared_count += self
                .require_redis()?
                .run_script::<usize>(CLEAR_FLAG.key(key).arg(flag.value.as_deref()).arg(flag.clear_to()))
                .await?;
        }
        Ok(cleared_count)
    }
}

fn append_claim_arguments<'c, 's>(call: &'c mut ScriptInvocation<'s>, claims: &[Claim]) -> &'c ScriptInvocation<'s> {
    for claim in claims {
        call.arg(claim.buyer.as_str()).arg(claim.units.0);
    }
    call
}
