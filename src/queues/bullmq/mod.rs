//! A BullMQ queue, read from its lists and sorted sets. Its failed set is a dead-letter queue of its own.

mod failed;
mod job;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use job::{HASH_FIELDS, Job, JobClass, JobState};
use tokio::sync::Mutex;

use super::{MAX_PEEKED_MESSAGES, Message, PeekResult, QueueContents, QueueDepth, QueueReader, StreamId};
use crate::config::{QueueConfig, QueueRole};
use crate::domain::Units;
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::store as message;
use crate::stores::redis::Redis;

const PAGE_SIZE: usize = 500;
/// A scan of more than one page is reused for this multiple of its duration, which bounds the load on Redis.
const IDLE_FACTOR: u32 = 20;
const MAX_REUSE_DURATION: Duration = Duration::from_secs(10);

/// A Redis key that holds the ids of the jobs in one state.
#[derive(Clone, Copy)]
struct JobIndex {
    suffix: &'static str,
    state: JobState,
    is_list: bool,
}

/// In the direction in which jobs move, so that one in transit is seen at least once.
const PENDING_INDEXES: &[JobIndex] = &[
    JobIndex { suffix: "waiting-children", state: JobState::Blocked, is_list: false },
    JobIndex { suffix: "delayed", state: JobState::Delayed, is_list: false },
    JobIndex { suffix: "prioritized", state: JobState::Waiting, is_list: false },
    JobIndex { suffix: "paused", state: JobState::Waiting, is_list: true },
    JobIndex { suffix: "wait", state: JobState::Waiting, is_list: true },
    JobIndex { suffix: "active", state: JobState::Active, is_list: true },
];
const FAILED_INDEXES: &[JobIndex] = &[JobIndex { suffix: "failed", state: JobState::Failed, is_list: false }];

/// The first page of one index, and its length.
struct IndexHead {
    index: JobIndex,
    job_count: usize,
    ids: Vec<String>,
}

struct QueueHeads {
    indexes: Vec<IndexHead>,
    /// The number of job ids ever issued. `None` for the failed set.
    enqueued_total: Option<u64>,
}

/// The jobs that are or may be claims.
struct Scan {
    depth: QueueDepth,
    jobs: Vec<ClaimJob>,
    /// Jobs beyond the read limits, which count as possible claims.
    unread_count: u64,
    started_at: Instant,
    reuse_duration: Duration,
}

struct RecentScan {
    scan: Arc<Scan>,
    /// The depth of `scan`. If the scan is reused, its age is the depth's maximum staleness.
    depth: QueueDepth,
}

struct ClaimJob {
    message: Message,
    class: JobClass,
}

pub(super) struct BullMq {
    redis: Redis,
    prefix: String,
    claim_names: Option<Vec<String>>,
    config: QueueConfig,
    last_scan: Mutex<Option<Arc<Scan>>>,
}

impl BullMq {
    pub fn new(redis: Redis, prefix: String, claim_names: Option<Vec<String>>, config: &QueueConfig) -> Self {
        Self { redis, prefix, claim_names, config: config.clone(), last_scan: Mutex::default() }
    }

    fn build_key(&self, suffix: &str) -> String {
        format!("{}:{suffix}", self.prefix)
    }

    fn build_range_command(&self, index: JobIndex, offset: usize) -> redis::Cmd {
        let mut command = redis::cmd(if index.is_list { "LRANGE" } else { "ZRANGE" });
        command.arg(self.build_key(index.suffix)).arg(offset).arg(offset + PAGE_SIZE - 1);
        command
    }

    /// Reads the head of each index that belongs to the queue's role.
    async fn read_heads(&self) -> Result<QueueHeads> {
        let indexes = if self.config.role == QueueRole::Claims { PENDING_INDEXES } else { FAILED_INDEXES };
        let mut commands = redis::pipe();
        for index in indexes {
            commands.cmd(if index.is_list { "LLEN" } else { "ZCARD" }).arg(self.build_key(index.suffix));
            commands.add_command(self.build_range_command(*index, 0));
        }
        commands.get(self.build_key("id")).exists(self.build_key("meta"));
        let mut replies = self.redis.read_in_order(commands).await?;
        let mut heads = Vec::new();
        for index in indexes {
            heads.push(IndexHead { index: *index, job_count: replies.parse_next()?, ids: replies.parse_next()? });
        }
        let issued_count: Option<u64> = replies.parse_next()?;
        let exists =
            replies.parse_next::<bool>()? || issued_count.is_some() || heads.iter().any(|head| head.job_count > 0);
        match self.config.role {
            QueueRole::DeadLetters => Ok(QueueHeads { indexes: heads, enqueued_total: None }),
            QueueRole::Claims if exists => Ok(QueueHeads { indexes: heads, enqueued_total: issued_count.or(Some(0)) }),
            QueueRole::Claims => Err(Error::new(ErrorKind::NotFound, message::bullmq_missing(&self.prefix))),
        }
    }

