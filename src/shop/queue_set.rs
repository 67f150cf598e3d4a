//! A shop's queues, and the in-flight claims of a campaign in them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::config::{Config, QueueKind, QueueRole};
use crate::domain::evidence::{BacklogStatus, InFlightClaims};
use crate::domain::precondition::{Assumptions, Precondition};
use crate::domain::{CampaignId, IncompleteCheck};
use crate::error::{ErrorKind, Result};
use crate::i18n;
use crate::queues::{CoverageGap, Queue, QueueReader};
use crate::stores::http::HttpClient;
use crate::stores::redis::Redis;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Maximum time that a reconcile waits for queued messages to be acknowledged.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Maximum time that a reconcile waits while the consumers make no progress.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct QueueSet {
    queues: Vec<Queue>,
    /// Whether the config says that claims pass through no queue.
    is_synchronous: bool,
    /// Whether claims are also recorded in a journal and named by their holders.
    has_journal: bool,
}

impl QueueSet {
    /// Creates a client for each queue in `config`. `journal` reads the queue of kind `journal`.
    pub fn new(
        config: &Config,
        redis: Option<&Redis>,
        http: &HttpClient,
        journal: Option<Arc<dyn QueueReader>>,
    ) -> Result<Self> {
        let queues = config.queues.iter().map(|queue| Queue::new(queue, redis, http, journal.clone()));
        Ok(Self {
            queues: queues.collect::<Result<_>>()?,
            is_synchronous: config.shop.synchronous,
            has_journal: journal.is_some(),
        })
    }

    /// Returns the queues in the order of the config.
    pub fn as_slice(&self) -> &[Queue] {
        &self.queues
    }

    pub fn iter(&self) -> impl Iterator<Item = &Queue> + Clone {
        self.queues.iter()
    }

    pub fn list_serving<'a>(&'a self, campaign: &'a CampaignId, role: QueueRole) -> impl Iterator<Item = &'a Queue> {
        self.queues.iter().filter(move |queue| queue.config.role == role && queue.config.carries_campaign(campaign))
    }

    /// Returns the queues of `campaign` except a native journal, which is read claim by claim instead.
    pub fn list_opaque<'a>(&'a self, campaign: &'a CampaignId) -> impl Iterator<Item = &'a Queue> {
        self.queues.iter().filter(move |queue| {
            queue.config.carries_campaign(campaign) && !matches!(queue.config.kind, QueueKind::Journal)
        })
    }

    /// Whether the config maps a claim queue for `campaign`, or sets `synchronous`.
    pub fn is_declared(&self, campaign: &CampaignId) -> bool {
        self.is_synchronous || self.list_serving(campaign, QueueRole::Claims).next().is_some()
    }

    /// Returns the queued and dead-lettered claims of `campaign`, and the queues that could not be read. If
    /// `attribute_messages` is false, claim queues are only counted, and the whole backlog is attributed to `campaign`.
    pub async fn read_in_flight_claims(
        &self,
        campaign: &CampaignId,
        attribute_messages: bool,
        assumptions: Assumptions,
    ) -> (InFlightClaims, Vec<IncompleteCheck>) {
        let skips_unreadable = assumptions.contains(Precondition::QueuesComplete);
        let mut in_flight = InFlightClaims::default();
        let mut incomplete_checks = Vec::new();
        if !self.is_declared(campaign) && !skips_unreadable {
            in_flight.backlog = BacklogStatus::Unknown;
        }
        for queue in self.list_opaque(campaign) {
            let gaps = async {
                add_queue_claims(&mut in_flight, queue, campaign, attribute_messages).await?;
                self.list_coverage_gaps(queue).await
            };
            match gaps.await {
                Ok(gaps) => add_gaps(&mut in_flight, gaps),
                Err(_) if skips_unreadable => {}
                Err(error) => {
                    in_flight.backlog = BacklogStatus::Unknown;
                    let kind = if error.kind == ErrorKind::NotFound {
                        IncompleteCheck::QueueNotFound
                    } else {
                        IncompleteCheck::SourceFailed
                    };
                    incomplete_checks.push(kind(i18n::labelled(&queue.config.name, error)));
                }
            }
        }
        (in_flight, incomplete_checks)
    }

