//! The rows of `flashops_campaigns`, and the queries that read them.

use std::time::Duration;

use crate::domain::campaign::KEY_RETENTION_PERIOD;
use crate::domain::{Campaign, CampaignId, ItemId, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::native::NativeStore;
use crate::stores::sql::{Dialect, Param, Row, Transaction};

/// Selects all campaigns.
pub const SELECT_CAMPAIGNS: &str = "SELECT id, name, item, total, buyer_limit, starts_ms, ends_ms, pay_within_ms, \
    remaining, returned, phase, paused, halt, version, mark FROM flashops_campaigns";

/// A list of current campaigns includes at most this many closed ones.
const MAX_CURRENT_CLOSED: usize = 100;
const ID_BATCH_SIZE: usize = 512;

/// The settings that an operator gives a campaign.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CampaignDefinition {
    pub id: CampaignId,
    pub name: Option<String>,
    pub item: Option<ItemId>,
    pub total: Units,
    pub buyer_limit: Option<Units>,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
    pub pay_within: Option<Duration>,
}

/// The `phase` column of a campaign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CampaignStatus {
    Open,
    /// Redis accepts no more claims, and the claims in flight still settle.
    Closing,
    Closed,
}

/// A row of `flashops_campaigns`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CampaignRow {
    pub definition: CampaignDefinition,
    pub remaining: Units,
    /// The units that were returned to the main stock, at the close or by later releases.
    pub returned: Units,
    pub status: CampaignStatus,
    pub is_paused: bool,
    /// The token of the last pause that was written to Redis first, or empty.
    pub pause_token: String,
    /// The version of the settings. Redis accepts only a higher version than it has.
    pub version: i64,
    /// The sequence number, which every settlement, release and outbox entry increments.
    pub sequence_number: i64,
}

impl CampaignRow {
    pub fn id(&self) -> &CampaignId {
        &self.definition.id
    }

    /// Decodes a row of `SELECT_CAMPAIGNS`.
    pub fn decode_row(row: Row<'_>) -> Result<Self> {
        let units = |index| row.get_integer(index).map(Units);
        let decode = || {
            let terms = CampaignDefinition {
                id: row.get_text(0)?.as_str().into(),
                name: row.get_text(1),
                item: row.get_text(2).as_deref().map(Into::into),
                total: units(3)?,
                buyer_limit: units(4).filter(|limit| limit.is_positive()),
                starts_at: Timestamp::from_millis(row.get_integer(5)?),
                ends_at: Timestamp::from_millis(row.get_integer(6)?),
                pay_within: row.get_integer(7).map(|millis| Duration::from_millis(millis.unsigned_abs())),
            };
            Some(Self {
                definition: terms,
                remaining: units(8)?,
                returned: units(9)?,
                status: row.get_text(10)?.parse().ok()?,
                is_paused: row.get_integer(11)? != 0,
                pause_token: row.get_text(12)?,
                version: row.get_integer(13)?,
                sequence_number: row.get_integer(14)?,
            })
        };
        decode().ok_or_else(|| Error::failed(i18n::native::odd_row("flashops_campaigns")))
    }

    pub fn to_campaign(&self) -> Campaign {
        let terms = self.definition.clone();
        Campaign {
            id: terms.id,
            name: terms.name,
            total: Some(terms.total),
            remaining: Some(self.remaining),
            buyer_limit: terms.buyer_limit,
            starts_at: Some(terms.starts_at),
            ends_at: Some(terms.ends_at),
            payment_timeout: terms.pay_within,
            is_paused: self.is_paused,
            returned: (self.status == CampaignStatus::Closed).then_some(self.returned),
        }
    }

    /// Whether the campaign is not closed, or may still have Redis keys or unpaid orders at `now`.
    pub fn is_current(&self, now: Timestamp) -> bool {
        let last_deadline = self.definition.ends_at + self.definition.pay_within.unwrap_or(Duration::ZERO);
        self.status != CampaignStatus::Closed || last_deadline + KEY_RETENTION_PERIOD > now
    }

    /// Returns this row with a new `total`. Fails if the campaign is not open, or `total` is below the live units.
    pub fn with_total(&self, total: Units) -> Result<Self> {
        let remaining = self.remaining + total - self.definition.total;
        if self.status != CampaignStatus::Open {
            return Err(Error::refused(i18n::native::is_closed(self.id())));
        } else if remaining < Units::ZERO {
            return Err(Error::refused(i18n::native::below_live(self.id(), self.live_units())));
        }
        Ok(Self { definition: CampaignDefinition { total, ..self.definition.clone() }, remaining, ..self.clone() })
    }

