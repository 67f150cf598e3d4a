//! The results of an evaluation, and the typed proof that they allow one kind of write.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::{FencingToken, IdTypes, ResolvedCampaign};
use crate::domain::expiry::ExpiryRule;
use crate::domain::precondition::Precondition::{
    self, LedgerCurrent, MappingValid, OrderExpired, QueuesComplete, WithinTotal,
};
use crate::domain::precondition::{Assumptions, CheckStatus, PreconditionCheck};
use crate::domain::{LedgerTotals, Order, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, precondition as message};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    /// Takes units off sale, adds holders, or extends an expiry.
    Lower,
    /// Releases orders and gives their units back, lowers the stock row, or clears a sold-out flag.
    Release,
    /// Releases orders because they are past their deadline.
    Expire,
    /// Puts parked units back on sale.
    Resume,
    /// Raises or creates a counter, drops holders, or raises the stock row.
    Raise,
}

impl WriteKind {
    pub fn list_preconditions(self) -> &'static [Precondition] {
        match self {
            Self::Lower => &[MappingValid],
            Self::Release => &[MappingValid, LedgerCurrent],
            Self::Expire => &[MappingValid, LedgerCurrent, OrderExpired],
            Self::Resume => &[MappingValid, LedgerCurrent, WithinTotal],
            Self::Raise => &[MappingValid, LedgerCurrent, QueuesComplete, WithinTotal],
        }
    }
}

/// One marker type for each [`WriteKind`].
pub mod kind {
    use super::WriteKind;

    pub trait Marker {
        const KIND: WriteKind;
    }

    macro_rules! markers {
        ($($name:ident),*) => {$(
            #[derive(Clone, Copy, Debug)]
            pub struct $name;

            impl Marker for $name {
                const KIND: WriteKind = WriteKind::$name;
            }
        )*};
    }

    markers!(Lower, Release, Expire, Resume, Raise);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckResult {
    pub status: CheckStatus,
    pub evidence: String,
}

impl CheckResult {
    pub fn holds(evidence: String) -> Self {
        Self { status: CheckStatus::Holds, evidence }
    }

    pub fn unreadable(evidence: String) -> Self {
        Self { status: CheckStatus::Unreadable, evidence }
    }

    pub fn failed(evidence: String) -> Self {
        Self { status: CheckStatus::Failed, evidence }
    }
}

/// How a resume divides the parked units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResumeSplit {
    /// The fencing token at the time that the split was computed.
    pub fencing_token: FencingToken,
    pub on_sale_before: Units,
    /// Units that go back on sale.
    pub restored: Units,
    /// Units that the ledger certainly cannot honour.
    pub discarded: Units,
    /// Units that stay parked, because claims in flight may need them.
    pub retained: Units,
}

/// The state of a campaign that was unchanged for `quiet_for`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuiescentSnapshot {
    pub counter: Option<Units>,
    pub fencing_token: FencingToken,
    pub ledger: LedgerTotals,
}

/// The evaluated preconditions of one campaign, and the readings behind them.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub campaign: ResolvedCampaign,
    assumptions: Assumptions,
    results: BTreeMap<Precondition, CheckResult>,
    pub ledger: LedgerTotals,
    /// Whether `ledger` has the sums of all orders.
    pub is_ledger_read: bool,
    pub id_types: IdTypes,
    pub has_absent_holders: bool,
    pub expiry_rule: Option<ExpiryRule>,
    pub resume_split: Option<ResumeSplit>,
    /// Set once the campaign has been quiescent, or if it does not need to be.
    pub quiescent_snapshot: Option<QuiescentSnapshot>,
}

impl Evaluation {
    pub fn new(campaign: ResolvedCampaign, assumptions: Assumptions) -> Self {
        Self {
            ledger: campaign.definition.build_empty_ledger(),
            campaign,
            assumptions,
            results: BTreeMap::new(),
            is_ledger_read: false,
            id_types: IdTypes::default(),
            has_absent_holders: false,
            expiry_rule: None,
            resume_split: None,
            quiescent_snapshot: None,
        }
    }

