//! Processes the outbox: give-backs that a crash left pending, and orders whose payment deadline has passed.

use std::time::Duration;

use super::{Worker, log_step};
use crate::domain::CampaignId;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{OutboxEntry, OutboxEntryKind};
use crate::state::AuditOutcome;

async fn process_entry(worker: &Worker, kind: OutboxEntryKind, entry: &OutboxEntry) -> Result<()> {
    match kind {
        OutboxEntryKind::GiveBack => worker.writer.process_give_back(entry).await.map(drop),
        OutboxEntryKind::Deadline => match worker.jobs.release_expired_orders(entry).await?.inspect(log_step) {
            Some(step) if !matches!(step.outcome, AuditOutcome::Done | AuditOutcome::NotNeeded) => {
                Err(Error::failed(step.detail))
            }
            _ => Ok(()),
        },
    }
}

/// Processes the entries that are due, and returns whether there were any. A give-back younger than `grace_period`
/// is skipped, because the process that released the claims normally performs it immediately.
pub(super) async fn process_outbox(worker: &Worker, grace_period: Duration) -> Result<bool> {
    let writer = &worker.writer;
    let mut failed_campaigns = Vec::<CampaignId>::new();
    let mut result = Ok(false);
    // The entries of a failing campaign remain the oldest, so the outbox is read again without that campaign.
    loop {
        let previous_failure_count = failed_campaigns.len();
        let now = writer.read_ledger_time().await?;
        let deadlines = writer.read_due_entries(OutboxEntryKind::Deadline, now, &failed_campaigns).await?;
        let give_backs =
            writer.read_due_entries(OutboxEntryKind::GiveBack, now - grace_period, &failed_campaigns).await?;
        for (kind, entries) in [(OutboxEntryKind::Deadline, deadlines), (OutboxEntryKind::GiveBack, give_backs)] {
            for entry in entries {
                match process_entry(worker, kind, &entry).await {
                    Ok(()) => result = result.map(|_| true),
                    Err(error) if error.kind == ErrorKind::Unreachable && !writer.is_cluster() => return Err(error),
                    Err(error) => {
                        // On a cluster, the unreachable store may be SQL, which every other entry needs too.
                        if error.kind == ErrorKind::Unreachable {
                            writer.ping_ledger().await?;
                        }
                        failed_campaigns.push(entry.campaign);
                        result = Err(error);
                    }
                }
            }
        }
        if failed_campaigns.len() == previous_failure_count {
            return result;
        }
    }
}
