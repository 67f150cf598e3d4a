//! A simulated shop with two campaigns, and a checker of its invariants. Neither uses the product's code.

use std::collections::{BTreeMap, BTreeSet};

use super::layouts::{HolderForm, Layout};
use super::queue::ShopQueue;
use crate::support::TestEnvironment;
use crate::support::sql::format_china_time;

pub const CAMPAIGNS: [u64; 2] = [1, 2];

/// A claim of one unit. The id of its order equals `buyer`.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub campaign: u64,
    pub buyer: u64,
}

/// How the shop really behaves, where that differs from what the config says.
#[derive(Clone, Debug, Default)]
pub struct ShopBehavior {
    /// The suffix of each buyer id in a holder.
    pub member_suffix: &'static str,
    /// Whether all campaigns use the holders key of the first.
    pub shares_holders: bool,
    /// How many minutes the shop's clock is behind +08:00.
    pub zone_shift_minutes: i64,
}

pub struct SimulatedShop {
    pub layout: &'static Layout,
    pub env: TestEnvironment,
    pub queue: ShopQueue,
    behavior: ShopBehavior,
    totals: BTreeMap<u64, i64>,
    orders: Vec<Claim>,
    visible_claims: Vec<Claim>,
    hidden_claims: Vec<Claim>,
}

fn fill_template(template: &str, values: &[(&str, String)]) -> String {
    values.iter().fold(template.to_owned(), |sql, (name, value)| sql.replace(&format!("{{{name}}}"), value))
}

impl SimulatedShop {
    pub fn open(layout: &'static Layout, mut env: TestEnvironment, behavior: ShopBehavior, total: i64) -> Self {
        env.sql.execute(layout.schema);
        let queue = ShopQueue::create(layout.queue, &mut env);
        let totals = CAMPAIGNS.map(|campaign| (campaign, total)).into();
        let shop = Self {
            layout,
            env,
            queue,
            behavior,
            totals,
            orders: Vec::new(),
            visible_claims: Vec::new(),
            hidden_claims: Vec::new(),
        };
        for campaign in CAMPAIGNS {
            let values = [
                ("campaign", campaign.to_string()),
                ("total", total.to_string()),
                ("start", format_china_time(-600)),
                ("end", format_china_time(600)),
            ];
            shop.env.sql.execute(&fill_template(layout.insert_campaign, &values));
            shop.set_counter(campaign, total);
        }
        shop.record_totals();
        shop
    }

    pub fn record_totals(&self) {
        for (campaign, total) in self.totals.iter().filter(|_| self.layout.has_recorded_total) {
            self.env.run_command(&format!("campaign record-total {campaign} {total} --yes")).assert_exit_code(0);
        }
    }

    fn get_counter_location(&self, campaign: u64) -> Option<(String, Option<&'static str>)> {
        self.layout.counter.map(|(key, field)| (key.replace("<id>", &campaign.to_string()), field))
    }

    /// Converts between the units on sale and the stored number, in either direction.
    fn convert_counter(&self, campaign: u64, number: i64) -> i64 {
        if self.layout.counts_sold { self.totals[&campaign] - number } else { number }
    }

    pub fn set_counter(&self, campaign: u64, on_sale: i64) {
        let stored = self.convert_counter(campaign, on_sale);
        match self.get_counter_location(campaign) {
            Some((key, Some(field))) => self.env.run_redis_commands(&format!("HSET {key} {field} {stored}")),
            Some((key, None)) => self.env.run_redis_commands(&format!("SET {key} {stored}")),
            None => {}
        }
    }

    pub fn read_on_sale(&self, campaign: u64) -> i64 {
        let stored = match self.get_counter_location(campaign) {
            Some((key, Some(field))) => self.env.query_redis(&format!("HGET {key} {field}")),
            Some((key, None)) => self.env.query_redis(&format!("GET {key}")),
            None => {
                return self.env.sql.query_integer(&format!("SELECT quota FROM store_seckill WHERE id = {campaign}"));
            }
        };
        self.convert_counter(campaign, stored)
    }

    fn change_remaining(&self, campaign: u64, change: i64) {
        if let Some(sql) = self.layout.change_remaining {
            self.env
                .sql
                .execute(&fill_template(sql, &[("campaign", campaign.to_string()), ("change", change.to_string())]));
        }
    }

