//! The demo's hint line. Hints are derived from the model alone, with no access to the demo's own state.

use super::model::{Model, Screen};
use crate::domain::{Phase, Verdict};
use crate::i18n::screen as messages;
use crate::monitor::CampaignState;

/// Returns the next step of the demo. Returns `None` outside the demo, in a dialog, or if no campaign is open.
pub fn suggest_next_step(model: &Model) -> Option<String> {
    if !model.options.show_demo_hints || model.dialog.is_some() {
        return None;
    }
    let campaigns = &model.monitor.campaigns;
    let open_campaign = campaigns.iter().find(|state| state.campaign.get_phase(model.now) == Phase::Open)?;
    let is_selling = open_campaign.deducted_per_second(model.now) != Some(0.0)
        || open_campaign.settled_per_second(model.now) != Some(0.0);
    let unloaded_campaign = campaigns.iter().find(|state| state.is_counter_missing());
    let verdict = model
        .results
        .reconciliation
        .as_ref()
        .filter(|result| result.diagnoses.iter().any(|diagnosis| diagnosis.campaign == open_campaign.campaign.id))
        .map(|result| result.verdict());
    Some(match (unloaded_campaign, verdict) {
        (Some(state), _) if !model.has_focus(&state.campaign.id) => messages::guide_select(get_name_or_id(state)),
        (Some(_), _) if model.results.checks.is_none() => messages::guide_preflight(),
        (Some(_), _) => messages::guide_preload(),
        _ if is_selling && !model.has_focus(&open_campaign.campaign.id) => {
            messages::guide_return(get_name_or_id(open_campaign))
        }
        _ if is_selling && model.screen != Screen::Live => messages::guide_watch(),
        _ if is_selling => messages::guide_wait(),
        (_, None | Some(Verdict::Incomplete)) => messages::guide_reconcile(),
        (_, Some(Verdict::Findings)) if model.screen != Screen::Reconcile => messages::guide_findings(),
        (_, Some(Verdict::Findings)) => messages::guide_apply(),
        (_, Some(Verdict::Balanced)) => messages::guide_done(),
    })
}

fn get_name_or_id(state: &CampaignState) -> String {
    state.campaign.name.clone().unwrap_or_else(|| state.campaign.id.to_string())
}
