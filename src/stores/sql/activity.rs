//! Reads the replication role, the time zone and the open transactions of a SQL server. Unless a function documents
//! otherwise, it needs no privilege beyond `SELECT` on the shop's tables.

use std::collections::{BTreeSet, HashMap};

use super::{Database, Dialect, Row, Transaction};
use crate::domain::TimeZone;
use crate::error::{ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerRole {
    Primary,
    /// With the variable or status that shows it.
    Replica(String),
    /// A writable server that both follows another and has replicas, as either half of a dual-primary pair does.
    Ambiguous(String),
}

/// InnoDB's row lock waits, over the whole server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LockWaitCounts {
    pub current: u64,
    /// Waits begun since the server started.
    pub total: u64,
}

/// A transaction that waits for a row lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockWait {
    pub transaction: String,
    pub table: String,
    /// The schema of `table`, unless that is the connection's own.
    pub other_schema: Option<String>,
}

const POSTGRES_SERVER_OFFSETS: &str = "
    SELECT extract(epoch FROM (now() AT TIME ZONE name) - (now() AT TIME ZONE 'UTC'))::bigint
    FROM (SELECT current_setting('log_timezone') AS name
          UNION SELECT substr(setting, 10) FROM pg_db_role_setting, unnest(setconfig) setting
                WHERE setting ILIKE 'timezone=%'
                  AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))) zones";
const MYSQL_SERVER_OFFSET: &str =
    "SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))";
const POSTGRES_WRITERS: &str = "
    SELECT DISTINCT coalesce(other.pid::text, 'prepared') || ' (' || other.virtualtransaction || ')'
    FROM pg_locks own JOIN pg_locks other USING (database, relation) JOIN pg_class c ON c.oid = own.relation
    WHERE own.pid = pg_backend_pid() AND other.pid IS DISTINCT FROM own.pid
      AND c.relnamespace <> 'pg_catalog'::regnamespace
      AND other.mode NOT IN ('AccessShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')";
const POSTGRES_SUBSCRIBED_TABLES: &str = "
    SELECT srrelid::regclass::text FROM pg_subscription_rel
    WHERE srrelid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid())";
const MARIADB_LOCK_WAITS: &str = "
    SELECT t.trx_id, l.lock_table, DATABASE() FROM information_schema.innodb_trx t
    JOIN information_schema.innodb_locks l ON l.lock_id = t.trx_requested_lock_id";
const MYSQL_LOCK_WAITS: &str = "
    SELECT engine_transaction_id, CONCAT('`', object_schema, '`.`', object_name, '`'), DATABASE()
    FROM performance_schema.data_locks WHERE lock_status = 'WAITING'";

