//! Queues in Redis, exporters, services' metrics, and dead letters.

use flashops::app::App;
use flashops::queues::Coverage;
use serde_json::{Value, json};

use crate::support::environment::query_redis_port;
use crate::support::http::MockHttpServer;
use crate::support::proxy::bind_unresponsive_listener;
use crate::support::sql::{RUNTIME, TestDatabase};
use crate::support::tutorial::build_state;
use crate::support::{CommandOutput, Engine, TestEnvironment};

fn create_balanced_shop() -> TestEnvironment {
    TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(4, &[11], 4, &[11]))
}

/// Returns the coverage of the first configured queue.
pub fn read_coverage(env: &TestEnvironment) -> Coverage {
    RUNTIME.block_on(async {
        let app = App::new(env.load_config()).unwrap();
        let shop = app.shop();
        shop.queues().as_slice()[0].read_coverage(shop.queues().as_slice()).await.unwrap()
    })
}

pub fn read_archived_dead_letters(env: &TestEnvironment) -> Vec<String> {
    let url = format!("sqlite://{}", env.resolve_path("state.db").display());
    TestDatabase::connect(Engine::Sqlite, "", url).query_column("SELECT body FROM flashops_discards ORDER BY id")
}

pub fn read_queue_depth(env: &TestEnvironment) -> Value {
    let queue = env.run_command("status --json").assert_exit_code(0).parse_json()["queues"][0].take();
    json!([queue["ready"], queue["unacknowledged"], queue["consumers"]])
}

#[test]
fn stream_backlog_is_correct_after_trim() {
    let env = create_balanced_shop();
    (1..=10).for_each(|id| env.run_redis_commands(&format!("XADD stream.orders {id}-0 voucherId 8")));
    env.run_redis_commands("XREADGROUP GROUP g1 c1 COUNT 2 STREAMS stream.orders >");
    assert_eq!(read_queue_depth(&env), json!([8, 2, 1]));
    env.run_redis_commands("XTRIM stream.orders MAXLEN 3");
    assert_eq!(read_queue_depth(&env), json!([3, 2, 1]));
    env.run_redis_commands(
        "XREADGROUP GROUP g1 c1 STREAMS stream.orders >; XACK stream.orders g1 1-0 2-0 8-0 9-0 10-0",
    );
    assert_eq!(read_queue_depth(&env), json!([0, 0, 1]));
    env.run_redis_commands("XGROUP DESTROY stream.orders g1; XGROUP CREATE stream.orders other 0");
    env.run_command("status").assert_exit_code(5).assert_output_contains("has no group g1 (it has: other)");
}

#[test]
fn status_reports_list_and_bullmq_depth() {
    let mut env = create_balanced_shop();
    env.merge_config("queues = [{ name = 'q', kind = 'list', key = 'todo', active_key = 'doing' }]");
    env.run_redis_commands("LPUSH todo a b c; LPUSH doing d");
    assert_eq!(read_queue_depth(&env), json!([3, 1, null]));
    env.merge_config("queues = [{ name = 'q', kind = 'bullmq', key = 'bull:orders' }]");
    env.run_command("status").assert_exit_code(5).assert_output_contains("no BullMQ queue");
    env.run_redis_commands("SET bull:orders:id 9; LPUSH bull:orders:wait 1 2; ZADD bull:orders:prioritized 1 3; ZADD bull:orders:delayed 1 4; LPUSH bull:orders:active 5");
    assert_eq!(read_queue_depth(&env), json!([4, 1, null]));
}

#[test]
fn kafka_lag_is_read_from_exporter() {
    let format_page = |lag: i32| {
        format!(
            "# TYPE kafka_consumergroup_lag gauge\n\
             kafka_consumergroup_lag{{consumergroup=\"g\",partition=\"0\",topic=\"orders\"}} 5\n\
             kafka_consumergroup_lag{{consumergroup=\"g\",partition=\"1\",topic=\"orders\"}} {lag}\n\
             kafka_consumergroup_lag{{consumergroup=\"other\",partition=\"0\",topic=\"orders\"}} 900\n\
             kafka_consumergroup_members{{consumergroup=\"g\"}} 2\n"
        )
    };
    let mut env = create_balanced_shop();
    let exporter = MockHttpServer::start(&format_page(7));
    env.merge_config(&format!(
        "[[queues]]\nname = 'kafka'\nkind = 'prometheus'\nurl = '{}'\nmetric = 'kafka_consumergroup_lag'\nlabels = {{ consumergroup = 'g', topic = 'orders' }}",
        exporter.url()
    ));
    assert_eq!(read_queue_depth(&env), json!([12, null, 2]));
    env.run_redis_commands("DECR seckill:stock:7");
    env.reconcile_to_plan("7");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds 12 messages");
    exporter.set_page(&format_page(-1));
    env.run_command("status").assert_exit_code(5).assert_output_contains("no committed offset");
    exporter.set_page("up 1\n");
    env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("cannot be read");
}

