//! Failures that real shops have reported. Reconcile reports each one, and its plan restores the expected state.

use crate::on_each_engine;
use crate::support::tutorial::{
    CANCELLED, COUNTER, HOLDERS, PAID, ShopState, UNPAID, build_state, create_sqlite_sale, order_id,
};
use crate::support::{Engine, TestEnvironment};

const FIRST_BUYER: u64 = 11;
const SECOND_BUYER: u64 = 12;

#[track_caller]
fn assert_repairs(env: &TestEnvironment, findings: &[&str], expected_state: ShopState) {
    assert_eq!(env.reconcile_to_plan("7"), findings);
    env.apply_plan();
    assert_eq!(env.read_state(), expected_state);
    env.assert_balanced("7");
}

fn duplicate_deductions_are_repaired_as_counter_low(engine: Engine) {
    assert_repairs(
        &TestEnvironment::create_tutorial_sale(engine, 5, &build_state(1, &[FIRST_BUYER], 4, &[FIRST_BUYER])),
        &["counter_low 3"],
        build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]),
    );
}

fn unpublished_claim_is_repaired_as_stranded_claim(engine: Engine) {
    assert_repairs(
        &TestEnvironment::create_tutorial_sale(
            engine,
            5,
            &build_state(3, &[FIRST_BUYER, SECOND_BUYER], 4, &[FIRST_BUYER]),
        ),
        &["stranded_claim 1 12"],
        build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]),
    );
}

