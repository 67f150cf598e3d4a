//! The speed targets and budgets of `docs/performance.md`, each beside its baseline.
//! `./scripts/bench` runs them all; `./scripts/bench reconcile idle` runs those two.

mod baseline_stores;
mod comparison;
mod console;
mod loader;
mod measure;
mod reconcile;
mod rollback;
mod sale;
mod shops;
mod strategies;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/support/mod.rs"]
mod support;
mod workloads;

use measure::Scoreboard;

/// The baselines get the same allocator as flashops.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Bench = fn(&mut Scoreboard);

const BENCHES: [(&str, Bench); 15] = [
    ("claim", sale::bench_claim_engine),
    ("settle", sale::bench_settlement),
    ("http", sale::bench_http_claims),
    ("end-to-end", sale::bench_end_to_end),
    ("ways", comparison::bench_strategies),
    ("sales", workloads::bench_sales),
    ("repairs", workloads::bench_repairs),
    ("reconcile", reconcile::bench_attached),
    ("reconcile-native", reconcile::bench_native),
    ("scale", reconcile::bench_scaling),
    ("rollback", rollback::bench_rollback),
    ("first-frame", console::bench_first_frame),
    ("keys", console::bench_key_latency),
    ("idle", console::bench_idle_console),
    ("cost", console::bench_console_overhead),
];

fn main() -> std::process::ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == strategies::BASELINE_SHOP_FLAG) {
        strategies::run_baseline_shop(&arguments[1..]);
    }
    let requested: Vec<_> = arguments.into_iter().filter(|argument| !argument.starts_with('-')).collect();
    let names = BENCHES.map(|(name, _)| name);
    assert!(requested.iter().all(|name| names.contains(&name.as_str())), "the benchmarks are {names:?}");
    let mut scoreboard = Scoreboard::default();
    for (_, bench) in
        BENCHES.iter().filter(|(name, _)| requested.is_empty() || requested.iter().any(|requested| requested == name))
    {
        bench(&mut scoreboard);
    }
    scoreboard.into_exit_code()
}
