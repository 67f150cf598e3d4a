//! The native sale path: claiming, settling, and both over HTTP.

use std::time::Instant;

use flashops::demo::local_server::allocate_port;
use futures_util::future::join_all;

use crate::baseline_stores::{self, BASELINE_CLAIM_SCRIPT};
use crate::comparison::{
    Implementation, SaleScenario, build_header_claim_requests, create_baseline_shop, create_gateway_shop,
    wait_for_empty_journal, wait_for_empty_stream,
};
use crate::loader::{self, encode_request};
use crate::measure::{Scoreboard, find_fastest_setting, measure_medians};
use crate::shops::{ENGINES, claim_all, create_writer, generate_buyer_id, get_campaign_id};
use crate::strategies::{BaselineProcess, COUNTER, STREAM, Strategy, build_claim_invocation};
use crate::support::api::build_buyer_header;
use crate::support::sql::RUNTIME;
use crate::support::{Engine, TestEnvironment};

const CLAIM_COUNT: u64 = 200_000;

fn measure_rate(count: u64, work: impl FnOnce()) -> f64 {
    let started_at = Instant::now();
    work();
    count as f64 / started_at.elapsed().as_secs_f64()
}

/// Makes one Lua call for each claim, over `connections` connections with pipelines of `depth`. Returns claims per
/// second.
fn measure_baseline_claims(env: &TestEnvironment, claims: u64, connections: u64, depth: usize) -> f64 {
    let run_connection = async |first: u64| {
        let mut redis = baseline_stores::connect_redis(env.redis_port).await;
        build_claim_invocation(0).load_async(&mut redis).await.unwrap();
        let buyers: Vec<_> = (first..=claims).step_by(connections as usize).map(generate_buyer_id).collect();
        for buyers in buyers.chunks(depth) {
            let mut calls = redis::pipe();
            for buyer in buyers {
                calls
                    .cmd("EVALSHA")
                    .arg(BASELINE_CLAIM_SCRIPT.get_hash())
                    .arg(&["3", COUNTER, "seckill:order:7", STREAM, "7"])
                    .arg(buyer)
                    .arg(buyer);
            }
            assert!(
                calls.query_async::<Vec<String>>(&mut redis).await.unwrap().iter().all(|result| result == "accepted")
            );
        }
    };
    let callers = async { join_all((1..=connections).map(run_connection)).await };
    measure_rate(claims, || {
        drop(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(callers))
    })
}

fn read_used_megabytes(env: &TestEnvironment) -> f64 {
    env.query_redis::<redis::InfoDict>("INFO memory").get::<f64>("used_memory").unwrap() / 1_048_576.0
}

pub fn bench_claim_engine(scoreboard: &mut Scoreboard) {
    let measure_baseline = |claims, (connections, depth)| {
        measure_baseline_claims(&create_baseline_shop(Engine::Sqlite, claims), claims, connections, depth)
    };
    let plain = find_fastest_setting([(8, 1), (32, 1), (128, 1)], |setting| measure_baseline(CLAIM_COUNT / 4, setting));
    let pipelined = find_fastest_setting([(2, 100), (2, 500), (4, 100), (4, 500)], |setting| {
        measure_baseline(CLAIM_COUNT / 2, setting)
    });
    let [flashops_rate, unpipelined_rate, pipelined_rate] = measure_medians(|| {
        let env = TestEnvironment::create_native_sale(Engine::Sqlite, &format!("--total {CLAIM_COUNT}"));
        let writer = create_writer(&env);
        // 2,000 is the largest batch that one server sends for a campaign.
        [
            measure_rate(CLAIM_COUNT, || RUNTIME.block_on(claim_all(&writer, 0..CLAIM_COUNT, 2000))),
            measure_baseline(CLAIM_COUNT, plain),
            measure_baseline(CLAIM_COUNT, pipelined),
        ]
    });
    scoreboard.check_minimum(
        &format!("Claim engine: {flashops_rate:.0}/s against {unpipelined_rate:.0}/s on {} connections", plain.0),
        flashops_rate / unpipelined_rate,
        4.0,
        "×",
    );
    scoreboard.check_minimum(
        &format!("The same against pipelines of {}: {pipelined_rate:.0}/s", pipelined.1),
        flashops_rate / pipelined_rate,
        2.0,
        "×",
    );

    let env = TestEnvironment::create_native_sale(Engine::MariaDb, "--total 1000000");
    let writer = create_writer(&env);
    let empty = read_used_megabytes(&env);
    RUNTIME.block_on(claim_all(&writer, 0..1_000_000, 2000));
    scoreboard.report_value("Redis memory for 1M claims, none settled", read_used_megabytes(&env) - empty, " MB");
    RUNTIME.block_on(writer.drain_journal(&get_campaign_id())).unwrap();
    scoreboard.report_value("The same, all settled", read_used_megabytes(&env) - empty, " MB");
}

