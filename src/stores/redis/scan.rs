//! Scans a set, a hash or the keyspace in short pages.
//!
//! A large set or hash is scanned in parallel cursor partitions. The Redis manual calls cursors opaque, but `dictScan`
//! in Redis and `hashtableScan` in Valkey both increment them from the highest bit. The cursors that share their lowest
//! bits therefore form one contiguous range of the scan, which starts at those bits, even if the table is resized.
//! Adjacent partitions share cache lines, which saves Redis a fifth of its work, and the client parses some pages
//! while Redis produces others.

use futures_util::future::try_join_all;
use redis::{Cmd, Value};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Node, Redis, RedisInfo, Replies};
use crate::error::{Error, Result};
use crate::i18n;

/// The `COUNT` of a scan command, chosen so that Redis spends about a millisecond on each.
pub const SCAN_PAGE_SIZE: usize = 2000;
const MAX_BUFFERED_PAGES: usize = 8;
const PARTITION_COUNT: u64 = 32;
/// Partitions that are read in one pipeline. Each of two connections runs two pipelines, of half a page each.
const PARTITIONS_PER_PIPELINE: usize = PARTITION_COUNT as usize / 4;
/// A scan is partitioned only if this many pages end in the first partition. That excludes small keys, and servers
/// whose cursors are random.
const PROBE_PAGE_COUNT: usize = 4;
// A server whose cursors are plain offsets returns the page size as its first cursor, which must fail the probe.
const _: () = assert!(!(SCAN_PAGE_SIZE as u64).is_multiple_of(PARTITION_COUNT));

/// What a scan iterates over.
pub enum ScanTarget {
    /// The members of the set at this key.
    Set(String),
    /// The hash at this key. Its pages alternate fields and values.
    Hash(String),
    /// The string keys that match a pattern. On a cluster, each node is scanned separately.
    StringKeys(String, Option<Node>),
}

pub type ScanPage = Vec<Vec<u8>>;

/// The result of advancing a scan.
pub enum ScanEvent<P = ScanPage> {
    Page(P),
    /// Every item that existed for the whole scan has been returned at least once.
    End,
    WrongType,
}

/// A page before parsing: one array for each partition in the pipeline.
type RawEvent = ScanEvent<Vec<Value>>;

/// A scan in progress. A background task fetches the next pages while the caller processes the current one.
pub struct Scan {
    redis: Redis,
    receiver: mpsc::Receiver<Result<RawEvent>>,
    _task: AbortOnDropHandle<()>,
}

enum ScanError {
    WrongType,
    Store(Error),
}

impl From<Error> for ScanError {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

/// Identifies a Redis process. Each seeds its hash tables randomly, so a cursor is valid only on one process.
#[derive(PartialEq, Eq)]
struct RunId(String);

struct ScanTask {
    target: ScanTarget,
    sender: mpsc::Sender<Result<RawEvent>>,
}

/// Divides `item_count` among partitions, giving most to the first, which is the furthest behind. With equal counts
/// the partitions diverge, until in a large table they no longer share cache lines.
fn split_item_count(item_count: usize, partition_count: usize) -> impl Iterator<Item = usize> {
    (0..partition_count)
        .map(move |rank| item_count * (5 * partition_count - 2 * rank - 1) / (4 * partition_count * partition_count))
}

impl ScanTarget {
    fn build_command(&self, cursor: u64, item_count: usize) -> Cmd {
        let mut command = Cmd::new();
        match self {
            Self::Set(key) => command.arg("SSCAN").arg(key).arg(cursor),
            Self::Hash(key) => command.arg("HSCAN").arg(key).arg(cursor),
            Self::StringKeys(pattern, _) => command.arg("SCAN").arg(cursor).arg(&["MATCH", pattern, "TYPE", "string"]),
        };
        command.arg("COUNT").arg(item_count);
        command
    }

    /// Requests about `item_count` items in total, with one reply for each of `cursors`.
    async fn fetch_page(&self, redis: &Redis, cursors: &[u64], item_count: usize) -> Result<Replies> {
        if let (Self::StringKeys(_, node), &[cursor]) = (self, cursors) {
            return redis.read_on_node(node.as_ref(), &self.build_command(cursor, item_count)).await;
        }
        let mut commands = redis::pipe();
        for (cursor, count) in cursors.iter().zip(split_item_count(item_count, cursors.len())) {
            commands.add_command(self.build_command(*cursor, count));
        }
        redis.read_in_order(commands).await
    }

    async fn read_run_id(&self, redis: &Redis) -> Result<Option<RunId>> {
        let command = redis::cmd("INFO").arg("server").take();
        let mut reply = match self {
            Self::Set(key) | Self::Hash(key) => redis.read_on_key_owner(key, command).await?,
            Self::StringKeys(_, node) => redis.read_on_node(node.as_ref(), &command).await?,
        };
        Ok(RedisInfo::parse(&reply.parse_next::<String>()?).0.remove("run_id").map(RunId))
    }
}

impl ScanTask {
    async fn send_event(&self, event: Result<RawEvent>) {
        // This fails only after the `Scan` is dropped, which also aborts this task.
        _ = self.sender.send(event).await;
    }