    pub fn set_result(&mut self, precondition: Precondition, result: CheckResult) {
        let status = self.assumptions.resolve_status(precondition, result.status);
        self.results.insert(precondition, CheckResult { status, ..result });
    }

    /// Sets `result`, unless the precondition already has a more severe one.
    pub fn merge_result(&mut self, precondition: Precondition, result: CheckResult) {
        let status = self.assumptions.resolve_status(precondition, result.status);
        if self.results.get(&precondition).is_none_or(|earlier| earlier.status <= status) {
            self.set_result(precondition, result);
        }
    }

    pub fn allows(&self, precondition: Precondition) -> bool {
        self.results.get(&precondition).is_some_and(|result| result.status.allows_write())
    }

    pub fn campaign(&self) -> &ResolvedCampaign {
        &self.campaign
    }

    pub fn ledger(&self) -> LedgerTotals {
        self.ledger
    }

    pub fn expiry_rule(&self) -> Option<ExpiryRule> {
        self.expiry_rule
    }

    pub fn resume_split(&self) -> Option<&ResumeSplit> {
        self.resume_split.as_ref()
    }

    /// Whether the campaign has live orders, and Redis has a holder for none of their buyers.
    pub fn has_absent_holders(&self) -> bool {
        self.has_absent_holders
    }

    /// Returns the evidence against the mapping, if it may be why Redis has no holder for any live order.
    pub fn find_holder_error(&self) -> Option<String> {
        let result = self.results.get(&MappingValid)?;
        (self.has_absent_holders && !result.status.allows_write()).then(|| result.evidence.clone())
    }

    /// Whether a raise must still wait for quiescence.
    pub fn needs_quiescence(&self) -> bool {
        self.quiescent_snapshot.is_none()
    }

    pub fn list_checks(&self) -> Vec<PreconditionCheck> {
        let build_check = |(precondition, result): (&Precondition, &CheckResult)| PreconditionCheck {
            campaign: self.campaign.id().clone(),
            precondition: *precondition,
            status: result.status,
            evidence: result.evidence.clone(),
        };
        self.results.iter().map(build_check).collect()
    }

    /// Fails with the evidence of the most severe precondition of `kind` that does not allow the write.
    pub fn require(&self, kind: WriteKind) -> Result<()> {
        let required = kind.list_preconditions();
        let mut checks = self.list_checks();
        checks.retain(|check| required.contains(&check.precondition));
        let blocking_checks = checks.iter().filter(|check| !check.status.allows_write());
        match blocking_checks.rev().max_by_key(|check| check.status) {
            Some(check) => Err(Error::refused(message::describe_refusal(check))),
            None if checks.len() < required.len() => Err(Error::failed(i18n::internal(message::not_evaluated()))),
            None => Ok(()),
        }
    }

    pub fn authorize<K: kind::Marker>(&self) -> Result<Clearance<K>> {
        self.require(K::KIND)?;
        let quiescent_snapshot = match &self.quiescent_snapshot {
            Some(quiescent_snapshot) => quiescent_snapshot.clone(),
            None if K::KIND == WriteKind::Raise => return Err(Error::failed(i18n::internal(message::not_evaluated()))),
            None => QuiescentSnapshot::default(),
        };
        Ok(Clearance { evaluation: self.clone(), quiescent_snapshot, kind: PhantomData })
    }
}

/// Proof that the preconditions of the write kind `K` hold for one campaign.
#[derive(Clone, Debug)]
pub struct Clearance<K> {
    evaluation: Evaluation,
    /// Readable only on the clearance for a raise.
    quiescent_snapshot: QuiescentSnapshot,
    kind: PhantomData<K>,
}

impl<K> Clearance<K> {
    pub fn campaign(&self) -> &ResolvedCampaign {
        &self.evaluation.campaign
    }

    pub fn ledger(&self) -> LedgerTotals {
        self.evaluation.ledger
    }

    pub fn id_types(&self) -> IdTypes {
        self.evaluation.id_types
    }
}

