//! A sale under seeded fault injection, verified by the invariant checker. `FLASHOPS_FAULTS=long` makes each run 30
//! times as long, and `FLASHOPS_SEED` selects other faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flashops::demo::local_server::{LocalServer, allocate_port};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::outages::create_shop_with_sql_server;
use crate::support::api::{ApiClient, build_bearer_header, build_buyer_header};
use crate::support::broker::Broker;
use crate::support::invariant_checker::{check_limits, read_claim_rows, wait_for_balance};
use crate::support::native::{COUNTER, ChildProcess, HOLDERS, JOURNAL, SETTINGS};
use crate::support::servers::SqlServer;
use crate::support::{Engine, TestEnvironment, wait_until};

/// Small enough to sell out, and to be sold again as orders are cancelled and expire.
const TOTAL: i64 = 150;
const BUYER_LIMIT: i64 = 3;
const BUYER_COUNT: u32 = 120;
/// A run must observe more settled claims than this to be meaningful.
const MIN_SETTLED_COUNT: usize = 50;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillWorker,
    RestartSql,
    Redeliver,
    Flush,
    Evict(&'static str),
    RestoreSnapshot,
}

const NON_REDIS_FAULTS: [Fault; 4] = [Fault::KillServer, Fault::KillWorker, Fault::RestartSql, Fault::Redeliver];
const REDIS_FAULTS: [Fault; 7] = [
    Fault::Flush,
    Fault::Evict(COUNTER),
    Fault::Evict(HOLDERS),
    Fault::Evict(SETTINGS),
    Fault::Evict(JOURNAL),
    Fault::RestoreSnapshot,
    Fault::RestoreSnapshot,
];

/// The responses that buyers received.
#[derive(Default)]
struct ObservedResponses {
    /// The buyer, the quantity and the claim of each 202.
    accepted: Vec<(String, u32, String)>,
    /// Each claim id with a ledger state that the API returned for it.
    settled: Vec<(String, String)>,
}

fn run_buyer_loop(seed: u64, ports: [u16; 2], observed: &Mutex<ObservedResponses>, should_stop: &AtomicBool) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut apis = ports.map(ApiClient::new);
    while !should_stop.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(10));
        let api = &mut apis[rng.random_range(0..2)];
        let buyer = format!("b{}", rng.random_range(0..BUYER_COUNT));
        let quantity = rng.random_range(1..=2);
        let key = if rng.random_bool(0.3) {
            format!("Idempotency-Key: {}\r\n", rng.random_range(0..3))
        } else {
            String::new()
        };
        let response = api.try_send_request(
            "POST /campaigns/s1/claims",
            &(build_buyer_header(&buyer) + &key),
            &json!({ "quantity": quantity }).to_string(),
        );
        let Some(claim) =
            response.ok().filter(|response| response.status_code == 202).map(|response| response.claim_id())
        else {
            continue;
        };
        observed.lock().unwrap().accepted.push((buyer.clone(), quantity, claim.clone()));
        let path = format!("/campaigns/s1/claims/{claim}");
        let mut requests = vec![(format!("GET {path}?wait=100ms"), build_buyer_header(&buyer))];
        match rng.random_range(0..20) {
            0 => requests.push((format!("POST {path}/confirm"), build_bearer_header(json!({ "role": "service" })))),
            1..5 => requests.push((format!("POST {path}/cancel"), build_buyer_header(&buyer))),
            _ => {}
        }
        for response in requests.iter().filter_map(|(request, headers)| api.try_send_request(request, headers, "").ok())
        {
            let state = response.parse_json()["status"].as_str().filter(|state| *state != "queued").map(String::from);
            observed.lock().unwrap().settled.extend(state.map(|state| (claim.clone(), state)));
        }
    }
}

struct FaultFixture {
    env: TestEnvironment,
    sql: Option<SqlServer>,
    ports: [u16; 2],
    servers: [Option<ChildProcess>; 2],
    workers: [Option<ChildProcess>; 2],
}

impl FaultFixture {
    fn new((env, sql): (TestEnvironment, Option<SqlServer>)) -> Self {
        env.open_sale(&format!("--total {TOTAL} --buyer-limit {BUYER_LIMIT} --pay-within 2s"));
        let ports = [(); 2].map(|()| allocate_port().unwrap());
        let fixture = Self {
            servers: ports.map(|port| Some(env.spawn_server(port))),
            workers: [(); 2].map(|()| Some(env.spawn_worker())),
            env,
            sql,
            ports,
        };
        fixture.save_snapshot();
        fixture
    }

