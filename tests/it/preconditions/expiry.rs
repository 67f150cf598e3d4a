//! `order_expired`, where `time_zone` is not the zone of the columns.

use crate::on_each_engine;
use crate::support::replication::ReplicatedPair;
use crate::support::tutorial::{UNPAID, build_state};
use crate::support::{Engine, TestEnvironment};

on_each_engine!(utc_orders_do_not_expire_early_with_eastern_time_zone);

/// The age that an order made now appears to have if its UTC time is read as +08:00.
const UTC_SHIFT_MINUTES: i64 = 8 * 60;

fn utc_orders_do_not_expire_early_with_eastern_time_zone(engine: Engine) {
    let env = TestEnvironment::create_tutorial_sale(engine, 5, &build_state(3, &[11, 12], 3, &[]));
    env.add_order(1, 11, UNPAID, UTC_SHIFT_MINUTES);
    env.add_order(2, 12, UNPAID, UTC_SHIFT_MINUTES + 1);
    env.run_command("rollback 7 --expired --yes --assume order_expired")
        .assert_exit_code(4)
        .assert_output_contains("order_expired failed")
        .assert_output_contains("+00:00");
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(5)
        .assert_output_contains("2 orders may not have expired yet");
    env.run_command("doctor")
        .assert_exit_code(1)
        .assert_output_contains("set `time_zone` to it")
        .assert_output_contains("+00:00");
    env.run_command("buyer 7 11").assert_exit_code(0).assert_output_contains("They won");
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));

    env.add_order(3, 13, UNPAID, UTC_SHIFT_MINUTES + 20);
    env.run_redis_commands("DECR seckill:stock:7; SADD seckill:order:7 13");
    env.sql.execute("UPDATE voucher_stock SET stock = 2");
    env.run_command("rollback 7 --expired --yes").assert_exit_code(4).assert_output_contains("Released 1 order");
    assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]), "the order that has expired in both zones");
}

fn check_orders_in_the_servers_zone(mut env: TestEnvironment, set_zone: &str) {
    env.merge_config("shop.time_zone = '+00:00'");
    env.add_campaign(7, 5, -600);
    env.run_command("campaign record-total 7 5 --yes").assert_exit_code(0);
    env.write_state(&build_state(4, &[11], 4, &[]));
    env.add_order(1, 11, UNPAID, UTC_SHIFT_MINUTES + 5 * 60);
    env.run_command("rollback 7 --expired --dry-run").assert_exit_code(0).assert_output_contains("Release 1 order");
    env.sql.execute(set_zone);
    env.run_command("rollback 7 --expired --yes").assert_exit_code(4).assert_output_contains("-05:00");
}

#[test]
fn orders_in_postgres_database_zone_do_not_expire_early() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Postgres);
    let set_zone = format!("ALTER DATABASE {} SET timezone = 'America/Bogota'", env.sql.name);
    check_orders_in_the_servers_zone(env, &set_zone);
}

/// The time zone is global to the server, so this test uses a server that it has locked.
#[test]
fn orders_in_mariadb_server_zone_do_not_expire_early() {
    let pair = ReplicatedPair::lock(Engine::MariaDb);
    let env = pair.create_tutorial_shop();
    let connection = crate::support::sql::TestDatabase::connect(Engine::MariaDb, "", env.sql.url.clone());
    connection.execute("SET GLOBAL time_zone = '+00:00'");
    let _reset =
        std::mem::DropGuard::new(connection, |connection| _ = connection.execute("SET GLOBAL time_zone = '+00:00'"));
    check_orders_in_the_servers_zone(env, "SET GLOBAL time_zone = '-05:00'");
}
