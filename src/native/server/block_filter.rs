//! The server's in-memory copy of the block list.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use ipnet::IpNet;

use crate::domain::BuyerId;
use crate::error::Result;
use crate::native::{BlockEntry, NativeStore};

#[derive(Default)]
pub struct BlockFilter {
    buyers: HashSet<BuyerId>,
    ranges: HashSet<IpNet>,
    /// The prefix lengths in `ranges`. An address is looked up once per length.
    prefix_lengths: HashSet<u8>,
    fingerprint: Vec<[Option<String>; 2]>,
}

impl BlockFilter {
    /// Reads the block list from the ledger, or returns `previous` if the list has not changed.
    pub async fn reload(store: &NativeStore, previous: &Arc<Self>) -> Result<Arc<Self>> {
        let fingerprint = store.read_block_list_fingerprint().await?;
        if fingerprint == previous.fingerprint {
            return Ok(previous.clone());
        }
        let mut filter = Self { fingerprint, ..Self::default() };
        for (block, _) in store.read_block_list().await? {
            match block {
                BlockEntry::Buyer(buyer) => _ = filter.buyers.insert(buyer),
                BlockEntry::Address(range) => {
                    filter.prefix_lengths.insert(range.prefix_len());
                    filter.ranges.insert(range);
                }
            }
        }
        Ok(Arc::new(filter))
    }

    pub fn is_blocked(&self, buyer: Option<&BuyerId>, address: IpAddr) -> bool {
        let has_range =
            |length: &u8| IpNet::new(address, *length).is_ok_and(|range| self.ranges.contains(&range.trunc()));
        self.prefix_lengths.iter().any(has_range) || buyer.is_some_and(|buyer| self.buyers.contains(buyer))
    }
}
