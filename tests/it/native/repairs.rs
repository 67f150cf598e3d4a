//! Each finding of a native shop, and its repair.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::support::environment::{CommandOutput, query_redis_port};
use crate::support::invariant_checker::{check_balance, read_claim_rows, wait_for_balance};
use crate::support::native::{COUNTER, HOLDERS, JOURNAL, SETTINGS};
use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::{Engine, TestEnvironment};

crate::on_each_engine!(
    claim_level_faults_are_reported_and_repaired,
    only_rejected_claim_of_batch_is_dead_lettered,
    rollback_releases_each_selected_order_once,
    invalid_holders_are_reported_as_unreadable,
    row_with_line_break_does_not_corrupt_other_claims
);

/// Releases Bob's order in the ledger without a give-back.
const RELEASE_BOB: &str = "UPDATE flashops_claims SET state = 'released' WHERE buyer = 'bob'; UPDATE flashops_campaigns SET remaining = remaining + 1";

/// Creates a campaign of ten units, in which Ann, Bob and Cat have one order each.
fn create_shop_with_orders(engine: Engine, flags: &str) -> TestEnvironment {
    let env = TestEnvironment::create_native_sale(engine, &format!("--total 10 {flags}"));
    let (_server, mut api) = env.start_server();
    for buyer in ["ann", "bob", "cat"] {
        api.claim_one_unit(buyer);
    }
    env.drain_journal();
    env
}

#[track_caller]
fn assert_repairs(env: &TestEnvironment, expected: &[&str]) {
    assert_eq!(env.reconcile_to_plan("s1"), expected);
    env.apply_plan().assert_output_contains("balanced");
    env.apply_plan();
    check_balance(env, 10, 1).unwrap();
}

fn claim_level_faults_are_reported_and_repaired(engine: Engine) {
    let env = create_shop_with_orders(engine, "");
    let (_server, mut api) = env.start_server();
    api.claim_one_unit("dan");
    // A claim in flight is not a finding, regardless of its age.
    env.assert_balanced("s1");
    env.run_redis_commands(&format!("XTRIM {JOURNAL} MAXLEN 0"));
    // Simulate a failover that lost Ann's claim, and a crash between Bob's release and its give-back.
    env.run_redis_commands(&format!("HDEL {HOLDERS} ann; HINCRBY {HOLDERS}  -1; INCR {COUNTER}"));
    env.sql.execute(RELEASE_BOB);
    assert_repairs(&env, &["missing_holder 1 ann", "stranded_claim 1 dan", "not_given_back 1 bob"]);
    assert_eq!(env.list_claims(), ["ann confirmed", "bob released", "cat confirmed", "dan confirmed"]);
}

#[test]
fn manual_redis_writes_are_each_reported_once() {
    let env = create_shop_with_orders(Engine::Sqlite, "");
    let ann_holder: String = env.query_redis(&format!("HGET {HOLDERS} ann"));
    for (commands, expected) in [
        (format!("SET {COUNTER} 10 KEEPTTL"), &["counter_high 3"][..]),
        (format!("DECRBY {COUNTER} 4"), &["counter_low 4"]),
        (format!("HDEL {HOLDERS} ann"), &["missing_holder 1 ann"]),
        (format!("HDEL {HOLDERS} ann; INCRBY {COUNTER} 2"), &["counter_high 2", "missing_holder 1 ann"]),
        (
            format!("HDEL {HOLDERS} ann; HSET {HOLDERS} eve {ann_holder}"),
            &["missing_holder 1 ann", "not_given_back 1 eve"],
        ),
        (format!("DEL {HOLDERS}"), &["counter_missing 7"]),
        (format!("DEL {SETTINGS}"), &["counter_missing 7"]),
        ("FLUSHALL".into(), &["counter_missing 7"]),
        (format!("EXPIRE {HOLDERS} 600"), &["bad_expiry 0"]),
        (format!("HSET {SETTINGS} total 12; INCRBY {COUNTER} 2"), &["counter_high 2"]),
        (format!("HSET {HOLDERS} fay 1:BYHAND"), &["stranded_claim 1 fay"]),
    ] {
        env.run_redis_commands(&commands);
        assert_repairs(&env, expected);
    }
    env.sql.execute("UPDATE flashops_campaigns SET remaining = 9");
    env.run_command("campaign close s1 --yes").assert_exit_code(4).assert_output_contains("ledger_drift");
    assert_repairs(&env, &["ledger_drift 3"]);
    env.run_redis_commands(&format!("SET {COUNTER} many"));
    assert_eq!(env.reconcile_to_plan("s1"), ["counter_unreadable 0"]);
}

