//! An attached shop whose queue is in a real broker.

use std::process::Command;
use std::sync::MutexGuard;

use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde_json::{Value, json};

use crate::layouts::create_counter_only_shop;
use crate::support::broker::{Broker, find_rabbitmq_program};
use crate::support::pty::Terminal;
use crate::support::sql::RUNTIME;
use crate::support::{TestEnvironment, wait_until};

/// Layout E's shop with 20 units, on a virtual host of its own.
pub struct RabbitMqFixture {
    pub env: TestEnvironment,
    pub vhost: String,
    pub broker: MutexGuard<'static, Broker>,
}

impl RabbitMqFixture {
    pub fn new(queue_type: &str) -> Self {
        let env = create_counter_only_shop(20);
        let broker = Broker::lock();
        let mut fixture = Self { vhost: env.sql.name.clone(), env, broker };
        fixture.broker.put(&format!("vhosts/{}", fixture.vhost), json!({}));
        fixture.add_user("guest", "guest", "administrator");
        for queue in ["orders", "orders.failed"] {
            fixture.broker.put(
                &format!("queues/{}/{queue}", fixture.vhost),
                json!({ "durable": true, "arguments": { "x-queue-type": queue_type } }),
            );
        }
        fixture.add_user("ops", "p@ss/word", "monitoring");
        fixture.log_in_as("ops", "p@ss/word");
        fixture.env.run_command("campaign record-total 1 20 --yes").assert_exit_code(0);
        fixture.env.run_redis_commands("SET stock:1 20");
        wait_until("the queues report", || (fixture.env.run_command("status").exit_code == Some(0)).then_some(()));
        fixture
    }

    fn add_user(&self, user: &str, password: &str, tags: &str) {
        self.broker.put(&format!("users/{user}"), json!({ "password": password, "tags": tags }));
        self.broker.put(
            &format!("permissions/{}/{user}", self.vhost),
            json!({ "configure": ".*", "write": ".*", "read": ".*" }),
        );
    }

    fn log_in_as(&mut self, user: &str, password: &str) {
        for queue in self.env.config["queues"].as_array_mut().unwrap() {
            queue["url"] = format!("amqp://{user}@127.0.0.1:{}/{}", self.broker.node.port, self.vhost).into();
            queue["management"] = format!("http://127.0.0.1:{}", self.broker.management_port).into();
            queue.as_table_mut().unwrap().insert("password".into(), password.into());
        }
        self.env.merge_config("");
    }

    pub fn connect(&self) -> (Connection, Channel) {
        RUNTIME.block_on(async {
            let url = format!("amqp://guest:guest@127.0.0.1:{}/{}", self.broker.node.port, self.vhost);
            let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            (connection, channel)
        })
    }

    fn set_memory_limit(&self, ratio: &str) {
        let mut command = Command::new(find_rabbitmq_program("rabbitmqctl"));
        let output = command
            .envs(self.broker.environment.clone())
            .args(["set_vm_memory_high_watermark", ratio])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Declares a durable queue or exchange, or a policy.
    pub fn declare_resource(&self, collection: &str, name: &str, mut definition: Value) {
        definition["durable"] = true.into();
        self.broker.put(&format!("{collection}/{}/{name}", self.vhost), definition);
    }

    pub fn bind_queue(&self, exchange: &str, queue: &str, routing_key: &str) {
        self.broker
            .post(&format!("bindings/{}/e/{exchange}/q/{queue}", self.vhost), json!({ "routing_key": routing_key }));
    }

    /// Sets the permission patterns of the user that flashops connects as.
    pub fn set_permissions(&self, configure: &str, write: &str, read: &str) {
        let permissions = json!({ "configure": configure, "write": write, "read": read });
        self.broker.put(&format!("permissions/{}/ops", self.vhost), permissions);
    }

    pub fn wait_for_depth(&self, queue: usize, ready: u64, unacknowledged: u64) {
        wait_until(&format!("queue {queue} holds {ready} and {unacknowledged}"), || {
            let queue = self.env.run_command("status --json").parse_json()["queues"][queue].take();
            (queue["ready"] == ready && queue["unacknowledged"] == unacknowledged).then_some(())
        });
    }
}

/// Publishes a claim of `buyer`, and waits for the broker's confirmation.
pub fn publish_claim(channel: &Channel, exchange: &str, routing_key: &str, buyer: u32, properties: BasicProperties) {
    let body = json!({ "product_id": 1, "user_id": buyer }).to_string();
    RUNTIME.block_on(async {
        channel.confirm_select(Default::default()).await.unwrap();
        let publish =
            channel.basic_publish(exchange.into(), routing_key.into(), Default::default(), body.as_bytes(), properties);
        assert!(publish.await.unwrap().await.unwrap().is_ack());
    });
}

/// Publishes a claim for each of `buyers` in a background task, because a blocked publisher never returns.
fn spawn_publisher(channel: &Channel, queue: &'static str, buyers: std::ops::Range<u32>) {
    let channel = channel.clone();
    RUNTIME.spawn(async move {
        for buyer in buyers {
            let body = json!({ "product_id": 1, "user_id": buyer, "password_hash": "pbkdf2" }).to_string();
            channel
                .basic_publish("".into(), queue.into(), Default::default(), body.as_bytes(), Default::default())
                .await
                .unwrap();
        }
    });
}

#[test]
fn ready_and_unacknowledged_messages_block_raise() {
    for queue_type in ["classic", "quorum"] {
        let fixture = RabbitMqFixture::new(queue_type);
        fixture.env.run_redis_commands("SET stock:1 19");
        assert_eq!(fixture.env.reconcile_to_plan("1"), ["counter_low 1"]);
        let (_connection, channel) = fixture.connect();
        spawn_publisher(&channel, "orders", 11..12);
        fixture.wait_for_depth(0, 1, 0);
        let message = RUNTIME.block_on(channel.basic_get("orders".into(), Default::default())).unwrap().unwrap();
        fixture.env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds");
        fixture.wait_for_depth(0, 0, 1);
        fixture.env.run_command("apply plan.json --yes").assert_exit_code(4).assert_output_contains("holds 1 message");
        RUNTIME.block_on(message.delivery.acker.ack(Default::default())).unwrap();
        fixture.wait_for_depth(0, 0, 0);
        fixture.env.apply_plan();
        fixture.env.assert_balanced("1");
    }
}

#[test]
fn memory_alarm_blocks_raise() {
    let fixture = RabbitMqFixture::new("classic");
    let (_connection, channel) = fixture.connect();
    fixture.set_memory_limit("0");
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        wait_until("status reports the memory alarm", || {
            fixture.env.run_command("status").combined_output().contains("broker_blocked").then_some(())
        });
        fixture.env.run_redis_commands("SET stock:1 0");
        spawn_publisher(&channel, "orders", 0..20);
        wait_until("publishers are blocked", || {
            fixture.env.run_command("status").combined_output().contains("is blocking 1 publisher").then_some(())
        });
        fixture.wait_for_depth(0, 0, 0);
        assert_eq!(fixture.env.reconcile_to_plan("1"), ["counter_low 20"]);
        fixture
            .env
            .run_command("apply plan.json --yes")
            .assert_exit_code(4)
            .assert_output_contains("memory or disk alarm");
        assert_eq!(fixture.env.query_redis::<i64>("GET stock:1"), 0);
    }));
    fixture.set_memory_limit("0.4");
    result.unwrap();
    fixture.wait_for_depth(0, 20, 0);
}

