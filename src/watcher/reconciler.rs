//! Runs timed reconciles one at a time, and retries those that are incomplete.

use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{Notifier, build_event};
use crate::domain::{CampaignId, Finding, FindingKind, IncompleteCheck, Verdict};
use crate::error::Result;
use crate::i18n::{self, alert as message, label};
use crate::operations::reconcile::reconcile_campaigns;
use crate::runtime::progress::Progress;
use crate::state::{AlertChange, AlertChannel, AuditEntry, AuditOutcome};

/// The delay doubles after each attempt, up to `MAX_RETRY_DELAY`. All attempts take about 70 minutes.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);
const MAX_ATTEMPT_COUNT: u32 = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    EndOfSale,
    TotalsMismatch,
}

pub(super) struct ReconcileJob {
    campaign: CampaignId,
    /// Distinguishes the timed reconciles of one campaign.
    deduplication_key: String,
    trigger: Trigger,
    attempt_count: u32,
    due_at: Instant,
    /// The kinds of finding that earlier attempts have reported.
    reported_kinds: Vec<FindingKind>,
}

/// What an attempt posts.
#[derive(Debug, PartialEq)]
struct Report {
    /// Deduplicates the post among watchers.
    subject: String,
    summary: String,
}

impl ReconcileJob {
    pub fn new(campaign: CampaignId, deduplication_key: String, trigger: Trigger) -> Self {
        Self {
            campaign,
            deduplication_key,
            trigger,
            attempt_count: 0,
            due_at: Instant::now(),
            reported_kinds: Vec::new(),
        }
    }

    /// Returns the delay before the next attempt, or `None` after the last one.
    fn get_retry_delay(&self) -> Option<Duration> {
        (self.attempt_count < MAX_ATTEMPT_COUNT)
            .then(|| (FIRST_RETRY_DELAY * 2u32.pow(self.attempt_count - 1)).min(MAX_RETRY_DELAY))
    }

    /// Returns a report if `findings` has a kind not yet reported, or if the last end-of-sale attempt is incomplete.
    fn build_report(&mut self, findings: &[&Finding], verdict: Verdict) -> Option<Report> {
        let id = &self.campaign;
        let mut subject = format!("{id} {}", self.deduplication_key);
        let new_kinds: Vec<_> =
            findings.iter().map(|finding| finding.kind).filter(|kind| !self.reported_kinds.contains(kind)).collect();
        let is_abandoned =
            self.get_retry_delay().is_none() && self.trigger == Trigger::EndOfSale && verdict == Verdict::Incomplete;
        let summary = if !new_kinds.is_empty() {
            if !self.reported_kinds.is_empty() {
                subject.extend(new_kinds.iter().map(|kind| format!(" {kind}")));
            }
            self.reported_kinds.extend(new_kinds);
            let amounts =
                findings.iter().map(|finding| i18n::labelled(i18n::translate_identifier(finding.kind), finding.units));
            message::reconciled(id, i18n::format_list(amounts))
        } else if is_abandoned {
            subject.push_str(" incomplete");
            message::reconcile_incomplete(id, self.attempt_count)
        } else {
            return None;
        };
        Some(Report { subject, summary })
    }

