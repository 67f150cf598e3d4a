//! `flashops_totals`: the recorded totals of campaigns whose ledger stores only the remaining stock.

use std::collections::HashMap;

use super::database::StateDatabase;
use crate::domain::{CampaignId, Units};
use crate::error::Result;
use crate::stores::sql::{Param, Row};

pub(super) async fn read_totals(database: &StateDatabase) -> Result<HashMap<CampaignId, Units>> {
    let decode_row = |row: Row<'_>| {
        let key = Param::Text(row.get_text(0)?);
        let campaign = CampaignId::from(&*row.get_text(1)?);
        let total = Units(row.get_integer(2)?);
        // The table also contains the totals of other shops that share the state store.
        let is_for_this_shop = key == database.build_scoped_campaign_key(&campaign);
        Some(is_for_this_shop.then_some((campaign, total)))
    };
    let rows =
        database.query_rows("SELECT campaign_key, campaign, total FROM flashops_totals", &[], decode_row).await?;
    Ok(rows.into_iter().flatten().collect())
}

pub(super) async fn find_overruled_total(database: &StateDatabase, campaign: &CampaignId) -> Result<Option<Units>> {
    if !database.has_detail_tables().await? {
        return Ok(None);
    }
    let sql = "SELECT total FROM flashops_overruled_totals WHERE campaign_key = :key";
    Ok(database
        .query_rows(sql, &[("key", database.build_scoped_campaign_key(campaign))], |row| row.get_integer(0).map(Units))
        .await?
        .pop())
}

pub(super) async fn record_overruled_total(
    database: &StateDatabase,
    campaign: &CampaignId,
    implied_total: Units,
) -> Result<()> {
    database.ensure_current_schema().await?;
    let values = [("key", database.build_scoped_campaign_key(campaign)), ("total", Param::Int(implied_total.0))];
    let into = "flashops_overruled_totals (campaign_key, total) VALUES (:key, :total)";
    database.execute(&database.connection().build_insert_if_absent(into, "campaign_key"), &values).await?;
    let update = "UPDATE flashops_overruled_totals SET total = :total WHERE campaign_key = :key";
    database.execute(update, &values).await.map(drop)
}

pub(super) async fn record_total(database: &StateDatabase, campaign: &CampaignId, total: Units) -> Result<()> {
    let values = [
        ("key", database.build_scoped_campaign_key(campaign)),
        ("campaign", campaign.as_str().into()),
        ("total", Param::Int(total.0)),
    ];
    let insert = database.connection().build_insert_if_absent(
        "flashops_totals (campaign_key, campaign, total) VALUES (:key, :campaign, :total)",
        "campaign_key",
    );
    database.execute(&insert, &values).await?;
    database.execute("UPDATE flashops_totals SET total = :total WHERE campaign_key = :key", &values).await.map(drop)
}
