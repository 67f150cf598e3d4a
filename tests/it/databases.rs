//! The users, column types and locks of an attached shop's database.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use flashops::domain::Timestamp;
use flashops::error::ErrorKind;
use flashops::stores::sql::DatabaseSettings;
use serde_json::json;

use crate::on_each_engine;
use crate::support::servers::uses_mysql;
use crate::support::sql::{RUNTIME, TestDatabase, create_db};
use crate::support::tutorial::{HOLDERS, PAID, build_state};
use crate::support::{Engine, TestEnvironment, wait_until};

on_each_engine!(
    monitoring_requires_only_read_access,
    state_store_works_on_every_engine,
    uncommon_column_types_are_decoded
);

fn monitoring_requires_only_read_access(engine: Engine) {
    let mut env = TestEnvironment::create_tutorial_sale(engine, 5, &build_state(3, &[11, 12], 4, &[11]));
    let user = format!("reader_{}", env.sql.name);
    match engine {
        Engine::MariaDb => env.sql.execute(&format!(
            "CREATE USER {user} IDENTIFIED BY 'p@ss/w#rd'; GRANT SELECT ON {}.* TO {user}",
            env.sql.name
        )),
        Engine::Postgres => env.sql.execute(&format!(
            "CREATE USER {user} PASSWORD 'p@ss/w#rd'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}"
        )),
        Engine::Sqlite => Vec::new(),
    };
    env.run_redis_commands("ACL SETUSER reader on >secret ~* +@read -@dangerous");
    env.merge_config(&format!(
        "database = {{ url = '{}', password = 'p@ss/w#rd' }}\nredis.url = 'redis://reader:secret@127.0.0.1:{}'",
        env.sql.url.replace("root@", &format!("{user}@")),
        env.redis_port
    ));
    let status = env.run_command("status --json").assert_exit_code(0).parse_json();
    assert_eq!((&status["campaigns"][0]["counter"], &status["redis"]["state"]), (&json!(3), &json!("unsupported")));
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 12"]);
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("Scripts are denied");
    env.run_command("apply plan.json --yes").assert_exit_code(1).assert_output_contains("Permission denied");
    assert_eq!((env.read_state(), env.query_redis::<i64>("DBSIZE")), (build_state(3, &[11, 12], 4, &[11]), 3));
}

fn state_store_works_on_every_engine(engine: Engine) {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    let state = TestDatabase::create(engine, env.directory.path());
    env.merge_config(&format!("state.url = '{}'", state.url));
    env.run_command("reconcile 7").assert_exit_code(5).assert_output_contains("record-total");
    if engine != Engine::Sqlite {
        env.run_command("campaign record-total 7 5 --yes")
            .assert_exit_code(1)
            .assert_output_contains("flashops migrate");
    }
    for _ in 0..2 {
        env.run_command("migrate").assert_exit_code(0);
    }
    env.run_command("campaign record-total 7 5 --yes --reason 春季'%").assert_exit_code(0);
    env.assert_balanced("7");
    assert_eq!(env.read_audit_entries()[0]["reason"], "春季'%");
    state.execute("INSERT INTO flashops_format VALUES (99)");
    env.run_command("audit").assert_exit_code(1).assert_output_contains("Upgrade flashops");
}

