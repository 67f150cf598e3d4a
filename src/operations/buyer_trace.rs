//! Collects one buyer's records from every store, and explains the state of their claim.

use serde::Serialize;

use super::action::{EXPIRE, ROLLBACK};
use super::buyer_history::{BuyerAction, has_lost_redis_data, list_buyer_actions};
use crate::config::QueueRole;
use crate::domain::expiry::ExpiryRule;
use crate::domain::holder::{BuyerUnits, Mismatch};
use crate::domain::plan::Action;
use crate::domain::precondition::Assumptions;
use crate::domain::{BuyerId, CampaignId, Order, OrderState, TimeZone, Units};
use crate::error::Result;
use crate::i18n::{self, finding as message};
use crate::queues::Queue;
use crate::runtime::progress::Progress;
use crate::shop::{OrderFilter, ResolvedCampaign, ShopBackend, WriteKind};
use crate::stores::sql::IdType;

/// One buyer's records in every store.
#[derive(Clone, Debug, Serialize)]
pub struct BuyerTrace {
    pub campaign: CampaignId,
    pub buyer: BuyerId,
    /// The units that Redis holds for the buyer. `None` if holders are not mapped or could not be read.
    pub held: Option<Units>,
    pub messages: Vec<QueuedMessage>,
    pub orders: Vec<Order>,
    /// The audited writes that affected the buyer, oldest first.
    pub actions: Vec<BuyerAction>,
    /// One message for each source that could not be read completely.
    pub unseen: Vec<String>,
    pub conclusion: String,
}

/// A message of the buyer's that is in a queue or in the journal.
#[derive(Clone, Debug, Serialize)]
pub struct QueuedMessage {
    pub queue: String,
    pub role: QueueRole,
    pub id: String,
}

impl BuyerTrace {
    fn new(campaign: CampaignId, buyer: BuyerId) -> Self {
        Self {
            campaign,
            buyer,
            held: None,
            messages: Vec::new(),
            orders: Vec::new(),
            actions: Vec::new(),
            unseen: Vec::new(),
            conclusion: String::new(),
        }
    }

    /// Renders the trace as sentences, with times in `zone`.
    pub fn render_lines(&self, zone: TimeZone) -> Vec<String> {
        let mut lines: Vec<_> = self
            .held
            .map(|held| if held.is_positive() { message::story_held(held) } else { message::story_not_held() })
            .into_iter()
            .collect();
        lines.extend(self.messages.iter().map(|queued| message::story_message(&queued.queue, &queued.id)));
        lines.extend(self.orders.iter().map(|order| message::story_order(order, zone)));
        lines.extend(self.orders.is_empty().then(message::story_no_order));
        lines.extend(self.actions.iter().map(|action| action.describe(zone)));
        lines.extend(self.unseen.iter().map(message::not_seen));
        lines
    }

    /// Adds the buyer's messages in `queue`, and reports how many messages could not be attributed to a buyer.
    async fn collect_queue_messages(&mut self, queue: &Queue) -> Result<()> {
        let backlog = queue.read_depth().await?.backlog();
        let messages =
            if backlog > 0 && queue.config.fields.buyer.is_some() { queue.peek_messages().await? } else { Vec::new() };
        let unread_count =
            backlog.saturating_sub(messages.iter().filter(|message| message.buyer.is_some()).count() as u64);
        self.unseen.extend(
            (unread_count > 0)
                .then(|| message::story_unread(i18n::format_message_count(unread_count), &queue.config.name)),
        );
        for message in messages {
            if message.buyer.as_ref() == Some(&self.buyer)
                && message.campaign.is_none_or(|campaign| campaign == self.campaign)
            {
                self.messages.push(QueuedMessage {
                    queue: queue.config.name.clone(),
                    role: queue.config.role,
                    id: message.id,
                });
            }
        }
        Ok(())
    }

