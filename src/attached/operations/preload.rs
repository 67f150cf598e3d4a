//! Creates the holders and the counter of an attached campaign from its ledger.

use std::time::Duration;

use crate::attached::AttachedShop;
use crate::attached::stock_change::{WriteResult, WriteStatus};
use crate::audit::WritePermit;
use crate::domain::buyer_table::{BuyerTable, ScanPass};
use crate::domain::{BuyerId, Claim};
use crate::error::{Error, Result};
use crate::i18n::{self, op as message};
use crate::operations::preload::find_total_to_record;
use crate::shop::keys::FlagValue;
use crate::shop::{Clearance, FencingToken, OrderFilter, OrderRow, ShopReader, WriteContext, kind};
use crate::state::AffectedId;

/// Writes a holder for each live order, then creates the counter. No claim can succeed until the counter exists, so
/// after a crash the preload can be repeated safely.
pub async fn create_campaign_keys(
    context: WriteContext<'_, AttachedShop>,
    permit: &WritePermit,
    clearance: &Clearance<kind::Raise>,
    fence: &FencingToken,
    ttl: Option<Duration>,
) -> Result<WriteResult> {
    let shop = context.shop;
    let claims = context.progress.run_until_cancelled(list_claims_to_hold(shop, clearance)).await?;
    if let Some(total) = find_total_to_record(&clearance.ledger()) {
        shop.state().record_total(clearance.campaign().id(), total).await?;
    }
    if !claims.is_empty() {
        permit.record_affected_ids(&claims.iter().map(AffectedId::from).collect::<Vec<_>>()).await?;
    }
    for batch in claims.chunks(AttachedShop::WRITE_BATCH_SIZE) {
        context.progress.ensure_not_cancelled()?;
        let write_result = shop.load_holders(permit, clearance, fence, ttl, batch).await?;
        if write_result.status != WriteStatus::Done {
            return Ok(write_result);
        }
    }
    shop.create_counter(permit, clearance, fence, ttl).await
}

/// Returns each buyer's live units. Fails if the orders have changed since the preconditions were evaluated.
async fn list_claims_to_hold(shop: &AttachedShop, clearance: &Clearance<kind::Raise>) -> Result<Vec<Claim>> {
    let campaign = clearance.campaign();
    let expected = clearance.ledger();
    let Some(holders) = campaign.keys.holders.as_ref().filter(|_| expected.live_units().is_positive()) else {
        return Ok(Vec::new());
    };
    let mut buyer_table = BuyerTable::default();
    let mut live_orders = buyer_table.create_buffer();
    let record_order = |order: &OrderRow<'_>| {
        if order.state.is_live() {
            live_orders.add_order(order.buyer, order.state, order.quantity);
        }
    };
    let (ledger, _) = shop.ledger().scan_orders(campaign, &OrderFilter::All, record_order).await?;
    if ledger.live_units() != expected.live_units() || ledger.released != expected.released {
        return Err(Error::refused(message::not_quiet(campaign.id(), message::ledger_moved())));
    }
    buyer_table.merge_buffers(ScanPass::First, [live_orders]);
    let claims: Vec<_> =
        buyer_table.iter_buyers().map(|(buyer, units)| Claim::new(BuyerId::from_bytes(buyer), units.live)).collect();
    if holders.flag_value == FlagValue::Opaque {
        let buyers: Vec<_> = claims.iter().map(|claim| claim.buyer.as_str().as_bytes()).collect();
        let held_units = shop
            .read_held_units(holders, &buyers)
            .await?
            .map_err(|cause| Error::refused(i18n::finding::unreadable(&cause)))?;
        let claims_without_holder: Vec<_> =
            claims.iter().zip(held_units).filter(|(_, held_units)| !held_units.is_positive()).collect();
        if !claims_without_holder.is_empty() {
            let buyers = i18n::format_truncated_list(
                claims_without_holder.iter().map(|(claim, _)| &claim.buyer),
                claims_without_holder.len(),
            );
            return Err(Error::refused(i18n::precondition::opaque_holders(buyers)));
        }
    }
    Ok(claims)
}
