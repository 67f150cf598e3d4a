//! Polls the sources. Each has its own task, so that a slow source does not delay the others.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::context::{CollectorContext, FocusedCampaign, TICK};
use super::measurement::{read_projections, run_projection_loop};
use super::sample_cache::SampleCache;
use super::scan_scheduler::run_scan_loop;
use super::{CampaignListSample, MonitorState, Sample, ServerSample, ServiceReading, TimestampedSample};
use crate::domain::{CampaignId, Timestamp, Units};
use crate::error::Result;
use crate::shop::{CampaignCatalog, CounterReading, ResolvedCampaign, Shop};
use crate::stores::redis::{Redis, ignore_permission_error};

/// The interval between reads of the campaign list, as a multiple of the last read's duration.
const IDLE_FACTOR: u32 = 20;
const MAX_CAMPAIGN_LIST_INTERVAL: Duration = Duration::from_secs(30);
/// The maximum number of counters read per tick, in addition to the active and focused ones.
const COUNTERS_PER_TICK: usize = 50;
/// The interval between reads of the campaign list is at least one tick per this many rows.
const CAMPAIGN_ROWS_PER_TICK: usize = 100;
/// A counter is read on every tick for this many ticks after it changes.
const ACTIVE_TICK_COUNT: usize = 10;
/// The time after which a one-off reading starts no further order scan.
const ONE_OFF_SCAN_BUDGET: Duration = Duration::from_secs(5);

/// A handle to the collector tasks. Dropping it aborts them.
pub struct Collectors {
    pub samples: mpsc::Receiver<TimestampedSample>,
    pub focus: watch::Sender<FocusedCampaign>,
    _tasks: JoinSet<()>,
}

async fn read_redis(redis: &Redis) -> Sample {
    let read = async {
        redis.ping().await?;
        // Only the second `PING` is timed, because the first may have waited for a new connection.
        let started_at = Instant::now();
        redis.ping().await?;
        let latency = started_at.elapsed();
        Ok(ServerSample { latency, statistics: ignore_permission_error(redis.read_info().await)? })
    };
    Sample::Redis(read.await)
}

async fn read_database(shop: &Shop) -> Sample {
    let read = async {
        let latency = shop.db().measure_round_trip().await?;
        Ok(ServerSample { latency, statistics: ignore_permission_error(shop.db().read_load().await)?.flatten() })
    };
    Sample::Database(read.await)
}

async fn read_counters(shop: &Shop, campaigns: &[&ResolvedCampaign]) -> Result<Vec<(CampaignId, CounterReading)>> {
    Ok(campaigns.iter().map(|campaign| campaign.id().clone()).zip(shop.read_counters(campaigns).await?).collect())
}

fn build_campaigns_sample(catalog: &Result<CampaignCatalog>) -> Sample {
    let extract_rows = |catalog: &CampaignCatalog| CampaignListSample {
        campaigns: catalog.campaigns.iter().map(|resolved| resolved.definition.clone()).collect(),
        totals_error: catalog.totals_error.clone(),
    };
    Sample::Campaigns(catalog.as_ref().map(extract_rows).map_err(Clone::clone))
}

/// A source that is read at a fixed interval, independently of the campaigns.
#[derive(Clone, Copy)]
enum PolledSource {
    Redis,
    Database,
    Sessions,
    Queue(usize),
    Service(usize),
}

impl PolledSource {
    fn list_all(shop: &Shop) -> impl Iterator<Item = Self> {
        let stores = shop.redis().map(|_| Self::Redis).into_iter().chain([Self::Database, Self::Sessions]);
        stores
            .chain((0..shop.queues().as_slice().len()).map(Self::Queue))
            .chain((0..shop.config().services.len()).map(Self::Service))
    }

    fn get_interval(self, shop: &Shop) -> Duration {
        match self {
            Self::Queue(index) if shop.queues().as_slice()[index].config.kind.is_in_redis() => TICK,
            Self::Sessions => 5 * TICK,
            _ => 2 * TICK,
        }
    }

