//! Every write to a campaign's counter, holders and settings.

use std::time::Duration;

use futures_util::future::try_join_all;
use redis::{FromRedisValue, Script, ScriptInvocation};
use tokio::sync::mpsc;

use super::CLAIMS_PER_SCRIPT;
use super::scripts::{CLAIM, DROP_COUNTER, GIVE_BACK, HOLD, LOAD, PAUSE, RECOUNT, REQUEST_RECONCILE, SETTINGS};
use crate::domain::{CampaignId, Units};
use crate::error::{Error, Result};
use crate::native::{CampaignRow, CampaignStatus, ClaimBatch, NativeWriter, generate_claim_id};
use crate::runtime::progress::Progress;

/// Maximum number of script calls in flight, so that Redis runs one while the next is encoded.
const MAX_CONCURRENT_SCRIPTS: usize = 4;
/// Maximum number of claims sent to Redis before a reply is awaited.
pub const CLAIMS_PER_ROUND_TRIP: usize = CLAIMS_PER_SCRIPT * MAX_CONCURRENT_SCRIPTS;

/// The claim script's result for one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimResult {
    Accepted,
    /// The same claim was accepted before.
    Repeated,
    SoldOut,
    LimitReached,
    NotStarted,
    Ended,
    Paused,
    BacklogFull,
    /// The counter, holders or settings key is missing. This is never reported as sold out.
    KeysMissing,
    Malformed,
}

impl ClaimResult {
    fn from_code(code: u8) -> Self {
        match code {
            b'a' => Self::Accepted,
            b'r' => Self::Repeated,
            b's' => Self::SoldOut,
            b'l' => Self::LimitReached,
            b'n' => Self::NotStarted,
            b'e' => Self::Ended,
            b'p' => Self::Paused,
            b'b' => Self::BacklogFull,
            b'm' => Self::KeysMissing,
            _ => Self::Malformed,
        }
    }
}

/// The claim script's result for a batch.
pub struct ClaimBatchResult {
    /// One result per claim, in the order of the batch.
    pub results: Vec<ClaimResult>,
    /// The counter after the last claim.
    pub remaining: Units,
}

impl NativeWriter {
    /// Runs `script` for each page of `batch`, and returns one reply per page. `extra_argument` precedes the claims.
    async fn run_batch_script<T: FromRedisValue>(
        &self,
        script: &'static Script,
        campaign: &CampaignId,
        extra_argument: Option<&str>,
        batch: &ClaimBatch,
    ) -> Result<Vec<T>> {
        let (buyers, entries): (Vec<_>, Vec<_>) = batch.pairs().unzip();
        let pages: Vec<_> = buyers.chunks(CLAIMS_PER_SCRIPT).zip(entries.chunks(CLAIMS_PER_SCRIPT)).collect();
        let mut replies = Vec::new();
        for concurrent_pages in pages.chunks(MAX_CONCURRENT_SCRIPTS) {
            let mut calls = Vec::new();
            for (buyers, entries) in concurrent_pages {
                let mut call = self.prepare_script(script, campaign);
                call.arg(extra_argument).arg(*buyers).arg(*entries);
                calls.push(async move { self.redis().run_script(&call).await });
            }
            replies.extend(try_join_all(calls).await?);
        }
        Ok(replies)
    }

    /// Runs the claim script for `batch`. Claims are refused while the journal holds `max_backlog` or more.
    pub async fn submit_claims(
        &self,
        campaign: &CampaignId,
        batch: &ClaimBatch,
        max_backlog: u64,
    ) -> Result<ClaimBatchResult> {
        let replies: Vec<(Vec<u8>, i64)> =
            self.run_batch_script(&CLAIM, campaign, Some(&max_backlog.to_string()), batch).await?;
        let remaining = replies.last().map_or(Units::ZERO, |(_, remaining)| Units(*remaining));
        Ok(ClaimBatchResult {
            results: replies.into_iter().flat_map(|(codes, _)| codes).map(ClaimResult::from_code).collect(),
            remaining,
        })
    }

    /// Deletes the holders of `batch` and returns their units to the counter. Returns the units given back. The ledger
    /// must already have released or rejected every claim.
    pub async fn give_back(&self, campaign: &CampaignId, batch: &ClaimBatch) -> Result<Units> {
        Ok(self.run_batch_script(&GIVE_BACK, campaign, None, batch).await?.into_iter().map(Units).sum())
    }

    /// Writes holders for `batch`, and returns their units, or `None` if the keys do not allow `mode`. `mode` is empty
    /// to adopt into a running sale, or the TTL in milliseconds to stage holders while there is no counter.
    async fn write_holders(&self, campaign: &CampaignId, mode: &str, batch: &ClaimBatch) -> Result<Option<Units>> {
        let replies: Vec<Option<i64>> = self.run_batch_script(&HOLD, campaign, Some(mode), batch).await?;
        Ok(replies.into_iter().map(|units| units.map(Units)).sum())
    }

