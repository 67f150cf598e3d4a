//! `within_total`, where a shop has reloaded its counter.

use crate::support::TestEnvironment;
use crate::support::tutorial::{COUNTER, HOLDERS, build_state, create_sqlite_sale, order_id};

const PARKED: &str = "flashops:parked:{seckill:stock:7}";

fn queue_claims(env: &TestEnvironment, buyers: std::ops::Range<u64>) {
    for buyer in buyers {
        env.run_redis_commands(&format!(
            "DECR {COUNTER}; SADD {HOLDERS} {buyer}; XADD stream.orders * voucherId 7 userId {buyer}"
        ));
    }
}

fn read_on_sale_and_parked(env: &TestEnvironment) -> (i64, Option<i64>) {
    env.query_redis(&format!("MGET {COUNTER} {PARKED}"))
}

fn remove_queue_fields(env: &mut TestEnvironment) {
    env.config["queues"][0].as_table_mut().unwrap().remove("fields");
    env.merge_config("");
}

#[test]
fn resume_after_restart_counts_in_flight_claims() {
    for (has_holders, has_fields, expected_parked) in
        [(true, true, None), (false, true, None), (true, false, None), (false, false, Some(60))]
    {
        let mut env = create_sqlite_sale(100, &build_state(100, &[], 100, &[]));
        if !has_holders {
            env.remove_config_key("shop.holders");
        }
        if !has_fields {
            remove_queue_fields(&mut env);
        }
        env.run_command("campaign pause 7 --yes").assert_exit_code(0);
        env.run_redis_commands(&format!("SET {COUNTER} 100"));
        queue_claims(&env, 1..61);
        env.run_command("campaign resume 7 --yes").assert_exit_code(0);
        assert_eq!(read_on_sale_and_parked(&env), (40, expected_parked), "holders {has_holders}, fields {has_fields}");
    }
}

#[test]
fn healthy_resume_restores_every_unit_despite_backlog() {
    for has_holders in [true, false] {
        let mut env = create_sqlite_sale(10, &build_state(10, &[], 10, &[]));
        remove_queue_fields(&mut env);
        queue_claims(&env, 1..5);
        if has_holders {
            (0..20).for_each(|_| env.run_redis_commands("XADD stream.orders * voucherId 8"));
        } else {
            env.remove_config_key("shop.holders");
        }
        env.run_command("campaign pause 7 --yes").assert_exit_code(0);
        env.run_command("campaign resume 7 --yes").assert_exit_code(0).assert_output_excludes("stay parked");
        assert_eq!(read_on_sale_and_parked(&env), (6, None));
    }
}

#[test]
fn units_stay_parked_until_unattributed_backlog_drains() {
    let mut env = create_sqlite_sale(10, &build_state(10, &[], 10, &[]));
    env.remove_config_key("shop.holders");
    remove_queue_fields(&mut env);
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    (0..4).for_each(|_| env.run_redis_commands("XADD stream.orders * voucherId 8"));
    env.run_command("campaign resume 7 --yes").assert_exit_code(0).assert_output_contains("4 units stay parked");
    assert_eq!(read_on_sale_and_parked(&env), (6, Some(4)));
    env.run_command("campaign resume 7 --yes").assert_exit_code(4).assert_output_contains("within_total failed");
    env.run_redis_commands("XGROUP SETID stream.orders g1 $");
    env.run_command("campaign resume 7 --yes").assert_exit_code(0);
    assert_eq!(read_on_sale_and_parked(&env), (10, None));
}

#[test]
fn second_pause_after_restart_parks_only_remaining_units() {
    let env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    env.run_redis_commands(&format!("SET {COUNTER} 3"));
    env.run_command("campaign pause 7 --yes").assert_exit_code(0).assert_output_contains("Paused.");
    assert_eq!(read_on_sale_and_parked(&env), (0, Some(3)));
    env.assert_balanced("7");
}

#[test]
fn rollback_withholds_units_for_queued_claims() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[], 3, &[11, 12]));
    env.remove_config_key("shop.holders");
    env.run_redis_commands("XADD stream.orders * voucherId 7 userId 13");
    env.run_command(&format!("rollback 7 --order {} {} --yes", order_id(1), order_id(2)))
        .assert_exit_code(0)
        .assert_output_contains("1 unit will not go back");
    assert_eq!(env.read_state().0, Some(4));
}

#[test]
fn undeducted_backlog_warns_of_oversell() {
    let mut env = create_sqlite_sale(30, &build_state(27, &[], 27, &[11, 12, 13]));
    env.remove_config_key("shop.holders");
    remove_queue_fields(&mut env);
    (0..20).for_each(|_| env.run_redis_commands("XADD stream.orders * voucherId 7"));
    env.run_command("reconcile 7")
        .assert_exit_code(5)
        .assert_output_contains("it will oversell")
        .assert_output_contains("flashops campaign pause 7");
    env.run_redis_commands(&format!("DECRBY {COUNTER} 20"));
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_excludes("oversell");
}