    async fn read_sample(self, shop: &Shop) -> Option<Sample> {
        Some(match self {
            Self::Redis => read_redis(shop.redis()?).await,
            Self::Database => read_database(shop).await,
            Self::Sessions => Sample::Sessions(shop.db().read_sessions().await),
            Self::Queue(index) => Sample::Queue(index, shop.queues().as_slice()[index].read_depth().await),
            Self::Service(index) => {
                Sample::Service(index, ServiceReading::fetch(shop.as_ref(), &shop.config().services[index]).await)
            }
        })
    }
}

async fn poll_source(context: CollectorContext, source: PolledSource) {
    loop {
        let started_at = Instant::now();
        let interval = source.get_interval(&context.shop);
        let Some(sample) = source.read_sample(&context.shop).await else { return };
        let elapsed = started_at.elapsed();
        context.send_sample(sample, interval + elapsed).await;
        sleep_until(started_at + elapsed + interval.saturating_sub(elapsed).max(TICK / 2)).await;
    }
}

/// Reads the campaign list when it is due, and the focused campaign's row on the ticks in between. An error in the
/// latter is ignored, because the next read of the list reports it.
async fn poll_campaigns(context: CollectorContext) {
    let mut due_at = Instant::now();
    loop {
        let started_at = Instant::now();
        if started_at >= due_at {
            let catalog = context.shop.read_catalog(None).await;
            let row_count = catalog.as_ref().map_or(0, |catalog| catalog.campaigns.len());
            let delay = if catalog.is_ok() {
                (started_at.elapsed() * IDLE_FACTOR)
                    .max(TICK * (row_count / CAMPAIGN_ROWS_PER_TICK) as u32)
                    .min(MAX_CAMPAIGN_LIST_INTERVAL)
            } else {
                TICK
            };
            due_at = started_at + delay;
            context.send_sample(build_campaigns_sample(&catalog), delay.max(TICK)).await;
            if let Ok(CampaignCatalog { campaigns, .. }) = catalog {
                context.changed_campaigns.mark_changed_rows(&context.campaign_list.borrow(), &campaigns);
                context.campaign_list.send_replace(Arc::new(campaigns));
            }
        } else if let Some(campaign) = context.find_focused_campaign()
            && let Ok(row) = context.shop.ledger().read_campaign(&campaign).await
        {
            context.send_sample(Sample::Campaign(row), TICK).await;
        }
        sleep_until(started_at + TICK).await;
    }
}

/// The last reading of one campaign's counter.
struct CounterRecord {
    units: Option<Units>,
    changed_at_tick: Option<usize>,
}

/// Reads every counter once. After that, each tick reads the active and focused counters, and the others round-robin.
async fn poll_counters(context: CollectorContext) {
    let mut receiver = context.campaign_list.subscribe();
    let mut records = HashMap::<CampaignId, CounterRecord>::default();
    for tick in 0usize.. {
        let Ok(campaigns) =
            receiver.wait_for(|campaigns| !campaigns.is_empty()).await.map(|campaigns| campaigns.clone())
        else {
            return;
        };
        let started_at = Instant::now();
        let cycle_ticks = campaigns.len().div_ceil(COUNTERS_PER_TICK);
        let focus = context.focus.borrow().clone();
        let is_due = |(index, campaign): &(usize, &ResolvedCampaign)| {
            let is_active = records.get(campaign.id()).is_none_or(|record| {
                record.changed_at_tick.is_some_and(|changed_at_tick| tick - changed_at_tick < ACTIVE_TICK_COUNT)
            });
            index % cycle_ticks == tick % cycle_ticks || is_active || focus.as_ref() == Some(campaign.id())
        };
        let due_campaigns: Vec<_> = campaigns.iter().enumerate().filter(is_due).map(|(_, campaign)| campaign).collect();
        let readings = read_counters(&context.shop, &due_campaigns).await;
        for (id, reading) in readings.iter().flatten() {
            let units = reading.state.units();
            let record = records.entry(id.clone()).or_insert(CounterRecord { units, changed_at_tick: None });
            if record.units != units {
                *record = CounterRecord { units, changed_at_tick: Some(tick) };
                context.changed_campaigns.mark_changed(id);
            }
        }
        context.send_sample(Sample::Counters(readings), TICK * cycle_ticks as u32).await;
        sleep_until(started_at + TICK).await;
    }
}

