//! Creating, changing and closing campaigns.

use super::campaign_row::{CampaignDefinition, CampaignRow, CampaignStatus, build_campaign_param, lock_campaign};
use super::items::adjust_main_stock;
use crate::domain::{CampaignId, ItemId, Units};
use crate::error::Result;
use crate::native::NativeWriter;
use crate::stores::sql::{Param, Transaction};

const INSERT_CAMPAIGN: &str = "INSERT INTO flashops_campaigns (id, name, item, total, remaining, returned, buyer_limit, \
    starts_ms, ends_ms, pay_within_ms, phase, paused, halt, version, mark) \
    VALUES (:campaign, :name, :item, :total, :total, 0, :limit, :starts, :ends, :pay_within, 'open', 0, '', 1, 0)";

/// Writes `row`, which `transaction` must have locked.
pub(super) async fn save_campaign(transaction: &mut Transaction, row: &CampaignRow) -> Result<()> {
    let sql = "UPDATE flashops_campaigns SET total = :total, remaining = :remaining, returned = :returned, \
        phase = :phase, paused = :paused, halt = :halt, version = :version, mark = :mark WHERE id = :campaign";
    let values = [
        build_campaign_param(row.id()),
        ("total", row.definition.total.into()),
        ("remaining", row.remaining.into()),
        ("returned", row.returned.into()),
        ("phase", <&str>::from(row.status).into()),
        ("paused", Param::Int(row.is_paused.into())),
        ("halt", row.pause_token.as_str().into()),
        ("version", Param::Int(row.version)),
        ("mark", Param::Int(row.sequence_number)),
    ];
    transaction.execute_sql(sql, &values).await.map(drop)
}

impl NativeWriter {
    /// Creates all `definitions` in one transaction.
    pub async fn create_campaigns(&self, definitions: &[CampaignDefinition]) -> Result<()> {
        in_transaction!(self.database(), transaction => {
            for definition in definitions {
                adjust_main_stock(&mut transaction, definition.item.as_ref(), -definition.total).await?;
                let values = [
                    build_campaign_param(&definition.id),
                    ("name", definition.name.as_deref().into()),
                    ("item", definition.item.as_ref().map(ItemId::as_str).into()),
                    ("total", definition.total.into()),
                    ("limit", definition.buyer_limit.unwrap_or(Units::ZERO).into()),
                    ("starts", Param::Int(definition.starts_at.as_millis())),
                    ("ends", Param::Int(definition.ends_at.as_millis())),
                    ("pay_within", definition.pay_within.map_or(Param::Null, |duration| Param::Int(duration.as_millis() as i64))),
                ];
                transaction.execute_sql(INSERT_CAMPAIGN, &values).await?;
            }
            Ok(())
        })
    }

    /// Locks the row of campaign `id`, applies `change`, and returns the row before and after. Units added to the
    /// total are taken from the main stock, and returned units are added to it.
    async fn update_campaign_row(
        &self,
        id: &CampaignId,
        change: impl Fn(&CampaignRow) -> Result<CampaignRow> + Sync,
    ) -> Result<[CampaignRow; 2]> {
        in_transaction!(self.database(), transaction => {
            let before = lock_campaign(&mut transaction, id).await?;
            let mut after = change(&before)?;
            if after != before {
                after.version += 1;
                let main_stock_change = before.definition.total - after.definition.total + after.returned - before.returned;
                adjust_main_stock(&mut transaction, before.definition.item.as_ref(), main_stock_change).await?;
                save_campaign(&mut transaction, &after).await?;
            }
            Ok([before, after])
        })
    }

    pub async fn resize_campaign(&self, id: &CampaignId, total: Units) -> Result<[CampaignRow; 2]> {
        self.update_campaign_row(id, |row| row.with_total(total)).await
    }

    /// Sets the `paused` column to `is_paused` and returns the row before and after the update. `pause_token`
    /// identifies a pause that was written to Redis first. Storing it in the `halt` column makes the next settings
    /// push delete that token from Redis.
    pub async fn set_paused(
        &self,
        id: &CampaignId,
        is_paused: bool,
        pause_token: Option<&str>,
    ) -> Result<[CampaignRow; 2]> {
        self.update_campaign_row(id, |row| {
            Ok(CampaignRow { is_paused, pause_token: pause_token.unwrap_or(&row.pause_token).into(), ..row.clone() })
        })
        .await
    }

    /// Records a pause that only Redis has, unless the settings have changed since `expected` was read.
    pub async fn persist_redis_pause(&self, expected: &CampaignRow, pause_token: &str) -> Result<[CampaignRow; 2]> {
        let paused =
            |row: &CampaignRow| CampaignRow { is_paused: true, pause_token: pause_token.into(), ..row.clone() };
        self.update_campaign_row(expected.id(), |row| {
            Ok(if row.version == expected.version { paused(row) } else { row.clone() })
        })
        .await
    }

    /// Raises the settings version above `version`, so that Redis accepts the next push.
    pub async fn advance_version_past(&self, id: &CampaignId, version: i64) -> Result<[CampaignRow; 2]> {
        self.update_campaign_row(id, |row| Ok(CampaignRow { version: row.version.max(version) + 1, ..row.clone() }))
            .await
    }

    /// Changes an open campaign to `Closing`.
    pub async fn stop_claims(&self, id: &CampaignId) -> Result<[CampaignRow; 2]> {
        self.update_campaign_row(id, |row| {
            Ok(CampaignRow {
                status: if row.status == CampaignStatus::Open { CampaignStatus::Closing } else { row.status },
                ..row.clone()
            })
        })
        .await
    }

    /// Closes the campaign and returns its remaining units to the main stock. Repeating the call returns no more
    /// units.
    pub async fn close_campaign(&self, id: &CampaignId) -> Result<[CampaignRow; 2]> {
        let closed = |row: &CampaignRow| CampaignRow {
            status: CampaignStatus::Closed,
            is_paused: false,
            remaining: Units::ZERO,
            returned: row.returned + row.remaining,
            ..row.clone()
        };
        self.update_campaign_row(id, |row| Ok(closed(row))).await
    }

    /// Adds `correction` to `remaining` if the row is still at `version`, the version at which a reconcile measured
    /// the drift. Returns whether the row changed.
    pub async fn correct_remaining(&self, id: &CampaignId, version: i64, correction: Units) -> Result<bool> {
        let correct =
            |row: &CampaignRow| CampaignRow { remaining: (row.remaining + correction).at_least_zero(), ..row.clone() };
        let [before, after] = self
            .update_campaign_row(id, |row| Ok(if row.version == version { correct(row) } else { row.clone() }))
            .await?;
        Ok(before != after)
    }
}
