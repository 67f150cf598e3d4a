//! Collects the evidence for one campaign while the sale continues.
//!
//! No snapshot spans Redis and SQL. The counter is therefore read between two passes over the buyers, and
//! only units that both passes find are compared with it. The second pass is a full scan only if the first
//! suggests that the counter is wrong; otherwise only the mismatched buyers are read again.

mod holder_expiry;
mod holder_format;
mod recheck;

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::AttachedShop;
use super::counter::CounterSample;
use super::holders::HolderResult;
use crate::domain::buyer_table::{BuyerRecordBuffer, BuyerTable, ScanPass};
use crate::domain::diagnose::diagnose;
use crate::domain::evidence::{BacklogStatus, BuyerEvidence, CounterProbe, Evidence};
use crate::domain::expiry::ExpiryRule;
use crate::domain::holder::{BuyerUnits, HolderWriteTime};
use crate::domain::ids::is_number;
use crate::domain::precondition::Assumptions;
use crate::domain::total_doubt::TotalOrigin;
use crate::domain::{
    BuyerId, Claim, CounterState, FindingKind, IncompleteCheck, LedgerTotals, Phase, Timestamp, Units,
};
use crate::error::{Error, Result};
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::shop::expiry::describe_ambiguous_zone;
use crate::shop::keys::HolderKeys;
use crate::shop::{
    CROSS_STORE_GRACE_PERIOD, CounterReading, OrderFilter, OrderRow, ResolvedCampaign, ShopReader,
    merge_incomplete_checks, record_incomplete_check,
};
use crate::stores::sql::IdType;

/// Maximum number of samples of a counter that is changing.
const MAX_PROBE_COUNT: usize = 10;
const PROBE_INTERVAL: Duration = Duration::from_millis(15);
/// The number of orders per progress update, and of buyers per holder lookup.
const SCAN_BATCH_SIZE: usize = 4096;

/// Maximum number of times that the ledger is read again to confirm a drift of the stock row.
const MAX_DRIFT_RECHECK_COUNT: usize = 3;

/// The state of one reconcile.
struct EvidenceCollector<'a> {
    shop: &'a AttachedShop,
    campaign: &'a ResolvedCampaign,
    assumptions: Assumptions,
    progress: &'a Progress,
    buyer_table: BuyerTable,
    buyer_type: Option<IdType>,
    /// Everything that the first pass read was written before this instant.
    first_pass_at: Instant,
    /// Whether any holder was found, including those of peer campaigns.
    has_holders: bool,
}

/// The result of one pass over the orders and holders.
struct ScanResult {
    ledger: LedgerTotals,
    holder_result: HolderResult<()>,
}

/// Implements [`ShopReader::collect_evidence`].
pub async fn collect_evidence(
    shop: &AttachedShop,
    campaign: &ResolvedCampaign,
    assumptions: Assumptions,
    progress: &Progress,
) -> Result<Evidence> {
    let collector = EvidenceCollector {
        shop,
        campaign,
        assumptions,
        has_holders: false,
        progress,
        buyer_table: BuyerTable::default(),
        buyer_type: None,
        first_pass_at: Instant::now(),
    };
    collector.collect().await
}

