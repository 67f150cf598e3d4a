//! Builds each driver's pool from the config, and takes connections from it.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, PgConnection, PgPool, Row as _};

use super::tls::{TlsMode, TlsPolicy, TlsRequest, TlsState, TlsStatus, Transport};
use super::transaction::Connection;
use super::{APPLICATION_NAME, Database, DatabaseSettings, Pool};
use crate::config::Endpoint;
use crate::domain::TimeZone;
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::{CONNECT_TIMEOUT, RESPONSE_TIMEOUT};

fn create_lazy_pool<D: sqlx::Database>(
    options: <D::Connection as sqlx::Connection>::Options,
    settings: DatabaseSettings,
) -> sqlx::Pool<D> {
    let pool = PoolOptions::new().max_connections(settings.max_connections).idle_timeout(Duration::from_secs(60));
    pool.acquire_timeout(RESPONSE_TIMEOUT).connect_lazy_with(options.disable_statement_logging())
}

fn parse_options<O: ConnectOptions>(endpoint: &Endpoint) -> Result<O> {
    O::from_url(&endpoint.url.get_sql_driver_url())
        .map_err(|cause| Error::invalid_input(i18n::labelled(&endpoint.url, endpoint.redact_secrets(cause))))
}

pub(super) fn create_sqlite_pool(file: &Path, settings: DatabaseSettings) -> Pool {
    let mut options = SqliteConnectOptions::new().filename(file).row_buffer_size(4096);
    if settings.is_managed {
        options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
    }
    Pool::Sqlite(create_lazy_pool(options, settings))
}

