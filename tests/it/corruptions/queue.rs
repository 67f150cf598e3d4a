//! The real queue of a simulated shop, and a retry location behind it that the config does not map.

use std::sync::MutexGuard;

use lapin::{Channel, Connection, ConnectionProperties};
use serde_json::json;

use super::layouts::QueueKind;
use crate::support::broker::Broker;
use crate::support::http::MockHttpServer;
use crate::support::sql::RUNTIME;
use crate::support::{TestEnvironment, wait_until};

const RABBITMQ_RETRY_QUEUE: &str = "waiting-room";

pub struct ShopQueue {
    kind: QueueKind,
    exporter: MockHttpServer,
    rabbitmq: Option<RabbitMq>,
    visible_count: usize,
}

struct RabbitMq {
    channel: Channel,
    _connection: Connection,
    _broker: MutexGuard<'static, Broker>,
}

fn create_rabbitmq_queues(env: &mut TestEnvironment, claim_queue: &str) -> RabbitMq {
    let broker = Broker::lock();
    let vhost = env.sql.name.clone();
    broker.put(&format!("vhosts/{vhost}"), json!({}));
    broker.put(&format!("permissions/{vhost}/guest"), json!({ "configure": ".*", "write": ".*", "read": ".*" }));
    let dead_letter_to = |queue| json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });
    for (queue, arguments) in [
        (claim_queue, dead_letter_to(RABBITMQ_RETRY_QUEUE)),
        (RABBITMQ_RETRY_QUEUE, dead_letter_to(claim_queue)),
        ("orders.failed", json!({})),
    ] {
        broker.put(&format!("queues/{vhost}/{queue}"), json!({ "durable": true, "arguments": arguments }));
    }
    let url = format!("amqp://guest:guest@127.0.0.1:{}/{vhost}", broker.node.port);
    for queue in env.config["queues"].as_array_mut().unwrap() {
        queue["url"] = url.as_str().into();
        queue["management"] = format!("http://127.0.0.1:{}", broker.management_port).into();
    }
    let connection = RUNTIME.block_on(Connection::connect(&url, ConnectionProperties::default())).unwrap();
    let channel = RUNTIME.block_on(connection.create_channel()).unwrap();
    RUNTIME.block_on(channel.confirm_select(Default::default())).unwrap();
    RabbitMq { channel, _connection: connection, _broker: broker }
}

impl ShopQueue {
    /// Creates the queue, and points the config at it. Needs the tables of the shop.
    pub fn create(kind: QueueKind, env: &mut TestEnvironment) -> Self {
        let mut queue = Self { kind, exporter: MockHttpServer::start(""), rabbitmq: None, visible_count: 0 };
        match kind {
            QueueKind::Stream => env.run_redis_commands("XGROUP CREATE stream.orders g1 0 MKSTREAM"),
            QueueKind::BullMq => env.run_redis_commands("HSET bull:orders:meta version 5"),
            QueueKind::RocketMq => env.config["queues"][0]["url"] = queue.exporter.url().into(),
            QueueKind::RabbitMq(name) => queue.rabbitmq = Some(create_rabbitmq_queues(env, name)),
            QueueKind::List | QueueKind::None => {}
        }
        env.merge_config("");
        queue.export_lag();
        wait_until("every source reports", || (env.run_command("status").exit_code == Some(0)).then_some(()));
        queue
    }

    fn export_lag(&self) {
        let labels = r#"{consumer_group="coupon-redeem",topic="redeem"}"#;
        self.exporter.set_page(&format!("rocketmq_consumer_lag_messages{labels} {}\n", self.visible_count));
    }

    /// Publishes a claim to the mapped queue, or if `is_hidden` to the retry location.
    pub fn publish(&mut self, env: &TestEnvironment, campaign: u64, buyer: u64, is_hidden: bool) {
        let body =
            json!({ "goods": campaign, "goodsId": campaign, "product_id": campaign, "buyer": buyer, "quantity": 1 });
        self.visible_count += usize::from(!is_hidden);
        match (self.kind, is_hidden) {
            (QueueKind::Stream, false) => {
                env.run_redis_commands(&format!("XADD stream.orders * voucherId {campaign} userId {buyer}"))
            }
            (QueueKind::Stream, true) => env.run_redis_commands(&format!("LPUSH stream.orders.retry {body}")),
            (QueueKind::List, false) => env.run_redis_commands(&format!("LPUSH order-list {body}")),
            (QueueKind::List, true) => env.run_redis_commands(&format!("LPUSH order-list:retry {body}")),
            (QueueKind::BullMq, _) => {
                env.run_redis_commands(&format!(
                    "HSET bull:orders:{buyer} name claim data {body} atm {}",
                    u8::from(is_hidden)
                ));
                env.run_redis_commands(&if is_hidden {
                    format!("ZADD bull:orders:failed 1 {buyer}")
                } else {
                    format!("LPUSH bull:orders:wait {buyer}")
                });
            }
            (QueueKind::RocketMq, _) => self.export_lag(),
            (QueueKind::RabbitMq(name), _) => RUNTIME.block_on(async {
                let queue = if is_hidden { RABBITMQ_RETRY_QUEUE } else { name };
                let channel = &self.rabbitmq.as_ref().unwrap().channel;
                let body = body.to_string();
                let publish = channel.basic_publish(
                    "".into(),
                    queue.into(),
                    Default::default(),
                    body.as_bytes(),
                    Default::default(),
                );
                assert!(publish.await.unwrap().await.unwrap().is_ack());
            }),
            (QueueKind::None, _) => unreachable!("a synchronous shop has no claim in flight"),
        }
    }

    /// Acknowledges every message of the mapped queue.
    pub fn drain(&mut self, env: &TestEnvironment) {
        self.visible_count = 0;
        match self.kind {
            QueueKind::Stream => env.run_redis_commands("XGROUP SETID stream.orders g1 $"),
            QueueKind::List => env.run_redis_commands("DEL order-list"),
            QueueKind::BullMq => env.run_redis_commands("DEL bull:orders:wait"),
            QueueKind::RocketMq => self.export_lag(),
            QueueKind::RabbitMq(name) => {
                let channel = &self.rabbitmq.as_ref().unwrap().channel;
                RUNTIME.block_on(channel.queue_purge(name.into(), Default::default())).unwrap();
            }
            QueueKind::None => {}
        }
    }
}