impl Clearance<kind::Expire> {
    /// Removes the `orders` that may not have expired, and returns the clearance to release the others.
    pub fn retain_expired(self, orders: &mut Vec<Order>) -> Clearance<kind::Release> {
        let rule = self.evaluation.expiry_rule;
        orders.retain(|order| rule.is_some_and(|rule| rule.has_expired(order)));
        Clearance { evaluation: self.evaluation, quiescent_snapshot: self.quiescent_snapshot, kind: PhantomData }
    }
}

impl Clearance<kind::Resume> {
    pub fn split(&self) -> Option<&ResumeSplit> {
        self.evaluation.resume_split()
    }

    /// A resume has every precondition of a release.
    pub fn into_release(self) -> Clearance<kind::Release> {
        Clearance { evaluation: self.evaluation, quiescent_snapshot: self.quiescent_snapshot, kind: PhantomData }
    }
}

impl Clearance<kind::Raise> {
    pub fn quiescent_snapshot(&self) -> &QuiescentSnapshot {
        &self.quiescent_snapshot
    }

    /// Returns how far a counter of `counter_units` may be raised: no claim is in flight, so up to the unsold units.
    pub fn compute_headroom(&self, counter_units: Option<Units>) -> Units {
        counter_units.map_or(Units::ZERO, |units| self.ledger().unsold_units() - units).at_least_zero()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Campaign, CampaignId};
    use crate::error::ErrorKind;
    use crate::shop::keys::CampaignKeys;
    use crate::stores::sql::IdType;

    const PRECONDITIONS: [Precondition; 5] = [MappingValid, LedgerCurrent, QueuesComplete, WithinTotal, OrderExpired];

    /// For each write kind, whether it requires each of `PRECONDITIONS`.
    const REQUIREMENTS: [(WriteKind, [bool; 5]); 5] = [
        (WriteKind::Lower, [true, false, false, false, false]),
        (WriteKind::Release, [true, true, false, false, false]),
        (WriteKind::Expire, [true, true, false, false, true]),
        (WriteKind::Resume, [true, true, false, true, false]),
        (WriteKind::Raise, [true, true, true, true, false]),
    ];

    /// Builds an evaluation in which `precondition` has `status`, or no result for `None`, and all others hold.
    fn build_evaluation(precondition: Precondition, status: Option<CheckStatus>) -> Evaluation {
        let campaign = Campaign {
            id: CampaignId::from("1"),
            name: None,
            total: Some(Units::ONE),
            remaining: None,
            buyer_limit: None,
            starts_at: None,
            ends_at: None,
            payment_timeout: None,
            is_paused: false,
            returned: None,
        };
        let mut evaluation =
            Evaluation::new(ResolvedCampaign::new(campaign, CampaignKeys::default(), IdType::Text), Assumptions::NONE);
        for other in PRECONDITIONS.into_iter().filter(|other| *other != precondition) {
            evaluation.set_result(other, CheckResult::holds(String::new()));
        }
        if let Some(status) = status {
            evaluation.set_result(precondition, CheckResult { status, evidence: String::new() });
        }
        evaluation
    }

    #[test]
    fn require_checks_only_preconditions_of_write_kind() {
        let cases = [
            (Some(CheckStatus::Holds), Ok(())),
            (Some(CheckStatus::Assumed), Ok(())),
            (Some(CheckStatus::Unreadable), Err(ErrorKind::Refused)),
            (Some(CheckStatus::Failed), Err(ErrorKind::Refused)),
            (None, Err(ErrorKind::Failed)),
        ];
        for (write_kind, requirements) in REQUIREMENTS {
            for (precondition, is_required) in PRECONDITIONS.into_iter().zip(requirements) {
                for (status, expected_if_required) in cases {
                    let expected = if is_required { expected_if_required } else { Ok(()) };
                    let actual = build_evaluation(precondition, status).require(write_kind).map_err(|error| error.kind);
                    assert_eq!(actual, expected, "{write_kind:?} with {precondition} = {status:?}");
                }
            }
        }
    }
}
