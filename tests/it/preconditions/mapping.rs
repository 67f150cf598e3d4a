//! `mapping_valid`.

use super::list_preconditions;
use crate::on_each_engine;
use crate::support::tutorial::{COUNTER, HOLDERS, ShopState, UNPAID, build_state, create_sqlite_sale, order_id};
use crate::support::{Engine, TestEnvironment};

on_each_engine!(duplicate_order_ids_from_join_are_config_error);

fn duplicate_order_ids_from_join_are_config_error(engine: Engine) {
    let buyers: Vec<_> = (11..=20).collect();
    let state = build_state(0, &buyers, 0, &buyers);
    let mut env = TestEnvironment::create_tutorial_sale(engine, 10, &state);
    env.sql.execute(&format!(
        "CREATE TABLE payment (order_id BIGINT); INSERT INTO payment SELECT id FROM voucher_order;
         INSERT INTO payment SELECT id FROM voucher_order WHERE id <= {}",
        order_id(3)
    ));
    env.merge_config(
        "shop.orders = \"SELECT o.id, user_id AS buyer, create_time AS created_at, 'confirmed' AS state
         FROM voucher_order o JOIN payment p ON p.order_id = o.id WHERE voucher_id = :campaign\""
            .replace('\n', "")
            .as_str(),
    );
    for command in ["rollback 7 --excess --yes", &format!("rollback 7 --order {} --yes", order_id(9)), "reconcile 7"] {
        env.run_command(command)
            .assert_exit_code(2)
            .assert_output_contains("[shop] `orders` returns order id 61000000000000000");
    }
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("more than once");
    assert_eq!(env.read_state(), state);
}

#[test]
fn members_in_other_format_are_unreadable_and_block_writes() {
    for (first, second) in [("101L", "102L"), ("user:101", "user:102"), ("101", "0102")] {
        let env = create_sqlite_sale(5, &build_state(3, &[], 3, &[101, 102]));
        assert_eq!(env.reconcile_to_plan("7"), ["missing_holder 2 101 102"]);
        std::fs::rename(env.resolve_path("plan.json"), env.resolve_path("earlier.json")).unwrap();
        env.run_redis_commands(&format!("SADD {HOLDERS} {first} {second}"));
        assert_eq!(env.reconcile_to_plan("7"), ["counter_unreadable 0"]);
        let report = env.run_command("reconcile 7").combined_output();
        let reports_mismatch =
            |member, buyer| report.contains(&format!("`{member}` where the ledger has the buyer id `{buyer}`"));
        assert!(reports_mismatch(first, 101) || reports_mismatch(second, 102), "{report}");
        for command in ["apply earlier.json --yes", &format!("rollback 7 --order {} --yes", order_id(1))] {
            env.run_command(&format!("{command} --assume mapping_valid"))
                .assert_exit_code(4)
                .assert_output_contains("mapping_valid failed");
        }
        env.run_command("doctor").assert_exit_code(1);
        env.run_redis_commands(&format!("DEL {COUNTER}"));
        env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("mapping_valid failed");
        assert_eq!((env.read_set_members(HOLDERS).len(), env.query_redis::<i64>(&format!("EXISTS {COUNTER}"))), (2, 0));
    }
}

#[test]
fn per_buyer_keys_in_other_format_are_unreadable() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[], 3, &[101, 102]));
    env.merge_config("shop.holders = { key = 'held:<id>:<buyer>', form = 'flag' }");
    env.run_redis_commands("SET held:7:101L 1; SET held:7:102L 1");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_unreadable 0"]);
}

#[test]
fn hash_of_order_ids_is_not_read_as_units() {
    let mut env = create_sqlite_sale(5, &build_state(4, &[], 4, &[11]));
    env.merge_config("shop.holders.form = 'hash'");
    env.run_redis_commands(&format!("HSET {HOLDERS} 11 50321"));
    env.run_command("reconcile 7")
        .assert_exit_code(3)
        .assert_output_contains("holds 50321 for buyer 11")
        .assert_output_excludes("stranded_claim");
}

#[test]
fn empty_holders_key_fails_doctor_and_is_reported_as_cause() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.merge_config("shop.holders.key = 'seckill:winners:<id>'");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("no holder at all under seckill:winners:7");
    env.run_command("reconcile 7")
        .assert_exit_code(3)
        .assert_output_contains("Likely cause: Redis has no holder at all under seckill:winners:7");
}

