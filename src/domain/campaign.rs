//! A campaign and its phase.

use std::time::Duration;

use serde::Serialize;

use super::{CampaignId, LedgerTotals, Timestamp, Units};

/// How long a campaign's Redis keys are retained after `ends_at`, so that it can still be reconciled.
pub const KEY_RETENTION_PERIOD: Duration = Duration::from_secs(48 * 3600);

/// One item on sale, with its stock row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Campaign {
    pub id: CampaignId,
    pub name: Option<String>,
    /// The total from the ledger, or the one that an operator recorded.
    pub total: Option<Units>,
    /// The remaining units in the stock row.
    pub remaining: Option<Units>,
    pub buyer_limit: Option<Units>,
    pub starts_at: Option<Timestamp>,
    pub ends_at: Option<Timestamp>,
    /// The payment timeout of an order, or `None` if orders never expire.
    pub payment_timeout: Option<Duration>,
    /// Whether a native ledger records a pause. An attached shop's pause is visible only in its counter.
    pub is_paused: bool,
    /// The unsold units that a closed native campaign returned to its item. `None` until it is closed.
    pub returned: Option<Units>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Open,
    Upcoming,
    Ended,
}

impl Campaign {
    pub fn get_phase(&self, now: Timestamp) -> Phase {
        if self.returned.is_some() || self.ends_at.is_some_and(|end| now >= end) {
            Phase::Ended
        } else if self.starts_at.is_some_and(|start| now < start) {
            Phase::Upcoming
        } else {
            Phase::Open
        }
    }

    /// Returns totals that contain the stock row and no orders.
    pub fn build_empty_ledger(&self) -> LedgerTotals {
        LedgerTotals {
            known_total: self.total,
            remaining: self.remaining,
            returned: self.returned.unwrap_or_default(),
            ..LedgerTotals::default()
        }
    }

    /// Returns an upper bound on the unsold units, without reading the orders.
    pub fn get_max_unsold(&self) -> Option<Units> {
        self.remaining.or(self.total)
    }

    pub fn get_key_expiry(&self) -> Option<Timestamp> {
        self.ends_at.map(|end| end + KEY_RETENTION_PERIOD)
    }

    /// Returns whether the campaign ends after `expiry`. False if it has no end time.
    pub fn ends_after(&self, expiry: Timestamp) -> bool {
        self.ends_at.is_some_and(|end| expiry < end)
    }
}
