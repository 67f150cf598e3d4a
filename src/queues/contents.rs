//! The backlog of a queue, attributed to campaigns.

use std::collections::HashMap;

use super::QueueDepth;
use crate::domain::{CampaignId, Units};

#[derive(Clone, Debug, Default)]
pub struct QueueContents {
    pub depth: QueueDepth,
    backlogs: HashMap<CampaignId, CampaignBacklog>,
    /// Messages whose campaign is unknown.
    unattributed_count: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct CampaignBacklog {
    message_count: u64,
    waiting_units: Units,
}

impl QueueContents {
    pub(super) fn new(depth: QueueDepth) -> Self {
        Self { depth, ..Self::default() }
    }

    pub(super) fn set_unattributed_count(&mut self, message_count: u64) {
        self.unattributed_count = message_count;
    }

    /// Adds `message_count` messages. `waiting_units` are their units that certainly no consumer has received.
    pub(super) fn add_messages(&mut self, campaign: Option<CampaignId>, message_count: u64, waiting_units: Units) {
        match campaign {
            None => self.unattributed_count += message_count,
            Some(campaign) => {
                let backlog = self.backlogs.entry(campaign).or_default();
                backlog.message_count += message_count;
                backlog.waiting_units += waiting_units;
            }
        }
    }

    /// The number of messages that are or may be for `campaign`.
    pub fn count_possible_messages(&self, campaign: &CampaignId) -> u64 {
        let candidates = self.backlogs.iter().filter(|(id, _)| !id.is_certainly_different_from(campaign));
        self.unattributed_count + candidates.map(|(_, backlog)| backlog.message_count).sum::<u64>()
    }

    /// Returns the campaign ids of the messages, in arbitrary order.
    pub fn list_campaigns(&self) -> Vec<&CampaignId> {
        self.backlogs.keys().collect()
    }

    /// The number of messages that are certainly for `campaign`.
    pub fn count_attributed_messages(&self, campaign: &CampaignId) -> u64 {
        self.backlogs.get(campaign).map_or(0, |backlog| backlog.message_count)
    }

    /// The units that are certainly for `campaign`, and that no consumer has received.
    pub fn get_waiting_units(&self, campaign: &CampaignId) -> Units {
        self.backlogs.get(campaign).map_or(Units::ZERO, |backlog| backlog.waiting_units)
    }
}
