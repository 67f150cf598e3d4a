//! Read access to a shop of either kind.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::catalog::{CampaignCatalog, ResolvedCampaign};
use super::checklist::Checklist;
use super::context::ShopContext;
use super::counter_reading::CounterReading;
use super::evaluator::PreconditionEvaluator;
use super::ledger::LedgerReader;
use super::queue_set::QueueSet;
use crate::config::Config;
use crate::domain::evidence::Evidence;
use crate::domain::expiry::{AlternativeZone, ExpiryRule};
use crate::domain::holder::HolderSemantics;
use crate::domain::plan::{RepairCapabilities, StoreAddresses};
use crate::domain::precondition::Assumptions;
use crate::domain::{BuyerId, CampaignId, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::runtime::progress::Progress;
use crate::state::StateStore;
use crate::stores::http::HttpClient;
use crate::stores::redis::Redis;
use crate::stores::sql::Database;

/// The features and requirements of a shop. Code outside `app` and `config` reads these instead of the shop's kind.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub repairs: RepairCapabilities,
    /// How many campaigns to process concurrently. Most of a small campaign's time is network latency.
    pub max_concurrent_campaigns: usize,
    /// Whether a raise must wait for quiescence.
    pub requires_quiescence: bool,
    /// Whether the ledger rejects claims beyond the total, so that queued claims cannot cause an oversell.
    pub enforces_total: bool,
    /// Whether the operator wrote the queries and key templates, so that they may be wrong.
    pub has_custom_mapping: bool,
    /// Whether `flashops serve` provides the sale API.
    pub has_sale_api: bool,
}

/// Selects the checks of [`ShopReader::run_checks`].
#[derive(Clone, Copy)]
pub enum CheckScope<'a> {
    /// For `doctor`: whether an index finds this campaign's orders.
    Indexes(&'a ResolvedCampaign),
    /// For `doctor`: whether the configured write statements are valid.
    Statements,
    /// For `doctor`: the config of the sale API.
    ServerConfig,
    /// For `preflight`: whether the sale API is running.
    ServerPresence,
}

/// One buyer's records in Redis.
#[derive(Debug, Default)]
pub struct BuyerClaims {
    /// `None` if holders are not mapped or could not be read.
    pub held: Option<Units>,
    /// The ids of the buyer's claims in the journal.
    pub journal_ids: Vec<String>,
    /// Why the holder or the journal could not be read.
    pub read_error: Option<String>,
}

/// The cumulative request statistics of all running sale API servers.
#[derive(Debug, Default)]
pub struct ServerStats {
    pub server_count: usize,
    pub in_flight_count: u64,
    pub in_flight_limit: u64,
    pub error_count: u64,
    pub total_latency: Duration,
    /// Each latency bound in seconds, and the number of requests at or below it.
    pub latency_buckets: Vec<(f64, u64)>,
    pub outcome_counts: BTreeMap<String, u64>,
}

/// No method of this trait writes to the shop.
#[async_trait]
pub trait ShopReader: Send + Sync {
    fn context(&self) -> &ShopContext;

    fn ledger(&self) -> &LedgerReader;

    fn capabilities(&self) -> Capabilities;

    /// Returns how the campaign's holders relate to its orders, or `None` if holders are not mapped.
    fn get_holder_semantics(&self, campaign: &ResolvedCampaign) -> Option<HolderSemantics>;

