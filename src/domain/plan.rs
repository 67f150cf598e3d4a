//! Plans: the repairs proposed for findings, in a form that can be saved to a file and applied later.

use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::finding::{Diagnosis, ManualReason};
use super::{BuyerId, CampaignId, CounterState, Finding, FindingKind as Kind, LedgerTotals, OrderId, Timestamp, Units};

/// The version of the plan file format.
pub const PLAN_FORMAT_VERSION: u32 = 1;
/// How long after its creation a plan can be applied.
const PLAN_TTL: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub stores: StoreAddresses,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
    pub repairs: Vec<Repair>,
}

/// Identifies the shop that a plan is for. The addresses contain no user name or password.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreAddresses {
    pub redis: Option<String>,
    pub database: String,
    pub counter_key: Option<String>,
}

/// The action proposed for one finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    pub campaign: CampaignId,
    pub finding: Kind,
    pub action: Action,
    pub units: Units,
    /// The expected counter before the repair, or the expected stock row for `set_remaining`.
    pub before: Option<Units>,
    /// The same value after the repair.
    pub after: Option<Units>,
    pub buyers: Vec<BuyerId>,
    pub orders: Vec<OrderId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manual_reason: Option<ManualReason>,
}

/// The kinds of repair, in execution order: those that lower the counter first, those that raise it last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    LowerCounter,
    Adopt,
    Settle,
    ExtendExpiry,
    SetRemaining,
    ClearSoldOut,
    Release,
    Rebuild,
    DropHolders,
    GiveBack,
    RaiseCounter,
    /// A manual action: flashops writes nothing.
    #[serde(rename = "for_person")]
    #[strum(serialize = "for_person")]
    Manual,
}

impl Repair {
    /// Returns whether an attached shop must be quiescent, because an undetected claim in flight would make this repair
    /// sell a unit twice.
    pub fn requires_quiescence(&self) -> bool {
        match self.action {
            Action::Rebuild | Action::DropHolders | Action::GiveBack | Action::RaiseCounter => true,
            Action::SetRemaining => self.after > self.before,
            _ => false,
        }
    }

    /// Returns the drift of `ledger`, clamped to the direction and amount that this repair planned to correct.
    pub fn get_correctable_drift(&self, ledger: &LedgerTotals) -> Units {
        let planned_drift = self.before.unwrap_or_default() - self.after.unwrap_or_default();
        ledger.drift().clamp(planned_drift.min(Units::ZERO), planned_drift.at_least_zero())
    }

    /// Returns the part of the finding in the newer `diagnosis` that this repair covers, or `None` if nothing is left
    /// or the finding now needs a different action.
    pub fn revalidate(&self, diagnosis: &Diagnosis, capabilities: RepairCapabilities) -> Option<Finding> {
        let finding = diagnosis
            .get_finding(self.finding)
            .filter(|finding| select_action(finding, diagnosis, capabilities) == self.action)?;
        let mut remainder = finding.clone();
        match self.action {
            Action::Adopt | Action::Settle | Action::DropHolders | Action::GiveBack => {
                let planned_ids: HashSet<_> = self.orders.iter().collect();
                let planned_buyers: HashSet<_> = self.buyers.iter().collect();
                remainder.claims.retain(|claim| {
                    planned_buyers.contains(&claim.buyer) && claim.id.as_ref().is_none_or(|id| planned_ids.contains(id))
                });
                remainder.units = remainder.claims.iter().map(|claim| claim.units).sum();
            }
            Action::Release => {
                let planned_ids: HashSet<_> = self.orders.iter().collect();
                remainder.orders.retain(|order| order.id.as_ref().is_some_and(|id| planned_ids.contains(id)));
                remainder.units = remainder.orders.iter().map(|order| order.quantity).sum();
            }
            Action::SetRemaining => remainder.units = self.get_correctable_drift(&diagnosis.ledger?).abs(),
            Action::LowerCounter | Action::RaiseCounter => remainder.units = remainder.units.min(self.units),
            Action::Rebuild | Action::ExtendExpiry | Action::ClearSoldOut | Action::Manual => {
                return Some(remainder);
            }
        }
        if !remainder.units.is_positive() {
            return None;
        }
        remainder.counter_change = remainder.counter_change.clamp(-remainder.units, remainder.units);
        Some(remainder)
    }
}

/// The optional repairs that a shop supports.
#[derive(Clone, Copy, Debug)]
pub struct RepairCapabilities {
    pub can_release_unpaid: bool,
    pub can_set_remaining: bool,
    pub can_settle: bool,
}

