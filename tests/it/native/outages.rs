//! Outages of Redis and SQL, and recovery from them.

use std::time::Duration;

use flashops::app::App;
use flashops::audit::WriteAuthorization;
use flashops::demo::local_server::LocalServer;
use flashops::domain::Units;
use flashops::error::ErrorKind;
use flashops::native::{Claim, generate_claim_id};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::invariant_checker::wait_for_balance;
use crate::support::native::JOURNAL;
use crate::support::servers::SqlServer;
use crate::support::sql::{RUNTIME, TestDatabase};
use crate::support::{Engine, TestEnvironment, wait_until};

/// Creates a migrated shop on a SQL server that no other test uses.
pub fn create_shop_with_sql_server(engine: Engine) -> (TestEnvironment, SqlServer) {
    let mut env = TestEnvironment::create_unmigrated_native_shop(Engine::Sqlite);
    let server = SqlServer::new(engine, None);
    env.sql = TestDatabase::create_on(engine, &server.url());
    env.merge_config(&format!("database.url = '{}'", env.sql.url));
    env.run_command("migrate").assert_exit_code(0);
    (env, server)
}

#[test]
fn claims_and_pause_work_during_sql_outage() {
    let (env, mut sql) = create_shop_with_sql_server(Engine::Postgres);
    env.open_sale("--total 10");
    let (_server, mut api) = env.start_server();
    let worker = env.spawn_worker();
    let first = api.claim_one_unit("ann");
    assert_eq!(api.get_claim_status("ann", &first, "50s"), "200 confirmed");
    sql.kill();
    let claim = api.claim_one_unit("bob");
    assert_eq!(api.get_claim_status("bob", &claim, "0s"), "503 unavailable");
    env.run_command("campaign pause s1 --yes --reason fire")
        .assert_exit_code(0)
        .assert_output_contains("Paused in Redis");
    env.run_command("campaign pause nope --yes").assert_exit_code(1);
    assert_eq!(api.send_claim("cat", 1).summarize(), "409 paused");
    wait_until("the worker logs the error", || worker.read_log().contains("postgres at").then_some(()));

    sql.start();
    wait_for_balance(&env, 10, 1);
    wait_until("the pause is persisted in the ledger", || {
        (env.sql.query_integer("SELECT paused FROM flashops_campaigns") == 1).then_some(())
    });
    env.run_command("dead-letters list").assert_exit_code(0).assert_output_contains("no such dead letters");
    env.run_command("audit").assert_exit_code(0).assert_output_contains("fire");
    env.run_command("campaign resume s1 --yes").assert_exit_code(0);
    assert_eq!(
        (api.send_claim("cat", 1).status_code, &env.list_claims()[..2]),
        (202, &["ann confirmed".to_owned(), "bob confirmed".into()][..])
    );
}

#[test]
fn ledger_rejecting_every_write_creates_no_dead_letters() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (_server, mut api) = env.start_server();
    env.sql.execute("ALTER TABLE flashops_claims RENAME TO elsewhere");
    api.claim_one_unit("ann");
    let worker = env.spawn_worker();
    wait_until("the worker logs the error", || worker.read_log().contains("no such table").then_some(()));
    env.sql.execute("ALTER TABLE elsewhere RENAME TO flashops_claims");
    wait_for_balance(&env, 10, 1);
    assert_eq!(env.list_claims(), ["ann confirmed"]);
}

#[test]
fn circuit_breaker_opens_while_redis_is_unavailable() {
    let mut env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (_server, mut api) = env.start_server();
    let _worker = env.spawn_worker();
    let redis = Pid::from_raw(env.get_redis_pid().try_into().unwrap()).unwrap();
    kill_process(redis, Signal::STOP).unwrap();
    wait_until("the breaker opens", || api.get("/metrics").body.contains("flashops_breaker_open 1").then_some(()));
    assert_eq!([api.send_claim("ann", 1).summarize(), api.get("/healthz").summarize()], ["503 unavailable"; 2]);
    assert_eq!(api.get("/campaigns/s1").status_code, 200);
    kill_process(redis, Signal::CONT).unwrap();
    wait_until("the circuit breaker closes", || (api.get("/healthz").status_code == 200).then_some(()));
    // The refused claim was never sent.
    let claim = api.claim_one_unit("ann");
    assert_eq!(api.get_claim_status("ann", &claim, "50s"), "200 confirmed");

    env.redis = None;
    assert_eq!(
        [api.send_claim("bob", 1).summarize(), api.get_claim_status("ann", &claim, "0s")],
        ["503 unavailable", "200 confirmed"]
    );
    env.redis = Some(LocalServer::start_redis(Some(env.redis_port), &[]).unwrap());
    assert_eq!(
        wait_until("the keys are rebuilt", || Some(api.send_claim("ann", 1))
            .filter(|response| response.status_code != 503))
        .summarize(),
        "409 limit_reached"
    );
}

