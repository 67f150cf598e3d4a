//! Reads the load, the sessions, the latency and the clock of a SQL server.

use std::collections::HashMap;
use std::time::Duration;

use super::{Database, Dialect, Row};
use crate::domain::Timestamp;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{UNKNOWN, store as message};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerLoad {
    pub connection_count: Option<u64>,
    pub connection_limit: Option<u64>,
    /// Transactions now waiting for a row lock.
    pub lock_wait_count: Option<u64>,
    /// The number of deadlocks since the server started.
    pub deadlock_total: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sessions {
    /// Sorted by descending connection count.
    pub clients: Vec<ClientGroup>,
    pub oldest_blocker: Option<BlockingTransaction>,
    /// Why `oldest_blocker` is unknown, if the user may list the clients but not the lock waits.
    pub blocker_error: Option<Error>,
}

/// The connections of one user from one host.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct ClientGroup {
    pub user: String,
    pub host: String,
    pub connections: u64,
}

/// A transaction that others wait for. Its statement is left out, as it may hold personal data.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockingTransaction {
    pub session: String,
    pub user: String,
    pub age: Option<Duration>,
    pub waiter_count: u64,
}

fn get_count(row: Row<'_>, index: usize) -> Option<u64> {
    row.get_integer(index)?.try_into().ok()
}

fn get_text_or_unknown(row: Row<'_>, index: usize) -> String {
    row.get_text(index).unwrap_or_else(|| UNKNOWN.to_owned())
}

const MYSQL_STATUS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN ('Threads_connected', 'Innodb_row_lock_current_waits', 'Innodb_deadlocks')";
const MYSQL_DEADLOCKS: &str =
    "SELECT `count` FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks' AND status = 'enabled'";
const POSTGRES_LOAD: &str = "SELECT sum(numbackends),
       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int,
       (SELECT count(*) FROM pg_locks WHERE NOT granted), sum(deadlocks)
    FROM pg_stat_database";
const MYSQL_CLIENTS: &str = "SELECT user, SUBSTRING_INDEX(host, ':', 1) AS client, COUNT(*) AS n
    FROM information_schema.processlist WHERE host <> '' GROUP BY user, client ORDER BY n DESC, user, client LIMIT 50";
const POSTGRES_CLIENTS: &str = "SELECT usename, host(client_addr), count(*) FROM pg_stat_activity
    WHERE datname IS NOT NULL AND usename IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 50";
const POSTGRES_BLOCKER: &str = "SELECT a.pid, a.usename, extract(epoch FROM now() - a.xact_start)::bigint, count(*)
    FROM (SELECT unnest(pg_blocking_pids(pid)) AS pid FROM (SELECT pid FROM pg_locks WHERE NOT granted LIMIT 100) waiting) b
    JOIN pg_stat_activity a USING (pid) GROUP BY 1, 2, a.xact_start ORDER BY a.xact_start, 4 DESC LIMIT 1";

/// InnoDB gives `trx_started` in the system time zone, regardless of the session's.
fn build_mysql_blocker_sql(waits_table: &str, blocker_column: &str) -> String {
    format!(
        "SELECT t.trx_mysql_thread_id, p.user,
                TIMESTAMPDIFF(SECOND, t.trx_started, CONVERT_TZ(NOW(), @@session.time_zone, 'SYSTEM')), COUNT(*)
         FROM {waits_table} w JOIN information_schema.innodb_trx t ON t.trx_id = w.{blocker_column}
         LEFT JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id
         GROUP BY t.trx_mysql_thread_id, p.user, t.trx_started ORDER BY t.trx_started, COUNT(*) DESC LIMIT 1"
    )
}

