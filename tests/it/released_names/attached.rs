//! JSON documents, plan files, stored values, Redis keys, metrics and log events of an attached shop.

use serde_json::{Value, json};

use super::{NameCatalog, create_empty_environment, list_field_values, open_state_store};
use crate::queues::create_shop_with_dead_letters;
use crate::support::http::{MockDingTalk, MockHttpServer, create_http_client};
use crate::support::sql::{RUNTIME, TestDatabase};
use crate::support::tutorial::{COUNTER, UNPAID, build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment, wait_until};
use crate::watch::Watcher;

fn read_plan(env: &TestEnvironment) -> Value {
    serde_json::from_slice(&std::fs::read(env.resolve_path("plan.json")).unwrap()).unwrap()
}

/// Returns a service's metrics page after `request_count` requests.
fn format_service_metrics(request_count: u32) -> String {
    format!(
        "hikaricp_connections_active 1\nhikaricp_connections_max 20\nhikaricp_connections_pending 0\n\
         http_server_requests_seconds_count {request_count}\nhttp_server_requests_seconds_sum {request_count}\n\
         http_server_requests_seconds_bucket{{le=\"5\"}} {request_count}\n\
         http_server_requests_seconds_bucket{{le=\"+Inf\"}} {request_count}\n\
         claims_total{{outcome=\"accepted\"}} {request_count}\n"
    )
}

/// Creates a PostgreSQL shop with one service, so that every source of `status` and `watch` has data.
fn create_monitored_shop(service: &MockHttpServer) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Postgres, 5, &build_state(4, &[11], 4, &[11]));
    env.merge_config(&format!("services = [{{ name = 'api', metrics = '{}' }}]", service.url()));
    env
}

