//! Heartbeats and claim statistics, which servers and workers publish through Redis.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::scripts::HEARTBEAT;
use crate::error::Result;
use crate::native::{NativeStore, NativeWriter};

/// A process without a heartbeat for this long is considered stopped.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(2500);

/// The upper bounds of the response time buckets, in microseconds. One more bucket counts all slower responses.
pub const LATENCY_BUCKET_MICROS: [u64; 14] =
    [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 125_000, 250_000, 500_000, 1_000_000, 2_500_000];

/// A kind of process. Each variant's snake-case name is part of a Redis key.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ProcessRole {
    Servers,
    Workers,
}

/// Running totals of the responses to claim requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimStats {
    /// The number of requests per outcome: `accepted` or an API error code.
    pub outcomes: BTreeMap<String, u64>,
    /// The number of responses in each response time bucket, not cumulative.
    pub buckets: [u64; LATENCY_BUCKET_MICROS.len() + 1],
    /// The sum of the response times, in microseconds.
    pub total_micros: u64,
    /// The number of responses with a 5xx status.
    pub error_count: u64,
}

impl ClaimStats {
    fn to_fields(&self) -> BTreeMap<String, u64> {
        let outcomes = self.outcomes.iter().map(|(name, count)| (format!("outcome:{name}"), *count));
        let buckets = self.buckets.iter().enumerate().map(|(index, count)| (format!("bucket:{index}"), *count));
        outcomes
            .chain(buckets)
            .chain([("micros".into(), self.total_micros), ("errors".into(), self.error_count)])
            .collect()
    }

    fn from_fields(fields: &HashMap<String, u64>) -> Self {
        let get_count = |name: &str| fields.get(name).copied().unwrap_or(0);
        let parse_outcome = |(name, count): (&String, &u64)| Some((name.strip_prefix("outcome:")?.to_owned(), *count));
        Self {
            outcomes: fields.iter().filter_map(parse_outcome).collect(),
            buckets: std::array::from_fn(|index| get_count(&format!("bucket:{index}"))),
            total_micros: get_count("micros"),
            error_count: get_count("errors"),
        }
    }

    /// Returns each upper bound in seconds, with the number of responses at or below it.
    pub fn to_cumulative_buckets(&self) -> Vec<(f64, u64)> {
        let bounds = LATENCY_BUCKET_MICROS.iter().map(|micros| *micros as f64 / 1e6).chain([f64::INFINITY]);
        let mut sum = 0u64;
        let accumulate = |(bound, count): (f64, &u64)| {
            sum = sum.saturating_add(*count);
            (bound, sum)
        };
        bounds.zip(&self.buckets).map(accumulate).collect()
    }
}

impl NativeStore {
    fn prepare_heartbeat_script(&self, role: ProcessRole) -> redis::ScriptInvocation<'static> {
        let mut call = HEARTBEAT.key(self.build_shop_key(role.into()));
        call.arg(HEARTBEAT_TIMEOUT.as_millis().to_string());
        call
    }

    /// Returns the id and the last status of each running process of `role`.
    pub async fn list_processes(&self, role: ProcessRole) -> Result<Vec<(String, String)>> {
        self.redis().run_read_only_script(&self.prepare_heartbeat_script(role)).await
    }

    /// Returns the totals of all servers.
    pub async fn read_stats(&self) -> Result<ClaimStats> {
        Ok(ClaimStats::from_fields(&self.redis().read(redis::cmd("HGETALL").arg(self.build_shop_key("stats"))).await?))
    }
}

impl NativeWriter {
    /// Records a heartbeat, and returns the id and the last status of each running process of `role`.
    pub async fn send_heartbeat(
        &self,
        role: ProcessRole,
        process_id: &str,
        status: &str,
    ) -> Result<Vec<(String, String)>> {
        self.redis().run_script(self.prepare_heartbeat_script(role).arg(process_id).arg(status)).await
    }

    pub async fn deregister_process(&self, role: ProcessRole, process_id: &str) -> Result<()> {
        self.redis().write(redis::cmd("HDEL").arg(self.build_shop_key(role.into())).arg(process_id)).await
    }

    /// Adds the difference between one server's `current` and `previous` totals to the shop's totals.
    pub async fn add_stats(&self, current: &ClaimStats, previous: &ClaimStats) -> Result<()> {
        let key = &self.build_shop_key("stats");
        let previous = previous.to_fields();
        let mut increments = Vec::new();
        for (field, count) in current.to_fields() {
            let increment = count - previous.get(&field).copied().unwrap_or(0);
            if increment > 0 {
                increments.push(async move {
                    self.redis().write::<()>(redis::cmd("HINCRBY").arg(key).arg(field).arg(increment)).await
                });
            }
        }
        futures_util::future::try_join_all(increments).await.map(drop)
    }
}
