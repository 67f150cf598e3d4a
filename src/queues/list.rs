//! A Redis list, and the optional list to which workers move the messages that they are processing.

use async_trait::async_trait;

use super::dead_letters::{BrokerSession, DeadLetterStore};
use super::redis_dead_letters::{KeyType, RedisSession};
use super::{Message, PeekResult, QueueDepth, QueueReader, StreamId};
use crate::config::QueueConfig;
use crate::error::Result;
use crate::stores::redis::Redis;

/// The limit of the single `LRANGE` on each list. Elements shift between commands, so pages would be inconsistent.
const MAX_RANGE_LENGTH: usize = 2000;

pub(super) struct RedisList {
    redis: Redis,
    key: String,
    active_key: Option<String>,
    config: QueueConfig,
}

impl RedisList {
    pub fn new(redis: Redis, key: String, active_key: Option<String>, config: &QueueConfig) -> Self {
        Self { redis, key, active_key, config: config.clone() }
    }

    /// The keys in the direction in which messages move, so that one in transit is read at least once.
    fn iter_keys(&self) -> impl Iterator<Item = &String> {
        [&self.key].into_iter().chain(&self.active_key)
    }
}

#[async_trait]
impl QueueReader for RedisList {
    async fn read_depth(&self) -> Result<QueueDepth> {
        let mut commands = redis::pipe();
        for key in self.iter_keys() {
            commands.cmd("LLEN").arg(key);
        }
        let mut replies = self.redis.read_in_order(commands).await?;
        Ok(QueueDepth {
            ready_count: replies.parse_next()?,
            unacknowledged_count: replies.parse_next()?,
            ..QueueDepth::default()
        })
    }

    async fn peek_messages(
        &self,
        _until: Option<StreamId>,
        max_count: usize,
        visit: &mut (dyn FnMut(Message) + Send),
    ) -> Result<PeekResult> {
        let max_count = max_count.min(MAX_RANGE_LENGTH);
        let mut is_complete = true;
        for key in self.iter_keys() {
            // The end index is inclusive, so one extra element shows that the list is longer than `max_count`.
            let bodies: Vec<Vec<u8>> = self.redis.read(redis::cmd("LRANGE").arg(key).arg(0).arg(max_count)).await?;
            is_complete &= bodies.len() <= max_count;
            let is_delivered = *key != self.key;
            for body in bodies.into_iter().take(max_count) {
                visit(Message::from_body(body, &self.config.fields, is_delivered));
            }
        }
        Ok(PeekResult::from_completeness(is_complete))
    }
}

#[async_trait]
impl DeadLetterStore for RedisList {
    async fn open_session<'a>(&'a self, _max_count: usize) -> Result<Box<dyn BrokerSession + 'a>> {
        Ok(Box::new(RedisSession::new(&self.redis, &self.key, KeyType::List, None, &self.config)))
    }
}
