//! The routing graph of a virtual host, with no I/O: where a queue's messages can go, and where they can come from.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::routing_key::KeyPattern;

const DELAYED_EXCHANGE_TYPE: &str = "x-delayed-message";

/// A queue or an exchange, as the management API lists it.
#[derive(Deserialize)]
pub(super) struct Resource {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    arguments: Value,
    pub policy: Option<String>,
    #[serde(default)]
    effective_policy_definition: Value,
    pub state: Option<String>,
    pub messages_ready: Option<u64>,
    pub messages_unacknowledged: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Binding {
    source: String,
    destination: String,
    destination_type: DestinationType,
    routing_key: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DestinationType {
    Queue,
    Exchange,
}

#[derive(Deserialize)]
pub(super) struct Policy {
    name: String,
    definition: Value,
}

impl Resource {
    /// An argument overrides the policy. Only a reply with statistics has the effective definition, and it can be stale.
    fn get_setting<'a>(&'a self, argument: &str, policies: &'a [Policy]) -> Option<&'a Value> {
        let key = argument.trim_start_matches("x-");
        let policy = policies.iter().find(|policy| Some(&policy.name) == self.policy.as_ref());
        let definition = policy.map_or(&self.effective_policy_definition, |policy| &policy.definition);
        self.arguments.get(argument).or_else(|| definition.get(key))
    }

    fn get_string_setting(&self, argument: &str, policies: &[Policy]) -> Option<String> {
        self.get_setting(argument, policies)?.as_str().map(String::from)
    }
}

struct QueueNode {
    dead_letter_exchange: Option<String>,
    dead_letter_key: Option<String>,
    has_message_ttl: bool,
    /// The keys with which a message can arrive.
    incoming_keys: BTreeSet<KeyPattern>,
}

struct ExchangeNode {
    /// False for fanout, headers and plugin types, whose bindings are all assumed to match.
    routes_by_key: bool,
    is_fanout: bool,
    is_delayed: bool,
    alternate_exchange: Option<String>,
    bindings: Vec<Binding>,
}

/// The parts of a broker that can hold messages.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Locations<'a> {
    pub queues: BTreeSet<&'a str>,
    pub delayed_exchanges: BTreeSet<&'a str>,
}

impl Locations<'_> {
    pub fn merge(&mut self, other: Self) {
        self.queues.extend(other.queues);
        self.delayed_exchanges.extend(other.delayed_exchanges);
    }
}

pub(super) struct Topology {
    queues: BTreeMap<String, QueueNode>,
    exchanges: BTreeMap<String, ExchangeNode>,
}

impl Topology {
    pub fn new(queues: &[Resource], exchanges: &[Resource], bindings: Vec<Binding>, policies: &[Policy]) -> Self {
        let build_queue = |queue: &Resource| QueueNode {
            dead_letter_exchange: queue.get_string_setting("x-dead-letter-exchange", policies),
            dead_letter_key: queue.get_string_setting("x-dead-letter-routing-key", policies),
            has_message_ttl: queue.get_setting("x-message-ttl", policies).is_some(),
            incoming_keys: BTreeSet::from([KeyPattern(queue.name.clone())]),
        };
        let build_exchange = |exchange: &Resource| {
            let is_delayed = exchange.kind.as_deref() == Some(DELAYED_EXCHANGE_TYPE);
            let kind =
                if is_delayed { exchange.arguments["x-delayed-type"].as_str() } else { exchange.kind.as_deref() };
            ExchangeNode {
                routes_by_key: matches!(kind, Some("direct" | "topic")),
                is_fanout: kind == Some("fanout"),
                is_delayed,
                alternate_exchange: exchange.get_string_setting("alternate-exchange", policies),
                bindings: Vec::new(),
            }
        };
        let mut topology = Self {
            queues: queues.iter().map(|queue| (queue.name.clone(), build_queue(queue))).collect(),
            exchanges: exchanges.iter().map(|exchange| (exchange.name.clone(), build_exchange(exchange))).collect(),
        };
        for binding in bindings {
            let Some(exchange) = topology.exchanges.get_mut(&binding.source) else { continue };
            if binding.destination_type == DestinationType::Queue
                && let Some(queue) = topology.queues.get_mut(&binding.destination)
            {
                let key = KeyPattern(binding.routing_key.clone());
                queue.incoming_keys.insert(if exchange.routes_by_key { key } else { KeyPattern::any() });
            }
            exchange.bindings.push(binding);
        }
        topology
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.contains_key(name)
    }

