//! Chooses the TLS mode of a SQL connection, and reports what is in effect.

use std::net::IpAddr;

use sqlx::mysql::MySqlSslMode;
use sqlx::postgres::PgSslMode;
use url::Url;

use super::{Database, Dialect};
use crate::i18n::store as message;
use crate::stores::is_certificate_error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TlsMode {
    Disabled,
    /// Encrypts if the server offers TLS, and verifies nothing.
    Preferred,
    /// Verifies the certificate chain and the host name.
    Verified,
}

/// sqlx verifies nothing in `required`. In `verify-ca` it adds the system's roots to the given CA, so any
/// publicly issued certificate would pass. Both therefore become [`TlsMode::Verified`].
impl From<MySqlSslMode> for TlsMode {
    fn from(mode: MySqlSslMode) -> Self {
        match mode {
            MySqlSslMode::Disabled => Self::Disabled,
            MySqlSslMode::Preferred => Self::Preferred,
            MySqlSslMode::Required | MySqlSslMode::VerifyCa | MySqlSslMode::VerifyIdentity => Self::Verified,
        }
    }
}

/// As for MySQL. sqlx never encrypts in `allow`.
impl From<PgSslMode> for TlsMode {
    fn from(mode: PgSslMode) -> Self {
        match mode {
            PgSslMode::Disable | PgSslMode::Allow => Self::Disabled,
            PgSslMode::Prefer => Self::Preferred,
            PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull => Self::Verified,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    /// A SQLite file or a Unix socket.
    Local,
    Loopback,
    Network,
}

impl Transport {
    pub(super) fn from_host(host: &str) -> Self {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        if host.starts_with('/') {
            Self::Local
        } else if host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.to_canonical().is_loopback()) {
            Self::Loopback
        } else {
            Self::Network
        }
    }
}

/// The TLS settings in the config of one server.
pub(super) struct TlsRequest<'a> {
    pub url: &'a Url,
    /// From the URL, the environment or the driver's default.
    pub driver_mode: TlsMode,
    pub transport: Transport,
    pub has_ca_file: bool,
    pub is_production: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TlsPolicy {
    pub mode: TlsMode,
    pub transport: Transport,
    /// Whether only `production = true` requires verification, so that the URL can opt out.
    pub is_production_default: bool,
}

impl TlsPolicy {
    pub(super) const FILE: Self =
        Self { mode: TlsMode::Disabled, transport: Transport::Local, is_production_default: false };