fn select_action(finding: &Finding, diagnosis: &Diagnosis, capabilities: RepairCapabilities) -> Action {
    let is_hash_missing = diagnosis.counter == Some(CounterState::HashMissing);
    match finding.kind {
        _ if finding.manual_reason.is_some() => Action::Manual,
        Kind::CounterMissing | Kind::StrandedClaim | Kind::NotGivenBack if is_hash_missing => Action::Manual,
        Kind::CounterHigh => Action::LowerCounter,
        Kind::CounterLow => Action::RaiseCounter,
        Kind::CounterMissing => Action::Rebuild,
        Kind::MissingHolder => Action::Adopt,
        Kind::BadExpiry => Action::ExtendExpiry,
        Kind::StrandedClaim if capabilities.can_settle => Action::Settle,
        Kind::StrandedClaim => Action::DropHolders,
        Kind::NotGivenBack => Action::GiveBack,
        Kind::StaleSoldOut => Action::ClearSoldOut,
        Kind::LedgerDrift if capabilities.can_set_remaining => Action::SetRemaining,
        Kind::ExpiredOrder
            if capabilities.can_release_unpaid && finding.orders.iter().all(|order| order.id.is_some()) =>
        {
            Action::Release
        }
        Kind::LedgerDrift | Kind::ExpiredOrder => Action::Manual,
        Kind::Oversold | Kind::OverLimit | Kind::CounterUnreadable | Kind::DeadLetter => Action::Manual,
    }
}

/// Returns one repair per finding in execution order. Each predicts the counter from the repairs before it.
fn build_repairs(diagnosis: &Diagnosis, capabilities: RepairCapabilities) -> Vec<Repair> {
    // A diagnosis without a ledger has no findings, so the default is never used.
    let ledger = diagnosis.ledger.unwrap_or_default();
    let mut findings: Vec<_> =
        diagnosis.findings.iter().map(|finding| (select_action(finding, diagnosis, capabilities), finding)).collect();
    findings.sort_by_key(|(action, _)| *action);
    let mut counter = diagnosis.counter_units();
    let mut released = Units::ZERO;
    let mut repairs = Vec::new();
    for (action, finding) in findings {
        let mut repair = Repair {
            campaign: diagnosis.campaign.clone(),
            finding: finding.kind,
            action,
            units: finding.units,
            before: None,
            after: None,
            buyers: finding.buyers().cloned().collect(),
            orders: finding.order_ids().cloned().collect(),
            manual_reason: finding.manual_reason,
        };
        match action {
            Action::SetRemaining => {
                repair.before = ledger.remaining;
                repair.after = ledger.remaining.map(|remaining| remaining - ledger.drift());
            }
            Action::Manual | Action::ExtendExpiry | Action::ClearSoldOut => {}
            _ => {
                repair.before = counter;
                counter = match action {
                    Action::Rebuild => Some(finding.counter_change + released),
                    Action::Release => {
                        released = (finding.units - ledger.oversold_units()).at_least_zero();
                        counter.map(|units| units + released)
                    }
                    _ => counter.map(|units| units + finding.counter_change),
                };
                repair.after = counter;
            }
        }
        repairs.push(repair);
    }
    repairs
}

impl Plan {
    pub fn new(
        stores: StoreAddresses,
        diagnoses: &[Diagnosis],
        capabilities: RepairCapabilities,
        now: Timestamp,
    ) -> Self {
        let repairs = diagnoses.iter().flat_map(|diagnosis| build_repairs(diagnosis, capabilities)).collect();
        Self { format: PLAN_FORMAT_VERSION, stores, created_at: now, expires_at: now + PLAN_TTL, repairs }
    }

    /// Returns the number of repairs that are not manual actions.
    pub fn count_writes(&self) -> usize {
        self.repairs.iter().filter(|repair| repair.action != Action::Manual).count()
    }

    pub fn find_repair(&self, campaign: &CampaignId, finding: Kind) -> Option<&Repair> {
        self.repairs.iter().find(|repair| repair.finding == finding && repair.campaign == *campaign)
    }

    /// Returns the sorted, distinct ids of the campaigns that have a repair.
    pub fn list_campaign_ids(&self) -> Vec<CampaignId> {
        let mut ids: Vec<_> = self.repairs.iter().map(|repair| repair.campaign.clone()).collect();
        ids.sort();
        ids.dedup();
        ids
    }
}

#[cfg(test)]
mod tests;
