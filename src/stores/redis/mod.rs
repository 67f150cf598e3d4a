//! A Redis client for a single server, Sentinel, a cluster or twemproxy. It reconnects after a failure or a failover.

mod cluster;
mod connection;
mod error;
mod info;
mod node;
mod scan;
mod sentinel;
mod slot;
mod twemproxy;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use connection::{CommandOrder, Connection, Connector};
use futures_util::future::select_ok;
pub use info::RedisInfo;
pub use node::Node;
use redis::cluster_routing::Slot;
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, ScriptInvocation, Value};
pub use scan::{SCAN_PAGE_SIZE, Scan, ScanEvent, ScanPage, ScanTarget};
pub use slot::build_same_slot_key;

use super::TimeoutCache;
use super::retry::RetryPolicy;
use crate::config::{Endpoint, RedisConfig};
use crate::domain::Timestamp;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, store as message};

const STORE_NAME: &str = "Redis";

/// Clones share one multiplexed connection.
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    connector: Arc<Connector>,
    timeout_cache: TimeoutCache,
    connection: Mutex<Option<Connection>>,
}

impl Redis {
    pub fn new(config: &RedisConfig) -> Result<Self> {
        let endpoint = config.endpoint.clone();
        let connector = Connector::new(config, endpoint.read_ca_certificates()?)
            .map_err(|cause| Error::invalid_input(i18n::labelled("[redis]", endpoint.redact_secrets(cause))))?;
        Ok(Self::from_connector(endpoint, connector.into()))
    }

    fn from_connector(endpoint: Endpoint, connector: Arc<Connector>) -> Self {
        Self(Arc::new(Shared {
            endpoint,
            connector,
            timeout_cache: TimeoutCache::default(),
            connection: Mutex::default(),
        }))
    }

    /// A client for the same Redis with a separate connection, which is driven by the runtime that first uses it.
    pub fn with_new_connection(&self) -> Self {
        Self::from_connector(self.0.endpoint.clone(), self.0.connector.clone())
    }

    /// The canonical address, without credentials.
    pub fn address(&self) -> String {
        self.0.connector.format_address()
    }

    pub fn is_cluster(&self) -> bool {
        matches!(*self.0.connector, Connector::Cluster { .. })
    }

    /// Whether one script may use both keys: they are in one slot, or Redis is not a cluster.
    pub fn is_same_slot(&self, first_key: &[u8], second_key: &[u8]) -> bool {
        !self.is_cluster() || Slot::for_key(first_key) == Slot::for_key(second_key)
    }

    fn lock_connection(&self) -> MutexGuard<'_, Option<Connection>> {
        self.0.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn get_connection(&self) -> Result<Connection, RedisError> {
        {
            let mut cached = self.lock_connection();
            cached.take_if(|connection| self.0.connector.is_stale(connection));
            if let Some(connection) = &*cached {
                return Ok(connection.clone());
            }
        }
        // The lock is not held, because on a hung server each caller would wait for the timeouts of all earlier ones.
        let connection = Box::pin(self.0.connector.connect()).await?;
        Ok(self.lock_connection().get_or_insert(connection).clone())
    }

    async fn send<T, F>(&self, request: impl FnOnce(Connection) -> F) -> Result<T, RedisError>
    where
        F: Future<Output = Result<T, RedisError>>,
    {
        let reply = request(self.get_connection().await?).await;
        // A demoted primary replies READONLY, and its host name may now resolve to the new primary.
        // A cluster connection replaces its connections one node at a time.
        if !self.is_cluster()
            && reply.as_ref().is_err_and(|error| {
                error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
            })
        {
            self.lock_connection().take();
        }
        reply
    }

    fn wrap_replies(&self, values: Vec<Value>) -> Replies {
        Replies { redis: self.clone(), values: values.into_iter() }
    }

    async fn read_pipeline(&self, mut commands: Pipeline, order: CommandOrder) -> Result<Replies> {
        if commands.is_empty() {
            return Ok(self.wrap_replies(Vec::new()));
        }
        let commands = &*commands.ignore_errors();
        Ok(self.wrap_replies(self.send_read(|connection| connection.send_pipeline(commands, order)).await?))
    }

    /// Sends read-only `commands` in order. Each can fail separately, which [`Replies`] reports.
    pub async fn read_in_order(&self, commands: Pipeline) -> Result<Replies> {
        self.read_pipeline(commands, CommandOrder::Sequential).await
    }

    /// Sends read-only `commands` in any order, which on a cluster is much faster than in order.
    pub async fn read_in_any_order(&self, commands: Pipeline) -> Result<Replies> {
        self.read_pipeline(commands, CommandOrder::Any).await
    }

    /// Returns the primaries of a cluster, or one `None` for any other topology.
    pub async fn list_primaries(&self) -> Result<Vec<Option<Node>>> {
        let Some(connection) = self.get_cluster_connection().await? else { return Ok(vec![None]) };
        let slot_map = connection.cluster.refresh_slot_map().await.map_err(|error| self.map_driver_error(error))?;
        Ok(slot_map.primaries.iter().cloned().map(Some).collect())
    }

    /// The cluster node that has `key`; `None` for any other topology.
    pub async fn find_node(&self, key: &str) -> Result<Option<Node>> {
        Ok(self
            .get_cluster_connection()
            .await?
            .and_then(|connection| connection.cluster.get_slot_map().get_owner(key.as_bytes())))
    }

    async fn get_cluster_connection(&self) -> Result<Option<cluster::ClusterConnection>> {
        if !self.is_cluster() {
            return Ok(None);
        }
        match self.get_connection().await.map_err(|error| self.map_driver_error(error))? {
            Connection::Cluster(connection) => Ok(Some(connection)),
            _ => Ok(None),
        }
    }

