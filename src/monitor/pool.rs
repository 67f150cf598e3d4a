//! The utilization of connection pools and thread pools.

use serde::Serialize;

use crate::i18n::label;
use crate::stores::redis::RedisInfo;
use crate::stores::sql::Dialect;
use crate::stores::sql::server::ServerLoad;

/// A bounded set of connections or threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pool {
    pub name: String,
    pub used: u64,
    pub limit: Option<u64>,
    pub waiting: Option<u64>,
    /// For a pool with no `limit`: whether `waiting` counts callers that are blocked for lack of capacity.
    #[serde(skip)]
    pub are_waiters_blocked: bool,
}

impl Pool {
    pub fn from_redis_info(info: &RedisInfo) -> Option<Self> {
        Some(Self {
            name: label::server("redis"),
            used: info.get_number("connected_clients")?,
            limit: info.get_number("maxclients"),
            waiting: None,
            are_waiters_blocked: false,
        })
    }

    pub fn from_server_load(dialect: Dialect, load: &ServerLoad) -> Option<Self> {
        Some(Self {
            name: label::server(dialect.name()),
            used: load.connection_count?,
            limit: load.connection_limit,
            waiting: None,
            are_waiters_blocked: false,
        })
    }

    /// Returns `used / limit`, or `None` if the limit is unknown or zero.
    pub fn get_utilization(&self) -> Option<f64> {
        self.limit.filter(|limit| *limit > 0).map(|limit| self.used as f64 / limit as f64)
    }

    /// Returns whether the pool is at its limit and blocks a caller. If `waiting` is unknown, a pool at its limit
    /// counts as full.
    pub fn is_full(&self) -> bool {
        match (self.get_utilization(), self.waiting) {
            (Some(utilization), waiting) => utilization >= 1.0 && waiting != Some(0),
            (None, waiting) => self.are_waiters_blocked && waiting.is_some_and(|waiting| waiting > 0),
        }
    }
}
