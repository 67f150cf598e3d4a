//! Maps commands to slots and slots to nodes, with no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, RedisResult, Value};

use crate::stores::redis::node::{Node, get_argument, get_command_name};

#[derive(Default)]
pub struct SlotMap {
    owners: HashMap<Slot, Arc<Node>>,
    pub primaries: BTreeSet<Node>,
    /// The primaries and their replicas.
    pub nodes: BTreeSet<Node>,
}

/// An empty host stands for the host of `source`, the node that replied.
fn resolve_node(host: &str, port: u16, source: &Node) -> Node {
    let host = if host.is_empty() { &source.host } else { host.trim_matches(['[', ']']) };
    Node { host: host.into(), port }
}

/// Parses `[host, port, ...]`. The host is `?` if the node has no known endpoint.
fn parse_node(value: &Value, source: &Node) -> Option<Node> {
    let [host, port, ..] = value.as_sequence()? else { return None };
    let host = Option::<String>::from_redis_value_ref(host).ok()?.unwrap_or_else(String::new);
    let port = u16::from_redis_value_ref(port).ok()?;
    (host != "?").then(|| resolve_node(&host, port, source))
}

impl SlotMap {
    /// Parses the reply of `source` to `CLUSTER SLOTS`.
    pub fn parse(ranges: &[Vec<Value>], source: &Node) -> RedisResult<Self> {
        let mut map = Self::default();
        for range in ranges {
            let [first_slot, last_slot, nodes @ ..] = range.as_slice() else { continue };
            map.nodes.extend(nodes.iter().filter_map(|node| parse_node(node, source)));
            let Some(primary) = nodes.first().and_then(|node| parse_node(node, source)) else { continue };
            map.primaries.insert(primary.clone());
            let primary = Arc::new(primary);
            let slots = u16::from_redis_value_ref(first_slot)?..=u16::from_redis_value_ref(last_slot)?;
            map.owners.extend(slots.filter_map(Slot::new).map(|slot| (slot, primary.clone())));
        }
        Ok(map)
    }

    pub fn get_owner(&self, key: &[u8]) -> Option<Node> {
        self.owners.get(&Slot::for_key(key)).map(|node| Node::clone(node))
    }
}

/// The first key of `command`. A wrong result costs one redirect.
pub fn get_routing_key(command: &Cmd) -> Option<&[u8]> {
    match get_command_name(command).as_str() {
        "PING" | "INFO" | "TIME" | "SCAN" | "SCRIPT" | "CONFIG" | "CLUSTER" => None,
        "EVAL" | "EVALSHA" => get_argument(command, 3).filter(|_| get_argument(command, 2) != Some(b"0")),
        "XINFO" | "XGROUP" | "OBJECT" | "MEMORY" => get_argument(command, 2),
        _ => get_argument(command, 1),
    }
}

/// Parses the `SLOT HOST:PORT` detail of a `MOVED` or `ASK` error from `source`.
pub fn parse_redirect(detail: &str, source: &Node) -> Option<Node> {
    let (_, address) = detail.split_once(' ')?;
    let (host, port) = address.rsplit_once(':')?;
    Some(resolve_node(host, port.parse().ok()?, source))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_node(host: &str, port: u16) -> Node {
        Node { host: host.into(), port }
    }

    #[test]
    fn get_routing_key_depends_on_command() {
        for (line, expected) in [
            ("GET a", Some("a")),
            ("xinfo GROUPS a", Some("a")),
            ("EVALSHA sha 2 a b", Some("a")),
            ("EVALSHA sha 0 argument", None),
            ("SCRIPT LOAD text", None),
            ("SCAN 0", None),
        ] {
            let command = Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).take();
            assert_eq!(get_routing_key(&command), expected.map(str::as_bytes), "{line}");
        }
    }

    #[test]
    fn parse_redirect_accepts_ipv6_and_empty_host() {
        let source = build_node("source", 1);
        assert_eq!(parse_redirect("7 10.0.0.2:6380", &source), Some(build_node("10.0.0.2", 6380)));
        assert_eq!(parse_redirect("7 ::1:6380", &source), Some(build_node("::1", 6380)));
        assert_eq!(parse_redirect("7 :6380", &source), Some(build_node("source", 6380)));
        assert_eq!(parse_redirect("7", &source), None);
    }

    #[test]
    fn slot_map_separates_primaries_from_replicas_and_skips_unknown_endpoints() {
        let encode_node = |host: &str, port| Value::Array(vec![Value::BulkString(host.into()), Value::Int(port)]);
        let ranges = [
            vec![Value::Int(0), Value::Int(9999), encode_node("", 1), encode_node("replica", 2)],
            vec![Value::Int(10_000), Value::Int(16_383), encode_node("?", 3)],
        ];
        let map = SlotMap::parse(&ranges, &build_node("source", 9)).unwrap();
        assert_eq!(map.primaries, [build_node("source", 1)].into());
        assert_eq!(map.nodes, [build_node("source", 1), build_node("replica", 2)].into());
        // The slots of "b" and "a" are 3300 and 15495.
        assert_eq!(map.get_owner(b"b"), Some(build_node("source", 1)));
        assert_eq!(map.get_owner(b"a"), None);
    }
}
