//! Collects a native campaign's evidence, claim by claim, while the sale continues.
//!
//! Both stores are scanned in full, and then the buyers whose claims differ are read again. A claim moves from holder
//! to journal to ledger, so reading them in that order cannot miss a claim in flight.

mod claim_set;
mod holder_scan;

use std::time::Duration;

use claim_set::{ClaimSet, Fingerprint, OnlyIn};
use foldhash::{HashMap, HashSet};
use holder_scan::{HolderScan, Timestamped, scan_holders};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Claim, NativeShop, NativeStore, ProcessRole, RedisSnapshot};
use crate::domain::counter::DecodeError;
use crate::domain::evidence::{ClaimEvidence, Evidence};
use crate::domain::partition::Partitioner;
use crate::domain::precondition::Assumptions;
use crate::domain::{self, BuyerId, CampaignId, CounterState, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::shop::{
    CROSS_STORE_GRACE_PERIOD, ResolvedCampaign, ShopReader, merge_incomplete_checks, record_incomplete_check,
};

/// While workers run, an order is reported as expired only this long after its deadline, so they can release it.
const WORKER_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The number of scanned orders per progress update.
const PROGRESS_BATCH_SIZE: usize = 4096;

/// How a claim differs between Redis and the ledger.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mismatch {
    /// A live order has no holder.
    Missing,
    /// A holder must be given back.
    Owed,
    /// A holder has no order and is not in flight.
    Stranded,
    /// A holder has no order, and its claim may be in RabbitMQ.
    Undecided,
}

/// Compares the scans of both stores, and rechecks the mismatches.
struct EvidenceCollector<'a> {
    shop: &'a NativeShop,
    store: &'a NativeStore,
    campaign: &'a CampaignId,
    progress: &'a Progress,
    partitioner: Partitioner,
    /// The campaign's sequence number when its orders were scanned.
    sequence_number: Timestamped<i64>,
}