fn uncommon_column_types_are_decoded(engine: Engine) {
    let mut env = TestEnvironment::create_tutorial_shop(engine);
    let (uuid, time) = match engine {
        Engine::MariaDb => ("BINARY(16)", "TIMESTAMP NULL"),
        Engine::Postgres => ("UUID", "TIMESTAMPTZ"),
        Engine::Sqlite => ("BLOB", "INTEGER"),
    };
    let order = "0189f7e2-83a1-7b00-8000-0000000000ff";
    let buyer = "9007199254740993";
    let (literal, created_at) = match engine {
        Engine::MariaDb => (format!("X'{}'", order.replace('-', "")), "NOW() - INTERVAL 20 MINUTE"),
        Engine::Postgres => (format!("'{order}'"), "now() - interval '20 minutes'"),
        Engine::Sqlite => (format!("X'{}'", order.replace('-', "")), "(unixepoch() - 1200) * 1000"),
    };
    env.sql.execute(&format!(
        "CREATE TABLE sale (code CHAR(12), total DECIMAL(10,2), sold SMALLINT); INSERT INTO sale VALUES ('Ab-1', 9.00, 2);
         CREATE TABLE line (id {uuid}, code CHAR(12), who DECIMAL(20,0), amount DECIMAL(6,2), made {time}, state VARCHAR(12));
         INSERT INTO line VALUES ({literal}, 'Ab-1', {buyer}, 2.00, {created_at}, 'UNPAID')"
    ));
    ["shop.time_zone", "shop.buyer_limit", "shop.set_remaining", "shop.release_confirmed"]
        .iter()
        .for_each(|key| env.remove_config_key(key));
    env.merge_config(
        r#"[shop]
        campaigns = "SELECT code AS id, total, total - sold AS remaining FROM sale; -- every sale"
        orders = "SELECT id, who AS buyer, amount AS quantity, made AS created_at, state FROM line WHERE code = :campaign"
        release = ["UPDATE line SET state = 'released' WHERE id = :order AND who = :buyer AND state = 'UNPAID'",
                   "UPDATE sale SET sold = sold - :quantity WHERE code = :campaign"]
        holders.form = "hash""#,
    );
    env.run_redis_commands(&format!("SET seckill:stock:Ab-1 7; HSET seckill:order:Ab-1 {buyer} 2"));
    assert_eq!(env.reconcile_to_plan("Ab-1"), [format!("expired_order 2 {buyer}")]);
    env.run_command(&format!("rollback Ab-1 --order {order} --yes"))
        .assert_exit_code(0)
        .assert_output_contains("gave back 2 units");
    assert_eq!(
        env.query_redis::<i64>(&format!("HGET seckill:order:Ab-1 {buyer}")),
        0,
        "a holder that counts is lowered"
    );
    env.assert_balanced("Ab-1");
}

#[test]
fn reconcile_all_does_not_block_sqlite_writers() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.sql.execute("PRAGMA journal_mode = DELETE");
    env.add_campaign(1, 5, 60);
    let build_series_cte =
        |max_value| format!("WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {max_value})");
    env.sql.execute(&format!(
        "{} INSERT INTO voucher_stock SELECT i, stock, begin_time, end_time FROM n, voucher_stock",
        build_series_cte("2000")
    ));
    let slow_query = "SELECT i AS buyer, 'confirmed' AS state FROM n WHERE i + :campaign < 0";
    // The query of campaign 1 is faster, so two concurrent readers never release the file at the same time.
    env.merge_config(&format!("shop.orders = \"{} {slow_query}\"", build_series_cte("250000 * MIN(:campaign + 0, 2)")));
    ["shop.pay_within", "shop.release", "shop.release_confirmed"]
        .into_iter()
        .for_each(|key| env.remove_config_key(key));

    let _reconcile = env.spawn_command("reconcile", env.build_command("reconcile --all"));
    let has_started_scan = || env.query_redis::<String>("INFO commandstats").contains("cmdstat_sscan");
    wait_until("the reconcile starts scanning", || has_started_scan().then_some(()));
    // The reconcile runs for minutes, and an insert fails if it cannot lock the database file.
    for buyer in 1..=15 {
        env.add_order(buyer, buyer, PAID, 1);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    assert_eq!(env.sql.query_integer("SELECT COUNT(*) FROM voucher_order"), 15);
}

