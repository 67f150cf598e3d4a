//! Server addresses and their credentials. `Display` and `Debug` never print a secret.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::credentials::{self, decode_percent_escapes};
use super::input_file::read_bytes;
use crate::error::{Error, Result};
use crate::i18n::{self, config as message};

pub(super) const HTTP_SCHEMES: &[&str] = &["http", "https"];
const MAX_CA_FILE_MEGABYTES: u64 = 1;

pub type Password = SecretString;

/// A server's URL, with the password and the CA certificates for connecting to it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub url: Address,
    password: Option<Password>,
    /// The path of a PEM file with the certificates of a private CA.
    ca_file: Option<PathBuf>,
}

impl Endpoint {
    pub fn new(url: Address, password: Option<Password>) -> Self {
        Self { url, password, ca_file: None }
    }

    pub(super) fn with_ca_file(self, ca_file: Option<PathBuf>) -> Self {
        Self { ca_file, ..self }
    }

    /// Resolves a relative `ca_file` against `base_directory`.
    pub(super) fn resolve_ca_file(&mut self, base_directory: &Path) {
        self.ca_file = self.ca_file.take().map(|file| base_directory.join(file));
    }

    /// Reads `ca_file`, if it is set. Fails unless the file contains at least one PEM certificate.
    pub fn read_ca_certificates(&self) -> Result<Option<Vec<u8>>> {
        let Some(file) = &self.ca_file else { return Ok(None) };
        let pem = read_bytes(file, MAX_CA_FILE_MEGABYTES)?;
        match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(Some(pem)),
            _ => Err(Error::invalid_input(message::not_certificates(file.display()))),
        }
    }

    /// Returns the value of the `password` key, unless it is absent or empty.
    pub fn explicit_password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret).filter(|password| !password.is_empty())
    }

    /// Returns the value of the `password` key, or else the password in the URL.
    pub fn password(&self) -> Option<Cow<'_, str>> {
        self.explicit_password().map(Cow::from).or_else(|| self.url.expose_url().password().map(decode_percent_escapes))
    }

    /// Returns the URL's user name, percent-decoded.
    pub fn user(&self) -> Cow<'_, str> {
        decode_percent_escapes(self.url.expose_url().username())
    }

    /// Removes `password` and the URL's secrets from a driver's or a server's message.
    pub fn redact_secrets(&self, original: impl fmt::Display) -> String {
        let mut secrets = credentials::find_secrets(self.url.expose_url());
        secrets.extend(self.explicit_password().map(String::from));
        // Replace the longest first, because one secret may contain another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let mut redacted = original.to_string();
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            redacted = redacted.replace(secret, "***");
        }
        redacted.trim_end_matches('.').into()
    }
}

/// A URL that prints without its user, password or query.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    Server(Url),
    /// The placeholder URL `sqlite:` and the path. The path is stored verbatim, because it may contain spaces, `#`
    /// or `%`, which a URL parser would interpret.
    SqliteFile(Url, PathBuf),
}

impl Address {
    /// Returns the complete URL, including its credentials. Do not print it.
    pub fn expose_url(&self) -> &Url {
        let (Self::Server(url) | Self::SqliteFile(url, _)) = self;
        url
    }

    /// Returns the URL without the credential parameters that sqlx does not use, because it logs their values.
    pub fn get_sql_driver_url(&self) -> Url {
        let is_retained = |name: &str| name == "password" || !credentials::is_credential_name(name);
        let mut url = self.expose_url().clone();
        url.query_pairs_mut()
            .clear()
            .extend_pairs(self.expose_url().query_pairs().filter(|(name, _)| is_retained(name)));
        url
    }

    pub fn scheme(&self) -> &str {
        self.expose_url().scheme()
    }

    /// Returns the path of a SQLite file, resolved against `base_directory`, or `None` for a server.
    pub fn resolve_sqlite_path(&self, base_directory: &Path) -> Option<PathBuf> {
        match self {
            Self::SqliteFile(_, path) => Some(base_directory.join(path).components().collect()),
            Self::Server(_) => None,
        }
    }

    /// Returns the URL's path, percent-decoded.
    pub fn path(&self) -> Cow<'_, str> {
        decode_percent_escapes(self.expose_url().path())
    }

    /// Returns `scheme://host:port`, which is safe to print even if the path is a secret, as in a webhook URL.
    pub fn origin(&self) -> String {
        let url = self.expose_url();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
    }

    /// Fails unless the URL's scheme is one of `schemes`. The error names the config key `key`.
    pub(super) fn require_scheme(&self, key: &str, schemes: &[&str]) -> Result<(), String> {
        if schemes.contains(&self.scheme()) {
            return Ok(());
        }
        Err(message::wrong_scheme(key, i18n::format_list(schemes.iter().map(|scheme| format!("{scheme}://")))))
    }
}

