//! Items and their main stock.

use std::collections::BTreeMap;

use crate::domain::{ItemId, Units};
use crate::error::{Error, Result};
use crate::i18n::{self, native as message};
use crate::native::{NativeStore, NativeWriter};
use crate::stores::sql::{Row, Transaction};

/// Adds `change` to the main stock of `item`, if there is an item. Fails if the stock would become negative.
pub(super) async fn adjust_main_stock(
    transaction: &mut Transaction,
    item: Option<&ItemId>,
    change: Units,
) -> Result<()> {
    let Some(item) = item.filter(|_| change != Units::ZERO) else { return Ok(()) };
    let sql = "UPDATE flashops_items SET stock = stock + :by WHERE id = :item AND stock >= :needed";
    match transaction
        .execute_sql(sql, &[("item", item.as_str().into()), ("by", change.into()), ("needed", (-change).into())])
        .await?
    {
        0 => Err(Error::refused(message::item_short(item, i18n::format_units(change.abs())))),
        _ => Ok(()),
    }
}

impl NativeStore {
    pub async fn list_items(&self) -> Result<BTreeMap<ItemId, Units>> {
        self.require_migrated().await?;
        let decode_row = |row: Row<'_>| Some((row.get_text(0)?.as_str().into(), Units(row.get_integer(1)?)));
        let items: Option<_> = self
            .database()
            .query_rows("SELECT id, stock FROM flashops_items", &[], decode_row)
            .await?
            .into_iter()
            .collect();
        items.ok_or_else(|| Error::failed(message::odd_row("flashops_items")))
    }
}

impl NativeWriter {
    /// Sets the main stock of `item` to `stock`. Returns false, without a change, if it is no longer `expected`.
    pub async fn set_item_stock(&self, item: &ItemId, expected: Option<Units>, stock: Units) -> Result<bool> {
        let values =
            [("item", item.as_str().into()), ("seen", expected.unwrap_or(Units::ZERO).into()), ("stock", stock.into())];
        in_transaction!(self.database(), transaction => {
            transaction.execute_sql(&self.database().build_insert_if_absent("flashops_items (id, stock) VALUES (:item, 0)", "id"), &values).await?;
            Ok(transaction.execute_sql("UPDATE flashops_items SET stock = :stock WHERE id = :item AND stock = :seen", &values).await? == 1)
        })
    }
}
