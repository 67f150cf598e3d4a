//! Replaying and deleting the dead letters in a Redis stream or list.
//!
//! One script moves a message within a cluster slot. A move across slots takes three, each safe to repeat: reserve a
//! token for the message, push it once for that token, and delete it if the token is still current. Concurrent
//! operators, and a rerun after a crash, share the token, so the message is neither duplicated nor lost.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use redis::{Script, ScriptInvocation};

use super::Message;
use super::dead_letters::BrokerSession;
use crate::config::QueueConfig;
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::redis::{Redis, build_same_slot_key};

const TOKEN_TTL: Duration = Duration::from_hours(7 * 24);

static MOVE_MESSAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("move.lua")));
static RESERVE_TOKEN: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("reserve.lua")));
static PUSH_ONCE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("push.lua")));
static DELETE_MESSAGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("delete.lua")));

#[derive(Clone, Copy, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum KeyType {
    Stream,
    List,
}

pub(super) struct RedisSession<'a> {
    redis: &'a Redis,
    key: &'a str,
    key_type: KeyType,
    /// Empty without a consumer group.
    group: &'a str,
    /// A queue without `replay_to` never has tokens.
    is_replayable: bool,
}

impl<'a> RedisSession<'a> {
    pub fn new(
        redis: &'a Redis,
        key: &'a str,
        key_type: KeyType,
        group: Option<&'a str>,
        config: &QueueConfig,
    ) -> Self {
        Self { redis, key, key_type, group: group.unwrap_or(""), is_replayable: config.replay_to.is_some() }
    }

    fn build_reservations_key(&self) -> String {
        build_same_slot_key("flashops:replaying:", self.key)
    }

    /// Starts a call with this queue's key, its type, the stream id or list element of `message`, and the group.
    fn prepare_call(&self, script: &'static Script, message: &Message) -> ScriptInvocation<'static> {
        let selector = if self.key_type == KeyType::Stream { message.id.as_bytes() } else { &message.parts[0] };
        let mut call = script.prepare_invoke();
        call.key(self.key).arg(self.key_type.as_ref()).arg(selector).arg(self.group);
        call
    }
}

#[async_trait]
impl BrokerSession for RedisSession<'_> {
    fn is_replay_atomic(&self, destination: &str) -> bool {
        self.redis.is_same_slot(self.key.as_bytes(), destination.as_bytes())
    }

    async fn replay_message(&mut self, _index: usize, message: &Message, destination: &str) -> Result<bool> {
        if self.is_replay_atomic(destination) {
            return self.redis.run_script(self.prepare_call(&MOVE_MESSAGE, message).key(destination)).await;
        }
        let mut reserve = self.prepare_call(&RESERVE_TOKEN, message);
        reserve
            .key(self.build_reservations_key())
            .arg(format!("{:032x}", rand::random::<u128>()))
            .arg(TOKEN_TTL.as_secs());
        let Some(token) = self.redis.run_script::<Option<String>>(&reserve).await? else { return Ok(false) };

        let mut push = PUSH_ONCE.prepare_invoke();
        push.key(destination).key(build_same_slot_key("flashops:replayed:", destination));
        push.arg(self.key_type.as_ref()).arg(&token).arg(TOKEN_TTL.as_secs()).arg(&message.parts);
        if !self.redis.run_script::<bool>(&push).await? {
            return Err(Error::failed(i18n::store::stream_missing(destination)));
        }
        self.redis
            .run_script(self.prepare_call(&DELETE_MESSAGE, message).key(self.build_reservations_key()).arg(token))
            .await
    }

    async fn delete_message(&mut self, _index: usize, message: &Message) -> Result<bool> {
        let mut delete = self.prepare_call(&DELETE_MESSAGE, message);
        if self.is_replayable {
            delete.key(self.build_reservations_key());
        }
        self.redis.run_script(&delete).await
    }
}
