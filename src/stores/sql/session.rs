//! The SQL that opens and ends a transaction, with its timeouts and time zone.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{APPLICATION_NAME, Database, Dialect};
use crate::domain::TimeZone;
use crate::stores::RESPONSE_TIMEOUT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Access {
    /// How long the server waits for a stalled client before it closes the connection, which releases the locks.
    fn get_stall_timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Read => 60,
            Self::Write => 10,
        })
    }
}

/// Assigns `value` to each timeout for a client that is idle, stalls in a request, or stops reading a result.
/// MariaDB's `idle_*` variables take precedence over `wait_timeout` if the server sets them.
fn format_mysql_stall_timeouts(value: impl std::fmt::Display) -> String {
    format!(
        "wait_timeout = {value}, net_read_timeout = {value}, net_write_timeout = {value} \
         /*M!100300 , idle_write_transaction_timeout = {value}, idle_readonly_transaction_timeout = {value} */"
    )
}

/// With a zone name, PostgreSQL also converts values from the other side of a daylight-saving change correctly.
fn format_postgres_zone(db: &Database, fixed_zone: TimeZone) -> String {
    match db.0.settings.zone {
        TimeZone::Named(zone) if db.0.is_zone_name_known.load(Relaxed) => format!("'{}'", zone.name()),
        _ => format!("INTERVAL '{}' HOUR TO MINUTE", fixed_zone.format_current_offset()),
    }
}

/// `fixed_zone` is the current UTC offset of the shop's zone.
pub(super) fn build_begin_sql(
    db: &Database,
    access: Access,
    statement_timeout: Duration,
    fixed_zone: TimeZone,
) -> String {
    let statement_millis = statement_timeout.as_millis();
    let lock_seconds = RESPONSE_TIMEOUT.as_secs();
    let stall_seconds = access.get_stall_timeout().as_secs();
    let is_read_only = access == Access::Read;
    match db.dialect() {
        // Each server runs only its own versioned comment.
        Dialect::MySql => format!(
            "SET SESSION time_zone = '{}', \
             lock_wait_timeout = {lock_seconds}, innodb_lock_wait_timeout = {lock_seconds}, {} \
             /*M!100101 , max_statement_time = {} */ /*!50708 , max_execution_time = {statement_millis} */; {}",
            fixed_zone.format_current_offset(),
            format_mysql_stall_timeouts(stall_seconds),
            statement_timeout.as_secs_f64(),
            if is_read_only {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY"
            } else {
                "START TRANSACTION"
            }
        ),
        // LOCAL, so that nothing leaks to the shop's own sessions through PgBouncer. Only `tcp_user_timeout`
        // interrupts a backend that is blocked sending a result, and keepalives detect a client that is cut off
        // between two messages of one request.
        Dialect::Postgres => format!(
            "BEGIN {}; SET LOCAL statement_timeout = {statement_millis}; SET LOCAL lock_timeout = '{lock_seconds}s'; \
             SET LOCAL idle_in_transaction_session_timeout = '{stall_seconds}s'; \
             SET LOCAL tcp_user_timeout = '{stall_seconds}s'; \
             SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 5; SET LOCAL jit = off; \
             SET LOCAL application_name = '{APPLICATION_NAME}'; SET LOCAL TIME ZONE {}{}",
            if is_read_only { "ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "ISOLATION LEVEL READ COMMITTED" },
            format_postgres_zone(db, fixed_zone),
            // A plan that was cached while a table was empty would keep using a sequential scan as the table grows.
            if db.0.settings.is_managed && statement_timeout <= 2 * RESPONSE_TIMEOUT {
                "; SET LOCAL enable_seqscan = off"
            } else {
                ""
            }
        ),
        Dialect::Sqlite if is_read_only => "PRAGMA query_only = 1; BEGIN".into(),
        Dialect::Sqlite => "PRAGMA query_only = 0; BEGIN IMMEDIATE".into(),
    }
}

/// `verb` is `COMMIT` or `ROLLBACK`.
pub(super) fn build_end_sql(dialect: Dialect, verb: &str) -> String {
    match dialect {
        // The stall timeouts would also close an idle pooled connection. They are reset before `verb`, in the
        // same request, so that a failed reset is never reported for a transaction that committed.
        Dialect::MySql => format!("SET SESSION {}; {verb}", format_mysql_stall_timeouts("DEFAULT")),
        Dialect::Postgres | Dialect::Sqlite => verb.into(),
    }
}
