//! PostgreSQL behind PgBouncer in transaction mode, with the default config.

use std::process::Command;

use crate::support::pgbouncer::{POOL_SIZE, PgBouncer};
use crate::support::servers::require_program;
use crate::support::sql::{RUNTIME, TestDatabase, create_db};
use crate::support::tutorial::{build_state, order_id};
use crate::support::{CommandOutput, Engine, TestEnvironment};

/// Returns the prepared statements and settings of every backend in the pool, as the shop's own clients see them.
fn get_backend_states(url: &str) -> Vec<Vec<String>> {
    // sqlx sends `extra_float_digits` by default, which PgBouncer refuses.
    let options = url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().extra_float_digits(None);
    RUNTIME.block_on(async {
        let mut connections = Vec::new();
        let mut states = Vec::new();
        for _ in 0..POOL_SIZE {
            let mut connection = sqlx::ConnectOptions::connect(&options).await.unwrap();
            // The open transaction keeps this backend from the next connection.
            let sql = "BEGIN; SELECT statement FROM pg_prepared_statements \
                       UNION ALL SELECT name || '=' || setting FROM pg_settings WHERE context = 'user' ORDER BY 1";
            let rows = sqlx::raw_sql(sql).fetch_all(&mut connection).await.unwrap();
            states.push(rows.iter().map(|row| sqlx::Row::get(row, 0)).collect());
            connections.push(connection);
        }
        for connection in &mut connections {
            sqlx::raw_sql("COMMIT").execute(connection).await.unwrap();
        }
        states
    })
}

#[test]
fn attached_repair_leaves_pooled_sessions_unchanged() {
    let pooler = PgBouncer::start();
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Postgres, 5, &build_state(3, &[11, 12], 4, &[11]));
    let url = pooler.get_url(&env.sql.name);
    env.sql.execute(&format!("ALTER DATABASE {} SET TimeZone = 'Asia/Tokyo'", env.sql.name));
    let expected_states = get_backend_states(&url);
    env.merge_config(&format!("database.url = '{url}'\nstate.url = '{url}'"));
    env.run_command("migrate").assert_exit_code(0);
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
    env.run_command("doctor").assert_exit_code(0);
    let children = ["reconcile 7"; 4].map(|arguments| env.build_command(arguments).spawn().unwrap());
    for child in children {
        CommandOutput::from_output("reconcile 7", child.wait_with_output().unwrap())
            .assert_exit_code(3)
            .assert_output_contains("stranded_claim");
    }
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 12"]);
    env.apply_plan();
    env.run_command(&format!("rollback 7 --order {} --yes", order_id(1))).assert_exit_code(0);
    env.assert_balanced("7");
    assert_eq!(env.sql.query_integer("SELECT stock FROM voucher_stock"), 5);
    assert!(!env.read_audit_entries().is_empty());
    assert_eq!(get_backend_states(&url), expected_states);
    env.assert_balanced("7");
    // Unlike sqlx, psql sends no time zone of its own.
    for _ in 0..POOL_SIZE {
        let output =
            Command::new(require_program("psql")).args(["-XAtc", "SHOW TimeZone", &url]).env_remove("PGTZ").output();
        CommandOutput::from_output("psql", output.unwrap()).assert_exit_code(0).assert_output_contains("Asia/Tokyo");
    }

    env.merge_config("database.password = 'incorrect'");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("was refused. Check them in the config");
}

#[test]
fn native_ledger_settles_claims_with_two_workers() {
    let pooler = PgBouncer::start();
    let mut env = TestEnvironment::create_unmigrated_native_shop(Engine::Postgres);
    env.merge_config(&format!("database.url = '{}'", pooler.get_url(&env.sql.name)));
    env.run_command("migrate").assert_exit_code(0);
    env.open_sale("--total 20");
    let _workers = [env.spawn_worker(), env.spawn_worker()];
    let (_server, mut api) = env.start_server();
    for buyer in 0..20 {
        api.claim_one_unit(&format!("buyer{buyer}"));
    }
    env.drain_journal();
    assert_eq!((env.list_claims().len(), env.read_remaining()), (20, 0));
    env.assert_balanced("s1");
}

#[test]
fn parameters_keep_inferred_types_and_only_direct_connections_cache_statements() {
    let pooler = PgBouncer::start();
    let sql = TestDatabase::create(Engine::Postgres, "".as_ref());
    sql.execute(
        "CREATE TYPE state AS ENUM ('unpaid'); CREATE DOMAIN code AS CHAR(8);
         CREATE TABLE line (state state, code code); INSERT INTO line VALUES ('unpaid', 'a')",
    );
    let query = "SELECT state, (SELECT count(*) FROM pg_prepared_statements) FROM line \
                 WHERE state = :state AND code = :code";
    for (url, expected_statement_count) in [(sql.url.clone(), 1), (pooler.get_url(&sql.name), 0)] {
        let db = create_db(&url, Default::default());
        let values = [("state", "unpaid".into()), ("code", "a ".into())];
        let rows =
            RUNTIME.block_on(db.query_rows(query, &values, |row| (row.get_text(0), row.get_integer(1)))).unwrap();
        assert_eq!(rows, [(Some("unpaid".into()), Some(expected_statement_count))], "{url}");
    }
}
