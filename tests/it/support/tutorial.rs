//! The tutorial shop of layout A, with campaign 7 and a limit of one.

use super::environment::read_example_config;
use super::sql::format_china_time;
use super::{Engine, TestEnvironment};

pub const COUNTER: &str = "seckill:stock:7";
pub const HOLDERS: &str = "seckill:order:7";
/// The base of order ids. It is above 2^53, where an `f64` cannot distinguish consecutive ids.
const ORDER_BASE: u64 = 610_000_000_000_000_000;
pub const UNPAID: u8 = 1;
pub const PAID: u8 = 2;
pub const CANCELLED: u8 = 4;

pub fn order_id(number: u64) -> u64 {
    ORDER_BASE + number
}

/// What the stores hold: the counter, the holders, the stock row and the buyers of live orders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShopState(pub Option<i64>, pub Vec<u64>, pub i64, pub Vec<u64>);

pub fn build_state(counter: i64, holders: &[u64], remaining: i64, live: &[u64]) -> ShopState {
    ShopState(Some(counter), holders.into(), remaining, live.into())
}

/// Creates a shop with an open campaign on SQLite, for tests that do not depend on the engine.
pub fn create_sqlite_sale(total: i64, state: &ShopState) -> TestEnvironment {
    TestEnvironment::create_tutorial_sale(Engine::Sqlite, total, state)
}

impl TestEnvironment {
    /// Creates a shop with its tables and stream, but no campaign.
    pub fn create_tutorial_shop(engine: Engine) -> Self {
        let env = Self::new(engine, &read_example_config("a-set-and-stream"));
        env.create_tutorial_tables();
        env
    }

    pub fn create_tutorial_tables(&self) {
        let time = self.sql.naive_timestamp_type();
        let (id, status) = if self.sql.engine == Engine::MariaDb {
            ("BIGINT UNSIGNED", "TINYINT(1) UNSIGNED")
        } else {
            ("BIGINT", "SMALLINT")
        };
        self.sql.execute(&format!(
            "CREATE TABLE voucher_stock (voucher_id {id} PRIMARY KEY, stock INTEGER, begin_time {time}, end_time {time});
             CREATE TABLE voucher_order (id {id} PRIMARY KEY, user_id {id}, voucher_id {id}, status {status}, create_time {time})"
        ));
        self.run_redis_commands("XGROUP CREATE stream.orders g1 0 MKSTREAM; XGROUP CREATECONSUMER stream.orders g1 c1");
    }

    /// Creates a shop whose campaign 7 is open, with a recorded `total` and paid orders numbered from 1.
    pub fn create_tutorial_sale(engine: Engine, total: i64, state: &ShopState) -> Self {
        let env = Self::create_tutorial_shop(engine);
        env.open_campaign(total, state);
        env
    }

    pub fn open_campaign(&self, total: i64, state: &ShopState) {
        self.add_campaign(7, total, -60);
        self.run_command(&format!("campaign record-total 7 {total} --yes")).assert_exit_code(0);
        self.write_state(state);
    }

    /// Inserts a campaign that starts `start_offset_minutes` from now, and runs for three hours.
    pub fn add_campaign(&self, id: u64, stock: i64, start_offset_minutes: i64) {
        self.sql.execute(&format!(
            "INSERT INTO voucher_stock VALUES ({id}, {stock}, {}, {})",
            format_china_time(start_offset_minutes),
            format_china_time(start_offset_minutes + 180)
        ));
    }

    pub fn add_order(&self, number: u64, buyer: u64, status: u8, minutes_ago: i64) {
        self.sql.execute(&format!(
            "INSERT INTO voucher_order VALUES ({}, {buyer}, 7, {status}, {})",
            order_id(number),
            format_china_time(-minutes_ago)
        ));
    }

    pub fn set_order_status(&self, number: u64, status: u8) {
        self.sql.execute(&format!("UPDATE voucher_order SET status = {status} WHERE id = {}", order_id(number)));
    }

    pub fn write_state(&self, ShopState(counter, holders, remaining, live): &ShopState) {
        self.run_redis_commands(&format!("DEL {COUNTER} {HOLDERS}"));
        counter.iter().for_each(|counter| self.run_redis_commands(&format!("SET {COUNTER} {counter}")));
        if !holders.is_empty() {
            self.query_redis::<()>(&format!(
                "SADD {HOLDERS} {}",
                holders.iter().map(u64::to_string).collect::<Vec<_>>().join(" ")
            ));
        }
        self.sql.execute(&format!(
            "DELETE FROM voucher_order; UPDATE voucher_stock SET stock = {remaining} WHERE voucher_id = 7"
        ));
        let rows: Vec<_> = (1..)
            .zip(live)
            .map(|(number, buyer)| format!("({}, {buyer}, 7, {PAID}, {})", order_id(number), format_china_time(-30)))
            .collect();
        if !rows.is_empty() {
            self.sql.execute(&format!("INSERT INTO voucher_order VALUES {}", rows.join(", ")));
        }
    }

    pub fn read_state(&self) -> ShopState {
        let parse_sorted = |texts: Vec<String>| {
            let mut numbers: Vec<u64> = texts.iter().map(|text| text.parse().unwrap()).collect();
            numbers.sort();
            numbers
        };
        let live = self
            .sql
            .query_column(&format!("SELECT user_id FROM voucher_order WHERE voucher_id = 7 AND status <> {CANCELLED}"));
        let remaining = self.sql.query_integer("SELECT stock FROM voucher_stock WHERE voucher_id = 7");
        ShopState(
            self.query_redis(&format!("GET {COUNTER}")),
            parse_sorted(self.read_set_members(HOLDERS)),
            remaining,
            parse_sorted(live),
        )
    }
}
