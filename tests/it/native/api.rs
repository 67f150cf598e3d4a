//! The sale API, including its handling of invalid input.

use std::io::{Read, Write};

use rustix::process::Signal;
use serde_json::json;

use crate::support::api::{JWT_SECRET, build_bearer_header, build_buyer_header, read_response, sign_token};
use crate::support::invariant_checker::wait_for_balance;
use crate::support::native::{COUNTER, JOURNAL};
use crate::support::{Engine, TestEnvironment, wait_until};

const CLAIMS: &str = "POST /campaigns/s1/claims";

crate::on_each_engine!(claim_is_settled_then_confirmed_or_cancelled, unusual_buyer_ids_stay_distinct);

fn claim_is_settled_then_confirmed_or_cancelled(engine: Engine) {
    let env = TestEnvironment::create_native_sale(engine, "--total 5 --buyer-limit 3 --pay-within 1h");
    let (_server, mut api) = env.start_server();
    let ann = api.send_claim("ann", 2).claim_id();
    let bob = api.send_claim("bob", 2).claim_id();
    let cat = api.claim_one_unit("cat");
    assert_eq!(
        [api.send_claim("ann", 2).summarize(), api.send_claim("dan", 1).summarize()],
        ["409 limit_reached", "409 sold_out"]
    );
    assert_eq!(
        [api.get_claim_status("ann", &ann, "0s"), api.get_claim_status("bob", &ann, "0s"), api.confirm_claim(&ann)],
        ["200 queued", "404 not_found", "404 not_found"]
    );
    // The journal still has this claim, which must not become an order.
    assert_eq!(api.cancel_claim("cat", &cat), "200 released");

    let _worker = env.spawn_worker();
    assert_eq!(
        [api.get_claim_status("ann", &ann, "50s"), api.get_claim_status("bob", &ann, "0s")],
        ["200 unpaid", "404 not_found"]
    );
    assert_eq!(
        api.send_request(&format!("{CLAIMS}/{ann}/confirm"), &build_buyer_header("ann"), "").summarize(),
        "403 forbidden"
    );
    assert_eq!(
        [api.confirm_claim(&ann), api.confirm_claim(&ann), api.cancel_claim("ann", &ann)],
        ["200 confirmed", "200 confirmed", "409 confirmed"]
    );
    assert_eq!(
        [api.cancel_claim("ann", &bob), api.cancel_claim("bob", &bob), api.cancel_claim("bob", &bob)],
        ["404 not_found", "200 released", "200 released"]
    );
    assert_eq!(api.confirm_claim(&bob), "409 released");
    let second_claim = api.send_claim("bob", 3).claim_id();
    assert_eq!(api.get_claim_status("bob", &second_claim, "50s"), "200 unpaid");
    assert_eq!(env.list_claims(), ["ann confirmed", "bob released", "bob unpaid", "cat released"]);
    wait_for_balance(&env, 5, 3);
    env.assert_balanced("s1");
    env.run_command("buyer s1 bob")
        .assert_exit_code(0)
        .assert_output_contains(&second_claim)
        .assert_output_contains("They won 3 units.");
}

fn unusual_buyer_ids_stay_distinct(engine: Engine) {
    let env = TestEnvironment::create_native_sale(engine, "--total 100");
    let (_server, mut api) = env.start_server();
    let longest_buyer = "长".repeat(42);
    let buyers = [
        "ann",
        "Ann",
        "ANN",
        "a nn",
        "ánn",
        "张三",
        "😀",
        "😁",
        "1:x 2:y",
        "a\\\"b'",
        "007",
        "7",
        "null",
        "0123456789abcdef",
        &longest_buyer,
    ];
    let claims = buyers.map(|buyer| api.claim_one_unit(buyer));
    for invalid_buyer in ["ann ", " ann", "a\nb", "a\0b", &"x".repeat(129)] {
        assert_eq!(api.send_claim(invalid_buyer, 1).summarize(), "400 bad_buyer", "{invalid_buyer:?}");
    }
    env.drain_journal();
    for (buyer, claim) in buyers.iter().zip(&claims) {
        assert_eq!(
            [api.get_claim_status(buyer, claim, "0s"), api.send_claim(buyer, 1).summarize()],
            ["200 confirmed", "409 limit_reached"]
        );
        // The ledger must also enforce the buyer limit without Redis.
        env.append_journal_entry(buyer, &format!("1:B{claim}"));
    }
    env.drain_journal();
    assert_eq!(env.list_claims().iter().filter(|row| row.ends_with(" rejected")).count(), buyers.len());
    wait_for_balance(&env, 100, 1);
}

