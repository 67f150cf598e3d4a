//! `examples/nginx.conf`, in a real nginx.

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory};

use crate::support::api::{ApiClient, build_buyer_header};
use crate::support::servers::require_program;
use crate::support::{Engine, TEST_TIMEOUT, TestEnvironment, wait_until};

/// Starts the example in front of the servers on `ports`.
fn start_nginx(ports: [u16; 2]) -> (LocalServer, ApiClient) {
    let directory = create_temp_directory().unwrap();
    let port = allocate_port().unwrap();
    let site_config = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/nginx.conf")).unwrap();
    let site_config = site_config
        .replace("10.0.0.11:8080", &format!("127.0.0.1:{}", ports[0]))
        .replace("10.0.0.12:8080", &format!("127.0.0.1:{}", ports[1]))
        .replace("listen 80;", &format!("listen 127.0.0.1:{port};"))
        .replace("/var/cache/nginx/flashops", "cache")
        .replace("rate=20r/s", "rate=1r/s");
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    // One process, so that it needs no other user and dies with its supervisor.
    let config = format!(
        "daemon off; master_process off; user root; pid pid; events {{}} http {{ access_log off; {paths} {site_config} }}"
    );
    std::fs::write(directory.join("nginx.conf"), config).unwrap();
    let mut command = LocalServer::build_supervisor_command(&directory, "KILL");
    command.arg(require_program("nginx")).args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&directory);
    (LocalServer::start("nginx", &mut command, directory, port, TEST_TIMEOUT).unwrap(), ApiClient::new(port))
}

#[test]
fn client_cannot_spoof_buyer_header_through_proxy() {
    const CLAIMS: &str = "POST /campaigns/s1/claims";
    const BUYER_HEADER: &str = "X-User-Id: victim\r\n";
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    env.merge_config("serve.buyer_header = 'X-User-Id'");
    let (_unlisted_server, mut unlisted) = env.start_server();
    for name in ["X-Forwarded-For", "X-Real-IP", "Forwarded", "Via"] {
        assert_eq!(
            unlisted.send_request(CLAIMS, &format!("{BUYER_HEADER}{name}: 10.9.9.9\r\n"), "").status_code,
            401,
            "{name}"
        );
    }
    assert_eq!(unlisted.send_request(CLAIMS, "X-User-Id: local\r\n", "").status_code, 202);

    env.merge_config("serve.trusted_proxies = ['127.0.0.1']");
    let (_server, mut listed) = env.start_server();
    assert_eq!(listed.send_request(CLAIMS, "X-User-Id: gateway\r\nX-Forwarded-For: 10.9.9.9\r\n", "").status_code, 202);
    let (_nginx, mut nginx_api) = start_nginx([listed.port; 2]);
    assert_eq!(nginx_api.send_request(CLAIMS, BUYER_HEADER, "").status_code, 401);
    let headers = format!("{BUYER_HEADER}{}Idempotency-Key: 1\r\n", build_buyer_header("ann"));
    assert_eq!(
        nginx_api.send_request(CLAIMS, &headers, "").claim_id(),
        nginx_api.send_request(CLAIMS, &headers, "").claim_id()
    );
    assert_eq!(nginx_api.send_claim("bob", 0).summarize(), "400 bad_quantity");
    env.drain_journal();
    assert_eq!(env.list_claims(), ["ann confirmed", "gateway confirmed", "local confirmed"]);
}

#[test]
fn nginx_caches_rate_limits_and_fails_over() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100000");
    env.merge_config("serve.trusted_proxies = ['127.0.0.1']");
    env.run_command("block add 10.9.9.9 --yes").assert_exit_code(0);
    let (first_server, first) = env.start_server();
    let (_second_server, second) = env.start_server();
    let (_nginx, mut nginx_api) = start_nginx([first.port, second.port]);

    wait_until("a cached response", || nginx_api.get("/campaigns/s1").head.contains("x-cache: hit").then_some(()));
    // nginx overwrites the client's own `X-Forwarded-For`.
    let claim = nginx_api
        .send_request(
            "POST /campaigns/s1/claims",
            &format!("{}X-Forwarded-For: 10.9.9.9\r\n", build_buyer_header("ann")),
            "",
        )
        .claim_id();
    assert_eq!(
        [nginx_api.get_claim_status("ann", &claim, "0s"), nginx_api.get_claim_status("bob", &claim, "0s")],
        ["200 queued", "404 not_found"]
    );
    assert_eq!(nginx_api.get("/metrics").status_code, 404);
    drop(first_server);
    assert_eq!(["bob", "cat", "dan"].map(|buyer| nginx_api.send_claim(buyer, 1).status_code), [202; 3]);
    wait_until("a 429", || {
        (0..50).any(|_| nginx_api.send_claim("ann", 1).summarize() == "429 rate_limited").then_some(())
    });
}
