//! The preconditions of a write: their names, their results, and which of them an operator assumes.

use serde::Serialize;
use strum::VariantArray;

use super::CampaignId;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Precondition {
    /// The config describes the data that the stores hold.
    MappingValid,
    /// The database is the primary, and no transaction is holding back an order.
    LedgerCurrent,
    /// Every location in which the broker can keep a claim was read, and is empty.
    QueuesComplete,
    /// After the write, counter + live units + units in flight is at most the total.
    WithinTotal,
    /// Each order is past its deadline in every time zone that the data allows.
    OrderExpired,
}

/// The result of evaluating one precondition, in increasing order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckStatus {
    Holds,
    /// Unreadable, and accepted by the operator.
    Assumed,
    Unreadable,
    Failed,
}

impl CheckStatus {
    pub fn allows_write(self) -> bool {
        self <= Self::Assumed
    }
}

/// One precondition of one campaign, with the evidence for its status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PreconditionCheck {
    pub campaign: CampaignId,
    #[serde(rename = "name")]
    pub precondition: Precondition,
    pub status: CheckStatus,
    pub evidence: String,
}

/// The preconditions that an operator accepts if they cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumptions(u8);

impl Assumptions {
    pub const NONE: Self = Self(0);

    pub fn contains(self, precondition: Precondition) -> bool {
        self.0 & (1 << precondition as u8) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Precondition> {
        Precondition::VARIANTS.iter().copied().filter(move |precondition| self.contains(*precondition))
    }

    /// Returns `Assumed` for an unreadable precondition that is in this set, and otherwise `status`.
    pub fn resolve_status(self, precondition: Precondition, status: CheckStatus) -> CheckStatus {
        if status == CheckStatus::Unreadable && self.contains(precondition) { CheckStatus::Assumed } else { status }
    }
}

impl FromIterator<Precondition> for Assumptions {
    fn from_iter<I: IntoIterator<Item = Precondition>>(preconditions: I) -> Self {
        Self(preconditions.into_iter().fold(0, |bits, precondition| bits | 1 << precondition as u8))
    }
}

#[cfg(test)]
mod tests {
    use super::CheckStatus::{Assumed, Failed, Holds, Unreadable};
    use super::Precondition::{LedgerCurrent, QueuesComplete};
    use super::*;

    #[test]
    fn an_assumption_overrides_only_its_own_unreadable_precondition() {
        let assumptions = Assumptions::from_iter([QueuesComplete]);
        for (precondition, status, expected) in [
            (QueuesComplete, Unreadable, Assumed),
            (QueuesComplete, Failed, Failed),
            (QueuesComplete, Holds, Holds),
            (LedgerCurrent, Unreadable, Unreadable),
        ] {
            assert_eq!(assumptions.resolve_status(precondition, status), expected, "{precondition} {status}");
        }
    }
}
