//! Reads a service's pools, response times, CPU usage and claim outcomes from its Prometheus metrics.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::service_pools::find_pools;
use super::{Pool, Reading};
use crate::config::{Endpoint, ServiceConfig, service_defaults};
use crate::domain::Timestamp;
use crate::error::Result;
use crate::shop::{ServerStats, ShopBackend};
use crate::stores::scrape::{Metrics, Sample};

const TRAFFIC_WINDOW: Duration = Duration::from_secs(10);

/// One scrape of a service. Counts are cumulative since the service started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceReading {
    pub pools: Vec<Pool>,
    /// The config key and the name of each metric that the config sets explicitly and the page does not export.
    pub missing_metrics: Vec<(&'static str, String)>,
    request_count: Option<f64>,
    error_count: f64,
    /// The sum of all response times.
    total_seconds: f64,
    /// Sorted by upper bound.
    buckets: Vec<Bucket>,
    cpu_utilization: Option<f64>,
    cpu_seconds: Option<f64>,
    outcomes: BTreeMap<String, f64>,
}

/// One bucket of a cumulative response time histogram.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Bucket {
    /// In seconds.
    upper_bound: f64,
    /// The number of requests that took at most `upper_bound`.
    count: f64,
}

/// A service's activity between two readings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    pub request_count: f64,
    pub requests_per_second: Option<f64>,
    pub error_ratio: Option<f64>,
    pub mean: Option<Duration>,
    pub p50: Option<Duration>,
    pub p99: Option<Duration>,
    pub cpu_utilization: Option<f64>,
    /// The number of claims by outcome, most frequent first.
    pub outcomes: Vec<(String, f64)>,
}

/// Returns the sum of the values of `samples`, or `None` if there are none.
fn sum_values<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<f64> {
    samples.map(|sample| sample.value).reduce(|sum, value| sum + value)
}

fn find_missing_metrics(metrics: &Metrics, service: &ServiceConfig) -> Vec<(&'static str, String)> {
    let is_exported = |metric: &str| metrics.select_samples(metric).next().is_some();
    let mut missing = Vec::new();
    for pool in &service.pools {
        let configured = [
            ("pools.used", Some(&pool.used)),
            ("pools.limit", pool.limit.as_ref()),
            ("pools.waiting", pool.waiting.as_ref()),
        ];
        missing.extend(
            configured
                .into_iter()
                .filter_map(|(key, metric)| Some((key, metric.filter(|metric| !is_exported(metric))?.clone()))),
        );
    }
    if service.response_times != service_defaults::response_times()
        && !is_exported(&format!("{}_count", service.response_times))
    {
        missing.push(("response_times", service.response_times.clone()));
    }
    let has_label =
        metrics.select_samples(&service.outcomes).any(|sample| sample.labels.get(&service.outcome_label).is_some());
    if service.outcomes != service_defaults::outcomes() && !is_exported(&service.outcomes) {
        missing.push(("outcomes", service.outcomes.clone()));
    } else if service.outcome_label != service_defaults::outcome_label() && !has_label {
        missing.push(("outcome_label", format!("{}{{{}}}", service.outcomes, service.outcome_label)));
    }
    missing
}

/// Whether `outcome` is one of the `accepted` label values, in any letter case.
pub fn is_accepted_outcome(outcome: &str, accepted: &[String]) -> bool {
    accepted.iter().any(|value| value.to_lowercase() == outcome.to_lowercase())
}

impl ServiceReading {
    pub async fn fetch(shop: &dyn ShopBackend, service: &ServiceConfig) -> Result<Self> {
        if service.is_native_api
            && let Some(stats) = shop.read_server_stats().await?
        {
            return Ok(Self::from_server_stats(&service.name, stats));
        }
        let endpoint = Endpoint::new(service.metrics.clone(), service.password.clone());
        Ok(Self::from_metrics(&Metrics::fetch(shop.http(), &service.name, &endpoint).await?, service))
    }

    /// Builds the reading of the sale API that `flashops serve` provides.
    fn from_server_stats(name: &str, stats: ServerStats) -> Self {
        let pool = Pool {
            name: name.into(),
            used: stats.in_flight_count,
            limit: Some(stats.in_flight_limit).filter(|limit| *limit > 0),
            waiting: None,
            are_waiters_blocked: false,
        };
        let buckets: Vec<_> = stats
            .latency_buckets
            .into_iter()
            .map(|(upper_bound, count)| Bucket { upper_bound, count: count as f64 })
            .collect();
        let outcomes = stats.outcome_counts.into_iter().map(|(name, count)| (name, count as f64));
        Self {
            pools: (stats.server_count > 0).then_some(pool).into_iter().collect(),
            request_count: buckets.last().map(|bucket| bucket.count),
            error_count: stats.error_count as f64,
            total_seconds: stats.total_latency.as_secs_f64(),
            buckets,
            outcomes: [("accepted".into(), 0.0)].into_iter().chain(outcomes).collect(),
            ..Self::default()
        }
    }

