//! The SQL database of the state store: its connection, its schema version, and the keys that scope rows to one shop.

use std::sync::Arc;

use super::ids::compute_digest;
use crate::config::{Address, Config, Endpoint};
use crate::domain::CampaignId;
use crate::domain::plan::StoreAddresses;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, store as message};
use crate::stores::sql::{Database, DatabaseSettings, NamedParams, Param, Row, Schema};

const MIGRATIONS: &[&str] =
    &[include_str!("../../migrations/state/1.sql"), include_str!("../../migrations/state/2.sql")];
/// The schema version that this build writes.
pub const STATE_SCHEMA_VERSION: usize = MIGRATIONS.len();
/// The schema version that added audit details and overruled totals.
const DETAILS_SCHEMA_VERSION: usize = 2;

#[derive(Clone)]
pub(super) struct StateDatabase {
    db: Database,
    /// Distinguishes shops that share a state store and have overlapping campaign ids. It omits the host, because
    /// operators may reach one server under different names.
    shop_scope: Arc<str>,
    schema: Arc<Schema>,
}

impl StateDatabase {
    /// Creates a handle to the database at `endpoint`, scoped to the shop at `stores`.
    pub(super) fn new(endpoint: &Endpoint, config: &Config, stores: &StoreAddresses) -> Result<Self> {
        let settings = DatabaseSettings {
            max_connections: 2,
            is_managed: true,
            is_production: config.production,
            ..DatabaseSettings::default()
        };
        let db = Database::new(endpoint, &config.base_directory, settings)?;
        let database_name = stores.database.rsplit('/').next().unwrap_or_default();
        let shop_scope = format!("{database_name} {}", stores.counter_key.as_deref().unwrap_or_default());
        Ok(Self { db, shop_scope: shop_scope.into(), schema: Schema::new("flashops_format", MIGRATIONS).into() })
    }

    /// Creates a handle to a SQLite file in the user's data directory, named by a digest of `stores.database`.
    pub(super) fn in_data_directory(config: &Config, stores: &StoreAddresses) -> Result<Self> {
        let directory = dirs::data_dir().ok_or_else(|| Error::invalid_input(message::no_data_folder()))?;
        let path =
            directory.join(format!("flashops/state-{}.db", &compute_digest(&[stores.database.as_bytes()])[..12]));
        let address = Address::try_from(format!("sqlite://{}", path.display())).map_err(Error::invalid_input)?;
        Self::new(&Endpoint::new(address, None), config, stores)
    }

    /// Returns the database client. Statements run on it bypass the schema checks of `query_rows` and `execute`.
    pub(super) fn connection(&self) -> &Database {
        &self.db
    }

    /// Returns the value that identifies this shop in a row.
    pub(super) fn build_shop_key(&self) -> Param {
        Param::Text(compute_digest(&[self.shop_scope.as_bytes()]))
    }

    /// Returns the value that identifies `campaign` of this shop in a row.
    pub(super) fn build_scoped_campaign_key(&self, campaign: &CampaignId) -> Param {
        Param::Text(compute_digest(&[self.shop_scope.as_bytes(), campaign.as_str().as_bytes()]))
    }

    pub(super) async fn read_schema_version(&self) -> Result<usize> {
        self.schema.read_version(&self.db).await
    }

    /// Returns whether the tables for audit details and overruled totals exist.
    pub(super) async fn has_detail_tables(&self) -> Result<bool> {
        Ok(self.read_schema_version().await? >= DETAILS_SCHEMA_VERSION)
    }

    pub(super) async fn migrate(&self) -> Result<()> {
        self.schema.migrate(&self.db, &[]).await
    }

    /// Migrates the schema to `STATE_SCHEMA_VERSION`. Creates missing tables only in SQLite: on a server it fails, and
    /// the operator must run `flashops migrate`.
    pub(super) async fn ensure_current_schema(&self) -> Result<()> {
        match self.read_schema_version().await? {
            STATE_SCHEMA_VERSION => Ok(()),
            0 if self.db.sqlite_file().is_none() => Err(Error::failed(message::state_not_migrated())),
            _ => self.migrate().await.map_err(|error| match error.kind {
                ErrorKind::PermissionDenied => {
                    Error::failed(i18n::precondition::state_needs_migration(STATE_SCHEMA_VERSION, error))
                }
                _ => error,
            }),
        }
    }

    /// Runs the query `sql`, and fails if `decode_row` returns `None` for any row. Returns no rows if the tables do
    /// not exist yet.
    pub(super) async fn query_rows<T: Send>(
        &self,
        sql: &str,
        values: NamedParams<'_>,
        decode_row: impl FnMut(Row<'_>) -> Option<T> + Send,
    ) -> Result<Vec<T>> {
        if self.read_schema_version().await? == 0 {
            return Ok(Vec::new());
        }
        let rows: Option<_> = self.db.query_rows(sql, values, decode_row).await?.into_iter().collect();
        rows.ok_or_else(|| Error::failed(message::odd_reply("[state]", self.db.address())))
    }

    /// Runs the statement `sql` and returns its row count. An existing schema is not upgraded first, so that a pause
    /// or an alert never waits for a migration.
    pub(super) async fn execute(&self, sql: &str, values: NamedParams<'_>) -> Result<u64> {
        if self.read_schema_version().await? == 0 {
            self.ensure_current_schema().await?;
        }
        self.db.execute(sql, values).await
    }
}
