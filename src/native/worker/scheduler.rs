//! Runs the jobs that each campaign needs: preload, settings synchronization, reconcile and close.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::job_state::{CampaignJobState, Job, JobOutcome, Observation, SchedulingContext};
use super::{Worker, log_step};
use crate::audit::StepReport;
use crate::domain::{CampaignId, Timestamp, Verdict};
use crate::error::{Error, Result};
use crate::native::operations::MaintenanceJobs;
use crate::native::{CampaignRow, CampaignStatus, RedisSnapshot};
use crate::runtime::logging::log_event;
use crate::runtime::supervisor::catch_panic;
use crate::shop::ShopReader;
use crate::state::{AlertChannel, AuditOutcome, StateStore};

const MAX_CONCURRENT_JOBS: usize = 4;
/// How long one round waits, in total, for running jobs to make room for others.
const CAPACITY_TIMEOUT: Duration = Duration::from_secs(1);
/// Maximum number of campaigns that one round reads by id for their recheck.
const RECHECK_BATCH_SIZE: usize = 100;

struct JobReport {
    steps: Vec<StepReport>,
    /// Whether the job was a reconcile that checked everything and repaired nothing.
    is_conclusive: bool,
}

struct FinishedJob {
    campaign: CampaignId,
    job: Job,
    elapsed: Duration,
    result: Result<JobReport>,
}

/// A campaign's state in both stores.
struct CampaignReading {
    row: CampaignRow,
    redis: RedisSnapshot,
}

async fn execute_job(
    jobs: MaintenanceJobs,
    state: StateStore,
    row: CampaignRow,
    job: Job,
    now: Timestamp,
) -> Result<JobReport> {
    let id = row.id();
    match job {
        Job::Preload => Ok(JobReport { steps: vec![jobs.preload_campaign(&row, now).await?], is_conclusive: false }),
        Job::Close => {
            let mut report = jobs.close_campaign(id).await?;
            for diagnosis in &report.diagnoses {
                report.steps.push(jobs.log_verdict(diagnosis).await);
            }
            Ok(JobReport { steps: report.steps, is_conclusive: false })
        }
        Job::Reconcile | Job::Recheck => {
            let (diagnosis, mut steps) = jobs.reconcile_and_repair(id).await?;
            let is_conclusive = steps.is_empty() && diagnosis.verdict() != Verdict::Incomplete;
            let deduplication_key = format!("{id} after_end");
            if job == Job::Recheck
                && state.record_alert_transition(AlertChannel::Jobs, "reconcile", &deduplication_key, true).await?
            {
                steps.push(jobs.log_verdict(&diagnosis).await);
            }
            Ok(JobReport { steps, is_conclusive })
        }
    }
}

/// Runs `task` and converts a panic to an error, so that `campaign` is never left marked as running.
async fn run_job(campaign: CampaignId, job: Job, task: impl Future<Output = Result<JobReport>>) -> FinishedJob {
    let started_at = Instant::now();
    let result = catch_panic(&format!("job of campaign {campaign}"), task).await.flatten();
    FinishedJob { campaign, job, elapsed: started_at.elapsed(), result }
}

pub(super) struct JobScheduler<'a> {
    worker: &'a Worker,
    /// Set by `--drain`: no job is delayed, and no failed job is retried.
    is_draining: bool,
    states: HashMap<CampaignId, CampaignJobState>,
    running_jobs: JoinSet<FinishedJob>,
    first_failure: Option<String>,
    /// The first error that made the last round skip a campaign.
    read_error: Option<Error>,
}

impl<'a> JobScheduler<'a> {
    pub fn new(worker: &'a Worker, is_draining: bool) -> Self {
        Self {
            worker,
            is_draining,
            states: HashMap::default(),
            running_jobs: JoinSet::new(),
            first_failure: None,
            read_error: None,
        }
    }

    pub fn take_read_error(&mut self) -> Option<Error> {
        self.read_error.take()
    }

