//! The state that the samples of the collectors accumulate into. Performs no I/O.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{
    CampaignListSample, CampaignState, Freshness, Pool, QueueState, Reading, Sample, ServerSample, ServiceState,
    TimeSeries, TimestampedSample,
};
use crate::config::{Config, QueueRole};
use crate::domain::{Campaign, CampaignId, Timestamp};
use crate::error::Result;
use crate::shop::CounterReading;
use crate::stores::redis::RedisInfo;
use crate::stores::sql::Dialect;
use crate::stores::sql::server::{ServerLoad, Sessions};

/// The health of one store, queue or service.
#[derive(Clone, Debug, Serialize)]
pub struct SourceStatus {
    pub name: String,
    pub state: Freshness,
    pub age_ms: Option<u64>,
    #[serde(skip)]
    pub latency: Option<Duration>,
    pub error: Option<String>,
}

impl SourceStatus {
    fn from_reading<T>(name: &str, reading: &Reading<T>, now: Timestamp) -> Self {
        let age_ms = reading.get_age(now).map(|age| age.as_millis() as u64);
        Self {
            name: name.into(),
            state: reading.get_freshness(now),
            age_ms,
            latency: None,
            error: reading.error.clone(),
        }
    }

    /// Marks a source that has no error of its own as failed with `failure`, the error of one of its queries.
    fn with_fallback_error(self, failure: Option<&String>) -> Self {
        match (&self.error, failure) {
            (None, Some(failure)) => Self { state: Freshness::Failed, error: Some(failure.clone()), ..self },
            _ => self,
        }
    }
}

/// The latest readings and the history of every source.
#[derive(Clone, Debug)]
pub struct MonitorState {
    pub config: Arc<Config>,
    pub dialect: Dialect,
    /// Sorted by campaign id.
    pub campaigns: Vec<CampaignState>,
    /// The freshness of the campaign list.
    pub catalog: Reading<()>,
    /// The round-trip time to Redis.
    pub redis_latency: Reading<Duration>,
    pub redis_info: Reading<RedisInfo>,
    /// The round-trip time to the database.
    pub database_latency: Reading<Duration>,
    pub database_load: Reading<ServerLoad>,
    pub sessions: Reading<Sessions>,
    pub queues: Vec<QueueState>,
    pub services: Vec<ServiceState>,
    pub evictions: TimeSeries,
    pub deadlocks: TimeSeries,
    pub redis_restarted_at: Option<Timestamp>,
    counters_error: Option<String>,
    totals_error: Option<String>,
}

impl MonitorState {
    pub fn new(config: Arc<Config>, dialect: Dialect) -> Self {
        Self {
            queues: config.queues.iter().map(QueueState::new).collect(),
            services: config.services.iter().map(ServiceState::new).collect(),
            config,
            dialect,
            campaigns: Vec::new(),
            catalog: Reading::default(),
            redis_latency: Reading::default(),
            redis_info: Reading::default(),
            database_latency: Reading::default(),
            database_load: Reading::default(),
            sessions: Reading::default(),
            evictions: TimeSeries::default(),
            deadlocks: TimeSeries::default(),
            redis_restarted_at: None,
            counters_error: None,
            totals_error: None,
        }
    }

    fn find_campaign_index(&self, id: &CampaignId) -> Option<usize> {
        self.campaigns.binary_search_by(|state| state.campaign.id.cmp(id)).ok()
    }

    pub fn get_campaign(&self, id: &CampaignId) -> Option<&CampaignState> {
        self.campaigns.get(self.find_campaign_index(id)?)
    }

    fn get_campaign_mut(&mut self, id: &CampaignId) -> Option<&mut CampaignState> {
        let index = self.find_campaign_index(id)?;
        self.campaigns.get_mut(index)
    }

    pub fn apply_sample(
        &mut self,
        TimestampedSample { sample, taken_at: at, next_due_in: next_in }: TimestampedSample,
    ) {
        match sample {
            Sample::Campaigns(result) => {
                let result = result.map(|CampaignListSample { campaigns, totals_error }| {
                    self.totals_error = totals_error.map(|error| error.message);
                    self.replace_campaigns(campaigns, at);
                });
                self.catalog.record_result(result, at, next_in);
            }
            Sample::Campaign(campaign) => {
                if let Some(state) = self.get_campaign_mut(&campaign.id) {
                    state.record_row(campaign, at);
                }
            }
            Sample::Counters(result) => self.record_counters(result, at, next_in),
            Sample::Ledger(id, result) => {
                if let Some(state) = self.get_campaign_mut(&id) {
                    state.record_ledger(result, at, next_in);
                }
            }
            Sample::Projection(id, projection) => {
                if let Some(state) = self.get_campaign_mut(&id) {
                    state.projection = projection;
                }
            }
            Sample::Redis(result) => {
                if let Ok(ServerSample { statistics: Some(info), .. }) = &result {
                    self.record_redis_info(info, at);
                }
                self.redis_latency.record_result(result.clone().map(|sample| sample.latency), at, next_in);
                self.redis_info.record_optional(result.map(|sample| sample.statistics), at, next_in);
            }
            Sample::Database(result) => {
                if let Ok(ServerSample { statistics: Some(load), .. }) = &result
                    && let Some(deadlocks) = load.deadlock_total
                {
                    self.deadlocks.push(at, deadlocks as f64);
                }
                self.database_latency.record_result(result.clone().map(|sample| sample.latency), at, next_in);
                self.database_load.record_optional(result.map(|sample| sample.statistics), at, next_in);
            }
            Sample::Sessions(result) => self.sessions.record_optional(result, at, next_in),
            Sample::Queue(index, result) => self.queues[index].record_result(result, at, next_in),
            Sample::Service(index, result) => self.services[index].record_result(result, at, next_in),
        }
    }

