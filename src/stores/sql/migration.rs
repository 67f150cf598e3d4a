//! Reads the schema version of the tables that flashops manages, and migrates them to the latest.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Database, Dialect, Param};
use crate::error::{Error, Result};
use crate::i18n::{self, store as message};
use crate::stores::RESPONSE_TIMEOUT;

pub struct Schema {
    /// The name of the table that has a row for each applied migration.
    table: &'static str,
    migrations: &'static [&'static str],
    is_known_current: AtomicBool,
}

/// Creates `file` with mode 0600 if it does not exist, because orders and discarded messages hold personal data.
fn create_private_file(file: &Path) -> std::io::Result<()> {
    // Closing any handle on the file would drop the locks that SQLite holds on it in this process.
    if file.exists() {
        return Ok(());
    }
    file.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(file).map(drop)
}

impl Schema {
    pub fn new(table: &'static str, migrations: &'static [&'static str]) -> Self {
        Self { table, migrations, is_known_current: AtomicBool::new(false) }
    }

    pub fn latest_version(&self) -> usize {
        self.migrations.len()
    }

    /// Returns the schema version, or 0 if the tables do not exist. It creates neither tables nor a SQLite file.
    pub async fn read_version(&self, db: &Database) -> Result<usize> {
        if self.is_known_current.load(Relaxed) {
            return Ok(self.latest_version());
        } else if db.sqlite_file().is_some_and(|file| !file.exists()) {
            return Ok(0);
        }
        if !db.begin_snapshot(RESPONSE_TIMEOUT).await?.has_table(self.table).await? {
            return Ok(0);
        }
        let sql = format!("SELECT COALESCE(MAX(version), 0) FROM {}", self.table);
        let version = db.query_rows(&sql, &[], |row| usize::try_from(row.get_integer(0)?).ok()).await?.pop().flatten();
        let version =
            version.ok_or_else(|| Error::failed(message::invalid_format_version(self.table, db.address())))?;
        if version > self.latest_version() {
            return Err(Error::failed(message::tables_too_new(db.address(), version)));
        }
        self.is_known_current.store(version == self.latest_version(), Relaxed);
        Ok(version)
    }

    /// Applies the pending migrations, replacing each placeholder in `substitutions` with its value. Migrations must be
    /// idempotent, because MySQL commits each DDL statement implicitly.
    pub async fn migrate(&self, db: &Database, substitutions: &[(&str, &str)]) -> Result<()> {
        let current_version = self.read_version(db).await?;
        if let Some(file) = db.sqlite_file() {
            create_private_file(file).map_err(|cause| Error::failed(i18n::cannot_write(file.display(), cause)))?;
        }
        let (id, long_text, options) = match db.dialect() {
            Dialect::MySql => ("VARBINARY(128)", "LONGTEXT", "ENGINE = InnoDB DEFAULT CHARSET = utf8mb4"),
            Dialect::Postgres => ("TEXT COLLATE \"C\"", "TEXT", ""),
            Dialect::Sqlite => ("TEXT", "TEXT", ""),
        };
        let types = [("{id}", id), ("{text}", long_text), ("{options}", options)];
        for (version, migration) in (1..).zip(self.migrations).skip(current_version) {
            let script = substitutions
                .iter()
                .chain(&types)
                .fold(migration.to_string(), |sql, (name, value)| sql.replace(name, value));
            let mut transaction = db.begin_transaction().await?;
            let result = transaction.execute_script(script).await;
            transaction.finish(result).await?;
            let insert = db.build_insert_if_absent(&format!("{} (version) VALUES (:version)", self.table), "version");
            db.execute(&insert, &[("version", Param::Int(version))]).await?;
        }
        Ok(())
    }
}

impl Database {
    /// Returns `INSERT INTO {into}` with a clause that ignores a duplicate key. `column` is any column of the table.
    pub fn build_insert_if_absent(&self, into: &str, column: &str) -> String {
        match self.dialect() {
            Dialect::MySql => format!("INSERT INTO {into} ON DUPLICATE KEY UPDATE {column} = {column}"),
            Dialect::Postgres | Dialect::Sqlite => format!("INSERT INTO {into} ON CONFLICT DO NOTHING"),
        }
    }
}
