//! `queues_complete`, and `--assume`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::list_preconditions;
use crate::rabbitmq::{RabbitMqFixture, publish_claim};
use crate::support::http::MockHttpServer;
use crate::support::proxy::{ProxyAction, contains_text, start_proxy};
use crate::support::tutorial::{COUNTER, ShopState, build_state, create_sqlite_sale};
use crate::support::{Engine, TestEnvironment, wait_until};

/// Creates a shop with one stranded claim, whose RocketMQ exporter omits the retry topics.
pub fn create_rocketmq_shop() -> (TestEnvironment, MockHttpServer) {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
    let exporter = MockHttpServer::start("rocketmq_consumer_lag_messages{consumer_group=\"g\",topic=\"t\"} 0\n");
    env.merge_config(&format!(
        "queues = [{{ name = 'orders', kind = 'prometheus', url = '{}', metric = 'rocketmq_consumer_lag_messages' }}]",
        exporter.url()
    ));
    (env, exporter)
}

#[test]
fn claims_in_unmapped_retry_queue_block_every_raise() {
    let fixture = RabbitMqFixture::new("classic");
    let env = &fixture.env;
    fixture.declare_resource("exchanges", "retry", json!({ "type": "fanout" }));
    fixture.declare_resource("queues", "orders.wait", json!({ "arguments": { "x-message-ttl": 600_000 } }));
    fixture.bind_queue("retry", "orders.wait", "");
    fixture.declare_resource(
        "policies",
        "retry",
        json!({ "pattern": "^orders$", "definition": { "dead-letter-exchange": "retry" } }),
    );
    wait_until("the policy applies", || {
        env.run_command("doctor").combined_output().contains("orders.wait").then_some(())
    });
    env.run_redis_commands("SET stock:1 15");
    assert_eq!(env.reconcile_to_plan("1"), ["counter_low 5"]);

    let (_connection, channel) = fixture.connect();
    (1..=5).for_each(|buyer| publish_claim(&channel, "retry", "", buyer, Default::default()));
    env.run_command("apply plan.json --yes --assume queues_complete")
        .assert_exit_code(4)
        .assert_output_contains("queues_complete failed")
        .assert_output_contains("orders.wait");
    env.run_command("reconcile 1").assert_exit_code(5).assert_output_contains("orders.wait");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("orders.wait");
    assert_eq!(env.query_redis::<i64>("GET stock:1"), 15);
    env.run_redis_commands("DEL stock:1");
    env.run_command("preload 1 --ttl 1h --yes").assert_exit_code(4).assert_output_contains("orders.wait");
}

#[test]
fn unreadable_retry_topic_requires_logged_assumption() {
    let (env, _exporter) = create_rocketmq_shop();
    env.run_command("reconcile 7 --out plan.json")
        .assert_exit_code(3)
        .assert_output_contains("stranded_claim")
        .assert_output_contains("Not seen");
    assert_eq!(
        list_preconditions(&env, "apply plan.json"),
        ["mapping_valid holds", "ledger_current holds", "queues_complete unreadable", "within_total holds"]
    );
    env.run_command("apply plan.json --dry-run").assert_exit_code(0).assert_output_contains("Preconditions:");
    env.run_command("doctor")
        .assert_exit_code(0)
        .assert_output_contains("%RETRY%")
        .assert_output_excludes("Everything works");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("--assume queues_complete");
    env.run_command("apply plan.json --yes --assume ledger_current").assert_exit_code(4);
    env.run_command("apply plan.json --yes --assume queues")
        .assert_exit_code(2)
        .assert_output_contains("queues_complete");
    assert_eq!(env.read_state().0, Some(3));

    env.run_command("apply plan.json --yes --assume queues_complete")
        .assert_exit_code(0)
        .assert_output_contains("assumed");
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
    assert_eq!(env.read_audit_entries().last().unwrap()["assumed"], json!(["queues_complete"]));
    env.run_command("audit").assert_output_contains("Assumed if unreadable: queues_complete");
}

#[test]
fn assumption_covers_unreadable_queue_but_not_backlog() {
    let (env, exporter) = create_rocketmq_shop();
    env.reconcile_to_plan("7");
    exporter.set_page("rocketmq_consumer_lag_messages{consumer_group=\"g\",topic=\"t\"} 1\n");
    env.run_command("apply plan.json --yes --assume queues_complete")
        .assert_exit_code(4)
        .assert_output_contains("holds 1 message");
    exporter.set_page("<html>Bad gateway</html>");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("cannot be read");
    env.run_command("apply plan.json --yes --assume queues_complete").assert_exit_code(0);
    assert_eq!(env.read_state(), build_state(4, &[11], 4, &[11]));
}

