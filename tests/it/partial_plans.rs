//! `apply --only`, `--skip` and `--campaign`.

use crate::support::TestEnvironment;
use crate::support::tutorial::{UNPAID, build_state, create_sqlite_sale};

/// Campaign 7 has a stranded claim and an expired order, and the counter of campaign 8 is 3 too high.
fn create_shop() -> TestEnvironment {
    let env = create_sqlite_sale(5, &build_state(2, &[11, 12, 13], 3, &[11, 12]));
    env.set_order_status(1, UNPAID);
    env.add_campaign(8, 5, -60);
    env.run_command("campaign record-total 8 5 --yes").assert_exit_code(0);
    env.run_redis_commands("SET seckill:stock:8 8");
    assert_eq!(env.reconcile_to_plan("7 8"), ["stranded_claim 1 13", "expired_order 1 11", "counter_high 3"]);
    env
}

#[test]
fn apply_runs_only_selected_repairs() {
    for (flags, expected_findings) in [
        ("--only stranded_claim", &["expired_order 1 11", "counter_high 3"][..]),
        ("--only expired_order counter_high", &["stranded_claim 1 13"]),
        ("--skip expired_order --skip counter_high", &["expired_order 1 11", "counter_high 3"]),
        ("--campaign 8", &["stranded_claim 1 13", "expired_order 1 11"]),
        ("--campaign 7 --skip stranded_claim", &["stranded_claim 1 13", "counter_high 3"]),
    ] {
        let env = create_shop();
        env.run_command(&format!("apply plan.json {flags} --yes"))
            .assert_exit_code(0)
            .assert_output_contains("Left out of the plan");
        assert_eq!(env.reconcile_to_plan("7 8"), expected_findings, "{flags}");
    }
}

#[test]
fn preview_excludes_skipped_repairs_from_counter() {
    let change =
        create_shop().run_command("apply plan.json --only stranded_claim --dry-run --json").parse_json()["preview"]["changes"][0]
            .take();
    assert_eq!([&change["before"], &change["after"]], ["counter 2", "counter 3"]);
}

#[test]
fn unknown_kind_or_campaign_writes_nothing() {
    let env = create_shop();
    env.run_command("apply plan.json --skip stranded --yes")
        .assert_exit_code(2)
        .assert_output_contains("stranded_claim");
    env.run_command("apply plan.json --campaign 9 --yes").assert_exit_code(2).assert_output_contains("9");
    assert_eq!(env.reconcile_to_plan("7 8").len(), 3);
}

#[test]
fn sold_out_flag_stays_when_lowering_is_skipped() {
    let mut env = create_sqlite_sale(5, &build_state(9, &[], 5, &[]));
    env.merge_config("shop.sold_out = [{ key = 'over:<id>' }]");
    env.run_redis_commands("SET over:7 1");
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 4", "stale_sold_out 5"]);
    env.run_command("apply plan.json --skip counter_high --yes")
        .assert_exit_code(4)
        .assert_output_contains("the flag stays");
    env.apply_plan();
    assert_eq!(env.query_redis::<i64>("EXISTS over:7"), 0);
}

#[test]
fn rebuild_preview_omits_units_of_skipped_release() {
    let env = create_shop();
    env.run_redis_commands("DEL seckill:stock:7 seckill:order:7");
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --skip expired_order --dry-run").assert_output_contains("no counter → counter 3");
    env.run_command("apply plan.json --only oversold --yes")
        .assert_exit_code(0)
        .assert_output_contains("Left out of the plan: 2 repairs");
}
