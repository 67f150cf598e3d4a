//! `item set`.

use async_trait::async_trait;

use super::{AuditIntent, parse_id};
use crate::audit::{StepReport, StepResult};
use crate::domain::{ItemId, Units};
use crate::error::{Error, Result};
use crate::i18n::{label, native as message};
use crate::native::NativeShop;
use crate::shop::{Change, ExecutionReport, Operation, Preview, Proposal, WriteContext};
use crate::state::AuditOutcome;

const ACTION: &str = "set_item";

fn format_stock(stock: Option<Units>) -> String {
    stock.map_or_else(label::none, message::main_stock_is)
}

pub async fn propose(shop: &NativeShop, item: ItemId, stock: Units) -> Result<Proposal> {
    let store = shop.store();
    parse_id(item.as_str()).map_err(Error::invalid_input)?;
    let expected_stock = store.list_items().await?.get(&item).copied();
    let mut preview = Preview { subjects: vec![item.to_string()], ..Preview::new(message::item_title(&item)) };
    if expected_stock == Some(stock) {
        return Ok(Proposal::not_needed(preview, ACTION, None, message::already_so()));
    }
    let before = Some(format_stock(expected_stock));
    let after = Some(format_stock(Some(stock)));
    preview.changes.push(Change { campaign: None, description: message::will_set_item(), before, after });
    Ok(Proposal::new(preview, SetItemOperation { shop: shop.clone(), item, expected_stock, stock }))
}

async fn set_item_stock(
    context: WriteContext<'_, NativeShop>,
    item: &ItemId,
    expected_stock: Option<Units>,
    stock: Units,
) -> Result<StepReport> {
    let intent = AuditIntent {
        action: ACTION,
        campaign: None,
        before: format_stock(expected_stock),
        description: message::item_title(item),
    };
    context
        .write(intent, |writer| async move {
            Ok(match writer.set_item_stock(item, expected_stock, stock).await? {
                true => {
                    StepResult::done(message::item_set(item), format_stock(expected_stock), format_stock(Some(stock)))
                }
                false => StepResult::new(AuditOutcome::Refused, message::item_moved(item)),
            })
        })
        .await
}

/// Sets an item's main stock, if it is still `expected_stock`.
struct SetItemOperation {
    shop: NativeShop,
    item: ItemId,
    expected_stock: Option<Units>,
    stock: Units,
}

#[async_trait]
impl Operation for SetItemOperation {
    async fn execute(&self, context: WriteContext<'_>) -> Result<ExecutionReport> {
        let context = context.with_shop(&self.shop);
        set_item_stock(context, &self.item, self.expected_stock, self.stock).await.map(ExecutionReport::from)
    }
}
