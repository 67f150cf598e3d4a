//! Redis Cluster and Sentinel, for both kinds of shop.

use std::process::Child;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory, find_program};
use flashops::stores::redis::{Redis, ScanTarget};
use rustix::process::{Pid, Signal, kill_process};

use crate::scans::{modify_holders, scan_holders};
use crate::support::api::{ApiClient, build_buyer_header};
use crate::support::environment::query_redis_port;
use crate::support::invariant_checker::{read_claim_rows, wait_for_balance};
use crate::support::sql::RUNTIME;
use crate::support::tutorial::{CANCELLED, COUNTER, HOLDERS, UNPAID, build_state};
use crate::support::{CommandOutput, Engine, TEST_TIMEOUT, TestEnvironment, wait_until};

/// Replaces the single Redis of `env` with a cluster of three primaries.
pub fn start_cluster(env: &mut TestEnvironment) {
    let node = |slots: &str| {
        let bus_port = allocate_port().unwrap().to_string();
        let node = LocalServer::start_redis(
            None,
            &["--cluster-enabled", "yes", "--cluster-port", &bus_port, "--cluster-require-full-coverage", "no"],
        )
        .unwrap();
        query_redis_port::<()>(node.port, &format!("CLUSTER ADDSLOTSRANGE {slots}")).unwrap();
        (node, bus_port)
    };
    let nodes = ["0 5460", "5461 10922", "10923 16383"].map(node);
    for (node, bus_port) in &nodes[1..] {
        query_redis_port::<()>(nodes[0].0.port, &format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", node.port)).unwrap();
    }
    let is_ready = |(node, _): &(LocalServer, _)| {
        let info: String = query_redis_port(node.port, "CLUSTER INFO").unwrap();
        info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384")
    };
    wait_until("the cluster forms", || nodes.iter().all(is_ready).then_some(()));
    env.remove_config_key("redis");
    env.merge_config(&format!("redis.cluster = ['redis://127.0.0.1:{}']", nodes[1].0.port));
    env.redis = None;
    env.cluster = nodes.map(|(node, _)| node).into();
}

fn create_cluster_shop() -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    start_cluster(&mut env);
    env.run_redis_commands("XGROUP CREATE stream.orders g1 0 MKSTREAM");
    let get_slot = |key| query_redis_port::<u16>(env.cluster[0].port, &format!("CLUSTER KEYSLOT {key}")).unwrap();
    assert_ne!(get_slot(COUNTER), get_slot(HOLDERS));
    env
}

#[test]
fn attached_shop_is_repaired_across_slots() {
    let env = create_cluster_shop();
    let mut flushed = build_state(0, &[], 4, &[1]);
    flushed.0 = None;
    for (before, finding, after) in [
        (build_state(3, &[1, 2], 4, &[1]), "stranded_claim 1 2", build_state(4, &[1], 4, &[1])),
        (build_state(4, &[1], 3, &[1, 2]), "missing_holder 1 2", build_state(3, &[1, 2], 3, &[1, 2])),
        (build_state(5, &[1, 2], 3, &[1, 2]), "counter_high 2", build_state(3, &[1, 2], 3, &[1, 2])),
        (flushed, "counter_missing 4", build_state(4, &[1], 4, &[1])),
    ] {
        env.write_state(&before);
        assert_eq!(env.reconcile_to_plan("7"), [finding]);
        for _ in 0..2 {
            env.apply_plan();
        }
        assert_eq!(env.read_state(), after);
    }
    env.set_order_status(1, UNPAID);
    for _ in 0..2 {
        env.run_command("rollback 7 --expired --yes").assert_exit_code(0);
    }
    assert_eq!(env.read_state(), build_state(5, &[], 5, &[]));
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    env.run_command("campaign resume 7 --yes").assert_exit_code(0);
    env.run_command("preflight 7").assert_output_contains("noeviction").assert_output_contains("clock of Redis agrees");
    assert_eq!(env.run_command("status --json").assert_exit_code(0).parse_json()["campaigns"][0]["counter"], 5);
}

