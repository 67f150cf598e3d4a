//! An attached shop behind a real twemproxy.

use flashops::demo::local_server::{LocalServer, allocate_port, create_temp_directory};
use flashops::error::ErrorKind;
use flashops::stores::redis::Redis;

use crate::support::servers::require_program;
use crate::support::sql::RUNTIME;
use crate::support::tutorial::{COUNTER, build_state};
use crate::support::{Engine, TEST_TIMEOUT, TestEnvironment};

/// Starts twemproxy between flashops and the Redis of `env`.
fn start_twemproxy(env: &mut TestEnvironment) -> LocalServer {
    let directory = create_temp_directory().unwrap();
    let port = allocate_port().unwrap();
    let config =
        format!("shop:\n  listen: 127.0.0.1:{port}\n  redis: true\n  servers:\n   - 127.0.0.1:{}:1\n", env.redis_port);
    std::fs::write(directory.join("nutcracker.yml"), config).unwrap();
    let mut command = LocalServer::build_supervisor_command(&directory, "KILL");
    command.arg(require_program("nutcracker")).arg("-c").arg(directory.join("nutcracker.yml"));
    command.args(["-a", "127.0.0.1", "-s", &allocate_port().unwrap().to_string()]);
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    LocalServer::start("twemproxy", &mut command, directory, port, TEST_TIMEOUT).unwrap()
}

#[test]
fn twemproxy_allows_reads_and_rejects_writes() {
    let initial = build_state(5, &[1, 2], 3, &[1, 2]);
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &initial);
    env.merge_config("queues = [{ name = 'orders', kind = 'list', key = 'orders' }]");
    let _twemproxy = start_twemproxy(&mut env);
    assert_eq!(env.run_command("status --json").assert_exit_code(0).parse_json()["campaigns"][0]["counter"], 5);
    env.run_command("doctor").assert_exit_code(0);
    assert_eq!(env.reconcile_to_plan("7"), ["counter_high 2"]);
    env.run_command("apply plan.json --yes")
        .assert_exit_code(1)
        .assert_output_contains("EVALSHA is not supported through twemproxy");
    assert_eq!(env.read_state(), initial);

    env.merge_config("queues = [{ name = 'orders', kind = 'stream', key = 'stream.orders', group = 'g1' }]");
    env.run_command("reconcile 7")
        .assert_output_contains("is not supported through twemproxy")
        .assert_output_contains("counter_high");
}

#[test]
fn unsupported_command_does_not_fail_rest_of_pipeline() {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(5, &[], 5, &[]));
    let _twemproxy = start_twemproxy(&mut env);
    let redis = Redis::new(&env.load_config().redis.unwrap()).unwrap();
    let mut commands = redis::pipe();
    commands.cmd("INFO").cmd("GET").arg(COUNTER);
    let mut responses = RUNTIME.block_on(redis.read_in_order(commands)).unwrap();
    assert_eq!(responses.parse_next::<String>().unwrap_err().kind, ErrorKind::PermissionDenied);
    assert_eq!(responses.parse_next::<i64>(), Ok(5));
}
