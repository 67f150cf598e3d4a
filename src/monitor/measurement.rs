//! Detects units that an attached shop counts twice: on the counter, and again as queued, sold or parked.
//!
//! The collectors read each store at a different time, so in a fast sale their sum can exceed the total with nothing
//! wrong. Their samples only select candidates. A candidate is then read in the order ledger, queue, counter. A claim
//! moves in the opposite direction, so this order can miss a unit but cannot count one twice.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep, timeout};

use super::context::{CollectorContext, TICK};
use super::sample_cache::{Candidate, SampleCache, count_as_units, get_available_units};
use super::{Sample, StockProjection};
use crate::config::{QueueKind, QueueRole};
use crate::domain::{CampaignId, LedgerTotals, Phase, Timestamp, Units};
use crate::error::Result;
use crate::queues::Queue;
use crate::shop::{ResolvedCampaign, Shop};

/// After a measurement, the stores are left idle for this many times its duration.
const IDLE_FACTOR: u32 = 50;
const MAX_IDLE_TIME: Duration = Duration::from_secs(300);
/// How long after its end a campaign may still have messages in a shared queue.
const DRAIN_PERIOD: Duration = Duration::from_secs(3600);
/// The time that a one-off reading may spend on measurements.
const ONE_OFF_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads the stores of one campaign in the order that cannot count a unit twice.
struct Measurement<'a> {
    shop: &'a Shop,
    /// Every campaign of the shop.
    campaigns: &'a [ResolvedCampaign],
    campaign: &'a ResolvedCampaign,
    /// The largest staleness that a counted queue has reported.
    max_staleness: Duration,
    /// Time spent waiting for stale queue figures, which puts no load on a store.
    wait_time: Duration,
}

impl<'a> Measurement<'a> {
    fn new(shop: &'a Shop, campaigns: &'a [ResolvedCampaign], campaign: &'a ResolvedCampaign) -> Self {
        Self { shop, campaigns, campaign, max_staleness: Duration::ZERO, wait_time: Duration::ZERO }
    }

    /// Whether this is the only campaign that can have messages in `queue` now.
    fn is_only_producer(&self, queue: &Queue) -> bool {
        let now = Timestamp::now();
        let producers = self.campaigns.iter().filter(|other| {
            queue.config.carries_campaign(other.id())
                && other.definition.get_phase(now) != Phase::Upcoming
                && other.definition.ends_at.is_none_or(|end| now.duration_since(end) < DRAIN_PERIOD)
        });
        producers.map(ResolvedCampaign::id).eq([self.campaign.id()])
    }

    /// Reads the queues and then the counter, after `ledger` was read. Returns `None` if there is no counter.
    async fn read_after_ledger(&mut self, ledger: &LedgerTotals) -> Result<Option<StockProjection>> {
        let id = self.campaign.id();
        let mut queued = Units::ZERO;
        let mut has_uncounted_messages = false;
        for queue in self.shop.queues().list_serving(id, QueueRole::Claims) {
            let contents = queue.read_contents(queue.read_depth().await?, None).await?;
            let message_count = contents.count_possible_messages(id);
            let mut units = contents.get_waiting_units(id);
            // An exporter's lag includes transaction markers, and messages that are settled but not yet committed.
            if !matches!(queue.config.kind, QueueKind::Prometheus { .. }) {
                self.max_staleness = self.max_staleness.max(contents.depth.max_staleness);
                if message_count == contents.depth.backlog() && self.is_only_producer(queue) {
                    units = units.max(count_as_units(contents.depth.ready_count));
                }
            }
            queued += units;
            has_uncounted_messages |= count_as_units(message_count) > units;
        }
        let readings = self.shop.read_counters(&[self.campaign]).await?;
        Ok(readings.first().and_then(|reading| reading.state.as_present()).map(|counter| StockProjection {
            on_sale: counter.on_sale.at_least_zero(),
            parked: counter.parked,
            queued,
            has_uncounted_messages,
            available: get_available_units(ledger),
            released: ledger.released,
        }))
    }