#[test]
fn interrupted_cross_slot_repair_never_leaves_counter_high() {
    let env = create_cluster_shop();
    let set_acl = |rules: &str| {
        env.cluster
            .iter()
            .for_each(|node| query_redis_port::<()>(node.port, &format!("ACL SETUSER default {rules}")).unwrap())
    };
    let no_holder_writes = "resetkeys %R~* ~seckill:stock:* ~flashops:*";

    // An adopt lowers the counter before it writes the holder.
    env.write_state(&build_state(4, &[1], 3, &[1, 2]));
    env.reconcile_to_plan("7");
    set_acl(no_holder_writes);
    env.run_command("apply plan.json --yes").assert_exit_code(1);
    assert_eq!(env.read_state(), build_state(3, &[1], 3, &[1, 2]));
    set_acl("allkeys");
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(3, &[1, 2], 3, &[1, 2]));

    // A give-back raises the counter after it drops the holder.
    env.set_order_status(2, CANCELLED);
    env.sql.execute("UPDATE voucher_stock SET stock = 4");
    assert_eq!(env.reconcile_to_plan("7"), ["not_given_back 1 2"]);
    set_acl(no_holder_writes);
    env.run_command("apply plan.json --yes").assert_exit_code(1);
    assert_eq!(env.read_state(), build_state(3, &[1, 2], 4, &[1]));
    set_acl("allkeys");
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(4, &[1], 4, &[1]));
}

/// Starts `apply`, and waits until the node that owns `key` blocks its first write. Returns the process and the node's
/// port.
fn start_blocked_apply(env: &TestEnvironment, key: &str) -> (Child, u16) {
    let node = |key: &str| {
        env.cluster.iter().find(|node| query_redis_port::<bool>(node.port, &format!("EXISTS {key}")).is_ok())
    };
    let [port, counter, holders] = [key, COUNTER, HOLDERS].map(|key| node(key).unwrap().port);
    assert_ne!(counter, holders);
    query_redis_port::<()>(port, "SCRIPT FLUSH").unwrap();
    query_redis_port::<()>(port, "CLIENT PAUSE 30000 WRITE").unwrap();
    let apply = env.build_command("apply plan.json --yes").spawn().unwrap();
    wait_until("the first write is blocked", || {
        query_redis_port::<String>(port, "INFO").ok().filter(|info| info.contains("blocked_clients:1"))
    });
    (apply, port)
}

#[test]
fn stalled_cross_slot_repair_is_not_applied_twice() {
    let mut env = create_cluster_shop();
    env.merge_config("shop.holders.form = 'hash'\nshop.buyer_limit = 5");
    // The buyer has one order, and holds one unit too many or, the second time, none.
    for (counter, held) in [(3, 2), (5, 0)] {
        env.write_state(&build_state(counter, &[], 4, &[1]));
        env.run_redis_commands(&format!("HSET {HOLDERS} 1 {held}"));
        assert_eq!(env.reconcile_to_plan("7").len(), 1);
        let (mut first, node) = start_blocked_apply(&env, HOLDERS);
        // The blocked call fails with NOSCRIPT, so the process writes only after it is continued.
        kill_process(Pid::from_child(&first), Signal::STOP).unwrap();
        query_redis_port::<()>(node, "CLIENT UNPAUSE").unwrap();
        env.apply_plan().assert_output_contains("balanced");
        kill_process(Pid::from_child(&first), Signal::CONT).unwrap();
        first.wait().unwrap();
        assert_eq!(
            [format!("GET {COUNTER}"), format!("HGET {HOLDERS} 1")].map(|read| env.query_redis::<i64>(&read)),
            [4, 1]
        );
    }
}