impl Database {
    /// `None` for SQLite, which has no server.
    pub async fn read_load(&self) -> Result<Option<ServerLoad>> {
        Ok(match self.dialect() {
            Dialect::Sqlite => None,
            Dialect::Postgres => {
                let read_load = |row: Row<'_>| ServerLoad {
                    connection_count: get_count(row, 0),
                    connection_limit: get_count(row, 1),
                    lock_wait_count: get_count(row, 2),
                    deadlock_total: get_count(row, 3),
                };
                self.query_rows(POSTGRES_LOAD, &[], read_load).await?.pop()
            }
            Dialect::MySql => {
                let status =
                    self.query_rows(MYSQL_STATUS, &[], |row| Some((row.get_text(0)?, get_count(row, 1)?))).await?;
                let status: HashMap<_, _> = status.into_iter().flatten().collect();
                Some(ServerLoad {
                    connection_count: status.get("Threads_connected").copied(),
                    connection_limit: self
                        .query_rows("SELECT @@max_connections", &[], |row| get_count(row, 0))
                        .await?
                        .pop()
                        .flatten(),
                    lock_wait_count: status.get("Innodb_row_lock_current_waits").copied(),
                    deadlock_total: match status.get("Innodb_deadlocks") {
                        Some(deadlock_count) => Some(*deadlock_count),
                        None => self.read_mysql_deadlock_count().await?,
                    },
                })
            }
        })
    }

    /// Only MariaDB has a status variable for this. `None` without PROCESS, or if the counter is disabled.
    async fn read_mysql_deadlock_count(&self) -> Result<Option<u64>> {
        match self.query_rows(MYSQL_DEADLOCKS, &[], |row| get_count(row, 0)).await {
            Err(error) if matches!(error.kind, ErrorKind::PermissionDenied | ErrorKind::StatementRejected) => Ok(None),
            rows => Ok(rows?.pop().flatten()),
        }
    }

    /// `None` for SQLite. On MySQL it is denied without PROCESS, rather than showing only this user's sessions.
    pub async fn read_sessions(&self) -> Result<Option<Sessions>> {
        let mut sessions = Sessions::default();
        let clients_sql = match self.dialect() {
            Dialect::Sqlite => return Ok(None),
            Dialect::Postgres => {
                sessions.oldest_blocker = self.read_blocker(POSTGRES_BLOCKER).await?;
                POSTGRES_CLIENTS
            }
            Dialect::MySql => {
                match self.read_mysql_blocker().await {
                    Err(error) if error.kind == ErrorKind::PermissionDenied => {
                        // This table needs only PROCESS, so its denial means that the client list is partial too.
                        self.query_rows("SELECT 1 FROM information_schema.innodb_trx LIMIT 1", &[], |_| ()).await?;
                        sessions.blocker_error =
                            Some(Error::new(ErrorKind::PermissionDenied, message::lock_waits_denied()));
                    }
                    blocker => sessions.oldest_blocker = blocker?,
                }
                MYSQL_CLIENTS
            }
        };
        let read_clients = |row: Row<'_>| ClientGroup {
            user: get_text_or_unknown(row, 0),
            host: get_text_or_unknown(row, 1),
            connections: get_count(row, 2).unwrap_or(0),
        };
        sessions.clients = self.query_rows(clients_sql, &[], read_clients).await?;
        Ok(Some(sessions))
    }

    async fn read_blocker(&self, sql: &str) -> Result<Option<BlockingTransaction>> {
        let read_row = |row: Row<'_>| BlockingTransaction {
            session: get_text_or_unknown(row, 0),
            user: get_text_or_unknown(row, 1),
            age: get_count(row, 2).map(Duration::from_secs),
            waiter_count: get_count(row, 3).unwrap_or(0),
        };
        Ok(self.query_rows(sql, &[], read_row).await?.pop())
    }

    async fn read_mysql_blocker(&self) -> Result<Option<BlockingTransaction>> {
        match self
            .read_blocker(&build_mysql_blocker_sql("information_schema.innodb_lock_waits", "blocking_trx_id"))
            .await
        {
            // MySQL 8 moved the table.
            Err(error) if error.kind == ErrorKind::StatementRejected => {
                self.read_blocker(&build_mysql_blocker_sql(
                    "performance_schema.data_lock_waits",
                    "blocking_engine_transaction_id",
                ))
                .await
            }
            blocker => blocker,
        }
    }

    /// Measures the round-trip time of `SELECT 1` on an open connection.
    pub async fn measure_round_trip(&self) -> Result<Duration> {
        let mut snapshot = self.begin_snapshot(crate::stores::RESPONSE_TIMEOUT).await?;
        let started_at = std::time::Instant::now();
        let elapsed = snapshot.execute_script("SELECT 1".into()).await.map(|()| started_at.elapsed());
        snapshot.finish(elapsed).await
    }

    /// Reads the server's clock. For SQLite it is the local clock.
    pub async fn read_time(&self) -> Result<Timestamp> {
        let sql = match self.dialect() {
            Dialect::MySql => "SELECT ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)",
            Dialect::Postgres => "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            Dialect::Sqlite => return Ok(Timestamp::now()),
        };
        let millis = self.query_rows(sql, &[], |row| row.get_integer(0)).await?.pop().flatten();
        Ok(millis.map_or_else(Timestamp::now, Timestamp::from_millis))
    }
}
