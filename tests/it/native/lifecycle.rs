//! Items and campaigns, from their creation to their close.

use crate::support::invariant_checker::wait_for_balance;
use crate::support::native::{COUNTER, HOLDERS, JOURNAL, SETTINGS};
use crate::support::{Engine, TestEnvironment, wait_until};

crate::on_each_engine!(units_move_between_item_and_campaign_exactly_once);

fn read_main_stock(env: &TestEnvironment) -> i64 {
    env.run_command("item list --json").assert_exit_code(0).parse_json()["items"][0]["stock"].as_i64().unwrap()
}

fn list_audit_actions(env: &TestEnvironment) -> Vec<String> {
    env.read_audit_entries()
        .iter()
        .map(|entry| format!("{} {}", entry["action"].as_str().unwrap(), entry["outcome"].as_str().unwrap()))
        .collect()
}

fn units_move_between_item_and_campaign_exactly_once(engine: Engine) {
    let env = TestEnvironment::create_unmigrated_native_shop(engine);
    env.run_command("campaign list").assert_exit_code(2).assert_output_contains("flashops migrate");
    env.run_command("worker").assert_exit_code(2).assert_output_contains("flashops migrate");
    for _ in 0..2 {
        env.run_command("migrate").assert_exit_code(0);
    }
    env.run_command("item set tea --stock 100 --yes").assert_exit_code(0);
    env.run_command("campaign create s1 --total 101 --starts now --ends +1h --item tea --yes")
        .assert_exit_code(4)
        .assert_output_contains("does not have 101 units");
    env.open_sale("--total 10 --item tea --pay-within 1h");
    env.run_command("doctor").assert_exit_code(0);
    assert_eq!((read_main_stock(&env), env.read_counter()), (90, Some(10)));
    let ttl: u64 = env.query_redis(&format!("TTL {COUNTER}"));
    assert!((50 * 3600..=51 * 3600).contains(&ttl), "{ttl}");

    let (_server, mut api) = env.start_server();
    let [ann, bob, _] = ["ann", "bob", "cat"].map(|buyer| api.claim_one_unit(buyer));
    env.run_command("preload s1 --yes").assert_exit_code(0).assert_output_contains("Already loaded, with 7 units");
    env.drain_journal();
    env.run_command("campaign resize s1 --total 2 --yes")
        .assert_exit_code(4)
        .assert_output_contains("3 units in live orders");
    env.run_command("campaign resize s1 --total 101 --yes").assert_exit_code(4);
    env.run_command("campaign resize s1 --total 20 --yes").assert_exit_code(0);
    assert_eq!((read_main_stock(&env), env.read_counter(), env.read_remaining()), (80, Some(17), 17));

    // No worker runs, so the close itself must settle this one.
    api.claim_one_unit("dan");
    let closes = [(); 2].map(|()| env.build_command("campaign close s1 --yes").spawn().unwrap());
    for close in closes {
        crate::support::CommandOutput::from_output("close", close.wait_with_output().unwrap()).assert_exit_code(0);
    }
    env.run_command("campaign close s1 --yes").assert_exit_code(0).assert_output_contains("Already closed");
    assert_eq!((read_main_stock(&env), env.read_remaining(), env.list_claims().len()), (96, 0, 4));
    assert_eq!(api.send_claim("eve", 1).summarize(), "409 ended");
    env.run_command("campaign resize s1 --total 30 --yes").assert_exit_code(4);

    assert_eq!([api.confirm_claim(&ann), api.cancel_claim("bob", &bob)], ["200 confirmed", "200 released"]);
    env.append_journal_entry("eve", "1:LATE");
    env.drain_journal();
    assert_eq!((read_main_stock(&env), env.read_remaining()), (97, 0));
    assert!(env.list_claims().contains(&"eve rejected".into()));
    assert!(env.query_redis::<i64>(&format!("TTL {JOURNAL}")) > 0);
    env.assert_balanced("s1");
}

