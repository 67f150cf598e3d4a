//! The fields of the `INFO` reply.

use std::collections::HashMap;

/// The fields that are summed over the nodes of a cluster.
const SUMMED_FIELDS: [&str; 4] = ["connected_clients", "maxclients", "evicted_keys", "instantaneous_ops_per_sec"];
/// Field names, each with its value on a healthy node.
const HEALTHY_VALUES: [(&str, &str); 4] = [
    ("maxmemory_policy", "noeviction"),
    ("aof_enabled", "1"),
    ("aof_last_write_status", "ok"),
    ("rdb_last_bgsave_status", "ok"),
];

#[derive(Clone, Debug, Default)]
pub struct RedisInfo(pub HashMap<String, String>);

impl RedisInfo {
    pub(super) fn parse(text: &str) -> Self {
        Self(
            text.lines()
                .filter_map(|line| line.split_once(':'))
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    /// Merges the `nodes` of a cluster. `SUMMED_FIELDS` are summed, and each field of `HEALTHY_VALUES` takes the first
    /// unhealthy value. `run_id` is the concatenation of every node's, so it changes when any node restarts. All other
    /// fields come from the node with the highest memory usage.
    pub(super) fn merge_nodes(nodes: &[Self]) -> Self {
        let get_memory_usage =
            |node: &&Self| (node.compute_memory_ratio().map(f64::to_bits), node.get_number("used_memory"));
        let mut merged = nodes.iter().max_by_key(get_memory_usage).cloned().unwrap_or_default();
        for name in SUMMED_FIELDS {
            if let Some(sum) = nodes.iter().map(|node| node.get_number(name)).sum::<Option<u64>>() {
                merged.0.insert(name.into(), sum.to_string());
            }
        }
        for (name, healthy_value) in HEALTHY_VALUES {
            if let Some(value) =
                nodes.iter().filter_map(|node| node.get_text(name)).find(|value| *value != healthy_value)
            {
                merged.0.insert(name.into(), value.into());
            }
        }
        merged.0.insert("run_id".into(), nodes.iter().filter_map(|node| node.get_text("run_id")).collect());
        merged
    }

    pub fn get_text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn get_number(&self, name: &str) -> Option<u64> {
        self.get_text(name)?.parse().ok()
    }

    /// The ratio of `used_memory` to `maxmemory`, or `None` if memory has no limit.
    pub fn compute_memory_ratio(&self) -> Option<f64> {
        Some(self.get_number("used_memory")? as f64 / self.get_number("maxmemory").filter(|limit| *limit > 0)? as f64)
    }
}
