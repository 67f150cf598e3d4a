//! The journal: a stream for each campaign that holds exactly its unsettled claims.

use std::time::Duration;

use futures_util::future::join_all;

use super::scripts::{ACKNOWLEDGE, READ_ENTRIES};
use crate::domain::campaign::KEY_RETENTION_PERIOD;
use crate::domain::{CampaignId, Timestamp};
use crate::error::{Error, Result};
use crate::native::{CampaignRow, ClaimBatch, NativeStore, NativeWriter};

/// The target number of claims per settlement transaction, and per page of a scan.
const CLAIMS_PER_READ: usize = 4000;
const FIRST_PAGE_ENTRIES: usize = 8;
const MAX_PAGE_ENTRIES: usize = 200;

/// Journal entries that a worker has read and not yet acknowledged.
#[derive(Default)]
pub struct PendingEntries {
    /// The id and the claim count of each entry.
    acknowledgements: Vec<(String, u64)>,
    pub batches: Vec<ClaimBatch>,
}

impl PendingEntries {
    pub fn is_empty(&self) -> bool {
        self.acknowledgements.is_empty()
    }
}

#[derive(Default)]
pub struct BacklogScan {
    /// The campaigns whose journal is not empty.
    pub campaigns: Vec<CampaignId>,
    /// The first failure to read a journal.
    pub error: Option<Error>,
}

impl NativeStore {
    async fn find_nonempty_journals(&self, campaigns: Vec<&CampaignId>) -> Result<Vec<CampaignId>> {
        let mut commands = redis::pipe();
        campaigns.iter().for_each(|campaign| _ = commands.cmd("XLEN").arg(self.build_journal_key(campaign)));
        let mut replies = self.redis().read_in_any_order(commands).await?;
        let mut nonempty = Vec::new();
        for campaign in campaigns {
            if replies.parse_next_unless_wrong_type::<u64>()? > Some(0) {
                nonempty.push(campaign.clone());
            }
        }
        Ok(nonempty)
    }

    /// Finds the `campaigns` whose journal is not empty. Each cluster node is read separately, so that a node's
    /// failure hides only its own campaigns.
    pub async fn scan_backlog(&self, campaigns: &[CampaignId]) -> BacklogScan {
        let mut campaigns_by_node = foldhash::HashMap::<_, Vec<_>>::default();
        for campaign in campaigns {
            match self.redis().find_node(&self.build_journal_key(campaign)).await {
                Ok(node) => campaigns_by_node.entry(node).or_default().push(campaign),
                Err(error) => return BacklogScan { campaigns: Vec::new(), error: Some(error) },
            }
        }
        let reads: Vec<_> = campaigns_by_node.into_values().map(|group| self.find_nonempty_journals(group)).collect();
        let mut scan = BacklogScan::default();
        for result in join_all(reads).await {
            match result {
                Ok(campaigns) => scan.campaigns.extend(campaigns),
                Err(error) => scan.error = scan.error.or(Some(error)),
            }
        }
        scan
    }

    /// Returns the time at which the oldest claim in the journal was accepted.
    pub async fn read_oldest_claim_time(&self, campaign: &CampaignId) -> Result<Option<Timestamp>> {
        let first = self.read_entry_range(campaign, "-", "+", 1).await?.pop();
        Ok(first.and_then(|(id, _)| id.split_once('-')?.0.parse().ok()).map(Timestamp::from_millis))
    }

    /// Returns up to `count` entries with ids from `from` to `to`, each as its id and its fields.
    async fn read_entry_range(
        &self,
        campaign: &CampaignId,
        from: &str,
        to: &str,
        count: usize,
    ) -> Result<Vec<(String, Vec<Vec<u8>>)>> {
        self.redis()
            .read(redis::cmd("XRANGE").arg(self.build_journal_key(campaign)).arg(&[from, to, "COUNT"]).arg(count))
            .await
    }

    /// Calls `visit` with the buyer and the `quantity:id` entry of each claim in the journal. Claims that are added or
    /// settled during the scan may be omitted.
    pub async fn scan_journal(&self, campaign: &CampaignId, mut visit: impl FnMut(&str, &str) + Send) -> Result<()> {
        let mut newest = redis::cmd("XREVRANGE");
        newest.arg(self.build_journal_key(campaign)).arg(&["+", "-", "COUNT", "1"]);
        let Some((last_id, _)) = self.redis().read::<Vec<(String, redis::Value)>>(&newest).await?.pop() else {
            return Ok(());
        };
        let mut from = "-".to_owned();
        let mut count = FIRST_PAGE_ENTRIES;
        loop {
            let page = self.read_entry_range(campaign, &from, &last_id, count).await?;
            let mut claim_count = 0;
            let is_last = page.len() < count;
            for (id, mut fields) in page {
                from = format!("({id}");
                let batch = ClaimBatch::from_bytes(&fields.pop().unwrap_or_default());
                claim_count += batch.pairs().map(|(buyer, entry)| visit(buyer, entry)).count();
            }
            if is_last {
                return Ok(());
            }
            count = (count * CLAIMS_PER_READ / claim_count.max(1)).clamp(1, MAX_PAGE_ENTRIES);
        }
    }
}

impl NativeWriter {
    /// Reads the entries that another worker has held for at least `min_idle_time`, then new entries.
    pub async fn read_pending_entries(&self, campaign: &CampaignId, min_idle_time: Duration) -> Result<PendingEntries> {
        let mut call = self.prepare_script(&READ_ENTRIES, campaign);
        call.arg(CLAIMS_PER_READ).arg(min_idle_time.as_millis().to_string());
        let entries: Vec<(String, u64, Vec<u8>)> = self.redis().run_script(&call).await?;
        let (acknowledgements, batches) =
            entries.into_iter().map(|(id, count, text)| ((id, count), ClaimBatch::from_bytes(&text))).unzip();
        Ok(PendingEntries { acknowledgements, batches })
    }

    /// Deletes `entries` from the journal.
    pub async fn acknowledge_entries(&self, campaign: &CampaignId, entries: &PendingEntries) -> Result<()> {
        self.redis().run_script(self.prepare_script(&ACKNOWLEDGE, campaign).arg(&entries.acknowledgements)).await
    }

    /// Settles every entry of the journal, including those that other workers hold. Returns only after new claims have
    /// stopped arriving.
    pub async fn drain_journal(&self, campaign: &CampaignId) -> Result<()> {
        loop {
            let entries = self.read_pending_entries(campaign, Duration::ZERO).await?;
            if entries.is_empty() {
                return Ok(());
            }
            self.settle_or_dead_letter(campaign, &entries.batches).await?;
            self.acknowledge_entries(campaign, &entries).await?;
        }
    }

    /// Makes the journal expire a fixed retention period after the campaign's end.
    pub async fn set_journal_expiry(&self, row: &CampaignRow) -> Result<()> {
        let ttl = row.definition.ends_at.duration_since(self.read_redis_time().await?) + KEY_RETENTION_PERIOD;
        self.redis().write(redis::cmd("EXPIRE").arg(self.build_journal_key(row.id())).arg(ttl.as_secs())).await
    }
}
