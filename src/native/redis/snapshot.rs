//! Reads a campaign's keys.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::CLAIMS_PER_SCRIPT;
use super::scripts::SNAPSHOT;
use crate::domain::counter::{DecodeError, parse_stored_units};
use crate::domain::{BuyerId, CampaignId, Counter, CounterState, Timestamp, UndecodableKey, Units};
use crate::error::{ErrorKind, Result};
use crate::native::NativeStore;
use crate::native::claim::{Claim, decode_stored_text};
use crate::stores::redis::{ScanEvent, ScanTarget};

const MAX_CONCURRENT_SNAPSHOTS: usize = 100;

/// A campaign's keys at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedisSnapshot {
    /// `Missing` also if the holders key or the settings key is missing.
    pub counter: CounterState,
    /// The sum of held units, as recorded in the reserved field of the holders hash.
    pub held_units: Units,
    /// Each key that has a TTL, with its expiry time.
    pub expiries: Vec<(String, Timestamp)>,
    /// The time of the snapshot, by Redis's clock.
    pub taken_at: Timestamp,
    pub has_journal: bool,
    /// The number of claims in the journal.
    pub backlog: u64,
    /// The number of claims in the journal that a worker has read.
    pub unacknowledged: u64,
    /// The number of claims accepted so far.
    pub accepted_count: u64,
    pub total: Units,
    /// The version of the settings.
    pub version: i64,
    /// The token of a pause that the ledger may not have recorded yet.
    pub pause_token: Option<String>,
    pub is_paused: bool,
    /// The fencing token, which every preload and recount replaces.
    pub fencing_token: String,
    /// The net change of the counter from causes other than buyers' claims.
    pub counter_adjustment: Units,
    pub reconcile_request_count: i64,
    /// The number of changes other than buyers' claims.
    change_count: i64,
}

/// A value that is equal in two snapshots only if no holder changed between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChangeToken {
    accepted_count: u64,
    change_count: i64,
    held_units: Units,
    fence: String,
}

/// The reply of `standing.lua`. [`RedisSnapshot::from_reply`] names its elements.
type SnapshotReply = (usize, i64, Option<Vec<u8>>, Option<i64>, Option<u64>, Vec<i64>, HashMap<String, String>);

impl RedisSnapshot {
    fn from_reply(keys: [String; 4], reply: SnapshotReply) -> Self {
        let (wrong_type_position, time_ms, stored_counter, held, entry_count, ttls, mut settings) = reply;
        let time = Timestamp::from_millis(time_ms);
        let pause_token = settings.remove("halt");
        // The settings of a campaign that is not loaded are absent, and read as empty or zero.
        let fence = settings.remove("fence").unwrap_or_default();
        let get_setting = |name| settings.get(name).and_then(|value| value.parse::<i64>().ok()).unwrap_or(0);
        let clamp_count = |count: i64| count.max(0).unsigned_abs();
        let compute_expiry = |ttl: &i64| time.add_ttl(*ttl);
        let is_paused = pause_token.is_some() || get_setting("paused") == 1;
        let undecodable = |key: &String, cause| CounterState::Unreadable(UndecodableKey { key: key.clone(), cause });
        // The position counts from 1, and is 0 if every key has the expected type.
        let wrong_type_key = wrong_type_position.checked_sub(1).and_then(|index| keys.get(index));
        let counter = match (wrong_type_key, stored_counter.as_deref().map(parse_stored_units)) {
            (Some(key), _) => undecodable(key, DecodeError::WrongType),
            (_, Some(Err(cause))) => undecodable(&keys[0], cause),
            (_, Some(Ok(raw))) if held.is_some() && get_setting("version") > 0 => CounterState::Present(Counter {
                raw,
                on_sale: if is_paused { Units::ZERO } else { raw },
                parked: is_paused.then_some(raw),
                expires_at: ttls.first().and_then(compute_expiry),
            }),
            _ => CounterState::Missing,
        };
        let backlog = match entry_count {
            None | Some(0) => 0,
            Some(entry_count) => entry_count.max(clamp_count(get_setting("accepted") - get_setting("acknowledged"))),
        };
        Self {
            counter,
            held_units: held.map_or(Units::ZERO, Units),
            expiries: keys.into_iter().zip(&ttls).filter_map(|(key, ttl)| Some((key, compute_expiry(ttl)?))).collect(),
            taken_at: time,
            has_journal: entry_count.is_some(),
            backlog,
            unacknowledged: clamp_count(get_setting("taken") - get_setting("acknowledged")).min(backlog),
            accepted_count: clamp_count(get_setting("accepted")),
            total: Units(get_setting("total")),
            version: get_setting("version"),
            pause_token,
            is_paused,
            fencing_token: fence,
            counter_adjustment: Units(get_setting("moved")),
            reconcile_request_count: get_setting("doubts"),
            change_count: get_setting("changes"),
        }
    }