    /// Changes the total as staff would: in the stock row and the counter, without telling flashops.
    pub fn restock(&mut self, campaign: u64, change: i64) {
        self.set_counter(campaign, self.read_on_sale(campaign) + change);
        self.change_remaining(campaign, change);
        *self.totals.get_mut(&campaign).unwrap() += change;
    }

    /// Returns the commands that write and that test the holder of `claim`.
    fn build_holder_commands(&self, claim: Claim) -> Option<(String, String)> {
        let (template, form) = self.layout.holders?;
        let campaign = if self.behavior.shares_holders { CAMPAIGNS[0] } else { claim.campaign };
        let member = format!("{}{}", claim.buyer, self.behavior.member_suffix);
        let key = template.replace("<id>", &campaign.to_string()).replace("<buyer>", &member);
        Some(match form {
            HolderForm::Set => (format!("SADD {key} {member}"), format!("SISMEMBER {key} {member}")),
            HolderForm::FlagOnOrder | HolderForm::CountOnDeduction => (format!("SET {key} 1"), format!("GET {key}")),
        })
    }

    fn write_holder_if(&self, claim: Claim, should_write: impl Fn(HolderForm) -> bool) {
        if let Some((write, _)) = self
            .build_holder_commands(claim)
            .filter(|_| self.layout.holders.is_some_and(|(_, form)| should_write(form)))
        {
            self.env.run_redis_commands(&write);
        }
    }

    fn deduct(&self, claim: Claim) {
        self.set_counter(claim.campaign, self.read_on_sale(claim.campaign) - 1);
        self.write_holder_if(claim, |form| form != HolderForm::FlagOnOrder);
    }

    /// Inserts the order of `claim`. The order is one minute old, so it has not expired.
    fn settle(&mut self, claim: Claim, is_paid: bool) {
        let status = self.layout.unpaid_status.filter(|_| !is_paid).unwrap_or(self.layout.paid_status);
        let values = [
            ("campaign", claim.campaign.to_string()),
            ("id", claim.buyer.to_string()),
            ("buyer", claim.buyer.to_string()),
            ("shard", (claim.buyer % 2).to_string()),
            ("status", status.to_owned()),
            ("created", format_china_time(-1 - self.behavior.zone_shift_minutes)),
        ];
        self.env.sql.execute(&fill_template(self.layout.insert_order, &values));
        self.change_remaining(claim.campaign, -1);
        self.write_holder_if(claim, |form| form == HolderForm::FlagOnOrder);
        self.orders.push(claim);
    }

    pub fn sell(&mut self, claim: Claim, is_paid: bool) {
        self.deduct(claim);
        self.settle(claim, is_paid);
    }

    pub fn queue_claim(&mut self, claim: Claim, is_hidden: bool) {
        self.deduct(claim);
        self.queue.publish(&self.env, claim.campaign, claim.buyer, is_hidden);
        if is_hidden { &mut self.hidden_claims } else { &mut self.visible_claims }.push(claim);
    }

    /// Turns the claims of the mapped queue into orders.
    pub fn settle_visible_claims(&mut self) {
        for claim in std::mem::take(&mut self.visible_claims) {
            self.settle(claim, true);
        }
        self.queue.drain(&self.env);
    }

    /// Returns the first guarantee that the stores break.
    pub fn find_violation(&self) -> Option<String> {
        let live_ids: BTreeSet<_> = self.env.sql.query_column(self.layout.select_live_ids).into_iter().collect();
        if let Some(order) = self.orders.iter().find(|order| !live_ids.contains(&order.buyer.to_string())) {
            return Some(format!("a valid order was cancelled: {order:?}"));
        }
        let lacks_holder = |order: &&Claim| {
            self.build_holder_commands(**order)
                .is_some_and(|(_, test)| self.env.query_redis::<Option<i64>>(&test).unwrap_or(0) < 1)
        };
        if let Some(order) = self.orders.iter().find(lacks_holder) {
            return Some(format!("the holder of a live order was removed: {order:?}"));
        }
        self.totals.iter().find_map(|(campaign, total)| {
            let claims = [&self.orders, &self.visible_claims, &self.hidden_claims];
            let claimed_units = claims.into_iter().flatten().filter(|claim| claim.campaign == *campaign).count() as i64;
            let on_sale = self.read_on_sale(*campaign);
            (on_sale + claimed_units > *total).then(|| {
                format!("campaign {campaign} has {on_sale} on sale and {claimed_units} live or in flight, of {total}")
            })
        })
    }
}
