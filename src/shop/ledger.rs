//! Reads campaign rows and orders through SQL queries. Orders are streamed, never all held in memory.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{Column, MAX_CAMPAIGN_COUNT, OrderIdSet, ResolvedCampaign, add_config_key_context};
use crate::config::Config;
use crate::domain::order::select_newest_orders;
use crate::domain::{BuyerId, Campaign, LedgerTotals, Order, OrderState, Timestamp, Units};
use crate::error::{Error, ErrorKind, Result};
use crate::i18n::{self, config as message};
use crate::stores::RESPONSE_TIMEOUT;
use crate::stores::sql::{Database, IdType, Param, PrimitiveCell, Row, Statement, Transaction};

/// Selects the order rows that the server sends. It may send others too, so the caller must still check each row.
#[derive(Clone, Debug)]
pub enum OrderFilter {
    All,
    UnpaidBefore(Timestamp),
    Buyers(Vec<String>, IdType),
    Orders(Vec<String>, IdType),
}

/// The SQL types of the order and buyer ids, as detected from the rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct IdTypes {
    pub order: IdType,
    pub buyer: IdType,
}

pub struct OrderRow<'a> {
    pub buyer: &'a [u8],
    pub state: OrderState,
    pub quantity: Units,
    buyer_type: IdType,
}

fn decode_state(row: Row<'_>, index: usize) -> Result<OrderState> {
    row.get_bytes(index).and_then(OrderState::from_name).ok_or_else(|| {
        match Column::read("orders", "state", row, Some(index)) {
            Ok(column) => column.build_error(message::not_a_state(column.format_value())),
            Err(error) => error,
        }
    })
}

fn decode_quantity(column: &Column<'_>) -> Result<Units> {
    let units = column.decode_units()?;
    if units < Units::ZERO { Err(column.build_error(message::not_units(units))) } else { Ok(units) }
}

/// The indexes of the optional columns in an order row.
#[derive(Clone, Copy)]
struct ColumnIndexes {
    quantity: Option<usize>,
    id: Option<usize>,
    created_at: Option<usize>,
}

/// Wraps `query` to select `buyer`, `state` and the `requested_columns` that are in `available_columns`.
fn build_order_query(
    query: &Statement,
    available_columns: &[String],
    requested_columns: &[&str],
    filter: &OrderFilter,
    unpaid_condition: &str,
) -> (Statement, ColumnIndexes) {
    let optional =
        requested_columns.iter().copied().filter(|name| available_columns.iter().any(|column| column == name));
    let columns: Vec<_> = ["buyer", "state"].into_iter().chain(optional).collect();
    let find_index = |name| columns.iter().position(|column| *column == name);
    let condition = match filter {
        OrderFilter::All => "",
        OrderFilter::UnpaidBefore(_) => unpaid_condition,
        OrderFilter::Buyers(..) => "WHERE buyer IN :ids",
        OrderFilter::Orders(..) => "WHERE id IN :ids",
    };
    let statement = query.wrap_with(&format!("SELECT {} FROM (", columns.join(", ")), &format!(") o {condition}"));
    (
        statement,
        ColumnIndexes { quantity: find_index("quantity"), id: find_index("id"), created_at: find_index("created_at") },
    )
}

/// The column names that each `orders` query returns.
pub struct OrderColumns(pub Vec<Vec<String>>);

/// The queries of one kind of shop, and how to interpret their rows.
#[async_trait]
pub trait LedgerSchema: Send + Sync {
    fn get_campaigns_query(&self) -> &Statement;

    /// Returns one query for each shard.
    fn list_order_queries(&self) -> &[Statement];

    /// Returns a `WHERE` clause that matches at least the orders that were unpaid before `:cutoff`.
    fn get_unpaid_condition(&self) -> &'static str;

