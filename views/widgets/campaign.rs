//! Descriptions of a campaign that several screens show.

use super::{format_time_since, join_with_dots};
use crate::domain::{Phase, Timestamp};
use crate::i18n::{self, label, screen as messages};
use crate::monitor::CampaignState;

const MAX_HEADING_NAME_WIDTH: usize = 26;

/// Formats the campaign's id and name.
pub fn format_name(state: &CampaignState) -> String {
    let id = &state.campaign.id;
    match &state.campaign.name {
        Some(name) => format!("{id} {name}"),
        None => format!("{} {id}", label::campaign()),
    }
}

/// Formats a panel title: the campaign's name, its status, and the time to its start or end.
pub fn format_heading(state: &CampaignState, now: Timestamp) -> String {
    let countdown = match state.campaign.get_phase(now) {
        Phase::Upcoming => state
            .campaign
            .starts_at
            .map(|start| messages::opens_in(i18n::format_whole_seconds(start.duration_since(now)))),
        Phase::Open => {
            state.campaign.ends_at.map(|end| messages::ends_in(i18n::format_whole_seconds(end.duration_since(now))))
        }
        Phase::Ended => format_time_since_end(state, now),
    };
    let name = i18n::truncate_to_width(&format_name(state), MAX_HEADING_NAME_WIDTH).into_owned();
    join_with_dots([name, state.format_status(now), countdown.unwrap_or_default()])
}

/// Formats the time since the campaign's end. Returns `None` for a campaign that was closed before its end time.
pub fn format_time_since_end(state: &CampaignState, now: Timestamp) -> Option<String> {
    state.campaign.ends_at.filter(|end| *end <= now).map(|end| format_time_since(end, now))
}

/// Formats the remaining TTL of the campaign's counter, or a dash if there is no counter.
pub fn format_counter_ttl(state: &CampaignState, now: Timestamp) -> String {
    match state.get_counter().map(|counter| counter.expires_at) {
        None => "-".into(),
        Some(None) => label::never(),
        Some(Some(expires_at)) => i18n::format_whole_seconds(expires_at.duration_since(now)),
    }
}