    /// Sends the read-only `command` to `node` of a cluster. If `node` is `None`, the command is routed by its key.
    pub async fn read_on_node(&self, node: Option<&Node>, command: &Cmd) -> Result<Replies> {
        Ok(self.wrap_replies(vec![self.send_read(|connection| connection.send_to_node(node, command)).await?]))
    }

    /// Sends the keyless `command` to the server that has `key`, even during a slot migration.
    async fn read_on_key_owner(&self, key: &str, command: Cmd) -> Result<Replies> {
        let mut commands = redis::pipe();
        let commands = &*commands.exists(key).add_command(command).ignore_errors();
        let mut values: Vec<_> =
            self.send_read(|connection| connection.send_pipeline(commands, CommandOrder::Sequential)).await?;
        Ok(self.wrap_replies(values.pop().into_iter().collect()))
    }

    async fn send_read<T, F>(&self, request: impl Fn(Connection) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, RedisError>>,
    {
        let read = async {
            // Servers close idle connections, and a read is safe to repeat.
            let reply = RetryPolicy::DROPPED_CONNECTION
                .run_with_retries(RedisError::is_connection_dropped, || self.send(&request))
                .await;
            reply.map_err(|error| self.map_driver_error(error))
        };
        // A cluster tracks timeouts for each node.
        if self.is_cluster() && self.lock_connection().is_some() {
            return read.await;
        }
        self.0.timeout_cache.run_or_fail_fast(read).await
    }

    /// Runs a read-only `script`, which may be retried.
    pub async fn run_read_only_script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        self.send_read(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    pub async fn read<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.read_on_node(None, command).await?.parse_next()
    }

    /// Runs `script` without retrying. After a timeout or a connection error, it may still have run.
    pub async fn run_script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        let reply = self.send(|mut connection| async move { script.invoke_async(&mut connection).await }).await;
        reply.map_err(|error| self.map_driver_error(error))
    }

    /// Sends the write `command` without retrying.
    pub async fn write<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let reply = self.send(|mut connection| async move { command.query_async(&mut connection).await }).await;
        reply.map_err(|error| self.map_driver_error(error))
    }

    /// Checks that every primary responds. A permission error counts as a response.
    pub async fn ping(&self) -> Result<()> {
        let ping = redis::cmd("PING");
        ignore_permission_error(self.send_read(|connection| connection.query_primaries::<()>(&ping)).await).map(drop)
    }

    /// The reply of the first primary, or of the next ones if it fails or is slow.
    async fn read_on_any_primary<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let Some(connection) = self.get_cluster_connection().await? else { return self.read(command).await };
        let slot_map = connection.cluster.get_slot_map();
        let mut requests = Vec::new();
        for (index, node) in (0..).zip(&slot_map.primaries) {
            requests.push(Box::pin(async move {
                tokio::time::sleep(index * cluster::QUERY_STAGGER).await;
                self.read_on_node(Some(node), command).await?.parse_next()
            }));
        }
        select_ok(requests).await.map(|(reply, _)| reply)
    }

    /// Checks that at least one primary responds.
    pub async fn ping_any_primary(&self) -> Result<()> {
        ignore_permission_error(self.read_on_any_primary::<()>(&redis::cmd("PING")).await).map(drop)
    }

    pub async fn read_time(&self) -> Result<Timestamp> {
        let (seconds, micros): (i64, i64) = self.read_on_any_primary(&redis::cmd("TIME")).await?;
        Ok(Timestamp::from_millis(seconds.saturating_mul(1000).saturating_add(micros / 1000)))
    }

    pub async fn read_info(&self) -> Result<RedisInfo> {
        let command = redis::cmd("INFO");
        let texts = self.send_read(|connection| connection.query_primaries::<String>(&command)).await?;
        Ok(RedisInfo::merge_nodes(&texts.iter().map(|text| RedisInfo::parse(text)).collect::<Vec<_>>()))
    }

    /// Starts scanning `target` in a background task.
    pub fn scan(&self, target: ScanTarget) -> Scan {
        Scan::start(self.clone(), target)
    }

    fn map_driver_error(&self, source: RedisError) -> Error {
        error::map_driver_error(source, &self.0.endpoint)
    }
}

/// Converts a permission error in `result` to `None`.
pub fn ignore_permission_error<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::PermissionDenied => Ok(None),
        other => other.map(Some),
    }
}

/// The replies to a pipeline, in order.
pub struct Replies {
    redis: Redis,
    values: std::vec::IntoIter<Value>,
}

impl Replies {
    /// Parses the next reply as `T`. A reply past the end is nil.
    pub fn parse_next<T: FromRedisValue>(&mut self) -> Result<T> {
        match self.values.next().unwrap_or_default() {
            Value::ServerError(error) => Err(self.redis.map_driver_error(error.into())),
            // The parser's own message would quote the value, which may be a message body.
            value => T::from_redis_value(value)
                .map_err(|_| Error::failed(message::odd_reply(STORE_NAME, std::any::type_name::<T>()))),
        }
    }

    /// Parses the next reply as `T`, or returns `None` if it is a `WRONGTYPE` error.
    pub fn parse_next_unless_wrong_type<T: FromRedisValue>(&mut self) -> Result<Option<T>> {
        if matches!(self.values.as_slice().first(), Some(Value::ServerError(error)) if error.code() == "WRONGTYPE") {
            self.values.next();
            return Ok(None);
        }
        self.parse_next().map(Some)
    }
}
