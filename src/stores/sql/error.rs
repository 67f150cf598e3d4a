//! Classifies the errors of the SQL drivers, and maps them to [`Error`].

use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;

use super::{Database, Dialect};
use crate::error::{Error, ErrorKind, StoreKind};
use crate::i18n::{self, store as message};
use crate::stores::{build_timeout_error, build_unreachable_error};

enum SqlErrorClass {
    AuthenticationFailed,
    Denied,
    Conflict,
    StatementTimeout,
    Unreachable,
    /// A failure that the statement did not cause, such as a full disk.
    ServerFailure,
    StatementRejected,
}

fn get_mysql_error_number(error: &dyn DatabaseError) -> Option<u16> {
    error.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number)
}

pub(super) fn is_undefined_table(error: &dyn DatabaseError, dialect: Dialect) -> bool {
    match dialect {
        Dialect::MySql => get_mysql_error_number(error) == Some(1146),
        Dialect::Postgres => error.code().as_deref() == Some("42P01"),
        // SQLite has one code for every error in a statement, so only the text distinguishes this one.
        Dialect::Sqlite => error.message().starts_with("no such table"),
    }
}

fn classify_error(error: &dyn DatabaseError, dialect: Dialect) -> SqlErrorClass {
    let code = error.code().unwrap_or("".into());
    match dialect {
        // Several of these share one SQLSTATE, so only the server's own number tells them apart.
        Dialect::MySql => match get_mysql_error_number(error) {
            Some(1045 | 1698) => SqlErrorClass::AuthenticationFailed,
            Some(1044 | 1142 | 1143 | 1227 | 1290) => SqlErrorClass::Denied,
            Some(1020 | 1205 | 1213) => SqlErrorClass::Conflict,
            Some(1969 | 3024) => SqlErrorClass::StatementTimeout,
            Some(1040 | 1049 | 1053 | 1158..=1161 | 1927 | 4031) => SqlErrorClass::Unreachable,
            Some(3 | 1021 | 1026 | 1030 | 1037 | 1038 | 1041 | 1114 | 1180 | 1197 | 1206 | 1317 | 1461 | 1836) => {
                SqlErrorClass::ServerFailure
            }
            _ => SqlErrorClass::StatementRejected,
        },
        Dialect::Postgres => match &*code {
            "28000" | "28P01" => SqlErrorClass::AuthenticationFailed,
            // PgBouncer reports all of its own errors as protocol violations, so only the text distinguishes this one.
            "08P01" if error.message().contains("authentication failed") => SqlErrorClass::AuthenticationFailed,
            code if code.starts_with("08") => SqlErrorClass::Unreachable,
            "42501" => SqlErrorClass::Denied,
            "40001" | "40P01" | "55P03" => SqlErrorClass::Conflict,
            "57014" => SqlErrorClass::StatementTimeout,
            "25P03" | "3D000" | "53300" | "57P01" | "57P02" | "57P03" => SqlErrorClass::Unreachable,
            // A prepared statement is missing or duplicated, because a pooler replaced a direct server. The failed
            // connections are closed, and an empty pool probes the server again.
            "26000" | "42P05" => SqlErrorClass::ServerFailure,
            // Resources, the operating system, and internal errors.
            code if ["53", "58", "XX"].iter().any(|class| code.starts_with(class)) => SqlErrorClass::ServerFailure,
            _ => SqlErrorClass::StatementRejected,
        },
        // The low byte of an extended code is its family: busy, locked, read-only, cannot open;
        // out of memory, I/O error, corrupt, full.
        Dialect::Sqlite => match code.parse::<u32>().map(|code| code & 0xff) {
            Ok(5 | 6) => SqlErrorClass::Conflict,
            Ok(8) => SqlErrorClass::Denied,
            Ok(14) => SqlErrorClass::Unreachable,
            Ok(7 | 10 | 11 | 13) => SqlErrorClass::ServerFailure,
            _ => SqlErrorClass::StatementRejected,
        },
    }
}

impl Database {
    /// `timeout` is the time limit of the failed operation, which the message states if it was exceeded.
    pub(super) fn map_driver_error(&self, source: sqlx::Error, timeout: Duration) -> Error {
        let store_name = self.dialect().name();
        let address = self.address();
        let redact_password = |cause: &dyn std::fmt::Display| self.0.endpoint.redact_secrets(cause);
        let error = match &source {
            _ if let Some(message) = self.describe_tls_error(&source) => Error::new(ErrorKind::Unreachable, message),
            sqlx::Error::Database(error) => {
                let cause = redact_password(&error.message());
                match classify_error(&**error, self.dialect()) {
                    SqlErrorClass::AuthenticationFailed => Error::failed(message::bad_login(store_name, address)),
                    SqlErrorClass::Denied => {
                        Error::new(ErrorKind::PermissionDenied, message::denied(store_name, cause))
                    }
                    SqlErrorClass::Conflict => {
                        Error::new(ErrorKind::TransactionConflict, message::rejected(store_name, cause))
                    }
                    SqlErrorClass::StatementTimeout => {
                        Error::failed(message::too_slow(store_name, i18n::format_duration(timeout)))
                    }
                    SqlErrorClass::Unreachable => build_unreachable_error(store_name, address, cause),
                    SqlErrorClass::ServerFailure => Error::failed(message::rejected(store_name, cause)),
                    SqlErrorClass::StatementRejected => {
                        Error::new(ErrorKind::StatementRejected, message::rejected(store_name, cause))
                    }
                }
            }
            sqlx::Error::PoolTimedOut => build_timeout_error(store_name, address, timeout),
            sqlx::Error::Io(cause) => build_unreachable_error(store_name, address, redact_password(cause)),
            sqlx::Error::Encode(cause) => {
                Error::new(ErrorKind::StatementRejected, message::rejected(store_name, redact_password(cause)))
            }
            other => build_unreachable_error(store_name, address, redact_password(other)),
        };
        error.with_origin(StoreKind::Sql).with_source(source)
    }
}
