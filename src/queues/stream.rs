//! A Redis Stream and its consumer group.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use redis::{FromRedisValue, Value};

use super::dead_letters::{BrokerSession, DeadLetterStore};
use super::redis_dead_letters::{KeyType, RedisSession};
use super::{Message, PeekResult, QueueDepth, QueueReader, StreamId};
use crate::config::QueueConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, store as message};
use crate::stores::redis::Redis;

const PAGE_SIZE: usize = 500;
/// Up to this many ready entries are counted one by one, because the server's `lag` can be wrong after a trim.
const MAX_COUNTED_ENTRIES: usize = 100;
/// The same limit for a server that reports no `lag`.
const MAX_COUNTED_ENTRIES_WITHOUT_LAG: usize = 5000;
/// A consumer that is idle for this long while entries are ready is not counted.
const CONSUMER_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The `XINFO` fields of a stream, a group or a consumer.
type InfoFields = HashMap<String, Value>;
/// An `XRANGE` element: the id, and the alternating field names and values.
type RawEntry = (String, Vec<Vec<u8>>);

/// Returns `None` if the field `name` is absent, nil or of another type. The fields differ between Redis versions.
fn get_field<T: FromRedisValue>(fields: &InfoFields, name: &str) -> Option<T> {
    Option::from_redis_value_ref(fields.get(name)?).ok().flatten()
}

fn get_id_field(fields: &InfoFields, name: &str) -> StreamId {
    get_field::<String>(fields, name).as_deref().and_then(StreamId::parse).unwrap_or(StreamId::MIN)
}

pub(super) struct RedisStream {
    redis: Redis,
    key: String,
    group: Option<String>,
    config: QueueConfig,
}

/// The progress of the consumer group. Without a group, every entry is ready.
struct GroupPosition {
    stream_info: InfoFields,
    last_delivered_id: StreamId,
    pending_count: u64,
    /// The number of ready entries according to the server.
    lag: Option<u64>,
}

impl RedisStream {
    pub fn new(redis: Redis, key: String, group: Option<String>, config: &QueueConfig) -> Self {
        Self { redis, key, group, config: config.clone() }
    }

    /// Returns the command `name`, which may have a subcommand, with the stream's key as its first argument.
    fn build_command(&self, name: &[&str]) -> redis::Cmd {
        let mut command = redis::Cmd::new();
        command.arg(name).arg(&self.key);
        command
    }

    /// Returns `None` if the key does not exist and no group is configured, as before the first entry.
    async fn read_position(&self) -> Result<Option<GroupPosition>> {
        let mut commands = redis::pipe();
        for name in [&["EXISTS"][..], &["XINFO", "GROUPS"], &["XINFO", "STREAM"]] {
            commands.add_command(self.build_command(name));
        }
        let mut replies = self.redis.read_in_order(commands).await?;
        if !replies.parse_next::<bool>()? {
            return match self.group {
                None => Ok(None),
                Some(_) => Err(Error::new(ErrorKind::NotFound, message::stream_missing(&self.key))),
            };
        }
        let groups: Vec<InfoFields> = replies.parse_next()?;
        let stream_info: InfoFields = replies.parse_next()?;
        let Some(group_name) = &self.group else {
            let lag = get_field(&stream_info, "length");
            return Ok(Some(GroupPosition { stream_info, last_delivered_id: StreamId::MIN, pending_count: 0, lag }));
        };
        // A name that is not UTF-8 cannot be the configured one, and is listed as empty.
        let get_name = |group: &InfoFields| get_field::<String>(group, "name").unwrap_or_default();
        let group = groups.iter().find(|group| get_name(group) == *group_name).ok_or_else(|| {
            Error::failed(message::group_missing(&self.key, group_name, i18n::format_list(groups.iter().map(get_name))))
        })?;
        Ok(Some(GroupPosition {
            stream_info,
            last_delivered_id: get_id_field(group, "last-delivered-id"),
            pending_count: get_field(group, "pending").unwrap_or(0),
            lag: get_field(group, "lag"),
        }))
    }

    /// Visits up to `max_count` entries after the id `after` and through `until`. Returns whether that was all of them.
    async fn visit_range(
        &self,
        mut after: StreamId,
        until: StreamId,
        max_count: usize,
        mut visit: impl FnMut(RawEntry) + Send,
    ) -> Result<bool> {
        let mut remaining_count = max_count;
        while after < until && remaining_count > 0 {
            let page_size = remaining_count.min(PAGE_SIZE);
            let mut command = self.build_command(&["XRANGE"]);
            command.arg(after.next().to_string()).arg(until.to_string()).arg("COUNT").arg(page_size);
            let page: Vec<RawEntry> = self.redis.read(&command).await?;
            let last_id = page.last().and_then(|(id, _)| StreamId::parse(id));
            after = last_id.filter(|_| page.len() == page_size).unwrap_or(until);
            remaining_count = remaining_count.saturating_sub(page.len());
            page.into_iter().for_each(&mut visit);
        }
        Ok(after >= until)
    }

    async fn list_pending_ids(
        &self,
        group: &str,
        start_id: StreamId,
        end_id: StreamId,
        max_count: usize,
    ) -> Result<Vec<StreamId>> {
        let mut command = self.build_command(&["XPENDING"]);
        command.arg(group).arg(start_id.to_string()).arg(end_id.to_string()).arg(max_count);
        let rows: Vec<(String, Value, Value, Value)> = self.redis.read(&command).await?;
        Ok(rows.iter().filter_map(|(id, ..)| StreamId::parse(id)).collect())
    }

