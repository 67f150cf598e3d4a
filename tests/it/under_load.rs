//! The example shop under load: claims, payments, cancellations and returning buyers.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flashops::demo::example_shop::{ExampleShop, OrderMessage, Voucher};
use flashops::domain::Timestamp;
use tokio::task::JoinHandle;

use crate::support::environment::read_example_config;
use crate::support::sql::RUNTIME;
use crate::support::{Engine, TestEnvironment, wait_until};

/// The number of claims by which buyers lead the consumers. It keeps every component busy and the queue non-empty.
const TARGET_BACKLOG: u64 = 100;
const MAX_CLAIM_COUNT: u64 = 2_000_000;

#[derive(Default)]
struct SaleCounters {
    accepted: AtomicU64,
    handled: AtomicU64,
    settled: AtomicU64,
    buyers: AtomicU64,
    is_selling: AtomicBool,
    returning_buyers: Mutex<HashSet<u64>>,
}

struct Sale {
    tasks: Vec<JoinHandle<()>>,
    counters: Arc<SaleCounters>,
    env: TestEnvironment,
}

async fn submit_claim(shop: &ExampleShop, counters: &SaleCounters, user: u64) {
    counters.accepted.fetch_add(shop.claim_voucher(7, user).await.unwrap().is_some().into(), Relaxed);
}

async fn handle_message(
    shop: &ExampleShop,
    counters: &SaleCounters,
    ticket: OrderMessage,
    loses_messages: bool,
) -> flashops::error::Result<()> {
    // A lost second claim is indistinguishable from a first claim that was never given back, so it is never dropped.
    let is_lost = loses_messages
        && ticket.order_id.is_multiple_of(97)
        && !counters.returning_buyers.lock().unwrap().contains(&ticket.user_id);
    if !is_lost && shop.settle_order(ticket).await? {
        counters.settled.fetch_add(1, Relaxed);
        if ticket.order_id.is_multiple_of(5) && shop.cancel_order(ticket).await? {
            counters.returning_buyers.lock().unwrap().insert(ticket.user_id);
            submit_claim(shop, counters, ticket.user_id).await;
        } else if ticket.order_id.is_multiple_of(3) {
            shop.pay_order(ticket).await?;
        }
    }
    counters.handled.fetch_add(1, Relaxed);
    Ok(())
}