    /// Makes Redis hold the live orders in `batch`. Returns the units deducted, or `None` if a key is missing.
    pub async fn adopt_orders(&self, campaign: &CampaignId, batch: &ClaimBatch) -> Result<Option<Units>> {
        let adopted = self.write_holders(campaign, "", batch).await?;
        // The give-back of a concurrently released order may have run before its holder was written.
        let claims: Vec<_> = batch.claims().collect();
        let rows = self.find_claim_rows(campaign, &claims).await?;
        let ended = rows.iter().filter(|row| !row.state.is_live()).map(|row| &row.claim).collect();
        self.give_back(campaign, &ended).await?;
        Ok(adopted)
    }

    /// Starts a call of `script` whose first arguments are the settings in `row`.
    fn prepare_settings_script(&self, script: &'static Script, row: &CampaignRow) -> ScriptInvocation<'static> {
        let mut call = self.prepare_script(script, row.id());
        let definition = &row.definition;
        call.arg(row.version)
            .arg(definition.total.0)
            .arg(definition.starts_at.as_millis())
            .arg(definition.ends_at.as_millis());
        call.arg(definition.buyer_limit.unwrap_or(Units::ZERO).0).arg(row.is_paused);
        call.arg(row.status != CampaignStatus::Open).arg(&row.pause_token);
        call
    }

    /// Creates the counter, or rebuilds it if its holders or settings are missing. Returns its units, or `None` if a
    /// valid counter already existed.
    pub async fn preload_campaign(
        &self,
        campaign: &CampaignId,
        ttl: Duration,
        progress: &Progress,
    ) -> Result<Option<Units>> {
        self.redis().run_script::<()>(&self.prepare_script(&DROP_COUNTER, campaign)).await?;
        let ttl = ttl.as_millis().max(1).to_string();
        let (page_sender, mut page_receiver) = mpsc::unbounded_channel();
        let reading = async move {
            let mut page = ClaimBatch::default();
            let mut count = 0;
            self.scan_live_orders(campaign, |buyer, quantity, id| {
                page.push(buyer, quantity, id);
                count += 1;
                if count % CLAIMS_PER_ROUND_TRIP == 0 {
                    // Sending fails only after staging has stopped, when no more pages are needed.
                    _ = page_sender.send(std::mem::take(&mut page));
                }
            })
            .await?;
            _ = page_sender.send(page);
            Ok(())
        };
        let staging = async {
            while let Some(page) = page_receiver.recv().await {
                progress.ensure_not_cancelled()?;
                if self.write_holders(campaign, &ttl, &page).await?.is_none() {
                    break;
                }
            }
            Ok::<_, Error>(())
        };
        tokio::try_join!(reading, staging)?;
        let mut call = self.prepare_settings_script(&LOAD, &self.read_campaign(campaign).await?);
        let loaded: Option<i64> = self.redis().run_script(call.arg(&ttl).arg(generate_claim_id().as_str())).await?;
        // A pause or resize since that read found no keys to update, so the settings are pushed again.
        self.push_settings(&self.read_campaign(campaign).await?).await?;
        Ok(loaded.map(Units))
    }

    /// Writes the settings in `row` if Redis has an older version, and returns whether it did.
    pub async fn push_settings(&self, row: &CampaignRow) -> Result<bool> {
        self.redis().run_script(&self.prepare_settings_script(&SETTINGS, row)).await
    }

    /// Pauses `campaign` in Redis without using SQL. Returns the pause token, or `None` if the campaign is not loaded.
    pub async fn pause_in_redis(&self, campaign: &CampaignId) -> Result<Option<String>> {
        let token = generate_claim_id().to_string();
        let is_set: bool = self.redis().run_script(self.prepare_script(&PAUSE, campaign).arg(&token)).await?;
        Ok(is_set.then_some(token))
    }

    /// Restores `counter + held units = total`. `miscount` is the recorded sum of held units minus the actual sum.
    /// Returns the change of the counter, or `None` if `fence` is stale after a preload or another recount.
    pub async fn recount_holders(&self, campaign: &CampaignId, fence: &str, miscount: Units) -> Result<Option<Units>> {
        let mut call = self.prepare_script(&RECOUNT, campaign);
        let change: Option<i64> =
            self.redis().run_script(call.arg(fence).arg(generate_claim_id().as_str()).arg(miscount.0)).await?;
        Ok(change.map(Units))
    }

    /// Asks the workers for a reconcile, and recreates the journal if only that key was lost.
    pub async fn request_reconcile(&self, campaign: &CampaignId) -> Result<()> {
        self.redis().run_script(&self.prepare_script(&REQUEST_RECONCILE, campaign)).await
    }
}