#[test]
fn orders_bypassing_guards_require_manual_action() {
    let env = create_shop_with_orders(Engine::Sqlite, "");
    env.sql.execute("INSERT INTO flashops_claims VALUES ('s1', 'X', 'ann', 8, 'confirmed', 4000000000000); UPDATE flashops_campaigns SET remaining = 0");
    assert_eq!(env.reconcile_to_plan("s1"), ["oversold 1 ann", "over_limit 8 ann", "missing_holder 8 ann"]);
    env.apply_plan().assert_output_contains("for a person");
    env.run_command("rollback s1 --excess --yes").assert_exit_code(0);
    check_balance(&env, 10, 1).unwrap();
}

fn invalid_holders_are_reported_as_unreadable(engine: Engine) {
    let env = create_shop_with_orders(engine, "");
    let invalid_holders: [(&[u8], _); 5] =
        [(b"bob\nx", "1:A"), (b"cat\0x", "1:B"), (b"\xd5\xc5", "1:C"), (b" dan", "1:D"), (b"eve", "1:E.F")];
    for (buyer, entry) in invalid_holders {
        redis::cmd("HSET").arg(HOLDERS).arg(buyer).arg(entry).exec(&mut env.connect_redis()).unwrap();
        env.run_redis_commands(&format!("HINCRBY {HOLDERS}  1; DECR {COUNTER}"));
        env.run_command("reconcile s1")
            .assert_exit_code(3)
            .assert_output_contains("counter_unreadable")
            .assert_output_contains("delete the key");
        env.run_redis_commands(&format!("DEL {HOLDERS}"));
        env.run_command("preload s1 --yes").assert_exit_code(0);
        check_balance(&env, 10, 1).unwrap();
    }
}

fn row_with_line_break_does_not_corrupt_other_claims(engine: Engine) {
    let env = create_shop_with_orders(engine, "");
    env.sql.execute("UPDATE flashops_claims SET id = 'ODD', buyer = 'ann\nx' WHERE buyer = 'ann'");
    let (cat_claim, _) = read_claim_rows(&env).into_iter().find(|(_, row)| row.buyer == "cat").unwrap();
    env.run_command(&format!("rollback s1 --order ODD --order {cat_claim} --yes"))
        .assert_exit_code(1)
        .assert_output_contains("id = ODD");
    assert_eq!((env.read_remaining(), env.read_counter()), (7, Some(7)));

    env.run_redis_commands("FLUSHALL");
    env.run_command("reconcile s1").assert_exit_code(5).assert_output_contains("id = ODD: A row of flashops_claims");
    env.run_command("preload s1 --yes").assert_exit_code(1).assert_output_contains("id = ODD");
    assert_eq!(env.read_counter(), None);
}

fn rollback_releases_each_selected_order_once(engine: Engine) {
    let env = create_shop_with_orders(engine, "--pay-within 1h");
    env.sql.execute("UPDATE flashops_claims SET settled_ms = settled_ms - 7200000; UPDATE flashops_claims SET state = 'confirmed' WHERE buyer = 'cat'");
    assert_eq!(env.reconcile_to_plan("s1").len(), 1);
    // Bob pays between the plan and its apply.
    env.sql.execute("UPDATE flashops_claims SET state = 'confirmed' WHERE buyer = 'bob'");
    env.apply_plan().assert_output_contains("Released 1 order and gave back 1 unit");
    env.run_command("rollback s1 --expired --yes").assert_exit_code(0).assert_output_contains("No order has expired");
    let (cat_claim, _) = read_claim_rows(&env).into_iter().find(|(_, row)| row.buyer == "cat").unwrap();
    env.run_command(&format!("rollback s1 --order {cat_claim} --yes"))
        .assert_exit_code(0)
        .assert_output_contains("already confirmed");
    env.run_command(&format!("rollback s1 --order {cat_claim} --yes"))
        .assert_exit_code(0)
        .assert_output_contains("Already released");
    assert_eq!(env.list_claims(), ["ann released", "bob confirmed", "cat released"]);
    check_balance(&env, 10, 1).unwrap();
}