    fn replace_campaigns(&mut self, campaigns: Vec<Campaign>, at: Timestamp) {
        let has_counter = self.config.shop.counter.is_some();
        if !campaigns.iter().map(|campaign| &campaign.id).eq(self.campaigns.iter().map(|state| &state.campaign.id)) {
            let mut previous_states: foldhash::HashMap<_, _> =
                self.campaigns.drain(..).map(|state| (state.campaign.id.clone(), state)).collect();
            let take_or_create = |campaign: &Campaign| {
                previous_states
                    .remove(&campaign.id)
                    .unwrap_or_else(|| CampaignState::new(campaign.clone(), has_counter))
            };
            self.campaigns = campaigns.iter().map(take_or_create).collect();
        }
        self.campaigns.iter_mut().zip(campaigns).for_each(|(state, campaign)| state.record_row(campaign, at));
    }

    fn record_counters(&mut self, result: Result<Vec<(CampaignId, CounterReading)>>, at: Timestamp, next_in: Duration) {
        self.counters_error = result.as_ref().err().map(|error| error.message.clone());
        match result {
            Err(error) => {
                self.campaigns.iter_mut().for_each(|state| state.counter.record_result(Err(error.clone()), at, next_in))
            }
            Ok(readings) => {
                for (id, reading) in readings {
                    if let Some(state) = self.get_campaign_mut(&id) {
                        state.record_counter(reading, at, next_in);
                    }
                }
            }
        }
    }

    fn record_redis_info(&mut self, info: &RedisInfo, at: Timestamp) {
        // A failover behind one address counts as a restart, because a different server responds.
        if self.redis_info.value.as_ref().is_some_and(|earlier| {
            earlier.get_text("run_id") != info.get_text("run_id") || earlier.get_text("role") != info.get_text("role")
        }) {
            self.redis_restarted_at = Some(at);
            self.evictions = TimeSeries::default();
        }
        if let Some(evicted_count) = info.get_number("evicted_keys") {
            self.evictions.push(at, evicted_count as f64);
        }
    }

    /// Returns the health of Redis, the database, the state store if it failed, each queue and each service.
    pub fn list_sources(&self, now: Timestamp) -> Vec<SourceStatus> {
        let build_store_status = |name, reading: &Reading<Duration>| SourceStatus {
            latency: reading.get_fresh_value(now).copied(),
            ..SourceStatus::from_reading(name, reading, now)
        };
        let ledger_error = self.campaigns.iter().find_map(|state| state.ledger.error.as_ref());
        let redis = self.config.redis.as_ref().map(|_| {
            build_store_status("redis", &self.redis_latency).with_fallback_error(self.counters_error.as_ref())
        });
        let database = build_store_status(self.dialect.name(), &self.database_latency)
            .with_fallback_error(self.catalog.error.as_ref().or(ledger_error));
        let state_store = self.totals_error.as_ref().map(|failure| {
            SourceStatus::from_reading("state", &Reading::<()>::default(), now).with_fallback_error(Some(failure))
        });
        let queues = self.queues.iter().map(|queue| SourceStatus::from_reading(&queue.config.name, &queue.depth, now));
        let services =
            self.services.iter().map(|service| SourceStatus::from_reading(&service.config.name, &service.reading, now));
        redis.into_iter().chain([database]).chain(state_store).chain(queues).chain(services).collect()
    }

    /// Returns every pool, each with the age of its reading if that is not fresh.
    pub fn list_pools(&self, now: Timestamp) -> Vec<(Pool, Option<Duration>)> {
        let mut pools = Vec::new();
        for ServiceState { reading, .. } in &self.services {
            pools.extend(
                reading
                    .value
                    .iter()
                    .flat_map(|value| &value.pools)
                    .map(|pool| (pool.clone(), reading.get_stale_age(now))),
            );
        }
        pools.extend(
            self.database_load
                .value
                .as_ref()
                .and_then(|load| Pool::from_server_load(self.dialect, load))
                .map(|pool| (pool, self.database_load.get_stale_age(now))),
        );
        pools.extend(
            self.redis_info
                .value
                .as_ref()
                .and_then(Pool::from_redis_info)
                .map(|pool| (pool, self.redis_info.get_stale_age(now))),
        );
        pools
    }

    pub fn filter_queues<'a>(
        &'a self,
        campaign: &'a CampaignId,
        role: QueueRole,
    ) -> impl Iterator<Item = &'a QueueState> {
        self.queues.iter().filter(move |queue| queue.config.role == role && queue.config.carries_campaign(campaign))
    }

    /// Returns the total depth of the queues with `role` that serve `campaign`, which other campaigns may share. `None`
    /// if there is no such queue or a depth is unknown.
    pub fn sum_backlog(&self, campaign: &CampaignId, role: QueueRole) -> Option<u64> {
        self.filter_queues(campaign, role)
            .map(|queue| Some(queue.depth.value.as_ref()?.get_campaign_backlog(campaign)))
            .reduce(|sum, next| Some(sum? + next?))?
    }
}
