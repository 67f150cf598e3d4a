//! Finds and connects to a Redis of any topology.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::io::tcp::TcpSettings;
use redis::{
    Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, IntoConnectionInfo, Pipeline, RedisConnectionInfo,
    RedisFuture, RedisResult, TlsCertificates, Value,
};
use secrecy::ExposeSecret;

use super::cluster::{Cluster, ClusterConnection};
use super::node::{Node, NodeConnector, build_client, open_connection};
use super::sentinel::{PrimaryConnection, Sentinels};
use super::twemproxy;
use crate::config::{Address, RedisConfig, RedisTopology};

/// Opens a [`Connection`] to the configured topology.
pub enum Connector {
    Single(Box<Client>),
    Cluster {
        cluster: Arc<Cluster>,
        /// The lexicographically first configured address, which identifies the cluster.
        first_address: String,
    },
    Sentinel(Arc<Sentinels>),
}

#[derive(Clone)]
pub enum Connection {
    Single(MultiplexedConnection),
    Sentinel(PrimaryConnection),
    Cluster(ClusterConnection),
    Twemproxy(MultiplexedConnection),
}

/// Whether the commands of a pipeline must run in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommandOrder {
    Sequential,
    Any,
}

/// Overrides the credentials in `settings` with those that are `Some`.
fn apply_credentials(
    mut settings: RedisConnectionInfo,
    user: Option<&str>,
    password: Option<&str>,
) -> RedisConnectionInfo {
    if let Some(user) = user {
        settings = settings.set_username(user);
    }
    if let Some(password) = password {
        settings = settings.set_password(password);
    }
    settings
}

fn build_connection_info(url: &Address, user: Option<&str>, password: Option<&str>) -> RedisResult<ConnectionInfo> {
    let info = url.expose_url().clone().into_connection_info()?;
    // twemproxy closes the connection on `CLIENT SETINFO`.
    let settings = apply_credentials(info.redis_settings().clone().set_skip_set_lib_name(), user, password);
    Ok(info.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

fn get_seed_node(info: &ConnectionInfo) -> RedisResult<Node> {
    match info.addr() {
        ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
            Ok(Node { host: host.clone(), port: *port })
        }
        address => Err(std::io::Error::other(crate::i18n::store::cluster_needs_tcp(address)).into()),
    }
}

async fn connect_single(client: &Client) -> RedisResult<Connection> {
    let mut connection = open_connection(client).await?;
    if !twemproxy::is_closed_by_probe(&mut connection).await? {
        return Ok(Connection::Single(connection));
    }
    let is_twemproxy = twemproxy::confirm_twemproxy(client).await?;
    let connection = open_connection(client).await?;
    Ok(if is_twemproxy { Connection::Twemproxy(connection) } else { Connection::Single(connection) })
}

impl Connector {
    pub fn new(config: &RedisConfig, ca_certificates: Option<Vec<u8>>) -> RedisResult<Self> {
        let certificates = ca_certificates.map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem) });
        let user = config.user.as_deref();
        let password = config.endpoint.password();
        let build_node_info = |url| build_connection_info(url, user, password.as_deref());
        Ok(match &config.topology {
            RedisTopology::Single => {
                Self::Single(build_client(build_node_info(&config.endpoint.url)?, &certificates)?.into())
            }
            RedisTopology::Cluster(urls) => {
                let nodes = urls.iter().map(build_node_info).collect::<RedisResult<Vec<_>>>()?;
                let first_address = nodes.iter().map(|node| node.addr().to_string()).min().unwrap_or_default();
                let seeds = nodes.iter().map(get_seed_node).collect::<RedisResult<BTreeSet<_>>>()?;
                let template = build_node_info(&config.endpoint.url)?;
                // Reports an invalid TLS configuration now, rather than on each connect.
                build_client(template.clone(), &certificates)?;
                let cluster = Arc::new(Cluster::new(NodeConnector { template, certificates }, seeds));
                Self::Cluster { cluster, first_address }
            }
            RedisTopology::Sentinel(sentinels) => {
                let sentinel_password = sentinels.password.as_ref().map(ExposeSecret::expose_secret);
                let clients = sentinels
                    .urls
                    .iter()
                    .map(|url| build_client(build_connection_info(url, None, sentinel_password)?, &certificates))
                    .collect::<RedisResult<_>>()?;
                // Credentials in a sentinel's URL are for that sentinel, not for the primary.
                let settings = RedisConnectionInfo::default().set_db(sentinels.database);
                let settings = apply_credentials(settings, user, config.endpoint.explicit_password());
                let template = build_node_info(&config.endpoint.url)?.set_redis_settings(settings);
                let connector = NodeConnector { template, certificates };
                Self::Sentinel(Arc::new(Sentinels::new(clients, sentinels.name.clone(), connector)))
            }
        })
    }

    /// The canonical address, which depends neither on how the config writes it nor on the current primary.
    pub fn format_address(&self) -> String {
        match self {
            Self::Single(client) => format!(
                "redis://{}/{}",
                client.get_connection_info().addr(),
                client.get_connection_info().redis_settings().db()
            ),
            Self::Cluster { first_address, .. } => format!("redis-cluster://{first_address}"),
            Self::Sentinel(sentinels) => {
                format!("redis-sentinel://{}/{}", sentinels.name, sentinels.connector.template.redis_settings().db())
            }
        }
    }

    /// Whether `connection` is to a sentinel-managed primary that has been replaced or demoted.
    pub fn is_stale(&self, connection: &Connection) -> bool {
        let (Self::Sentinel(sentinels), Connection::Sentinel(primary)) = (self, connection) else { return false };
        sentinels.is_stale(&primary.connection, &primary.node)
    }

    pub async fn connect(&self) -> RedisResult<Connection> {
        match self {
            Self::Single(client) => connect_single(client).await,
            Self::Cluster { cluster, .. } => ClusterConnection::connect(cluster).await.map(Connection::Cluster),
            Self::Sentinel(sentinels) => sentinels.connect().await.map(Connection::Sentinel),
        }
    }
}

