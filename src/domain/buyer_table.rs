//! A partitioned hash table of each buyer's live, released and held units in two scan passes. It uses about 40 bytes
//! per buyer, plus the id.

use std::hash::BuildHasher;
use std::ops::Add;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rayon::prelude::*;

use super::evidence::DeductionBounds;
use super::holder::{BuyerUnits, HolderSemantics, Mismatch};
use super::partition::{PARTITION_COUNT, Partition, PartitionedBuffer, Partitioner};
use super::{OrderState, Units};

/// One of the two full scans of the orders and holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanPass {
    /// The scan before the counter is read.
    First,
    /// The scan after the counter is read.
    Second,
}

/// `BuyerUnits` with 32-bit fields.
#[derive(Clone, Copy, Default)]
struct PackedUnits {
    live: u32,
    released: u32,
    held: u32,
}

/// Converts `units` to `u32`, saturating at both ends.
fn pack_units(units: Units) -> u32 {
    u32::try_from(units.0.max(0)).unwrap_or(u32::MAX)
}

impl From<PackedUnits> for BuyerUnits {
    fn from(PackedUnits { live, released, held }: PackedUnits) -> Self {
        Self { live: Units(live.into()), released: Units(released.into()), held: Units(held.into()) }
    }
}

/// One buyer in a `Shard`.
struct Row {
    /// The end offset of the buyer id in `Shard::ids`. The id starts at the previous row's `id_end`.
    id_end: u32,
    first: PackedUnits,
}

impl Row {
    /// Returns the second-pass units of a buyer that the second pass has not read.
    fn get_default_second_pass(&self, repeats_first: bool) -> PackedUnits {
        if repeats_first { self.first } else { PackedUnits::default() }
    }
}

/// Size of a record's payload: one `RecordKind` byte, then the units as a little-endian `u32`.
const PAYLOAD_BYTES: usize = 5;

/// The buyers of one partition.
#[derive(Default)]
struct Shard {
    /// The concatenated buyer ids, in row order.
    ids: Vec<u8>,
    rows: Vec<Row>,
    /// The second-pass units by row index. Empty until a row is accessed for the second pass.
    second: Vec<PackedUnits>,
    /// Whether rows past the end of `second` default to their first-pass units instead of zero.
    repeats_first: bool,
    /// Indexes into `rows`, hashed by buyer id.
    row_indexes: HashTable<u32>,
}

/// The units of every buyer of one campaign, in one shard per partition.
pub struct BuyerTable {
    shards: Vec<Shard>,
    partitioner: Partitioner,
}

/// Buffers order and holder records until `BuyerTable::merge_buffers` joins them.
pub struct BuyerRecordBuffer(PartitionedBuffer<PAYLOAD_BYTES>);

#[derive(Clone, Copy)]
enum RecordKind {
    Live,
    Released,
    Held,
}

impl BuyerRecordBuffer {
    fn add_record(&mut self, buyer: &[u8], kind: RecordKind, units: Units) {
        let [a, b, c, d] = pack_units(units).to_le_bytes();
        self.0.add_record(buyer, [kind as u8, a, b, c, d]);
    }

    pub fn add_order(&mut self, buyer: &[u8], state: OrderState, quantity: Units) {
        self.add_record(buyer, if state.is_live() { RecordKind::Live } else { RecordKind::Released }, quantity);
    }

    pub fn add_holder(&mut self, buyer: &[u8], held: Units) {
        self.add_record(buyer, RecordKind::Held, held);
    }
}

fn get_buyer_id<'a>(ids: &'a [u8], rows: &[Row], index: usize) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |previous| rows[previous].id_end);
    &ids[start as usize..rows[index].id_end as usize]
}

impl Shard {
    /// Returns the units of `buyer` in `pass`, inserting a row if the buyer is new.
    fn get_or_insert(&mut self, buyer: &[u8], Partitioner(hasher): &Partitioner, pass: ScanPass) -> &mut PackedUnits {
        let Self { ids, rows, second, repeats_first, row_indexes } = self;
        let get_id = |index: &u32| get_buyer_id(ids, rows, *index as usize);
        let index = match row_indexes.entry(
            hasher.hash_one(buyer),
            |index| get_id(index) == buyer,
            |index| hasher.hash_one(get_id(index)),
        ) {
            Entry::Occupied(slot) => *slot.get() as usize,
            Entry::Vacant(slot) => {
                slot.insert(rows.len() as u32);
                ids.extend_from_slice(buyer);
                rows.push(Row { id_end: ids.len() as u32, first: PackedUnits::default() });
                rows.len() - 1
            }
        };
        if pass == ScanPass::First {
            return &mut rows[index].first;
        }
        second.extend(rows[second.len()..].iter().map(|row| row.get_default_second_pass(*repeats_first)));
        &mut second[index]
    }

