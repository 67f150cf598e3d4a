//! An example attached shop, built as flash-sale tutorials describe it: one Lua script accepts a claim, and one SQL
//! transaction settles it. The starter `config.toml` describes this shop.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis::Script;

use super::example_metrics::ExampleMetrics;
use crate::config::{Config, RedisConfig};
use crate::domain::{TimeZone, Timestamp};
use crate::error::{Error, Result};
use crate::stores::redis::Redis;
use crate::stores::sql::{Database, DatabaseSettings, Dialect, IdType, Param, retry_on_conflict};

const STREAM_KEY: &str = "stream.orders";
const CONSUMER_GROUP: &str = "g1";
const POOL_SIZE: u32 = 8;
/// Order ids are above 2^53, like those of the tutorials' id generators, so a conversion to `f64` would corrupt them.
const FIRST_ORDER_ID: u64 = 610_000_000_000_000_001;

static CLAIM_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claim.lua")));

pub struct ExampleShop {
    redis_config: RedisConfig,
    redis: Redis,
    db: Database,
    zone: TimeZone,
    next_order_id: AtomicU64,
    pub metrics: ExampleMetrics,
}

/// An accepted claim, as it is queued in the stream. Each field is an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrderMessage {
    pub voucher_id: u64,
    pub user_id: u64,
    pub order_id: u64,
}

/// The shop's campaign: a row of `voucher_stock`.
pub struct Voucher<'a> {
    pub id: u64,
    pub title: &'a str,
    pub stock: u64,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
}

/// The SQL types of the shop's columns in one dialect.
struct ColumnTypes {
    id: &'static str,
    status: &'static str,
    time: &'static str,
}

impl OrderMessage {
    fn to_sql_values(self) -> [(&'static str, Param); 3] {
        [("voucher", self.voucher_id), ("user", self.user_id), ("order", self.order_id)]
            .map(|(name, id)| (name, Param::Id(id.to_string(), IdType::Number)))
    }
}

impl ExampleShop {
    pub fn new(config: &Config) -> Result<Self> {
        let redis = config.redis.as_ref().ok_or_else(|| Error::invalid_input(crate::i18n::op::no_counter()))?;
        // Parsing this constant cannot fail.
        let zone = "+08:00".parse().unwrap_or_default();
        let db = Database::new(
            &config.database,
            &config.base_directory,
            DatabaseSettings { max_connections: POOL_SIZE, zone, is_managed: true, ..DatabaseSettings::default() },
        )?;
        let telemetry = ExampleMetrics::new(POOL_SIZE);
        Ok(Self {
            redis_config: redis.clone(),
            redis: Redis::new(redis)?,
            db,
            zone,
            next_order_id: FIRST_ORDER_ID.into(),
            metrics: telemetry,
        })
    }

    /// Formats `timestamp` as a quoted SQL literal in the shop's time zone.
    fn format_sql_time(&self, timestamp: Timestamp) -> String {
        timestamp.format(self.zone, "'%Y-%m-%d %H:%M:%S'")
    }

    fn get_sql_now_expression(&self) -> &'static str {
        match self.db.dialect() {
            Dialect::MySql | Dialect::Postgres => "LOCALTIMESTAMP",
            Dialect::Sqlite => "datetime('now', '+8 hours')",
        }
    }

    /// Creates the tables, with no index but the primary keys, and the stream.
    pub async fn create_schema(&self) -> Result<()> {
        let ColumnTypes { id, status, time } = match self.db.dialect() {
            Dialect::MySql => ColumnTypes { id: "BIGINT UNSIGNED", status: "TINYINT(1) UNSIGNED", time: "DATETIME" },
            Dialect::Postgres => ColumnTypes { id: "BIGINT", status: "SMALLINT", time: "TIMESTAMP" },
            Dialect::Sqlite => ColumnTypes { id: "INTEGER", status: "INTEGER", time: "TEXT" },
        };
        let stock = format!(
            "voucher_id {id} PRIMARY KEY, title VARCHAR(100), stock INTEGER NOT NULL, begin_time {time}, end_time {time}"
        );
        let orders = format!(
            "id {id} PRIMARY KEY, user_id {id} NOT NULL, voucher_id {id} NOT NULL, status {status} NOT NULL, create_time {time}"
        );
        self.db.execute(&format!("CREATE TABLE voucher_stock ({stock})"), &[]).await?;
        self.db.execute(&format!("CREATE TABLE voucher_order ({orders})"), &[]).await?;
        self.redis.write(redis::cmd("XGROUP").arg(&["CREATE", STREAM_KEY, CONSUMER_GROUP, "0", "MKSTREAM"])).await
    }

    pub async fn add_voucher(&self, voucher: Voucher<'_>) -> Result<()> {
        let Voucher { id, title, stock, .. } = voucher;
        let sql = format!(
            "INSERT INTO voucher_stock VALUES ({id}, :title, {stock}, {}, {})",
            self.format_sql_time(voucher.starts_at),
            self.format_sql_time(voucher.ends_at)
        );
        self.db.execute(&sql, &[("title", title.into())]).await.map(drop)
    }

