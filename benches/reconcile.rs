//! Reconciling a million orders, among which one holder is deleted and one is swapped.

use std::process::Command;

use crate::measure::{Measurement, RUN_COUNT, Scoreboard, measure_process, median};
use crate::shops::{
    ENGINES, analyze_table, create_attached_shop_with_orders, create_native_shop_with_orders, generate_buyer_id,
};
use crate::support::native::HOLDERS;
use crate::support::tutorial::PAID;
use crate::support::{Engine, TestEnvironment};

const MILLION: u64 = 1_000_000;
const UNKNOWN_BUYER: u64 = 4_242_424_242;

fn create_corrupted_shop(is_native: bool, engine: Engine, orders: u64) -> TestEnvironment {
    let lost = generate_buyer_id(777);
    let swapped = generate_buyer_id(888_888);
    if is_native {
        let env = create_native_shop_with_orders(engine, orders, "");
        env.run_redis_commands(&format!("HDEL {HOLDERS} {lost} {swapped}; HSET {HOLDERS} {UNKNOWN_BUYER} 1:SWAPPED"));
        return env;
    }
    let env = create_attached_shop_with_orders(engine, orders, PAID);
    env.run_redis_commands(&format!("SREM seckill:order:7 {lost} {swapped}; SADD seckill:order:7 {UNKNOWN_BUYER}"));
    env
}

fn get_shop_kind(env: &TestEnvironment) -> &str {
    env.config["shop"]["kind"].as_str().unwrap()
}

/// Measures `command`, and asserts that its output names all three corrupted buyers.
fn measure_and_check_buyers(env: &TestEnvironment, command: &mut Command) -> Measurement {
    let mut result = measure_process(env, command);
    result.output = [generate_buyer_id(777), generate_buyer_id(888_888), UNKNOWN_BUYER]
        .iter()
        .fold(result.output, |run, buyer| run.assert_output_contains(&buyer.to_string()));
    result
}

fn measure_flashops(env: &TestEnvironment) -> Measurement {
    measure_and_check_buyers(env, &mut env.build_command("reconcile --all"))
}

fn measure_baseline(env: &TestEnvironment, script: &str, extra_arguments: &[&str]) -> Measurement {
    let mut command = Command::new(format!("{}/benches/baselines/{script}", env!("CARGO_MANIFEST_DIR")));
    let url: url::Url = env.sql.url.parse().unwrap();
    let arguments = [
        get_shop_kind(env),
        &env.redis_port.to_string(),
        url.scheme(),
        &url.port().unwrap().to_string(),
        &env.sql.name,
    ];
    measure_and_check_buyers(env, command.args(arguments).args(extra_arguments))
}

/// Returns the median of `metric` over `runs`, for each command.
fn compute_medians<const N: usize>(runs: &[[Measurement; N]], metric: fn(&Measurement) -> f64) -> [f64; N] {
    std::array::from_fn(|index| median(runs.iter().map(|run| metric(&run[index]))))
}

fn compare_with_baselines(scoreboard: &mut Scoreboard, env: &TestEnvironment, note: &str) {
    let measure_round = |_| {
        [
            measure_flashops(env),
            measure_baseline(env, "page.py", &[]),
            measure_baseline(env, "dump.sh", &[]),
            measure_baseline(env, "page.py", &["C"]),
        ]
    };
    let runs: Vec<_> = (0..RUN_COUNT).map(measure_round).collect();
    let [flashops_seconds, paging, dumping, compiled] = compute_medians(&runs, |run| run.seconds);
    let [flashops_stall, _, stall, _] = compute_medians(&runs, |run| run.slowest_command_ms);
    let [memory, ..] = compute_medians(&runs, |run| run.peak_megabytes);
    let description = format!("Reconcile 1M, {}, {:?}{note}", get_shop_kind(env), env.sql.engine);
    scoreboard.check_minimum(
        &format!("{description}: {flashops_seconds:.2} s against Python's {paging:.2} s"),
        paging / flashops_seconds,
        4.0,
        "×",
    );
    scoreboard.report_value(
        &format!("The same against Python with C drivers: {compiled:.2} s"),
        compiled / flashops_seconds,
        "×",
    );
    scoreboard.check_maximum(
        &format!("The same against dump, sort and comm: {dumping:.2} s, stalling Redis {stall:.0} ms"),
        flashops_seconds / dumping,
        1.5,
        "×",
    );
    scoreboard.check_maximum("Its longest Redis command", flashops_stall, 10.0, " ms");
    scoreboard.check_maximum("Its memory", memory, 150.0, " MB");
}

pub fn bench_attached(scoreboard: &mut Scoreboard) {
    for engine in ENGINES {
        let env = create_corrupted_shop(false, engine, MILLION);
        compare_with_baselines(scoreboard, &env, "");
        if engine == Engine::MariaDb {
            // The index that `doctor` suggests changes MariaDB's plan. PostgreSQL scans either way.
            env.sql.execute("CREATE INDEX by_voucher ON voucher_order (voucher_id)");
            analyze_table(&env, "voucher_order");
            compare_with_baselines(scoreboard, &env, ", indexed");
        }
    }
}

pub fn bench_native(scoreboard: &mut Scoreboard) {
    ENGINES
        .into_iter()
        .for_each(|engine| compare_with_baselines(scoreboard, &create_corrupted_shop(true, engine, MILLION), ""));
}

pub fn bench_scaling(scoreboard: &mut Scoreboard) {
    for (is_native, engine) in [false, true].into_iter().flat_map(|is_native| ENGINES.map(|engine| (is_native, engine)))
    {
        let small = create_corrupted_shop(is_native, engine, MILLION);
        let large = create_corrupted_shop(is_native, engine, 10 * MILLION);
        let runs: Vec<_> = (0..RUN_COUNT).map(|_| [measure_flashops(&small), measure_flashops(&large)]).collect();
        let [small_seconds, large_seconds] = compute_medians(&runs, |run| run.seconds);
        let [_, memory] = compute_medians(&runs, |run| run.peak_megabytes);
        let description = format!(
            "Reconcile 10M, {}, {engine:?}: {large_seconds:.1} s and {memory:.0} MB, against {small_seconds:.2} s at 1M",
            get_shop_kind(&small)
        );
        scoreboard.check_maximum(&description, large_seconds / small_seconds, 12.0, "×");
        let [small_seconds, large_seconds] = compute_medians(&runs, |run| run.redis_cpu_seconds);
        scoreboard.report_value(
            &format!("Redis's own CPU time: {large_seconds:.1} s against {small_seconds:.2} s"),
            large_seconds / small_seconds,
            "×",
        );
        large.sql.execute(if is_native { "DROP TABLE flashops_claims" } else { "DROP TABLE voucher_order" });
    }
}
