//! Each config in `examples/`, on a shop built to match it.

use crate::support::environment::read_example_config;
use crate::support::http::MockHttpServer;
use crate::support::sql::format_china_time;
use crate::support::{Engine, TestEnvironment};

#[test]
fn starter_and_example_configs_load() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let examples = std::fs::read_dir(root.join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = examples
        .filter(|path| path.extension().is_some_and(|extension| extension == "toml"))
        .chain([root.join("config.toml")])
        .collect();
    assert_eq!(paths.len(), 9);
    for path in paths {
        let _runtime_guard = crate::support::sql::RUNTIME.enter();
        flashops::app::App::new(flashops::config::Config::load(&path).unwrap()).unwrap();
    }
}

#[test]
fn layout_b_supports_negative_counter() {
    let mut env = TestEnvironment::new(Engine::MariaDb, &read_example_config("b-below-zero"));
    env.configure_empty_stream();
    let start = format_china_time(-60);
    let end = format_china_time(60);
    env.sql.execute(&format!(
        "CREATE TABLE sale_goods (goods_id BIGINT, stock_count INT, start_date DATETIME, end_date DATETIME);
         CREATE TABLE sale_order (user_id BIGINT, order_id BIGINT, goods_id BIGINT);
         CREATE TABLE order_info (id BIGINT PRIMARY KEY, status TINYINT, create_date DATETIME);
         INSERT INTO sale_goods VALUES (3, 0, {start}, {end});
         INSERT INTO sale_order VALUES (11, 1, 3), (12, 2, 3); INSERT INTO order_info VALUES (1, 1, {start}), (2, 0, {start})"
    ));
    env.run_redis_commands(
        "SET GoodsKey:gs3 -500; SET OrderKey:user11_3 x; SET OrderKey:user12_3 x; SET SaleKey:over3 true",
    );
    env.run_command("doctor").assert_exit_code(0).assert_output_contains("ON sale_order (goods_id)");
    env.run_command("campaign record-total 3 2 --yes").assert_exit_code(0);
    env.assert_balanced("3");
    assert_eq!(env.run_command("status --json").parse_json()["campaigns"][0]["counter"], -500);

    env.run_command("rollback 3 --order 2 --yes").assert_exit_code(0);
    assert_eq!(
        env.query_redis::<(i64, Option<String>, Option<String>)>("MGET GoodsKey:gs3 OrderKey:user12_3 SaleKey:over3"),
        (1, None, None)
    );
    env.assert_balanced("3");

    // Further claims only decrease a negative counter, so the campaign still counts as quiescent.
    env.run_redis_commands("SET GoodsKey:gs3 -7; DEL OrderKey:user11_3; SET SaleKey:over3 true");
    assert_eq!(env.reconcile_to_plan("3"), ["missing_holder 1 11", "counter_low 1"]);
    let mut apply = env.build_command("apply plan.json --yes").spawn().unwrap();
    while apply.try_wait().unwrap().is_none() {
        let claim_script = "if redis.call('GET', KEYS[1]) + 0 <= 0 then redis.call('DECR', KEYS[1]) end";
        redis::cmd("EVAL").arg(claim_script).arg(1).arg("GoodsKey:gs3").exec(&mut env.connect_redis()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!((apply.wait().unwrap().code(), env.query_redis::<i64>("GET GoodsKey:gs3")), (Some(0), 1));
    env.assert_balanced("3");
}

#[test]
fn layout_c_supports_hash_field_counting_holders_and_shards() {
    let mut env = TestEnvironment::new(Engine::MariaDb, &read_example_config("c-hash-field-and-shards"));
    let broker = MockHttpServer::start(
        "rocketmq_consumer_lag_messages{consumer_group=\"coupon-redeem\",topic=\"t\",is_retry=\"false\"} 0\n\
         rocketmq_consumer_lag_messages{consumer_group=\"coupon-redeem\",topic=\"t\",is_retry=\"true\"} 0\n",
    );
    env.config["queues"][0]["url"] = broker.url().into();
    env.merge_config("");
    let start = format_china_time(-60);
    let end = format_china_time(60);
    env.sql.execute(&format!(
        "CREATE TABLE coupon_template (id BIGINT, name TEXT, stock INT, limit_per_person INT, valid_start_time DATETIME,
                                       valid_end_time DATETIME, del_flag TINYINT(1));
         CREATE TABLE user_coupon_0 (id BIGINT, user_id BIGINT, coupon_template_id BIGINT, receive_time DATETIME, del_flag TINYINT(1));
         CREATE TABLE user_coupon_1 LIKE user_coupon_0;
         INSERT INTO coupon_template VALUES (5, '满100减20', 7, 3, {start}, {end}, 0);
         INSERT INTO user_coupon_0 VALUES (1, 20, 5, {start}, 0), (2, 20, 5, {start}, 0);
         INSERT INTO user_coupon_1 VALUES (3, 21, 5, {start}, 0), (4, 21, 5, {start}, 1)"
    ));
    env.run_redis_commands("HSET coupon:template:5 stock 4 name x; SET coupon:limit:20_5 3; SET coupon:limit:21_5 2; SET coupon:limit:22_5 1; SET coupon:limit:9_55 1");
    env.run_command("campaign record-total 5 10 --yes").assert_exit_code(0);
    assert_eq!(env.reconcile_to_plan("5"), ["stranded_claim 2 20 22", "not_given_back 1 21"]);
    env.apply_plan();
    env.run_command("rollback 5 --order 1 3 --yes").assert_exit_code(0);
    assert_eq!(
        env.query_redis::<Vec<i64>>("MGET coupon:limit:20_5 coupon:limit:21_5 coupon:limit:22_5 coupon:limit:9_55"),
        [1, 0, 0, 1]
    );
    assert_eq!(env.query_redis::<(i64, String)>("HMGET coupon:template:5 stock name"), (9, "x".into()));
    env.assert_balanced("5");

    env.run_redis_commands("HDEL coupon:template:5 stock");
    assert_eq!(env.reconcile_to_plan("5"), ["counter_missing 9"]);
    env.apply_plan();
    assert_eq!(env.query_redis::<i64>("HGET coupon:template:5 stock"), 9);
    env.run_redis_commands("DEL coupon:template:5");
    env.reconcile_to_plan("5");
    env.apply_plan().assert_output_contains("never creates it");
    env.run_command("preload 5 --yes").assert_exit_code(4);
    assert_eq!(env.query_redis::<i64>("EXISTS coupon:template:5"), 0);
}

#[test]
fn layout_d_supports_ledger_without_remaining_or_status() {
    let env = TestEnvironment::new(Engine::Postgres, &read_example_config("d-total-only"));
    env.sql.execute(
        "CREATE TABLE products (id SERIAL, sku TEXT, product_name TEXT, initial_stock INT, start_time TIMESTAMPTZ, end_time TIMESTAMPTZ);
         CREATE TABLE orders (id SERIAL, user_id VARCHAR(50), product_id INT, created_at TIMESTAMPTZ DEFAULT now());
         INSERT INTO products VALUES (1, 'WIDGET-1', 'Widget', 5, now() - interval '1 hour', 'infinity');
         INSERT INTO orders (user_id, product_id) VALUES ('ann@example.com', 1), ('Ann@example.com', 1)",
    );
    env.run_redis_commands("SET sale:WIDGET-1:stock 2; SADD sale:WIDGET-1:buyers ann@example.com Ann@example.com 李雷; HSET bull:orders:meta v 5");
    assert_eq!(env.reconcile_to_plan("1"), ["stranded_claim 1 李雷"]);
    env.run_redis_commands("ZADD bull:orders:delayed 1 job");
    env.run_command("apply plan.json --yes").assert_exit_code(4);
    env.run_redis_commands("DEL bull:orders:delayed");
    env.apply_plan();
    for _ in 0..2 {
        env.run_command("rollback 1 --order 2 --yes").assert_exit_code(0);
    }
    assert_eq!(
        (env.query_redis::<i64>("GET sale:WIDGET-1:stock"), env.read_set_members("sale:WIDGET-1:buyers")),
        (4, vec!["ann@example.com".into()])
    );
    env.assert_balanced("1");
    env.run_command("campaign record-total 1 9 --yes")
        .assert_exit_code(2)
        .assert_output_contains("already keeps a total");
}

pub fn create_counter_only_shop(stock: i64) -> TestEnvironment {
    let env = TestEnvironment::new(Engine::MariaDb, &read_example_config("e-counter-only"));
    env.sql.execute(&format!(
        "CREATE TABLE products (id INT, name TEXT, stock INT); CREATE TABLE orders (id INT, user_id INT, product_id INT);
         INSERT INTO products VALUES (1, 'Phone', {stock})"
    ));
    env
}

#[test]
fn layout_e_supports_counter_without_holders() {
    let mut env = create_counter_only_shop(5);
    env.configure_empty_stream();
    env.run_command("preload 1 --yes").assert_exit_code(2).assert_output_contains("--ttl");
    env.run_command("preload 1 --ttl 72h --yes").assert_exit_code(0);
    env.sql.execute("INSERT INTO orders VALUES (1, 11, 1), (2, 11, 1); UPDATE products SET stock = 3");
    assert_eq!(env.reconcile_to_plan("1"), ["counter_high 2"], "as after the shop overwrote it");
    env.apply_plan();
    env.assert_balanced("1");

    env.run_redis_commands("DECR stock:1; XADD stream.orders * claim 1");
    env.run_command("reconcile 1")
        .assert_exit_code(5)
        .assert_output_contains("1 unit out of the counter may be in flight");
    env.run_command("rollback 1 --order 1 --yes")
        .assert_exit_code(4)
        .assert_output_contains("maps no `release_confirmed`");
}

#[test]
fn layout_f_supports_counter_of_sold_units() {
    let env = TestEnvironment::new(Engine::MariaDb, &read_example_config("f-counts-up"));
    env.sql.execute(
        "CREATE TABLE goods (id VARCHAR(9), total INT); INSERT INTO goods VALUES ('g1', 100);
         CREATE TABLE bookings (id INT, goods_id VARCHAR(9), buyer TEXT, quantity INT, cancelled BOOL);
         INSERT INTO bookings VALUES (1, 'g1', 'a', 5, FALSE), (2, 'g1', 'b', 3, FALSE)",
    );
    let read_booked_units = || env.query_redis::<i64>("HGET goods:g1 Booked");
    env.run_redis_commands("HSET goods:g1 Total 100 Booked 12");
    assert_eq!(env.reconcile_to_plan("g1"), ["counter_low 4"]);
    env.apply_plan();
    assert_eq!(read_booked_units(), 8);

    env.run_redis_commands(r#"LPUSH order-list {"goods":"g1","buyer":"c","quantity":4}"#);
    assert_eq!(env.reconcile_to_plan("g1"), ["counter_high 4"], "a waiting claim that the counter has forgotten");
    env.run_redis_commands("DEL order-list");
    env.run_command("rollback g1 --order 1 --yes").assert_exit_code(0);
    assert_eq!(read_booked_units(), 3);
    env.run_command("campaign pause g1 --yes").assert_exit_code(0);
    assert_eq!(read_booked_units(), 100);
    env.run_command("campaign resume g1 --yes").assert_exit_code(0);
    assert_eq!(read_booked_units(), 3);
    env.assert_balanced("g1");
}

#[test]
fn layout_g_supports_shop_without_redis() {
    let env = TestEnvironment::new(Engine::MariaDb, &read_example_config("g-sql-only"));
    let start = format_china_time(-60);
    let end = format_china_time(60);
    env.sql.execute(&format!(
        "CREATE TABLE store_seckill (id INT, title TEXT, quota_show INT, quota INT UNSIGNED, num INT, start_time DATETIME, stop_time DATETIME);
         CREATE TABLE store_order (order_id VARCHAR(32), seckill_id INT, uid INT, total_num INT, create_time DATETIME,
                                   paid TINYINT(1), is_del TINYINT(1), is_system_del TINYINT(1));
         INSERT INTO store_seckill VALUES (2, 'Tea', 10, 2, 3, {start}, {end});
         INSERT INTO store_order VALUES ('wx01', 2, 1, 3, {start}, 0, 0, 0), ('wx02', 2, 2, 4, {start}, 1, 0, 0), ('wx03', 2, 3, 2, {start}, 0, 1, 0)"
    ));
    assert_eq!(env.reconcile_to_plan("2"), ["over_limit 1 2", "ledger_drift 1", "expired_order 3 1"]);
    env.apply_plan();
    assert_eq!(env.sql.query_integer("SELECT quota FROM store_seckill"), 6);
    assert_eq!(env.reconcile_to_plan("2"), ["over_limit 1 2"]);
    env.run_command("status").assert_exit_code(0).assert_output_excludes("redis");
    env.run_command("preload 2 --yes").assert_exit_code(2).assert_output_contains("no counter");
}
