//! Each alert fires and clears at its default thresholds, and a healthy sale fires none.

use std::time::Duration;

use flashops::domain::{AlertKind, Units};
use strum::VariantArray;

use crate::support::simulator::SaleSimulator;

fn simulate_steady_sale(simulator: &mut SaleSimulator) {
    simulator.claim_units(100);
    simulator.consume_messages(5000, 5000);
}

/// Simulates a healthy minute, `start_fault`, a minute of `continue_fault`, `end_fault` and a recovery. Asserts that
/// only the alert `name` fires and then clears, and returns its message.
#[track_caller]
fn assert_fires_and_clears(
    name: &str,
    start_fault: fn(&mut SaleSimulator),
    continue_fault: fn(&mut SaleSimulator),
    end_fault: fn(&mut SaleSimulator),
) -> String {
    let mut simulator = SaleSimulator::new(1_000_000);
    simulator.advance_seconds(60, simulate_steady_sale);
    start_fault(&mut simulator);
    simulator.advance_seconds(9, continue_fault);
    assert_eq!(simulator.alert_transitions, [""; 0], "nothing fires before its hold time");
    simulator.advance_seconds(51, continue_fault);
    assert_eq!(simulator.alert_transitions, [format!("{name} fires")]);
    let message = simulator.model.alerts.iter_firing().next().unwrap().message.clone();
    end_fault(&mut simulator);
    simulator.advance_seconds(330, simulate_steady_sale);
    assert_eq!(simulator.alert_transitions, [format!("{name} fires"), format!("{name} clears")]);
    message
}

fn change_nothing(_: &mut SaleSimulator) {}

fn set_info(simulator: &mut SaleSimulator, name: &str, value: &str) {
    simulator.info.0.insert(name.into(), value.into());
}

#[test]
fn not_preloaded_fires_and_clears() {
    let add_upcoming_campaign = |simulator: &mut SaleSimulator| {
        let starts_at = Some(simulator.model.now + Duration::from_secs(7000));
        simulator.other_campaigns.push(flashops::domain::Campaign {
            id: "8".into(),
            starts_at,
            ends_at: None,
            ..simulator.campaign.clone()
        });
    };
    assert_fires_and_clears("not_preloaded", add_upcoming_campaign, simulate_steady_sale, |simulator| {
        simulator.other_campaigns[0].starts_at = Some(simulator.model.now + Duration::from_secs(9000))
    });
}

#[test]
fn counter_vanished_fires_and_clears() {
    assert_fires_and_clears(
        "counter_vanished",
        |simulator| simulator.counter = None,
        simulate_steady_sale,
        |simulator| simulator.counter = simulator.ledger.remaining.map(|units| units.0),
    );
}

#[test]
fn counter_rose_fires_and_clears() {
    let message = assert_fires_and_clears(
        "counter_rose",
        |simulator| simulator.counter = Some(1_000_000),
        simulate_steady_sale,
        change_nothing,
    );
    assert!(message.contains("5,900 units"), "{message}");
}

#[test]
fn negative_stock_fires_and_clears() {
    assert_fires_and_clears(
        "negative_stock",
        |simulator| simulator.ledger.remaining = Some(Units(-3)),
        change_nothing,
        |simulator| simulator.ledger.remaining = Some(simulator.ledger.unsold_units()),
    );
}

#[test]
fn oversold_fires_and_clears() {
    assert_fires_and_clears(
        "oversold",
        |simulator| simulator.ledger.confirmed = Units(1_000_000),
        change_nothing,
        |simulator| simulator.ledger.confirmed = Units::ZERO,
    );
}

#[test]
fn backlog_growing_fires_and_clears() {
    let claim_faster_than_consumers = |simulator: &mut SaleSimulator| {
        simulator.claim_units(300);
        simulator.consume_messages(100, 100);
    };
    assert_fires_and_clears("backlog_growing", change_nothing, claim_faster_than_consumers, change_nothing);

    let mut simulator = SaleSimulator::new(1_000_000);
    simulator.pool = (20, 14);
    simulator.advance_seconds(60, claim_faster_than_consumers);
    assert!(simulator.model.alerts.iter_firing().any(|alert| alert.message.ends_with("More consumers will not help.")));
}

#[test]
fn no_consumers_fires_and_clears() {
    let stop_consumers = |simulator: &mut SaleSimulator| {
        simulator.claim_units(5);
        simulator.queue.consumer_count = Some(0);
    };
    assert_fires_and_clears("no_consumers", stop_consumers, change_nothing, |simulator| {
        simulator.queue.consumer_count = Some(2)
    });
    let stop_uncounted_consumers = |simulator: &mut SaleSimulator| {
        simulator.claim_units(5);
        simulator.queue.consumer_count = None;
    };
    assert_fires_and_clears("no_consumers", stop_uncounted_consumers, change_nothing, change_nothing);
}

