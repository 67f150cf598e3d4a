//! Workers and servers whose own clock is wrong.

use std::process::Command;

use flashops::demo::local_server::allocate_port;
use flashops::domain::Timestamp;

use crate::support::api::ApiClient;
use crate::support::servers::require_program;
use crate::support::{CommandOutput, Engine, TestEnvironment, wait_until};

crate::on_each_engine!(deadlines_and_closes_ignore_the_worker_clock);

/// Returns a flashops command whose wall clock is shifted by `offset`, such as `-20m`. It copies the environment that
/// `faketime` sets, because `faketime` itself would fork and leave its child running after a kill.
fn build_skewed_command(env: &TestEnvironment, offset: &str, arguments: &str) -> Command {
    let output = Command::new(require_program("faketime")).args(["-m", "-f", offset, "env"]).output().unwrap();
    let mut command = env.build_command(arguments);
    for (name, value) in str::from_utf8(&output.stdout).unwrap().lines().filter_map(|line| line.split_once('=')) {
        if name == "LD_PRELOAD" || name == "FAKETIME" || name.starts_with("DYLD_") {
            command.env(name, value);
        }
    }
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
}

fn drain_with_offset(env: &TestEnvironment, offset: &str) {
    let started_at = Timestamp::now();
    let run = CommandOutput::from_output(
        offset,
        build_skewed_command(env, offset, "worker --drain --json").output().unwrap(),
    )
    .assert_exit_code(0);
    let process_time: Timestamp = serde_json::from_value(run.parse_json()["time"].clone()).unwrap();
    assert!(!(started_at..=Timestamp::now()).contains(&process_time), "the clock was not shifted by {offset}");
}

fn deadlines_and_closes_ignore_the_worker_clock(engine: Engine) {
    let env = TestEnvironment::create_native_shop(engine);
    env.run_command("campaign create s1 --total 5 --starts -1m --ends +10m --pay-within 5m --yes").assert_exit_code(0);
    env.run_command("campaign create ended --total 5 --starts -10m --ends -1m --yes").assert_exit_code(0);
    env.run_command("preload s1 --yes").assert_exit_code(0);
    let read_phases = || env.sql.query_column("SELECT phase FROM flashops_campaigns ORDER BY id");
    let (_server, mut api) = env.start_server();
    let started_at = Timestamp::now();
    api.claim_one_unit("ann");
    drain_with_offset(&env, "-20m");
    assert_eq!(read_phases(), ["closed", "open"]);
    api.claim_one_unit("bob");
    drain_with_offset(&env, "+20m");
    env.drain_journal();
    assert_eq!(read_phases(), ["closed", "open"]);
    assert_eq!(env.list_claims(), ["ann unpaid", "bob unpaid"]);
    for settled_ms in env.sql.query_column("SELECT settled_ms FROM flashops_claims") {
        let error_ms = (settled_ms.parse::<i64>().unwrap() - started_at.as_millis()).abs();
        assert!(error_ms < 10 * 60_000, "settled_ms is off by {error_ms}");
    }

    // Both orders are now one minute past their deadline.
    env.sql.execute("UPDATE flashops_dues SET due_ms = due_ms - 360000");
    drain_with_offset(&env, "-20m");
    assert_eq!(env.list_claims(), ["ann released", "bob released"]);
}

#[test]
fn status_and_server_time_ignore_the_server_clock() {
    let env = TestEnvironment::create_native_shop(Engine::Sqlite);
    env.run_command("campaign create s1 --total 5 --starts -1m --ends +10m --yes").assert_exit_code(0);
    env.run_command("preload s1 --yes").assert_exit_code(0);
    for offset in ["-20m", "+20m"] {
        let mut api = ApiClient::new(allocate_port().unwrap());
        let command = build_skewed_command(&env, offset, &format!("serve --listen 127.0.0.1:{}", api.port));
        let _server = env.spawn_command("serve", command);
        let response = wait_until("the server replies", || {
            api.try_send_request("GET /campaigns/s1", "", "").ok().filter(|response| response.status_code == 200)
        });
        assert_eq!(response.summarize(), "200 open");
        let server_time: Timestamp = serde_json::from_value(response.parse_json()["server_time"].clone()).unwrap();
        assert!((server_time.as_millis() - Timestamp::now().as_millis()).abs() < 10 * 60_000, "{}", response.body);
    }
}
