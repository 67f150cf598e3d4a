//! The example shop's metrics, under the names that a Spring service would use.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::runtime::metrics::encode_metrics;

type Labels = [(&'static str, String); 1];

pub struct ExampleMetrics {
    connections: Semaphore,
    max_connections: u32,
    waiter_count: AtomicU64,
    claims: Family<Labels, Counter>,
    response_times: Family<Labels, Histogram>,
}

impl ExampleMetrics {
    pub(super) fn new(max_connections: u32) -> Self {
        let response_times =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.000_125, 2.0, 16))) as fn() -> _);
        Self {
            connections: Semaphore::new(max_connections as usize),
            max_connections,
            waiter_count: AtomicU64::new(0),
            claims: Family::default(),
            response_times,
        }
    }

    /// Waits for a connection of the simulated pool. The semaphore is never closed, so the result is always `Some`.
    pub(super) async fn acquire_connection(&self) -> Option<SemaphorePermit<'_>> {
        self.waiter_count.fetch_add(1, Relaxed);
        let permit = self.connections.acquire().await.ok();
        self.waiter_count.fetch_sub(1, Relaxed);
        permit
    }

    /// Records one claim request. `outcome` is `None` if the request failed.
    pub(super) fn record_claim(&self, outcome: Option<&str>, elapsed: Duration) {
        self.claims.get_or_create(&[("outcome", outcome.unwrap_or("error").into())]).inc();
        self.response_times
            .get_or_create(&[("status", if outcome.is_some() { "200" } else { "500" }.into())])
            .observe(elapsed.as_secs_f64());
    }

    pub fn encode(&self) -> String {
        let mut registry = Registry::default();
        let in_use = i64::from(self.max_connections) - self.connections.available_permits() as i64;
        registry.register("hikaricp_connections_active", "Connections in use", ConstGauge::new(in_use));
        registry.register(
            "hikaricp_connections_max",
            "The pool's size",
            ConstGauge::new(i64::from(self.max_connections)),
        );
        registry.register(
            "hikaricp_connections_pending",
            "Callers waiting",
            ConstGauge::new(self.waiter_count.load(Relaxed) as i64),
        );
        registry.register("claims", "Claims by outcome", self.claims.clone());
        registry.register("http_server_requests_seconds", "Time to answer a claim", self.response_times.clone());
        // The conversion fails only for a negative time, which a CPU clock never returns.
        let cpu_time = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        registry.register("process_cpu_seconds", "CPU time of this process", ConstCounter::new(cpu_time.as_secs_f64()));
        encode_metrics(&registry)
    }
}