impl EvidenceCollector<'_> {
    async fn read_journal_fingerprints(&self) -> Result<HashSet<Fingerprint>> {
        let mut queued = HashSet::default();
        let add_claim = |buyer: &str, entry: &str| {
            queued.extend(
                Claim::split_entry(entry)
                    .map(|(quantity, id)| Fingerprint::new(&self.partitioner, buyer, quantity, id)),
            );
        };
        self.store.scan_journal(self.campaign, add_claim).await?;
        Ok(queued)
    }

    /// Reads the holders of `buyers`, the journal, their orders and their holders again, and returns the mismatches.
    async fn read_mismatches(&self, buyers: &HashSet<BuyerId>) -> Result<HashMap<Claim, Mismatch>> {
        let store = self.store;
        let campaign = self.campaign;
        let buyers = Vec::from_iter(buyers);
        let held_before: HashSet<_> = store.find_held_claims(campaign, &buyers).await?.into_iter().collect();
        let queued = self.read_journal_fingerprints().await?;
        let are_queues_drained =
            held_before.is_empty() || self.shop.queues().wait_for_queued(campaign, Assumptions::NONE).await;
        let rows: HashMap<_, _> = store
            .find_claims_by_buyer(campaign, &buyers)
            .await?
            .into_iter()
            .map(|row| (row.claim, row.state))
            .collect();
        let held_after: HashSet<_> = store.find_held_claims(campaign, &buyers).await?.into_iter().collect();

        let mut mismatches = HashMap::default();
        for claim in held_before.intersection(&held_after) {
            let fingerprint =
                Fingerprint::new(&self.partitioner, claim.buyer.as_str(), claim.quantity, claim.id.as_str());
            if queued.contains(&fingerprint) {
                continue;
            }
            let mismatch = match rows.get(claim) {
                Some(state) if state.is_live() => continue,
                Some(_) => Mismatch::Owed,
                None if are_queues_drained => Mismatch::Stranded,
                None => Mismatch::Undecided,
            };
            mismatches.insert(claim.clone(), mismatch);
        }
        let orders_without_holder = rows
            .into_iter()
            .filter(|(claim, state)| state.is_live() && !held_before.contains(claim) && !held_after.contains(claim));
        mismatches.extend(orders_without_holder.map(|(claim, _)| (claim, Mismatch::Missing)));
        Ok(mismatches)
    }

    /// Returns the time since which the current mismatches are known to have existed: the start of the scans if
    /// neither store has changed since, and otherwise now.
    async fn read_unchanged_since(&self, snapshot_before: &Timestamped<RedisSnapshot>) -> Result<Instant> {
        let now = Instant::now();
        let snapshot = self.store.read_snapshot(self.campaign).await?;
        let is_unchanged = snapshot.change_token() == snapshot_before.value.change_token()
            && snapshot.backlog == snapshot_before.value.backlog
            && self.store.read_campaign(self.campaign).await?.sequence_number == self.sequence_number.value;
        Ok(if is_unchanged { snapshot_before.read_at.max(self.sequence_number.read_at) } else { now })
    }

    /// Returns the mismatches of `mismatched_buyers` that persist across two reads at least `CROSS_STORE_GRACE_PERIOD` apart.
    async fn recheck_mismatches(
        &self,
        mismatched_buyers: HashSet<BuyerId>,
        snapshot_before: &Timestamped<RedisSnapshot>,
    ) -> Result<HashMap<Claim, Mismatch>> {
        if mismatched_buyers.is_empty() {
            return Ok(HashMap::default());
        }
        self.progress
            .begin_stage(i18n::op::rereading(i18n::format_buyer_count(mismatched_buyers.len()), self.campaign), None);
        let first_pass = self.read_mismatches(&mismatched_buyers).await?;
        if first_pass.values().all(|mismatch| *mismatch == Mismatch::Undecided) {
            return Ok(first_pass);
        }
        sleep_until(self.read_unchanged_since(snapshot_before).await? + CROSS_STORE_GRACE_PERIOD).await;
        let mut second_pass =
            self.read_mismatches(&first_pass.keys().map(|claim| claim.buyer.clone()).collect()).await?;
        second_pass.retain(|claim, mismatch| {
            first_pass.get(claim).is_some_and(|earlier| {
                earlier == mismatch || *earlier == Mismatch::Undecided || *mismatch == Mismatch::Undecided
            })
        });
        // A holder whose claim id belongs to another claim can never be settled, so it must be given back.
        let stranded: Vec<_> = second_pass
            .iter()
            .filter(|(_, mismatch)| **mismatch == Mismatch::Stranded)
            .map(|(claim, _)| &claim.id)
            .collect();
        let owners: HashMap<_, _> = self
            .store
            .find_claims_by_id(self.campaign, &stranded)
            .await?
            .into_iter()
            .map(|row| (row.claim.id.clone(), row.claim))
            .collect();
        for (claim, mismatch) in second_pass.iter_mut().filter(|(_, mismatch)| **mismatch == Mismatch::Stranded) {
            if owners.get(&claim.id).is_some_and(|owner| owner != claim) {
                *mismatch = Mismatch::Owed;
            }
        }
        Ok(second_pass)
    }

    /// Rescans the holders to check whether the `invalid_claims` persist. A worker gives back a malformed claim as soon
    /// as it reads it, and a lookup by buyer cannot find one.
    async fn recheck_invalid_claims(
        &self,
        mut invalid_claims: Vec<(Fingerprint, BuyerId)>,
        claims: &mut ClaimEvidence,
    ) -> Result<()> {
        if invalid_claims.is_empty() || claims.counter.as_present().is_none() {
            return Ok(());
        }
        let are_queues_drained = self.shop.queues().wait_for_queued(self.campaign, Assumptions::NONE).await;
        sleep(CROSS_STORE_GRACE_PERIOD).await;
        let rescan = scan_holders(self.store.clone(), self.campaign.clone(), self.partitioner.clone()).await?;
        invalid_claims.retain(|(claim, _)| rescan.invalid_claims.contains(claim));
        if let CounterState::Unreadable(_) = rescan.snapshot_after.counter {
            claims.counter = rescan.snapshot_after.counter;
        } else if !are_queues_drained {
            claims
                .unclassified
                .extend(invalid_claims.into_iter().map(|(_, buyer)| domain::Claim::new(buyer, Units::ZERO)));
        } else if !invalid_claims.is_empty() {
            claims.counter = CounterState::Unreadable(
                self.store.build_undecodable_holders_key(self.campaign, DecodeError::NotAClaim),
            );
        }
        Ok(())
    }

    /// Compares `holders` with the `live` orders, whose quantities total `ordered_units`.
    async fn build_claim_evidence(
        &self,
        holders: HolderScan,
        live: ClaimSet,
        ordered_units: Units,
    ) -> Result<ClaimEvidence> {
        let HolderScan { claims: holder_claims, invalid_claims, snapshot_before, snapshot_after: mut snapshot } =
            holders;
        let is_unchanged = snapshot_before.value.change_token() == snapshot.change_token();
        let is_readable = !matches!(snapshot.counter, CounterState::Unreadable(_));
        let queued = if is_readable { self.read_journal_fingerprints().await? } else { HashSet::default() };
        let mut mismatched_buyers = HashSet::default();
        let mut invalid_mismatches = Vec::new();
        let scanned_units = holder_claims.compare(live, |only_in, buyer, claim| {
            let is_mismatch = match only_in {
                OnlyIn::Redis => is_readable && !queued.contains(&claim),
                // A missing counter explains the holders that were lost with it.
                OnlyIn::Ledger => snapshot.counter.as_present().is_some(),
            };
            if is_mismatch && invalid_claims.contains(&claim) {
                invalid_mismatches.push((claim, BuyerId::from_bytes(buyer)));
            } else if is_mismatch {
                mismatched_buyers.insert(BuyerId::from_bytes(buyer));
            }
        });
        drop(queued);
        let fence = snapshot.fencing_token.clone();
        let miscount = if is_unchanged { snapshot.held_units - scanned_units } else { Units::ZERO };
        let mut campaign_row = self.store.read_campaign(self.campaign).await?;
        if snapshot.counter.as_present().is_some() && snapshot.total != campaign_row.definition.total {
            // A resize writes to Redis shortly after SQL.
            sleep(CROSS_STORE_GRACE_PERIOD).await;
            snapshot = self.store.read_snapshot(self.campaign).await?;
        }
        if snapshot.version > campaign_row.version {
            campaign_row = self.store.read_campaign(self.campaign).await?;
        }
        let held = snapshot.held_units - miscount;
        let mut claims = ClaimEvidence {
            surplus: snapshot
                .counter
                .units()
                .map(|counter| counter + held - campaign_row.definition.total)
                .unwrap_or_default(),
            counter: snapshot.counter,
            expiries: snapshot.expiries,
            held_sum_drift: miscount,
            fencing_token: fence,
            unordered: (scanned_units - ordered_units).at_least_zero(),
            ..ClaimEvidence::default()
        };
        for (claim, mismatch) in self.recheck_mismatches(mismatched_buyers, &snapshot_before).await? {
            let list = match mismatch {
                Mismatch::Missing => &mut claims.missing,
                Mismatch::Owed => &mut claims.not_given_back,
                Mismatch::Stranded => &mut claims.stranded,
                Mismatch::Undecided => &mut claims.unclassified,
            };
            list.push(claim.into());
        }
        self.recheck_invalid_claims(invalid_mismatches, &mut claims).await?;
        Ok(claims)
    }

    /// Rereads the buyers whose `live` orders exceed `limit`, and returns the excess units of each.
    async fn read_limit_excess(&self, live: &mut ClaimSet, limit: Option<Units>) -> Result<Vec<domain::Claim>> {
        let Some(limit) = limit else { return Ok(Vec::new()) };
        let mut units_by_buyer = HashMap::<_, Units>::default();
        for row in self
            .store
            .find_claims_by_buyer(self.campaign, &live.find_buyers_over_limit(limit).iter().collect::<Vec<_>>())
            .await?
        {
            *units_by_buyer.entry(row.claim.buyer).or_default() +=
                if row.state.is_live() { row.claim.quantity } else { Units::ZERO };
        }
        Ok(units_by_buyer.into_iter().map(|(buyer, units)| domain::Claim::new(buyer, units - limit)).collect())
    }
}

