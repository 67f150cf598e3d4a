//! Decides which job a campaign needs next. It performs no I/O and reads no clock.

use std::time::Duration;

use tokio::time::Instant;

use crate::domain::{Timestamp, Units};
use crate::native::{CampaignRow, CampaignStatus, ChangeToken, RedisSnapshot};

/// How long before its start a campaign is preloaded.
const PRELOAD_LEAD_TIME: Duration = Duration::from_secs(2 * 3600);
/// How long the process that started a close may take before a worker finishes it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
/// The bounds of the delay between a campaign's job and its next reconcile or retry.
const MIN_JOB_DELAY: Duration = Duration::from_secs(1);
const MAX_JOB_DELAY: Duration = Duration::from_secs(120);
/// The delay before a requested reconcile, as a multiple of the last job's duration.
const REQUESTED_IDLE_FACTOR: u32 = 2;
/// The delay before a routine reconcile, as a multiple of the last job's duration.
const ROUTINE_IDLE_FACTOR: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Preload,
    /// A reconcile, with the repairs that need no operator.
    Reconcile,
    Close,
    /// The reconcile that runs `alerts.reconcile_again_after` after the campaign's end.
    Recheck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobOutcome {
    /// A reconcile that checked everything and repaired nothing.
    Conclusive,
    Succeeded,
    /// The job returned an error, or one of its steps failed or was refused.
    Failed,
}

/// A value that differs whenever either store has changed or reverted to an earlier state.
#[derive(Clone, Default, PartialEq, Eq)]
struct StateFingerprint {
    sequence_number: i64,
    settings_version: i64,
    counter: Option<Units>,
    holders: ChangeToken,
}

/// What one scheduler round read about a campaign.
#[derive(Clone)]
pub struct Observation {
    status: CampaignStatus,
    starts_at: Timestamp,
    ends_at: Timestamp,
    /// The clock by which the claim script enforces the campaign's window.
    redis_time: Timestamp,
    is_counter_missing: bool,
    has_backlog: bool,
    reconcile_request_count: i64,
    fingerprint: StateFingerprint,
}

impl Observation {
    pub fn new(row: &CampaignRow, redis: &RedisSnapshot) -> Self {
        Self {
            status: row.status,
            starts_at: row.definition.starts_at,
            ends_at: row.definition.ends_at,
            redis_time: redis.taken_at,
            is_counter_missing: redis.counter.is_missing(),
            has_backlog: redis.backlog > 0,
            reconcile_request_count: redis.reconcile_request_count,
            fingerprint: StateFingerprint {
                sequence_number: row.sequence_number,
                settings_version: row.version,
                counter: redis.counter.raw(),
                holders: redis.change_token(),
            },
        }
    }
}

/// The scheduler's side of a decision.
#[derive(Clone, Copy)]
pub struct SchedulingContext {
    pub now: Instant,
    /// Whether another job may start.
    pub has_capacity: bool,
    /// Set by `--drain`: no job is delayed, and no failed job is retried.
    pub is_draining: bool,
    /// The value of `alerts.reconcile_again_after`.
    pub recheck_delay: Duration,
}

#[derive(Clone, Copy)]
struct LastJob {
    ended_at: Instant,
    elapsed: Duration,
}

/// The scheduling history of one campaign.
#[derive(Default)]
pub struct CampaignJobState {
    is_running: bool,
    /// The fingerprint at the previous round.
    last_observed: Option<StateFingerprint>,
    /// The fingerprint before the last reconcile, unless that reconcile was inconclusive.
    last_reconciled: Option<StateFingerprint>,
    /// The `reconcile_request_count` before the last reconcile.
    handled_request_count: Option<i64>,
    is_rechecked: bool,
    /// Set if this worker saw the campaign before it closed. It may leave the current campaigns before that time.
    recheck_at: Option<Timestamp>,
    closing_since: Option<Instant>,
    last_job: Option<LastJob>,
    consecutive_failure_count: u32,
}

impl CampaignJobState {
    pub fn schedule_recheck(&mut self, recheck_at: Timestamp) {
        self.recheck_at = Some(recheck_at);
    }

    pub fn is_recheck_due(&self, now: Timestamp) -> bool {
        self.recheck_at.is_some_and(|recheck_at| recheck_at <= now)
    }

    /// Whether a job is running or the recheck is still to come.
    pub fn has_pending_work(&self) -> bool {
        self.is_running || self.recheck_at.is_some() && !self.is_rechecked
    }