impl TryFrom<String> for Address {
    type Error = String;
    fn try_from(input: String) -> Result<Self, String> {
        let parse_url = |input| Url::parse(input).map_err(message::bad_url);
        if let Some(path) = input.strip_prefix("sqlite://").or(input.strip_prefix("sqlite:")) {
            let path = path.split_once("?mode=").map_or(path, |(path, _)| path);
            if path
                .split_once(['?', '&', ';'])
                .is_some_and(|(_, suffix)| credentials::has_credential_assignment(suffix))
            {
                return Err(message::misplaced_url_parameter("path"));
            }
            return Ok(Self::SqliteFile(parse_url("sqlite:")?, path.into()));
        }
        let url = parse_url(&input)?;
        // An unescaped `/`, `?` or `#` in a password moves the rest of the password into the parts that are printed.
        let has_at_sign_after_host =
            [Some(url.path()), url.query(), url.fragment()].into_iter().flatten().any(|part| part.contains('@'));
        // `@` is valid in an HTTP path, and an authority without `:` cannot contain the start of a password.
        let is_http_without_password =
            url.scheme().starts_with("http") && input.split('/').nth(2).is_some_and(|host| !host.contains(':'));
        if has_at_sign_after_host && !is_http_without_password {
            return Err(message::bad_url("@"));
        }
        if let Some(part) = credentials::find_misplaced_parameter(&url) {
            return Err(message::misplaced_url_parameter(part));
        }
        Ok(Self::Server(url))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SqliteFile(_, path) => write!(formatter, "sqlite://{}", path.display()),
            Self::Server(url) => write!(formatter, "{}{}", self.origin(), credentials::get_printable_path(url)),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.origin())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_address(input: &str) -> Result<Address, String> {
        Address::try_from(input.to_owned())
    }

    #[test]
    fn address_rejects_misplaced_credential_without_quoting_it() {
        for input in [
            "mysql://h/shop&password=hunter2",
            "mysql://h/shop;Password = hunter2",
            "mysql://h/shop&p=hunter2",
            "mysql://h/shop/pwd=hunter2",
            "mysql://h/shop;password:hunter2",
            "mysql://h/shop%3Fpassword%3Dhunter2",
            "mysql://h/shop%2526%2570wd%253Dhunter2",
            "mysql://h;password=hunter2/shop",
            "mysql://h:3306;password=hunter2",
            "mysql://(host=h,password=hunter2)/shop",
            "mysql://ops%3Ahunter2%40h/shop",
            "mysql://ops;pwd=hunter2@h/shop",
            "mysql://h/shop?ssl-mode=required;password=hunter2",
            "postgres://h/?dbname=shop%20password=hunter2",
            "postgres://h/shop?user=ops?password=hunter2",
            "redis://h,password=hunter2",
            "redis://h/0&password=hunter2",
            "amqp://h/vhost&password=hunter2",
            "https://h&token=hunter2/hook",
            "sqlite://shop.db?password=hunter2",
            "sqlite://shop.db;Password=hunter2",
        ] {
            let message = parse_address(input).expect_err(input);
            assert!(message.contains("`password`") && !message.contains("hunter2"), "{input}: {message}");
        }
    }

    #[test]
    fn address_display_omits_credentials() {
        for (input, expected) in [
            ("mysql://ops:a;pwd=b@h/r&d?password=hunter2", "mysql://h/r&d"),
            ("postgres://h/shop?options=-c%20search_path=auth&sslkey=k.pem&password=pwd=1", "postgres://h/shop"),
            ("postgres://%2Fvar%2Frun/passwords", "postgres://%2Fvar%2Frun/passwords"),
            ("amqp://h/auth:prod", "amqp://h/auth:prod"),
            ("redis+unix:///run/redis.sock?pass=hunter2", "redis+unix:///run/redis.sock"),
            ("http://h/actuator/prometheus/#token=hunter2", "http://h/actuator/prometheus"),
            ("http://h/actuator/prometheus&password=hunter2/x", "http://h/actuator/***"),
            ("http://h/metrics%3Bjsessionid%3Dhunter2", "http://h/***"),
            ("sqlite://key=1/a #1.db?mode=rwc&password=hunter2", "sqlite://key=1/a #1.db"),
        ] {
            assert_eq!(parse_address(input).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn redaction_removes_every_secret_from_message() {
        let url = parse_address("amqp://ops%3Afirst:abc@h/v?heartbeat=5&Password=abc%2Fdef#pwd=last").unwrap();
        let endpoint = Endpoint::new(url, Some("given".into()));
        assert_eq!(endpoint.redact_secrets("first abc abc%2Fdef abc/def last given 5"), "*** *** *** *** *** *** 5");
    }
}
