//! The server's cache of the campaigns and the block list. While SQL is down, it keeps the last rows that it read.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::ServerContext;
use super::batcher::ClaimBatcher;
use super::block_filter::BlockFilter;
use super::requested_ids::RequestedIds;
use super::response::ApiError;
use super::status_poller::StatusPoller;
use crate::domain::{CampaignId, Phase, Timestamp, Units};
use crate::error::Result;
use crate::native::operations::parse_id;
use crate::native::{CampaignRow, CampaignStatus, ClockSample, RedisSnapshot};

const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
/// Minimum delay between refreshes, however many requests name campaigns that do not exist.
const MIN_REFRESH_DELAY: Duration = Duration::from_millis(25);
/// How long a request waits for a refresh.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

/// A campaign's background tasks, which survive refreshes.
pub struct CampaignTasks {
    pub batcher: ClaimBatcher,
    pub status_poller: StatusPoller,
}

pub struct CachedCampaign {
    pub row: CampaignRow,
    /// The campaign's JSON object in the API.
    pub details_json: String,
    /// Why the campaign accepts no claims according to `row`, or `None` if it is open.
    pub rejection: Option<ApiError>,
    pub tasks: Arc<CampaignTasks>,
    pub block_filter: Arc<BlockFilter>,
}

/// The immutable result of one refresh.
#[derive(Default)]
pub struct CacheSnapshot {
    campaigns: HashMap<Box<str>, Arc<CachedCampaign>>,
    list_json: String,
    block_filter: Arc<BlockFilter>,
    /// The start time of the last successful SQL read.
    read_at: Option<Instant>,
    /// Redis's clock; `None` until Redis has answered once.
    clock: Option<ClockSample>,
}

impl CacheSnapshot {
    /// The `details_json` of every campaign, as a JSON array.
    pub fn list_json(&self) -> &str {
        &self.list_json
    }

    pub fn get_time(&self) -> Timestamp {
        self.clock.map_or_else(Timestamp::now, ClockSample::get_time)
    }

    pub fn get_open_campaigns(&self) -> Vec<CampaignId> {
        let open = self.campaigns.values().filter(|campaign| campaign.rejection.is_none());
        open.map(|campaign| campaign.row.id().clone()).collect()
    }
}

/// The part of a snapshot that comes from SQL.
struct LedgerData {
    rows: Vec<CampaignRow>,
    block_filter: Arc<BlockFilter>,
    read_at: Option<Instant>,
}

fn find_rejection(row: &CampaignRow, now: Timestamp) -> Option<ApiError> {
    match row.to_campaign().get_phase(now) {
        phase if phase == Phase::Ended || row.status != CampaignStatus::Open => Some(ApiError::Ended),
        _ if row.is_paused => Some(ApiError::Paused),
        Phase::Upcoming => Some(ApiError::NotStarted),
        _ => None,
    }
}

fn encode_details(row: &CampaignRow, redis: Option<&RedisSnapshot>, rejection: Option<ApiError>) -> String {
    let definition = &row.definition;
    let counter = redis.and_then(|redis| redis.counter.units());
    let (remaining, status) = match rejection {
        Some(ApiError::Ended) => (Some(Units::ZERO), "ended"),
        _ if redis.is_some_and(|redis| redis.is_paused) => (counter, "paused"),
        Some(rejection) => (counter.or(Some(row.remaining)), rejection.into()),
        None => (counter, if counter.is_some_and(|units| !units.is_positive()) { "sold_out" } else { "open" }),
    };
    json!({
        "id": definition.id,
        "name": definition.name,
        "item": definition.item,
        "status": status,
        "total": definition.total,
        "left": remaining.map(Units::at_least_zero),
        "buyer_limit": definition.buyer_limit,
        "starts_at": definition.starts_at,
        "ends_at": definition.ends_at,
        "pay_within_seconds": definition.pay_within.map(|duration| duration.as_secs()),
    })
    .to_string()
}

