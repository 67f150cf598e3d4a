//! The `worker` command: settles claims and runs the scheduled jobs. Any number of workers may run. The oldest
//! healthy one is the leader and runs the jobs; that only saves duplicate work, since every job is idempotent.

mod job_state;
mod outbox;
mod scheduler;
mod settlement_loop;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use outbox::process_outbox;
use scheduler::JobScheduler;
use serde_json::json;
use settlement_loop::run_settlement_loop;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::operations::MaintenanceJobs;
use super::{CampaignRow, NativeShop, NativeWriter, ProcessRole, generate_claim_id};
use crate::audit::{StepReport, WriteAuthorization};
use crate::domain::CampaignId;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n;
use crate::queues::Queue;
use crate::runtime::logging::{ErrorLogger, log_event};
use crate::runtime::supervisor::supervise;
use crate::shop::ShopReader;

/// The base interval of the heartbeat, scheduler and outbox loops.
const TICK_INTERVAL: Duration = Duration::from_millis(400);
/// How long work in progress may take after shutdown starts.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long `--drain` tolerates errors from reading the relay queue's depth. A new queue has no statistics at first.
const QUEUE_DEPTH_TIMEOUT: Duration = Duration::from_secs(30);
/// The heartbeat status of a worker that can reach SQL.
const STATUS_HEALTHY: &str = "able";

pub struct Worker {
    shop: NativeShop,
    writer: NativeWriter,
    jobs: MaintenanceJobs,
    log: ErrorLogger,
    shutdown: CancellationToken,
    /// The current campaigns, whose journals the settlement loop polls.
    campaign_ids: watch::Sender<Arc<[CampaignId]>>,
    is_sql_reachable: AtomicBool,
    is_leader: AtomicBool,
}

fn build_cancellation_error() -> Error {
    Error::new(ErrorKind::Cancelled, i18n::native::drain_cancelled())
}

fn log_step(step: &StepReport) {
    log_event("job", json!(step));
}

impl Worker {
    /// Fails if the config is invalid or the ledger is not migrated. An unreachable store is not an error: the
    /// worker waits for it. Cancelling `stop` starts a graceful shutdown.
    pub async fn new(shop: &NativeShop, log: ErrorLogger, stop: CancellationToken) -> Result<Self> {
        let native = shop.store();
        let authorization = WriteAuthorization::for_service(shop.config(), shop.state())?;
        native.require_migrated_if_reachable().await?;
        Ok(Self {
            shop: shop.clone(),
            writer: native.create_service_writer(&authorization),
            jobs: MaintenanceJobs::new(shop, &authorization),
            log,
            shutdown: stop,
            campaign_ids: watch::Sender::default(),
            is_sql_reachable: AtomicBool::new(true),
            is_leader: AtomicBool::new(false),
        })
    }

    /// Sleeps for `duration`. Returns false, without waiting further, once shutdown has started.
    async fn sleep_unless_shutdown(&self, duration: Duration) -> bool {
        self.shutdown.run_until_cancelled(sleep(duration)).await.is_some()
    }

    /// Returns the queue that `worker.through` names, if claims are relayed through RabbitMQ.
    fn find_relay_queue(&self) -> Option<&Queue> {
        self.shop
            .queues()
            .iter()
            .find(|queue| Some(&queue.config.name) == self.shop.config().worker.transport_queue.as_ref())
    }

    /// Reads the current campaigns, and updates `campaign_ids` and `is_sql_reachable`.
    async fn refresh_campaigns(&self) -> Result<Vec<CampaignRow>> {
        let result = self.writer.list_current_campaigns().await;
        self.is_sql_reachable.store(result.is_ok(), Relaxed);
        let rows = result?;
        self.campaign_ids.send_replace(rows.iter().map(|row| row.id().clone()).collect());
        Ok(rows)
    }

    /// Sends heartbeats and updates `is_leader`. A worker whose heartbeat fails acts as the leader.
    async fn run_heartbeat_loop(&self) {
        // Ids are ordered by time, so the smallest id is the oldest worker's.
        let process_id = generate_claim_id().to_string();
        loop {
            let status = if self.is_sql_reachable.load(Relaxed) { STATUS_HEALTHY } else { "" };
            let workers =
                self.log.ok_or_log(self.writer.send_heartbeat(ProcessRole::Workers, &process_id, status).await);
            let has_older_worker =
                workers.iter().flatten().any(|(id, status)| status == STATUS_HEALTHY && *id < process_id);
            self.is_leader.store(!has_older_worker, Relaxed);
            if !self.sleep_unless_shutdown(TICK_INTERVAL).await {
                // If this fails, the heartbeat expires by itself.
                _ = self.writer.deregister_process(ProcessRole::Workers, &process_id).await;
                return;
            }
        }
    }

