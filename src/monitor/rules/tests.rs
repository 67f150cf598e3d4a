//! The thresholds of the rules, evaluated at one instant. The integration tests cover firing and clearing over time.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::config::{ATTACHED_STARTER_CONFIG, Config};
use crate::domain::{Campaign, Counter, CounterState};
use crate::error::Error;
use crate::monitor::StockProjection;
use crate::queues::QueueDepth;
use crate::stores::sql::Dialect;
use crate::stores::sql::server::ServerLoad;

const INTERVAL: Duration = Duration::from_secs(1);

fn get_test_time() -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000)
}

/// Returns a state with the default thresholds, one claim queue, one open campaign of 100 units, and no readings.
fn build_monitor() -> MonitorState {
    let config = Config::parse(ATTACHED_STARTER_CONFIG, Path::new("config.toml"), &|_| None).unwrap();
    let mut monitor = MonitorState::new(Arc::new(config), Dialect::MySql);
    let campaign = Campaign { id: "7".into(), total: Some(Units(100)), ..Campaign::default() };
    monitor.campaigns.push(CampaignState::new(campaign, true));
    monitor
}

/// Asserts that the rules yield exactly the `expected` alert, or none.
#[track_caller]
fn assert_alert(monitor: &MonitorState, expected: Option<Kind>, case: &str) {
    let actual: Vec<_> = evaluate_rules(monitor, get_test_time()).iter().map(|alert| alert.kind).collect();
    assert_eq!(actual, expected.as_slice(), "{case}");
}

#[test]
fn missing_counter_alert_depends_on_phase_and_sales() {
    let now = get_test_time();
    let hour = Duration::from_secs(3600);
    for (case, starts_at, confirmed_units, expected) in [
        ("open with orders", now, 1, Some(Kind::CounterVanished)),
        ("open without orders", now, 0, Some(Kind::NotPreloaded)),
        ("starts at preload_within", now + 2 * hour, 0, Some(Kind::NotPreloaded)),
        ("starts after preload_within", now + 2 * hour + INTERVAL, 0, None),
        ("ended", now - hour, 1, None),
    ] {
        let mut monitor = build_monitor();
        let state = &mut monitor.campaigns[0];
        state.campaign.starts_at = Some(starts_at);
        state.campaign.ends_at = Some(starts_at + hour);
        let mut ledger = state.campaign.build_empty_ledger();
        ledger.confirmed = Units(confirmed_units);
        state.ledger.record_result(Ok(ledger), now, INTERVAL);
        state.counter.record_result(Ok(CounterState::Missing), now, INTERVAL);
        assert_alert(&monitor, expected, case);
    }
}

#[test]
fn pause_undone_requires_units_on_sale_before_campaign_end() {
    for (case, on_sale, ends_at, expected) in [
        ("paused", 0, None, None),
        ("units on sale", 1, None, Some(Kind::PauseUndone)),
        ("ended", 1, Some(get_test_time()), None),
    ] {
        let mut monitor = build_monitor();
        let counter = Counter { on_sale: Units(on_sale), parked: Some(Units(50)), ..Counter::default() };
        monitor.campaigns[0].campaign.ends_at = ends_at;
        monitor.campaigns[0].counter.record_result(Ok(CounterState::Present(counter)), get_test_time(), INTERVAL);
        assert_alert(&monitor, expected, case);
    }
}

#[test]
fn oversell_ahead_counts_queued_units_but_not_parked_units() {
    for (case, on_sale, queued, parked, expected) in [
        ("equal to available", 60, 40, None, None),
        ("one above available", 60, 41, None, Some(Kind::OversellAhead)),
        ("queue alone", 0, 101, None, Some(Kind::OversellAhead)),
        ("parked surplus", 0, 40, Some(Units(100)), None),
    ] {
        let mut monitor = build_monitor();
        monitor.campaigns[0].projection = Some(StockProjection {
            on_sale: Units(on_sale),
            parked,
            queued: Units(queued),
            has_uncounted_messages: false,
            available: Units(100),
            released: Units::ZERO,
        });
        assert_alert(&monitor, expected, case);
    }
}

#[test]
fn backlog_growing_requires_growth_in_both_half_windows_and_minimum_depth() {
    for (backlogs, expected) in [
        ([10, 500, 1000], Some(Kind::BacklogGrowing)),
        ([10, 500, 999], None),
        ([10, 2000, 2000], None),
        ([2000, 2000, 3000], None),
    ] {
        let mut monitor = build_monitor();
        for (age_seconds, ready) in [30, 15, 0].into_iter().zip(backlogs) {
            let depth = QueueDepth { ready_count: ready, consumer_count: Some(1), ..QueueDepth::default() };
            monitor.queues[0].record_result(Ok(depth), get_test_time() - Duration::from_secs(age_seconds), INTERVAL);
        }
        assert_alert(&monitor, expected, &format!("{backlogs:?}"));
    }
}

#[test]
fn lock_waits_threshold_is_inclusive() {
    for (lock_waits, expected) in [(None, None), (Some(19), None), (Some(20), Some(Kind::LockWaits))] {
        let mut monitor = build_monitor();
        monitor.database_load.record_result(
            Ok(ServerLoad { lock_wait_count: lock_waits, ..ServerLoad::default() }),
            get_test_time(),
            INTERVAL,
        );
        assert_alert(&monitor, expected, &format!("{lock_waits:?}"));
    }
}

#[test]
fn source_down_reports_each_distinct_error_once() {
    for (queue_error, expected_count) in [("connection refused", 1), ("wrong key type", 2)] {
        let mut monitor = build_monitor();
        monitor.redis_latency.record_result(Err(Error::failed("connection refused".into())), get_test_time(), INTERVAL);
        monitor.queues[0].record_result(Err(Error::failed(queue_error.into())), get_test_time(), INTERVAL);
        let kinds: Vec<_> = evaluate_rules(&monitor, get_test_time()).iter().map(|alert| alert.kind).collect();
        assert_eq!(kinds, vec![Kind::SourceDown; expected_count], "{queue_error}");
    }
}
