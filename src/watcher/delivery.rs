//! Delivers notifications to the webhook at least once, in order, and within its rate limit.
//!
//! A notification goes into the state store's outbox first, and leaves it only when the webhook has accepted it. Any
//! watcher that shares the store may post it. The lease serializes and paces their requests; losing it can only
//! duplicate a post. While the store fails, each watcher posts its own notifications from memory.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::log_error;
use super::webhook::{Notification, Webhook};
use crate::domain::Timestamp;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, alert as message};
use crate::state::{AlertChange, AlertChannel, StateStore, WebhookOutboxEntry};

/// The last delay repeats until the webhook accepts the request.
const RETRY_DELAY_SECONDS: [u64; 6] = [1, 2, 5, 15, 30, 60];
/// An event that a `json` receiver rejects as invalid this many times is dropped, so that it cannot block later ones.
const MAX_REJECTION_COUNT: usize = 6;
/// A lease whose token has not changed for this long belongs to a dead watcher. It exceeds the request timeout plus
/// the longest post interval.
const LEASE_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BATCH_SIZE: usize = 100;

pub(super) struct PendingNotification {
    pub change: AlertChange,
    pub notification: Notification,
}

struct ObservedLease {
    token: String,
    first_seen_at: Instant,
}

pub(super) struct Delivery {
    state: StateStore,
    webhook: Webhook,
    log: fn(&Value),
    /// Notifications that are not yet in the outbox, the oldest first.
    unsaved: VecDeque<PendingNotification>,
    /// Changes that were posted from memory, which the state store has yet to record.
    unrecorded: VecDeque<AlertChange>,
    observed_lease: Option<ObservedLease>,
    failure_count: usize,
    rejection_count: usize,
    next_attempt_at: Instant,
}

impl Delivery {
    pub fn new(state: StateStore, webhook: Webhook, log: fn(&Value)) -> Self {
        Self {
            state,
            webhook,
            log,
            unsaved: VecDeque::new(),
            unrecorded: VecDeque::new(),
            observed_lease: None,
            failure_count: 0,
            rejection_count: 0,
            next_attempt_at: Instant::now(),
        }
    }

    pub async fn run_delivery_loop(mut self, mut receiver: mpsc::Receiver<PendingNotification>) {
        let mut last_store_error = None;
        let mut has_posted = false;
        loop {
            match timeout(if has_posted { Duration::ZERO } else { POLL_INTERVAL }, receiver.recv()).await {
                Ok(None) => return,
                Ok(Some(pending)) => self.unsaved.push_back(pending),
                Err(_elapsed) => {}
            }
            self.unsaved.extend(std::iter::from_fn(|| receiver.try_recv().ok()));
            let result = match self.save_notifications().await {
                Ok(()) => self.deliver_from_outbox().await,
                Err(error) => {
                    self.deliver_from_memory().await;
                    Err(error)
                }
            };
            has_posted = result == Ok(true);
            let store_error = result.err();
            if let Some(error) = store_error.as_ref().filter(|_| store_error != last_store_error) {
                log_error(self.log, error);
            }
            last_store_error = store_error;
        }
    }

    async fn save_notifications(&mut self) -> Result<()> {
        // Without this record, the clearing of an alert that fired during the outage would look like a repeat.
        while let Some(change) = self.unrecorded.front() {
            self.state
                .record_alert_transition(AlertChannel::Webhook, &change.name, &change.subject, change.is_firing)
                .await?;
            self.unrecorded.pop_front();
        }
        while let Some(pending) = self.unsaved.front() {
            let payload =
                serde_json::to_string(&pending.notification).map_err(|cause| Error::failed(i18n::internal(cause)))?;
            self.state.enqueue_notification(&pending.change, &payload).await?;
            self.unsaved.pop_front();
        }
        Ok(())
    }

    async fn deliver_from_memory(&mut self) {
        if Instant::now() < self.next_attempt_at {
            return;
        }
        let notifications: Vec<_> =
            self.unsaved.iter().take(MAX_BATCH_SIZE).map(|pending| pending.notification.clone()).collect();
        let mut finished_count = 0;
        // The store's timeout would otherwise separate every two requests.
        while finished_count < notifications.len() && Instant::now() >= self.next_attempt_at {
            finished_count += self.post_notifications(&notifications[finished_count..]).await;
            sleep(self.webhook.get_post_interval()).await;
        }
        for PendingNotification { change, .. } in self.unsaved.drain(..finished_count) {
            self.unrecorded.retain(|earlier| earlier.name != change.name || earlier.subject != change.subject);
            self.unrecorded.push_back(change);
        }
    }

    /// Returns whether this watcher held the lease.
    async fn deliver_from_outbox(&mut self) -> Result<bool> {
        if Instant::now() < self.next_attempt_at || self.state.read_outbox(1).await?.is_empty() {
            return Ok(false);
        }
        let Some(token) = self.acquire_lease().await? else { return Ok(false) };
        let result = self.post_outbox_batch().await;
        sleep(self.webhook.get_post_interval()).await;
        result.and(self.state.release_outbox_lease(&token).await).map(|()| true)
    }

    /// Takes the lease if it is free or expired. Expiry is measured on this process's monotonic clock.
    async fn acquire_lease(&mut self) -> Result<Option<String>> {
        let holder_token = self.state.read_outbox_lease().await?;
        if let Some(token) = &holder_token {
            self.observed_lease.take_if(|observed| observed.token != *token);
            let observed = self
                .observed_lease
                .get_or_insert_with(|| ObservedLease { token: token.clone(), first_seen_at: Instant::now() });
            if observed.first_seen_at.elapsed() < LEASE_TIMEOUT {
                return Ok(None);
            }
        }
        self.state.acquire_outbox_lease(holder_token.as_deref()).await
    }

    async fn post_outbox_batch(&mut self) -> Result<()> {
        let entries = self.state.read_outbox(MAX_BATCH_SIZE).await?;
        let decode_entry = |entry: &WebhookOutboxEntry| {
            serde_json::from_str(&entry.payload)
                .map_err(|cause| Error::failed(message::invalid_outbox_row(&entry.id, cause)))
        };
        let notifications: Vec<Notification> = entries.iter().map(decode_entry).collect::<Result<_>>()?;
        let finished_count = self.post_notifications(&notifications).await;
        self.state.delete_outbox_entries(&entries[..finished_count]).await
    }

    /// Sends one request. Returns how many of the first `notifications` need no further attempt.
    async fn post_notifications(&mut self, notifications: &[Notification]) -> usize {
        let Some(batch) = self.webhook.build_batch(notifications, Timestamp::now()) else { return 0 };
        if let Err(error) = self.webhook.post_batch(&batch).await {
            log_error(self.log, &error);
            self.rejection_count =
                if error.kind == ErrorKind::StatementRejected { self.rejection_count + 1 } else { 0 };
            if self.rejection_count < MAX_REJECTION_COUNT {
                let delay_seconds = RETRY_DELAY_SECONDS[self.failure_count.min(RETRY_DELAY_SECONDS.len() - 1)];
                self.next_attempt_at = Instant::now() + Duration::from_secs(delay_seconds);
                self.failure_count += 1;
                return 0;
            }
            let name = notifications[0].event["alert"].as_str().unwrap_or("reconcile");
            log_error(self.log, message::notification_dropped(name, MAX_REJECTION_COUNT));
        }
        self.failure_count = 0;
        self.rejection_count = 0;
        batch.notification_count
    }
}
