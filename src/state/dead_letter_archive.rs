//! `flashops_discards`: copies of dead letters, saved before an operation that can lose them.

use super::database::StateDatabase;
use super::ids::generate_id;
use crate::domain::Timestamp;
use crate::error::Result;
use crate::stores::sql::Param;

/// Why a dead letter was saved in `flashops_discards`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ArchiveReason {
    Discard,
    Replay,
    /// The message could not be returned to its queue without counting toward a delivery limit.
    Requeue,
}

pub(super) async fn insert_message(
    database: &StateDatabase,
    queue: &str,
    reason: ArchiveReason,
    mut body: serde_json::Value,
) -> Result<()> {
    body["reason"] = reason.to_string().into();
    let values = [
        ("id", Param::Text(generate_id())),
        ("at", Param::Int(Timestamp::now().as_millis())),
        ("queue", queue.into()),
        ("body", Param::Text(body.to_string())),
    ];
    let sql = "INSERT INTO flashops_discards (id, at_ms, queue, body) VALUES (:id, :at, :queue, :body)";
    database.execute(sql, &values).await.map(drop)
}
