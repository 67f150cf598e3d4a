//! The preconditions of a write to a native shop. Its ledger enforces the total and the deadlines, and flashops
//! defines the mapping, so only the database's role has to be read.

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::shop::NativeShop;
use crate::domain::precondition::{Assumptions, Precondition};
use crate::error::Result;
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::shop::{
    CheckResult, Evaluation, OrderFilter, OrderVisitor, PreconditionEvaluator, QuiescentSnapshot, ResolvedCampaign,
    ShopReader, WriteKind, check_ledger_role,
};

pub struct NativeEvaluator<'a> {
    shop: &'a NativeShop,
    assumptions: Assumptions,
    progress: &'a Progress,
    role: OnceCell<CheckResult>,
}

impl<'a> NativeEvaluator<'a> {
    pub fn new(shop: &'a NativeShop, assumptions: Assumptions, progress: &'a Progress) -> Self {
        Self { shop, assumptions, progress, role: OnceCell::new() }
    }

    async fn evaluate_all(
        &self,
        campaign: &ResolvedCampaign,
        kinds: &[WriteKind],
        visitor: Option<OrderVisitor<'_>>,
    ) -> Result<Evaluation> {
        let mut evaluation = Evaluation::new(campaign.clone(), self.assumptions);
        evaluation.quiescent_snapshot = Some(QuiescentSnapshot::default());
        let preconditions: Vec<_> = kinds.iter().flat_map(|kind| kind.list_preconditions()).copied().collect();
        for precondition in preconditions {
            let result = match precondition {
                Precondition::LedgerCurrent => self.check_primary(campaign).await?,
                _ => CheckResult::holds(i18n::precondition::native_guarantee(precondition)),
            };
            evaluation.set_result(precondition, result);
        }
        if kinds.contains(&WriteKind::Expire) {
            evaluation.expiry_rule = self.shop.read_expiry_rule(campaign).await?;
        }
        if let Some(visitor) = visitor {
            evaluation.ledger = self.shop.ledger().read_orders(campaign, &OrderFilter::All, visitor).await?.0;
        }
        Ok(evaluation)
    }
}

#[async_trait]
impl PreconditionEvaluator for NativeEvaluator<'_> {
    async fn evaluate(
        &self,
        campaign: &ResolvedCampaign,
        kinds: &[WriteKind],
        visitor: Option<OrderVisitor<'_>>,
    ) -> Result<Evaluation> {
        self.progress.run_until_cancelled(self.evaluate_all(campaign, kinds, visitor)).await
    }

    async fn check_primary(&self, campaign: &ResolvedCampaign) -> Result<CheckResult> {
        self.role.get_or_try_init(|| check_ledger_role(self.shop.ledger(), campaign)).await.cloned()
    }
}
