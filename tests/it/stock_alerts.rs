//! `pause_undone`, `oversell_ahead` and service metrics, on real stores.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::TestEnvironment;
use crate::support::http::MockHttpServer;
use crate::support::pty::Terminal;
use crate::support::tutorial::{CANCELLED, COUNTER, PAID, build_state, create_sqlite_sale};
use crate::watch::Watcher;

/// Returns campaign 7 with a total of 3,000, 367 orders and a counter of 2,633.
fn create_shop() -> TestEnvironment {
    let buyers: Vec<u64> = (1..=367).collect();
    create_sqlite_sale(3000, &build_state(2633, &buyers, 2633, &buyers))
}

fn enqueue_claims(env: &TestEnvironment, campaign_id: u32, claim_count: u32) {
    let mut pipeline = redis::pipe();
    for buyer in 0..claim_count {
        pipeline
            .cmd("XADD")
            .arg("stream.orders")
            .arg("*")
            .arg("voucherId")
            .arg(campaign_id)
            .arg("userId")
            .arg(buyer + 1000);
    }
    pipeline.exec(&mut env.connect_redis()).unwrap();
}

fn read_status(env: &TestEnvironment) -> Value {
    env.run_command("status 7 --json").assert_exit_code(0).parse_json()
}

fn find_alert_message<'a>(status: &'a Value, name: &str) -> Option<&'a str> {
    status["alerts"].as_array().unwrap().iter().find(|alert| alert["alert"] == name)?["message"].as_str()
}

#[test]
fn counter_reset_during_pause_raises_pause_undone() {
    // With 100 parked units, the sum of both keys stays below the total.
    for remaining in [2633, 100] {
        let buyers: Vec<u64> = (1..=3000 - remaining as u64).collect();
        let mut env = create_sqlite_sale(3000, &build_state(remaining, &buyers, remaining, &buyers));
        env.merge_config("alerts.hold = '0s'");
        env.run_command("campaign pause 7 --yes").assert_exit_code(0);
        assert_eq!(read_status(&env)["alerts"], json!([]));
        let mut terminal = Terminal::start(&env.build_command(""), 140, 40);
        terminal.wait_for_text("Enter watch").press_keys("2").wait_for_text("· paused");

        env.run_redis_commands(&format!("SET {COUNTER} {remaining}"));
        let status = read_status(&env);
        assert_eq!(status["campaigns"][0]["paused"], false);
        assert_eq!(status["campaigns"][0]["pause_undone"], true);
        assert!(find_alert_message(&status, "pause_undone").unwrap().contains("was undone"), "{status}");
        env.run_command("status 7")
            .assert_output_contains("pause undone")
            .assert_output_contains("Pause again")
            .assert_output_excludes("paused")
            .assert_output_excludes("parked");
        terminal.wait_for_text("· pause undone").wait_for_text("was undone").wait_for_text_removed("parked");
    }
}

#[test]
fn give_back_during_pause_is_not_reported_as_restart() {
    let env = create_shop();
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    env.set_order_status(1, CANCELLED);
    env.sql.execute("UPDATE voucher_stock SET stock = stock + 1");
    env.run_redis_commands(&format!("INCR {COUNTER}"));
    let status = read_status(&env);
    assert_eq!(status["campaigns"][0]["paused"], true);
    let message = find_alert_message(&status, "pause_undone").unwrap();
    assert!(message.contains("1 unit on sale during its pause") && !message.contains("restart"), "{message}");
}

#[test]
fn backlog_beyond_stock_raises_oversell_ahead() {
    let mut env = create_shop();
    env.remove_config_key("shop.holders");
    env.merge_config("alerts.hold = '0s'");
    let mut terminal = Terminal::start(&env.build_command(""), 140, 40);
    terminal.wait_for_text("Enter watch").press_keys("2").wait_for_text("in flight 0");
    enqueue_claims(&env, 7, 200);
    let status = read_status(&env);
    assert_eq!(status["campaigns"][0]["in_flight_units"], 200);
    assert_eq!(status["campaigns"][0]["backlog"], 200);
    let message = find_alert_message(&status, "oversell_ahead").unwrap();
    assert!(message.contains("oversell of 200 units") && message.contains("campaign pause 7"), "{message}");
    terminal.wait_for_text("in flight 200").wait_for_text("heading for an oversell");

    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    assert_eq!(find_alert_message(&read_status(&env), "oversell_ahead"), None);
}