    /// Where a message that is published to `exchange` with `key` can arrive.
    fn route_message<'a>(&'a self, exchange: &'a str, key: &KeyPattern) -> Locations<'a> {
        let mut locations = Locations::default();
        let mut visited = BTreeSet::new();
        let mut pending = vec![exchange];
        while let Some(name) = pending.pop() {
            let Some(exchange) = self.exchanges.get(name).filter(|_| visited.insert(name)) else { continue };
            locations.delayed_exchanges.extend(exchange.is_delayed.then_some(name));
            let mut is_always_routed = false;
            for binding in &exchange.bindings {
                if exchange.routes_by_key && !key.intersects(&binding.routing_key) {
                    continue;
                }
                match binding.destination_type {
                    DestinationType::Exchange => pending.push(&binding.destination),
                    DestinationType::Queue => {
                        locations.queues.insert(&binding.destination);
                        is_always_routed |= exchange.is_fanout || (exchange.routes_by_key && key.is_literal());
                    }
                }
            }
            pending.extend(exchange.alternate_exchange.as_deref().filter(|_| !is_always_routed));
        }
        locations
    }

    /// Everything that the dead letters of `origin` can reach, through any number of queues.
    pub fn find_downstream<'a>(&'a self, origin: &'a str, claim_queues: &BTreeSet<&str>) -> Locations<'a> {
        let mut locations = Locations::default();
        let keys = self.queues.get(origin).into_iter().flat_map(|queue| &queue.incoming_keys);
        let mut pending: Vec<_> = keys.map(|key| (origin, key.clone())).collect();
        let mut visited = BTreeSet::new();
        while let Some((name, key)) = pending.pop() {
            let Some(queue) = self.queues.get(name).filter(|_| visited.insert((name, key.clone()))) else { continue };
            let Some(exchange) = &queue.dead_letter_exchange else { continue };
            let key = queue.dead_letter_key.clone().map_or(key, KeyPattern);
            let mut next = self.route_message(exchange, &key);
            // A retry that returns to a claim queue gives other subscribers only a copy.
            let is_claim_queue = |destination: &&str| *destination != name && claim_queues.contains(*destination);
            if (key.is_literal() || queue.has_message_ttl) && next.queues.iter().any(is_claim_queue) {
                next.queues.retain(is_claim_queue);
            }
            pending.extend(next.queues.iter().map(|destination| (*destination, key.clone())));
            locations.merge(next);
        }
        locations
    }

    /// The exchanges through which a published message can reach `queue`.
    fn find_source_exchanges(&self, queue: &str) -> BTreeSet<&str> {
        let mut sources = BTreeSet::<&str>::new();
        loop {
            let is_source = |exchange: &ExchangeNode| {
                exchange.alternate_exchange.as_deref().is_some_and(|alternate| sources.contains(alternate))
                    || exchange.bindings.iter().any(|binding| match binding.destination_type {
                        DestinationType::Queue => binding.destination == queue,
                        DestinationType::Exchange => sources.contains(binding.destination.as_str()),
                    })
            };
            let next: BTreeSet<_> = self
                .exchanges
                .iter()
                .filter(|(_, exchange)| is_source(exchange))
                .map(|(name, _)| name.as_str())
                .collect();
            if next.len() == sources.len() {
                return sources;
            }
            sources = next;
        }
    }

