//! Derives findings from evidence. Each unit is attributed to at most one cause, and a discrepancy that the evidence
//! does not prove is reported as an incomplete check instead of a finding.

use foldhash::{HashMap, HashSet};

use super::evidence::{BacklogStatus, BuyerEvidence, ClaimEvidence, Evidence};
use super::finding::{Diagnosis, FindingDetail, ManualReason};
use super::holder::Mismatch;
use super::total_doubt::{CounterEvidence, find_total_doubt};
use super::{
    BuyerId, Claim, Counter, CounterState, Finding, FindingKind as Kind, IncompleteCheck, Phase, Timestamp,
    UndecodableKey, Units,
};

/// Returns the findings, sorted by severity, and the incomplete checks for one campaign.
pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let mut analyzer =
        Analyzer { evidence, findings: Vec::new(), incomplete_checks: evidence.incomplete_checks.clone() };
    analyzer.check_ledger();
    if let Some(redis) = &evidence.buyer_evidence {
        analyzer.check_buyer_evidence(redis);
    }
    if let Some(claims) = &evidence.claim_evidence {
        analyzer.check_claim_evidence(claims);
    }
    analyzer.check_dead_letters();
    analyzer.check_sold_out();
    analyzer.check_total();
    analyzer.check_queue_coverage();
    analyzer.findings.sort_by_key(|finding| finding.kind);
    let buyer_evidence = evidence.buyer_evidence.as_ref();
    let counter =
        buyer_evidence.map(|redis| &redis.counter).or(evidence.claim_evidence.as_ref().map(|claims| &claims.counter));
    let held = buyer_evidence
        .iter()
        .filter(|redis| redis.holder_semantics.is_some_and(|holding| holding.counts_units))
        .flat_map(|redis| &redis.mismatches)
        .map(|(buyer, units)| (buyer.clone(), units.held))
        .collect();
    Diagnosis {
        campaign: evidence.campaign.id.clone(),
        name: evidence.campaign.name.clone(),
        ledger: Some(evidence.ledger),
        counter: counter.cloned(),
        findings: analyzer.findings,
        muted_findings: Vec::new(),
        incomplete_checks: analyzer.incomplete_checks,
        held_units: held,
    }
}

/// Units that are neither on the counter nor accounted for by an order, a holder or a dead letter.
struct Leak {
    units: Units,
    is_growing: bool,
}

/// Accumulates the results of the checks. Later checks read and amend the findings of earlier ones.
struct Analyzer<'a> {
    evidence: &'a Evidence,
    findings: Vec<Finding>,
    incomplete_checks: Vec<IncompleteCheck>,
}

