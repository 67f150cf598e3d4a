//! `flashops watch`.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{MockHttpServer, create_http_client};
use crate::support::sql::{RUNTIME, format_china_time};
use crate::support::tutorial::build_state;
use crate::support::{Engine, TestEnvironment, wait_until};

pub struct Watcher {
    child: Child,
    events: Arc<Mutex<Vec<Value>>>,
}

impl Watcher {
    pub fn start(env: &TestEnvironment) -> Self {
        let mut child = env.build_command("watch --listen 127.0.0.1:0").spawn().unwrap();
        let events = Arc::<Mutex<Vec<Value>>>::default();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let shared = events.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| shared.lock().unwrap().push(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        Self { child, events }
    }

    /// Waits for an event that has all of `fields`, and returns it.
    #[track_caller]
    pub fn wait_for_event(&self, fields: Value) -> Value {
        let has_fields = |event: &&Value| fields.as_object().unwrap().iter().all(|(name, value)| event[name] == *value);
        wait_until(&fields.to_string(), || self.events.lock().unwrap().iter().find(has_fields).cloned())
    }

    pub fn get_events(&self) -> Vec<Value> {
        self.events.lock().unwrap().clone()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn create_watched_shop(webhook: &MockHttpServer) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(4, &[11], 4, &[11]));
    env.merge_config(&format!("alerts = {{ webhook = '{}?token=secret', hold = '0s', trend = '1s' }}", webhook.url()));
    env
}

#[test]
fn two_watchers_post_each_transition_once() {
    let webhook = MockHttpServer::start("ok");
    let env = create_watched_shop(&webhook);
    let watchers = [Watcher::start(&env), Watcher::start(&env)];
    let metrics = watchers[0].wait_for_event(json!({ "event": "started" }))["metrics"].as_str().unwrap().to_owned();
    let scrape_metrics =
        || RUNTIME.block_on(async { create_http_client().get(&metrics).send().await.unwrap().text().await.unwrap() });
    wait_until("the counter is served", || {
        scrape_metrics().contains("flashops_campaign_counter_units{campaign=\"7\"} 4").then_some(())
    });

    env.run_redis_commands("DEL seckill:stock:7");
    for watcher in &watchers {
        watcher.wait_for_event(json!({ "alert": "counter_vanished", "state": "firing" }));
    }
    assert!(
        scrape_metrics().contains("flashops_alert_firing{alert=\"counter_vanished\",subject=\"7\"} 1")
            && !scrape_metrics().contains("counter_units{")
    );
    assert_eq!(env.read_state().0, None, "it never repairs");
    env.run_redis_commands("SET seckill:stock:7 4");
    for watcher in &watchers {
        watcher.wait_for_event(json!({ "alert": "counter_vanished", "state": "cleared" }));
    }

    // A later alert proves that both watchers have processed the first one.
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    for watcher in &watchers {
        watcher.wait_for_event(json!({ "alert": "negative_stock" }));
    }
    let posts = wait_until("three posts", || Some(webhook.get_posts()).filter(|posts| posts.len() >= 3));
    let posted: Vec<_> = posts.iter().map(|post| json!([post["alert"], post["state"]])).collect();
    assert_eq!(
        json!(posted),
        json!([["counter_vanished", "firing"], ["counter_vanished", "cleared"], ["negative_stock", "firing"]])
    );
    assert_eq!(posts[0]["runbook"], "docs/runbook.md#redis-lost-its-data");
    let timeline = wait_until("the audit log has every transition", || {
        Some(env.read_audit_entries()).filter(|entries| entries.len() >= 4)
    });
    assert_eq!(timeline.len(), 4);
}

#[test]
fn alert_resolved_while_unwatched_is_cleared_on_start() {
    let webhook = MockHttpServer::start("ok");
    let env = create_watched_shop(&webhook);
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    let first = Watcher::start(&env);
    wait_until("the alert is posted", || webhook.get_posts().pop());
    drop(first);
    env.sql.execute("UPDATE voucher_stock SET stock = 4");
    let _second = Watcher::start(&env);
    // Delivery is at least once: a watcher that is killed just after a post leaves it in the outbox.
    let find_other_post = || {
        let posts = webhook.get_posts();
        posts.iter().find(|post| **post != posts[0]).cloned()
    };
    assert_eq!(wait_until("a different post", find_other_post)["state"], "cleared");
}

#[test]
fn webhook_uses_service_format_and_retries_rejection() {
    for (format, pointer, error_field) in [
        ("slack", "/text", None),
        ("dingtalk", "/text/content", Some("errcode")),
        ("feishu", "/content/text", Some("code")),
    ] {
        let webhook =
            MockHttpServer::start(&error_field.map_or("ok".into(), |code| json!({ code: 310000 }).to_string()));
        let mut env = create_watched_shop(&webhook);
        env.merge_config(&format!("alerts.webhook_format = '{format}'"));
        env.sql.execute("UPDATE voucher_stock SET stock = -1");
        let watcher = Watcher::start(&env);
        let post = wait_until("a post", || webhook.get_posts().get(usize::from(error_field.is_some())).cloned());
        assert!(
            post.pointer(pointer).unwrap().as_str().unwrap().starts_with("flashops firing negative_stock: The ledger"),
            "{post}"
        );
        if error_field.is_some() {
            let message = watcher.wait_for_event(json!({ "event": "error" }))["message"].to_string();
            assert!(message.contains("310000") && !message.contains("secret"), "{message}");
        }
    }
}

#[test]
fn watch_checks_totals_and_reconciles_at_and_after_end() {
    let webhook = MockHttpServer::start("ok");
    let mut env = create_watched_shop(&webhook);
    env.merge_config("alerts = { check_totals_every = '1s', reconcile_again_after = '1s' }");
    let watcher = Watcher::start(&env);
    watcher.wait_for_event(json!({ "event": "totals", "campaign": "7", "agree": true }));
    env.run_redis_commands("DECR seckill:stock:7; SADD seckill:order:7 12");
    watcher.wait_for_event(json!({ "event": "reconcile", "occasion": "totals 0 0 -1", "findings": [{ "kind": "stranded_claim", "units": 1 }] }));

    env.sql.execute(&format!("UPDATE voucher_stock SET end_time = {}", format_china_time(0)));
    let posts =
        wait_until("three reconciles are posted", || Some(webhook.get_posts()).filter(|posts| posts.len() >= 3));
    let occasions: Vec<_> =
        posts.iter().map(|post| post["occasion"].as_str().unwrap().split(' ').next().unwrap()).collect();
    assert_eq!(occasions, ["totals", "end", "after_end"]);
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 4, &[11]));
}

#[test]
fn incomplete_end_of_sale_reconcile_is_retried() {
    let webhook = MockHttpServer::start("ok");
    let env = create_watched_shop(&webhook);
    env.run_redis_commands(
        "DECR seckill:stock:7; SADD seckill:order:7 12; RENAME stream.orders saved; SET stream.orders text",
    );
    env.sql.execute(&format!("UPDATE voucher_stock SET end_time = {}", format_china_time(0)));
    let watcher = Watcher::start(&env);
    let first = watcher.wait_for_event(json!({ "event": "reconcile", "verdict": "incomplete", "attempt": 1 }));
    assert!(first["occasion"].as_str().unwrap().starts_with("end "), "{first}");
    env.run_redis_commands("RENAME saved stream.orders");
    let post = wait_until("the retry is posted", || {
        webhook.get_posts().into_iter().find(|post| post["occasion"] == first["occasion"])
    });
    assert_eq!(post["findings"], json!([{ "kind": "stranded_claim", "units": 1 }]));
}
