//! The transactions that settle, confirm and release claims.

use foldhash::HashSet;

use super::campaign_row::{CampaignStatus, lock_campaign};
use super::campaigns::save_campaign;
use super::claim_rows::{self, LookupColumn};
use super::classification::{ClassifiedClaims, RecordMode, classify_claims};
use super::items::adjust_main_stock;
use super::outbox::{self, OutboxEntry, OutboxEntryKind};
use crate::domain::{CampaignId, OrderId, OrderState, Timestamp, Units};
use crate::error::Result;
use crate::native::{Claim, ClockSample, NativeWriter};
use crate::stores::sql::{Transaction, retry_on_conflict};

pub(in crate::native) struct RecordResult {
    /// The give-back for the claims that did not become orders.
    pub give_back: Option<OutboxEntry>,
    /// Whether Redis accepted a claim that the ledger's stock or buyer limit forbids.
    pub needs_reconcile: bool,
}

/// Inserts a row for each new claim in `claims`, and updates the stock and the outbox.
async fn record_claims(
    transaction: &mut Transaction,
    campaign: &CampaignId,
    claims: &[Claim],
    mode: RecordMode,
    clock: ClockSample,
) -> Result<RecordResult> {
    let mut campaign_row = lock_campaign(transaction, campaign).await?;
    let buyers: HashSet<_> = claims.iter().map(|claim| claim.buyer.as_str()).collect();
    let existing_rows =
        claim_rows::find_rows(transaction, campaign, LookupColumn::Buyer, &Vec::from_iter(buyers)).await?;
    let ClassifiedClaims { accepted, refused, stale } =
        classify_claims(&mut campaign_row, claims, &existing_rows, mode);

    let now = clock.get_time();
    let pay_within = campaign_row.definition.pay_within;
    let accepted_state = if pay_within.is_some() { OrderState::Unpaid } else { OrderState::Confirmed };
    let refused_state = if mode == RecordMode::Settle { OrderState::Rejected } else { OrderState::Released };
    claim_rows::insert_rows(transaction, campaign, &accepted, accepted_state, now).await?;
    claim_rows::insert_rows(transaction, campaign, &refused, refused_state, now).await?;
    if let Some(pay_within) = pay_within.filter(|_| !accepted.is_empty()) {
        outbox::insert_entry(
            transaction,
            &mut campaign_row,
            OutboxEntryKind::Deadline,
            now + pay_within,
            accepted.into_iter().collect(),
        )
        .await?;
    }
    let needs_reconcile =
        mode == RecordMode::Settle && !refused.is_empty() && campaign_row.status != CampaignStatus::Closed;
    let mut give_back = None;
    if !(refused.is_empty() && stale.is_empty()) {
        give_back = Some(
            outbox::insert_entry(
                transaction,
                &mut campaign_row,
                OutboxEntryKind::GiveBack,
                now,
                refused.into_iter().chain(stale).collect(),
            )
            .await?,
        );
    }
    campaign_row.sequence_number += 1;
    save_campaign(transaction, &campaign_row).await?;
    Ok(RecordResult { give_back, needs_reconcile })
}

impl NativeWriter {
    pub(in crate::native) async fn record_claims(
        &self,
        campaign: &CampaignId,
        claims: &[Claim],
        mode: RecordMode,
    ) -> Result<RecordResult> {
        // The clock is read before the transaction takes a pooled connection, since reading it may need another one.
        let clock = ClockSample::new(self.read_ledger_time().await?);
        in_transaction!(self.database(), transaction => record_claims(&mut transaction, campaign, claims, mode, clock).await)
    }

    /// Confirms the order `id` if it is unpaid. Returns its state afterwards, or `None` if it has no row.
    pub async fn confirm_order(&self, campaign: &CampaignId, id: &OrderId) -> Result<Option<OrderState>> {
        let changed_count = in_transaction!(self.database(), transaction => {
            claim_rows::change_state(&mut transaction, campaign, &[id.as_str()], OrderState::Unpaid, OrderState::Confirmed).await
        })?;
        match changed_count {
            0 => Ok(self.find_claims_by_id(campaign, &[id]).await?.pop().map(|row| row.state)),
            _ => Ok(Some(OrderState::Confirmed)),
        }
    }

    /// Releases the `claims` that are still in the state `from`, in one transaction. Returns the released claims and
    /// their give-back entry. `withheld` units, the excess of an oversold campaign, are not returned to the stock row.
    pub async fn release_claims(
        &self,
        campaign: &CampaignId,
        mut claims: Vec<Claim>,
        from: OrderState,
        withheld: Units,
    ) -> Result<(Vec<Claim>, Option<OutboxEntry>)> {
        // Usually no state has changed, so the rows are read only after an attempt that matched too few.
        while !claims.is_empty() {
            if let Some(give_back) =
                retry_on_conflict(|| self.try_release_all(campaign, &claims, from, withheld)).await?
            {
                return Ok((claims, Some(give_back)));
            }
            let rows = self.find_claim_rows(campaign, &claims).await?;
            claims = rows.into_iter().filter(|row| row.state == from).map(|row| row.claim).collect();
        }
        Ok((claims, None))
    }

    /// Releases all `claims`, or returns `None` without a change if any of them is not in the state `from`.
    async fn try_release_all(
        &self,
        campaign: &CampaignId,
        claims: &[Claim],
        from: OrderState,
        withheld: Units,
    ) -> Result<Option<OutboxEntry>> {
        // A release must work while Redis is down. Without a clock, its give-back is due immediately.
        let now = self.read_ledger_time().await.unwrap_or(Timestamp::from_millis(0));
        let mut transaction = self.database().begin_transaction().await?;
        let result = async {
            let ids: Vec<_> = claims.iter().map(|claim| claim.id.as_str()).collect();
            if claim_rows::change_state(&mut transaction, campaign, &ids, from, OrderState::Released).await?
                != ids.len() as u64
            {
                return Ok(None);
            }
            // The campaign is locked last, so that settlement and other releases do not wait while the claim rows
            // change.
            let mut campaign_row = lock_campaign(&mut transaction, campaign).await?;
            let units = (claims.iter().map(|claim| claim.quantity).sum::<Units>() - withheld).at_least_zero();
            if campaign_row.status == CampaignStatus::Closed {
                campaign_row.returned += units;
                adjust_main_stock(&mut transaction, campaign_row.definition.item.as_ref(), units).await?;
            } else {
                campaign_row.remaining += units;
            }
            let give_back = outbox::insert_entry(
                &mut transaction,
                &mut campaign_row,
                OutboxEntryKind::GiveBack,
                now,
                claims.iter().collect(),
            )
            .await?;
            save_campaign(&mut transaction, &campaign_row).await.map(|()| Some(give_back))
        };
        match result.await {
            Ok(None) => {
                transaction.roll_back().await;
                Ok(None)
            }
            result => transaction.finish(result).await,
        }
    }
}
