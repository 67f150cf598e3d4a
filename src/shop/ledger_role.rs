//! The part of `ledger_current` that both kinds of shop have: whether the database is the primary.

use super::clearance::CheckResult;
use super::{LedgerReader, ResolvedCampaign, add_config_key_context};
use crate::error::Result;
use crate::i18n::precondition as message;
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::activity::ServerRole;
use crate::stores::sql::{Dialect, Transaction};

/// Checks that the database of `ledger` is the primary.
pub async fn check_ledger_role(ledger: &LedgerReader, campaign: &ResolvedCampaign) -> Result<CheckResult> {
    let address = ledger.db().address();
    let mut role = ledger.db().read_role().await?;
    if role == ServerRole::Primary && ledger.db().dialect() == Dialect::Postgres {
        let mut snapshot = open_mapped_tables(ledger, campaign).await?;
        let table = snapshot.find_subscribed_table().await;
        if let Some(table) = snapshot.finish(table).await? {
            role = ServerRole::Ambiguous(format!("pg_subscription_rel: {table}"));
        }
    }
    Ok(match role {
        ServerRole::Primary => CheckResult::holds(message::is_primary(address)),
        ServerRole::Replica(reading) => CheckResult::failed(message::is_replica(address, reading)),
        ServerRole::Ambiguous(reading) => CheckResult::unreadable(message::may_be_replica(address, reading)),
    })
}

/// Returns a snapshot that has locked, and so names in `pg_locks`, every table behind the mapped queries.
pub async fn open_mapped_tables(ledger: &LedgerReader, campaign: &ResolvedCampaign) -> Result<Transaction> {
    let mut snapshot = ledger.db().begin_snapshot(RESPONSE_TIMEOUT).await?;
    for (key, query) in ledger.list_queries() {
        let statement = query.wrap_with("SELECT 1 FROM (", ") q LIMIT 0");
        snapshot.execute(&statement, &[campaign.to_sql_parameter()]).await.map_err(add_config_key_context(key))?;
    }
    Ok(snapshot)
}
