//! The `[state]` store: the data that flashops keeps about a shop. [`StateStore`] is the whole interface, and the SQL for
//! each group of tables is in its own module.

mod alert_deduplication;
mod audit_details;
mod audit_log;
mod database;
mod dead_letter_archive;
mod ids;
mod outbox;
mod release_log;
mod totals;

use std::collections::HashMap;
use std::sync::Arc;

pub use alert_deduplication::{AlertChange, AlertChannel};
pub use audit_details::{AffectedId, BuyerWrite};
pub use audit_log::{AuditEntry, AuditOutcome};
pub use database::STATE_SCHEMA_VERSION;
use database::StateDatabase;
pub use dead_letter_archive::ArchiveReason;
pub use ids::compute_digest;
pub use outbox::WebhookOutboxEntry;
pub use release_log::{BatchStage, LoggedBatch, ReleaseBatch, ReleasedOrder};

use crate::config::Config;
use crate::domain::plan::StoreAddresses;
use crate::domain::{BuyerId, CampaignId, Units};
use crate::error::Result;
use crate::stores::sql::Database;

/// A handle to the audit log, the recorded totals, the release log, alert deduplication, the webhook outbox and the
/// dead-letter archive of one shop.
#[derive(Clone)]
pub struct StateStore {
    database: StateDatabase,
    local_fallback: Option<Arc<Self>>,
}

impl StateStore {
    /// Creates the store of the shop at `stores`, in the database that `Config::get_state_endpoint` returns, or else
    /// in a SQLite file in the user's data directory.
    pub fn new(config: &Config, stores: &StoreAddresses) -> Result<Self> {
        let database = match config.get_state_endpoint() {
            Some(endpoint) => StateDatabase::new(endpoint, config, stores)?,
            None => StateDatabase::in_data_directory(config, stores)?,
        };
        // The fallback is optional, so an account that has no data directory can still use the main database.
        let local_database = if config.has_local_audit_fallback() {
            StateDatabase::in_data_directory(config, stores).ok()
        } else {
            None
        };
        let local_fallback = local_database.map(|database| Arc::new(Self { database, local_fallback: None }));
        Ok(Self { database, local_fallback })
    }

    /// Returns the store in the user's data directory that logs a pause while the main database is unreachable.
    pub fn local_fallback(&self) -> Option<&Self> {
        self.local_fallback.as_deref()
    }

    pub fn connection(&self) -> &Database {
        self.database.connection()
    }

    /// Returns the stored schema version, or 0 if the tables do not exist.
    pub async fn read_schema_version(&self) -> Result<usize> {
        self.database.read_schema_version().await
    }

    /// Creates the tables, or upgrades them to the current schema version.
    pub async fn migrate(&self) -> Result<()> {
        self.database.migrate().await
    }

    /// Ensures that the schema is current, so that a write can be recorded. Migrates a SQLite file, or a database that
    /// has the tables of an earlier version. Fails for any other database until `flashops migrate` has run.
    pub async fn ensure_current_schema(&self) -> Result<()> {
        self.database.ensure_current_schema().await
    }

    /// Adds `entry` to the audit log.
    pub async fn append_audit_entry(&self, entry: &AuditEntry) -> Result<()> {
        audit_log::insert_entry(&self.database, entry).await
    }

    /// Stores the outcome of `entry`, with its `before`, `after` and `detail`. Does nothing unless the stored outcome
    /// is still `unknown`.
    pub async fn update_audit_outcome(&self, entry: &AuditEntry) -> Result<()> {
        audit_log::update_outcome(&self.database, entry).await
    }

    /// Returns the entries of `campaign` whose action is one of `actions`, oldest first.
    pub async fn find_entries_by_action(&self, campaign: &CampaignId, actions: &[String]) -> Result<Vec<AuditEntry>> {
        audit_log::find_entries_by_action(&self.database, campaign, actions).await
    }

    /// Returns up to `max_count` audit entries, newest first, including those of the local fallback. `campaign`
    /// restricts them to one campaign.
    pub async fn list_audit_entries(&self, campaign: Option<&CampaignId>, max_count: u32) -> Result<Vec<AuditEntry>> {
        let mut entries = Vec::new();
        for store in std::iter::once(self).chain(self.local_fallback()) {
            entries.extend(audit_log::list_newest_entries(&store.database, campaign, max_count).await?);
        }
        entries.sort_by(|left, right| right.id.cmp(&left.id));
        entries.truncate(max_count as usize);
        Ok(entries)
    }

    /// Stores the assumptions of `entry` and the `ids` that it affects, replacing any that were stored before.
    pub async fn store_audit_details(&self, entry: &AuditEntry, ids: &[AffectedId]) -> Result<()> {
        audit_details::store_details(&self.database, entry, ids).await
    }

    /// Returns the buyers and orders that were stored for `entry`.
    pub async fn list_affected_ids(&self, entry: &AuditEntry) -> Result<Vec<AffectedId>> {
        audit_details::list_affected_ids(&self.database, entry).await
    }

