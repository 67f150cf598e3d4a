//! RocketMQ's retry and dead-letter topics, which the lag of a consumer group leaves out.

use std::time::Duration;

use super::{Exporter, sum_lags};
use crate::error::Result;
use crate::i18n;
use crate::queues::{Coverage, CoverageGap};
use crate::stores::scrape::{Metrics, Sample};

/// rocketmq-exporter collects once a minute. The margin is for the collection itself.
const EXPORTER_STALENESS: Duration = Duration::from_secs(65);
const EXPORTER_RETRY_METRIC: &str = "rocketmq_group_retrydiff";
const EXPORTER_DEAD_LETTER_METRIC: &str = "rocketmq_group_dlqdiff";

#[derive(Clone, Copy, PartialEq, Eq)]
enum MetricSource {
    /// The separate rocketmq-exporter.
    Exporter,
    /// A RocketMQ 5 broker's own endpoint.
    Broker,
}

fn has_same_label(sample: &Sample, other: &Sample, label: &str) -> bool {
    sample.labels.get(label) == other.labels.get(label)
}

impl Exporter {
    fn detect_source(&self) -> Option<MetricSource> {
        match self.metric.as_str() {
            "rocketmq_group_diff" | EXPORTER_RETRY_METRIC | EXPORTER_DEAD_LETTER_METRIC => Some(MetricSource::Exporter),
            metric if metric.starts_with("rocketmq_consumer_") => Some(MetricSource::Broker),
            _ => None,
        }
    }

    pub(super) fn get_max_staleness(&self) -> Duration {
        if self.detect_source() == Some(MetricSource::Exporter) { EXPORTER_STALENESS } else { Duration::ZERO }
    }

    /// The samples that count the retries of the consumer group of `lag_sample`.
    fn select_retries<'a>(&self, metrics: &'a Metrics, lag_sample: &Sample) -> Vec<&'a Sample> {
        match self.detect_source() {
            // Their `topic` label is the group's retry topic.
            Some(MetricSource::Exporter) => metrics
                .select_with_nan(EXPORTER_RETRY_METRIC)
                .filter(|sample| has_same_label(sample, lag_sample, "group"))
                .collect(),
            // A broker reports `is_retry="true"` for pop consumers only.
            Some(MetricSource::Broker) => metrics
                .select_with_nan(&self.metric)
                .filter(|sample| sample.labels.get("is_retry") == Some("true"))
                .filter(|sample| {
                    ["consumer_group", "topic"].iter().all(|label| has_same_label(sample, lag_sample, label))
                })
                .collect(),
            None => Vec::new(),
        }
    }

    /// The retry samples that are not among `lag_samples`, each once.
    pub(super) fn select_additional_retries<'a>(
        &self,
        metrics: &'a Metrics,
        lag_samples: &[&'a Sample],
    ) -> Vec<&'a Sample> {
        let mut retries: Vec<&Sample> = Vec::new();
        for retry in lag_samples.iter().flat_map(|sample| self.select_retries(metrics, sample)) {
            if !retries.iter().chain(lag_samples).any(|counted| std::ptr::eq(*counted, retry)) {
                retries.push(retry);
            }
        }
        retries
    }

    /// Only RocketMQ keeps claims outside of the configured lag, so no metrics are fetched for another broker.
    pub(super) async fn query_coverage(&self) -> Result<Coverage> {
        if self.detect_source().is_none() {
            return Ok(Coverage::default());
        }
        let metrics = self.fetch_metrics().await?;
        let lag_samples = self.select_lag_samples(&metrics)?;
        let mut coverage = Coverage { max_staleness: self.get_max_staleness(), ..Coverage::default() };
        if let Some(sample) = lag_samples.iter().find(|sample| self.select_retries(&metrics, sample).is_empty()) {
            coverage.gaps.push(CoverageGap::Unreadable(i18n::queue::retries_unreported(sample.format_series())));
        } else if self.detect_source() == Some(MetricSource::Exporter) {
            // A retry waits in the broker's schedule topic, for up to two hours, before it enters the retry topic.
            coverage.gaps.push(CoverageGap::Unreadable(i18n::queue::delayed_retries_unreported(EXPORTER_RETRY_METRIC)));
        }
        for sample in metrics.select_with_nan(EXPORTER_DEAD_LETTER_METRIC) {
            if lag_samples.iter().any(|lag_sample| has_same_label(sample, lag_sample, "group")) {
                let topic = sample.labels.get("topic").unwrap_or(EXPORTER_DEAD_LETTER_METRIC);
                match sum_lags([sample])? {
                    0 => coverage.empty_locations.push(topic.into()),
                    count => coverage.gaps.push(CoverageGap::Occupied(i18n::queue::dead_letter_topic_occupied(
                        topic,
                        i18n::format_message_count(count),
                    ))),
                }
            }
        }
        Ok(coverage)
    }
}