    fn save_snapshot(&self) {
        self.env.run_redis_commands("SAVE");
        let directory = self.env.query_redis::<Vec<String>>("CONFIG GET dir").remove(1);
        std::fs::write(self.env.resolve_path("old.rdb"), std::fs::read(format!("{directory}/dump.rdb")).unwrap())
            .unwrap();
    }

    fn inject_fault(&mut self, fault: Fault, rng: &mut StdRng, observed: &Mutex<ObservedResponses>) {
        let env = &mut self.env;
        let process_index = rng.random_range(0..2);
        match fault {
            Fault::KillServer => {
                self.servers[process_index] = None;
                self.servers[process_index] = Some(env.spawn_server(self.ports[process_index]));
            }
            Fault::KillWorker => self.workers[process_index] = Some(env.spawn_worker()),
            Fault::RestartSql => self.sql.iter_mut().for_each(|sql| {
                sql.kill();
                sql.start();
            }),
            Fault::Redeliver => {
                let redelivered: Vec<_> = observed.lock().unwrap().accepted.sample(rng, 20).cloned().collect();
                redelivered.iter().for_each(|(buyer, quantity, claim)| {
                    env.append_journal_entry(buyer, &format!("{quantity}:{claim}"))
                });
            }
            Fault::Flush => env.run_redis_commands("FLUSHALL"),
            Fault::Evict(key) => env.run_redis_commands(&format!("DEL {key}")),
            Fault::RestoreSnapshot => {
                env.redis = None;
                std::fs::copy(env.resolve_path("old.rdb"), env.resolve_path("dump.rdb")).unwrap();
                env.redis = Some(
                    LocalServer::start_redis(Some(env.redis_port), &["--dir", env.directory.path().to_str().unwrap()])
                        .unwrap(),
                );
                wait_until("Redis has loaded", || redis::cmd("PING").exec(&mut env.connect_redis()).ok());
            }
        }
    }

    /// Runs a sale and injects each of `faults` at least once. The error is the first invariant violation.
    fn run(&mut self, faults: &[Fault]) -> Result<ObservedResponses, String> {
        let round_count = if std::env::var("FLASHOPS_FAULTS").is_ok_and(|length| length == "long") { 60 } else { 2 };
        let seed = std::env::var("FLASHOPS_SEED").map_or(7, |seed| seed.parse().unwrap());
        let mut rng = StdRng::seed_from_u64(seed);
        let observed = Mutex::<ObservedResponses>::default();
        let should_stop = AtomicBool::new(false);
        let ports = self.ports;
        std::thread::scope(|scope| {
            for thread_number in 1..=8 {
                let observed = &observed;
                let should_stop = &should_stop;
                scope.spawn(move || run_buyer_loop(seed * 100 + thread_number, ports, observed, should_stop));
            }
            let mut schedule = faults.repeat(round_count);
            schedule.shuffle(&mut rng);
            // A loaded machine settles fewer claims between two faults, so injection continues until enough have
            // settled.
            let extra_faults = schedule.iter().cycle().take(4 * schedule.len());
            let extra_faults = extra_faults.take_while(|_| observed.lock().unwrap().settled.len() <= MIN_SETTLED_COUNT);
            let inject_all_faults = || {
                schedule.iter().chain(extra_faults).try_for_each(|&fault| {
                    // Wait for a new accepted claim, so that the fault interrupts a running sale.
                    let count_accepted = || observed.lock().unwrap().accepted.len();
                    let initial_count = count_accepted();
                    std::thread::sleep(Duration::from_millis(rng.random_range(50..400)));
                    let started_at = std::time::Instant::now();
                    while count_accepted() == initial_count && started_at.elapsed() < Duration::from_secs(3) {
                        std::thread::sleep(Duration::from_millis(10));
                    }
                    if rng.random_bool(0.2) {
                        self.save_snapshot();
                    }
                    self.inject_fault(fault, &mut rng, &observed);
                    check_limits(&read_claim_rows(&self.env), TOTAL, BUYER_LIMIT)
                        .map(drop)
                        .map_err(|violation| format!("after {fault:?}: {violation}"))
                })
            };
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(inject_all_faults));
            should_stop.store(true, Relaxed);
            result.unwrap()
        })?;
        Ok(observed.into_inner().unwrap())
    }

    fn assert_invariants(&self, observed: &ObservedResponses, is_redis_healthy: bool) {
        let env = &self.env;
        wait_until("every order is paid or released", || {
            read_claim_rows(env).values().all(|row| row.state != "unpaid").then_some(())
        });
        wait_for_balance(env, TOTAL, BUYER_LIMIT);
        let rows = read_claim_rows(env);
        assert!(observed.settled.len() > MIN_SETTLED_COUNT, "only {} claims were seen settled", observed.settled.len());
        for (claim, observed_state) in &observed.settled {
            let state = &rows.get(claim).unwrap_or_else(|| panic!("{claim} was {observed_state}, and is gone")).state;
            assert!(
                state == observed_state || observed_state == "unpaid" && state != "rejected",
                "{claim} was {observed_state}, and is {state}"
            );
        }
        for (buyer, quantity, claim) in observed.accepted.iter().filter(|_| is_redis_healthy) {
            let row = rows.get(claim).unwrap_or_else(|| panic!("{claim} got a 202, and is no order"));
            assert_eq!(
                (&row.buyer, row.quantity, row.state != "rejected"),
                (buyer, i64::from(*quantity), true),
                "{claim}"
            );
        }
        wait_until("a balanced reconcile", || (env.run_command("reconcile s1").exit_code == Some(0)).then_some(()));
    }
}

