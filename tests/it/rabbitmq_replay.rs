//! Listing and replaying RabbitMQ dead letters loses none.

use lapin::message::Delivery;
use lapin::options::BasicRejectOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel};
use serde_json::{Value, json};

use crate::queues::read_archived_dead_letters;
use crate::rabbitmq::{RabbitMqFixture, publish_claim};
use crate::support::sql::RUNTIME;
use crate::support::wait_until;

fn get_delivery(channel: &Channel, queue: &str) -> Option<Delivery> {
    RUNTIME.block_on(channel.basic_get(queue.into(), Default::default())).unwrap().map(|response| response.delivery)
}

fn count_by_consuming(channel: &Channel, queue: &str) -> usize {
    std::iter::from_fn(|| get_delivery(channel, queue)).count()
}

fn list_dead_letters(fixture: &RabbitMqFixture) -> Vec<Value> {
    fixture.env.run_command("dead-letters list --yes --json").assert_exit_code(0).parse_json()["messages"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn delivery_limit_drops_no_dead_letter() {
    let mut fixture = RabbitMqFixture::new("classic");
    fixture.declare_resource(
        "queues",
        "limited",
        json!({ "arguments": { "x-queue-type": "quorum", "x-delivery-limit": 2 } }),
    );
    fixture.env.config["queues"][1]["queue"] = "limited".into();
    fixture.env.merge_config("");
    let (_connection, channel) = fixture.connect();
    (0..30).for_each(|buyer| publish_claim(&channel, "", "limited", buyer, Default::default()));
    fixture.wait_for_depth(1, 30, 0);

    fixture.set_permissions("", "", "^limited$");
    for _ in 0..4 {
        fixture
            .env
            .run_command("dead-letters list --yes")
            .assert_exit_code(1)
            .assert_output_contains("No message was read");
    }
    fixture.set_permissions("", "^amq\\.default$", "^limited$");
    let dead_letters = list_dead_letters(&fixture);
    assert_eq!(dead_letters.len(), 30);
    for dead_letter in &dead_letters[..20] {
        let arguments = format!("dead-letters replay --yes --id {}", dead_letter["id"].as_str().unwrap());
        fixture.env.run_command(&arguments).assert_exit_code(0).assert_output_contains("Replayed 1 message");
    }
    assert_eq!(list_dead_letters(&fixture), dead_letters[20..]);
    assert_eq!([count_by_consuming(&channel, "orders"), count_by_consuming(&channel, "limited")], [20, 10]);
}

#[test]
fn replayed_message_is_dead_lettered_again_on_failure() {
    // The second routing key is also the name of a queue, and so needs more permissions.
    for (queue_type, routing_key) in [("classic", "order.new"), ("quorum", "order.new"), ("classic", "analytics")] {
        let fixture = RabbitMqFixture::new(queue_type);
        if routing_key != "analytics" {
            fixture.set_permissions("", "^amq\\.default$", "^orders\\.failed$");
        }
        fixture.declare_resource("exchanges", "shop", json!({ "type": "topic" }));
        fixture.declare_resource("exchanges", "dlx", json!({ "type": "direct" }));
        fixture.declare_resource("queues", "analytics", json!({}));
        let policy = json!({ "pattern": "^orders$", "definition": { "dead-letter-exchange": "dlx" } });
        fixture.declare_resource("policies", "dlx", policy);
        fixture.bind_queue("shop", "orders", "#");
        fixture.bind_queue("shop", "analytics", "#");
        fixture.bind_queue("dlx", "orders.failed", routing_key);

        let (_connection, channel) = fixture.connect();
        let mut headers = FieldTable::default();
        headers.insert("__TypeId__".into(), AMQPValue::LongString("Claim".into()));
        let properties = BasicProperties::default().with_user_id("guest".into()).with_message_id("m1".into());
        publish_claim(&channel, "shop", routing_key, 11, properties.with_headers(headers));
        for _ in 0..2 {
            let delivery = wait_until("the claim is queued", || get_delivery(&channel, "orders"));
            assert_eq!(delivery.routing_key.as_str(), routing_key);
            assert_eq!(delivery.properties.message_id(), &Some("m1".into()));
            assert!(delivery.properties.headers().as_ref().unwrap().contains_key("__TypeId__"));
            RUNTIME.block_on(delivery.acker.reject(BasicRejectOptions { requeue: false })).unwrap();
            wait_until("the claim is dead-lettered", || (list_dead_letters(&fixture).len() == 1).then_some(()));
            fixture
                .env
                .run_command("dead-letters replay --yes")
                .assert_exit_code(0)
                .assert_output_contains("Replayed 1 message");
        }
        assert_eq!([count_by_consuming(&channel, "orders"), count_by_consuming(&channel, "analytics")], [1, 1]);
        let copies = read_archived_dead_letters(&fixture.env);
        assert_eq!(copies.len(), 2);
        assert!(["user_id", "\"replay\"", routing_key].iter().all(|part| copies[0].contains(part)), "{}", copies[0]);
    }
}