#[test]
fn orders_lost_fires_and_clears() {
    let drop_most_orders = |simulator: &mut SaleSimulator| {
        simulator.claim_units(100);
        simulator.consume_messages(100, 17);
    };
    let message = assert_fires_and_clears(
        "orders_lost",
        |simulator| simulator.load.deadlock_total = Some(1),
        drop_most_orders,
        change_nothing,
    );
    assert!(message.contains("deadlocks 0, prefetch 250"), "{message}");
}

#[test]
fn dead_letters_fires_and_clears() {
    assert_fires_and_clears(
        "dead_letters",
        |simulator| simulator.dead_letter_count = 2,
        simulate_steady_sale,
        |simulator| simulator.dead_letter_count = 0,
    );
}

#[test]
fn broker_blocked_fires_and_clears() {
    assert_fires_and_clears(
        "broker_blocked",
        |simulator| simulator.queue.blocked_reason = Some("alarm".into()),
        simulate_steady_sale,
        |simulator| simulator.queue.blocked_reason = None,
    );
}

#[test]
fn pool_full_fires_and_clears() {
    assert_fires_and_clears(
        "pool_full",
        |simulator| simulator.pool = (20, 14),
        simulate_steady_sale,
        |simulator| simulator.pool = (20, 0),
    );
    assert_fires_and_clears(
        "pool_full",
        |simulator| simulator.load.connection_count = Some(151),
        simulate_steady_sale,
        |simulator| simulator.load.connection_count = Some(100),
    );
}

#[test]
fn lock_waits_fires_and_clears() {
    assert_fires_and_clears(
        "lock_waits",
        |simulator| simulator.load.lock_wait_count = Some(40),
        simulate_steady_sale,
        |simulator| simulator.load.lock_wait_count = Some(3),
    );
    assert_fires_and_clears(
        "lock_waits",
        change_nothing,
        |simulator| simulator.load.deadlock_total = simulator.load.deadlock_total.map(|count| count + 1),
        change_nothing,
    );
}

#[test]
fn redis_at_risk_fires_and_clears() {
    assert_fires_and_clears(
        "redis_at_risk",
        |simulator| set_info(simulator, "evicted_keys", "12"),
        simulate_steady_sale,
        change_nothing,
    );
    assert_fires_and_clears(
        "redis_at_risk",
        |simulator| set_info(simulator, "run_id", "b"),
        simulate_steady_sale,
        change_nothing,
    );
    assert_fires_and_clears(
        "redis_at_risk",
        |simulator| set_info(simulator, "used_memory", "1000000000"),
        simulate_steady_sale,
        |simulator| set_info(simulator, "maxmemory", "0"),
    );
}

#[test]
fn slow_or_failing_fires_and_clears() {
    assert!(
        assert_fires_and_clears(
            "slow_or_failing",
            change_nothing,
            |simulator| simulator.request_counts[2] += 50,
            change_nothing
        )
        .contains("fails 100%")
    );
    assert!(
        assert_fires_and_clears(
            "slow_or_failing",
            change_nothing,
            |simulator| simulator.request_counts[1] += 50,
            change_nothing
        )
        .contains("takes 4s")
    );
}

#[test]
fn source_down_fires_and_clears() {
    assert_fires_and_clears(
        "source_down",
        |simulator| simulator.is_redis_down = true,
        change_nothing,
        |simulator| simulator.is_redis_down = false,
    );
}

#[test]
fn healthy_sale_fires_no_alert() {
    let mut simulator = SaleSimulator::new(100_000);
    let simulate_peak_load = |simulator: &mut SaleSimulator| {
        simulator.claim_units(5000);
        simulator.consume_messages(3000, 3000);
        simulator.pool = (20, 0);
    };
    simulator.advance_seconds(120, simulate_peak_load);
    assert_eq!(simulator.counter, Some(0));
    // The shop releases 900 unpaid units and gives them back a second later. Then flashops raises the counter by 40.
    simulator.advance_seconds(1, |simulator| {
        simulator.ledger.unpaid -= Units(900);
        simulator.ledger.released += Units(900);
        simulator.ledger.remaining = Some(Units(900));
    });
    simulator.advance_seconds(30, |simulator| simulator.counter = Some(900));
    simulator.advance_seconds(30, |simulator| (simulator.counter, simulator.moved) = (Some(940), 40));
    simulator.advance_seconds(400, change_nothing);
    assert_eq!(simulator.alert_transitions, [""; 0]);
}

#[test]
fn every_alert_links_to_runbook_section() {
    let runbook = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbook.md")).unwrap();
    let anchors: Vec<_> = runbook
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .map(|heading| heading.to_lowercase().replace(' ', "-"))
        .collect();
    for kind in AlertKind::VARIANTS {
        assert!(
            anchors.iter().any(|anchor| anchor == kind.runbook_anchor()) && runbook.contains(&format!("`{kind}`")),
            "{kind}"
        );
    }
}