fn create_shop_on_private_server(engine: Engine) -> (TestEnvironment, Option<SqlServer>) {
    let (env, server) = create_shop_with_sql_server(engine);
    (env, Some(server))
}

fn assert_survives_faults(stores: (TestEnvironment, Option<SqlServer>), is_redis_healthy: bool) {
    let mut fixture = FaultFixture::new(stores);
    let observed = fixture
        .run(&[&NON_REDIS_FAULTS[..], if is_redis_healthy { &NON_REDIS_FAULTS } else { &REDIS_FAULTS }].concat())
        .unwrap();
    fixture.assert_invariants(&observed, is_redis_healthy);
}

#[test]
fn accepted_claims_become_orders_without_redis_faults() {
    assert_survives_faults(create_shop_on_private_server(Engine::Postgres), true);
}

#[test]
fn redis_faults_lose_no_settled_claim_and_never_oversell() {
    assert_survives_faults(create_shop_on_private_server(Engine::MariaDb), false);
}

#[test]
fn redis_faults_with_rabbitmq_lose_no_settled_claim() {
    let mut env = TestEnvironment::create_native_shop(Engine::Sqlite);
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    assert_survives_faults((env, None), false);
}

#[test]
fn invariant_checker_detects_oversell_without_stock_guard() {
    let mut fixture = FaultFixture::new((TestEnvironment::create_native_shop(Engine::Sqlite), None));
    fixture.env.sql.execute(
        "UPDATE flashops_campaigns SET pay_within_ms = NULL;
         CREATE TRIGGER broken AFTER UPDATE OF remaining ON flashops_campaigns BEGIN UPDATE flashops_campaigns SET remaining = total; END",
    );
    // Without a worker to adopt orders, only Redis enforces the total, and a restored snapshot resets it.
    fixture.workers = [None, None];
    let mut api = ApiClient::new(fixture.ports[0]);
    for round in 0..2 {
        for buyer in 0..TOTAL / BUYER_LIMIT {
            wait_until("a claim", || {
                api.try_send_request(
                    "POST /campaigns/s1/claims",
                    &build_buyer_header(&format!("{round}-{buyer}")),
                    "{\"quantity\":3}",
                )
                .ok()
                .filter(|response| response.status_code == 202)
            });
        }
        fixture.env.drain_journal();
        assert_eq!(
            check_limits(&read_claim_rows(&fixture.env), TOTAL, BUYER_LIMIT),
            if round == 0 { Ok(TOTAL) } else { Err("oversold: 300 of 150".into()) }
        );
        fixture.inject_fault(Fault::RestoreSnapshot, &mut StdRng::seed_from_u64(0), &Mutex::default());
    }
}
