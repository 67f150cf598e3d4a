//! Hash partitioning of millions of small records by buyer id.
//!
//! One large hash table would cause several CPU cache misses per record. Records are therefore appended to one of
//! `PARTITION_COUNT` partitions first, and each partition is joined separately, while it fits in the cache.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

pub const PARTITION_COUNT: usize = 512;
/// Capacity of a partition's first block. Each further block doubles, at most `MAX_BLOCK_DOUBLINGS` times.
const FIRST_BLOCK_BYTES: usize = 256;
const MAX_BLOCK_DOUBLINGS: usize = 8;
/// Size at which the staging buffer is flushed to the partitions.
const STAGING_BYTES: usize = 8192;

/// Maps a buyer id to a partition. Clones share the hash seed, so they map a buyer to the same partition.
#[derive(Clone, Default)]
pub struct Partitioner(pub RandomState);

/// An append-only buffer of records, partitioned by buyer id. A record is a buyer id and `N` bytes of payload.
pub struct PartitionedBuffer<const N: usize> {
    pub partitioner: Partitioner,
    /// Records that are not yet partitioned. Each write to a partition is a cache miss. The CPU overlaps the misses of
    /// a batch, whereas a SQL driver's atomic operations between two rows would stall on each one.
    staging: Vec<u8>,
    partitions: Vec<Partition<N>>,
}

/// The records of one partition. They are stored in a list of blocks, because growing a single block would copy it and
/// leave the old allocation in memory.
#[derive(Clone, Default)]
pub struct Partition<const N: usize> {
    full_blocks: Vec<Vec<u8>>,
    current_block: Vec<u8>,
    record_count: usize,
}

impl Partitioner {
    pub fn get_partition_index(&self, buyer: &[u8]) -> usize {
        // Uses the middle bits, because the hash table of each partition uses the lowest and the highest.
        (self.0.hash_one(buyer) >> 32) as usize % PARTITION_COUNT
    }
}

/// Appends `payload`, the length of `buyer` as a little-endian `u32`, and `buyer` to `block`.
fn encode_record<const N: usize>(block: &mut Vec<u8>, buyer: &[u8], payload: [u8; N]) {
    block.extend_from_slice(&payload);
    block.extend_from_slice(&(buyer.len() as u32).to_le_bytes());
    block.extend_from_slice(buyer);
}

fn decode_records<const N: usize>(mut block: &[u8]) -> impl Iterator<Item = (&[u8], [u8; N])> {
    std::iter::from_fn(move || {
        let (payload, remainder) = block.split_first_chunk()?;
        let (length, remainder) = remainder.split_first_chunk()?;
        let buyer;
        (buyer, block) = remainder.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((buyer, *payload))
    })
}

impl<const N: usize> PartitionedBuffer<N> {
    pub fn new(partitioner: &Partitioner) -> Self {
        Self {
            partitioner: partitioner.clone(),
            staging: Vec::new(),
            partitions: vec![Partition::default(); PARTITION_COUNT],
        }
    }

    pub fn add_record(&mut self, buyer: &[u8], payload: [u8; N]) {
        encode_record(&mut self.staging, buyer, payload);
        if self.staging.len() >= STAGING_BYTES {
            self.flush_partitions();
        }
    }

    /// Flushes the staging buffer and returns all partitions.
    pub fn flush_partitions(&mut self) -> &mut [Partition<N>] {
        for (buyer, payload) in decode_records(&self.staging) {
            self.partitions[self.partitioner.get_partition_index(buyer)].push(buyer, payload);
        }
        self.staging.clear();
        &mut self.partitions
    }

    /// Moves the partitions out in index order, so that each one's memory is freed as soon as the caller drops it.
    pub fn drain_partitions(&mut self) -> impl Iterator<Item = Partition<N>> {
        self.flush_partitions().iter_mut().map(std::mem::take)
    }
}

impl<const N: usize> Partition<N> {
    fn push(&mut self, buyer: &[u8], payload: [u8; N]) {
        if self.current_block.capacity() - self.current_block.len() < N + size_of::<u32>() + buyer.len() {
            let next_block = Vec::with_capacity(FIRST_BLOCK_BYTES << self.full_blocks.len().min(MAX_BLOCK_DOUBLINGS));
            self.full_blocks.push(std::mem::replace(&mut self.current_block, next_block));
        }
        encode_record(&mut self.current_block, buyer, payload);
        self.record_count += 1;
    }

    pub fn record_count(&self) -> usize {
        self.record_count
    }

    /// Iterates over the buyer id and payload of each record, in insertion order.
    pub fn records(&self) -> impl Iterator<Item = (&[u8], [u8; N])> {
        self.full_blocks.iter().chain([&self.current_block]).flat_map(|block| decode_records(block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_any_length_round_trip_in_insertion_order() {
        let partitioner = Partitioner::default();
        for length in [0, 10, FIRST_BLOCK_BYTES - 8, FIRST_BLOCK_BYTES, 100_000] {
            let mut buffer = PartitionedBuffer::new(&partitioner);
            let buyer = vec![b'\n'; length];
            let payloads: Vec<_> = (0..=1_000_000 / (length as u32 + 8)).map(u32::to_le_bytes).collect();
            payloads.iter().for_each(|payload| buffer.add_record(&buyer, *payload));
            let partition = &buffer.flush_partitions()[partitioner.get_partition_index(&buyer)];
            assert_eq!(partition.record_count(), payloads.len());
            assert!(partition.records().eq(payloads.iter().map(|payload| (buyer.as_slice(), *payload))), "{length}");
        }
    }
}
