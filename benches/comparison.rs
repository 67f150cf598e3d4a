//! Runs one sale with a baseline strategy or with flashops, and checks the stores afterwards.

use std::any::Any;
use std::time::{Duration, Instant};

use flashops::demo::local_server::allocate_port;
use strum::VariantArray;

use crate::loader::{self, LoadResult, encode_request};
use crate::measure::{RUN_COUNT, Scoreboard, find_fastest_setting, median};
use crate::shops::{ENGINES, generate_buyer_id};
use crate::strategies::{BaselineProcess, COUNTER, STREAM, Strategy};
use crate::support::api::ApiClient;
use crate::support::native::JOURNAL;
use crate::support::{Engine, TestEnvironment, wait_until};

#[derive(Clone, Copy)]
pub enum Implementation {
    /// A baseline strategy and its SQL connection count.
    Baseline(Strategy, u32),
    Flashops,
}

#[derive(Clone, Copy)]
pub struct SaleScenario {
    pub engine: Engine,
    pub units: u64,
    pub buyers: u64,
    pub connections: usize,
    /// How often every process of the shop is killed and started again.
    pub kill_interval: Option<Duration>,
}

pub struct SaleResult {
    pub load: LoadResult,
    pub orders_per_second: f64,
    oversold: i64,
    /// Units that are neither sold nor on sale.
    lost: i64,
    kills: u32,
}

/// Creates a native shop that reads the buyer from a header, as the baselines do.
pub fn create_gateway_shop(engine: Engine, flags: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_native_sale(engine, flags);
    env.remove_config_key("serve.jwt_secret");
    env.merge_config("serve.buyer_header = 'X-Buyer'\nserve.limits.per_buyer = 5");
    env
}

pub fn build_header_claim_requests(buyers: u64) -> Vec<Vec<u8>> {
    (1..=buyers)
        .map(|number| {
            encode_request("POST /campaigns/s1/claims", &format!("X-Buyer: {}\r\n", generate_buyer_id(number)), "")
        })
        .collect()
}

pub fn create_baseline_shop(engine: Engine, units: u64) -> TestEnvironment {
    let env = TestEnvironment::create_tutorial_shop(engine);
    env.add_campaign(7, units as i64, -60);
    env.run_redis_commands(&format!("SET {COUNTER} {units}"));
    env
}

/// Polls `predicate` every 3 ms, because the time at which it becomes true is the measurement.
pub fn poll_until(mut predicate: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !predicate() {
        assert!(started_at.elapsed() < Duration::from_secs(300));
        std::thread::sleep(Duration::from_millis(3));
    }
}

pub fn wait_for_empty_stream(env: &TestEnvironment) {
    let mut connection = env.connect_redis();
    poll_until(|| {
        let group = redis::cmd("XINFO")
            .arg(&["GROUPS", STREAM])
            .query::<Vec<std::collections::HashMap<String, redis::Value>>>(&mut connection)
            .unwrap()
            .remove(0);
        group["pending"] == redis::Value::Int(0) && group["lag"] == redis::Value::Int(0)
    });
}

pub fn wait_for_empty_journal(env: &TestEnvironment) {
    let mut connection = env.connect_redis();
    poll_until(|| redis::cmd("XLEN").arg(JOURNAL).query(&mut connection) == Ok(0));
}