pub(super) fn create_postgres_pool(endpoint: &Endpoint, settings: DatabaseSettings) -> Result<(Pool, TlsPolicy)> {
    // PgBouncer refuses `extra_float_digits`.
    let mut options =
        parse_options::<PgConnectOptions>(endpoint)?.application_name(APPLICATION_NAME).extra_float_digits(None);
    let ca_pem = endpoint.read_ca_certificates()?;
    let url = endpoint.url.expose_url();
    // The driver connects to `hostaddr` instead of the host, but has no getter for it.
    let host_address = url
        .query_pairs()
        .filter(|(name, _)| name == "hostaddr")
        .last()
        .map(|(_, address)| address.into_owned())
        .or_else(|| std::env::var("PGHOSTADDR").ok().filter(|address| !address.is_empty()));
    let policy = TlsPolicy::new(&TlsRequest {
        url,
        driver_mode: options.get_ssl_mode().into(),
        transport: match options.get_socket() {
            Some(_) => Transport::Local,
            None => Transport::from_host(host_address.as_deref().unwrap_or(options.get_host())),
        },
        has_ca_file: ca_pem.is_some(),
        is_production: settings.is_production,
    });
    if policy.mode == TlsMode::Verified {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    if let Some(pem) = ca_pem {
        options = options.ssl_root_cert_from_pem(pem);
    }
    if let Some(password) = endpoint.password() {
        options = options.password(&password);
    }
    Ok((Pool::Postgres(create_lazy_pool(options, settings)), policy))
}

pub(super) fn create_mysql_pool(endpoint: &Endpoint, settings: DatabaseSettings) -> Result<(Pool, TlsPolicy)> {
    // Each transaction sets the time zone.
    let mut options = parse_options::<MySqlConnectOptions>(endpoint)?.timezone(None).pipes_as_concat(false);
    let ca_pem = endpoint.read_ca_certificates()?;
    let policy = TlsPolicy::new(&TlsRequest {
        url: endpoint.url.expose_url(),
        driver_mode: options.get_ssl_mode().into(),
        transport: match options.get_socket() {
            Some(_) => Transport::Local,
            None => Transport::from_host(options.get_host()),
        },
        has_ca_file: ca_pem.is_some(),
        is_production: settings.is_production,
    });
    if policy.mode == TlsMode::Verified {
        options = options.ssl_mode(MySqlSslMode::VerifyIdentity);
    }
    if let Some(pem) = ca_pem {
        options = options.ssl_ca_from_pem(pem);
    }
    if let Some(password) = endpoint.password() {
        options = options.password(&password);
    }
    Ok((Pool::MySql(create_lazy_pool(options, settings)), policy))
}

/// Opens a connection outside the pool.
async fn open_connection<O: ConnectOptions<Connection: Sized>>(options: &O) -> sqlx::Result<O::Connection> {
    tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await.map_err(|_| sqlx::Error::PoolTimedOut)?
}

/// If `pool` is empty, first runs `probe` on a connection outside it. The pool itself would retry a refused
/// connection until it times out, and then hide the cause.
async fn acquire_from<D: sqlx::Database, F: Future<Output = sqlx::Result<()>>>(
    pool: &sqlx::Pool<D>,
    probe: impl FnOnce(D::Connection) -> F,
) -> sqlx::Result<PoolConnection<D>> {
    if pool.size() == 0 {
        let connection = open_connection(&*pool.connect_options()).await?;
        tokio::time::timeout(RESPONSE_TIMEOUT, probe(connection)).await.map_err(|_| sqlx::Error::PoolTimedOut)??;
    }
    pool.acquire().await
}

/// Whether the backend received this connection's own startup packet. A pooler logs in by itself, and applies each
/// client's `application_name` with SET, which does not change `reset_val`. RESET removes the name from a
/// pooled backend.
async fn is_direct_connection(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'application_name'; RESET application_name";
    let row = connection.fetch_all(sql).await?.pop();
    Ok(row.map(|row| row.try_get::<String, _>(0)).transpose()?.is_some_and(|name| name == APPLICATION_NAME))
}

async fn is_zone_name_known(connection: &mut PgConnection, name: &str) -> sqlx::Result<bool> {
    const INVALID_PARAMETER_VALUE: &str = "22023";
    match connection.execute(AssertSqlSafe(format!("SELECT set_config('TimeZone', '{name}', true)"))).await {
        Ok(_) => Ok(true),
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(INVALID_PARAMETER_VALUE) => Ok(false),
        Err(error) => Err(error),
    }
}

impl Database {
    /// Connects only if the result depends on whether the server offers TLS.
    pub async fn get_tls_status(&self) -> Result<TlsStatus> {
        let TlsPolicy { mode, transport, .. } = self.0.tls_policy;
        let state = match mode {
            TlsMode::Verified => TlsState::Verified,
            _ if transport == Transport::Local => TlsState::Local,
            TlsMode::Preferred if Box::pin(self.is_tls_offered()).await? => TlsState::Unverified,
            TlsMode::Preferred | TlsMode::Disabled => TlsState::Plaintext,
        };
        Ok(TlsStatus { state, is_loopback: transport == Transport::Loopback })
    }

    /// Tests by connecting, because behind a pooler the server's own status describes the pooler's connection.
    async fn is_tls_offered(&self) -> Result<bool> {
        async fn connect_once(options: impl sqlx::ConnectOptions<Connection: Sized>) -> sqlx::Result<()> {
            sqlx::Connection::close(open_connection(&options).await?).await
        }
        let result = match &self.0.pool {
            Pool::MySql(pool) => connect_once((*pool.connect_options()).clone().ssl_mode(MySqlSslMode::Required)).await,
            Pool::Postgres(pool) => connect_once((*pool.connect_options()).clone().ssl_mode(PgSslMode::Require)).await,
            Pool::Sqlite(_) => return Ok(false),
        };
        match result {
            Ok(()) => Ok(true),
            Err(sqlx::Error::Tls(_)) => Ok(false),
            Err(error) => Err(self.map_driver_error(error, CONNECT_TIMEOUT)),
        }
    }

    /// Callers box this, because a TLS handshake makes a future so large that nesting it overflows a stack.
    pub(super) async fn acquire(&self) -> Result<Connection> {
        let connection = match &self.0.pool {
            Pool::MySql(pool) => acquire_from(pool, sqlx::Connection::close).await.map(Connection::MySql),
            Pool::Sqlite(pool) => acquire_from(pool, sqlx::Connection::close).await.map(Connection::Sqlite),
            Pool::Postgres(pool) => {
                acquire_from(pool, |connection| self.probe_postgres(pool, connection)).await.map(Connection::Postgres)
            }
        };
        connection.map_err(|error| self.map_driver_error(error, RESPONSE_TIMEOUT))
    }

    /// Adapts `pool` and later transactions to the server behind `connection`. It uses only the simple query
    /// protocol, so it leaves no prepared statement behind.
    async fn probe_postgres(&self, pool: &PgPool, mut connection: PgConnection) -> sqlx::Result<()> {
        // A pooler may give each transaction another backend, where a named statement is missing or is another
        // client's. Without a cache, the driver uses the unnamed statement. PgBouncer would also leave this
        // `application_name` on the backend for the next client that sends none.
        if !is_direct_connection(&mut connection).await? {
            let options = (*pool.connect_options()).clone();
            pool.set_connect_options(options.statement_cache_capacity(0).application_name(""));
        }
        if let TimeZone::Named(zone) = self.0.settings.zone {
            self.0.is_zone_name_known.store(is_zone_name_known(&mut connection, zone.name()).await?, Relaxed);
        }
        connection.close().await
    }
}
