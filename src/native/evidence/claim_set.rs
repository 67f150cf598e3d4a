//! A compact set of one store's claims, for finding the buyers whose claims differ between Redis and the ledger.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use crate::domain::partition::{Partition, PartitionedBuffer, Partitioner};
use crate::domain::{BuyerId, Units};

/// The size of a record's payload: an 8-byte fingerprint, then a 4-byte quantity.
const PAYLOAD_BYTES: usize = 12;

/// A hash of a claim's buyer, quantity and id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

/// The claims of one store, partitioned by buyer. Each takes 16 bytes plus its buyer id.
pub struct ClaimSet {
    claims: PartitionedBuffer<PAYLOAD_BYTES>,
}

/// The store that has a claim which the other store lacks.
#[derive(Clone, Copy)]
pub enum OnlyIn {
    Redis,
    Ledger,
}

struct ClaimRecord<'a> {
    buyer: &'a [u8],
    fingerprint: Fingerprint,
    quantity: Units,
}

impl Fingerprint {
    pub fn new(partitioner: &Partitioner, buyer: &str, quantity: Units, id: &str) -> Self {
        Self(partitioner.0.hash_one((buyer, quantity, id)))
    }
}

fn decode_records(partition: &Partition<PAYLOAD_BYTES>) -> impl Iterator<Item = ClaimRecord<'_>> {
    partition.records().map(|(buyer, [fingerprint @ .., a, b, c, d])| ClaimRecord {
        buyer,
        fingerprint: Fingerprint(u64::from_le_bytes(fingerprint)),
        quantity: Units(u32::from_le_bytes([a, b, c, d]).into()),
    })
}

impl ClaimSet {
    pub fn new(partitioner: &Partitioner) -> Self {
        Self { claims: PartitionedBuffer::new(partitioner) }
    }

    pub fn insert(&mut self, buyer: &str, quantity: Units, id: &str) {
        let [a, b, c, d, e, f, g, h] = Fingerprint::new(&self.claims.partitioner, buyer, quantity, id).0.to_le_bytes();
        let [i, j, k, l] = u32::try_from(quantity.0).unwrap_or_default().to_le_bytes();
        self.claims.add_record(buyer.as_bytes(), [a, b, c, d, e, f, g, h, i, j, k, l]);
    }

    /// Calls `on_difference` with each claim that only one store has, and returns the units held in Redis. `self` is
    /// from a Redis scan, which may return a holder twice; `live` has each live order once.
    pub fn compare(mut self, mut live: Self, mut on_difference: impl FnMut(OnlyIn, &[u8], Fingerprint)) -> Units {
        let mut units = Units::ZERO;
        let mut unmatched = HashSet::default();
        for (held, live) in self.claims.drain_partitions().zip(live.claims.drain_partitions()) {
            unmatched.clear();
            units += decode_records(&held)
                .filter(|record| unmatched.insert(record.fingerprint))
                .map(|record| record.quantity)
                .sum();
            let ledger_only = decode_records(&live).filter(|record| !unmatched.remove(&record.fingerprint));
            ledger_only.for_each(|record| on_difference(OnlyIn::Ledger, record.buyer, record.fingerprint));
            if !unmatched.is_empty() {
                let redis_only = decode_records(&held).filter(|record| unmatched.contains(&record.fingerprint));
                redis_only.for_each(|record| on_difference(OnlyIn::Redis, record.buyer, record.fingerprint));
            }
        }
        units
    }

    /// Returns the buyers whose claims total more than `limit` units.
    pub fn find_buyers_over_limit(&mut self, limit: Units) -> Vec<BuyerId> {
        let mut buyers = Vec::new();
        let mut units_by_buyer = HashMap::<_, Units>::default();
        for partition in &*self.claims.flush_partitions() {
            decode_records(partition)
                .for_each(|record| *units_by_buyer.entry(record.buyer).or_default() += record.quantity);
            buyers.extend(
                units_by_buyer.drain().filter(|(_, units)| *units > limit).map(|(buyer, _)| BuyerId::from_bytes(buyer)),
            );
        }
        buyers
    }
}
