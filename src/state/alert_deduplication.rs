//! `flashops_alerts`: the last recorded state of each alert, so that only one of several processes reports a change.

use super::database::StateDatabase;
use super::ids::compute_digest;
use crate::error::Result;
use crate::stores::sql::{Param, Row, Transaction, retry_on_conflict};

/// Where an alert is reported. Each channel is deduplicated separately, so that a console that logs an alert does not
/// stop a watcher from posting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AlertChannel {
    /// Changes that are written to the audit log.
    Timeline,
    /// Changes that are delivered, or in the outbox.
    Webhook,
    /// Scheduled jobs, which are logged once even if several workers run them.
    Jobs,
}

/// An alert that started or stopped firing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlertChange {
    pub name: String,
    pub subject: String,
    pub is_firing: bool,
}

pub(super) async fn record_transition(
    database: &StateDatabase,
    channel: AlertChannel,
    name: &str,
    subject: &str,
    firing: bool,
) -> Result<bool> {
    let change = AlertChange { name: name.into(), subject: subject.into(), is_firing: firing };
    database.ensure_current_schema().await?;
    retry_on_conflict(|| async {
        let mut transaction = database.connection().begin_transaction().await?;
        let result = update_alert_row(database, &mut transaction, channel, &change).await;
        transaction.finish(result).await
    })
    .await
}

/// Applies `change` within `transaction`. Returns whether the row had the other state.
pub(super) async fn update_alert_row(
    database: &StateDatabase,
    transaction: &mut Transaction,
    channel: AlertChannel,
    change: &AlertChange,
) -> Result<bool> {
    let channel = <&str>::from(channel);
    let values = [
        ("id", Param::Text(compute_digest(&[channel, &change.name, &change.subject].map(str::as_bytes)))),
        ("channel", channel.into()),
        ("name", change.name.as_str().into()),
        ("subject", change.subject.as_str().into()),
        ("firing", Param::Int(change.is_firing.into())),
    ];
    let insert = "flashops_alerts (id, channel, name, subject, firing) VALUES (:id, :channel, :name, :subject, 0)";
    transaction.execute_sql(&database.connection().build_insert_if_absent(insert, "id"), &values).await?;
    let update = "UPDATE flashops_alerts SET firing = :firing WHERE id = :id AND firing <> :firing";
    Ok(transaction.execute_sql(update, &values).await? == 1)
}

pub(super) async fn list_firing_alerts(
    database: &StateDatabase,
    channel: AlertChannel,
) -> Result<Vec<(String, String)>> {
    let sql = "SELECT name, subject FROM flashops_alerts WHERE channel = :channel AND firing = 1";
    database
        .query_rows(sql, &[("channel", <&str>::from(channel).into())], |row: Row<'_>| {
            Some((row.get_text(0)?, row.get_text(1)?))
        })
        .await
}