    /// Reads only the first page of a list, whose elements shift between pages. A sorted set is read further, because
    /// timer jobs accumulate there.
    async fn read_jobs(&self, head: IndexHead) -> Result<Vec<Job>> {
        let max_count = if head.index.is_list { PAGE_SIZE } else { MAX_PEEKED_MESSAGES };
        let mut ids = head.ids;
        for offset in (PAGE_SIZE..head.job_count.min(max_count)).step_by(PAGE_SIZE) {
            ids.extend(self.redis.read::<Vec<String>>(&self.build_range_command(head.index, offset)).await?);
        }
        let mut unique_ids = HashSet::new();
        ids.retain(|id| unique_ids.insert(id.clone()));
        let mut jobs = Vec::new();
        for page in ids.chunks(PAGE_SIZE) {
            let mut commands = redis::pipe();
            for id in page {
                commands.cmd("HMGET").arg(self.build_key(id)).arg(&HASH_FIELDS[..]);
            }
            let mut replies = self.redis.read_in_any_order(commands).await?;
            for id in page {
                jobs.push(Job::parse(id.clone(), head.index.state, replies.parse_next()?, &self.config.fields));
            }
        }
        Ok(jobs)
    }

    async fn scan_jobs(&self) -> Result<Scan> {
        let started_at = Instant::now();
        let QueueHeads { indexes: heads, enqueued_total } = self.read_heads().await?;
        let total_count: usize = heads.iter().map(|head| head.job_count).sum();
        let dequeued_total = enqueued_total.map(|total| total.saturating_sub(total_count as u64));
        let mut depth = QueueDepth { enqueued_total, dequeued_total, ..QueueDepth::default() };
        let mut jobs = Vec::new();
        let mut unread_count = 0;
        let mut unstarted_names = HashSet::new();
        for head in heads {
            let state = head.index.state;
            let job_count = head.job_count;
            let read_jobs = self.read_jobs(head).await?;
            let mut claim_count = job_count.saturating_sub(read_jobs.len()) as u64;
            unread_count += claim_count;
            for job in read_jobs {
                let class = job.classify(self.claim_names.as_deref(), &self.config.fields);
                if class == JobClass::UnstartedClaim {
                    unstarted_names.insert(job.name);
                }
                if class != JobClass::Unrelated {
                    claim_count += 1;
                    jobs.push(ClaimJob { message: job.message, class });
                }
            }
            match state {
                JobState::Active => depth.unacknowledged_count = Some(claim_count),
                _ => depth.ready_count += claim_count,
            }
        }
        // Jobs of several names carry a buyer, so `fields` alone cannot tell which of them are claims.
        if self.claim_names.is_none() && unstarted_names.len() > 1 {
            jobs.iter_mut().for_each(|job| job.class = JobClass::PossibleClaim);
        }
        let reuse_duration = if total_count > PAGE_SIZE {
            (started_at.elapsed() * IDLE_FACTOR).min(MAX_REUSE_DURATION)
        } else {
            Duration::ZERO
        };
        Ok(Scan { depth, jobs, unread_count, started_at, reuse_duration })
    }

    async fn read_recent_scan(&self) -> Result<RecentScan> {
        let last_scan = self.last_scan.lock().await.clone();
        if let Some(scan) = last_scan.filter(|scan| scan.started_at.elapsed() < scan.reuse_duration) {
            let depth = QueueDepth { max_staleness: scan.started_at.elapsed(), ..scan.depth.clone() };
            return Ok(RecentScan { scan, depth });
        }
        let scan = Arc::new(self.scan_jobs().await?);
        *self.last_scan.lock().await = Some(scan.clone());
        let depth = scan.depth.clone();
        Ok(RecentScan { scan, depth })
    }
}

#[async_trait]
impl QueueReader for BullMq {
    async fn read_depth(&self) -> Result<QueueDepth> {
        Ok(self.read_recent_scan().await?.depth)
    }

    /// Visits only the jobs that are or may be claims.
    async fn peek_messages(
        &self,
        _until: Option<StreamId>,
        max_count: usize,
        visit: &mut (dyn FnMut(Message) + Send),
    ) -> Result<PeekResult> {
        let scan = self.scan_jobs().await?;
        let is_complete = scan.unread_count == 0 && scan.jobs.len() <= max_count;
        scan.jobs.into_iter().take(max_count).map(|job| job.message).for_each(visit);
        Ok(PeekResult::from_completeness(is_complete))
    }

    async fn read_classified_contents(&self) -> Result<Option<QueueContents>> {
        let RecentScan { scan, depth } = self.read_recent_scan().await?;
        let mut contents = QueueContents::new(depth);
        contents.set_unattributed_count(scan.unread_count);
        for ClaimJob { message, class } in &scan.jobs {
            let waiting_units = if *class == JobClass::UnstartedClaim { message.quantity } else { Units::ZERO };
            contents.add_messages(
                self.config.get_single_campaign().or(message.campaign.as_ref()).cloned(),
                1,
                waiting_units,
            );
        }
        Ok(Some(contents))
    }
}