    /// A native claim that waits in an unmapped queue can be settled from its holder, so it needs no coverage.
    async fn list_coverage_gaps(&self, queue: &Queue) -> Result<Vec<CoverageGap>> {
        if queue.config.role == QueueRole::DeadLetters || self.has_journal {
            return Ok(Vec::new());
        }
        Ok(queue.read_coverage(&self.queues).await?.gaps)
    }

    async fn wait_for_queue(&self, queue: &Queue, campaign: &CampaignId) -> Result<bool> {
        let is_occupied = |gap: &CoverageGap| matches!(gap, CoverageGap::Occupied(_));
        Ok(wait_for_acknowledgement(queue, campaign).await?
            && !self.list_coverage_gaps(queue).await?.iter().any(is_occupied))
    }

    /// Waits up to `DRAIN_TIMEOUT` for every currently queued message to be acknowledged. Returns false if that cannot
    /// be verified.
    pub async fn wait_for_queued(&self, campaign: &CampaignId, assumptions: Assumptions) -> bool {
        let skips_unreadable = assumptions.contains(Precondition::QueuesComplete);
        let claim_queues = self.list_opaque(campaign).filter(|queue| queue.config.role == QueueRole::Claims);
        let waits: Vec<_> = claim_queues.map(|queue| self.wait_for_queue(queue, campaign)).collect();
        (self.is_declared(campaign) || skips_unreadable)
            && futures_util::future::join_all(waits)
                .await
                .into_iter()
                .all(|is_drained| is_drained.unwrap_or(skips_unreadable))
    }
}

fn add_gaps(in_flight: &mut InFlightClaims, gaps: Vec<CoverageGap>) {
    for gap in gaps {
        match gap {
            CoverageGap::Unreadable(evidence) => in_flight.unreadable_locations.push(evidence),
            CoverageGap::Occupied(evidence) => {
                in_flight.backlog = in_flight.backlog.max(BacklogStatus::NonEmpty);
                in_flight.occupied_locations.push(evidence);
            }
        }
    }
}

async fn add_queue_claims(
    in_flight: &mut InFlightClaims,
    queue: &Queue,
    campaign: &CampaignId,
    attribute_messages: bool,
) -> Result<()> {
    if queue.config.role == QueueRole::DeadLetters {
        return queue.count_dead_letters(campaign, &mut in_flight.dead_letters).await;
    }
    let depth = queue.read_depth().await?;
    let mut message_count = depth.backlog();
    if attribute_messages {
        let contents = queue.read_contents(depth, None).await?;
        message_count = contents.count_possible_messages(campaign);
        in_flight.queued_units += contents.get_waiting_units(campaign);
    }
    in_flight.message_count += message_count;
    if message_count > 0 {
        in_flight.backlog = in_flight.backlog.max(BacklogStatus::NonEmpty);
    }
    Ok(())
}

async fn wait_for_acknowledgement(queue: &Queue, campaign: &CampaignId) -> Result<bool> {
    let initial_depth = queue.read_depth().await?;
    let started_at = Instant::now();
    let mut last_progress_at = started_at;
    let mut depth = initial_depth.clone();
    // A stale depth may describe the queue as it was before `initial_depth` was read.
    while !(depth.has_drained_since(&initial_depth) && started_at.elapsed() >= initial_depth.max_staleness) {
        if started_at.elapsed() > DRAIN_TIMEOUT + initial_depth.max_staleness
            || last_progress_at.elapsed() > STALL_TIMEOUT + initial_depth.max_staleness
        {
            return Ok(
                queue.read_contents(depth, initial_depth.newest_id).await?.count_possible_messages(campaign) == 0
            );
        }
        sleep(POLL_INTERVAL.max(initial_depth.max_staleness / 6)).await;
        let next_depth = queue.read_depth().await?;
        if next_depth.oldest_id > depth.oldest_id || next_depth.backlog() < depth.backlog() {
            last_progress_at = Instant::now();
        }
        depth = next_depth;
    }
    Ok(true)
}
