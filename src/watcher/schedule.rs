//! Decides when a campaign is due for a timed reconcile.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::build_event;
use crate::domain::{CampaignId, LedgerTotals, Timestamp, Units};
use crate::monitor::MonitorState;

/// A reconcile that was due while no watcher was running is still scheduled up to this much later.
const MAX_CATCH_UP_DELAY: Duration = Duration::from_secs(1800);

/// Records which reconciles have been scheduled, by campaign and deduplication key.
#[derive(Default)]
pub(super) struct Schedule {
    scheduled_keys: HashSet<(CampaignId, String)>,
    /// Each campaign's ledger drift, oversold units and counter deviation at the last check.
    deviations: HashMap<CampaignId, [Units; 3]>,
}

impl Schedule {
    pub fn take_end_of_sale_jobs(&mut self, monitor_state: &MonitorState, now: Timestamp) -> Vec<(CampaignId, String)> {
        let ends = monitor_state
            .campaigns
            .iter()
            .filter_map(|campaign_state| Some((&campaign_state.campaign.id, campaign_state.campaign.ends_at?)));
        let times = ends.flat_map(|(id, end)| {
            [(id, "end", end), (id, "after_end", end + monitor_state.config.alerts.second_reconcile_delay)]
        });
        let due = times.filter(|(_, _, at)| *at <= now && now.duration_since(*at) < MAX_CATCH_UP_DELAY);
        due.map(|(id, name, at)| (id.clone(), format!("{name} {}", at.to_rfc3339())))
            .filter(|due| self.scheduled_keys.insert(due.clone()))
            .collect()
    }

    /// Logs each campaign's totals. Returns the campaigns with the same nonzero deviations as at the last check.
    pub fn check_totals(
        &mut self,
        monitor_state: &MonitorState,
        now: Timestamp,
        log: fn(&Value),
    ) -> Vec<(CampaignId, String)> {
        let mut due = Vec::new();
        for campaign_state in monitor_state
            .campaigns
            .iter()
            .filter(|campaign_state| campaign_state.campaign.get_key_expiry().is_none_or(|expiry| now < expiry))
        {
            let (id, Some(ledger)): (_, Option<&LedgerTotals>) =
                (&campaign_state.campaign.id, campaign_state.ledger.get_fresh_value(now))
            else {
                continue;
            };
            let counter = campaign_state.counter.get_fresh_value(now).and_then(|state| state.units());
            let deviations = [
                ledger.drift(),
                ledger.oversold_units(),
                counter.map(|counter| counter - ledger.unsold_units()).unwrap_or_default(),
            ];
            let is_consistent = deviations == [Units::ZERO; 3];
            let fields = json!({ "campaign": id, "total": ledger.known_total, "counter": counter, "ledger_remaining": ledger.remaining, "live_units": ledger.live_units(), "agree": is_consistent });
            log(&build_event("totals", fields));
            let deduplication_key =
                (id.clone(), format!("totals {} {} {}", deviations[0].0, deviations[1].0, deviations[2].0));
            if self.deviations.insert(id.clone(), deviations) == Some(deviations)
                && !is_consistent
                && self.scheduled_keys.insert(deduplication_key.clone())
            {
                due.push(deduplication_key);
            }
        }
        due
    }
}