    /// Explains the state of the buyer's claim. Returns `None` if no store has a record of the buyer.
    fn derive_conclusion(
        &self,
        shop: &dyn ShopBackend,
        campaign: &ResolvedCampaign,
        expiry_rule: Option<ExpiryRule>,
    ) -> Option<String> {
        let sum_units = |is_live| {
            self.orders.iter().filter(|order| order.state.is_live() == is_live).map(|order| order.quantity).sum()
        };
        let buyer_units =
            BuyerUnits { live: sum_units(true), released: sum_units(false), held: self.held.unwrap_or_default() };
        let mismatch = shop
            .get_holder_semantics(campaign)
            .filter(|_| self.held.is_some())
            .map_or(Mismatch::default(), |semantics| semantics.compute_mismatch(buyer_units));
        let is_queued_in = |role| self.messages.iter().any(|message| message.role == role);
        let zone = shop.config().get_time_zone();
        let last_action = self.actions.last();
        let is_release = |action: &&BuyerAction| {
            !action.orders.is_empty()
                && [ROLLBACK, EXPIRE, &Action::Release.to_string()].contains(&action.action.as_str())
        };
        Some(match () {
            () if is_queued_in(QueueRole::DeadLetters) => message::story_dead(),
            () if is_queued_in(QueueRole::Claims) => message::story_queued(),
            () if campaign.definition.buyer_limit.is_some_and(|limit| buyer_units.live > limit) => {
                message::story_over_limit(i18n::format_units(buyer_units.live))
            }
            () if mismatch.missing.is_positive() => message::story_missing(i18n::format_units(buyer_units.live)),
            () if mismatch.unordered.is_positive() && !self.unseen.is_empty() => message::story_maybe_queued(),
            () if mismatch.unordered.is_positive() => message::story_stranded(),
            () if mismatch.not_given_back.is_positive() => message::story_owed(),
            () if self.orders.iter().any(|order| expiry_rule.is_some_and(|rule| rule.has_expired(order))) => {
                message::story_expired()
            }
            () if buyer_units.live.is_positive() => message::story_won(i18n::format_units(buyer_units.live)),
            () if let Some(action) = last_action.filter(|action| action.action == Action::DropHolders.to_string()) => {
                message::story_dropped(&action.operator, i18n::format_zoned_date_time(action.at, zone))
            }
            () if let Some(action) = last_action.filter(is_release) => {
                message::story_released_by(&action.operator, i18n::format_zoned_date_time(action.at, zone))
            }
            () if buyer_units.released.is_positive() => message::story_released(),
            () => message::story_touched(last_action?.describe(zone)),
        })
    }
}

/// Reads the records of `buyer` in the campaign `campaign_id`. Writes nothing.
pub async fn trace_buyer(
    shop: &dyn ShopBackend,
    campaign_id: &CampaignId,
    buyer: BuyerId,
    progress: &Progress,
) -> Result<BuyerTrace> {
    progress.begin_stage(i18n::op::reading(campaign_id), None);
    progress.run_until_cancelled(Box::pin(read_trace(shop, campaign_id, buyer, progress))).await
}

/// Reads the stores in the order in which a claim passes through them, so that an in-flight claim is not missed.
async fn read_trace(
    shop: &dyn ShopBackend,
    campaign_id: &CampaignId,
    buyer: BuyerId,
    progress: &Progress,
) -> Result<BuyerTrace> {
    let campaign_ids = std::slice::from_ref(campaign_id);
    let campaign = shop.read_catalog(Some(campaign_ids)).await?.select_campaigns(campaign_ids)?.remove(0);
    let mut trace = BuyerTrace::new(campaign_id.clone(), buyer);
    let claims = shop.read_buyer_claims(&campaign, &trace.buyer).await;
    trace.held = claims.held;
    trace.unseen.extend(claims.read_error);
    trace.messages.extend(claims.journal_ids.into_iter().map(|id| QueuedMessage {
        queue: "journal".into(),
        role: QueueRole::Claims,
        id,
    }));
    for queue in shop.queues().list_opaque(campaign_id) {
        // If Redis is down, its queues fail with an error that is already reported.
        if let Err(error) = trace.collect_queue_messages(queue).await
            && !trace.unseen.contains(&error.message)
        {
            trace.unseen.push(i18n::labelled(&queue.config.name, error));
        }
    }
    if !shop.queues().is_declared(campaign_id) {
        trace.unseen.push(message::queues_undeclared());
    }
    let mut add_order = |order: Order| trace.orders.extend((order.buyer == trace.buyer).then_some(order));
    let mut mapping_error = None;
    if !shop.capabilities().has_custom_mapping {
        let filter = OrderFilter::Buyers(vec![trace.buyer.to_string()], IdType::Text);
        shop.ledger().read_orders(&campaign, &filter, add_order).await?;
    } else if trace.held.is_some() {
        let evaluator = shop.create_evaluator(Assumptions::NONE, progress);
        let evaluation = evaluator.evaluate(&campaign, &[WriteKind::Lower], Some(&mut add_order)).await?;
        mapping_error = evaluation.find_holder_error();
    } else {
        shop.ledger().read_orders(&campaign, &OrderFilter::All, add_order).await?;
    }
    match list_buyer_actions(shop, &campaign, &trace.buyer).await {
        Ok(actions) => trace.actions = actions,
        Err(error) => trace.unseen.push(error.message),
    }
    let has_unpaid_order = trace.orders.iter().any(|order| order.state == OrderState::Unpaid);
    let expiry_rule = if has_unpaid_order { shop.read_expiry_rule(&campaign).await? } else { None };
    trace.unseen.extend(mapping_error.clone());
    trace.conclusion = match trace.derive_conclusion(shop, &campaign, expiry_rule) {
        _ if mapping_error.is_some() => i18n::precondition::buyer_undecided(),
        Some(conclusion) => conclusion,
        None if !trace.unseen.is_empty() => message::story_incomplete(),
        None if has_lost_redis_data(shop, &campaign).await? => message::story_maybe_lost(),
        None => message::story_nothing(),
    };
    Ok(trace)
}