    /// Visits up to `max_count` pending entries of `group` through `end_id`, and returns how many it visited.
    async fn visit_pending(
        &self,
        group: &str,
        end_id: StreamId,
        max_count: usize,
        visit: &mut (dyn FnMut(Message) + Send),
    ) -> Result<usize> {
        let mut visited_count = 0;
        let mut start_id = StreamId::MIN;
        while visited_count < max_count {
            let ids = self.list_pending_ids(group, start_id, end_id, PAGE_SIZE.min(max_count - visited_count)).await?;
            let Some(last_id) = ids.last() else { break };
            visited_count += ids.len();
            start_id = last_id.next();
            let mut commands = redis::pipe();
            for id in &ids {
                commands.cmd("XRANGE").arg(&self.key).arg(id.to_string()).arg(id.to_string());
            }
            let mut replies = self.redis.read_in_any_order(commands).await?;
            for id in ids {
                // A trimmed entry stays pending without its fields, so its campaign is unknown.
                let parts = replies.parse_next::<Vec<RawEntry>>()?.pop().map_or_else(Vec::new, |(_, parts)| parts);
                visit(Message::from_stream_entry(id.to_string(), parts, &self.config.fields, true));
            }
        }
        Ok(visited_count)
    }

    async fn count_active_consumers(&self, group: &str, ready_count: u64) -> Result<u64> {
        let consumers: Vec<InfoFields> =
            self.redis.read(self.build_command(&["XINFO", "CONSUMERS"]).arg(group)).await?;
        // Before Redis 7.2, a consumer that is blocked on an empty stream is also reported as idle.
        let is_active = |consumer: &&InfoFields| {
            ready_count == 0 || get_field(consumer, "idle").map(Duration::from_millis) < Some(CONSUMER_IDLE_TIMEOUT)
        };
        Ok(consumers.iter().filter(is_active).count() as u64)
    }
}

#[async_trait]
impl QueueReader for RedisStream {
    async fn read_depth(&self) -> Result<QueueDepth> {
        let Some(GroupPosition { stream_info, last_delivered_id, pending_count, lag }) = self.read_position().await?
        else {
            return Ok(QueueDepth::default());
        };
        let newest_id = get_id_field(&stream_info, "last-generated-id");
        let max_count = if lag.is_some() { MAX_COUNTED_ENTRIES } else { MAX_COUNTED_ENTRIES_WITHOUT_LAG };
        let mut entry_count = 0;
        let mut oldest_id = None;
        let count_entry = |(id, _): RawEntry| {
            entry_count += 1;
            oldest_id = oldest_id.or_else(|| StreamId::parse(&id));
        };
        let is_count_complete = self.visit_range(last_delivered_id, newest_id, max_count, count_entry).await?;
        let ready_count = match lag.zip(get_field::<u64>(&stream_info, "length")) {
            Some((lag, length)) if !is_count_complete => lag.min(length).max(entry_count),
            _ => entry_count,
        };
        let mut depth = QueueDepth {
            ready_count,
            is_lower_bound: !is_count_complete && lag.is_none(),
            newest_id: Some(newest_id),
            ..QueueDepth::default()
        };
        if let Some(group) = &self.group {
            if pending_count > 0 {
                // The list is empty if the entries were acknowledged after `read_position`.
                let oldest_pending_id = self.list_pending_ids(group, StreamId::MIN, last_delivered_id, 1).await?.pop();
                oldest_id = oldest_pending_id.or(oldest_id).or(Some(last_delivered_id.next()));
            }
            depth.consumer_count = Some(self.count_active_consumers(group, ready_count).await?);
            depth.unacknowledged_count = Some(pending_count);
        }
        depth.enqueued_total = get_field(&stream_info, "entries-added");
        depth.dequeued_total =
            depth.enqueued_total.filter(|_| !depth.is_lower_bound).map(|total| total.saturating_sub(depth.backlog()));
        depth.oldest_age = oldest_id.and_then(StreamId::compute_age);
        depth.oldest_id = oldest_id;
        Ok(depth)
    }

    async fn peek_messages(
        &self,
        until: Option<StreamId>,
        max_count: usize,
        visit: &mut (dyn FnMut(Message) + Send),
    ) -> Result<PeekResult> {
        let Some(GroupPosition { stream_info, last_delivered_id, .. }) = self.read_position().await? else {
            return Ok(PeekResult::Complete);
        };
        let until = until.unwrap_or_else(|| get_id_field(&stream_info, "last-generated-id"));
        let pending_count = match &self.group {
            Some(group) => self.visit_pending(group, last_delivered_id.min(until), max_count, visit).await?,
            None => 0,
        };
        let remaining_count = max_count.saturating_sub(pending_count);
        let visit_entry = |(id, parts)| visit(Message::from_stream_entry(id, parts, &self.config.fields, false));
        let is_range_complete = self.visit_range(last_delivered_id, until, remaining_count, visit_entry).await?;
        Ok(PeekResult::from_completeness(is_range_complete && remaining_count > 0))
    }
}

#[async_trait]
impl DeadLetterStore for RedisStream {
    async fn open_session<'a>(&'a self, _max_count: usize) -> Result<Box<dyn BrokerSession + 'a>> {
        Ok(Box::new(RedisSession::new(&self.redis, &self.key, KeyType::Stream, self.group.as_deref(), &self.config)))
    }
}