#[test]
fn read_command_names_are_unchanged() {
    let env = create_sqlite_sale(5, &build_state(4, &[11], 4, &[11]));
    env.add_campaign(8, 5, 30);
    env.add_campaign(9, 5, -600);
    let mut catalog = NameCatalog::default();
    catalog.add_command_output("migrate", &env, "migrate", 0);
    catalog.add_command_output("error", &env, "status 404", 2);
    catalog.add_command_output("doctor", &env, "doctor", 0);
    catalog.add_command_output("preflight", &env, "preflight 8", 0);
    let list = catalog.add_command_output("campaign list", &env, "campaign list", 0);
    catalog.add_names("phases", list_field_values(&list["campaigns"], "phase"));
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn reconcile_and_plan_names_are_unchanged() {
    let mut env = create_sqlite_sale(5, &build_state(4, &[11], 4, &[11]));
    let mut catalog = NameCatalog::default();
    let mut add_reconcile_output = |env: &TestEnvironment, exit_code| {
        let document = catalog.add_command_output("reconcile", env, "reconcile 7 --out plan.json", exit_code);
        catalog.add_names("verdicts", [document["verdict"].as_str().unwrap()]);
        catalog.add_key_paths("plan file", &read_plan(env));
    };
    add_reconcile_output(&env, 0);
    env.run_redis_commands("RENAME stream.orders saved; SET stream.orders text");
    add_reconcile_output(&env, 5);
    env.run_redis_commands("RENAME saved stream.orders");
    // The ledger and the counter agree on a larger total than the recorded one, which adds `manual_reason`.
    env.write_state(&build_state(9, &[11], 9, &[11]));
    add_reconcile_output(&env, 3);
    env.write_state(&build_state(3, &[11, 12], 4, &[11]));
    env.merge_config("alerts.mute = ['bad_expiry']");
    env.run_redis_commands(&format!("EXPIRE {COUNTER} 600"));
    add_reconcile_output(&env, 3);

    env.run_command("reconcile 7 --report report.csv").assert_exit_code(3);
    let report = std::fs::read_to_string(env.resolve_path("report.csv")).unwrap();
    catalog.add_names("CSV report header", report.trim_start_matches('\u{feff}').lines().next());
    catalog.add_command_output("apply", &env, "apply plan.json --yes", 0);

    env.merge_config("shop.holders = { key = 'won:<id>:<buyer>', form = 'flag', means = 'ordered' }");
    env.write_state(&build_state(3, &[], 3, &[11, 12]));
    env.run_redis_commands(r#"SET won:7:11 {"orderId":1}"#);
    env.reconcile_to_plan("7");
    catalog.add_names("manual reasons", list_field_values(&read_plan(&env)["repairs"], "manual_reason"));
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn write_command_names_are_unchanged() {
    let env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.set_order_status(2, UNPAID);
    env.add_campaign(8, 5, 30);
    let mut catalog = NameCatalog::default();
    for command in ["preload 8", "campaign pause 7", "rollback 7 --expired"] {
        catalog.add_command_output("write commands", &env, &format!("{command} --yes"), 0);
        catalog.add_redis_keys(&env);
    }
    env.run_command("campaign resume 7 --yes").assert_exit_code(0);
    env.run_redis_commands(&format!("INCR {COUNTER}"));
    env.reconcile_to_plan("7");
    env.apply_plan();
    catalog.add_redis_keys(&env);
    catalog.add_names("guard fields", env.query_redis::<Vec<String>>(&format!("HKEYS flashops:guard:{{{COUNTER}}}")));
    env.run_redis_commands("XADD stream.orders * voucherId 7 userId 12");
    catalog.add_command_output("buyer", &env, "buyer 7 12", 0);
    catalog.add_command_output("audit", &env, "audit", 0);

    let state_store = open_state_store(&env);
    catalog.add_column_values(&state_store, "flashops_audit.action");
    catalog.add_column_key_paths(&state_store, "flashops_releases.body");
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn dead_letter_names_are_unchanged() {
    let env = create_shop_with_dead_letters("stream");
    let mut catalog = NameCatalog::default();
    let list = catalog.add_command_output("dead-letters list", &env, "dead-letters list", 0);
    let first_id = list_field_values(&list["messages"], "id")[0];
    env.run_command(&format!("dead-letters replay --id {first_id} --yes")).assert_exit_code(0);
    env.run_command("dead-letters discard --yes").assert_exit_code(0);
    let status = env.run_command("status --json").assert_exit_code(0).parse_json();
    catalog.add_names("queue roles", list_field_values(&status["queues"], "role"));

    let state_store = open_state_store(&env);
    catalog.add_column_values(&state_store, "flashops_audit.action");
    catalog.add_column_key_paths(&state_store, "flashops_discards.body");
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn status_names_are_unchanged() {
    const UPDATE_STOCK: &str = "UPDATE voucher_stock SET stock = -1";
    let service = MockHttpServer::start(&format_service_metrics(1));
    let env = create_monitored_shop(&service);
    // The negative stock fills `alerts`, and the lock wait fills `oldest_blocker`.
    env.sql.execute(UPDATE_STOCK);
    env.sql.execute(&format!("BEGIN; {UPDATE_STOCK}"));
    let waiter = TestDatabase::connect(Engine::Postgres, &env.sql.name, env.sql.url.clone());
    let waiter_thread = std::thread::spawn(move || waiter.execute(UPDATE_STOCK));
    let status = wait_until("status reports the blocking session", || {
        Some(env.run_command("status --json").parse_json())
            .filter(|status| status["database"]["oldest_blocker"].is_object())
    });
    env.sql.execute("ROLLBACK");
    waiter_thread.join().unwrap();

    let mut catalog = NameCatalog::default();
    catalog.add_key_paths("status", &status);
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn watch_metric_and_event_names_are_unchanged() {
    let service = MockHttpServer::start(&format_service_metrics(1));
    let mut env = create_monitored_shop(&service);
    env.merge_config("alerts = { hold = '0s', check_totals_every = '1s' }");
    env.sql.execute("UPDATE voucher_stock SET stock = -1");
    let watcher = Watcher::start(&env);
    let mut catalog = NameCatalog::default();
    for name in ["started", "alert", "totals", "reconcile"] {
        catalog.add_log_event("watch", &watcher.wait_for_event(json!({ "event": name })));
    }

    // These need a ledger scan or two samples of their source, and are exported only while they are fresh.
    let delayed_metrics = [
        "recent_claims{",
        "live_units{",
        "deducted_per_second{",
        "settled_per_second{",
        "in_per_second{",
        "out_per_second{",
        "response_seconds{",
    ];
    let url = watcher.wait_for_event(json!({ "event": "started" }))["metrics"].as_str().unwrap().to_owned();
    let mut request_count = 1;
    let page = wait_until("every source is fresh and has a rate", || {
        request_count += 1;
        service.set_page(&format_service_metrics(request_count));
        let page =
            RUNTIME.block_on(async { create_http_client().get(&url).send().await.unwrap().text().await.unwrap() });
        let is_source_down = page.lines().any(|line| line.starts_with("flashops_source_up") && line.contains("} 0"));
        (!is_source_down && delayed_metrics.iter().all(|name| page.contains(name))).then_some(page)
    });
    catalog.add_metrics("watch metrics", &page);
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn webhook_outbox_names_are_unchanged() {
    let robot = MockDingTalk::start();
    robot.set_blocked(true);
    let mut env = create_sqlite_sale(5, &build_state(4, &[11], -1, &[11]));
    env.merge_config(&format!(
        "alerts = {{ webhook = '{}', webhook_format = 'dingtalk', hold = '0s' }}",
        robot.get_url()
    ));
    let _watcher = Watcher::start(&env);
    let state_store = open_state_store(&env);
    let payload = wait_until("the alert is in the outbox", || {
        state_store
            .query_column("SELECT subject FROM flashops_alerts WHERE channel = 'outbox' ORDER BY firing DESC")
            .pop()
    });
    let mut catalog = NameCatalog::default();
    catalog.add_key_paths("outbox entry", &serde_json::from_str(&payload).unwrap());
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn demo_result_names_are_unchanged() {
    let document =
        create_empty_environment().run_command("demo --headless --seconds 1 --json").assert_exit_code(0).parse_json();
    // The nested documents are those of `reconcile` and `apply`.
    let mut catalog = NameCatalog::default();
    catalog.add_names("demo", document.as_object().unwrap().keys());
    insta::assert_snapshot!(catalog.render());
}
