//! The monitored state of one campaign.

use std::time::Duration;

use super::throughput::ThroughputTracker;
use super::{Reading, StockProjection};
use crate::domain::{Campaign, Counter, CounterState, LedgerTotals, Phase, Timestamp, Units};
use crate::error::{ErrorKind, Result};
use crate::i18n::{self, label};
use crate::shop::CounterReading;

/// The window over which rates are averaged: long enough to smooth them, short enough to show a spike.
const RATE_WINDOW: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct CampaignState {
    pub campaign: Campaign,
    /// The counter, or an unsupported reading if the shop has none.
    pub counter: Reading<CounterState>,
    /// The totals from the last order scan.
    pub ledger: Reading<LedgerTotals>,
    pub throughput: ThroughputTracker,
    /// Present only while the samples add up to more than the total.
    pub projection: Option<StockProjection>,
    /// Whether any reading has found the counter present.
    had_counter: bool,
    /// Whether the config maps a counter.
    has_counter: bool,
}

/// A campaign's total, broken down by the state of its units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StockBreakdown {
    pub total: Units,
    pub confirmed: Units,
    pub unpaid: Units,
    /// `None` if the counter is unknown, or if it implies zero although queued messages may belong to this campaign.
    pub in_flight: Option<Units>,
    pub available: Option<Units>,
    pub is_parked: bool,
}

impl CampaignState {
    pub(super) fn new(campaign: Campaign, has_counter: bool) -> Self {
        let mut counter = Reading::default();
        if !has_counter {
            counter.record_optional(Ok(None), Timestamp::default(), Duration::ZERO);
        }
        Self {
            campaign,
            counter,
            ledger: Reading::default(),
            throughput: ThroughputTracker::default(),
            projection: None,
            had_counter: false,
            has_counter,
        }
    }

    /// Replaces the campaign's row, and counts a decrease of its remaining units as settled.
    pub(super) fn record_row(&mut self, campaign: Campaign, at: Timestamp) {
        // A resize or a close changes the stock row without a sale.
        let is_comparable =
            campaign.returned.is_none() && self.ledger.value.is_none_or(|ledger| ledger.known_total == campaign.total);
        if is_comparable && let Some(remaining) = campaign.remaining {
            self.throughput.record_remaining(remaining, self.has_counter, at);
        }
        self.campaign = campaign;
    }

    pub(super) fn record_counter(&mut self, reading: CounterReading, at: Timestamp, next_in: Duration) {
        self.had_counter |= reading.state.as_present().is_some();
        self.throughput.record_counter(&reading, at);
        self.counter.record_result(Ok(reading.state), at, next_in);
    }

