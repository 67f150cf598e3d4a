//! The ledger's tables. Every transaction that changes a campaign's stock first locks the campaign's row.

/// Runs `$body` in a transaction, and retries it after a deadlock.
macro_rules! in_transaction {
    ($database:expr, $transaction:ident => $body:expr) => {
        $crate::stores::sql::retry_on_conflict(|| async {
            let mut $transaction = $database.begin_transaction().await?;
            let result: $crate::error::Result<_> = async { $body }.await;
            $transaction.finish(result).await
        })
        .await
    };
}

mod block_list;
mod campaign_row;
mod campaigns;
mod claim_rows;
mod claims;
mod classification;
mod items;
mod outbox;

pub use block_list::BlockEntry;
pub use campaign_row::{CampaignDefinition, CampaignRow, CampaignStatus, SELECT_CAMPAIGNS};
pub use claim_rows::{ClaimRow, SELECT_ORDERS, build_invalid_row_error};
pub(super) use classification::RecordMode;
pub use outbox::{OutboxEntry, OutboxEntryKind};

use super::NativeStore;
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::sql::{Dialect, Schema};

pub(super) fn build_schema() -> Schema {
    Schema::new("flashops_ledger_format", &[include_str!("../../../migrations/ledger/1.sql")])
}

impl NativeStore {
    /// Creates or upgrades the tables, and returns the resulting format version.
    pub async fn migrate(&self) -> Result<usize> {
        let claim_keys = match self.database().dialect() {
            // Rows are stored in primary key order, so a campaign's rows are adjacent and new ones are appended.
            Dialect::MySql => "PRIMARY KEY (campaign, id), KEY flashops_by_buyer (campaign, buyer)) {options}",
            Dialect::Sqlite => {
                "PRIMARY KEY (campaign, id)) WITHOUT ROWID;
                 CREATE INDEX IF NOT EXISTS flashops_by_buyer ON flashops_claims (campaign, buyer)"
            }
            // The planner has no statistics for a new campaign, so the two indexes must start with different columns.
            Dialect::Postgres => {
                "PRIMARY KEY (id, campaign));
                 CREATE INDEX IF NOT EXISTS flashops_by_buyer ON flashops_claims (campaign, buyer)"
            }
        };
        self.shared.schema.migrate(self.database(), &[("{claim_keys}", claim_keys)]).await?;
        self.create_phase_index().await?;
        Ok(self.shared.schema.latest_version())
    }

    /// The index is optional and not part of the format, so `migrate` adds it to a ledger of any age.
    async fn create_phase_index(&self) -> Result<()> {
        let mut condition = "IF NOT EXISTS";
        // MySQL has no `CREATE INDEX IF NOT EXISTS`.
        if self.database().dialect() == Dialect::MySql {
            let sql = "SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() \
                AND table_name = 'flashops_campaigns' AND index_name = 'flashops_by_phase'";
            if !self.database().query_rows(sql, &[], |_| ()).await?.is_empty() {
                return Ok(());
            }
            condition = "";
        }
        let sql = format!("CREATE INDEX {condition} flashops_by_phase ON flashops_campaigns (phase, ends_ms, id)");
        in_transaction!(self.database(), transaction => transaction.execute_script(sql.clone()).await)
    }

    pub async fn ping_ledger(&self) -> Result<()> {
        self.database().measure_round_trip().await.map(drop)
    }

    /// Like `require_migrated`, but ignores an outage, so that a service can start before its database.
    pub async fn require_migrated_if_reachable(&self) -> Result<()> {
        match self.require_migrated().await {
            Err(error) if error.is_store_failure() => Ok(()),
            result => result,
        }
    }

    pub async fn require_migrated(&self) -> Result<()> {
        if self.shared.schema.read_version(self.database()).await? < self.shared.schema.latest_version() {
            return Err(Error::invalid_input(i18n::native::not_migrated(self.database().address())));
        }
        Ok(())
    }
}