    fn decode_campaign(&self, row: Row<'_>, column_names: &[String]) -> Result<ResolvedCampaign>;

    /// Returns the set that detects repeated order ids, or `None` if the queries cannot repeat one.
    fn create_order_id_set(&self) -> Option<OrderIdSet>;

    /// Validates the queries against the server, so that an error shows even while they return no rows.
    async fn describe_orders(&self) -> Result<OrderColumns>;
}

pub struct LedgerReader {
    db: Database,
    config: Arc<Config>,
    schema: Box<dyn LedgerSchema>,
    order_columns: OnceCell<OrderColumns>,
}

impl LedgerReader {
    pub fn new(db: Database, config: Arc<Config>, schema: impl LedgerSchema + 'static) -> Self {
        Self { db, config, schema: Box::new(schema), order_columns: OnceCell::new() }
    }

    pub fn db(&self) -> &Database {
        &self.db
    }

    /// Returns every query that reads the ledger, with its config key.
    pub fn list_queries(&self) -> impl Iterator<Item = (&'static str, &Statement)> {
        let order_queries = self.schema.list_order_queries().iter().map(|query| ("orders", query));
        std::iter::once(("campaigns", self.schema.get_campaigns_query())).chain(order_queries)
    }

    /// Validates the queries on the first call, and returns their columns.
    pub async fn load_order_columns(&self) -> Result<&OrderColumns> {
        self.order_columns.get_or_try_init(|| self.schema.describe_orders()).await
    }

    pub async fn has_order_column(&self, name: &str) -> Result<bool> {
        Ok(self.load_order_columns().await?.0.iter().flatten().any(|column| column == name))
    }

    /// Runs the `campaigns` query for `campaign`, or for every campaign if it is `None`.
    pub async fn read_campaigns(
        &self,
        snapshot: &mut Transaction,
        campaign: Option<&ResolvedCampaign>,
    ) -> Result<Vec<ResolvedCampaign>> {
        let query = match campaign {
            Some(_) => &self.schema.get_campaigns_query().wrap_with("SELECT * FROM (", ") c WHERE id = :campaign"),
            None => self.schema.get_campaigns_query(),
        };
        let mut campaigns = Vec::new();
        let mut column_names = None;
        let read_row = |row: Row<'_>| {
            if campaigns.len() == MAX_CAMPAIGN_COUNT {
                return Err(Error::invalid_input(message::too_many_campaigns(i18n::format_number(MAX_CAMPAIGN_COUNT))));
            }
            campaigns
                .push(self.schema.decode_campaign(row, column_names.get_or_insert_with(|| row.list_column_names()))?);
            Ok(())
        };
        snapshot
            .for_each_row(query, campaign.map(ResolvedCampaign::to_sql_parameter).as_slice(), read_row)
            .await
            .map_err(add_config_key_context("campaigns"))?;
        Ok(campaigns)
    }

    /// Reads the row of `campaign` in `snapshot`. If the row has no total, the total of `campaign` is kept.
    pub async fn read_campaign_in(&self, snapshot: &mut Transaction, campaign: &ResolvedCampaign) -> Result<Campaign> {
        let rows = self.read_campaigns(snapshot, Some(campaign)).await?;
        // A collation that ignores case may match other ids too.
        let found = rows.into_iter().find(|row| row.id() == campaign.id());
        let current = found.ok_or_else(|| Error::failed(i18n::op::no_such_campaign(campaign.id())))?.definition;
        Ok(Campaign { total: current.total.or(campaign.definition.total), ..current })
    }

    pub async fn read_campaign(&self, campaign: &ResolvedCampaign) -> Result<Campaign> {
        let mut snapshot = self.db.begin_snapshot(RESPONSE_TIMEOUT).await?;
        let current = self.read_campaign_in(&mut snapshot, campaign).await;
        snapshot.finish(current).await
    }

    /// Opens a snapshot and reads the stock row of `campaign` in it.
    async fn open_ledger(&self, campaign: &ResolvedCampaign) -> Result<(Transaction, LedgerTotals)> {
        self.load_order_columns().await?;
        self.read_stock_row(self.db.begin_snapshot(self.config.shop.scan_timeout).await?, campaign).await
    }

    async fn read_stock_row(
        &self,
        mut snapshot: Transaction,
        campaign: &ResolvedCampaign,
    ) -> Result<(Transaction, LedgerTotals)> {
        let current = self.read_campaign_in(&mut snapshot, campaign).await?;
        if current.total.or(current.remaining).is_none() {
            snapshot.roll_back().await;
            return Err(Error::new(ErrorKind::NotFound, i18n::op::needs_total(campaign.id())));
        }
        Ok((snapshot, current.build_empty_ledger()))
    }