    /// Records an order scan. A campaign whose stock is unknown makes the reading unsupported instead of failed.
    pub(super) fn record_ledger(&mut self, result: Result<LedgerTotals>, at: Timestamp, next_in: Duration) {
        if let Ok(ledger) = &result {
            self.campaign.remaining = ledger.remaining;
            self.throughput.record_ledger(*ledger, self.has_counter, at);
        }
        let has_no_stock = result.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound);
        if has_no_stock {
            self.ledger.record_optional(Ok(None), at, next_in)
        } else {
            self.ledger.record_result(result, at, next_in)
        }
    }

    pub fn get_counter(&self) -> Option<&Counter> {
        self.counter.value.as_ref()?.as_present()
    }

    pub fn is_counter_missing(&self) -> bool {
        self.counter.value.as_ref().is_some_and(CounterState::is_missing)
    }

    /// Returns whether the campaign had a counter or has orders, so that a missing counter was lost instead of never
    /// preloaded.
    pub fn was_loaded(&self) -> bool {
        self.had_counter || self.ledger.value.is_some_and(|ledger| ledger.settled_units().is_positive())
    }

    pub fn is_paused(&self) -> bool {
        let has_parked_units = self.get_counter().is_some_and(|counter| counter.parked.is_some());
        self.campaign.is_paused || has_parked_units && !self.is_pause_undone()
    }

    /// Returns the units that buyers can take although a pause parked the counter.
    pub fn get_units_on_sale_during_pause(&self) -> Option<Units> {
        let counter = self.get_counter()?;
        (counter.parked.is_some() && counter.on_sale.is_positive()).then_some(counter.on_sale)
    }

    /// Whether the counter was set again during a pause, so that the parked units are a duplicate.
    pub fn is_pause_undone(&self) -> bool {
        let exceeds_total =
            self.get_counter().zip(self.get_total()).is_some_and(|(counter, total)| counter.units() > total);
        let is_reset = exceeds_total || self.projection.is_some_and(|projection| projection.is_counter_reset());
        self.get_units_on_sale_during_pause().is_some() && is_reset
    }

    /// Returns the last scan's totals, adding the decrease of the stock row since that scan as new orders.
    pub fn estimate_current_ledger(&self) -> Option<LedgerTotals> {
        let mut ledger = self.ledger.value?;
        let sold = ledger
            .remaining
            .zip(self.campaign.remaining)
            .filter(|_| self.campaign.returned.is_none() && ledger.known_total == self.campaign.total)
            .map(|(scanned, current)| (scanned.min(ledger.unsold_units()) - current).at_least_zero());
        *if ledger.unpaid.is_positive() { &mut ledger.unpaid } else { &mut ledger.confirmed } +=
            sold.unwrap_or(Units::ZERO);
        Some(LedgerTotals { remaining: self.campaign.remaining, known_total: self.campaign.total, ..ledger })
    }

    pub fn get_total(&self) -> Option<Units> {
        self.campaign.total.or(self.ledger.value.map(|ledger| ledger.total().units()))
    }

    /// Returns the units that are still available to buyers, including parked units.
    pub fn get_available_units(&self) -> Option<Units> {
        let left = match self.has_counter {
            true if self.is_pause_undone() => self.get_units_on_sale_during_pause(),
            true => self.get_counter().map(Counter::units),
            false => self.campaign.remaining.or(self.ledger.value.map(|ledger| ledger.unsold_units())),
        };
        left.map(Units::at_least_zero)
    }

    /// Returns the translated status: closed, pause undone, paused or sold out, and otherwise the phase.
    pub fn format_status(&self, now: Timestamp) -> String {
        match self.campaign.get_phase(now) {
            _ if self.campaign.returned.is_some() => label::closed(),
            Phase::Open | Phase::Upcoming if self.is_pause_undone() => i18n::alert::pause_undone_label(),
            Phase::Open | Phase::Upcoming if self.is_paused() => label::paused(),
            Phase::Open if self.get_available_units() == Some(Units::ZERO) => label::sold_out(),
            phase => label::phase(phase),
        }
    }

    pub fn format_available_units(&self) -> String {
        match &self.counter.value {
            Some(CounterState::Missing | CounterState::HashMissing) => label::missing(),
            Some(CounterState::Unreadable(_)) => label::unreadable(),
            Some(CounterState::Present(Counter { on_sale, parked: Some(parked), .. })) if !self.is_pause_undone() => {
                label::and_parked(on_sale, parked)
            }
            _ => i18n::format_or_unknown(self.get_available_units()),
        }
    }

    pub fn compute_breakdown(&self) -> Option<StockBreakdown> {
        let ledger = self.estimate_current_ledger()?;
        let total = self.get_total()?;
        let left = self.get_available_units();
        // The counter may have been read before the ledger, so during a sale it can include units already ordered.
        let is_selling = self.counter.error.is_none()
            && self.throughput.deducted.get_latest_rate(RATE_WINDOW).is_some_and(|rate| rate > 0.0);
        let left = left.map(|left| if is_selling { left.clamp_to(total - ledger.live_units()) } else { left });
        let in_flight = left
            .filter(|_| self.counter.error.is_none())
            .map(|left| (total - ledger.live_units() - left).at_least_zero());
        // A counter that is too high hides claims in flight from this subtraction.
        let in_flight = in_flight.and_then(|units| match self.projection {
            Some(projection) if projection.get_surplus().is_positive() && projection.queued > units => {
                Some(projection.queued)
            }
            Some(projection) if projection.has_uncounted_messages && units == Units::ZERO => None,
            _ => Some(units),
        });
        Some(StockBreakdown {
            total,
            confirmed: ledger.confirmed,
            unpaid: ledger.unpaid,
            in_flight,
            available: left,
            is_parked: self.is_paused(),
        })
    }

    pub fn deducted_per_second(&self, now: Timestamp) -> Option<f64> {
        let is_known = if self.has_counter {
            self.counter.get_fresh_value(now).is_some()
        } else {
            self.ledger.get_fresh_value(now).is_some()
        };
        self.throughput.deducted.get_latest_rate(RATE_WINDOW).filter(|_| is_known)
    }

    pub fn settled_per_second(&self, now: Timestamp) -> Option<f64> {
        self.throughput.settled.get_latest_rate(RATE_WINDOW).filter(|_| self.ledger.get_fresh_value(now).is_some())
    }

    /// Estimates the time until the campaign sells out at the current deduction rate.
    pub fn estimate_sell_out_time(&self, now: Timestamp) -> Option<Duration> {
        let left = self
            .get_available_units()
            .filter(|left| left.is_positive() && self.campaign.get_phase(now) == Phase::Open && !self.is_paused())?;
        Duration::try_from_secs_f64((left.0 as f64 / self.deducted_per_second(now)?).ceil()).ok()
    }
}
