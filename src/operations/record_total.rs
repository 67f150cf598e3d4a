//! Records a campaign's total in the state store, for `campaign record-total`.

use async_trait::async_trait;

use crate::audit::StepResult;
use crate::domain::Units;
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::shop::{ExecutionReport, Operation, Preview, Proposal, ResolvedCampaign, ShopBackend, WriteContext};

const ACTION: &str = "record_total";

fn format_total(campaign: &ResolvedCampaign) -> String {
    message::total_is(i18n::format_or_unknown(campaign.definition.total))
}

/// Returns remaining plus live units, if the ledger has a stock row.
async fn read_implied_total(shop: &dyn ShopBackend, campaign: &ResolvedCampaign) -> Result<Option<Units>> {
    if campaign.definition.remaining.is_none() {
        return Ok(None);
    }
    let ledger = shop.ledger().sum_orders(campaign).await?;
    Ok(ledger.remaining.map(|remaining| remaining + ledger.live_units()))
}

/// Previews recording `total`. If `total` is already the total and the stock row implies a different one, the operation
/// confirms `total`.
pub async fn propose_record_total(
    shop: &dyn ShopBackend,
    campaign: ResolvedCampaign,
    total: Units,
) -> Result<Proposal> {
    let mut preview = Preview::new(message::record_title(campaign.id()));
    let is_unchanged = campaign.definition.total == Some(total);
    let conflicting_total = read_implied_total(shop, &campaign).await?.filter(|implied| *implied != total);
    let is_confirmation = is_unchanged
        && shop.capabilities().has_custom_mapping
        && conflicting_total.is_some()
        && conflicting_total != shop.state().find_overruled_total(campaign.id()).await?;
    if campaign.ledger_has_total && !is_confirmation {
        return Err(Error::invalid_input(message::ledger_has_total(
            campaign.id(),
            i18n::format_or_unknown(campaign.definition.total),
        )));
    } else if is_unchanged && !is_confirmation {
        return Ok(Proposal::not_needed(preview, ACTION, Some(campaign.id()), message::already_recorded()));
    }
    let change = if is_confirmation { i18n::precondition::will_confirm_total() } else { message::will_record() };
    preview.add_change(campaign.id(), change, Some((format_total(&campaign), message::total_is(total))));
    preview.notes.extend(conflicting_total.map(message::total_disagrees));
    Ok(Proposal::new(preview, RecordTotalOperation { campaign, total, overruled_total: conflicting_total }))
}

/// Stores a campaign's total in the state store.
pub struct RecordTotalOperation {
    campaign: ResolvedCampaign,
    total: Units,
    /// The different total that the stock row implied in the preview.
    overruled_total: Option<Units>,
}

#[async_trait]
impl Operation for RecordTotalOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let Self { campaign, total, overruled_total } = self;
        let state = context.shop.state();
        let permit = context
            .authorization
            .begin_audit_entry(ACTION, Some(campaign.id()), format_total(campaign), message::total_is(total))
            .await?;
        let result = async {
            if !campaign.ledger_has_total {
                state.record_total(campaign.id(), *total).await?;
            }
            state.record_overruled_total(campaign.id(), overruled_total.unwrap_or(*total)).await?;
            Ok(StepResult::done(message::recorded(), format_total(campaign), message::total_is(total)))
        }
        .await;
        Ok(permit.finish_audit_entry(result).await.into())
    }
}