    /// Whether Redis has no counter, no expiring key and no unsettled claim of the campaign.
    pub fn is_empty(&self) -> bool {
        self.expiries.is_empty() && self.backlog == 0 && self.counter.is_missing()
    }

    pub fn change_token(&self) -> ChangeToken {
        ChangeToken {
            accepted_count: self.accepted_count,
            change_count: self.change_count,
            held_units: self.held_units,
            fence: self.fencing_token.clone(),
        }
    }
}

impl NativeStore {
    /// Describes the holders key of `campaign` as undecodable because of `cause`.
    pub fn build_undecodable_holders_key(&self, campaign: &CampaignId, cause: DecodeError) -> UndecodableKey {
        UndecodableKey { key: self.build_holders_key(campaign), cause }
    }

    pub async fn read_snapshot(&self, campaign: &CampaignId) -> Result<RedisSnapshot> {
        Ok(RedisSnapshot::from_reply(
            self.build_campaign_keys(campaign),
            self.redis().run_read_only_script(&self.prepare_script(&SNAPSHOT, campaign)).await?,
        ))
    }

    pub async fn read_snapshots(&self, campaigns: &[&CampaignId]) -> Result<Vec<RedisSnapshot>> {
        self.read_each_snapshot(campaigns).await.into_iter().collect()
    }

    /// Returns one result per campaign, so that a cluster node's failure affects only its own campaigns.
    pub async fn read_each_snapshot(&self, campaigns: &[&CampaignId]) -> Vec<Result<RedisSnapshot>> {
        let mut snapshots: Vec<Result<RedisSnapshot>> = Vec::with_capacity(campaigns.len());
        // The first campaign is read alone, so that the others find the connection open and the script loaded.
        let (first, others) = campaigns.split_at(campaigns.len().min(1));
        for page in [first].into_iter().chain(others.chunks(MAX_CONCURRENT_SNAPSHOTS)) {
            if let Some(Err(error)) = snapshots.last()
                && error.kind == ErrorKind::Unreachable
                && !self.is_cluster()
            {
                snapshots.resize(campaigns.len(), Err(error.clone()));
                break;
            }
            let reads: Vec<_> = page.iter().map(|campaign| self.read_snapshot(campaign)).collect();
            snapshots.extend(join_all(reads).await);
        }
        snapshots
    }

    /// Calls `visit` with the buyer, quantity and id of each held claim, including invalid ones. A claim that is held
    /// throughout the scan is visited at least once. Returns the decode error of the holders, if any.
    pub async fn scan_holders(
        &self,
        campaign: &CampaignId,
        mut visit: impl FnMut(&str, Units, &str) + Send,
    ) -> Result<Option<DecodeError>> {
        let mut scan = self.redis().scan(ScanTarget::Hash(self.build_holders_key(campaign)));
        let mut decode_error = None;
        loop {
            let page = match scan.next().await? {
                ScanEvent::Page(page) => page,
                ScanEvent::End => return Ok(decode_error),
                ScanEvent::WrongType => return Ok(Some(DecodeError::WrongType)),
            };
            for [buyer, holder] in page.as_chunks().0.iter().filter(|[buyer, _]| !buyer.is_empty()) {
                let buyer = decode_stored_text(buyer);
                for entry in decode_stored_text(holder).split(' ') {
                    match Claim::split_entry(entry) {
                        Some((quantity, id)) => visit(&buyer, quantity, id),
                        None => decode_error = Some(DecodeError::NotAClaim),
                    }
                }
            }
        }
    }

    /// Returns the claims that Redis holds for `buyers`.
    pub async fn find_held_claims(&self, campaign: &CampaignId, buyers: &[&BuyerId]) -> Result<Vec<Claim>> {
        let key = self.build_holders_key(campaign);
        let mut claims = Vec::new();
        for page in buyers.chunks(CLAIMS_PER_SCRIPT) {
            let buyers: Vec<_> = page.iter().map(|buyer| buyer.as_str()).collect();
            let holders: Vec<Option<Vec<u8>>> = self.redis().read(redis::cmd("HMGET").arg(&key).arg(&buyers)).await?;
            for (buyer, holder) in buyers.into_iter().zip(holders) {
                let entries = decode_stored_text(holder.as_deref().unwrap_or(b""));
                claims.extend(entries.split(' ').filter_map(|entry| Claim::parse(buyer, entry)));
            }
        }
        Ok(claims)
    }
}
