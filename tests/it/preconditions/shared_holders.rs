//! A holders key that several campaigns share is compared with all their orders.

use crate::support::TestEnvironment;
use crate::support::sql::format_china_time;
use crate::support::tutorial::{PAID, build_state, create_sqlite_sale, order_id};

/// Creates campaign 7 with orders of buyers 11 and 12, and campaign 8 with an order of `other_buyer`.
fn create_shop(form: &str, other_buyer: u64) -> TestEnvironment {
    let mut env = create_sqlite_sale(5, &build_state(3, &[], 3, &[11, 12]));
    env.merge_config(&format!("shop.holders = {{ key = 'winners', form = '{form}' }}"));
    env.add_campaign(8, 4, -60);
    env.sql.execute(&format!(
        "INSERT INTO voucher_order VALUES (900, {other_buyer}, 8, {PAID}, {})",
        format_china_time(-30)
    ));
    env.run_command("campaign record-total 8 5 --yes").assert_exit_code(0);
    env.run_redis_commands("SET seckill:stock:8 4");
    for buyer in [11, 12, other_buyer] {
        env.run_redis_commands(&if form == "set" {
            format!("SADD winners {buyer}")
        } else {
            format!("HINCRBY winners {buyer} 1")
        });
    }
    env
}

#[test]
fn holder_of_peer_campaign_is_not_a_finding() {
    for (form, other_buyer) in [("set", 21), ("set", 11), ("hash", 21), ("hash", 11)] {
        let env = create_shop(form, other_buyer);
        env.run_command("reconcile --all").assert_exit_code(0);
        env.run_command("doctor").assert_exit_code(0);
    }
}

#[test]
fn stranded_holder_is_attributed_to_low_counter() {
    let env = create_shop("set", 21);
    env.run_redis_commands("SADD winners 99; DECR seckill:stock:8");
    assert_eq!(env.reconcile_to_plan("7 8"), ["stranded_claim 1 99"]);
    env.run_redis_commands("XADD stream.orders 1-1 voucherId 7 userId 99");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
    env.run_redis_commands("XGROUP SETID stream.orders g1 $");
    env.apply_plan();
    assert_eq!(env.read_set_members("winners"), ["11", "12", "21"]);
    assert_eq!(env.query_redis::<[i64; 2]>("MGET seckill:stock:7 seckill:stock:8"), [3, 4]);
}

#[test]
fn rollback_keeps_holder_with_live_order_in_peer_campaign() {
    let env = create_shop("set", 11);
    env.run_command(&format!("rollback 7 --order {} {} --yes", order_id(1), order_id(2))).assert_exit_code(0);
    assert_eq!(env.read_set_members("winners"), ["11"]);
    env.run_command("reconcile --all").assert_exit_code(0);
}

#[test]
fn holders_of_campaign_omitted_by_query_are_not_dropped() {
    let mut env = create_sqlite_sale(5, &build_state(2, &[], 3, &[11, 12]));
    env.merge_config("shop.holders.key = 'winners'");
    env.run_redis_commands("SADD winners 11 12 13 21 22 23");
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes").assert_output_contains("Other campaigns may use this holders key");
    assert_eq!(env.read_set_members("winners").len(), 6);
}