    /// The queues that dead-letter into `target`, the delayed exchanges before them, and the queues that receive what
    /// the exchanges of `target` cannot route.
    pub fn find_upstream<'a>(&'a self, target: &'a str) -> Locations<'a> {
        let mut locations = Locations::default();
        for name in self.queues.keys().map(String::as_str) {
            if name == target || self.find_downstream(name, &BTreeSet::new()).queues.contains(target) {
                locations.queues.insert(name);
                let sources = self.find_source_exchanges(name).into_iter();
                locations.delayed_exchanges.extend(sources.filter(|source| self.exchanges[*source].is_delayed));
            }
        }
        let keys = self.queues.get(target).into_iter().flat_map(|queue| &queue.incoming_keys);
        for source in self.find_source_exchanges(target) {
            if let Some(alternate) = &self.exchanges[source].alternate_exchange {
                keys.clone().for_each(|key| locations.merge(self.route_message(alternate, key)));
            }
        }
        locations
    }

    /// The routing key that a message needs in order to be dead-lettered from `queue`: the first of `preferred_keys`,
    /// the queue's name and its binding keys that the dead-letter exchange routes. `None` if the key makes no difference.
    pub fn select_replay_key(&self, queue: &str, preferred_keys: Vec<String>) -> Option<String> {
        let node = self.queues.get(queue).filter(|node| node.dead_letter_key.is_none())?;
        let exchange = node.dead_letter_exchange.as_ref()?;
        let binding_keys = node.incoming_keys.iter().filter(|key| key.is_literal()).map(|key| key.0.clone());
        let mut candidates = preferred_keys.into_iter().chain([queue.to_owned()]).chain(binding_keys);
        candidates.find(|key| !self.route_message(exchange, &KeyPattern(key.clone())).queues.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// `orders` retries through `retry`. `emails` shares both of its exchanges, and `analytics` its routing key.
    fn build_topology(entry_exchange_type: &str) -> Topology {
        let queues: Vec<Resource> = from_value(json!([
            { "name": "orders", "effective_policy_definition": { "dead-letter-exchange": "dlx" } },
            { "name": "retry", "arguments": { "x-dead-letter-exchange": "shop", "x-message-ttl": 1000 } },
            { "name": "emails", "arguments": { "x-dead-letter-exchange": "dlx" } },
            { "name": "emails.failed" },
            { "name": "analytics" },
        ]))
        .unwrap();
        let exchanges: Vec<Resource> = from_value(json!([
            { "name": "entry", "type": entry_exchange_type },
            { "name": "shop", "type": "topic" },
            { "name": "dlx", "type": "direct" },
        ]))
        .unwrap();
        let bindings = [
            ["entry", "exchange", "shop", "#"],
            ["shop", "queue", "orders", "order.*"],
            ["shop", "queue", "analytics", "#"],
            ["shop", "queue", "emails", "email"],
            ["dlx", "queue", "retry", "order.new"],
            ["dlx", "queue", "emails.failed", "email"],
        ]
        .map(|[source, kind, destination, key]| {
            json!({ "source": source, "destination_type": kind, "destination": destination, "routing_key": key })
        });
        Topology::new(&queues, &exchanges, from_value(json!(bindings)).unwrap(), &[])
    }

    #[test]
    fn traversal_excludes_unrelated_queues_on_shared_exchanges() {
        let topology = build_topology("topic");
        let expected = Locations { queues: BTreeSet::from(["orders", "retry"]), ..Locations::default() };
        assert_eq!(topology.find_downstream("orders", &BTreeSet::from(["orders"])), expected);
        assert_eq!(topology.find_upstream("orders"), expected);
    }

    #[test]
    fn find_upstream_follows_exchange_bindings_to_delayed_exchange() {
        let topology = build_topology(DELAYED_EXCHANGE_TYPE);
        assert_eq!(topology.find_upstream("orders").delayed_exchanges, BTreeSet::from(["entry"]));
    }

    #[test]
    fn select_replay_key_returns_key_that_dead_letter_exchange_routes() {
        let topology = build_topology("topic");
        assert_eq!(
            topology.select_replay_key("orders", vec!["other".into(), "order.new".into()]).unwrap(),
            "order.new"
        );
        assert_eq!(topology.select_replay_key("emails", Vec::new()).unwrap(), "email");
        assert_eq!(topology.select_replay_key("analytics", vec!["order.new".into()]), None);
    }
}
