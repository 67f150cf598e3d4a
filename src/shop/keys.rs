//! The Redis keys of one campaign: the shop's keys, and the keys that flashops creates in the same cluster slot.

use std::collections::HashMap;
use std::fmt::Display;

use crate::config::{HolderFormat, ShopConfig};
use crate::error::Result;
use crate::stores::redis::build_same_slot_key;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CampaignKeys {
    pub counter: Option<CounterKey>,
    pub holders: Option<HolderKeys>,
    /// In the order of the config's `sold_out`.
    pub sold_out: Vec<String>,
    /// The column values that fill the key templates.
    pub template_values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CounterKey {
    pub key: String,
    pub field: Option<String>,
}

/// The key template of the holders, split at the buyer id. If all buyers share one key, `prefix` is that key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HolderKeys {
    pub form: HolderFormat,
    pub prefix: String,
    pub suffix: String,
    /// Other campaigns' patterns whose keys also match this one, as `ip:pro:<buyer>` matches `ip:<buyer>`.
    overlapping_patterns: Vec<HolderKeys>,
    /// The value of a new flag. A precondition evaluation reads it from the shop's existing flags.
    pub flag_value: FlagValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlagValue {
    /// The same value marks every buyer.
    Marker(String),
    /// Each flag holds data of the shop's, such as an order as JSON.
    Opaque,
}

impl Default for FlagValue {
    fn default() -> Self {
        Self::Marker("1".into())
    }
}

/// The prefix of every key that flashops creates.
pub const KEY_PREFIX: &str = "flashops:";

/// Formats a key, followed by its hash field if it has one.
pub fn format_key_label(key: impl Display, field: Option<impl Display>) -> String {
    field.map_or_else(|| key.to_string(), |field| format!("{key} {field}"))
}

/// Builds flashops's key for `purpose`, in the same cluster slot as `key`.
pub fn build_managed_key(key: &str, purpose: &str) -> String {
    build_same_slot_key(&format!("{KEY_PREFIX}{purpose}:"), key)
}

impl CampaignKeys {
    /// Fills the key templates of `config`. `read_column` returns the value of a column of the campaign row.
    pub fn from_templates(config: &ShopConfig, read_column: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let mut keys = Self::default();
        if let Some(counter) = &config.counter {
            let field = counter.field.as_ref().map(|field| field.render_key(&read_column)).transpose()?;
            keys.counter = Some(CounterKey { key: counter.key.render_key(&read_column)?, field });
        }
        if let Some(holders) = &config.holders {
            let crate::config::KeyAffixes { prefix: before, suffix: after } =
                holders.key.render_affixes(&read_column)?;
            keys.holders = Some(HolderKeys {
                form: holders.format,
                prefix: before,
                suffix: after,
                overlapping_patterns: Vec::new(),
                flag_value: FlagValue::default(),
            });
        }
        keys.sold_out = config.sold_out.iter().map(|flag| flag.key.render_key(&read_column)).collect::<Result<_>>()?;
        keys.template_values = config.list_key_columns().map(&read_column).collect::<Result<_>>()?;
        Ok(keys)
    }

    /// Whether `key`, which matches the holders pattern, is the counter, a sold-out flag, another campaign's holder or
    /// a key that flashops created.
    pub fn is_non_holder_key(&self, key: &[u8]) -> bool {
        let mut known_keys = self.counter.iter().map(|counter| &counter.key).chain(&self.sold_out);
        let mut overlapping_patterns = self.holders.iter().flat_map(|holders| &holders.overlapping_patterns);
        key.starts_with(KEY_PREFIX.as_bytes())
            || overlapping_patterns.any(|pattern| pattern.extract_buyer_id(key).is_some())
            || known_keys.any(|known_key| known_key.as_bytes() == key)
    }
}

impl CounterKey {
    pub fn format_label(&self) -> String {
        format_key_label(&self.key, self.field.as_ref())
    }

    fn build_managed_key(&self, purpose: &str) -> String {
        build_managed_key(&self.key, purpose)
            + &self.field.as_ref().map(|field| format!(":{field}")).unwrap_or_default()
    }

    /// Returns the key that counts the writes of flashops, so that a repair can detect a concurrent write.
    pub fn build_guard_key(&self) -> String {
        self.build_managed_key("guard")
    }

    /// Returns the key that stores the units of a paused counter.
    pub fn build_parked_key(&self) -> String {
        self.build_managed_key("parked")
    }

    /// Returns the key that records the orders whose units have been given back.
    pub fn build_given_key(&self) -> String {
        self.build_managed_key("given")
    }
}

impl HolderKeys {
    /// Returns the key that all holders share, or `None` if each buyer has a key.
    pub fn get_shared_key(&self) -> Option<&String> {
        (!self.form.is_key_per_buyer()).then_some(&self.prefix)
    }

    /// Returns the key, or for per-buyer keys their pattern.
    pub fn describe(&self) -> String {
        self.get_shared_key().cloned().unwrap_or_else(|| format!("{}<buyer>{}", self.prefix, self.suffix))
    }

    pub fn with_flag_value(self, flag_value: FlagValue) -> Self {
        Self { flag_value, ..self }
    }

    /// Returns the value of a new flag, or an empty string, which makes the scripts fail rather than write one.
    pub fn get_flag_marker(&self) -> &str {
        match &self.flag_value {
            FlagValue::Marker(marker) => marker,
            FlagValue::Opaque => "",
        }
    }

    pub fn build_buyer_key(&self, buyer: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), buyer, self.suffix.as_bytes()].concat()
    }

    /// Returns the buyer id in `key`, or `None` if `key` does not match the template.
    pub fn extract_buyer_id<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        key.strip_prefix(self.prefix.as_bytes())?.strip_suffix(self.suffix.as_bytes())
    }

    pub fn build_scan_pattern(&self) -> String {
        format!("{}*{}", escape_pattern(&self.prefix), escape_pattern(&self.suffix))
    }
}

/// Returns a Redis glob pattern that matches only `text`.
pub fn escape_pattern(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if "*?[]\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Records in each per-buyer key pattern the other campaigns' patterns whose keys also match it.
pub fn record_overlapping_patterns<'a>(holder_keys: impl Iterator<Item = &'a mut HolderKeys>) {
    let mut patterns: Vec<_> = holder_keys.filter(|keys| keys.form.is_key_per_buyer()).collect();
    let indexes: HashMap<_, _> = patterns
        .iter()
        .enumerate()
        .map(|(index, keys)| ((keys.prefix.as_str(), keys.suffix.as_str()), index))
        .collect();
    let mut overlaps = Vec::new();
    for pattern in &patterns {
        let prefix = pattern.prefix.as_str();
        let suffix = pattern.suffix.as_str();
        let shorter_prefixes = prefix.char_indices().map(|(end, _)| (&prefix[..end], suffix));
        let shorter_suffixes = suffix.char_indices().skip(1).map(|(start, _)| (prefix, &suffix[start..]));
        for affixes in shorter_prefixes.chain(shorter_suffixes) {
            if let Some(&index) = indexes.get(&affixes) {
                overlaps.push((index, HolderKeys::clone(pattern)));
            }
        }
    }
    for (index, pattern) in overlaps {
        patterns[index].overlapping_patterns.push(pattern);
    }
}
