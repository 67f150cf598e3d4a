//! Parses the SQL in `[shop]`, and validates its parameters and result columns.

use std::sync::Arc;

use async_trait::async_trait;

use super::batching::ReleaseStatement;
use crate::config::{Config, ShopConfig};
use crate::error::{Error, Result};
use crate::i18n::{self, config as message};
use crate::shop::{LedgerSchema, OrderColumns, OrderIdSet, ResolvedCampaign, add_config_key_context};
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::{Database, Dialect, Row, Statement, Token, Transaction};

/// The parsed statements of `[shop]`.
pub struct SqlMapping {
    pub campaigns: Statement,
    pub orders: Vec<Statement>,
    /// Empty if not mapped; else one list for all shards, or one for each.
    pub release: Vec<Vec<ReleaseStatement>>,
    pub release_confirmed: Vec<Vec<ReleaseStatement>>,
    pub set_remaining: Option<Statement>,
}

/// Parses the value of `config_key`: one statement with all `required` parameters and only `allowed` ones.
fn parse_statement(
    config_key: &str,
    sql: &str,
    dialect: Dialect,
    allowed: &[&str],
    required: &[&str],
) -> Result<Statement> {
    let statement = Statement::parse(sql, dialect);
    let error_message = if let Some(name) = statement.iter_parameters().find(|name| !allowed.contains(name)) {
        let names = i18n::format_list(allowed.iter().map(|name| format!(":{name}")));
        message::unknown_parameter(config_key, name, if names.is_empty() { "-" } else { &names })
    } else if let Some(name) = required.iter().find(|name| !statement.has_parameter(name)) {
        message::missing_parameter(config_key, name)
    } else if statement.list_significant_tokens().contains(&&Token::Symbol(';')) {
        message::several_statements(config_key)
    } else {
        return Ok(statement);
    };
    Err(Error::invalid_input(error_message))
}

fn parse_releases(config_key: &str, lists: &[Vec<String>], dialect: Dialect) -> Result<Vec<Vec<ReleaseStatement>>> {
    let parse_list = |list: &Vec<String>| {
        let allowed = ["campaign", "order", "buyer", "quantity"];
        let statements = list
            .iter()
            .map(|sql| parse_statement(config_key, sql, dialect, &allowed, &[]))
            .collect::<Result<Vec<_>>>()?;
        if !statements.iter().any(|statement| statement.has_parameter("order")) {
            return Err(Error::invalid_input(message::missing_parameter(config_key, "order")));
        }
        Ok(statements.into_iter().map(ReleaseStatement::new).collect())
    };
    lists.iter().filter(|list| lists.len() > 1 || !list.is_empty()).map(parse_list).collect()
}

impl SqlMapping {
    /// Whether there are several shards, and no list of release statements serves them all.
    pub fn has_shard_numbering(&self) -> bool {
        self.orders.len() > 1 && self.release.len() != 1 && self.release_confirmed.len() != 1
    }

    pub fn new(config: &ShopConfig, dialect: Dialect) -> Result<Self> {
        let stock_parameters = ["campaign", "remaining", "seen"];
        Ok(Self {
            campaigns: parse_statement("campaigns", &config.campaigns, dialect, &[], &[])?,
            orders: config
                .orders
                .iter()
                .map(|sql| parse_statement("orders", sql, dialect, &["campaign"], &["campaign"]))
                .collect::<Result<_>>()?,
            release: parse_releases("release", &config.release, dialect)?,
            release_confirmed: parse_releases("release_confirmed", &config.release_confirmed, dialect)?,
            set_remaining: config
                .set_remaining
                .as_ref()
                .map(|sql| parse_statement("set_remaining", sql, dialect, &stock_parameters, &stock_parameters))
                .transpose()?,
        })
    }
}

/// Returns the result columns of `query`. Fails if any of `required_columns` is missing.
async fn require_columns(
    snapshot: &mut Transaction,
    config_key: &str,
    query: &Statement,
    required_columns: &[&str],
) -> Result<Vec<String>> {
    let columns = snapshot.describe_columns(query).await.map_err(add_config_key_context(config_key))?;
    match required_columns.iter().find(|name| !columns.iter().any(|column| column == *name)) {
        Some(name) => Err(Error::invalid_input(message::missing_column(config_key, name, i18n::format_list(&columns)))),
        None => Ok(columns),
    }
}

/// The configured queries, as the shared ledger reader uses them.
pub struct AttachedSchema {
    pub db: Database,
    pub config: Arc<Config>,
    pub mapping: Arc<SqlMapping>,
}

#[async_trait]
impl LedgerSchema for AttachedSchema {
    fn get_campaigns_query(&self) -> &Statement {
        &self.mapping.campaigns
    }

    fn list_order_queries(&self) -> &[Statement] {
        &self.mapping.orders
    }

    fn get_unpaid_condition(&self) -> &'static str {
        "WHERE LOWER(CAST(state AS CHAR(20))) = 'unpaid'"
    }

    fn decode_campaign(&self, row: Row<'_>, column_names: &[String]) -> Result<ResolvedCampaign> {
        super::campaigns::decode_campaign(&self.config.shop, row, column_names)
    }

    fn create_order_id_set(&self) -> Option<OrderIdSet> {
        Some(OrderIdSet::new(self.mapping.has_shard_numbering()))
    }

    async fn describe_orders(&self) -> Result<OrderColumns> {
        let mut snapshot = self.db.begin_snapshot(RESPONSE_TIMEOUT).await?;
        let required_columns: Vec<_> = ["id"].into_iter().chain(self.config.shop.list_key_columns()).collect();
        let columns = require_columns(&mut snapshot, "campaigns", &self.mapping.campaigns, &required_columns).await?;
        if !columns.iter().any(|column| column == "total" || column == "remaining") {
            return Err(Error::invalid_input(message::missing_stock_column(i18n::format_list(&columns))));
        }
        let mut required_columns = vec!["buyer", "state"];
        required_columns.extend(self.config.shop.payment_timeout.map(|_| "created_at"));
        required_columns
            .extend((self.mapping.release.len() + self.mapping.release_confirmed.len() > 0).then_some("id"));
        let mut shards = Vec::new();
        for query in &self.mapping.orders {
            shards.push(require_columns(&mut snapshot, "orders", query, &required_columns).await?);
        }
        snapshot.finish(Ok(OrderColumns(shards))).await
    }
}
