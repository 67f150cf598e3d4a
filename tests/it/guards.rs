//! Guards that refuse or limit a write to an attached shop.

use serde_json::json;

use crate::on_each_engine;
use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::sql::TestDatabase;
use crate::support::tutorial::{PAID, UNPAID, build_state, create_sqlite_sale, order_id};
use crate::support::{Engine, TestEnvironment};

on_each_engine!(concurrent_payment_prevents_release, concurrent_payment_prevents_release_without_status_condition);

fn concurrent_payment_prevents_release(engine: Engine) {
    race_payment_with_release(engine, " AND status = 1");
}

fn concurrent_payment_prevents_release_without_status_condition(engine: Engine) {
    race_payment_with_release(engine, "");
    race_payment_with_release(engine, " AND status <> 4");
}

fn race_payment_with_release(engine: Engine, status_condition: &str) {
    let mut env = TestEnvironment::create_tutorial_sale(engine, 5, &build_state(2, &[11, 12, 13], 2, &[11, 12, 13]));
    env.config["shop"]["release"][0] =
        format!("UPDATE voucher_order SET status = 4 WHERE id = :order{status_condition}").into();
    (1..=3).for_each(|number| env.set_order_status(number, UNPAID));
    // A script is the last thing sent to Redis before the ledger's transaction.
    let payer = TestDatabase::connect(engine, "", env.sql.url.clone());
    let port = start_proxy(env.redis_port, move |request| {
        if contains_text(request, "EVALSHA") {
            payer.execute(&format!("UPDATE voucher_order SET status = {PAID} WHERE id = {}", order_id(2)));
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.run_command("rollback 7 --expired --yes")
        .assert_exit_code(0)
        .assert_output_contains("Released 2 orders")
        .assert_output_contains("changed meanwhile");
    assert_eq!(env.read_state(), build_state(4, &[12], 4, &[12]));
}

#[test]
fn rollback_preview_lists_unreleasable_orders() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 3, &[11, 12]));
    env.remove_config_key("shop.release_confirmed");
    env.set_order_status(1, UNPAID);
    let preview =
        env.run_command(&format!("rollback 7 --order {} --order {}", order_id(1), order_id(2))).assert_exit_code(4);
    preview
        .assert_output_contains("Release 1 order")
        .assert_output_contains(&format!("release these in the shop: {}", order_id(2)));
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
}

#[test]
fn read_only_and_production_modes_guard_every_write() {
    let state = build_state(5, &[11], 4, &[11]);
    let mut env = create_sqlite_sale(5, &state);
    env.add_campaign(8, 9, 30);
    env.set_order_status(1, UNPAID);
    env.reconcile_to_plan("7");
    let writes =
        ["apply plan.json", "rollback 7 --expired", "campaign pause 7", "campaign record-total 7 6", "preload 8"];
    for write in writes {
        env.run_command(&format!("{write} --yes --read-only")).assert_exit_code(4).assert_output_contains("read-only");
        env.run_command(&format!("{write} --dry-run --read-only"))
            .assert_exit_code(0)
            .assert_output_contains("Nothing was written");
    }
    env.merge_config("production = true");
    for write in writes {
        env.run_command(&format!("{write} --yes")).assert_exit_code(4).assert_output_contains("--confirm");
        env.run_command(&format!("{write} --yes --confirm 9")).assert_exit_code(4);
    }
    assert_eq!((env.read_state(), env.read_audit_entries().len(), env.query_redis::<i64>("DBSIZE")), (state, 1, 3));
    env.run_command("apply plan.json --yes --confirm 7").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(5, &[], 5, &[]));
}

