//! Random shops with random faults. The model records the injected faults, reads the stores with its own queries, and
//! shares no code with the product.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::support::sql::format_china_time;
use crate::support::{Engine, TestEnvironment};

#[derive(Clone, Debug)]
struct Order {
    buyer: String,
    units: i64,
    state: &'static str,
    minutes_old: i64,
}

#[derive(Debug, Default)]
struct ShopModel {
    /// Empty if there are no holders.
    form: &'static str,
    means: &'static str,
    counts_sold: bool,
    is_hash_field: bool,
    allows_negative: bool,
    has_total: bool,
    has_remaining: bool,
    shard_count: usize,
    limit: i64,
    total: i64,
    counter: Option<i64>,
    remaining: i64,
    holders: BTreeMap<String, i64>,
    orders: Vec<Order>,
    /// The expected findings, as `kind units buyers…`.
    expected: Vec<String>,
}

impl ShopModel {
    fn generate_balanced(rng: &mut StdRng) -> Self {
        let form = *["", "set", "hash", "flag", "count"].choose(rng).unwrap();
        let ledger = rng.random_range(0..3);
        let mut shop = Self {
            form,
            means: ["deducted", "deducted", "ordered", "attempted"].choose(rng).unwrap(),
            counts_sold: rng.random_ratio(1, 4),
            is_hash_field: rng.random(),
            allows_negative: rng.random(),
            has_total: ledger != 0,
            has_remaining: ledger != 1,
            shard_count: rng.random_range(1..=3),
            limit: if matches!(form, "set" | "flag") { 1 } else { rng.random_range(1..=4) },
            ..Self::default()
        };
        let prefix = *["", "user-", "买家*"].choose(rng).unwrap();
        for number in 100..100 + rng.random_range(8..30) {
            let buyer = format!("{prefix}{number}");
            let units = rng.random_range(1..=shop.limit);
            if rng.random_ratio(1, 4) {
                shop.orders.push(Order { buyer: buyer.clone(), units, state: "released", minutes_old: 40 });
            }
            if number < 106 || rng.random_ratio(4, 5) {
                shop.orders.push(Order {
                    buyer: buyer.clone(),
                    units,
                    state: ["confirmed", "unpaid"].choose(rng).unwrap(),
                    minutes_old: 5,
                });
                shop.holders.insert(buyer, units);
            }
        }
        shop.remaining = if rng.random_ratio(1, 4) { 0 } else { rng.random_range(20..60) };
        shop.total = shop.remaining + shop.live_units();
        shop.counter = Some(shop.remaining);
        shop
    }

    fn live_units(&self) -> i64 {
        self.orders.iter().filter(|order| order.state != "released").map(|order| order.units).sum()
    }

    fn change_counter(&mut self, change: i64) {
        self.counter = self.counter.map(|counter| counter + change);
    }

    /// Injects random faults, each for a different buyer. A holder fault may or may not change the counter, so it is
    /// never combined with a counter fault, which it would mask.
    fn inject_faults(&mut self, rng: &mut StdRng) {
        let mut order_indexes: Vec<_> =
            (0..self.orders.len()).filter(|index| self.orders[*index].state != "released").collect();
        order_indexes.shuffle(rng);
        let has_holders = !self.form.is_empty();
        let has_stock = self.remaining > 0;
        let counter_fault = rng.random_range(0..5);
        let mut should_inject = || rng.random_ratio(2, 5);
        if has_holders && self.means == "deducted" && has_stock && should_inject() {
            self.holders.insert("stray".into(), self.limit);
            self.change_counter(-self.limit);
            self.expected.push(format!("stranded_claim {} stray", self.limit));
        }
        if should_inject() {
            let order = &mut self.orders[order_indexes[0]];
            order.state = "unpaid";
            order.minutes_old = 20;
            self.expected.push(format!("expired_order {} {}", order.units, order.buyer));
        }
        if self.has_remaining && should_inject() {
            self.remaining += 3;
            self.expected.push("ledger_drift 3".into());
        }
        if counter_fault < 2 && has_holders && should_inject() {
            let Order { buyer, units, .. } = self.orders[order_indexes[1]].clone();
            self.holders.remove(&buyer);
            self.change_counter(if should_inject() { units } else { 0 });
            self.expected.push(format!("missing_holder {units} {buyer}"));
        }
        if counter_fault < 2 && has_holders && self.means != "attempted" && should_inject() {
            self.orders[order_indexes[2]].state = "released";
            let Order { buyer, units, .. } = self.orders[order_indexes[2]].clone();
            self.remaining += units;
            self.change_counter(if should_inject() { units } else { 0 });
            self.expected.push(format!("not_given_back {units} {buyer}"));
        }
        match counter_fault {
            2 => {
                self.change_counter(7);
                self.expected.push("counter_high 7".into());
            }
            3 if has_stock => {
                self.change_counter(-5);
                self.expected.push("counter_low 5".into());
            }
            4 => {
                self.counter = None;
                self.holders = BTreeMap::new();
                self.expected.retain(|finding| !finding.starts_with("stranded"));
                self.expected.push(format!("counter_missing {}", self.total - self.live_units()));
            }
            _ => {}
        }
    }

