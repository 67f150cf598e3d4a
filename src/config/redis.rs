//! `[redis]`: a single server, a Redis Cluster, or a primary that is discovered through Sentinel.

use std::path::PathBuf;

use serde::Deserialize;

use super::endpoint::{Address, Endpoint, Password};
use crate::i18n::config as message;

const REDIS_SCHEMES: &[&str] = &["redis", "rediss", "valkey", "valkeys", "redis+unix"];

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawRedisConfig")]
pub struct RedisConfig {
    /// The URL of the single server, the first cluster node or the first sentinel. The password is always that of the
    /// data nodes.
    pub endpoint: Endpoint,
    pub user: Option<String>,
    pub topology: RedisTopology,
}

#[derive(Clone, Debug)]
pub enum RedisTopology {
    Single,
    Cluster(Vec<Address>),
    Sentinel(SentinelConfig),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentinelConfig {
    #[serde(alias = "nodes")]
    pub urls: Vec<Address>,
    /// The name of the primary that the sentinels monitor.
    #[serde(alias = "master")]
    pub name: String,
    /// The password of the sentinels, which can differ from that of the data nodes.
    pub password: Option<Password>,
    #[serde(default)]
    pub database: i64,
}

/// `[redis]` before validation. Exactly one of `url`, `cluster` and `sentinel` must be set.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawRedisConfig {
    url: Option<Address>,
    cluster: Option<Vec<Address>>,
    sentinel: Option<SentinelConfig>,
    user: Option<String>,
    password: Option<Password>,
    ca_file: Option<PathBuf>,
}

impl TryFrom<RawRedisConfig> for RedisConfig {
    type Error = String;

    fn try_from(raw: RawRedisConfig) -> Result<Self, String> {
        let RawRedisConfig { url, cluster, sentinel, user, password, ca_file } = raw;
        let (urls, topology) = match (url, cluster, sentinel) {
            (Some(url), None, None) => (vec![url], RedisTopology::Single),
            (None, Some(nodes), None) => (nodes.clone(), RedisTopology::Cluster(nodes)),
            (None, None, Some(sentinels)) => (sentinels.urls.clone(), RedisTopology::Sentinel(sentinels)),
            _ => return Err(message::one_topology()),
        };
        let schemes = if ca_file.is_some() { &["rediss", "valkeys"] } else { REDIS_SCHEMES };
        urls.iter().try_for_each(|url| url.require_scheme("[redis] url", schemes))?;
        let first_url = urls.into_iter().next().ok_or_else(message::one_topology)?;
        Ok(Self { endpoint: Endpoint::new(first_url, password).with_ca_file(ca_file), user, topology })
    }
}