/// Estimates the claims in RabbitMQ: units that have left the counter and are neither orders nor in the journal.
fn estimate_relayed_backlog(row: &CampaignRow, redis: &RedisSnapshot) -> u64 {
    let Some(counter) = redis.counter.units() else { return 0 };
    let unsettled = (row.remaining - counter).at_least_zero();
    unsettled.0.unsigned_abs().saturating_sub(redis.backlog)
}

pub struct CampaignCache {
    snapshot: watch::Sender<Arc<CacheSnapshot>>,
    refresh_requested: Notify,
    requested_ids: RequestedIds,
    max_backlog: u64,
    is_relayed: bool,
}

impl CampaignCache {
    /// `max_backlog` limits each campaign's unsettled claims; zero means no limit. `is_relayed` is true if claims
    /// reach the ledger through RabbitMQ.
    pub fn new(max_backlog: u32, is_relayed: bool) -> Self {
        Self {
            snapshot: watch::Sender::default(),
            refresh_requested: Notify::new(),
            requested_ids: RequestedIds::default(),
            max_backlog: if max_backlog == 0 { u32::MAX } else { max_backlog }.into(),
            is_relayed,
        }
    }

    pub fn get_snapshot(&self) -> Arc<CacheSnapshot> {
        self.snapshot.borrow().clone()
    }

    /// Returns the current snapshot, after waiting for a refresh if SQL has never been read.
    pub async fn wait_until_loaded(&self) -> Result<Arc<CacheSnapshot>, ApiError> {
        let snapshot = self.get_snapshot();
        if snapshot.read_at.is_some() { Ok(snapshot) } else { self.wait_for_refresh().await }
    }

    /// Requests a refresh, and returns a snapshot whose SQL read started after this call.
    async fn wait_for_refresh(&self) -> Result<Arc<CacheSnapshot>, ApiError> {
        let requested_at = Some(Instant::now());
        let mut snapshots = self.snapshot.subscribe();
        self.refresh_requested.notify_one();
        match timeout(REFRESH_TIMEOUT, snapshots.wait_for(|snapshot| snapshot.read_at >= requested_at)).await {
            Ok(Ok(snapshot)) => Ok(snapshot.clone()),
            Ok(Err(_)) | Err(_) => Err(ApiError::Unavailable),
        }
    }

    /// Returns the campaign `id`. A cache miss waits for a refresh, since the campaign may be new or closed.
    pub async fn find_campaign(&self, id: &str) -> Result<Arc<CachedCampaign>, ApiError> {
        let cached = self.snapshot.borrow().campaigns.get(id).cloned();
        if let Some(campaign) = cached {
            return Ok(campaign);
        }
        self.requested_ids.add_id(parse_id(id).map_err(|_| ApiError::NotFound)?.into());
        Box::pin(self.wait_for_refresh()).await?.campaigns.get(id).cloned().ok_or(ApiError::NotFound)
    }

    /// Builds the entry for `row`, reusing the campaign's tasks from `previous`. `now` is used if `redis` is `None`.
    fn build_cache_entry(
        &self,
        context: &ServerContext,
        previous: &CacheSnapshot,
        block_filter: Arc<BlockFilter>,
        row: CampaignRow,
        redis: Option<&RedisSnapshot>,
        now: Timestamp,
    ) -> CachedCampaign {
        let tasks = match previous.campaigns.get(row.id().as_str()) {
            Some(campaign) => campaign.tasks.clone(),
            None => Arc::new(CampaignTasks {
                batcher: ClaimBatcher::start(context, row.id()),
                status_poller: StatusPoller::start(context, row.id()),
            }),
        };
        let relayed_backlog =
            redis.filter(|_| self.is_relayed).map_or(0, |redis| estimate_relayed_backlog(&row, redis));
        tasks.batcher.set_max_backlog(self.max_backlog.saturating_sub(relayed_backlog));
        let rejection = find_rejection(&row, redis.map_or(now, |redis| redis.taken_at));
        CachedCampaign { details_json: encode_details(&row, redis, rejection), rejection, row, tasks, block_filter }
    }

