//! The buyers and orders that each write touched. They are stored in pages beside the audit entry, so that listing
//! entries never reads them.

use serde::{Deserialize, Serialize};

use super::audit_log::{AuditEntry, build_audit_campaign_key, find_entry};
use super::database::StateDatabase;
use crate::domain::{BuyerId, CampaignId, Claim, Order, OrderId};
use crate::error::{Error, Result};
use crate::i18n;
use crate::stores::sql::{Param, Row, Transaction, retry_on_conflict};

const IDS_PER_PAGE: usize = 5000;

/// A buyer, an order, or a buyer's order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredPair", into = "StoredPair")]
pub struct AffectedId {
    pub buyer: Option<BuyerId>,
    pub order: Option<OrderId>,
}

/// The stored format of an [`AffectedId`]: the JSON array `[buyer, order]`.
type StoredPair = (Option<BuyerId>, Option<OrderId>);

impl From<StoredPair> for AffectedId {
    fn from((buyer, order): StoredPair) -> Self {
        Self { buyer, order }
    }
}

impl From<AffectedId> for StoredPair {
    fn from(id: AffectedId) -> Self {
        (id.buyer, id.order)
    }
}

impl From<&Order> for AffectedId {
    fn from(order: &Order) -> Self {
        Self { buyer: Some(order.buyer.clone()), order: order.id.clone() }
    }
}

impl From<&Claim> for AffectedId {
    fn from(claim: &Claim) -> Self {
        Self { buyer: Some(claim.buyer.clone()), order: claim.id.clone() }
    }
}

/// A write that touched one buyer.
#[derive(Clone, Debug)]
pub struct BuyerWrite {
    pub entry: AuditEntry,
    pub orders: Vec<OrderId>,
}

fn encode_json(value: &(impl Serialize + ?Sized)) -> Result<Param> {
    serde_json::to_string(value).map(Param::Text).map_err(|cause| Error::failed(i18n::internal(cause)))
}

/// Returns the `campaign_key` of a page, which is empty if the entry has no campaign.
fn build_page_key(campaign: Option<&CampaignId>) -> Param {
    Param::Text(campaign.map(build_audit_campaign_key).unwrap_or_default())
}

/// Decodes the page in column `index`. `StateDatabase::query_rows` reports `None` as an error.
fn decode_page(row: Row<'_>, index: usize) -> Option<Vec<AffectedId>> {
    serde_json::from_str(&row.get_text(index)?).ok()
}

async fn replace_details(
    transaction: &mut Transaction,
    shop_key: Param,
    entry: &AuditEntry,
    ids: &[AffectedId],
) -> Result<()> {
    let keys =
        [("id", Param::from(entry.id.as_str())), ("key", build_page_key(entry.campaign.as_ref())), ("shop", shop_key)];
    // On MySQL a DELETE that matches nothing locks a gap, on which concurrent writers would deadlock.
    let sql = "SELECT 1 FROM flashops_audit_details WHERE id = :id";
    if !transaction.query_rows(sql, &keys, |_| ()).await?.is_empty() {
        transaction.execute_sql("DELETE FROM flashops_audit_details WHERE id = :id", &keys).await?;
        transaction.execute_sql("DELETE FROM flashops_audit_ids WHERE campaign_key = :key AND id = :id", &keys).await?;
    }
    let assumed: Vec<_> = entry.assumed.iter().map(ToString::to_string).collect();
    let details = [("assumed", Param::Text(assumed.join(" "))), ("count", Param::Int(ids.len() as i64))];
    let sql = "INSERT INTO flashops_audit_details (id, assumed, affected_count) VALUES (:id, :assumed, :count)";
    transaction.execute_sql(sql, &[&keys[..], &details].concat()).await?;
    for (page_number, page) in (0..).zip(ids.chunks(IDS_PER_PAGE)) {
        let values = [("page", Param::Int(page_number)), ("body", encode_json(page)?)];
        let sql = "INSERT INTO flashops_audit_ids (campaign_key, id, page, shop_key, body)
                   VALUES (:key, :id, :page, :shop, :body)";
        transaction.execute_sql(sql, &[&keys[..], &values].concat()).await?;
    }
    Ok(())
}

pub(super) async fn store_details(database: &StateDatabase, entry: &AuditEntry, ids: &[AffectedId]) -> Result<()> {
    database.ensure_current_schema().await?;
    retry_on_conflict(|| async {
        let mut transaction = database.connection().begin_transaction().await?;
        let result = replace_details(&mut transaction, database.build_shop_key(), entry, ids).await;
        transaction.finish(result).await
    })
    .await
}

pub(super) async fn list_affected_ids(database: &StateDatabase, entry: &AuditEntry) -> Result<Vec<AffectedId>> {
    if entry.affected_count == 0 {
        return Ok(Vec::new());
    }
    let sql = "SELECT body FROM flashops_audit_ids WHERE campaign_key = :key AND id = :id ORDER BY page";
    let values = [("id", entry.id.as_str().into()), ("key", build_page_key(entry.campaign.as_ref()))];
    Ok(database.query_rows(sql, &values, |row| decode_page(row, 0)).await?.into_iter().flatten().collect())
}

pub(super) async fn find_buyer_writes(
    database: &StateDatabase,
    campaign: &CampaignId,
    buyer: &BuyerId,
) -> Result<Vec<BuyerWrite>> {
    if !database.has_detail_tables().await? {
        return Ok(Vec::new());
    }
    // REPLACE is the one substring test with the same syntax in all three dialects, and it has no wildcards.
    let sql = "SELECT id, body FROM flashops_audit_ids
                   WHERE campaign_key IN (:key, '') AND shop_key = :shop
                     AND LENGTH(REPLACE(body, :buyer, '')) < LENGTH(body)
                   ORDER BY id, page";
    let read_matches = |row: Row<'_>| {
        let mut ids = decode_page(row, 1)?;
        ids.retain(|id| id.buyer.as_ref() == Some(buyer));
        Some((row.get_text(0)?, ids))
    };
    let values =
        [("key", build_page_key(Some(campaign))), ("shop", database.build_shop_key()), ("buyer", encode_json(buyer)?)];
    let mut pages = database.query_rows(sql, &values, read_matches).await?;
    pages.retain(|(_, ids)| !ids.is_empty());
    let mut writes = Vec::new();
    for entry_pages in pages.chunk_by(|left, right| left.0 == right.0) {
        let orders = entry_pages.iter().flat_map(|(_, ids)| ids).filter_map(|id| id.order.clone()).collect();
        writes.extend(find_entry(database, &entry_pages[0].0).await?.map(|entry| BuyerWrite { entry, orders }));
    }
    Ok(writes)
}