#[test]
fn invalid_requests_return_4xx_without_changing_stock() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10 --buyer-limit 0");
    env.merge_config("serve.client_timeout = '1s'");
    let (_server, mut api) = env.start_server();
    let ann = build_buyer_header("ann");
    for quantity in ["0", "-1", "1000001", "1e30", "99999999999999999999", "1.5", "\"1\"", "null"] {
        assert_eq!(
            api.send_request(CLAIMS, &ann, &format!("{{\"quantity\":{quantity}}}")).summarize(),
            "400 bad_quantity",
            "{quantity}"
        );
    }
    for body in ["{", "[1]", "1", "{\"qty\":2}", &"[".repeat(4000)] {
        assert_eq!(api.send_request(CLAIMS, &ann, body).summarize(), "400 bad_body");
    }
    assert_eq!(api.send_request(CLAIMS, &ann, &" ".repeat(5000)).summarize(), "413 body_too_large");
    assert_eq!(
        api.send_request(CLAIMS, &format!("{ann}Idempotency-Key: {}\r\n", "k".repeat(256)), "").summarize(),
        "400 bad_idempotency_key"
    );

    let now = jsonwebtoken::get_current_timestamp();
    let valid_token = sign_token(JWT_SECRET, &json!({ "sub": "ann", "exp": now + 100 }));
    let tokens = [
        sign_token(JWT_SECRET, &json!({ "sub": "ann", "exp": now - 2 })),
        sign_token(JWT_SECRET, &json!({ "sub": "ann" })),
        sign_token(JWT_SECRET, &json!({ "exp": now + 100 })),
        sign_token(JWT_SECRET, &json!({ "sub": "ann", "exp": now + 100, "nbf": now + 50 })),
        sign_token(JWT_SECRET, &json!({ "sub": "ann", "exp": now + 100, "aud": "another service" })),
        sign_token("another secret, also longer than thirty-two", &json!({ "sub": "ann", "exp": now + 100 })),
        // The header is {"alg":"none"}.
        format!("eyJhbGciOiJub25lIn0.{}.", valid_token.split('.').nth(1).unwrap()),
        "garbage".into(),
    ];
    for token in tokens {
        assert_eq!(
            api.send_request(CLAIMS, &format!("Authorization: Bearer {token}\r\n"), "").summarize(),
            "401 unauthorized",
            "{token}"
        );
    }
    assert_eq!(api.send_request(CLAIMS, "X-Buyer: ann\r\n", "").status_code, 401);
    assert_eq!(
        [
            api.send_request("POST /campaigns/nope/claims", &ann, "").status_code,
            api.get("/campaigns/s1/claims").status_code,
            api.get("/x").status_code
        ],
        [404, 405, 404]
    );
    assert_eq!(api.get_claim_status("ann", "x", "soon"), "400 bad_wait");

    let [mut slow_head, mut slow_body, mut long_head] = [(); 3].map(|()| api.connect().unwrap());
    write!(slow_head.get_mut(), "{CLAIMS} HTTP/1.1\r\n{ann}").unwrap();
    write!(slow_body.get_mut(), "{CLAIMS} HTTP/1.1\r\n{ann}Content-Length: 14\r\n\r\n{{").unwrap();
    // The server may close the connection before the whole header is written.
    write!(long_head.get_mut(), "{CLAIMS} HTTP/1.1\r\nX: {}", "x".repeat(17_000)).unwrap_or_default();
    assert_eq!(
        [read_response(&mut long_head).unwrap().status_code, read_response(&mut slow_body).unwrap().status_code],
        [431, 408]
    );
    assert_eq!(slow_head.read(&mut [0]).unwrap(), 0);
    assert_eq!((env.read_counter(), env.query_redis::<u32>(&format!("XLEN {JOURNAL}"))), (Some(10), 0));
}

