//! Finds per-buyer keys that expire before their campaign ends, after which those buyers could claim again.

use super::EvidenceCollector;
use crate::domain::holder::HolderWriteTime;
use crate::domain::{Phase, Timestamp};
use crate::error::Result;
use crate::shop::ShopReader;
use crate::stores::redis::SCAN_PAGE_SIZE;

impl EvidenceCollector<'_> {
    /// Returns the per-buyer keys that expire before the campaign ends. A shop sets an expiry on all its holders
    /// or on none, so if the first page has none, the other pages are not read.
    pub async fn find_expiring_holders(&self) -> Result<Vec<(String, Timestamp)>> {
        let campaign = &self.campaign.definition;
        let is_running = campaign.ends_at.is_some() && campaign.get_phase(Timestamp::now()) != Phase::Ended;
        // A record of attempts is often a short-lived guard against repeated clicks.
        let limits_buyers = self
            .shop
            .get_holder_semantics(self.campaign)
            .is_some_and(|holding| holding.write_time != HolderWriteTime::Attempted);
        let per_buyer_keys = self.campaign.keys.holders.as_ref().filter(|holders| holders.get_shared_key().is_none());
        let Some(holders) = per_buyer_keys.filter(|_| is_running && limits_buyers) else { return Ok(Vec::new()) };
        let buyers = self.buyer_table.filter_buyers(|units| units.live.is_positive() && units.held.is_positive());
        let buyers: Vec<_> = buyers.map(|(buyer, _)| buyer).collect();
        let mut early_expiries = Vec::new();
        for (index, page) in buyers.chunks(SCAN_PAGE_SIZE).enumerate() {
            let keys = page.iter().filter_map(|buyer| String::from_utf8(holders.build_buyer_key(buyer)).ok()).collect();
            let expiries = self.shop.read_expiries(keys).await?;
            if index == 0 && expiries.is_empty() {
                break;
            }
            early_expiries.extend(expiries.into_iter().filter(|(_, expiry)| campaign.ends_after(*expiry)));
        }
        Ok(early_expiries)
    }
}
