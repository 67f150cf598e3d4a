//! One client interface for MySQL or MariaDB, PostgreSQL and SQLite.

pub mod activity;
mod connect;
mod error;
mod indexes;
mod migration;
mod param;
mod row;
pub mod server;
mod session;
mod statement;
mod tls;
mod transaction;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use migration::Schema;
pub use param::{IdType, Param};
pub use row::{Cell, PrimitiveCell, Row};
use session::Access;
use sqlx::{MySqlPool, PgPool, SqlitePool};
pub use statement::{Statement, Token};
use tls::TlsPolicy;
pub use tls::{TlsState, TlsStatus};
pub use transaction::Transaction;

use super::RESPONSE_TIMEOUT;
use super::retry::RetryPolicy;
use crate::config::Endpoint;
use crate::domain::{TimeZone, Timestamp};
use crate::error::{Error, ErrorKind, Result};

const APPLICATION_NAME: &str = "flashops";
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    Postgres,
    Sqlite,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::MySql => "mysql",
            Self::Postgres => "postgres",
            Self::Sqlite => "sqlite",
        }
    }
}

#[derive(Clone, Copy)]
pub struct DatabaseSettings {
    /// The maximum size of the connection pool.
    pub max_connections: u32,
    /// The zone of `NOW()` in statements, which should be the one that the shop itself writes in.
    pub zone: TimeZone,
    /// Whether flashops manages the tables. If not, it changes neither the SQLite file nor the planner settings.
    pub is_managed: bool,
    /// Whether a server off loopback must have a verified certificate, unless its URL has a TLS mode.
    pub is_production: bool,
    /// Gives the time at which a transaction looks up the UTC offset of `zone`.
    pub clock: fn() -> Timestamp,
}

impl Default for DatabaseSettings {
    fn default() -> Self {
        Self { max_connections: 4, zone: TimeZone::UTC, is_managed: false, is_production: false, clock: Timestamp::now }
    }
}

/// A connection pool for one database. Clones share the pool.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    pool: Pool,
    endpoint: Endpoint,
    file: Option<PathBuf>,
    settings: DatabaseSettings,
    tls_policy: TlsPolicy,
    /// Whether PostgreSQL's time zone database has the name of `settings.zone`.
    is_zone_name_known: AtomicBool,
}

enum Pool {
    MySql(MySqlPool),
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

/// The values of a statement's `:name` parameters, by name.
pub type NamedParams<'a> = &'a [(&'a str, Param)];

impl Database {
    /// Opens no connection. A relative SQLite path is resolved against `config_directory`.
    pub fn new(endpoint: &Endpoint, config_directory: &Path, settings: DatabaseSettings) -> Result<Self> {
        let file = endpoint.url.resolve_sqlite_path(config_directory);
        let (pool, tls_policy) = match &file {
            Some(file) => (connect::create_sqlite_pool(file, settings), TlsPolicy::FILE),
            None if endpoint.url.scheme().starts_with("postgres") => connect::create_postgres_pool(endpoint, settings)?,
            None => connect::create_mysql_pool(endpoint, settings)?,
        };
        let is_zone_name_known = AtomicBool::new(false);
        Ok(Self(Arc::new(Shared { pool, endpoint: endpoint.clone(), file, settings, tls_policy, is_zone_name_known })))
    }

    pub fn dialect(&self) -> Dialect {
        match self.0.pool {
            Pool::MySql(_) => Dialect::MySql,
            Pool::Postgres(_) => Dialect::Postgres,
            Pool::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// The SQLite file, or `None` for a server.
    pub fn sqlite_file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The canonical address, without credentials. It does not depend on how the URL is written.
    pub fn address(&self) -> String {
        let format_server = |host: &str, port, name: Option<&str>| {
            format!("{}://{host}:{port}/{}", self.dialect().name(), name.unwrap_or(""))
        };
        match &self.0.pool {
            Pool::MySql(pool) => {
                let options = pool.connect_options();
                format_server(options.get_host(), options.get_port(), options.get_database())
            }
            Pool::Postgres(pool) => {
                let options = pool.connect_options();
                format_server(options.get_host(), options.get_port(), options.get_database())
            }
            Pool::Sqlite(pool) => format!("sqlite://{}", pool.connect_options().get_filename().display()),
        }
    }

    pub fn parse_statement(&self, sql: &str) -> Statement {
        Statement::parse(sql, self.dialect())
    }

    /// Begins a read-only snapshot transaction. The server cancels any statement that exceeds `statement_timeout`.
    pub async fn begin_snapshot(&self, statement_timeout: Duration) -> Result<Transaction> {
        // Two processes that open a new SQLite file at once can find it busy.
        Transaction::begin(
            self.clone(),
            retry_on_conflict(|| Box::pin(self.acquire())).await?,
            Access::Read,
            statement_timeout,
        )
        .await
    }

    /// Begins a read-write transaction.
    pub async fn begin_transaction(&self) -> Result<Transaction> {
        Transaction::begin(
            self.clone(),
            retry_on_conflict(|| Box::pin(self.acquire())).await?,
            Access::Write,
            2 * RESPONSE_TIMEOUT,
        )
        .await
    }

    /// Runs `sql` in its own snapshot with the default timeout, and maps each row with `map_row`.
    pub async fn query_rows<T: Send>(
        &self,
        sql: &str,
        values: NamedParams<'_>,
        map_row: impl FnMut(Row<'_>) -> T + Send,
    ) -> Result<Vec<T>> {
        let mut snapshot = self.begin_snapshot(RESPONSE_TIMEOUT).await?;
        let rows = snapshot.fetch_rows(&self.parse_statement(sql), values, map_row).await;
        snapshot.finish(rows).await
    }

    /// Runs `sql` in its own transaction, retrying on a conflict. Returns the number of matched rows.
    pub async fn execute(&self, sql: &str, values: NamedParams<'_>) -> Result<u64> {
        let statement = self.parse_statement(sql);
        retry_on_conflict(|| async {
            let mut transaction = self.begin_transaction().await?;
            let row_count = transaction.execute(&statement, values).await;
            transaction.finish(row_count).await
        })
        .await
    }

    /// Closes the connections gracefully, so that the server does not log them as aborted.
    pub async fn close(&self) {
        let close_pool = async {
            match &self.0.pool {
                Pool::MySql(pool) => pool.close().await,
                Pool::Postgres(pool) => pool.close().await,
                Pool::Sqlite(pool) => pool.close().await,
            }
        };
        // An unresponsive server must not delay the exit.
        _ = tokio::time::timeout(CLOSE_TIMEOUT, close_pool).await;
    }
}

/// Calls `transaction`, and retries it if it loses a deadlock or times out on a lock.
pub async fn retry_on_conflict<T, F: Future<Output = Result<T>>>(transaction: impl FnMut() -> F) -> Result<T> {
    let is_conflict = |error: &Error| error.kind == ErrorKind::TransactionConflict;
    RetryPolicy::TRANSACTION_CONFLICT.run_with_retries(is_conflict, transaction).await
}