    /// Runs one attempt, and returns whether another is needed.
    async fn run_attempt(&mut self, notifier: &Notifier) -> Result<bool> {
        let id = &self.campaign;
        let result =
            reconcile_campaigns(notifier.shop.as_ref(), Some(std::slice::from_ref(id)), &Progress::default()).await?;
        let findings: Vec<_> = result.diagnoses.iter().flat_map(|diagnosis| &diagnosis.findings).collect();
        let unchecked: Vec<_> = result.diagnoses.iter().flat_map(|diagnosis| &diagnosis.incomplete_checks).collect();
        let fields = json!({
            "campaign": id,
            "occasion": self.deduplication_key,
            "attempt": self.attempt_count,
            "verdict": result.verdict(),
            "findings": findings.iter().map(|finding| json!({ "kind": finding.kind, "units": finding.units })).collect::<Vec<_>>(),
            "unseen": unchecked.iter().map(|check| i18n::finding::unseen(check, id)).collect::<Vec<_>>(),
        });
        let event = build_event("reconcile", fields);
        let needs_retry = match self.trigger {
            Trigger::EndOfSale => !unchecked.is_empty(),
            // Claims in flight are normal in mid-sale, and change the totals again when they settle.
            Trigger::TotalsMismatch => unchecked.iter().any(|check| matches!(check, IncompleteCheck::SourceFailed(_))),
        };

        let Some(Report { subject, summary }) = self.build_report(&findings, result.verdict()) else {
            (notifier.log)(&event);
            return Ok(needs_retry);
        };
        let text = message::notice(label::firing(), "reconcile", &summary, message::runbook("redis-and-sql-disagree"));
        notifier.notify(
            AlertChange { name: "reconcile".into(), subject: subject.clone(), is_firing: true },
            event,
            text,
        );
        self.record_summary(notifier, &subject, summary).await.unwrap_or_else(|error| notifier.log_error(error));
        Ok(needs_retry)
    }

    /// Adds `summary` to the audit timeline, unless another watcher already has.
    async fn record_summary(&self, notifier: &Notifier, subject: &str, summary: String) -> Result<()> {
        let state = notifier.shop.state();
        if state.record_alert_transition(AlertChannel::Timeline, "reconcile", subject, true).await? {
            let entry = AuditEntry::new("reconcile", Some(self.campaign.clone()), AuditOutcome::ManualAction);
            state.append_audit_entry(&AuditEntry { detail: Some(summary), ..entry }).await?;
        }
        Ok(())
    }
}

pub(super) async fn run_reconcile_loop(notifier: Notifier, mut receiver: mpsc::Receiver<ReconcileJob>) {
    // Sorted by `due_at`.
    let mut retries = Vec::<ReconcileJob>::new();
    loop {
        let next_job = match retries.first() {
            Some(retry) => timeout_at(retry.due_at, receiver.recv()).await.unwrap_or_else(|_| Some(retries.remove(0))),
            None => receiver.recv().await,
        };
        let Some(mut job) = next_job else { return };
        job.attempt_count += 1;
        let needs_retry = job.run_attempt(&notifier).await.unwrap_or_else(|error| {
            notifier.log_error(&error);
            error.is_store_failure()
        });
        if needs_retry && let Some(delay) = job.get_retry_delay() {
            job.due_at = Instant::now() + delay;
            retries.insert(retries.partition_point(|retry| retry.due_at <= job.due_at), job);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates attempts without findings until no retry is left. Returns their reports and the total delay.
    fn simulate_attempts(trigger: Trigger, last_verdict: Verdict) -> (Vec<Report>, Duration) {
        let mut job = ReconcileJob::new("7".into(), "end".into(), trigger);
        let mut reports = Vec::new();
        let mut total_delay = Duration::ZERO;
        loop {
            job.attempt_count += 1;
            let Some(delay) = job.get_retry_delay() else { break };
            total_delay += delay;
            reports.extend(job.build_report(&[], Verdict::Incomplete));
        }
        reports.extend(job.build_report(&[], last_verdict));
        (reports, total_delay)
    }

    #[test]
    fn only_last_incomplete_end_of_sale_attempt_is_reported() {
        let (reports, total_delay) = simulate_attempts(Trigger::EndOfSale, Verdict::Incomplete);
        let expected = Report { subject: "7 end incomplete".into(), summary: message::reconcile_incomplete("7", 14) };
        assert_eq!(reports, [expected]);
        assert_eq!(total_delay.as_secs() / 60, 70);
        assert_eq!(simulate_attempts(Trigger::EndOfSale, Verdict::Balanced).0, []);
        assert_eq!(simulate_attempts(Trigger::TotalsMismatch, Verdict::Incomplete).0, []);
    }
}
