//! Detects an order id that the `orders` queries return twice, as a JOIN that matches several rows does.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;

use crate::domain::Order;

/// Keeps a 64-bit hash of each id. Among ten million ids, two collide in about one scan in 400,000, and the next
/// scan has another seed.
pub struct OrderIdSet {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// Whether each shard has its own release statements, and so may number its orders separately.
    has_shard_numbering: bool,
}

impl OrderIdSet {
    pub fn new(has_shard_numbering: bool) -> Self {
        Self { hasher: RandomState::default(), hashes: HashSet::default(), has_shard_numbering }
    }

    /// Adds the id of `order`. Returns false if an earlier order has the same one.
    pub fn insert(&mut self, order: &Order) -> bool {
        let Some(id) = &order.id else { return true };
        if !self.has_shard_numbering {
            return self.hashes.insert(self.hasher.hash_one(id));
        }
        // The same id and buyer in two shards is one table that is listed twice.
        self.hashes.insert(self.hasher.hash_one((id, order.shard_index)))
            && self.hashes.insert(self.hasher.hash_one((id, &order.buyer)))
    }
}
