//! Concurrent claims, payments and expiry.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::support::api::{ApiClient, build_buyer_header, read_response};
use crate::support::broker::Broker;
use crate::support::invariant_checker::{read_claim_rows, wait_for_balance};
use crate::support::{Engine, TestEnvironment, wait_until};

crate::on_each_engine!(concurrent_buyers_get_exactly_total, payment_and_expiry_are_mutually_exclusive);

fn run_concurrent_sale(env: &TestEnvironment) {
    env.open_sale("--total 1000");
    let servers = [env.start_server(), env.start_server()];
    let _workers = [env.spawn_worker(), env.spawn_worker()];
    let next_request = AtomicU32::new(0);
    let outcomes = Mutex::new(BTreeMap::<_, u32>::new());
    let ports = servers.each_ref().map(|(_, api)| api.port);
    std::thread::scope(|scope| {
        for thread in 0..40 {
            let next_request = &next_request;
            let outcomes = &outcomes;
            let mut api = ApiClient::new(ports[thread % 2]);
            scope.spawn(move || {
                // The first 2,000 buyers each send two concurrent claims, to different servers about half the time.
                while let request_number @ ..22_000 = next_request.fetch_add(1, Relaxed) {
                    let buyer = format!(
                        "buyer{}",
                        if request_number < 4000 { request_number / 2 } else { request_number - 2000 }
                    );
                    let response = wait_until("a response other than 503", || {
                        Some(api.send_claim(&buyer, 1)).filter(|response| response.status_code != 503)
                    });
                    *outcomes.lock().unwrap().entry(response.summarize()).or_default() += 1;
                }
            });
        }
    });
    let outcomes = outcomes.into_inner().unwrap();
    assert_eq!(outcomes.keys().collect::<Vec<_>>(), ["202 queued", "409 limit_reached", "409 sold_out"]);
    assert_eq!(outcomes["202 queued"], 1000);
    wait_for_balance(env, 1000, 1);
    assert_eq!((read_claim_rows(env).len(), env.read_remaining()), (1000, 0));
    wait_until("a balanced reconcile", || (env.run_command("reconcile s1").exit_code == Some(0)).then_some(()));
}

fn concurrent_buyers_get_exactly_total(engine: Engine) {
    run_concurrent_sale(&TestEnvironment::create_native_shop(engine));
}

#[test]
fn large_batch_returns_matching_response_to_each_claim() {
    flashops::stores::http::raise_open_file_limit();
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5000 --buyer-limit 2");
    let (_server, mut api) = env.start_server();
    let quantity = |buyer: i64| buyer % 3 + 1;
    let send_claim = |buyer: i64| {
        let mut connection = api.connect().unwrap();
        let body = format!("{{\"quantity\":{}}}", quantity(buyer));
        let headers = format!("{}Content-Length: {}", build_buyer_header(&buyer.to_string()), body.len());
        write!(connection.get_mut(), "POST /campaigns/s1/claims HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        connection
    };
    env.run_redis_commands("CLIENT PAUSE 30000 WRITE");
    let mut connections: Vec<_> = (0..900).map(send_claim).collect();
    wait_until("every request is pending", || {
        api.get("/metrics").body.contains("flashops_requests_in_flight 900").then_some(())
    });
    env.run_redis_commands("CLIENT UNPAUSE");
    let responses: Vec<_> = connections.iter_mut().map(|connection| read_response(connection).unwrap()).collect();
    env.drain_journal();
    let rows = read_claim_rows(&env);
    assert_eq!(rows.len(), 600);
    for (buyer, response) in (0..).zip(responses) {
        if quantity(buyer) > 2 {
            assert_eq!(response.summarize(), "409 limit_reached");
        } else {
            let row = &rows[&response.claim_id()];
            assert_eq!((&row.buyer, row.quantity), (&buyer.to_string(), quantity(buyer)));
        }
    }
}

#[test]
fn concurrent_buyers_through_rabbitmq_get_exactly_total() {
    let mut env = TestEnvironment::create_native_shop(Engine::MariaDb);
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    run_concurrent_sale(&env);
    wait_until("the broker counts what passed", || {
        let status = env.run_command("status --json").parse_json();
        (status["queues"][2]["ready"] == 0 && status["queues"][2]["unacknowledged"] == 0).then_some(())
    });
    env.run_command("campaign resize s1 --total 1001 --yes").assert_exit_code(0);
    env.append_journal_entry("late", "1:LATE");
    env.drain_journal();
    wait_for_balance(&env, 1001, 1);
    assert_eq!(env.read_remaining(), 0);
}

fn payment_and_expiry_are_mutually_exclusive(engine: Engine) {
    const ORDER_COUNT: usize = 200;
    let env = TestEnvironment::create_native_sale(engine, "--total 200 --pay-within 1s");
    let (_server, mut api) = env.start_server();
    let _worker = env.spawn_worker();
    let claims: Vec<_> = (0..ORDER_COUNT).map(|buyer| api.claim_one_unit(&buyer.to_string())).collect();
    wait_until("all are settled", || (read_claim_rows(&env).len() == ORDER_COUNT).then_some(()));
    // The payments span the time at which the worker releases expired orders.
    let confirm_claims = |claims: &[String], port| {
        let mut api = ApiClient::new(port);
        let results = claims
            .iter()
            .inspect(|_| std::thread::sleep(Duration::from_millis(40)))
            .map(|claim| (claim.clone(), api.confirm_claim(claim)));
        results.collect::<Vec<_>>()
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let payers: Vec<_> =
            claims.chunks(ORDER_COUNT / 4).map(|claims| scope.spawn(|| confirm_claims(claims, api.port))).collect();
        payers.into_iter().flat_map(|payer| payer.join().unwrap()).collect()
    });
    wait_for_balance(&env, 200, 1);
    let rows = read_claim_rows(&env);
    for (claim, result) in results {
        assert_eq!(result, if rows[&claim].state == "confirmed" { "200 confirmed" } else { "409 released" });
    }
}