#[test]
fn holder_changed_during_cross_slot_repair_does_not_block_others() {
    let mut env = create_cluster_shop();
    env.merge_config("shop.holders.form = 'hash'\nshop.buyer_limit = 5");
    // Two stranded claims of which the shop drops one, then two lost holders of which one comes back.
    for (before, held, concurrent_value, expected_text, after) in [
        (build_state(3, &[], 5, &[]), 1, 0, "holders of 1 buyer", [4, 0, 0]),
        (build_state(3, &[], 3, &[1, 2]), 0, 1, "Recorded 1 buyer", [3, 1, 1]),
    ] {
        env.write_state(&before);
        env.run_redis_commands(&format!("HSET {HOLDERS} 1 {held} 2 {held}"));
        assert_eq!(env.reconcile_to_plan("7").len(), 1);
        let (apply, counter_node) = start_blocked_apply(&env, COUNTER);
        env.run_redis_commands(&format!("HSET {HOLDERS} 1 {concurrent_value}"));
        query_redis_port::<()>(counter_node, "CLIENT UNPAUSE").unwrap();
        CommandOutput::from_output("apply", apply.wait_with_output().unwrap()).assert_output_contains(expected_text);
        let reads = [format!("GET {COUNTER}"), format!("HGET {HOLDERS} 1"), format!("HGET {HOLDERS} 2")];
        assert_eq!(reads.map(|read| env.query_redis::<i64>(&read)), after);
    }
}

#[test]
fn cross_slot_apply_runs_both_repairs_of_one_holder() {
    let mut env = create_cluster_shop();
    env.merge_config("shop.holders.form = 'hash'\nshop.buyer_limit = 5");
    env.write_state(&build_state(3, &[], 5, &[1]));
    env.set_order_status(1, CANCELLED);
    env.run_redis_commands(&format!("HSET {HOLDERS} 1 2"));
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 1", "not_given_back 1 1"]);
    env.apply_plan().assert_output_contains("balanced");
    assert!(env.read_audit_entries().iter().all(|entry| entry["outcome"] != "not_needed"));
}

#[test]
fn holder_dropped_during_cross_slot_repair_is_not_given_back_twice() {
    let env = create_cluster_shop();
    env.write_state(&build_state(3, &[1, 2], 4, &[1]));
    env.reconcile_to_plan("7");
    let (mut apply, counter_node) = start_blocked_apply(&env, COUNTER);
    env.run_redis_commands(&format!("SREM {HOLDERS} 2"));
    query_redis_port::<()>(counter_node, "CLIENT UNPAUSE").unwrap();
    apply.wait().unwrap();
    assert_eq!(env.read_state(), build_state(3, &[1], 4, &[1]));
}

#[test]
fn per_buyer_keys_and_dead_letters_are_found_on_every_node() {
    let mut env = create_cluster_shop();
    // A key with an unmatched brace cannot be used as the hash tag of flashops's own keys.
    env.merge_config("shop.holders = { key = 'bought}<id>:<buyer>', form = 'count' }");
    env.merge_config(
        "queues = [{ name = 'orders', kind = 'stream', key = 'stream.orders', group = 'g1' },
                   { name = 'dead', kind = 'stream', key = 'stream.failed', role = 'dead_letters', replay_to = 'orders' }]",
    );
    env.write_state(&build_state(0, &[], 4, &[1]));
    (1..=5).for_each(|buyer| env.run_redis_commands(&format!("SET bought}}7:{buyer} 1")));
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 4 2 3 4 5"]);
    env.apply_plan().assert_output_contains("balanced");
    assert_eq!(
        (env.read_state().0, env.query_redis::<u8>("GET bought}7:5"), env.query_redis::<u8>("GET bought}7:1")),
        (Some(4), 0, 1)
    );

    env.run_redis_commands("XADD stream.failed * userId 9 voucherId 7");
    env.run_command("dead-letters replay --yes").assert_exit_code(0);
    assert_eq!([env.query_redis::<u8>("XLEN stream.failed"), env.query_redis("XLEN stream.orders")], [0, 1]);
}