#[test]
fn idempotent_retry_returns_same_claim_after_sell_out_or_pause() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 2 --buyer-limit 0");
    let (_first_server, mut first) = env.start_server();
    let (_second_server, mut second) = env.start_server();
    let build_idempotent_headers = |buyer| format!("{}Idempotency-Key: k1\r\n", build_buyer_header(buyer));
    let claim = first.send_request(CLAIMS, &build_idempotent_headers("ann"), "").claim_id();
    assert_ne!(first.send_request(CLAIMS, &build_idempotent_headers("bob"), "").claim_id(), claim);
    assert_eq!(second.send_claim("cat", 1).summarize(), "409 sold_out");
    assert_eq!(second.send_request(CLAIMS, &build_idempotent_headers("ann"), "").claim_id(), claim);
    env.run_command("campaign pause s1 --yes").assert_exit_code(0);
    assert_eq!(second.send_request(CLAIMS, &build_idempotent_headers("ann"), "{\"quantity\":1}").claim_id(), claim);
    env.drain_journal();
    assert_eq!(env.list_claims(), ["ann confirmed", "bob confirmed"]);
}

#[test]
fn claims_respect_sale_window_and_sold_out_state() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 1 --name 春季券");
    let (_server, mut api) = env.start_server();
    env.run_command("campaign create 明天 --total 1 --starts +1d --ends +2d --yes").assert_exit_code(0);
    env.run_command("campaign create past --total 1 --starts -2h --ends -1h --yes")
        .assert_exit_code(0)
        .assert_output_contains("has already passed");
    env.run_command("campaign create cold --total 1 --starts now --ends +1h --yes").assert_exit_code(0);
    let mut claim = |id: &str| {
        api.send_request(&format!("POST /campaigns/{id}/claims"), &build_bearer_header(json!({ "sub": 7 })), "")
            .summarize()
    };
    assert_eq!(
        [claim("%E6%98%8E%E5%A4%A9"), claim("past"), claim("cold"), claim("s1")],
        ["409 not_started", "409 ended", "503 not_loaded", "202 queued"]
    );
    env.run_command("preload 明天 --yes").assert_exit_code(0);
    assert_eq!(claim("%E6%98%8E%E5%A4%A9"), "409 not_started");
    assert_eq!(api.send_claim("bob", 1).summarize(), "409 sold_out");
    let details = wait_until("the campaign cache shows the sell-out", || {
        Some(api.get("/campaigns/s1")).filter(|response| response.parse_json()["left"] == 0)
    });
    assert!(
        details.head.contains("cache-control: public, max-age=1") && details.parse_json()["server_time"].is_string()
    );
    assert_eq!(
        (&details.parse_json()["name"], api.get("/campaigns").parse_json()["campaigns"].as_array().unwrap().len()),
        (&json!("春季券"), 4)
    );
    env.run_command("campaign resize s1 --total 2 --yes").assert_exit_code(0);
    wait_until("a claim is accepted after the resize", || (api.send_claim("bob", 1).status_code == 202).then_some(()));
    // A manually raised counter sells no extra unit, and a missing counter is not reported as sold out.
    env.run_redis_commands(&format!("SET {COUNTER} 50"));
    assert_eq!(api.send_claim("cat", 1).summarize(), "409 sold_out");
    env.run_redis_commands(&format!("DEL {COUNTER}"));
    wait_until("the server detects the missing counter", || {
        (api.send_claim("cat", 1).summarize() == "503 not_loaded").then_some(())
    });
}

