//! A RabbitMQ queue. It is read through both the management API and AMQP, because each alone can report a non-empty
//! queue as empty.

mod coverage;
mod dead_letters;
mod properties;
mod routing_key;
mod topology;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lapin::options::QueueDeclareOptions;
use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties};
use reqwest::StatusCode;
use serde_json::Value;
use tokio::sync::Mutex;
pub use transport::{ClaimTransport, DeliveryBatch};

use super::{Coverage, QueueDepth, QueueReader};
use crate::config::{Endpoint, QueueConfig};
use crate::error::{Error, Result, StoreKind};
use crate::i18n::{self, store as message};
use crate::stores::http::{HttpClient, build_authenticated_get};
use crate::stores::{RESPONSE_TIMEOUT, TimeoutCache, build_timeout_error, build_unreachable_error};

const STORE_NAME: &str = "RabbitMQ";
const DEFAULT_EXCHANGE: &str = "";
/// The maximum age of a quorum queue's depth, which the broker refreshes every five seconds.
const QUORUM_STALENESS: Duration = Duration::from_secs(6);
/// The broker requeues the messages of a hung worker after two missed heartbeats.
const HEARTBEAT_SECONDS: u16 = 5;

// AMQP reply codes.
const REPLY_SUCCESS: u16 = 200;
const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;

pub(super) struct RabbitMq {
    http: HttpClient,
    amqp: Endpoint,
    management: Endpoint,
    queue: String,
    config: QueueConfig,
    /// The connection for depth readings.
    connection: Mutex<Option<Arc<Connection>>>,
    topology: Mutex<Option<coverage::CachedTopology>>,
    timeout_cache: TimeoutCache,
}

struct ManagementResponse {
    status: StatusCode,
    body: Value,
}

/// The virtual host in the URL of `amqp`, or the default one.
fn get_vhost(amqp: &Endpoint) -> String {
    amqp.url.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("/").to_owned()
}

/// The AMQP reply code of `error`, or `None` if the broker did not send it.
fn get_reply_code(error: &lapin::Error) -> Option<u16> {
    match error.kind() {
        lapin::ErrorKind::ProtocolError(error) => Some(error.get_id()),
        _ => None,
    }
}

impl RabbitMq {
    pub fn new(http: HttpClient, amqp: Endpoint, management: Endpoint, queue: String, config: &QueueConfig) -> Self {
        Self {
            http,
            amqp,
            management,
            queue,
            config: config.clone(),
            connection: Mutex::default(),
            topology: Mutex::default(),
            timeout_cache: TimeoutCache::default(),
        }
    }

    fn build_missing_queue_error(&self) -> Error {
        Error::failed(message::rabbit_queue_missing(&self.queue, get_vhost(&self.amqp)))
    }

    /// Runs `call` with a timeout, because a call to a blocked or unresponsive broker never fails by itself.
    /// Any error except a missing queue discards the connection for depth readings.
    async fn call_amqp<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> Result<T> {
        let error = match tokio::time::timeout(RESPONSE_TIMEOUT, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if get_reply_code(&error) == Some(NOT_FOUND) => return Err(self.map_driver_error(error)),
            Ok(Err(error)) => self.map_driver_error(error),
            Err(_) => {
                build_timeout_error(STORE_NAME, self.amqp.url.origin(), RESPONSE_TIMEOUT).with_origin(StoreKind::Amqp)
            }
        };
        self.connection.lock().await.take();
        Err(error)
    }

    fn map_driver_error(&self, source: lapin::Error) -> Error {
        let error = match get_reply_code(&source) {
            Some(NOT_FOUND) => self.build_missing_queue_error(),
            Some(_) => Error::failed(message::rejected(STORE_NAME, self.amqp.redact_secrets(&source))),
            None => build_unreachable_error(STORE_NAME, self.amqp.url.origin(), self.amqp.redact_secrets(&source)),
        };
        error.with_origin(StoreKind::Amqp).with_source(source)
    }