#[test]
fn misspelled_key_blocks_apply() {
    let state = build_state(3, &[11, 12], 3, &[11, 12]);
    for (setting, real_key) in
        [("holders.key = 'seckill:orders:<id>'", HOLDERS), ("counter.key = 'seckill:stok:<id>'", COUNTER)]
    {
        let mut env = create_sqlite_sale(5, &state);
        env.merge_config(&format!("shop.{setting}"));
        env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
        let key_count: i64 = env.query_redis("DBSIZE");
        env.reconcile_to_plan("7");
        env.run_command("apply plan.json --yes")
            .assert_exit_code(4)
            .assert_output_contains(&format!("while {real_key} h"));
        env.run_command("doctor").assert_exit_code(1).assert_output_contains(real_key);
        assert_eq!((env.read_state(), env.query_redis("DBSIZE")), (state.clone(), key_count));
    }
}

#[test]
fn unrelated_key_name_is_refused_while_other_key_has_data() {
    let state = build_state(3, &[11, 12], 3, &[11, 12]);
    for (setting, real_key) in
        [("holders.key = 'seckill:buyers:<id>'", HOLDERS), ("counter.key = 'flash:inventory:<id>'", COUNTER)]
    {
        let mut env = create_sqlite_sale(5, &state);
        env.set_order_status(1, UNPAID);
        env.merge_config(&format!("shop.{setting}"));
        env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
        let key_count: i64 = env.query_redis("DBSIZE");
        env.reconcile_to_plan("7");
        for command in ["apply plan.json --yes", "rollback 7 --expired --yes"] {
            env.run_command(command)
                .assert_exit_code(4)
                .assert_output_contains(&format!("while {real_key} h"))
                .assert_output_contains("--assume mapping_valid");
        }
        assert_eq!((env.read_state(), env.query_redis("DBSIZE")), (state.clone(), key_count));
    }
}

#[test]
fn lost_counter_is_rebuilt_despite_unrelated_keys() {
    let env = create_sqlite_sale(10, &ShopState(None, vec![11, 12], 8, vec![11, 12]));
    env.run_redis_commands("SET seckill:total:7 10; SET seckill:limit:7 1; SET seckill:stock:7A 8; SET seen:7:11 8");
    env.run_command("preload 7 --yes").assert_exit_code(0).assert_output_contains("counts as lost");
    env.run_redis_commands(&format!("RENAME {COUNTER} stock:left:7"));
    env.run_command("reconcile 7").assert_exit_code(3).assert_output_contains("while stock:left:7 holds 8");
}

#[test]
fn restock_is_not_excess_when_counter_is_missing_or_low() {
    let buyers: Vec<_> = (11..=18).collect();
    for counter in [None, Some(6)] {
        let state = ShopState(counter, buyers.clone(), 7, buyers.clone());
        let env = create_sqlite_sale(5, &state);
        env.run_command("rollback 7 --excess --yes")
            .assert_exit_code(4)
            .assert_output_contains("campaign record-total 7 15");
        assert_eq!(env.read_state(), state);
    }
}

#[test]
fn reloaded_counter_is_lowered_while_every_holder_is_queued() {
    let env = create_sqlite_sale(10, &build_state(7, &[21, 22, 23], 7, &[11, 12, 13]));
    (21..=23).for_each(|buyer| env.run_redis_commands(&format!("XADD stream.orders * voucherId 7 userId {buyer}")));
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes");
    assert_eq!(env.read_state().0, Some(4));
}

#[test]
fn buyer_reports_no_conclusion_with_invalid_mapping() {
    let mut env = create_sqlite_sale(5, &build_state(2, &[], 3, &[101, 102]));
    env.run_redis_commands(&format!("SADD {HOLDERS} user:101 user:102 user:110"));
    for buyer in [101, 110] {
        env.run_command(&format!("buyer 7 {buyer}"))
            .assert_output_contains("There is no conclusion")
            .assert_output_contains("has the member `user:");
    }
    env.write_state(&build_state(2, &[101, 102, 110], 3, &[101, 102]));
    env.remove_config_key("queues");
    env.run_command("buyer 7 110").assert_output_contains("may still be in a queue");
}

#[test]
fn time_zone_moving_open_campaign_into_future_is_reported() {
    let mut env = create_sqlite_sale(5, &ShopState(None, vec![11], 4, vec![11]));
    env.add_campaign(6, 5, -24 * 60);
    env.merge_config("shop.time_zone = '+00:00'");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("time_zone");
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("Check [shop] `time_zone`");
}

