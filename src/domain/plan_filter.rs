//! Selects part of a plan.

use std::collections::BTreeSet;

use super::plan::{Action, Plan, Repair};
use super::{CampaignId, FindingKind, Units};

/// Selects repairs by finding kind and campaign. An empty list imposes no restriction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanFilter {
    pub only_kinds: Vec<FindingKind>,
    pub skipped_kinds: Vec<FindingKind>,
    pub campaigns: Vec<CampaignId>,
    /// Individual repairs to exclude, which the operator deselected in the console.
    pub skipped_repairs: BTreeSet<(CampaignId, FindingKind)>,
}

impl PlanFilter {
    /// Returns whether the operator named this repair, or its kind, as one to leave out.
    pub fn skips(&self, campaign: &CampaignId, kind: FindingKind) -> bool {
        self.skipped_kinds.contains(&kind) || self.skipped_repairs.contains(&(campaign.clone(), kind))
    }

    pub fn includes(&self, campaign: &CampaignId, kind: FindingKind) -> bool {
        (self.only_kinds.is_empty() || self.only_kinds.contains(&kind))
            && (self.campaigns.is_empty() || self.campaigns.contains(campaign))
            && !self.skips(campaign, kind)
    }

    /// Removes the repairs that this filter excludes, and corrects the counter values that the others predict.
    /// Returns the number removed.
    pub fn apply_to(&self, plan: &mut Plan) -> usize {
        let original_count = plan.repairs.len();
        for repairs in plan.repairs.chunk_by_mut(|left, right| left.campaign == right.campaign) {
            self.correct_predictions(repairs);
        }
        plan.repairs.retain(|repair| self.includes(&repair.campaign, repair.finding));
        original_count - plan.repairs.len()
    }

    fn correct_predictions(&self, repairs: &mut [Repair]) {
        let mut skipped_change = Units::ZERO;
        for repair in repairs.iter_mut().filter(|repair| repair.finding != FindingKind::LedgerDrift) {
            if self.includes(&repair.campaign, repair.finding) {
                repair.before = repair.before.map(|before| before - skipped_change);
                repair.after = repair.after.map(|after| after - skipped_change);
            } else if let (Some(before), Some(after)) = (repair.before, repair.after) {
                skipped_change += after - before;
            } else if repair.action == Action::Release {
                // With no counter, the released units appear only in the prediction of the rebuild.
                skipped_change += repair.units;
            }
        }
    }
}
