//! The handle of a native shop, and how the shared ledger reader sees its tables.

use std::sync::Arc;

use async_trait::async_trait;

use super::{CampaignRow, JournalQueue, NativeStore, SELECT_CAMPAIGNS, SELECT_ORDERS};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::i18n;
use crate::shop::keys::CampaignKeys;
use crate::shop::{
    Connections, LedgerReader, LedgerSchema, OrderColumns, OrderIdSet, QueueSet, ResolvedCampaign, ShopContext,
};
use crate::stores::sql::{DatabaseSettings, IdType, Row, Statement};

const SQL_CONNECTION_COUNT: u32 = 8;

/// Cheap to clone. Creating one contacts no store.
#[derive(Clone)]
pub struct NativeShop {
    pub(super) context: Arc<ShopContext>,
    pub(super) ledger: Arc<LedgerReader>,
    store: NativeStore,
}

impl NativeShop {
    pub fn new(config: Arc<Config>) -> Result<Self> {
        let settings =
            DatabaseSettings { max_connections: SQL_CONNECTION_COUNT, is_managed: true, ..DatabaseSettings::default() };
        let connections = Connections::new(&config, settings)?;
        let db = connections.db.clone();
        let redis = connections.redis.clone().ok_or_else(|| Error::invalid_input(i18n::op::no_counter()))?;
        let store = NativeStore::new(redis, db.clone(), &config.shop);
        let journal = Arc::new(JournalQueue::new(store.clone()));
        let queues = QueueSet::new(&config, connections.redis.as_ref(), &connections.http, Some(journal))?;
        let context = Arc::new(ShopContext::new(config.clone(), connections, queues)?);
        let schema = NativeSchema {
            store: store.clone(),
            config: config.clone(),
            campaigns_query: Statement::parse(SELECT_CAMPAIGNS, db.dialect()),
            order_queries: [Statement::parse(SELECT_ORDERS, db.dialect())],
        };
        Ok(Self { context, ledger: Arc::new(LedgerReader::new(db, config, schema)), store })
    }

    pub fn store(&self) -> &NativeStore {
        &self.store
    }
}

pub(super) fn resolve_campaign(config: &Config, row: &CampaignRow) -> Result<ResolvedCampaign> {
    let campaign = row.to_campaign();
    let keys = CampaignKeys::from_templates(&config.shop, |_| Ok(campaign.id.to_string()))?;
    Ok(ResolvedCampaign::new(campaign, keys, IdType::Text))
}

struct NativeSchema {
    store: NativeStore,
    config: Arc<Config>,
    campaigns_query: Statement,
    order_queries: [Statement; 1],
}

#[async_trait]
impl LedgerSchema for NativeSchema {
    fn get_campaigns_query(&self) -> &Statement {
        &self.campaigns_query
    }

    fn list_order_queries(&self) -> &[Statement] {
        &self.order_queries
    }

    fn get_unpaid_condition(&self) -> &'static str {
        "WHERE state = 'unpaid' AND created_at < :cutoff"
    }

    fn decode_campaign(&self, row: Row<'_>, _column_names: &[String]) -> Result<ResolvedCampaign> {
        resolve_campaign(&self.config, &CampaignRow::decode_row(row)?)
    }

    fn create_order_id_set(&self) -> Option<OrderIdSet> {
        None
    }

    async fn describe_orders(&self) -> Result<OrderColumns> {
        self.store.require_migrated().await?;
        Ok(OrderColumns(vec![["id", "buyer", "quantity", "state", "created_at"].map(String::from).into()]))
    }
}
