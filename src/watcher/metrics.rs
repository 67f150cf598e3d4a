//! The monitor's state as Prometheus metrics. A reading that is not fresh is omitted, never reported as zero.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::domain::{Timestamp, Units};
use crate::monitor::{AlertTracker, Freshness, MonitorState};
use crate::runtime::metrics::encode_metrics;

type GaugeFamily = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// Gauges by name and help text.
#[derive(Default)]
pub struct MetricsPage(BTreeMap<(&'static str, &'static str), GaugeFamily>);

impl MetricsPage {
    /// Sets the gauge `name` with `labels`, or omits it if `value` is `None`.
    fn set_gauge(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        value: Option<f64>,
    ) {
        if let Some(value) = value {
            let labels = labels.iter().map(|(label, value)| (*label, value.to_string())).collect();
            self.0.entry((name, help)).or_default().get_or_create(&labels).set(value);
        }
    }

    pub fn encode(self) -> String {
        let mut registry = Registry::with_prefix("flashops");
        for ((name, help), gauges) in self.0 {
            registry.register(name, help, gauges);
        }
        encode_metrics(&registry)
    }

    pub fn from_state(state: &MonitorState, alerts: &AlertTracker, now: Timestamp) -> Self {
        let mut page = Self::default();
        let units = |units: Option<Units>| units.map(|units| units.0 as f64);
        let count = |count: Option<u64>| count.map(|count| count as f64);
        for campaign_state in &state.campaigns {
            let mut set = |name, help, value| {
                page.set_gauge(name, help, &[("campaign", campaign_state.campaign.id.as_str())], value)
            };
            let row = state.catalog.get_fresh_value(now).map(|()| &campaign_state.campaign);
            set("campaign_total_units", "The campaign's total", units(row.and_then(|row| row.total)));
            set(
                "campaign_ledger_remaining_units",
                "What the stock row says remains",
                units(row.and_then(|row| row.remaining)),
            );
            set(
                "campaign_counter_units",
                "What Redis offers, with parked units",
                units(campaign_state.counter.get_fresh_value(now).and_then(|state| state.units())),
            );
            set(
                "campaign_live_units",
                "Units in live orders at the last scan",
                units(campaign_state.ledger.get_fresh_value(now).map(|ledger| ledger.live_units())),
            );
            set("campaign_deducted_per_second", "Units leaving the counter", campaign_state.deducted_per_second(now));
            set("campaign_settled_per_second", "Units becoming orders", campaign_state.settled_per_second(now));
        }
        for queue in &state.queues {
            let mut set = |name, help, value| page.set_gauge(name, help, &[("queue", &queue.config.name)], value);
            let depth = queue.depth.get_fresh_value(now);
            set(
                "queue_ready_messages",
                "Messages that no consumer has taken",
                count(depth.map(|depth| depth.ready_count)),
            );
            set(
                "queue_unacknowledged_messages",
                "Messages that consumers hold",
                count(depth.and_then(|depth| depth.unacknowledged_count)),
            );
            set("queue_consumers", "Consumers of the queue", count(depth.and_then(|depth| depth.consumer_count)));
            set("queue_in_per_second", "Messages arriving", queue.enqueued_per_second(now));
            set("queue_out_per_second", "Messages acknowledged", queue.dequeued_per_second(now));
        }
        for (pool, _) in state.list_pools(now).iter().filter(|(_, stale)| stale.is_none()) {
            let mut set = |name, help, value| page.set_gauge(name, help, &[("pool", &pool.name)], count(value));
            set("pool_used", "Connections or threads in use", Some(pool.used));
            set("pool_limit", "The most that can be in use", pool.limit);
            set("pool_waiting", "Callers waiting for one", pool.waiting);
        }
        for service in &state.services {
            let Some(traffic) = service.get_traffic(now) else { continue };
            let name = service.config.name.as_str();
            for (quantile, time) in [("0.5", traffic.p50), ("0.99", traffic.p99)] {
                let labels = [("service", name), ("quantile", quantile)];
                page.set_gauge(
                    "response_seconds",
                    "Response times over ten seconds",
                    &labels,
                    time.map(|time| time.as_secs_f64()),
                );
            }
            for (outcome, count) in &traffic.outcomes {
                page.set_gauge(
                    "recent_claims",
                    "Claims over ten seconds",
                    &[("service", name), ("outcome", outcome)],
                    Some(*count),
                );
            }
        }
        let lock_waits = count(state.database_load.get_fresh_value(now).and_then(|load| load.lock_wait_count));
        page.set_gauge(
            "lock_waits",
            "Transactions waiting for a row lock",
            &[("source", state.dialect.name())],
            lock_waits,
        );
        for source in state.list_sources(now) {
            page.set_gauge(
                "source_up",
                "1 while a source is fresh",
                &[("source", &source.name)],
                Some(f64::from(source.state == Freshness::Fresh)),
            );
        }
        for alert in alerts.iter_firing() {
            page.set_gauge(
                "alert_firing",
                "1 for each firing alert",
                &[("alert", &alert.kind.to_string()), ("subject", &alert.subject)],
                Some(1.0),
            );
        }
        page
    }
}
