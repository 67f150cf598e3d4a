//! A private database for one test, queried with plain SQL text.

use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use flashops::config::{Address, Endpoint};
use flashops::stores::sql::{Database, DatabaseSettings};
use sqlx::pool::PoolOptions;
use sqlx::{AssertSqlSafe, MySqlPool, PgPool, Row, SqlitePool};
use tokio::runtime::Runtime;

use super::servers::{MARIADB, POSTGRES};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    MariaDb,
    Postgres,
    Sqlite,
}

pub enum Pool {
    MariaDb(MySqlPool),
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub struct TestDatabase {
    pub engine: Engine,
    pub name: String,
    pub url: String,
    pub pool: Pool,
}

fn generate_database_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("shop{}", COUNT.fetch_add(1, Relaxed))
}

impl TestDatabase {
    /// Opens a single connection, so that a test can keep a transaction open across calls.
    pub fn connect(engine: Engine, name: &str, url: String) -> Self {
        async fn open<D: sqlx::Database>(url: &str) -> sqlx::Pool<D> {
            PoolOptions::new().max_connections(1).connect(url).await.unwrap()
        }
        let pool = RUNTIME.block_on(async {
            match engine {
                Engine::MariaDb => Pool::MariaDb(open(&url).await),
                Engine::Postgres => Pool::Postgres(open(&url).await),
                Engine::Sqlite => Pool::Sqlite(open(&format!("{url}?mode=rwc")).await),
            }
        });
        Self { engine, name: name.into(), url, pool }
    }

    pub fn create(engine: Engine, directory: &Path) -> Self {
        match engine {
            Engine::MariaDb => Self::create_on(engine, &MARIADB.url()),
            Engine::Postgres => Self::create_on(engine, &POSTGRES.url()),
            Engine::Sqlite => {
                let name = generate_database_name();
                let sql = Self::connect(engine, &name, format!("sqlite://{}/{name}.db", directory.display()));
                sql.execute("PRAGMA journal_mode = WAL");
                sql
            }
        }
    }

    pub fn create_on(engine: Engine, server: &str) -> Self {
        let name = generate_database_name();
        let admin_database = if engine == Engine::MariaDb { "mysql" } else { "postgres" };
        Self::connect(engine, admin_database, format!("{server}/{admin_database}"))
            .execute(&format!("CREATE DATABASE {name}"));
        Self::connect(engine, &name, format!("{server}/{name}"))
    }

    /// Runs one or more statements, and returns every value as text. NULL becomes an empty string.
    #[track_caller]
    pub fn execute(&self, sql: &str) -> Vec<Vec<String>> {
        macro_rules! fetch {
            ($pool:expr) => {
                RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).fetch_all($pool)).map(|rows| {
                    let read_cell =
                        |row: &_, index| Row::get_unchecked::<Option<String>, _>(row, index).unwrap_or_default();
                    rows.iter().map(|row| (0..row.len()).map(|index| read_cell(row, index)).collect()).collect()
                })
            };
        }
        let rows = match &self.pool {
            Pool::MariaDb(pool) => fetch!(pool),
            Pool::Postgres(pool) => fetch!(pool),
            Pool::Sqlite(pool) => fetch!(pool),
        };
        rows.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    #[track_caller]
    pub fn query_integer(&self, sql: &str) -> i64 {
        self.execute(sql)[0][0].parse().unwrap()
    }

    pub fn query_column(&self, sql: &str) -> Vec<String> {
        self.execute(sql).into_iter().map(|mut row| row.remove(0)).collect()
    }

    /// Returns this engine's column type for a date and time without a time zone.
    pub fn naive_timestamp_type(&self) -> &'static str {
        if self.engine == Engine::Postgres { "TIMESTAMP" } else { "DATETIME" }
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        match &self.pool {
            Pool::MariaDb(pool) => RUNTIME.block_on(pool.close()),
            Pool::Postgres(pool) => RUNTIME.block_on(pool.close()),
            Pool::Sqlite(pool) => RUNTIME.block_on(pool.close()),
        }
    }
}

/// Creates the product's own pool, for tests of its SQL layer.
pub fn create_db(url: &str, settings: DatabaseSettings) -> Database {
    let _runtime_guard = RUNTIME.enter();
    let endpoint = Endpoint::new(Address::try_from(url.to_owned()).unwrap(), None);
    Database::new(&endpoint, Path::new("."), settings).unwrap()
}

/// Returns a SQL literal of the time `minutes` from now, in UTC+8.
pub fn format_china_time(minutes: i64) -> String {
    (chrono::Utc::now() + chrono::TimeDelta::minutes(minutes + 8 * 60)).format("'%Y-%m-%d %H:%M:%S'").to_string()
}
