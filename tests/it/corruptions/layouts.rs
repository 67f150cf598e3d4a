//! The tables and keys of each example layout, described without the product's code.

use crate::support::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    Stream,
    RabbitMq(&'static str),
    RocketMq,
    BullMq,
    List,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HolderForm {
    /// One set of buyers, written with the deduction.
    Set,
    /// A key for each buyer, written with the order.
    FlagOnOrder,
    /// A key for each buyer, written with the deduction.
    CountOnDeduction,
}

/// In the SQL, `{campaign}`, `{total}`, `{remaining}`, `{start}`, `{end}`, `{id}`, `{buyer}`, `{status}`, `{created}` and
/// `{shard}` are filled in. In the keys, `<id>` and `<buyer>` are.
#[derive(Debug)]
pub struct Layout {
    pub example: &'static str,
    pub engine: Engine,
    pub schema: &'static str,
    pub insert_campaign: &'static str,
    pub insert_order: &'static str,
    /// Adds `{change}` to the stock row, if the layout has one.
    pub change_remaining: Option<&'static str>,
    pub select_live_ids: &'static str,
    pub paid_status: &'static str,
    pub unpaid_status: Option<&'static str>,
    /// Whether the ledger keeps no total, so that flashops records it.
    pub has_recorded_total: bool,
    /// The key, and the field if the counter is part of a hash.
    pub counter: Option<(&'static str, Option<&'static str>)>,
    pub counts_sold: bool,
    pub holders: Option<(&'static str, HolderForm)>,
    pub queue: QueueKind,
}

pub const A: Layout = Layout {
    example: "a-set-and-stream",
    engine: Engine::Postgres,
    schema: "CREATE TABLE voucher_stock (voucher_id BIGINT, stock INT, begin_time TIMESTAMP, end_time TIMESTAMP);
             CREATE TABLE voucher_order (id BIGINT, user_id BIGINT, voucher_id BIGINT, status INT, create_time TIMESTAMP)",
    insert_campaign: "INSERT INTO voucher_stock VALUES ({campaign}, {total}, {start}, {end})",
    insert_order: "INSERT INTO voucher_order VALUES ({id}, {buyer}, {campaign}, {status}, {created})",
    change_remaining: Some("UPDATE voucher_stock SET stock = stock + {change} WHERE voucher_id = {campaign}"),
    select_live_ids: "SELECT id FROM voucher_order WHERE status <> 4",
    paid_status: "2",
    unpaid_status: Some("1"),
    has_recorded_total: true,
    counter: Some(("seckill:stock:<id>", None)),
    counts_sold: false,
    holders: Some(("seckill:order:<id>", HolderForm::Set)),
    queue: QueueKind::Stream,
};

pub const B: Layout = Layout {
    example: "b-below-zero",
    engine: Engine::MariaDb,
    schema: "CREATE TABLE sale_goods (goods_id BIGINT, stock_count INT, start_date DATETIME, end_date DATETIME);
             CREATE TABLE sale_order (user_id BIGINT, order_id BIGINT, goods_id BIGINT);
             CREATE TABLE order_info (id BIGINT, status TINYINT, create_date DATETIME)",
    insert_campaign: "INSERT INTO sale_goods VALUES ({campaign}, {total}, {start}, {end})",
    insert_order: "INSERT INTO sale_order VALUES ({buyer}, {id}, {campaign});
                   INSERT INTO order_info VALUES ({id}, {status}, {created})",
    change_remaining: Some("UPDATE sale_goods SET stock_count = stock_count + {change} WHERE goods_id = {campaign}"),
    select_live_ids: "SELECT id FROM order_info WHERE status <> -1",
    paid_status: "1",
    unpaid_status: Some("0"),
    has_recorded_total: true,
    counter: Some(("GoodsKey:gs<id>", None)),
    counts_sold: false,
    holders: Some(("OrderKey:user<buyer>_<id>", HolderForm::FlagOnOrder)),
    queue: QueueKind::RabbitMq("sale.queue"),
};

pub const C: Layout = Layout {
    example: "c-hash-field-and-shards",
    engine: Engine::MariaDb,
    schema: "CREATE TABLE coupon_template (id BIGINT, name TEXT, stock INT, limit_per_person INT,
                                           valid_start_time DATETIME, valid_end_time DATETIME, del_flag INT);
             CREATE TABLE user_coupon_0 (id BIGINT, user_id BIGINT, coupon_template_id BIGINT, receive_time DATETIME, del_flag INT);
             CREATE TABLE user_coupon_1 LIKE user_coupon_0",
    insert_campaign: "INSERT INTO coupon_template VALUES ({campaign}, 'x', {total}, 1, {start}, {end}, 0)",
    insert_order: "INSERT INTO user_coupon_{shard} VALUES ({id}, {buyer}, {campaign}, {created}, {status})",
    change_remaining: Some("UPDATE coupon_template SET stock = stock + {change} WHERE id = {campaign}"),
    select_live_ids: "SELECT id FROM user_coupon_0 WHERE del_flag = 0 UNION ALL SELECT id FROM user_coupon_1 WHERE del_flag = 0",
    paid_status: "0",
    unpaid_status: None,
    has_recorded_total: true,
    counter: Some(("coupon:template:<id>", Some("stock"))),
    counts_sold: false,
    holders: Some(("coupon:limit:<buyer>_<id>", HolderForm::CountOnDeduction)),
    queue: QueueKind::RocketMq,
};

pub const D: Layout = Layout {
    example: "d-total-only",
    engine: Engine::Postgres,
    schema: "CREATE TABLE products (id INT, sku TEXT, product_name TEXT, initial_stock INT, start_time TIMESTAMPTZ, end_time TIMESTAMPTZ);
             CREATE TABLE orders (id INT, user_id TEXT, product_id INT, created_at TIMESTAMPTZ DEFAULT now())",
    insert_campaign: "INSERT INTO products VALUES ({campaign}, '{campaign}', 'x', {total}, now() - interval '1 hour', now() + interval '1 hour')",
    insert_order: "INSERT INTO orders VALUES ({id}, '{buyer}', {campaign})",
    change_remaining: None,
    select_live_ids: "SELECT id FROM orders",
    paid_status: "",
    unpaid_status: None,
    has_recorded_total: false,
    counter: Some(("sale:<id>:stock", None)),
    counts_sold: false,
    holders: Some(("sale:<id>:buyers", HolderForm::Set)),
    queue: QueueKind::BullMq,
};

pub const E: Layout = Layout {
    example: "e-counter-only",
    engine: Engine::MariaDb,
    schema: "CREATE TABLE products (id INT, name TEXT, stock INT); CREATE TABLE orders (id INT, user_id INT, product_id INT)",
    insert_campaign: "INSERT INTO products VALUES ({campaign}, 'x', {total})",
    insert_order: "INSERT INTO orders VALUES ({id}, {buyer}, {campaign})",
    change_remaining: Some("UPDATE products SET stock = stock + {change} WHERE id = {campaign}"),
    select_live_ids: "SELECT id FROM orders",
    paid_status: "",
    unpaid_status: None,
    has_recorded_total: true,
    counter: Some(("stock:<id>", None)),
    counts_sold: false,
    holders: None,
    queue: QueueKind::RabbitMq("orders"),
};

pub const F: Layout = Layout {
    example: "f-counts-up",
    engine: Engine::MariaDb,
    schema: "CREATE TABLE goods (id INT, total INT);
             CREATE TABLE bookings (id INT, goods_id INT, buyer TEXT, quantity INT, cancelled BOOL)",
    insert_campaign: "INSERT INTO goods VALUES ({campaign}, {total})",
    insert_order: "INSERT INTO bookings VALUES ({id}, {campaign}, '{buyer}', 1, FALSE)",
    change_remaining: None,
    select_live_ids: "SELECT id FROM bookings WHERE NOT cancelled",
    paid_status: "",
    unpaid_status: None,
    has_recorded_total: false,
    counter: Some(("goods:<id>", Some("Booked"))),
    counts_sold: true,
    holders: None,
    queue: QueueKind::List,
};

pub const G: Layout = Layout {
    example: "g-sql-only",
    engine: Engine::MariaDb,
    schema: "CREATE TABLE store_seckill (id INT, title TEXT, quota_show INT, quota INT, num INT, start_time DATETIME, stop_time DATETIME);
             CREATE TABLE store_order (order_id VARCHAR(32), seckill_id INT, uid INT, total_num INT, create_time DATETIME,
                                       paid INT, is_del INT, is_system_del INT)",
    insert_campaign: "INSERT INTO store_seckill VALUES ({campaign}, 'x', {total}, {total}, 1, {start}, {end})",
    insert_order: "INSERT INTO store_order VALUES ('{id}', {campaign}, {buyer}, 1, {created}, {status}, 0, 0)",
    change_remaining: Some("UPDATE store_seckill SET quota = quota + {change} WHERE id = {campaign}"),
    select_live_ids: "SELECT order_id FROM store_order WHERE is_del = 0 AND is_system_del = 0",
    paid_status: "1",
    unpaid_status: Some("0"),
    has_recorded_total: false,
    counter: None,
    counts_sold: false,
    holders: None,
    queue: QueueKind::None,
};
