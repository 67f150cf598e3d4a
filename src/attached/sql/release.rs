//! All writes to an attached shop's ledger. They use only the statements in `[shop]`.

use std::collections::HashSet;

use super::batching::{BatchStrategy, ReleaseStatement};
use crate::attached::AttachedShop;
use crate::audit::WritePermit;
use crate::domain::{Order, OrderState, Units};
use crate::error::{Error, Result};
use crate::i18n::op as message;
use crate::shop::{Clearance, IdTypes, OrderFilter, ResolvedCampaign, ShopReader, add_config_key_context, kind};
use crate::stores::sql::{Param, Statement, Transaction, retry_on_conflict};

/// An order to release, and how many of its units go back to the stock row.
#[derive(Clone, Copy)]
pub struct OrderRelease<'a> {
    pub order: &'a Order,
    pub restock_units: Units,
}

/// The outcome of a release transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReleaseOutcome {
    Released,
    /// Rolled back, because an order has changed since it was read.
    OrderChanged,
    /// Rolled back, because a statement matched an unexpected number of rows or restocked too much. Has the message.
    RowCountMismatch(String),
}

fn get_release_config_key(state: OrderState) -> &'static str {
    if state == OrderState::Confirmed { "release_confirmed" } else { "release" }
}

/// Returns the parameters of the `set_remaining` statement.
fn bind_stock_parameters(campaign: &ResolvedCampaign, expected: Units, remaining: Units) -> [(&'static str, Param); 3] {
    [campaign.to_sql_parameter(), ("seen", Param::Int(expected.0)), ("remaining", Param::Int(remaining.0))]
}

impl AttachedShop {
    fn find_release_statements(&self, order: &Order) -> Option<&[ReleaseStatement]> {
        let lists =
            if order.state == OrderState::Confirmed { &self.mapping.release_confirmed } else { &self.mapping.release };
        lists.get(order.shard_index).or(lists.first()).map(Vec::as_slice)
    }

    /// Returns the config key that a release of `order` needs, if it is not mapped or the order has no id.
    pub fn find_missing_release_key(&self, order: &Order) -> Option<&'static str> {
        (self.find_release_statements(order).is_none() || order.id.is_none())
            .then(|| get_release_config_key(order.state))
    }

    /// Releases orders of one state and shard in one transaction: all of them, or none.
    pub async fn release_orders(
        &self,
        _permit: &WritePermit,
        clearance: &Clearance<kind::Release>,
        batch: &[OrderRelease<'_>],
    ) -> Result<ReleaseOutcome> {
        let campaign = clearance.campaign();
        let id_types = clearance.id_types();
        let Some((first, statements)) =
            batch.first().and_then(|first| Some((first.order, self.find_release_statements(first.order)?)))
        else {
            return Ok(ReleaseOutcome::OrderChanged);
        };
        let config_key = get_release_config_key(first.state);
        let orders: Vec<_> = batch.iter().map(|item| item.order).collect();
        retry_on_conflict(|| async {
            let mut transaction = self.db().begin_transaction().await?;
            let releases = ReleaseBatch { config_key, statements, campaign, id_types, batch };
            match self
                .execute_with_restock_limit(&mut transaction, releases)
                .await
                .map_err(add_config_key_context(config_key))
            {
                Ok(ReleaseOutcome::Released)
                    if self.retain_unchanged(clearance, orders.clone()).await?.len() < batch.len() =>
                {
                    transaction.roll_back().await;
                    Ok(ReleaseOutcome::OrderChanged)
                }
                Ok(outcome) if outcome != ReleaseOutcome::Released => {
                    transaction.roll_back().await;
                    Ok(outcome)
                }
                result => transaction.finish(result).await,
            }
        })
        .await
    }

    /// Removes the `orders` whose committed state has changed. A shop's statement may not test the payment status.
    /// While a release holds the row locks, no payment can commit, so the answer stays true until it ends.
    async fn retain_unchanged<'a>(
        &self,
        clearance: &Clearance<kind::Release>,
        mut orders: Vec<&'a Order>,
    ) -> Result<Vec<&'a Order>> {
        if orders.is_empty() {
            return Ok(orders);
        }
        let ids = orders.iter().filter_map(|order| order.id.as_ref()).map(ToString::to_string).collect();
        let mut committed = HashSet::new();
        let record_order = |order: Order| _ = committed.insert((order.shard_index, order.id, order.state.name()));
        self.ledger()
            .read_orders(clearance.campaign(), &OrderFilter::Orders(ids, clearance.id_types().order), record_order)
            .await?;
        orders.retain(|order| committed.contains(&(order.shard_index, order.id.clone(), order.state.name())));
        Ok(orders)
    }

    /// Executes `releases`. If units are withheld, checks the stock row before the commit and corrects it, because
    /// a statement that restocks in an unrecognized way would also return an oversold campaign's excess.
    async fn execute_with_restock_limit(
        &self,
        transaction: &mut Transaction,
        releases: ReleaseBatch<'_>,
    ) -> Result<ReleaseOutcome> {
        let ReleaseBatch { config_key, campaign, batch, .. } = releases;
        let has_withheld_units = batch.iter().any(|item| item.restock_units < item.order.quantity);
        let before = if has_withheld_units {
            self.ledger().read_campaign_in(transaction, campaign).await?.remaining
        } else {
            None
        };
        let outcome = releases.execute(transaction).await?;
        let Some(before) = before.filter(|_| outcome == ReleaseOutcome::Released) else { return Ok(outcome) };
        let max_remaining = before + batch.iter().map(|item| item.restock_units).sum();
        let Some(after) = self
            .ledger()
            .read_campaign_in(transaction, campaign)
            .await?
            .remaining
            .filter(|after| *after > max_remaining)
        else {
            return Ok(outcome);
        };
        Ok(match &self.mapping.set_remaining {
            Some(statement)
                if transaction.execute(statement, &bind_stock_parameters(campaign, after, max_remaining)).await?
                    == 1 =>
            {
                outcome
            }
            _ => ReleaseOutcome::RowCountMismatch(message::restocks_excess(config_key)),
        })
    }

    /// Returns the orders in `batch` that the release statements still match. Executes them and rolls back.
    pub async fn filter_releasable_orders<'a>(
        &self,
        _permit: &WritePermit,
        clearance: &Clearance<kind::Release>,
        batch: &[&'a Order],
    ) -> Result<Vec<&'a Order>> {
        let campaign = clearance.campaign();
        let id_types = clearance.id_types();
        retry_on_conflict(|| async {
            let mut transaction = self.db().begin_transaction().await?;
            let mut matching = Vec::new();
            for order in batch {
                let statements = self.find_release_statements(order).unwrap_or_default();
                let single_order = [OrderRelease { order, restock_units: Units::ZERO }];
                let releases = ReleaseBatch {
                    config_key: get_release_config_key(order.state),
                    statements,
                    campaign,
                    id_types,
                    batch: &single_order,
                };
                if releases.execute(&mut transaction).await? != ReleaseOutcome::OrderChanged {
                    matching.push(*order);
                }
            }
            transaction.roll_back().await;
            self.retain_unchanged(clearance, matching).await
        })
        .await
    }

    /// Lowers the stock row by `units` if it still equals `expected`. Returns whether it did.
    pub async fn lower_remaining(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Release>,
        expected: Units,
        units: Units,
    ) -> Result<bool> {
        self.set_remaining(permit, clearance.campaign(), expected, expected - units.at_least_zero()).await
    }

    /// Raises the stock row by `units` if it still equals `expected`. Returns whether it did.
    pub async fn raise_remaining(
        &self,
        permit: &WritePermit,
        clearance: &Clearance<kind::Raise>,
        expected: Units,
        units: Units,
    ) -> Result<bool> {
        self.set_remaining(permit, clearance.campaign(), expected, expected + units.at_least_zero()).await
    }

    async fn set_remaining(
        &self,
        _permit: &WritePermit,
        campaign: &ResolvedCampaign,
        expected: Units,
        remaining: Units,
    ) -> Result<bool> {
        let Some(statement) = &self.mapping.set_remaining else { return Ok(false) };
        let values = bind_stock_parameters(campaign, expected, remaining);
        retry_on_conflict(|| async {
            let mut transaction = self.db().begin_transaction().await?;
            let result =
                match transaction.execute(statement, &values).await.map_err(add_config_key_context("set_remaining")) {
                    Ok(matched_row_count @ 2..) => {
                        Err(Error::failed(message::statement_misfit("set_remaining", 1, matched_row_count)))
                    }
                    result => result.map(|matched_row_count| matched_row_count == 1),
                };
            transaction.finish(result).await
        })
        .await
    }
}

