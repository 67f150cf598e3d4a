//! Rolling back 100,000 expired orders.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::baseline_stores::{self, Pool};
use crate::measure::{Measurement, RUN_COUNT, Scoreboard, find_fastest_setting, measure_process, median};
use crate::shops::{
    ENGINES, analyze_table, create_attached_shop_with_orders, create_native_shop_with_orders, fill_holders,
};
use crate::support::sql::RUNTIME;
use crate::support::tutorial::UNPAID;
use crate::support::{Engine, TestEnvironment, invariant_checker};

const ORDER_COUNT: u64 = 100_000;
/// The baseline's cost per order is constant, so its rate is measured on a subset.
const BASELINE_ORDER_COUNT: u64 = 10_000;

fn reset_orders(env: &TestEnvironment) {
    env.sql.execute("UPDATE voucher_order SET status = 1 WHERE status <> 1; UPDATE voucher_stock SET stock = 1000");
    analyze_table(env, "voucher_order");
    env.run_redis_commands("DEL flashops:given:{seckill:stock:7}; SET seckill:stock:7 1000");
    fill_holders(env, ORDER_COUNT);
}

fn assert_returned(env: &TestEnvironment, units: u64) {
    let actual = (
        env.query_redis("GET seckill:stock:7"),
        env.sql.query_integer("SELECT stock FROM voucher_stock") as u64,
        env.query_redis("SCARD seckill:order:7"),
    );
    assert_eq!(actual, (1000 + units, 1000 + units, ORDER_COUNT - units));
}

/// Releases each order with one transaction and one script. Returns orders per second.
fn measure_baseline(env: &TestEnvironment, orders: u64, connections: u32) -> f64 {
    reset_orders(env);
    let expired = env
        .sql
        .execute(&format!("SELECT id, user_id FROM voucher_order WHERE voucher_id = 7 AND status = 1 LIMIT {orders}"));
    let rate = RUNTIME.block_on(async {
        let pool = Pool::connect(&env.sql.url, connections).await;
        let redis = baseline_stores::connect_redis(env.redis_port).await;
        let script = redis::Script::new("redis.call('INCR', KEYS[1]) redis.call('SREM', KEYS[2], ARGV[1])");
        let started_at = Instant::now();
        let release_order = async |row: Vec<String>| {
            let mut transaction = pool.begin().await;
            transaction
                .execute("UPDATE voucher_order SET status = 4 WHERE id = ? AND status = 1", &[row[0].parse().unwrap()])
                .await;
            transaction.execute("UPDATE voucher_stock SET stock = stock + 1 WHERE voucher_id = 7", &[]).await;
            transaction.finish(true).await;
            script
                .key("seckill:stock:7")
                .key("seckill:order:7")
                .arg(&row[1])
                .invoke_async::<()>(&mut redis.clone())
                .await
                .unwrap();
        };
        stream::iter(expired).for_each_concurrent(connections as usize, release_order).await;
        orders as f64 / started_at.elapsed().as_secs_f64()
    });
    assert_returned(env, orders);
    rate
}

fn measure_attached(env: &TestEnvironment) -> Measurement {
    reset_orders(env);
    let result = measure_process(env, &mut env.build_command("rollback 7 --expired --yes"));
    assert_returned(env, ORDER_COUNT);
    result
}

fn measure_native(engine: Engine) -> Measurement {
    let env = create_native_shop_with_orders(engine, ORDER_COUNT, "--pay-within 1s");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let result = measure_process(&env, &mut env.build_command("rollback s1 --expired --yes"));
    invariant_checker::check_balance(&env, ORDER_COUNT as i64 + 1000, 0).unwrap();
    result
}

pub fn bench_rollback(scoreboard: &mut Scoreboard) {
    for engine in ENGINES {
        let env = create_attached_shop_with_orders(engine, ORDER_COUNT, UNPAID);
        let connections =
            find_fastest_setting([1, 2, 4, 8, 16, 32], |connections| measure_baseline(&env, 2000, connections));
        let runs: Vec<_> = (0..RUN_COUNT)
            .map(|_| {
                (
                    [measure_attached(&env), measure_native(engine)],
                    measure_baseline(&env, BASELINE_ORDER_COUNT, connections),
                )
            })
            .collect();
        let baseline_rate = median(runs.iter().map(|run| run.1));
        for (index, (kind, target)) in [("attached", 5.0), ("native", 20.0)].into_iter().enumerate() {
            let flashops_rate = ORDER_COUNT as f64 / median(runs.iter().map(|run| run.0[index].seconds));
            let description = format!(
                "Roll back 100k, {kind}, {engine:?}: {flashops_rate:.0}/s against {baseline_rate:.0}/s at {connections} connections"
            );
            scoreboard.check_minimum(&description, flashops_rate / baseline_rate, target, "×");
            scoreboard.check_maximum(
                "Its longest Redis command",
                median(runs.iter().map(|run| run.0[index].slowest_command_ms)),
                10.0,
                " ms",
            );
        }
    }
}
