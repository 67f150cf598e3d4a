//! `flashops_releases`: the stage of each batch of released orders, from which a later run recovers after a crash.

use serde::{Deserialize, Serialize};

use super::database::StateDatabase;
use super::ids::generate_id;
use crate::domain::{BuyerId, CampaignId, OrderId, Timestamp, Units};
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::sql::{Param, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum BatchStage {
    /// The ledger's transaction may or may not have committed.
    Begun,
    /// The ledger's transaction committed. The units may or may not have been given back in Redis.
    Released,
    Done,
}

/// Orders that are released in one transaction. Stored as JSON in the `body` column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReleaseBatch {
    pub id: String,
    /// Identifies the latest raise of the counter at the start of the batch. A later raise may already include the
    /// units of the batch.
    #[serde(rename = "raised")]
    pub last_raise_token: String,
    pub orders: Vec<ReleasedOrder>,
}

/// One order of a batch, with the changes that its release requires in Redis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReleasedOrder {
    pub order: OrderId,
    pub buyer: BuyerId,
    pub created_at: Option<Timestamp>,
    /// The units to subtract from the buyer's holder.
    #[serde(rename = "unhold")]
    pub holder_decrement: Units,
    /// The units to give back to the counter.
    #[serde(rename = "give")]
    pub counter_increment: Units,
}

/// A batch and the stage that the release log has for it.
#[derive(Clone, Debug)]
pub struct LoggedBatch {
    pub stage: BatchStage,
    pub batch: ReleaseBatch,
}

impl ReleaseBatch {
    pub fn new(last_raise_token: String, orders: Vec<ReleasedOrder>) -> Self {
        Self { id: generate_id(), last_raise_token, orders }
    }
}

pub(super) async fn insert_batch(database: &StateDatabase, campaign: &CampaignId, batch: &ReleaseBatch) -> Result<()> {
    let body = serde_json::to_string(batch).map_err(|cause| Error::failed(i18n::internal(cause)))?;
    let values = [
        ("id", batch.id.as_str().into()),
        ("key", database.build_scoped_campaign_key(campaign)),
        ("body", Param::Text(body)),
    ];
    let sql = "INSERT INTO flashops_releases (id, campaign_key, stage, body) VALUES (:id, :key, 'begun', :body)";
    database.execute(sql, &values).await.map(drop)
}

pub(super) async fn update_stage(database: &StateDatabase, batch: &ReleaseBatch, stage: BatchStage) -> Result<()> {
    let values = [("id", batch.id.as_str().into()), ("stage", <&str>::from(stage).into())];
    database.execute("UPDATE flashops_releases SET stage = :stage WHERE id = :id", &values).await.map(drop)
}

pub(super) async fn delete_batch(database: &StateDatabase, batch: &ReleaseBatch) -> Result<()> {
    database
        .execute("DELETE FROM flashops_releases WHERE id = :id", &[("id", batch.id.as_str().into())])
        .await
        .map(drop)
}

pub(super) async fn list_unfinished_batches(
    database: &StateDatabase,
    campaign: &CampaignId,
) -> Result<Vec<LoggedBatch>> {
    select_batches(database, campaign, "AND stage <> 'done'").await
}

pub(super) async fn list_all_batches(database: &StateDatabase, campaign: &CampaignId) -> Result<Vec<LoggedBatch>> {
    select_batches(database, campaign, "").await
}

async fn select_batches(database: &StateDatabase, campaign: &CampaignId, filter: &str) -> Result<Vec<LoggedBatch>> {
    let sql = format!("SELECT stage, body FROM flashops_releases WHERE campaign_key = :key {filter} ORDER BY id");
    // `query_rows` reports a row that cannot be decoded as an error.
    let decode_row = |row: Row<'_>| {
        Some(LoggedBatch {
            stage: row.get_text(0)?.parse().ok()?,
            batch: serde_json::from_str(&row.get_text(1)?).ok()?,
        })
    };
    database.query_rows(&sql, &[("key", database.build_scoped_campaign_key(campaign))], decode_row).await
}
