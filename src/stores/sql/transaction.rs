//! A transaction on any dialect, with a client-side timeout on each request.

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgArguments;
use sqlx::{
    AssertSqlSafe, Either, Executor, MySql, PgConnection, Postgres, SqlSafeStr, SqlStr, Sqlite, Statement as _,
};

use super::error::is_undefined_table;
use super::row::list_column_names;
use super::session::{Access, build_begin_sql, build_end_sql};
use super::{Database, Dialect, NamedParams, Param, Row, Statement};
use crate::domain::TimeZone;
use crate::error::{Error, ErrorKind, Result};
use crate::stores::RESPONSE_TIMEOUT;

pub(super) enum Connection {
    MySql(PoolConnection<MySql>),
    Postgres(PoolConnection<Postgres>),
    Sqlite(PoolConnection<Sqlite>),
}

macro_rules! match_connection {
    ($connection:expr, $name:ident => $request:expr) => {
        match $connection {
            Connection::MySql($name) => $request,
            Connection::Postgres($name) => $request,
            Connection::Sqlite($name) => $request,
        }
    };
}

/// An open transaction. Dropping it closes its connection, which rolls it back and cancels a running scan.
pub struct Transaction {
    db: Database,
    connection: Connection,
    statement_timeout: Duration,
    /// The UTC offset at the start, in which MySQL sends every TIMESTAMP of this transaction.
    fixed_zone: TimeZone,
    is_finished: bool,
}

/// An error from the driver, or from the caller's row callback.
enum StatementError {
    Driver(sqlx::Error),
    RowCallback(Error),
}

impl From<sqlx::Error> for StatementError {
    fn from(error: sqlx::Error) -> Self {
        Self::Driver(error)
    }
}

fn assert_sql_safe(sql: String) -> SqlStr {
    AssertSqlSafe(sql).into_sql_str()
}

async fn encode_postgres_arguments(
    connection: &mut PgConnection,
    sql: SqlStr,
    parameters: &[&Param],
) -> Result<PgArguments, sqlx::Error> {
    let mut arguments = PgArguments::default();
    if let Some(Either::Left(types)) = connection.prepare(sql).await?.parameters() {
        for (value, expected_type) in parameters.iter().zip(types) {
            value.add_to_postgres(&mut arguments, expected_type).map_err(sqlx::Error::Encode)?;
        }
    }
    Ok(arguments)
}

impl Transaction {
    pub(super) async fn begin(
        db: Database,
        connection: Connection,
        access: Access,
        statement_timeout: Duration,
    ) -> Result<Self> {
        let fixed_zone = db.0.settings.zone.to_fixed_offset((db.0.settings.clock)());
        let sql = build_begin_sql(&db, access, statement_timeout, fixed_zone);
        let mut transaction = Self { db, connection, statement_timeout, fixed_zone, is_finished: false };
        transaction.execute_script(sql).await?;
        Ok(transaction)
    }

    /// Runs `request` with a time limit one second above `timeout`. The server's own limit should expire first,
    /// because that also cancels the statement.
    async fn run_with_timeout<T>(
        db: &Database,
        timeout: Duration,
        request: impl Future<Output = Result<T, StatementError>>,
    ) -> Result<T> {
        let result = tokio::time::timeout(timeout + Duration::from_secs(1), request).await;
        result.unwrap_or(Err(StatementError::Driver(sqlx::Error::PoolTimedOut))).map_err(|error| match error {
            StatementError::Driver(error) => db.map_driver_error(error, timeout),
            StatementError::RowCallback(error) => error,
        })
    }

    /// Runs one or more statements without parameters. `sql` must not contain outside data.
    pub async fn execute_script(&mut self, sql: String) -> Result<()> {
        let request = async {
            Ok(
                match_connection!(&mut self.connection, connection => connection.execute(assert_sql_safe(sql)).await.map(drop))?,
            )
        };
        Self::run_with_timeout(&self.db, RESPONSE_TIMEOUT, request).await
    }

