//! Counts claim requests by outcome and by response time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use strum::{EnumCount, VariantArray};

use super::response::ApiError;
use super::runtime_pool::MAX_RUNTIME_COUNT;
use crate::native::{ClaimStats, LATENCY_BUCKET_MICROS};
use crate::runtime::http_server::RuntimeIndex;

/// The counters of one runtime, aligned so that no other runtime writes to their cache lines.
#[derive(Default)]
#[repr(align(128))]
struct RuntimeCounters {
    accepted: AtomicU64,
    /// Indexed by `ApiError`.
    refused: [AtomicU64; ApiError::COUNT],
    buckets: [AtomicU64; LATENCY_BUCKET_MICROS.len() + 1],
    total_micros: AtomicU64,
}

/// The number of requests per outcome, as a Prometheus counter.
#[derive(Debug)]
struct OutcomeCounters(BTreeMap<String, u64>);

impl EncodeMetric for OutcomeCounters {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        for (outcome, count) in &self.0 {
            // An outcome read from Redis is untrusted, so only plain names become labels.
            if outcome.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
                encoder
                    .encode_family(&[("outcome", outcome.as_str())])?
                    .encode_counter::<NoLabelSet, _, u64>(count, None)?;
            }
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

/// The response times in a `ClaimStats`, as a Prometheus histogram in seconds.
#[derive(Debug)]
struct LatencyHistogram(ClaimStats);

impl EncodeMetric for LatencyHistogram {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let bounds = LATENCY_BUCKET_MICROS.iter().map(|micros| *micros as f64 / 1e6).chain([f64::INFINITY]);
        // The counts come from Redis and can have any value, so they are limited to keep their sum from overflowing.
        let max_count = u64::MAX / self.0.buckets.len() as u64;
        let buckets: Vec<_> = bounds.zip(self.0.buckets.map(|count| count.min(max_count))).collect();
        let total_count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.0.total_micros as f64 / 1e6, total_count, &buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

/// Registers `claims_total` and `claim_seconds`. `scope` says in the help texts whose `stats` these are.
fn register_stats(registry: &mut Registry, scope: &str, stats: ClaimStats) {
    // The encoder appends `_total` to the name of a counter.
    registry.register("claims", format!("Claims answered by {scope}"), OutcomeCounters(stats.outcomes.clone()));
    registry.register("claim_seconds", format!("Time taken by {scope} to answer a claim"), LatencyHistogram(stats));
}

#[derive(Default)]
pub struct ClaimMetrics {
    runtimes: [RuntimeCounters; MAX_RUNTIME_COUNT],
    /// The totals of all servers, or `None` while Redis cannot be read.
    shop_stats: Mutex<Option<ClaimStats>>,
}

impl ClaimMetrics {
    /// Counts one claim request. `error` is `None` if the claim was accepted.
    pub fn record_claim(&self, runtime_index: RuntimeIndex, error: Option<ApiError>, elapsed: Duration) {
        let counters = &self.runtimes[runtime_index.0];
        let micros = elapsed.as_micros() as u64;
        error.map_or(&counters.accepted, |error| &counters.refused[error as usize]).fetch_add(1, Relaxed);
        counters.buckets[LATENCY_BUCKET_MICROS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        counters.total_micros.fetch_add(micros, Relaxed);
    }

    fn sum_counter(&self, select: impl Fn(&RuntimeCounters) -> &AtomicU64) -> u64 {
        self.runtimes.iter().map(|counters| select(counters).load(Relaxed)).sum()
    }

    /// Returns this server's totals.
    pub fn collect_stats(&self) -> ClaimStats {
        let mut stats = ClaimStats {
            buckets: std::array::from_fn(|index| self.sum_counter(|counters| &counters.buckets[index])),
            total_micros: self.sum_counter(|counters| &counters.total_micros),
            ..ClaimStats::default()
        };
        stats.outcomes.insert("accepted".into(), self.sum_counter(|counters| &counters.accepted));
        for error in ApiError::VARIANTS {
            let count = self.sum_counter(|counters| &counters.refused[*error as usize]);
            if count > 0 {
                stats.outcomes.insert(<&str>::from(error).into(), count);
            }
            if error.status_code().is_server_error() {
                stats.error_count += count;
            }
        }
        stats
    }

    fn lock_shop_stats(&self) -> MutexGuard<'_, Option<ClaimStats>> {
        self.shop_stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_shop_stats(&self, stats: Option<ClaimStats>) {
        *self.lock_shop_stats() = stats;
    }

    /// Adds this server's totals to `registry`, and those of all servers under the prefix `shop`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        register_stats(registry, "this server", self.collect_stats());
        if let Some(stats) = self.lock_shop_stats().clone() {
            register_stats(registry.sub_registry_with_prefix("shop"), "all servers", stats);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::metrics::encode_metrics;

    #[test]
    fn samples_have_their_released_names() {
        let metrics = ClaimMetrics::default();
        metrics.record_claim(RuntimeIndex(0), None, Duration::from_micros(250));
        metrics.record_claim(RuntimeIndex(1), Some(ApiError::SoldOut), Duration::from_secs(3));
        let mut shop_stats = metrics.collect_stats();
        shop_stats.outcomes.insert("not \"plain\"".into(), 1);
        metrics.set_shop_stats(Some(shop_stats));
        let mut registry = Registry::with_prefix("flashops");
        metrics.register_metrics(&mut registry);
        let text = encode_metrics(&registry);
        for expected in [
            "# TYPE flashops_claims counter",
            "flashops_claims_total{outcome=\"accepted\"} 1",
            "flashops_claim_seconds_bucket{le=\"0.00025\"} 1",
            "flashops_claim_seconds_bucket{le=\"2.5\"} 1",
            "flashops_claim_seconds_bucket{le=\"+Inf\"} 2",
            "flashops_claim_seconds_sum 3.00025",
            "flashops_shop_claims_total{outcome=\"sold_out\"} 1",
            "flashops_shop_claim_seconds_count 2",
        ] {
            assert!(text.lines().any(|line| line == expected), "{expected} is missing from:\n{text}");
        }
        assert!(!text.contains("plain"));
    }
}
