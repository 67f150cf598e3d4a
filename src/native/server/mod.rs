//! The `serve` command: the sale API.

mod admission;
mod authentication;
mod batch_queue;
mod batcher;
mod block_filter;
mod campaign_cache;
mod circuit_breaker;
mod metrics;
mod requested_ids;
mod response;
mod routes;
mod runtime_pool;
mod status_poller;

use std::sync::Arc;
use std::time::Duration;

use admission::AdmissionControl;
use authentication::Authenticator;
use campaign_cache::CampaignCache;
use circuit_breaker::CircuitBreaker;
use metrics::ClaimMetrics;
use response::ApiError;
use routes::ConnectionHandler;
pub use runtime_pool::RuntimePool;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{ClaimStats, NativeShop, NativeWriter, ProcessRole, generate_claim_id};
use crate::audit::WriteAuthorization;
use crate::config::ServeConfig;
use crate::error::Result;
use crate::runtime::http_server;
use crate::runtime::logging::ErrorLogger;
use crate::runtime::supervisor::supervise;
use crate::shop::ShopReader;
use crate::stores::http::raise_open_file_limit;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// A runtime of the pool, and the Redis connection over which it sends its claims.
#[derive(Clone)]
struct RuntimeWriter {
    runtime: Handle,
    writer: NativeWriter,
}

/// The store handles that the routes and the background tasks share.
#[derive(Clone)]
struct ServerContext {
    writer: NativeWriter,
    /// Indexed by `RuntimeIndex`.
    runtime_writers: Arc<[RuntimeWriter]>,
    breaker: CircuitBreaker,
    log: ErrorLogger,
}

pub struct Server {
    config: ServeConfig,
    context: ServerContext,
    authenticator: Authenticator,
    admission: AdmissionControl,
    campaigns: CampaignCache,
    metrics: ClaimMetrics,
    shutdown: CancellationToken,
    runtimes: RuntimePool,
    /// Runs all SQL work, because pooled SQL connections outlive `runtimes`.
    main_runtime: Handle,
}

impl Server {
    /// Fails if the config is invalid or the ledger is not migrated. An unreachable store is not an error: the
    /// server waits for it. Cancelling `stop` starts a graceful shutdown.
    pub async fn new(shop: &NativeShop, log: ErrorLogger, stop: CancellationToken) -> Result<Self> {
        let config = shop.config().serve.clone();
        let native = shop.store();
        let writer = native.create_service_writer(&WriteAuthorization::for_service(shop.config(), shop.state())?);
        let authenticator = Authenticator::new(&config)?;
        native.require_migrated_if_reachable().await?;
        raise_open_file_limit();
        let runtimes = RuntimePool::start()?;
        let connect =
            |runtime: &Handle| RuntimeWriter { runtime: runtime.clone(), writer: writer.with_new_connection() };
        let runtime_writers = runtimes.handles().iter().map(connect).collect();
        let breaker = CircuitBreaker::new(writer.is_cluster());
        Ok(Self {
            context: ServerContext { writer, runtime_writers, breaker, log },
            authenticator,
            admission: AdmissionControl::new(&config),
            campaigns: CampaignCache::new(config.limits.backlog, shop.config().worker.transport_queue.is_some()),
            metrics: ClaimMetrics::default(),
            shutdown: stop,
            runtimes,
            main_runtime: Handle::current(),
            config,
        })
    }

    /// Runs `task` on the main runtime. An error is logged; an error or a panic becomes `Unavailable`.
    async fn run_on_main_runtime<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, ApiError> {
        let result = AbortOnDropHandle::new(self.main_runtime.spawn(task)).await.map_err(|_| ApiError::Unavailable)?;
        self.context.log.ok_or_log(result).ok_or(ApiError::Unavailable)
    }

    /// Publishes this server's heartbeat and claim statistics to Redis until `stopped` is cancelled.
    /// `published_stats` holds the totals that have already been sent.
    async fn run_heartbeat_loop(&self, published_stats: &Mutex<ClaimStats>, stopped: &CancellationToken) {
        let ServerContext { writer, log, .. } = &self.context;
        let process_id = generate_claim_id();
        let mut published_stats = published_stats.lock().await;
        loop {
            let is_last = stopped.is_cancelled();
            let current = self.metrics.collect_stats();
            // After a failed write, the increments are dropped rather than possibly added twice.
            let previous = std::mem::replace(&mut *published_stats, current.clone());
            log.ok_or_log(writer.add_stats(&current, &previous).await);
            if is_last {
                // If this fails, the heartbeat expires by itself.
                _ = writer.deregister_process(ProcessRole::Servers, process_id.as_str()).await;
                return;
            }
            let status = format!("{} {}", self.admission.in_flight().used_count(), self.config.limits.in_flight);
            log.ok_or_log(writer.send_heartbeat(ProcessRole::Servers, process_id.as_str(), &status).await);
            self.metrics.set_shop_stats(log.ok_or_log(writer.read_stats().await));
            stopped.run_until_cancelled(tokio::time::sleep(HEARTBEAT_INTERVAL)).await;
        }
    }

    /// Starts the circuit breaker's probe, the campaign refresh and the rate limit pruning. Dropping the set ends them.
    fn spawn_background_tasks(self: &Arc<Self>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        let server = self.clone();
        tasks.spawn(async move {
            let context = &server.context;
            supervise("breaker", &context.log, || context.breaker.run_probe_loop(context)).await;
        });
        let server = self.clone();
        tasks.spawn(async move {
            let context = &server.context;
            supervise("campaign refresh", &context.log, || server.campaigns.run_refresh_loop(context)).await;
        });
        let server = self.clone();
        tasks.spawn(async move {
            supervise("rate limit pruning", &server.context.log, || server.admission.run_prune_loop()).await;
        });
        tasks
    }

    /// Serves requests until shutdown, and returns when the requests in flight have been answered.
    pub async fn run(self, listener: TcpListener) {
        let server = Arc::new(self);
        let _background_tasks = server.spawn_background_tasks();
        let stopped = CancellationToken::new();
        let heartbeat = tokio::spawn({
            let server = server.clone();
            let stopped = stopped.clone();
            async move {
                // Declared outside the supervised task, so that a restart adds no count twice.
                let published_stats = Mutex::default();
                let start_loop = || server.run_heartbeat_loop(&published_stats, &stopped);
                supervise("heartbeat", &server.context.log, start_loop).await;
            }
        });
        let create_handler = |peer, runtime_index| {
            let handler = Arc::new(ConnectionHandler::new(server.clone(), peer, runtime_index));
            move |request| handler.clone().handle_request(request)
        };
        let runtimes = server.runtimes.handles();
        http_server::serve(listener, runtimes, server.config.client_timeout, server.shutdown.clone(), create_handler)
            .await;
        stopped.cancel();
        // The last heartbeat is optional: an unreachable Redis must not delay the exit.
        _ = tokio::time::timeout(2 * HEARTBEAT_INTERVAL, heartbeat).await;
    }
}
