//! Peers: campaigns that share one holders key, so that a holder can belong to any of them.

use std::collections::HashMap;
use std::sync::Arc;

use super::AttachedShop;
use crate::domain::holder::BuyerUnits;
use crate::error::Result;
use crate::shop::{OrderFilter, OrderRow, ResolvedCampaign, ShopReader};

/// Sets `holder_group` on every campaign whose holders key another campaign also uses.
pub fn assign_holder_groups(campaigns: &mut [ResolvedCampaign]) {
    let mut indexes_by_key = HashMap::<_, Vec<usize>>::new();
    for (index, campaign) in campaigns.iter().enumerate() {
        if let Some(holders) = &campaign.keys.holders {
            indexes_by_key.entry((holders.prefix.clone(), holders.suffix.clone())).or_default().push(index);
        }
    }
    for indexes in indexes_by_key.into_values().filter(|indexes| indexes.len() > 1) {
        let group: Arc<[ResolvedCampaign]> = indexes.iter().map(|index| campaigns[*index].clone()).collect();
        for index in indexes {
            campaigns[index].holder_group = group.clone();
        }
    }
}

impl AttachedShop {
    /// Returns each buyer's live and released units in the peers of `campaign`.
    pub async fn read_peer_units(
        &self,
        campaign: &ResolvedCampaign,
        filter: &OrderFilter,
    ) -> Result<HashMap<Vec<u8>, BuyerUnits>> {
        let mut units_by_buyer = HashMap::<_, BuyerUnits>::new();
        for peer in campaign.list_peers() {
            let add_order = |order: &OrderRow<'_>| {
                units_by_buyer.entry(order.buyer.to_vec()).or_default().add_order(order.state, order.quantity);
            };
            self.ledger().scan_orders(peer, filter, add_order).await?;
        }
        Ok(units_by_buyer)
    }
}
