//! `queues_complete`: whether every location in which the broker can keep a claim was read, and holds none.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::Evaluator;
use crate::config::QueueRole;
use crate::domain::Units;
use crate::domain::precondition::Precondition;
use crate::error::{ErrorKind, Result};
use crate::i18n::{self, op, precondition as message};
use crate::queues::{Coverage, CoverageGap, Queue, QueueContents};
use crate::shop::{CheckResult, Evaluation, ResolvedCampaign, ShopReader};

#[derive(Default)]
pub(super) struct QueueCache {
    /// The reading that every instantaneous evaluation shares.
    reading: OnceCell<QueueReading>,
    /// The key names that start with the queue's key. Read once, because it scans the keyspace.
    prefixed_keys: OnceCell<Vec<String>>,
}

/// One reading of a mapped queue, and of the locations behind it.
pub(super) struct QueueReading {
    pub contents: Result<QueueContents>,
    pub coverage: Coverage,
}

impl QueueReading {
    pub fn get_max_staleness(&self) -> Duration {
        let staleness = self.contents.as_ref().map_or(Duration::ZERO, |contents| contents.depth.max_staleness);
        staleness.max(self.coverage.max_staleness)
    }
}

/// Evidence from the other stores about claims that cannot be read from a queue.
#[derive(Clone, Copy)]
pub(super) struct ClaimTraces {
    /// The counter is gone and every holder has an order. A Redis queue that is gone too was lost with them.
    is_blank: bool,
    /// The campaign has no counter, holder or order, so it has had no claim to retry.
    is_untouched: bool,
}

impl Evaluator<'_> {
    pub(super) async fn read_queue(&self, index: usize) -> QueueReading {
        let queue = &self.shop.queues().as_slice()[index];
        let contents = async { queue.read_contents(queue.read_depth().await?, None).await }.await;
        let coverage = match &contents {
            Ok(contents) if queue.config.role == QueueRole::Claims => self.read_coverage(index, contents).await,
            _ => Ok(Coverage::default()),
        };
        let coverage = coverage.unwrap_or_else(|error| Coverage {
            gaps: vec![CoverageGap::Unreadable(i18n::labelled(&queue.config.name, error))],
            ..Coverage::default()
        });
        QueueReading { contents, coverage }
    }

    async fn read_coverage(&self, index: usize, contents: &QueueContents) -> Result<Coverage> {
        let queue = &self.shop.queues().as_slice()[index];
        let mut coverage = queue.read_coverage(self.shop.queues().as_slice()).await?;
        coverage.gaps.extend(self.find_unmapped_queue_keys(queue, &self.queue_caches[index].prefixed_keys).await?);
        coverage.gaps.extend(self.check_campaign_field(queue, contents).await?);
        Ok(coverage)
    }

    /// A `fields.campaign` that names another field makes every message look like another campaign's. One unknown id
    /// proves nothing, because the `campaigns` query may leave a campaign out.
    async fn check_campaign_field(&self, queue: &Queue, contents: &QueueContents) -> Result<Option<CoverageGap>> {
        let mut ids = contents.list_campaigns();
        let Some(field) = queue.config.fields.campaign.as_ref().filter(|_| ids.len() > 1) else { return Ok(None) };
        let read_ids = async || -> Result<HashSet<_>> {
            Ok(self.shop.read_catalog(None).await?.campaigns.iter().map(|campaign| campaign.id().clone()).collect())
        };
        let known_ids = self.campaign_ids.get_or_try_init(read_ids).await?;
        if ids.iter().any(|id| known_ids.contains(*id)) {
            return Ok(None);
        }
        ids.sort();
        let values = i18n::format_truncated_list(ids.iter(), ids.len());
        Ok(Some(CoverageGap::Occupied(message::unknown_campaign_field(&queue.config.name, field, values))))
    }

    pub(super) async fn get_cached_reading(&self, index: usize) -> &QueueReading {
        self.queue_caches[index].reading.get_or_init(|| self.read_queue(index)).await
    }

    /// Returns the status of the locations behind the mapped queue at `index`, and its evidence.
    pub(super) async fn check_unmapped_locations(&self, index: usize) -> Option<CheckResult> {
        let coverage = &self.get_cached_reading(index).await.coverage;
        let empty_locations = (!coverage.empty_locations.is_empty())
            .then(|| CheckResult::holds(message::empty_locations(i18n::format_list(&coverage.empty_locations))));
        coverage.gaps.iter().map(check_gap).max_by_key(|result| result.status).or(empty_locations)
    }

    /// Returns the queues that can hold a claim of `campaign` or of a peer, with their indexes.
    pub(super) fn list_queues(&self, campaign: &ResolvedCampaign) -> Vec<(usize, &Queue)> {
        let serves_any = |queue: &Queue| campaign.list_with_peers().any(|one| queue.config.carries_campaign(one.id()));
        self.shop.queues().iter().enumerate().filter(|(_, queue)| serves_any(queue)).collect()
    }

    /// Returns whether the ledger, the holders or a queue shows a claim of a campaign that has not opened.
    pub(super) async fn has_any_claim(&self, evaluation: &Evaluation) -> Result<bool> {
        let campaign = &evaluation.campaign;
        let has_own_key = campaign.list_peers().next().is_none();
        let has_own_holders = has_own_key && self.shop.count_holders(campaign).await?.is_positive();
        if has_own_holders || evaluation.ledger.settled_units().is_positive() {
            return Ok(true);
        }
        let mut may_be_queued = false;
        for (index, queue) in self.list_queues(campaign) {
            let Ok(contents) = &self.get_cached_reading(index).await.contents else {
                may_be_queued = true;
                continue;
            };
            let attributes_messages = queue.config.fields.campaign.is_some() && queue.config.kind.is_in_redis();
            if (attributes_messages || queue.config.get_single_campaign().is_some())
                && contents.count_attributed_messages(campaign.id()) > 0
            {
                return Ok(true);
            }
            may_be_queued |= contents.count_possible_messages(campaign.id()) > 0;
        }
        // `may_be_queued` comes first because finding per-buyer keys scans the keyspace.
        Ok(may_be_queued && has_own_key && self.shop.has_holders(campaign).await?)
    }

    pub(super) async fn read_claim_traces(&self, evaluation: &Evaluation) -> Result<ClaimTraces> {
        let campaign = &evaluation.campaign;
        let counter = self.shop.read_counters(&[campaign]).await?.pop();
        let is_blank = counter.is_some_and(|reading| reading.state.units().is_none())
            && self.shop.count_holders(campaign).await? <= evaluation.ledger.live_units();
        let mut has_gaps = false;
        for (index, _) in self.list_queues(campaign) {
            has_gaps |= !self.get_cached_reading(index).await.coverage.gaps.is_empty();
        }
        // `has_gaps` comes first because finding per-buyer keys scans the keyspace.
        let is_untouched = has_gaps
            && is_blank
            && evaluation.ledger.settled_units() == Units::ZERO
            && !self.shop.has_holders(campaign).await?;
        Ok(ClaimTraces { is_blank, is_untouched })
    }

    /// Sets the initial result of `queues_complete`, before any queue is read.
    pub(super) fn reset_queues_result(&self, evaluation: &mut Evaluation) {
        let campaign = &evaluation.campaign;
        let queue_names = i18n::format_list(self.list_queues(campaign).iter().map(|(_, queue)| &queue.config.name));
        let result = match campaign.list_with_peers().find(|one| !self.shop.queues().is_declared(one.id())) {
            Some(undeclared) => CheckResult::unreadable(op::queues_undeclared(undeclared.id())),
            None if queue_names.is_empty() => CheckResult::holds(message::is_synchronous()),
            None => CheckResult::holds(message::queues_empty(queue_names)),
        };
        evaluation.set_result(Precondition::QueuesComplete, result);
    }

    pub(super) async fn check_queues(&self, evaluation: &mut Evaluation) -> Result<()> {
        let traces = self.read_claim_traces(evaluation).await?;
        self.reset_queues_result(evaluation);
        for (index, queue) in self.list_queues(&evaluation.campaign) {
            merge_queue_reading(evaluation, queue, self.get_cached_reading(index).await, traces);
        }
        Ok(())
    }
}

