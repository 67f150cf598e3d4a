//! `[[services]]`: the Prometheus endpoints of a shop's application servers.

use serde::Deserialize;

use super::endpoint::{Address, HTTP_SCHEMES, Password};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceConfig {
    pub name: String,
    /// The URL to scrape.
    pub metrics: Address,
    pub password: Option<Password>,
    /// Pools to monitor in addition to those that are recognized by their metric names.
    #[serde(default)]
    pub pools: Vec<PoolMetrics>,
    /// The name of a timer or histogram metric, without the suffix `_count`, `_sum` or `_bucket`.
    #[serde(default = "service_defaults::response_times")]
    pub response_times: String,
    /// The name of a counter metric that counts claims by outcome.
    #[serde(default = "service_defaults::outcomes")]
    pub outcomes: String,
    /// The label of that metric that contains the outcome.
    #[serde(default = "service_defaults::outcome_label")]
    pub outcome_label: String,
    /// The values of that label that mean success.
    #[serde(default = "service_defaults::accepted")]
    pub accepted: Vec<String>,
    /// Whether this is a native shop's sale API, whose servers publish their metrics through Redis.
    #[serde(skip)]
    pub is_native_api: bool,
}

impl ServiceConfig {
    /// Returns the service that represents every `flashops serve` process of a native shop.
    pub(super) fn build_native_service(redis_url: Address) -> Self {
        Self {
            name: "sale-api".into(),
            metrics: redis_url,
            password: None,
            pools: Vec::new(),
            response_times: service_defaults::response_times(),
            outcomes: service_defaults::outcomes(),
            outcome_label: service_defaults::outcome_label(),
            accepted: service_defaults::accepted(),
            is_native_api: true,
        }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        if self.is_native_api { Ok(()) } else { self.metrics.require_scheme("[[services]] metrics", HTTP_SCHEMES) }
    }
}

/// The default values of the [`ServiceConfig`] fields with the same names.
pub mod service_defaults {
    pub fn response_times() -> String {
        "http_server_requests_seconds".into()
    }
    pub fn outcomes() -> String {
        "claims_total".into()
    }
    pub fn outcome_label() -> String {
        "outcome".into()
    }
    pub fn accepted() -> Vec<String> {
        ["accepted", "success", "ok"].map(String::from).into()
    }
}

/// The names of the metrics that describe one connection pool or thread pool.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolMetrics {
    pub name: String,
    pub used: String,
    pub limit: Option<String>,
    pub waiting: Option<String>,
}