pub const SPRING_METRICS_PAGE: &str = r#"# TYPE hikaricp_connections_active gauge
hikaricp_connections_active{pool="main",} 20.0
hikaricp_connections_max{pool="main",} 20.0
hikaricp_connections_pending{pool="main",} 14.0
jdbc_connections_active{name="dataSource",} 20.0
tomcat_threads_busy_threads{name="http-nio-8080",} -1.0
executor_active_threads{name="orders",} 3.0
executor_pool_max_threads{name="orders",} 2.147483647E9
executor_queued_tasks{name="orders",} 0.0
commons_pool2_num_active_objects{name="jedis",} 8.0
commons_pool2_num_waiters_threads{name="jedis",} 2.0
grpc_busy 4
grpc_most 16
process_cpu_usage 0.25
"#;

#[test]
fn pools_are_read_from_service_metrics() {
    let mut env = create_balanced_shop();
    let service = MockHttpServer::start(SPRING_METRICS_PAGE);
    env.merge_config(&format!("[[services]]\nname = 'shop'\nmetrics = '{}'\npools = [{{ name = 'grpc', used = 'grpc_busy', limit = 'grpc_most' }}]", service.url()));
    let status = env.run_command("status --json").assert_exit_code(0).parse_json();
    let expected = [
        json!({ "name": "shop main", "used": 20, "limit": 20, "waiting": 14 }),
        json!({ "name": "shop orders", "used": 3, "limit": null, "waiting": 0 }),
        json!({ "name": "shop jedis", "used": 8, "limit": null, "waiting": 2 }),
        json!({ "name": "shop grpc", "used": 4, "limit": 16, "waiting": null }),
    ];
    assert_eq!(status["pools"].as_array().unwrap()[..4], expected);
    assert_eq!(
        (&status["services"][0]["cpu_share"], &status["alerts"][0]["alert"]),
        (&json!(0.25), &json!("pool_full"))
    );
}

#[test]
fn failed_scrape_reports_reason_without_affecting_other_sources() {
    let mut env = create_balanced_shop();
    let unresponsive_listener = bind_unresponsive_listener();
    let pages = [
        ("<!DOCTYPE html><html>Please sign in</html>\n".to_owned(), "a web page"),
        ("up 1\n".repeat(4 << 20), "limit of 16 MB"),
        ("hikaricp_connections_active 1".into(), "stop in mid-line"),
        ("up 1\n{\"status\": \"UP\"}\n".into(), "1 bad lines"),
    ];
    let mut urls: Vec<_> = pages.iter().map(|(page, reason)| (MockHttpServer::start(page).url(), *reason)).collect();
    urls.push((
        format!("http://ops:secret@{}/?token=secret", unresponsive_listener.local_addr().unwrap()),
        "No answer",
    ));
    let services: String = urls
        .iter()
        .enumerate()
        .map(|(index, (url, _))| format!("[[services]]\nname = 's{index}'\nmetrics = '{url}'\n"))
        .collect();
    env.merge_config(&services);
    let status = env.run_command("status --json").assert_exit_code(5).assert_output_excludes("secret").parse_json();
    assert_eq!(status["campaigns"][0]["counter"], 4);
    for (source, (_, reason)) in status["sources"].as_array().unwrap()[3..].iter().zip(&urls) {
        assert!(source["state"] == "failed" && source["error"].as_str().unwrap().contains(reason), "{source}");
    }
}

