//! The native protocol: flashops's keys and scripts in Redis, and its tables and transactions in SQL.
//! Each step is one script or one transaction, and can be repeated after a crash.

mod backend;
mod claim;
mod clock;
mod evidence;
mod journal_queue;
mod ledger;
pub mod operations;
mod preconditions;
mod redis;
pub mod server;
mod settlement;
mod shop;
pub mod worker;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

pub use shop::NativeShop;

pub use self::claim::{Claim, ClaimBatch, MAX_QUANTITY, generate_claim_id, is_valid_buyer_id};
pub use self::clock::ClockSample;
use self::clock::StoreClock;
pub use self::journal_queue::{BatchMessage, JournalQueue};
pub use self::ledger::{
    BlockEntry, CampaignDefinition, CampaignRow, CampaignStatus, ClaimRow, OutboxEntry, OutboxEntryKind,
    SELECT_CAMPAIGNS, SELECT_ORDERS, build_invalid_row_error,
};
pub use self::redis::{
    BacklogScan, CLAIMS_PER_ROUND_TRIP, CLAIMS_PER_SCRIPT, ChangeToken, ClaimBatchResult, ClaimResult, ClaimStats,
    LATENCY_BUCKET_MICROS, PendingEntries, ProcessRole, RedisSnapshot,
};
use crate::audit::{WriteAuthorization, WritePermit};
use crate::config::ShopConfig;
use crate::stores::redis::Redis;
use crate::stores::sql::{Database, Schema};

/// Read access to a native shop's Redis keys and ledger. Cheap to clone.
#[derive(Clone)]
pub struct NativeStore {
    shared: Arc<SharedState>,
}

struct SharedState {
    redis: Redis,
    database: Database,
    key_prefix: String,
    scan_timeout: Duration,
    schema: Schema,
    redis_clock: StoreClock,
    sql_clock: StoreClock,
}

impl NativeStore {
    pub fn new(redis: Redis, database: Database, config: &ShopConfig) -> Self {
        Self::from_parts(redis, database, config.key_prefix().into(), config.scan_timeout)
    }

    fn from_parts(redis: Redis, database: Database, key_prefix: String, scan_timeout: Duration) -> Self {
        let shared = SharedState {
            redis,
            database,
            key_prefix,
            scan_timeout,
            schema: ledger::build_schema(),
            redis_clock: StoreClock::default(),
            sql_clock: StoreClock::default(),
        };
        Self { shared: Arc::new(shared) }
    }

    fn redis(&self) -> &Redis {
        &self.shared.redis
    }

    fn database(&self) -> &Database {
        &self.shared.database
    }

    /// Returns a writer for one audited write of an operator or a scheduled job.
    pub fn create_writer(&self, _permit: &WritePermit) -> NativeWriter {
        NativeWriter(self.clone())
    }

    /// Returns a writer for `serve` and `worker`, whose writes are recorded in the ledger instead of the audit log.
    pub fn create_service_writer(&self, _consent: &WriteAuthorization) -> NativeWriter {
        NativeWriter(self.clone())
    }
}

/// Write access to a native shop, in addition to the reads of `NativeStore`. Creating one requires a write
/// authorization, so none exists in read-only mode.
#[derive(Clone)]
pub struct NativeWriter(NativeStore);

impl NativeWriter {
    /// Returns a writer with its own Redis connection and the same SQL pool.
    pub fn with_new_connection(&self) -> Self {
        let SharedState { redis, database, key_prefix, scan_timeout, .. } = &*self.0.shared;
        Self(NativeStore::from_parts(redis.with_new_connection(), database.clone(), key_prefix.clone(), *scan_timeout))
    }
}

impl Deref for NativeWriter {
    type Target = NativeStore;

    fn deref(&self) -> &NativeStore {
        &self.0
    }
}
