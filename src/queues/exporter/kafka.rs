//! Kafka lag, which is known only if every partition is accounted for. kafka_exporter omits the lag of a partition
//! that has no leader, and reports -1 for one that has no committed offset.

use std::collections::{BTreeMap, HashMap};

use super::{Exporter, parse_lag, sum_lags};
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::scrape::{Metrics, Sample};

pub(super) const COMMITTED_OFFSET_METRIC: &str = "kafka_consumergroup_current_offset";
const PARTITION_LAG_METRIC: &str = "kafka_consumergroup_lag";
const TOPIC_LAG_METRIC: &str = "kafka_consumergroup_lag_sum";
const OLDEST_OFFSET_METRIC: &str = "kafka_topic_partition_oldest_offset";
const NEWEST_OFFSET_METRIC: &str = "kafka_topic_partition_current_offset";
/// Metrics with one sample for each partition of a topic, whichever group consumes it.
const PARTITION_METRICS: [&str; 4] =
    [OLDEST_OFFSET_METRIC, NEWEST_OFFSET_METRIC, "kafka_topic_partition_leader", "kafka_topic_partition_replicas"];
const GROUP_LABELS: [&str; 3] = ["consumergroup", "group", "group_id"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Subscription<'a> {
    group: Option<&'a str>,
    topic: &'a str,
}

impl<'a> Subscription<'a> {
    fn from_sample(sample: &'a Sample) -> Option<Self> {
        let group = GROUP_LABELS.iter().find_map(|label| sample.labels.get(label));
        Some(Self { group, topic: sample.labels.get("topic")? })
    }
}

fn parse_partition(sample: &Sample) -> Option<u32> {
    sample.labels.get("partition")?.parse().ok()
}

fn collect_by_partition(metrics: &Metrics, metric: &str, topic: &str) -> HashMap<u32, f64> {
    let samples = metrics.select_samples(metric).filter(|sample| sample.labels.get("topic") == Some(topic));
    samples.filter_map(|sample| Some((parse_partition(sample)?, sample.value))).collect()
}

/// The number of partitions that the topic's own metrics imply.
fn count_partitions(metrics: &Metrics, topic: &str) -> u32 {
    let declared =
        metrics.select_samples("kafka_topic_partitions").filter(|sample| sample.labels.get("topic") == Some(topic));
    let indexes = PARTITION_METRICS.iter().flat_map(|metric| collect_by_partition(metrics, metric, topic).into_keys());
    declared.map(|sample| sample.value as u32).chain(indexes.map(|index| index.saturating_add(1))).fold(0, u32::max)
}

/// The lag samples of one subscription, by partition.
#[derive(Default)]
struct PartitionLags<'a> {
    samples: HashMap<u32, Vec<&'a Sample>>,
    min_partition_count: u32,
}

impl Exporter {
    pub(super) fn sum_kafka_lag<'a>(&self, metrics: &'a Metrics, mut samples: Vec<&'a Sample>) -> Result<u64> {
        // The sum for a topic silently leaves out the same partitions.
        if self.metric == TOPIC_LAG_METRIC {
            let partition_samples = self.select_samples(metrics, PARTITION_LAG_METRIC);
            if !partition_samples.is_empty() {
                samples = partition_samples;
            }
        }
        let mut subscriptions = BTreeMap::<Subscription<'_>, PartitionLags<'_>>::new();
        for sample in &samples {
            let Some((subscription, partition)) = Subscription::from_sample(sample).zip(parse_partition(sample)) else {
                return sum_lags(samples.iter().copied());
            };
            let lags = subscriptions.entry(subscription).or_default();
            lags.samples.entry(partition).or_default().push(sample);
            lags.min_partition_count = lags.min_partition_count.max(partition.saturating_add(1));
        }
        // A committed offset is reported even where the lag is omitted.
        for sample in self.select_samples(metrics, COMMITTED_OFFSET_METRIC) {
            if let Some((subscription, partition)) = Subscription::from_sample(sample).zip(parse_partition(sample)) {
                let lags = subscriptions.entry(subscription).or_default();
                lags.min_partition_count = lags.min_partition_count.max(partition.saturating_add(1));
            }
        }
        subscriptions.iter().try_fold(0_u64, |sum, (subscription, lags)| {
            Ok(sum.saturating_add(self.sum_topic_lag(metrics, subscription.topic, lags)?))
        })
    }

    fn sum_topic_lag(&self, metrics: &Metrics, topic: &str, lags: &PartitionLags<'_>) -> Result<u64> {
        let oldest_offsets = collect_by_partition(metrics, OLDEST_OFFSET_METRIC, topic);
        let newest_offsets = collect_by_partition(metrics, NEWEST_OFFSET_METRIC, topic);
        let partitions = match self.labels.get("partition").and_then(|label| label.parse::<u32>().ok()) {
            Some(partition) => partition..partition.saturating_add(1),
            None => 0..count_partitions(metrics, topic).max(lags.min_partition_count),
        };
        let mut sum = 0_u64;
        for partition in partitions {
            let is_empty = oldest_offsets
                .get(&partition)
                .is_some_and(|oldest| *oldest >= 0.0 && newest_offsets.get(&partition) == Some(oldest));
            match lags.samples.get(&partition) {
                Some(samples) => {
                    for sample in samples.iter().filter(|sample| !(is_empty && sample.value == -1.0)) {
                        sum = sum.saturating_add(parse_lag(sample)?);
                    }
                }
                None if is_empty => {}
                None => return Err(Error::failed(i18n::queue::partition_lag_missing(&self.metric, partition, topic))),
            }
        }
        Ok(sum)
    }
}
