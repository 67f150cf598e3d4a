//! What the configured shop supports. Callers ask these questions instead of branching on the shop kind.

use super::Config;

impl Config {
    /// Whether a repair that puts units on sale must wait until the stores stop changing. An attached shop can have
    /// claims in flight that flashops cannot observe.
    pub fn requires_quiescence(&self) -> bool {
        !self.is_native()
    }

    /// Whether flashops can create, import, resize and close campaigns, and set the main stock of items.
    pub fn manages_campaigns(&self) -> bool {
        self.is_native()
    }

    /// Whether flashops maintains a block list that the sale API enforces.
    pub fn manages_block_list(&self) -> bool {
        self.is_native()
    }

    /// Whether an operator can record a campaign's total in the state store. A native ledger always has the total.
    pub fn can_record_total(&self) -> bool {
        !self.is_native()
    }
}
