//! Data in each released format, which every later version must read without loss. The fixtures never change.

use std::path::Path;

use flashops::demo::local_server::LocalServer;
use serde_json::{Value, json};

use crate::support::environment::read_example_config;
use crate::support::invariant_checker::check_balance;
use crate::support::sql::TestDatabase;
use crate::support::{Engine, TestEnvironment, wait_until};

/// Copies the fixtures of the shop `kind` into `env`. Writes their plan to `plan.json`, with current store addresses
/// and expiry.
fn restore_fixture(kind: &str, mut env: TestEnvironment) -> TestEnvironment {
    for file in
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(kind).read_dir().unwrap().flatten()
    {
        std::fs::copy(file.path(), env.directory.path().join(file.file_name())).unwrap();
    }
    env.redis = None;
    env.redis = Some(
        LocalServer::start_redis(Some(env.redis_port), &["--dir", env.directory.path().to_str().unwrap()]).unwrap(),
    );
    wait_until("Redis has loaded", || redis::cmd("PING").exec(&mut env.connect_redis()).ok());
    env.sql = TestDatabase::connect(
        Engine::Sqlite,
        "ledger",
        format!("sqlite://{}", env.resolve_path("ledger.db").display()),
    );
    env.merge_config("database.url = 'sqlite://ledger.db'");
    env.run_command("migrate").assert_exit_code(0);

    env.run_command("apply old-plan.json --yes").assert_exit_code(4);
    env.run_command("reconcile --all --out plan.json").assert_exit_code(3);
    let read_json = |name| serde_json::from_slice::<Value>(&std::fs::read(env.resolve_path(name)).unwrap()).unwrap();
    let mut old_plan = read_json("old-plan.json");
    let new_plan = read_json("plan.json");
    old_plan["stores"] = new_plan["stores"].clone();
    old_plan["expires_at"] = new_plan["expires_at"].clone();
    env.write_file("plan.json", old_plan.to_string());
    env
}

fn list_audit_actions(env: &TestEnvironment) -> Vec<Value> {
    env.read_audit_entries().iter().map(|entry| entry["action"].clone()).collect()
}

#[test]
fn format_1_native_shop_resumes_mid_sale() {
    let env = restore_fixture("native", TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite));
    assert_eq!(list_audit_actions(&env), ["set_item", "create", "preload", "block", "pause"]);
    assert_eq!(env.run_command("item list --json").parse_json(), json!({ "items": [{ "id": "tea", "stock": 90 }] }));
    env.run_command("block list").assert_output_contains("mallory");
    env.run_command("status").assert_exit_code(0).assert_output_contains("春茶").assert_output_contains("paused");
    env.apply_plan().assert_output_contains("Recorded 1 buyer");
    // The journal holds a claim, and the unpaid order's deadline has long passed.
    env.drain_journal();
    assert_eq!(env.list_claims(), ["ann confirmed", "bob released", "cat released", "张三 unpaid"]);
    check_balance(&env, 10, 2).unwrap();
}

#[test]
fn format_1_attached_state_and_keys_are_readable() {
    let env =
        restore_fixture("attached", TestEnvironment::new(Engine::Sqlite, &read_example_config("a-set-and-stream")));
    assert_eq!(list_audit_actions(&env), ["record_total", "rollback", "pause"]);
    env.apply_plan().assert_output_contains("balanced");
    assert_eq!(env.read_audit_entries()[3]["buyers"].as_array().unwrap().len(), 1, "the upgraded log keeps ids");
    env.run_command("campaign resume 7 --yes").assert_exit_code(0);
    let campaign = &env.run_command("status --json").assert_exit_code(0).parse_json()["campaigns"][0];
    assert_eq!([&campaign["total"], &campaign["counter"], &campaign["live_units"]], [5, 4, 1]);
}

#[test]
fn format_2_state_store_keeps_ids_and_assumptions() {
    let mut env =
        restore_fixture("attached", TestEnvironment::new(Engine::Sqlite, &read_example_config("a-set-and-stream")));
    std::fs::copy(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2/state.db"),
        env.resolve_path("state-2.db"),
    )
    .unwrap();
    env.merge_config("state.url = 'sqlite://state-2.db'");
    env.run_command("migrate").assert_exit_code(0);
    let repair = env.read_audit_entries().into_iter().find(|entry| entry["action"] == "drop_holders").unwrap();
    assert_eq!([&repair["buyers"], &repair["assumed"]], [&json!(["3"]), &json!(["queues_complete"])]);
    env.run_command("buyer 7 3").assert_output_contains("drop_holders by");
}