#[test]
fn misspelled_or_unmapped_list_blocks_raise() {
    for (configured_key, real_key) in [("claims", "claims:processing"), ("claim", "claims"), ("claims", "claims.retry")]
    {
        let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
        env.merge_config(&format!("queues = [{{ name = 'orders', kind = 'list', key = '{configured_key}' }}]"));
        env.run_redis_commands(&format!("LPUSH {real_key} 12"));
        env.reconcile_to_plan("7");
        env.run_command("apply plan.json --yes")
            .assert_exit_code(4)
            .assert_output_contains(&format!("{real_key} holds 1 message"));
        env.run_command("doctor").assert_exit_code(1).assert_output_contains(real_key);
        env.run_redis_commands(&format!("DEL {real_key}"));
        env.apply_plan();
    }
}

#[test]
fn early_preload_checks_queues_once_claim_exists() {
    let env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 5, 60);
    env.run_redis_commands(
        "XADD stream.orders 1-1 voucherId 8 userId 11; XADD stream.orders 2-1 voucherId 7 userId 11",
    );
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
    env.run_redis_commands("XDEL stream.orders 2-1");
    env.run_command("preload 7 --yes").assert_exit_code(0).assert_output_contains("has no claim, holder or order");
    assert_eq!(env.query_redis::<i64>(&format!("GET {COUNTER}")), 5);
}

#[test]
fn preload_of_untouched_campaign_needs_no_assumption() {
    let (env, _exporter) = create_rocketmq_shop();
    env.write_state(&ShopState(None, vec![12], 5, vec![]));
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("--assume queues_complete");
    env.write_state(&ShopState(None, vec![], 5, vec![]));
    env.run_command("preload 7 --yes").assert_exit_code(0);
}

#[test]
fn campaign_field_matching_no_campaign_blocks_raise() {
    let mut env = create_sqlite_sale(5, &build_state(2, &[11, 12, 13], 4, &[11]));
    env.config["queues"][0]["fields"]["campaign"] = "userId".into();
    env.merge_config("");
    env.run_redis_commands("XADD stream.orders * voucherId 7 userId 12; XADD stream.orders * voucherId 7 userId 13");
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes")
        .assert_exit_code(4)
        .assert_output_contains("gives 12, 13, and none is a campaign's id");
    env.run_command("doctor").assert_exit_code(1).assert_output_contains("fields.campaign");
    assert_eq!(env.read_state().0, Some(2));
}

#[test]
fn retry_key_hidden_by_acl_blocks_raise() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
    env.run_redis_commands("ACL SETUSER repairer on >pass-word ~seckill:* ~stream.orders ~flashops:* +@all");
    env.merge_config(&format!("redis.url = 'redis://repairer:pass-word@127.0.0.1:{}'", env.redis_port));
    env.run_redis_commands("LPUSH stream.orders:retry 12");
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("Add `~stream.orders*`");
    env.run_redis_commands("DEL stream.orders:retry");
    env.apply_plan();
}

#[test]
fn retry_key_filled_during_quiescence_window_blocks_raise() {
    let mut env = create_sqlite_sale(5, &build_state(3, &[11, 12], 4, &[11]));
    let client = redis::Client::open(format!("redis://127.0.0.1:{}", env.redis_port)).unwrap();
    // The count of readings of the retry key that still find it empty, plus one. Zero never fills it.
    let countdown = Arc::new(AtomicUsize::new(0));
    let relay_countdown = countdown.clone();
    let port = start_proxy(env.redis_port, move |request| {
        let decrement = || relay_countdown.try_update(SeqCst, SeqCst, |count| count.checked_sub(1));
        if contains_text(request, "stream.orders:retry") && decrement() == Ok(1) {
            redis::cmd("LPUSH").arg("stream.orders:retry").arg(12).exec(&mut client.get_connection().unwrap()).unwrap();
        }
        ProxyAction::Forward
    });
    env.merge_config(&format!("redis.url = 'redis://127.0.0.1:{port}'"));
    env.reconcile_to_plan("7");
    // The preview and the start of the window each read it once.
    countdown.store(3, SeqCst);
    env.run_command("apply plan.json --yes")
        .assert_exit_code(4)
        .assert_output_contains("stream.orders:retry holds 1 message");
    assert_eq!(env.read_state().0, Some(3));
}

#[test]
fn early_preload_detects_per_buyer_holders() {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    env.add_campaign(7, 5, 60);
    env.merge_config("shop.holders = { key = 'won:<id>:<buyer>', form = 'flag' }");
    env.config["queues"][0].as_table_mut().unwrap().remove("fields");
    env.merge_config("");
    env.run_redis_commands("SET won:7:11 1; XADD stream.orders * userId 11");
    env.run_command("preload 7 --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
}
