//! `within_total` for a resume: how many parked units fit beside the live orders and the claims in flight.

use std::time::Duration;

use super::Evaluator;
use super::queues::{QueueReading, check_gap};
use crate::domain::diagnose::diagnose;
use crate::domain::evidence::Evidence;
use crate::domain::precondition::Precondition;
use crate::domain::{FindingKind, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, op, precondition as message};
use crate::queues::Queue;
use crate::shop::{CheckResult, Evaluation, ResolvedCampaign, ResumeSplit, ShopReader};

/// How often the queues are read while their backlog leaves units parked.
const MAX_ATTEMPT_COUNT: usize = 3;

/// An upper bound on the units that the queues hold.
#[derive(Default)]
struct QueueBound {
    units: Units,
    /// Why more units may be in flight than `units`.
    gap: Option<CheckResult>,
    /// The maximum age of the queue readings.
    max_staleness: Duration,
}

impl Evaluator<'_> {
    pub(super) async fn check_resume(&self, evaluation: &mut Evaluation) -> Result<()> {
        let campaign = &evaluation.campaign;
        let reading = self.shop.require_counter(campaign).await?;
        let counter = *reading.state.as_present().ok_or_else(|| Error::failed(op::counter_gone(campaign.id())))?;
        let parked = counter.parked.unwrap_or(Units::ZERO);
        let evidence = self.shop.collect_evidence(campaign, self.assumptions, self.progress).await?;
        let diagnosis = diagnose(&evidence);
        let excess: Units = diagnosis.findings.iter().map(|finding| (-finding.counter_change).at_least_zero()).sum();
        let discarded = excess.clamp_to(parked);

        let total = evidence.ledger.total().units();
        let on_sale = counter.on_sale.at_least_zero();
        let has_every_holder = diagnosis.get_finding(FindingKind::MissingHolder).is_none();
        let holder_bound = compute_holder_bound(&evidence).filter(|_| has_every_holder);
        // The maximum live plus in-flight units at which every parked unit can be restored.
        let max_taken = total - on_sale - (parked - discarded);
        let (taken, gap) = match holder_bound {
            Some(bound) if bound <= max_taken => (bound, None),
            _ => match (self.bound_taken_units(campaign, max_taken).await?, holder_bound) {
                (QueueBound { gap: Some(_), .. }, Some(bound)) => (bound, None),
                (QueueBound { units, gap, .. }, _) => (holder_bound.map_or(units, |bound| bound.min(units)), gap),
            },
        };
        let restored = (total - taken - on_sale).clamp_to(parked - discarded);
        let retained = parked - discarded - restored;
        let sum = message::resume_bound(on_sale + restored, taken, total);
        let result = match gap {
            Some(gap) if (parked - discarded).is_positive() => gap,
            _ if retained == parked && parked.is_positive() => CheckResult::failed(message::nothing_fits(sum)),
            _ => CheckResult::holds(sum),
        };
        evaluation.set_result(Precondition::WithinTotal, result);
        evaluation.resume_split = Some(ResumeSplit {
            fencing_token: reading.fencing_token,
            on_sale_before: counter.on_sale,
            restored,
            discarded,
            retained,
        });
        Ok(())
    }

    /// Bounds the live units plus the units in the queues. The queues are read first, so a claim that settles in
    /// between counts twice; while the bound exceeds `max_taken`, it waits for the backlog and reads both again.
    async fn bound_taken_units(&self, campaign: &ResolvedCampaign, max_taken: Units) -> Result<QueueBound> {
        let mut bound = QueueBound::default();
        for attempt in 1..=MAX_ATTEMPT_COUNT {
            bound = self.bound_queued_units(campaign).await?;
            let is_usable = bound.gap.is_none() || self.assumptions.contains(Precondition::WithinTotal);
            if attempt == 1 && is_usable && !bound.max_staleness.is_zero() {
                // An older reading would miss the claims that left the counter just before it was read.
                tokio::time::sleep(bound.max_staleness).await;
                bound = self.bound_queued_units(campaign).await?;
            }
            bound.units += self.shop.ledger().sum_orders(campaign).await?.live_units();
            let is_final = bound.units <= max_taken || bound.gap.is_some() || attempt == MAX_ATTEMPT_COUNT;
            if is_final || !self.shop.queues().wait_for_queued(campaign.id(), self.assumptions).await {
                break;
            }
        }
        Ok(bound)
    }

    async fn bound_queued_units(&self, campaign: &ResolvedCampaign) -> Result<QueueBound> {
        let mut bound = QueueBound::default();
        let mut gaps = Vec::new();
        if !self.shop.queues().is_declared(campaign.id()) {
            gaps.push(CheckResult::unreadable(i18n::finding::queues_undeclared()));
        }
        for (index, queue) in
            self.shop.queues().iter().enumerate().filter(|(_, queue)| queue.config.carries_campaign(campaign.id()))
        {
            let reading = self.read_queue(index).await;
            bound.max_staleness = bound.max_staleness.max(reading.get_max_staleness());
            let QueueReading { contents, coverage } = reading;
            match contents {
                Ok(contents) if contents.depth.is_lower_bound => bound.units += Units::MAX,
                Ok(contents) => {
                    gaps.extend(contents.depth.blocked_reason.clone().map(CheckResult::failed));
                    let backlog = contents.depth.backlog();
                    bound.units += self
                        .bound_units(campaign, queue, contents.count_possible_messages(campaign.id()), backlog)
                        .await?;
                }
                Err(error) => gaps.push(CheckResult::unreadable(i18n::labelled(&queue.config.name, error))),
            }
            gaps.extend(coverage.gaps.iter().map(check_gap));
        }
        bound.gap = gaps.into_iter().max_by_key(|gap| gap.status);
        Ok(bound)
    }

    /// Returns the most units that `message_count` of the `backlog` messages in `queue` can claim.
    async fn bound_units(
        &self,
        campaign: &ResolvedCampaign,
        queue: &Queue,
        message_count: u64,
        backlog: u64,
    ) -> Result<Units> {
        if message_count > 0 && queue.config.fields.quantity.is_some() {
            let mut messages = queue.peek_messages().await?;
            if messages.len() as u64 >= backlog {
                messages.retain(|one| {
                    one.campaign.as_ref().is_none_or(|id| !id.is_certainly_different_from(campaign.id()))
                });
                return Ok(messages.iter().map(|one| one.quantity).sum());
            }
        }
        let has_quantities =
            queue.config.fields.quantity.is_some() || self.shop.ledger().has_order_column("quantity").await?;
        let max_quantity =
            if has_quantities { campaign.definition.buyer_limit.unwrap_or(Units::MAX) } else { Units::ONE };
        Ok(Units(max_quantity.0.saturating_mul(message_count.try_into().unwrap_or(i64::MAX))).min(Units::MAX))
    }
}

/// Bounds the live units plus the units in flight by the holders, where each claim writes one as it deducts.
fn compute_holder_bound(evidence: &Evidence) -> Option<Units> {
    let stock = evidence.buyer_evidence.as_ref().filter(|stock| stock.is_quiescent)?;
    let shows_flight = stock.holder_semantics.is_some_and(|holding| holding.covers_in_flight_units());
    shows_flight
        .then(|| stock.deduction_bounds.accounted.max(evidence.ledger.live_units() + evidence.in_flight.queued_units))
}
