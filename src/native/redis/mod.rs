//! The Redis side of a native shop: key names, scripts, stock, journals and heartbeats.

mod heartbeat;
mod journal;
mod readiness;
mod scripts;
mod snapshot;
mod stock_writer;

pub use heartbeat::{ClaimStats, LATENCY_BUCKET_MICROS, ProcessRole};
pub use journal::{BacklogScan, PendingEntries};
pub use snapshot::{ChangeToken, RedisSnapshot};
pub use stock_writer::{CLAIMS_PER_ROUND_TRIP, ClaimBatchResult, ClaimResult};

use super::NativeStore;
use crate::domain::CampaignId;
use crate::error::Result;

/// Maximum number of claims per script call or command, which keeps one call to 1 or 2 ms.
pub const CLAIMS_PER_SCRIPT: usize = 500;

impl NativeStore {
    /// The campaign id is a hash tag, which keeps a campaign's keys in one cluster slot.
    fn build_campaign_key(&self, campaign: &CampaignId, name: &str) -> String {
        format!("{}:{{{campaign}}}:{name}", self.shared.key_prefix)
    }

    /// Returns the counter, holders, settings and journal keys of `campaign`, in the order of the scripts' `KEYS`.
    pub fn build_campaign_keys(&self, campaign: &CampaignId) -> [String; 4] {
        ["counter", "holders", "settings", "journal"].map(|name| self.build_campaign_key(campaign, name))
    }

    fn build_holders_key(&self, campaign: &CampaignId) -> String {
        self.build_campaign_key(campaign, "holders")
    }

    fn build_journal_key(&self, campaign: &CampaignId) -> String {
        self.build_campaign_key(campaign, "journal")
    }

    /// Returns the key `name` that belongs to the whole shop rather than to a campaign.
    pub(super) fn build_shop_key(&self, name: &str) -> String {
        format!("{}:{name}", self.shared.key_prefix)
    }

    pub async fn ping_any_primary(&self) -> Result<()> {
        self.redis().ping_any_primary().await
    }

    /// Whether Redis is a cluster, and so can be unreachable for one campaign and reachable for another.
    pub fn is_cluster(&self) -> bool {
        self.redis().is_cluster()
    }
}