    /// Whether `idle_factor` times the last job's duration has passed since that job ended.
    fn has_idled(&self, idle_factor: u32, context: SchedulingContext) -> bool {
        let is_over =
            |job: LastJob| context.now - job.ended_at > (idle_factor * job.elapsed).clamp(MIN_JOB_DELAY, MAX_JOB_DELAY);
        context.is_draining || self.last_job.is_none_or(is_over)
    }

    /// Whether the exponential backoff after a failed job is still in effect.
    fn is_backing_off(&self, context: SchedulingContext) -> bool {
        let delay = (MIN_JOB_DELAY * (1 << self.consecutive_failure_count.min(8)) / 2).min(MAX_JOB_DELAY);
        self.consecutive_failure_count > 0
            && (context.is_draining || self.last_job.is_some_and(|job| context.now - job.ended_at < delay))
    }

    /// Records `observed` and returns the job to start, if any. The caller must start that job and then call
    /// [`Self::record_job_result`].
    pub fn select_job(&mut self, observed: &Observation, context: SchedulingContext) -> Option<Job> {
        let fingerprint = &observed.fingerprint;
        let previous = self.last_observed.replace(fingerprint.clone());
        let is_quiescent = previous.as_ref() == Some(fingerprint) && !observed.has_backlog;
        let is_close_abandoned = observed.status == CampaignStatus::Closing
            && (context.is_draining || context.now - *self.closing_since.get_or_insert(context.now) > CLOSE_TIMEOUT);
        if self.is_running || self.is_backing_off(context) || !context.has_capacity {
            return None;
        }
        let time = observed.redis_time;
        let is_requested = self.handled_request_count != Some(observed.reconcile_request_count);
        let has_changed = self.last_reconciled.as_ref() != Some(fingerprint);
        let job = match observed.status {
            CampaignStatus::Open | CampaignStatus::Closing if time >= observed.ends_at || is_close_abandoned => {
                Job::Close
            }
            CampaignStatus::Closing => return None,
            CampaignStatus::Open if observed.is_counter_missing => {
                (time + PRELOAD_LEAD_TIME >= observed.starts_at).then_some(Job::Preload)?
            }
            CampaignStatus::Closed if !self.is_rechecked && time >= observed.ends_at + context.recheck_delay => {
                Job::Recheck
            }
            _ if is_requested && self.has_idled(REQUESTED_IDLE_FACTOR, context) => Job::Reconcile,
            _ if has_changed
                && (is_quiescent || context.is_draining)
                && self.has_idled(ROUTINE_IDLE_FACTOR, context) =>
            {
                Job::Reconcile
            }
            _ => return None,
        };
        if matches!(job, Job::Reconcile | Job::Recheck) {
            self.last_reconciled = Some(fingerprint.clone());
            self.handled_request_count = Some(observed.reconcile_request_count);
        }
        self.is_running = true;
        Some(job)
    }

