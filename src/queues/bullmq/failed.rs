//! Retrying and removing the jobs in a BullMQ queue's failed set.

use std::sync::LazyLock;

use async_trait::async_trait;
use redis::Script;
use serde_json::Value;

use super::BullMq;
use crate::error::{Error, Result};
use crate::i18n;
use crate::queues::Message;
use crate::queues::dead_letters::{BrokerSession, DeadLetterStore};

static RETRY_JOB: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("retry.lua")));
static REMOVE_JOB: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("remove.lua")));

#[async_trait]
impl DeadLetterStore for BullMq {
    async fn open_session<'a>(&'a self, _max_count: usize) -> Result<Box<dyn BrokerSession + 'a>> {
        Ok(Box::new(FailedJobs { queue: self }))
    }
}

struct FailedJobs<'a> {
    queue: &'a BullMq,
}

#[async_trait]
impl BrokerSession for FailedJobs<'_> {
    /// The archive holds the whole hash of the job, not only its `data` field.
    async fn build_archive(&self, _index: usize, message: &Message) -> Result<Value> {
        let parts = self.queue.redis.read(redis::cmd("HGETALL").arg(self.queue.build_key(&message.id))).await?;
        Ok(Message { parts, ..message.clone() }.to_archive())
    }

    fn is_replay_atomic(&self, _destination: &str) -> bool {
        true
    }

    /// A job always returns to its own queue.
    async fn replay_message(&mut self, _index: usize, message: &Message, _destination: &str) -> Result<bool> {
        let job_id = message.id.as_str();
        let suffixes = ["failed", job_id, "meta", "events", "wait", "paused", "prioritized", "pc", "marker"];
        match self.run_job_script(&RETRY_JOB, &suffixes, job_id).await? {
            -1 => Err(Error::failed(i18n::queue::job_hash_missing(job_id, self.queue.build_key(job_id)))),
            retried_count => Ok(retried_count > 0),
        }
    }

    async fn delete_message(&mut self, _index: usize, message: &Message) -> Result<bool> {
        let job_id = message.id.as_str();
        Ok(self.run_job_script(&REMOVE_JOB, &["failed", job_id, "meta", "events"], job_id).await? > 0)
    }
}

impl FailedJobs<'_> {
    async fn run_job_script(&self, script: &Script, key_suffixes: &[&str], job_id: &str) -> Result<i64> {
        let mut invocation = script.prepare_invoke();
        for suffix in key_suffixes {
            invocation.key(self.queue.build_key(suffix));
        }
        invocation.arg(job_id).arg(self.queue.build_key(""));
        let reply = self.queue.redis.run_script(&invocation).await;
        self.queue.last_scan.lock().await.take();
        reply
    }
}
