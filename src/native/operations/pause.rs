//! Pauses and resumes a campaign. A pause writes to Redis first, so it works while SQL is down. A resume writes to
//! SQL first.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::timeout;

use super::{AuditIntent, build_ledger_only_error};
use crate::audit::{StepReport, StepResult};
use crate::domain::CampaignId;
use crate::error::{Error, Result};
use crate::i18n::{self, label, native as message};
use crate::native::{CampaignStatus, NativeShop};
use crate::operations::action::{PAUSE, RESUME};
use crate::shop::{
    Clearance, ExecutionReport, Operation, PreconditionEvaluator, Preview, Proposal, ResolvedCampaign, WriteContext,
    WriteKind, kind,
};

/// The timeout of each SQL request of a pause.
const SQL_TIMEOUT: Duration = Duration::from_millis(1500);

async fn run_with_sql_timeout<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(SQL_TIMEOUT, request).await.unwrap_or_else(|_| Err(Error::failed(message::sql_is_slow())))
}

pub async fn propose_pause(shop: &NativeShop, id: CampaignId) -> Result<Proposal> {
    let store = shop.store();
    let (row, snapshot) = tokio::join!(run_with_sql_timeout(store.read_campaign(&id)), store.read_snapshot(&id));
    let mut preview = Preview::new(i18n::op::pause_title(&id));
    // `None` if Redis is unreadable or has no settings for the campaign.
    let loaded_snapshot = snapshot.as_ref().ok().filter(|snapshot| snapshot.version > 0);
    match row {
        Err(error) if !error.is_store_failure() || loaded_snapshot.is_none() => return Err(error),
        Err(error) => preview.notes.push(message::pause_without_sql(error)),
        Ok(row) if row.status == CampaignStatus::Closed => {
            return Ok(Proposal::not_needed(preview, PAUSE, Some(&id), message::already_closed()));
        }
        Ok(row) if row.is_paused && snapshot.is_ok() && loaded_snapshot.is_none_or(|snapshot| snapshot.is_paused) => {
            return Ok(Proposal::not_needed(preview, PAUSE, Some(&id), i18n::op::already_paused()));
        }
        Ok(_) => {}
    }
    preview.add_change(&id, message::will_pause(), Some((i18n::op::flag_clear(), label::paused())));
    Ok(Proposal::new(preview, PauseOperation { shop: shop.clone(), id }))
}

pub async fn propose_resume(
    shop: &NativeShop,
    evaluator: &dyn PreconditionEvaluator,
    campaign: ResolvedCampaign,
) -> Result<Proposal> {
    let store = shop.store();
    let id = campaign.id().clone();
    let row = store.read_campaign(&id).await?;
    let snapshot = store.read_snapshot(&id).await?;
    let mut preview = Preview::new(i18n::op::resume_title(&id));
    if row.status != CampaignStatus::Open {
        return Err(Error::refused(message::is_closed(&id)));
    } else if !row.is_paused && !snapshot.is_paused {
        return Ok(Proposal::not_needed(preview, RESUME, Some(&id), i18n::op::not_paused()));
    }
    preview.add_change(&id, message::will_resume(), Some((label::paused(), i18n::op::flag_clear())));
    preview.preconditions = evaluator.evaluate(&campaign, &[WriteKind::Resume], None).await?.list_checks();
    Ok(Proposal::new(preview, ResumeOperation { shop: shop.clone(), campaign }))
}

async fn pause_campaign(context: WriteContext<'_, NativeShop>, id: &CampaignId) -> Result<StepReport> {
    let before = i18n::op::flag_clear();
    let after = label::paused();
    let audit_result = run_with_sql_timeout(context.authorization.begin_audit_entry(
        PAUSE,
        Some(id),
        before.clone(),
        message::will_pause(),
    ))
    .await;
    // If the state store is unavailable, the pause is logged locally.
    let permit = match (audit_result, context.authorization.with_local_state()) {
        (Err(_), Some(local)) => {
            local.begin_audit_entry(PAUSE, Some(id), before.clone(), message::will_pause()).await?
        }
        (permit, _) => permit?,
    };
    let writer = context.shop.store().create_writer(&permit);
    let redis_result = writer.pause_in_redis(id).await;
    // If Redis failed, the pause is still written to SQL, and the error is reported below.
    let pause_token = redis_result.as_ref().ok().and_then(Option::as_deref);
    let sql_result = run_with_sql_timeout(writer.set_paused(id, true, pause_token)).await;
    let result = match (redis_result, sql_result) {
        (Ok(_), Ok([_, row])) => writer.push_settings(&row).await.map(|_| i18n::op::paused()),
        (Ok(Some(_)), Err(_)) => Ok(message::paused_in_redis()),
        (Err(error), Ok(_)) => Err(build_ledger_only_error(error)),
        (_, Err(error)) => Err(error),
    };
    Ok(permit.finish_audit_entry(result.map(|detail| StepResult::done(detail, before, after))).await)
}

async fn resume_campaign(
    context: WriteContext<'_, NativeShop>,
    clearance: &Clearance<kind::Resume>,
) -> Result<StepReport> {
    let id = clearance.campaign().id();
    let before = label::paused();
    let after = i18n::op::flag_clear();
    let intent =
        AuditIntent { action: RESUME, campaign: Some(id), before: before.clone(), description: message::will_resume() };
    context
        .write(intent, |writer| async move {
            let snapshot = writer.read_snapshot(id).await?;
            writer.set_paused(id, false, snapshot.pause_token.as_deref()).await?;
            let [_, row] = writer.advance_version_past(id, snapshot.version).await?;
            writer.push_settings(&row).await.map_err(build_ledger_only_error)?;
            Ok(StepResult::done(i18n::op::resumed(), before, after))
        })
        .await
}

/// Stops new claims, even while SQL is down.
struct PauseOperation {
    shop: NativeShop,
    id: CampaignId,
}

#[async_trait]
impl Operation for PauseOperation {
    fn requires_state_store(&self) -> bool {
        false
    }

    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        pause_campaign(context, &self.id).await.map(ExecutionReport::from)
    }
}

/// Ends a pause.
struct ResumeOperation {
    shop: NativeShop,
    campaign: ResolvedCampaign,
}

#[async_trait]
impl Operation for ResumeOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        resume_campaign(context, &context.authorize(&self.campaign).await?).await.map(ExecutionReport::from)
    }
}
