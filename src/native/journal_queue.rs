//! Adapts a native shop to `queues`: its journals as one queue, and its batches as message payloads.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::{ClaimBatch, NativeStore, ProcessRole, RedisSnapshot};
use crate::domain::CampaignId;
use crate::error::Result;
use crate::queues::{QueueDepth, QueueReader};

const CAMPAIGN_CACHE_TTL: Duration = Duration::from_secs(2);
/// The age of the oldest claim is read from this many journals, those with the largest backlogs.
const MAX_AGE_SAMPLES: usize = 10;

/// The journals of all current campaigns, as one queue whose depth is counted in claims.
pub struct JournalQueue {
    native: NativeStore,
    campaign_cache: Mutex<Option<CachedCampaignIds>>,
}

#[derive(Clone)]
struct CachedCampaignIds {
    ids: Vec<CampaignId>,
    read_at: Instant,
}

impl JournalQueue {
    pub fn new(native: NativeStore) -> Self {
        Self { native, campaign_cache: Mutex::default() }
    }

    fn lock_campaign_cache(&self) -> MutexGuard<'_, Option<CachedCampaignIds>> {
        self.campaign_cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Falls back to the cached ids if SQL fails, so that the backlog stays visible during a database outage.
    async fn list_campaign_ids(&self) -> Result<Vec<CampaignId>> {
        let cached = self.lock_campaign_cache().clone();
        if let Some(cached) = &cached
            && cached.read_at.elapsed() < CAMPAIGN_CACHE_TTL
        {
            return Ok(cached.ids.clone());
        }
        let ids = match self.native.list_current_campaigns().await {
            Ok(rows) => rows.iter().map(|row| row.id().clone()).collect(),
            Err(error) => cached.ok_or(error)?.ids,
        };
        *self.lock_campaign_cache() = Some(CachedCampaignIds { ids: ids.clone(), read_at: Instant::now() });
        Ok(ids)
    }

    /// Returns `None` if the heartbeats cannot be read on a cluster, where their node alone can be unreachable.
    async fn count_workers(&self) -> Result<Option<u64>> {
        match self.native.list_processes(ProcessRole::Workers).await {
            Err(_) if self.native.is_cluster() => Ok(None),
            workers => Ok(Some(workers?.len() as u64)),
        }
    }

    /// `backlogs` must be sorted by descending backlog.
    async fn read_oldest_age(&self, backlogs: &[(CampaignId, u64)]) -> Result<Option<Duration>> {
        let mut oldest_age = None;
        for (campaign, _) in backlogs.iter().take(MAX_AGE_SAMPLES) {
            let now = self.native.read_redis_time().await?;
            let claimed_at = self.native.read_oldest_claim_time(campaign).await?;
            oldest_age = oldest_age.max(claimed_at.map(|claimed_at| now.duration_since(claimed_at)));
        }
        Ok(oldest_age)
    }
}

#[async_trait]
impl QueueReader for JournalQueue {
    async fn read_depth(&self) -> Result<QueueDepth> {
        let campaign_ids = self.list_campaign_ids().await?;
        let snapshots = self.native.read_snapshots(&Vec::from_iter(&campaign_ids)).await?;
        let worker_count = self.count_workers().await?;
        let sum_field =
            |get_field: fn(&RedisSnapshot) -> u64| snapshots.iter().map(get_field).fold(0, u64::saturating_add);
        let backlog = sum_field(|snapshot| snapshot.backlog);
        let unacknowledged_count = sum_field(|snapshot| snapshot.unacknowledged);
        let enqueued_total = sum_field(|snapshot| snapshot.accepted_count);
        let mut backlogs: Vec<_> = campaign_ids
            .into_iter()
            .zip(snapshots.iter().map(|snapshot| snapshot.backlog))
            .filter(|(_, backlog)| *backlog > 0)
            .collect();
        backlogs.sort_by_key(|(_, backlog)| std::cmp::Reverse(*backlog));
        let oldest_age = self.read_oldest_age(&backlogs).await?;
        Ok(QueueDepth {
            ready_count: backlog - unacknowledged_count,
            unacknowledged_count: Some(unacknowledged_count),
            consumer_count: worker_count,
            oldest_age,
            enqueued_total: Some(enqueued_total),
            dequeued_total: Some(enqueued_total.saturating_sub(backlog)),
            backlog_by_campaign: Some(HashMap::from_iter(backlogs)),
            ..QueueDepth::default()
        })
    }
}

/// Claims in transit through a broker. The payload is the campaign id on its first line, and then the batch.
pub struct BatchMessage {
    pub campaign: CampaignId,
    pub batch: ClaimBatch,
}

impl BatchMessage {
    /// Returns one payload with all claims of `batches`.
    pub fn encode(campaign: &CampaignId, batches: &[ClaimBatch]) -> Vec<u8> {
        // Lines are copied in pairs, so that a corrupt batch with an odd line count does not shift later batches.
        let claim_lines = batches.iter().flat_map(ClaimBatch::pairs).flat_map(|(buyer, entry)| [buyer, entry]);
        let lines: Vec<_> = [campaign.as_str()].into_iter().chain(claim_lines).collect();
        lines.join("\n").into_bytes()
    }

    /// A `payload` without a line break has an empty campaign id.
    pub fn decode(payload: &[u8]) -> Self {
        let ClaimBatch(text) = ClaimBatch::from_bytes(payload);
        let (campaign, claims) = text.split_once('\n').unwrap_or(("", &text));
        Self { campaign: campaign.into(), batch: ClaimBatch(claims.into()) }
    }
}