/// One execution of a statement, and the number of rows that it must match.
struct StatementExecution<'a> {
    statement: &'a Statement,
    values: Vec<(&'static str, Param)>,
    expected_row_count: u64,
}

/// Returns the executions of `release` that `batch` needs.
fn plan_executions<'a>(
    release: &'a ReleaseStatement,
    campaign: &ResolvedCampaign,
    id_types: IdTypes,
    batch: &[OrderRelease<'_>],
) -> Vec<StatementExecution<'a>> {
    let bind_order_id = |item: &OrderRelease<'_>| {
        item.order.id.as_ref().map_or(Param::Null, |id| Param::Id(id.to_string(), id_types.order))
    };
    let get_quantity =
        |item: &OrderRelease<'_>| if release.is_restock() { item.restock_units } else { item.order.quantity };
    // The excess of an oversold campaign was never in its stock row.
    let applicable_items = batch.iter().filter(|item| !release.is_restock() || item.restock_units.is_positive());
    let build_execution = |statement, expected_row_count, values: &[_]| StatementExecution {
        statement,
        expected_row_count,
        values: [&[campaign.to_sql_parameter()], values].concat(),
    };
    match &release.batch_strategy {
        BatchStrategy::OrderList(list_statement) => {
            let order_ids = Param::List(batch.iter().map(bind_order_id).collect());
            vec![build_execution(list_statement, batch.len() as u64, &[("order", order_ids)])]
        }
        BatchStrategy::QuantitySum => {
            let sum: Units = applicable_items.map(get_quantity).sum();
            if !sum.is_positive() {
                return Vec::new();
            }
            vec![build_execution(&release.statement, 1, &[("quantity", Param::Int(sum.0))])]
        }
        BatchStrategy::PerOrder => applicable_items
            .map(|item| {
                let values = [
                    ("order", bind_order_id(item)),
                    ("buyer", Param::Id(item.order.buyer.to_string(), id_types.buyer)),
                    ("quantity", Param::Int(get_quantity(item).0)),
                ];
                build_execution(&release.statement, 1, &values)
            })
            .collect(),
    }
}

/// The statements of one config key, and the orders to run them for.
#[derive(Clone, Copy)]
struct ReleaseBatch<'a> {
    config_key: &'static str,
    statements: &'a [ReleaseStatement],
    campaign: &'a ResolvedCampaign,
    id_types: IdTypes,
    batch: &'a [OrderRelease<'a>],
}

impl ReleaseBatch<'_> {
    async fn execute(self, transaction: &mut Transaction) -> Result<ReleaseOutcome> {
        for (statement_number, release) in (1..).zip(self.statements) {
            for execution in plan_executions(release, self.campaign, self.id_types, self.batch) {
                let matched_row_count = transaction.execute(execution.statement, &execution.values).await?;
                if matched_row_count < execution.expected_row_count && release.statement.has_parameter("order") {
                    return Ok(ReleaseOutcome::OrderChanged);
                } else if matched_row_count != execution.expected_row_count {
                    return Ok(ReleaseOutcome::RowCountMismatch(message::statement_misfit(
                        self.config_key,
                        statement_number,
                        matched_row_count,
                    )));
                }
            }
        }
        Ok(ReleaseOutcome::Released)
    }
}
