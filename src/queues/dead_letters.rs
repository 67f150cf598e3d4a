//! Lists, replays and deletes dead letters on any broker.

use async_trait::async_trait;
use serde_json::Value;

use super::{Message, Queue};
use crate::error::{Context, Result};
use crate::i18n;
use crate::state::{ArchiveReason, StateStore};

/// A queue from which dead letters can be replayed or deleted.
#[async_trait]
pub(super) trait DeadLetterStore: Send + Sync {
    /// Whether the broker can show a message only by delivering it.
    fn is_read_a_delivery(&self) -> bool {
        false
    }

    /// A broker that must deliver messages to show them delivers up to `max_count` to the session.
    async fn open_session<'a>(&'a self, max_count: usize) -> Result<Box<dyn BrokerSession + 'a>>;
}

/// The broker-specific part of a dead-letter session. `index` is the position of `message` in the session.
///
/// The defaults are for a broker that can peek, and so holds no deliveries.
#[async_trait]
pub(super) trait BrokerSession: Send + Sync {
    /// Returns the messages that were delivered to this session, or `None` if the caller must peek.
    fn list_delivered_messages(&self) -> Option<Vec<Message>> {
        None
    }

    /// Returns everything that is needed to restore `message`.
    async fn build_archive(&self, _index: usize, message: &Message) -> Result<Value> {
        Ok(message.to_archive())
    }

    /// Whether a replay to `destination` removes and adds the message in one step.
    fn is_replay_atomic(&self, destination: &str) -> bool;

    /// Returns false if another operator removed `message`.
    async fn replay_message(&mut self, index: usize, message: &Message, destination: &str) -> Result<bool>;

    /// Returns false if another operator removed `message`.
    async fn delete_message(&mut self, index: usize, message: &Message) -> Result<bool>;

    /// Returns the unacknowledged deliveries to their queue, without counting toward its delivery limit.
    async fn requeue_remaining(&mut self) -> Result<()> {
        Ok(())
    }

    /// The indexes of the deliveries that are still unacknowledged.
    fn list_remaining_indexes(&self) -> Vec<usize> {
        Vec::new()
    }

    async fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The dead letters that one command handles. The caller must end the session with `requeue_remaining`.
pub struct DeadLetterSession<'a> {
    queue_name: &'a str,
    pub messages: Vec<Message>,
    session: Box<dyn BrokerSession + 'a>,
}

impl<'a> DeadLetterSession<'a> {
    pub(super) fn new(queue_name: &'a str, messages: Vec<Message>, session: Box<dyn BrokerSession + 'a>) -> Self {
        Self { queue_name, messages, session }
    }

    /// Saves the whole message at `index` in the state store.
    pub async fn save_copy(&self, index: usize, reason: ArchiveReason, state: &StateStore) -> Result<()> {
        let archive = self.session.build_archive(index, &self.messages[index]).await?;
        state.archive_dead_letter(self.queue_name, reason, archive).await
    }

    /// Moves the message at `index` to `target`, saving a copy first unless the move is atomic.
    /// Returns false if another operator removed it.
    pub async fn replay_message(&mut self, index: usize, target: &Queue, state: &StateStore) -> Result<bool> {
        let destination = target.get_replay_destination();
        if !self.session.is_replay_atomic(destination) {
            self.save_copy(index, ArchiveReason::Replay, state).await?;
        }
        self.session.replay_message(index, &self.messages[index], destination).await
    }

    /// Deletes the message at `index`. Returns false if another operator removed it.
    pub async fn delete_message(&mut self, index: usize) -> Result<bool> {
        self.session.delete_message(index, &self.messages[index]).await
    }

    /// Returns the remaining deliveries to their queue, and closes the session. If that fails, a delivery limit could
    /// drop them, so they are saved in `state`.
    pub async fn requeue_remaining(mut self, state: &StateStore) -> Result<()> {
        let mut result = self.session.requeue_remaining().await;
        if result.is_err() {
            let indexes = self.session.list_remaining_indexes();
            for index in &indexes {
                self.save_copy(*index, ArchiveReason::Requeue, state).await?;
            }
            let count = i18n::format_message_count(indexes.len());
            result = result.with_context(|error| i18n::queue::requeue_failed(count, self.queue_name, error));
        }
        result.and(self.session.close().await)
    }
}
