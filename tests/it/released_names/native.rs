//! JSON documents, HTTP responses, stored values, Redis keys, metrics and log events of a native shop.

use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::NameCatalog;
use crate::support::api::{build_bearer_header, build_buyer_header, read_response};
use crate::support::native::{COUNTER, ChildProcess, JOURNAL, SETTINGS};
use crate::support::{Engine, TestEnvironment, wait_until};

/// Waits until `process` logs the event `name`, and returns the event.
#[track_caller]
fn wait_for_event(process: &ChildProcess, name: &str) -> Value {
    wait_until(name, || {
        // The last line may be incomplete.
        process.read_log().lines().filter_map(|line| line.parse::<Value>().ok()).find(|event| event["event"] == name)
    })
}

/// Returns the field names of the first entry in the stream `key`.
fn list_stream_fields(env: &TestEnvironment, key: &str) -> Vec<String> {
    let entries: redis::streams::StreamRangeReply = env.query_redis(&format!("XRANGE {key} - + COUNT 1"));
    entries.ids[0].map.keys().cloned().collect()
}

#[test]
fn command_and_stored_names_are_unchanged() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10 --pay-within 1h");
    let mut catalog = NameCatalog::default();
    for command in [
        "item set tea --stock 5",
        "block add mallory eve 10.0.0.0/8",
        "block remove eve",
        "campaign resize s1 --total 20",
        "campaign pause s1",
        "campaign resume s1",
        "campaign create s2 --total 1 --starts +1h --ends +2h",
        "campaign close s2",
    ] {
        env.run_command(&format!("{command} --yes")).assert_exit_code(0);
    }
    catalog.add_command_output("item list", &env, "item list", 0);
    catalog.add_command_output("block list", &env, "block list", 0);
    catalog.add_column_values(&env.sql, "flashops_audit.action");
    catalog.add_column_values(&env.sql, "flashops_blocks.kind");
    catalog.add_names("settings fields", env.query_redis::<Vec<String>>(&format!("HKEYS {SETTINGS}")));

    let (_server, mut api) = env.start_server();
    let claim = api.claim_one_unit("ann");
    api.claim_one_unit("bob");
    catalog.add_names("journal fields", list_stream_fields(&env, JOURNAL));
    catalog.add_command_output("worker --drain", &env, "worker --drain", 0);
    // The trigger keeps the row of the give-back, which is otherwise deleted at once.
    env.sql.execute("CREATE TRIGGER keep_rows BEFORE DELETE ON flashops_dues BEGIN SELECT RAISE(IGNORE); END");
    api.cancel_claim("ann", &claim);
    catalog.add_column_values(&env.sql, "flashops_dues.kind");
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn http_response_names_are_unchanged() {
    const CLAIM: &str = "POST /campaigns/s1/claims";
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 3 --pay-within 1h");
    for command in [
        "campaign create early --total 1 --starts +1h --ends +2h",
        "campaign create closed --total 1 --starts -1m --ends +2h",
        "campaign create paused --total 1 --starts -1m --ends +2h",
        "preload early closed paused",
        "campaign close closed",
        "campaign pause paused",
        "block add mallory",
    ] {
        env.run_command(&format!("{command} --yes")).assert_exit_code(0);
    }
    let (_server, mut api) = env.start_server();
    let mut catalog = NameCatalog::default();
    let mut send_request = |heading: &str, request: &str, headers: &str, body: &str| {
        let response = api.send_request(request, headers, body);
        catalog.add_key_paths(heading, &response.parse_json());
        catalog.add_names("statuses and error codes", [response.summarize().trim_end()]);
        response
    };
    let ann = build_buyer_header("ann");
    let bob = build_buyer_header("bob");
    let service = build_bearer_header(json!({ "role": "service" }));
    send_request("health", "GET /healthz", "", "");
    send_request("campaign", "GET /campaigns/s1", "", "");
    send_request("campaign list", "GET /campaigns", "", "");
    let paid = format!("/campaigns/s1/claims/{}", send_request("claim", CLAIM, &ann, "").claim_id());
    let cancelled = format!("/campaigns/s1/claims/{}", send_request("claim", CLAIM, &bob, "").claim_id());
    send_request("error", CLAIM, &ann, "");
    send_request("claim", CLAIM, &build_buyer_header("cat"), "");
    send_request("error", CLAIM, &build_buyer_header("dan"), "");
    // The ledger rejects this claim, because it exceeds the buyer limit.
    env.append_journal_entry("ann", "1:EXTRA");
    env.drain_journal();
    send_request("claim status", &format!("GET {paid}"), &ann, "");
    send_request("confirm", &format!("POST {paid}/confirm"), &service, "");
    send_request("cancel", &format!("POST {cancelled}/cancel"), &bob, "");
    for (request, headers, body) in [
        (format!("POST {paid}/cancel").as_str(), ann.as_str(), ""),
        (&format!("POST {cancelled}/confirm"), &service, ""),
        (&format!("POST {paid}/confirm"), &ann, ""),
        (&format!("GET {paid}?wait=x"), &ann, ""),
        ("POST /campaigns/early/claims", &ann, ""),
        ("POST /campaigns/closed/claims", &ann, ""),
        ("POST /campaigns/paused/claims", &ann, ""),
        ("POST /campaigns/s1/claims/EXTRA/confirm", &service, ""),
        ("GET /unknown", "", ""),
        ("DELETE /campaigns/s1", "", ""),
        (CLAIM, "", ""),
        (CLAIM, &build_buyer_header("mallory"), ""),
        (CLAIM, &build_buyer_header(&"x".repeat(200)), ""),
        (CLAIM, &format!("{ann}Idempotency-Key: {}\r\n", "x".repeat(300)), ""),
        (CLAIM, &ann, "{"),
        (CLAIM, &ann, &" ".repeat(5000)),
        (CLAIM, &ann, r#"{"quantity":0}"#),
    ] {
        send_request("error", request, headers, body);
    }
    env.run_redis_commands(&format!("DEL {COUNTER}"));
    send_request("error", CLAIM, &build_buyer_header("eve"), "");
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn overload_error_codes_are_unchanged() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100 --buyer-limit 0");
    env.merge_config("serve = { client_timeout = '1s', limits = { per_buyer = 1, backlog = 1 } }");
    let (_server, mut api) = env.start_server();
    api.claim_one_unit("ann");
    assert_eq!(api.send_claim("bob", 1).summarize(), "503 backlog_full");
    let limited = wait_until("the rate limit applies", || {
        Some(api.send_claim("ann", 1)).filter(|response| response.status_code == 429)
    });
    assert_eq!(limited.summarize(), "429 rate_limited");

    let mut connection = api.connect().unwrap();
    let headers = format!("{}Content-Length: 2", build_buyer_header("cat"));
    write!(connection.get_mut(), "POST /campaigns/s1/claims HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    assert_eq!(read_response(&mut connection).unwrap().summarize(), "408 timeout");
}

#[test]
fn service_metric_event_and_key_names_are_unchanged() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (server, mut api) = env.start_server();
    api.claim_one_unit("ann");
    env.run_redis_commands(&format!("XADD {JOURNAL} * count 1 claims malformed"));
    // The worker preloads this campaign, which it logs as a job.
    env.run_command("campaign create s2 --total 1 --starts +1m --ends +2h --yes").assert_exit_code(0);
    let worker = env.spawn_worker();
    let mut catalog = NameCatalog::default();
    for name in ["started", "dead_letter", "job"] {
        catalog.add_log_event("worker", &wait_for_event(&worker, name));
    }
    let page = wait_until("the server exports the shop's totals", || {
        Some(api.get("/metrics").body).filter(|page| page.contains("flashops_shop_claims_total{"))
    });
    catalog.add_metrics("serve metrics", &page);
    wait_until("the worker sends a heartbeat", || env.query_redis::<bool>("EXISTS flashops:workers").then_some(()));
    catalog.add_redis_keys(&env);
    catalog.add_names("dead letter fields", list_stream_fields(&env, "flashops:dead-letters"));

    env.run_redis_commands(&format!("DEL {JOURNAL}"));
    catalog.add_log_event("worker", &wait_for_event(&worker, "journal_restored"));
    env.sql.execute("ALTER TABLE flashops_campaigns RENAME TO renamed");
    catalog.add_log_event("worker", &wait_for_event(&worker, "error"));
    server.send_signal(Signal::TERM);
    for name in ["started", "stopping"] {
        catalog.add_log_event("serve", &wait_for_event(&server, name));
    }
    insta::assert_snapshot!(catalog.render());
}

#[test]
fn drill_report_names_are_unchanged() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    let drill = format!("drill s1 --buyers 2 --seconds 1 --repeat 0 --url http://127.0.0.1:{} --yes --json", api.port);
    let mut document = env.run_command(&drill).assert_exit_code(0).parse_json();
    // The snapshots of `attached` have the keys inside these fields, which all write commands share.
    for key in ["preview", "steps", "checked"] {
        document[key].take();
    }
    let mut catalog = NameCatalog::default();
    catalog.add_key_paths("drill", &document);
    insta::assert_snapshot!(catalog.render());
}
