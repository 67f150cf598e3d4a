//! The changes and preconditions of a write, as shown before the operator confirms it.

use serde::Serialize;

use crate::domain::CampaignId;
use crate::domain::precondition::{CheckStatus, Precondition, PreconditionCheck};
use crate::i18n;

/// With more campaigns than this, only the preconditions that do not hold are shown.
const MAX_DETAILED_CAMPAIGN_COUNT: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Preview {
    pub title: String,
    pub changes: Vec<Change>,
    /// The results at the time of the preview, grouped by campaign. The write evaluates them again.
    pub preconditions: Vec<PreconditionCheck>,
    pub notes: Vec<String>,
    /// The campaign ids or queue name that the operator must enter to confirm in production.
    pub subjects: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub campaign: Option<CampaignId>,
    #[serde(rename = "what")]
    pub description: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Preview {
    pub fn new(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    pub fn add_change(
        &mut self,
        campaign: &CampaignId,
        description: String,
        before_and_after: Option<(String, String)>,
    ) {
        let (before, after) = before_and_after.unzip();
        self.changes.push(Change { campaign: Some(campaign.clone()), description, before, after });
        if self.subjects.last().map(String::as_str) != Some(campaign.as_str()) {
            self.subjects.push(campaign.to_string());
        }
    }

    /// Returns the preconditions to show, the most severe first, and a line that stands for those left out.
    pub fn summarize_preconditions(&self) -> (Vec<&PreconditionCheck>, Option<String>) {
        let campaign_count = self.preconditions.chunk_by(|left, right| left.campaign == right.campaign).count();
        let is_abridged = campaign_count > MAX_DETAILED_CAMPAIGN_COUNT;
        let is_shown = |check: &&PreconditionCheck| !is_abridged || check.status != CheckStatus::Holds;
        let mut checks: Vec<_> = self.preconditions.iter().filter(is_shown).collect();
        checks.sort_by_key(|check| std::cmp::Reverse(check.status));
        (checks, is_abridged.then(|| i18n::precondition::others_hold(i18n::format_campaign_count(campaign_count))))
    }

    /// Returns the preconditions that an operator would have to assume, each once.
    pub fn list_unreadable_preconditions(&self) -> Vec<Precondition> {
        let unreadable = self.preconditions.iter().filter(|check| check.status == CheckStatus::Unreadable);
        let distinct: std::collections::BTreeSet<_> = unreadable.map(|check| check.precondition).collect();
        distinct.into_iter().collect()
    }
}
