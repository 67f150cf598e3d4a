//! Derives a campaign's deducted and settled units from readings of the stores.
//!
//! A counter shows only the net effect of claims, give-backs and repairs. Writes by flashops are subtracted, because
//! each one records its effect. A give-back that is claimed again between two readings never appears on the counter, so
//! the ledger, which every claim reaches, provides a lower bound.

use std::collections::VecDeque;
use std::time::Duration;

use super::TimeSeries;
use crate::domain::{LedgerTotals, Timestamp, Units};
use crate::shop::{CounterReading, FencingToken};

/// The maximum time by which the last counter reading can precede a reading of the stock row.
const MAX_COUNTER_LAG: Duration = Duration::from_secs(3);
/// The maximum time from a release to its give-back.
const MAX_GIVE_BACK_DELAY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct ThroughputTracker {
    /// The cumulative units deducted since monitoring started.
    pub deducted: TimeSeries,
    /// The cumulative units settled since monitoring started.
    pub settled: TimeSeries,
    /// The time and amount of the last counter increase that no release explains.
    pub unexplained_increase: Option<(Timestamp, Units)>,
    deducted_units: Units,
    settled_units: Units,
    /// The counter minus the net effect of writes by flashops.
    adjusted_counter: Option<Units>,
    counter: Option<Units>,
    fence: FencingToken,
    /// The units that flashops returned for claims that never became orders.
    lost_units: Units,
    last_scan: Option<LedgerTotals>,
    /// Subtracted from the ledger's settled units, so that `settled` starts at zero.
    settled_offset: Units,
    /// Subtracted from the lower bound on `deducted`, to exclude units that were in flight at the first scan.
    deducted_offset: Units,
    /// Counter increases that no release has explained yet: since the last scan, and in the interval before it.
    pending_increases: [Units; 2],
    /// Released units that can still explain an increase, each with the time of the scan that found them.
    recent_releases: VecDeque<(Timestamp, Units)>,
}

impl ThroughputTracker {
    pub fn record_counter(&mut self, reading: &CounterReading, at: Timestamp) {
        // A negative counter changes only for rejected claims, so it is clamped to zero.
        self.counter = reading
            .state
            .as_present()
            .map(|counter| counter.on_sale.at_least_zero() + counter.parked.unwrap_or(Units::ZERO));
        let adjusted_counter = self.counter.map(|counter| counter - reading.net_adjustment);
        if let Some((previous, current)) = self.adjusted_counter.zip(adjusted_counter) {
            self.deducted_units += (previous - current).at_least_zero();
            self.pending_increases[0] += (current - previous).at_least_zero();
        }
        if reading.fencing_token != self.fence {
            self.unexplained_increase = None;
        }
        self.adjusted_counter = adjusted_counter;
        self.fence = reading.fencing_token.clone();
        self.lost_units = reading.lost_units;
        self.push_deducted(at);
    }

    fn push_deducted(&mut self, at: Timestamp) {
        if self.last_scan.is_some() {
            self.deducted_units = self.deducted_units.max(self.settled_units + self.lost_units - self.deducted_offset);
        }
        self.deducted.push(at, self.deducted_units.0 as f64);
    }

    /// Records a stock row read between two scans. Its decrease since the last scan counts as new orders.
    pub fn record_remaining(&mut self, remaining: Units, has_counter: bool, at: Timestamp) {
        let Some(last_scan) = self.last_scan else { return };
        // A row that had drifted up can decrease through a repair, so it is first capped at the unsold units.
        let sold = last_scan
            .remaining
            .map_or(Units::ZERO, |scanned| (scanned.min(last_scan.unsold_units()) - remaining).at_least_zero());
        // A decrease that exceeds the deducted units is a manual edit.
        let unread_deductions = Units(self.deducted.get_change_since(at - MAX_COUNTER_LAG) as i64);
        let deducted = self.deducted_units + self.deducted_offset + unread_deductions;
        let max_settled = if has_counter { self.settled_offset + deducted } else { Units::MAX };
        self.push_settled((last_scan.settled_units() + sold).min(max_settled), has_counter, at);
    }

    fn push_settled(&mut self, ledger_sum: Units, has_counter: bool, at: Timestamp) {
        self.settled_units = self.settled_units.max(ledger_sum - self.settled_offset);
        self.settled.push(at, self.settled_units.0 as f64);
        if !has_counter {
            self.push_deducted(at);
        }
    }

    pub fn record_ledger(&mut self, ledger: LedgerTotals, has_counter: bool, at: Timestamp) {
        match self.last_scan.replace(ledger) {
            None => {
                let in_flight =
                    self.counter.map_or(Units::ZERO, |counter| (ledger.unsold_units() - counter).at_least_zero());
                self.settled_offset = ledger.settled_units();
                self.deducted_offset = in_flight + self.lost_units - self.deducted_units;
                self.pending_increases = Default::default();
            }
            Some(previous) => {
                // Order rows that the shop deleted count as releases.
                let deleted = (previous.settled_units() - ledger.settled_units()).at_least_zero();
                self.settled_offset -= deleted;
                let restocked = (ledger.total().units() - previous.total().units()).at_least_zero();
                self.match_increases_to_releases(
                    (ledger.released - previous.released).at_least_zero() + deleted + restocked,
                    at,
                );
            }
        }
        self.push_settled(ledger.settled_units(), has_counter, at);
    }

    /// Offsets the pending counter increases against `returned` and earlier releases. An increase that is still
    /// unmatched after two scans becomes `unexplained_increase`.
    fn match_increases_to_releases(&mut self, returned: Units, at: Timestamp) {
        self.recent_releases.retain(|(released_at, units)| {
            units.is_positive() && at.duration_since(*released_at) <= MAX_GIVE_BACK_DELAY
        });
        self.recent_releases.push_back((at, returned));
        for increase in self.pending_increases.iter_mut().rev() {
            for (_, units) in &mut self.recent_releases {
                let explained = (*increase).min(*units);
                *increase -= explained;
                *units -= explained;
            }
        }
        let [newer, older] = self.pending_increases;
        self.pending_increases = [Units::ZERO, newer];
        if older.is_positive() {
            self.unexplained_increase = Some((at, older));
        }
    }
}
