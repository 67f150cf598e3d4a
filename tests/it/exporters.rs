//! Kafka and RocketMQ lag from pages that are incomplete or stale.

use std::assert_matches;
use std::time::Duration;

use flashops::queues::{Coverage, CoverageGap};

use crate::queues::{read_coverage, read_queue_depth};
use crate::support::http::MockHttpServer;
use crate::support::tutorial::{COUNTER, build_state};
use crate::support::{Engine, TestEnvironment};

fn create_shop(exporter: &MockHttpServer, metric: &str, labels: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(4, &[11], 4, &[11]));
    env.merge_config(&format!(
        "queues = [{{ name = 'q', kind = 'prometheus', url = '{}', metric = '{metric}', labels = {{ {labels} }} }}]",
        exporter.url()
    ));
    env
}

/// Returns the metrics of a topic with two partitions. Partition 0 has no lag, and `samples` are the metric names and
/// values of partition 1.
fn build_kafka_page(samples: &[(&str, &str)]) -> String {
    let mut page = "kafka_topic_partitions{topic=\"t\"} 2\n\
                    kafka_consumergroup_lag{consumergroup=\"g\",topic=\"t\",partition=\"0\"} 0\n\
                    kafka_consumergroup_lag_sum{consumergroup=\"g\",topic=\"t\"} 0\n"
        .to_owned();
    for (metric, value) in samples {
        let group = if metric.starts_with("consumergroup") { "consumergroup=\"g\"," } else { "" };
        page += &format!("kafka_{metric}{{{group}topic=\"t\",partition=\"1\"}} {value}\n");
    }
    page
}

#[test]
fn kafka_lag_requires_every_partition() {
    let lag = "consumergroup_lag";
    let oldest = "topic_partition_oldest_offset";
    let newest = "topic_partition_current_offset";
    for metric in ["kafka_consumergroup_lag", "kafka_consumergroup_lag_sum"] {
        let exporter = MockHttpServer::start(&build_kafka_page(&[(lag, "0")]));
        let env = create_shop(&exporter, metric, "consumergroup = 'g'");
        assert_eq!(read_coverage(&env), Coverage::default());
        env.run_redis_commands(&format!("DECR {COUNTER}"));
        assert_eq!(env.reconcile_to_plan("7"), ["counter_low 1"]);
        let cases: [(&[_], _); 4] = [
            (&[], "no sample for partition 1 of topic t"),
            (&[(lag, "NaN")], "is NaN"),
            (&[(lag, "+Inf")], "is inf"),
            (&[(lag, "-1"), (oldest, "3"), (newest, "8")], "no committed offset"),
        ];
        for (samples, expected) in cases {
            exporter.set_page(&build_kafka_page(samples));
            env.run_command("status").assert_exit_code(5).assert_output_contains(expected);
            env.run_command("apply plan.json --yes").assert_exit_code(4);
        }
        exporter.set_page(&build_kafka_page(&[(lag, "-1"), (oldest, "8"), (newest, "8")]));
        assert_eq!(read_queue_depth(&env)[0], 0);
        env.apply_plan();
    }
}

#[test]
fn generic_metric_has_no_coverage_gap_and_rejects_nan() {
    let exporter = MockHttpServer::start("backlog{shard=\"1\"} 2\nbacklog{shard=\"2\"} 3\n");
    let env = create_shop(&exporter, "backlog", "");
    assert_eq!(read_queue_depth(&env)[0], 5);
    assert_eq!(read_coverage(&env), Coverage::default());
    exporter.set_page("backlog{shard=\"1\"} 0\nbacklog{shard=\"2\"} NaN\n");
    env.run_command("status").assert_exit_code(5).assert_output_contains("is NaN");
}

#[test]
fn rocketmq_exporter_is_stale_and_counts_retries() {
    let lag =
        "rocketmq_group_diff{group=\"g\",topic=\"t\"} 1\nrocketmq_group_retrydiff{group=\"x\",topic=\"%RETRY%x\"} 9\n";
    let exporter = MockHttpServer::start(lag);
    let env = create_shop(&exporter, "rocketmq_group_diff", "group = 'g', topic = 't'");
    assert_matches!(&read_coverage(&env).gaps[..], [CoverageGap::Unreadable(_)]);

    let with_retries = format!("{lag}rocketmq_group_retrydiff{{group=\"g\",topic=\"%RETRY%g\"}} 4\n");
    exporter.set_page(&with_retries);
    assert_eq!(read_queue_depth(&env)[0], 5);
    let coverage = read_coverage(&env);
    assert_matches!(&coverage.gaps[..], [CoverageGap::Unreadable(text)] if text.contains("waiting for its delay"));
    assert!(coverage.max_staleness >= Duration::from_secs(60));

    exporter.set_page(&format!("{with_retries}rocketmq_group_dlqdiff{{group=\"g\",topic=\"%DLQ%g\"}} 2\n"));
    assert_matches!(&read_coverage(&env).gaps[..], [_, CoverageGap::Occupied(text)] if text.contains("%DLQ%g holds 2"));
}

#[test]
fn rocketmq_5_coverage_requires_retry_samples() {
    let metric = "rocketmq_consumer_lag_messages";
    let format_sample = |is_retry: bool, value: u8| {
        format!("{metric}{{consumer_group=\"g\",topic=\"t\",is_retry=\"{is_retry}\"}} {value}\n")
    };
    for labels in ["consumer_group = 'g'", "consumer_group = 'g', is_retry = 'false'"] {
        let exporter = MockHttpServer::start(&format_sample(false, 0));
        let env = create_shop(&exporter, metric, labels);
        assert_matches!(&read_coverage(&env).gaps[..], [CoverageGap::Unreadable(text)] if text.contains("%RETRY%"));
        exporter.set_page(&(format_sample(false, 1) + &format_sample(true, 2)));
        assert_eq!(read_coverage(&env), Coverage::default());
        assert_eq!(read_queue_depth(&env)[0], 3);
    }
}
