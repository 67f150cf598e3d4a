//! `[shop]`: the kind of shop and, for an attached shop, its Redis keys and SQL statements.

use std::time::Duration;

use serde::Deserialize;

use super::template::KeyTemplate;
use super::values;
use crate::domain::TimeZone;
use crate::domain::holder::HolderWriteTime;
use crate::i18n::config as message;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShopConfig {
    pub kind: ShopKind,
    /// The time zone of the shop's date-time columns that store none.
    #[serde(default, deserialize_with = "values::deserialize_time_zone")]
    pub time_zone: Option<TimeZone>,
    /// The maximum units per buyer, or `None` for no limit.
    pub buyer_limit: Option<u32>,
    /// The time allowed for payment, or `None` if orders never expire.
    #[serde(rename = "pay_within", default, deserialize_with = "values::deserialize_duration")]
    pub payment_timeout: Option<Duration>,
    /// How long the counter and the ledger must be unchanged before a counter is raised.
    #[serde(rename = "quiet_for", default = "from_seconds::<10>", deserialize_with = "values::deserialize_duration")]
    pub quiescence_window: Duration,
    /// The server-side timeout of a query that scans the orders.
    #[serde(default = "from_seconds::<120>", deserialize_with = "values::deserialize_duration")]
    pub scan_timeout: Duration,
    /// Declares that the shop has no claim queue.
    #[serde(default)]
    pub synchronous: bool,
    key_prefix: Option<String>,
    /// The query that returns one row per campaign.
    #[serde(default)]
    pub campaigns: String,
    /// The queries that return a campaign's orders, one for each shard.
    #[serde(default, deserialize_with = "values::deserialize_one_or_many")]
    pub orders: Vec<String>,
    /// The statements that cancel an unpaid order: one list for all shards, or one list for each query of `orders`.
    #[serde(default, deserialize_with = "values::deserialize_one_or_many")]
    pub release: Vec<Vec<String>>,
    /// The statements that cancel a paid order, in the same format as `release`.
    #[serde(default, deserialize_with = "values::deserialize_one_or_many")]
    pub release_confirmed: Vec<Vec<String>>,
    /// The statement that corrects the remaining stock in the ledger.
    pub set_remaining: Option<String>,
    #[serde(default)]
    pub sold_out: Vec<SoldOutConfig>,
    pub counter: Option<CounterConfig>,
    pub holders: Option<HoldersConfig>,
}

/// Returns a default duration. `#[serde(default)]` accepts only a function without arguments.
fn from_seconds<const SECONDS: u64>() -> Duration {
    Duration::from_secs(SECONDS)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShopKind {
    Attached,
    Native,
}

/// `[shop.counter]`: the Redis value that stores a campaign's stock.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CounterConfig {
    pub key: KeyTemplate,
    /// The hash field that stores the counter, if `key` is a hash.
    pub field: Option<KeyTemplate>,
    #[serde(rename = "counts", default)]
    pub semantics: CounterSemantics,
    pub below_zero: Option<NegativeCounterPolicy>,
}

/// Which quantity the counter's value represents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CounterSemantics {
    #[default]
    Remaining,
    Sold,
}

/// What a shop that decrements before it checks does with a counter that has become negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NegativeCounterPolicy {
    /// The counter stays negative.
    #[serde(rename = "stays")]
    StaysNegative,
    /// The shop increments the counter again.
    #[serde(rename = "undone")]
    Reverted,
}

/// `[shop.holders]`: the Redis keys that record which buyers have claimed units.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HoldersConfig {
    pub key: KeyTemplate,
    #[serde(rename = "form")]
    pub format: HolderFormat,
    #[serde(rename = "means")]
    pub write_time: HolderWriteTime,
}

/// The Redis data structure that stores the holders. The variant names are also passed to the Lua scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HolderFormat {
    /// One set of buyer ids per campaign.
    Set,
    /// One hash per campaign, from buyer id to units.
    Hash,
    /// One key per buyer, whose existence marks the buyer as a holder.
    Flag,
    /// One key per buyer, whose value is the buyer's units.
    Count,
}

impl HolderFormat {
    /// Returns whether a holder stores a number of units, and not only its presence.
    pub fn stores_unit_count(self) -> bool {
        matches!(self, Self::Hash | Self::Count)
    }

    pub fn is_key_per_buyer(self) -> bool {
        matches!(self, Self::Flag | Self::Count)
    }
}