    pub(super) fn new(request: &TlsRequest<'_>) -> Self {
        let has_parameter = |names: &[&str]| request.url.query_pairs().any(|(name, _)| names.contains(&&*name));
        let has_mode = has_parameter(&["sslmode", "ssl-mode"]);
        let has_ca_parameter = has_parameter(&["sslca", "ssl-ca", "sslrootcert", "ssl-root-cert"]);
        let is_requested =
            request.driver_mode == TlsMode::Verified || request.has_ca_file || (has_ca_parameter && !has_mode);
        let is_production_default =
            !is_requested && !has_mode && request.is_production && request.transport == Transport::Network;
        Self {
            mode: if is_requested || is_production_default { TlsMode::Verified } else { request.driver_mode },
            transport: request.transport,
            is_production_default,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsState {
    Verified,
    /// Encrypted, but any certificate is accepted.
    Unverified,
    Plaintext,
    /// A SQLite file or a Unix socket.
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TlsStatus {
    pub state: TlsState,
    pub is_loopback: bool,
}

impl TlsStatus {
    /// Whether another host on the network could read or alter the connection.
    pub fn is_exposed(self) -> bool {
        matches!(self.state, TlsState::Unverified | TlsState::Plaintext) && !self.is_loopback
    }

    /// One sentence for the operator, with the next step if the connection is exposed.
    pub fn describe(self, db: &Database) -> String {
        let address = db.address();
        let parameter = if db.dialect() == Dialect::MySql { "ssl-mode=verify_identity" } else { "sslmode=verify-full" };
        match self.state {
            TlsState::Verified => message::tls_verified(address),
            TlsState::Local => message::tls_not_applicable(address),
            TlsState::Unverified if self.is_loopback => message::tls_unverified_on_loopback(address),
            TlsState::Plaintext if self.is_loopback => message::tls_plaintext_on_loopback(address),
            TlsState::Unverified => message::tls_unverified(address, parameter),
            TlsState::Plaintext => message::tls_plaintext(address, parameter),
        }
    }
}

impl Database {
    /// The message for a TLS failure whose next step is specific to SQL. `None` for any other `error`.
    pub(super) fn describe_tls_error(&self, error: &sqlx::Error) -> Option<String> {
        let cause = match error {
            sqlx::Error::Tls(cause) => self.0.endpoint.redact_secrets(cause),
            sqlx::Error::Io(cause) => self.0.endpoint.redact_secrets(cause),
            _ => return None,
        };
        let store = self.dialect().name();
        let (opt_out, name_override) = match self.dialect() {
            Dialect::MySql => ("ssl-mode=preferred", "tls-sni-servername=NAME"),
            Dialect::Postgres => ("sslmode=prefer", "host=NAME&hostaddr=IP"),
            Dialect::Sqlite => return None,
        };
        let is_certificate_rejected = is_certificate_error(&cause);
        if self.0.tls_policy.is_production_default && (is_certificate_rejected || matches!(error, sqlx::Error::Tls(_)))
        {
            Some(message::tls_required_in_production(store, self.address(), cause, opt_out))
        } else if is_certificate_rejected && cause.contains("not valid for name") {
            Some(message::tls_host_name_mismatch(store, self.address(), cause, name_override))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::{DatabaseSettings, Pool};
    use super::*;
    use crate::config::{Address, Endpoint};
    use crate::stores::CONNECT_TIMEOUT;

    /// The pool is lazy, so this opens no connection.
    fn create_db(url: &str, is_production: bool) -> Database {
        let endpoint = Endpoint::new(Address::try_from(url.to_owned()).unwrap(), None);
        Database::new(&endpoint, Path::new("."), DatabaseSettings { is_production, ..DatabaseSettings::default() })
            .unwrap()
    }

    fn is_driver_verifying(db: &Database) -> bool {
        match &db.0.pool {
            Pool::MySql(pool) => matches!(pool.connect_options().get_ssl_mode(), MySqlSslMode::VerifyIdentity),
            Pool::Postgres(pool) => matches!(pool.connect_options().get_ssl_mode(), PgSslMode::VerifyFull),
            Pool::Sqlite(_) => false,
        }
    }

    #[tokio::test]
    async fn production_verifies_non_loopback_host_unless_url_opts_out() {
        for (url, expected_by_default, expected_in_production) in [
            ("mysql://db.invalid/shop", false, true),
            ("mysql://192.0.2.1/shop?charset=utf8mb4", false, true),
            ("mysql://localhost.invalid/shop", false, true),
            ("mysql://db.invalid/shop?ssl-mode=preferred", false, false),
            ("mysql://db.invalid/shop?ssl-mode=disabled", false, false),
            ("mysql://db.invalid/shop?socket=/run/mysql.sock", false, false),
            ("mysql://localhost/shop", false, false),
            ("mysql://[::1]/shop", false, false),
            ("mysql://localhost/shop?ssl-mode=verify_ca", true, true),
            ("mysql://localhost/shop?ssl-ca=ca.pem", true, true),
            ("postgres://db.invalid/shop", false, true),
            ("postgres://localhost/shop?host=db.invalid", false, true),
            ("postgres://localhost/shop?hostaddr=192.0.2.1", false, true),
            ("postgres://db.invalid/shop?hostaddr=127.0.0.1", false, false),
            ("postgres://db.invalid/shop?sslmode=prefer", false, false),
            ("postgres://db.invalid/shop?sslmode=disable", false, false),
            ("postgres://127.0.0.2/shop", false, false),
            ("postgres://%2Frun%2Fpostgresql/shop", false, false),
            ("postgres://localhost/shop?sslmode=verify-ca", true, true),
            ("sqlite://shop.db", false, false),
        ] {
            let actual = [false, true].map(|is_production| is_driver_verifying(&create_db(url, is_production)));
            assert_eq!(actual, [expected_by_default, expected_in_production], "{url}");
        }
    }

    #[tokio::test]
    async fn error_suggests_opt_out_only_for_production_default() {
        let build_no_tls_error = || sqlx::Error::Tls("server does not support TLS".into());
        let unknown_issuer = sqlx::Error::Io(std::io::Error::other("invalid peer certificate: UnknownIssuer"));
        let refused = sqlx::Error::Io(std::io::ErrorKind::ConnectionRefused.into());
        let format_error = |url, error| create_db(url, true).map_driver_error(error, CONNECT_TIMEOUT).message;
        assert!(format_error("mysql://db.invalid/shop", build_no_tls_error()).contains("ssl-mode=preferred"));
        assert!(format_error("postgres://db.invalid/shop", unknown_issuer).contains("sslmode=prefer"));
        assert!(!format_error("postgres://db.invalid/shop", refused).contains("sslmode"));
        assert!(!format_error("postgres://db.invalid/shop?sslmode=require", build_no_tls_error()).contains("sslmode"));
    }

    #[tokio::test]
    async fn plaintext_is_exposed_only_off_loopback() {
        let db = create_db("mysql://db.invalid/shop?ssl-mode=disabled", true);
        let status = db.get_tls_status().await.unwrap();
        assert!(status.is_exposed() && status.describe(&db).contains("ssl-mode=verify_identity"));
        assert!(!TlsStatus { is_loopback: true, ..status }.is_exposed());
    }
}