fn repeated_preload_is_repaired_as_counter_high(engine: Engine) {
    assert_repairs(
        &TestEnvironment::create_tutorial_sale(
            engine,
            5,
            &build_state(5, &[FIRST_BUYER, SECOND_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
        ),
        &["counter_high 2"],
        build_state(3, &[FIRST_BUYER, SECOND_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
    );
}

fn redis_data_loss_is_repaired_as_counter_missing(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(engine, 5, &ShopState(None, vec![], 4, vec![FIRST_BUYER]));
    assert_repairs(&env, &["counter_missing 4"], build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
    for key in [COUNTER, HOLDERS] {
        assert!(env.query_redis::<i64>(&format!("TTL {key}")) > 48 * 3600, "{key}");
    }
}

fn deduction_lost_in_failover_is_repaired_as_missing_holder(engine: Engine) {
    assert_repairs(
        &TestEnvironment::create_tutorial_sale(
            engine,
            5,
            &build_state(4, &[FIRST_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
        ),
        &["missing_holder 1 12"],
        build_state(3, &[FIRST_BUYER, SECOND_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
    );
}

fn missed_give_back_is_repaired_as_not_given_back(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(
        engine,
        5,
        &build_state(3, &[FIRST_BUYER, SECOND_BUYER], 4, &[FIRST_BUYER]),
    );
    env.add_order(2, SECOND_BUYER, CANCELLED, 5);
    assert_repairs(&env, &["not_given_back 1 12"], build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
}

fn double_restock_is_repaired_as_ledger_drift(engine: Engine) {
    assert_repairs(
        &TestEnvironment::create_tutorial_sale(engine, 5, &build_state(5, &[], 6, &[])),
        &["ledger_drift 1"],
        build_state(5, &[], 5, &[]),
    );
}

fn oversell_requires_rollback_of_excess(engine: Engine) {
    let oversold = build_state(0, &[FIRST_BUYER, SECOND_BUYER], 0, &[FIRST_BUYER, SECOND_BUYER]);
    let env = TestEnvironment::create_tutorial_sale(engine, 1, &oversold);
    assert_eq!(env.reconcile_to_plan("7"), ["oversold 1 12"]);
    env.apply_plan()
        .assert_output_contains("for a person")
        .assert_output_contains(&order_id(2).to_string())
        .assert_output_contains("`flashops rollback 7 --excess`");
    assert_eq!(env.read_state(), oversold);

    for _ in 0..2 {
        env.run_command("rollback 7 --excess --yes").assert_exit_code(0);
        assert_eq!(env.read_state(), build_state(0, &[FIRST_BUYER], 0, &[FIRST_BUYER]));
    }
    env.assert_balanced("7");
}

fn duplicate_delivery_is_reported_as_over_limit(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(
        engine,
        5,
        &build_state(4, &[FIRST_BUYER], 3, &[FIRST_BUYER, FIRST_BUYER]),
    );
    assert_eq!(env.reconcile_to_plan("7"), ["over_limit 1 11", "counter_high 1"]);
    env.apply_plan().assert_output_contains("for a person");
    assert_eq!(env.read_state(), build_state(3, &[FIRST_BUYER], 3, &[FIRST_BUYER, FIRST_BUYER]));

    env.run_command(&format!("rollback 7 --order {} --yes", order_id(2))).assert_exit_code(0);
    assert_eq!(
        env.read_state(),
        build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]),
        "the holder stays for the other order"
    );
}

fn order_paid_after_reconcile_is_not_released(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(
        engine,
        5,
        &build_state(3, &[FIRST_BUYER, SECOND_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
    );
    (1..=2).for_each(|number| env.set_order_status(number, UNPAID));
    assert_eq!(env.reconcile_to_plan("7"), ["expired_order 2 11 12"]);
    env.set_order_status(2, PAID);
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(4, &[SECOND_BUYER], 4, &[SECOND_BUYER]));
    env.assert_balanced("7");
}

on_each_engine!(
    duplicate_deductions_are_repaired_as_counter_low,
    unpublished_claim_is_repaired_as_stranded_claim,
    repeated_preload_is_repaired_as_counter_high,
    redis_data_loss_is_repaired_as_counter_missing,
    deduction_lost_in_failover_is_repaired_as_missing_holder,
    missed_give_back_is_repaired_as_not_given_back,
    double_restock_is_repaired_as_ledger_drift,
    oversell_requires_rollback_of_excess,
    duplicate_delivery_is_reported_as_over_limit,
    order_paid_after_reconcile_is_not_released,
);

#[test]
fn counter_recreated_by_increment_is_raised() {
    assert_repairs(
        &create_sqlite_sale(5, &build_state(1, &[], 5, &[])),
        &["counter_low 4"],
        build_state(5, &[], 5, &[]),
    );
}

#[test]
fn stale_sold_out_flag_is_cleared() {
    let state = build_state(1, &[1, 2, 3, 4], 1, &[1, 2, 3, 4]);
    let mut env = create_sqlite_sale(5, &state);
    env.merge_config("shop.sold_out = [{ key = 'over:<id>' }, { key = 'closed:<id>', value = 'true' }]");
    env.run_redis_commands("SET over:7 1; SET closed:7 true EX 5000");
    assert_repairs(&env, &["stale_sold_out 1"], state);
    assert_eq!(env.query_redis::<(Option<String>, String)>("MGET over:7 closed:7"), (None, "false".into()));
    assert!(env.query_redis::<i64>("TTL closed:7") > 0);
}

#[test]
fn serialized_keys_are_reported_and_left_unchanged() {
    let env = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    let java_key = [b"\xAC\xED\x00\x05t\x00\x0f", COUNTER.as_bytes()].concat();
    let cases: [(&str, &[u8], &[u8], &str); 7] = [
        ("SET", COUNTER.as_bytes(), b"\xAC\xED\x00\x05sr", "Java-serialised value"),
        ("SET", &java_key, b"5", "Java-serialised name"),
        ("SET", COUNTER.as_bytes(), b"\"5\"", "quote marks"),
        ("SET", COUNTER.as_bytes(), b"5.0", "plain whole number"),
        ("SADD", COUNTER.as_bytes(), b"5", "another Redis type"),
        ("SET", HOLDERS.as_bytes(), b"5", "another Redis type"),
        ("SADD", HOLDERS.as_bytes(), b"\"11\"", "quote marks"),
    ];
    for (command, key, value, cause) in cases {
        redis::cmd("DEL").arg(COUNTER).arg(HOLDERS).arg(&java_key).exec(&mut env.connect_redis()).unwrap();
        if key == HOLDERS.as_bytes() {
            env.run_redis_commands("SET seckill:stock:7 5");
        }
        redis::cmd(command).arg(key).arg(value).exec(&mut env.connect_redis()).unwrap();
        let dump_key = || redis::cmd("DUMP").arg(key).query::<Vec<u8>>(&mut env.connect_redis()).unwrap();
        let before = dump_key();
        assert_eq!(env.reconcile_to_plan("7"), ["counter_unreadable 0"], "{cause}");
        env.run_command("reconcile 7").assert_output_contains(cause);
        env.apply_plan();
        assert_eq!(dump_key(), before);
    }
}

#[test]
fn claims_acknowledged_without_order_raise_counter() {
    let mut env = create_sqlite_sale(5, &build_state(0, &[], 4, &[FIRST_BUYER]));
    env.remove_config_key("shop.holders");
    assert_repairs(&env, &["counter_low 4"], build_state(4, &[], 4, &[FIRST_BUYER]));
}

#[test]
fn evicted_holders_are_restored_without_counter_change() {
    assert_repairs(
        &create_sqlite_sale(5, &build_state(3, &[], 3, &[FIRST_BUYER, SECOND_BUYER])),
        &["missing_holder 2 11 12"],
        build_state(3, &[FIRST_BUYER, SECOND_BUYER], 3, &[FIRST_BUYER, SECOND_BUYER]),
    );
}

#[test]
fn unit_already_in_counter_is_not_given_back_again() {
    let env = create_sqlite_sale(5, &build_state(4, &[FIRST_BUYER, SECOND_BUYER], 4, &[FIRST_BUYER]));
    env.add_order(2, SECOND_BUYER, CANCELLED, 5);
    assert_repairs(&env, &["not_given_back 1 12"], build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
}

#[test]
fn early_key_expiry_is_extended() {
    let env = create_sqlite_sale(5, &build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
    env.run_redis_commands("EXPIRE seckill:order:7 600");
    assert_repairs(&env, &["bad_expiry 0"], build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
    assert!(env.query_redis::<i64>("TTL seckill:order:7") > 48 * 3600);
    assert_eq!(env.query_redis::<i64>("TTL seckill:stock:7"), -1, "a key with no expiry is given none");
}

#[test]
fn counter_is_rebuilt_after_flush_removes_stream() {
    let env = create_sqlite_sale(5, &build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
    env.run_redis_commands("FLUSHALL");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_missing 4"]);
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]));
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("stream.orders does not exist");
}

#[test]
fn rebuild_preview_includes_units_released_by_same_plan() {
    let env = create_sqlite_sale(5, &ShopState(None, vec![], 3, vec![FIRST_BUYER, SECOND_BUYER]));
    env.set_order_status(2, UNPAID);
    env.run_command("reconcile 7").assert_output_contains("no counter → counter 4");
    assert_repairs(
        &env,
        &["counter_missing 3", "expired_order 1 12"],
        build_state(4, &[FIRST_BUYER], 4, &[FIRST_BUYER]),
    );
}