#[test]
fn entries_acknowledged_by_two_workers_are_counted_once() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 100");
    let backlog = RUNTIME.block_on(async {
        let app = App::new(env.load_config()).unwrap();
        let shop = app.shop();
        let id = "s1".into();
        let writer = app
            .require_native()
            .unwrap()
            .store()
            .create_service_writer(&WriteAuthorization::for_service(shop.config(), shop.state()).unwrap());
        let claim_batches = async |sizes: &[usize]| {
            for size in sizes {
                let claims: Vec<_> =
                    (0..*size).map(|_| Claim::new(generate_claim_id().as_str().into(), Units::ONE)).collect();
                writer.submit_claims(&id, &claims.iter().collect(), 100).await.unwrap();
            }
        };
        claim_batches(&[1, 3]).await;
        let first = writer.read_pending_entries(&id, Duration::ZERO).await.unwrap();
        claim_batches(&[3, 1, 2, 1]).await;
        let second = writer.read_pending_entries(&id, Duration::ZERO).await.unwrap();
        claim_batches(&[5]).await;
        let mut backlog = Vec::new();
        for entries in [first, second] {
            writer.acknowledge_entries(&id, &entries).await.unwrap();
            backlog.push(writer.read_snapshot(&id).await.unwrap().backlog);
        }
        backlog
    });
    assert_eq!(backlog, [12, 5]);
}

#[test]
fn worker_takes_over_claims_and_give_backs_of_dead_worker() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10");
    let (_server, mut api) = env.start_server();
    let ann = api.claim_one_unit("ann");
    env.drain_journal();
    api.claim_one_unit("bob");
    env.run_redis_commands(&format!("XREADGROUP GROUP workers workers STREAMS {JOURNAL} >"));
    env.sql.execute(&format!(
        "UPDATE flashops_claims SET state = 'released'; UPDATE flashops_campaigns SET remaining = 10;
         INSERT INTO flashops_dues VALUES ('s1', 1000, 'give_back', 0, 'ann' || char(10) || '1:{ann}')"
    ));
    env.drain_journal();
    assert_eq!(
        (env.list_claims(), env.sql.query_integer("SELECT COUNT(*) FROM flashops_dues")),
        (vec!["ann released".into(), "bob confirmed".into()], 0)
    );
    wait_for_balance(&env, 10, 1);
}

/// `disk_full_sql` creates a trigger that fails each insert with a disk-full error, and `recovery_sql` drops it.
fn check_disk_full_is_retried(engine: Engine, disk_full_sql: &str, recovery_sql: &str) {
    let mut env = TestEnvironment::create_native_sale(engine, "--total 10");
    let broker = crate::support::broker::Broker::lock();
    broker.configure_claim_transport(&mut env);
    env.sql.execute(disk_full_sql);
    let (_server, mut api) = env.start_server();
    let worker = env.spawn_worker();
    api.claim_one_unit("ann");
    wait_until("the worker logs the disk-full error", || worker.read_log().contains("disk_full").then_some(()));
    drop(worker);
    env.run_command("campaign close s1 --yes").assert_output_contains("is not closed");
    env.sql.execute(recovery_sql);
    env.run_command("campaign close s1 --yes").assert_exit_code(0).assert_output_contains("9 units unsold");
    assert_eq!((env.list_claims(), env.query_redis("XLEN flashops:dead-letters")), (vec!["ann confirmed".into()], 0));
}

#[test]
fn postgres_disk_full_is_retried_and_blocks_close() {
    let disk_full_sql = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                CREATE TRIGGER no_room BEFORE INSERT ON flashops_claims EXECUTE FUNCTION no_room()";
    check_disk_full_is_retried(Engine::Postgres, disk_full_sql, "DROP TRIGGER no_room ON flashops_claims");
}

#[test]
fn mariadb_disk_full_is_retried_and_blocks_close() {
    let disk_full_sql = "CREATE TRIGGER no_room BEFORE INSERT ON flashops_claims FOR EACH ROW
                SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'disk_full'";
    check_disk_full_is_retried(Engine::MariaDb, disk_full_sql, "DROP TRIGGER no_room");
}

/// Uses a page limit, because a trigger cannot raise `SQLITE_FULL`. Only a rejected statement creates a dead letter.
#[test]
fn sqlite_disk_full_is_not_classified_as_rejection() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    let error = RUNTIME.block_on(async {
        let app = App::new(env.load_config()).unwrap();
        let shop = app.shop();
        let disk_full_sql = "PRAGMA max_page_count = 1; CREATE TABLE filler AS SELECT zeroblob(1000000)";
        shop.db().begin_transaction().await.unwrap().execute_script(disk_full_sql.into()).await.unwrap_err()
    });
    assert!(error.kind == ErrorKind::Failed && error.message.contains("disk is full"), "{error:?}");
}

#[test]
fn failing_give_backs_do_not_starve_other_campaigns() {
    let env = TestEnvironment::create_native_sale(Engine::Sqlite, "--total 10 --pay-within 1h");
    let (_server, mut api) = env.start_server();
    api.claim_one_unit("ann");
    env.drain_journal();
    env.run_redis_commands("SET flashops:{broken}:holders text");
    env.sql.execute(
        "WITH RECURSIVE n(mark) AS (SELECT 1 UNION ALL SELECT mark + 1 FROM n LIMIT 300)
         INSERT INTO flashops_dues SELECT 'broken', mark, 'give_back', 0, 'x' || char(10) || '1:X' FROM n;
         UPDATE flashops_dues SET kind = 'give_back', due_ms = 1 WHERE campaign = 's1'",
    );
    let _worker = env.spawn_worker();
    wait_until("only the broken campaign has outbox rows", || {
        (env.sql.query_column("SELECT DISTINCT campaign FROM flashops_dues") == ["broken"]).then_some(())
    });
}
