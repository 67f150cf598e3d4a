//! One scan of a native campaign's holders, between two snapshots of its Redis keys.

use foldhash::HashSet;
use tokio::time::Instant;

use super::claim_set::{ClaimSet, Fingerprint};
use crate::domain::partition::Partitioner;
use crate::domain::{CampaignId, CounterState};
use crate::error::Result;
use crate::native::{Claim, NativeStore, RedisSnapshot};

pub struct HolderScan {
    pub claims: ClaimSet,
    /// The malformed claims, which no server writes and no lookup by buyer returns.
    pub invalid_claims: HashSet<Fingerprint>,
    pub snapshot_before: Timestamped<RedisSnapshot>,
    pub snapshot_after: RedisSnapshot,
}

/// A value that was read from a store.
pub struct Timestamped<T> {
    pub value: T,
    /// The read happened at or before this time.
    pub read_at: Instant,
}

pub async fn scan_holders(store: NativeStore, campaign: CampaignId, partitioner: Partitioner) -> Result<HolderScan> {
    let snapshot_before = Timestamped { value: store.read_snapshot(&campaign).await?, read_at: Instant::now() };
    let mut claims = ClaimSet::new(&partitioner);
    let mut invalid_claims = HashSet::default();
    let add_claim = |buyer: &str, quantity, id: &str| {
        claims.insert(buyer, quantity, id);
        if !Claim::is_valid(buyer, quantity, id) {
            invalid_claims.insert(Fingerprint::new(&partitioner, buyer, quantity, id));
        }
    };
    let decode_error = match snapshot_before.value.counter {
        CounterState::Unreadable(_) => None,
        _ => store.scan_holders(&campaign, add_claim).await?,
    };
    let mut snapshot_after = store.read_snapshot(&campaign).await?;
    if let Some(cause) = decode_error {
        snapshot_after.counter = CounterState::Unreadable(store.build_undecodable_holders_key(&campaign, cause));
    }
    Ok(HolderScan { claims, invalid_claims, snapshot_before, snapshot_after })
}
