//! Shops with large numbers of existing orders.

use flashops::app::App;
use flashops::audit::WriteAuthorization;
use flashops::domain::{CampaignId, Units};
use flashops::native::{ClaimBatch, NativeWriter, generate_claim_id};

use crate::support::sql::{RUNTIME, format_china_time};
use crate::support::tutorial::order_id;
use crate::support::{Engine, TestEnvironment};

pub const ENGINES: [Engine; 2] = [Engine::MariaDb, Engine::Postgres];

/// Maps `number` to a ten-digit buyer id, in pseudorandom order.
pub fn generate_buyer_id(number: u64) -> u64 {
    1_000_000_000 + number * 7919 % 100_000_007
}

pub fn fill_holders(env: &TestEnvironment, orders: u64) {
    let mut connection = env.connect_redis();
    for first in (1..=orders).step_by(10_000) {
        let buyers: Vec<_> = (first..=orders.min(first + 9999)).map(generate_buyer_id).collect();
        redis::cmd("SADD").arg("seckill:order:7").arg(buyers).exec(&mut connection).unwrap();
    }
}

/// Updates the statistics of `table`, as the server would do automatically some time after a sale.
pub fn analyze_table(env: &TestEnvironment, table: &str) {
    env.sql.execute(&format!(
        "{} {table}",
        if env.sql.engine == Engine::Postgres { "VACUUM ANALYZE" } else { "ANALYZE TABLE" }
    ));
}

/// Creates the tutorial shop with `orders` orders and 1,000 units left. One row in five belongs to another campaign.
pub fn create_attached_shop_with_orders(engine: Engine, orders: u64, status: u8) -> TestEnvironment {
    let env = TestEnvironment::create_tutorial_shop(engine);
    let rows = orders / 4 * 5;
    env.add_campaign(7, 1000, -60);
    let series = if engine == Engine::Postgres {
        format!("generate_series(1::bigint, {rows}) seq")
    } else {
        format!("seq_1_to_{rows}")
    };
    env.sql.execute(&format!(
        "INSERT INTO voucher_order SELECT {} + seq, 1000000000 + (seq - {}) * 7919 % 100000007,
         CASE seq % 5 WHEN 0 THEN 8 ELSE 7 END, {status}, {} FROM {series}",
        order_id(0),
        if engine == Engine::Postgres { "seq / 5" } else { "seq DIV 5" },
        format_china_time(-30),
    ));
    analyze_table(&env, "voucher_order");
    fill_holders(&env, orders);
    env.run_redis_commands("SET seckill:stock:7 1000");
    env.run_command(&format!("campaign record-total 7 {} --yes", orders + 1000)).assert_exit_code(0);
    env
}

pub fn get_campaign_id() -> CampaignId {
    "s1".into()
}

pub fn create_writer(env: &TestEnvironment) -> NativeWriter {
    let _runtime_guard = RUNTIME.enter();
    let app = App::new(env.load_config()).unwrap();
    let shop = app.shop();
    app.require_native()
        .unwrap()
        .store()
        .create_service_writer(&WriteAuthorization::for_service(shop.config(), shop.state()).unwrap())
}

/// Claims one unit for each of `buyers` in batches of `batch_size`, and leaves the claims in the journal.
pub async fn claim_all(writer: &NativeWriter, buyers: std::ops::Range<u64>, batch_size: usize) {
    for first in buyers.clone().step_by(batch_size) {
        let mut batch = ClaimBatch::default();
        for number in first..buyers.end.min(first + batch_size as u64) {
            batch.push(itoa::Buffer::new().format(generate_buyer_id(number)), Units::ONE, generate_claim_id().as_str());
        }
        let answers = writer.submit_claims(&get_campaign_id(), &batch, u64::from(u32::MAX)).await.unwrap().results;
        assert!(answers.iter().all(|answer| *answer == flashops::native::ClaimResult::Accepted));
    }
}

/// Creates a native shop with `orders` orders and 1,000 units left.
pub fn create_native_shop_with_orders(engine: Engine, orders: u64, flags: &str) -> TestEnvironment {
    let env = TestEnvironment::create_native_sale(engine, &format!("--total {} {flags}", orders + 1000));
    let writer = create_writer(&env);
    RUNTIME.block_on(async {
        claim_all(&writer, 1..orders + 1, 2000).await;
        writer.drain_journal(&get_campaign_id()).await.unwrap();
    });
    analyze_table(&env, "flashops_claims");
    env
}
