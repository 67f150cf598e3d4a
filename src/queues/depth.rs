//! One reading of a queue's size and throughput.

use std::collections::HashMap;
use std::time::Duration;

use super::StreamId;
use crate::domain::CampaignId;

/// The counters of a queue. A field is `None` if the broker does not report it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueDepth {
    /// Messages that no consumer has received.
    pub ready_count: u64,
    /// Whether counting stopped at a limit, so that the ready count is a lower bound.
    pub is_lower_bound: bool,
    /// Messages that a consumer has received and not acknowledged.
    pub unacknowledged_count: Option<u64>,
    pub consumer_count: Option<u64>,
    /// The largest prefetch limit of any consumer.
    pub prefetch_count: Option<u64>,
    /// The age of the oldest message in the backlog.
    pub oldest_age: Option<Duration>,
    /// The cumulative number of enqueued messages.
    pub enqueued_total: Option<u64>,
    /// The cumulative number of dequeued messages.
    pub dequeued_total: Option<u64>,
    /// Why the broker is blocking publishers, which may then hold messages that no counter includes.
    pub blocked_reason: Option<String>,
    /// The maximum age of these counters.
    pub max_staleness: Duration,
    /// The id of a stream's newest message.
    pub newest_id: Option<StreamId>,
    /// The id of a stream's oldest message that is not acknowledged.
    pub oldest_id: Option<StreamId>,
    /// The backlog of each campaign that has one, if the broker counts by campaign.
    pub backlog_by_campaign: Option<HashMap<CampaignId, u64>>,
}

impl QueueDepth {
    /// The number of ready and unacknowledged messages.
    pub fn backlog(&self) -> u64 {
        self.ready_count.saturating_add(self.unacknowledged_count.unwrap_or(0))
    }

    /// The number of messages in the backlog that are or may be for `campaign`.
    pub fn get_campaign_backlog(&self, campaign: &CampaignId) -> u64 {
        self.backlog_by_campaign
            .as_ref()
            .map_or(self.backlog(), |backlogs| backlogs.get(campaign).copied().unwrap_or(0))
    }

    /// Whether every message that was in the queue at the reading `earlier` has been acknowledged.
    pub fn has_drained_since(&self, earlier: &Self) -> bool {
        self.backlog() == 0
            || self.oldest_id.zip(earlier.newest_id).is_some_and(|(oldest_id, earlier_id)| oldest_id > earlier_id)
    }
}
