//! `campaign resize`: changes a campaign's total in SQL, and then in Redis.

use async_trait::async_trait;

use super::AuditIntent;
use crate::audit::{StepReport, StepResult};
use crate::domain::{CampaignId, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, native as message};
use crate::native::{CampaignRow, NativeShop};
use crate::shop::{ExecutionReport, Operation, Preview, Proposal, WriteContext};

const ACTION: &str = "resize";

fn format_stock(row: &CampaignRow) -> String {
    message::total_and_remaining(row.definition.total, row.remaining)
}

pub async fn propose(shop: &NativeShop, id: CampaignId, total: Units) -> Result<Proposal> {
    let store = shop.store();
    let row = store.read_campaign(&id).await?;
    // The ledger can be resized while Redis is down, so a Redis error does not fail the preview.
    let snapshot = store.read_snapshot(&id).await.ok();
    let resized = row.with_total(total)?;
    let mut preview = Preview::new(message::resize_title(&id));
    let loaded_snapshot = snapshot.filter(|snapshot| snapshot.counter.as_present().is_some());
    // An earlier resize may have stopped before it reached Redis.
    if resized == row && loaded_snapshot.as_ref().is_none_or(|snapshot| snapshot.total == total) {
        return Ok(Proposal::not_needed(preview, ACTION, Some(&id), message::already_so()));
    }
    preview.add_change(&id, message::will_resize(), Some((format_stock(&row), format_stock(&resized))));
    if let Some(item) = &row.definition.item {
        let stock = store.list_items().await?.get(item).copied().unwrap_or_default();
        let required = total - row.definition.total;
        if stock < required {
            return Err(Error::refused(message::item_short(item, i18n::format_units(required))));
        }
        preview.notes.push(message::main_stock_moves(item, stock, stock - required));
    }
    let excess = loaded_snapshot.map(|snapshot| snapshot.held_units - total).filter(|excess| excess.is_positive());
    preview.notes.extend(excess.map(|excess| message::will_reject(i18n::format_units(excess))));
    Ok(Proposal::new(preview, ResizeOperation { shop: shop.clone(), id, total }))
}

async fn resize_campaign(context: WriteContext<'_, NativeShop>, id: &CampaignId, total: Units) -> Result<StepReport> {
    let before = format_stock(&context.shop.store().read_campaign(id).await?);
    let intent = AuditIntent { action: ACTION, campaign: Some(id), before, description: i18n::op::total_is(total) };
    context
        .write(intent, |writer| async move {
            let [before, after] = writer.resize_campaign(id, total).await?;
            writer.push_settings(&after).await.map_err(super::build_ledger_only_error)?;
            Ok(StepResult::done(message::resized(), format_stock(&before), format_stock(&after)))
        })
        .await
}

/// Changes a campaign's total.
struct ResizeOperation {
    shop: NativeShop,
    id: CampaignId,
    total: Units,
}

#[async_trait]
impl Operation for ResizeOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        resize_campaign(context, &self.id, self.total).await.map(ExecutionReport::from)
    }
}
