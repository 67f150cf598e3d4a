//! The shop traits, implemented for a native shop.

use std::time::Duration;

use async_trait::async_trait;

use super::operations::release::ReleaseOperation;
use super::operations::{dead_letters, pause, repair};
use super::preconditions::NativeEvaluator;
use super::shop::{NativeShop, resolve_campaign};
use super::{CampaignRow, CampaignStatus, Claim, ProcessRole};
use crate::audit::WritePermit;
use crate::config::DEAD_LETTER_QUEUE_NAME;
use crate::domain::evidence::Evidence;
use crate::domain::holder::{HolderSemantics, HolderWriteTime};
use crate::domain::plan::RepairCapabilities;
use crate::domain::plan_filter::PlanFilter;
use crate::domain::precondition::Assumptions;
use crate::domain::{BuyerId, CampaignId, Order, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::queues::{Message, Queue};
use crate::runtime::progress::Progress;
use crate::shop::{
    BuyerClaims, CampaignCatalog, CampaignRepairs, Capabilities, CheckLevel, CheckScope, Checklist, Clearance,
    CounterReading, DeadLetterAction, ExecutionReport, FencingToken, LedgerReader, MAX_CAMPAIGN_COUNT, Operation,
    PreconditionEvaluator, Proposal, ReleaseReason, ResolvedCampaign, ServerStats, ShopBackend, ShopContext,
    ShopReader, WriteContext, kind,
};

/// Maximum number of closed campaigns in the default catalog. The others are read by id.
const MAX_CLOSED_CAMPAIGN_COUNT: usize = 1000;

fn build_catalog(shop: &NativeShop, rows: &[CampaignRow]) -> Result<CampaignCatalog> {
    let mut campaigns = rows.iter().map(|row| resolve_campaign(shop.config(), row)).collect::<Result<Vec<_>>>()?;
    campaigns.sort_by(|left, right| left.id().cmp(right.id()));
    Ok(CampaignCatalog { campaigns, totals_error: None })
}

#[async_trait]
impl ShopReader for NativeShop {
    fn context(&self) -> &ShopContext {
        &self.context
    }

    fn ledger(&self) -> &LedgerReader {
        &self.ledger
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            repairs: RepairCapabilities { can_release_unpaid: true, can_set_remaining: true, can_settle: true },
            max_concurrent_campaigns: 2,
            requires_quiescence: false,
            enforces_total: true,
            has_custom_mapping: false,
            has_sale_api: true,
        }
    }

    fn get_holder_semantics(&self, campaign: &ResolvedCampaign) -> Option<HolderSemantics> {
        Some(HolderSemantics {
            write_time: HolderWriteTime::Deducted,
            counts_units: true,
            buyer_limit: campaign.definition.buyer_limit,
            is_shared: false,
            may_be_shared: false,
        })
    }

    fn create_evaluator<'a>(
        &'a self,
        assumptions: Assumptions,
        progress: &'a Progress,
    ) -> Box<dyn PreconditionEvaluator + 'a> {
        Box::new(NativeEvaluator::new(self, assumptions, progress))
    }

    async fn read_catalog(&self, ids: Option<&[CampaignId]>) -> Result<CampaignCatalog> {
        if let Some(ids) = ids {
            return build_catalog(self, &self.store().find_campaigns(ids).await?);
        }
        let rows = self.store().list_recent_campaigns(MAX_CLOSED_CAMPAIGN_COUNT).await?;
        if rows.iter().filter(|row| row.status != CampaignStatus::Closed).count() > MAX_CAMPAIGN_COUNT {
            return Err(Error::invalid_input(i18n::config::too_many_campaigns(i18n::format_number(
                MAX_CAMPAIGN_COUNT,
            ))));
        }
        build_catalog(self, &rows)
    }

    async fn read_full_catalog(&self) -> Result<CampaignCatalog> {
        build_catalog(self, &self.store().list_campaigns().await?)
    }

    async fn read_counters(&self, campaigns: &[&ResolvedCampaign]) -> Result<Vec<CounterReading>> {
        let ids: Vec<_> = campaigns.iter().map(|campaign| campaign.id()).collect();
        let readings = self.store().read_snapshots(&ids).await?.into_iter().map(|snapshot| CounterReading {
            state: snapshot.counter,
            fencing_token: FencingToken::new(snapshot.fencing_token),
            net_adjustment: snapshot.counter_adjustment,
            lost_units: Units::ZERO,
            may_be_paused: false,
        });
        Ok(readings.collect())
    }

    async fn collect_evidence(
        &self,
        campaign: &ResolvedCampaign,
        _assumptions: Assumptions,
        progress: &Progress,
    ) -> Result<Evidence> {
        super::evidence::collect_evidence(self, campaign, progress).await
    }

    async fn read_expiry_cutoff(&self, campaign: &ResolvedCampaign) -> Result<Option<Timestamp>> {
        let Some(pay_within) = campaign.definition.payment_timeout else { return Ok(None) };
        Ok(Some(self.store().read_ledger_time().await? - pay_within))
    }

    async fn read_buyer_claims(&self, campaign: &ResolvedCampaign, buyer: &BuyerId) -> BuyerClaims {
        let mut claims = BuyerClaims::default();
        let read = async {
            let held_claims = self.store().find_held_claims(campaign.id(), &[buyer]).await?;
            claims.held = Some(held_claims.iter().map(|claim| claim.quantity).sum());
            let record_entry = |entry_buyer: &str, entry: &str| {
                if let Some((_, claim_id)) = Claim::split_entry(entry).filter(|_| entry_buyer == buyer.as_str()) {
                    claims.journal_ids.push(claim_id.into());
                }
            };
            self.store().scan_journal(campaign.id(), record_entry).await
        };
        claims.read_error = read.await.err().map(|error| error.message);
        claims
    }

    async fn read_server_stats(&self) -> Result<Option<ServerStats>> {
        let stats = self.store().read_stats().await?;
        let servers = self.store().list_processes(ProcessRole::Servers).await?;
        // A server's heartbeat is its number of requests in flight, a space, and their limit.
        let sum_field = |index| {
            let values =
                servers.iter().filter_map(|(_, heartbeat)| heartbeat.split(' ').nth(index)?.parse::<u32>().ok());
            values.map(u64::from).sum()
        };
        Ok(Some(ServerStats {
            server_count: servers.len(),
            in_flight_count: sum_field(0),
            in_flight_limit: sum_field(1),
            error_count: stats.error_count,
            total_latency: Duration::from_micros(stats.total_micros),
            latency_buckets: stats.to_cumulative_buckets(),
            outcome_counts: stats.outcomes.into_iter().collect(),
        }))
    }

    async fn run_checks(&self, scope: CheckScope<'_>) -> Result<Checklist> {
        let mut checks = Checklist::default();
        match scope {
            CheckScope::ServerConfig => match self.config().serve.find_authentication_error() {
                Some(problem) => checks.add_check("serve", (CheckLevel::Note, problem)),
                None => checks.add_check("serve", (CheckLevel::Pass, i18n::check::identity_set())),
            },
            CheckScope::ServerPresence => match self.store().list_processes(ProcessRole::Servers).await?.len() {
                0 => checks.add_check("servers", (CheckLevel::Warn, i18n::check::no_servers())),
                server_count => checks.add_check("servers", (CheckLevel::Pass, i18n::check::has_servers(server_count))),
            },
            CheckScope::Indexes(_) | CheckScope::Statements => {}
        }
        Ok(checks)
    }
}