#[test]
fn scan_detects_key_migration() {
    let env = create_cluster_shop();
    let mut ports: Vec<_> = env.cluster.iter().map(|node| node.port).collect();
    let slot: u16 = query_redis_port(env.cluster[0].port, &format!("CLUSTER KEYSLOT {HOLDERS}")).unwrap();
    ports.sort_by_key(|port| query_redis_port::<bool>(*port, &format!("EXISTS {HOLDERS}")).is_err());
    let [(from, from_id), (to, to_id)] =
        [ports[0], ports[1]].map(|port| (port, query_redis_port::<String>(port, "CLUSTER MYID").unwrap()));
    modify_holders(from, "SADD", 0..100_000);
    let result = scan_holders(&env, ScanTarget::Set, || {
        query_redis_port::<()>(to, &format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}")).unwrap();
        query_redis_port::<()>(from, &format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}")).unwrap();
        query_redis_port::<()>(from, &format!("MIGRATE 127.0.0.1 {to} {HOLDERS} 0 30000")).unwrap();
    });
    assert_eq!(result.err().map(|error| error.message), Some(flashops::i18n::store::changed_servers()));
    assert!(scan_holders(&env, ScanTarget::Set, || ()).unwrap() == (0..100_000).collect());
}

#[test]
fn native_campaigns_sell_on_every_cluster_node() {
    let mut env = TestEnvironment::create_native_shop(Engine::Postgres);
    start_cluster(&mut env);
    env.open_sale("--total 200");
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    for id in ["s1", "a", "b", "c"] {
        if id != "s1" {
            env.run_command(&format!("campaign create {id} --total 200 --starts now --ends +1h --yes"))
                .assert_exit_code(0);
            env.run_command(&format!("preload {id} --yes")).assert_exit_code(0);
        }
        let drill = env.run_command(&format!(
            "drill {id} --url http://127.0.0.1:{} --buyers 300 --seconds 1 --connections 20 --yes --json",
            api.port
        ));
        assert_eq!(drill.assert_exit_code(0).parse_json()["drill"]["settled_units"], 200);
    }
    assert!(
        env.cluster
            .iter()
            .all(|node| !query_redis_port::<Vec<String>>(node.port, "KEYS *:counter").unwrap().is_empty())
    );
    env.run_redis_commands("DEL flashops:{s1}:holders");
    wait_for_balance(&env, 200, 1);
    env.run_command("campaign close a --yes").assert_exit_code(0);
}

/// Starts a sentinel for the Redis on port `primary`. `epoch` is the config epoch of the last failover that it knows.
fn start_sentinel(primary: u16, epoch: u32) -> LocalServer {
    let directory = create_temp_directory().unwrap();
    let port = allocate_port().unwrap();
    let config = format!(
        "port {port}\nbind 127.0.0.1\nsentinel monitor shop 127.0.0.1 {primary} 2\nsentinel config-epoch shop {epoch}\n\
         sentinel down-after-milliseconds shop 1500\nsentinel failover-timeout shop 4000\n"
    );
    std::fs::write(directory.join("sentinel.conf"), config).unwrap();
    let mut command = LocalServer::build_supervisor_command(&directory, "KILL");
    command.arg(find_program(&["redis-server", "valkey-server"]).unwrap()).args(["./sentinel.conf", "--sentinel"]);
    LocalServer::start("a sentinel", &mut command, directory, port, TEST_TIMEOUT).unwrap()
}

#[test]
fn sentinel_with_stale_epoch_is_ignored() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    let old_primary = LocalServer::start_redis(None, &[]).unwrap();
    let sentinels = [start_sentinel(old_primary.port, 0), start_sentinel(env.redis_port, 1)];
    let urls = sentinels.each_ref().map(|sentinel| format!("redis://127.0.0.1:{}", sentinel.port));
    env.remove_config_key("redis");
    env.merge_config(&format!("redis.sentinel = {{ urls = {urls:?}, name = 'shop' }}"));
    env.assert_balanced("7");
}

