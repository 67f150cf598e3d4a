//! Redis, SQL and HTTP clients, with no knowledge of shops. Each connects on first use, and reconnects after a failure.

pub mod http;
pub mod redis;
mod retry;
pub mod scrape;
pub mod sql;
mod timeout_cache;

use std::fmt::Display;
use std::time::Duration;

pub use timeout_cache::TimeoutCache;

use crate::error::{Error, ErrorKind};
use crate::i18n;

/// The time limit for establishing a connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// The time limit for any request except a scan of the orders.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The stack size of any thread that uses a store. It equals the main thread's, so that the same futures fit.
pub const THREAD_STACK_BYTES: usize = 8 << 20;

/// Whether the driver's untranslated message `cause` reports a rejected certificate. The drivers wrap the rustls error
/// in different types, or keep only its text, so the text is the only test that works for all of them.
fn is_certificate_error(cause: &str) -> bool {
    cause.contains("invalid peer certificate")
}

/// The error for a failed connection to `store_name` at `address`. `cause` must already be redacted.
pub fn build_unreachable_error(store_name: &str, address: impl Display, cause: String) -> Error {
    let message = if is_certificate_error(&cause) {
        i18n::store::bad_certificate(store_name, address, cause)
    } else {
        i18n::store::unreachable(store_name, address, cause)
    };
    Error::new(ErrorKind::Unreachable, message)
}

/// The error for a request to `store_name` at `address` that got no response within `timeout`.
pub fn build_timeout_error(store_name: &str, address: impl Display, timeout: Duration) -> Error {
    Error::new(ErrorKind::Unreachable, i18n::store::no_answer(store_name, address, i18n::format_duration(timeout)))
}
