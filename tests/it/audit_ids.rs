//! The audit log keeps the id of every buyer and order that a write touched, and `buyer` uses them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::on_each_engine;
use crate::support::tutorial::{COUNTER, HOLDERS, UNPAID, build_state, create_sqlite_sale, order_id};
use crate::support::{Engine, TestEnvironment};

on_each_engine!(repair_and_rollback_record_every_affected_id, format_1_state_store_is_readable_and_upgraded_by_apply);

fn collect_ids(ids: &Value) -> BTreeSet<u64> {
    ids.as_array().unwrap().iter().map(|id| id.as_str().unwrap().parse().unwrap()).collect()
}

fn move_state_to_ledger(env: &mut TestEnvironment) {
    env.merge_config(&format!("state.url = '{}'", env.sql.url));
}

/// Uses more stranded holders than fit in one page of `flashops_audit_ids`.
fn repair_and_rollback_record_every_affected_id(engine: Engine) {
    let ordering_buyers: Vec<u64> = (1..=260).collect();
    let stranded_buyers: Vec<u64> = (1001..=6200).collect();
    let mut env = TestEnvironment::create_tutorial_shop(engine);
    move_state_to_ledger(&mut env);
    env.run_command("migrate").assert_exit_code(0);
    env.add_campaign(7, 6000, -60);
    env.run_command("campaign record-total 7 6000 --yes").assert_exit_code(0);
    env.write_state(&build_state(540, &[&ordering_buyers[..], &stranded_buyers].concat(), 5740, &ordering_buyers));
    env.sql.execute(&format!("UPDATE voucher_order SET status = {UNPAID}"));
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes --reason incident").assert_exit_code(0);

    let audit = env.read_audit_entries();
    let find_entry = |action: &str| audit.iter().find(|entry| entry["action"] == action).unwrap();
    assert_eq!(collect_ids(&find_entry("drop_holders")["buyers"]), stranded_buyers.into_iter().collect());
    assert_eq!(collect_ids(&find_entry("rollback")["buyers"]), ordering_buyers.iter().copied().collect());
    assert_eq!(collect_ids(&find_entry("rollback")["orders"]), ordering_buyers.into_iter().map(order_id).collect());
    assert_eq!(find_entry("record_total")["buyers"], json!([]));

    let operator = find_entry("drop_holders")["operator"].as_str().unwrap();
    env.run_command("buyer 7 6200")
        .assert_exit_code(0)
        .assert_output_contains(&format!("{operator} dropped their holder at 20"))
        .assert_output_contains("incident");
    env.run_command("buyer 7 620").assert_exit_code(0).assert_output_contains("They did not win");
    env.run_command("buyer 7 %").assert_exit_code(0).assert_output_contains("They did not win");
}

#[test]
fn buyer_reports_rollback_that_deleted_order() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.merge_config(
        "shop.release_confirmed = ['DELETE FROM voucher_order WHERE id = :order', 'UPDATE voucher_stock SET stock = stock + :quantity']",
    );
    env.run_command(&format!("rollback 7 --order {} --yes", order_id(1))).assert_exit_code(0);
    let trace = env
        .run_command("buyer 7 11 --json")
        .assert_exit_code(0)
        .assert_output_contains("Their order was released by")
        .parse_json();
    assert_eq!(trace["actions"][0]["orders"], json!([order_id(1).to_string()]));
}

#[test]
fn audit_omits_order_skipped_by_rollback() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.merge_config(
        "shop.release_confirmed = ['UPDATE voucher_order SET status = 4 WHERE id = :order AND user_id <> 12']",
    );
    env.run_command(&format!("rollback 7 --order {} {} --yes", order_id(1), order_id(2))).assert_exit_code(0);
    let rollback = env.read_audit_entries().into_iter().find(|entry| entry["action"] == "rollback").unwrap();
    assert_eq!(rollback["buyers"], json!(["11"]));
}