    /// Scans the orders only if the cached ledger in `candidate` shows a surplus.
    async fn measure_stock(&mut self, candidate: &Candidate) -> Result<Option<StockProjection>> {
        let estimate = self.read_after_ledger(&candidate.ledger).await?;
        if !estimate.is_some_and(|estimate| estimate.get_surplus().is_positive()) {
            return Ok(estimate);
        }
        let first_scan = self.shop.ledger().sum_orders(self.campaign).await?;
        self.wait_time = self.max_staleness;
        sleep(self.wait_time).await;
        let projection = self.read_after_ledger(&first_scan).await?;
        // Units that were released, deleted or restocked since the first scan may be on the counter already.
        let second_scan = self.shop.ledger().sum_orders(self.campaign).await?;
        let returned = (second_scan.released - first_scan.released).at_least_zero()
            + (get_available_units(&second_scan) - get_available_units(&first_scan)).at_least_zero();
        Ok(projection.map(|projection| StockProjection { available: projection.available + returned, ..projection }))
    }
}

/// Measures each candidate in `cache` once. A store that fails yields no sample; its own sample reports the error.
pub(super) async fn read_projections(shop: &Shop, campaigns: &[ResolvedCampaign], cache: &SampleCache) -> Vec<Sample> {
    let started_at = Instant::now();
    let mut samples = Vec::new();
    for campaign in campaigns {
        let Some(candidate) = cache.find_candidate(shop, campaign, Timestamp::now()) else { continue };
        let Some(remaining_time) = ONE_OFF_TIMEOUT.checked_sub(started_at.elapsed()) else { break };
        let mut measurement = Measurement::new(shop, campaigns, campaign);
        if let Ok(Ok(projection)) = timeout(remaining_time, measurement.measure_stock(&candidate)).await {
            samples.push(Sample::Projection(campaign.id().clone(), projection));
        }
    }
    samples
}

/// The last measurement of a campaign that is still a candidate.
struct MeasurementRecord {
    /// The samples that it was made for, or `None` if it failed.
    candidate: Option<Candidate>,
    started_at: Instant,
}

/// Measures each candidate whose samples have changed, the least recently measured first.
pub(super) async fn run_projection_loop(context: CollectorContext) {
    let mut records = HashMap::<CampaignId, MeasurementRecord>::default();
    let mut idle_until = Instant::now();
    loop {
        sleep(TICK / 2).await;
        let campaigns = context.campaign_list.borrow().clone();
        let now = Timestamp::now();
        let mut changed = Vec::new();
        for campaign in campaigns.iter() {
            let id = campaign.id();
            match context.sample_cache.find_candidate(&context.shop, campaign, now) {
                Some(candidate) if records.get(id).is_some_and(|record| record.candidate == Some(candidate)) => {}
                Some(candidate) => changed.push((campaign, candidate)),
                None if records.remove(id).is_some() => {
                    context.send_sample(Sample::Projection(id.clone(), None), TICK).await
                }
                None => {}
            }
        }
        let next =
            changed.iter().min_by_key(|(campaign, _)| records.get(campaign.id()).map(|record| record.started_at));
        let Some((campaign, candidate)) = next.filter(|_| Instant::now() >= idle_until) else { continue };

        let started_at = Instant::now();
        let mut measurement = Measurement::new(&context.shop, &campaigns, campaign);
        let result = measurement.measure_stock(candidate).await;
        let id = campaign.id().clone();
        records.insert(id.clone(), MeasurementRecord { candidate: result.is_ok().then_some(*candidate), started_at });
        let idle_time = match result {
            Ok(projection) => {
                context.send_sample(Sample::Projection(id, projection), TICK).await;
                (started_at.elapsed().saturating_sub(measurement.wait_time) * IDLE_FACTOR).min(MAX_IDLE_TIME)
            }
            // The failed store's own collector reports the error.
            Err(_) => 10 * TICK,
        };
        idle_until = Instant::now() + idle_time;
    }
}
