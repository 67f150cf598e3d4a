//! `ledger_current`, on real replicas and with real open transactions.

use crate::on_each_engine;
use crate::support::replication::ReplicatedPair;
use crate::support::sql::{TestDatabase, format_china_time};
use crate::support::tutorial::{COUNTER, HOLDERS, PAID, UNPAID, build_state, order_id};
use crate::support::{Engine, TestEnvironment, wait_until};

on_each_engine!(open_transaction_on_orders_blocks_raise);

/// Configures a database user with only the privileges that `docs/production.md` lists for repairs.
fn log_in_with_least_privileges(env: &mut TestEnvironment) {
    let name = env.sql.name.clone();
    env.sql.execute(&match env.sql.engine {
        Engine::Sqlite => return,
        Engine::MariaDb => format!(
            "CREATE USER {name}_ops@'127.0.0.1' IDENTIFIED BY 'secret';
             GRANT SELECT, UPDATE ON voucher_stock TO {name}_ops@'127.0.0.1';
             GRANT SELECT, UPDATE ON voucher_order TO {name}_ops@'127.0.0.1'"
        ),
        Engine::Postgres => format!(
            "CREATE USER {name}_ops PASSWORD 'secret'; GRANT SELECT, UPDATE ON voucher_stock, voucher_order TO {name}_ops"
        ),
    });
    env.merge_config(&format!("database.url = '{}'", env.sql.url.replace("root@", &format!("{name}_ops:secret@"))));
}

fn open_connection(env: &TestEnvironment) -> TestDatabase {
    TestDatabase::connect(env.sql.engine, "", env.sql.url.clone())
}

fn refuse_writes_on_a_stale_replica(engine: Engine) {
    let pair = ReplicatedPair::lock(engine);
    let mut env = pair.create_tutorial_shop();
    env.open_campaign(10, &build_state(9, &[11], 9, &[11]));
    env.set_order_status(1, UNPAID);
    log_in_with_least_privileges(&mut env);
    let user_url = env.config["database"]["url"].as_str().unwrap().to_owned();
    pair.switch_to_stopped_replica(&mut env);
    let login = user_url.split_once('@').unwrap().0;
    let replica = env.config["database"]["url"].as_str().unwrap().split_once('@').unwrap().1.to_owned();
    env.merge_config(&format!("database.url = '{login}@{replica}'"));
    let buyers: Vec<_> = (11..=20).collect();
    let sold_out = build_state(0, &buyers, 0, &buyers);
    env.write_state(&sold_out);

    env.run_command("doctor").assert_exit_code(1).assert_output_contains("is a replica");
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(5)
        .assert_output_contains("is a replica")
        .assert_output_excludes("stranded_claim");
    let mut plan: serde_json::Value =
        serde_json::from_slice(&std::fs::read(env.resolve_path("plan.json")).unwrap()).unwrap();
    plan["repairs"] = serde_json::json!([{
        "campaign": "7", "finding": "stranded_claim", "action": "drop_holders", "units": 9, "before": 0, "after": 9,
        "buyers": buyers.iter().map(u64::to_string).collect::<Vec<_>>(), "orders": [],
    }]);
    env.write_file("plan.json", plan.to_string());
    for command in ["apply plan.json", "rollback 7 --expired", &format!("rollback 7 --order {}", order_id(1))] {
        env.run_command(&format!("{command} --yes --assume ledger_current"))
            .assert_exit_code(4)
            .assert_output_contains("ledger_current failed");
    }
    assert_eq!(env.read_state(), sold_out);
    env.run_command("campaign pause 7 --yes").assert_exit_code(0);
    env.run_command("campaign resume 7 --yes").assert_exit_code(4).assert_output_contains("is a replica");
    env.run_redis_commands(&format!("DEL {COUNTER} {HOLDERS}"));
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("is a replica");
    env.run_command("doctor --read-only").assert_output_contains("is a replica");

    env.merge_config(&format!("database.url = '{user_url}'"));
    env.run_command("preload 7 --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), sold_out);
}

#[test]
fn postgres_standby_blocks_writes() {
    refuse_writes_on_a_stale_replica(Engine::Postgres);
}

#[test]
fn mariadb_replica_blocks_writes() {
    refuse_writes_on_a_stale_replica(Engine::MariaDb);
}

fn open_transaction_on_orders_blocks_raise(engine: Engine) {
    let state = build_state(3, &[11, 12], 4, &[11]);
    // Without PROCESS, the lock waits of other tests on a shared MariaDB would count too.
    let pair = (engine == Engine::MariaDb).then(|| ReplicatedPair::lock(engine));
    let mut env =
        pair.as_ref().map_or_else(|| TestEnvironment::create_tutorial_shop(engine), |pair| pair.create_tutorial_shop());
    env.open_campaign(5, &state);
    env.sql.execute("CREATE TABLE visits (id INT)");
    log_in_with_least_privileges(&mut env);
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 12"]);
    let consumer = open_connection(&env);
    consumer
        .execute(&format!("BEGIN; INSERT INTO voucher_order VALUES (900, 12, 7, {PAID}, {})", format_china_time(0)));
    env.run_command("apply plan.json --yes --assume ledger_current")
        .assert_exit_code(4)
        .assert_output_contains("ledger_current failed");
    consumer.execute("ROLLBACK");
    assert_eq!(env.read_state(), state);

    // SQLite has one write lock for all tables.
    if engine != Engine::Sqlite {
        consumer.execute("BEGIN; INSERT INTO visits VALUES (1)");
    }
    env.apply_plan();
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

/// Runs `check` while one transaction waits for another's lock on the row of `table`.
fn run_during_lock_wait(env: &TestEnvironment, table: &str, check: impl FnOnce()) {
    let blocker = open_connection(env);
    let waiter = open_connection(env);
    let lock_row = format!("BEGIN; SELECT 1 FROM {table} FOR UPDATE");
    blocker.execute(&lock_row);
    let count_waits = || env.sql.execute("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'");
    let earlier_count = count_waits();
    std::thread::scope(|scope| {
        scope.spawn(|| waiter.execute(&format!("{lock_row}; ROLLBACK")));
        let _rollback = std::mem::DropGuard::new(&blocker, |blocker| _ = blocker.execute("ROLLBACK"));
        wait_until("the transaction waits", || (count_waits() != earlier_count).then_some(()));
        check();
    });
}

/// The lock-wait counts are global to the server, so this test uses a server that it has locked.
#[test]
fn lock_wait_blocks_raise_unless_on_unrelated_table() {
    let pair = ReplicatedPair::lock(Engine::MariaDb);
    let mut env = pair.create_tutorial_shop();
    env.open_campaign(5, &build_state(3, &[11, 12], 4, &[11]));
    env.sql.execute("CREATE TABLE visits (id INT PRIMARY KEY); INSERT INTO visits VALUES (1)");
    env.reconcile_to_plan("7");
    run_during_lock_wait(&env, "voucher_stock", || {
        env.run_command("apply plan.json --yes")
            .assert_exit_code(4)
            .assert_output_contains("row lock on voucher_stock");
    });
    let root_config = env.config.to_string();
    log_in_with_least_privileges(&mut env);
    run_during_lock_wait(&env, "visits", || {
        env.run_command("apply plan.json --yes")
            .assert_exit_code(4)
            .assert_output_contains("cannot see on which tables");
    });
    env.merge_config(&root_config);
    let other_shop = pair.create_tutorial_shop();
    other_shop.add_campaign(7, 5, -60);
    run_during_lock_wait(&other_shop, "voucher_stock", || {
        run_during_lock_wait(&env, "visits", || _ = env.apply_plan())
    });
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}
