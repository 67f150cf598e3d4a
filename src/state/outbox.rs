//! The webhook outbox: notifications that are not yet delivered, and the lease under which one watcher posts them.
//!
//! Both are rows of `flashops_alerts`. In channel `outbox`, `name` is a digest of the shop's scope, `subject` the
//! payload and `firing` a sequence number. In channel `outbox_lease`, `subject` is the holder's token, or empty.

use super::alert_deduplication::{AlertChange, AlertChannel, update_alert_row};
use super::database::StateDatabase;
use super::ids::generate_id;
use crate::error::Result;
use crate::stores::sql::{Param, Row, retry_on_conflict};

const SHOP_FILTER: &str = "channel = 'outbox' AND name = :shop";
const LEASE_ROW_ID: &str = "outbox_lease";

#[derive(Clone, Debug)]
pub struct WebhookOutboxEntry {
    pub id: String,
    pub payload: String,
}

pub(super) async fn enqueue_notification(database: &StateDatabase, change: &AlertChange, payload: &str) -> Result<()> {
    database.ensure_current_schema().await?;
    // The sequence number orders entries from watchers whose clocks differ.
    let insert = format!(
            "INSERT INTO flashops_alerts (id, channel, name, subject, firing)
             SELECT :id, 'outbox', :shop, :payload, COALESCE(MAX(firing), 0) + 1 FROM flashops_alerts WHERE {SHOP_FILTER}"
        );
    let values = [("id", Param::Text(generate_id())), ("shop", database.build_shop_key()), ("payload", payload.into())];
    retry_on_conflict(|| async {
        let mut transaction = database.connection().begin_transaction().await?;
        let result = match update_alert_row(database, &mut transaction, AlertChannel::Webhook, change).await {
            Ok(true) => transaction.execute_sql(&insert, &values).await.map(drop),
            other => other.map(drop),
        };
        transaction.finish(result).await
    })
    .await
}

pub(super) async fn read_outbox(database: &StateDatabase, max_count: usize) -> Result<Vec<WebhookOutboxEntry>> {
    let sql =
        format!("SELECT id, subject FROM flashops_alerts WHERE {SHOP_FILTER} ORDER BY firing, id LIMIT {max_count}");
    let read_entry = |row: Row<'_>| Some(WebhookOutboxEntry { id: row.get_text(0)?, payload: row.get_text(1)? });
    database.query_rows(&sql, &[("shop", database.build_shop_key())], read_entry).await
}

pub(super) async fn delete_outbox_entries(database: &StateDatabase, entries: &[WebhookOutboxEntry]) -> Result<()> {
    for entry in entries {
        database.execute("DELETE FROM flashops_alerts WHERE id = :id", &[("id", entry.id.as_str().into())]).await?;
    }
    Ok(())
}

pub(super) async fn read_outbox_lease(database: &StateDatabase) -> Result<Option<String>> {
    let sql = "SELECT subject FROM flashops_alerts WHERE id = :id";
    let mut tokens = database.query_rows(sql, &[("id", LEASE_ROW_ID.into())], |row: Row<'_>| row.get_text(0)).await?;
    Ok(tokens.pop().filter(|token| !token.is_empty()))
}

pub(super) async fn acquire_outbox_lease(
    database: &StateDatabase,
    expected_token: Option<&str>,
) -> Result<Option<String>> {
    let insert = "flashops_alerts (id, channel, name, subject, firing) VALUES (:id, 'outbox_lease', '', '', 0)";
    database
        .execute(&database.connection().build_insert_if_absent(insert, "id"), &[("id", LEASE_ROW_ID.into())])
        .await?;
    let token = generate_id();
    Ok(replace_lease_token(database, expected_token.unwrap_or(""), &token).await?.then_some(token))
}

pub(super) async fn release_outbox_lease(database: &StateDatabase, token: &str) -> Result<()> {
    replace_lease_token(database, token, "").await.map(drop)
}

async fn replace_lease_token(database: &StateDatabase, expected_token: &str, new_token: &str) -> Result<bool> {
    let values = [("id", LEASE_ROW_ID.into()), ("expected", expected_token.into()), ("token", new_token.into())];
    let sql = "UPDATE flashops_alerts SET subject = :token WHERE id = :id AND subject = :expected";
    Ok(database.execute(sql, &values).await? == 1)
}