#[test]
fn rate_limits_and_blocks_trust_only_listed_proxies() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100000 --buyer-limit 0");
    let build_forwarded_headers =
        |buyer: &str, address: &str| format!("{}X-Forwarded-For: {address}\r\n", build_buyer_header(buyer));
    for limit in ["per_buyer", "per_address", "total"] {
        env.merge_config("serve.limits = { per_buyer = 0, per_address = 0, total = 0 }");
        env.merge_config(&format!("serve.limits.{limit} = 1"));
        let (_server, mut api) = env.start_server();
        let mut count = 0;
        // `trusted_proxies` is empty, so varying `X-Forwarded-For` must not bypass the limit.
        let limited_response = wait_until("a 429", || {
            count += 1;
            let buyer = if limit == "per_buyer" { "ann".into() } else { count.to_string() };
            Some(api.send_request(CLAIMS, &build_forwarded_headers(&buyer, &format!("10.0.0.{}", count % 250)), ""))
                .filter(|response| response.status_code == 429)
        });
        assert!(limited_response.head.contains("retry-after"));
        assert!(limit != "per_buyer" || api.send_claim("bob", 1).status_code == 202);
    }

    env.merge_config("serve.limits.total = 0");
    env.run_command("block add mallory 10.1.0.0/16 --yes").assert_exit_code(0);
    env.run_command("block add --address nonsense --yes")
        .assert_exit_code(2)
        .assert_output_contains("is not an address");
    env.run_command("block list")
        .assert_exit_code(0)
        .assert_output_contains("mallory")
        .assert_output_contains("10.1.0.0/16");
    let (_direct_server, mut direct) = env.start_server();
    env.merge_config("serve.trusted_proxies = ['127.0.0.1']");
    let (_proxied_server, mut proxied) = env.start_server();
    assert_eq!(
        [
            direct.send_claim("mallory", 1).summarize(),
            direct.send_request(CLAIMS, &build_forwarded_headers("ann", "10.1.2.3"), "").summarize()
        ],
        ["403 blocked", "202 queued"]
    );
    assert_eq!(
        proxied.send_request(CLAIMS, &build_forwarded_headers("ann", "8.8.8.8, 10.1.2.3"), "").summarize(),
        "403 blocked"
    );
    assert_eq!(
        proxied.send_request(CLAIMS, &build_forwarded_headers("ann", "10.1.2.3, 8.8.8.8"), "").summarize(),
        "202 queued"
    );
    env.run_command("block remove --buyer mallory --yes").assert_exit_code(0);
    wait_until("the server reloads the block list", || {
        (direct.send_claim("mallory", 1).status_code == 202).then_some(())
    });
}

#[test]
fn backlog_waiter_and_in_flight_limits_return_503() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100 --buyer-limit 0");
    env.merge_config("serve.limits = { backlog = 3, waiters = 1, in_flight = 1 }");
    let (_server, mut api) = env.start_server();
    let claims = [(); 3].map(|()| api.claim_one_unit("ann"));
    assert_eq!(api.send_claim("ann", 1).summarize(), "503 backlog_full");

    let mut waiter = api.connect().unwrap();
    write!(
        waiter.get_mut(),
        "GET /campaigns/s1/claims/{}?wait=60s HTTP/1.1\r\n{}\r\n",
        claims[0],
        build_buyer_header("ann")
    )
    .unwrap();
    wait_until("the server counts the waiter", || {
        api.get("/metrics").body.contains("flashops_waiters 1").then_some(())
    });
    assert_eq!(api.get_claim_status("ann", &claims[1], "1s"), "503 overloaded");
    env.drain_journal();
    assert_eq!(read_response(&mut waiter).unwrap().summarize(), "200 confirmed");

    // A cancel waits for the ledger's lock, and so stays in flight.
    let queued = api.claim_one_unit("ann");
    env.sql.execute("BEGIN IMMEDIATE");
    write!(waiter.get_mut(), "{CLAIMS}/{queued}/cancel HTTP/1.1\r\n{}\r\n", build_buyer_header("ann")).unwrap();
    wait_until("the cancel is in flight", || {
        api.get("/metrics").body.contains("flashops_requests_in_flight 1").then_some(())
    });
    assert_eq!(api.send_claim("bob", 1).summarize(), "503 overloaded");
    env.sql.execute("ROLLBACK");
    assert_eq!(read_response(&mut waiter).unwrap().summarize(), "200 released");
}