impl SaleScenario {
    pub fn run(self, implementation: Implementation) -> SaleResult {
        let (env, port) = match implementation {
            Implementation::Baseline(..) => (create_baseline_shop(self.engine, self.units), allocate_port().unwrap()),
            Implementation::Flashops => {
                (create_gateway_shop(self.engine, &format!("--total {}", self.units)), allocate_port().unwrap())
            }
        };
        let start_shop = || -> Box<dyn Any> {
            match implementation {
                Implementation::Baseline(strategy, connections) => {
                    Box::new(BaselineProcess::start(strategy, &env, port, connections))
                }
                Implementation::Flashops => Box::new((env.spawn_server(port), env.spawn_worker())),
            }
        };
        let wait_until_ready = || drop(wait_until("the shop is up", || ApiClient::new(port).connect().ok()));
        let mut shop = start_shop();
        let requests = build_header_claim_requests(self.buyers);
        let mut kills = 0;
        wait_until_ready();
        std::thread::sleep(Duration::from_millis(200));

        let load = std::thread::scope(|scope| {
            let load_thread = scope.spawn(|| loader::send_requests(port, self.connections, &requests));
            while let Some(period) = self.kill_interval.filter(|_| !load_thread.is_finished()) {
                std::thread::sleep(period);
                drop(std::mem::replace(&mut shop, Box::new(())));
                shop = start_shop();
                kills += 1;
                wait_until_ready();
            }
            load_thread.join().unwrap()
        });
        let answered_at = Instant::now();
        match implementation {
            Implementation::Baseline(Strategy::LuaWithQueue, _) => wait_for_empty_stream(&env),
            Implementation::Baseline(..) => {}
            Implementation::Flashops => wait_for_empty_journal(&env),
        }
        let seconds = load.seconds + answered_at.elapsed().as_secs_f64();
        let (table, on_sale) = match implementation {
            Implementation::Flashops => ("flashops_claims WHERE state = 'confirmed'", env.read_counter().unwrap()),
            Implementation::Baseline(Strategy::Decrement | Strategy::LuaWithQueue, _) => {
                ("voucher_order", env.query_redis(&format!("GET {COUNTER}")))
            }
            Implementation::Baseline(..) => ("voucher_order", env.sql.query_integer("SELECT stock FROM voucher_stock")),
        };
        let orders = env.sql.query_integer(&format!("SELECT COUNT(*) FROM {table}"));
        let unsold = self.units as i64 - orders;
        SaleResult {
            load,
            orders_per_second: orders as f64 / seconds,
            oversold: (-unsold).max(0),
            lost: (unsold - on_sale.max(0)).max(0),
            kills,
        }
    }

    /// Returns `strategy` with the SQL connection count that gives it the highest order rate.
    pub fn tune_connection_count(self, strategy: Strategy) -> Implementation {
        let trial = Self { units: 1500, buyers: 1500, kill_interval: None, ..self };
        Implementation::Baseline(
            strategy,
            find_fastest_setting([2, 4, 8, 32], |connections| {
                trial.run(Implementation::Baseline(strategy, connections)).orders_per_second
            }),
        )
    }
}

pub fn bench_strategies(scoreboard: &mut Scoreboard) {
    for engine in ENGINES {
        let sale = SaleScenario { engine, units: 10_000, buyers: 10_500, connections: 100, kill_interval: None };
        let strategies = Strategy::VARIANTS.iter().filter(|strategy| **strategy != Strategy::Empty);
        let implementations: Vec<_> = strategies
            .map(|strategy| sale.tune_connection_count(*strategy))
            .chain([Implementation::Flashops])
            .collect();
        let runs: Vec<Vec<_>> = (0..RUN_COUNT)
            .map(|_| implementations.iter().map(|implementation| sale.run(*implementation)).collect())
            .collect();
        println!(
            "\n| {engine:?} | SQL connections | Claims/s | Orders/s | p99 ms | Oversold | Lost | Kills | Oversold | Lost |"
        );
        let mut faults = Vec::new();
        for (index, implementation) in implementations.iter().enumerate() {
            let compute_median = |metric: fn(&SaleResult) -> f64| median(runs.iter().map(|run| metric(&run[index])));
            let sum = |metric: fn(&SaleResult) -> i64| runs.iter().map(|run| metric(&run[index])).sum::<i64>();
            // Each implementation is killed about ten times during its run.
            let kill_every = Some(Duration::from_secs_f64(compute_median(|outcome| outcome.load.seconds) / 10.0));
            let killed = SaleScenario { kill_interval: kill_every, buyers: 15_000, ..sale }.run(*implementation);
            let name = if let Implementation::Baseline(strategy, connections) = implementation {
                format!("{strategy} | {connections}")
            } else {
                "flashops | 1".into()
            };
            let rates = [
                compute_median(|outcome| outcome.load.per_second()),
                compute_median(|outcome| outcome.orders_per_second),
            ];
            let p99 = compute_median(|outcome| outcome.load.p99_ms());
            let oversold = sum(|outcome| outcome.oversold);
            let lost = sum(|outcome| outcome.lost);
            println!(
                "| {name} | {:.0} | {:.0} | {p99:.0} | {oversold} | {lost} | {} | {} | {} |",
                rates[0], rates[1], killed.kills, killed.oversold, killed.lost
            );
            faults.push((oversold + killed.oversold, lost + killed.lost));
        }
        println!();
        scoreboard.check_minimum("Units that check-then-write oversold", faults[0].0 as f64, 1.0, "");
        scoreboard.check_maximum(
            "Units that flashops oversold or lost",
            faults.last().map(|(oversold, lost)| oversold + lost).unwrap() as f64,
            0.0,
            "",
        );
    }
}
