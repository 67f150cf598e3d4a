//! Evaluates the preconditions of a write to an attached shop.

mod expiry;
mod ledger;
mod mapping;
mod queues;
mod resume;
mod retry_keys;
mod similar_keys;
mod window;

use std::collections::HashSet;

use async_trait::async_trait;
use queues::QueueCache;
use similar_keys::KeyspaceCache;
use tokio::sync::OnceCell;

use super::AttachedShop;
use crate::domain::precondition::{Assumptions, Precondition};
use crate::domain::{CampaignId, LedgerTotals, Order, Phase, Timestamp};
use crate::error::Result;
use crate::i18n::precondition as message;
use crate::runtime::progress::Progress;
use crate::shop::{
    CheckResult, Evaluation, OrderVisitor, PreconditionEvaluator, ResolvedCampaign, ShopReader, WriteKind,
};

/// Evaluates campaigns for one preview or one execution. It reads what they share, such as the queues, once.
pub struct Evaluator<'a> {
    shop: &'a AttachedShop,
    assumptions: Assumptions,
    progress: &'a Progress,
    role: OnceCell<CheckResult>,
    campaign_ids: OnceCell<HashSet<CampaignId>>,
    queue_caches: Vec<QueueCache>,
    keyspace: KeyspaceCache,
}

impl<'a> Evaluator<'a> {
    pub fn new(shop: &'a AttachedShop, assumptions: Assumptions, progress: &'a Progress) -> Self {
        let queue_caches = shop.queues().iter().map(|_| QueueCache::default()).collect();
        Self {
            shop,
            assumptions,
            progress,
            role: OnceCell::new(),
            campaign_ids: OnceCell::new(),
            queue_caches,
            keyspace: KeyspaceCache::default(),
        }
    }

    async fn evaluate_all(
        &self,
        campaign: &ResolvedCampaign,
        kinds: &[WriteKind],
        mut visitor: Option<OrderVisitor<'_>>,
    ) -> Result<Evaluation> {
        let mut evaluation = Evaluation::new(campaign.clone(), self.assumptions);
        if kinds.iter().any(|kind| kind.list_preconditions().contains(&Precondition::LedgerCurrent)) {
            evaluation.set_result(Precondition::LedgerCurrent, self.check_role(campaign).await?);
        }
        if kinds.contains(&WriteKind::Expire) {
            evaluation.expiry_rule = self.shop.read_expiry_rule(campaign).await?;
        }
        let mut expiry_counts = expiry::ExpiryCounts::new(evaluation.expiry_rule);

        let visit = |order: Order| {
            expiry_counts.add(&order);
            if let Some(visitor) = &mut visitor {
                visitor(order);
            }
        };
        self.check_mapping(&mut evaluation, visit).await?;
        if kinds.contains(&WriteKind::Expire) {
            evaluation.set_result(Precondition::OrderExpired, expiry_counts.check(self.shop, campaign));
        }
        if evaluation.allows(Precondition::MappingValid) {
            if kinds.contains(&WriteKind::Resume) {
                self.check_resume(&mut evaluation).await?;
            }
            if kinds.contains(&WriteKind::Raise) {
                self.check_raise(&mut evaluation).await?;
            }
        }
        Ok(evaluation)
    }

    async fn check_raise(&self, evaluation: &mut Evaluation) -> Result<()> {
        let ledger = evaluation.ledger;
        let bound = message::raise_bound(ledger.unsold_units(), ledger.total().units(), ledger.live_units());
        evaluation.set_result(Precondition::WithinTotal, CheckResult::holds(bound));
        let is_upcoming = evaluation.campaign.definition.get_phase(Timestamp::now()) == Phase::Upcoming;
        if is_upcoming && !self.has_any_claim(evaluation).await? {
            evaluation.set_result(Precondition::QueuesComplete, CheckResult::holds(message::no_claim_yet()));
            evaluation.quiescent_snapshot = Some(self.read_quiescent_snapshot(&evaluation.campaign, ledger).await?);
            return Ok(());
        }
        self.check_queues(evaluation).await
    }
}

#[async_trait]
impl PreconditionEvaluator for Evaluator<'_> {
    async fn evaluate(
        &self,
        campaign: &ResolvedCampaign,
        kinds: &[WriteKind],
        visitor: Option<OrderVisitor<'_>>,
    ) -> Result<Evaluation> {
        self.progress.run_until_cancelled(self.evaluate_all(campaign, kinds, visitor)).await
    }

    async fn observe(&self, evaluations: Vec<&mut Evaluation>) -> Result<()> {
        self.observe_windows(evaluations).await
    }

    async fn check_primary(&self, campaign: &ResolvedCampaign) -> Result<CheckResult> {
        self.check_role(campaign).await
    }

    async fn check_coverage(&self, queue_index: usize) -> Option<CheckResult> {
        self.check_unmapped_locations(queue_index).await
    }

    async fn find_misplaced_counter(
        &self,
        campaign: &ResolvedCampaign,
        totals: &LedgerTotals,
    ) -> Result<Option<String>> {
        let result = self.check_absent_counter(campaign, totals).await?;
        Ok(result.filter(|result| !result.status.allows_write()).map(|result| result.evidence))
    }
}