    /// Returns the writes that touched `buyer`, in `campaign` or in no single campaign, oldest first.
    pub async fn find_buyer_writes(&self, campaign: &CampaignId, buyer: &BuyerId) -> Result<Vec<BuyerWrite>> {
        audit_details::find_buyer_writes(&self.database, campaign, buyer).await
    }

    /// Returns the recorded total of each campaign of this shop.
    pub async fn read_totals(&self) -> Result<HashMap<CampaignId, Units>> {
        totals::read_totals(&self.database).await
    }

    /// Returns the implied total that the last `campaign record-total` overruled.
    pub async fn find_overruled_total(&self, campaign: &CampaignId) -> Result<Option<Units>> {
        totals::find_overruled_total(&self.database, campaign).await
    }

    /// Stores `implied_total` as the total that `campaign record-total` overruled, replacing any earlier one.
    pub async fn record_overruled_total(&self, campaign: &CampaignId, implied_total: Units) -> Result<()> {
        totals::record_overruled_total(&self.database, campaign, implied_total).await
    }

    /// Stores `total` for `campaign`, replacing any earlier one.
    pub async fn record_total(&self, campaign: &CampaignId, total: Units) -> Result<()> {
        totals::record_total(&self.database, campaign, total).await
    }

    /// Adds `batch` to the release log with the stage `Begun`. Call it before the ledger's transaction.
    pub async fn begin_release_batch(&self, campaign: &CampaignId, batch: &ReleaseBatch) -> Result<()> {
        release_log::insert_batch(&self.database, campaign, batch).await
    }

    /// Sets the stage of `batch` in the release log.
    pub async fn set_release_batch_stage(&self, batch: &ReleaseBatch, stage: BatchStage) -> Result<()> {
        release_log::update_stage(&self.database, batch, stage).await
    }

    /// Deletes `batch` from the release log. Call it only if its transaction is known to have been rolled back.
    pub async fn delete_release_batch(&self, batch: &ReleaseBatch) -> Result<()> {
        release_log::delete_batch(&self.database, batch).await
    }

    /// Returns the release batches of `campaign` whose stage is not `Done`, oldest first.
    pub async fn list_unfinished_batches(&self, campaign: &CampaignId) -> Result<Vec<LoggedBatch>> {
        release_log::list_unfinished_batches(&self.database, campaign).await
    }

    /// Returns every release batch of `campaign`, oldest first.
    pub async fn list_all_batches(&self, campaign: &CampaignId) -> Result<Vec<LoggedBatch>> {
        release_log::list_all_batches(&self.database, campaign).await
    }

    /// Records in `channel` whether the alert `name` about `subject` is `firing`. Returns true only to the one caller
    /// that changed the stored state.
    pub async fn record_alert_transition(
        &self,
        channel: AlertChannel,
        name: &str,
        subject: &str,
        firing: bool,
    ) -> Result<bool> {
        alert_deduplication::record_transition(&self.database, channel, name, subject, firing).await
    }

    /// Returns the name and the subject of each alert that `channel` records as firing.
    pub async fn list_firing_alerts(&self, channel: AlertChannel) -> Result<Vec<(String, String)>> {
        alert_deduplication::list_firing_alerts(&self.database, channel).await
    }

    /// Records `change` and adds `payload` to the outbox in one transaction, unless another watcher already has.
    pub async fn enqueue_notification(&self, change: &AlertChange, payload: &str) -> Result<()> {
        outbox::enqueue_notification(&self.database, change, payload).await
    }

    /// Returns up to `max_count` entries of the webhook outbox, oldest first.
    pub async fn read_outbox(&self, max_count: usize) -> Result<Vec<WebhookOutboxEntry>> {
        outbox::read_outbox(&self.database, max_count).await
    }

    /// Removes `entries` from the webhook outbox.
    pub async fn delete_outbox_entries(&self, entries: &[WebhookOutboxEntry]) -> Result<()> {
        outbox::delete_outbox_entries(&self.database, entries).await
    }

    /// Returns the token of the outbox lease's holder, or `None` if the lease is free.
    pub async fn read_outbox_lease(&self) -> Result<Option<String>> {
        outbox::read_outbox_lease(&self.database).await
    }

    /// Takes the outbox lease if its token is still `expected_token`. Returns the new token, or `None` if it is not.
    pub async fn acquire_outbox_lease(&self, expected_token: Option<&str>) -> Result<Option<String>> {
        outbox::acquire_outbox_lease(&self.database, expected_token).await
    }

    /// Frees the outbox lease, unless another watcher has replaced `token`.
    pub async fn release_outbox_lease(&self, token: &str) -> Result<()> {
        outbox::release_outbox_lease(&self.database, token).await
    }

    /// Saves a dead letter before an operation that can lose it. `body` is a JSON object, to which `reason` is added.
    pub async fn archive_dead_letter(&self, queue: &str, reason: ArchiveReason, body: serde_json::Value) -> Result<()> {
        dead_letter_archive::insert_message(&self.database, queue, reason, body).await
    }
}