#[test]
fn serve_requires_secure_authentication_config() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    env.run_command("serve --read-only").assert_exit_code(4);
    env.run_command("worker --read-only").assert_exit_code(4);
    for weak_secret in ["hunter2", &"ab".repeat(20)] {
        env.merge_config(&format!("serve.jwt_secret = '{weak_secret}'"));
        env.run_command("serve")
            .assert_exit_code(2)
            .assert_output_contains("too weak")
            .assert_output_excludes(weak_secret);
    }
    env.merge_config("serve.jwt_secret = '${NOT_SET_ANYWHERE}'");
    env.run_command("serve").assert_exit_code(2).assert_output_contains("not set");
    env.run_command("status").assert_exit_code(0);
    env.remove_config_key("serve.jwt_secret");
    env.run_command("serve").assert_exit_code(2).assert_output_contains("who a buyer is");
    env.merge_config("serve.buyer_header = 'X-Buyer'");
    env.run_command("serve --listen 0.0.0.0:0").assert_exit_code(2).assert_output_contains("trusted_proxies");

    let (_server, mut api) = env.start_server();
    let codes = ["X-Buyer: 张三\r\n", "", "X-Buyer: a\r\nX-Buyer: b\r\n"]
        .map(|headers| api.send_request(CLAIMS, headers, "").status_code);
    assert_eq!(codes, [202, 401, 400]);
    env.merge_config("serve.trusted_proxies = ['10.0.0.0/8']");
    let (_guarded_server, mut api) = env.start_server();
    assert_eq!(api.send_request(CLAIMS, "X-Buyer: bob\r\n", "").status_code, 401);
}

#[test]
fn sigterm_drains_requests_and_metrics_include_every_server() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let (mut first_server, mut first) = env.start_server();
    let (_second_server, mut second) = env.start_server();
    let claim = first.claim_one_unit("ann");
    assert_eq!([second.send_claim("bob", 1).status_code, second.send_claim("ann", 1).status_code], [202, 409]);
    let [mut polling_connection, mut uploading_connection] = [(); 2].map(|()| first.connect().unwrap());
    write!(
        uploading_connection.get_mut(),
        "{CLAIMS} HTTP/1.1\r\n{}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n",
        build_buyer_header("cat")
    )
    .unwrap();
    assert_eq!(read_response(&mut uploading_connection).unwrap().status_code, 100);
    write!(
        polling_connection.get_mut(),
        "GET /campaigns/s1/claims/{claim}?wait=60s HTTP/1.1\r\n{}\r\n",
        build_buyer_header("ann")
    )
    .unwrap();
    wait_until("the server counts the waiter", || {
        first.get("/metrics").body.contains("flashops_waiters 1").then_some(())
    });

    first_server.send_signal(Signal::TERM);
    assert_eq!(read_response(&mut polling_connection).unwrap().summarize(), "200 queued");
    uploading_connection.get_mut().write_all(b"{}").unwrap();
    assert_eq!(
        (read_response(&mut uploading_connection).unwrap().status_code, first_server.wait_for_exit().code()),
        (202, Some(0))
    );
    let expected_series = "flashops_shop_claims_total{outcome=\"accepted\"} 3";
    let page = wait_until("both servers' claims show", || {
        Some(second.get("/metrics").body).filter(|page| page.contains(expected_series))
    });
    assert!(
        page.contains("flashops_claims_total{outcome=\"accepted\"} 1")
            && page.contains("flashops_shop_claim_seconds_count 4"),
        "{page}"
    );
    assert_eq!(env.run_command("status --json").assert_exit_code(0).parse_json()["queues"][0]["ready"], 3);
}
