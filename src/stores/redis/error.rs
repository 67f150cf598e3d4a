//! Maps the errors of the Redis driver to [`Error`].

use redis::RedisError;

use super::{STORE_NAME, twemproxy};
use crate::config::Endpoint;
use crate::error::{Error, ErrorKind, StoreKind};
use crate::i18n::store as message;
use crate::stores::{RESPONSE_TIMEOUT, build_timeout_error, build_unreachable_error};

pub(super) fn map_driver_error(source: RedisError, endpoint: &Endpoint) -> Error {
    let address = &endpoint.url;
    let cause = endpoint.redact_secrets(source.detail().map_or_else(|| source.to_string(), String::from));
    let error = match source.code() {
        _ if source.kind() == redis::ErrorKind::AuthenticationFailed => {
            Error::failed(message::bad_login(STORE_NAME, address))
        }
        Some("NOAUTH" | "WRONGPASS") => Error::failed(message::bad_login(STORE_NAME, address)),
        Some("NOPERM") => Error::new(ErrorKind::PermissionDenied, message::denied(STORE_NAME, cause)),
        Some(twemproxy::UNSUPPORTED_CODE) => {
            Error::new(ErrorKind::PermissionDenied, message::twemproxy_unsupported(cause))
        }
        // Managed services report a disabled command as unknown. Redis has no separate error code for that.
        Some("ERR") if source.detail().is_some_and(|detail| detail.starts_with("unknown command")) => {
            Error::new(ErrorKind::PermissionDenied, message::denied(STORE_NAME, cause))
        }
        Some(code) => Error::failed(message::rejected(STORE_NAME, format!("{code} {cause}"))),
        None if source.is_timeout() => build_timeout_error(STORE_NAME, address, RESPONSE_TIMEOUT),
        None if source.is_io_error() || source.is_unrecoverable_error() || source.is_cluster_error() => {
            build_unreachable_error(STORE_NAME, address, cause)
        }
        None => Error::failed(message::odd_reply(STORE_NAME, source.category())),
    };
    error.with_origin(StoreKind::Redis).with_source(source)
}
