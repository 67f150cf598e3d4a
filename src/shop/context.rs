//! The config and the clients that both kinds of shop have.

use std::sync::Arc;

use super::keys::format_key_label;
use super::queue_set::QueueSet;
use crate::config::Config;
use crate::domain::TimeZone;
use crate::domain::plan::StoreAddresses;
use crate::error::Result;
use crate::state::StateStore;
use crate::stores::http::HttpClient;
use crate::stores::redis::Redis;
use crate::stores::sql::{Database, DatabaseSettings};

/// The clients of a shop's stores. Each connects on first use.
pub struct Connections {
    pub db: Database,
    pub redis: Option<Redis>,
    pub http: HttpClient,
}

impl Connections {
    /// Creates the clients. The time zone and TLS policy of `config` override those in `sql_settings`.
    pub fn new(config: &Config, sql_settings: DatabaseSettings) -> Result<Self> {
        let zone = config.shop.time_zone.unwrap_or(TimeZone::UTC);
        let settings = DatabaseSettings { zone, is_production: config.production, ..sql_settings };
        Ok(Self {
            db: Database::new(&config.database, &config.base_directory, settings)?,
            redis: config.redis.as_ref().map(Redis::new).transpose()?,
            http: HttpClient::default(),
        })
    }
}

/// The config, clients and state store of a shop of either kind. [`super::ShopReader`] has the accessors.
pub struct ShopContext {
    pub(super) config: Arc<Config>,
    pub(super) connections: Connections,
    pub(super) queues: QueueSet,
    pub(super) state: StateStore,
    pub(super) addresses: StoreAddresses,
}

impl ShopContext {
    pub fn new(config: Arc<Config>, connections: Connections, queues: QueueSet) -> Result<Self> {
        let addresses = StoreAddresses {
            redis: connections.redis.as_ref().map(Redis::address),
            database: connections.db.address(),
            counter_key: config
                .shop
                .counter
                .as_ref()
                .map(|counter| format_key_label(&counter.key, counter.field.as_ref())),
        };
        let state = StateStore::new(&config, &addresses)?;
        Ok(Self { config, connections, queues, state, addresses })
    }
}
