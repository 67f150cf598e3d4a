//! Identifier types. All are strings, because a shop's ids can be integers above 2^53, UUIDs or names.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Returns whether `id` consists of one or more ASCII digits.
pub fn is_number(id: &[u8]) -> bool {
    !id.is_empty() && id.iter().all(u8::is_ascii_digit)
}

/// Orders integers by value and before other text, so that "9" precedes "10".
fn compare_naturally(left: &str, right: &str) -> Ordering {
    let rank = |id: &str| if is_number(id.as_bytes()) { id.len() } else { usize::MAX };
    rank(left).cmp(&rank(right)).then_with(|| left.cmp(right))
}

macro_rules! define_id {
    ($name:ident) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                compare_naturally(&self.0, &other.0)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }
    };
}

define_id!(CampaignId);
define_id!(BuyerId);
define_id!(OrderId);
define_id!(ItemId);

impl BuyerId {
    /// Converts an id that a scan kept as bytes, replacing invalid UTF-8.
    pub fn from_bytes(id: &[u8]) -> Self {
        Self(String::from_utf8_lossy(id).into())
    }
}

impl CampaignId {
    /// Returns whether this id, read from a message, certainly identifies a campaign different from `other`. False if
    /// only one of the two is numeric, because the message may carry the SKU of `other` instead of its id.
    pub fn is_certainly_different_from(&self, other: &Self) -> bool {
        self != other && is_number(self.0.as_bytes()) == is_number(other.0.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_ids_sort_by_value_before_other_ids() {
        let mut ids = ["b", "10", "9", "a1"].map(OrderId::from);
        ids.sort();
        assert_eq!(ids.each_ref().map(OrderId::as_str), ["9", "10", "a1", "b"]);
    }
}
