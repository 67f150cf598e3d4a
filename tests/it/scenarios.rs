//! An operator's whole job on the tutorial shop.

use serde_json::json;

use crate::on_each_engine;
use crate::support::tutorial::{UNPAID, build_state, create_sqlite_sale, order_id};
use crate::support::{Engine, TestEnvironment};

on_each_engine!(operator_workflow_ends_balanced);

fn operator_workflow_ends_balanced(engine: Engine) {
    let env = TestEnvironment::create_tutorial_shop(engine);
    env.add_campaign(7, 100, 30);
    env.add_campaign(8, 20, 30);
    env.run_command("doctor")
        .assert_exit_code(0)
        .assert_output_contains("CREATE INDEX voucher_order_voucher_id ON voucher_order (voucher_id)");
    env.sql.execute("CREATE INDEX by_voucher ON voucher_order (voucher_id)");
    env.run_command("doctor").assert_exit_code(0).assert_output_excludes("CREATE INDEX");
    env.run_command("preflight 7 8").assert_exit_code(0).assert_output_contains("append-only file is off");

    env.run_command("preload 7 8 --dry-run").assert_exit_code(0).assert_output_contains("Load 100 units");
    env.run_command("preload 7 8").assert_exit_code(4).assert_output_contains("--yes");
    assert_eq!(env.query_redis::<i64>("EXISTS seckill:stock:7 seckill:stock:8"), 0);
    env.run_command("preload 7 8 --yes --reason launch").assert_exit_code(0).assert_output_contains("read them back");
    let ttl: i64 = env.query_redis("TTL seckill:stock:8");
    assert!((51 * 3600..=51 * 3600 + 1800).contains(&ttl), "48 hours after an end 3.5 hours away: {ttl}");

    env.write_state(&build_state(97, &[11, 12, 13], 97, &[11, 12, 13]));
    env.run_command("preload 7 --yes").assert_exit_code(0).assert_output_contains("never overwrites");
    env.set_order_status(1, UNPAID);
    env.sql.execute(&format!("DELETE FROM voucher_order WHERE id = {}", order_id(2)));
    env.add_order(2, 12, UNPAID, 14);
    let status = env.run_command("status 7 --json").assert_exit_code(0).parse_json();
    for (name, value) in [
        ("id", json!("7")),
        ("total", json!(100)),
        ("counter", json!(97)),
        ("ledger_remaining", json!(97)),
        ("live_units", json!(3)),
    ] {
        assert_eq!(status["campaigns"][0][name], value, "{name}");
    }
    assert_eq!(status["campaigns"][0]["deducted_per_second"], json!(null));
    assert_eq!(status["database"]["state"], if engine == Engine::Sqlite { "unsupported" } else { "fresh" });
    assert!(status["sources"].as_array().unwrap().iter().all(|source| source["state"] == "fresh"), "{status}");
    assert_eq!(env.run_command("campaign list --json").assert_exit_code(0).parse_json()["campaigns"][1]["total"], 20);

    for _ in 0..2 {
        env.run_command("rollback 7 --expired --yes").assert_exit_code(0);
        assert_eq!(
            env.read_state(),
            build_state(98, &[12, 13], 98, &[12, 13]),
            "only the order past its deadline, in China's time"
        );
    }
    env.run_command(&format!("rollback 7 --order {} --yes", order_id(3)))
        .assert_exit_code(0)
        .assert_output_contains("refunds nothing");
    assert_eq!(env.read_state(), build_state(99, &[12], 99, &[12]));
    env.run_command("reconcile --all").assert_exit_code(0);
    env.run_command("buyer 7 11").assert_exit_code(0).assert_output_contains("Their order was released");
    env.run_command("buyer 7 12").assert_exit_code(0).assert_output_contains("They won 1 unit");

    let audit = env.read_audit_entries();
    let summary: Vec<_> = audit
        .iter()
        .map(|entry| format!("{} {} {}", entry["action"], entry["campaign"], entry["outcome"]).replace('"', ""))
        .collect();
    assert_eq!(summary, ["preload 7 done", "preload 8 done", "rollback 7 done", "rollback 7 done"]);
    assert_eq!(
        (&audit[0]["reason"], &audit[0]["before"], &audit[0]["after"]),
        (&json!("launch"), &json!("no counter"), &json!("counter 100"))
    );
    assert!(audit[0]["operator"].as_str().unwrap().contains('@'));
}

#[test]
fn parked_units_count_toward_counter() {
    let env = create_sqlite_sale(10, &build_state(8, &[11, 12], 8, &[11, 12]));
    env.run_redis_commands("EXPIRE seckill:stock:7 500000");
    for _ in 0..2 {
        env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    }
    assert_eq!(env.read_state().0, Some(0));
    env.assert_balanced("7");
    env.run_command(&format!("rollback 7 --order {} --yes", order_id(2))).assert_exit_code(0);
    assert_eq!(env.read_state().0, Some(0), "a give-back joins the parked units");

    env.run_redis_commands("INCRBY seckill:stock:7 3");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 3"]);
    env.apply_plan();
    assert_eq!(
        env.run_command("status 7 --json").parse_json()["campaigns"][0]["parked"],
        6,
        "a lowering takes them first"
    );
    env.run_redis_commands("INCRBY seckill:stock:7 2");
    env.run_command("campaign resume 7 --yes")
        .assert_exit_code(0)
        .assert_output_contains("2 units will not go back on sale");
    env.run_command("campaign resume 7 --yes").assert_exit_code(0).assert_output_contains("Not paused");
    assert_eq!(env.read_state(), build_state(9, &[11], 9, &[11]));
    assert!(env.query_redis::<i64>("TTL seckill:stock:7") > 400_000);
}