    /// Starts the sale of `voucher` now.
    pub async fn start_sale(&self, voucher: u64) -> Result<()> {
        let sql = format!(
            "UPDATE voucher_stock SET begin_time = {} WHERE voucher_id = {voucher}",
            self.format_sql_time(Timestamp::now())
        );
        self.db.execute(&sql, &[]).await.map(drop)
    }

    /// Claims one unit of `voucher` for `user`. Returns `None` if the script rejects the claim.
    pub async fn claim_voucher(&self, voucher: u64, user: u64) -> Result<Option<OrderMessage>> {
        let started_at = std::time::Instant::now();
        let order = self.next_order_id.fetch_add(1, Relaxed);
        let mut invocation = CLAIM_SCRIPT.key(format!("seckill:stock:{voucher}"));
        invocation.key(format!("seckill:order:{voucher}")).key(STREAM_KEY).arg(voucher).arg(user).arg(order);
        let outcome: Result<String> = self.redis.run_script(&invocation).await;
        self.metrics.record_claim(outcome.as_deref().ok(), started_at.elapsed());
        Ok((outcome? == "accepted").then_some(OrderMessage { voucher_id: voucher, user_id: user, order_id: order }))
    }

    /// Runs `statements` in one transaction. Rolls it back and returns false if any of them matches no row.
    async fn run_transaction(&self, statements: &[&str], message: OrderMessage) -> Result<bool> {
        let _connection = self.metrics.acquire_connection().await;
        retry_on_conflict(|| async {
            let mut transaction = self.db.begin_transaction().await?;
            for sql in statements {
                if transaction.execute(&self.db.parse_statement(sql), &message.to_sql_values()).await? == 0 {
                    transaction.roll_back().await;
                    return Ok(false);
                }
            }
            transaction.finish(Ok(true)).await
        })
        .await
    }

    /// Deducts one unit in the ledger and inserts an unpaid order. Returns false if the ledger has no stock left.
    pub async fn settle_order(&self, message: OrderMessage) -> Result<bool> {
        let insert =
            format!("INSERT INTO voucher_order VALUES (:order, :user, :voucher, 1, {})", self.get_sql_now_expression());
        self.run_transaction(
            &["UPDATE voucher_stock SET stock = stock - 1 WHERE voucher_id = :voucher AND stock > 0", &insert],
            message,
        )
        .await
    }

    /// Marks the order as paid. Returns false if it is not unpaid.
    pub async fn pay_order(&self, message: OrderMessage) -> Result<bool> {
        self.run_transaction(&["UPDATE voucher_order SET status = 2 WHERE id = :order AND status = 1"], message).await
    }

    /// Cancels an unpaid order as its buyer would: in the ledger first, then in Redis. Returns false if it is not unpaid.
    pub async fn cancel_order(&self, message: OrderMessage) -> Result<bool> {
        static GIVE_BACK_SCRIPT: LazyLock<Script> =
            LazyLock::new(|| Script::new("redis.call('INCR', KEYS[1]) redis.call('SREM', KEYS[2], ARGV[1])"));
        let release = [
            "UPDATE voucher_order SET status = 4 WHERE id = :order AND status = 1",
            "UPDATE voucher_stock SET stock = stock + 1 WHERE voucher_id = :voucher",
        ];
        let is_released = self.run_transaction(&release, message).await?;
        if is_released {
            let OrderMessage { voucher_id: voucher, user_id: user, .. } = message;
            self.redis
                .run_script::<()>(
                    GIVE_BACK_SCRIPT
                        .key(format!("seckill:stock:{voucher}"))
                        .key(format!("seckill:order:{voucher}"))
                        .arg(user),
                )
                .await?;
        }
        Ok(is_released)
    }

    /// Reads messages one at a time as the consumer `consumer_name`, and acknowledges each after `handler` has
    /// processed it. Returns only on an error.
    pub async fn consume_messages<F: Future<Output = Result<()>>>(
        &self,
        consumer_name: &str,
        handler: impl Fn(OrderMessage) -> F,
    ) -> Result<()> {
        /// For each stream, its key and its entries. Each entry is an id and its fields.
        type ReadGroupReply = Vec<(String, Vec<(String, HashMap<String, u64>)>)>;
        // A blocking read would delay every other command on a shared connection.
        let connection = Redis::new(&self.redis_config)?;
        let mut read_command = redis::cmd("XREADGROUP");
        read_command.arg(&[
            "GROUP",
            CONSUMER_GROUP,
            consumer_name,
            "COUNT",
            "1",
            "BLOCK",
            "2000",
            "STREAMS",
            STREAM_KEY,
            ">",
        ]);
        loop {
            let reply = connection.write::<Option<ReadGroupReply>>(&read_command).await?;
            for (id, fields) in reply.into_iter().flatten().flat_map(|(_, entries)| entries) {
                let get_field = |name| fields.get(name).copied().unwrap_or(0);
                handler(OrderMessage {
                    voucher_id: get_field("voucherId"),
                    user_id: get_field("userId"),
                    order_id: get_field("id"),
                })
                .await?;
                connection.write::<()>(redis::cmd("XACK").arg(&[STREAM_KEY, CONSUMER_GROUP, &id])).await?;
            }
        }
    }
}