    async fn run_scheduler_loop(&self) {
        let mut scheduler = JobScheduler::new(self, false);
        loop {
            let started_at = Instant::now();
            if let Some(rows) = self.log.ok_or_log(self.refresh_campaigns().await)
                && self.is_leader.load(Relaxed)
            {
                self.log.ok_or_log(scheduler.run_round(rows).await);
            }
            let delay = (10 * started_at.elapsed()).clamp(TICK_INTERVAL, 2 * TICK_INTERVAL);
            if !self.sleep_unless_shutdown(delay).await {
                return scheduler.wait_for_jobs().await;
            }
        }
    }

    async fn run_outbox_loop(&self) {
        let mut has_more = false;
        while self.sleep_unless_shutdown(if has_more { Duration::ZERO } else { TICK_INTERVAL / 2 }).await {
            has_more = self.is_leader.load(Relaxed)
                && self.log.ok_or_log(process_outbox(self, TICK_INTERVAL).await) == Some(true);
        }
    }

    async fn has_queue_backlog(&self, drain_started_at: Instant) -> Result<bool> {
        let Some(queue) = self.find_relay_queue() else { return Ok(false) };
        match queue.read_depth().await {
            Err(_) if drain_started_at.elapsed() < QUEUE_DEPTH_TIMEOUT => Ok(true),
            depth => Ok(depth?.backlog() > 0),
        }
    }

    /// Processes the outbox and the jobs until no work is left. Fails with `Cancelled` if shutdown starts first.
    async fn run_until_drained(&self) -> Result<()> {
        let mut scheduler = JobScheduler::new(self, true);
        let started_at = Instant::now();
        while !self.shutdown.is_cancelled() {
            let rows = self.refresh_campaigns().await?;
            let campaign_ids = self.campaign_ids.borrow().clone();
            let backlog = self.writer.scan_backlog(&campaign_ids).await;
            if !backlog.campaigns.is_empty() || backlog.error.is_none() && self.has_queue_backlog(started_at).await? {
                self.sleep_unless_shutdown(TICK_INTERVAL / 20).await;
                continue;
            }
            let had_work = match process_outbox(self, Duration::ZERO).await {
                Ok(true) => Ok(true),
                Ok(false) => scheduler.run_round(rows).await,
                Err(error) => scheduler.run_round(rows).await.and(Err(error)),
            };
            scheduler.wait_for_jobs().await;
            if let Some(failure) = scheduler.first_failure() {
                return Err(Error::failed(i18n::native::job_failed(failure)));
            }
            if !had_work? {
                return backlog.error.or_else(|| scheduler.take_read_error()).map_or(Ok(()), Err);
            }
        }
        Err(build_cancellation_error())
    }

    /// Runs `task` together with the settlement and heartbeat loops. Returns `None` if they have not all ended
    /// within `SHUTDOWN_TIMEOUT` after shutdown starts.
    async fn run_with_background_tasks<T>(&self, task: impl Future<Output = T>) -> Option<T> {
        let settlement = supervise("settle", &self.log, || run_settlement_loop(self));
        let heartbeat = supervise("heartbeat", &self.log, || self.run_heartbeat_loop());
        let mut all_tasks = std::pin::pin!(async { tokio::join!(task, settlement, heartbeat).0 });
        match self.shutdown.run_until_cancelled(&mut all_tasks).await {
            None => timeout(SHUTDOWN_TIMEOUT, all_tasks).await.ok(),
            output => output,
        }
    }

    /// Runs until shutdown, and returns when the work in progress has finished.
    pub async fn run(&self) {
        let scheduler = supervise("campaign jobs", &self.log, || self.run_scheduler_loop());
        let outbox = supervise("dues", &self.log, || self.run_outbox_loop());
        self.run_with_background_tasks(async { tokio::join!(scheduler, outbox) }).await;
    }

    /// Runs until no claim, give-back or job is left.
    pub async fn drain(&self) -> Result<()> {
        let task = async {
            let _shutdown_guard = self.shutdown.clone().drop_guard();
            Box::pin(self.run_until_drained()).await
        };
        self.run_with_background_tasks(task).await.unwrap_or_else(|| Err(build_cancellation_error()))
    }
}
