//! Reads the shop's `campaigns` query.

use std::collections::HashMap;

use crate::attached::AttachedShop;
use crate::config::ShopConfig;
use crate::domain::{Campaign, Units};
use crate::error::{Error, Result};
use crate::i18n::config as message;
use crate::shop::keys::CampaignKeys;
use crate::shop::{CampaignCatalog, Column, ResolvedCampaign, ShopReader};
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::Row;

fn find_column_index(column_names: &[String], name: &str) -> Option<usize> {
    column_names.iter().position(|column_name| column_name == name)
}

/// Decodes one row of the `campaigns` query, whose columns are `column_names`.
pub fn decode_campaign(config: &ShopConfig, row: Row<'_>, column_names: &[String]) -> Result<ResolvedCampaign> {
    let read_column = |name| Column::read("campaigns", name, row, find_column_index(column_names, name));
    // Shops write "no limit" and "no end" as zero.
    let read_timestamp = |name| {
        let timestamp = read_column(name)?.decode_optional(|column| column.decode_timestamp(config.time_zone))?;
        Ok(timestamp.filter(|timestamp| timestamp.as_millis() > 0))
    };
    let default_limit = config.buyer_limit.map(|limit| Units(limit.into()));
    let limit = read_column("buyer_limit")?.decode_optional(Column::decode_units)?.or(default_limit);
    let (id, id_type) = read_column("id")?.decode_id_text()?;
    let campaign = Campaign {
        id: id.as_str().into(),
        name: read_column("name")?.decode_optional(|column| Ok(column.cell.to_text().into_owned()))?,
        total: read_column("total")?.decode_optional(Column::decode_units)?,
        remaining: read_column("remaining")?.decode_optional(Column::decode_units)?,
        buyer_limit: limit.filter(|limit| limit.is_positive()),
        starts_at: read_timestamp("starts_at")?,
        ends_at: read_timestamp("ends_at")?,
        payment_timeout: config.payment_timeout,
        ..Campaign::default()
    };
    let read_key_part = |name: &str| {
        Ok(Column::read("campaigns", name, row, find_column_index(column_names, name))?.decode_id_text()?.0)
    };
    Ok(ResolvedCampaign::new(campaign, CampaignKeys::from_templates(config, read_key_part)?, id_type))
}

/// Returns every campaign, with its recorded total and the other campaigns that share its holders key.
pub async fn read_catalog(shop: &AttachedShop) -> Result<CampaignCatalog> {
    shop.ledger().load_order_columns().await?;
    let mut snapshot = shop.db().begin_snapshot(RESPONSE_TIMEOUT).await?;
    let campaigns = shop.ledger().read_campaigns(&mut snapshot, None).await;
    let mut catalog = CampaignCatalog { campaigns: snapshot.finish(campaigns).await?, totals_error: None };
    catalog.campaigns.sort_by(|a, b| a.id().cmp(b.id()));
    require_distinct_campaigns(&catalog.campaigns)?;
    crate::shop::keys::record_overlapping_patterns(
        catalog.campaigns.iter_mut().filter_map(|campaign| campaign.keys.holders.as_mut()),
    );
    if catalog.campaigns.iter().any(|campaign| !campaign.ledger_has_total) {
        match shop.state().read_totals().await {
            Ok(totals) => {
                for ResolvedCampaign { definition: campaign, .. } in &mut catalog.campaigns {
                    campaign.total = campaign.total.or(totals.get(&campaign.id).copied());
                }
            }
            Err(error) => catalog.totals_error = Some(error),
        }
    }
    crate::attached::peers::assign_holder_groups(&mut catalog.campaigns);
    Ok(catalog)
}

/// Fails if two of `sorted_campaigns` have the same id or counter. With a shared counter, a repair of one
/// campaign would overwrite the stock of the other.
fn require_distinct_campaigns(sorted_campaigns: &[ResolvedCampaign]) -> Result<()> {
    if let Some(pair) = sorted_campaigns.windows(2).find(|pair| pair[0].id() == pair[1].id()) {
        return Err(Error::invalid_input(message::repeated_campaign(pair[0].id())));
    }
    let mut owners = HashMap::new();
    for campaign in sorted_campaigns {
        if let Some((counter, first)) =
            campaign.keys.counter.as_ref().and_then(|key| Some((key, owners.insert(key, campaign.id())?)))
        {
            return Err(Error::invalid_input(message::shared_counter(counter.format_label(), first, campaign.id())));
        }
    }
    Ok(())
}
