//! Finds the primary through Redis Sentinel, and verifies its role.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, select_ok};
use redis::aio::MultiplexedConnection;
use redis::{Client, FromRedisValue, RedisResult, Value};
use tokio::time::timeout;

use super::node::{Node, NodeConnector, open_connection};
use crate::i18n::store as message;

/// The time limit for the other sentinels after the first reply, which bounds the delay that a hung sentinel causes.
const OTHER_SENTINELS_TIMEOUT: Duration = Duration::from_millis(200);

/// How often the sentinels are queried, because a replaced primary may continue to accept writes.
const PRIMARY_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Sentinels {
    clients: Vec<Client>,
    pub name: String,
    pub connector: NodeConnector,
    /// Shared by all connections, so that they switch to a new primary together.
    state: Mutex<PrimaryState>,
}

/// The primary according to one sentinel. The derived order compares `epoch` first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SentinelReply {
    /// The number of the last failover that the sentinel knows.
    epoch: u64,
    primary: Node,
}

/// A connection to the node that was the primary when it was opened.
#[derive(Clone)]
pub struct PrimaryConnection {
    pub connection: MultiplexedConnection,
    pub node: Node,
}

struct PrimaryState {
    /// `None` while the node that the sentinels name is a replica.
    node: Option<Node>,
    checked_at: Instant,
}

/// `HELLO` needs no ACL permission, whereas `ROLE` is in `@dangerous`. `ROLE` is for servers without `HELLO`.
async fn is_primary(connection: &mut MultiplexedConnection) -> RedisResult<bool> {
    let role = match redis::cmd("HELLO").query_async::<HashMap<String, Value>>(connection).await {
        Err(error) if error.is_io_error() => return Err(error),
        Ok(mut fields) if fields.contains_key("role") => fields.remove("role"),
        _ => redis::cmd("ROLE").query_async::<Vec<Value>>(connection).await?.into_iter().next(),
    };
    Ok(role.map(String::from_redis_value).transpose()?.as_deref() == Some("master"))
}

impl Sentinels {
    pub fn new(clients: Vec<Client>, name: String, connector: NodeConnector) -> Self {
        Self { clients, name, connector, state: Mutex::new(PrimaryState { node: None, checked_at: Instant::now() }) }
    }

    async fn query_sentinel(&self, sentinel: &Client) -> RedisResult<SentinelReply> {
        let mut commands = redis::pipe();
        commands.cmd("SENTINEL").arg("MASTER").arg(&self.name);
        commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
        let (details, address): (RedisResult<HashMap<String, String>>, _) =
            commands.ignore_errors().query_async(&mut open_connection(sentinel).await?).await?;
        // If `SENTINEL MASTER` is denied, the address is still usable, with the lowest epoch.
        let epoch = details.ok().and_then(|details| details.get("config-epoch")?.parse().ok()).unwrap_or(0);
        let Some((host, port)) = address else {
            return Err(std::io::Error::other(message::unknown_primary(&self.name)).into());
        };
        Ok(SentinelReply { epoch, primary: Node { host, port } })
    }

    /// Returns the primary with the highest epoch, because a partitioned sentinel continues to report the old one.
    /// After one sentinel replies, the errors and timeouts of the others are ignored.
    async fn find_primary(&self) -> RedisResult<Node> {
        let queries: Vec<_> = self.clients.iter().map(|sentinel| Box::pin(self.query_sentinel(sentinel))).collect();
        let (first_reply, pending) = select_ok(queries).await?;
        let pending: Vec<_> = pending.into_iter().map(|query| timeout(OTHER_SENTINELS_TIMEOUT, query)).collect();
        Ok(join_all(pending).await.into_iter().flatten().flatten().fold(first_reply, Ord::max).primary)
    }

    fn lock_state(&self) -> MutexGuard<'_, PrimaryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn connect(&self) -> RedisResult<PrimaryConnection> {
        let node = self.find_primary().await?;
        let mut connection = self.connector.connect(&node).await?;
        if !is_primary(&mut connection).await? {
            self.lock_state().node = None;
            return Err(std::io::Error::other(message::primary_is_replica(&self.name, &node.host, node.port)).into());
        }
        self.lock_state().node = Some(node.clone());
        Ok(PrimaryConnection { connection, node })
    }

    /// An error leaves the state unchanged: the requests on `connection` report their own.
    async fn recheck_primary(self: Arc<Self>, mut connection: MultiplexedConnection, node: Node) {
        let check_address = async {
            if let Ok(primary) = self.find_primary().await
                && primary != node
            {
                self.lock_state().node = Some(primary);
            }
        };
        let check_role = async {
            if matches!(is_primary(&mut connection).await, Ok(false)) {
                self.lock_state().node.take_if(|primary| *primary == node);
            }
        };
        tokio::join!(check_address, check_role);
    }

    /// Whether `node` has been replaced or demoted. Both are checked in the background.
    pub fn is_stale(self: &Arc<Self>, connection: &MultiplexedConnection, node: &Node) -> bool {
        let mut state = self.lock_state();
        if state.node.as_ref() != Some(node) {
            return true;
        }
        if state.checked_at.elapsed() > PRIMARY_CHECK_INTERVAL {
            state.checked_at = Instant::now();
            tokio::spawn(self.clone().recheck_primary(connection.clone(), node.clone()));
        }
        false
    }
}