pub(super) fn check_gap(gap: &CoverageGap) -> CheckResult {
    match gap {
        CoverageGap::Occupied(evidence) => CheckResult::failed(evidence.clone()),
        CoverageGap::Unreadable(evidence) => CheckResult::unreadable(evidence.clone()),
    }
}

fn check_contents(campaign: &ResolvedCampaign, queue: &Queue, contents: &QueueContents) -> Option<CheckResult> {
    let id = campaign.id();
    let name = &queue.config.name;
    if let Some(cause) = &contents.depth.blocked_reason {
        return Some(CheckResult::failed(op::broker_not_quiet(id, cause)));
    }
    let served = campaign.list_with_peers().filter(|one| queue.config.carries_campaign(one.id()));
    let message_count = served.map(|one| contents.count_possible_messages(one.id())).find(|count| *count > 0)?;
    let messages = i18n::format_message_count(message_count);
    Some(CheckResult::failed(match queue.config.role {
        QueueRole::Claims => op::not_quiet(id, op::queue_busy(name, messages)),
        QueueRole::DeadLetters => op::letters_not_quiet(id, name, messages),
    }))
}

/// Merges the failed and unreadable results of `reading` into `queues_complete`.
pub(super) fn merge_queue_reading(
    evaluation: &mut Evaluation,
    queue: &Queue,
    reading: &QueueReading,
    traces: ClaimTraces,
) {
    let campaign = &evaluation.campaign;
    let own_result = match &reading.contents {
        Ok(contents) => check_contents(campaign, queue, contents),
        Err(error) if error.kind == ErrorKind::NotFound && traces.is_blank => None,
        Err(error) => Some(CheckResult::unreadable(op::queue_unreadable(campaign.id(), &queue.config.name, error))),
    };
    let gaps = reading.coverage.gaps.iter();
    let relevant_gaps = gaps.filter(|gap| !(traces.is_untouched && matches!(gap, CoverageGap::Unreadable(_))));
    for result in relevant_gaps.map(check_gap).chain(own_result) {
        evaluation.merge_result(Precondition::QueuesComplete, result);
    }
}