    /// The units in live orders, according to this row.
    pub fn live_units(&self) -> Units {
        self.definition.total - self.remaining - self.returned
    }
}

pub(super) fn build_campaign_param(id: &CampaignId) -> (&'static str, Param) {
    ("campaign", id.as_str().into())
}

pub(super) async fn read_campaign_row(
    transaction: &mut Transaction,
    id: &CampaignId,
    lock_clause: &str,
) -> Result<CampaignRow> {
    let mut rows = transaction
        .query_rows(
            &format!("{SELECT_CAMPAIGNS} WHERE id = :campaign {lock_clause}"),
            &[build_campaign_param(id)],
            CampaignRow::decode_row,
        )
        .await?;
    rows.pop().unwrap_or_else(|| Err(Error::invalid_input(i18n::op::no_such_campaign(id))))
}

/// Reads the row of campaign `id`, and locks it until `transaction` ends.
pub(super) async fn lock_campaign(transaction: &mut Transaction, id: &CampaignId) -> Result<CampaignRow> {
    // A SQLite write transaction locks the whole database when it begins.
    let lock_clause = if transaction.dialect() == Dialect::Sqlite { "" } else { "FOR UPDATE" };
    read_campaign_row(transaction, id, lock_clause).await
}

impl NativeStore {
    pub async fn read_campaign(&self, id: &CampaignId) -> Result<CampaignRow> {
        self.require_migrated().await?;
        let mut snapshot = self.database().begin_snapshot(crate::stores::RESPONSE_TIMEOUT).await?;
        let row = read_campaign_row(&mut snapshot, id, "").await;
        snapshot.finish(row).await
    }

    pub async fn list_campaigns(&self) -> Result<Vec<CampaignRow>> {
        self.require_migrated().await?;
        self.database().query_rows(SELECT_CAMPAIGNS, &[], CampaignRow::decode_row).await?.into_iter().collect()
    }

    /// Returns every campaign that is not closed, and the `max_closed_count` closed campaigns that end last.
    pub async fn list_recent_campaigns(&self, max_closed_count: usize) -> Result<Vec<CampaignRow>> {
        self.require_migrated().await?;
        // Each branch is one range of the index `flashops_by_phase`, which `phase <> 'closed'` is not.
        let sql = format!(
            "{SELECT_CAMPAIGNS} WHERE phase < 'closed' UNION ALL {SELECT_CAMPAIGNS} WHERE phase > 'closed' UNION ALL SELECT * FROM \
             ({SELECT_CAMPAIGNS} WHERE phase = 'closed' ORDER BY ends_ms DESC, id DESC LIMIT {max_closed_count}) closed"
        );
        self.database().query_rows(&sql, &[], CampaignRow::decode_row).await?.into_iter().collect()
    }

    /// Returns the campaigns that servers and workers poll. The cost does not depend on the number of closed
    /// campaigns.
    pub async fn list_current_campaigns(&self) -> Result<Vec<CampaignRow>> {
        let mut rows = self.list_recent_campaigns(MAX_CURRENT_CLOSED).await?;
        // The process's clock suffices, because the margin is `KEY_RETENTION_PERIOD`.
        let now = Timestamp::now();
        rows.retain(|row| row.is_current(now));
        Ok(rows)
    }

    /// Returns the existing campaigns among `ids`, each once.
    pub async fn find_campaigns(&self, ids: &[CampaignId]) -> Result<Vec<CampaignRow>> {
        self.require_migrated().await?;
        let sql = format!("{SELECT_CAMPAIGNS} WHERE id IN :ids");
        let mut ids: Vec<_> = ids.iter().map(CampaignId::as_str).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut rows = Vec::new();
        for batch in ids.chunks(ID_BATCH_SIZE) {
            // Padding the list to a power of two keeps the server's cache of prepared statements small.
            let padded = batch.iter().cycle().take(batch.len().next_power_of_two());
            let values = [("ids", Param::List(padded.copied().map(Param::from).collect()))];
            rows.extend(self.database().query_rows(&sql, &values, CampaignRow::decode_row).await?);
        }
        rows.into_iter().collect()
    }
}
