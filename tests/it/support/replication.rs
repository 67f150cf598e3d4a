//! A real primary and its replica, for each SQL server. Replay is global to a server, so each test locks the pair.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use super::environment::read_example_config;
use super::servers::{SqlServer, uses_mysql};
use super::sql::TestDatabase;
use super::{Engine, TestEnvironment, wait_until};

pub struct ReplicatedPair {
    engine: Engine,
    primary: SqlServer,
    replica: SqlServer,
}

static MARIADB_PAIR: LazyLock<Mutex<ReplicatedPair>> = LazyLock::new(|| Mutex::new(start_mariadb_pair()));
static POSTGRES_PAIR: LazyLock<Mutex<ReplicatedPair>> = LazyLock::new(|| Mutex::new(start_postgres_pair()));

fn start_postgres_pair() -> ReplicatedPair {
    let primary = SqlServer::new(Engine::Postgres, None);
    ReplicatedPair { engine: Engine::Postgres, replica: primary.create_standby(), primary }
}

/// The MariaDB replica is writable, as one is unless somebody sets `read_only`.
fn start_mariadb_pair() -> ReplicatedPair {
    let primary = SqlServer::with_options(Engine::MariaDb, &["--log-bin=binlog", "--server-id=1"]);
    let replica_options: &[&str] = if uses_mysql() { &["--server-id=2", "--read-only"] } else { &["--server-id=2"] };
    let replica = SqlServer::with_options(Engine::MariaDb, replica_options);
    let pair = ReplicatedPair { engine: Engine::MariaDb, primary, replica };
    let port = pair.primary.port;
    pair.run_on_replica(&if uses_mysql() {
        format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'root'")
    } else {
        format!("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root'")
    });
    pair
}

impl ReplicatedPair {
    /// Waits for this engine's pair, and starts replay on its replica.
    pub fn lock(engine: Engine) -> MutexGuard<'static, Self> {
        let pair = if engine == Engine::MariaDb { &MARIADB_PAIR } else { &POSTGRES_PAIR };
        let pair = pair.lock().unwrap_or_else(PoisonError::into_inner);
        pair.run_on_replica(if engine == Engine::MariaDb { "START REPLICA" } else { "SELECT pg_wal_replay_resume()" });
        pair
    }

    pub fn run_on_replica(&self, sql: &str) -> Vec<Vec<String>> {
        let database = if self.engine == Engine::MariaDb { "mysql" } else { "postgres" };
        TestDatabase::connect(self.engine, database, format!("{}/{database}", self.replica.url())).execute(sql)
    }

    /// Returns an environment whose ledger is an empty database on the primary.
    pub fn create_environment(&self, config: &str) -> TestEnvironment {
        let mut env = TestEnvironment::new(Engine::Sqlite, config);
        env.sql = TestDatabase::create_on(self.engine, &self.primary.url());
        env.merge_config(&format!("database.url = '{}'", env.sql.url));
        env
    }

    pub fn create_tutorial_shop(&self) -> TestEnvironment {
        let env = self.create_environment(&read_example_config("a-set-and-stream"));
        env.create_tutorial_tables();
        env
    }

    /// Waits until the replica has all that the primary has, stops its replay, and points `[database]` at it.
    pub fn switch_to_stopped_replica(&self, env: &mut TestEnvironment) {
        let marker = format!("{}_replayed", env.sql.name);
        env.sql.execute(&format!("CREATE DATABASE {marker}"));
        let (find_marker, stop_replay) = match self.engine {
            Engine::MariaDb => (format!("SHOW DATABASES LIKE '{marker}'"), "STOP REPLICA SQL_THREAD"),
            _ => {
                (format!("SELECT datname FROM pg_database WHERE datname = '{marker}'"), "SELECT pg_wal_replay_pause()")
            }
        };
        wait_until("the replica has caught up", || self.run_on_replica(&find_marker).pop());
        self.run_on_replica(stop_replay);
        env.merge_config(&format!("database.url = '{}/{}'", self.replica.url(), env.sql.name));
    }
}
