//! Decides whether the stock row and the counter both contradict the total and the orders.
//!
//! A repair assumes that one store is wrong. If the stock row and the counter agree with each other, the likelier
//! explanation is a changed total, or orders that the `orders` query does not return.

use serde::{Deserialize, Serialize};

use super::{LedgerTotals, Units};

/// A total, and the different total that the stock row implies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TotalDoubt {
    pub total: Units,
    /// The stock row's remaining units plus the live units.
    pub implied_total: Units,
}

/// Where an attached campaign's total comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TotalOrigin {
    /// Whether an operator or a preload recorded it, so that it does not follow the shop's own changes.
    pub is_recorded: bool,
    /// The implied total at the last `campaign record-total`, which the operator thereby overruled.
    pub overruled_total: Option<Units>,
}

/// The state of the counter, as evidence for or against the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterEvidence {
    /// The shop has no counter.
    Unmapped,
    Missing,
    Present {
        units: Units,
        /// Units that holders keep for claims with no order.
        stranded: Units,
        /// Units that holders keep for released orders.
        owed: Units,
        /// Whether the counter offers more than the total and the holders explain.
        is_high: bool,
        /// Whether claims may be in flight that no holder shows.
        is_moving: bool,
    },
}

/// Returns the recorded and implied totals if a changed total explains the ledger drift better than a wrong stock row.
pub fn find_total_doubt(ledger: &LedgerTotals, origin: TotalOrigin, counter: CounterEvidence) -> Option<TotalDoubt> {
    let total = ledger.known_total?;
    let remaining = ledger.remaining?;
    let implied_total = remaining + ledger.live_units();
    let deviation = implied_total - total;
    // The excess of an oversold campaign leaves both stores at zero, which is no sign of a restock.
    let may_be_restocked = deviation.is_positive() && remaining.is_positive() && origin.is_recorded;
    // A shop that releases orders without restocking is short by exactly those orders.
    let may_be_reduced = deviation < Units::ZERO && -deviation != ledger.released;
    let is_in_doubt = match counter {
        CounterEvidence::Unmapped | CounterEvidence::Missing => {
            may_be_restocked || may_be_reduced && origin.is_recorded
        }
        CounterEvidence::Present { units, stranded, owed, is_high, is_moving } => {
            let agrees = [Units::ZERO, stranded, stranded + owed].contains(&(remaining - units));
            // Only a counter at zero supports a total that the live orders exceed.
            let sells_past_total = ledger.live_units() > total && units.is_positive();
            may_be_restocked
                && (sells_past_total || is_high && agrees || is_moving && units + ledger.live_units() > total)
                || may_be_reduced && -deviation != owed && (agrees || is_moving && units <= remaining)
        }
    };
    (is_in_doubt && origin.overruled_total != Some(implied_total)).then_some(TotalDoubt { total, implied_total })
}

#[cfg(test)]
mod tests {
    use super::CounterEvidence::{Missing, Unmapped};
    use super::*;

    const RECORDED: TotalOrigin = TotalOrigin { is_recorded: true, overruled_total: None };
    const IN_LEDGER: TotalOrigin = TotalOrigin { is_recorded: false, overruled_total: None };

    fn build_ledger(total: i64, remaining: i64, live: i64, released: i64) -> LedgerTotals {
        LedgerTotals {
            known_total: Some(Units(total)),
            remaining: Some(Units(remaining)),
            confirmed: Units(live),
            released: Units(released),
            ..LedgerTotals::default()
        }
    }

    fn build_counter(units: i64, stranded: i64, is_moving: bool) -> CounterEvidence {
        CounterEvidence::Present {
            units: Units(units),
            stranded: Units(stranded),
            owed: Units::ZERO,
            is_high: true,
            is_moving,
        }
    }

    #[test]
    fn total_is_in_doubt_only_if_no_store_supports_it() {
        let overruled = TotalOrigin { overruled_total: Some(Units(15)), ..RECORDED };
        for (case, ledger, origin, counter, expected) in [
            ("both restocked", build_ledger(5, 12, 3, 0), RECORDED, build_counter(12, 0, false), Some(15)),
            ("restocked, one stranded", build_ledger(5, 12, 3, 0), RECORDED, build_counter(11, 1, false), Some(15)),
            ("restocked, selling", build_ledger(5, 12, 3, 0), RECORDED, build_counter(8, 0, true), Some(15)),
            ("restocked, sold past it", build_ledger(5, 7, 8, 0), RECORDED, build_counter(7, 0, false), Some(15)),
            ("both reduced", build_ledger(9, 1, 3, 0), RECORDED, build_counter(1, 0, false), Some(4)),
            ("orders hidden", build_ledger(9, 4, 3, 0), IN_LEDGER, build_counter(4, 2, false), Some(7)),
            ("restocked, no counter", build_ledger(5, 12, 3, 0), RECORDED, Unmapped, Some(15)),
            ("reduced, counter lost", build_ledger(9, 1, 3, 0), RECORDED, Missing, Some(4)),
            ("restocked, counter lost", build_ledger(5, 7, 8, 0), RECORDED, Missing, Some(15)),
            ("restocked, one leaked", build_ledger(5, 7, 8, 0), RECORDED, build_counter(6, 0, false), Some(15)),
            ("oversold by lost updates", build_ledger(5, 2, 8, 0), RECORDED, build_counter(0, 0, false), None),
            ("overruled", build_ledger(5, 12, 3, 0), overruled, build_counter(12, 0, false), None),
            ("only the row is high", build_ledger(5, 12, 3, 0), RECORDED, build_counter(2, 0, false), None),
            ("only the row is low", build_ledger(9, 1, 3, 0), RECORDED, build_counter(6, 0, false), None),
            ("the ledger's own total", build_ledger(5, 12, 3, 0), IN_LEDGER, build_counter(12, 0, false), None),
            ("oversold", build_ledger(2, 0, 3, 0), RECORDED, build_counter(0, 0, false), None),
            ("released, not restocked", build_ledger(5, 1, 3, 1), RECORDED, build_counter(1, 0, false), None),
            ("healthy", build_ledger(5, 2, 3, 0), RECORDED, build_counter(2, 0, true), None),
        ] {
            let implied_total = find_total_doubt(&ledger, origin, counter).map(|doubt| doubt.implied_total.0);
            assert_eq!(implied_total, expected, "{case}");
        }
    }
}
