//! A ledger with more closed campaigns than the limit on campaigns.

use flashops::domain::Timestamp;

use crate::support::{Engine, TestEnvironment, wait_until};

crate::on_each_engine!(closed_campaigns_do_not_count_toward_campaign_limit);

const CLOSED_COUNT: usize = 60_000;

/// Inserts `old0` to `old59999`, which end one millisecond apart from `ends_ms`.
fn insert_closed_campaigns(env: &TestEnvironment, ends_ms: i64) {
    let digits = (0..10).map(|digit| format!("SELECT {digit} AS n")).collect::<Vec<_>>().join(" UNION ALL ");
    env.sql.execute(&format!(
        "INSERT INTO flashops_campaigns (id, total, remaining, returned, buyer_limit, starts_ms, ends_ms, phase, \
         paused, halt, version, mark) SELECT CONCAT('old', n), 1, 0, 1, 1, 0, {ends_ms} + n, 'closed', 0, '', 2, 0 \
         FROM (SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n AS n \
         FROM ({digits}) a, ({digits}) b, ({digits}) c, ({digits}) d, ({digits}) e) numbers WHERE n < {CLOSED_COUNT}"
    ));
}

fn count_campaigns(document: &serde_json::Value) -> usize {
    document["campaigns"].as_array().unwrap().len()
}

fn closed_campaigns_do_not_count_toward_campaign_limit(engine: Engine) {
    let env = TestEnvironment::create_native_shop(engine);
    // They are within the 48 hours for which a closed campaign is served.
    insert_closed_campaigns(&env, Timestamp::now().as_millis() - 3_600_000);
    env.run_command("migrate").assert_exit_code(0);
    env.open_sale("--total 5");
    let (_server, mut api) = env.start_server();
    let worker = env.spawn_worker();
    let claim = api.claim_one_unit("ann");
    assert_eq!(api.get_claim_status("ann", &claim, "50s"), "200 confirmed");
    assert_eq!(count_campaigns(&api.get("/campaigns").parse_json()), 101);
    assert_eq!(api.get("/campaigns/old0").summarize(), "200 ended");
    assert_eq!(api.get("/campaigns/absent").summarize(), "404 not_found");

    env.sql
        .execute(&format!("UPDATE flashops_campaigns SET ends_ms = {} WHERE id = 's1'", Timestamp::now().as_millis()));
    wait_until("the worker closes s1", || {
        (env.sql.query_column("SELECT phase FROM flashops_campaigns WHERE id = 's1'") == ["closed"]).then_some(())
    });
    drop(worker);
    env.assert_balanced("old0");
    assert_eq!(env.run_command("status old0 --json").assert_exit_code(0).parse_json()["campaigns"][0]["id"], "old0");
    if engine == Engine::Sqlite {
        assert_eq!(
            count_campaigns(&env.run_command("campaign list --json").assert_exit_code(0).parse_json()),
            CLOSED_COUNT + 1
        );
        assert_eq!(count_campaigns(&env.run_command("status --json").assert_exit_code(0).parse_json()), 1000);
        env.run_command("reconcile --all").assert_exit_code(0);
    }
}

#[test]
fn older_closed_campaign_is_reconciled_after_its_end() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 5");
    env.merge_config("alerts.reconcile_again_after = '3s'");
    // They were closed early, so they all end after s1.
    insert_closed_campaigns(&env, Timestamp::now().as_millis() + 3_600_000);
    env.sql
        .execute(&format!("UPDATE flashops_campaigns SET ends_ms = {} WHERE id = 's1'", Timestamp::now().as_millis()));
    let worker = env.spawn_worker();
    wait_until("s1 is reconciled at its close and once more", || {
        let is_reconcile = |line: &&str| line.contains("\"reconcile\"") && line.contains("\"s1\"");
        (worker.read_log().lines().filter(is_reconcile).count() == 2).then_some(())
    });
}
