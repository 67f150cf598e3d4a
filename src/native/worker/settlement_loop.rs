//! Moves claims from the journals to the ledger, directly or through RabbitMQ.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;

use super::Worker;
use crate::domain::CampaignId;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n;
use crate::native::{BacklogScan, BatchMessage, ClaimBatch};
use crate::queues::{ClaimTransport, Queue};
use crate::runtime::logging::log_event;

/// A worker that holds journal entries for this long is presumed dead, and another worker takes them over.
const PENDING_ENTRY_TIMEOUT: Duration = Duration::from_secs(8);
/// Fewer than the SQL pool's size, so that connections remain for the scheduled jobs.
const MAX_CONCURRENT_TRANSACTIONS: usize = 5;
/// The bounds of the delay between polls of the journals. It grows with the time since the last claim.
const MIN_POLL_DELAY: Duration = Duration::from_millis(2);
const MAX_POLL_DELAY: Duration = Duration::from_millis(50);
/// A poll of more campaigns than this is followed by a delay of `POLL_IDLE_FACTOR` times its duration.
const MAX_UNTHROTTLED_CAMPAIGNS: usize = 20;
const POLL_IDLE_FACTOR: u32 = 20;
const RETRY_DELAY: Duration = Duration::from_millis(250);
const RESTART_DELAY: Duration = Duration::from_secs(1);

struct JournalActivity {
    /// The campaigns whose journal is being forwarded, and need not be polled.
    active_campaigns: HashSet<CampaignId>,
    last_claim_at: Instant,
}

/// Repeats `attempt` until it succeeds, however long an outage lasts. Fails only with `Cancelled`, at shutdown.
async fn retry_until_shutdown<T, F: Future<Output = Result<T>>>(worker: &Worker, attempt: impl Fn() -> F) -> Result<T> {
    loop {
        if let Some(value) = worker.log.ok_or_log(attempt().await) {
            return Ok(value);
        }
        if !worker.sleep_unless_shutdown(RETRY_DELAY).await {
            return Err(Error::new(ErrorKind::Cancelled, i18n::cancelled()));
        }
    }
}

/// Settles `batches`. Returns the dead letters that could not be written, as when their key's cluster node is
/// unreachable. The caller keeps them for another attempt, so that later claims need not wait.
async fn settle_batches(
    worker: &Worker,
    campaign: &CampaignId,
    batches: &[ClaimBatch],
) -> Result<Option<Vec<ClaimBatch>>> {
    let dead_letters = retry_until_shutdown(worker, || worker.writer.settle_batches(campaign, batches)).await?;
    let Some(causes) = worker.log.ok_or_log(worker.writer.write_dead_letters(campaign, &dead_letters).await) else {
        return Ok(Some(dead_letters.to_batches()));
    };
    for cause in causes {
        log_event("dead_letter", json!({ "campaign": campaign, "cause": cause }));
    }
    Ok(None)
}

/// Reads one page of the journal, and publishes it to `transport` or, without one, settles it. Returns whether it
/// made progress. Redis errors are logged; only an error of `transport` or a shutdown is returned.
async fn forward_entries(
    worker: &Worker,
    campaign: &CampaignId,
    transport: Option<&ClaimTransport<'_>>,
) -> Result<bool> {
    let entries = worker.log.ok_or_log(worker.writer.read_pending_entries(campaign, PENDING_ENTRY_TIMEOUT).await);
    let Some(entries) = entries.filter(|entries| !entries.is_empty()) else { return Ok(false) };
    if let Some(transport) = transport {
        transport.publish_message(&BatchMessage::encode(campaign, &entries.batches)).await?;
    } else if settle_batches(worker, campaign, &entries.batches).await?.is_some() {
        // The entries stay pending, and are read again after `PENDING_ENTRY_TIMEOUT`.
        return Ok(false);
    }
    worker.log.ok_or_log(worker.writer.acknowledge_entries(campaign, &entries).await);
    Ok(true)
}

