//! The data that a reconcile reads for one campaign, and the input to `diagnose`.

use std::ops::Add;

use super::holder::{BuyerUnits, HolderSemantics};
use super::total_doubt::TotalOrigin;
use super::{BuyerId, Campaign, Claim, CounterState, IncompleteCheck, LedgerTotals, Order, Timestamp, Units};

#[derive(Clone, Debug)]
pub struct Evidence {
    pub campaign: Campaign,
    pub now: Timestamp,
    pub ledger: LedgerTotals,
    /// The source of the total. Read only for an attached campaign whose stock row has drifted.
    pub total_origin: Option<TotalOrigin>,
    /// Whether the config maps a counter.
    pub has_counter: bool,
    /// Later ledger snapshots, taken only if the first one showed a discrepancy that needs confirmation.
    pub later_ledgers: Vec<LedgerTotals>,
    /// The units by which each buyer is over the limit.
    pub over_limit: Vec<Claim>,
    /// The newest live orders that cover the oversold units.
    pub excess_orders: Vec<Order>,
    pub expired_orders: Vec<Order>,
    /// The Redis evidence by buyer. `None` if the shop has no counter or Redis could not be read.
    pub buyer_evidence: Option<BuyerEvidence>,
    /// The Redis evidence by claim, which replaces `buyer_evidence` if the holders are keyed by claim.
    pub claim_evidence: Option<ClaimEvidence>,
    /// The version of a native campaign's settings, from the same snapshot as `ledger`.
    pub settings_version: i64,
    /// The keys of the sold-out flags that are set.
    pub sold_out_flags: Vec<String>,
    pub in_flight: InFlightClaims,
    pub incomplete_checks: Vec<IncompleteCheck>,
}

impl Evidence {
    /// Creates evidence that contains only the ledger totals.
    pub fn from_ledger(campaign: Campaign, now: Timestamp, ledger: LedgerTotals) -> Self {
        Self {
            campaign,
            now,
            ledger,
            total_origin: None,
            has_counter: true,
            later_ledgers: Vec::new(),
            over_limit: Vec::new(),
            excess_orders: Vec::new(),
            expired_orders: Vec::new(),
            buyer_evidence: None,
            claim_evidence: None,
            settings_version: 0,
            sold_out_flags: Vec::new(),
            in_flight: InFlightClaims::default(),
            incomplete_checks: Vec::new(),
        }
    }
}

/// The Redis evidence of a native campaign, compared with the ledger claim by claim.
#[derive(Clone, Debug, Default)]
pub struct ClaimEvidence {
    pub counter: CounterState,
    /// The campaign's keys that have a TTL, each with its expiry time.
    pub expiries: Vec<(String, Timestamp)>,
    /// The counter plus the held units, minus the total.
    pub surplus: Units,
    /// The sum of held units that Redis maintains, minus the actual sum of the holders. Measurable only while the
    /// campaign is quiescent.
    pub held_sum_drift: Units,
    /// The token that must be unchanged for a recount to write.
    pub fencing_token: String,
    /// Held units in excess of the live orders.
    pub unordered: Units,
    /// Live orders that have no holder.
    pub missing: Vec<Claim>,
    /// Released claims that still have a holder.
    pub not_given_back: Vec<Claim>,
    /// Held claims that have no order and are not in flight.
    pub stranded: Vec<Claim>,
    /// Held claims that have no order and may be in a queue whose messages cannot be read.
    pub unclassified: Vec<Claim>,
}

/// The Redis evidence of a shop whose holders are keyed by buyer, or not mapped.
#[derive(Clone, Debug)]
pub struct BuyerEvidence {
    pub counter: CounterState,
    /// The campaign's keys that have a TTL, each with its expiry time.
    pub expiries: Vec<(String, Timestamp)>,
    /// Counter readings taken between the two scan passes. The first corresponds to `counter`.
    pub probes: Vec<CounterProbe>,
    /// Whether the stores were unchanged from the first reading to the last.
    pub is_quiescent: bool,
    /// Whether nothing is on sale and the Redis user may not read the keys that record a pause.
    pub may_be_paused: bool,
    /// `None` if no holders are mapped.
    pub holder_semantics: Option<HolderSemantics>,
    pub deduction_bounds: DeductionBounds,
    /// Buyers whose holder and orders had the same mismatch in every reading.
    pub mismatches: Vec<(BuyerId, BuyerUnits)>,
    /// The number of mismatched buyers whose claim may be queued, or whose units changed between readings.
    pub unclassified_count: usize,
    /// The configured holders key, if live orders exist and Redis has no holder at all.
    pub absent_holders_key: Option<String>,
    /// Whether the holders carry a value that flashops cannot construct.
    pub has_opaque_holders: bool,
}

/// Bounds on the units that had been deducted from the counter when it was read between the two scan passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeductionBounds {
    /// A lower bound on the deducted units.
    pub min_deducted: Units,
    /// The amount to add to a holder count to get a lower bound on the deducted units.
    pub min_extra_units: Units,
    /// An upper bound on the deducted units in excess of one per holder.
    pub max_extra_units: Units,
    /// The units that a live order or a holder accounted for in the second pass.
    pub accounted: Units,
}

impl Add for DeductionBounds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            min_deducted: self.min_deducted + other.min_deducted,
            min_extra_units: self.min_extra_units + other.min_extra_units,
            max_extra_units: self.max_extra_units + other.max_extra_units,
            accounted: self.accounted + other.accounted,
        }
    }
}

/// One counter reading, with the holder count at the same instant if that is available.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterProbe {
    pub counter: Units,
    pub holder_count: Option<Units>,
}

/// The queued and dead-lettered claims of one campaign.
#[derive(Clone, Debug, Default)]
pub struct InFlightClaims {
    pub backlog: BacklogStatus,
    /// The units in undelivered messages that are known to belong to this campaign.
    pub queued_units: Units,
    /// The number of messages in claim queues that belong, or may belong, to this campaign.
    pub message_count: u64,
    /// Descriptions of the unmapped locations behind a mapped queue that hold messages.
    pub occupied_locations: Vec<String>,
    /// The error of each location behind a mapped queue that cannot be read.
    pub unreadable_locations: Vec<String>,
    pub dead_letters: DeadLetterClaims,
}

/// Whether a campaign's claim queues contain messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum BacklogStatus {
    #[default]
    Empty,
    NonEmpty,
    /// A queue could not be read, or the config does not declare the queues.
    Unknown,
}

/// The dead-lettered claims that are relevant to one campaign.
#[derive(Clone, Debug, Default)]
pub struct DeadLetterClaims {
    /// This campaign's dead letters whose buyer is known.
    pub claims: Vec<Claim>,
    /// The units of this campaign's dead letters whose buyer is unknown.
    pub units_without_buyer: Units,
    /// The units of dead letters whose campaign is unknown.
    pub units_without_campaign: Units,
}
