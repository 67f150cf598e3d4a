//! Finds the value that the shop stores in a per-buyer flag, so that a repair never invents one.

use std::collections::BTreeSet;

use crate::attached::AttachedShop;
use crate::config::HolderFormat;
use crate::error::Result;
use crate::shop::ShopReader;
use crate::shop::keys::{FlagValue, HolderKeys};

/// Maximum length of a word that counts as a fixed marker, such as `true`.
const MAX_MARKER_BYTES: usize = 8;
/// A number with more digits is an id or a time rather than a marker or a quantity.
const MAX_COUNT_DIGITS: usize = 3;

/// Returns the value to write to a new flag: `1` if `values` has only counts, the word if it has exactly one besides
/// them, and otherwise `Opaque`. `values` has `None` for a key that is not a string.
fn classify_flag_values(values: BTreeSet<Option<Vec<u8>>>) -> FlagValue {
    let is_count = |value: &[u8]| value.len() <= MAX_COUNT_DIGITS && value.iter().all(u8::is_ascii_digit);
    let is_word = |value: &[u8]| value.len() <= MAX_MARKER_BYTES && value.iter().all(u8::is_ascii_alphabetic);
    let others: Vec<_> = values.into_iter().filter(|value| !value.as_deref().is_some_and(is_count)).collect();
    match others.as_slice() {
        [] => FlagValue::default(),
        [Some(word)] if is_word(word) => FlagValue::Marker(String::from_utf8_lossy(word).into_owned()),
        _ => FlagValue::Opaque,
    }
}

impl AttachedShop {
    /// Classifies the flags of `buyers`. Returns the default value unless the format of `holders` is `Flag`.
    pub async fn read_flag_value(&self, holders: &HolderKeys, buyers: &[&[u8]]) -> Result<FlagValue> {
        if holders.form != HolderFormat::Flag {
            return Ok(FlagValue::default());
        }
        let mut commands = redis::pipe();
        for buyer in buyers {
            commands.cmd("GET").arg(holders.build_buyer_key(buyer));
        }
        let mut replies = self.require_redis()?.read_in_any_order(commands).await?;
        let mut values = BTreeSet::new();
        for _ in buyers {
            match replies.parse_next_unless_wrong_type::<Option<Vec<u8>>>()? {
                Some(None) => {}
                value => _ = values.insert(value.flatten()),
            }
        }
        Ok(classify_flag_values(values))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_or_one_fixed_word_can_be_written() {
        let marker = |value: &str| FlagValue::Marker(value.into());
        for (values, expected) in [
            (&[][..], marker("1")),
            (&["1", "2"], marker("1")),
            (&["true", "1"], marker("true")),
            (&["paid", "unpaid"], FlagValue::Opaque),
            (&[r#"{"id":1}"#], FlagValue::Opaque),
            (&["1", "610000000000000001"], FlagValue::Opaque),
        ] {
            let stored = values.iter().map(|value| Some(value.as_bytes().to_vec())).collect();
            assert_eq!(classify_flag_values(stored), expected, "{values:?}");
        }
        assert_eq!(classify_flag_values(BTreeSet::from([None])), FlagValue::Opaque);
    }
}