/// Creates a shop in which buyers 12 and 13 were deducted, and their messages are dead letters in a queue of `kind`.
pub fn create_shop_with_dead_letters(kind: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_sale(Engine::Sqlite, 5, &build_state(2, &[11, 12, 13], 4, &[11]));
    let group = if kind == "stream" { "group = 'g1'" } else { "" };
    let fields = "fields = { campaign = 'voucherId', buyer = 'userId' }";
    let claim_queue_key = if kind == "stream" { "stream.orders" } else { "todo" };
    env.merge_config(&format!(
        "[[queues]]\nname = 'orders'\nkind = '{kind}'\nkey = '{claim_queue_key}'\n{group}\n{fields}\n\
         [[queues]]\nname = 'failed'\nkind = '{kind}'\nkey = 'dead'\nrole = 'dead_letters'\nreplay_to = 'orders'\n{fields}"
    ));
    for buyer in [12, 13] {
        env.run_redis_commands(&match kind {
            "stream" => format!("XADD dead * voucherId 7 userId {buyer} hash pbkdf2"),
            _ => format!(r#"RPUSH dead {{"voucherId":7,"userId":{buyer},"hash":"pbkdf2"}}"#),
        });
    }
    env
}

#[test]
fn dead_letters_are_listed_replayed_and_discarded() {
    for (kind, pop_command) in
        [("stream", "XREADGROUP GROUP g1 c1 NOACK STREAMS stream.orders >"), ("list", "RPOP todo")]
    {
        let env = create_shop_with_dead_letters(kind);
        assert_eq!(env.reconcile_to_plan("7"), ["dead_letter 2 12 13"], "and not stranded as well");
        env.run_command("buyer 7 12").assert_output_contains("is a dead letter");
        env.run_redis_commands("DEL seckill:stock:7");
        env.run_command("preload 7 --yes")
            .assert_exit_code(4)
            .assert_output_contains("Replay or discard the dead letters");
        env.run_redis_commands("SET seckill:stock:7 2");
        let dead_letters = env
            .run_command("dead-letters list --json")
            .assert_exit_code(0)
            .assert_output_excludes("pbkdf2")
            .parse_json()["messages"]
            .take();
        assert_eq!((&dead_letters[0]["buyer"], &dead_letters[1]["buyer"]), (&json!("12"), &json!("13")));

        let replay = format!("dead-letters replay --id {}", dead_letters[0]["id"].as_str().unwrap());
        env.run_command(&replay).assert_exit_code(4);
        for _ in 0..2 {
            env.run_command(&format!("{replay} --yes")).assert_exit_code(0).assert_output_excludes("pbkdf2");
        }
        assert_eq!(read_queue_depth(&env)[0], 1);
        assert!(
            format!("{:?}", env.query_redis::<redis::Value>(pop_command)).contains("pbkdf2"),
            "the whole message is replayed"
        );
        env.add_order(2, 12, 2, 0);
        env.sql.execute("UPDATE voucher_stock SET stock = 3");

        env.run_command("dead-letters discard failed --yes")
            .assert_exit_code(0)
            .assert_output_contains("Saved and discarded 1 message");
        assert!(read_archived_dead_letters(&env)[0].contains("pbkdf2"));
        assert_eq!(env.reconcile_to_plan("7"), ["stranded_claim 1 13"]);
        env.apply_plan();
        assert_eq!(env.read_state(), build_state(3, &[11, 12], 3, &[11, 12]));
    }
}

#[test]
fn dead_letter_is_kept_when_replay_fails() {
    let env = create_shop_with_dead_letters("stream");
    env.run_redis_commands("DEL stream.orders");
    env.run_command("dead-letters replay --yes").assert_exit_code(1).assert_output_contains("does not exist");
    assert_eq!(env.query_redis::<i64>("XLEN dead"), 2);
}

/// Creates a cluster with 100 dead letters in a different slot from their `replay_to` queue. Each body occurs twice.
fn create_cross_slot_shop(kind: &str) -> TestEnvironment {
    let mut env = TestEnvironment::create_tutorial_shop(Engine::Sqlite);
    crate::topologies::start_cluster(&mut env);
    let group = if kind == "stream" { ", group = 'g1'" } else { "" };
    env.merge_config(&format!(
        "queues = [{{ name = 'orders', kind = '{kind}', key = 'todo'{group} }},
                   {{ name = 'dead', kind = '{kind}', key = 'dead', role = 'dead_letters', replay_to = 'orders' }}]"
    ));
    let get_slot = |key: &str| query_redis_port::<u16>(env.cluster[0].port, &format!("CLUSTER KEYSLOT {key}")).unwrap();
    assert_ne!(get_slot("todo"), get_slot("dead"));
    if kind == "stream" {
        env.run_redis_commands("XGROUP CREATE todo g1 0 MKSTREAM");
    }
    for buyer in (0..100).map(|index| index / 2) {
        env.run_redis_commands(&if kind == "stream" {
            format!("XADD dead * buyer {buyer}")
        } else {
            format!("LPUSH dead {buyer}")
        });
    }
    env
}

fn read_lengths(env: &TestEnvironment, kind: &str) -> [u64; 2] {
    ["dead", "todo"].map(|key| env.query_redis(&format!("{} {key}", if kind == "stream" { "XLEN" } else { "LLEN" })))
}

#[test]
fn concurrent_cross_slot_replays_publish_each_message_once() {
    for kind in ["stream", "list"] {
        let env = create_cross_slot_shop(kind);
        env.run_command("audit").assert_exit_code(0);
        let arguments = "dead-letters replay --yes";
        for operator in [(); 2].map(|()| env.build_command(arguments).spawn().unwrap()) {
            CommandOutput::from_output(arguments, operator.wait_with_output().unwrap()).assert_exit_code(0);
        }
        assert_eq!(read_lengths(&env, kind), [0, 100], "{kind}");
    }
}

#[test]
fn interrupted_cross_slot_replay_neither_loses_nor_duplicates_messages() {
    for kind in ["stream", "list"] {
        let env = create_cross_slot_shop(kind);
        let set_acl = |rules: &str| {
            for node in &env.cluster {
                query_redis_port::<()>(node.port, &format!("ACL SETUSER default +@all {rules}")).unwrap();
            }
        };
        for (rules, expected) in [("-xadd -lpush", [100, 0]), ("-xdel -lrem", [100, 1])] {
            set_acl(rules);
            env.run_command("dead-letters replay --yes").assert_exit_code(1);
            assert_eq!(read_lengths(&env, kind), expected, "{kind} with {rules}");
        }
        set_acl("on");
        env.run_command("dead-letters replay --yes")
            .assert_exit_code(0)
            .assert_output_contains("Replayed 100 messages");
        assert_eq!(read_lengths(&env, kind), [0, 100], "{kind}");
    }
}