    /// The message of the first job that failed. It is recorded only while draining.
    pub fn first_failure(&self) -> Option<&str> {
        self.first_failure.as_deref()
    }

    fn has_capacity(&self) -> bool {
        self.running_jobs.len() < MAX_CONCURRENT_JOBS
    }

    fn record_finished_job(&mut self, FinishedJob { campaign, job, elapsed, result }: FinishedJob) {
        let (outcome, failure) = match result {
            Ok(JobReport { steps, is_conclusive }) => {
                steps.iter().for_each(log_step);
                let failed_step =
                    steps.iter().find(|step| matches!(step.outcome, AuditOutcome::Failed | AuditOutcome::Unknown));
                let outcome = if failed_step.is_some() || steps.iter().any(|step| step.outcome == AuditOutcome::Refused)
                {
                    JobOutcome::Failed
                } else if is_conclusive {
                    JobOutcome::Conclusive
                } else {
                    JobOutcome::Succeeded
                };
                (outcome, failed_step.map(|step| step.detail.clone()))
            }
            Err(error) => {
                self.worker.log.log_error(&error);
                (JobOutcome::Failed, Some(error.to_string()))
            }
        };
        self.states.entry(campaign).or_default().record_job_result(job, outcome, elapsed, Instant::now());
        if self.is_draining && self.first_failure.is_none() {
            self.first_failure = failure;
        }
    }

    pub async fn wait_for_jobs(&mut self) {
        while let Some(joined) = self.running_jobs.join_next().await {
            // `run_job` catches panics, so joining fails only while the runtime shuts down.
            if let Ok(finished) = joined {
                self.record_finished_job(finished);
            }
        }
    }