    pub fn from_metrics(metrics: &Metrics, service: &ServiceConfig) -> Self {
        // Scrapes by flashops are excluded, because they would be most of an idle service's traffic.
        let is_traffic = |sample: &&Sample| !sample.labels.get("uri").is_some_and(|uri| uri.starts_with("/actuator"));
        let select_timer_samples = |suffix: &str| {
            metrics
                .select_samples(&format!("{}_{suffix}", service.response_times))
                .filter(is_traffic)
                .collect::<Vec<_>>()
        };
        let is_error = |sample: &&Sample| {
            ["status", "code"]
                .into_iter()
                .any(|label| sample.labels.get(label).is_some_and(|code| code.starts_with('5')))
        };
        let mut buckets: Vec<_> = select_timer_samples("bucket")
            .iter()
            .filter_map(|sample| {
                Some(Bucket { upper_bound: sample.labels.get("le")?.parse().ok()?, count: sample.value })
            })
            .collect();
        buckets.sort_by(|left, right| left.upper_bound.total_cmp(&right.upper_bound));
        let mut outcomes = BTreeMap::new();
        for sample in metrics.select_samples(&service.outcomes) {
            *outcomes.entry(sample.labels.get(&service.outcome_label).unwrap_or("").to_owned()).or_default() +=
                sample.value;
        }
        Self {
            pools: find_pools(metrics, service),
            missing_metrics: find_missing_metrics(metrics, service),
            request_count: sum_values(select_timer_samples("count").into_iter()),
            error_count: sum_values(select_timer_samples("count").into_iter().filter(is_error)).unwrap_or(0.0),
            total_seconds: sum_values(select_timer_samples("sum").into_iter()).unwrap_or(0.0),
            buckets: buckets
                .chunk_by(|left, right| left.upper_bound == right.upper_bound)
                .map(|group| Bucket { count: group.iter().map(|bucket| bucket.count).sum(), ..group[0] })
                .collect(),
            cpu_utilization: sum_values(metrics.select_samples("process_cpu_usage")),
            cpu_seconds: sum_values(metrics.select_samples("process_cpu_seconds_total")),
            outcomes,
        }
    }

    pub fn has_outcomes(&self) -> bool {
        !self.outcomes.is_empty()
    }

    /// Returns whether a cumulative count is lower than in `earlier`, which makes their difference invalid.
    fn has_restarted_since(&self, earlier: &Self) -> bool {
        self.request_count < earlier.request_count
            || self.cpu_seconds < earlier.cpu_seconds
            || self.outcomes.values().sum::<f64>() < earlier.outcomes.values().sum()
    }

    /// Returns the response time `quantile` of the requests since `earlier`, interpolating within a bucket as
    /// Prometheus does.
    fn compute_quantile(&self, earlier: &Self, quantile: f64) -> Option<Duration> {
        let subtract_earlier = |bucket: &Bucket| {
            let earlier_bucket = earlier.buckets.iter().find(|other| other.upper_bound == bucket.upper_bound);
            Bucket { count: bucket.count - earlier_bucket.map_or(0.0, |other| other.count), ..*bucket }
        };
        let buckets: Vec<_> = self.buckets.iter().map(subtract_earlier).collect();
        let rank = buckets.last().map(|last| last.count * quantile).filter(|rank| *rank > 0.0)?;
        let index = buckets.iter().position(|bucket| bucket.count >= rank)?;
        let lower = index.checked_sub(1).map_or_else(Bucket::default, |lower_index| buckets[lower_index]);
        let upper = buckets[index];
        let seconds = if upper.upper_bound.is_finite() {
            lower.upper_bound
                + (upper.upper_bound - lower.upper_bound) * (rank - lower.count) / (upper.count - lower.count)
        } else {
            lower.upper_bound
        };
        Duration::try_from_secs_f64(seconds).ok()
    }

    fn compute_traffic(&self, earlier: &Self, elapsed: Duration) -> Traffic {
        let requests = self.request_count.map(|count| count - earlier.request_count.unwrap_or(0.0));
        let per_request = |amount: f64| requests.filter(|requests| *requests > 0.0).map(|requests| amount / requests);
        let per_second = |amount: f64| (!elapsed.is_zero()).then(|| amount / elapsed.as_secs_f64());
        let subtract_earlier =
            |(name, count): (&String, &f64)| (name.clone(), count - earlier.outcomes.get(name).unwrap_or(&0.0));
        let mut outcomes: Vec<_> =
            self.outcomes.iter().map(subtract_earlier).filter(|(_, count)| *count > 0.0).collect();
        outcomes.sort_by(|left, right| right.1.total_cmp(&left.1));
        Traffic {
            request_count: requests.unwrap_or(0.0),
            requests_per_second: requests.and_then(per_second),
            error_ratio: per_request(self.error_count - earlier.error_count),
            mean: per_request(self.total_seconds - earlier.total_seconds)
                .and_then(|mean| Duration::try_from_secs_f64(mean).ok()),
            p50: self.compute_quantile(earlier, 0.5),
            p99: self.compute_quantile(earlier, 0.99),
            cpu_utilization: self.cpu_utilization.or_else(|| per_second(self.cpu_seconds? - earlier.cpu_seconds?)),
            outcomes,
        }
    }
}