    /// Reads the current campaigns, and those that requests have named.
    async fn read_campaign_rows(&self, context: &ServerContext) -> Result<Vec<CampaignRow>> {
        let started_at = std::time::Instant::now();
        let requested_ids = self.requested_ids.get_ids();
        let read = async {
            let mut requested = context.writer.find_campaigns(&requested_ids).await?;
            requested.retain(|row| row.is_current(Timestamp::now()));
            Ok((requested, context.writer.list_current_campaigns().await?))
        };
        let result: Result<_> = read.await;
        // Pruned after a failure too, so that requests cannot accumulate ids while SQL is down.
        self.requested_ids.prune_ids(started_at, result.as_ref().map_or(&[], |(requested, _)| requested));
        let (requested, mut rows) = result?;
        rows.extend(requested);
        Ok(rows)
    }

    /// Reads SQL. After an error, logs it and returns the data of `previous`.
    async fn read_ledger_data(&self, context: &ServerContext, previous: &CacheSnapshot) -> LedgerData {
        let started_at = Instant::now();
        let read = async {
            Ok(LedgerData {
                rows: self.read_campaign_rows(context).await?,
                block_filter: BlockFilter::reload(&context.writer, &previous.block_filter).await?,
                read_at: Some(started_at),
            })
        };
        context.log.ok_or_log(read.await).unwrap_or_else(|| LedgerData {
            rows: previous.campaigns.values().map(|campaign| campaign.row.clone()).collect(),
            block_filter: previous.block_filter.clone(),
            read_at: previous.read_at,
        })
    }

    async fn refresh(&self, context: &ServerContext) {
        let ServerContext { writer, breaker, log, .. } = context;
        let previous = self.get_snapshot();
        let LedgerData { mut rows, block_filter, read_at } = self.read_ledger_data(context, &previous).await;
        rows.sort_by(|a, b| a.id().cmp(b.id()));
        rows.dedup_by(|a, b| a.id() == b.id());
        let ids: Vec<_> = rows.iter().map(CampaignRow::id).collect();
        // A campaign whose keys cannot be read is listed with an unknown counter.
        let redis_snapshots = match breaker.run_if_closed(async { Ok(writer.read_each_snapshot(&ids).await) }).await {
            Some(Ok(snapshots)) => snapshots,
            _ => Vec::new(),
        };
        let redis_time = breaker.run_if_closed(writer.read_redis_time()).await.and_then(|time| log.ok_or_log(time));
        let clock = redis_time.map(ClockSample::new).or(previous.clock);
        let mut snapshot = CacheSnapshot { block_filter: block_filter.clone(), read_at, clock, ..Default::default() };
        let now = snapshot.get_time();
        let mut campaigns = Vec::new();
        for (index, row) in rows.into_iter().enumerate() {
            let redis = redis_snapshots.get(index).and_then(|result| result.as_ref().ok());
            campaigns.push(self.build_cache_entry(context, &previous, block_filter.clone(), row, redis, now));
        }
        let details: Vec<_> = campaigns.iter().map(|campaign| campaign.details_json.as_str()).collect();
        snapshot.list_json = format!("[{}]", details.join(","));
        snapshot.campaigns =
            campaigns.into_iter().map(|campaign| (campaign.row.id().as_str().into(), Arc::new(campaign))).collect();
        self.snapshot.send_replace(Arc::new(snapshot));
    }

    pub(super) async fn run_refresh_loop(&self, context: &ServerContext) {
        loop {
            let started_at = Instant::now();
            self.refresh(context).await;
            sleep((4 * started_at.elapsed()).clamp(MIN_REFRESH_DELAY, REFRESH_INTERVAL)).await;
            // A timeout only means that no request asked for an early refresh.
            _ = timeout(REFRESH_INTERVAL - MIN_REFRESH_DELAY, self.refresh_requested.notified()).await;
        }
    }
}
