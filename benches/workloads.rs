//! Workloads other than those of the targets, run once each, to show where throughput drops.

use std::time::{Duration, Instant};

use crate::comparison::{build_header_claim_requests, create_gateway_shop, poll_until, wait_for_empty_journal};
use crate::loader::{self, LoadResult, encode_request};
use crate::measure::{Scoreboard, measure_process};
use crate::shops::{
    ENGINES, claim_all, create_native_shop_with_orders, create_writer, generate_buyer_id, get_campaign_id,
};
use crate::support::broker::Broker;
use crate::support::native::{COUNTER, HOLDERS};
use crate::support::proxy::{ProxyAction, start_proxy};
use crate::support::sql::RUNTIME;
use crate::support::{Engine, TestEnvironment, invariant_checker, wait_until};

const CLAIM_COUNT: u64 = 200_000;

/// Sends the claims to a server and a worker, and times them until the ledger has `units`.
fn measure_sale(
    scoreboard: &mut Scoreboard,
    description: &str,
    env: &TestEnvironment,
    requests: &[Vec<u8>],
    units: u64,
) {
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    // The worker begins by reconciling each campaign.
    std::thread::sleep(Duration::from_secs(if description.contains("campaigns") { 8 } else { 1 }));
    let load = loader::send_requests(api.port, 500, requests).assert_status(202);
    let answered_at = Instant::now();
    poll_until(|| env.sql.query_integer("SELECT SUM(total - remaining) FROM flashops_campaigns") == units as i64);
    let description = format!(
        "{description}, {:?}: {:.0} claims/s, p99 {:.0} ms; orders",
        env.sql.engine,
        load.per_second(),
        load.p99_ms()
    );
    scoreboard.report_value(
        &description,
        requests.len() as f64 / (load.seconds + answered_at.elapsed().as_secs_f64()),
        "/s",
    );
}

fn build_claim_requests(count: u64, build_claim: impl Fn(u64) -> (String, String, String)) -> Vec<Vec<u8>> {
    let encode_claim = |(campaign, buyer, body): (String, String, String)| {
        encode_request(&format!("POST /campaigns/{campaign}/claims"), &format!("X-Buyer: {buyer}\r\n"), &body)
    };
    (0..count).map(build_claim).map(encode_claim).collect()
}

fn start_delay_proxy(port: u16) -> u16 {
    start_proxy(port, |_| {
        std::thread::sleep(Duration::from_millis(1));
        ProxyAction::Forward
    })
}

fn measure_sale_variants(scoreboard: &mut Scoreboard, engine: Engine) {
    let plain = build_header_claim_requests(CLAIM_COUNT);
    let create_shop = |flags: &str| create_gateway_shop(engine, &format!("--total 1000000 {flags}"));
    measure_sale(scoreboard, "One campaign", &create_shop(""), &plain, CLAIM_COUNT);

    let env = create_shop("");
    env.write_file(
        "many.csv",
        format!("id,total,starts,ends\n{}", (0..1000).map(|id| format!("c{id},1000,now,+3h\n")).collect::<String>()),
    );
    let import = measure_process(&env, &mut env.build_command("campaign import many.csv --yes"));
    scoreboard.report_value(&format!("Import 1,000 campaigns, {engine:?}"), import.seconds, " s");
    let preload = measure_process(
        &env,
        &mut env.build_command(&format!("preload --yes {}", (0..1000).map(|id| format!("c{id} ")).collect::<String>())),
    );
    scoreboard.report_value("Preload them", preload.seconds, " s");
    measure_sale(
        scoreboard,
        "1,000 campaigns at once",
        &env,
        &build_claim_requests(CLAIM_COUNT, |number| {
            (format!("c{}", number * 7 % 1000), generate_buyer_id(number).to_string(), String::new())
        }),
        CLAIM_COUNT,
    );

    // Each buyer comes back twice, for 1, 2 and 2 units.
    let buyers = CLAIM_COUNT / 3;
    let format_body = |round| format!("{{\"quantity\":{}}}", [1, 2, 2][round as usize]);
    let mixed = build_claim_requests(buyers * 3, |number| {
        ("s1".into(), generate_buyer_id(number % buyers).to_string(), format_body(number / buyers))
    });
    measure_sale(scoreboard, "A limit of 5, mixed quantities", &create_shop("--buyer-limit 5"), &mixed, buyers * 5);
    let generate_uuid = |number| {
        sqlx::types::Uuid::from_u128(
            u128::from(generate_buyer_id(number)).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835),
        )
        .to_string()
    };
    measure_sale(
        scoreboard,
        "36-character buyer ids",
        &create_shop(""),
        &build_claim_requests(CLAIM_COUNT, |number| ("s1".into(), generate_uuid(number), String::new())),
        CLAIM_COUNT,
    );

    let mut env = create_shop("");
    Broker::lock().configure_claim_transport(&mut env);
    measure_sale(scoreboard, "Through RabbitMQ", &env, &plain, CLAIM_COUNT);

    let mut env = create_shop("");
    let mut url: url::Url = env.sql.url.parse().unwrap();
    url.set_port(url.port().map(start_delay_proxy)).unwrap();
    env.merge_config(&format!(
        "redis.url = 'redis://127.0.0.1:{}'\ndatabase.url = '{url}'",
        start_delay_proxy(env.redis_port)
    ));
    measure_sale(scoreboard, "1 ms of delay to each store", &env, &plain, CLAIM_COUNT);
}