#[test]
fn doctor_suggests_no_index_on_joined_table_without_column() {
    let mut env = create_sqlite_sale(5, &build_state(4, &[11], 4, &[11]));
    env.sql.execute("CREATE TABLE order_item (order_id BIGINT)");
    env.merge_config(
        "shop.orders = \"SELECT o.id, user_id AS buyer, create_time AS created_at, 'confirmed' AS state \
         FROM order_item i JOIN voucher_order o ON i.order_id = o.id WHERE voucher_id = :campaign\"",
    );
    env.run_command("doctor").assert_output_contains("The query returns").assert_output_excludes("ON order_item");
}

fn create_flag_shop(flag_value: &str) -> TestEnvironment {
    let mut env = create_sqlite_sale(5, &build_state(3, &[], 3, &[11, 12]));
    env.merge_config("shop.holders = { key = 'won:<buyer>_<id>', form = 'flag', means = 'ordered' }");
    env.run_redis_commands(&format!("SET won:11_7 {flag_value}"));
    assert_eq!(env.reconcile_to_plan("7"), ["missing_holder 1 12"]);
    env
}

#[test]
fn missing_flag_is_not_created_when_other_flags_hold_data() {
    let env = create_flag_shop(r#"{"orderId":1}"#);
    env.apply_plan().assert_output_contains("Have the shop write the flags of these buyers: 12");
    env.run_redis_commands(&format!("DEL {COUNTER}"));
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("these buyers: 12");
    assert_eq!(env.query_redis::<i64>(&format!("EXISTS won:12_7 {COUNTER}")), 0);
    env.run_redis_commands(r#"SET won:12_7 {"orderId":2}"#);
    env.run_command("preload 7 --yes").assert_exit_code(0);
    env.assert_balanced("7");
}

#[test]
fn missing_flag_gets_same_value_as_other_flags() {
    let env = create_flag_shop("true");
    env.apply_plan();
    assert_eq!(env.query_redis::<String>("GET won:12_7"), "true");
}

#[test]
fn restock_of_both_stores_is_not_undone() {
    let buyers = [11, 12, 13];
    let env = create_sqlite_sale(5, &build_state(12, &buyers, 2, &buyers));
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 10"]);
    std::fs::rename(env.resolve_path("plan.json"), env.resolve_path("earlier.json")).unwrap();
    let restocked = build_state(12, &buyers, 12, &buyers);
    env.write_state(&restocked);
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(3)
        .assert_output_contains("campaign record-total 7 15");
    env.apply_plan().assert_output_contains("campaign record-total 7 15");
    assert_eq!(list_preconditions(&env, "apply earlier.json"), ["mapping_valid failed"]);
    env.run_command("apply earlier.json --yes").assert_exit_code(4);
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("campaign record-total 7 15");
    assert_eq!(env.read_state(), restocked);
    env.run_command("campaign record-total 7 15 --yes").assert_exit_code(0);
    env.assert_balanced("7");
}

#[test]
fn orders_beyond_stale_total_are_not_excess() {
    let buyers: Vec<_> = (11..=18).collect();
    let state = build_state(7, &buyers, 7, &buyers);
    let env = create_sqlite_sale(5, &state);
    env.run_command("rollback 7 --excess --yes")
        .assert_exit_code(4)
        .assert_output_contains("campaign record-total 7 15");
    assert_eq!(env.read_state(), state);
}

#[test]
fn confirmed_total_overrides_both_stores() {
    let env = create_sqlite_sale(5, &build_state(3, &[11, 12, 13], 3, &[11, 12, 13]));
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0).assert_output_contains("Confirm the total");
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0).assert_output_contains("already recorded");
    env.reconcile_to_plan("7");
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(2, &[11, 12, 13], 2, &[11, 12, 13]));
}

#[test]
fn orders_omitted_by_query_are_not_resold() {
    let state = build_state(2, &[11, 12, 13], 2, &[11, 12, 13]);
    let mut env = create_sqlite_sale(5, &state);
    let orders = env.config["shop"]["orders"].as_str().unwrap().to_owned();
    env.config["shop"]["orders"] = format!("{orders} AND user_id <> 13").into();
    env.merge_config("");
    env.reconcile_to_plan("7");
    env.apply_plan().assert_output_contains("returns every order");
    assert_eq!(env.read_state(), state);
}

#[test]
fn oversold_campaign_keeps_negative_stock_row() {
    let env = create_sqlite_sale(2, &ShopState(Some(0), vec![11, 12, 13], -1, vec![11, 12, 13]));
    assert_eq!(env.reconcile_to_plan("7"), ["oversold 1 13"]);
    env.apply_plan();
    assert_eq!(env.read_state().2, -1);
    env.run_command("rollback 7 --excess --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(0, &[11, 12], 0, &[11, 12]));
}
