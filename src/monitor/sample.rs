//! The messages that the collectors send.

use std::time::Duration;

use super::{ServiceReading, StockProjection};
use crate::domain::{Campaign, CampaignId, LedgerTotals, Timestamp};
use crate::error::{Error, Result};
use crate::queues::QueueDepth;
use crate::shop::CounterReading;
use crate::stores::redis::RedisInfo;
use crate::stores::sql::server::{ServerLoad, Sessions};

/// The result of one read of one source.
#[derive(Clone, Debug)]
pub enum Sample {
    Campaigns(Result<CampaignListSample>),
    /// The current row of the focused campaign.
    Campaign(Campaign),
    Counters(Result<Vec<(CampaignId, CounterReading)>>),
    Ledger(CampaignId, Result<LedgerTotals>),
    /// `None` once the campaign's samples no longer add up to more than its total.
    Projection(CampaignId, Option<StockProjection>),
    Redis(Result<ServerSample<RedisInfo>>),
    Database(Result<ServerSample<ServerLoad>>),
    Sessions(Result<Option<Sessions>>),
    /// The depth of the queue at this index of the config's `queues`.
    Queue(usize, Result<QueueDepth>),
    /// The metrics of the service at this index of the config's `services`.
    Service(usize, Result<ServiceReading>),
}

#[derive(Clone, Debug)]
pub struct CampaignListSample {
    /// Sorted by id.
    pub campaigns: Vec<Campaign>,
    /// The error from the state store, if the recorded totals could not be read.
    pub totals_error: Option<Error>,
}

/// One health check of Redis or the database.
#[derive(Clone, Debug)]
pub struct ServerSample<T> {
    /// The round-trip time.
    pub latency: Duration,
    /// The server's statistics, or `None` if the user may not read them.
    pub statistics: Option<T>,
}

#[derive(Clone, Debug)]
pub struct TimestampedSample {
    pub sample: Sample,
    pub taken_at: Timestamp,
    /// The time until the next sample from the same source is due.
    pub next_due_in: Duration,
}
