//! Finds unmapped Redis keys that are named like a mapped stream or list, and may hold its messages.

use tokio::sync::OnceCell;

use super::Evaluator;
use super::similar_keys::{KeyType, scan_key_names};
use crate::config::QueueKind;
use crate::error::Result;
use crate::i18n::{self, precondition as message};
use crate::queues::{CoverageGap, Queue};
use crate::shop::ShopReader;
use crate::shop::keys::escape_pattern;
use crate::stores::redis::ignore_permission_error;

/// Suffixes that shops give the key in which a queue's messages wait for another attempt.
const RETRY_SUFFIXES: [&str; 12] = [
    "retry",
    "retries",
    "delay",
    "delayed",
    "dead",
    "dlq",
    "failed",
    "processing",
    "taken",
    "pending",
    "active",
    "backup",
];
const SEPARATORS: [char; 4] = [':', '.', '-', '_'];

impl Evaluator<'_> {
    fn is_mapped_queue_key(&self, candidate: &str) -> bool {
        self.shop.queues().iter().any(|queue| match &queue.config.kind {
            QueueKind::Stream { key, .. } => key == candidate,
            QueueKind::List { key, active_key } => key == candidate || active_key.as_deref() == Some(candidate),
            _ => false,
        })
    }

    /// Returns a gap for each such key of `queue` that holds messages, or that this user may not read.
    /// `prefixed_keys` caches the names that start with the queue's key.
    pub(super) async fn find_unmapped_queue_keys(
        &self,
        queue: &Queue,
        prefixed_keys: &OnceCell<Vec<String>>,
    ) -> Result<Vec<CoverageGap>> {
        let (QueueKind::Stream { key, .. } | QueueKind::List { key, .. }) = &queue.config.kind else {
            return Ok(Vec::new());
        };
        let redis = self.shop.require_redis()?;
        let mut candidates: Vec<_> = SEPARATORS
            .iter()
            .flat_map(|separator| RETRY_SUFFIXES.map(|word| format!("{key}{separator}{word}")))
            .collect();
        // An empty list does not exist, so a mistyped list key reads as an empty queue.
        if matches!(queue.config.kind, QueueKind::List { .. }) {
            let misspellings = self.keyspace.find_candidates(redis, key, &[], KeyType::List).await?;
            candidates.extend(misspellings.into_iter().map(|candidate| candidate.key));
        }
        candidates.retain(|candidate| !self.is_mapped_queue_key(candidate));
        let mut commands = redis::pipe();
        for candidate in &candidates {
            commands.cmd("TYPE").arg(candidate);
        }
        let mut replies = redis.read_in_any_order(commands).await?;
        let mut gaps = Vec::new();
        for candidate in candidates {
            let length_command = match ignore_permission_error(replies.parse_next::<String>())?.as_deref() {
                Some("list") => "LLEN",
                Some("zset") => "ZCARD",
                Some("stream") => "XLEN",
                Some(_) => continue,
                None => {
                    let pattern = format!("{}*", escape_pattern(key));
                    let names = prefixed_keys.get_or_try_init(|| scan_key_names(redis, ["MATCH", &pattern])).await?;
                    if names.contains(&candidate) {
                        gaps.push(CoverageGap::Unreadable(message::denied_queue_key(candidate, key)));
                    }
                    continue;
                }
            };
            let length: u64 = redis.read(redis::cmd(length_command).arg(&candidate)).await?;
            let evidence = message::unmapped_queue_key(candidate, i18n::format_message_count(length), key);
            match length_command {
                _ if length == 0 => {}
                "LLEN" => gaps.push(CoverageGap::Occupied(evidence)),
                // A stream keeps entries that were consumed, and a sorted set may hold timers that are no claims.
                _ => gaps.push(CoverageGap::Unreadable(evidence)),
            }
        }
        Ok(gaps)
    }
}