#[test]
fn all_connections_follow_failover_detected_by_one() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    let new_primary = LocalServer::start_redis(None, &[]).unwrap();
    let sentinel = start_sentinel(env.redis_port, 0);
    env.remove_config_key("redis");
    env.merge_config(&format!("redis.sentinel = {{ urls = ['redis://127.0.0.1:{}'], name = 'shop' }}", sentinel.port));
    let busy = Redis::new(&env.load_config().redis.unwrap()).unwrap();
    let idle = busy.with_new_connection();
    let get_server_port =
        |redis: &Redis| RUNTIME.block_on(redis.read_info()).unwrap().get_number("tcp_port").unwrap() as u16;
    assert_eq!([&busy, &idle].map(get_server_port), [env.redis_port; 2]);

    query_redis_port::<()>(sentinel.port, "SENTINEL REMOVE shop").unwrap();
    query_redis_port::<()>(sentinel.port, &format!("SENTINEL MONITOR shop 127.0.0.1 {} 2", new_primary.port)).unwrap();
    wait_until("one connection follows", || (get_server_port(&busy) == new_primary.port).then_some(()));
    assert_eq!(get_server_port(&idle), new_primary.port);
}

#[test]
fn replica_reported_as_primary_is_never_read() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    // Its quorum is 2, so a lone sentinel never starts a failover.
    let sentinel = start_sentinel(env.redis_port, 0);
    // This user may run neither ROLE nor INFO.
    env.run_redis_commands("ACL SETUSER reader on >reader-password ~* +@all -@dangerous");
    env.remove_config_key("redis");
    env.merge_config(&format!(
        "redis = {{ user = 'reader', password = 'reader-password', sentinel = {{ urls = ['redis://127.0.0.1:{}'], name = 'shop' }} }}",
        sentinel.port
    ));
    let redis = Redis::new(&env.load_config().redis.unwrap()).unwrap();
    let read_counter = || RUNTIME.block_on(redis.read::<i64>(redis::cmd("GET").arg(COUNTER)));
    assert_eq!(read_counter(), Ok(5));

    env.run_redis_commands(&format!("REPLICAOF 127.0.0.1 {}", allocate_port().unwrap()));
    let error = wait_until("the open connection is rejected", || read_counter().err());
    assert!(error.message.contains("it is a replica"), "{error}");
    env.run_command("reconcile 7").assert_output_contains("it is a replica").assert_output_excludes("balanced");
    env.run_redis_commands("REPLICAOF NO ONE");
    assert_eq!(read_counter(), Ok(5));
}

