//! Sends commands to a Redis Cluster, so that an unreachable node affects only its own slots.
//!
//! The `redis` crate's cluster client cannot provide that. It dispatches no request while it refreshes its slot
//! map, which waits for every node, and it loads a script on all nodes or fails. It also resends a command whose
//! reply was lost, which this module never does.

mod routing;
mod topology;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, RedisResult, Value};
use routing::{get_routing_key, parse_redirect};
use tokio::sync::OnceCell;
pub use topology::{Cluster, QUERY_STAGGER};

use super::node::Node;
use crate::i18n::store as message;
use crate::stores::retry::RetryPolicy;

type LazyConnection = Arc<OnceCell<MultiplexedConnection>>;

/// One connection to each node, opened on first use. Clones share the connections.
#[derive(Clone)]
pub struct ClusterConnection {
    pub cluster: Arc<Cluster>,
    connections: Arc<Mutex<HashMap<Node, LazyConnection>>>,
    /// The node of this clone's previous command. A command without a key goes there too, so `SCRIPT LOAD`
    /// reaches the node that replied `NOSCRIPT`.
    previous_node: Option<Node>,
}

impl ClusterConnection {
    pub async fn connect(cluster: &Arc<Cluster>) -> RedisResult<Self> {
        if cluster.get_slot_map().primaries.is_empty() {
            cluster.refresh_slot_map().await?;
        }
        Ok(Self { cluster: cluster.clone(), connections: Arc::default(), previous_node: None })
    }

    fn lock_connections(&self) -> MutexGuard<'_, HashMap<Node, LazyConnection>> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn open_connection(&self, node: &Node) -> RedisResult<MultiplexedConnection> {
        // Requests that waited for a failed attempt must not each repeat it.
        self.cluster.require_reachable(node)?;
        match Box::pin(self.cluster.connector.connect(node)).await {
            Err(error) if error.is_io_error() => Err(self.cluster.record_failure(node, &error)),
            result => result,
        }
    }

    /// `is_asking` prefixes the command with `ASKING`, as the target of an `ASK` redirect requires.
    async fn send_once(&self, node: &Node, command: &Cmd, is_asking: bool) -> RedisResult<Value> {
        self.cluster.require_reachable(node)?;
        let cell = self.lock_connections().entry(node.clone()).or_default().clone();
        let mut connection = cell.get_or_try_init(|| self.open_connection(node)).await?.clone();
        let reply = if is_asking {
            let mut pipeline = redis::pipe();
            pipeline.cmd("ASKING").add_command(command.clone());
            let replies = connection.req_packed_commands(&pipeline, 0, 2).await;
            replies.map(|mut replies| replies.pop().unwrap_or(Value::Nil))
        } else {
            connection.req_packed_command(command).await
        };
        reply.map_err(|error| {
            self.lock_connections().retain(|_, other| !Arc::ptr_eq(other, &cell));
            // A closed connection may only have been idle, so the next request reconnects.
            if error.is_timeout() { self.cluster.record_failure(node, &error) } else { error }
        })
    }

    /// Follows redirects from `node`. It retries only after a reply which proves that the command did not run.
    pub async fn send_to_node(&mut self, mut node: Node, command: &Cmd) -> RedisResult<Value> {
        let mut is_asking = false;
        let mut delays = RetryPolicy::SLOT_MIGRATION.iter_delays();
        loop {
            let reply = self.send_once(&node, command, is_asking).await?;
            self.previous_node = Some(node.clone());
            let Value::ServerError(error) = &reply else { return Ok(reply) };
            if matches!(error.code(), "MOVED" | "CLUSTERDOWN" | "READONLY") {
                self.cluster.schedule_refresh();
            }
            // A redirect counts as a retry, but is followed without the delay.
            let Some(delay) = delays.next() else { return Ok(reply) };
            match error.code() {
                code @ ("MOVED" | "ASK")
                    if let Some(target) = error.details().and_then(|detail| parse_redirect(detail, &node)) =>
                {
                    is_asking = code == "ASK";
                    node = target;
                }
                "TRYAGAIN" => tokio::time::sleep(delay).await,
                _ => return Ok(reply),
            }
        }
    }

    pub async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        let node = match get_routing_key(command) {
            Some(key) => self.cluster.get_slot_map().get_owner(key),
            None => self.previous_node.clone(),
        };
        // Any node redirects, or reports that the slot is not served.
        let node = node.or_else(|| self.cluster.find_reachable_primary());
        self.send_to_node(node.ok_or_else(|| std::io::Error::other(message::no_slots_assigned()))?, command).await
    }
}