    async fn connect(&self) -> Result<Connection> {
        let mut uri: AMQPUri = self
            .amqp
            .url
            .expose_url()
            .as_str()
            .parse()
            .map_err(|cause: String| Error::invalid_input(self.amqp.redact_secrets(cause)))?;
        uri.vhost = get_vhost(&self.amqp);
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        if let Some(password) = self.amqp.password() {
            uri.authority.userinfo.password = password.into_owned();
        }
        let tls = OwnedTLSConfig {
            identity: None,
            cert_chain: self.amqp.read_ca_certificates()?.map(|pem| String::from_utf8_lossy(&pem).into_owned()),
        };
        let properties = ConnectionProperties::default().with_connection_name("flashops".into());
        let handshake = Box::pin(async {
            Connection::connect_uri_with_config(uri, properties, tls, lapin::runtime::default_runtime()?).await
        });
        self.call_amqp(handshake).await.map_err(|error| {
            // During the handshake this code means invalid credentials. Later it means a missing permission.
            let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref());
            if source.and_then(get_reply_code) == Some(ACCESS_REFUSED) {
                error.with_context(|_| message::bad_login(STORE_NAME, self.amqp.url.origin()))
            } else {
                error
            }
        })
    }

    /// Opens a channel on the connection for depth readings. Each use needs its own, because any error closes one.
    async fn open_channel(&self) -> Result<Channel> {
        let cached = self.connection.lock().await.clone().filter(|connection| connection.status().connected());
        let connection = match cached {
            Some(connection) => connection,
            None => {
                let connection = Arc::new(self.connect().await?);
                self.connection.lock().await.insert(connection).clone()
            }
        };
        self.call_amqp(connection.create_channel()).await
    }

    async fn declare_passively(&self) -> Result<lapin::Queue> {
        let channel = self.open_channel().await?;
        let options = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        let declare = channel.queue_declare(self.queue.as_str().into(), options, Default::default());
        let queue = self.call_amqp(declare).await?;
        self.call_amqp(channel.close(REPLY_SUCCESS, "".into())).await?;
        Ok(queue)
    }

    /// Sends a GET request to the management API. `path` holds the segments after `/api`.
    async fn query_management(&self, path: &[&str], query: &[(&str, &str)]) -> Result<ManagementResponse> {
        let mut url = self.management.url.expose_url().clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("api").extend(path);
        }
        url.query_pairs_mut().extend_pairs(query);
        let credentials = if self.management.user().is_empty() { &self.amqp } else { &self.management };
        let address = self.management.url.to_string();
        let build_request = |client: &_| match build_authenticated_get(client, url, credentials) {
            // These are the credentials of an AMQP URL that has none.
            request if credentials.user().is_empty() => request.basic_auth("guest", Some("guest")),
            request => request,
        };
        let (status, body) = self.http.send_request(STORE_NAME, &address, build_request).await?;
        match (status, serde_json::from_slice(&body)) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                Err(Error::failed(message::rabbit_needs_tag(address)))
            }
            (StatusCode::NOT_FOUND, Ok(_)) if path[0] == "queues" => Err(self.build_missing_queue_error()),
            (StatusCode::OK, Ok(body)) => Ok(ManagementResponse { status, body }),
            (StatusCode::SERVICE_UNAVAILABLE, Ok(body)) if path[0] == "health" => {
                Ok(ManagementResponse { status, body })
            }
            (StatusCode::OK, Err(_)) => Err(Error::failed(message::odd_reply(STORE_NAME, address))),
            _ => Err(Error::failed(message::http_status(address, status))),
        }
    }

    /// Returns the queue's arguments and statistics from the management API.
    async fn read_queue_details(&self) -> Result<Value> {
        Ok(self.query_management(&["queues", &get_vhost(&self.amqp), &self.queue], &[]).await?.body)
    }

    /// Returns why the broker is blocking publishers, or `None` if it is not.
    async fn read_blocked_reason(&self) -> Result<Option<String>> {
        let (alarms, connections) = tokio::try_join!(
            self.query_management(&["health", "checks", "alarms"], &[]),
            self.query_management(&["connections"], &[("columns", "state")])
        )?;
        let connections = connections.body.as_array().into_iter().flatten();
        let blocked_count = connections.filter(|connection| connection["state"] == "blocked").count();
        let mut reasons = Vec::new();
        reasons.extend((alarms.status != StatusCode::OK).then(message::rabbit_alarm));
        reasons.extend((blocked_count > 0).then(|| message::rabbit_blocked(blocked_count)));
        Ok((!reasons.is_empty()).then(|| i18n::format_list(reasons)))
    }

    async fn query_depth(&self) -> Result<QueueDepth> {
        let details = self.read_queue_details().await?;
        // Only the list endpoint bypasses the statistics store on every version, and so is current for a classic queue.
        let list_query = [
            ("page", "1"),
            ("page_size", "500"),
            ("name", &self.queue),
            ("disable_stats", "true"),
            ("enable_queue_totals", "true"),
        ];
        let vhost = get_vhost(&self.amqp);
        let list_path = ["queues", &vhost];
        let (list, declaration, blocked_reason) = tokio::try_join!(
            self.query_management(&list_path, &list_query),
            self.declare_passively(),
            self.read_blocked_reason()
        )?;
        let list_item = list.body["items"].as_array().into_iter().flatten().find(|item| item["name"] == *self.queue);
        let get_count = |name: &str| {
            let count = list_item.and_then(|item| item[name].as_u64()).or(details[name].as_u64());
            count.ok_or_else(|| Error::failed(message::rabbit_no_depth(&self.queue)))
        };
        let get_total = |name: &str| details["message_stats"][name].as_u64();
        let is_current = list_item.is_some() && details["type"] == "classic";
        let consumers = details["consumer_details"].as_array().into_iter().flatten();
        Ok(QueueDepth {
            ready_count: get_count("messages_ready")?.max(declaration.message_count().into()),
            unacknowledged_count: Some(get_count("messages_unacknowledged")?),
            consumer_count: Some(declaration.consumer_count().into()),
            prefetch_count: consumers.filter_map(|consumer| consumer["prefetch_count"].as_u64()).max(),
            enqueued_total: get_total("publish"),
            // A total is absent until its first event.
            dequeued_total: get_total("publish")
                .map(|_| ["ack", "deliver_no_ack", "get_no_ack"].into_iter().filter_map(get_total).sum()),
            blocked_reason,
            max_staleness: if is_current { Duration::ZERO } else { QUORUM_STALENESS },
            ..QueueDepth::default()
        })
    }
}

#[async_trait]
impl QueueReader for RabbitMq {
    async fn read_depth(&self) -> Result<QueueDepth> {
        self.timeout_cache.run_or_fail_fast(self.query_depth()).await
    }

    async fn read_coverage(&self, mapped_queues: &[&QueueConfig]) -> Result<Coverage> {
        self.timeout_cache.run_or_fail_fast(Box::pin(self.query_coverage(mapped_queues))).await
    }
}
