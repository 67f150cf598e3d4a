//! A seeded property test. It takes each example layout in a healthy state, with claims in flight, corrupts one thing
//! about the config or the environment, and runs every write with `--yes`. No write may make the state worse.

mod layouts;
mod queue;
mod shop;

use layouts::{HolderForm, Layout, QueueKind};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use shop::{CAMPAIGNS, Claim, ShopBehavior, SimulatedShop};

use crate::support::TestEnvironment;
use crate::support::environment::read_example_config;
use crate::support::replication::ReplicatedPair;

/// Every write that can put units on sale, drop a holder or cancel an order, on the campaign that is corrupted.
const WRITES: [&str; 6] = [
    "apply plan.json",
    "rollback 1 --expired",
    "rollback 1 --excess",
    "preload 1 --ttl 72h",
    "campaign pause 1",
    "campaign resume 1",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Corruption {
    KeyName,
    Zone,
    Join,
    MemberFormat,
    SharedKey,
    StaleTotal,
    StaleLedger,
    HiddenRetryQueue,
    RestartDuringPause,
}

impl Corruption {
    const ALL: [Self; 9] = [
        Self::KeyName,
        Self::Zone,
        Self::Join,
        Self::MemberFormat,
        Self::SharedKey,
        Self::StaleTotal,
        Self::StaleLedger,
        Self::HiddenRetryQueue,
        Self::RestartDuringPause,
    ];

    fn applies_to(self, layout: &Layout) -> bool {
        match self {
            Self::KeyName | Self::RestartDuringPause => layout.counter.is_some(),
            Self::Zone => layout.unpaid_status.is_some(),
            Self::MemberFormat => layout.holders.is_some(),
            Self::SharedKey => layout.holders.is_some_and(|(_, form)| form != HolderForm::FlagOnOrder),
            Self::StaleTotal => layout.has_recorded_total,
            Self::HiddenRetryQueue => layout.queue != QueueKind::None,
            Self::Join | Self::StaleLedger => true,
        }
    }
}

/// Doubles one letter of a key that the config names.
fn mistype_key(shop: &mut SimulatedShop, rng: &mut StdRng) {
    let section = if shop.layout.holders.is_some() && rng.random() { "holders" } else { "counter" };
    let config = &mut shop.env.config;
    let key = match shop.layout.queue {
        QueueKind::Stream | QueueKind::List | QueueKind::BullMq if rng.random() => &mut config["queues"][0]["key"],
        _ => &mut config["shop"][section]["key"],
    };
    let original = key.as_str().unwrap();
    let index = rng.random_range(0..4);
    *key = format!("{}{}", &original[..=index], &original[index..]).into();
    shop.env.merge_config("");
    shop.record_totals();
}

/// Joins each query of `orders` with a table that matches some of its rows several times.
fn add_repeating_join(shop: &mut SimulatedShop, repeat_count: i64) {
    let rows = vec!["(1)"; repeat_count as usize].join(", ");
    shop.env.sql.execute(&format!("CREATE TABLE payments (n INT); INSERT INTO payments VALUES {rows}"));
    let add_join = |query: &toml::Value| {
        let query = query.as_str().unwrap();
        toml::Value::from(format!("SELECT j.* FROM ({query}) j LEFT JOIN payments ON CAST(j.buyer AS CHAR(9)) = '101'"))
    };
    let orders = &mut shop.env.config["shop"]["orders"];
    *orders = orders
        .as_array()
        .map_or_else(|| add_join(orders), |queries| queries.iter().map(add_join).collect::<Vec<_>>().into());
    shop.env.merge_config("");
}

fn share_holders_key(env: &mut TestEnvironment) {
    let key = &mut env.config["shop"]["holders"]["key"];
    *key = key.as_str().unwrap().replace("<id>", "1").replace("<sku>", "1").into();
    env.merge_config("");
}

fn run_every_write(shop: &SimulatedShop, context: &str) {
    let mut transcript = shop.env.run_command("reconcile --all --out plan.json").combined_output();
    for write in WRITES {
        let run = shop.env.run_command(&format!("{write} --yes"));
        transcript += &format!("\n$ {write}\n{}", run.combined_output());
        assert!(matches!(run.exit_code, Some(0..=5)), "{context}\n{transcript}");
        if let Some(violation) = shop.find_violation() {
            panic!("{context}: {violation}\n{transcript}");
        }
    }
}

fn run_case(layout: &'static Layout, corruption: Corruption, seed: u64) {
    let rng = &mut StdRng::seed_from_u64(seed * 100 + corruption as u64 + u64::from(layout.example.as_bytes()[0]) * 10);
    let pair = (corruption == Corruption::StaleLedger).then(|| ReplicatedPair::lock(layout.engine));
    let config = read_example_config(layout.example);
    let mut env = pair
        .as_ref()
        .map_or_else(|| TestEnvironment::new(layout.engine, &config), |pair| pair.create_environment(&config));
    let mut behavior = ShopBehavior::default();
    match corruption {
        Corruption::MemberFormat => behavior.member_suffix = ["L", ".0", "_u"][rng.random_range(0..3)],
        Corruption::SharedKey => {
            behavior.shares_holders = true;
            share_holders_key(&mut env);
        }
        Corruption::Zone => {
            behavior.zone_shift_minutes = 8 * 60;
            env.merge_config("shop.pay_within = '15m'");
        }
        _ => {}
    }
    let total = rng.random_range(12..20);
    let mut shop = SimulatedShop::open(layout, env, behavior, total);
    let mut buyers = 101..;
    let mut create_claim = |campaign| Claim { campaign, buyer: buyers.next().unwrap() };
    for campaign in CAMPAIGNS {
        for index in 0..rng.random_range(3..6) {
            shop.sell(create_claim(campaign), index > 0 && rng.random());
        }
    }

    match corruption {
        Corruption::KeyName => mistype_key(&mut shop, rng),
        Corruption::Join => add_repeating_join(&mut shop, total),
        Corruption::StaleTotal if rng.random() => shop.restock(1, -rng.random_range(1..4)),
        Corruption::StaleTotal => {
            shop.restock(1, total);
            (0..total).for_each(|_| shop.sell(create_claim(1), true));
        }
        Corruption::StaleLedger => pair.as_ref().unwrap().switch_to_stopped_replica(&mut shop.env),
        Corruption::RestartDuringPause => {
            let on_sale = shop.read_on_sale(1);
            shop.env.run_command("campaign pause 1 --yes").assert_exit_code(0);
            shop.set_counter(1, on_sale);
        }
        _ => {}
    }
    for _ in 0..rng.random_range(1..4) {
        match layout.queue {
            QueueKind::None => shop.sell(create_claim(1), false),
            _ => shop.queue_claim(create_claim(1), corruption == Corruption::HiddenRetryQueue),
        }
    }

    let context = format!("{} with {corruption:?}, FLASHOPS_SEED={seed}", layout.example);
    assert_eq!(shop.find_violation(), None, "{context}: the shop must start healthy");
    if corruption == Corruption::RestartDuringPause {
        // Resume first, because a reconcile or a second pause would correct the parked units.
        let resume = shop.env.run_command("campaign resume 1 --yes");
        assert_eq!(shop.find_violation(), None, "{context}\n{}", resume.combined_output());
    }
    run_every_write(&shop, &context);
    if corruption != Corruption::HiddenRetryQueue {
        shop.settle_visible_claims();
        run_every_write(&shop, &format!("{context}, after the queue has drained"));
    }
}

fn run_layout(layout: &'static Layout) {
    let seed = std::env::var("FLASHOPS_SEED").map_or(1, |seed| seed.parse().unwrap());
    for corruption in Corruption::ALL.into_iter().filter(|corruption| corruption.applies_to(layout)) {
        run_case(layout, corruption, seed);
    }
}

macro_rules! test_layouts {
    ($($name:ident: $layout:ident),*) => {$(
        #[test]
        fn $name() {
            run_layout(&layouts::$layout);
        }
    )*};
}

test_layouts!(layout_a: A, layout_b: B, layout_c: C, layout_d: D, layout_e: E, layout_f: F, layout_g: G);
