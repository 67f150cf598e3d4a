//! The unmapped locations in which RabbitMQ can keep the claims of a mapped queue.

use std::assert_matches;

use flashops::queues::CoverageGap;
use serde_json::json;

use crate::queues::read_coverage;
use crate::rabbitmq::{RabbitMqFixture, publish_claim};

#[test]
fn coverage_follows_arguments_policies_and_bindings_with_least_privileges() {
    let fixture = RabbitMqFixture::new("classic");
    fixture.set_permissions("", "", "");
    assert_eq!(read_coverage(&fixture.env), Default::default());

    for exchange in ["shop", "dlx"] {
        fixture.declare_resource("exchanges", exchange, json!({ "type": "direct" }));
    }
    fixture.declare_resource("exchanges", "fallback", json!({ "type": "fanout" }));
    let queues = [
        (
            "retry",
            json!({ "x-message-ttl": 600_000, "x-dead-letter-exchange": "dlx", "x-dead-letter-routing-key": "none" }),
        ),
        ("parking", json!({})),
        ("delay", json!({ "x-dead-letter-exchange": "shop", "x-dead-letter-routing-key": "claim" })),
        ("predelay", json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "delay" })),
        ("emails", json!({ "x-dead-letter-exchange": "dlx" })),
        ("emails.failed", json!({})),
    ];
    for (queue, arguments) in queues {
        fixture.declare_resource("queues", queue, json!({ "arguments": arguments }));
    }
    for [exchange, queue, routing_key] in [
        ["shop", "orders", "claim"],
        ["shop", "emails", "email"],
        ["dlx", "retry", "claim"],
        ["dlx", "orders.failed", "orders"],
        ["dlx", "emails.failed", "email"],
        ["fallback", "parking", ""],
    ] {
        fixture.bind_queue(exchange, queue, routing_key);
    }
    fixture.declare_resource(
        "policies",
        "a",
        json!({ "pattern": "^orders$", "definition": { "dead-letter-exchange": "dlx" } }),
    );
    fixture.declare_resource(
        "policies",
        "b",
        json!({ "pattern": "^dlx$", "definition": { "alternate-exchange": "fallback" } }),
    );
    let (_connection, channel) = fixture.connect();
    for queue in ["emails", "emails.failed", "orders.failed"] {
        publish_claim(&channel, "", queue, 1, Default::default());
    }
    let coverage = read_coverage(&fixture.env);
    assert_eq!(coverage.gaps, []);
    assert_eq!(coverage.empty_locations, ["delay", "parking", "predelay", "retry"]);

    (11..16).for_each(|buyer| publish_claim(&channel, "dlx", "claim", buyer, Default::default()));
    publish_claim(&channel, "", "predelay", 16, Default::default());
    assert_matches!(
        &read_coverage(&fixture.env).gaps[..],
        [CoverageGap::Occupied(first), CoverageGap::Occupied(second)]
            if first.contains("predelay holds 1 message") && second.contains("retry holds 5 messages")
    );
}
