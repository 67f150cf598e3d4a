//! Store access for the baselines: the drivers' own pools and transactions, with none of the product's code.

use std::sync::LazyLock;

use redis::Script;
use redis::aio::MultiplexedConnection;
use sqlx::pool::PoolOptions;
use sqlx::{AssertSqlSafe, MySql, MySqlPool, PgPool, Postgres};

pub static BASELINE_CLAIM_SCRIPT: LazyLock<Script> =
    LazyLock::new(|| Script::new(include_str!("../src/demo/claim.lua")));

#[derive(Clone)]
pub enum Pool {
    MariaDb(MySqlPool),
    Postgres(PgPool),
}

pub enum Transaction {
    MariaDb(sqlx::Transaction<'static, MySql>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

pub async fn connect_redis(port: u16) -> MultiplexedConnection {
    let info = redis::IntoConnectionInfo::into_connection_info(("127.0.0.1", port)).unwrap();
    let client =
        redis::Client::open(info.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true))).unwrap();
    client
        .get_multiplexed_async_connection_with_config(&redis::AsyncConnectionConfig::new().set_response_timeout(None))
        .await
        .unwrap()
}

/// Replaces each `?` in `sql` with a numbered PostgreSQL placeholder.
fn number_placeholders(sql: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(
        sql.split('?')
            .enumerate()
            .map(|(index, part)| if index == 0 { part.into() } else { format!("${index}{part}") })
            .collect(),
    )
}

macro_rules! bind_values {
    ($query:expr, $values:expr) => {
        $values.iter().fold($query, |query, value| query.bind(*value as i64))
    };
}

impl Pool {
    pub async fn connect(url: &str, connections: u32) -> Self {
        async fn open<D: sqlx::Database>(url: &str, connections: u32) -> sqlx::Pool<D> {
            PoolOptions::new().max_connections(connections).test_before_acquire(false).connect(url).await.unwrap()
        }
        if url.starts_with("postgres") {
            Self::Postgres(open(url, connections).await)
        } else {
            Self::MariaDb(open(url, connections).await)
        }
    }

    pub async fn begin(&self) -> Transaction {
        match self {
            Self::MariaDb(pool) => Transaction::MariaDb(pool.begin().await.unwrap()),
            Self::Postgres(pool) => Transaction::Postgres(pool.begin().await.unwrap()),
        }
    }
}

impl Transaction {
    /// Executes `sql`. Returns false if it matched no row or violated a unique key.
    pub async fn execute(&mut self, sql: &'static str, values: &[u64]) -> bool {
        let matched = match self {
            Self::MariaDb(connection) => bind_values!(sqlx::query(sql), values)
                .execute(&mut **connection)
                .await
                .map(|result| result.rows_affected()),
            Self::Postgres(connection) => bind_values!(sqlx::query(number_placeholders(sql)), values)
                .execute(&mut **connection)
                .await
                .map(|result| result.rows_affected()),
        };
        match matched {
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => false,
            matched => matched.unwrap() > 0,
        }
    }

    pub async fn query_integer(&mut self, sql: &'static str) -> i32 {
        match self {
            Self::MariaDb(connection) => sqlx::query_scalar(sql).fetch_one(&mut **connection).await.unwrap(),
            Self::Postgres(connection) => sqlx::query_scalar(sql).fetch_one(&mut **connection).await.unwrap(),
        }
    }

    /// Commits if `should_commit` is true, otherwise rolls back. Returns `should_commit`.
    pub async fn finish(self, should_commit: bool) -> bool {
        match (self, should_commit) {
            (Self::MariaDb(connection), true) => connection.commit().await.unwrap(),
            (Self::MariaDb(connection), false) => connection.rollback().await.unwrap(),
            (Self::Postgres(connection), true) => connection.commit().await.unwrap(),
            (Self::Postgres(connection), false) => connection.rollback().await.unwrap(),
        }
        should_commit
    }
}
