//! BullMQ queues: failed jobs as dead letters, and jobs that are not claims.

use serde_json::json;

use crate::queues::{read_archived_dead_letters, read_queue_depth};
use crate::support::pty::Terminal;
use crate::support::tutorial::{COUNTER, ShopState, build_state};
use crate::support::{Engine, TestEnvironment};

const FIELDS: &str = "fields = { buyer = 'userId' }";

fn configure_queue(env: &mut TestEnvironment, extra_keys: &str) {
    env.merge_config(&format!(
        "[[queues]]\nname = 'orders'\nkind = 'bullmq'\nkey = 'bull:q'\ncampaigns = ['7']\n{extra_keys}"
    ));
}

fn create_shop(total: i64, state: &ShopState, extra_keys: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, total, state);
    configure_queue(&mut env, extra_keys);
    env.run_redis_commands("HSET bull:q:meta opts.maxLenEvents 10000");
    env
}

/// Adds job `id` to the list or sorted set `state`. `hash` is its field names and values.
fn add_job(env: &TestEnvironment, state: &str, id: &str, hash: &str) {
    let command =
        if state == "wait" { format!("LPUSH bull:q:wait {id}") } else { format!("ZADD bull:q:{state} 1 {id}") };
    env.run_redis_commands(&format!("HSET bull:q:{id} {hash}; {command}"));
}

fn create_shop_with_failed_jobs(extra_keys: &str) -> TestEnvironment {
    let env = create_shop(5, &build_state(0, &[11, 12, 13, 14, 15], 5, &[]), extra_keys);
    for id in 1..=5 {
        let data = json!({ "userId": 10 + id, "token": "pbkdf2" });
        let hash = format!("name buy data {data} opts {{}} atm 3 failedReason timeout processedOn 1 finishedOn 2");
        add_job(&env, "failed", &id.to_string(), &hash);
    }
    env
}

#[test]
fn failed_jobs_block_raise_without_extra_config() {
    let env = create_shop(5, &build_state(0, &[11, 12, 13, 14, 15], 5, &[]), "");
    assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 5 11 12 13 14 15"]);
    (1..=5).for_each(|id| add_job(&env, "failed", &id.to_string(), "name buy data {} atm 3"));
    env.run_command("apply plan.json --yes");
    assert_eq!(env.read_state(), build_state(0, &[11, 12, 13, 14, 15], 5, &[]));
    assert_eq!(env.reconcile_to_plan("7"), ["dead_letter 5"]);
    assert_eq!(env.run_command("status --json").parse_json()["alerts"][0]["alert"], "dead_letters");
    env.run_redis_commands(&format!("DEL {COUNTER}"));
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("orders:failed");
}

#[test]
fn failed_jobs_are_listed_replayed_and_discarded() {
    let env = create_shop_with_failed_jobs(FIELDS);
    assert_eq!(env.reconcile_to_plan("7"), ["dead_letter 5 11 12 13 14 15"]);
    let messages = env
        .run_command("dead-letters list --json")
        .assert_exit_code(0)
        .assert_output_excludes("pbkdf2")
        .parse_json()["messages"]
        .take();
    assert_eq!([&messages[0]["id"], &messages[0]["buyer"]], ["1", "11"]);

    for _ in 0..2 {
        env.run_command("dead-letters replay --id 1 --yes").assert_exit_code(0);
    }
    assert_eq!(env.query_redis::<Vec<String>>("LRANGE bull:q:wait 0 -1"), ["1"]);
    assert_eq!(env.query_redis::<Vec<String>>("HKEYS bull:q:1"), ["name", "data", "opts", "atm"]);
    assert_eq!([env.query_redis::<u8>("ZCARD bull:q:marker"), env.query_redis("XLEN bull:q:events")], [1, 1]);

    env.run_redis_commands("HSET bull:q:2 priority 2; HSET bull:q:meta paused 1");
    env.run_command("dead-letters replay --id 2 --id 3 --yes")
        .assert_exit_code(0)
        .assert_output_contains("Replayed 2 messages");
    assert_eq!(env.query_redis::<u64>("ZSCORE bull:q:prioritized 2"), (2 << 32) + 1);
    assert_eq!(env.query_redis::<Vec<String>>("LRANGE bull:q:paused 0 -1"), ["3"]);

    env.run_redis_commands("DEL bull:q:4; RPUSH bull:q:5:logs line");
    env.run_command("dead-letters replay --id 4 --yes")
        .assert_exit_code(1)
        .assert_output_contains("bull:q:4 does not exist");
    env.run_command("dead-letters discard --yes").assert_exit_code(0).assert_output_contains("discarded 2 messages");
    assert_eq!(env.query_redis::<u8>("EXISTS bull:q:failed bull:q:5 bull:q:5:logs"), 0);
    assert!(read_archived_dead_letters(&env)[1].contains("pbkdf2"));
}

