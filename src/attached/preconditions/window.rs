//! The quiescence window. A claim that the shop has deducted but not yet published cannot be observed. Only a
//! campaign in which nothing has changed for `quiet_for` can be shown to have none.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Evaluator;
use super::ledger::TransactionWatch;
use super::queues::{ClaimTraces, merge_queue_reading};
use crate::domain::LedgerTotals;
use crate::domain::precondition::Precondition::{LedgerCurrent, MappingValid, WithinTotal};
use crate::error::Result;
use crate::i18n::{self, op, precondition as message};
use crate::shop::{CheckResult, Evaluation, QuiescentSnapshot, ResolvedCampaign, ShopReader, WriteKind};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Maximum number of windows for a campaign whose counter another operator keeps repairing.
const MAX_WINDOW_COUNT: usize = 4;

/// One campaign during one window.
struct Observation<'e> {
    evaluation: &'e mut Evaluation,
    opening: QuiescentSnapshot,
    traces: ClaimTraces,
    /// Whether a write of another operator changed the counter.
    is_overtaken: bool,
}

impl Observation<'_> {
    fn is_quiet(&self) -> bool {
        self.evaluation.require(WriteKind::Raise).is_ok()
    }

    fn record_change(&mut self, change: String) {
        let evidence = op::not_quiet(self.evaluation.campaign.id(), change);
        self.evaluation.set_result(WithinTotal, CheckResult::failed(evidence));
    }
}

impl Evaluator<'_> {
    /// Watches the campaigns together for `quiet_for`, and evaluates the preconditions of a raise over that window.
    pub(super) async fn observe_windows(&self, evaluations: Vec<&mut Evaluation>) -> Result<()> {
        let mut pending = evaluations;
        pending.retain(|evaluation| evaluation.allows(MappingValid));
        for _ in 0..MAX_WINDOW_COUNT {
            if pending.is_empty() {
                break;
            }
            let observations = self.progress.run_until_cancelled(Box::pin(self.observe_window(pending))).await?;
            pending = observations.into_iter().filter(|one| one.is_overtaken).map(|one| one.evaluation).collect();
        }
        Ok(())
    }

    pub(super) async fn read_quiescent_snapshot(
        &self,
        campaign: &ResolvedCampaign,
        ledger: LedgerTotals,
    ) -> Result<QuiescentSnapshot> {
        Ok(match self.shop.read_counters(&[campaign]).await?.pop() {
            Some(reading) => {
                QuiescentSnapshot { counter: reading.state.units(), fencing_token: reading.fencing_token, ledger }
            }
            None => QuiescentSnapshot { counter: None, fencing_token: Default::default(), ledger },
        })
    }

    async fn begin_observation<'e>(&self, evaluation: &'e mut Evaluation) -> Result<Observation<'e>> {
        evaluation.quiescent_snapshot = None;
        evaluation.ledger = self.shop.ledger().sum_orders(&evaluation.campaign).await?;
        let ledger = evaluation.ledger;
        let opening = self.read_quiescent_snapshot(&evaluation.campaign, ledger).await?;
        let bound = message::raise_bound(ledger.unsold_units(), ledger.total().units(), ledger.live_units());
        evaluation.set_result(WithinTotal, CheckResult::holds(bound));
        evaluation.set_result(LedgerCurrent, self.check_role(&evaluation.campaign).await?);
        self.reset_queues_result(evaluation);
        let traces = self.read_claim_traces(evaluation).await?;
        Ok(Observation { evaluation, opening, traces, is_overtaken: false })
    }

    async fn observe_window<'e>(&self, evaluations: Vec<&'e mut Evaluation>) -> Result<Vec<Observation<'e>>> {
        let mut window = self.shop.config().shop.quiescence_window;
        self.progress
            .begin_stage(op::awaiting_quiet(i18n::format_duration(window)), Some(window.as_secs().max(1) as usize));
        let mut observations = Vec::new();
        for evaluation in evaluations {
            observations.push(self.begin_observation(evaluation).await?);
        }
        let first_campaign = observations[0].evaluation.campaign.clone();
        let mut transactions = TransactionWatch::begin(self.shop, &first_campaign).await?;
        let started_at = Instant::now();
        loop {
            let polled_after = started_at.elapsed();
            // A reading that can be `max_staleness` old is newer than the start of the window only after that long.
            window = window.max(self.poll_queues(&mut observations).await);
            self.poll_counters(&mut observations).await?;
            transactions.poll(self.shop).await?;
            self.progress
                .advance(started_at.elapsed().as_secs().saturating_sub(self.progress.current_stage().completed_steps)
                    as usize);
            if !observations.iter().any(Observation::is_quiet) {
                return Ok(observations);
            } else if polled_after >= window {
                break;
            }
            sleep(POLL_INTERVAL.min(window.saturating_sub(started_at.elapsed()))).await;
        }
        // Transactions come before the ledger, so that one which commits in between shows as a change.
        let lasting_transaction = transactions.finish(self.shop, &first_campaign).await?;
        for observation in observations.iter_mut().filter(|one| one.is_quiet()) {
            self.finish_observation(observation, lasting_transaction.clone()).await?;
        }
        Ok(observations)
    }

    async fn finish_observation(
        &self,
        one: &mut Observation<'_>,
        lasting_transaction: Option<CheckResult>,
    ) -> Result<()> {
        let campaign = &one.evaluation.campaign;
        let uncommitted_rows = self.shop.check_uncommitted_rows(campaign, &one.opening.ledger).await?;
        if self.shop.ledger().sum_orders(campaign).await? != one.opening.ledger {
            one.record_change(op::ledger_moved());
            return Ok(());
        }
        for result in lasting_transaction.into_iter().chain(uncommitted_rows) {
            one.evaluation.merge_result(LedgerCurrent, result);
        }
        one.evaluation.quiescent_snapshot = Some(one.opening.clone());
        Ok(())
    }

    /// Reads each relevant queue once. Returns the maximum age of those readings.
    async fn poll_queues(&self, observations: &mut [Observation<'_>]) -> Duration {
        let mut max_staleness = Duration::ZERO;
        for (index, queue) in self.shop.queues().iter().enumerate() {
            let is_served = |one: &&mut Observation<'_>| {
                one.is_quiet()
                    && one.evaluation.campaign.list_with_peers().any(|peer| queue.config.carries_campaign(peer.id()))
            };
            let served: Vec<_> = observations.iter_mut().filter(is_served).collect();
            if served.is_empty() {
                continue;
            }
            let reading = self.read_queue(index).await;
            max_staleness = max_staleness.max(reading.get_max_staleness());
            for one in served {
                merge_queue_reading(one.evaluation, queue, &reading, one.traces);
            }
        }
        max_staleness
    }

    async fn poll_counters(&self, observations: &mut [Observation<'_>]) -> Result<()> {
        let campaigns: Vec<_> = observations.iter().map(|one| &one.evaluation.campaign).collect();
        let readings = self.shop.read_counters(&campaigns).await?;
        for (one, reading) in observations.iter_mut().zip(readings).filter(|(one, _)| one.is_quiet()) {
            one.is_overtaken = reading.fencing_token != one.opening.fencing_token;
            if one.is_overtaken || reading.state.units() != one.opening.counter {
                one.record_change(op::counter_moved());
            }
        }
        Ok(())
    }
}
