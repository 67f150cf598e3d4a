//! Kafka or RocketMQ lag, as a Prometheus exporter reports it.

mod kafka;
mod rocketmq;

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Coverage, QueueDepth, QueueReader};
use crate::config::{Endpoint, QueueConfig};
use crate::error::{Error, Result};
use crate::i18n::{self, store as message};
use crate::stores::TimeoutCache;
use crate::stores::http::HttpClient;
use crate::stores::scrape::{Metrics, Sample};

pub(super) struct Exporter {
    http: HttpClient,
    name: String,
    url: Endpoint,
    metric: String,
    labels: BTreeMap<String, String>,
    timeout_cache: TimeoutCache,
}

/// The value of a lag sample as a message count. NaN, an infinity or a negative value is an error.
fn parse_lag(sample: &Sample) -> Result<u64> {
    if !sample.value.is_finite() {
        Err(Error::failed(i18n::queue::lag_not_finite(sample.format_series(), sample.value)))
    } else if sample.value < 0.0 {
        Err(Error::failed(message::no_offset(sample.format_series())))
    } else {
        Ok(sample.value.ceil() as u64)
    }
}

fn sum_lags<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Result<u64> {
    samples.into_iter().try_fold(0_u64, |sum, sample| Ok(sum.saturating_add(parse_lag(sample)?)))
}

impl Exporter {
    /// The lag is the sum of the samples of `metric` at `url` that have all `labels`. Errors call the exporter `name`.
    pub fn new(
        http: HttpClient,
        name: String,
        url: Endpoint,
        metric: String,
        labels: BTreeMap<String, String>,
    ) -> Self {
        Self { http, name, url, metric, labels, timeout_cache: TimeoutCache::default() }
    }

    /// Whether `sample` has every configured label.
    fn matches_labels(&self, sample: &Sample) -> bool {
        self.labels.iter().all(|(name, value)| sample.labels.get(name) == Some(value))
    }

    /// Whether `sample` contradicts no configured label.
    fn agrees_with_labels(&self, sample: &Sample) -> bool {
        self.labels.iter().all(|(name, value)| sample.labels.get(name).is_none_or(|actual| actual == value))
    }

    /// Sums the samples of `metric` that contradict no configured label. Returns `None` if there are none.
    fn sum_metric(&self, metrics: &Metrics, metric: &str) -> Option<u64> {
        let samples = metrics.select_samples(metric).filter(|sample| self.agrees_with_labels(sample));
        samples.map(|sample| sample.value as u64).reduce(u64::saturating_add)
    }

    fn select_samples<'a>(&self, metrics: &'a Metrics, metric: &str) -> Vec<&'a Sample> {
        metrics.select_with_nan(metric).filter(|sample| self.matches_labels(sample)).collect()
    }

    /// The configured samples, of which there is at least one.
    fn select_lag_samples<'a>(&self, metrics: &'a Metrics) -> Result<Vec<&'a Sample>> {
        Some(self.select_samples(metrics, &self.metric))
            .filter(|samples| !samples.is_empty())
            .ok_or_else(|| Error::failed(message::metric_absent(&self.metric, &self.url.url)))
    }

    async fn fetch_metrics(&self) -> Result<Metrics> {
        Metrics::fetch(&self.http, &self.name, &self.url).await
    }

    async fn query_depth(&self) -> Result<QueueDepth> {
        let metrics = self.fetch_metrics().await?;
        let samples = self.select_lag_samples(&metrics)?;
        let ready_count = if self.metric.contains("kafka") {
            self.sum_kafka_lag(&metrics, samples)?
        } else {
            let retry_count = sum_lags(self.select_additional_retries(&metrics, &samples))?;
            sum_lags(samples)?.saturating_add(retry_count)
        };
        // Only kafka_exporter reports these two metrics. With other exporters the rates are unknown.
        let dequeued_total = self.sum_metric(&metrics, kafka::COMMITTED_OFFSET_METRIC);
        let consumer_count = self.sum_metric(&metrics, "kafka_consumergroup_members");
        Ok(QueueDepth {
            ready_count,
            consumer_count,
            enqueued_total: dequeued_total.map(|total| total.saturating_add(ready_count)),
            dequeued_total,
            max_staleness: self.get_max_staleness(),
            ..QueueDepth::default()
        })
    }
}

#[async_trait]
impl QueueReader for Exporter {
    async fn read_depth(&self) -> Result<QueueDepth> {
        self.timeout_cache.run_or_fail_fast(self.query_depth()).await
    }

    /// Kafka's transaction markers count as lag.
    fn is_depth_exact(&self) -> bool {
        false
    }

    async fn read_coverage(&self, _mapped_queues: &[&QueueConfig]) -> Result<Coverage> {
        self.timeout_cache.run_or_fail_fast(self.query_coverage()).await
    }
}
