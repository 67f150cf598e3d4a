//! States that resemble a fault or quiescence, and must not be treated as one.

use crate::support::tutorial::{ShopState, build_state, create_sqlite_sale, order_id};
use crate::support::{Engine, TestEnvironment};

#[test]
fn message_with_unrecognized_campaign_counts_as_in_flight() {
    for campaign in [&b"\"7\""[..], b"SKU-7", b"\xAC\xED\x00\x05t\x00\x017"] {
        let env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
        env.reconcile_to_plan("7");
        redis::cmd("XADD")
            .arg(&["stream.orders", "*", "voucherId"])
            .arg(campaign)
            .exec(&mut env.connect_redis())
            .unwrap();
        env.run_command("apply plan.json --yes").assert_exit_code(4);
    }
}

#[test]
fn misspelled_stream_is_not_treated_as_empty() {
    let mut env = create_sqlite_sale(5, &ShopState(None, vec![11, 12], 5, vec![]));
    env.config["queues"][0]["key"] = "stream.order".into();
    env.merge_config("");
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("does not exist");
}

#[test]
fn shops_sharing_state_store_have_separate_totals() {
    let first = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    let mut second = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    second.add_campaign(7, 2, -60);
    second.run_redis_commands("SET seckill:stock:7 2");
    second.merge_config(&format!("state.url = 'sqlite://{}'", first.resolve_path("state.db").display()));
    second.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("record-total");
}

#[test]
fn keys_that_only_match_holder_pattern_are_ignored() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 5, -60);
    env.write_state(&build_state(4, &[], 4, &[11]));
    env.merge_config("shop.holders = { key = 'h:<id>:<buyer>', form = 'flag' }\nshop.campaigns = \"SELECT voucher_id AS id, 5 AS total FROM voucher_stock UNION SELECT '7:1', 3\"");
    env.run_redis_commands("SET h:7:11 1; SET h:7:info 1; HSET h:7:99 a b");
    env.assert_balanced("7");

    env.merge_config("shop.orders = \"SELECT id, '' || user_id AS buyer, create_time AS created_at, 'confirmed' AS state FROM voucher_order WHERE voucher_id = :campaign\"");
    env.run_redis_commands("DEL h:7:info; SET h:7:1:ann 1");
    env.assert_balanced("7");
}

#[test]
fn temporarily_negative_counter_is_not_a_finding() {
    let mut env = create_sqlite_sale(1, &build_state(-3, &[11], 0, &[11]));
    env.merge_config("shop.counter.below_zero = 'undone'");
    env.assert_balanced("7");
    env.run_command(&format!("rollback 7 --order {} --yes", order_id(1))).assert_exit_code(0);
    assert_eq!(env.read_state().0, Some(-2), "the shop may be about to add its three back");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_low 3"]);
    env.apply_plan();
    assert_eq!(env.read_state().0, Some(1));
}

#[test]
fn excess_rollback_never_increases_remaining_stock() {
    let mut env = create_sqlite_sale(1, &build_state(0, &[11, 12], 0, &[11, 12]));
    env.merge_config(
        "shop.release_confirmed = ['UPDATE voucher_order SET status = 4 WHERE id = :order AND status = 2',
           'UPDATE voucher_stock SET stock = stock + 1 WHERE voucher_id = (SELECT voucher_id FROM voucher_order WHERE id = :order)']",
    );
    let with_correction = env.config.clone();
    env.remove_config_key("shop.set_remaining");
    env.run_command("rollback 7 --excess --yes").assert_exit_code(1).assert_output_contains("Map `set_remaining`");
    env.merge_config(&with_correction.to_string());
    env.run_command("rollback 7 --excess --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(0, &[11], 0, &[11]));
}

#[test]
fn stock_row_with_queued_claims_is_not_ledger_drift() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    ["shop.holders", "shop.counter"].iter().for_each(|key| env.remove_config_key(key));
    env.add_campaign(7, 4, -60);
    env.run_command("campaign record-total 7 5 --yes")
        .assert_exit_code(0)
        .assert_output_contains("the next reconcile will report");
    env.run_redis_commands("XADD stream.orders * voucherId 7");
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("in flight");
}

#[test]
fn repair_is_skipped_after_drift_changes_sign() {
    let env = create_sqlite_sale(5, &build_state(5, &[], 6, &[]));
    env.reconcile_to_plan("7");
    env.sql.execute("UPDATE voucher_stock SET stock = 2");
    env.apply_plan().assert_output_contains("No longer needed");
    assert_eq!(env.read_state().2, 2);
}

#[test]
fn null_stock_is_not_treated_as_zero() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 5, -60);
    env.sql.execute("UPDATE voucher_stock SET stock = NULL");
    env.run_command("preload 7 --yes").assert_exit_code(1).assert_output_contains("record-total");
    env.run_redis_commands("SET seckill:stock:7 5");
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("record-total");
    env.run_command("status").assert_exit_code(0);
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
    env.assert_balanced("7");
}

#[test]
fn unreadable_pause_makes_reconcile_incomplete() {
    let mut env = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    env.run_redis_commands("ACL SETUSER reader on >pass-word ~seckill:* ~stream.* +@read");
    env.merge_config(&format!("redis.url = 'redis://reader:pass-word@127.0.0.1:{}'", env.redis_port));
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("~flashops:*");
}

#[test]
fn reused_order_id_is_given_back_again() {
    let env = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    for minutes_ago in [50, 40] {
        env.write_state(&build_state(4, &[11], 4, &[]));
        env.add_order(1, 11, crate::support::tutorial::UNPAID, minutes_ago);
        env.run_command("rollback 7 --expired --yes").assert_exit_code(0);
        assert_eq!(env.read_state(), build_state(5, &[], 5, &[]));
    }
}

#[test]
fn unresponsive_redis_is_not_retried_for_every_campaign() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    let silent = crate::support::proxy::bind_unresponsive_listener();
    (1..=40).for_each(|id| env.add_campaign(id, 5, -60));
    env.merge_config(&format!("redis.url = 'redis://{}'", silent.local_addr().unwrap()));
    env.run_command("reconcile --all").assert_exit_code(5).assert_output_contains("No answer from Redis");
    silent.set_nonblocking(true).unwrap();
    assert!(silent.incoming().map_while(Result::ok).count() < 20);
}