#[test]
fn shared_backlog_counts_only_when_it_can_be_attributed() {
    let mut env = create_shop();
    env.merge_config("queues = [{ name = 'orders', kind = 'stream', key = 'stream.orders', group = 'g1' }]");
    enqueue_claims(&env, 8, 200);
    assert!(find_alert_message(&read_status(&env), "oversell_ahead").is_some(), "campaign 7 is the only producer");

    env.add_campaign(8, 500, -10);
    let status = read_status(&env);
    assert_eq!(find_alert_message(&status, "oversell_ahead"), None);
    assert_eq!(status["campaigns"][0]["in_flight_units"], Value::Null);

    env.merge_config("queues = [{ name = 'orders', kind = 'stream', key = 'stream.orders', group = 'g1', fields = { campaign = 'voucherId' } }]");
    let status = read_status(&env);
    assert_eq!(find_alert_message(&status, "oversell_ahead"), None);
    assert_eq!(status["campaigns"][0]["in_flight_units"], 0);
}

#[test]
fn healthy_sale_at_full_speed_raises_no_oversell_ahead() {
    let mut env = create_sqlite_sale(10_000_000, &build_state(10_000_000, &[], 10_000_000, &[]));
    env.remove_config_key("shop.holders");
    env.merge_config("alerts = { hold = '0s', check_totals_every = '1s' }");
    let watcher = Watcher::start(&env);
    let is_finished = AtomicBool::new(false);
    let statuses = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut outputs = Vec::new();
            let started_at = std::time::Instant::now();
            while (outputs.len() < 20 || watcher.get_events().len() < 6)
                && started_at.elapsed() < crate::support::TEST_TIMEOUT
            {
                outputs.push(env.run_command("status 7 --json"));
            }
            is_finished.store(true, Relaxed);
            outputs
        });
        // The queue always holds at least 50 claims, and each round settles 5.
        env.run_redis_commands(&format!("DECRBY {COUNTER} 50"));
        enqueue_claims(&env, 7, 50);
        for round in (0..).take_while(|_| !is_finished.load(Relaxed)) {
            env.run_redis_commands(&format!("DECRBY {COUNTER} 5"));
            enqueue_claims(&env, 7, 5);
            env.run_redis_commands("XREADGROUP GROUP g1 c1 COUNT 5 NOACK STREAMS stream.orders >");
            let rows: Vec<_> = (round * 5..round * 5 + 5).map(|id| format!("({id}, {id}, 7, {PAID}, NULL)")).collect();
            env.sql.execute(&format!(
                "INSERT INTO voucher_order VALUES {}; UPDATE voucher_stock SET stock = stock - 5",
                rows.join(", ")
            ));
        }
        reader.join().unwrap()
    });
    assert!(statuses.last().unwrap().parse_json()["campaigns"][0]["live_units"].as_i64() > Some(50));
    for status in statuses {
        status.assert_output_excludes("oversell_ahead");
    }
    assert!(!watcher.get_events().iter().any(|event| event["alert"] == "oversell_ahead"));

    env.run_redis_commands(&format!("INCRBY {COUNTER} 1"));
    watcher.wait_for_event(json!({ "alert": "oversell_ahead", "state": "firing" }));
}

#[test]
fn scheduler_queue_is_no_full_pool_and_outcome_case_is_ignored() {
    let format_page = |claim_count: u32| {
        format!(
            "executor_active_threads{{name=\"taskScheduler\"}} 0\nexecutor_queued_tasks{{name=\"taskScheduler\"}} 2\n\
             executor_pool_max_threads{{name=\"taskScheduler\"}} 2.147483647E9\n\
             claims_total{{outcome=\"SUCCESS\"}} {claim_count}\nclaims_total{{outcome=\"SOLD_OUT\"}} {claim_count}\n"
        )
    };
    let site = MockHttpServer::start(&format_page(0));
    let mut env = create_shop();
    env.merge_config(&format!("services = [{{ name = 'api', metrics = '{}' }}]", site.url()));
    let status = read_status(&env);
    assert_eq!(status["pools"][0], json!({ "name": "api", "used": 0, "limit": null, "waiting": 2 }));
    assert_eq!(status["alerts"], json!([]));

    let mut terminal = Terminal::start(&env.build_command(""), 140, 40);
    terminal.wait_for_text("Enter watch").press_keys("2").wait_for_text("No claims just now");
    site.set_page(&format_page(40));
    terminal.wait_for_text("50% succeed");
}