fn check_blockers_and_clients(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(engine, 5, &build_state(5, &[], 5, &[]));
    let blocker = TestDatabase::connect(engine, "", env.sql.url.clone());
    let waiter = TestDatabase::connect(engine, "", env.sql.url.clone());
    blocker.execute("BEGIN; UPDATE voucher_stock SET stock = 4");
    std::thread::scope(|scope| {
        scope.spawn(|| waiter.execute("UPDATE voucher_stock SET stock = 3"));
        let database = wait_until("status reports the lock wait", || {
            Some(env.run_command("status --json").parse_json()["database"].take())
                .filter(|database| database["lock_waits"].as_u64() > Some(0) && database["oldest_blocker"].is_object())
        });
        blocker.execute("COMMIT");
        assert_eq!(
            (&database["oldest_blocker"]["user"], &database["clients"][0]["host"]),
            // MySQL's root may log in only by name.
            (&json!("root"), &json!(if engine == Engine::MariaDb && uses_mysql() { "localhost" } else { "127.0.0.1" }))
        );
        assert!(
            database["oldest_blocker"]["seconds"].as_u64().unwrap() < 3600,
            "not off by the session's zone: {database}"
        );
    });
}

#[test]
fn status_reports_blockers_and_clients_on_both_servers() {
    [Engine::MariaDb, Engine::Postgres].into_iter().for_each(check_blockers_and_clients);
}

#[test]
fn postgres_integers_of_each_width_keep_their_sign() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Postgres, 5, &build_state(4, &[], 4, &[11]));
    env.run_redis_commands(&format!("SADD {HOLDERS} -11"));
    for width in ["int2", "int4", "int8"] {
        env.merge_config(&format!(
            "shop.orders = \"SELECT id, (-user_id)::{width} AS buyer, 1::{width} AS quantity, \
             'Confirmed'::varchar AS state, create_time AS created_at FROM voucher_order WHERE voucher_id = :campaign\""
        ));
        env.assert_balanced("7");
    }
}

on_each_engine!(only_undefined_table_error_means_not_migrated);

fn only_undefined_table_error_means_not_migrated(engine: Engine) {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    let state = TestDatabase::create(engine, env.directory.path());
    env.merge_config(&format!("state.url = '{}'", state.url));
    assert!(env.read_audit_entries().is_empty());
    state.execute("CREATE TABLE flashops_format (other INT)");
    env.run_command("audit").assert_exit_code(1).assert_output_contains("version");
    state.execute("ALTER TABLE flashops_format ADD version INT; INSERT INTO flashops_format VALUES (0, -1)");
    env.run_command("audit").assert_exit_code(1).assert_output_contains("expected a non-negative integer");
}

#[test]
fn mariadb_open_connection_follows_daylight_saving_change() {
    const WINTER_SECONDS: i64 = 1_800_000_000;
    const SUMMER_SECONDS: i64 = 1_815_000_000;
    static CLOCK_SECONDS: AtomicI64 = AtomicI64::new(WINTER_SECONDS);
    let sql = TestDatabase::create(Engine::MariaDb, "".as_ref());
    sql.execute(&format!(
        "CREATE TABLE line (created_at TIMESTAMP NULL);
         INSERT INTO line VALUES (FROM_UNIXTIME({WINTER_SECONDS})), (FROM_UNIXTIME({SUMMER_SECONDS}))"
    ));
    let settings = DatabaseSettings {
        max_connections: 1,
        zone: "Europe/Berlin".parse().unwrap(),
        clock: || Timestamp::from_epoch(CLOCK_SECONDS.load(Relaxed)),
        ..DatabaseSettings::default()
    };
    let db = create_db(&sql.url, settings);
    let query = "SELECT TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()), created_at FROM line ORDER BY created_at";
    for (now, expected_offset_minutes) in [(WINTER_SECONDS, 60), (SUMMER_SECONDS, 120), (WINTER_SECONDS, 60)] {
        CLOCK_SECONDS.store(now, Relaxed);
        let rows = RUNTIME.block_on(db.query_rows(query, &[], |row| (row.get_integer(0), row.get_text(1)))).unwrap();
        let expected = [WINTER_SECONDS, SUMMER_SECONDS]
            .map(|seconds| (Some(expected_offset_minutes), Some(Timestamp::from_epoch(seconds).to_rfc3339())));
        assert_eq!(rows, expected);
    }
}

