//! `[serve]`: the settings of a native shop's sale API.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use secrecy::ExposeSecret;
use serde::{Deserialize, Deserializer};

use super::endpoint::Password;
use super::values;
use crate::i18n::config as message;

/// RFC 7518 requires an HS256 key to be at least as long as the hash output.
const MIN_SECRET_BYTES: usize = 32;
const MIN_DISTINCT_SECRET_BYTES: usize = 5;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeConfig {
    pub listen: SocketAddr,
    jwt_secret: Option<Password>,
    pub jwt_audience: Option<String>,
    /// The request header in which a gateway passes the id of the authenticated buyer.
    pub buyer_header: Option<String>,
    #[serde(deserialize_with = "deserialize_ip_ranges")]
    pub trusted_proxies: Vec<IpNet>,
    /// The timeout for reading a request's headers, and separately for reading its body.
    #[serde(deserialize_with = "values::deserialize_duration")]
    pub client_timeout: Duration,
    pub limits: ServeLimits,
}

/// `[serve.limits]`. The value 0 disables a limit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeLimits {
    /// Maximum claims per second from one buyer, on each server.
    pub per_buyer: u32,
    /// Maximum claims per second from one client address, on each server.
    pub per_address: u32,
    /// Maximum claims per second from all clients, on each server.
    pub total: u32,
    /// Maximum concurrent requests on each server.
    pub in_flight: u32,
    /// Maximum concurrent `?wait` requests on each server.
    pub waiters: u32,
    /// Maximum unsettled claims of one campaign.
    pub backlog: u32,
}

impl Default for ServeConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            jwt_secret: None,
            jwt_audience: None,
            buyer_header: None,
            trusted_proxies: Vec::new(),
            client_timeout: Duration::from_secs(10),
            limits: ServeLimits::default(),
        }
    }
}

impl Default for ServeLimits {
    fn default() -> Self {
        Self { per_buyer: 5, per_address: 0, total: 0, in_flight: 20_000, waiters: 50_000, backlog: 1_000_000 }
    }
}

/// Parses an IP address such as `10.0.0.7`, or a CIDR range such as `10.0.0.0/8`.
pub fn parse_ip_range(input: &str) -> Result<IpNet, String> {
    let parse_single_address = |_| input.parse::<IpAddr>().map(|address| address.to_canonical().into());
    input
        .parse::<IpNet>()
        .or_else(parse_single_address)
        .map(|range| range.trunc())
        .map_err(|_| message::bad_range(input))
}

fn deserialize_ip_ranges<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|input| parse_ip_range(input).map_err(serde::de::Error::custom))
        .collect()
}

impl ServeConfig {
    /// Returns an error message if these settings cannot authenticate buyers safely. A server then refuses to start.
    pub fn find_authentication_error(&self) -> Option<String> {
        match (self.jwt_secret(), &self.buyer_header) {
            (Err(error), _) => Some(error),
            (Ok(None), None) => Some(message::no_identity()),
            (_, Some(name)) if hyper::header::HeaderName::try_from(name).is_err() => Some(message::bad_header(name)),
            (_, Some(_)) if self.trusted_proxies.is_empty() && !self.listen.ip().is_loopback() => {
                Some(message::header_from_anyone(self.listen))
            }
            _ => None,
        }
    }

    /// Returns the value of `jwt_secret`, if it is set. Fails if it is empty, too short or too repetitive.
    pub fn jwt_secret(&self) -> Result<Option<&[u8]>, String> {
        let Some(secret) = self.jwt_secret.as_ref().map(|secret| secret.expose_secret().as_bytes()) else {
            return Ok(None);
        };
        if secret.is_empty() {
            Err(message::empty_secret())
        } else if secret.len() < MIN_SECRET_BYTES
            || foldhash::HashSet::from_iter(secret).len() < MIN_DISTINCT_SECRET_BYTES
        {
            Err(message::weak_secret(MIN_SECRET_BYTES))
        } else {
            Ok(Some(secret))
        }
    }
}