    /// Creates the evaluator for one preview or one execution.
    fn create_evaluator<'a>(
        &'a self,
        assumptions: Assumptions,
        progress: &'a Progress,
    ) -> Box<dyn PreconditionEvaluator + 'a>;

    /// Returns at least the existing campaigns among `ids`. With `None`, old closed campaigns may be omitted.
    async fn read_catalog(&self, ids: Option<&[CampaignId]>) -> Result<CampaignCatalog>;

    /// Returns every campaign.
    async fn read_full_catalog(&self) -> Result<CampaignCatalog> {
        self.read_catalog(None).await
    }

    /// Returns one reading for each of `campaigns`, or none if the shop has no counter.
    async fn read_counters(&self, campaigns: &[&ResolvedCampaign]) -> Result<Vec<CounterReading>>;

    /// Returns one campaign's counter. An implementation may do more work than `read_counters` to explain a missing one.
    async fn read_counter(&self, campaign: &ResolvedCampaign) -> Result<Option<CounterReading>> {
        Ok(self.read_counters(&[campaign]).await?.pop())
    }

    /// Reads every store for a reconcile. Only a SQL error fails it: an unreadable Redis or queue is recorded in the
    /// evidence. If `assumptions` has `queues_complete`, an unreadable queue counts as empty.
    async fn collect_evidence(
        &self,
        campaign: &ResolvedCampaign,
        assumptions: Assumptions,
        progress: &Progress,
    ) -> Result<Evidence>;

    /// Returns the creation time before which unpaid orders have expired, or `None` if they never expire.
    async fn read_expiry_cutoff(&self, campaign: &ResolvedCampaign) -> Result<Option<Timestamp>>;

    /// Returns another time zone that the orders' creation times may be in, if it would make them younger.
    async fn read_alternative_zone(&self, _campaign: &ResolvedCampaign) -> Result<Option<AlternativeZone>> {
        Ok(None)
    }

    async fn read_buyer_claims(&self, campaign: &ResolvedCampaign, buyer: &BuyerId) -> BuyerClaims;

    /// Returns `None` if flashops does not run the shop's sale API.
    async fn read_server_stats(&self) -> Result<Option<ServerStats>> {
        Ok(None)
    }

    /// Runs the checks in `scope` that are specific to this kind of shop.
    async fn run_checks(&self, scope: CheckScope<'_>) -> Result<Checklist>;

    fn config(&self) -> &Arc<Config> {
        &self.context().config
    }

    fn db(&self) -> &Database {
        &self.context().connections.db
    }

    fn redis(&self) -> Option<&Redis> {
        self.context().connections.redis.as_ref()
    }

    fn require_redis(&self) -> Result<&Redis> {
        self.redis().ok_or_else(|| Error::invalid_input(i18n::op::no_counter()))
    }

    fn http(&self) -> &HttpClient {
        &self.context().connections.http
    }

    fn queues(&self) -> &QueueSet {
        &self.context().queues
    }

    fn state(&self) -> &StateStore {
        &self.context().state
    }

    fn addresses(&self) -> &StoreAddresses {
        &self.context().addresses
    }

    /// Returns the campaigns with `ids`, for a write. Fails if their recorded totals cannot be read.
    async fn find_campaigns(&self, ids: &[CampaignId]) -> Result<Vec<ResolvedCampaign>> {
        let catalog = self.read_catalog(Some(ids)).await?;
        let campaigns = catalog.select_campaigns(ids)?;
        catalog.totals_error.map_or(Ok(campaigns), Err)
    }

    async fn find_campaign(&self, id: &CampaignId) -> Result<ResolvedCampaign> {
        let mut campaigns = self.find_campaigns(std::slice::from_ref(id)).await?;
        campaigns.pop().ok_or_else(|| Error::invalid_input(i18n::op::no_such_campaign(id)))
    }

    async fn require_counter(&self, campaign: &ResolvedCampaign) -> Result<CounterReading> {
        self.read_counter(campaign).await?.ok_or_else(|| Error::invalid_input(i18n::op::no_counter()))
    }

    /// Returns `None` if the campaign's orders never expire.
    async fn read_expiry_rule(&self, campaign: &ResolvedCampaign) -> Result<Option<ExpiryRule>> {
        let Some(cutoff) = self.read_expiry_cutoff(campaign).await? else { return Ok(None) };
        Ok(Some(ExpiryRule { cutoff, alternative_zone: self.read_alternative_zone(campaign).await? }))
    }

    /// Closes the SQL connection pools.
    async fn close(&self) {
        tokio::join!(self.db().close(), self.state().connection().close());
    }
}