#[test]
fn postgres_converts_times_across_daylight_saving_change() {
    let sql = TestDatabase::create(Engine::Postgres, "".as_ref());
    let query = "SELECT local_time::timestamptz FROM (VALUES (timestamp '2027-01-15 12:00'), ('2027-07-15 12:00')) t (local_time)";
    for (zone, expected) in [
        ("Europe/Berlin", ["2027-01-15T11:00:00.000Z", "2027-07-15T10:00:00.000Z"]),
        ("+08:00", ["2027-01-15T04:00:00.000Z", "2027-07-15T04:00:00.000Z"]),
        // A legacy name, which some servers' time zone databases lack.
        ("PRC", ["2027-01-15T04:00:00.000Z", "2027-07-15T04:00:00.000Z"]),
    ] {
        let db = create_db(&sql.url, DatabaseSettings { zone: zone.parse().unwrap(), ..DatabaseSettings::default() });
        assert_eq!(
            RUNTIME.block_on(db.query_rows(query, &[], |row| row.get_text(0).unwrap())).unwrap(),
            expected,
            "{zone}"
        );
    }
}

#[test]
fn process_privilege_exposes_clients_and_deadlocks() {
    let sql = TestDatabase::create(Engine::MariaDb, "".as_ref());
    let user = format!("monitor_{}", sql.name);
    let connect_as_user = || create_db(&sql.url.replace("root@", &format!("{user}@")), DatabaseSettings::default());
    sql.execute(&format!("CREATE USER {user}; GRANT SELECT ON {}.* TO {user}", sql.name));
    assert_eq!(RUNTIME.block_on(connect_as_user().read_sessions()).unwrap_err().kind, ErrorKind::PermissionDenied);
    assert!(RUNTIME.block_on(connect_as_user().read_load()).unwrap().unwrap().connection_count.is_some());

    sql.execute(&format!("GRANT PROCESS ON *.* TO {user}"));
    let db = connect_as_user();
    let sessions = RUNTIME.block_on(db.read_sessions()).unwrap().unwrap();
    assert!(sessions.clients.iter().any(|clients| clients.user == "root"));
    assert_eq!(sessions.blocker_error.is_some(), uses_mysql(), "only MySQL needs another privilege for blockers");
    if uses_mysql() {
        sql.execute(&format!("GRANT SELECT ON performance_schema.data_lock_waits TO {user}"));
        assert_eq!(RUNTIME.block_on(connect_as_user().read_sessions()).unwrap().unwrap().blocker_error, None);
    }

    let get_deadlock_count = || RUNTIME.block_on(db.read_load()).unwrap().unwrap().deadlock_total.unwrap();
    let initial_deadlock_count = get_deadlock_count();
    sql.execute("CREATE TABLE stock (id INT PRIMARY KEY, units INT); INSERT INTO stock VALUES (1, 0), (2, 0)");
    let writer = create_db(&sql.url, DatabaseSettings::default());
    RUNTIME.block_on(async {
        let mut first = writer.begin_transaction().await.unwrap();
        let mut second = writer.begin_transaction().await.unwrap();
        let updates = [1, 2].map(|id| format!("UPDATE stock SET units = 1 WHERE id = {id}"));
        first.execute_sql(&updates[0], &[]).await.unwrap();
        second.execute_sql(&updates[1], &[]).await.unwrap();
        let (first_result, second_result) =
            tokio::join!(first.execute_sql(&updates[1], &[]), second.execute_sql(&updates[0], &[]));
        assert_eq!(first_result.and(second_result).unwrap_err().kind, ErrorKind::TransactionConflict);
    });
    assert!(get_deadlock_count() > initial_deadlock_count);
}
