//! `[alerts]`: alert thresholds and the webhook.

use std::time::Duration;

use serde::Deserialize;
use strum::VariantNames;

use super::endpoint::{Address, HTTP_SCHEMES};
use super::values;
use crate::domain::{AlertKind, FindingKind};
use crate::i18n::{self, config as message};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertsConfig {
    /// The URL that `flashops watch` posts alerts to.
    pub webhook: Option<Address>,
    webhook_format: Option<WebhookFormat>,
    /// The names of the alerts and findings to suppress.
    #[serde(rename = "mute")]
    pub muted_names: Vec<String>,
    /// How long a condition must be true before its alert fires, and false before the alert clears.
    #[serde(rename = "hold", deserialize_with = "values::deserialize_duration")]
    pub debounce_duration: Duration,
    /// How long an alert about a single event, such as a restart, stays active.
    #[serde(rename = "linger", deserialize_with = "values::deserialize_duration")]
    pub event_alert_duration: Duration,
    /// `not_preloaded` fires if a campaign starts within this time and has no counter.
    #[serde(deserialize_with = "values::deserialize_duration")]
    pub preload_within: Duration,
    /// The time window for evaluating backlog growth, lost orders and deadlocks.
    #[serde(rename = "trend", deserialize_with = "values::deserialize_duration")]
    pub trend_window: Duration,
    /// The minimum queue depth at which `backlog_growing` fires.
    #[serde(rename = "backlog")]
    pub backlog_threshold: u64,
    /// The fraction of acknowledged messages without an order above which `orders_lost` fires.
    #[serde(rename = "lost_share")]
    pub lost_order_ratio_threshold: f64,
    /// The number of current lock waits at which `lock_waits` fires.
    #[serde(rename = "lock_waits")]
    pub lock_wait_threshold: u64,
    /// The number of deadlocks within the trend window at which `lock_waits` fires.
    #[serde(rename = "deadlocks")]
    pub deadlock_threshold: u64,
    /// The fraction of `maxmemory` in use at which `redis_at_risk` fires.
    #[serde(rename = "redis_memory_share")]
    pub redis_memory_ratio_threshold: f64,
    /// The fraction of failed requests above which `slow_or_failing` fires.
    #[serde(rename = "error_share")]
    pub error_ratio_threshold: f64,
    /// The response time above which `slow_or_failing` fires.
    #[serde(rename = "response_time", deserialize_with = "values::deserialize_duration")]
    pub response_time_threshold: Duration,
    /// The interval at which `flashops watch` checks the invariants.
    #[serde(rename = "check_totals_every", deserialize_with = "values::deserialize_duration")]
    pub invariant_check_interval: Duration,
    /// The delay before an ended campaign is reconciled a second time.
    #[serde(rename = "reconcile_again_after", deserialize_with = "values::deserialize_duration")]
    pub second_reconcile_delay: Duration,
}

impl Default for AlertsConfig {
    fn default() -> Self {
        Self {
            webhook: None,
            webhook_format: None,
            muted_names: Vec::new(),
            debounce_duration: Duration::from_secs(10),
            event_alert_duration: Duration::from_secs(300),
            preload_within: Duration::from_secs(2 * 3600),
            trend_window: Duration::from_secs(30),
            backlog_threshold: 1000,
            lost_order_ratio_threshold: 0.2,
            lock_wait_threshold: 20,
            deadlock_threshold: 3,
            redis_memory_ratio_threshold: 0.9,
            error_ratio_threshold: 0.05,
            response_time_threshold: Duration::from_secs(1),
            invariant_check_interval: Duration::from_secs(60),
            second_reconcile_delay: Duration::from_secs(1800),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Json,
    Slack,
    DingTalk,
    Feishu,
}

impl AlertsConfig {
    /// Returns the configured `webhook_format`, or else the format that the webhook's host implies.
    pub fn webhook_format(&self) -> WebhookFormat {
        let host = self.webhook.as_ref().and_then(|webhook| webhook.expose_url().host_str());
        self.webhook_format.unwrap_or(match host {
            Some("hooks.slack.com") => WebhookFormat::Slack,
            Some("oapi.dingtalk.com") => WebhookFormat::DingTalk,
            Some("open.feishu.cn" | "open.larksuite.com") => WebhookFormat::Feishu,
            _ => WebhookFormat::Json,
        })
    }

    /// Returns whether the alert or finding called `name` is suppressed.
    pub fn is_muted(&self, name: impl ToString) -> bool {
        self.muted_names.contains(&name.to_string())
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let known_names = [AlertKind::VARIANTS, FindingKind::VARIANTS].concat();
        if let Some(name) = self.muted_names.iter().find(|name| !known_names.contains(&name.as_str())) {
            return Err(message::unknown_mute(name, i18n::format_list(known_names)));
        }
        self.webhook.iter().try_for_each(|webhook| webhook.require_scheme("[alerts] webhook", HTTP_SCHEMES))
    }
}