impl Connection {
    /// Sends `commands` as one pipeline. A cluster and twemproxy have no pipelines across shards, so there each command
    /// is a separate request, sent sequentially or concurrently according to `order`.
    pub async fn send_pipeline(mut self, commands: &Pipeline, order: CommandOrder) -> RedisResult<Vec<Value>> {
        if let Self::Single(connection) | Self::Sentinel(PrimaryConnection { connection, .. }) = &mut self {
            return commands.query_async(connection).await;
        }
        if order == CommandOrder::Any {
            let mut requests = Vec::new();
            for command in commands.cmd_iter() {
                requests.push(self.clone().send_to_node(None, command));
            }
            return try_join_all(requests).await;
        }
        let mut values = Vec::new();
        for command in commands.cmd_iter().collect::<Vec<_>>() {
            values.push(self.req_packed_command(command).await?);
        }
        Ok(values)
    }

    /// Sends `command` to every primary, and returns their replies.
    pub async fn query_primaries<T: FromRedisValue>(mut self, command: &Cmd) -> RedisResult<Vec<T>> {
        let Self::Cluster(connection) = &self else {
            return Ok(vec![command.query_async(&mut self).await?]);
        };
        connection.cluster.schedule_refresh();
        let slot_map = connection.cluster.get_slot_map();
        let mut requests = Vec::new();
        for node in &slot_map.primaries {
            requests.push(self.clone().send_to_node(Some(node), command));
        }
        let replies = try_join_all(requests).await?;
        let mut values = Vec::new();
        for reply in replies {
            values.push(T::from_redis_value(reply.extract_error()?)?);
        }
        Ok(values)
    }

    /// Sends `command` to `node` of a cluster. If `node` is `None`, the command is routed by its key.
    pub async fn send_to_node(mut self, node: Option<&Node>, command: &Cmd) -> RedisResult<Value> {
        match (&mut self, node) {
            (Self::Cluster(connection), Some(node)) => connection.send_to_node(node.clone(), command).await,
            _ => self.req_packed_command(command).await,
        }
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(connection) | Self::Sentinel(PrimaryConnection { connection, .. }) => {
                connection.req_packed_command(command)
            }
            Self::Cluster(connection) => Box::pin(connection.send(command)),
            Self::Twemproxy(connection) => Box::pin(twemproxy::send_if_supported(connection, command)),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(connection) | Self::Sentinel(PrimaryConnection { connection, .. }) => {
                connection.req_packed_commands(commands, offset, count)
            }
            _ => Box::pin(self.clone().send_pipeline(commands, CommandOrder::Sequential)),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(connection)
            | Self::Sentinel(PrimaryConnection { connection, .. })
            | Self::Twemproxy(connection) => connection.get_db(),
            Self::Cluster(_) => 0,
        }
    }
}