impl EvidenceCollector<'_> {
    async fn collect(mut self) -> Result<Evidence> {
        let shop = self.shop;
        let campaign = self.campaign;
        let mut incomplete_checks = Vec::new();
        let cutoff = shop.read_expiry_cutoff(campaign).await?;
        let initial_probe = record_incomplete_check(shop.sample_counter(campaign).await, &mut incomplete_checks);
        let is_redis_reachable = initial_probe.is_some();
        let initial_probe = initial_probe.flatten().map(|sample| sample.probe);

        self.progress.begin_stage(i18n::op::reading(campaign.id()), None);
        let ScanResult { ledger, holder_result } = self.scan_stores(ScanPass::First, initial_probe.is_some()).await?;
        let started_at = std::mem::replace(&mut self.first_pass_at, Instant::now());
        let mut evidence = Evidence {
            over_limit: self.list_over_limit_claims(),
            has_counter: campaign.keys.counter.is_some(),
            ..Evidence::from_ledger(campaign.definition.clone(), Timestamp::now(), ledger)
        };
        match initial_probe {
            Some(initial_probe) => {
                let result = self.add_redis_evidence(&mut evidence, initial_probe, started_at, holder_result).await;
                if record_incomplete_check(result, &mut incomplete_checks).is_none() {
                    evidence.buyer_evidence = None;
                }
            }
            None => {
                (evidence.in_flight, evidence.incomplete_checks) =
                    shop.queues().read_in_flight_claims(campaign.id(), false, self.assumptions).await
            }
        }
        // A sold-out flag cannot be evaluated without its counter.
        if is_redis_reachable && (initial_probe.is_none() || evidence.buyer_evidence.is_some()) {
            evidence.sold_out_flags =
                record_incomplete_check(self.read_persistent_sold_out_flags().await, &mut incomplete_checks)
                    .unwrap_or_default();
        }
        let lacks_counter = evidence.buyer_evidence.as_ref().is_some_and(|stock| stock.counter.is_missing());
        if lacks_counter
            && ledger.live_units().is_positive()
            && campaign.definition.get_phase(Timestamp::now()) == Phase::Upcoming
        {
            incomplete_checks
                .push(IncompleteCheck::Precondition(i18n::precondition::orders_before_start(campaign.id())));
        }
        merge_incomplete_checks(&mut evidence, incomplete_checks);
        self.add_order_evidence(&mut evidence, cutoff).await?;
        Ok(evidence)
    }

    /// Reads all orders and, if `include_holders` is true, all holders into the buyer table for `pass`.
    async fn scan_stores(&mut self, pass: ScanPass, include_holders: bool) -> Result<ScanResult> {
        let holders = self.campaign.keys.holders.as_ref().filter(|_| include_holders);
        // Finding per-buyer keys requires a scan of the whole keyspace, which is only needed to find stranded claims.
        let may_have_stranded_claims = self
            .shop
            .get_holder_semantics(self.campaign)
            .is_some_and(|holding| holding.write_time == HolderWriteTime::Deducted);
        let scanned_holders = holders.filter(|holders| holders.get_shared_key().is_some() || may_have_stranded_claims);
        let scan_task = scanned_holders.cloned().map(|holders| {
            let shop = self.shop.clone();
            let campaign = self.campaign.clone();
            let mut buffer = self.buyer_table.create_buffer();
            AbortOnDropHandle::new(tokio::spawn(async move {
                (shop.scan_holders(&campaign, &holders, &mut buffer).await, buffer)
            }))
        });
        let mut order_buffer = self.buyer_table.create_buffer();
        let mut row_count = 0;
        let record_order = |order: &OrderRow<'_>| {
            order_buffer.add_order(order.buyer, order.state, order.quantity);
            row_count += 1;
            if row_count % SCAN_BATCH_SIZE == 0 {
                self.progress.advance(SCAN_BATCH_SIZE);
            }
        };
        let (ledger, buyer_type) =
            self.shop.ledger().scan_orders(self.campaign, &OrderFilter::All, record_order).await?;
        self.buyer_type = self.buyer_type.or(buyer_type);
        let mut holder_result = if let Some(scan_task) = scan_task {
            let (holder_result, buffer) = scan_task.await.map_err(|cause| Error::failed(i18n::internal(cause)))?;
            self.buyer_table.merge_buffers(pass, [order_buffer, buffer]);
            holder_result
        } else {
            self.buyer_table.merge_buffers(pass, [order_buffer]);
            let mut buffer = self.buyer_table.create_buffer();
            let holder_result = self.look_up_known_buyers(holders, &mut buffer).await;
            self.buyer_table.merge_buffers(pass, [buffer]);
            holder_result
        };
        if let (Some(holders), Some(holding), Ok(Ok(()))) =
            (holders, self.shop.get_holder_semantics(self.campaign), &holder_result)
        {
            self.has_holders |= self.buyer_table.filter_buyers(|units| units.held.is_positive()).next().is_some();
            for (buyer, peer_units) in self.shop.read_peer_units(self.campaign, &OrderFilter::All).await? {
                let own_units = self.buyer_table.get_units(pass, &buyer);
                self.buyer_table.set_units(
                    pass,
                    &buyer,
                    BuyerUnits { held: holding.exclude_peer_units(own_units, peer_units), ..own_units },
                );
            }
            if pass == ScanPass::First
                && let Some(error) = self.find_holder_format_error(holders, holding, &ledger).await
            {
                holder_result = Ok(Err(error));
            }
        }
        // If buyer ids are numbers, a key such as `sale:7:info` is not a holder.
        if self.buyer_type == Some(IdType::Number)
            && scanned_holders.is_some_and(|holders| holders.get_shared_key().is_none())
        {
            self.buyer_table.clear_invalid_holders(pass, |buyer| !is_number(buyer));
        }
        Ok(ScanResult { ledger, holder_result })
    }

    /// Reads the holders of the buyers that have orders, without scanning the keyspace.
    async fn look_up_known_buyers(
        &self,
        holders: Option<&HolderKeys>,
        buffer: &mut BuyerRecordBuffer,
    ) -> HolderResult<()> {
        let Some(holders) = holders else { return Ok(Ok(())) };
        let mut known_buyers = self.buyer_table.iter_buyers();
        loop {
            let buyers: Vec<_> = known_buyers.by_ref().take(SCAN_BATCH_SIZE).map(|(buyer, _)| buyer).collect();
            let result = self.shop.record_buyer_holders(holders, &buyers, buffer).await?;
            if buyers.is_empty() || result.is_err() {
                return Ok(result);
            }
        }
    }

    /// Returns each buyer's live units above the campaign's limit.
    fn list_over_limit_claims(&self) -> Vec<Claim> {
        let Some(limit) = self.campaign.definition.buyer_limit else { return Vec::new() };
        let buyers_over_limit = self.buyer_table.filter_buyers(|units| units.live > limit);
        buyers_over_limit.map(|(buyer, units)| Claim::new(BuyerId::from_bytes(buyer), units.live - limit)).collect()
    }

    async fn read_probe(&self) -> Result<Option<CounterProbe>> {
        Ok(self.shop.sample_counter(self.campaign).await?.and_then(|sample| sample.probe))
    }

    /// Samples the counter once if it still equals `initial_probe`, and otherwise up to `MAX_PROBE_COUNT` times.
    async fn probe_counter(&self, initial_probe: Option<CounterProbe>) -> Result<(CounterReading, Vec<CounterProbe>)> {
        let Some(CounterSample { reading, probe: Some(first) }) = self.shop.sample_counter(self.campaign).await? else {
            return Ok((self.shop.require_counter(self.campaign).await?, Vec::new()));
        };
        let mut probes = vec![first];
        while Some(first) != initial_probe && probes.len() < MAX_PROBE_COUNT {
            sleep(PROBE_INTERVAL).await;
            let Some(probe) = self.read_probe().await? else { break };
            probes.push(probe);
        }
        Ok((reading, probes))
    }

    /// Adds the counter, the rechecked holders and the in-flight claims to `evidence`.
    async fn add_redis_evidence(
        &mut self,
        evidence: &mut Evidence,
        initial_probe: Option<CounterProbe>,
        started_at: Instant,
        holder_result: HolderResult<()>,
    ) -> Result<()> {
        let (CounterReading { state: mut counter, may_be_paused, .. }, probes) =
            self.probe_counter(initial_probe).await?;
        // If the counter is unchanged, everything that the first pass read existed when it started.
        if initial_probe.is_some() && probes.first().copied() == initial_probe {
            self.first_pass_at = started_at;
        }
        let holding = self.shop.get_holder_semantics(self.campaign);
        self.buyer_table.copy_first_pass();
        let recheck = match holder_result? {
            Ok(()) => self.recheck_mismatches(&counter, initial_probe).await?,
            Err(unreadable) => Err(unreadable),
        };
        let recheck = recheck.unwrap_or_else(|unreadable| {
            counter = CounterState::Unreadable(unreadable);
            Default::default()
        });
        let mut expiries = self.shop.read_campaign_expiries(self.campaign).await?;
        expiries.extend(self.find_expiring_holders().await?);
        let is_unchanged = probes.first().copied() == initial_probe && self.read_probe().await? == initial_probe;
        let taken = self.buyer_table.compute_deduction_bounds(holding);
        let disagreements = recheck.confirmed;
        let is_missing = |units| holding.is_some_and(|holding| holding.compute_mismatch(units).missing.is_positive());
        let incomplete_holders =
            self.campaign.keys.holders.as_ref().filter(|_| disagreements.iter().any(|(_, units)| is_missing(*units)));
        let has_opaque_holders = match incomplete_holders {
            Some(holders) => self.has_opaque_flags(holders).await?,
            None => false,
        };
        evidence.buyer_evidence = Some(BuyerEvidence {
            counter,
            expiries,
            probes,
            is_quiescent: is_unchanged,
            may_be_paused,
            holder_semantics: holding,
            deduction_bounds: taken,
            mismatches: disagreements,
            unclassified_count: recheck.undecided_count,
            absent_holders_key: incomplete_holders.filter(|_| !self.has_holders).map(HolderKeys::describe),
            has_opaque_holders,
        });
        (evidence.in_flight, evidence.incomplete_checks) =
            self.shop.queues().read_in_flight_claims(self.campaign.id(), is_unchanged, self.assumptions).await;

        let first_diagnosis = diagnose(evidence);
        let is_counter_finding = |kind| matches!(kind, FindingKind::CounterHigh | FindingKind::CounterLow);
        if first_diagnosis.findings.iter().any(|finding| is_counter_finding(finding.kind)) {
            self.run_second_pass(evidence, initial_probe).await?;
        }
        let has_gap = |check: &IncompleteCheck| {
            matches!(check, IncompleteCheck::Shortfall(_) | IncompleteCheck::UnclassifiedBuyers(_))
        };
        if evidence.in_flight.backlog == BacklogStatus::Unknown
            && evidence.incomplete_checks.is_empty()
            && first_diagnosis.incomplete_checks.iter().any(has_gap)
        {
            evidence.incomplete_checks.push(IncompleteCheck::QueuesUndeclared);
        }
        Ok(())
    }

    /// Scans both stores again, to confirm that the counter is too high or too low.
    async fn run_second_pass(&mut self, evidence: &mut Evidence, initial_probe: Option<CounterProbe>) -> Result<()> {
        self.progress.begin_stage(i18n::op::reading_again(self.campaign.id()), None);
        sleep(CROSS_STORE_GRACE_PERIOD).await;
        // The queues are read first: a message that is consumed after this is an order by the second pass.
        let is_unchanged = evidence.buyer_evidence.as_ref().is_some_and(|stock| stock.is_quiescent);
        (evidence.in_flight, evidence.incomplete_checks) =
            self.shop.queues().read_in_flight_claims(self.campaign.id(), is_unchanged, self.assumptions).await;
        self.buyer_table.clear_second_pass();
        let ScanResult { ledger, holder_result } = self.scan_stores(ScanPass::Second, true).await?;
        let decode_result = holder_result?;
        let final_probe = self.read_probe().await?;
        if let Some(stock) = &mut evidence.buyer_evidence {
            stock.is_quiescent &= final_probe == initial_probe
                && ledger.live_units() == evidence.ledger.live_units()
                && ledger.released == evidence.ledger.released;
            stock.deduction_bounds = self.buyer_table.compute_deduction_bounds(stock.holder_semantics);
            if let Err(unreadable) = decode_result {
                stock.counter = CounterState::Unreadable(unreadable);
            }
        }
        Ok(())
    }

    /// Returns the sold-out flags that are still set after the grace period. A shop clears them shortly after a
    /// restock.
    async fn read_persistent_sold_out_flags(&self) -> Result<Vec<String>> {
        if self.shop.read_sold_out_flags(self.campaign).await?.is_empty() {
            return Ok(Vec::new());
        }
        sleep_until(self.first_pass_at + CROSS_STORE_GRACE_PERIOD).await;
        // A flag is correct if the last units were sold during the scan.
        let is_sold_out = self.read_probe().await?.is_some_and(|probe| !probe.counter.is_positive())
            || self.campaign.keys.counter.is_none()
                && !self.shop.ledger().sum_orders(self.campaign).await?.unsold_units().is_positive();
        if is_sold_out { Ok(Vec::new()) } else { self.shop.read_sold_out_flags(self.campaign).await }
    }

    /// Adds the rechecks of a drifted stock row, the excess orders, and the orders that expired before `cutoff`.
    async fn add_order_evidence(&self, evidence: &mut Evidence, cutoff: Option<Timestamp>) -> Result<()> {
        let ledger = evidence.ledger;
        if ledger.drift() != Units::ZERO {
            for _ in 0..MAX_DRIFT_RECHECK_COUNT {
                sleep(CROSS_STORE_GRACE_PERIOD).await;
                let latest_ledger = self.shop.ledger().sum_orders(self.campaign).await?;
                evidence.later_ledgers.push(latest_ledger);
                if latest_ledger == ledger || latest_ledger.drift() == Units::ZERO {
                    break;
                }
            }
            let overruled_total = record_incomplete_check(
                self.shop.state().find_overruled_total(self.campaign.id()).await,
                &mut evidence.incomplete_checks,
            )
            .flatten();
            evidence.total_origin = Some(TotalOrigin { is_recorded: !self.campaign.ledger_has_total, overruled_total });
        }
        // Repeated rows would explain these findings, and reading whole orders fails on a repeated id.
        let may_have_repeats = !evidence.over_limit.is_empty() || ledger.drift().is_positive();
        if may_have_repeats && !ledger.oversold_units().is_positive() {
            self.shop.ledger().read_orders(self.campaign, &OrderFilter::All, drop).await?;
        }
        evidence.excess_orders = self.shop.ledger().list_excess_orders(self.campaign, &ledger).await?;
        let list_expired_orders = || self.shop.ledger().list_expired_orders(self.campaign, &ledger, cutoff);
        evidence.expired_orders = list_expired_orders().await?;
        // The shop's own job may be releasing them right now.
        if !evidence.expired_orders.is_empty() && self.first_pass_at.elapsed() < CROSS_STORE_GRACE_PERIOD {
            sleep_until(self.first_pass_at + CROSS_STORE_GRACE_PERIOD).await;
            evidence.expired_orders = list_expired_orders().await?;
        }
        if let Some(cutoff) = cutoff.filter(|_| !evidence.expired_orders.is_empty())
            && let Some(zone) = self.shop.read_alternative_zone(self.campaign).await?
        {
            let rule = ExpiryRule { cutoff, alternative_zone: Some(zone) };
            let doubtful_count = evidence.expired_orders.extract_if(.., |order| rule.is_doubtful(order)).count();
            if doubtful_count > 0 {
                evidence.incomplete_checks.push(IncompleteCheck::Precondition(describe_ambiguous_zone(
                    self.shop.config(),
                    zone,
                    doubtful_count,
                )));
            }
        }
        Ok(())
    }
}