#[test]
fn cluster_connection_follows_failover() {
    let mut env = create_cluster_shop();
    env.run_redis_commands(&format!("SET {COUNTER} 5"));
    let redis = Redis::new(&env.load_config().redis.unwrap()).unwrap();
    let old_port = RUNTIME.block_on(redis.find_node(COUNTER)).unwrap().unwrap().port;
    let bus_port = allocate_port().unwrap().to_string();
    let replica = LocalServer::start_redis(None, &["--cluster-enabled", "yes", "--cluster-port", &bus_port]).unwrap();
    query_redis_port::<()>(old_port, "CONFIG SET repl-diskless-sync-delay 0").unwrap();
    for node in &env.cluster {
        query_redis_port::<()>(node.port, &format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", replica.port)).unwrap();
    }
    let old_id: String = query_redis_port(old_port, "CLUSTER MYID").unwrap();
    wait_until("the replica knows every slot", || {
        query_redis_port::<String>(replica.port, "CLUSTER INFO")
            .ok()
            .filter(|info| info.contains("cluster_slots_ok:16384"))
    });
    wait_until("the replica attaches", || {
        query_redis_port::<()>(replica.port, &format!("CLUSTER REPLICATE {old_id}")).ok()
    });
    wait_until("the replica has synced", || {
        query_redis_port::<String>(replica.port, "INFO").ok().filter(|info| info.contains("master_link_status:up"))
    });
    let read_counter = || RUNTIME.block_on(redis.read::<i64>(redis::cmd("GET").arg(COUNTER)));
    assert_eq!(read_counter(), Ok(5));

    env.cluster.retain(|node| node.port != old_port);
    assert!(read_counter().is_err());
    query_redis_port::<()>(replica.port, "CLUSTER FAILOVER TAKEOVER").unwrap();
    assert_eq!(wait_until("the new primary is read", || read_counter().ok()), 5);
}

/// Starts a replica and three sentinels for the Redis of `env`. Returns them with the replica first.
fn start_replica_and_sentinels(env: &mut TestEnvironment) -> Vec<LocalServer> {
    env.run_redis_commands("CONFIG SET repl-diskless-sync-delay 0");
    let replica = LocalServer::start_redis(None, &["--replicaof", "127.0.0.1", &env.redis_port.to_string()]).unwrap();
    wait_until("the replica has synced", || {
        query_redis_port::<String>(replica.port, "INFO").ok().filter(|info| info.contains("master_link_status:up"))
    });
    let sentinels = [(); 3].map(|()| start_sentinel(env.redis_port, 0));
    let has_discovered_peers = |sentinel: &LocalServer| {
        query_redis_port::<String>(sentinel.port, "INFO").unwrap().contains("slaves=1,sentinels=3")
    };
    wait_until("the sentinels have discovered each other", || sentinels.iter().all(has_discovered_peers).then_some(()));
    // No sentinel listens on the first address.
    let urls = [allocate_port().unwrap(), sentinels[0].port, sentinels[1].port]
        .map(|port| format!("redis://127.0.0.1:{port}"));
    env.remove_config_key("redis");
    env.merge_config(&format!("redis.sentinel = {{ urls = {urls:?}, name = 'shop' }}"));
    [replica].into_iter().chain(sentinels).collect()
}

#[test]
fn native_sale_survives_failover_with_lost_writes() {
    const TOTAL: i64 = 400;
    let mut env = TestEnvironment::create_native_shop(Engine::MariaDb);
    let servers = start_replica_and_sentinels(&mut env);
    env.open_sale(&format!("--total {TOTAL}"));
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    let next_buyer = AtomicU32::new(0);
    let settled = Mutex::new(Vec::new());
    let should_stop = AtomicBool::new(false);
    let port = api.port;
    let run_buyer_loop = || {
        let mut api = ApiClient::new(port);
        while !should_stop.load(Relaxed) {
            // Buyer ids repeat, so a buyer whose holder was lost claims a second unit.
            let buyer = (next_buyer.fetch_add(1, Relaxed) % 500).to_string();
            let response = api.send_request("POST /campaigns/s1/claims", &build_buyer_header(&buyer), "");
            if response.status_code == 202
                && api.get_claim_status(&buyer, &response.claim_id(), "2s") == "200 confirmed"
            {
                settled.lock().unwrap().push(response.claim_id());
            }
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(run_buyer_loop);
        }
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let wait_for_settled =
                |count| wait_until("claims settle", || (settled.lock().unwrap().len() >= count).then_some(()));
            wait_for_settled(50);
            // Stop replication, so that the failover loses the following writes.
            env.run_redis_commands("ACL SETUSER default -psync -sync; CLIENT KILL TYPE replica");
            wait_for_settled(120);
            env.redis = None;
            env.redis_port = servers[0].port;
            wait_until("the campaign sells out on the new primary", || (env.read_remaining() == 0).then_some(()));
        }));
        should_stop.store(true, Relaxed);
        result.unwrap();
    });
    wait_for_balance(&env, TOTAL, 1);
    let rows = read_claim_rows(&env);
    assert!(settled.into_inner().unwrap().iter().all(|claim| rows[claim].state == "confirmed"));
    assert!(env.read_audit_entries().iter().any(|entry| entry["action"] == "adopt"));
}

#[test]
fn attached_plan_applies_to_new_primary() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[1, 2], 3, &[1, 2]));
    let servers = start_replica_and_sentinels(&mut env);
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 2"]);
    env.redis = None;
    env.redis_port = servers[0].port;
    wait_until("the failover", || (env.run_command("reconcile 7").exit_code == Some(3)).then_some(()));
    wait_until("the apply", || (env.run_command("apply plan.json --yes").exit_code == Some(0)).then_some(()));
    assert_eq!(env.read_state(), build_state(3, &[1, 2], 3, &[1, 2]));
    env.merge_config("redis.sentinel.name = 'other'");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("Cannot reach Redis");
}
