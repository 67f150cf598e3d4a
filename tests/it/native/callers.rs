//! Other programs that call the claim script, as `docs/native.md` tells them to.

use crate::support::broker::Broker;
use crate::support::environment::query_redis_port;
use crate::support::invariant_checker::check_balance;
use crate::support::native::{COUNTER, HOLDERS, JOURNAL};
use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::{Engine, TestEnvironment};

crate::on_each_engine!(claim_ids_are_scoped_to_campaign);

/// Calls the claim script with `claims` as (buyer, entry) pairs. Returns one result letter for each claim.
fn call_claim_script(
    env: &TestEnvironment,
    campaign: &str,
    max_backlog: u32,
    claims: &[(impl AsRef<[u8]>, &str)],
) -> String {
    let source =
        concat!(include_str!("../../../src/native/lua/prelude.lua"), include_str!("../../../src/native/lua/claim.lua"));
    let keys = ["counter", "holders", "settings", "journal"].map(|key| format!("flashops:{{{campaign}}}:{key}"));
    let (buyers, entries): (Vec<_>, Vec<_>) = claims.iter().map(|(buyer, entry)| (buyer.as_ref(), *entry)).unzip();
    let script = redis::Script::new(source);
    script
        .key(&keys)
        .arg(max_backlog)
        .arg(buyers)
        .arg(entries)
        .invoke::<(String, i64)>(&mut env.connect_redis())
        .unwrap()
        .0
}

fn claim_ids_are_scoped_to_campaign(engine: Engine) {
    let env = TestEnvironment::create_native_sale(engine, "--total 2");
    env.run_command("campaign create s2 --total 2 --starts -1m --ends +1h --yes").assert_exit_code(0);
    env.drain_journal();
    for campaign in ["s1", "s2"] {
        let claims = [("ann", "1:A"), ("ann", "1:A"), ("ann", "1:B"), ("bob", "1:C"), ("cat", "1:D")];
        assert_eq!(call_claim_script(&env, campaign, 100, &claims), "arlas");
    }
    env.drain_journal();
    assert_eq!(env.list_claims(), ["ann confirmed", "ann confirmed", "bob confirmed", "bob confirmed"]);
}

#[test]
fn malformed_claim_is_given_back_without_affecting_others() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let refused =
        [("a", "1:x y"), ("b", "1:x\ny"), ("c\nd", "1:x"), ("", "1:x"), ("e", "0:x"), ("f", "1:"), ("ann", "1:A")];
    assert_eq!(call_claim_script(&env, "s1", 100, &refused), "xxxxxxa");
    let oversized_entry = format!("1:{}", "x".repeat(41));
    assert_eq!(
        call_claim_script(&env, "s1", 100, &[("g", "1:a.b"), ("h", &oversized_entry), ("i ", "1:I"), ("bob", "1:B")]),
        "aaaa"
    );
    env.run_command("worker --drain").assert_exit_code(0).assert_output_contains("not a claim");
    assert_eq!((env.list_claims().join(", "), env.read_counter()), ("ann confirmed, bob confirmed".into(), Some(8)));
    env.run_command("dead-letters discard --yes").assert_exit_code(0).assert_output_contains("3 messages");
    check_balance(&env, 10, 1).unwrap();
}