    /// Runs `statement`, passes each row to `read_row`, and returns the number of matched rows.
    pub async fn for_each_row(
        &mut self,
        statement: &Statement,
        values: NamedParams<'_>,
        mut read_row: impl FnMut(Row<'_>) -> Result<()> + Send,
    ) -> Result<u64> {
        let (sql, parameters) = statement.bind(values)?;
        let sql = assert_sql_safe(sql);
        let zone = self.fixed_zone;
        macro_rules! encode_arguments {
            ($add:ident) => {{
                let mut arguments = Default::default();
                parameters.iter().try_for_each(|value| value.$add(&mut arguments)).map_err(sqlx::Error::Encode)?;
                arguments
            }};
        }
        macro_rules! stream_rows {
            ($connection:ident, $arguments:expr, $row:ident => $wrapped:expr) => {{
                let arguments = $arguments;
                let mut results = $connection.fetch_many(sqlx::query_with(sql, arguments));
                let mut row_count = 0;
                while let Some(result) = results.try_next().await? {
                    match result {
                        Either::Left(summary) => row_count += summary.rows_affected(),
                        Either::Right($row) => read_row($wrapped).map_err(StatementError::RowCallback)?,
                    }
                }
                Ok(row_count)
            }};
        }
        let request = async {
            match &mut self.connection {
                Connection::MySql(connection) => {
                    stream_rows!(connection, encode_arguments!(add_to_mysql), row => Row::MySql(&row, zone))
                }
                Connection::Sqlite(connection) => {
                    stream_rows!(connection, encode_arguments!(add_to_sqlite), row => Row::Sqlite(&row))
                }
                Connection::Postgres(connection) => {
                    stream_rows!(connection, encode_postgres_arguments(connection, sql.clone(), &parameters).await?, row => Row::Postgres(&row))
                }
            }
        };
        Self::run_with_timeout(&self.db, self.statement_timeout, request).await
    }

    pub async fn fetch_rows<T: Send>(
        &mut self,
        statement: &Statement,
        values: NamedParams<'_>,
        mut read_row: impl FnMut(Row<'_>) -> T + Send,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each_row(statement, values, |row| {
            rows.push(read_row(row));
            Ok(())
        })
        .await?;
        Ok(rows)
    }

    pub async fn execute(&mut self, statement: &Statement, values: NamedParams<'_>) -> Result<u64> {
        self.for_each_row(statement, values, |_| Ok(())).await
    }

    pub fn dialect(&self) -> Dialect {
        self.db.dialect()
    }

    /// Parses and runs `sql`, and maps each row with `read_row`.
    pub async fn query_rows<T: Send>(
        &mut self,
        sql: &str,
        values: NamedParams<'_>,
        read_row: impl FnMut(Row<'_>) -> T + Send,
    ) -> Result<Vec<T>> {
        self.fetch_rows(&self.db.parse_statement(sql), values, read_row).await
    }

    /// Parses and runs `sql`, and returns the number of matched rows.
    pub async fn execute_sql(&mut self, sql: &str, values: NamedParams<'_>) -> Result<u64> {
        self.execute(&self.db.parse_statement(sql), values).await
    }

    /// Prepares `statement` without running it, and returns its column names in lower case.
    pub async fn describe_columns(&mut self, statement: &Statement) -> Result<Vec<String>> {
        let null_values: Vec<_> = statement.iter_parameters().map(|name| (name, Param::Null)).collect();
        let sql = assert_sql_safe(statement.bind(&null_values)?.0);
        let request = async {
            Ok(
                match_connection!(&mut self.connection, connection => list_column_names(connection.prepare(sql).await?.columns())),
            )
        };
        Self::run_with_timeout(&self.db, RESPONSE_TIMEOUT, request).await
    }

    /// Ends the transaction, because PostgreSQL aborts it if `table` does not exist.
    pub(super) async fn has_table(mut self, table: &str) -> Result<bool> {
        let sql = assert_sql_safe(format!("SELECT 1 FROM {table} WHERE 1 = 0"));
        let dialect = self.dialect();
        let request = async {
            match match_connection!(&mut self.connection, connection => connection.execute(sql).await.map(drop)) {
                Ok(()) => Ok(true),
                Err(sqlx::Error::Database(error)) if is_undefined_table(&*error, dialect) => Ok(false),
                Err(error) => Err(error.into()),
            }
        };
        let exists = Self::run_with_timeout(&self.db, RESPONSE_TIMEOUT, request).await?;
        self.roll_back().await;
        Ok(exists)
    }

    /// Commits if `result` is `Ok`, and rolls back otherwise.
    pub async fn finish<T>(self, result: Result<T>) -> Result<T> {
        match result {
            Ok(value) => self.end("COMMIT").await.map(|()| value),
            // After any other error the connection may be unresponsive, or still sending rows.
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::TransactionConflict | ErrorKind::StatementRejected | ErrorKind::PermissionDenied
                ) =>
            {
                self.roll_back().await;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Ignores a failed `ROLLBACK`, because the connection is then closed, which also rolls back.
    pub async fn roll_back(self) {
        _ = self.end("ROLLBACK").await;
    }

    async fn end(mut self, verb: &str) -> Result<()> {
        self.execute_script(build_end_sql(self.dialect(), verb)).await?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.is_finished {
            match_connection!(&mut self.connection, connection => connection.close_on_drop());
        }
    }
}
