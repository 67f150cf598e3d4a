//! The arguments of the writes that `ShopBackend` implements.

use super::catalog::ResolvedCampaign;
use super::clearance::WriteKind;
use crate::domain::plan::Repair;

/// Why orders are released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseReason {
    /// They are unpaid after their deadline.
    Expired,
    /// They are the latest orders of an oversold campaign.
    Excess,
    /// The operator named them.
    Listed,
}

impl ReleaseReason {
    pub fn get_write_kind(self) -> WriteKind {
        if self == Self::Expired { WriteKind::Expire } else { WriteKind::Release }
    }
}

/// What a `dead-letters` command does. It displays as its action in the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum DeadLetterAction {
    #[strum(serialize = "look_at_letters")]
    List,
    #[strum(serialize = "replay_letters")]
    Replay,
    #[strum(serialize = "discard_letters")]
    Discard,
}

/// The repairs of a plan that concern one campaign.
pub struct CampaignRepairs<'a> {
    pub campaign: &'a ResolvedCampaign,
    pub repairs: &'a [Repair],
}
