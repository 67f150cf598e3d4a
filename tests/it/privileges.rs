//! The Redis users of `docs/production.md` can do what that page says, and no more.

use crate::support::tutorial::{UNPAID, build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment};

/// Creates `user` with the documented ACL and `extra_rules`, and configures flashops to log in as that user.
fn log_in_as(env: &mut TestEnvironment, user: &str, extra_rules: &str) {
    let documentation = include_str!("../../docs/production.md").replace("\\\n", " ");
    let command = documentation.lines().find(|line| line.starts_with(&format!("ACL SETUSER {user} "))).unwrap();
    env.run_redis_commands(&format!("{} {extra_rules}", command.split_whitespace().collect::<Vec<_>>().join(" ")));
    env.merge_config(&format!("redis.user = '{user}'\nredis.password = 'PASSWORD'"));
}

#[test]
fn watcher_user_can_reconcile_and_repairer_user_can_repair() {
    let mut env = create_sqlite_sale(5, &build_state(2, &[1, 2, 3], 3, &[1, 2]));
    env.set_order_status(1, UNPAID);
    log_in_as(&mut env, "watcher", "");
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("Scripts are denied");
    env.run_command("status").assert_exit_code(0);
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 3", "expired_order 1 1"]);
    env.run_command("campaign pause 7 --yes").assert_exit_code(1).assert_output_contains("Permission denied");

    log_in_as(&mut env, "repairer", "");
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("Scripts are allowed");
    env.apply_plan().assert_output_contains("balanced");
    for command in ["campaign pause 7 --yes", "campaign resume 7 --yes"] {
        env.run_command(command).assert_exit_code(0);
    }
    env.run_redis_commands("DEL seckill:stock:7 seckill:order:7");
    env.run_command("preload 7 --yes").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(4, &[2], 4, &[2]));
}

#[test]
fn native_shop_runs_without_config_and_info_commands() {
    let mut env = TestEnvironment::create_native_shop(Engine::Sqlite);
    log_in_as(&mut env, "sale", "-info");
    env.open_sale("--total 5 --pay-within 1h");
    let (_server, mut api) = env.start_server();
    let [ann, _] = ["ann", "bob"].map(|buyer| api.claim_one_unit(buyer));
    env.drain_journal();
    assert_eq!(api.cancel_claim("ann", &ann), "200 released");
    env.run_redis_commands("DEL flashops:{s1}:holders");
    env.drain_journal();
    api.claim_one_unit("cat");
    env.run_command("preflight s1").assert_output_contains("does not tell this user");

    log_in_as(&mut env, "sale-watcher", "-info");
    let status = env.run_command("status --json").assert_exit_code(0).parse_json();
    assert_eq!(
        (&status["redis"]["state"], &status["campaigns"][0]["counter"], &status["queues"][0]["ready"]),
        (&"unsupported".into(), &3.into(), &1.into())
    );
    env.assert_balanced("s1");
    env.run_command("campaign pause s1 --yes").assert_exit_code(1);
    log_in_as(&mut env, "sale", "-info");
    env.run_command("campaign close s1 --yes").assert_exit_code(0).assert_output_contains("3 units unsold");
}
