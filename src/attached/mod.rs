//! An attached shop: the Redis keys and SQL tables of another application, as `[shop]` maps them.

mod backend;
mod counter;
mod cross_slot;
mod evidence;
mod expiry;
mod holders;
mod operations;
mod peers;
mod preconditions;
mod sql;
mod stock_change;
mod stock_writer;

use std::sync::Arc;

use sql::mapping::{AttachedSchema, SqlMapping};

use crate::config::Config;
use crate::error::Result;
use crate::shop::{Connections, LedgerReader, QueueSet, ShopContext};
use crate::stores::sql::DatabaseSettings;

/// The backend of an attached shop. Cheap to clone. Creating one opens no connection.
#[derive(Clone)]
pub struct AttachedShop {
    context: Arc<ShopContext>,
    ledger: Arc<LedgerReader>,
    mapping: Arc<SqlMapping>,
}

impl AttachedShop {
    pub fn new(config: Arc<Config>) -> Result<Self> {
        let connections = Connections::new(&config, DatabaseSettings::default())?;
        let db = connections.db.clone();
        let queues = QueueSet::new(&config, connections.redis.as_ref(), &connections.http, None)?;
        let context = Arc::new(ShopContext::new(config.clone(), connections, queues)?);
        let mapping = Arc::new(SqlMapping::new(&config.shop, db.dialect())?);
        let schema = AttachedSchema { db: db.clone(), config: config.clone(), mapping: mapping.clone() };
        Ok(Self { context, ledger: Arc::new(LedgerReader::new(db, config, schema)), mapping })
    }
}
