//! The checks of `doctor` that test the shop's SQL without running it.

use super::batching::ReleaseStatement;
use crate::attached::AttachedShop;
use crate::error::Result;
use crate::i18n::check as message;
use crate::operations::doctor::classify_permission;
use crate::shop::{CheckLevel, Checklist, ResolvedCampaign, ShopReader, add_config_key_context};
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::{Database, Statement};

/// Prepares each write statement on the server. Returns one check for each config key.
pub async fn check_statements(shop: &AttachedShop) -> Checklist {
    let list_statements = |lists: &[Vec<ReleaseStatement>]| -> Vec<Statement> {
        lists.iter().flatten().map(|release| release.statement.clone()).collect()
    };
    let groups = [
        ("release", list_statements(&shop.mapping.release)),
        ("release_confirmed", list_statements(&shop.mapping.release_confirmed)),
        ("set_remaining", shop.mapping.set_remaining.iter().cloned().collect()),
    ];
    let mut checks = Checklist::default();
    for (config_key, statements) in groups {
        if !statements.is_empty() {
            let result = prepare_statements(shop.db(), config_key, &statements).await;
            checks.add_check(
                config_key,
                classify_permission(result, message::statements_parse(), message::may_not_write()),
            );
        }
    }
    checks
}

async fn prepare_statements(db: &Database, config_key: &str, statements: &[Statement]) -> Result<()> {
    // MySQL refuses to prepare a write in a read-only transaction.
    let mut transaction = if db.sqlite_file().is_some() {
        db.begin_snapshot(RESPONSE_TIMEOUT).await?
    } else {
        db.begin_transaction().await?
    };
    for statement in statements {
        transaction.describe_columns(statement).await.map_err(add_config_key_context(config_key))?;
    }
    transaction.roll_back().await;
    Ok(())
}

/// Suggests an index for each `orders` query that reads a whole table to find the orders of `campaign`.
pub async fn check_indexes(shop: &AttachedShop, campaign: &ResolvedCampaign) -> Checklist {
    let mut checks = Checklist::default();
    for query in &shop.mapping.orders {
        let Some(column) = query.find_compared_column("campaign") else { continue };
        // A user who may not EXPLAIN gets no advice, and the scan of the orders reports any other error.
        if let Ok(Some(table)) = find_unindexed_table(shop.db(), query, campaign, &column).await {
            let name = format!("{table}_{column}").replace(['`', '"'], "");
            let statement = format!("CREATE INDEX {name} ON {table} ({column})");
            checks.add_check("index", (CheckLevel::Warn, message::add_index(&table, statement)));
        }
    }
    checks
}

/// Returns the first table that `query` scans in full and that has `column`. In a join, other tables lack it.
async fn find_unindexed_table(
    db: &Database,
    query: &Statement,
    campaign: &ResolvedCampaign,
    column: &str,
) -> Result<Option<String>> {
    for alias in db.find_full_scan_tables(query, &[campaign.to_sql_parameter()]).await? {
        let table = query.resolve_table_alias(&alias);
        let probe = Statement::parse(&format!("SELECT {column} FROM {table}"), db.dialect());
        let mut snapshot = db.begin_snapshot(RESPONSE_TIMEOUT).await?;
        let has_column = snapshot.describe_columns(&probe).await.is_ok();
        snapshot.roll_back().await;
        if has_column {
            return Ok(Some(table));
        }
    }
    Ok(None)
}
