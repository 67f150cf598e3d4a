//! One primary of a cluster is unreachable.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::api::ApiClient;
use crate::support::environment::query_redis_port;
use crate::support::{Engine, TestEnvironment, wait_until};
use crate::topologies::start_cluster;

const DEAD_LETTERS: &str = "flashops:dead-letters";

fn find_owner_port(env: &TestEnvironment, key: &str) -> u16 {
    env.cluster.iter().find(|node| query_redis_port::<bool>(node.port, &format!("EXISTS {key}")).is_ok()).unwrap().port
}

/// Sends `signal` to the node that has `shared_key` and one campaign. Another campaign must keep working.
fn check_node_failure(signal: Signal, shared_key: &str) {
    let mut env = TestEnvironment::create_native_shop(Engine::Sqlite);
    start_cluster(&mut env);
    let seeds: Vec<_> = env.cluster.iter().map(|node| format!("redis://127.0.0.1:{}", node.port)).collect();
    env.merge_config(&format!("redis.cluster = {seeds:?}"));
    let failed_port = find_owner_port(&env, shared_key);
    let find_campaign_id = |is_affected: bool| {
        let mut ids = (0..).map(|index| format!("c{index}"));
        ids.find(|id| (find_owner_port(&env, id) == failed_port) == is_affected).unwrap()
    };
    let affected = find_campaign_id(true);
    let healthy = find_campaign_id(false);
    let healthy_port = find_owner_port(&env, &healthy);
    for id in [&affected, &healthy] {
        env.run_command(&format!("campaign create {id} --total 9 --starts -1m --ends +1h --pay-within 1h --yes"))
            .assert_exit_code(0);
        env.run_command(&format!("preload {id} --yes")).assert_exit_code(0);
    }
    let wait_for_state = |buyer: &str, expected: &str| {
        let row = format!("{buyer} {expected}");
        wait_until(&row, || env.list_claims().contains(&row).then_some(()));
    };
    let (_server, mut api) = env.start_server();
    let worker = env.spawn_worker();
    assert_eq!(api.send_claim_to(&affected, "ann").status_code, 202);
    wait_for_state("ann", "unpaid");

    let pid = query_redis_port::<redis::InfoDict>(failed_port, "INFO server")
        .unwrap()
        .get("process_id")
        .and_then(Pid::from_raw);
    kill_process(pid.unwrap(), signal).unwrap();
    if shared_key == DEAD_LETTERS {
        // A malformed entry needs the dead letters, and must not block the claims after it.
        query_redis_port::<()>(
            healthy_port,
            &format!("XADD flashops:{{{healthy}}}:journal * count 1 claims malformed"),
        )
        .unwrap();
    }
    for buyer in ["bob", "cat"] {
        assert_eq!(api.send_claim_to(&affected, buyer).summarize(), "503 unavailable");
        assert_eq!(api.send_claim_to(&healthy, buyer).status_code, 202);
        assert_eq!(api.get("/healthz").status_code, 200);
        wait_for_state(buyer, "unpaid");
    }
    let read_left = |api: &mut ApiClient| api.get(&format!("/campaigns/{healthy}")).parse_json()["left"].take();
    wait_until("the server reads the counter", || (read_left(&mut api) == 7).then_some(()));

    // Processes that start during the failure load their scripts, release orders and close the campaign.
    drop(worker);
    query_redis_port::<()>(healthy_port, "SCRIPT FLUSH").unwrap();
    env.sql.execute("UPDATE flashops_dues SET due_ms = mark");
    let _worker = env.spawn_worker();
    let (_late_server, mut late_api) = env.start_server();
    wait_for_state("cat", "released");
    wait_until("the units are given back", || (read_left(&mut late_api) == 9).then_some(()));
    if signal == Signal::STOP {
        env.sql.execute(&format!("UPDATE flashops_campaigns SET ends_ms = starts_ms + 1 WHERE id = '{healthy}'"));
        let query = format!("SELECT phase FROM flashops_campaigns WHERE id = '{healthy}'");
        wait_until("the campaign closes", || (env.sql.query_column(&query) == ["closed"]).then_some(()));
        kill_process(pid.unwrap(), Signal::CONT).unwrap();
        wait_until("the node is used again", || (api.send_claim_to(&affected, "dan").status_code == 202).then_some(()));
        wait_for_state("dan", "unpaid");
    }
}

#[test]
fn killed_dead_letter_primary_blocks_only_its_campaigns() {
    check_node_failure(Signal::KILL, DEAD_LETTERS);
}

#[test]
fn stopped_heartbeat_primary_blocks_only_its_campaigns() {
    check_node_failure(Signal::STOP, "flashops:workers");
}
