//! The state that all connections to a cluster share: the slot map, and the nodes that are unreachable.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::select_ok;
use redis::{RedisError, RedisResult, Value};
use tokio::time::{sleep, timeout};

use super::routing::SlotMap;
use crate::i18n::store as message;
use crate::stores::CONNECT_TIMEOUT;
use crate::stores::redis::node::{Node, NodeConnector};

/// The minimum interval between background refreshes of the slot map, and between probes of an unreachable node.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A query that any node can answer goes to the next node after this delay, so that one that hangs does not block it.
pub const QUERY_STAGGER: Duration = Duration::from_millis(50);
/// Longer than a probe can take, so that a failure stays recorded for as long as requests trigger probes.
const FAILURE_TTL: Duration = Duration::from_secs(2 * CONNECT_TIMEOUT.as_secs());

pub struct Cluster {
    pub connector: NodeConnector,
    pub seeds: BTreeSet<Node>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slot_map: Arc<SlotMap>,
    refreshed_at: Option<Instant>,
    failures: HashMap<Node, NodeFailure>,
}

struct NodeFailure {
    cause: String,
    failed_at: Instant,
    probed_at: Instant,
}

impl State {
    fn get_failure(&mut self, node: &Node) -> Option<&mut NodeFailure> {
        self.failures.get_mut(node).filter(|failure| failure.failed_at.elapsed() < FAILURE_TTL)
    }
}

fn build_node_error(Node { host, port }: &Node, cause: &str) -> RedisError {
    std::io::Error::other(message::cluster_node_failed(host, port, cause)).into()
}

impl Cluster {
    pub fn new(connector: NodeConnector, seeds: BTreeSet<Node>) -> Self {
        Self { connector, seeds, state: Mutex::default() }
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_slot_map(&self) -> Arc<SlotMap> {
        self.lock_state().slot_map.clone()
    }

    async fn query_slot_map(&self, node: &Node, delay: Duration) -> RedisResult<SlotMap> {
        sleep(delay).await;
        let mut connection = self.connector.connect(node).await?;
        let ranges: Vec<Vec<Value>> = redis::cmd("CLUSTER").arg("SLOTS").query_async(&mut connection).await?;
        let slot_map = SlotMap::parse(&ranges, node)?;
        if slot_map.primaries.is_empty() {
            return Err(build_node_error(node, &message::no_slots_assigned()));
        }
        Ok(slot_map)
    }

    /// Installs the slot map of the first node that replies.
    pub async fn refresh_slot_map(&self) -> RedisResult<Arc<SlotMap>> {
        let mut nodes: Vec<_> = self.get_slot_map().nodes.union(&self.seeds).cloned().collect();
        // A random order, so that a partitioned node's stale map is not installed every time.
        nodes.sort_by_cached_key(|node| (self.lock_state().get_failure(node).is_some(), rand::random::<u32>()));
        let mut queries = Vec::new();
        for (index, node) in (0..).zip(&nodes) {
            queries.push(Box::pin(self.query_slot_map(node, index * QUERY_STAGGER)));
        }
        let slot_map = Arc::new(select_ok(queries).await?.0);
        self.lock_state().slot_map = slot_map.clone();
        Ok(slot_map)
    }

    /// A refresh that fails keeps the current map, and the next failed request schedules another.
    pub fn schedule_refresh(self: &Arc<Self>) {
        let mut state = self.lock_state();
        if state.refreshed_at.is_none_or(|refreshed_at| refreshed_at.elapsed() > REFRESH_INTERVAL) {
            state.refreshed_at = Some(Instant::now());
            let cluster = self.clone();
            tokio::spawn(async move { cluster.refresh_slot_map().await.is_ok() });
        }
    }

    /// The first primary that is not known to be unreachable.
    pub fn find_reachable_primary(&self) -> Option<Node> {
        let slot_map = self.get_slot_map();
        let reachable = slot_map.primaries.iter().find(|node| self.lock_state().get_failure(node).is_none());
        reachable.or(slot_map.primaries.first()).cloned()
    }

    /// Makes requests to `node` fail immediately until a probe succeeds. Returns an error that names the node.
    pub fn record_failure(self: &Arc<Self>, node: &Node, cause: &RedisError) -> RedisError {
        let cause = cause.to_string();
        let error = build_node_error(node, &cause);
        let now = Instant::now();
        self.lock_state().failures.insert(node.clone(), NodeFailure { cause, failed_at: now, probed_at: now });
        self.schedule_refresh();
        error
    }

    async fn probe_node(self: Arc<Self>, node: Node) {
        let ping = async { redis::cmd("PING").exec_async(&mut self.connector.connect(&node).await?).await };
        let is_reachable = match timeout(CONNECT_TIMEOUT, ping).await {
            Ok(reply) => !reply.is_err_and(|error| error.is_io_error()),
            Err(_) => false,
        };
        let mut state = self.lock_state();
        if is_reachable {
            state.failures.remove(&node);
        } else if let Some(failure) = state.failures.get_mut(&node) {
            failure.failed_at = Instant::now();
        }
    }

    /// Fails if `node` is known to be unreachable, and then probes it and looks for a failover in the background.
    pub fn require_reachable(self: &Arc<Self>, node: &Node) -> RedisResult<()> {
        let mut state = self.lock_state();
        let Some(failure) = state.get_failure(node) else { return Ok(()) };
        let error = build_node_error(node, &failure.cause);
        if failure.probed_at.elapsed() > REFRESH_INTERVAL {
            failure.probed_at = Instant::now();
            drop(state);
            tokio::spawn(self.clone().probe_node(node.clone()));
            self.schedule_refresh();
        }
        Err(error)
    }
}
