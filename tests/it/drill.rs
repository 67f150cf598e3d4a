//! `drill`, against the native sale API and against an attached shop's API.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::http::HeaderMap;
use flashops::demo::example_shop::ExampleShop;

use crate::support::sql::RUNTIME;
use crate::support::tutorial::{build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment, http};

#[test]
fn native_drill_reports_and_reconciles() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 300 --pay-within 1h");
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    env.merge_config(&format!("serve.listen = '127.0.0.1:{}'", api.port));
    let drill = "drill s1 --buyers 500 --seconds 1 --repeat 50% --pay 1 --connections 20";
    env.run_command(drill).assert_exit_code(4);
    env.run_command("drill s1 --buyers 5000001 --yes").assert_exit_code(2).assert_output_contains("5,000,000");
    env.run_command("drill s1 --pay 2 --yes").assert_exit_code(2);
    assert_eq!(env.read_counter(), Some(300));

    let result = env.run_command(&format!("{drill} --yes --json")).assert_exit_code(0).parse_json();
    let report = &result["drill"];
    let sent_count = result["drill"]["sent"].as_u64().unwrap();
    assert_eq!([&report["accepted"], &report["paid"], &report["settled_units"]], [300; 3], "{report}");
    assert!(
        (700..800).contains(&sent_count)
            && report["outcomes"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum::<u64>()
                == sent_count
    );
    assert_eq!(
        (&result["verdict"], env.sql.query_integer("SELECT COUNT(*) FROM flashops_claims WHERE state = 'confirmed'")),
        (&"balanced".into(), 300)
    );

    let unused_port = flashops::demo::local_server::allocate_port().unwrap();
    env.run_command(&format!("drill s1 --buyers 5 --seconds 1 --url http://127.0.0.1:{unused_port} --yes"))
        .assert_exit_code(1)
        .assert_output_contains("answered no request");
    env.merge_config("production = true");
    env.run_command(&format!("{drill} --yes --confirm s1")).assert_exit_code(4).assert_output_contains("production");
}

/// Starts the example shop behind an API that always returns 200, and returns its port. It handles one request at a
/// time, takes `delay` for each, and loses the order of user 7.
fn start_lossy_shop(env: &TestEnvironment, delay: Duration) -> u16 {
    let config = env.load_config();
    let _runtime_guard = RUNTIME.enter();
    let shop = Arc::new(tokio::sync::Mutex::new(ExampleShop::new(&config).unwrap()));
    let handle_claim = move |Path(voucher): Path<u64>, headers: HeaderMap| async move {
        let shop = shop.lock().await;
        let user = headers["authorization"].to_str().unwrap().trim_start_matches("user-").parse().unwrap();
        tokio::time::sleep(delay).await;
        let Some(ticket) = shop.claim_voucher(voucher, user).await.unwrap() else {
            return r#"{"success":false,"errorMsg":"库存不足"}"#;
        };
        assert!(user == 7 || shop.settle_order(ticket).await.unwrap());
        r#"{"success":true}"#
    };
    // No consumer reads the stream here.
    env.run_redis_commands("XGROUP SETID stream.orders g1 9999999999999-0");
    http::start_http_server(axum::Router::new().route("/seckill/{voucher}", axum::routing::post(handle_claim)))
}

#[test]
fn template_drill_finds_lost_order_and_counts_queueing_delay() {
    let env = create_sqlite_sale(20, &build_state(20, &[], 20, &[]));
    let port = start_lossy_shop(&env, Duration::from_millis(100));
    env.write_file(
        "tokens.txt",
        format!("token\r\n{}", (1..=30).map(|user| format!("user-{user}\r\n\r\n")).collect::<String>()),
    );
    env.write_file(
        "buy.http",
        format!("# The claim\nPOST http://127.0.0.1:{port}/seckill/<campaign>\nAuthorization: <token>\n"),
    );
    env.write_file("bad.http", "POST /seckill\n");
    env.run_command("drill 7 --yes").assert_exit_code(2).assert_output_contains("--template");
    env.run_command("drill 7 --template bad.http --yes").assert_exit_code(2).assert_output_contains("line 1");
    env.run_command("drill 7 --template buy.http --yes").assert_exit_code(2).assert_output_contains("--tokens");

    let flags = "--template buy.http --tokens tokens.txt --accepted :true --seconds 1 --shape steady --repeat 0 --connections 1";
    let result = env
        .run_command(&format!("drill 7 {flags} --yes --json"))
        .assert_exit_code(3)
        .assert_output_contains("30 tokens")
        .parse_json();
    assert_eq!(result["drill"]["outcomes"], serde_json::json!({ "accepted": 20, "库存不足": 10 }));
    assert_eq!(result["checked"]["findings"][0]["buyers"][0], "7");
    // The last request was scheduled within one second, and 30 serial requests take at least three.
    assert!(result["drill"]["max_ms"].as_f64().unwrap() >= 2000.0);
}
