//! Answers status queries for one campaign's claims in batches, and notifies long-polling requests when their
//! claim has settled. The claims are read again only when the campaign's sequence number has changed.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::ServerContext;
use super::response::ApiError;
use crate::domain::{BuyerId, CampaignId, OrderId, OrderState};
use crate::error::Result;
use crate::native::{Claim, ClaimRow};
use crate::runtime::supervisor::supervise;

const QUERY_BATCH_SIZE: usize = 4000;
/// The delay after a poll equals the poll's duration, within these bounds.
const MIN_POLL_DELAY: Duration = Duration::from_millis(10);
const MIN_POLL_DELAY_AFTER_ERROR: Duration = Duration::from_millis(200);
const MAX_POLL_DELAY: Duration = Duration::from_millis(500);

pub struct ClaimStatus {
    pub claim: Claim,
    /// `None` while the claim is queued.
    pub state: Option<OrderState>,
    /// Receives the state of a queued claim when it settles.
    pub settlement: oneshot::Receiver<OrderState>,
}

/// Dropping a query without a reply fails its request with `Unavailable`.
struct StatusQuery {
    id: OrderId,
    /// `None` for the payment service, which may see any settled claim.
    buyer: Option<BuyerId>,
    reply: oneshot::Sender<Result<ClaimStatus, ApiError>>,
}

impl StatusQuery {
    /// Replies with `claim` and `state`. Returns the waiter for the claim's settlement.
    fn send_status(self, claim: &Claim, state: Option<OrderState>) -> Waiter {
        let (sender, settlement) = oneshot::channel();
        // Sending fails only if the client has disconnected.
        _ = self.reply.send(Ok(ClaimStatus { claim: claim.clone(), state, settlement }));
        Waiter { id: self.id, sender }
    }
}

/// A request that waits for the claim `id` to settle.
struct Waiter {
    id: OrderId,
    sender: oneshot::Sender<OrderState>,
}

struct StatusPollerTask {
    context: ServerContext,
    campaign: CampaignId,
    waiters: Vec<Waiter>,
    /// The campaign's sequence number at the last poll.
    sequence_number: Option<i64>,
}

impl StatusPollerTask {
    async fn read_claim_rows(&self, ids: Vec<&OrderId>) -> Result<HashMap<OrderId, ClaimRow>> {
        let rows = self.context.writer.find_claims_by_id(&self.campaign, &ids).await?;
        Ok(rows.into_iter().map(|row| (row.claim.id.clone(), row)).collect())
    }

    /// Answers the `queries` whose claim has a ledger row, and returns the others.
    async fn answer_from_ledger(&self, queries: Vec<StatusQuery>) -> Result<Vec<StatusQuery>> {
        let rows = self.read_claim_rows(queries.iter().map(|query| &query.id).collect()).await?;
        let mut unanswered = Vec::new();
        for query in queries {
            match rows.get(&query.id).filter(|row| query.buyer.as_ref().is_none_or(|buyer| *buyer == row.claim.buyer)) {
                Some(row) => drop(query.send_status(&row.claim, Some(row.state))),
                None => unanswered.push(query),
            }
        }
        Ok(unanswered)
    }

    /// Answers the `queries` whose claim Redis holds, and returns the others.
    async fn answer_from_holders(&mut self, queries: Vec<StatusQuery>) -> Result<Vec<StatusQuery>> {
        let buyers: HashSet<_> = queries.iter().filter_map(|query| query.buyer.as_ref()).collect();
        let held = self.context.writer.find_held_claims(&self.campaign, &Vec::from_iter(buyers)).await?;
        let held: HashMap<_, _> =
            held.into_iter().map(|claim| ((Some(claim.buyer.clone()), claim.id.clone()), claim)).collect();
        let mut unanswered = Vec::new();
        for query in queries {
            match held.get(&(query.buyer.clone(), query.id.clone())) {
                Some(claim) => self.waiters.push(query.send_status(claim, None)),
                None => unanswered.push(query),
            }
        }
        Ok(unanswered)
    }

    async fn answer_queries(&mut self, queries: Vec<StatusQuery>) -> Result<()> {
        let queries = self.answer_from_ledger(queries).await?;
        if self.context.breaker.is_open() {
            return Ok(());
        }
        let queries = self.answer_from_holders(queries).await?;
        // A claim may have been rejected and given back between the two reads.
        for query in self.answer_from_ledger(queries).await? {
            // Sending fails only if the client has disconnected.
            _ = query.reply.send(Err(ApiError::NotFound));
        }
        Ok(())
    }

    async fn notify_waiters(&mut self) -> Result<()> {
        self.waiters.retain(|waiter| !waiter.sender.is_closed());
        if self.waiters.is_empty() {
            return Ok(());
        }
        let sequence_number = Some(self.context.writer.read_campaign(&self.campaign).await?.sequence_number);
        if sequence_number != self.sequence_number {
            let rows = self.read_claim_rows(self.waiters.iter().map(|waiter| &waiter.id).collect()).await?;
            for waiter in self.waiters.extract_if(.., |waiter| rows.contains_key(&waiter.id)) {
                // Sending fails only if the request has ended.
                _ = waiter.sender.send(rows[&waiter.id].state);
            }
            self.sequence_number = sequence_number;
        }
        Ok(())
    }

    async fn run(mut self, receiver: &Mutex<mpsc::UnboundedReceiver<StatusQuery>>) {
        let mut receiver = receiver.lock().await;
        let log = self.context.log.clone();
        let mut next_poll_at = Instant::now();
        loop {
            let mut queries = Vec::new();
            tokio::select! {
                biased;
                () = sleep_until(next_poll_at), if !self.waiters.is_empty() => {
                    let started_at = Instant::now();
                    let min_delay = match log.ok_or_log(self.notify_waiters().await) {
                        Some(()) => MIN_POLL_DELAY,
                        None => MIN_POLL_DELAY_AFTER_ERROR,
                    };
                    next_poll_at = Instant::now() + started_at.elapsed().clamp(min_delay, MAX_POLL_DELAY);
                }
                query_count = receiver.recv_many(&mut queries, QUERY_BATCH_SIZE) => {
                    if query_count == 0 {
                        return;
                    }
                    log.ok_or_log(self.answer_queries(queries).await);
                }
            }
        }
    }
}

/// The handle of a `StatusPollerTask`. Dropping it ends the task.
pub struct StatusPoller(mpsc::UnboundedSender<StatusQuery>);

impl StatusPoller {
    pub(super) fn start(context: &ServerContext, campaign: &CampaignId) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let receiver = Mutex::new(receiver);
        let context = context.clone();
        let campaign = campaign.clone();
        tokio::spawn(async move {
            let create_task = || StatusPollerTask {
                context: context.clone(),
                campaign: campaign.clone(),
                waiters: Vec::new(),
                sequence_number: None,
            };
            supervise("claim tracking", &context.log, || create_task().run(&receiver)).await;
        });
        Self(sender)
    }

    /// Finds the claim `id` of `buyer`. If `buyer` is `None`, finds a settled claim of any buyer.
    pub async fn find_claim(&self, id: OrderId, buyer: Option<BuyerId>) -> Result<ClaimStatus, ApiError> {
        let (reply, result) = oneshot::channel();
        self.0.send(StatusQuery { id, buyer, reply }).map_err(|_| ApiError::Unavailable)?;
        result.await.unwrap_or(Err(ApiError::Unavailable))
    }
}