pub fn bench_settlement(scoreboard: &mut Scoreboard) {
    for engine in ENGINES {
        let measure_baseline = |claims, connections| {
            let env = create_baseline_shop(engine, claims);
            measure_baseline_claims(&env, claims, 2, 500);
            measure_rate(claims, || {
                let _consumers =
                    BaselineProcess::start(Strategy::LuaWithQueue, &env, allocate_port().unwrap(), connections);
                wait_for_empty_stream(&env);
            })
        };
        let connections = find_fastest_setting([1, 2, 4, 8, 16, 32], |connections| measure_baseline(3200, connections));
        let [flashops_rate, baseline_rate] = measure_medians(|| {
            let env = TestEnvironment::create_native_sale(engine, &format!("--total {CLAIM_COUNT} --pay-within 15m"));
            RUNTIME.block_on(claim_all(&create_writer(&env), 0..CLAIM_COUNT, 250));
            let flashops_rate = measure_rate(CLAIM_COUNT, || {
                let _worker = env.spawn_worker();
                wait_for_empty_journal(&env);
            });
            assert_eq!(
                env.sql.query_integer("SELECT COUNT(*) FROM flashops_claims WHERE state = 'unpaid'"),
                CLAIM_COUNT as i64
            );
            [flashops_rate, measure_baseline(CLAIM_COUNT / 16, connections)]
        });
        scoreboard.check_minimum(
            &format!(
                "Settle, {engine:?}: {flashops_rate:.0}/s against {baseline_rate:.0}/s at {connections} connections"
            ),
            flashops_rate / baseline_rate,
            15.0,
            "×",
        );
    }
}

pub fn bench_http_claims(scoreboard: &mut Scoreboard) {
    let by_token: Vec<_> = (1..=CLAIM_COUNT)
        .map(|number| {
            encode_request("POST /campaigns/s1/claims", &build_buyer_header(&generate_buyer_id(number).to_string()), "")
        })
        .collect();
    for (identity, requests) in
        [("a gateway's header", build_header_claim_requests(CLAIM_COUNT)), ("a token", by_token)]
    {
        let [flashops_rate, p99, empty] = measure_medians(|| {
            let mut env = create_gateway_shop(Engine::MariaDb, &format!("--total {CLAIM_COUNT}"));
            if identity == "a token" {
                env.remove_config_key("serve.buyer_header");
                env.merge_config(&format!("serve.jwt_secret = '{}'", crate::support::api::JWT_SECRET));
            }
            let (server, api) = env.start_server();
            let load = loader::send_requests(api.port, 500, &requests).assert_status(202);
            let port = allocate_port().unwrap();
            drop(server);
            let _empty = BaselineProcess::start(Strategy::Empty, &env, port, 1);
            [
                load.per_second(),
                load.p99_ms(),
                loader::send_requests(port, 500, &requests).assert_status(202).per_second(),
            ]
        });
        let description = format!(
            "Claims over HTTP with {identity}: {flashops_rate:.0}/s, p99 {p99:.0} ms, against an empty handler's {empty:.0}/s"
        );
        scoreboard.check_minimum(&description, flashops_rate / empty, 0.7, "×");
    }
}

pub fn bench_end_to_end(scoreboard: &mut Scoreboard) {
    for engine in ENGINES {
        let build_scenario =
            |units| SaleScenario { engine, units, buyers: units, connections: 500, kill_interval: None };
        let classic = build_scenario(0).tune_connection_count(Strategy::LuaWithQueue);
        let [flashops_rate, baseline_rate] = measure_medians(|| {
            [build_scenario(CLAIM_COUNT).run(Implementation::Flashops), build_scenario(CLAIM_COUNT / 10).run(classic)]
                .map(|run| run.orders_per_second)
        });
        scoreboard.check_minimum(
            &format!("HTTP request to order, {engine:?}: {flashops_rate:.0}/s against the classic shop's {baseline_rate:.0}/s"),
            flashops_rate / baseline_rate,
            5.0,
            "×",
        );
    }
}