    /// Records that `job` ended at `ended_at` after running for `elapsed`.
    pub fn record_job_result(&mut self, job: Job, outcome: JobOutcome, elapsed: Duration, ended_at: Instant) {
        let has_failed = outcome == JobOutcome::Failed;
        self.is_running = false;
        self.last_job = Some(LastJob { ended_at, elapsed });
        self.consecutive_failure_count = if has_failed { self.consecutive_failure_count + 1 } else { 0 };
        self.is_rechecked |= job == Job::Recheck && !has_failed;
        if outcome != JobOutcome::Conclusive && job != Job::Close {
            self.last_reconciled = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CampaignStatus::{Closed, Closing, Open};
    use super::Job::{Close, Preload, Recheck, Reconcile};
    use super::JobOutcome::{Conclusive, Failed, Succeeded};
    use super::*;

    const START: i64 = 10_000;
    const END: i64 = 20_000;

    fn build_observation(status: CampaignStatus, redis_seconds: i64) -> Observation {
        Observation {
            status,
            starts_at: Timestamp::from_millis(START * 1000),
            ends_at: Timestamp::from_millis(END * 1000),
            redis_time: Timestamp::from_millis(redis_seconds * 1000),
            is_counter_missing: false,
            has_backlog: false,
            reconcile_request_count: 0,
            fingerprint: StateFingerprint::default(),
        }
    }

    fn build_context(now: Instant) -> SchedulingContext {
        SchedulingContext { now, has_capacity: true, is_draining: false, recheck_delay: Duration::from_secs(600) }
    }

    /// Selects a job at `now`, and records that it ended at once with `outcome` and a duration of one second.
    fn run_job(state: &mut CampaignJobState, observed: &Observation, now: Instant, outcome: JobOutcome) -> Option<Job> {
        let job = state.select_job(observed, build_context(now))?;
        state.record_job_result(job, outcome, Duration::from_secs(1), now);
        Some(job)
    }

    #[test]
    fn first_job_depends_on_status_time_and_counter() {
        for (status, time, is_counter_missing, expected) in [
            (Open, START - 7201, true, None),
            (Open, START - 7200, true, Some(Preload)),
            (Open, END - 1, true, Some(Preload)),
            (Open, END - 1, false, Some(Reconcile)),
            (Open, END, true, Some(Close)),
            (Closing, END - 1, true, None),
            (Closing, END, false, Some(Close)),
            (Closed, END + 599, true, Some(Reconcile)),
            (Closed, END + 600, true, Some(Recheck)),
        ] {
            let observed = Observation { is_counter_missing, ..build_observation(status, time) };
            let job = CampaignJobState::default().select_job(&observed, build_context(Instant::now()));
            assert_eq!(job, expected, "{status:?} at {time}, is_counter_missing = {is_counter_missing}");
        }
    }

    #[test]
    fn next_reconcile_requires_a_cause_and_an_idle_period() {
        let no_change: fn(&mut Observation) = |_| {};
        let request: fn(&mut Observation) = |observed| observed.reconcile_request_count += 1;
        let sale: fn(&mut Observation) = |observed| observed.fingerprint.sequence_number += 1;
        let sale_with_backlog: fn(&mut Observation) = |observed| {
            observed.fingerprint.sequence_number += 1;
            observed.has_backlog = true;
        };
        for (name, outcome, change, idle_seconds, expected_rounds) in [
            ("unchanged", Conclusive, no_change, 999, [None, None]),
            ("inconclusive", Succeeded, no_change, 21, [Some(Reconcile), None]),
            ("requested too early", Conclusive, request, 2, [None, None]),
            ("requested", Conclusive, request, 3, [Some(Reconcile), None]),
            ("changed too early", Conclusive, sale, 20, [None, None]),
            ("changed, then quiescent", Conclusive, sale, 21, [None, Some(Reconcile)]),
            ("changed with a backlog", Conclusive, sale_with_backlog, 999, [None, None]),
        ] {
            let mut state = CampaignJobState::default();
            let mut observed = build_observation(Open, START);
            let started_at = Instant::now();
            assert_eq!(run_job(&mut state, &observed, started_at, outcome), Some(Reconcile));
            change(&mut observed);
            let context = build_context(started_at + Duration::from_secs(idle_seconds));
            assert_eq!([(); 2].map(|()| state.select_job(&observed, context)), expected_rounds, "{name}");
        }
    }

    #[test]
    fn retry_delay_doubles_up_to_the_maximum() {
        let mut state = CampaignJobState::default();
        let observed = build_observation(Open, END);
        let mut now = Instant::now();
        for delay_seconds in [1, 2, 4, 8, 16, 32, 64, 120, 120] {
            assert_eq!(run_job(&mut state, &observed, now, Failed), Some(Close));
            now += Duration::from_secs(delay_seconds);
            assert_eq!(state.select_job(&observed, build_context(now - Duration::from_millis(1))), None);
        }
        assert_eq!(state.select_job(&observed, SchedulingContext { is_draining: true, ..build_context(now) }), None);
    }

    #[test]
    fn unfinished_close_is_resumed_after_timeout_or_when_draining() {
        for (seconds, is_draining, has_capacity, expected) in [
            (30, false, true, None),
            (31, false, true, Some(Close)),
            (31, false, false, None),
            (0, true, true, Some(Close)),
        ] {
            let mut state = CampaignJobState::default();
            let observed = build_observation(Closing, START);
            let started_at = Instant::now();
            assert_eq!(state.select_job(&observed, build_context(started_at)), None);
            let now = started_at + Duration::from_secs(seconds);
            let context = SchedulingContext { is_draining, has_capacity, ..build_context(now) };
            assert_eq!(state.select_job(&observed, context), expected, "after {seconds} s");
        }
    }

    #[test]
    fn recheck_repeats_until_it_succeeds() {
        let mut state = CampaignJobState::default();
        let observed = build_observation(Closed, END + 600);
        let mut now = Instant::now();
        state.schedule_recheck(observed.redis_time);
        for (outcome, expected) in [(Failed, Some(Recheck)), (Conclusive, Some(Recheck)), (Conclusive, None)] {
            assert_eq!(state.has_pending_work(), expected.is_some());
            assert_eq!(run_job(&mut state, &observed, now, outcome), expected);
            now += MAX_JOB_DELAY;
        }
    }
}