#[test]
fn failed_jobs_are_replayed_and_discarded_from_console() {
    let env = create_shop_with_failed_jobs(FIELDS);
    let mut terminal = Terminal::start(&env.build_command(""), 120, 36);
    terminal.wait_for_text("orders:failed ●").press_keys("4").wait_for_text("1/5");
    terminal.press_keys(" y").confirm_write("Publish 1 message to orders", "Replayed 1 message");
    terminal.press_keys("x").confirm_write("Save 4 messages", "discarded 4 messages");
    assert_eq!([env.query_redis::<u8>("ZCARD bull:q:failed"), env.query_redis("LLEN bull:q:wait")], [0, 1]);
}

/// Creates a shop with ten units, three orders, no holders, a job scheduler and three payment timers.
fn create_shop_with_timers(extra_keys: &str) -> TestEnvironment {
    let mut env = create_shop(10, &build_state(7, &[], 7, &[11, 12, 13]), extra_keys);
    env.remove_config_key("shop.holders");
    add_job(&env, "delayed", "repeat:sweep:1800000000000", "name sweep data {} rjk sweep");
    for id in 1..=3 {
        let hash = format!(r#"name payment-timeout data {{"userId":1{id}}} opts {{"delay":900000}} delay 900000"#);
        add_job(&env, "delayed", &id.to_string(), &hash);
    }
    env
}

#[test]
fn backlog_counts_delayed_retries_but_not_schedulers_or_timers() {
    for extra_keys in ["", FIELDS, "job_names = ['buy']"] {
        let env = create_shop_with_timers(extra_keys);
        assert_eq!(read_queue_depth(&env), json!([0, 0, null]));
        env.assert_balanced("7");

        env.run_redis_commands(&format!("SET {COUNTER} 6"));
        assert_eq!(env.reconcile_to_plan("7"), ["counter_low 1"]);
        add_job(&env, "delayed", "4", r#"name buy data {"userId":14} opts {"attempts":3} atm 1 delay 60000"#);
        env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
        env.run_redis_commands("ZREM bull:q:delayed 4");
        env.apply_plan();
        assert_eq!(env.query_redis::<i64>(&format!("GET {COUNTER}")), 7);
    }
}

#[test]
fn counter_high_counts_only_identified_claims() {
    let mut env = create_shop_with_timers("");
    add_job(&env, "wait", "4", r#"name buy data {"userId":14}"#);
    let list_findings = |env: &TestEnvironment| env.run_command("reconcile 7 --json").parse_findings();
    assert_eq!(list_findings(&env), [""; 0]);
    configure_queue(&mut env, FIELDS);
    assert_eq!(list_findings(&env), ["counter_high 1"]);
    add_job(&env, "wait", "5", r#"name email data {"userId":11}"#);
    assert_eq!(list_findings(&env), [""; 0]);
    configure_queue(&mut env, "job_names = ['buy']");
    assert_eq!(list_findings(&env), ["counter_high 1"]);
}

#[test]
fn backlog_finds_retry_after_several_pages_of_timers() {
    let env = create_shop_with_timers("");
    let mut commands = redis::pipe();
    for id in 100..1400 {
        commands.hset(format!("bull:q:{id}"), "name", "timeout").zadd("bull:q:delayed", id, 0);
    }
    commands.exec(&mut env.connect_redis()).unwrap();
    add_job(&env, "delayed", "9", "name buy atm 1");
    assert_eq!(read_queue_depth(&env), json!([1, 0, null]));
}

#[test]
fn invalid_queue_config_error_names_key() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    for (extra_keys, expected) in [("job_names = []", "empty `job_names`"), ("role = 'dead_letters'", "remove `role`")]
    {
        configure_queue(&mut env, extra_keys);
        env.run_command("status").assert_exit_code(2).assert_output_contains(expected);
    }
}