    /// Persists a pause that only Redis has, pushes newer settings, or restores a lost journal. These writes are
    /// fast, so they run inline and never wait behind a job. Returns whether one was needed.
    async fn synchronize_settings(&self, row: &CampaignRow, redis: &RedisSnapshot) -> Result<bool> {
        let Worker { writer, jobs, .. } = self.worker;
        match &redis.pause_token {
            Some(pause_token) if *pause_token != row.pause_token => {
                log_step(&jobs.persist_redis_pause(row, pause_token).await?)
            }
            _ if redis.counter.as_present().is_none() => return Ok(false),
            _ if redis.version < row.version => _ = writer.push_settings(row).await?,
            _ if !redis.has_journal && row.status == CampaignStatus::Open => {
                writer.request_reconcile(row.id()).await?;
                log_event("journal_restored", json!({ "campaign": row.id() }));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Drops the states of finished campaigns that are not in `current_rows`, and returns the rows of the other
    /// absent campaigns whose recheck is due.
    async fn find_due_rechecks(&mut self, current_rows: &[CampaignRow]) -> Result<Vec<CampaignRow>> {
        let Worker { writer, shop, .. } = self.worker;
        for row in current_rows.iter().filter(|row| row.status != CampaignStatus::Closed) {
            let recheck_at = row.definition.ends_at + shop.config().alerts.second_reconcile_delay;
            self.states.entry(row.id().clone()).or_default().schedule_recheck(recheck_at);
        }
        let current_ids: HashSet<_> = current_rows.iter().map(CampaignRow::id).collect();
        self.states.retain(|id, state| current_ids.contains(id) || state.has_pending_work());
        if self.states.keys().all(|id| current_ids.contains(id)) {
            return Ok(Vec::new());
        }
        let now = writer.read_redis_time().await?;
        let due_states =
            self.states.iter().filter(|(id, state)| !current_ids.contains(id) && state.is_recheck_due(now));
        let due_ids: Vec<_> = due_states.map(|(id, _)| id.clone()).take(RECHECK_BATCH_SIZE).collect();
        let mut due_rows = writer.find_campaigns(&due_ids).await?;
        due_rows.retain(|row| row.is_current(now));
        for id in due_ids.iter().filter(|id| due_rows.iter().all(|row| row.id() != *id)) {
            self.states.remove(id);
        }
        Ok(due_rows)
    }

    /// Starts the job that the campaign needs, if any, and returns whether it started one.
    fn start_next_job(&mut self, CampaignReading { row, redis }: CampaignReading) -> bool {
        let Worker { jobs, shop, .. } = self.worker;
        let context = SchedulingContext {
            now: Instant::now(),
            has_capacity: self.has_capacity(),
            is_draining: self.is_draining,
            recheck_delay: shop.config().alerts.second_reconcile_delay,
        };
        let campaign = row.id().clone();
        let state = self.states.entry(campaign.clone()).or_default();
        let Some(job) = state.select_job(&Observation::new(&row, &redis), context) else { return false };
        let task = Box::pin(execute_job(jobs.clone(), shop.state().clone(), row, job, redis.taken_at));
        self.running_jobs.spawn(run_job(campaign, job, task));
        true
    }

    /// Starts the jobs that `campaigns` need, and returns whether it started any.
    async fn start_jobs(&mut self, mut campaigns: Vec<CampaignReading>) -> bool {
        // Open campaigns without a counter cannot sell, so they come before any reconcile.
        campaigns.sort_by_key(|CampaignReading { row, redis }| {
            (row.status != CampaignStatus::Open || !redis.counter.is_missing(), row.definition.starts_at)
        });
        let deadline = Instant::now() + CAPACITY_TIMEOUT;
        // The campaigns whose job ended after their state was read.
        let mut stale_ids = HashSet::default();
        let mut has_started_job = false;
        for campaign in campaigns {
            // Waiting for short jobs lets one round handle many more than `MAX_CONCURRENT_JOBS` campaigns.
            if !self.has_capacity()
                && let Ok(Some(Ok(finished))) = timeout_at(deadline, self.running_jobs.join_next()).await
            {
                stale_ids.insert(finished.campaign.clone());
                self.record_finished_job(finished);
            }
            if !stale_ids.contains(campaign.row.id()) {
                has_started_job |= self.start_next_job(campaign);
            }
        }
        has_started_job
    }

    /// Runs one scheduling round over `rows`, and returns whether there was any work. Jobs continue in the
    /// background. A campaign whose keys or settings cannot be read or written is skipped.
    pub async fn run_round(&mut self, mut rows: Vec<CampaignRow>) -> Result<bool> {
        let recheck_rows = self.find_due_rechecks(&rows).await?;
        rows.extend(recheck_rows);
        let ids: Vec<_> = rows.iter().map(CampaignRow::id).collect();
        let snapshots = self.worker.writer.read_each_snapshot(&ids).await;
        let mut synchronized = Vec::new();
        let mut had_work = false;
        self.read_error = None;
        for (row, snapshot) in rows.into_iter().zip(snapshots) {
            let result = match snapshot {
                Ok(redis) => self.synchronize_settings(&row, &redis).await.map(|has_written| (has_written, redis)),
                Err(error) => Err(error),
            };
            match result {
                Ok((true, _)) => had_work = true,
                Ok((false, redis)) => synchronized.push(CampaignReading { row, redis }),
                Err(error) => {
                    self.worker.log.log_error(&error);
                    self.read_error.get_or_insert(error);
                }
            }
        }
        had_work |= self.start_jobs(synchronized).await;
        // Results are collected last, so that the next decision uses state that was read after the job ended.
        while let Some(joined) = self.running_jobs.try_join_next() {
            if let Ok(finished) = joined {
                self.record_finished_job(finished);
            }
        }
        Ok(had_work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn job_that_panics_finishes_with_an_error_for_its_campaign() {
        let finished = tokio::spawn(run_job("s1".into(), Job::Close, async { panic!("overflow") })).await.unwrap();
        assert_eq!(finished.campaign.as_str(), "s1");
        let expected = crate::i18n::native::task_panicked("job of campaign s1", "overflow");
        assert_eq!(finished.result.err(), Some(Error::failed(expected)));
    }
}
