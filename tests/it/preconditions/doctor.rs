//! `doctor` validates the config against live data.

use crate::support::http::MockHttpServer;
use crate::support::sql::format_china_time;
use crate::support::tutorial::{COUNTER, PAID, build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment};

#[test]
fn doctor_checks_every_open_or_recent_campaign() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    for id in 1..=8 {
        env.add_campaign(id, 5, -60);
        env.run_redis_commands(&format!("SET seckill:stock:{id} 5"));
    }
    env.add_campaign(20, 5, -600);
    env.add_campaign(21, 5, -6000);
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("Checked 9 campaigns");
    env.run_redis_commands("SET seckill:stock:21 x");
    env.run_command("doctor").assert_exit_code(0);
    for id in [3, 20] {
        env.sql
            .execute(&format!("INSERT INTO voucher_order VALUES ({id}, 11, {id}, {PAID}, {})", format_china_time(-5)));
        env.run_redis_commands(&format!("SADD seckill:order:{id} 11L"));
        env.run_command("doctor")
            .assert_exit_code(1)
            .assert_output_contains(&format!("seckill:order:{id} has the member `11L`"));
    }
}

#[test]
fn doctor_requires_counter_and_queues_for_campaign_with_orders() {
    let mut env = create_sqlite_sale(5, &build_state(4, &[11], 4, &[11]));
    env.sql.execute("CREATE INDEX by_voucher ON voucher_order (voucher_id)");
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("Everything works");
    env.run_redis_commands(&format!("RENAME {COUNTER} elsewhere"));
    env.run_command("doctor")
        .assert_exit_code(1)
        .assert_output_contains("has orders, but seckill:stock:7 does not exist");
    env.run_redis_commands(&format!("RENAME elsewhere {COUNTER}"));
    env.remove_config_key("queues");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("lists no queue");
}

#[test]
fn doctor_requires_configured_metric_to_be_exported() {
    let mut env = create_sqlite_sale(5, &build_state(5, &[], 5, &[]));
    let service = MockHttpServer::start("grpc_busy 1\n");
    let pools = "[{ name = 'grpc', used = 'grpc_busy', limit = 'grpc_max' }]";
    env.merge_config(&format!("services = [{{ name = 'api', metrics = '{}', pools = {pools} }}]", service.url()));
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("`pools.limit` names grpc_max");
    service.set_page("grpc_busy 1\ngrpc_max 9\n");
    env.run_command("doctor").assert_exit_code(0);
}

#[test]
fn doctor_reports_sql_encryption_and_role() {
    for engine in [Engine::MariaDb, Engine::Postgres] {
        TestEnvironment::create_tutorial_sale(engine, 5, &build_state(5, &[], 5, &[]))
            .run_command("doctor")
            .assert_exit_code(0)
            .assert_output_contains("TLS")
            .assert_output_contains("is the primary");
    }
}