#[test]
fn apply_rejects_expired_foreign_or_invalid_plan() {
    let env = create_sqlite_sale(5, &build_state(5, &[11], 4, &[11]));
    env.reconcile_to_plan("7");
    let plan: serde_json::Value =
        serde_json::from_slice(&std::fs::read(env.resolve_path("plan.json")).unwrap()).unwrap();
    for (pointer, value, code, expected_text) in [
        ("/expires_at", json!("2020-01-01T00:00:00Z"), 4, "expired"),
        ("/stores/database", json!("mysql://elsewhere:3306/shop"), 4, "elsewhere"),
        ("/format", json!(2), 2, "format 2"),
        ("/repairs", json!(7), 2, "not a flashops plan"),
    ] {
        let mut changed_plan = plan.clone();
        *changed_plan.pointer_mut(pointer).unwrap() = value;
        env.write_file("changed.json", changed_plan.to_string());
        env.run_command("apply changed.json --yes").assert_exit_code(code).assert_output_contains(expected_text);
    }
    env.run_redis_commands("INCRBY seckill:stock:7 10");
    env.apply_plan().assert_output_contains("Lowered the counter by 1 unit");
    assert_eq!(env.read_state().0, Some(14), "no more than was planned");
}

#[test]
fn apply_requires_quiescence_only_to_raise_counter() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
    env.reconcile_to_plan("7");
    env.run_redis_commands("XADD stream.orders 1-1 voucherId 7 userId 12");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("may still be in flight");
    env.run_command("buyer 7 12").assert_output_contains("in flight");
    env.run_redis_commands("XREADGROUP GROUP g1 c1 STREAMS stream.orders >");
    env.run_command("apply plan.json --yes").assert_exit_code(4);
    assert_eq!(env.read_audit_entries().last().unwrap()["outcome"], "refused");

    env.run_redis_commands("INCRBY seckill:stock:7 2");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 2"], "the claim in flight counts");
    env.apply_plan();
    env.run_redis_commands("XACK stream.orders g1 1-1; XADD stream.orders * voucherId 8 userId 12");
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 12"], "another campaign's backlog does not");

    let queues = env.config["queues"].clone();
    env.remove_config_key("queues");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("synchronous");
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("lists no queue");
    env.merge_config(&format!("queues = {queues}"));
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

#[test]
fn claim_arriving_before_raise_aborts_it() {
    let mut env = create_sqlite_sale(5, &build_state(1, &[11], 4, &[11]));
    let redis_port = env.redis_port;
    let port = start_proxy(redis_port, move |request| {
        if contains_text(request, "EVALSHA") {
            let mut connection = redis::Client::open(("127.0.0.1", redis_port)).unwrap().get_connection().unwrap();
            redis::pipe()
                .set("seckill:stock:7", 0)
                .cmd("XADD")
                .arg(&["stream.orders", "*", "voucherId", "7"])
                .exec(&mut connection)
                .unwrap();
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    assert_eq!(env.reconcile_to_plan("7"), ["counter_low 3"]);
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("not quiet");
    assert_eq!(env.read_state().0, Some(0));
}

#[test]
fn muted_finding_is_counted_but_not_planned() {
    let mut env = create_sqlite_sale(5, &build_state(1, &[], 5, &[]));
    env.merge_config("alerts.mute = ['counter_low']");
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(0)
        .assert_output_contains("Muted in the config: 7: counter_low")
        .assert_output_contains("no repairs");
    env.apply_plan().assert_output_contains("Nothing to do");
}

#[test]
fn report_lists_muted_finding() {
    let buyers = [11, 12, 13, 14, 15];
    let mut env = create_sqlite_sale(3, &build_state(0, &buyers, 0, &buyers));
    env.merge_config("alerts.mute = ['oversold']");
    env.run_command("reconcile 7 --report report.md").assert_exit_code(0);
    let report = std::fs::read_to_string(env.resolve_path("report.md")).unwrap();
    for expected in ["balanced (muted: oversold)", "| 7 | oversold | 2 |", &order_id(5).to_string()] {
        assert!(report.contains(expected), "{expected} is not in {report}");
    }
}

#[test]
fn interrupt_cancels_long_operation() {
    let mut env = create_sqlite_sale(5, &build_state(1, &[], 5, &[]));
    env.reconcile_to_plan("7");
    env.merge_config("shop.quiet_for = '10m'");
    let mut terminal = crate::support::pty::Terminal::start(&env.build_command("apply plan.json"), 200, 24);
    terminal
        .wait_for_text("Go ahead? [y/N]")
        .press_keys("y\r")
        .wait_for_text("Watching for 10m that nothing moves")
        .press_keys("\x03")
        .wait_for_text("Cancelled");
    assert_eq!((terminal.wait_for_exit_code(), env.read_state().0), (1, Some(1)));
}
