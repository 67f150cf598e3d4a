//! The result of a reconcile: findings, incomplete checks and the verdict.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::total_doubt::TotalDoubt;
use super::{BuyerId, CampaignId, Claim, CounterState, LedgerTotals, Order, OrderId, Timestamp, UndecodableKey, Units};

/// The kinds of finding, in decreasing order of severity.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    Oversold,
    OverLimit,
    LedgerDrift,
    CounterHigh,
    CounterUnreadable,
    CounterMissing,
    MissingHolder,
    BadExpiry,
    DeadLetter,
    StrandedClaim,
    NotGivenBack,
    CounterLow,
    ExpiredOrder,
    StaleSoldOut,
}

/// One disagreement between the stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    pub units: Units,
    /// The amount that the repair adds to the counter. It excludes units that the counter already reflects.
    pub counter_change: Units,
    pub claims: Vec<Claim>,
    pub orders: Vec<Order>,
    pub detail: FindingDetail,
    pub manual_reason: Option<ManualReason>,
}

/// Why a finding that flashops would usually repair needs a manual action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManualReason {
    /// Some of the holders may belong to a campaign that the `campaigns` query does not return.
    SharedHolders,
    TotalInDoubt(TotalDoubt),
    /// The shop's holders carry a value that flashops cannot construct.
    OpaqueHolder,
}

/// Additional data that is specific to the kind of a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FindingDetail {
    #[default]
    None,
    /// Units are missing from the counter. The flag is set if their number increased during the reconcile.
    Leak {
        growing: bool,
    },
    Unreadable(UndecodableKey),
    /// The keys that expire before the campaign ends, each with its expiry time.
    Expiries(Vec<(String, Timestamp)>),
    /// The keys of the stale sold-out flags.
    SoldOutFlags(Vec<String>),
    /// The configured holders key, under which Redis has no holder at all.
    NoHolders(String),
}

impl Finding {
    pub fn new(kind: FindingKind, units: Units) -> Self {
        Self {
            kind,
            units,
            counter_change: Units::ZERO,
            claims: Vec::new(),
            orders: Vec::new(),
            detail: FindingDetail::None,
            manual_reason: None,
        }
    }

    /// Creates a finding from the `claims` that have positive units, sorted by buyer and id.
    pub fn from_claims(kind: FindingKind, mut claims: Vec<Claim>) -> Self {
        claims.retain(|claim| claim.units.is_positive());
        claims.sort_by(|left, right| (&left.buyer, &left.id).cmp(&(&right.buyer, &right.id)));
        let units = claims.iter().map(|claim| claim.units).sum();
        Self { claims, ..Self::new(kind, units) }
    }

    pub fn order_ids(&self) -> impl Iterator<Item = &OrderId> {
        self.claims
            .iter()
            .filter_map(|claim| claim.id.as_ref())
            .chain(self.orders.iter().filter_map(|order| order.id.as_ref()))
    }

    /// Iterates over the buyer of each claim and order. A buyer with two orders appears twice.
    pub fn buyers(&self) -> impl Iterator<Item = &BuyerId> {
        self.claims.iter().map(|claim| &claim.buyer).chain(self.orders.iter().map(|order| &order.buyer))
    }
}

/// A check that a reconcile could not complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IncompleteCheck {
    /// A store or queue failed. Contains the error message.
    SourceFailed(String),
    /// A queue in Redis does not exist. Contains the error message.
    QueueNotFound(String),
    /// The counter is zero, and the Redis user may not read whether the campaign is paused.
    PauseUnreadable,
    /// The campaign's total is unknown.
    TotalUnknown,
    /// The ledger drift was nonzero in every snapshot, but not constant.
    LedgerChanging,
    /// Units that were deducted from the counter and may be in flight.
    Shortfall(Units),
    /// Queued messages cannot be matched to units.
    Backlog,
    /// The config does not declare which queues exist.
    QueuesUndeclared,
    /// The number of mismatched buyers that could not be classified.
    UnclassifiedBuyers(usize),
    /// Units that appear lost, but cannot be attributed while some dead letter has no buyer.
    MaskedByDeadLetters(Units),
    /// A precondition of a finding does not hold. Contains the evidence.
    Precondition(String),
    /// The number of queued messages exceeds the units that were deducted and have no order.
    OversellRisk { message_count: u64, deducted: Units },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Balanced,
    Incomplete,
    Findings,
}

/// The result of reconciling one campaign.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub campaign: CampaignId,
    pub name: Option<String>,
    /// `None` if SQL could not be read.
    pub ledger: Option<LedgerTotals>,
    pub counter: Option<CounterState>,
    pub findings: Vec<Finding>,
    /// Findings that the config mutes. They are in neither the verdict nor the plan.
    pub muted_findings: Vec<Finding>,
    pub incomplete_checks: Vec<IncompleteCheck>,
    /// The held units of each mismatched buyer. Empty unless the holders store unit counts.
    pub held_units: HashMap<BuyerId, Units>,
}

impl Diagnosis {
    /// Creates the diagnosis of a campaign that could not be read, with `reason` as its only incomplete check.
    pub fn from_error(campaign: CampaignId, reason: String) -> Self {
        Self {
            campaign,
            name: None,
            ledger: None,
            counter: None,
            findings: Vec::new(),
            muted_findings: Vec::new(),
            incomplete_checks: vec![IncompleteCheck::SourceFailed(reason)],
            held_units: HashMap::default(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match (self.findings.is_empty(), self.incomplete_checks.is_empty()) {
            (false, _) => Verdict::Findings,
            (true, false) => Verdict::Incomplete,
            (true, true) => Verdict::Balanced,
        }
    }

    pub fn get_finding(&self, kind: FindingKind) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == kind)
    }

    pub fn find_total_doubt(&self) -> Option<TotalDoubt> {
        self.findings.iter().find_map(|finding| match finding.manual_reason {
            Some(ManualReason::TotalInDoubt(doubt)) => Some(doubt),
            _ => None,
        })
    }

    /// Removes the findings that replication lag can cause, and records `evidence` as an incomplete check.
    pub fn mark_ledger_stale(&mut self, evidence: String) {
        use FindingKind::{CounterLow, ExpiredOrder, NotGivenBack, StaleSoldOut, StrandedClaim};
        let lag_sensitive_kinds = [StrandedClaim, NotGivenBack, CounterLow, ExpiredOrder, StaleSoldOut];
        self.findings.retain(|finding| !lag_sensitive_kinds.contains(&finding.kind));
        self.incomplete_checks.push(IncompleteCheck::Precondition(evidence));
    }

    pub fn counter_units(&self) -> Option<Units> {
        self.counter.as_ref().and_then(CounterState::units)
    }
}