#[test]
fn invalid_or_unconfirmed_create_writes_nothing() {
    let mut env = TestEnvironment::create_native_shop(Engine::Sqlite);
    let run_create = |env: &TestEnvironment, flags: &str| env.run_command(&format!("campaign create {flags}"));
    for (flags, cause) in [
        ("a{b} --total 1 --starts now --ends +1h", "cannot be an id"),
        ("a --total 0 --starts now --ends +1h", "at least 1"),
        ("a --total 1 --starts +1h --ends now", "not after its start"),
        ("a --total 1 --starts 03/04/2031 --ends +1h", "is not a time"),
        ("a --total 1 --starts now --ends +1h --pay-within 0s", "at least 1s"),
        ("a --total 1 --starts now --ends +1h --item tea", "no item tea"),
    ] {
        run_create(&env, &format!("{flags} --yes")).assert_exit_code(2).assert_output_contains(cause);
    }
    let flags = "a --total 1 --starts 2031-03-01T20:00 --ends 2031-03-01T13:00:00Z";
    run_create(&env, flags).assert_exit_code(4);
    run_create(&env, &format!("{flags} --yes --read-only")).assert_exit_code(4);
    run_create(&env, &format!("{flags} --dry-run"))
        .assert_exit_code(0)
        .assert_output_contains("from 2031-03-01 20:00:00 +08:00 to 2031-03-01 21:00:00 +08:00");
    env.merge_config("production = true");
    run_create(&env, &format!("{flags} --yes")).assert_exit_code(4).assert_output_contains("--confirm a");
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM flashops_campaigns"), 0);
    run_create(&env, &format!("{flags} --yes --confirm a")).assert_exit_code(0);
    run_create(&env, &format!("{flags} --yes --confirm a"))
        .assert_exit_code(0)
        .assert_output_contains("exists already");
    run_create(&env, &format!("{flags} --buyer-limit 2 --yes --confirm a"))
        .assert_exit_code(2)
        .assert_output_contains("other terms");

    env.run_redis_commands("SET flashops:{b}:counter 5 EX 100");
    run_create(&env, "b --total 1 --starts now --ends +1h --yes")
        .assert_exit_code(2)
        .assert_output_contains("earlier campaign");
    env.merge_config("shop.buyer_limit = 2");
    env.run_command("status").assert_exit_code(2).assert_output_contains("takes no `buyer_limit`");
    TestEnvironment::create_tutorial_shop(Engine::Sqlite)
        .run_command("serve")
        .assert_exit_code(2)
        .assert_output_contains("for a native shop");
}

#[test]
fn pause_survives_redis_data_loss() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    let (_server, mut api) = env.start_server();
    env.run_command("campaign pause s1 --yes").assert_exit_code(0);
    env.run_command("campaign pause s1 --yes").assert_exit_code(0).assert_output_contains("Already paused");
    assert_eq!(api.send_claim("ann", 1).summarize(), "409 paused");
    env.run_redis_commands("FLUSHALL");
    env.drain_journal();
    assert_eq!((env.read_counter(), api.send_claim("ann", 1).summarize()), (Some(5), "409 paused".into()));
    env.run_command("status").assert_exit_code(0).assert_output_contains("paused");
    env.run_command("campaign resume s1 --yes").assert_exit_code(0);
    env.drain_journal();
    assert_eq!(api.send_claim("ann", 1).status_code, 202);
}

#[test]
fn workers_run_and_log_scheduled_jobs() {
    let mut env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.merge_config("alerts.reconcile_again_after = '1s'");
    env.run_command("campaign create s1 --total 5 --starts now --ends +1h --pay-within 1s --yes").assert_exit_code(0);
    env.run_command("campaign create soon --total 5 --starts +119m --ends +5h --yes").assert_exit_code(0);
    env.run_command("campaign create later --total 5 --starts +3h --ends +5h --yes").assert_exit_code(0);
    let (_server, mut api) = env.start_server();
    let _workers = [env.spawn_worker(), env.spawn_worker()];
    let claim = wait_until("the campaign is preloaded", || {
        Some(api.send_claim("ann", 1)).filter(|response| response.status_code == 202)
    })
    .claim_id();
    wait_until("the order expires", || (api.get_claim_status("ann", &claim, "1s") == "200 released").then_some(()));
    wait_for_balance(&env, 5, 1);
    assert_eq!(
        ["soon", "later"].map(|id| env.query_redis::<bool>(&format!("EXISTS flashops:{{{id}}}:counter"))),
        [true, false]
    );

    env.sql.execute("UPDATE flashops_campaigns SET ends_ms = starts_ms + 1, version = version + 1 WHERE id = 's1'");
    let count_entries = |action: &str| list_audit_actions(&env).iter().filter(|entry| *entry == action).count();
    wait_until("two reconciles are logged", || (count_entries("reconcile done") >= 2).then_some(()));
    assert_eq!([count_entries("preload done"), count_entries("expire done"), count_entries("close done")], [2, 1, 1]);
}

#[test]
fn workers_rebuild_any_lost_key() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 50");
    let (_server, mut api) = env.start_server();
    for (round, key) in [COUNTER, HOLDERS, SETTINGS, JOURNAL].into_iter().enumerate() {
        api.claim_one_unit(&format!("settled{round}"));
        env.drain_journal();
        api.claim_one_unit(&format!("queued{round}"));
        env.run_redis_commands(&format!("DEL {key}"));
        assert_eq!(api.send_claim("unlucky", 1).summarize(), "503 not_loaded");
        env.drain_journal();
        wait_for_balance(&env, 50, 1);
        assert_eq!(env.read_remaining(), 48 - 2 * round as i64);
    }
}

#[test]
fn closed_campaign_is_not_paused_and_cannot_be_resumed() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    env.run_command("campaign pause s1 --yes").assert_exit_code(0);
    env.run_command("campaign close s1 --yes").assert_exit_code(0);
    env.run_command("campaign resume s1 --yes").assert_exit_code(4).assert_output_contains("closed");
    env.run_command("reconcile s1 --out plan.json")
        .assert_exit_code(0)
        .assert_output_excludes("parked")
        .assert_output_excludes("flashops apply");
}
