//! Orders and claims.

use serde::{Deserialize, Serialize};

use super::{BuyerId, OrderId, Timestamp, Units};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OrderState {
    Confirmed,
    Unpaid,
    Released,
    /// The ledger rejected the claim, so it never became an order.
    Rejected,
}

impl OrderState {
    /// Parses a state name, ignoring ASCII case.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        let matches_name = |state: &Self| name.eq_ignore_ascii_case(state.name().as_bytes());
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(matches_name)
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Confirmed | Self::Unpaid)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_paid(self) -> bool {
        self == Self::Confirmed
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Order {
    pub id: Option<OrderId>,
    pub buyer: BuyerId,
    pub quantity: Units,
    pub state: OrderState,
    pub created_at: Option<Timestamp>,
    /// The index of the order query that returned this order.
    #[serde(skip)]
    pub shard_index: usize,
}

impl Order {
    /// Returns whether the order is unpaid and was created before `cutoff`, which is the current time minus the payment
    /// timeout. False if `cutoff` or `created_at` is `None`.
    pub fn has_expired(&self, cutoff: Option<Timestamp>) -> bool {
        self.state == OrderState::Unpaid
            && self.created_at.zip(cutoff).is_some_and(|(created_at, cutoff)| created_at < cutoff)
    }
}

/// A number of units that belong to one buyer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub buyer: BuyerId,
    pub units: Units,
    /// The claim id, if the holders are keyed by claim.
    pub id: Option<OrderId>,
}

impl Claim {
    pub fn new(buyer: BuyerId, units: Units) -> Self {
        Self { buyer, units, id: None }
    }
}

/// Returns the newest of `live_orders` whose quantities add up to at least `excess`, newest first.
pub fn select_newest_orders(mut live_orders: Vec<Order>, excess: Units) -> Vec<Order> {
    // Reversing first makes the stable sort treat the last row read as the newest of equals.
    live_orders.reverse();
    live_orders.sort_by(|left, right| (right.created_at, &right.id).cmp(&(left.created_at, &left.id)));
    let mut covered = Units::ZERO;
    live_orders.retain(|order| {
        let is_needed = covered < excess;
        covered += order.quantity;
        is_needed
    });
    live_orders
}
