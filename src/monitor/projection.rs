//! The projected stock of a campaign once its queued claims have settled.

use crate::domain::Units;

/// The units that a campaign offers or has queued, and the units that its ledger can still sell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StockProjection {
    pub on_sale: Units,
    pub parked: Option<Units>,
    /// A lower bound on the units of this campaign's claims that no consumer has taken.
    pub queued: Units,
    /// Whether the queues hold further messages that may be this campaign's.
    pub has_uncounted_messages: bool,
    pub available: Units,
    /// Units of released orders, which the shop may have given back.
    pub released: Units,
}

impl StockProjection {
    /// Returns the oversell that results if every queued claim settles and the counter sells out.
    pub fn get_shortfall(&self) -> Units {
        self.on_sale + self.queued - self.available
    }

    /// Returns the units that are counted twice, including parked ones.
    pub fn get_surplus(&self) -> Units {
        self.get_shortfall() + self.parked.unwrap_or(Units::ZERO)
    }

    /// Whether the counter was set again during a pause. A give-back moves units and so adds no surplus. A surplus
    /// from before the pause counts only if give-backs cannot explain the units on sale.
    pub fn is_counter_reset(&self) -> bool {
        let surplus = self.get_surplus();
        self.on_sale.is_positive()
            && surplus.is_positive()
            && self.parked.is_some_and(|parked| self.on_sale > self.released || surplus >= parked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counter_reset_is_distinguished_from_give_backs() {
        for (case, on_sale, parked, available, released, expected) in [
            ("restart", 2633, 2633, 2633, 0, true),
            ("restart, nearly sold out again", 5, 2633, 5, 40, true),
            ("restart, claims in an unreadable queue", 40, 100, 100, 0, true),
            ("give-backs", 3, 2633, 2636, 3, false),
            ("give-back of a deleted order", 1, 0, 1, 0, false),
            ("give-back to a counter that was too high", 1, 2833, 2634, 1, false),
            ("paused again", 0, 5266, 2633, 0, false),
        ] {
            let projection = StockProjection {
                on_sale: Units(on_sale),
                parked: Some(Units(parked)),
                queued: Units::ZERO,
                has_uncounted_messages: false,
                available: Units(available),
                released: Units(released),
            };
            assert_eq!(projection.is_counter_reset(), expected, "{case}");
        }
    }
}
