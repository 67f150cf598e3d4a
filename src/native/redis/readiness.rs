//! Checks that Redis would accept claims.

use futures_util::future::select_ok;

use super::scripts::PROBE;
use crate::domain::CampaignId;
use crate::error::Result;
use crate::native::NativeWriter;

/// Without an open campaign, this many hash tags spread the probes over a cluster's nodes.
const FALLBACK_TAG_COUNT: usize = 16;

impl NativeWriter {
    /// Succeeds if the node of at least one of `campaigns` accepts writes. If there are none, any node counts.
    pub async fn probe_writes(&self, campaigns: &[CampaignId]) -> Result<()> {
        let mut tags: Vec<_> = campaigns.iter().map(CampaignId::to_string).collect();
        if tags.is_empty() {
            tags.extend((0..FALLBACK_TAG_COUNT).map(|index| index.to_string()));
        }
        let mut nodes = foldhash::HashSet::default();
        let mut probes = Vec::new();
        for tag in tags {
            let key = self.build_shop_key(&format!("{{{tag}}}:probe"));
            if nodes.insert(self.redis().find_node(&key).await?) {
                probes.push(Box::pin(async move { self.redis().run_script::<()>(&PROBE.key(key)).await }));
            }
        }
        select_ok(probes).await.map(drop)
    }
}