impl Collectors {
    /// Spawns the collectors. `idle_scan_interval` is the minimum interval between order scans of an unchanged
    /// campaign.
    pub fn start(shop: &Shop, idle_scan_interval: Duration) -> Self {
        let (sender, samples) = mpsc::channel(256);
        let (focus, focus_receiver) = watch::channel(None);
        let context = CollectorContext::new(shop.clone(), focus_receiver, sender);
        let mut tasks = JoinSet::new();
        for source in PolledSource::list_all(shop) {
            tasks.spawn(poll_source(context.clone(), source));
        }
        if shop.config().shop.counter.is_some() {
            tasks.spawn(poll_counters(context.clone()));
            tasks.spawn(run_projection_loop(context.clone()));
        }
        tasks.spawn(poll_campaigns(context.clone()));
        tasks.spawn(run_scan_loop(context, idle_scan_interval));
        Self { samples, focus, _tasks: tasks }
    }
}

/// Reads every source once, for all campaigns or `only_campaign`. Fails only for an invalid config or an unknown
/// campaign; store errors are recorded in the returned state.
pub async fn read_all_sources(shop: &Shop, only_campaign: Option<&CampaignId>) -> Result<MonitorState> {
    let mut all_campaigns = Vec::new();
    let read_campaigns = async {
        let mut catalog = shop.read_catalog(only_campaign.map(std::slice::from_ref)).await;
        all_campaigns.extend(catalog.iter().flat_map(|catalog| &catalog.campaigns).cloned());
        match (&mut catalog, only_campaign) {
            (Err(error), _) if !error.is_store_failure() => return Err(error.clone()),
            (Ok(catalog), Some(id)) => catalog.campaigns = catalog.select_campaigns(std::slice::from_ref(id))?,
            _ => {}
        }
        let mut samples = vec![build_campaigns_sample(&catalog)];
        let mut campaigns: Vec<_> = catalog.iter().flat_map(|catalog| &catalog.campaigns).collect();
        campaigns.sort_by_key(|campaign| campaign.definition.get_phase(Timestamp::now()));
        let ledgers = async {
            let started_at = Instant::now();
            let mut ledgers = Vec::new();
            for campaign in campaigns.iter().take_while(|_| started_at.elapsed() < ONE_OFF_SCAN_BUDGET) {
                match shop.ledger().sum_orders(campaign).await {
                    Err(error) if !error.is_store_failure() => return Err(error),
                    ledger => ledgers.push(Sample::Ledger(campaign.id().clone(), ledger)),
                }
            }
            Ok(ledgers)
        };
        let (counters, ledgers) = tokio::join!(read_counters(shop, &campaigns), ledgers);
        samples.extend(shop.config().shop.counter.as_ref().map(|_| Sample::Counters(counters)));
        samples.extend(ledgers?);
        Ok(samples)
    };
    let (campaign_samples, source_samples) =
        tokio::join!(read_campaigns, join_all(PolledSource::list_all(shop).map(|source| source.read_sample(shop))));
    let mut samples: Vec<_> = campaign_samples?.into_iter().chain(source_samples.into_iter().flatten()).collect();
    let cache = SampleCache::default();
    samples.iter().for_each(|sample| cache.record_sample(sample));
    samples.extend(Box::pin(read_projections(shop, &all_campaigns, &cache)).await);
    let mut monitor = MonitorState::new(shop.config().clone(), shop.db().dialect());
    let at = Timestamp::now();
    samples
        .into_iter()
        .for_each(|sample| monitor.apply_sample(TimestampedSample { sample, taken_at: at, next_due_in: TICK }));
    Ok(monitor)
}