    /// Streams the orders that match `filter` from one snapshot to `visit`, with their shard index. Returns their sums.
    async fn stream_orders(
        &self,
        campaign: &ResolvedCampaign,
        requested_columns: &[&str],
        filter: &OrderFilter,
        mut visit: impl FnMut(&OrderRow<'_>, Row<'_>, ColumnIndexes, usize) -> Result<()> + Send,
    ) -> Result<LedgerTotals> {
        let (mut snapshot, mut ledger) = self.open_ledger(campaign).await?;
        let mut parameters = vec![campaign.to_sql_parameter()];
        if let OrderFilter::Buyers(ids, id_type) | OrderFilter::Orders(ids, id_type) = filter {
            parameters.push(("ids", Param::List(ids.iter().map(|id| Param::Id(id.clone(), *id_type)).collect())));
        }
        if let OrderFilter::UnpaidBefore(cutoff) = filter {
            parameters.push(("cutoff", Param::Int(cutoff.as_millis())));
        }
        let mut digits = itoa::Buffer::new();
        let mut id_buffer = Vec::new();
        for (shard, (query, available_columns)) in
            self.schema.list_order_queries().iter().zip(&self.load_order_columns().await?.0).enumerate()
        {
            let (statement, indexes) = build_order_query(
                query,
                available_columns,
                requested_columns,
                filter,
                self.schema.get_unpaid_condition(),
            );
            let read_row = |row: Row<'_>| {
                let read_column = |name, index| Column::read("orders", name, row, Some(index));
                let buyer_column;
                let (buyer, buyer_type) = match row.get_primitive(0) {
                    Some(PrimitiveCell::Integer(number)) => (digits.format(number).as_bytes(), IdType::Number),
                    Some(PrimitiveCell::Text(text)) => (text, IdType::Text),
                    None => {
                        buyer_column = read_column("buyer", 0)?;
                        buyer_column.decode_id(&mut id_buffer)?
                    }
                };
                let quantity = indexes
                    .quantity
                    .map_or(Ok(Units::ONE), |index| decode_quantity(&read_column("quantity", index)?))?;
                let order = OrderRow { buyer, buyer_type, state: decode_state(row, 1)?, quantity };
                ledger.add_order(order.state, quantity);
                visit(&order, row, indexes, shard)
            };
            snapshot.for_each_row(&statement, &parameters, read_row).await.map_err(add_config_key_context("orders"))?;
        }
        snapshot.finish(Ok(ledger)).await
    }

    /// Streams only the buyer, state and quantity of each order, which is faster than `read_orders`. Returns the sums
    /// and the buyer id type, which is `None` if there were no rows.
    pub async fn scan_orders(
        &self,
        campaign: &ResolvedCampaign,
        filter: &OrderFilter,
        mut visit: impl FnMut(&OrderRow<'_>) + Send,
    ) -> Result<(LedgerTotals, Option<IdType>)> {
        let mut buyer_type = None;
        let visit_row = |order: &OrderRow<'_>, _: Row<'_>, _, _| {
            buyer_type = Some(order.buyer_type);
            visit(order);
            Ok(())
        };
        let ledger = self.stream_orders(campaign, &["quantity"], filter, visit_row).await?;
        Ok((ledger, buyer_type))
    }

    /// Streams complete orders to `visit`. Fails if an attached shop's queries return an order id twice.
    pub async fn read_orders(
        &self,
        campaign: &ResolvedCampaign,
        filter: &OrderFilter,
        mut visit: impl FnMut(Order) + Send,
    ) -> Result<(LedgerTotals, IdTypes)> {
        let mut types = IdTypes::default();
        let mut order_ids = self.schema.create_order_id_set();
        let visit_row = |order: &OrderRow<'_>, row: Row<'_>, indexes: ColumnIndexes, shard| {
            let id = Column::read("orders", "id", row, indexes.id)?.decode_optional(Column::decode_id_text)?;
            let created_at = Column::read("orders", "created_at", row, indexes.created_at)?;
            types =
                IdTypes { order: id.as_ref().map_or(types.order, |(_, id_type)| *id_type), buyer: order.buyer_type };
            let order = Order {
                id: id.map(|(id, _)| id.as_str().into()),
                buyer: BuyerId::from_bytes(order.buyer),
                quantity: order.quantity,
                state: order.state,
                created_at: created_at.decode_optional(|column| column.decode_timestamp(self.config.shop.time_zone))?,
                shard_index: shard,
            };
            if order_ids.as_mut().is_some_and(|ids| !ids.insert(&order)) {
                let id = i18n::finding::order_name(&order);
                return Err(Error::invalid_input(i18n::precondition::repeated_order_id(id, campaign.id())));
            }
            visit(order);
            Ok(())
        };
        let ledger = self.stream_orders(campaign, &["quantity", "id", "created_at"], filter, visit_row).await?;
        Ok((ledger, types))
    }

    /// Sums the orders on the server, which still scans all of them.
    pub async fn sum_orders(&self, campaign: &ResolvedCampaign) -> Result<LedgerTotals> {
        let (snapshot, ledger) = self.open_ledger(campaign).await?;
        self.sum_orders_in(snapshot, ledger, campaign).await
    }

    /// As [`Self::sum_orders`], including the changes of open transactions. MySQL and MariaDB only.
    pub async fn read_uncommitted_ledger(&self, campaign: &ResolvedCampaign) -> Result<LedgerTotals> {
        let mut transaction = self.db.begin_snapshot(self.config.shop.scan_timeout).await?;
        transaction.include_uncommitted_rows().await?;
        let (transaction, ledger) = self.read_stock_row(transaction, campaign).await?;
        self.sum_orders_in(transaction, ledger, campaign).await
    }

    async fn sum_orders_in(
        &self,
        mut snapshot: Transaction,
        mut ledger: LedgerTotals,
        campaign: &ResolvedCampaign,
    ) -> Result<LedgerTotals> {
        for (query, available_columns) in
            self.schema.list_order_queries().iter().zip(&self.load_order_columns().await?.0)
        {
            let sum =
                if available_columns.iter().any(|column| column == "quantity") { "SUM(quantity)" } else { "COUNT(*)" };
            let statement = query.wrap_with(&format!("SELECT state, {sum} FROM ("), ") o GROUP BY state");
            let read_row = |row: Row<'_>| {
                ledger.add_order(
                    decode_state(row, 0)?,
                    decode_quantity(&Column::read("orders", "quantity", row, Some(1))?)?,
                );
                Ok(())
            };
            snapshot
                .for_each_row(&statement, &[campaign.to_sql_parameter()], read_row)
                .await
                .map_err(add_config_key_context("orders"))?;
        }
        snapshot.finish(Ok(ledger)).await
    }

    async fn list_matching_orders(
        &self,
        campaign: &ResolvedCampaign,
        filter: OrderFilter,
        predicate: impl Fn(&Order) -> bool + Send + Sync,
    ) -> Result<Vec<Order>> {
        let mut orders = Vec::new();
        self.read_orders(campaign, &filter, |order| orders.extend(predicate(&order).then_some(order))).await?;
        Ok(orders)
    }

    /// Returns the latest live orders that cover the oversold units of `ledger`.
    pub async fn list_excess_orders(&self, campaign: &ResolvedCampaign, ledger: &LedgerTotals) -> Result<Vec<Order>> {
        if !ledger.oversold_units().is_positive() {
            return Ok(Vec::new());
        }
        Ok(select_newest_orders(
            self.list_matching_orders(campaign, OrderFilter::All, |order| order.state.is_live()).await?,
            ledger.oversold_units(),
        ))
    }

    pub async fn list_expired_orders(
        &self,
        campaign: &ResolvedCampaign,
        ledger: &LedgerTotals,
        cutoff: Option<Timestamp>,
    ) -> Result<Vec<Order>> {
        match cutoff.filter(|_| ledger.unpaid.is_positive()) {
            Some(timestamp) => {
                self.list_matching_orders(campaign, OrderFilter::UnpaidBefore(timestamp), |order| {
                    order.has_expired(cutoff)
                })
                .await
            }
            None => Ok(Vec::new()),
        }
    }
}