impl Traffic {
    /// Returns the fraction of claims whose outcome is in `accepted`, or `None` if there are no claims.
    pub fn get_success_ratio(&self, accepted: &[String]) -> Option<f64> {
        let sum = |predicate: &dyn Fn(&String) -> bool| {
            self.outcomes.iter().filter(|(name, _)| predicate(name)).map(|(_, count)| count).sum::<f64>()
        };
        // An empty `f64` sum is -0.0. Adding 0.0 removes the sign.
        (!self.outcomes.is_empty()).then(|| sum(&|name| is_accepted_outcome(name, accepted)) / sum(&|_| true) + 0.0)
    }
}

#[derive(Clone, Debug)]
pub struct ServiceState {
    pub config: ServiceConfig,
    pub reading: Reading<ServiceReading>,
    recent_readings: VecDeque<(Timestamp, ServiceReading)>,
}

impl ServiceState {
    pub(super) fn new(config: &ServiceConfig) -> Self {
        Self { config: config.clone(), reading: Reading::default(), recent_readings: VecDeque::new() }
    }

    pub(super) fn record_result(&mut self, result: Result<ServiceReading>, at: Timestamp, next_in: Duration) {
        if let Ok(reading) = &result {
            self.recent_readings.retain(|(read_at, earlier)| {
                at.duration_since(*read_at) <= TRAFFIC_WINDOW + next_in && !reading.has_restarted_since(earlier)
            });
            self.recent_readings.push_back((at, reading.clone()));
        }
        self.reading.record_result(result, at, next_in);
    }

    /// Returns the activity over about the last `TRAFFIC_WINDOW`, or `None` if the reading is not fresh.
    pub fn get_traffic(&self, now: Timestamp) -> Option<Traffic> {
        let (from, earlier) = self.recent_readings.front()?;
        let (to, latest) = self.recent_readings.back()?;
        self.reading.get_fresh_value(now).map(|_| latest.compute_traffic(earlier, to.duration_since(*from)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_metrics(page: &str, settings: &str) -> ServiceReading {
        let service = toml::from_str(&format!("name = 'api'\nmetrics = 'http://127.0.0.1:1/'\n{settings}")).unwrap();
        ServiceReading::from_metrics(&Metrics::parse(page, "").unwrap(), &service)
    }

    #[test]
    fn unbounded_executor_is_full_only_when_its_core_threads_are_busy() {
        for (name, active_count, expected) in [
            ("taskScheduler", 0, false),
            ("taskScheduler", 8, false),
            ("applicationTaskExecutor", 7, false),
            ("applicationTaskExecutor", 8, true),
        ] {
            let page = format!(
                "executor_active_threads{{name=\"{name}\"}} {active_count}\nexecutor_pool_core_threads{{name=\"{name}\"}} 8\n\
                 executor_pool_max_threads{{name=\"{name}\"}} 2.147483647E9\nexecutor_queued_tasks{{name=\"{name}\"}} 2\n"
            );
            assert_eq!(parse_metrics(&page, "").pools[0].is_full(), expected, "{name} {active_count}");
        }
        let page = "commons_pool2_num_active_objects 8\ncommons_pool2_num_waiters_threads 2\n";
        assert!(parse_metrics(page, "").pools[0].is_full());
    }

    #[test]
    fn missing_metrics_lists_only_explicit_settings() {
        let page = "busy 1\nlatency_count 3\nbuys_total{result=\"ok\"} 3\n";
        for (settings, expected) in [
            ("", vec![]),
            ("response_times = 'latency'\noutcomes = 'buys_total'\noutcome_label = 'result'", vec![]),
            ("pools = [{ name = 'p', used = 'busy', limit = 'max' }]", vec![("pools.limit", "max")]),
            ("response_times = 'lag'\noutcomes = 'buys'", vec![("response_times", "lag"), ("outcomes", "buys")]),
            ("outcomes = 'buys_total'\noutcome_label = 'code'", vec![("outcome_label", "buys_total{code}")]),
        ] {
            let missing = parse_metrics(page, settings).missing_metrics;
            assert_eq!(missing.iter().map(|(key, metric)| (*key, metric.as_str())).collect::<Vec<_>>(), expected);
        }
    }
}
