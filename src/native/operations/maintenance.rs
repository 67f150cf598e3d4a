//! A worker's scheduled jobs. They use the same code and audit log as an operator's writes.

use super::repair::Repairer;
use super::{AuditIntent, close, release};
use crate::audit::{StepReport, StepResult, WriteAuthorization};
use crate::domain::campaign::KEY_RETENTION_PERIOD;
use crate::domain::finding::Diagnosis;
use crate::domain::{CampaignId, OrderState, Timestamp, Units};
use crate::error::Result;
use crate::i18n::{self, label, native as message};
use crate::native::{CampaignRow, NativeShop, NativeWriter, OutboxEntry};
use crate::operations::action::{EXPIRE, PAUSE, PRELOAD};
use crate::operations::format_counter;
use crate::runtime::progress::Progress;
use crate::shop::{ExecutionReport, ShopReader, WriteContext};
use crate::state::AuditOutcome;

/// Runs a worker's scheduled writes. Cheap to clone.
#[derive(Clone)]
pub struct MaintenanceJobs {
    shop: NativeShop,
    authorization: WriteAuthorization,
    progress: Progress,
}

impl MaintenanceJobs {
    pub fn new(shop: &NativeShop, authorization: &WriteAuthorization) -> Self {
        Self { shop: shop.clone(), authorization: authorization.clone(), progress: Progress::default() }
    }

    fn context(&self) -> WriteContext<'_, NativeShop> {
        WriteContext { shop: &self.shop, authorization: &self.authorization, progress: &self.progress }
    }

    /// Creates the campaign's Redis keys, or rebuilds lost ones. `now` is the time of the Redis server.
    pub async fn preload_campaign(&self, row: &CampaignRow, now: Timestamp) -> Result<StepReport> {
        let id = row.id();
        let ttl = (row.definition.ends_at + KEY_RETENTION_PERIOD).duration_since(now);
        let intent = AuditIntent {
            action: PRELOAD,
            campaign: Some(id),
            before: format_counter(None),
            description: i18n::op::loading(),
        };
        self.context()
            .write(intent, |writer| async move {
                // A rebuild creates holders from orders, so the claims in the journal must be settled first.
                if writer.read_snapshot(id).await?.counter.is_missing() {
                    writer.drain_journal(id).await?;
                }
                Ok(match writer.preload_campaign(id, ttl, &self.progress).await? {
                    Some(units) => StepResult::done(
                        i18n::op::loaded(i18n::format_units(units), i18n::format_duration(ttl)),
                        format_counter(None),
                        format_counter(Some(units)),
                    ),
                    None => StepResult::new(AuditOutcome::NotNeeded, i18n::op::no_longer_needed()),
                })
            })
            .await
    }

    /// Persists to SQL the pause `pause_token`, which only Redis has.
    pub async fn persist_redis_pause(&self, row: &CampaignRow, pause_token: &str) -> Result<StepReport> {
        let id = row.id();
        let before = i18n::op::flag_clear();
        let intent = AuditIntent {
            action: PAUSE,
            campaign: Some(id),
            before: before.clone(),
            description: message::pause_recorded(),
        };
        self.context()
            .write(intent, |writer| async move {
                Ok(match writer.persist_redis_pause(row, pause_token).await? {
                    [old_row, new_row] if old_row != new_row => {
                        StepResult::done(message::pause_recorded(), before, label::paused())
                    }
                    _ => StepResult::new(AuditOutcome::NotNeeded, i18n::op::no_longer_needed()),
                })
            })
            .await
    }

    /// Releases the unpaid claims of `entry`, a payment deadline, and deletes it. Returns `None` if none is unpaid.
    pub async fn release_expired_orders(&self, entry: &OutboxEntry) -> Result<Option<StepReport>> {
        let store = self.shop.store();
        let id = &entry.campaign;
        let claims: Vec<_> = entry.claims.claims().collect();
        let rows = store.find_claim_rows(id, &claims).await?;
        let unpaid: Vec<_> =
            rows.into_iter().filter(|row| row.state == OrderState::Unpaid).map(|row| row.claim).collect();
        if unpaid.is_empty() {
            return store.create_service_writer(&self.authorization).delete_outbox_entry(entry).await.map(|()| None);
        }
        let intent = AuditIntent {
            action: EXPIRE,
            campaign: Some(id),
            before: "-".into(),
            description: i18n::finding::do_release(i18n::format_order_count(unpaid.len())),
        };
        let ids = unpaid.iter().map(release::build_affected_id).collect();
        let groups = [(OrderState::Unpaid, unpaid), (OrderState::Confirmed, Vec::new())];
        let release_unpaid = |writer: NativeWriter| async move {
            let step_result = release::release_claims(&writer, id, groups, Units::ZERO, &self.progress).await?;
            if matches!(step_result.outcome, AuditOutcome::Done | AuditOutcome::NotNeeded) {
                writer.delete_outbox_entry(entry).await?;
            }
            Ok(step_result)
        };
        self.context().write_with_ids(intent, ids, release_unpaid).await.map(Some)
    }

    /// Reconciles campaign `id` and executes its automatic repairs. Returns the diagnosis from before the repairs.
    pub async fn reconcile_and_repair(&self, id: &CampaignId) -> Result<(Diagnosis, Vec<StepReport>)> {
        let campaign = self.shop.find_campaign(id).await?;
        let mut repairer = Repairer::new(self.context(), &campaign);
        let diagnosis = repairer.get_or_reconcile().await?.diagnosis.clone();
        let steps = repairer.apply_automatic_repairs().await?;
        Ok((diagnosis, steps))
    }

    pub async fn close_campaign(&self, id: &CampaignId) -> Result<ExecutionReport> {
        close::close_campaign(self.context(), id).await
    }

    /// Writes the verdict of a scheduled reconcile to the audit log.
    pub async fn log_verdict(&self, diagnosis: &Diagnosis) -> StepReport {
        let outcome = if diagnosis.findings.is_empty() { AuditOutcome::Done } else { AuditOutcome::ManualAction };
        let kinds = diagnosis
            .findings
            .iter()
            .map(|finding| i18n::labelled(i18n::translate_identifier(finding.kind), finding.units));
        let detail = i18n::format_list([label::verdict(diagnosis.verdict())].into_iter().chain(kinds));
        self.authorization
            .log_skipped_step(StepResult::new(outcome, detail).into_report("reconcile", Some(&diagnosis.campaign)))
            .await
    }
}
