//! Reads the time zones that the orders' creation times may be in.

use super::AttachedShop;
use crate::domain::expiry::AlternativeZone;
use crate::domain::time::{NaiveDateTime, StoredTime};
use crate::domain::{TimeZone, Timestamp};
use crate::error::Result;
use crate::shop::{Column, ResolvedCampaign, ShopReader, add_config_key_context};
use crate::stores::sql::Row;

/// Returns the zone, among UTC and the SQL server's, that the data allows and that makes orders youngest.
/// UTC is always a candidate, because many frameworks write it whatever the server's zone is.
pub async fn read_alternative_zone(
    shop: &AttachedShop,
    campaign: &ResolvedCampaign,
) -> Result<Option<AlternativeZone>> {
    let Some(configured_zone) = shop.config().shop.time_zone else { return Ok(None) };
    let Some(newest) = read_newest_naive_time(shop, campaign).await? else { return Ok(None) };
    let mut candidates = shop.db().read_server_zones().await?;
    candidates.push(TimeZone::UTC);
    let now = shop.db().read_time().await?.max(Timestamp::now());
    Ok(AlternativeZone::find(newest, configured_zone, &candidates, now))
}

/// Returns the latest `created_at` of the campaign's orders, if that column has no zone.
async fn read_newest_naive_time(shop: &AttachedShop, campaign: &ResolvedCampaign) -> Result<Option<NaiveDateTime>> {
    let shards = shop.mapping.orders.iter().zip(&shop.ledger().load_order_columns().await?.0);
    let mut snapshot = shop.db().begin_snapshot(shop.config().shop.scan_timeout).await?;
    let mut newest = None;
    for (query, _) in shards.filter(|(_, columns)| columns.iter().any(|column| column == "created_at")) {
        let latest_only = ") o WHERE created_at IS NOT NULL ORDER BY created_at DESC LIMIT 1";
        let statement = query.wrap_with("SELECT created_at FROM (", latest_only);
        let read_time = |row: Row<'_>| {
            let column = Column::read("orders", "created_at", row, Some(0))?;
            if let Some(StoredTime::Naive(time)) = column.cell.to_time() {
                newest = newest.max(Some(time));
            }
            Ok(())
        };
        snapshot
            .for_each_row(&statement, &[campaign.to_sql_parameter()], read_time)
            .await
            .map_err(add_config_key_context("orders"))?;
    }
    snapshot.finish(Ok(newest)).await
}