impl Analyzer<'_> {
    fn add_if_positive(&mut self, finding: Finding) {
        if finding.units.is_positive() {
            self.findings.push(finding);
        }
    }

    fn get_phase(&self) -> Phase {
        self.evidence.campaign.get_phase(self.evidence.now)
    }

    fn check_ledger(&mut self) {
        let Evidence { ledger, later_ledgers: ledger_again, over_limit, excess_orders, expired_orders, .. } =
            self.evidence;
        self.add_if_positive(Finding {
            orders: excess_orders.clone(),
            ..Finding::new(Kind::Oversold, ledger.oversold_units())
        });
        self.add_if_positive(Finding::from_claims(Kind::OverLimit, over_limit.clone()));
        let expired = expired_orders.iter().map(|order| order.quantity).sum();
        self.add_if_positive(Finding { orders: expired_orders.clone(), ..Finding::new(Kind::ExpiredOrder, expired) });

        // A shop that writes the stock row and the order in separate transactions drifts briefly on every sale, so only
        // a drift that is equal in all snapshots is a finding.
        let drift = ledger.drift();
        // Without a counter, a queued claim may have been deducted from the stock row.
        let may_be_queued = self.evidence.buyer_evidence.is_none()
            && self.evidence.claim_evidence.is_none()
            && drift < Units::ZERO
            && self.evidence.in_flight.backlog == BacklogStatus::NonEmpty;
        if may_be_queued {
            self.incomplete_checks.push(IncompleteCheck::Backlog);
        } else if ledger_again.iter().all(|snapshot| snapshot.drift() == drift) {
            self.add_if_positive(Finding::new(Kind::LedgerDrift, drift.abs()));
        } else if drift != Units::ZERO && ledger_again.iter().all(|snapshot| snapshot.drift() != Units::ZERO) {
            self.incomplete_checks.push(IncompleteCheck::LedgerChanging);
        }
        if ledger.known_total.is_none() {
            self.incomplete_checks.push(IncompleteCheck::TotalUnknown);
        }
    }

    fn check_buyer_evidence(&mut self, redis: &BuyerEvidence) {
        match &redis.counter {
            CounterState::Present(counter) => {
                let missing = Finding {
                    detail: redis.absent_holders_key.clone().map_or(FindingDetail::None, FindingDetail::NoHolders),
                    manual_reason: redis.has_opaque_holders.then_some(ManualReason::OpaqueHolder),
                    ..self.build_mismatch_finding(redis, Kind::MissingHolder, |mismatch| mismatch.missing)
                };
                let owed = self.build_mismatch_finding(redis, Kind::NotGivenBack, |mismatch| mismatch.not_given_back);
                let stranded = self.build_stranded_finding(redis);
                self.check_counter(redis, counter, missing, owed, stranded);
            }
            // A campaign that is not open needs no keys.
            CounterState::Missing | CounterState::HashMissing if self.get_phase() != Phase::Open => return,
            CounterState::Missing | CounterState::HashMissing => {
                let unsold = self.evidence.ledger.unsold_units();
                self.findings.push(Finding { counter_change: unsold, ..Finding::new(Kind::CounterMissing, unsold) });
                self.add_if_positive(
                    self.build_mismatch_finding(redis, Kind::NotGivenBack, |mismatch| mismatch.not_given_back),
                );
                self.add_if_positive(self.build_stranded_finding(redis));
            }
            CounterState::Unreadable(cause) => self.add_unreadable(cause),
            CounterState::NeedsTotal(_) => {}
        }
        if redis.unclassified_count > 0 {
            self.incomplete_checks.push(IncompleteCheck::UnclassifiedBuyers(redis.unclassified_count));
        }
        self.check_expiries(&redis.expiries);
    }

    fn add_unreadable(&mut self, cause: &UndecodableKey) {
        let finding = Finding::new(Kind::CounterUnreadable, Units::ZERO);
        self.findings.push(Finding { detail: FindingDetail::Unreadable(cause.clone()), ..finding });
    }

    fn check_claim_evidence(&mut self, redis: &ClaimEvidence) {
        let dead_letter_ids: HashSet<_> =
            self.evidence.in_flight.dead_letters.claims.iter().map(|claim| &claim.id).collect();
        let exclude_dead_letters = |claims: &[Claim]| {
            claims.iter().filter(|claim| !dead_letter_ids.contains(&claim.id)).cloned().collect::<Vec<_>>()
        };
        let missing = Finding::from_claims(Kind::MissingHolder, redis.missing.clone());
        let owed = Finding::from_claims(Kind::NotGivenBack, redis.not_given_back.clone());
        let stranded = Finding::from_claims(Kind::StrandedClaim, exclude_dead_letters(&redis.stranded));
        let undecided_count = exclude_dead_letters(&redis.unclassified).len();
        if undecided_count > 0 {
            self.incomplete_checks.push(IncompleteCheck::UnclassifiedBuyers(undecided_count));
        }
        match &redis.counter {
            CounterState::Unreadable(cause) => return self.add_unreadable(cause),
            CounterState::Present(_) => self.check_expiries(&redis.expiries),
            _ if self.get_phase() == Phase::Open => {
                let unsold = self.evidence.ledger.unsold_units();
                self.findings.push(Finding {
                    counter_change: unsold - redis.unordered,
                    ..Finding::new(Kind::CounterMissing, unsold)
                });
            }
            _ => {}
        }
        // A holder that was removed or added manually did not change the counter, so its repair must not either.
        let removed = redis.held_sum_drift.clamp_to(missing.units);
        let added = (-redis.held_sum_drift).clamp_to(owed.units + stranded.units);
        let surplus = if redis.counter.as_present().is_some() { redis.surplus + removed - added } else { Units::ZERO };
        self.add_if_positive(Finding { counter_change: removed - missing.units, ..missing });
        self.add_if_positive(Finding { counter_change: -added.min(stranded.units), ..stranded.clone() });
        self.add_if_positive(Finding { counter_change: owed.units - (added - stranded.units).at_least_zero(), ..owed });
        self.add_if_positive(Finding { counter_change: -surplus, ..Finding::new(Kind::CounterHigh, surplus) });
        self.add_if_positive(Finding {
            counter_change: -surplus,
            detail: FindingDetail::Leak { growing: false },
            ..Finding::new(Kind::CounterLow, -surplus)
        });
    }

    fn check_expiries(&mut self, expiries: &[(String, Timestamp)]) {
        let mut early_expiries = expiries.to_vec();
        early_expiries.retain(|(_, expiry)| self.evidence.campaign.ends_after(*expiry));
        if !early_expiries.is_empty() {
            self.findings.push(Finding {
                detail: FindingDetail::Expiries(early_expiries),
                ..Finding::new(Kind::BadExpiry, Units::ZERO)
            });
        }
    }

    /// Builds a finding of `kind` with one claim per mismatched buyer. `select_units` selects the claim's units.
    fn build_mismatch_finding(
        &self,
        redis: &BuyerEvidence,
        kind: Kind,
        select_units: impl Fn(Mismatch) -> Units,
    ) -> Finding {
        let claims = redis.holder_semantics.iter().flat_map(|holding| {
            let claim = |(buyer, units): &(BuyerId, _)| {
                Claim::new(buyer.clone(), select_units(holding.compute_mismatch(*units)))
            };
            redis.mismatches.iter().map(claim).collect::<Vec<_>>()
        });
        Finding::from_claims(kind, claims.collect())
    }

    /// Builds the finding for held units that have no order, excluding the units of dead letters.
    fn build_stranded_finding(&self, redis: &BuyerEvidence) -> Finding {
        let mut dead_letter_units = HashMap::<_, Units>::default();
        for claim in &self.evidence.in_flight.dead_letters.claims {
            *dead_letter_units.entry(&claim.buyer).or_default() += claim.units;
        }
        let mut claims = self.build_mismatch_finding(redis, Kind::StrandedClaim, |mismatch| mismatch.unordered).claims;
        for claim in &mut claims {
            claim.units -= dead_letter_units.get(&claim.buyer).copied().unwrap_or(Units::ZERO);
        }
        Finding::from_claims(Kind::StrandedClaim, claims)
    }

    /// Compares `counter` with its bounds, and adds the three holder findings with their `counter_change` set.
    fn check_counter(
        &mut self,
        redis: &BuyerEvidence,
        counter: &Counter,
        missing: Finding,
        owed: Finding,
        stranded: Finding,
    ) {
        // A negative counter counts as zero: the shop may be about to add back the units of a rejected claim.
        let units = counter.units().at_least_zero();
        let unsold = self.evidence.ledger.unsold_units();
        let max_counter = self.compute_max_counter(redis, units);
        let is_oversold = self.evidence.ledger.oversold_units().is_positive();
        let excess = (units - if is_oversold { Units::ZERO } else { max_counter.at_least_zero() }).at_least_zero();
        self.add_if_positive(Finding { counter_change: -excess, ..Finding::new(Kind::CounterHigh, excess) });

        // A holder can be lost with or without its deduction, and left behind with or without its units. The counter
        // shows which case applies, so each repair changes it only by the amount that it is wrong.
        let undeducted = (units - excess - (max_counter - missing.units).at_least_zero()).clamp_to(missing.units);
        let mut headroom = (unsold - (units - excess - undeducted)).at_least_zero();
        self.add_if_positive(Finding { counter_change: -undeducted, ..missing });
        for finding in [stranded, owed] {
            let counter_change = finding.units.min(headroom);
            headroom -= counter_change;
            // In a shared key, a holder with no order belongs to another campaign, unless this counter lacks its units.
            let is_shared = redis.holder_semantics.is_some_and(|holding| holding.is_shared);
            if !(is_shared && finding.kind == Kind::StrandedClaim && counter_change == Units::ZERO) {
                let is_ambiguous = redis.holder_semantics.is_some_and(|holding| holding.may_be_shared)
                    && finding.kind == Kind::StrandedClaim
                    && counter_change < finding.units;
                let manual_reason = is_ambiguous.then_some(ManualReason::SharedHolders);
                self.add_if_positive(Finding { counter_change, manual_reason, ..finding });
            }
        }

        match self.measure_leak(redis, units) {
            Some(leak) if leak.units.is_positive() && redis.may_be_paused => {
                self.incomplete_checks.push(IncompleteCheck::PauseUnreadable)
            }
            Some(leak) => {
                // The repair also has to bring a negative counter back to zero.
                let deficit = if leak.units.is_positive() { leak.units + units - counter.units() } else { leak.units };
                let detail = FindingDetail::Leak { growing: leak.is_growing };
                self.add_if_positive(Finding {
                    counter_change: deficit,
                    detail,
                    ..Finding::new(Kind::CounterLow, deficit)
                });
            }
            None => self.record_in_flight_check(redis, max_counter.at_least_zero() - units),
        }
    }

    /// Returns an upper bound on the correct value of the counter, whose actual value is `counter`.
    fn compute_max_counter(&self, redis: &BuyerEvidence, counter: Units) -> Units {
        let total = self.evidence.ledger.total().units();
        let proves_deduction = redis.holder_semantics.is_some_and(|holding| holding.proves_deduction());
        let waiting =
            if redis.is_quiescent && !proves_deduction { self.evidence.in_flight.queued_units } else { Units::ZERO };
        let scan_bound = total - redis.deduction_bounds.min_deducted - waiting;
        // Under load, most holders are newer than any scan. A holder count taken atomically with the counter includes
        // them, but only a sum that is constant across probes shows that the shop writes both atomically.
        match sum_probes(redis)
            .filter(|sums| proves_deduction && sums.is_sorted() && sums.is_sorted_by(|earlier, later| earlier >= later))
        {
            Some(sums) => scan_bound.min(total - (sums[0] - counter) - redis.deduction_bounds.min_extra_units),
            None => scan_bound,
        }
    }

    /// Returns the units that are missing from `counter`, or `None` if claims in flight could account for them.
    fn measure_leak(&self, redis: &BuyerEvidence, counter: Units) -> Option<Leak> {
        let Evidence { ledger, in_flight: flight, campaign, .. } = self.evidence;
        let total = ledger.total().units();
        let holders_cover_in_flight = redis.holder_semantics.is_some_and(|holding| holding.covers_in_flight_units());
        if redis.is_quiescent && (flight.backlog == BacklogStatus::Empty || holders_cover_in_flight) {
            let dead_letter_units =
                if holders_cover_in_flight { Units::ZERO } else { self.sum_unheld_dead_letters(redis) };
            let expected_counter = (total - redis.deduction_bounds.accounted - dead_letter_units).at_least_zero();
            return Some(Leak { units: expected_counter - counter, is_growing: false });
        }
        if !holders_cover_in_flight || campaign.buyer_limit != Some(Units::ONE) {
            return None;
        }
        let sums = sum_probes(redis).filter(|sums| sums.is_sorted_by(|earlier, later| earlier >= later))?;
        Some(Leak {
            units: total - sums[0] - redis.deduction_bounds.max_extra_units,
            is_growing: sums.last() < sums.first(),
        })
    }

    /// Returns the units of dead letters with a known buyer that no holder accounts for.
    fn sum_unheld_dead_letters(&self, redis: &BuyerEvidence) -> Units {
        let dead_letter_units: Units =
            self.evidence.in_flight.dead_letters.claims.iter().map(|claim| claim.units).sum();
        let unordered = self.build_mismatch_finding(redis, Kind::StrandedClaim, |mismatch| mismatch.unordered).units;
        dead_letter_units - (unordered - self.build_stranded_finding(redis).units)
    }

    /// Records why the counter cannot be verified while claims are in flight. `shortfall` is the counter's upper bound
    /// minus its value.
    fn record_in_flight_check(&mut self, redis: &BuyerEvidence, shortfall: Units) {
        let message_count = self.evidence.in_flight.message_count;
        let deducted = shortfall.at_least_zero();
        let is_on_sale = redis.counter.as_present().is_some_and(|counter| counter.on_sale.is_positive());
        // `shortfall` omits deductions that holders prove, and includes claims made during a scan.
        let is_exact = !redis.holder_semantics.is_some_and(|holding| holding.proves_deduction())
            && (redis.is_quiescent || deducted == Units::ZERO);
        let queued_units = if redis.is_quiescent { self.evidence.in_flight.queued_units } else { Units::ZERO };
        if is_exact
            && is_on_sale
            && self.get_phase() == Phase::Open
            && Units(message_count as i64) > deducted + queued_units
        {
            self.incomplete_checks
                .push(IncompleteCheck::OversellRisk { message_count, deducted: deducted + queued_units });
        } else if shortfall.is_positive() {
            self.incomplete_checks.push(IncompleteCheck::Shortfall(shortfall));
        } else if self.evidence.in_flight.backlog == BacklogStatus::NonEmpty {
            self.incomplete_checks.push(IncompleteCheck::Backlog);
        }
    }

    fn check_dead_letters(&mut self) {
        let dead = &self.evidence.in_flight.dead_letters;
        let mut finding = Finding::from_claims(Kind::DeadLetter, dead.claims.clone());
        // Giving back the units of a message that is later replayed would sell them twice. No unit is therefore
        // reported as lost while any dead letter has no buyer.
        if (dead.units_without_buyer + dead.units_without_campaign).is_positive() {
            let is_loss = |finding: &mut Finding| matches!(finding.kind, Kind::StrandedClaim | Kind::CounterLow);
            let lost: Units = self.findings.extract_if(.., is_loss).map(|finding| finding.units).sum();
            let explained =
                dead.units_without_buyer + (lost - dead.units_without_buyer).clamp_to(dead.units_without_campaign);
            finding.units += explained;
            if lost > explained {
                self.incomplete_checks.push(IncompleteCheck::MaskedByDeadLetters(lost - explained));
            }
        }
        self.add_if_positive(finding);
    }

    fn sum_units(&self, kind: Kind) -> Units {
        self.findings.iter().filter(|finding| finding.kind == kind).map(|finding| finding.units).sum()
    }

    /// Marks findings as manual while the total is in doubt, because their repairs are computed from the total.
    fn check_total(&mut self) {
        let Evidence { ledger, total_origin, has_counter, buyer_evidence: stock, in_flight: flight, .. } =
            self.evidence;
        let Some(origin) = total_origin.filter(|_| self.sum_units(Kind::LedgerDrift).is_positive()) else { return };
        let counter_evidence = match stock.as_ref().map(|redis| (redis, redis.counter.units())) {
            None if !has_counter => CounterEvidence::Unmapped,
            Some((redis, Some(units))) => CounterEvidence::Present {
                units: units.at_least_zero(),
                stranded: self.sum_units(Kind::StrandedClaim),
                owed: self.sum_units(Kind::NotGivenBack),
                is_high: self.sum_units(Kind::CounterHigh).is_positive(),
                is_moving: !redis.is_quiescent || flight.backlog != BacklogStatus::Empty,
            },
            _ if self.get_phase() == Phase::Ended && !ledger.oversold_units().is_positive() => return,
            _ => CounterEvidence::Missing,
        };
        let Some(doubt) = find_total_doubt(ledger, origin, counter_evidence) else { return };
        let depends_on_total = |kind| !matches!(kind, Kind::OverLimit | Kind::CounterUnreadable | Kind::DeadLetter);
        for finding in self.findings.iter_mut().filter(|finding| depends_on_total(finding.kind)) {
            finding.manual_reason = Some(ManualReason::TotalInDoubt(doubt));
        }
    }

    /// Reports unmapped or unreadable queue locations if they may contain units that appear lost or in flight.
    fn check_queue_coverage(&mut self) {
        let flight = &self.evidence.in_flight;
        let is_in_flight = |check: &IncompleteCheck| {
            matches!(
                check,
                IncompleteCheck::Shortfall(_)
                    | IncompleteCheck::UnclassifiedBuyers(_)
                    | IncompleteCheck::Backlog
                    | IncompleteCheck::OversellRisk { .. }
            )
        };
        let has_losses = (self.sum_units(Kind::StrandedClaim) + self.sum_units(Kind::CounterLow)).is_positive();
        if has_losses || self.incomplete_checks.iter().any(is_in_flight) {
            let locations = flight.occupied_locations.iter().chain(&flight.unreadable_locations);
            self.incomplete_checks.extend(locations.cloned().map(IncompleteCheck::Precondition));
        }
    }

    fn check_sold_out(&mut self) {
        let Evidence { ledger, buyer_evidence: stock, sold_out_flags: sold_out, .. } = self.evidence;
        let on_sale = match stock {
            Some(redis) => redis.counter.as_present().map_or(Units::ZERO, |counter| counter.on_sale),
            None => ledger.unsold_units(),
        };
        // A flag is not stale if the planned repairs will lower the counter to zero.
        let lowered: Units = self.findings.iter().map(|finding| finding.counter_change.min(Units::ZERO)).sum();
        if !sold_out.is_empty() && self.get_phase() != Phase::Ended {
            let finding = Finding::new(Kind::StaleSoldOut, (on_sale + lowered).min(ledger.unsold_units()));
            self.add_if_positive(Finding { detail: FindingDetail::SoldOutFlags(sold_out.clone()), ..finding });
        }
    }
}

/// Returns the counter plus the holder count for each probe. `None` if there are no probes or one has no holder count.
fn sum_probes(redis: &BuyerEvidence) -> Option<Vec<Units>> {
    let sums: Option<Vec<_>> = redis.probes.iter().map(|probe| Some(probe.counter + probe.holder_count?)).collect();
    sums.filter(|sums| !sums.is_empty())
}

#[cfg(test)]
mod tests;