impl Sale {
    fn prepare(engine: Engine, stock: u64, loses_messages: bool) -> Self {
        let env = TestEnvironment::new(engine, &read_example_config("a-set-and-stream"));
        let config = env.load_config();
        let hour = Duration::from_secs(3600);
        let counters = Arc::<SaleCounters>::default();
        let shop = RUNTIME.block_on(async {
            let shop = ExampleShop::new(&config).unwrap();
            shop.create_schema().await.unwrap();
            shop.add_voucher(Voucher {
                id: 7,
                title: "rush",
                stock,
                starts_at: Timestamp::now() - hour,
                ends_at: Timestamp::now() + hour,
            })
            .await
            .unwrap();
            Arc::new(shop)
        });
        env.run_command("preload 7 --yes").assert_exit_code(0);
        let mut tasks = Vec::new();
        for name in ["c1", "c2"].into_iter().take(if engine == Engine::Sqlite { 1 } else { 2 }) {
            let shop = shop.clone();
            let counters = counters.clone();
            tasks.push(RUNTIME.spawn(async move {
                shop.consume_messages(name, |ticket| handle_message(&shop, &counters, ticket, loses_messages))
                    .await
                    .unwrap()
            }));
        }
        let shared = counters.clone();
        tasks.push(RUNTIME.spawn(async move {
            while shared.buyers.load(Relaxed) < MAX_CLAIM_COUNT {
                if shared.is_selling.load(Relaxed)
                    && shared.accepted.load(Relaxed) < shared.handled.load(Relaxed) + TARGET_BACKLOG
                {
                    submit_claim(&shop, &shared, shared.buyers.fetch_add(1, Relaxed)).await;
                } else {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }));
        Self { tasks, counters, env }
    }

    fn drain(&self) {
        self.counters.is_selling.store(false, Relaxed);
        wait_until("the queue drains", || {
            let queue = self.env.run_command("status --json").parse_json()["queues"][0].take();
            (queue["ready"] == 0 && queue["unacknowledged"] == 0).then_some(())
        });
    }
}

impl Drop for Sale {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

fn reconcile_under_load_reports_only_injected_counter_high(engine: Engine) {
    let sale = Sale::prepare(engine, 10_000_000, false);
    let env = &sale.env;
    let counters = &sale.counters;
    counters.is_selling.store(true, Relaxed);
    wait_until("the consumers have handled the first claims", || (counters.handled.load(Relaxed) > 200).then_some(()));
    for _ in 0..20 {
        let before = counters.handled.load(Relaxed);
        assert_eq!(env.run_command("reconcile 7 --json").parse_findings(), [""; 0]);
        assert!(counters.handled.load(Relaxed) > before, "the sale must be moving");
    }

    env.run_redis_commands("INCRBY seckill:stock:7 500");
    let findings = env.reconcile_to_plan("7");
    let units: u64 =
        findings[0].strip_prefix("counter_high ").unwrap_or_else(|| panic!("{findings:?}")).parse().unwrap();
    // A released buyer whose second claim is still queued may be holding the old unit, so is not counted.
    assert!(findings.len() == 1 && (500 - 2 * TARGET_BACKLOG..=500).contains(&units), "{findings:?}");
    env.apply_plan().assert_output_contains("Lowered the counter");
    env.run_command("preload 7 --yes").assert_exit_code(0);
    sale.drain();
    env.reconcile_to_plan("7");
    env.apply_plan().assert_output_excludes("Raised");
    env.assert_balanced("7");
    assert!(sale.tasks.iter().all(|task| !task.is_finished()), "the shop itself must not have failed");
}

crate::on_each_engine!(reconcile_under_load_reports_only_injected_counter_high);

#[test]
fn stranded_claim_is_reported_mid_sale() {
    let sale = Sale::prepare(Engine::MariaDb, 10_000_000, false);
    sale.env.run_redis_commands("DECR seckill:stock:7; SADD seckill:order:7 999999999");
    sale.counters.is_selling.store(true, Relaxed);
    wait_until("the consumers have handled the first claims", || {
        (sale.counters.handled.load(Relaxed) > 200).then_some(())
    });
    let findings = wait_until("a finding", || {
        Some(sale.env.run_command("reconcile 7 --json").parse_findings()).filter(|findings| !findings.is_empty())
    });
    assert_eq!(findings, ["stranded_claim 1 999999999"]);
}

#[test]
fn raise_is_refused_mid_sale() {
    let sale = Sale::prepare(Engine::MariaDb, 10_000_000, false);
    sale.env.run_redis_commands("DECRBY seckill:stock:7 40");
    assert_eq!(sale.env.reconcile_to_plan("7"), ["counter_low 40"]);
    sale.counters.is_selling.store(true, Relaxed);
    wait_until("the consumers have handled the first claims", || {
        (sale.counters.handled.load(Relaxed) > 50).then_some(())
    });
    sale.env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("not quiet");
    sale.drain();
    assert_eq!(sale.env.reconcile_to_plan("7"), ["counter_low 40"]);
}

#[test]
fn reported_throughput_matches_actual_claims() {
    let mut sale = Sale::prepare(Engine::MariaDb, 1500, true);
    sale.env.merge_config("shop.counter.below_zero = 'stays'\nalerts.hold = '0s'");
    let env = &sale.env;
    let counters = &sale.counters;
    let mut follower = env.build_command("status 7 --follow --json").spawn().unwrap();
    let documents = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap());
    let mut documents = documents.take(90).map(|mut document| document["campaigns"][0].take());
    documents.next().unwrap();

    counters.is_selling.store(true, Relaxed);
    assert!(documents.any(|campaign| campaign["deducted_per_second"].as_f64() > Some(0.0)));
    wait_until("the campaign sells out", || (env.query_redis::<i64>("GET seckill:stock:7") == 0).then_some(()));
    sale.drain();
    env.sql.execute("UPDATE voucher_order SET create_time = create_time - INTERVAL 1 HOUR WHERE user_id % 7 = 0");
    env.reconcile_to_plan("7");
    let left: i64 = env.query_redis("GET seckill:stock:7");
    if left == 0 {
        env.run_redis_commands("DECRBY seckill:stock:7 300");
    }
    env.apply_plan().assert_output_contains("Released").assert_output_contains("Dropped");
    counters.is_selling.store(true, Relaxed);
    wait_until("the campaign sells out again", || (env.query_redis::<i64>("GET seckill:stock:7") == 0).then_some(()));
    sale.drain();
    env.reconcile_to_plan("7");
    env.apply_plan();

    let expected_totals = (counters.accepted.load(Relaxed), counters.settled.load(Relaxed));
    assert!(
        expected_totals.0 > expected_totals.1 && expected_totals.1 > 1500,
        "some were lost, and some units sold twice over: {expected_totals:?}"
    );
    let read_totals = |campaign: &serde_json::Value| {
        (campaign["deducted_units"].as_u64().unwrap(), campaign["settled_units"].as_u64().unwrap())
    };
    let reported_totals = documents
        .by_ref()
        .map(|campaign| read_totals(&campaign))
        .find(|sums| sums.0 >= expected_totals.0 && sums.1 >= expected_totals.1);
    assert_eq!(reported_totals, Some(expected_totals));
    let idle_status = documents
        .find(|campaign| campaign["deducted_per_second"] == 0.0 && campaign["settled_per_second"] == 0.0)
        .unwrap();
    assert_eq!(read_totals(&idle_status), expected_totals);
    follower.kill().unwrap();
    follower.wait().unwrap();
}