#[test]
fn buyer_reports_possible_lost_claim_after_redis_data_loss() {
    let env = create_sqlite_sale(5, &build_state(4, &[11], 4, &[11]));
    env.run_command("buyer 7 12").assert_exit_code(0).assert_output_contains("They did not win");
    env.run_redis_commands(&format!("DEL {COUNTER} {HOLDERS}"));
    env.run_command("buyer 7 12").assert_exit_code(0).assert_output_contains("a claim may have been lost");
    env.run_command("preload 7 --yes").assert_exit_code(0);
    env.run_command("buyer 7 12").assert_exit_code(0).assert_output_contains("a claim may have been lost");
}

#[test]
fn native_rollback_records_affected_ids() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.open_sale("--total 5");
    let (_server, mut api) = env.start_server();
    let claim = api.claim_one_unit("ann");
    env.drain_journal();
    env.run_command(&format!("rollback s1 --order {claim} --yes")).assert_exit_code(0);
    let rollback = env.read_audit_entries().into_iter().find(|entry| entry["action"] == "rollback").unwrap();
    assert_eq!([&rollback["buyers"], &rollback["orders"]], [&json!(["ann"]), &json!([claim])]);
    env.run_command("buyer s1 ann").assert_exit_code(0).assert_output_contains("released by");
}

#[test]
fn dead_letter_discard_records_affected_ids() {
    let mut env = create_sqlite_sale(5, &build_state(4, &[11], 5, &[]));
    let dead_letters =
        "name = 'dead'\nkind = 'stream'\nkey = 'dead'\nrole = 'dead_letters'\nfields = { buyer = 'u', order = 'o' }";
    env.config["queues"].as_array_mut().unwrap().push(dead_letters.parse::<toml::Table>().unwrap().into());
    env.merge_config("");
    env.run_redis_commands("XADD dead * u 11 o 501");
    env.run_command("dead-letters discard --yes").assert_exit_code(0);
    let discard = env.read_audit_entries().pop().unwrap();
    assert_eq!([&discard["buyers"], &discard["orders"]], [&json!(["11"]), &json!(["501"])]);
    env.run_command("buyer 7 11").assert_output_contains("discard_letters by");
}

fn format_1_state_store_is_readable_and_upgraded_by_apply(engine: Engine) {
    let mut env = TestEnvironment::create_tutorial_shop(engine);
    move_state_to_ledger(&mut env);
    env.run_command("migrate").assert_exit_code(0);
    env.add_campaign(7, 5, -60);
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
    env.write_state(&build_state(3, &[11, 12], 4, &[11]));
    env.sql.execute(
        "DROP TABLE flashops_audit_details; DROP TABLE flashops_audit_ids; DROP TABLE flashops_overruled_totals;
         DELETE FROM flashops_format WHERE version > 1",
    );
    let read_format = || env.sql.query_integer("SELECT MAX(version) FROM flashops_format");
    assert_eq!(env.read_audit_entries().len(), 1);
    env.run_command("buyer 7 11").assert_exit_code(0);
    env.reconcile_to_plan("7");
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    assert_eq!(read_format(), 1, "neither a read nor a pause migrates");
    env.apply_plan();
    assert_eq!(read_format(), 2);
    assert_eq!(env.read_audit_entries().last().unwrap()["buyers"], json!(["12"]));
}

#[test]
fn buyer_ignores_other_shop_in_shared_state_store() {
    let repaired_shop = create_sqlite_sale(5, &build_state(4, &[11], 5, &[]));
    repaired_shop.reconcile_to_plan("7");
    repaired_shop.apply_plan();
    let mut other_shop = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    other_shop.merge_config(&format!("state.url = 'sqlite://{}'", repaired_shop.resolve_path("state.db").display()));
    repaired_shop.run_command("buyer 7 11").assert_output_contains("dropped their holder");
    other_shop.run_command("buyer 7 11").assert_output_contains("They did not win");
}
