//! The totals of a campaign's SQL ledger.

use super::{OrderState, Units};

/// A campaign's total stock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    Known(Units),
    /// The remaining units plus the live units, used if the total is unknown. It hides any ledger drift.
    Assumed(Units),
}

impl Total {
    pub fn units(self) -> Units {
        let (Self::Known(units) | Self::Assumed(units)) = self;
        units
    }

    pub fn known(self) -> Option<Units> {
        match self {
            Self::Known(units) => Some(units),
            Self::Assumed(_) => None,
        }
    }
}

/// A campaign's stock row and the sums of its orders by state, from one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LedgerTotals {
    pub known_total: Option<Units>,
    pub remaining: Option<Units>,
    /// Unsold units that closing the campaign removed from its stock row.
    pub returned: Units,
    pub confirmed: Units,
    pub unpaid: Units,
    pub released: Units,
}

impl LedgerTotals {
    pub fn add_order(&mut self, state: OrderState, quantity: Units) {
        *match state {
            OrderState::Confirmed => &mut self.confirmed,
            OrderState::Unpaid => &mut self.unpaid,
            OrderState::Released | OrderState::Rejected => &mut self.released,
        } += quantity;
    }

    /// Returns the units of confirmed and unpaid orders.
    pub fn live_units(&self) -> Units {
        self.confirmed + self.unpaid
    }

    /// Returns the units of all orders, including released ones.
    pub fn settled_units(&self) -> Units {
        self.live_units() + self.released
    }

    pub fn total(&self) -> Total {
        self.known_total.map_or(Total::Assumed(self.remaining.unwrap_or_default() + self.live_units()), Total::Known)
    }

    /// Returns the total minus the live units, or zero if the campaign is oversold.
    pub fn unsold_units(&self) -> Units {
        (self.total().units() - self.live_units()).at_least_zero()
    }

    /// Returns the live units in excess of the total.
    pub fn oversold_units(&self) -> Units {
        (self.live_units() - self.total().units()).at_least_zero()
    }

    /// Returns the stock row minus the value that the total and the orders imply, or zero if the total is unknown.
    ///
    /// The row of an oversold campaign is valid anywhere from the negated excess to zero. Raising it to zero would make
    /// the next cancellation offer a unit that does not exist.
    pub fn drift(&self) -> Units {
        let Some(remaining) = self.known_total.and(self.remaining) else { return Units::ZERO };
        let row_units = remaining + self.returned;
        row_units - row_units.clamp(self.unsold_units() - self.oversold_units(), self.unsold_units())
    }
}