impl Database {
    /// Returns the named `GLOBAL STATUS` or `GLOBAL VARIABLES` of a MySQL or MariaDB server.
    async fn read_mysql_globals(&self, kind: &str, names: &[&str]) -> Result<HashMap<String, String>> {
        let sql = format!("SHOW GLOBAL {kind} WHERE Variable_name IN ('{}')", names.join("', '"));
        Ok(self
            .query_rows(&sql, &[], |row| row.get_text(0).zip(row.get_text(1)))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    pub async fn read_role(&self) -> Result<ServerRole> {
        match self.dialect() {
            Dialect::Sqlite => Ok(ServerRole::Primary),
            Dialect::MySql => self.read_mysql_role().await,
            Dialect::Postgres => {
                let rows = self.query_rows("SELECT pg_is_in_recovery()", &[], |row| row.get_integer(0)).await?;
                let is_primary = rows == [Some(0)];
                Ok(if is_primary {
                    ServerRole::Primary
                } else {
                    ServerRole::Replica("pg_is_in_recovery() = true".into())
                })
            }
        }
    }

    async fn read_mysql_role(&self) -> Result<ServerRole> {
        let variables = self.read_mysql_globals("VARIABLES", &["read_only", "innodb_read_only"]).await?;
        if let Some((name, value)) = variables.iter().find(|(_, value)| *value != "OFF") {
            return Ok(ServerRole::Replica(format!("{name} = {value}")));
        }
        let names = ["Slave_running", "Slave_heartbeat_period", "Slaves_connected"];
        let status = self.read_mysql_globals("STATUS", &names).await?;
        let is_positive =
            |name| status.get(name).and_then(|value| value.parse().ok()).is_some_and(|number: f64| number > 0.0);
        // MariaDB has a heartbeat period for as long as a primary is configured, even while replication is stopped.
        let evidence = if status.get("Slave_running").is_some_and(|value| value == "ON") {
            "Slave_running = ON"
        } else if is_positive("Slave_heartbeat_period") {
            "Slave_heartbeat_period > 0"
        } else if !status.contains_key("Slave_running") && self.has_mysql_replication_channel().await? {
            let evidence = "performance_schema.replication_connection_configuration".into();
            return Ok(ServerRole::Ambiguous(evidence));
        } else {
            return Ok(ServerRole::Primary);
        };
        let has_replicas = is_positive("Slaves_connected");
        Ok(if has_replicas { ServerRole::Ambiguous(evidence.into()) } else { ServerRole::Replica(evidence.into()) })
    }

    /// MySQL shows its channels only to a user with `SELECT` on the table. Otherwise `read_only` is the only test.
    async fn has_mysql_replication_channel(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM performance_schema.replication_connection_configuration
                   WHERE channel_name NOT LIKE 'group_replication%'";
        match self.query_rows(sql, &[], |_| ()).await {
            Err(error) if error.kind == ErrorKind::PermissionDenied => Ok(false),
            rows => Ok(!rows?.is_empty()),
        }
    }

    /// Returns the zones in which the server may fill a column that has none, at their present offsets.
    /// The driver overrides PostgreSQL's `TimeZone`, so `log_timezone`, which `initdb` sets alike, stands for it.
    pub async fn read_server_zones(&self) -> Result<Vec<TimeZone>> {
        let sql = match self.dialect() {
            Dialect::Sqlite => return Ok(Vec::new()),
            Dialect::MySql => MYSQL_SERVER_OFFSET,
            Dialect::Postgres => POSTGRES_SERVER_OFFSETS,
        };
        let zones = self.query_rows(sql, &[], |row| TimeZone::from_offset_seconds(row.get_integer(0)?)).await?;
        Ok(zones.into_iter().flatten().collect())
    }

    /// Counts row lock waits. MySQL and MariaDB only.
    pub async fn count_lock_waits(&self) -> Result<LockWaitCounts> {
        let names = ["Innodb_row_lock_current_waits", "Innodb_row_lock_waits"];
        let status = self.read_mysql_globals("STATUS", &names).await?;
        let [current, total] = names.map(|name| status.get(name).and_then(|value| value.parse().ok()).unwrap_or(0));
        Ok(LockWaitCounts { current, total })
    }

    /// MySQL and MariaDB only. Needs `PROCESS` on MariaDB, and `SELECT` on `performance_schema.data_locks` on MySQL.
    pub async fn list_lock_waits(&self) -> Result<Vec<LockWait>> {
        let read_wait = |row: Row<'_>| {
            // The name is "`shop`.`orders`", followed by a comment if the table is partitioned.
            let qualified_name = row.get_text(1)?;
            let mut names = qualified_name.split('`').skip(1).step_by(2).map(String::from);
            let other_schema = names.next().filter(|schema| row.get_text(2).as_ref() != Some(schema));
            Some(LockWait { transaction: row.get_text(0)?, table: names.next()?, other_schema })
        };
        let waits = match self.query_rows(MARIADB_LOCK_WAITS, &[], read_wait).await {
            Err(error) if error.kind == ErrorKind::StatementRejected => {
                self.query_rows(MYSQL_LOCK_WAITS, &[], read_wait).await?
            }
            waits => waits?,
        };
        Ok(waits.into_iter().flatten().collect())
    }

    /// Lists the views outside the system schemas. MySQL and MariaDB only.
    pub async fn list_views(&self) -> Result<Vec<String>> {
        let sql = "SELECT table_name FROM information_schema.views WHERE table_schema NOT IN ('sys', 'mysql')";
        Ok(self.query_rows(sql, &[], |row| row.get_text(0)).await?.into_iter().flatten().collect())
    }
}

impl Transaction {
    /// MySQL and MariaDB only. Replaces this snapshot with a transaction that also sees uncommitted rows.
    pub async fn include_uncommitted_rows(&mut self) -> Result<()> {
        self.execute_script(
            "COMMIT; SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; START TRANSACTION READ ONLY".into(),
        )
        .await
    }

    /// PostgreSQL only. Returns the transactions that write to, or lock rows of, a table that this one has read.
    pub async fn list_concurrent_writers(&mut self) -> Result<BTreeSet<String>> {
        Ok(self.query_rows(POSTGRES_WRITERS, &[], |row| row.get_text(0)).await?.into_iter().flatten().collect())
    }

    /// PostgreSQL only. Returns a table that this transaction has read and that logical replication fills.
    pub async fn find_subscribed_table(&mut self) -> Result<Option<String>> {
        Ok(self.query_rows(POSTGRES_SUBSCRIBED_TABLES, &[], |row| row.get_text(0)).await?.pop().flatten())
    }
}