#[test]
fn malformed_claim_given_back_during_scan_is_not_a_finding() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    assert_eq!(call_claim_script(&env, "s1", 100, &[("g", "1:a.b")]), "a");
    env.assert_balanced("s1");

    // Simulate a worker that gives the claim back between the holder scan and the journal scan.
    let redis_port = env.redis_port;
    let once = std::sync::Once::new();
    let give_back = [
        format!("HDEL {HOLDERS} g"),
        format!("HINCRBY {HOLDERS}  -1"),
        format!("INCR {COUNTER}"),
        format!("XTRIM {JOURNAL} MAXLEN 0"),
    ];
    let port = start_proxy(redis_port, move |request| {
        if contains_text(request, "XREVRANGE") {
            once.call_once(|| give_back.iter().for_each(|command| query_redis_port(redis_port, command).unwrap()));
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.assert_balanced("s1");
    assert_eq!(env.read_counter(), Some(10));
}

#[test]
fn holders_corrupted_during_recheck_are_a_finding() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    assert_eq!(call_claim_script(&env, "s1", 100, &[("g", "1:a.b")]), "a");
    env.run_redis_commands(&format!("XTRIM {JOURNAL} MAXLEN 0"));
    let redis_port = env.redis_port;
    let port = start_proxy(redis_port, move |request| {
        if contains_text(request, "XREVRANGE") {
            query_redis_port::<()>(redis_port, &format!("SET {HOLDERS} text")).unwrap();
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.run_command("reconcile s1").assert_exit_code(3).assert_output_contains("counter_unreadable");
}

#[test]
fn malformed_claim_possibly_in_rabbitmq_makes_reconcile_incomplete() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    assert_eq!(call_claim_script(&env, "s1", 100, &[("g", "1:a.b")]), "a");
    env.run_redis_commands(&format!("XTRIM {JOURNAL} MAXLEN 0"));
    env.run_command("reconcile s1")
        .assert_exit_code(5)
        .assert_output_contains("1 buyer")
        .assert_output_excludes("counter_unreadable");
    env.run_command("campaign close s1 --yes").assert_output_contains("is not closed");
    assert!(env.read_audit_entries().iter().all(|entry| entry["action"] != "settle"), "{:?}", env.read_audit_entries());
}

#[test]
fn non_utf8_buyer_gets_no_order() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    assert_eq!(call_claim_script(&env, "s1", 100, &[(&b"\xd5\xc5"[..], "1:A"), ("\u{fffd}".as_bytes(), "1:B")]), "aa");
    env.assert_balanced("s1");
    env.run_command("worker --drain").assert_exit_code(0).assert_output_contains("not a claim");
    assert_eq!(env.list_claims(), ["\u{fffd} confirmed"]);
    env.run_command("reconcile s1")
        .assert_exit_code(3)
        .assert_output_contains("counter_unreadable")
        .assert_output_contains("dead_letter");
}

#[test]
fn invalid_journal_entry_does_not_corrupt_relayed_batch() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    env.run_redis_commands(&format!("XADD {JOURNAL} * hello world"));
    assert_eq!(call_claim_script(&env, "s1", 100, &[("ann", "1:A"), ("bob", "1:B")]), "aa");
    let _worker = env.spawn_worker();
    crate::support::wait_until("both settle", || (env.list_claims().len() == 2).then_some(()));
    assert_eq!(wait_for_dead_letters(&env), 1);
}

/// Waits for a dead letter, and returns the dead-letter count. A worker writes dead letters after it has committed the
/// valid claims of the same batch.
fn wait_for_dead_letters(env: &TestEnvironment) -> u8 {
    crate::support::wait_until("a dead letter", || {
        Some(env.query_redis("XLEN flashops:dead-letters")).filter(|count| *count > 0)
    })
}

#[test]
fn unwritable_dead_letters_do_not_block_relayed_claims() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let broker = Broker::lock();
    broker.configure_claim_transport(&mut env);
    env.run_redis_commands(&format!("SET flashops:dead-letters text; XADD {JOURNAL} * hello world"));
    let worker = env.spawn_worker();
    crate::support::wait_until("the write fails", || worker.read_log().contains("WRONGTYPE").then_some(()));
    assert_eq!(call_claim_script(&env, "s1", 100, &[("ann", "1:A")]), "a");
    crate::support::wait_until("the claim settles", || (env.list_claims() == ["ann confirmed"]).then_some(()));
    env.run_redis_commands("DEL flashops:dead-letters");
    assert_eq!(wait_for_dead_letters(&env), 1);
}

#[test]
fn trimming_full_journal_releases_back_pressure() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    assert_eq!(call_claim_script(&env, "s1", 2, &[("ann", "1:A"), ("bob", "1:B"), ("cat", "1:C")]), "aab");
    env.run_redis_commands(&format!("XTRIM {JOURNAL} MAXLEN 0"));
    assert_eq!(call_claim_script(&env, "s1", 2, &[("cat", "1:C")]), "a");
    // Muting a finding only hides it from operators.
    let mut env = env;
    env.merge_config("alerts.mute = ['stranded_claim']");
    env.drain_journal();
    assert_eq!(env.list_claims(), ["ann confirmed", "bob confirmed", "cat confirmed"]);
}