fn only_rejected_claim_of_batch_is_dead_lettered(engine: Engine) {
    let env = TestEnvironment::create_native_sale(engine, "--total 10");
    let [add_constraint, drop_constraint] = match engine {
        Engine::Sqlite => [
            "CREATE TRIGGER picky BEFORE INSERT ON flashops_claims WHEN NEW.buyer LIKE 'bad%' BEGIN SELECT RAISE(ABORT, 'picky'); END",
            "DROP TRIGGER picky",
        ],
        _ => [
            "ALTER TABLE flashops_claims ADD CONSTRAINT picky CHECK (buyer NOT LIKE 'bad%')",
            "ALTER TABLE flashops_claims DROP CONSTRAINT picky",
        ],
    };
    env.sql.execute(add_constraint);
    let (_server, mut api) = env.start_server();
    for buyer in ["ann", "bad1", "bob", "cat", "bad2", "dan"] {
        api.claim_one_unit(buyer);
    }
    env.run_command("worker --drain").assert_exit_code(0).assert_output_contains("picky");
    assert_eq!((env.list_claims().len(), env.reconcile_to_plan("s1")), (4, vec!["dead_letter 2 bad1 bad2".into()]));
    env.run_command("dead-letters replay --yes").assert_exit_code(1);
    env.run_command("campaign close s1 --yes").assert_exit_code(4).assert_output_contains("dead_letter");

    env.sql.execute(drop_constraint);
    let dead_letters = env.run_command("dead-letters list --json").assert_exit_code(0).parse_json();
    let first =
        dead_letters["messages"].as_array().unwrap().iter().find(|dead_letter| dead_letter["buyer"] == "bad1").unwrap();
    env.run_command(&format!("dead-letters replay --id {} --yes", first["id"].as_str().unwrap())).assert_exit_code(0);
    env.append_journal_entry("garbled", "no entry");
    env.run_command("worker --drain").assert_exit_code(0).assert_output_contains("not a claim");
    env.run_command("dead-letters discard --yes").assert_exit_code(0).assert_output_contains("2 messages");
    assert_eq!(env.list_claims()[1..3], ["bad1 confirmed", "bad2 released"]);
    env.run_command("campaign close s1 --yes").assert_exit_code(0).assert_output_contains("5 units unsold");
}

#[test]
fn idle_campaign_mismatch_is_rechecked() {
    let mut env = create_shop_with_orders(Engine::Sqlite, "");
    env.sql.execute(RELEASE_BOB);
    assert_eq!(env.reconcile_to_plan("s1"), ["not_given_back 1 bob"]);

    // Each pass looks up Bob twice. The first pass takes longer than the delay between passes, and his give-back
    // happens after it.
    let redis = env.redis_port;
    let lookup_count = AtomicU32::new(0);
    let port = start_proxy(redis, move |request| {
        match contains_text(request, "\r\nHMGET\r\n").then(|| lookup_count.fetch_add(1, Relaxed)) {
            Some(0) => std::thread::sleep(Duration::from_millis(500)),
            Some(2) => [format!("HDEL {HOLDERS} bob"), format!("HINCRBY {HOLDERS}  -1"), format!("INCR {COUNTER}")]
                .iter()
                .for_each(|command| query_redis_port(redis, command).unwrap()),
            _ => {}
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.assert_balanced("s1");
    assert_eq!(env.read_counter(), Some(8));
}

#[test]
fn sale_under_load_yields_no_finding() {
    let env = TestEnvironment::create_native_sale(Engine::Postgres, "--total 1000000 --pay-within 1s");
    let (_server, api) = env.start_server();
    let _worker = env.spawn_worker();
    let mut drill = env
        .build_command(&format!(
            "drill s1 --url http://127.0.0.1:{} --buyers 4000 --seconds 6 --shape steady --pay 0.1 --yes --json",
            api.port
        ))
        .spawn()
        .unwrap();
    while drill.try_wait().unwrap().is_none() {
        // Under the load of other tests the worker may really be late with a release.
        let mut findings = env.run_command("reconcile s1 --json").parse_findings();
        findings.retain(|finding| !finding.starts_with("expired_order"));
        assert_eq!(findings, [""; 0]);
    }
    wait_for_balance(&env, 1_000_000, 1);
    let report = &CommandOutput::from_output("drill", drill.wait_with_output().unwrap()).parse_json()["drill"];
    // On a loaded machine, a late repeated claim can be accepted again, and a claim without a response may have been
    // accepted.
    let [sent, accepted, refused] = [&report["sent"], &report["accepted"], &report["outcomes"]["limit_reached"]]
        .map(|count| count.as_u64().unwrap() as usize);
    let orders = read_claim_rows(&env).len();
    assert!(sent - refused >= 4000, "a buyer was refused without having won: {report}");
    assert!(accepted > 2000 && (accepted..=sent - refused).contains(&orders), "{orders} orders: {report}");
    assert!(
        env.read_audit_entries()
            .iter()
            .all(|entry| ["create", "preload", "drill", "expire", "release"]
                .contains(&entry["action"].as_str().unwrap()))
    );
}
