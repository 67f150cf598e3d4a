//! `preload` and `preflight` on an attached shop.

use crate::support::tutorial::{ShopState, build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment};

#[test]
fn mid_sale_preload_loads_only_remaining_units() {
    let env = create_sqlite_sale(5, &ShopState(None, vec![], 3, vec![11, 12]));
    env.run_redis_commands("XADD stream.orders * voucherId 7 userId 13");
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("not quiet");
    env.run_redis_commands("XGROUP SETID stream.orders g1 $");
    env.run_command("preload 7 --ttl 10m --yes").assert_exit_code(2).assert_output_contains("before the campaign ends");
    env.run_command("preload 7 --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
    env.add_campaign(9, 5, -600);
    env.run_command("preload 9 --yes").assert_exit_code(4).assert_output_contains("has ended");
}

#[test]
fn failed_preload_does_not_affect_other_campaigns() {
    let env = TestEnvironment::create_tutorial_shop(Engine::MariaDb);
    (1..=9).for_each(|id| env.add_campaign(id, 10 * id as i64, 60));
    env.run_redis_commands("SET seckill:stock:2 7; SADD seckill:stock:5 stray");
    env.run_command("preload 1 2 3 4 5 6 7 8 9 --yes").assert_exit_code(1);
    let counters: Vec<Option<i64>> =
        env.query_redis(&format!("MGET{}", (1..=9).map(|id| format!(" seckill:stock:{id}")).collect::<String>()));
    assert_eq!(counters, [10, 7, 30, 40, 0, 60, 70, 80, 90].map(|units| (units > 0).then_some(units)));
    let done_entries = env.read_audit_entries().into_iter().filter(|entry| entry["outcome"] == "done");
    let mut logged: Vec<_> = done_entries.map(|entry| format!("{} {}", entry["campaign"], entry["after"])).collect();
    logged.sort();
    assert_eq!(logged, [1, 3, 4, 6, 7, 8, 9].map(|id| format!("\"{id}\" \"counter {id}0\"")));
}

#[test]
fn preflight_reports_each_failed_check() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 5, 30);
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
    for (fault, fix, expected_text) in [
        (
            "CONFIG SET maxmemory 1gb maxmemory-policy volatile-lru",
            "CONFIG SET maxmemory-policy noeviction",
            "evicts keys that have an expiry",
        ),
        ("SADD seckill:stock:7 x", "DEL seckill:stock:7", "another Redis type"),
        ("SET seckill:stock:7 9", "DEL seckill:stock:7", "4 units more"),
        ("SET seckill:stock:7 5 EX 60", "DEL seckill:stock:7", "Expiring before the campaign ends"),
        ("XGROUP DELCONSUMER stream.orders g1 c1", "XGROUP CREATECONSUMER stream.orders g1 c1", "has no consumer"),
    ] {
        env.run_redis_commands(fault);
        env.run_command("preflight 7")
            .assert_exit_code(3)
            .assert_output_contains(expected_text)
            .assert_output_contains("No go");
        env.run_redis_commands(fix);
        env.run_command("preflight 7").assert_exit_code(0);
    }
    env.run_redis_commands("CONFIG SET maxclients 20");
    let idle_connections: Vec<_> = (0..17).map(|_| env.connect_redis()).collect();
    env.run_command("preflight 7").assert_exit_code(3).assert_output_contains("leaves little for the rush");
    drop(idle_connections);
    env.sql.execute("UPDATE voucher_stock SET stock = 6");
    env.run_command("preflight 7").assert_exit_code(3).assert_output_contains("The stock row says 6");
}

#[test]
fn per_buyer_keys_expiring_before_end_are_extended() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[], 3, &[11, 12]));
    env.merge_config("shop.holders = { key = 'won:<id>:<buyer>', form = 'flag' }");
    env.run_redis_commands("SET won:7:11 1 EX 600; SET won:7:12 1 EX 500000");
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(3)
        .assert_output_contains("Expiring before the campaign ends: won:7:11 at");
    env.apply_plan().assert_output_contains("balanced");
    assert!(env.query_redis::<i64>("TTL won:7:11") > 48 * 3600);
}