/// Forwards the entries of every journal until shutdown. The journals are polled, because they are in different
/// cluster slots and no single blocking read can wait on all of them.
async fn forward_journals(worker: &Worker, transport: Option<&ClaimTransport<'_>>) -> Result<()> {
    let activity = Mutex::new(JournalActivity { active_campaigns: HashSet::default(), last_claim_at: Instant::now() });
    let lock_activity = &|| activity.lock().unwrap_or_else(PoisonError::into_inner);
    let transaction_permits = &Semaphore::new(MAX_CONCURRENT_TRANSACTIONS);
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let polling = async move {
        loop {
            let started_at = Instant::now();
            let mut idle_campaigns = worker.campaign_ids.borrow().to_vec();
            idle_campaigns.retain(|campaign| !lock_activity().active_campaigns.contains(campaign));
            let BacklogScan { campaigns, error } = worker.writer.scan_backlog(&idle_campaigns).await;
            let mut delay = match &error {
                Some(_) if !worker.writer.is_cluster() => RETRY_DELAY,
                _ => (lock_activity().last_claim_at.elapsed() / 20).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY),
            };
            if let Some(error) = error {
                worker.log.log_error(error);
            }
            for campaign in campaigns {
                lock_activity().active_campaigns.insert(campaign.clone());
                // Cannot fail: `receiver` outlives this future.
                _ = sender.send(campaign);
            }
            if idle_campaigns.len() > MAX_UNTHROTTLED_CAMPAIGNS {
                delay = delay.max((POLL_IDLE_FACTOR * started_at.elapsed()).min(RETRY_DELAY));
            }
            if !worker.sleep_unless_shutdown(delay).await {
                return Ok(());
            }
        }
    };
    let forward_journal = move |campaign: CampaignId| async move {
        while !worker.shutdown.is_cancelled() {
            let _permit = transaction_permits.acquire().await;
            if !forward_entries(worker, &campaign, transport).await? {
                break;
            }
            lock_activity().last_claim_at = Instant::now();
        }
        lock_activity().active_campaigns.remove(&campaign);
        Ok(())
    };
    let forwarding =
        stream::poll_fn(|context| receiver.poll_recv(context)).map(Ok).try_for_each_concurrent(None, forward_journal);
    tokio::try_join!(polling, forwarding).map(drop)
}

async fn relay_journals(worker: &Worker, queue: &Queue) -> Result<()> {
    forward_journals(worker, Some(&Box::pin(queue.open_transport()).await?)).await
}

/// Settles the claims in `queue`. Dead letters that cannot be written are published to `queue` again.
async fn consume_queue(worker: &Worker, queue: &Queue) -> Result<()> {
    let transport = &Box::pin(queue.open_transport()).await?;
    let mut deliveries = transport.consume_messages().await?;
    while let Some(delivery) = worker.shutdown.run_until_cancelled(deliveries.next()).await.flatten().transpose()? {
        let mut batches_by_campaign = HashMap::<_, Vec<_>>::default();
        for BatchMessage { campaign, batch } in delivery.payloads.iter().map(|payload| BatchMessage::decode(payload)) {
            batches_by_campaign.entry(campaign).or_default().push(batch);
        }
        let settle = |(campaign, batches): (CampaignId, Vec<ClaimBatch>)| async move {
            let Some(dead_letters) = settle_batches(worker, &campaign, &batches).await? else { return Ok(()) };
            worker.sleep_unless_shutdown(RETRY_DELAY).await;
            transport.publish_message(&BatchMessage::encode(&campaign, &dead_letters)).await
        };
        stream::iter(batches_by_campaign).map(Ok).try_for_each_concurrent(MAX_CONCURRENT_TRANSACTIONS, settle).await?;
        transport.acknowledge_batch(&delivery).await?;
    }
    Ok(())
}

/// Runs the task that `start_task` creates, and starts it again whenever it ends before shutdown.
async fn restart_until_shutdown<F: Future<Output = Result<()>>>(worker: &Worker, start_task: impl Fn() -> F) {
    loop {
        let result = start_task().await;
        if worker.shutdown.is_cancelled() {
            return;
        }
        worker.log.ok_or_log(result);
        worker.sleep_unless_shutdown(RESTART_DELAY).await;
    }
}

pub(super) async fn run_settlement_loop(worker: &Worker) {
    match worker.find_relay_queue() {
        None => restart_until_shutdown(worker, || forward_journals(worker, None)).await,
        Some(queue) => {
            let relay = restart_until_shutdown(worker, || relay_journals(worker, queue));
            let consumer = restart_until_shutdown(worker, || consume_queue(worker, queue));
            tokio::join!(relay, consumer);
        }
    }
}