    /// Adds the records of `partitions` to the units of `pass`.
    fn merge_partitions(
        &mut self,
        partitions: Vec<Partition<PAYLOAD_BYTES>>,
        partitioner: &Partitioner,
        pass: ScanPass,
    ) {
        if self.rows.is_empty() {
            let capacity = partitions.iter().map(Partition::record_count).max().unwrap_or(0);
            self.rows = Vec::with_capacity(capacity);
            self.row_indexes = HashTable::with_capacity(capacity);
        }
        for (buyer, [kind, units @ ..]) in partitions.iter().flat_map(Partition::records) {
            let entry = self.get_or_insert(buyer, partitioner, pass);
            let units = u32::from_le_bytes(units);
            match kind {
                _ if kind == RecordKind::Live as u8 => entry.live = entry.live.saturating_add(units),
                _ if kind == RecordKind::Released as u8 => entry.released = entry.released.saturating_add(units),
                // Set rather than added, because a Redis scan may return a holder twice.
                _ => entry.held = units,
            }
        }
        drop(partitions);
        self.ids.shrink_to_fit();
        self.rows.shrink_to_fit();
    }

    fn compute_deduction_bounds(&self, semantics: Option<HolderSemantics>) -> DeductionBounds {
        let mut bounds = DeductionBounds::default();
        for (index, row) in self.rows.iter().enumerate() {
            let second = self.second.get(index).copied().unwrap_or(row.get_default_second_pass(self.repeats_first));
            let first = BuyerUnits::from(row.first);
            let second = BuyerUnits::from(second);
            // An order released between the passes may have been replaced by one that was claimed after the counter was
            // read, so its units do not count as stable.
            let released_between = (second.released - first.released).at_least_zero();
            let stable = BuyerUnits {
                live: (first.live - released_between).clamp_to(second.live),
                held: (first.held - released_between).clamp_to(second.held),
                released: second.released,
            };
            let compare =
                |units| semantics.map_or_else(Mismatch::default, |semantics| semantics.compute_mismatch(units));
            let stable_mismatch = compare(stable);
            let final_mismatch = compare(second);
            let proves_deduction = semantics.is_some_and(|semantics| semantics.proves_deduction());
            let min_deducted = stable.live - stable_mismatch.missing
                + if proves_deduction { stable_mismatch.unordered } else { Units::ZERO };
            bounds.min_deducted += min_deducted;
            if stable.held.is_positive() || second.held.is_positive() && second.released.is_positive() {
                // Only a released buyer who has not ordered again may hold a unit that is back in the counter.
                bounds.min_extra_units += min_deducted.max(second.live.min(Units::ONE)) - Units::ONE;
            }
            bounds.max_extra_units += (first.live.max(second.live).max(second.held) - second.held.min(Units::ONE))
                .clamp_to(second.live.max(second.held));
            bounds.accounted += second.live + final_mismatch.surplus();
        }
        bounds
    }
}

impl Default for BuyerTable {
    fn default() -> Self {
        Self { shards: (0..PARTITION_COUNT).map(|_| Shard::default()).collect(), partitioner: Partitioner::default() }
    }
}

impl BuyerTable {
    /// Creates a buffer that uses this table's partitioner.
    pub fn create_buffer(&self) -> BuyerRecordBuffer {
        BuyerRecordBuffer(PartitionedBuffer::new(&self.partitioner))
    }

    /// Merges `buffers` into the units of `pass`, in parallel by shard. Passing several buffers in one call joins them
    /// while each shard is still in the CPU cache.
    pub fn merge_buffers<const N: usize>(&mut self, pass: ScanPass, mut buffers: [BuyerRecordBuffer; N]) {
        let mut drains = buffers.each_mut().map(|BuyerRecordBuffer(buffer)| buffer.drain_partitions());
        let partitions: Vec<Vec<_>> =
            (0..PARTITION_COUNT).map(|_| drains.iter_mut().filter_map(Iterator::next).collect()).collect();
        self.shards
            .par_iter_mut()
            .zip(partitions)
            .for_each(|(shard, partitions)| shard.merge_partitions(partitions, &self.partitioner, pass));
    }