#[async_trait]
impl ShopBackend for NativeShop {
    async fn propose_pause(&self, id: &CampaignId) -> Result<Proposal> {
        pause::propose_pause(self, id.clone()).await
    }

    async fn propose_resume(
        &self,
        evaluator: &dyn PreconditionEvaluator,
        campaign: ResolvedCampaign,
    ) -> Result<Proposal> {
        pause::propose_resume(self, evaluator, campaign).await
    }

    fn prepare_release(
        &self,
        campaign: ResolvedCampaign,
        orders: Vec<Order>,
        reason: ReleaseReason,
    ) -> Box<dyn Operation> {
        Box::new(ReleaseOperation { shop: self.clone(), campaign, orders, reason })
    }

    async fn apply_repairs(
        &self,
        context: WriteContext<'_>,
        groups: Vec<CampaignRepairs<'_>>,
        _filter: &PlanFilter,
    ) -> Result<ExecutionReport> {
        repair::apply_repairs(context.with_shop(self), groups).await
    }

    async fn preload_campaign(
        &self,
        context: WriteContext<'_>,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        ttl: Option<Duration>,
    ) -> Result<Option<Units>> {
        let writer = self.store().create_writer(permit);
        writer.preload_campaign(clearance.campaign().id(), ttl.unwrap_or(Duration::ZERO), context.progress).await
    }

    fn owns_dead_letters(&self, queue: &Queue) -> bool {
        queue.config.name == DEAD_LETTER_QUEUE_NAME
    }

    async fn resolve_dead_letter(
        &self,
        permit: &WritePermit,
        message: &Message,
        action: DeadLetterAction,
    ) -> Result<()> {
        dead_letters::resolve_claim(self.store().create_writer(permit), message, action).await
    }

    async fn migrate_ledger(&self) -> Result<Option<usize>> {
        self.store().migrate().await.map(Some)
    }
}
