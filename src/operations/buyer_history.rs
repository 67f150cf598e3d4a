//! Queries the audit log for the writes that affected a buyer, and for a loss of the campaign's Redis keys.

use serde::Serialize;

use super::action::PRELOAD;
use crate::domain::plan::Action;
use crate::domain::{AlertKind, BuyerId, OrderId, Phase, TimeZone, Timestamp};
use crate::error::Result;
use crate::i18n::{self, finding as message};
use crate::shop::{ResolvedCampaign, ShopBackend};
use crate::state::{AuditEntry, AuditOutcome, BuyerWrite};

/// An audited write that affected the buyer.
#[derive(Clone, Debug, Serialize)]
pub struct BuyerAction {
    pub at: Timestamp,
    pub operator: String,
    pub action: String,
    pub outcome: AuditOutcome,
    pub reason: Option<String>,
    pub orders: Vec<OrderId>,
}

impl BuyerAction {
    pub fn describe(&self, zone: TimeZone) -> String {
        let mut details = vec![self.outcome.label()];
        details.extend(
            (!self.orders.is_empty())
                .then(|| message::orders_are(i18n::format_truncated_list(self.orders.iter(), self.orders.len()))),
        );
        details.extend(self.reason.as_ref().map(|reason| i18n::labelled(i18n::label::reason(), reason)));
        message::story_action(
            i18n::translate_identifier(&self.action),
            &self.operator,
            i18n::format_zoned_date_time(self.at, zone),
            details.join("; "),
        )
    }
}

/// Returns the writes that affected `buyer`, oldest first.
pub async fn list_buyer_actions(
    shop: &dyn ShopBackend,
    campaign: &ResolvedCampaign,
    buyer: &BuyerId,
) -> Result<Vec<BuyerAction>> {
    let build_action = |BuyerWrite { entry, orders }| {
        let AuditEntry { created_at: at, operator, action, outcome, reason, .. } = entry;
        BuyerAction { at, operator, action, outcome, reason, orders }
    };
    Ok(shop.state().find_buyer_writes(campaign.id(), buyer).await?.into_iter().map(build_action).collect())
}

/// Returns whether Redis has lost data of the campaign since it opened, according to its counter or the audit log.
pub async fn has_lost_redis_data(shop: &dyn ShopBackend, campaign: &ResolvedCampaign) -> Result<bool> {
    let is_open = campaign.definition.get_phase(Timestamp::now()) == Phase::Open;
    if is_open && shop.read_counter(campaign).await?.is_some_and(|reading| reading.state.is_missing()) {
        return Ok(true);
    }
    let actions = [
        PRELOAD.to_owned(),
        Action::Rebuild.to_string(),
        Action::Adopt.to_string(),
        AlertKind::CounterVanished.to_string(),
    ];
    let mut entries = shop.state().find_entries_by_action(campaign.id(), &actions).await?;
    entries.retain(|entry| matches!(entry.outcome, AuditOutcome::Done | AuditOutcome::Firing));
    let indicates_data_loss = |(index, entry): (usize, &AuditEntry)| {
        // The first preload of a campaign with no orders replaces nothing.
        let is_initial_preload = index == 0 && entry.action == PRELOAD && entry.affected_count == 0;
        !is_initial_preload && campaign.definition.get_phase(entry.created_at) != Phase::Upcoming
    };
    Ok(entries.iter().enumerate().any(indicates_data_loss))
}