    fn get_or_insert(&mut self, buyer: &[u8], pass: ScanPass) -> &mut PackedUnits {
        self.shards[self.partitioner.get_partition_index(buyer)].get_or_insert(buyer, &self.partitioner, pass)
    }

    pub fn set_units(&mut self, pass: ScanPass, buyer: &[u8], BuyerUnits { live, released, held }: BuyerUnits) {
        *self.get_or_insert(buyer, pass) =
            PackedUnits { live: pack_units(live), released: pack_units(released), held: pack_units(held) };
    }

    pub fn get_units(&mut self, pass: ScanPass, buyer: &[u8]) -> BuyerUnits {
        (*self.get_or_insert(buyer, pass)).into()
    }

    /// Resets every buyer's second-pass units to the first-pass units, for buyers that will not be read again.
    pub fn copy_first_pass(&mut self) {
        self.reset_second_pass(true);
    }

    /// Resets every buyer's second-pass units to zero.
    pub fn clear_second_pass(&mut self) {
        self.reset_second_pass(false);
    }

    fn reset_second_pass(&mut self, repeats_first: bool) {
        for shard in &mut self.shards {
            shard.second = Vec::new();
            shard.repeats_first = repeats_first;
        }
    }

    /// Sets the held units in `pass` to zero for each id that has no live order and matches `is_invalid_id`.
    pub fn clear_invalid_holders(&mut self, pass: ScanPass, is_invalid_id: impl Fn(&[u8]) -> bool) {
        let invalid_members =
            self.iter_buyers().filter(|(buyer, units)| units.live == Units::ZERO && is_invalid_id(buyer));
        for buyer in invalid_members.map(|(buyer, _)| buyer.to_vec()).collect::<Vec<_>>() {
            self.get_or_insert(&buyer, pass).held = 0;
        }
    }

    /// Iterates over all buyers with their first-pass units.
    pub fn iter_buyers(&self) -> Box<dyn Iterator<Item = (&[u8], BuyerUnits)> + Send + '_> {
        Box::new(self.filter_buyers(|_| true))
    }

    /// Iterates over the buyers whose first-pass units match `predicate`.
    pub fn filter_buyers(
        &self,
        predicate: impl Fn(BuyerUnits) -> bool + Copy,
    ) -> impl Iterator<Item = (&[u8], BuyerUnits)> {
        self.shards.iter().flat_map(move |Shard { ids, rows, .. }| {
            let buyer_units = rows.iter().map(|row| BuyerUnits::from(row.first)).enumerate();
            buyer_units
                .filter(move |(_, units)| predicate(*units))
                .map(|(index, units)| (get_buyer_id(ids, rows, index), units))
        })
    }

    /// Sums all buyers into bounds on the deducted units. `semantics` is `None` if no holders are mapped.
    pub fn compute_deduction_bounds(&self, semantics: Option<HolderSemantics>) -> DeductionBounds {
        self.shards
            .par_iter()
            .map(|shard| shard.compute_deduction_bounds(semantics))
            .reduce(DeductionBounds::default, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn second_pass_defaults_to_first_pass_until_cleared() {
        let mut table = BuyerTable::default();
        let buyer_count = 5000;
        let mut orders = table.create_buffer();
        (0..buyer_count)
            .for_each(|buyer: i64| orders.add_order(&buyer.to_le_bytes(), OrderState::Confirmed, Units::ONE));
        table.merge_buffers(ScanPass::First, [orders]);
        table.copy_first_pass();
        table.set_units(ScanPass::Second, &7_i64.to_le_bytes(), BuyerUnits::default());
        table.set_units(ScanPass::Second, b"newcomer", BuyerUnits { live: Units(3), ..BuyerUnits::default() });
        let DeductionBounds { min_deducted, accounted, .. } = table.compute_deduction_bounds(None);
        assert_eq!((min_deducted, accounted), (Units(buyer_count - 1), Units(buyer_count + 2)));
        table.clear_second_pass();
        assert_eq!(table.compute_deduction_bounds(None).accounted, Units::ZERO);
    }
}