#[test]
fn dead_letter_list_requires_consent_and_replay_waits_for_confirm() {
    let mut fixture = RabbitMqFixture::new("classic");
    let (_connection, channel) = fixture.connect();
    spawn_publisher(&channel, "orders.failed", 11..14);
    fixture.env.run_redis_commands("SET stock:1 17");
    fixture.wait_for_depth(1, 3, 0);
    assert_eq!(fixture.env.reconcile_to_plan("1"), ["dead_letter 3"]);
    fixture.env.run_command("dead-letters list").assert_exit_code(4).assert_output_contains("a look is a delivery");

    let mut terminal = Terminal::start(&fixture.env.build_command(""), 120, 30);
    terminal.wait_for_text("Phone").press_keys("4").wait_for_text("looks only when you press v");
    let first =
        RUNTIME.block_on(channel.basic_get("orders.failed".into(), Default::default())).unwrap().unwrap().delivery;
    assert!(!first.redelivered, "no reading has delivered it");
    RUNTIME.block_on(first.acker.reject(lapin::options::BasicRejectOptions { requeue: true })).unwrap();
    fixture.wait_for_depth(1, 3, 0);
    terminal.press_keys("v").wait_for_text("[▸ Cancel ◂]").press_keys("\t\r").wait_for_text("1/3");
    drop(terminal);

    let dead_letters = fixture
        .env
        .run_command("dead-letters list --yes --json")
        .assert_exit_code(0)
        .assert_output_excludes("pbkdf2")
        .parse_json()["messages"]
        .take();
    assert_eq!(dead_letters[2]["buyer"], "13");
    fixture
        .env
        .run_command(&format!("dead-letters discard --yes --id {}", dead_letters[2]["id"].as_str().unwrap()))
        .assert_exit_code(0);
    fixture.wait_for_depth(1, 2, 0);

    fixture.env.config["queues"][0]["queue"] = "misspelt".into();
    fixture.env.merge_config("");
    fixture.env.run_command("status").assert_exit_code(5).assert_output_contains("has no queue misspelt");
    fixture
        .env
        .run_command("dead-letters replay --yes")
        .assert_exit_code(1)
        .assert_output_contains("still a dead letter");
    fixture.wait_for_depth(1, 2, 0);
    fixture.env.config["queues"][0]["queue"] = "orders".into();
    fixture.env.merge_config("");
    fixture
        .env
        .run_command("dead-letters replay --yes")
        .assert_exit_code(0)
        .assert_output_contains("Replayed 2 messages");
    fixture.wait_for_depth(0, 2, 0);
    fixture.wait_for_depth(1, 0, 0);
}

#[test]
fn missing_management_tag_fails_only_queue_source() {
    let mut fixture = RabbitMqFixture::new("classic");
    fixture.add_user("plain", "hunter2", "");
    fixture.log_in_as("plain", "hunter2");
    let status = fixture
        .env
        .run_command("status --json")
        .assert_exit_code(5)
        .assert_output_contains("`monitoring` tag")
        .assert_output_excludes("hunter2")
        .parse_json();
    assert_eq!(status["campaigns"][0]["counter"], 20);
}