fn measure_sold_out_load(scoreboard: &mut Scoreboard) {
    let env = create_gateway_shop(Engine::MariaDb, "--total 1");
    RUNTIME.block_on(claim_all(&create_writer(&env), 0..1, 1));
    let (_server, api) = env.start_server();
    let load = loader::send_requests(api.port, 500, &build_header_claim_requests(CLAIM_COUNT)).assert_status(409);
    scoreboard.report_value(
        &format!("A sold-out flood: p99 {:.0} ms; answers", load.p99_ms()),
        load.per_second(),
        "/s",
    );
}

fn measure_long_polling(scoreboard: &mut Scoreboard, engine: Engine) {
    const WAITER_COUNT: u64 = 10_000;
    let env = create_gateway_shop(engine, "--total 1000000");
    RUNTIME.block_on(claim_all(&create_writer(&env), 0..WAITER_COUNT, 500));
    let mut holders: std::collections::HashMap<String, String> = env.query_redis(&format!("HGETALL {HOLDERS}"));
    holders.remove("");
    let encode_status_request = |(buyer, entry): (&String, &String)| {
        encode_request(
            &format!("GET /campaigns/s1/claims/{}?wait=60s", &entry[2..]),
            &format!("X-Buyer: {buyer}\r\n"),
            "",
        )
    };
    let requests: Vec<_> = holders.iter().map(encode_status_request).collect();
    let (_server, mut api) = env.start_server();
    let port = api.port;
    let (seconds, _): (f64, LoadResult) = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| loader::send_requests(port, WAITER_COUNT as usize, &requests).assert_status(200));
        wait_until("every request is pending", || {
            api.get("/metrics").body.contains(&format!("flashops_waiters {WAITER_COUNT}")).then_some(())
        });
        std::thread::sleep(Duration::from_secs(1));
        let started_at = Instant::now();
        let _worker = env.spawn_worker();
        let load = waiting.join().unwrap();
        (started_at.elapsed().as_secs_f64(), load)
    });
    wait_for_empty_journal(&env);
    scoreboard.report_value(
        &format!("10,000 waiters, {engine:?}: from a worker's start to the last answer"),
        seconds,
        " s",
    );
}

fn measure_large_campaign(scoreboard: &mut Scoreboard, engine: Engine) {
    let env = create_native_shop_with_orders(engine, 1_000_000, "");
    let mut measure_command = |description: &str, command: &str, code| {
        let result = measure_process(&env, &mut env.build_command(command));
        result.output.assert_exit_code(code);
        let description = format!(
            "{description}, {engine:?}: {:.0} MB, longest Redis command {:.0} ms; time",
            result.peak_megabytes, result.slowest_command_ms
        );
        scoreboard.report_value(&description, result.seconds, " s");
    };
    measure_command("One buyer's story among 1M", &format!("buyer s1 {}", generate_buyer_id(5)), 0);
    measure_command("Status at 1M", "status", 0);
    env.run_redis_commands("FLUSHALL");
    measure_command("Preload over 1M orders, every key lost", "preload s1 --yes", 0);
    env.run_redis_commands(&format!("DEL {COUNTER}"));
    measure_command("The same with only the counter lost", "preload s1 --yes", 0);
    for first in (1..=100_000).step_by(5000) {
        env.query_redis::<()>(&format!(
            "HDEL {HOLDERS} {}",
            (first..first + 5000).map(|number| generate_buyer_id(number).to_string()).collect::<Vec<_>>().join(" ")
        ));
    }
    measure_command("Reconcile 1M with 100,000 findings", "reconcile s1 --out plan.json", 3);
    measure_command("The same with an XLSX report", "reconcile s1 --report report.xlsx", 3);
    measure_command("Apply that plan", "apply plan.json --yes", 0);
    assert_eq!(
        RUNTIME.block_on(create_writer(&env).read_snapshot(&get_campaign_id())).unwrap().held_units.0,
        1_000_000
    );
    invariant_checker::check_balance(&env, 1_001_000, 1).unwrap();
}

pub fn bench_sales(scoreboard: &mut Scoreboard) {
    measure_sold_out_load(scoreboard);
    for engine in ENGINES {
        measure_sale_variants(scoreboard, engine);
        measure_long_polling(scoreboard, engine);
    }
}

pub fn bench_repairs(scoreboard: &mut Scoreboard) {
    ENGINES.into_iter().for_each(|engine| measure_large_campaign(scoreboard, engine));
}
