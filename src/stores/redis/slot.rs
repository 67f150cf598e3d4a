//! Key names that share a Redis Cluster slot.

use redis::cluster_routing::Slot;

/// A key that starts with `prefix` and is in the same slot as `key`.
pub fn build_same_slot_key(prefix: &str, key: &str) -> String {
    let tag = key.split_once('{').and_then(|(_, suffix)| suffix.split_once('}')).filter(|(tag, _)| !tag.is_empty());
    match tag {
        Some(_) => format!("{prefix}{key}"),
        None if !key.contains('}') => format!("{prefix}{{{key}}}"),
        // A key that contains `}` cannot be a hash tag, so the tag is a number with the same slot. One always exists.
        None => {
            let slot = Slot::for_key(key);
            let number = (0..u32::MAX).find(|number| Slot::for_key(itoa::Buffer::new().format(*number)) == slot);
            format!("{prefix}{{{}}}{key}", number.unwrap_or(0))
        }
    }
}
