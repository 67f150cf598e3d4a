//! Compares one buyer's holder in Redis with that buyer's orders.

use serde::Deserialize;

use super::{OrderState, Units};

/// When the shop writes a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HolderWriteTime {
    /// Together with the deduction from the counter.
    Deducted,
    /// When the order is created.
    Ordered,
    /// On every attempt, whether or not it succeeds.
    Attempted,
}

/// How a shop's holders relate to its orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HolderSemantics {
    pub write_time: HolderWriteTime,
    /// Whether a holder stores a unit count. Otherwise only its presence is known.
    pub counts_units: bool,
    pub buyer_limit: Option<Units>,
    /// Whether other campaigns use the same holders key, so that a holder with no order may belong to one of them.
    pub is_shared: bool,
    /// Whether the key lacks the campaign id, so that a campaign which the config does not list may use it too.
    pub may_be_shared: bool,
}

/// One buyer's units in the ledger and in Redis. A holder that stores no unit count is one held unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BuyerUnits {
    pub live: Units,
    pub released: Units,
    pub held: Units,
}

impl BuyerUnits {
    pub fn add_order(&mut self, state: OrderState, quantity: Units) {
        *if state.is_live() { &mut self.live } else { &mut self.released } += quantity;
    }
}

/// The difference between one buyer's holder and orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mismatch {
    /// Live units that Redis does not hold.
    pub missing: Units,
    /// Released units that Redis still holds.
    pub not_given_back: Units,
    /// Held units with no order at all: in flight, or stranded.
    pub unordered: Units,
}

impl Mismatch {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the held units in excess of the live orders.
    pub fn surplus(&self) -> Units {
        self.not_given_back + self.unordered
    }
}

impl HolderSemantics {
    /// Classifies the difference between a buyer's held and ordered units.
    pub fn compute_mismatch(&self, BuyerUnits { live, released, held }: BuyerUnits) -> Mismatch {
        let held = match (self.counts_units, held.is_positive()) {
            (true, _) | (_, false) => held,
            _ if live.is_positive() => live,
            _ => released.min(self.buyer_limit.unwrap_or(released)).max(Units::ONE),
        };
        let surplus = (held - live).at_least_zero();
        let owed = surplus.min(released);
        Mismatch {
            missing: (live - held).at_least_zero(),
            not_given_back: if self.write_time == HolderWriteTime::Attempted { Units::ZERO } else { owed },
            unordered: if self.write_time == HolderWriteTime::Deducted { surplus - owed } else { Units::ZERO },
        }
    }

    /// Returns whether a holder with no order proves that units were deducted from this campaign's counter.
    pub fn proves_deduction(&self) -> bool {
        self.write_time == HolderWriteTime::Deducted && !self.is_shared
    }

    /// Returns whether the holders account for every unit in flight.
    pub fn covers_in_flight_units(&self) -> bool {
        self.proves_deduction() && (self.counts_units || self.buyer_limit == Some(Units::ONE))
    }

    /// Returns the part of `own.held` that is not explained by `peer`, the buyer's orders in other campaigns.
    pub fn exclude_peer_units(&self, own: BuyerUnits, peer: BuyerUnits) -> Units {
        if self.counts_units {
            let held = (own.held - peer.live).at_least_zero();
            return held - (held - own.live - own.released).clamp_to(peer.released);
        }
        let belongs_to_peer = peer.live.is_positive() || peer.released.is_positive() && !own.released.is_positive();
        if belongs_to_peer && !own.live.is_positive() { Units::ZERO } else { own.held }
    }
}
