//! Webhook delivery under rate limits, kills and a failing state store.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::http::{MockDingTalk, MockHttpServer, start_http_server};
use crate::support::sql::format_china_time;
use crate::support::tutorial::build_state;
use crate::support::{Engine, TestEnvironment, wait_until};
use crate::watch::Watcher;

crate::on_each_engine!(alert_burst_is_merged_and_posted_once);

fn create_shop(engine: Engine, url: &str, format: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(engine, 5, &build_state(4, &[11], 4, &[11]));
    env.merge_config(&format!(
        "alerts = {{ webhook = '{url}', webhook_format = '{format}', hold = '0s', trend = '1s' }}"
    ));
    env
}

fn wait_for_lines(robot: &MockDingTalk, line_count: usize) -> Vec<String> {
    wait_until("the lines are accepted", || Some(robot.get_accepted_lines()).filter(|lines| lines.len() >= line_count))
}

fn alert_burst_is_merged_and_posted_once(engine: Engine) {
    let robot = MockDingTalk::start();
    let mut env = create_shop(engine, &robot.get_url(), "dingtalk");
    if engine != Engine::Sqlite {
        env.merge_config(&format!("state.url = '{}'", env.sql.url));
        env.run_command("migrate").assert_exit_code(0);
    }
    let rows: Vec<_> =
        (100..130).map(|id| format!("({id}, 5, {}, {})", format_china_time(60), format_china_time(120))).collect();
    env.sql.execute(&format!("INSERT INTO voucher_stock VALUES {}", rows.join(", ")));
    let watchers = [Watcher::start(&env), Watcher::start(&env)];
    wait_for_lines(&robot, 30);

    // The outbox is ordered, so a duplicate would arrive before this alert.
    for watcher in &watchers {
        watcher.wait_for_event(json!({ "alert": "not_preloaded", "subject": "129" }));
    }
    env.run_redis_commands("DEL seckill:stock:7");
    let lines = wait_until("the last alert is accepted", || {
        Some(robot.get_accepted_lines()).filter(|lines| lines.iter().any(|line| line.contains("counter_vanished")))
    });
    for id in 100..130 {
        let expected = format!("flashops firing not_preloaded: Campaign {id} ");
        assert_eq!(lines.iter().filter(|line| line.starts_with(&expected)).count(), 1, "{id}: {lines:#?}");
    }
    assert!(robot.get_request_count() < 10, "{}", robot.get_request_count());
}

#[test]
fn undelivered_alert_survives_kill_during_retries() {
    let robot = MockDingTalk::start();
    robot.set_blocked(true);
    let env = create_shop(Engine::Sqlite, &robot.get_url(), "dingtalk");
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    let first_watcher = Watcher::start(&env);
    let error = first_watcher.wait_for_event(json!({ "event": "error" }));
    assert!(error["message"].as_str().unwrap().contains("rate limit: code: 130101"), "{error}");
    drop(first_watcher);

    env.sql.execute("UPDATE voucher_stock SET stock = 4");
    robot.set_blocked(false);
    let _second_watcher = Watcher::start(&env);
    let lines = wait_for_lines(&robot, 2);
    assert!(lines[0].starts_with("flashops firing negative_stock: The ledger of campaign 7 has -1"), "{lines:?}");
    assert!(lines[1].starts_with("flashops cleared negative_stock"), "{lines:?}");
}

#[test]
fn alert_posted_during_state_outage_is_cleared_afterwards() {
    let webhook = MockHttpServer::start("ok");
    let mut env = create_shop(Engine::Postgres, &webhook.url(), "json");
    env.merge_config(&format!("state.url = '{}'", env.sql.url));
    env.run_command("migrate").assert_exit_code(0);
    env.sql.execute("ALTER TABLE flashops_alerts RENAME TO saved_alerts");
    env.run_redis_commands("DEL seckill:stock:7");
    let _watcher = Watcher::start(&env);
    let wait_for_post = |state: &str| {
        wait_until(state, || {
            webhook.get_posts().into_iter().find(|post| post["alert"] == "counter_vanished" && post["state"] == state)
        })
    };
    wait_for_post("firing");
    env.sql.execute("ALTER TABLE saved_alerts RENAME TO flashops_alerts");
    env.run_redis_commands("SET seckill:stock:7 4");
    wait_for_post("cleared");
}

#[test]
fn event_rejected_six_times_is_dropped_and_later_events_are_posted() {
    let posts = Arc::<Mutex<Vec<Value>>>::default();
    let shared_posts = posts.clone();
    let handle_request = move |body: String| async move {
        let event: Value = serde_json::from_str(&body).unwrap();
        let is_rejected = event["state"] == "firing";
        let mut posts = shared_posts.lock().unwrap();
        posts.push(event);
        StatusCode::from_u16(if is_rejected { [400, 413, 422][posts.len() % 3] } else { 200 }).unwrap()
    };
    let port = start_http_server(axum::Router::new().fallback(handle_request));
    let env = create_shop(Engine::Sqlite, &format!("http://127.0.0.1:{port}/"), "json");
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    let watcher = Watcher::start(&env);
    watcher.wait_for_event(json!({ "alert": "negative_stock", "state": "firing" }));
    env.sql.execute("UPDATE voucher_stock SET stock = 4");

    // The retry delays total 53 seconds, so each request gets its own timeout.
    for post_count in 1..=7 {
        wait_until("the next request arrives", || (posts.lock().unwrap().len() >= post_count).then_some(()));
    }
    let posts = posts.lock().unwrap().clone();
    assert!(posts.iter().all(|post| post["alert"] == "negative_stock"), "{posts:?}");
    let states: Vec<_> = posts.iter().map(|post| post["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["firing", "firing", "firing", "firing", "firing", "firing", "cleared"]);
    wait_until("the drop is logged", || {
        let expected = "rejected the `negative_stock` event as invalid 6 times";
        watcher.get_events().into_iter().find(|event| event["message"].to_string().contains(expected))
    });
    env.run_command("audit").assert_exit_code(0).assert_output_contains("negative_stock");
}
