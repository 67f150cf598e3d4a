//! Reads the topology of a virtual host, and the depths of the unmapped queues that can hold claims.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::topology::{Resource, Topology};
use super::{QUORUM_STALENESS, RabbitMq, STORE_NAME, get_vhost};
use crate::config::{QueueConfig, QueueKind, QueueRole};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, store as message};
use crate::queues::{Coverage, CoverageGap};

const TOPOLOGY_TTL: Duration = Duration::from_secs(2);
/// A queue in one of these states reports no depth, or a default of zero.
const UNAVAILABLE_STATES: [&str; 4] = ["down", "crashed", "stopped", "minority"];

#[derive(Clone)]
pub(super) struct CachedTopology {
    topology: Arc<Topology>,
    read_at: Instant,
}

struct RecentTopology {
    topology: Arc<Topology>,
    /// Zero unless the topology comes from the cache.
    age: Duration,
}

/// The names of the configured queues in one virtual host.
#[derive(Default)]
struct MappedQueues<'a> {
    all: BTreeSet<&'a str>,
    claims: BTreeSet<&'a str>,
}

impl RabbitMq {
    /// Selects the `configs` that are in the same virtual host of the same broker as this queue.
    fn select_mapped_queues<'a>(&self, configs: &[&'a QueueConfig]) -> MappedQueues<'a> {
        let mut mapped = MappedQueues::default();
        for config in configs {
            let QueueKind::RabbitMq { amqp, management, queue } = &config.kind else { continue };
            let is_same_broker = self.amqp.url.origin() == amqp.url.origin()
                || (self.management.url.origin() == management.url.origin()
                    && self.management.url.path() == management.url.path());
            if is_same_broker && get_vhost(&self.amqp) == get_vhost(amqp) {
                mapped.all.insert(queue);
                mapped.claims.extend((config.role == QueueRole::Claims).then_some(queue.as_str()));
            }
        }
        mapped
    }

    /// Skips the statistics store, so that new resources and the depths of classic queues are current.
    async fn list_resources<T: DeserializeOwned>(&self, collection: &str) -> Result<Vec<T>> {
        let query = [("disable_stats", "true"), ("enable_queue_totals", "true")];
        let response = self.query_management(&[collection, &get_vhost(&self.amqp)], &query).await?;
        serde_json::from_value(response.body)
            .map_err(|source| Error::failed(message::odd_reply(STORE_NAME, &self.management.url)).with_source(source))
    }

    pub(super) async fn read_topology(&self) -> Result<Topology> {
        let (queues, exchanges, bindings) = tokio::try_join!(
            self.list_resources::<Resource>("queues"),
            self.list_resources::<Resource>("exchanges"),
            self.list_resources("bindings")
        )?;
        let has_policy =
            queues.iter().chain(&exchanges).flat_map(|resource| &resource.policy).any(|name| !name.is_empty());
        let policies = if has_policy { self.list_resources("policies").await? } else { Vec::new() };
        Ok(Topology::new(&queues, &exchanges, bindings, &policies))
    }

    async fn read_cached_topology(&self) -> Result<RecentTopology> {
        let cached = self.topology.lock().await.clone();
        if let Some(cached) = cached.filter(|cached| cached.read_at.elapsed() < TOPOLOGY_TTL) {
            return Ok(RecentTopology { topology: cached.topology, age: cached.read_at.elapsed() });
        }
        let read_at = Instant::now();
        let topology = Arc::new(self.read_topology().await?);
        *self.topology.lock().await = Some(CachedTopology { topology: topology.clone(), read_at });
        Ok(RecentTopology { topology, age: Duration::ZERO })
    }

    pub(super) async fn query_coverage(&self, mapped_queues: &[&QueueConfig]) -> Result<Coverage> {
        let mapped = self.select_mapped_queues(mapped_queues);
        let RecentTopology { topology, age: max_staleness } = match self.read_cached_topology().await {
            Err(error) if error.kind != ErrorKind::Unreachable => {
                let gap = CoverageGap::Unreadable(i18n::queue::topology_unreadable(&self.queue, error));
                return Ok(Coverage { gaps: vec![gap], ..Coverage::default() });
            }
            result => result?,
        };
        if !topology.has_queue(&self.queue) {
            return Err(self.build_missing_queue_error());
        }
        let mut locations = topology.find_downstream(&self.queue, &mapped.claims);
        // Unrelated queues may share a dead-letter queue, so its sources are not followed.
        if self.config.role == QueueRole::Claims {
            locations.merge(topology.find_upstream(&self.queue));
        }
        let mut coverage = Coverage { max_staleness, ..Coverage::default() };
        for exchange in locations.delayed_exchanges {
            coverage
                .gaps
                .push(CoverageGap::Unreadable(i18n::queue::delayed_exchange_unreadable(exchange, &self.queue)));
        }
        locations.queues.retain(|name| *name != self.queue && !mapped.all.contains(*name));
        if !locations.queues.is_empty() {
            // A queue that is no longer listed was deleted with its messages.
            for queue in self.list_resources::<Resource>("queues").await? {
                if locations.queues.contains(queue.name.as_str()) {
                    self.record_unmapped_queue(queue, &mut coverage);
                }
            }
        }
        Ok(coverage)
    }

    fn record_unmapped_queue(&self, queue: Resource, coverage: &mut Coverage) {
        if queue.kind.as_deref() != Some("classic") {
            coverage.max_staleness = coverage.max_staleness.max(QUORUM_STALENESS);
        }
        let is_available = !queue.state.as_deref().is_some_and(|state| UNAVAILABLE_STATES.contains(&state));
        let counts = queue.messages_ready.zip(queue.messages_unacknowledged).filter(|_| is_available);
        let gap = match counts.map(|(ready, unacknowledged)| ready.saturating_add(unacknowledged)) {
            Some(0) => return coverage.empty_locations.push(queue.name),
            Some(_) if queue.kind.as_deref() == Some("stream") => {
                CoverageGap::Unreadable(i18n::queue::stream_backlog_unknown(queue.name, &self.queue))
            }
            Some(count) => CoverageGap::Occupied(i18n::queue::unmapped_queue_occupied(
                queue.name,
                i18n::format_message_count(count),
                &self.queue,
            )),
            None => CoverageGap::Unreadable(i18n::queue::unmapped_depth_unknown(
                queue.name,
                &self.queue,
                i18n::format_or_dash(queue.state.as_ref()),
            )),
        };
        coverage.gaps.push(gap);
    }
}
