//! Batches one campaign's claims. Each runtime has at most one batch in flight to Redis; claims that
//! arrive in the meantime form the next batch.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::batch_queue::{BatchQueue, ClaimResultHandle, PendingBatch};
use super::{RuntimeWriter, ServerContext};
use crate::domain::{CampaignId, Timestamp};
use crate::native::{Claim, ClaimResult};
use crate::runtime::http_server::RuntimeIndex;
use crate::runtime::supervisor::supervise;

/// How long a sold-out result is reused without asking Redis again.
const SOLD_OUT_TTL: Duration = Duration::from_millis(300);
/// A batch of this size is sent without waiting for more claims, since a larger one saves Redis little work.
const TARGET_BATCH_SIZE: usize = 200;

/// The state that all shards of a batcher share.
#[derive(Default)]
struct SharedState {
    /// When the last batch that found the campaign sold out was sent, in Unix milliseconds; zero if there is none.
    sold_out_at_ms: AtomicI64,
    max_backlog: AtomicU64,
}

/// The part of a batcher that runs on one runtime.
struct BatcherShard {
    queue: Mutex<BatchQueue>,
    batch_started: Notify,
    campaign: CampaignId,
    /// Its `writer` is the runtime's own Redis connection.
    context: ServerContext,
    shared: Arc<SharedState>,
}

impl BatcherShard {
    fn lock_queue(&self) -> MutexGuard<'_, BatchQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send_batch(&self, batch: PendingBatch) {
        let ServerContext { writer, breaker, log, .. } = &self.context;
        let sent_at = Timestamp::now();
        let request = writer.submit_claims(&self.campaign, batch.claims(), self.shared.max_backlog.load(Relaxed));
        // Without a reply, dropping `batch` fails its requests.
        let Some(reply) = breaker.run_if_closed(request).await.and_then(|result| log.ok_or_log(result)) else { return };
        if !reply.remaining.is_positive() && reply.results.contains(&ClaimResult::SoldOut) {
            self.shared.sold_out_at_ms.store(sent_at.as_millis(), Relaxed);
        }
        batch.complete(reply.results);
    }

    /// Yields while the oldest batch keeps growing, so that the runtime first reads the requests that have
    /// already reached its sockets.
    async fn wait_for_batch_to_fill(&self) {
        let mut previous_size = 0;
        loop {
            let size = self.lock_queue().oldest_batch_size();
            if size <= previous_size || size >= TARGET_BATCH_SIZE {
                return;
            }
            previous_size = size;
            tokio::task::yield_now().await;
        }
    }

    async fn run_send_loop(&self) {
        loop {
            self.wait_for_batch_to_fill().await;
            let oldest = self.lock_queue().pop_oldest();
            match oldest {
                Some(batch) => self.send_batch(batch).await,
                None => self.batch_started.notified().await,
            }
        }
    }

    async fn run_supervised(self: Arc<Self>) {
        supervise("claim batching", &self.context.log, || self.run_send_loop()).await;
    }
}

/// One shard per runtime. Dropping the batcher ends their tasks.
pub struct ClaimBatcher {
    shared: Arc<SharedState>,
    /// Indexed by `RuntimeIndex`.
    shards: Vec<Arc<BatcherShard>>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl ClaimBatcher {
    pub(super) fn start(context: &ServerContext, campaign: &CampaignId) -> Self {
        let shared = Arc::<SharedState>::default();
        let mut shards = Vec::new();
        let mut tasks = Vec::new();
        for RuntimeWriter { runtime, writer } in context.runtime_writers.iter() {
            let shard = Arc::new(BatcherShard {
                queue: Mutex::default(),
                batch_started: Notify::new(),
                campaign: campaign.clone(),
                context: ServerContext { writer: writer.clone(), ..context.clone() },
                shared: shared.clone(),
            });
            tasks.push(AbortOnDropHandle::new(runtime.spawn(shard.clone().run_supervised())));
            shards.push(shard);
        }
        Self { shared, shards, _tasks: tasks }
    }

    /// Sets the number of claims in the journal at which Redis refuses new ones.
    pub fn set_max_backlog(&self, max_backlog: u64) {
        self.shared.max_backlog.store(max_backlog, Relaxed);
    }

    /// Whether Redis reported the campaign as sold out within the last `SOLD_OUT_TTL`.
    pub fn is_sold_out(&self) -> bool {
        let sold_out_at_ms = self.shared.sold_out_at_ms.load(Relaxed);
        sold_out_at_ms != 0
            && (0..SOLD_OUT_TTL.as_millis() as i64).contains(&(Timestamp::now().as_millis() - sold_out_at_ms))
    }

    pub fn clear_sold_out(&self) {
        self.shared.sold_out_at_ms.store(0, Relaxed);
    }

    /// Queues `claim` on the shard of `runtime_index`. The claim is sent even if the handle is dropped.
    pub fn submit_claim(&self, runtime_index: RuntimeIndex, claim: &Claim) -> ClaimResultHandle {
        let shard = &self.shards[runtime_index.0];
        let handle = shard.lock_queue().push_claim(claim);
        if handle.is_first_in_batch() {
            shard.batch_started.notify_one();
        }
        handle
    }
}
