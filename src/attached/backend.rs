//! The shop traits, implemented for an attached shop.

use std::time::Duration;

use async_trait::async_trait;

use super::AttachedShop;
use super::operations::release::ReleaseOperation;
use super::operations::{apply, pause, preload};
use super::preconditions::Evaluator;
use super::stock_change::WriteStatus;
use crate::audit::WritePermit;
use crate::domain::evidence::Evidence;
use crate::domain::expiry::AlternativeZone;
use crate::domain::holder::HolderSemantics;
use crate::domain::plan::RepairCapabilities;
use crate::domain::plan_filter::PlanFilter;
use crate::domain::precondition::Assumptions;
use crate::domain::{BuyerId, CampaignId, Order, Timestamp, Units};
use crate::error::Result;
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::shop::{
    BuyerClaims, CampaignCatalog, CampaignRepairs, Capabilities, CheckScope, Checklist, Clearance, CounterReading,
    ExecutionReport, LedgerReader, Operation, PreconditionEvaluator, Proposal, ReleaseReason, ResolvedCampaign,
    ShopBackend, ShopContext, ShopReader, WriteContext, kind,
};
use crate::stores::sql::Dialect;

#[async_trait]
impl ShopReader for AttachedShop {
    fn context(&self) -> &ShopContext {
        &self.context
    }

    fn ledger(&self) -> &LedgerReader {
        &self.ledger
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            repairs: RepairCapabilities {
                can_release_unpaid: !self.mapping.release.is_empty(),
                can_set_remaining: self.mapping.set_remaining.is_some(),
                can_settle: false,
            },
            // Overlapping readers in one process never release the lock of a SQLite file that is not in WAL mode.
            max_concurrent_campaigns: if self.db().dialect() == Dialect::Sqlite { 1 } else { 2 },
            requires_quiescence: true,
            enforces_total: false,
            has_custom_mapping: true,
            has_sale_api: false,
        }
    }

    fn get_holder_semantics(&self, campaign: &ResolvedCampaign) -> Option<HolderSemantics> {
        let holders = self.config().shop.holders.as_ref()?;
        Some(HolderSemantics {
            write_time: holders.write_time,
            counts_units: holders.format.stores_unit_count(),
            buyer_limit: campaign.definition.buyer_limit,
            is_shared: campaign.list_peers().next().is_some(),
            may_be_shared: !holders.key.list_columns().any(|column| column == "id"),
        })
    }

    fn create_evaluator<'a>(
        &'a self,
        assumptions: Assumptions,
        progress: &'a Progress,
    ) -> Box<dyn PreconditionEvaluator + 'a> {
        Box::new(Evaluator::new(self, assumptions, progress))
    }

    async fn read_catalog(&self, _ids: Option<&[CampaignId]>) -> Result<CampaignCatalog> {
        super::sql::campaigns::read_catalog(self).await
    }

    async fn read_counters(&self, campaigns: &[&ResolvedCampaign]) -> Result<Vec<CounterReading>> {
        self.read_counter_batches(campaigns).await
    }

    async fn read_counter(&self, campaign: &ResolvedCampaign) -> Result<Option<CounterReading>> {
        self.read_and_diagnose_counter(campaign).await
    }

    async fn collect_evidence(
        &self,
        campaign: &ResolvedCampaign,
        assumptions: Assumptions,
        progress: &Progress,
    ) -> Result<Evidence> {
        super::evidence::collect_evidence(self, campaign, assumptions, progress).await
    }

    /// Uses the slower of this machine's clock and the database's, so that a fast clock cannot release orders early.
    async fn read_expiry_cutoff(&self, campaign: &ResolvedCampaign) -> Result<Option<Timestamp>> {
        let Some(pay_within) = campaign.definition.payment_timeout else { return Ok(None) };
        Ok(Some(self.db().read_time().await?.min(Timestamp::now()) - pay_within))
    }

    async fn read_alternative_zone(&self, campaign: &ResolvedCampaign) -> Result<Option<AlternativeZone>> {
        super::expiry::read_alternative_zone(self, campaign).await
    }

    async fn read_buyer_claims(&self, campaign: &ResolvedCampaign, buyer: &BuyerId) -> BuyerClaims {
        let mut claims = BuyerClaims::default();
        if let Some(holders) = &campaign.keys.holders {
            match self.read_held_units(holders, &[buyer.as_str().as_bytes()]).await {
                Ok(Ok(held_units)) => claims.held = held_units.first().copied(),
                Ok(Err(cause)) => claims.read_error = Some(i18n::finding::unreadable(&cause)),
                Err(error) => claims.read_error = Some(error.message),
            }
        }
        claims
    }

    async fn run_checks(&self, scope: CheckScope<'_>) -> Result<Checklist> {
        Ok(match scope {
            CheckScope::Indexes(campaign) => super::sql::validation::check_indexes(self, campaign).await,
            CheckScope::Statements => super::sql::validation::check_statements(self).await,
            CheckScope::ServerConfig | CheckScope::ServerPresence => Checklist::default(),
        })
    }
}

#[async_trait]
impl ShopBackend for AttachedShop {
    async fn propose_pause(&self, id: &CampaignId) -> Result<Proposal> {
        pause::propose_pause(self, self.find_campaign(id).await?).await
    }

    async fn propose_resume(
        &self,
        evaluator: &dyn PreconditionEvaluator,
        campaign: ResolvedCampaign,
    ) -> Result<Proposal> {
        pause::propose_resume(self, evaluator, campaign).await
    }

    fn find_unmapped_release(&self, order: &Order) -> Option<&'static str> {
        self.find_missing_release_key(order)
    }

    fn prepare_release(
        &self,
        campaign: ResolvedCampaign,
        orders: Vec<Order>,
        reason: ReleaseReason,
    ) -> Box<dyn Operation> {
        Box::new(ReleaseOperation::new(self.clone(), campaign, orders, reason))
    }

    async fn apply_repairs(
        &self,
        context: WriteContext<'_>,
        groups: Vec<CampaignRepairs<'_>>,
        filter: &PlanFilter,
    ) -> Result<ExecutionReport> {
        Ok(apply::apply_repairs(context.with_shop(self), groups, filter).await)
    }

    async fn preload_campaign(
        &self,
        context: WriteContext<'_>,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        ttl: Option<Duration>,
    ) -> Result<Option<Units>> {
        let written = preload::create_campaign_keys(
            context.with_shop(self),
            permit,
            clearance,
            &clearance.quiescent_snapshot().fencing_token,
            ttl,
        )
        .await?;
        Ok(written.counter_after.filter(|_| written.status == WriteStatus::Done))
    }
}