/// An entry of `sold_out`: a Redis key that the shop sets when a campaign sells out.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SoldOutConfig {
    pub key: KeyTemplate,
    /// The value that means sold out. `None` if the existence of the key means sold out.
    pub value: Option<String>,
    clear_to: Option<String>,
}

impl SoldOutConfig {
    /// Returns the value that clears the flag: the key `clear_to`, or else the boolean opposite of `value`.
    pub fn clear_to(&self) -> Option<&str> {
        let opposite_value = match self.value.as_deref() {
            Some("true") => Some("false"),
            Some("True") => Some("False"),
            Some("1") => Some("0"),
            Some("yes") => Some("no"),
            _ => None,
        };
        self.clear_to.as_deref().or(opposite_value)
    }
}

impl ShopConfig {
    /// Returns the prefix of every Redis key of a native shop.
    pub fn key_prefix(&self) -> &str {
        self.key_prefix.as_deref().unwrap_or("flashops")
    }

    /// Sets `counter` to the key that a native shop uses. Fails if a key that only an attached shop accepts is set.
    pub(super) fn apply_native_defaults(&mut self) -> Result<(), String> {
        let attached_keys = [
            ("time_zone", self.time_zone.is_some()),
            ("buyer_limit", self.buyer_limit.is_some()),
            ("pay_within", self.payment_timeout.is_some()),
            ("set_remaining", self.set_remaining.is_some()),
            ("counter", self.counter.is_some()),
            ("holders", self.holders.is_some()),
            ("release", !self.release.is_empty()),
            ("release_confirmed", !self.release_confirmed.is_empty()),
        ];
        if let Some((key, _)) = attached_keys.into_iter().find(|(_, is_set)| *is_set) {
            return Err(message::attached_only(key));
        }
        if self.synchronous || !(self.campaigns.is_empty() && self.orders.is_empty() && self.sold_out.is_empty()) {
            return Err(message::attached_only("campaigns`, `orders`, `sold_out` or `synchronous"));
        }
        if self.key_prefix().is_empty() || self.key_prefix().contains(['{', '}', '<', '>', ' ']) {
            return Err(message::bad_prefix());
        }
        let key = format!("{}:{{<id>}}:counter", self.key_prefix()).try_into()?;
        self.counter =
            Some(CounterConfig { key, field: None, semantics: CounterSemantics::Remaining, below_zero: None });
        Ok(())
    }

    /// Returns the templates of the counter and the sold-out flags, which must not contain `<buyer>`.
    fn list_campaign_templates(&self) -> impl Iterator<Item = &KeyTemplate> {
        let counter = self.counter.iter().flat_map(|counter| [Some(&counter.key), counter.field.as_ref()]).flatten();
        counter.chain(self.sold_out.iter().map(|flag| &flag.key))
    }

    /// Returns the columns of the `campaigns` query that the key templates refer to.
    pub fn list_key_columns(&self) -> impl Iterator<Item = &str> {
        self.list_campaign_templates()
            .chain(self.holders.iter().map(|holders| &holders.key))
            .flat_map(KeyTemplate::list_columns)
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        match self.kind {
            ShopKind::Native => return Ok(()),
            _ if self.campaigns.is_empty() => return Err(message::needs("[shop]", "campaigns")),
            _ if self.orders.is_empty() => return Err(message::needs("[shop]", "orders")),
            _ if self.key_prefix.is_some() => return Err(message::not_for_kind("[shop]", "key_prefix")),
            ShopKind::Attached => {}
        }
        if self.holders.is_some() && self.counter.is_none() {
            return Err(message::holders_need_counter());
        }
        let has_wrong_placeholder_count = |holders: &HoldersConfig| {
            holders.key.count_buyer_placeholders() != usize::from(holders.format.is_key_per_buyer())
        };
        if self.holders.iter().any(has_wrong_placeholder_count)
            || self.list_campaign_templates().any(|key| key.count_buyer_placeholders() > 0)
        {
            return Err(message::buyer_in_key());
        }
        for flag in &self.sold_out {
            match (&flag.value, flag.clear_to()) {
                (Some(_), None) => return Err(message::flag_needs_clear_to(&flag.key)),
                (None, Some(_)) => return Err(message::needs(&flag.key, "value")),
                _ => {}
            }
        }
        for (key, statement_lists) in [("release", &self.release), ("release_confirmed", &self.release_confirmed)] {
            if statement_lists.len() > 1 && statement_lists.len() != self.orders.len() {
                return Err(message::release_shards(key));
            }
        }
        Ok(())
    }
}
