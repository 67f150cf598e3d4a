//! Opens connections to single Redis nodes.

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, RedisResult, TlsCertificates};

use crate::stores::{CONNECT_TIMEOUT, RESPONSE_TIMEOUT};

/// The TCP address of one Redis server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node {
    pub host: String,
    pub port: u16,
}

pub fn build_client(info: ConnectionInfo, certificates: &Option<TlsCertificates>) -> RedisResult<Client> {
    match certificates {
        Some(certificates) => Client::build_with_tls(info, certificates.clone()),
        None => Client::open(info),
    }
}

pub async fn open_connection(client: &Client) -> RedisResult<MultiplexedConnection> {
    let timeouts = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT));
    Box::pin(client.get_multiplexed_async_connection_with_config(&timeouts)).await
}

/// Connects to the nodes whose addresses a sentinel or a cluster reports.
pub struct NodeConnector {
    /// The credentials and the TLS mode. Its address is replaced by the node's.
    pub template: ConnectionInfo,
    pub certificates: Option<TlsCertificates>,
}

impl NodeConnector {
    pub async fn connect(&self, node: &Node) -> RedisResult<MultiplexedConnection> {
        let Node { host, port } = node.clone();
        let address = match self.template.addr() {
            ConnectionAddr::TcpTls { .. } => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            _ => ConnectionAddr::Tcp(host, port),
        };
        open_connection(&build_client(self.template.clone().set_addr(address), &self.certificates)?).await
    }
}

/// The argument of `command` at `index`. Index 0 is the command's name.
pub fn get_argument(command: &redis::Cmd, index: usize) -> Option<&[u8]> {
    match command.args_iter().nth(index)? {
        redis::Arg::Simple(argument) => Some(argument),
        _ => None,
    }
}

pub fn get_command_name(command: &redis::Cmd) -> String {
    get_argument(command, 0).map_or_else(String::new, |name| String::from_utf8_lossy(name).to_ascii_uppercase())
}