    fn format_config(&self) -> String {
        let format_optional_column = |has, name| if has { format!(", {name}") } else { String::new() };
        let format_for_each_shard = |text: &str| {
            (0..self.shard_count).map(|shard| text.replace('#', &shard.to_string())).collect::<Vec<_>>().join(", ")
        };
        let holder_key = if matches!(self.form, "flag" | "count") { "held[<id>]:<buyer>" } else { "held[<id>]" };
        [
            format!("[redis]\n[shop]\nkind = 'attached'\nsynchronous = true\ntime_zone = '+08:00'\npay_within = '15m'\nbuyer_limit = {}", self.limit),
            format!("campaigns = 'SELECT id{}{} FROM sale'", format_optional_column(self.has_total, "total"), format_optional_column(self.has_remaining, "remaining")),
            format!("orders = [{}]", format_for_each_shard("'SELECT * FROM orders# WHERE sale = :campaign'")),
            format!(
                "release = [{}]",
                format_for_each_shard(r#"["UPDATE orders# SET state = 'released' WHERE id = :order AND state = 'unpaid'", "UPDATE sale SET remaining = remaining + :quantity WHERE id = :campaign"]"#)
            ),
            "set_remaining = 'UPDATE sale SET remaining = :remaining WHERE id = :campaign AND remaining = :seen'".into(),
            if self.form.is_empty() { String::new() } else { format!("holders = {{ key = '{holder_key}', form = '{}', means = '{}' }}", self.form, self.means) },
            format!("[shop.counter]\nkey = 'stock:{{<id>}}'\ncounts = '{}'", if self.counts_sold { "sold" } else { "remaining" }),
            if self.is_hash_field { "field = 'n'".into() } else { String::new() },
            if self.allows_negative { "below_zero = 'stays'".into() } else { String::new() },
        ]
        .join("\n")
    }

    fn create_stores(&self, engine: Engine) -> TestEnvironment {
        let env = TestEnvironment::new(engine, &self.format_config());
        let mut sql = format!(
            "CREATE TABLE sale (id INT, total INT, remaining INT); INSERT INTO sale VALUES (1, {}, {});",
            self.total, self.remaining
        );
        for shard in 0..self.shard_count {
            sql += &format!(
                "CREATE TABLE orders{shard} (id INT, sale INT, buyer VARCHAR(40), quantity INT, state VARCHAR(9), created_at {});",
                env.sql.naive_timestamp_type()
            );
        }
        for (id, Order { buyer, units, state, minutes_old }) in self.orders.iter().enumerate() {
            sql += &format!(
                "INSERT INTO orders{} VALUES ({id}, 1, '{buyer}', {units}, '{state}', {});",
                id % self.shard_count,
                format_china_time(-minutes_old)
            );
        }
        env.sql.execute(&sql);
        if self.is_hash_field {
            env.run_redis_commands("HSET stock:{1} other x");
        }
        if let Some(counter) =
            self.counter.map(|counter| if counter == 0 && self.allows_negative { -321 } else { counter })
        {
            let raw = if self.counts_sold { self.total - counter } else { counter };
            env.run_redis_commands(&if self.is_hash_field {
                format!("HSET stock:{{1}} n {raw}")
            } else {
                format!("SET stock:{{1}} {raw}")
            });
        }
        for (buyer, units) in self.holders.iter().filter(|_| !self.form.is_empty()) {
            env.run_redis_commands(&match self.form {
                "set" => format!("SADD held[1] {buyer}"),
                "hash" => format!("HSET held[1] {buyer} {units}"),
                _ => format!("SET held[1]:{buyer} {units}"),
            });
        }
        if !self.has_total {
            env.run_command(&format!("campaign record-total 1 {} --yes", self.total)).assert_exit_code(0);
        }
        env
    }

    /// Returns the units on sale, and each buyer's live units.
    fn read_units(&self, env: &TestEnvironment) -> (i64, BTreeMap<String, i64>) {
        let raw: Option<i64> = env.query_redis(if self.is_hash_field { "HGET stock:{1} n" } else { "GET stock:{1}" });
        let on_sale = raw.map_or(0, |raw| if self.counts_sold { self.total - raw } else { raw });
        let mut live_units = BTreeMap::new();
        for row in (0..self.shard_count).flat_map(|shard| {
            env.sql.execute(&format!("SELECT buyer, quantity FROM orders{shard} WHERE state <> 'released'"))
        }) {
            *live_units.entry(row[0].clone()).or_default() += row[1].parse::<i64>().unwrap();
        }
        (on_sale.max(0), live_units)
    }

    fn read_holders(&self, env: &TestEnvironment) -> BTreeMap<String, i64> {
        let mut holders: BTreeMap<String, i64> = match self.form {
            "set" => env.read_set_members("held[1]").into_iter().map(|buyer| (buyer, 1)).collect(),
            "hash" => env.query_redis("HGETALL held[1]"),
            _ => env
                .query_redis::<Vec<String>>("KEYS held*")
                .iter()
                .map(|key| (key["held[1]:".len()..].into(), env.query_redis(&format!("GET {key}"))))
                .collect(),
        };
        holders.retain(|_, units| *units > 0);
        holders
    }
}

fn check_random_shop(seed: u64, engine: Engine) -> usize {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut shop = ShopModel::generate_balanced(&mut rng);
    if !seed.is_multiple_of(6) {
        shop.inject_faults(&mut rng);
    }
    let env = shop.create_stores(engine);
    let mut findings = env.reconcile_to_plan("1");
    findings.sort();
    shop.expected.sort();
    assert_eq!(findings, shop.expected, "seed {seed}: {shop:?}");

    // Any part of a plan must be safe alone, so the repairs are first tried one by one, in a random order.
    let mut plan: serde_json::Value =
        serde_json::from_slice(&std::fs::read(env.resolve_path("plan.json")).unwrap()).unwrap();
    let mut repairs = plan["repairs"].as_array().unwrap().clone();
    repairs.shuffle(&mut rng);
    let sum_committed_units =
        |(on_sale, live_units): (i64, BTreeMap<String, i64>)| on_sale + live_units.values().sum::<i64>();
    for repair in repairs.into_iter().take(seed as usize % 3) {
        let before = sum_committed_units(shop.read_units(&env));
        plan["repairs"] = serde_json::json!([repair]);
        env.write_file("part.json", plan.to_string());
        env.run_command("apply part.json --yes").assert_exit_code(0);
        assert!(
            sum_committed_units(shop.read_units(&env)) <= before.max(shop.total),
            "seed {seed}: {repair} let sales pass the total"
        );
    }
    env.apply_plan();
    let (on_sale, live_units) = shop.read_units(&env);
    let unsold = shop.total - live_units.values().sum::<i64>();
    assert_eq!(on_sale, unsold, "seed {seed}: {shop:?}");
    assert!(!shop.has_remaining || env.sql.query_integer("SELECT remaining FROM sale") == unsold, "seed {seed}");
    assert!(shop.form.is_empty() || shop.read_holders(&env) == live_units, "seed {seed}");
    env.assert_balanced("1");
    findings.len()
}

fn every_fault_is_reported_once_and_repaired(engine: Engine) {
    let count = std::env::var("FLASHOPS_SHOPS").map_or(24, |count| count.parse().unwrap());
    let fault_count: usize =
        (0..count).map(|number| check_random_shop(engine as u64 * 1_000_000 + number, engine)).sum();
    assert!(fault_count as u64 >= count, "the generator must break things: {fault_count}");
}

crate::on_each_engine!(every_fault_is_reported_once_and_repaired);