/// Reads every store for a reconcile of `resolved`. An unreadable Redis or queue is recorded in the evidence.
pub async fn collect_evidence(shop: &NativeShop, resolved: &ResolvedCampaign, progress: &Progress) -> Result<Evidence> {
    let store = shop.store();
    let campaign = resolved.id();
    let partitioner = Partitioner::default();
    let mut incomplete_checks = Vec::new();
    progress.begin_stage(i18n::op::reading(campaign), None);
    let holders =
        AbortOnDropHandle::new(tokio::spawn(scan_holders(store.clone(), campaign.clone(), partitioner.clone())));
    let mut live = ClaimSet::new(&partitioner);
    let mut row_count = 0;
    let mut first_row_at = None;
    let add_claim = |buyer: &str, quantity, id: &str| {
        first_row_at.get_or_insert_with(Instant::now);
        live.insert(buyer, quantity, id);
        row_count += 1;
        if row_count % PROGRESS_BATCH_SIZE == 0 {
            progress.advance(PROGRESS_BATCH_SIZE);
        }
    };
    let (campaign_row, ledger) = store.scan_live_orders(campaign, add_claim).await?;

    let sequence_number =
        Timestamped { value: campaign_row.sequence_number, read_at: first_row_at.unwrap_or_else(Instant::now) };
    let collector = EvidenceCollector { shop, store, campaign, progress, partitioner, sequence_number };
    let now =
        record_incomplete_check(store.read_redis_time().await, &mut incomplete_checks).unwrap_or_else(Timestamp::now);
    let mut evidence = Evidence::from_ledger(campaign_row.to_campaign(), now, ledger);
    evidence.settings_version = campaign_row.version;
    evidence.over_limit = collector.read_limit_excess(&mut live, campaign_row.definition.buyer_limit).await?;
    let holders = holders.await.map_err(|cause| Error::failed(i18n::internal(cause)))?;
    evidence.claim_evidence = record_incomplete_check(
        async { collector.build_claim_evidence(holders?, live, ledger.live_units()).await }.await,
        &mut incomplete_checks,
    );
    (evidence.in_flight, evidence.incomplete_checks) =
        shop.queues().read_in_flight_claims(campaign, false, Assumptions::NONE).await;

    let mut cutoff = record_incomplete_check(shop.read_expiry_cutoff(resolved).await, &mut incomplete_checks).flatten();
    if cutoff.is_some()
        && evidence.claim_evidence.is_some()
        && record_incomplete_check(store.list_processes(ProcessRole::Workers).await, &mut incomplete_checks)
            .is_some_and(|workers| !workers.is_empty())
    {
        cutoff = cutoff.map(|cutoff| cutoff - WORKER_GRACE_PERIOD);
    }
    merge_incomplete_checks(&mut evidence, incomplete_checks);
    evidence.excess_orders = shop.ledger().list_excess_orders(resolved, &ledger).await?;
    evidence.expired_orders = shop.ledger().list_expired_orders(resolved, &ledger, cutoff).await?;
    Ok(evidence)
}