    /// Fetches and sends one page, and returns the next cursor for each of `cursors`.
    async fn advance_cursors(&self, redis: &Redis, cursors: &[u64], item_count: usize) -> Result<Vec<u64>, ScanError> {
        let mut replies = self.target.fetch_page(redis, cursors, item_count).await?;
        let results =
            cursors.iter().map(|_| replies.parse_next_unless_wrong_type::<(u64, Value)>()?.ok_or(ScanError::WrongType));
        let (next_cursors, arrays) = results.collect::<Result<_, _>>()?;
        self.send_event(Ok(ScanEvent::Page(arrays))).await;
        Ok(next_cursors)
    }

    /// Advances each of `cursors` until it leaves its partition. The last page of a partition extends into the next
    /// one, so some items are returned twice.
    async fn scan_partitions(
        &self,
        redis: &Redis,
        mut cursors: Vec<u64>,
        partition_count: u64,
        item_count: usize,
    ) -> Result<(), ScanError> {
        let is_in_same_partition =
            |(next, previous): &(u64, u64)| *next != 0 && next % partition_count == previous % partition_count;
        while !cursors.is_empty() {
            let next_cursors = self.advance_cursors(redis, &cursors, item_count).await?;
            cursors =
                next_cursors.into_iter().zip(cursors).filter(is_in_same_partition).map(|(next, _)| next).collect();
            cursors.sort_unstable_by_key(|cursor| (cursor / partition_count).reverse_bits());
        }
        Ok(())
    }

    /// Returns `None` if a second connection fails or does not reach the process `expected_run_id`. The scan then
    /// continues on one connection.
    async fn open_second_connection(&self, redis: &Redis, expected_run_id: Option<&RunId>) -> Option<Redis> {
        let expected_run_id = expected_run_id?;
        let second = redis.with_new_connection();
        (self.target.read_run_id(&second).await.ok()?? == *expected_run_id).then_some(second)
    }

    async fn send_pages(&self, redis: &Redis, run_id: Option<&RunId>) -> Result<(), ScanError> {
        // While a slot migrates, the cluster client can follow redirects for only one command at a time.
        let mut can_partition = !redis.is_cluster() && !matches!(self.target, ScanTarget::StringKeys(..));
        let mut cursor = 0;
        for _ in 0..PROBE_PAGE_COUNT {
            cursor = self.advance_cursors(redis, &[cursor], SCAN_PAGE_SIZE).await?[0];
            if cursor == 0 {
                return Ok(());
            }
            can_partition &= cursor.is_multiple_of(PARTITION_COUNT);
        }
        let Some(second) = self.open_second_connection(redis, run_id.filter(|_| can_partition)).await else {
            return self.scan_partitions(redis, vec![cursor], 1, SCAN_PAGE_SIZE).await;
        };
        let start_cursors: Vec<_> = [cursor].into_iter().chain(1..PARTITION_COUNT).collect();
        let pipelines = start_cursors.chunks(PARTITIONS_PER_PIPELINE).zip([redis, redis, &second, &second]);
        try_join_all(pipelines.map(|(cursors, client)| {
            self.scan_partitions(client, cursors.into(), PARTITION_COUNT, SCAN_PAGE_SIZE / 2)
        }))
        .await?;
        Ok(self.require_same_process(&second, run_id).await?)
    }

    async fn require_same_process(&self, redis: &Redis, run_id: Option<&RunId>) -> Result<()> {
        let is_same = run_id.is_none() || self.target.read_run_id(redis).await?.as_ref() == run_id;
        if is_same { Ok(()) } else { Err(Error::failed(i18n::store::changed_servers())) }
    }

    /// Sends every page, and returns the final event.
    async fn run(&self, redis: &Redis) -> Result<RawEvent> {
        // The error is ignored: proxies and managed services reject INFO in many ways, and an outage also fails the
        // first page.
        let run_id = self.target.read_run_id(redis).await.unwrap_or(None);
        match self.send_pages(redis, run_id.as_ref()).await {
            Ok(()) => self.require_same_process(redis, run_id.as_ref()).await.map(|()| ScanEvent::End),
            Err(ScanError::WrongType) => Ok(ScanEvent::WrongType),
            Err(ScanError::Store(error)) => Err(error),
        }
    }
}

impl Scan {
    pub(super) fn start(redis: Redis, target: ScanTarget) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_BUFFERED_PAGES);
        let task = ScanTask { target, sender };
        let task_redis = redis.clone();
        let handle = tokio::spawn(async move { task.send_event(task.run(&task_redis).await).await });
        Self { redis, receiver, _task: AbortOnDropHandle::new(handle) }
    }

    pub async fn next(&mut self) -> Result<ScanEvent> {
        Ok(match self.receiver.recv().await.ok_or_else(|| Error::failed(i18n::internal("the scan has ended")))?? {
            ScanEvent::Page(arrays) => {
                let array_count = arrays.len();
                let mut replies = self.redis.wrap_replies(arrays);
                let mut page = ScanPage::new();
                for _ in 0..array_count {
                    page.append(&mut replies.parse_next()?);
                }
                ScanEvent::Page(page)
            }
            ScanEvent::End => ScanEvent::End,
            ScanEvent::WrongType => ScanEvent::WrongType,
        })
    }
}
